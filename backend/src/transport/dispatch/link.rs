//! The one type of link that the core sees. It passes each call to the link of its transport.
//!
//! A shared-memory link is stored inline and tested for first, and its calls are inlined. Every
//! other link is boxed, and its calls are kept out of line.

use std::ptr::NonNull;
use std::rc::Rc;

use ferrolane_core::Result;
use ferrolane_core::adapter::{Reach, Work};
use ferrolane_core::link::{Arrival, Link, Neighbour, Permit, Profile};
use ferrolane_core::tray::Tray;
use ferrolane_core::wire::Header;

use super::Kind;
use super::tap::Tap;
use crate::log;
use crate::transport::shm::ShmLink;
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
    profile: Profile,
    tap: Option<Box<Tap>>,
    _membership: Membership,
}

impl AnyLink {
    pub fn new(link: impl Variant, peer: u64, owner: Rc<dyn LinkOwner>, id: u64) -> AnyLink {
        let profile = *link.profile();
        let tap = log::enabled(log::Level::Data).then(|| Tap::new(&profile, peer).into());
        let inner = match link.wrap() {
            Inner::Shm(shm) if tap.is_none() => Inner::Fast(*shm),
            other => other,
        };
        AnyLink { inner, profile, tap, _membership: Membership(owner, id) }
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
    ($(unsafe fn $method:ident($($argument:ident: $Type:ty),*) -> $Result:ty;)*) => {$(
        unsafe fn $method(&self, $($argument: $Type),*) -> $Result {
            // SAFETY: the transport's method has the same contract as this one.
            unsafe { pass!(self, link => link.$method($($argument),*)) }
        }
    )*};
}

#[inline(never)]
fn out_of_line<R>(call: impl FnOnce() -> R) -> R {
    call()
}

// SAFETY: all room and every frame comes from a transport's link, which keeps the same contract.
unsafe impl Link for AnyLink {
    fn profile(&self) -> &Profile {
        &self.profile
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
    fn next(&self) -> Arrival {
        fast_or!(self, shm => shm.next(), {
            let arrival = pass!(self, link => link.next());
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
        if self.profile.pins {
            pass!(self, link => link.release_except(pinned))
        }
    }

    #[inline(always)]
    fn send_quickly(&self, header: Header, parts: [&[u8]; 2]) -> bool {
        matches!(&self.inner, Inner::Fast(shm) if shm.send_quickly(header, parts))
    }

    #[inline(always)]
    fn is_quiet(&self) -> bool {
        matches!(&self.inner, Inner::Fast(shm) if shm.is_quiet())
    }

    #[inline(always)]
    fn expect_send(&self, received: usize) {
        if let Inner::Fast(shm) = &self.inner {
            shm.expect_send(received);
        }
    }

    forward! {
        fn take_read_fault() -> bool;
        fn mute();
        fn begin_batch() -> bool;
        fn end_batch();
        fn push() -> bool;
        fn is_delivered() -> bool;
        fn has_ended() -> bool;
        fn rest() -> bool;
        fn await_room() -> bool;
        fn neighbour() -> Option<Neighbour<'_>>;
        fn trays() -> Option<[Tray; 2]>;
        fn has_room_unasked(length: usize) -> bool;
        fn reach() -> Option<Reach>;
        fn revoke(permit: Permit);
    }

    fn can_copy(&self) -> bool {
        ShmLink::of(self).is_some_and(ShmLink::can_copy)
    }

    forward! {
        unsafe fn receive_rest(into: Option<NonNull<u8>>, length: usize) -> Result<usize>;
        unsafe fn start(work: &Work) -> Result<usize>;
        unsafe fn read(local: *mut u8, remote: u64, length: usize) -> Result;
        unsafe fn write(local: *const u8, length: usize) -> Result<usize>;
        unsafe fn is_faulty(local: *mut u8, length: usize, is_written: bool) -> bool;
    }
}

impl TransportLink for AnyLink {
    forward! {
        fn info() -> Vec<LaneInfo>;
        fn drain() -> Option<usize>;
        fn drain_timed_out();
    }
}
