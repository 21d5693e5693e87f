//! Tagged messages.

use ferrolane_core::tag;

use super::request::Kind;
use super::{Endpoint, Received, Request, Worker};

/// A message that waits for a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probed {
    /// Its tag.
    pub tag: u64,
    /// Its length in bytes.
    pub length: usize,
}

impl Endpoint {
    /// Sends a tagged message. An endpoint's messages are matched in the order of their sends, and
    /// the send of a long one ends only after its match.
    pub fn send_tag(&self, tag: u64, data: Vec<u8>) -> Request<Vec<u8>> {
        self.start(Kind::giving_back("a tag send"), data, |endpoint, data, options| {
            tag::send(endpoint, tag, data, false, options)
        })
    }
}

impl Worker {
    /// Receives the oldest message, from any peer, whose tag equals `tag` in the bits of `mask`.
    /// The buffer's length, not its capacity, is the room for it.
    ///
    /// It names no peer, so no peer's death ends it before it has matched.
    pub fn receive_tag(&self, tag: u64, mask: u64, buffer: Vec<u8>) -> Request<Received> {
        Request::start(&self.engine, Kind::receiving("a tag receive"), buffer, |buffer, options| {
            Ok(tag::receive(&self.engine.core, tag, mask, buffer, options))
        })
    }

    /// The message that [`receive_tag`](Self::receive_tag) would get now. It makes no progress.
    pub fn probe_tag(&self, tag: u64, mask: u64) -> Option<Probed> {
        let message = tag::probe(&self.engine.core, tag, mask, false)?;
        Some(Probed { tag: message.tag(), length: message.length() })
    }
}
