//! Errors, with the words that the C API writes to the log.

use std::fmt;

use ferrolane_core::Status;

use crate::log;

/// The result of whatever can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument, a setting, an address or a key is not valid.
    InvalidInput,
    /// The access lies outside its region or its rights, or the region is gone.
    AccessDenied,
    /// No transport leads to the peer.
    Unreachable,
    /// The peer has died, or has aborted its end.
    ConnectionReset,
    /// The peer's machine has stopped answering.
    TimedOut,
    /// The endpoint has been closed.
    Closed,
    /// The operation was cancelled, or its endpoint closed under it.
    Cancelled,
    /// The message is longer than the buffer, and is lost.
    Truncated,
    /// Memory has run out.
    OutOfMemory,
    /// Anything else. The error's text says what.
    Other,
}

/// Why something failed. The error of a [`Request`](super::Request) also holds its buffer.
pub struct Error {
    status: Status,
    action: &'static str,
    cause: Option<Box<str>>,
    buffer: Vec<u8>,
}

impl Error {
    pub(super) fn new(action: &'static str, status: Status, cause: Option<Box<str>>) -> Error {
        Error { status, action, cause, buffer: Vec::new() }
    }

    pub(super) fn invalid(action: &'static str, cause: impl fmt::Display) -> Error {
        Error::new(action, Status::INVALID_PARAM, Some(log::one_line(cause).into()))
    }

    pub(super) fn with_buffer(self, buffer: Vec<u8>) -> Error {
        Error { buffer, ..self }
    }

    /// What a program can act on.
    pub fn kind(&self) -> ErrorKind {
        match self.status {
            Status::INVALID_PARAM | Status::NO_DEVICE => ErrorKind::InvalidInput,
            Status::INVALID_ADDR => ErrorKind::AccessDenied,
            Status::UNREACHABLE => ErrorKind::Unreachable,
            Status::CONNECTION_RESET => ErrorKind::ConnectionReset,
            Status::ENDPOINT_TIMEOUT | Status::TIMED_OUT => ErrorKind::TimedOut,
            Status::NOT_CONNECTED => ErrorKind::Closed,
            Status::CANCELED => ErrorKind::Cancelled,
            Status::MESSAGE_TRUNCATED => ErrorKind::Truncated,
            Status::NO_MEMORY => ErrorKind::OutOfMemory,
            _ => ErrorKind::Other,
        }
    }

    /// The buffer of the operation that failed, or an empty one if it took none. A receive or a
    /// get may have written to it.
    pub fn into_buffer(self) -> Vec<u8> {
        self.buffer
    }
}

/// Runs a call of the core or the backend, and takes the error's cause from the line that it logs.
pub(super) fn explained<T>(
    action: &'static str,
    call: impl FnOnce() -> Result<T, Status>,
) -> Result<T> {
    log::with_cause(call).map_err(|(status, cause)| Error::new(action, status, cause))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Some(cause) => write!(f, "{} failed: {cause}", self.action),
            None => write!(f, "{} failed: {}", self.action, self.status),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
