//! Rendezvous: the sender announces a message with an RTS, and the data moves once a receive has
//! matched it. The receiver chooses how, in `select_path`. Tags, active messages and collectives
//! differ only in their RTS frame.
//!
//! ```text
//! Sender                                            Receiver
//! RtsSent   --- RTS ------------------------------>  matches it, now or later: `accept`
//!
//!   Pipeline
//! Sending   <-- RTR --------------------------------  RtrQueued, then Receiving
//!           --- Bulk or Data frames -------------->
//! Without failover, each side is done with its last byte. With it, the data may have to go again:
//! done      <-- FIN --------------------------------  FinQueued, then done
//!
//!   RdmaRead, Cma
//!           <== the receiver reads the data =======  RDMA: `Operation::Rdma`, `Purpose::Message`
//!           <== and then the sender's epoch =======  RDMA: `Purpose::EpochCheck`
//! done      <-- FIN --------------------------------  FinQueued, then done
//!
//!   CoopCma
//!           <-- CoopRtr ----------------------------  reads chunks from the front
//!           === writes chunks from the back ======>  CoopCopy, if the sender took any
//!           --- CoopFin -------------------------->
//! done      <-- FIN --------------------------------  FinQueued, then done
//!
//!   TryPipeline
//!           <-- TryRtr -----------------------------  waits a moment for the sender to claim it
//! as Pipeline if the sender does, and else as CoopCma.
//! ```
//!
//! If a read or a write fails, the receiver sends an RTR instead of the FIN, unless a buffer is not
//! mapped. A side whose request ends early, by a forced close or a failure, sends a FIN with an error.
//! A sender in `RtsSent` has no receive to name, and cannot know whether its buffer is being read. So
//! it raises its epoch: the receiver discards what it has read, sends an RTR, and gets that FIN then.
//! `ucp_request_cancel` is another matter: see `cancel`.

mod claims;
pub(crate) mod cma;
mod copy_selector;
pub(crate) mod eager_grant;
mod expose;
pub(crate) mod pipeline;
mod receiver;
mod select;
mod sender;
mod unmatched;

use core::cell::Cell;

pub use receiver::Receiver;
pub(crate) use receiver::{accept, send_fin, send_rtr, step_receive};
pub(crate) use select::{Method, Outgoing, select, select_for_group, wants_grant};
pub use sender::Sender;
pub(crate) use sender::{invalidate_rts, on_rtr, publish_epoch, send_rts, step_send};
pub(crate) use unmatched::{
    answer_declined, decline, drop_declined, find_unmatched, list_rts, unlist_rts,
};

use self::copy_selector::CopySelector;
use super::message::WAITING;
use super::{Handled, Message, Operation, Peer, Platform, Request, rma};
use crate::base::{HostOnly, List, Map};
use crate::wire::Header;
use crate::{Ref, Source, Status};

pub(crate) struct PeerState<P: Platform> {
    /// RTSs that nobody will receive, whose senders must be told.
    declined: List<Message<P>, WAITING>,
    /// The peer's tagged RTSs that no receive has taken, by the id of their send.
    unmatched: HostOnly<Map<Ref<Message<P>>>>,
    zero_copy: HostOnly<ZeroCopy>,
}

/// What only CMA and RDMA need.
struct ZeroCopy {
    /// Rises when this side's RTSs to the peer are invalidated. It is never zero.
    epoch: Cell<u32>,
    /// Whether a buffer was ever exposed to the peer's NIC.
    has_exposed: Cell<bool>,
    /// How many large messages in a row have found their receive posted.
    expected_streak: Cell<u8>,
    selector: CopySelector,
}

impl<P: Platform> PeerState<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        let zero_copy = HostOnly::new(|| {
            let (has_exposed, expected_streak, selector) = Default::default();
            ZeroCopy { epoch: Cell::new(1), has_exposed, expected_streak, selector }
        });
        PeerState {
            declined: List::new(),
            unmatched: HostOnly::new(|| Map::new(source)),
            zero_copy,
        }
    }

    pub fn has_declined(&self) -> bool {
        !self.declined.is_empty()
    }

    /// Returns the memory of a peer that is being freed.
    pub fn clear(&self) {
        if P::FLOW_CONTROL {
            self.unmatched.clear();
        }
    }
}

/// The FIN that the other side needs if this request ends now, with this error.
pub(crate) fn early_fin<P: Platform>(request: &Request<P>, status: Status) -> Option<Header> {
    let (request, status) = match request.operation.get() {
        Operation::RndvSend(Sender::Sending { receive, .. }) => (receive, status),
        Operation::RndvRecv(Receiver::FinQueued { send }) => (send, Status::OK),
        Operation::RndvRecv(receiver) => (receiver.send(), status),
        Operation::Rdma(op) if P::RDMA => (op.rndv_send()?, status),
        _ => return None,
    };
    Some(Header::Fin { request, status })
}

/// A FIN also answers a flush, and refuses a get. An answer for a request that has ended meanwhile
/// is passed over, here and everywhere.
pub(crate) fn on_fin<P: Platform>(peer: Ref<Peer<P>>, id: u64, status: Status) -> Handled {
    expose::end(&peer, id);
    if P::CMA && id == rma::assisted::PUT_STORED {
        super::tx::unpark(peer);
    }
    let Some(request) = peer.find_request(id) else { return Handled::Done };
    let status = match request.operation.get() {
        Operation::RndvSend(_) | Operation::InLink => status,
        Operation::Flushing { frames } => rma::flush::outcome(peer, &request, frames),
        Operation::RndvRecv(Receiver::Receiving { .. }) | Operation::Fetching
            if status.is_error() =>
        {
            status
        }
        // The sender gave up after its last byte had left.
        Operation::RndvRecv(Receiver::FinQueued { .. }) => return Handled::Done,
        _ => return Handled::Invalid,
    };
    peer.stack.complete(request, status);
    Handled::Done
}
