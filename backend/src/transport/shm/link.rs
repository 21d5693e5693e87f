//! The data path of shared memory. A worker's link to itself is the same, with one ring.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{compiler_fence, fence};

use ferrolane_core::link::Cma;
use ferrolane_core::link::{Caps, Link, RxEvent, RxFrame, compose, compose_with};
use ferrolane_core::shm::bounce::BounceBuffer;
use ferrolane_core::shm::ring::{LINE, Pinnable, Reader, Writer, lines_for};
use ferrolane_core::shm::transfer_buffers::{Descriptor, TransferBuffers};
use ferrolane_core::shm::{LocalPeer, Permit};
use ferrolane_core::wire::{Header, LONGEST_HEADER};
use ferrolane_core::{Result, Status};

use super::segment::{SMALLEST_RING, Segment, Signals};
use super::stores::Stores;
use super::{lines, revoke};
use crate::config::Config;
use crate::log;
use crate::memory::key_table::KeyView;
use crate::os::cache::{prefetch_for_read, prefetch_for_write};
use crate::os::processor::cpu_tuning;
use crate::os::{cma, thread};
use crate::transport::doorbell::Doorbell;
use crate::transport::{COMMON_FRAGMENT, LaneInfo, TransportLink, WorkerShared};

/// How many lines ahead of the next short frame the writer prefetches for writing.
const PREFETCH_DISTANCE: u32 = 6;
/// From this length on, a frame is aligned like its payload.
const ALIGN_FROM: usize = 1024;
/// A constant bound, so that the compiler removes transfer buffers from the fast path of short
/// sends.
const NEVER_IN_TRANSFER_BUFFER: usize = 2 * LINE;
/// For shorter payloads, the fence after non-temporal stores costs more than they save.
const NON_TEMPORAL_FROM: usize = 2048;
/// Just over 8 KiB, so that lengths which are powers of two leave no short last fragment.
const WIDE_FRAG: usize = 43 * 192;
/// Below this length, the system call of CMA costs more than the copy that it saves.
const LARGE: usize = 48 << 10;
const DESCRIPTOR: usize = size_of::<Descriptor>();
/// The core writes no more frames in the call that starts a send.
const MOST_FRAGMENTS: usize = 64;

/// Whether, and under which pid, cross-memory attach (CMA) reaches the peer.
#[derive(Clone, Copy, PartialEq)]
pub enum Attach {
    Own,
    Process(i32),
    Refused,
}

/// What the handshake has mapped, for the worker's thread to make a link of.
pub struct Mapped {
    pub segment: Arc<Segment>,
    pub doorbell: Arc<Doorbell>,
    pub keys: Option<KeyView>,
    pub attach: Attach,
}

// The fields that every message touches come first, and so share a few cache lines.
#[repr(C)]
pub struct ShmLink {
    has_ended: Cell<bool>,
    /// If the peer may sleep, a send needs a fence between writing the frame and reading
    /// `wants_doorbell`. Any other peer polls for long enough after it has set that flag.
    peer_may_sleep: bool,
    allows_large_eager: Cell<bool>,
    transfer_buffer_from: u16,
    attach: Cell<Attach>,
    their_signals: NonNull<Signals>,
    reader: Reader<Pinnable>,
    transfer_buffers: TransferBuffers,
    writer: Writer<Pinnable>,
    stores: Stores,
    bounce_buffers: Option<[BounceBuffer; 2]>,
    mapped: Mapped,
    own_pid: u32,
    caps: Caps,
}

/// The sizes for the smallest ring.
fn base_caps(attach: Attach, config: &Config) -> Caps {
    let (rank, rendezvous, direct) = match attach {
        Attach::Own => (0, 16 << 10, 0),
        Attach::Process(_) => (1, 32 << 10, COMMON_FRAGMENT),
        // Without CMA, UCX is eager to over 512 KiB. Programs that send before they receive need that.
        Attach::Refused => (1, 640 << 10, usize::MAX),
    };
    Caps {
        rank,
        is_local: true,
        max_frag: COMMON_FRAGMENT,
        max_bulk_frag: COMMON_FRAGMENT,
        rndv_thresh: config.rndv_thresh_local.unwrap_or(rendezvous),
        tag_rndv_thresh: usize::MAX,
        zcopy_thresh: direct,
        spin_limit: 4096,
        max_reads: Caps::MAX_READS,
        can_pin: false,
    }
}

