//! The sender's side of a rendezvous by RDMA read.
//!
//! The buffer stays registered until the receiver answers the RTS, even if the send ends before: a
//! read with a stale rkey would break the lane for every endpoint. The receiver detects such an
//! early end by the epoch, which it reads after the data.

use crate::Buffer;
use crate::link::{Link, Rdma};
use crate::proto::{Peer, Platform};
use crate::wire::Rts;

/// Adds the transport key to `rts`, if the buffer can be registered.
pub(super) fn begin<P: Platform>(peer: &Peer<P>, buffer: &Buffer, rts: &mut Rts) {
    let Some(bytes) = buffer.host_bytes() else { return };
    let usable = peer.session.lanes().filter(|lane| lane.is_usable());
    let nics = usable.filter_map(|lane| lane.link()?.rdma()?.rdma_caps());
    let ports = nics.fold(0, |mask, nic| mask | 1 << nic.port);
    (rts.transport_key, rts.epoch) =
        peer.stack.platform.expose(peer.session_id(), rts.send, ports, bytes);
    if !rts.transport_key.is_empty() {
        rts.address = bytes.as_ptr().expose_provenance() as u64;
        peer.rndv.zero_copy.has_exposed.set(true);
    }
}

/// The peer will not read the buffer of this send any more.
#[inline]
pub(super) fn end<P: Platform>(peer: &Peer<P>, send: u64) {
    if P::RDMA && peer.rndv.zero_copy.has_exposed.get() {
        peer.stack.platform.unexpose(peer.session_id(), send);
    }
}

/// Raises the epoch, so that the peer discards what it reads for any RTS so far.
pub(super) fn invalidate<P: Platform>(peer: &Peer<P>) {
    if P::RDMA && peer.rndv.zero_copy.has_exposed.get() {
        peer.stack.platform.invalidate_exposed();
    }
}
