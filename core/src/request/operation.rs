//! What a request is doing, with the state that only that step needs.

use core::ptr::NonNull;

use crate::protocol::am::UserHeader;
use crate::protocol::atomic::Atomic;
use crate::protocol::offload::{Errand, Purpose};
use crate::wire::{Grants, Header, Offer, Target};
use crate::{Platform, Worker};

/// What tells the receiver where a message belongs.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Envelope {
    Tag(u64),
    Am { id: u32, channel: u64, header: UserHeader },
}

/// `inspect` reads the discriminants of this and of `Envelope` as bytes.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Operation {
    /// It ends when something else says so.
    Waiting,
    /// It ends with the last of its members.
    Group {
        members: usize,
    },

    /// Whether it is eager is chosen when a lane is there, unless `eager` says so.
    Message {
        envelope: Envelope,
        eager: Option<bool>,
    },
    /// The start of an eager message has left.
    Continuing,
    /// An offer has left, and the receiver has not answered.
    Offered,
    Transferring {
        receive: u64,
        in_order: bool,
        attempt: u64,
    },
    Streaming,
    /// Its last frame was taken, but the link still holds a part of it.
    Leaving,
    /// A neighbour that was held up is still storing the put from its tray.
    Lingering,
    /// A collective's message waits for room.
    Sharing,
    /// A collective waits for a message.
    Expecting,
    Put(Target),
    Get(Target),
    Atomic(Target, Atomic),
    /// One of the three above, which an adapter may carry out.
    Offloadable(Target, Grants, Purpose),
    Offloaded(Errand),
    Flush,
    /// A flush has left, behind this many numbered frames.
    Flushing {
        frames: u64,
    },
    /// A get or an atomic has left.
    Fetching,

    Posted {
        mask: u64,
        order: u64,
    },
    /// A receive has matched this unexpected message, whose rest is on its way.
    Arriving(NonNull<()>),
    /// The sender copies its share of a message.
    Assisted {
        offer: Offer,
        failed: bool,
    },
    /// The request for an offered message waits for room.
    Pulling {
        send: u64,
    },
    Receiving {
        send: u64,
        attempt: u64,
    },
    /// The message is here, and the word to its sender waits for room.
    Concluding {
        send: u64,
    },
    /// It ends at a multiple of `element`, or only when it is full.
    StreamReceive {
        element: usize,
        wait_all: bool,
    },

    /// A frame of the library's own that waits for room.
    Notice(Header),
    ServingGet {
        receive: u64,
        target: Target,
    },
}

impl Operation {
    /// Frees the copy of an active message's header, if there is one.
    #[inline]
    pub fn drop_header<P: Platform>(&self, worker: &Worker<P>) {
        if let Self::Message { envelope: Envelope::Am { header, .. }, .. } = self {
            header.free(worker);
        }
    }

    /// Whether it sends a tagged or active message, or bytes of a stream.
    pub fn is_message(&self) -> bool {
        use Operation::{Continuing, Leaving, Message, Offered, Streaming, Transferring};
        matches!(
            self,
            Message { .. } | Continuing | Offered | Transferring { .. } | Streaming | Leaving
        )
    }

    pub fn is_access(&self) -> bool {
        matches!(self, Self::Put(_) | Self::Get(_) | Self::Atomic(..))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Group { .. } => "group of operations",
            Self::Message { envelope: Envelope::Tag(_), .. } => "tag send",
            Self::Message { .. } => "active message send",
            Self::Continuing => "eager send in fragments",
            Self::Offered | Self::Transferring { .. } => "rendezvous send",
            Self::Leaving => "send that waits for its link",
            Self::Lingering => "put that its target is storing",
            Self::Streaming => "stream send",
            Self::Sharing | Self::Expecting => "step of a collective",
            Self::Put(_) => "put",
            Self::Get(_) => "get",
            Self::Atomic(..) => "atomic",
            Self::Offloadable(..) | Self::Offloaded(_) => "remote access by the adapter",
            Self::Flush | Self::Flushing { .. } => "flush",
            Self::Fetching => "remote read",
            Self::Posted { .. } | Self::Arriving(_) => "tag receive",
            Self::Assisted { .. }
            | Self::Pulling { .. }
            | Self::Receiving { .. }
            | Self::Concluding { .. } => "rendezvous receive",
            Self::StreamReceive { .. } => "stream receive",
            Self::Notice(_) | Self::ServingGet { .. } => "reply",
        }
    }
}
