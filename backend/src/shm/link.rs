//! The data path of shared memory. A worker's link to itself is the same, with one ring.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{compiler_fence, fence};

use ferrolane_core::link::{Arrival, Lent, Neighbour, Profile, compose};
use ferrolane_core::ring::{LINE, Reader, Shared, Writer, lines_for};
use ferrolane_core::wire::Header;
use ferrolane_core::{Result, Status};

use super::doorbell::Doorbell;
use super::keys::KeyView;
use super::segment::{SMALLEST_RING, Segment, Signals};
use crate::config::Config;
use crate::log;
use crate::sys::memory::prefetch_for_write;
use crate::sys::process::{Direction, copy_across};

/// How many lines ahead of the next short frame the writer takes ownership.
const PREFETCH_DISTANCE: u32 = 2;
const ALIGN_FROM: usize = 1024;
/// Just over 8 KiB, so that lengths which are powers of two leave no short last fragment.
const WIDE_PIECE: usize = 43 * 192;

/// How the peer's memory can be reached.
#[derive(Clone, Copy, PartialEq)]
pub enum Attach {
    Own,
    Process(i32),
    Refused,
}

/// What the handshake leaves for the worker's thread.
pub struct Parts {
    pub segment: Arc<Segment>,
    pub doorbell: Arc<Doorbell>,
    pub keys: Option<KeyView>,
    pub attach: Attach,
}

pub struct ShmLink {
    reader: Reader<Shared>,
    writer: Writer<Shared>,
    their_signals: NonNull<Signals>,
    /// A peer that may sleep needs a fence between a frame and the look at its `resting`. One that
    /// does not goes on polling for long enough.
    peer_may_sleep: bool,
    has_ended: Cell<bool>,
    attach: Cell<Attach>,
    parts: Parts,
}

impl ShmLink {
    pub fn new(parts: Parts) -> ShmLink {
        // SAFETY: the link keeps the segment.
        let [inbound, outbound] = unsafe { parts.segment.rings() };
        ShmLink {
            reader: Reader::new(inbound),
            writer: Writer::new(outbound),
            their_signals: (&parts.segment.theirs().signals.0).into(),
            peer_may_sleep: parts.doorbell.may_sleep(),
            has_ended: Cell::new(false),
            attach: Cell::new(parts.attach),
            parts,
        }
    }

    pub fn segment(&self) -> &Segment {
        &self.parts.segment
    }

    /// Fits a profile for the smallest ring to this one.
    pub fn widen(&self, profile: &mut Profile, config: &Config) {
        let scale = (self.segment().ring_size() / (64 << 10)).clamp(1, 6);
        if self.segment().ring_size() > SMALLEST_RING {
            (profile.piece, profile.bulk_piece) = (WIDE_PIECE, scale * WIDE_PIECE);
        }
        if config.rndv_thresh_local.is_none() {
            // An eager message should fit the ring, or it waits for its sender's progress.
            profile.rendezvous = profile.rendezvous.max(scale.min(4) * (32 << 10) + 1);
        }
    }

    pub fn note_end(&self) {
        self.has_ended.set(true);
    }

    pub fn can_attach(&self) -> bool {
        self.attach.get() != Attach::Refused
    }

    #[inline(always)]
    fn their_signals(&self) -> &Signals {
        // SAFETY: they lie in the segment, which the link keeps.
        unsafe { self.their_signals.as_ref() }
    }

