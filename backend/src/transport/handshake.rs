//! The steps of the handshake that all transports share.
//!
//! The dialling side sends `Hello`, with its own address and the secret from the peer's. The
//! accepting side checks that secret, and sends `Answer` with its address.

use std::io::{self, ErrorKind};

use ferrolane_core::Status;
use ferrolane_core::wire::{Address, Handshake, SessionIds};

use super::{NewLane, Origin, WorkerShared};

/// A handshake message, and the address of its sender if it carries one.
pub type Message = (Handshake, Option<Address>);

pub fn malformed() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "its handshake makes no sense")
}

pub fn parse(bytes: &[u8]) -> io::Result<Message> {
    if bytes.is_empty() {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Handshake::unpack(bytes)
        .map_err(|flaw| io::Error::new(ErrorKind::InvalidData, flaw.to_string()))
}

pub fn hello(remote: &Address, ids: SessionIds, token: u64) -> Handshake {
    Handshake::Hello { worker: remote.worker, secret: remote.secret, call: ids, token }
}

pub fn answer(status: Status) -> Handshake {
    Handshake::Answer { status }
}

/// Whether a request names this worker and carries its secret.
pub fn is_admitted(own: &Address, request: &Handshake) -> bool {
    let (Handshake::Hello { worker, secret, .. } | Handshake::Fetch { worker, secret, .. }) =
        *request
    else {
        return false;
    };
    (worker, secret) == (own.worker, own.secret)
}

/// The lane that a `Hello` asks for, if it is admitted.
pub fn accept(worker: &WorkerShared, message: Message) -> Option<NewLane> {
    match message {
        (hello @ Handshake::Hello { call: ids, token, .. }, Some(remote))
            if is_admitted(&worker.address, &hello) =>
        {
            Some(NewLane::new(worker, Origin::Accepted, remote.into(), ids, token))
        }
        _ => None,
    }
}

/// Checks that the reply to a `Hello` accepts it, and comes from the worker that was dialled.
pub fn check_reply(reply: Message, remote: &Address) -> io::Result<()> {
    match reply {
        (Handshake::Answer { status: Status::OK }, Some(sender))
            if sender.secret == remote.secret =>
        {
            Ok(())
        }
        _ => Err(io::Error::new(ErrorKind::ConnectionRefused, "another worker answers there")),
    }
}
