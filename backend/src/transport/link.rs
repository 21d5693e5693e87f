//! The one type of link that the core sees, which passes each call to its transport.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use ferrolane_core::adapter::{Reach, Work};
use ferrolane_core::link::{self, Arrival, Neighbour, Permit, Profile};
use ferrolane_core::tray::Tray;
use ferrolane_core::wire::Header;
use ferrolane_core::{Result, Status};

use crate::config::Config;
use crate::os::cma;
use crate::transport::serial::SerialLink;
use crate::transport::shm::link::ShmLink;
use crate::transport::shm::revoke;
use crate::transport::tap::Tap;
use crate::transport::tcp::{self, link::TcpLink};
use crate::transport::verbs::VerbsLink;
use crate::worker::switchboard::Entry;

/// The most payload in a frame of the smallest ring, in whole elements of any basic type.
pub const SHM_PIECE: usize = 42 * 192;
/// The same in a receive buffer of 8 KiB.
pub const VERBS_PIECE: usize = 42 * 192;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Own,
    /// With or without cross-memory attach.
    Shm(bool),
    Verbs,
    /// Whether its frames may have to be replayed on verbs, whose buffers are shorter.
    Tcp(bool),
    /// The longest frame that suits both ends.
    Serial(usize),
}

impl Kind {
    /// The names of the kinds, by rank.
    pub const NAMES: [&str; 5] = ["self", "shm", "rc", "tcp", "serial"];

    pub fn profile(self, config: &Config) -> Profile {
        let local = |rank, rendezvous, direct| Profile {
            rank,
            local: true,
            piece: SHM_PIECE,
            bulk_piece: SHM_PIECE,
            rendezvous: config.rndv_thresh_local.unwrap_or(rendezvous),
            large: usize::MAX,
            direct,
            patience: 4096,
            questions: Profile::MOST_QUESTIONS,
            pins: false,
        };
        match self {
            Kind::Own => local(0, 16 << 10, 0),
            Kind::Shm(true) => local(1, 32 << 10, SHM_PIECE),
            // UCX is eager to over 512 KiB here, and programs that send before they receive need that.
            Kind::Shm(false) => local(1, 640 << 10, usize::MAX),
            Kind::Verbs => Profile {
                rank: 2,
                local: false,
                piece: VERBS_PIECE,
                bulk_piece: VERBS_PIECE,
                rendezvous: config.rndv_thresh_remote.unwrap_or(64 << 10),
                large: usize::MAX,
                direct: 2 * VERBS_PIECE,
                patience: 2,
                questions: Profile::MOST_QUESTIONS,
                pins: true,
            },
            Kind::Serial(longest_frame) => Profile { rank: 4, ..Profile::wired(longest_frame) },
            Kind::Tcp(beside_verbs) => Profile {
                rank: 3,
                local: false,
                piece: if beside_verbs { VERBS_PIECE } else { tcp::PIECE },
                bulk_piece: tcp::BULK_PIECE,
                rendezvous: config.rndv_thresh_remote.unwrap_or(512 << 10),
                large: usize::MAX,
                direct: usize::MAX,
                patience: 2,
                questions: Profile::MOST_QUESTIONS,
                pins: true,
            },
        }
    }
}

#[allow(clippy::large_enum_variant, reason = "plain shared memory must not cost a pointer")]
pub enum Transport {
    Shm(ShmLink),
    TappedShm(Box<ShmLink>),
    Tcp(Box<TcpLink>),
    Verbs(Box<VerbsLink>),
    Serial(Box<SerialLink>),
}

// What every message touches comes first, and so shares a few cache lines.
#[repr(C)]
pub struct Link {
    pub(crate) transport: Transport,
    pub(crate) profile: Profile,
    pub(crate) tap: Option<Box<Tap>>,
    pub(crate) _entry: Entry,
}

impl Link {
    pub(crate) fn tcp(&self) -> Option<&TcpLink> {
        if let Transport::Tcp(tcp) = &self.transport { Some(tcp) } else { None }
    }

    pub(crate) fn verbs(&self) -> Option<&VerbsLink> {
        if let Transport::Verbs(verbs) = &self.transport { Some(verbs) } else { None }
    }

    pub(crate) fn serial(&self) -> Option<&SerialLink> {
        if let Transport::Serial(serial) = &self.transport { Some(serial) } else { None }
    }

    #[inline]
    pub(crate) fn shm(&self) -> Option<&ShmLink> {
        match &self.transport {
            Transport::Shm(shm) => Some(shm),
            Transport::TappedShm(shm) => Some(shm),
            _ => None,
        }
    }
}

macro_rules! pass {
    ($link:ident.$method:ident($($argument:expr),*)) => {
        match &$link.transport {
            Transport::Shm(shm) => shm.$method($($argument),*),
            Transport::TappedShm(shm) => apart(|| shm.$method($($argument),*)),
            Transport::Tcp(tcp) => apart(|| tcp.$method($($argument),*)),
            Transport::Verbs(verbs) => apart(|| verbs.$method($($argument),*)),
            Transport::Serial(serial) => apart(|| serial.$method($($argument),*)),
        }
    };
}

/// Plain shared memory makes the first call. Any other link, which may have a tap, makes the second.
macro_rules! unless_plain {
    ($link:ident, $shm:pat => $plain:expr, $other:expr) => {
        match &$link.transport {
            Transport::Shm($shm) => $plain,
            _ => apart(move || $other),
        }
    };
}

