//! What the protocols keep in a request: its operation's state, and its owner.

use core::ptr::NonNull;

use super::am::UserHeader;
use super::endpoint::Endpoint;
use super::rdma::{Purpose, RdmaOp};
use super::rma::atomic::Atomic;
use super::rndv::{Receiver, Sender};
use super::{Peer, Platform, Request, Stack};
use crate::wire::{Header, Target, TransportKey};
use crate::{RawBytes, Ref};

/// What the receiver matches a message by.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Envelope {
    Tag(u64),
    Am { id: u32, channel: u64, header: UserHeader },
    Group { key: u64, digest: u32 },
}

/// How the program wants a message to be sent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Protocol {
    /// By its length.
    #[default]
    Auto,
    Eager,
    Rndv,
}

/// `inspect` reads the discriminants of this and of `Envelope` as bytes.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Operation {
    /// No protocol state. The code that began the request completes it.
    Waiting,
    /// It ends with the last of its members.
    Compound {
        members: usize,
    },

    /// A tagged or active message that has not started. `rndv::select` runs once there is a lane.
    Message {
        envelope: Envelope,
        protocol: Protocol,
    },
    /// The first fragment of an eager message has left.
    Fragmenting,
    RndvSend(Sender),
    Streaming,
    /// The link has taken the last frame, but has not flushed it.
    InLink,
    /// A local target that was descheduled is still storing the put from its bounce buffer.
    PutPending,
    /// A collective's message waits for room. The request's tag is the collective's key.
    GroupSend {
        digest: u32,
    },
    Put(Target),
    Get(Target),
    Atomic(Target, Atomic),
    /// A put, get or atomic that may be posted to a NIC when it reaches the head of its queue.
    /// The key is first, where it fills the padding behind the discriminant.
    RdmaQueued(TransportKey, Target, Purpose),
    Rdma(RdmaOp),
    Flush,
    /// A flush has left, behind this many numbered frames.
    Flushing {
        frames: u64,
    },
    /// A get or a fetching atomic has left.
    Fetching,

    Posted {
        mask: u64,
        order: u64,
    },
    /// A receive has matched this unexpected message, whose rest is on its way.
    Arriving(NonNull<()>),
    RndvRecv(Receiver),
    /// It ends at a multiple of `element`, or with `wait_all` only when it is full.
    StreamReceive {
        element: usize,
        wait_all: bool,
    },
    /// A collective waits for a message.
    GroupReceive,

    /// A frame of the library's own, without payload, that waits for room.
    Control(Header),
    ServingGet {
        receive: u64,
        target: Target,
    },
}

impl Operation {
    /// Frees the copy of an active message's header, if there is one.
    #[inline]
    pub(super) fn drop_header<P: Platform>(&self, stack: &Stack<P>) {
        if let Self::Message { envelope: Envelope::Am { header, .. }, .. } = self {
            header.free(stack);
        }
    }

    /// Whether it sends a tagged or active message, or bytes of a stream.
    pub(super) fn is_message(&self) -> bool {
        use Operation::{Fragmenting, InLink, Message, RndvSend, Streaming};
        matches!(self, Message { .. } | Fragmenting | RndvSend(_) | Streaming | InLink)
    }

    pub(super) fn is_access(&self) -> bool {
        matches!(self, Self::Put(_) | Self::Get(_) | Self::Atomic(..))
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Compound { .. } => "group of operations",
            Self::Message { envelope: Envelope::Tag(_), .. } => "tag send",
            Self::Message { .. } => "active message send",
            Self::Fragmenting => "eager send in fragments",
            Self::RndvSend(_) => "rendezvous send",
            Self::InLink => "send that waits for its link",
            Self::PutPending => "put that its target is storing",
            Self::Streaming => "stream send",
            Self::GroupSend { .. } | Self::GroupReceive => "step of a collective",
            Self::Put(_) => "put",
            Self::Get(_) => "get",
            Self::Atomic(..) => "atomic",
            Self::RdmaQueued(..) | Self::Rdma(_) => "remote access by the NIC",
            Self::Flush | Self::Flushing { .. } => "flush",
            Self::Fetching => "remote read",
            Self::Posted { .. } | Self::Arriving(_) => "tag receive",
            Self::RndvRecv(_) => "rendezvous receive",
            Self::StreamReceive { .. } => "stream receive",
            Self::Control(_) | Self::ServingGet { .. } => "reply",
        }
    }
}

/// The object whose failure or close ends a request.
#[derive(Default)]
pub enum Owner<P: Platform> {
    #[default]
    Worker,
    Endpoint(Ref<Endpoint<P>>),
    Peer(Ref<Peer<P>>),
}

impl<P: Platform> Clone for Owner<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Platform> Copy for Owner<P> {}

impl<P: Platform> Request<P> {
    /// The operation's name, for logs and `inspect`.
    pub fn describe(&self) -> &'static str {
        self.operation.get().name()
    }

    #[inline]
    pub(crate) fn endpoint(&self) -> Option<Ref<Endpoint<P>>> {
        if let Owner::Endpoint(endpoint) = self.owner.get() { Some(endpoint) } else { None }
    }

    #[inline]
    pub(crate) fn peer(&self) -> Option<Ref<Peer<P>>> {
        match self.owner.get() {
            Owner::Worker => None,
            Owner::Endpoint(endpoint) => Some(endpoint.peer()),
            Owner::Peer(peer) => Some(peer),
        }
    }

    /// Unpacks received bytes. After an error, the status is kept and later bytes are dropped.
    #[inline]
    pub(crate) fn store(&self, offset: usize, bytes: RawBytes<'_>) {
        let mut buffer = self.buffer.get();
        if self.outcome.get().is_error() || (P::FAST_PATHS && buffer.host_store::<P>(offset, bytes))
        {
            return;
        }
        let result = buffer.unpack::<P>(&self.home().callouts, offset, bytes);
        self.buffer.set(buffer);
        self.outcome.set(result.into());
    }

    /// Packs bytes from the current offset into `to`, and returns how many.
    pub(crate) fn load(&self, to: &mut [u8]) -> usize {
        let mut buffer = self.buffer.get();
        let packed = buffer.pack(&self.home().callouts, self.offset.get(), to);
        self.buffer.set(buffer);
        packed
    }
}
