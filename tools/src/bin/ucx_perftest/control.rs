//! The TCP connection over which the two sides agree on tests and keep in step.
//!
//! A thread sleeps on it, and ends the program if the peer fails or dies, wherever the test is.
#![allow(unsafe_code)]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ferrolane_tools::printable;
use rustix::net::sockopt;
use serde::{Deserialize, Serialize};

use crate::spec::Spec;

const HELLO: &[u8; 21] = b"ferrolane-perftest 1\n";
const LONGEST_LINE: u64 = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);
/// Scripts start both sides at once, so a client waits this long for its server to listen.
const HEAD_START: Duration = Duration::from_secs(3);

pub static QUIET: AtomicBool = AtomicBool::new(false);

/// How to reach one worker and its memory.
#[derive(Clone, Serialize, Deserialize)]
pub struct PeerInfo {
    pub address: Vec<u8>,
    pub key: Vec<u8>,
    pub base: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Test(Box<Spec>),
    PeerInfos(Vec<PeerInfo>),
    Arrived,
    Failed(String),
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Client,
    Server,
    Both,
}

pub struct Control {
    pub role: Role,
    peer: Option<(TcpStream, Mutex<Receiver<Message>>)>,
}

/// Other threads may be inside the library, so nothing is cleaned up.
fn die_after(message: &str, last_act: impl FnOnce()) -> ! {
    static LAST_MESSAGE: Mutex<()> = Mutex::new(());
    let _only = LAST_MESSAGE.lock();
    if !QUIET.load(Ordering::Relaxed) {
        eprintln!("ucx_perftest: {}", printable(message));
    }
    last_act();
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(1) }
}

fn die(message: &str) -> ! {
    die_after(message, || {})
}

pub fn listen(port: u16, ipv6: bool) -> Result<TcpListener> {
    let any: SocketAddr = if ipv6 {
        (Ipv6Addr::UNSPECIFIED, port).into()
    } else {
        (Ipv4Addr::UNSPECIFIED, port).into()
    };
    TcpListener::bind(any)
        .with_context(|| format!("cannot listen on port {port}; choose another with -p"))
}

impl Control {
    pub const ALONE: Control = Control { role: Role::Both, peer: None };

    pub fn accept(listener: TcpListener) -> Result<Control> {
        Control::handshake(listener.accept().context("cannot accept a client")?.0, Role::Server)
    }

    pub fn call(host: &str, port: u16, ipv6: bool) -> Result<Control> {
        let found = (host.trim_matches(['[', ']']), port).to_socket_addrs();
        let found = found.with_context(|| format!("cannot find the host '{host}'"))?;
        let mut addresses: Vec<_> = found.filter(|address| address.is_ipv6() || !ipv6).collect();
        addresses.sort_by_key(SocketAddr::is_ipv6);
        ensure!(!addresses.is_empty(), "'{host}' has no IPv6 address; leave out -6");
        let deadline = Instant::now() + HEAD_START;
        loop {
            let mut error = io::ErrorKind::NotFound.into();
            for address in &addresses {
                match TcpStream::connect_timeout(address, TIMEOUT) {
                    Ok(stream) => return Control::handshake(stream, Role::Client),
                    Err(latest) => error = latest,
                }
            }
            ensure!(
                Instant::now() < deadline,
                "cannot reach a server at {host}, port {port}: {error}"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn handshake(mut stream: TcpStream, role: Role) -> Result<Control> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        notice_silence(&stream);
        let mut theirs = [0; HELLO.len()];
        let swapped = stream.write_all(HELLO).and_then(|()| stream.read_exact(&mut theirs));
        if swapped.is_err() || theirs != *HELLO {
            bail!("the other side is not this ucx_perftest; run Ferrolane's on both sides");
        }
        stream.set_read_timeout(None)?;
        let ((sender, receiver), incoming) = (mpsc::sync_channel(4), stream.try_clone()?);
        std::thread::spawn(move || watch(incoming, &sender));
        Ok(Control { role, peer: Some((stream, receiver.into())) })
    }

    /// If the peer has gone, the watching thread says so.
    pub fn send(&self, message: &Message) {
        if let Some((stream, _)) = &self.peer {
            let line = serde_json::to_string(message).expect("notes are plain data") + "\n";
            _ = (&*stream).write_all(line.as_bytes());
        }
    }

    /// With `idle`, it polls and does not sleep.
    pub fn receive(&self, mut idle: Option<&mut dyn FnMut()>) -> Result<Message> {
        let (_, notes) = self.peer.as_ref().context("there is no peer")?;
        let notes = notes.lock().unwrap_or_else(PoisonError::into_inner);
        while let Some(idle) = &mut idle {
            match notes.try_recv() {
                Err(mpsc::TryRecvError::Empty) => idle(),
                result => return result.context("the peer left in the middle of a test"),
            }
        }
        notes.recv().context("the peer left in the middle of a test")
    }

    pub fn barrier(&self, idle: Option<&mut dyn FnMut()>) -> Result<()> {
        self.send(&Message::Arrived);
        let in_step = self.role == Role::Both || matches!(self.receive(idle)?, Message::Arrived);
        ensure!(in_step, "the peer is out of step");
        Ok(())
    }

    pub fn swap(&self, ours: Vec<PeerInfo>) -> Result<Vec<PeerInfo>> {
        if self.role == Role::Both {
            return Ok(ours);
        }
        let count = ours.len();
        self.send(&Message::PeerInfos(ours));
        match self.receive(None)? {
            Message::PeerInfos(theirs) if theirs.len() == count => Ok(theirs),
            _ => bail!("the peer is out of step"),
        }
    }

    pub fn fail(&self, error: &anyhow::Error) -> ! {
        let message = format!("{error:#}");
        // The peer's exit must not be reported in place of its cause.
        die_after(&message, || self.send(&Message::Failed(message.clone())))
    }
}

fn watch(stream: TcpStream, notes: &SyncSender<Message>) {
    let mut lines = BufReader::new(stream);
    loop {
        let mut line = Vec::new();
        match lines.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
            Ok(0) => die("the peer has gone"),
            Err(error) => die(&format!("the peer has gone: {error}")),
            Ok(_) => {}
        }
        match serde_json::from_slice(&line) {
            Ok(Message::Failed(reason)) => die(&format!("the peer failed: {reason}")),
            Ok(Message::End) => return drop(notes.send(Message::End)),
            Ok(message) => _ = notes.send(message),
            Err(error) => die(&format!("the peer sent nonsense: {error}")),
        }
    }
}

/// A host that vanishes sends no reset, so the kernel probes it, and gives up after 20 s.
fn notice_silence(stream: &TcpStream) {
    _ = sockopt::set_socket_keepalive(stream, true);
    _ = sockopt::set_tcp_keepidle(stream, Duration::from_secs(5));
    _ = sockopt::set_tcp_keepintvl(stream, Duration::from_secs(5));
    _ = sockopt::set_tcp_user_timeout(stream, 20_000);
}
