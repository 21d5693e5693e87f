//! Sending a step's bytes: in pieces at once, or as an offer that the rendezvous protocol serves.

use super::executor::{begin_transfer, collective_of};
use super::operation::Collective;
use super::{Span, query};
use crate::link::{Link, Profile};
use crate::memory::Ref;
use crate::peer::{Peer, outbox};
use crate::protocol::{Step, rendezvous};
use crate::request::Operation;
use crate::wire::Header;
use crate::{Platform, Request, Result, Status};

/// What every link takes in one frame.
const SHORT: usize = 16;

#[inline(always)]
fn is_eager<P: Platform>(peer: &Peer<P>, profile: &Profile, length: usize) -> bool {
    length == 0 || length < profile.rendezvous && !peer.outbox.holding_back.get()
}

/// Sends pieces from `offset` on while there is room. Returns whether the last has left.
fn send_pieces<P: Platform>(
    peer: &Peer<P>,
    collective: &Collective<P>,
    bytes: &[u8],
    offset: &mut usize,
) -> bool {
    let (key, digest) = (collective.key.get().0, collective.digest());
    let Some(carrier) = peer.session.carrier() else { return false };
    let piece = carrier.profile.fragment(bytes.len());
    peer.session.in_batch(|| {
        while bytes.len() - *offset > piece {
            if !peer.session.send(Header::GroupPiece { key, digest }, &bytes[*offset..][..piece]) {
                return false;
            }
            *offset += piece;
        }
        peer.session.send(Header::GroupLast { key, digest }, &bytes[*offset..])
    })
}

#[inline(never)]
pub(super) fn start<P: Platform>(
    collective: Ref<Collective<P>>,
    member: u32,
    from: &Span,
) -> Result {
    let peer = collective.group.member(member).ok_or(Status::NOT_CONNECTED)?.peer;
    let (key, digest) = (collective.key.get().0, collective.digest());
    let buffer = collective.buffer(from);
    if from.length <= SHORT
        && let Some(lane) = peer.session.plain_lane()
        && is_eager(&peer, &lane.profile, from.length)
        && let Some((link, bytes)) = lane.link().zip(buffer.bytes())
        && link.send_quickly(Header::GroupLast { key, digest }, [bytes, &[]])
    {
        peer.session.note_sent();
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
    let (buffer, mut offset) = (collective.buffer(from), 0);
    if peer.session.carrier().is_some_and(|lane| is_eager(&peer, &lane.profile, from.length))
        && send_pieces(&peer, &collective, buffer.bytes().unwrap_or_default(), &mut offset)
    {
        return Ok(());
    }
    peer.failure().map_or(Ok(()), Err)?;
    let requests = &peer.worker.requests;
    requests.reserve_name()?;
    let request = begin_transfer(collective, member, peer, Operation::Sharing, buffer)?;
    request.offset.set(offset);
    // An open request also ends with its peer.
    requests.open(request)?;
    match step(peer, &request) {
        Step::Blocked => outbox::transfer(peer, request),
        Step::Ended(status) => requests.complete(request, status),
        _ => {}
    }
    Ok(())
}

pub(crate) fn step<P: Platform>(peer: Ref<Peer<P>>, request: &Request<P>) -> Step {
    let Some(carrier) = peer.session.carrier() else { return Step::Blocked };
    let Some(collective) = collective_of(request) else { return Step::Ended(Status::CANCELED) };
    let (buffer, mut offset) = (request.buffer.get(), request.offset.get());
    if offset > 0 || is_eager(&peer, &carrier.profile, buffer.length()) {
        let ended =
            send_pieces(&peer, &collective, buffer.bytes().unwrap_or_default(), &mut offset);
        request.offset.set(offset);
        return if ended { Step::Ended(Status::OK) } else { Step::Blocked };
    }
    let (key, digest) = (collective.key.get().0, collective.digest());
    let offer = rendezvous::describe(&carrier, request.serial.get(), &buffer);
    if !peer.session.send(Header::GroupOffer { key, digest, offer }, &[]) {
        return Step::Blocked;
    }
    request.operation.set(Operation::Offered);
    query::schedule_check(&peer.worker);
    Step::Sent
}
