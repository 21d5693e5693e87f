//! From a peer's links to one ordered flow of frames.
//!
//! A [`Lane`] is a link with its state. A [`Session`] sends a peer's frames on the best of its
//! lanes, and replays them on the next after a failure. The [`TxQueue`] says whose turn it is to
//! send, and the [`Poller`] which lanes are worth polling. None of them knows what the frames mean.

#[cfg(test)]
mod fake;
mod lane;
mod poller;
mod replay;
mod session;
mod state;
mod timer;
mod tx_queue;

pub(crate) use lane::{Backlog, DISCARDED, Remainder};
pub use lane::{Lane, LaneId, LaneView};
pub(crate) use poller::{Poller, RANKS};
pub(crate) use session::{Sequence, Session};
pub use state::{Event, State};
pub(crate) use timer::Timer;
pub(crate) use tx_queue::{MESSAGE_COST, TxQueue};

/// The types that this layer stores without looking into them.
pub trait ConnTypes: Sized + 'static {
    type Link: crate::link::Link;
    /// What a lane belongs to.
    type Peer;
    /// Whether a session can have several lanes, and replay frames.
    const FAILOVER: bool;
}
