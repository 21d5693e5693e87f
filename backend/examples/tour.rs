//! A client and a server use tags, active messages, a stream and remote memory, and check what
//! arrives. They are threads that meet over channels, and could as well be processes on two hosts.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use ferrolane::{
    Access, Address, Atomic, Context, Endpoint, ErrorMode, Region, Reply, Result, Worker,
};

const KEY_TAG: u64 = 1;
const SUM_TAG: u64 = 2;
const WHOLE_TAG: u64 = u64::MAX;
const ADD_UP: u16 = 7;

fn main() -> Result<()> {
    let ((to_server, from_client), (to_client, from_server)) = (channel(), channel());
    let server = thread::spawn(move || serve(&to_client, &from_client));
    call(&to_server, &from_server)?;
    server.join().expect("the server does not panic")?;
    println!("every message held what was sent");
    Ok(())
}

fn meet(
    worker: &Worker,
    to_peer: &Sender<Vec<u8>>,
    from_peer: &Receiver<Vec<u8>>,
) -> Result<Endpoint> {
    to_peer.send(worker.address().to_bytes()).expect("the peer runs");
    let theirs = Address::from_bytes(&from_peer.recv().expect("the peer runs"))?;
    worker.connect(&theirs, ErrorMode::Peer)
}

fn serve(to_client: &Sender<Vec<u8>>, from_client: &Receiver<Vec<u8>>) -> Result<()> {
    let context = Context::new()?;
    let worker = Worker::new(&context)?;
    worker.on_active_message(ADD_UP, |message| {
        let client = message.reply_endpoint().expect("the client wants a reply");
        let room = vec![0; message.length()];
        let numbers = message.receive(room).wait().expect("the data comes");
        let sum: u64 = numbers.bytes().iter().copied().map(u64::from).sum();
        // A send goes on when its request is dropped.
        drop(client.send_tag(SUM_TAG, sum.to_le_bytes().to_vec()));
    })?;
    let client = meet(&worker, to_client, from_client)?;

    let region = Region::new(&context, 64, Access::ReadWrite)?;
    region.write(0, &40_u64.to_ne_bytes())?;
    client.send_tag(KEY_TAG, region.key()).wait()?;

    // This wait also runs the handler, and serves the client's remote accesses.
    let farewell = client.receive_stream_exact(vec![0; 8]).wait()?;
    assert_eq!(farewell.bytes(), b"good bye");
    let (mut counter, mut note) = ([0; 8], [0; 9]);
    region.read(0, &mut counter)?;
    region.read(8, &mut note)?;
    assert_eq!((u64::from_ne_bytes(counter), &note), (42, b"from afar"));
    client.close().wait()
}

fn call(to_server: &Sender<Vec<u8>>, from_server: &Receiver<Vec<u8>>) -> Result<()> {
    let worker = Worker::new(&Context::new()?)?;
    let server = meet(&worker, to_server, from_server)?;

    let received = worker.receive_tag(KEY_TAG, WHOLE_TAG, vec![0; 256]).wait()?;
    let key = server.open_key(received.bytes())?;
    let note = server.put(&key, 8, b"from afar".to_vec()).wait()?;
    server.flush().wait()?;
    assert_eq!(server.get(&key, 8, vec![0; note.len()]).wait()?, note);
    assert_eq!(server.atomic(&key, 0, Atomic::Add(2_u64)).wait()?, 40);

    // The buffer of the first receive serves again.
    let sum = worker.receive_tag(SUM_TAG, WHOLE_TAG, received.buffer);
    server.send_active_message(ADD_UP, &[], vec![3; 1 << 20], Reply::Wanted).wait()?;
    assert_eq!(sum.wait()?.bytes(), (3_u64 << 20).to_le_bytes());

    server.send_stream(b"good ".to_vec()).wait()?;
    server.send_stream(b"bye".to_vec()).wait()?;
    server.close().wait()
}
