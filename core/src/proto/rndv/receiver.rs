//! The receiver's side of a rendezvous.

use super::cma;
use super::select::{DataPath, Incoming, select_path};
use crate::proto::{Operation, Owner, Peer, Platform, Request, Step, rdma, tag, tx};
use crate::wire::{Header, Rts};
use crate::{RawBytes, Ref, Status};

/// Each state has the id of the sender's request. During an RDMA read, the request is in
/// `Operation::Rdma` instead.
#[derive(Clone, Copy)]
pub enum Receiver {
    /// The sender is writing its chunks by CMA. `failed` says that a read of this side has failed.
    CoopCopy { send: u64, failed: bool },
    /// The RTR waits for room.
    RtrQueued { send: u64 },
    /// The data comes in frames. Those of an earlier `attempt` are passed over.
    Receiving { send: u64, attempt: u64 },
    /// The data is here, and the FIN waits for room.
    FinQueued { send: u64 },
}

impl Receiver {
    pub(super) fn send(self) -> u64 {
        let (Self::CoopCopy { send, .. }
        | Self::RtrQueued { send }
        | Self::Receiving { send, .. }
        | Self::FinQueued { send }) = self;
        send
    }
}

/// Starts to receive the message of an RTS. Its length is in the request, and its data may have come
/// `inline`.
pub(crate) fn accept<P: Platform>(
    peer: Ref<Peer<P>>,
    receive: Ref<Request<P>>,
    rts: Rts,
    inline: Option<RawBytes<'_>>,
) {
    if let Some(bytes) = inline {
        receive.store(0, bytes);
    }
    // A receive that is too short for the message takes none of it.
    let needs_no_data = inline.is_some() || receive.outcome.get().is_error();
    receive.owner.set(Owner::Peer(peer));
    if let Some(status) = peer.failure() {
        return peer
            .stack
            .complete(receive, if needs_no_data { Status::OK } else { tag::lost_status(status) });
    }
    if needs_no_data {
        return send_fin(peer, receive, rts.send);
    }
    if let Err(status) = peer.stack.assign_id(receive) {
        receive.outcome.set(status);
        return send_fin(peer, receive, rts.send);
    }
    match choose_path(&peer, &receive, &rts) {
        DataPath::RdmaRead if P::RDMA => rdma::read(peer, receive, rts),
        path @ (DataPath::Cma | DataPath::CoopCma | DataPath::TryPipeline) if P::CMA => {
            cma::receive(peer, receive, rts, path)
        }
        _ => send_rtr(peer, receive, rts.send),
    }
}

fn choose_path<P: Platform>(peer: &Peer<P>, receive: &Request<P>, rts: &Rts) -> DataPath {
    let Some(lane) = peer.session.active_lane().filter(|_| P::CMA || P::RDMA) else {
        return DataPath::Pipeline;
    };
    let mut message = Incoming {
        length: receive.length.get(),
        is_contiguous: receive.buffer.get().host_start().is_some(),
        can_rdma: P::RDMA && rdma::can_read(peer, rts),
        is_from_self: peer.is_own_worker(),
        ..Incoming::default()
    };
    if P::CMA {
        cma::describe(&lane, rts, &mut message);
    }
    select_path(&lane.caps, message)
}

pub(crate) fn send_rtr<P: Platform>(peer: Ref<Peer<P>>, receive: Ref<Request<P>>, send: u64) {
    receive.operation.set(Operation::RndvRecv(Receiver::RtrQueued { send }));
    tx::reply(peer, receive);
}

/// Sends the FIN, and then completes the receive. The order matters: afterwards the program may never
/// call progress again, and a FIN still in the queue would leave the sender waiting for ever.
pub(crate) fn send_fin<P: Platform>(peer: Ref<Peer<P>>, receive: Ref<Request<P>>, send: u64) {
    receive.operation.set(Operation::RndvRecv(Receiver::FinQueued { send }));
    tx::reply(peer, receive);
}

pub(crate) fn step_receive<P: Platform>(
    peer: Ref<Peer<P>>,
    receive: &Request<P>,
    state: Receiver,
) -> Step {
    let send = state.send();
    if let Receiver::FinQueued { .. } = state {
        return tx::send_last(peer, Header::Fin { request: send, status: Status::OK });
    }
    debug_assert!(matches!(state, Receiver::RtrQueued { .. }), "a receive that waits is queued");
    // A generic datatype takes each byte once, and in order.
    let in_order = receive.buffer.get().is_generic();
    if !peer.session.send(Header::Rtr { send, receive: receive.id(), in_order }, &[]) {
        return Step::Blocked;
    }
    receive.operation.set(Operation::RndvRecv(Receiver::Receiving { send, attempt: 0 }));
    Step::Sent
}