impl ShmLink {
    pub(super) fn new(mapped: Mapped, worker: &WorkerShared) -> ShmLink {
        let segment = &mapped.segment;
        // SAFETY: the link keeps the segment, and drops these views with it.
        let ([inbound, outbound], transfer_buffers, bounce_buffers) =
            unsafe { (segment.rings(), segment.transfer_buffers(), segment.bounce_buffers()) };
        // Target-assisted RMA needs both sides to poll: a request would wake a sleeping target for
        // nothing, and no doorbell announces the end of a late one.
        let are_polling = !worker.doorbell.may_sleep() && !mapped.doorbell.may_sleep();
        let cpu_tuning = cpu_tuning();
        let mut link = ShmLink {
            transfer_buffer_from: (cpu_tuning.transfer_buffer_lines * LINE) as u16,
            transfer_buffers,
            stores: Stores::new(),
            bounce_buffers: (are_polling && mapped.attach != Attach::Own).then_some(bounce_buffers),
            allows_large_eager: Cell::new(false),
            reader: Reader::new(inbound),
            writer: Writer::new(outbound).with_growing_wrap(cpu_tuning.favours_cold_lines),
            their_signals: (&mapped.segment.theirs().signals.0).into(),
            peer_may_sleep: mapped.doorbell.may_sleep(),
            has_ended: Cell::new(false),
            attach: Cell::new(mapped.attach),
            caps: base_caps(mapped.attach, &worker.config),
            mapped,
            own_pid: std::process::id(),
        };
        link.widen(&worker.config);
        link
    }

    fn segment(&self) -> &Segment {
        &self.mapped.segment
    }

    /// Raises the limits of `base_caps` to what this link's ring allows.
    fn widen(&mut self, config: &Config) {
        let mut caps = self.caps;
        let scale = (self.segment().ring_size() / (64 << 10)).clamp(1, 6);
        if self.segment().ring_size() > SMALLEST_RING {
            (caps.max_frag, caps.max_bulk_frag) = (WIDE_FRAG, scale * WIDE_FRAG);
        }
        caps.can_pin = self.reader.storage().suits_pins(LONGEST_HEADER + caps.max_bulk_frag);
        if config.rndv_thresh_local.is_none() {
            // An eager message should fit the ring, or it waits for its sender's progress.
            caps.rndv_thresh = caps.rndv_thresh.max(scale.min(4) * (32 << 10) + 1);
            caps.tag_rndv_thresh = if self.can_copy() { LARGE } else { usize::MAX };
            self.allows_large_eager.set(true);
        }
        self.caps = caps;
    }

    pub fn note_end(&self) {
        self.has_ended.set(true);
    }

    #[inline(always)]
    fn their_signals(&self) -> &Signals {
        // SAFETY: the signals lie in the segment, which the link keeps.
        unsafe { self.their_signals.as_ref() }
    }

    /// Prefetches a line for writing, this far ahead of the next frame.
    #[inline(always)]
    fn prepare(&self, distance: u32) {
        if let Some(line) = self.writer.free_line_ahead(distance) {
            prefetch_for_write(line);
        }
    }

    /// Without `may_refresh`, a frame of one line does not read the peer's counter for new room.
    #[inline(always)]
    fn send_parts(&self, header: Header, parts: [&[u8]; 2], may_refresh: bool) -> bool {
        let length = header.size() + parts[0].len() + parts[1].len();
        // A long copy is fastest between equally aligned addresses, so the payload gets the same
        // offset in its cache line as in the user's buffer.
        let misalignment = parts[0].as_ptr().addr().wrapping_sub(size_of::<u32>() + header.size());
        let shift = if length >= ALIGN_FROM { misalignment & (LINE - 8) } else { 0 };
        let in_transfer_buffer = length > NEVER_IN_TRANSFER_BUFFER
            && length >= self.transfer_buffer_from.into()
            && self.transfer_buffers.can_take(length);
        let in_ring = if in_transfer_buffer { DESCRIPTOR } else { length };
        let room = if may_refresh || !lines::is_one_line(length) {
            self.writer.reserve(shift + in_ring)
        } else {
            self.writer.reserve_known(shift + in_ring)
        };
        let Some(room) = room else { return false };
        // SAFETY: the ring has reserved `shift + in_ring` bytes, and a transfer buffer holds the
        // frame at any offset in its first line. The descriptor is written last, so that the
        // reader's polling does not take its line away in between.
        unsafe {
            let room = room.add(shift);
            let buffer =
                if in_transfer_buffer { Some(self.transfer_buffers.take(length)) } else { None };
            let start = if let Some((line, _)) = buffer {
                line.add(room.addr().get() % LINE)
            } else {
                room
            };
            let frame = std::slice::from_raw_parts_mut(start.as_ptr(), length);
            if parts[0].len() >= NON_TEMPORAL_FROM && !in_transfer_buffer {
                compose_with(frame, header, parts, |to, from| self.stores.copy(to, from));
            } else {
                compose(frame, header, parts);
            }
            if let Some((_, descriptor)) = buffer {
                room.cast().write(descriptor);
            }
        }
        self.writer.commit_shifted(shift, in_ring);
        self.after_commit(in_ring);
        true
    }