/// Keeps the code of the networks out of the paths of shared memory.
#[inline(never)]
fn apart<R>(call: impl FnOnce() -> R) -> R {
    call()
}

// SAFETY: all transports keep room and frames in mappings of their own, behind a 4-byte prefix.
unsafe impl link::Link for Link {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    #[inline(always)]
    fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        unless_plain!(self, shm => shm.reserve(length), {
            let room = pass!(self.reserve(length));
            self.tap.iter().for_each(|tap| tap.reserved(room));
            room
        })
    }

    #[inline(always)]
    fn commit(&self, length: usize) {
        unless_plain!(self, shm => shm.commit(length), {
            self.tap.iter().for_each(|tap| tap.committing(length));
            pass!(self.commit(length))
        })
    }

    #[inline(never)]
    fn send(&self, header: Header, payload: &[u8]) -> bool {
        unless_plain!(self, shm => shm.send(header, [payload, &[]], true), {
            let Some(tcp) = self.tcp() else { return link::send_by_copy(self, header, payload) };
            let sent = tcp.send(header, payload);
            self.tap.iter().filter(|_| sent).for_each(|tap| tap.sent(header, payload));
            sent
        })
    }

    #[inline]
    fn take_read_fault(&self) -> bool {
        self.tcp().is_some_and(TcpLink::take_read_fault)
    }

    #[inline(always)]
    fn send_quickly(&self, header: Header, parts: [&[u8]; 2]) -> bool {
        matches!(&self.transport, Transport::Shm(shm) if shm.send(header, parts, false))
    }

    #[inline(always)]
    fn is_quiet(&self) -> bool {
        matches!(&self.transport, Transport::Shm(shm) if shm.is_quiet())
    }

    #[inline(always)]
    fn expect_send(&self, received: usize) {
        if let Transport::Shm(shm) = &self.transport {
            shm.expect_send(received);
        }
    }

    fn mute(&self) {
        self.tcp().inspect(|tcp| tcp.mute());
    }

    fn begin_batch(&self) -> bool {
        self.verbs().map(VerbsLink::begin_batch).is_some()
    }

    fn end_batch(&self) {
        self.verbs().map(VerbsLink::end_batch);
    }

    fn push(&self) -> bool {
        self.tcp().is_none_or(TcpLink::push)
    }

    fn is_delivered(&self) -> bool {
        self.tcp().is_none_or(TcpLink::is_delivered)
            && self.verbs().is_none_or(VerbsLink::is_delivered)
            && self.serial().is_none_or(SerialLink::is_delivered)
    }

    #[inline(always)]
    fn next(&self) -> Arrival {
        unless_plain!(self, shm => shm.next(), {
            let arrival = pass!(self.next());
            self.tap.iter().for_each(|tap| tap.arrived(&arrival));
            arrival
        })
    }

    unsafe fn receive_rest(&self, into: Option<NonNull<u8>>, length: usize) -> Result<usize> {
        // SAFETY: promised by the caller.
        unsafe { self.tcp().ok_or(Status::UNSUPPORTED)?.receive_rest(into, length) }
    }

    #[inline(always)]
    fn release(&self) {
        unless_plain!(self, shm => shm.release(), pass!(self.release()))
    }

    #[cold]
    #[inline(never)]
    fn release_except(&self, pinned: NonNull<[u8]>) {
        match &self.transport {
            _ if !self.profile.pins => {}
            Transport::Shm(shm) => shm.release_except(pinned),
            Transport::TappedShm(shm) => shm.release_except(pinned),
            Transport::Tcp(tcp) => tcp.release_except(pinned),
            Transport::Verbs(verbs) => verbs.release_except(pinned),
            Transport::Serial(_) => {}
        }
    }

    fn has_ended(&self) -> bool {
        pass!(self.has_ended())
    }

    fn rest(&self) -> bool {
        pass!(self.rest())
    }

    fn await_room(&self) -> bool {
        pass!(self.await_room())
    }

    #[inline]
    fn neighbour(&self) -> Option<Neighbour<'_>> {
        self.shm()?.neighbour()
    }

    #[inline]
    fn trays(&self) -> Option<[Tray; 2]> {
        self.shm()?.trays()
    }

    fn has_room_unasked(&self, length: usize) -> bool {
        self.shm().is_some_and(|shm| shm.has_room_unasked(length, &self.profile))
    }

    fn reach(&self) -> Option<Reach> {
        self.verbs().map(VerbsLink::reach)
    }

    unsafe fn start(&self, work: &Work) -> Result<usize> {
        // SAFETY: promised by the caller.
        unsafe { self.verbs().ok_or(Status::UNSUPPORTED)?.start(work) }
    }

    fn can_copy(&self) -> bool {
        self.shm().is_some_and(ShmLink::can_attach)
    }

    unsafe fn read(&self, local: *mut u8, remote: u64, length: usize) -> Result {
        // SAFETY: promised by the caller.
        unsafe { self.shm().ok_or(Status::UNSUPPORTED)?.read(local, remote, length) }
    }

    unsafe fn write(&self, local: *const u8, length: usize) -> Result<usize> {
        self.shm().ok_or(Status::UNSUPPORTED)?.write(local, length)
    }

    fn revoke(&self, permit: Permit) {
        revoke::writes(self.shm().map(ShmLink::segment), Some(permit));
    }

    unsafe fn is_faulty(&self, local: *mut u8, length: usize, is_written: bool) -> bool {
        // SAFETY: promised by the caller.
        unsafe { cma::is_faulty(local, length, is_written) }
    }
}
