//! The sender's side of a large message that the receiver's adapter reads.
//!
//! The buffer stays lent until the receiver answers the offer, even if the send is aborted before:
//! a read with a key that has lapsed would break the lane for every endpoint. The receiver learns
//! of an abort from the epoch, which it reads last.

use crate::link::Link;
use crate::peer::Peer;
use crate::wire::Offer;
use crate::{Buffer, Platform};

/// Adds the keys to `offer`, if the buffer can be lent.
pub(super) fn grant<P: Platform>(peer: &Peer<P>, buffer: &Buffer, offer: &mut Offer) {
    let Some(bytes) = buffer.bytes() else { return };
    let usable = peer.session.lanes.iter().filter(|lane| lane.is_usable());
    let ports = usable.filter_map(|lane| lane.link()?.reach());
    let ports = ports.fold(0, |mask, reach| mask | 1 << reach.local);
    (offer.grants, offer.epoch) = peer.worker.platform.lend(peer.name, offer.send, ports, bytes);
    if offer.grants.any() {
        offer.address = bytes.as_ptr().expose_provenance() as u64;
        peer.has_borrowed.set(true);
    }
}

/// The peer will not read the buffer of this send any more.
#[inline]
pub(super) fn end<P: Platform>(peer: &Peer<P>, send: u64) {
    if peer.has_borrowed.get() {
        peer.worker.platform.take_back(peer.name, send);
    }
}

/// Makes the peer distrust what it reads for any offer so far.
pub(super) fn recall<P: Platform>(peer: &Peer<P>) {
    if peer.has_borrowed.get() {
        peer.worker.platform.recall_loans();
    }
}
