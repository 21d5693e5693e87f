//! Byte streams.

use ferrolane_core::stream;

use super::request::Kind;
use super::{Endpoint, Received, Request};

impl Endpoint {
    /// Appends bytes to the stream that the peer's half of this endpoint reads.
    pub fn send_stream(&self, data: Vec<u8>) -> Request<Vec<u8>> {
        self.start(Kind::giving_back("a stream send"), data, stream::send)
    }

    /// Receives at least one byte of the stream, and at most the buffer's length.
    pub fn receive_stream(&self, buffer: Vec<u8>) -> Request<Received> {
        self.read(buffer, false)
    }

    /// Fills the buffer from the stream. Once it has got a byte it cannot be cancelled, so
    /// dropping the request then discards a buffer's length of the stream.
    pub fn receive_stream_exact(&self, buffer: Vec<u8>) -> Request<Received> {
        self.read(buffer, true)
    }

    fn read(&self, buffer: Vec<u8>, wait_all: bool) -> Request<Received> {
        self.start(Kind::receiving("a stream receive"), buffer, |endpoint, buffer, options| {
            stream::receive(endpoint, buffer, 1, wait_all, options)
        })
    }
}
