//! Peers, endpoints and the protocols between them.
//!
//! Each protocol has a sending side, which `tx` asks for a request's next frame and which answers
//! with a [`Step`], and handlers for its frames, which the worker calls and which answer with
//! [`Handled`]. Its state for each peer is a struct of its own inside `Peer`.

pub mod am;
pub mod cancel;
mod completion;
mod compound;
pub(crate) mod eager;
pub mod endpoint;
pub(crate) mod flow;
pub(crate) mod group;
pub(crate) mod inspect;
pub(crate) mod loss;
pub(crate) mod message;
mod operation;
pub mod peer;
mod platform;
pub mod rdma;
pub mod rma;
pub(crate) mod rndv;
mod stack;
pub mod stream;
pub mod tag;
pub(crate) mod tx;

pub use compound::Compound;
pub use message::Message;
pub use operation::Protocol;
pub(crate) use operation::{Envelope, Operation, Owner};
pub(crate) use peer::Peer;
pub use platform::{Platform, Settings};
pub use stack::Stack;

use crate::Status;

pub type Request<P> = crate::request::Request<Stack<P>>;
pub type Lane<P> = crate::conn::Lane<Stack<P>>;

/// The result of trying to send a request's next frame.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Step {
    /// A frame left, and there are more.
    Again,
    /// There is no room.
    Blocked,
    /// It waits for the answer to an earlier operation, and its endpoint gives up its turn.
    Parked,
    /// It has nothing more to send, so it leaves its queue and waits for the peer.
    Sent,
    Ended(Status),
}

/// The result of giving a frame to its protocol.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Handled {
    Done,
    /// Nothing was changed, and the frame must be delivered again.
    Later,
    /// No correct peer sends this.
    Invalid,
}
