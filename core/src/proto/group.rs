//! Sending the messages of collectives. They belong to no endpoint, and name their collective by a
//! key. Eager ones go in fragments that may mix with other frames. Large ones use rendezvous.

use super::rndv::{self, Method};
use super::{Envelope, Peer, Platform, Request, Step};
use crate::wire::Header;
use crate::{Ref, Status};

/// What every link takes in one frame.
const SHORT: usize = 16;

/// The fast path of `send_eagerly`. It may always decline.
#[inline(always)]
pub(crate) fn try_send<P: Platform>(peer: &Peer<P>, key: u64, digest: u32, bytes: &[u8]) -> bool {
    bytes.len() <= SHORT
        && peer.session.send_fast(Header::GroupLast { key, digest }, [bytes, &[]], || {
            is_eager(peer, bytes.len())
        })
}

#[inline(always)]
fn is_eager<P: Platform>(peer: &Peer<P>, length: usize) -> bool {
    let is_throttled = peer.throttle.is_on();
    let method =
        |lane: Ref<super::Lane<P>>| rndv::select_for_group(&lane.caps, length, is_throttled);
    peer.session.active_lane().map(method) == Some(Method::Eager)
}

/// Sends fragments from `offset` on while there is room, unless the message needs a rendezvous.
/// Returns whether the last one has left.
pub(crate) fn send_eagerly<P: Platform>(
    peer: &Peer<P>,
    (key, digest): (u64, u32),
    bytes: &[u8],
    offset: &mut usize,
) -> bool {
    let Some(lane) = peer.session.active_lane() else { return false };
    if *offset == 0 && !is_eager(peer, bytes.len()) {
        return false;
    }
    let most = lane.caps.fragment(bytes.len());
    peer.session.in_batch(|| {
        while bytes.len() - *offset > most {
            if !peer.session.send(Header::GroupFragment { key, digest }, &bytes[*offset..][..most])
            {
                return false;
            }
            *offset += most;
        }
        peer.session.send(Header::GroupLast { key, digest }, &bytes[*offset..])
    })
}

/// Sends what there is room for of a request in `Operation::GroupSend`.
pub(crate) fn step<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>, digest: u32) -> Step {
    let (key, buffer, mut offset) = (request.tag.get(), request.buffer.get(), request.offset.get());
    if offset == 0 && !is_eager(&peer, buffer.length()) {
        return rndv::send_rts(peer, request, Envelope::Group { key, digest }, false);
    }
    let is_sent =
        send_eagerly(&peer, (key, digest), buffer.host_bytes().unwrap_or_default(), &mut offset);
    request.offset.set(offset);
    if is_sent { Step::Ended(Status::OK) } else { Step::Blocked }
}
