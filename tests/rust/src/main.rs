//! Starts the program of `peer.c`, which sends everything back in the way that it came.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use ferrolane::{Access, Address, Atomic, Context, ErrorMode, Region, Reply, Worker};

const LENGTH: usize = 1 << 20;
const ECHO: u16 = 5;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (socket, theirs) = UnixDatagram::pair()?;
    let program = std::env::args_os().nth(1).ok_or("name the C program")?;
    let mut child = Command::new(program).stdin(OwnedFd::from(theirs)).spawn()?;
    let exchange = |mine: &[u8]| -> std::io::Result<Vec<u8>> {
        let mut theirs = [0; 4096];
        socket.send(mine)?;
        socket.recv(&mut theirs).map(|length| theirs[..length].to_vec())
    };

    let context = Context::new()?;
    let (worker, region) = (Worker::new(&context)?, Region::new(&context, 16, Access::ReadWrite)?);
    let address = Address::from_bytes(&exchange(&worker.address().to_bytes())?)?;
    let peer = worker.connect(&address, ErrorMode::Peer)?;
    let key = peer.open_key(&exchange(&region.key())?)?;
    exchange(&region.address().to_ne_bytes())?;
    let data: Vec<u8> = (0..LENGTH).map(|at| (at % 251) as u8).collect();

    let data = peer.send_tag(1, data).wait()?;
    assert!(worker.receive_tag(2, u64::MAX, vec![0; LENGTH]).wait()?.bytes() == data);

    let data = peer.send_stream(data).wait()?;
    assert!(peer.receive_stream_exact(vec![0; LENGTH]).wait()?.bytes() == data);

    let (keep, kept) = std::sync::mpsc::channel();
    worker.on_active_message(ECHO, move |message| _ = keep.send(message))?;
    let data = peer.send_active_message(ECHO, b"header", data, Reply::Wanted).wait()?;
    let echo = loop {
        match kept.try_recv() {
            Ok(message) => break message,
            Err(_) if worker.progress() => {}
            Err(_) => worker.sleep(None),
        }
    };
    assert_eq!(echo.header(), b"header");
    assert!(echo.receive(vec![0; LENGTH]).wait()?.bytes() == data);

    assert_eq!(peer.atomic(&key, 0, Atomic::Add(2_u64)).wait()?, 40);
    peer.put(&key, 8, b"by Rust\0".to_vec()).wait()?;
    peer.flush().wait()?;
    peer.send_tag(3, Vec::new()).wait()?;
    worker.receive_tag(4, u64::MAX, Vec::new()).wait()?;
    let mut copy = vec![0; 16];
    region.read(0, &mut copy)?;
    assert_eq!(copy, [42_u64.to_ne_bytes(), *b"by Rust\0"].concat());
    assert_eq!(peer.get(&key, 0, vec![0; 16]).wait()?, copy);

    peer.send_tag(5, Vec::new()).wait()?;
    peer.close().wait()?;
    assert!(child.wait()?.success());
    Ok(())
}
