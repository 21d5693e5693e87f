//! The parts of a handshake that are the same on every kind of socket.

use std::io::{self, ErrorKind};

use ferrolane_core::Status;
use ferrolane_core::wire::{Address, Call, Handshake};

pub type Heard = (Handshake, Option<Address>);

pub fn nonsense() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "its handshake makes no sense")
}

pub fn parse(bytes: &[u8]) -> io::Result<Heard> {
    if bytes.is_empty() {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Handshake::unpack(bytes)
        .map_err(|flaw| io::Error::new(ErrorKind::InvalidData, flaw.to_string()))
}

pub fn hello(remote: &Address, call: Call, token: u64) -> Handshake {
    Handshake::Hello { worker: remote.worker, secret: remote.secret, call, token }
}

pub fn answer(status: Status) -> Handshake {
    Handshake::Answer { status }
}

/// Checks that the answer to a hello is a yes, and comes from the worker that was meant.
pub fn welcome(heard: Heard, remote: &Address) -> io::Result<()> {
    match heard {
        (Handshake::Answer { status: Status::OK }, Some(speaker))
            if speaker.secret == remote.secret =>
        {
            Ok(())
        }
        _ => Err(io::Error::new(ErrorKind::ConnectionRefused, "another worker answers there")),
    }
}
