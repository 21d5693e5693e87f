//! The protocols, one to a file, and the two tables that lead to them: what each operation sends
//! next, and who handles each frame.

pub mod am;
pub mod atomic;
pub(crate) mod budget;
pub mod cancel;
pub(crate) mod direct;
pub(crate) mod eager;
pub(crate) mod errand;
pub mod flush;
pub(crate) mod key;
mod loan;
pub(crate) mod loss;
pub(crate) mod offload;
pub(crate) mod pace;
pub(crate) mod rendezvous;
pub mod rma;
pub(crate) mod serve;
pub mod stream;
pub mod tag;
pub(crate) mod transfer;
mod unreadable;
mod welcome;

use crate::lane::Lane;
use crate::lane::poll::RETRY_AFTER;
use crate::memory::Ref;
use crate::peer::{Peer, lanes, outbox};
use crate::request::{Flags, Ledger, Operation};
use crate::wire::Header;
use crate::{
    Buffer, Endpoint, LaneEvent, Options, Platform, Request, Started, Status, collective, endpoint,
};

/// The result of trying to send a request's next frame.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Step {
    /// A frame left, and there are more.
    Again,
    /// There is no room.
    Blocked,
    /// It waits for an answer to an earlier operation.
    Held,
    /// Its last frame left, and it waits for the peer.
    Sent,
    Ended(Status),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Handled {
    Done,
    /// Nothing was changed, and the frame must be offered again.
    Later,
    /// No correct peer sends this.
    Invalid,
}

/// A send ends only when its link holds none of it, since its caller may not call progress again.
pub(crate) fn step<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) -> Step {
    let mut step = next_frame(peer, request);
    if !P::IS_BOARD && step == Step::Blocked && unreadable::take_report(&peer) {
        step = unreadable::step(peer, request);
    }
    let is_callers = || request.endpoint().is_some() || request.has(Flags::OUTLASTS_ENDPOINT);
    if step == Step::Ended(Status::OK) && is_callers() && !peer.session.push() {
        request.operation.replace(Operation::Leaving).drop_header(&peer.worker);
        return Step::Blocked;
    }
    step
}

/// The result of a send whose one frame a link has just taken.
#[inline]
fn sent_whole<P: Platform>(endpoint: Ref<Endpoint<P>>, options: &Options) -> Started {
    if endpoint.peer().session.push() {
        return Started::DONE;
    }
    match outbox::submit(endpoint, Operation::Leaving, Buffer::EMPTY, Flags::empty(), options) {
        // The message is on its way, even if there is no request to wait with.
        Started::Finished(_) => Started::DONE,
        pending => pending,
    }
}

fn next_frame<P: Platform>(peer: Ref<Peer<P>>, request: Ref<Request<P>>) -> Step {
    match request.operation.get() {
        Operation::Message { envelope, eager } => eager::start(peer, request, envelope, eager),
        Operation::Continuing => send_next_piece(peer, &request, Header::More {}),
        Operation::Transferring { receive, in_order, attempt } => {
            transfer::step(peer, &request, receive, in_order, attempt)
        }
        Operation::Leaving => Step::Ended(Status::OK),
        Operation::Lingering if !P::IS_BOARD => errand::step(&peer, &request),
        Operation::Streaming => stream::step(peer, &request),
        Operation::Put(target) => rma::step_put(peer, request, target),
        Operation::Get(target) => rma::step_get(peer, request, target),
        Operation::Atomic(target, atomic) => atomic::step(peer, request, target, atomic),
        Operation::Offloadable(..) | Operation::Offloaded(_) | Operation::Sharing
            if P::IS_BOARD =>
        {
            Step::Sent
        }
        Operation::Offloadable(target, grants, purpose) => {
            offload::choose(peer, request, target, grants, purpose)
        }
        Operation::Offloaded(errand) => offload::step(peer, request, errand),
        Operation::Flush => flush::step(peer, request),
        Operation::Pulling { send } => rendezvous::step_pull(peer, &request, send),
        Operation::Concluding { send } => {
            send_last(peer, Header::Done { request: send, status: Status::OK })
        }
        Operation::Notice(header) => send_last(peer, header),
        Operation::ServingGet { receive, target } => {
            serve::step_get(peer, &request, receive, target)
        }
        Operation::Sharing => collective::step(peer, &request),
        _ => Step::Sent,
    }
}

