//! Sending a step's bytes. A request is made only if they cannot all leave at once.

use super::Span;
use super::executor::begin_transfer;
use super::operation::Collective;
use crate::proto::{Operation, Peer, Step, group, tx};
use crate::{Platform, Ref, Result, Status};

#[inline(never)]
pub(super) fn start<P: Platform>(
    collective: Ref<Collective<P>>,
    member: u32,
    from: &Span,
) -> Result {
    let peer = collective.group.member(member).ok_or(Status::NOT_CONNECTED)?.peer;
    let buffer = collective.buffer(from);
    let bytes = buffer.host_bytes().unwrap_or_default();
    if group::try_send(&peer, collective.key.get().0, collective.digest(), bytes) {
        return Ok(());
    }
    start_longer(collective, member, peer, from)
}

#[inline(never)]
fn start_longer<P: Platform>(
    collective: Ref<Collective<P>>,
    member: u32,
    peer: Ref<Peer<P>>,
    from: &Span,
) -> Result {
    let (key, digest) = (collective.key.get().0, collective.digest());
    let (buffer, mut offset) = (collective.buffer(from), 0);
    let bytes = buffer.host_bytes().unwrap_or_default();
    if group::send_eagerly(&peer, (key, digest), bytes, &mut offset) {
        return Ok(());
    }
    if let Some(status) = peer.failure() {
        return Err(status);
    }
    peer.stack.requests.reserve_id()?;
    let request =
        begin_transfer(collective, member, peer, Operation::GroupSend { digest }, buffer)?;
    request.offset.set(offset);
    // A request with an id is on its peer's outstanding list, and so fails with the peer.
    peer.stack.assign_id(request)?;
    match group::step(peer, request, digest) {
        Step::Blocked => tx::transfer(peer, request),
        Step::Ended(status) => peer.stack.complete(request, status),
        Step::Again | Step::Parked | Step::Sent => {}
    }
    Ok(())
}