    #[inline(never)]
    fn open_transfer_buffer(&self, descriptor: NonNull<u8>) -> RxEvent {
        // SAFETY: the caller has read a frame of a descriptor's length at this address.
        let frame = self
            .transfer_buffers
            .open(unsafe { descriptor.cast().read_volatile() }, descriptor.addr().get());
        // A bad descriptor is passed on as a frame. It is too short for any header, so the core
        // refuses it.
        let bytes = frame.unwrap_or(NonNull::slice_from_raw_parts(descriptor, DESCRIPTOR));
        // Prefetches the next descriptor and the first lines while the core parses the header.
        prefetch_for_read(descriptor.as_ptr().wrapping_add(LINE));
        for offset in (0..ALIGN_FROM.min(bytes.len() + size_of::<u32>())).step_by(LINE) {
            prefetch_for_read(bytes.cast::<u8>().as_ptr().wrapping_add(offset));
        }
        RxEvent::Frame(RxFrame { bytes, missing: 0 })
    }

    #[inline(always)]
    fn after_commit(&self, length: usize) {
        if length < ALIGN_FROM {
            match lines_for(length) {
                1 => self.prepare(PREFETCH_DISTANCE),
                taken => lines::each_to_prepare(taken, |line| self.prepare(line)),
            }
        }
        if self.peer_may_sleep {
            fence(SeqCst)
        } else {
            compiler_fence(SeqCst)
        }
        if self.their_signals().wants_doorbell.load(Relaxed) != 0 {
            self.ring();
        }
    }

    #[cold]
    #[inline(never)]
    fn ring(&self) {
        let signals = self.their_signals();
        signals.wants_doorbell.swap(0, SeqCst);
        self.mapped.doorbell.ring(signals.doorbell_bit.load(Relaxed));
    }

    #[inline(never)]
    fn notify_room(&self) {
        fence(SeqCst);
        let wants_room = &self.their_signals().wants_room;
        if wants_room.load(Relaxed) != 0 && wants_room.swap(0, SeqCst) != 0 {
            self.mapped.doorbell.wake();
        }
    }

    fn pid(&self) -> Result<i32> {
        match self.attach.get() {
            // Once the peer has ended, its pid may name another process.
            Attach::Process(pid) if !self.segment().ended.load(Acquire) => Ok(pid),
            _ => Err(Status::UNSUPPORTED),
        }
    }

    #[cold]
    fn fail(&self, pid: i32, error: &io::Error) -> Status {
        match error.raw_os_error() {
            Some(libc::EFAULT) => Status::INVALID_ADDR,
            Some(libc::ENOMEM | libc::EINTR | libc::EAGAIN) => Status::NO_MEMORY,
            _ => {
                log!(
                    Diag,
                    "cannot attach to process {pid} ({error}), so its data goes through the ring"
                );
                self.attach.set(Attach::Refused);
                Status::UNSUPPORTED
            }
        }
    }
}

// SAFETY: room and frames lie in the segment, which the link keeps, behind a header of 4 bytes.
unsafe impl Link for ShmLink {
    fn caps(&self) -> &Caps {
        &self.caps
    }