/// Has a request that found no memory for its name try again. It must not fail: programs in mode
/// `NONE` would take that for success.
#[cold]
fn await_memory<P: Platform>(peer: &Peer<P>, status: Status) -> Step {
    // A board has a name for every request.
    if P::IS_BOARD {
        return Step::Ended(status);
    }
    peer.worker.alarm_by(peer.worker.platform.now() + RETRY_AFTER);
    Step::Blocked
}

fn send_last<P: Platform>(peer: Ref<Peer<P>>, header: Header) -> Step {
    if peer.session.send(header, &[]) { Step::Ended(Status::OK) } else { Step::Blocked }
}

/// Sends as much of the rest of a request's buffer as one numbered frame takes.
fn send_next_piece<P: Platform>(peer: Ref<Peer<P>>, request: &Request<P>, header: Header) -> Step {
    let Some(profile) = peer.session.profile() else { return Step::Blocked };
    let (offset, buffer) = (request.offset.get(), request.buffer.get());
    // Behind other messages, both ends are copying anyway, and fewer fragments cost less.
    let alone = request.has(Flags::STARTING) && !peer.outbox.is_burst.get();
    let most = (buffer.length() - offset).min(profile.fragment(if alone {
        buffer.length()
    } else {
        usize::MAX
    }));
    let sent = match buffer.bytes() {
        Some(bytes) => peer.session.send(header, &bytes[offset..][..most]).then_some(most),
        None => {
            peer.session.send_with(header, most, |to| if most == 0 { 0 } else { request.load(to) })
        }
    };
    let Some(length) = sent else { return Step::Blocked };
    request.offset.set(offset + length);
    if offset + length == buffer.length() {
        Step::Ended(Status::OK)
    } else if length == 0 {
        crate::log!(
            peer.worker,
            Error,
            "a datatype packed nothing at offset {offset} of {}; its pack function must advance",
            buffer.length()
        );
        Step::Ended(Status::IO_ERROR)
    } else {
        Step::Again
    }
}

/// A frame may need one reply, which must not fail halfway.
#[inline]
pub(crate) fn can_answer<P: Platform>(peer: &Peer<P>) -> bool {
    peer.outbox.can_reply() && Ledger::reserve_own(peer.worker).is_ok()
}

/// Handles a numbered frame whose turn has come, other than those that the receive loop knows.
pub(crate) fn on_frame<P: Platform>(
    peer: Ref<Peer<P>>,
    header: &Header,
    payload: &[u8],
) -> Handled {
    if !can_answer(&peer) {
        return Handled::Later;
    }
    peer.worker.count_upkeep(header);
    match *header {
        Header::Assist { .. }
        | Header::Summon { .. }
        | Header::Assisted { .. }
        | Header::GroupPiece { .. }
        | Header::GroupOffer { .. }
        | Header::GroupAbort { .. }
        | Header::GroupQuery { .. }
        | Header::GroupReject { .. }
        | Header::GroupLeave { .. }
            if P::IS_BOARD =>
        {
            Handled::Invalid
        }
        Header::TagStart { tag, length } => eager::on_tag_start(peer, tag, length, payload),
        Header::TagOffer { offer, .. } | Header::AmOffer { offer, .. }
            if !cancel::still_stands(peer, offer) =>
        {
            Handled::Done
        }
        Header::TagOffer { tag, offer, held } => tag::on_offer(peer, tag, offer, held, payload),
        Header::AmStart { id, channel, length } => {
            eager::on_am_start(peer, id, channel, length, payload)
        }
        Header::AmOffer { id, channel, offer } => am::on_offer(peer, id, channel, offer, payload),
        Header::More {} => eager::on_more(peer, payload),
        Header::Abandon {} => eager::abandon(peer, Status::CONNECTION_RESET),
        Header::Pull { send, receive, in_order } => {
            rendezvous::on_pull(peer, send, receive, in_order)
        }
        Header::Piece { receive } => transfer::on_piece(peer, receive, payload),
        Header::Assist { send, receive, address, ticket } => {
            direct::on_assist(peer, send, receive, address, ticket)
        }
        Header::Summon { send, receive, ticket } => direct::on_summon(peer, send, receive, ticket),
        Header::Assisted { receive, status } => direct::on_assisted(peer, receive, status),
        Header::Done { request, status } => on_done(peer, request, status),
        Header::Revoke { send } => cancel::on_revoke(peer, send),
        Header::Deposit { send, may_buffer } => {
            if P::IS_BOARD || !may_buffer || !budget::deposit(peer, send) {
                outbox::notify(peer, Header::Unmatched { send });
            }
            Handled::Done
        }
        Header::Unmatched { send } if !P::IS_BOARD => {
            if let Some(send) = peer.worker.requests.find(peer, send) {
                send.raise(Flags::UNMATCHED);
            }
            Handled::Done
        }
        Header::Leave {} => {
            peer.has_left.set(true);
            Handled::Done
        }
        Header::Put { channel, target } => serve::on_put(peer, channel, target, payload),
        Header::Get { receive, target, length } => serve::on_get(peer, receive, target, length),
        Header::Atomic { channel, receive, target, operation, width, operand, replacement } => {
            let atomic = atomic::Atomic::from_wire(operation, width, operand, replacement);
            atomic.map_or(Handled::Invalid, |a| serve::on_atomic(peer, channel, receive, target, a))
        }
        Header::Fetched { receive, value } => atomic::on_fetched(peer, receive, value),
        Header::Fault { channel, status } => rma::on_fault(peer, channel, status),
        Header::Flush { request } => serve::on_flush(peer, request),
        Header::Close { channel, reset } => endpoint::on_close(peer, channel, reset),
        Header::GroupPiece { .. }
        | Header::GroupOffer { .. }
        | Header::GroupAbort { .. }
        | Header::GroupQuery { .. }
        | Header::GroupReject { .. }
        | Header::GroupLeave { .. } => collective::on_frame(peer, header, payload),
        Header::Throttle { on } => {
            peer.outbox.holding_back.set(on);
            outbox::review_limit(&peer);
            Handled::Done
        }
        _ => Handled::Invalid,
    }
}

