//! The one type of link that the core sees. It passes each call to the link of its transport.
//!
//! A shared-memory link is stored inline and tested for first, and its calls are inlined. Every
//! other link is boxed, and its calls are kept out of line.

use std::ptr::NonNull;
use std::rc::Rc;

use ferrolane_core::link::{Caps, Cma, DirectIo, Link, Rdma, RxEvent};
use ferrolane_core::wire::Header;

use super::Kind;
use super::tap::Tap;
use crate::log;
use crate::transport::shm::ShmLink;
use crate::transport::tcp::TcpTransport;
use crate::transport::verbs::VerbsTransport;
use crate::transport::{LaneInfo, Transport, TransportLink};

/// The link of one transport, as a variant of [`AnyLink`].
pub trait Variant: TransportLink + Sized {
    const KIND: Kind;

    fn wrap(self) -> Inner;

    fn of(link: &AnyLink) -> Option<&Self>;
}

macro_rules! define {
    ($($name:ident: $Kind:ident($Type:ty),)*) => {
        #[allow(clippy::large_enum_variant, reason = "shared memory must not cost a pointer")]
        pub enum Inner {
            /// Shared memory without a tap, so that its fast paths need no test for one.
            Fast(ShmLink),
            $($Kind(Box<<$Type as Transport>::Link>),)*
        }
    };
}

with_transports!(define! {});

macro_rules! variants {
    ($($name:ident: $Kind:ident($Type:ty),)*) => {$(
        impl Variant for <$Type as Transport>::Link {
            const KIND: Kind = Kind::$Kind;

            fn wrap(self) -> Inner {
                Inner::$Kind(self.into())
            }

            #[inline]
            fn of(link: &AnyLink) -> Option<&Self> {
                match &link.inner {
                    Inner::$Kind(link) => Some(link),
                    Inner::Fast(shm) => (shm as &dyn std::any::Any).downcast_ref(),
                    _ => None,
                }
            }
        }
    )*};
}

with_transports!(variants! {});

/// Is told when a link is dropped.
pub trait LinkOwner {
    fn remove(&self, id: u64);
}

struct Membership(Rc<dyn LinkOwner>, u64);

impl Drop for Membership {
    fn drop(&mut self) {
        self.0.remove(self.1);
    }
}

// The fields that every message touches come first, and so share a few cache lines.
#[repr(C)]
pub struct AnyLink {
    inner: Inner,
    /// A copy, which saves the dispatch.
    caps: Caps,
    tap: Option<Box<Tap>>,
    _membership: Membership,
}

impl AnyLink {
    pub fn new(link: impl Variant, peer: u64, owner: Rc<dyn LinkOwner>, id: u64) -> AnyLink {
        let caps = *link.caps();
        let tap = log::enabled(log::Level::Data).then(|| Tap::new(&caps, peer).into());
        let inner = match link.wrap() {
            Inner::Shm(shm) if tap.is_none() => Inner::Fast(*shm),
            other => other,
        };
        AnyLink { inner, caps, tap, _membership: Membership(owner, id) }
    }
}

macro_rules! match_link {
    ($any:ident, $link:ident => $call:expr; $($name:ident: $Kind:ident($Type:ty),)*) => {
        match &$any.inner {
            Inner::Fast($link) => $call,
            $(Inner::$Kind($link) => $call,)*
        }
    };
}

/// Evaluates `$call` with `$link` bound to the transport's own link.
macro_rules! pass {
    ($any:ident, $link:ident => $call:expr) => {
        with_transports!(match_link! { $any, $link => $call; })
    };
}

/// Evaluates `$fast` inline for untapped shared memory, and `$other` out of line for any other link.
macro_rules! fast_or {
    ($any:ident, $shm:ident => $fast:expr, $other:expr) => {
        match &$any.inner {
            Inner::Fast($shm) => $fast,
            _ => out_of_line(move || $other),
        }
    };
}

/// Passes on methods that need neither a fast path nor the tap.
macro_rules! forward {
    ($(fn $method:ident($($argument:ident: $Type:ty),*) $(-> $Result:ty)?;)*) => {$(
        #[inline]
        fn $method(&self, $($argument: $Type),*) $(-> $Result)? {
            pass!(self, link => link.$method($($argument),*))
        }
    )*};
}

#[inline(never)]
fn out_of_line<R>(call: impl FnOnce() -> R) -> R {
    call()
}

// SAFETY: all room and every frame comes from a transport's link, which keeps the same contract.
unsafe impl Link for AnyLink {
    fn caps(&self) -> &Caps {
        &self.caps
    }

    #[inline(always)]
    fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        fast_or!(self, shm => shm.reserve(length), {
            let room = pass!(self, link => link.reserve(length));
            if let Some(tap) = &self.tap {
                tap.reserved(room);
            }
            room
        })
    }

    #[inline(always)]
    fn commit(&self, length: usize) {
        fast_or!(self, shm => shm.commit(length), {
            if let Some(tap) = &self.tap {
                tap.committing(length);
            }
            pass!(self, link => link.commit(length))
        })
    }

    #[inline(never)]
    fn send(&self, header: Header, payload: &[u8]) -> bool {
        fast_or!(self, shm => shm.send(header, payload), {
            let is_sent = pass!(self, link => out_of_line(|| link.send(header, payload)));
            if is_sent && let Some(tap) = &self.tap {
                tap.sent(header, payload);
            }
            is_sent
        })
    }

    #[inline(always)]
    fn receive(&self) -> RxEvent {
        fast_or!(self, shm => shm.receive(), {
            let arrival = pass!(self, link => link.receive());
            if let Some(tap) = &self.tap {
                tap.arrived(&arrival);
            }
            arrival
        })
    }

    #[inline(always)]
    fn release(&self) {
        fast_or!(self, shm => shm.release(), pass!(self, link => link.release()))
    }

    #[cold]
    #[inline(never)]
    fn release_except(&self, pinned: NonNull<[u8]>) {
        if self.caps.can_pin {
            pass!(self, link => link.release_except(pinned))
        }
    }

    #[inline(always)]
    fn send_fast(&self, header: Header, parts: [&[u8]; 2]) -> bool {
        matches!(&self.inner, Inner::Fast(shm) if shm.send_fast(header, parts))
    }

    #[inline(always)]
    fn is_idle(&self) -> bool {
        matches!(&self.inner, Inner::Fast(shm) if shm.is_idle())
    }

    forward! {
        fn disarm_rx();
        fn flush() -> bool;
        fn is_delivered() -> bool;
        fn has_ended() -> bool;
        fn arm_rx() -> bool;
        fn arm_tx() -> bool;
    }

    #[inline(always)]
    fn cma(&self) -> Option<&impl Cma> {
        ShmLink::of(self)
    }

    #[inline(always)]
    fn rdma(&self) -> Option<&impl Rdma> {
        <VerbsTransport as Transport>::Link::of(self)
    }

    #[inline(always)]
    fn direct_io(&self) -> Option<&impl DirectIo> {
        <TcpTransport as Transport>::Link::of(self)
    }
}

impl TransportLink for AnyLink {
    forward! {
        fn info() -> Vec<LaneInfo>;
        fn drain() -> Option<usize>;
        fn drain_timed_out();
    }
}