    #[inline(always)]
    pub fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        self.writer.reserve(length).inspect(|_| self.prepare_behind(length))
    }

    /// A commit looks at the line behind a long frame, which can be fetched during the copy.
    #[inline(always)]
    fn prepare_behind(&self, length: usize) {
        if length >= LINE
            && let Some(line) = self.writer.free_line_ahead(lines_for(length))
        {
            prefetch_for_write(line);
        }
    }

    /// With `may_look`, it asks the reader for room if none is known of.
    #[inline(always)]
    pub fn send(&self, header: Header, parts: [&[u8]; 2], may_look: bool) -> bool {
        let length = header.size() + parts[0].len() + parts[1].len();
        // Long copies run fastest between equally aligned addresses, so such a payload gets the
        // place in its line that it has in the caller's buffer.
        let misfit = parts[0].as_ptr().addr().wrapping_sub(size_of::<u32>() + header.size());
        let shift = if length >= ALIGN_FROM { misfit & (LINE - 8) } else { 0 };
        let room = if may_look {
            self.writer.reserve(shift + length)
        } else {
            self.writer.reserve_known(shift + length)
        };
        let Some(room) = room else { return false };
        self.prepare_behind(shift + length);
        // SAFETY: that much was reserved.
        let frame = unsafe { std::slice::from_raw_parts_mut(room.add(shift).as_ptr(), length) };
        compose(frame, header, parts);
        self.writer.commit_shifted(shift, length);
        self.announce(length);
        true
    }

    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        self.reader.is_empty() && !self.has_ended.get()
    }

    /// The reader polls the line of the next frame, and taking it back is half of a message's way.
    /// Starting now hides the time that the program needs to answer.
    #[inline(always)]
    pub fn expect_send(&self) {
        if let Some(line) = self.writer.free_line_ahead(0) {
            prefetch_for_write(line);
        }
    }

    #[inline(always)]
    pub fn commit(&self, length: usize) {
        self.writer.commit(length);
        self.announce(length);
    }

    #[inline(always)]
    fn announce(&self, length: usize) {
        if length < ALIGN_FROM
            && let Some(line) = self.writer.free_line_ahead(PREFETCH_DISTANCE)
        {
            prefetch_for_write(line);
        }
        if self.peer_may_sleep {
            fence(SeqCst)
        } else {
            compiler_fence(SeqCst)
        }
        if self.their_signals().resting.load(Relaxed) != 0 {
            self.ring();
        }
    }

    #[inline(never)]
    fn ring(&self) {
        let signals = self.their_signals();
        signals.resting.swap(0, SeqCst);
        self.parts.doorbell.ring(signals.bell.load(Relaxed));
    }

    #[inline(always)]
    pub fn next(&self) -> Arrival {
        match self.reader.read() {
            Ok(Some(bytes)) => Arrival::Frame(Lent { bytes, missing: 0 }),
            Ok(None) if !self.has_ended.get() => Arrival::Nothing,
            Ok(None) => Arrival::End(Status::CONNECTION_RESET),
            Err(_) => damaged(),
        }
    }

    #[inline(always)]
    pub fn release(&self) {
        if self.reader.release() && self.peer_may_sleep {
            self.offer_room();
        }
    }

    #[inline(never)]
    fn offer_room(&self) {
        fence(SeqCst);
        let wants_room = &self.their_signals().wants_room;
        if wants_room.load(Relaxed) != 0 && wants_room.swap(0, SeqCst) != 0 {
            self.parts.doorbell.wake();
        }
    }

    pub fn rest(&self) -> bool {
        self.segment().ours().signals.0.resting.store(1, Relaxed);
        fence(SeqCst);
        self.is_quiet()
    }

    pub fn await_room(&self) -> bool {
        self.segment().ours().signals.0.wants_room.store(1, Relaxed);
        fence(SeqCst);
        !self.writer.has_new_room()
    }

    #[inline]
    pub fn neighbour(&self) -> Option<Neighbour<'_>> {
        let keys = self.parts.keys.as_ref().map_or(&[][..], KeyView::slots);
        let (ours, theirs) = (&self.segment().ours().board.0, &self.segment().theirs().board.0);
        Some(Neighbour { ours, theirs, keys })
    }

    /// # Safety
    /// As for `Link::read` or `Link::write`.
    pub unsafe fn copy(
        &self,
        direction: Direction,
        local: *mut u8,
        remote: u64,
        length: usize,
    ) -> Result {
        let pid = match self.attach.get() {
            // The pid of a peer that has ended may be another process's by now.
            Attach::Process(pid) if !self.segment().ended.load(Acquire) => pid,
            Attach::Own => {
                let remote = std::ptr::with_exposed_provenance_mut(remote as usize);
                let (from, to) = if direction == Direction::FromPeer {
                    (remote, local)
                } else {
                    (local, remote)
                };
                // SAFETY: this worker made the offer itself, and has not withdrawn it.
                unsafe { std::ptr::copy(from, to, length) };
                return Ok(());
            }
            _ => return Err(Status::UNSUPPORTED),
        };
        // SAFETY: promised by the caller.
        unsafe { copy_across(pid, direction, local, remote, length) }.map_err(|error| {
            if matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ENOMEM)) {
                return Status::INVALID_ADDR;
            }
            log!(
                Diag,
                "cannot attach to process {pid} ({error}), so its data goes through the ring"
            );
            self.attach.set(Attach::Refused);
            Status::UNSUPPORTED
        })
    }
}

#[cold]
fn damaged() -> Arrival {
    log!(Error, "a neighbour damaged its ring, so its endpoints fail; look for stray writes in it");
    Arrival::End(Status::IO_ERROR)
}