/// An answer for a request that has ended meanwhile is passed over, here and everywhere.
fn on_done<P: Platform>(peer: Ref<Peer<P>>, serial: u64, status: Status) -> Handled {
    loan::end(&peer, serial);
    if serial == errand::LINGERED && !P::IS_BOARD {
        outbox::release_held(peer);
    }
    let Some(request) = peer.worker.requests.find(peer, serial) else { return Handled::Done };
    let status = match request.operation.get() {
        Operation::Offered | Operation::Transferring { .. } | Operation::Leaving => status,
        Operation::Flushing { frames } => flush::outcome(peer, &request, frames),
        Operation::Receiving { .. } | Operation::Fetching if status.is_error() => status,
        // The sender gave up after its last byte had left.
        Operation::Concluding { .. } => return Handled::Done,
        _ => return Handled::Invalid,
    };
    peer.worker.requests.complete(request, status);
    Handled::Done
}

/// Handles a frame that concerns its lane alone, or may take any lane.
#[inline(never)]
pub(crate) fn on_lane_frame<P: Platform>(
    lane: Ref<Lane<P>>,
    header: Header,
    payload: &[u8],
    missing: usize,
) -> Handled {
    let peer = lane.peer;
    match header {
        Header::Bulk { receive, attempt, offset } => {
            return transfer::on_bulk(lane, receive, attempt, offset, payload, missing);
        }
        Header::Errand { target, length, put } => {
            return errand::on_errand(&lane, target, length, put);
        }
        Header::Greet { session, is_impatient } if lanes::on_greet(peer, session) => {
            if !P::IS_BOARD {
                peer.is_impatient.set(is_impatient);
            }
        }
        // What follows belongs to another session.
        Header::Greet { .. } => lanes::discard(lane, LaneEvent::Close),
        Header::Resume { number } => {
            lane.next_number.set(number);
            if peer.has_failover() && peer.is_alive() {
                peer.session.repeat_ack();
                Peer::schedule(peer);
            }
        }
        Header::Ack { count } if peer.session.on_ack(count) => {}
        // The peer's lane was dialled for a session that ended here before its `Greet` arrived, so
        // it was taken for a new one. The count is of that earlier session's frames.
        Header::Ack { .. } if peer.session.received.get() == 0 => {
            lanes::doom(peer, Status::CONNECTION_RESET);
            lanes::discard(lane, LaneEvent::Close);
        }
        Header::LaneDown { .. } | Header::Retire {} if P::IS_BOARD => return Handled::Invalid,
        Header::LaneDown { token } => lanes::on_lane_down(peer, token),
        Header::Retire {} => lanes::on_retire(lane),
        _ => return Handled::Invalid,
    }
    peer.worker.count_upkeep(&header);
    Handled::Done
}