    #[inline(always)]
    fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        self.writer.reserve(length)
    }

    #[inline(always)]
    fn commit(&self, length: usize) {
        self.writer.commit(length);
        self.after_commit(length);
    }

    #[inline(always)]
    fn receive(&self) -> RxEvent {
        match self.reader.read() {
            Ok(Some(descriptor)) if descriptor.len() == DESCRIPTOR => {
                self.open_transfer_buffer(descriptor.cast())
            }
            Ok(Some(bytes)) => RxEvent::Frame(RxFrame { bytes, missing: 0 }),
            Ok(None) if !self.has_ended.get() => RxEvent::Nothing,
            Ok(None) => RxEvent::End(Status::CONNECTION_RESET),
            Err(_) => damaged(),
        }
    }

    #[inline(always)]
    fn release(&self) {
        self.transfer_buffers.release();
        if self.reader.release() && self.peer_may_sleep {
            self.notify_room();
        }
    }

    fn release_except(&self, pinned: NonNull<[u8]>) {
        self.transfer_buffers.release_except(pinned.cast());
        let pin = self.reader.storage().locate(pinned);
        if self.reader.release_except(pin) && self.peer_may_sleep {
            self.notify_room();
        }
    }

    #[inline(always)]
    fn is_idle(&self) -> bool {
        self.reader.is_empty() && !self.has_ended.get()
    }

    fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    fn arm_rx(&self) -> bool {
        self.segment().ours().signals.0.wants_doorbell.store(1, Relaxed);
        fence(SeqCst);
        self.is_idle()
    }

    fn arm_tx(&self) -> bool {
        self.segment().ours().signals.0.wants_room.store(1, Relaxed);
        fence(SeqCst);
        !self.writer.has_new_room()
    }

    #[inline(always)]
    fn send(&self, header: Header, payload: &[u8]) -> bool {
        self.send_parts(header, [payload, &[]], true)
    }

    #[inline(always)]
    fn send_fast(&self, header: Header, parts: [&[u8]; 2]) -> bool {
        self.send_parts(header, parts, false)
    }

    #[inline(always)]
    fn cma(&self) -> Option<&impl Cma> {
        Some(self)
    }
}

impl Cma for ShmLink {
    #[inline]
    fn local_peer(&self) -> LocalPeer<'_> {
        let keys = self.mapped.keys.as_ref().map_or(&[][..], KeyView::slots);
        let (ours, theirs) = (&self.segment().ours().control, &self.segment().theirs().control);
        LocalPeer { ours, theirs, keys }
    }

    #[inline]
    fn bounce_buffers(&self) -> Option<[BounceBuffer; 2]> {
        self.bounce_buffers
    }

    fn has_room_for(&self, length: usize) -> bool {
        let caps = &self.caps;
        self.allows_large_eager.get()
            && length.div_ceil(caps.fragment(length)) <= MOST_FRAGMENTS
            && self.writer.promise(lines::for_message(length, caps) as u32)
    }

    /// Prefetches the line of the next frame for writing. The peer polls that line, and taking it
    /// back is half of a message's latency, which this overlaps with the time that the program
    /// needs to reply.
    #[inline(always)]
    fn expect_send(&self, received: usize) {
        // A longer reply takes so long to write that the peer's polling would undo the prefetch.
        if lines::is_one_line(received) {
            self.prepare(0);
        }
    }

    fn can_copy(&self) -> bool {
        self.attach.get() != Attach::Refused
    }

    unsafe fn read(&self, local: *mut u8, remote: u64, length: usize) -> Result {
        if self.attach.get() == Attach::Own {
            // SAFETY: the address is from this worker's own RTS, whose send has not ended.
            unsafe { local.copy_from(std::ptr::with_exposed_provenance(remote as usize), length) };
            return Ok(());
        }
        let pid = self.pid()?;
        // SAFETY: the caller gives `length` writable bytes at `local`, and the kernel checks
        // `remote`.
        unsafe { cma::read(pid, local, remote, length) }.map_err(|error| self.fail(pid, &error))
    }

    unsafe fn write(&self, local: *const u8, length: usize) -> Result<usize> {
        let (pid, window) = (self.pid()?, &self.segment().ours().control.window);
        let thread = thread::id(self.own_pid);
        if window.thread.load(Relaxed) != thread {
            // A peer that closes the window after the kernel has read it must see this thread's id.
            window.thread.store(thread, Relaxed);
            fence(SeqCst);
        }
        cma::write(pid, local, length, window).map_err(|error| self.fail(pid, &error))
    }

    fn revoke(&self, permit: Permit) {
        revoke::writes([self.segment()], Some(permit));
    }

    unsafe fn is_faulty(&self, local: *mut u8, length: usize, is_written: bool) -> bool {
        // SAFETY: the caller allows the buffer's contents to be destroyed if `is_written`.
        unsafe { cma::is_faulty(local, length, is_written) }
    }
}

impl TransportLink for ShmLink {
    fn info(&self) -> Vec<LaneInfo> {
        super::lane_info(match self.attach.get() {
            Attach::Own => &["self"],
            Attach::Process(_) => &["posix", "cma"],
            Attach::Refused => &["posix"],
        })
    }
}

impl Drop for ShmLink {
    /// Waits for the peer's CMA writes, since the core may complete their receives next.
    fn drop(&mut self) {
        self.segment().shut();
        revoke::writes([self.segment()], None);
    }
}

#[cold]
fn damaged() -> RxEvent {
    log!(
        Error,
        "a local peer damaged its ring, so its endpoints fail; look for stray writes in it"
    );
    RxEvent::End(Status::IO_ERROR)
}
