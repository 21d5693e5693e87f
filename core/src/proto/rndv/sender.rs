//! The sender's side of a rendezvous.

use core::sync::atomic::Ordering;

use super::{expose, pipeline};
use crate::link::{Cma, Link, Rdma};
use crate::proto::rma::flush;
use crate::proto::{Envelope, Handled, Operation, Peer, Platform, Request, Step, tx};
use crate::wire::{Header, Rts};
use crate::{Ref, Status};

#[derive(Clone, Copy)]
pub enum Sender {
    /// The receiver has not answered. It may be reading the buffer.
    RtsSent,
    /// The data goes out in frames, for the receive with this id. `attempt` counts the restarts.
    Sending { receive: u64, in_order: bool, attempt: u64 },
}

pub(crate) fn send_rts<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    envelope: Envelope,
    auto_fetch: bool,
) -> Step {
    let Some(lane) = peer.session.active_lane() else { return Step::Blocked };
    let send = match peer.stack.assign_id(request) {
        Ok(id) => id,
        Err(status) => return tx::await_memory(&peer, status),
    };
    let buffer = request.buffer.get();
    let mut rts = Rts { send, length: buffer.length() as u64, ..Rts::default() };
    if lane.link().and_then(Link::cma).is_some()
        && let Some(start) = buffer.host_start()
    {
        rts.address = start.expose_provenance() as u64;
        rts.epoch = peer.rndv.zero_copy.epoch.get();
    }
    if P::RDMA && buffer.length() >= lane.caps.zcopy_thresh && !lane.caps.is_local {
        // Exposing may register the buffer, which is too costly to repeat while the lane is full.
        if lane.link().and_then(Link::rdma).and_then(Rdma::rdma_caps).is_some_and(|nic| nic.is_full)
        {
            return Step::Blocked;
        }
        expose::begin(&peer, &buffer, &mut rts);
    }
    let is_sent = match envelope {
        Envelope::Tag(tag) => {
            request.tag.set(tag);
            // A short synchronous message comes with its RTS, and then waits only for its match.
            let is_inline =
                !auto_fetch && buffer.length() < lane.caps.rndv_thresh.min(lane.caps.max_frag + 1);
            let inline = buffer.host_bytes().filter(|_| is_inline).unwrap_or_default();
            peer.session.send(Header::TagRts { tag, rts, auto_fetch }, inline)
        }
        Envelope::Am { id, channel, header } => {
            peer.session.send(Header::AmRts { id, channel, rts }, header.bytes())
        }
        Envelope::Group { key, digest } => {
            P::COLLECTIVES && peer.session.send(Header::GroupRts { key, digest, rts }, &[])
        }
    };
    if !is_sent {
        expose::end(&peer, send);
        return Step::Blocked;
    }
    if P::FLOW_CONTROL && auto_fetch {
        peer.throttle.note_rts(send);
        flush::note_auto_fetch(&request);
    }
    request.operation.replace(Operation::RndvSend(Sender::RtsSent)).drop_header(&peer.stack);
    Step::Sent
}

pub(crate) fn on_rtr<P: Platform>(
    peer: Ref<Peer<P>>,
    send: u64,
    receive: u64,
    in_order: bool,
) -> Handled {
    expose::end(&peer, send);
    let Some(request) = peer.find_request(send) else {
        tx::notify(peer, Header::Fin { request: receive, status: Status::CONNECTION_RESET });
        return Handled::Done;
    };
    if !matches!(request.operation.get(), Operation::RndvSend(Sender::RtsSent)) {
        return Handled::Invalid;
    }
    let in_order = in_order || request.buffer.get().is_generic();
    request.operation.set(Operation::RndvSend(Sender::Sending { receive, in_order, attempt: 0 }));
    tx::transfer(peer, request);
    Handled::Done
}

pub(crate) fn step_send<P: Platform>(peer: Ref<Peer<P>>, send: &Request<P>, state: Sender) -> Step {
    let Sender::Sending { receive, in_order, attempt } = state else {
        debug_assert!(false, "a send is queued while it waits for an answer to its RTS");
        return Step::Sent;
    };
    let step = if in_order {
        tx::send_next_fragment(peer, send, Header::Data { receive })
    } else {
        pipeline::send_bulk(
            &peer,
            send,
            Header::Bulk { receive, attempt, offset: send.offset.get() as u64 },
        )
    };
    match step {
        // The buffer is the only copy of what a lane may yet lose, so the send waits for the FIN.
        Step::Ended(Status::OK) if peer.session.has_failover() => Step::Sent,
        Step::Ended(status) if status.is_error() => {
            tx::notify(peer, Header::Fin { request: receive, status });
            step
        }
        _ => step,
    }
}

/// Raises the epoch before a send's buffer goes back to the program early. The peer then distrusts
/// what it reads for any RTS so far, and sends an RTR instead.
pub(crate) fn invalidate_rts<P: Platform>(peer: &Peer<P>) {
    if P::CMA {
        let epoch = &peer.rndv.zero_copy.epoch;
        epoch.set(epoch.get().wrapping_add(1).max(1));
        publish_epoch(peer);
    }
    expose::invalidate(peer);
}

/// A local peer may read through any of its lanes. A control block that is still zero matches no RTS.
pub(crate) fn publish_epoch<P: Platform>(peer: &Peer<P>) {
    if !P::CMA {
        return;
    }
    for lane in peer.session.lanes() {
        if let Some(cma) = lane.link().and_then(Link::cma) {
            cma.local_peer().ours.epoch.store(peer.rndv.zero_copy.epoch.get(), Ordering::SeqCst);
        }
    }
}
