//! The seam to a transport: a reliable, ordered carrier of frames.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use crate::adapter::{Reach, Work};
pub use crate::neighbour::{Alone, Board, Neighbour, Permit, Window};
use crate::tray::Tray;
use crate::wire::{Header, LONGEST_HEADER};
use crate::{Platform, Result, Status};

/// The sizes at which protocols change. A platform works them out once for each kind of link.
#[derive(Clone, Copy, Debug, Default)]
pub struct Profile {
    /// The lowest rank carries the numbered frames. It also indexes the traffic counters.
    pub rank: u8,
    /// Whether the link fails only with the peer, so that failover needs no replay.
    pub local: bool,
    /// The most payload in a numbered frame. The link takes `LONGEST_HEADER` bytes more.
    pub piece: usize,
    /// The most payload in a `Bulk` frame, and on a local link in any.
    pub bulk_piece: usize,
    /// Messages of this length or more wait for their receive.
    pub rendezvous: usize,
    /// Contiguous tagged ones wait from here too, unless a neighbour welcomes them. Above `piece`.
    pub large: usize,
    /// Neighbours and adapters copy messages of this length or more directly.
    pub direct: usize,
    /// How many empty polls pass before the link is asked to rest.
    pub patience: u32,
    /// The most gets, fetching atomics and flushes that may be unanswered.
    pub questions: u32,
    /// Whether the link has `release_except`. If not, handlers get a copy of their frame.
    pub pins: bool,
}

impl Profile {
    /// The most `questions` on any link.
    pub const MOST_QUESTIONS: u32 = 1024;
    /// The least, which is what a board keeps room to answer.
    pub(crate) const FEW_QUESTIONS: u32 = 4;

    /// For a fixed link, which may end at a board. There, only what fits a frame is sent unasked.
    pub const fn wired(longest_frame: usize) -> Profile {
        let piece = longest_frame - LONGEST_HEADER;
        Profile {
            rank: 3,
            local: false,
            piece,
            bulk_piece: piece,
            rendezvous: piece + 1,
            large: usize::MAX,
            direct: usize::MAX,
            patience: 2,
            questions: Self::FEW_QUESTIONS,
            pins: false,
        }
    }

    #[inline]
    pub fn tag_rendezvous(&self) -> usize {
        self.rendezvous.min(self.large)
    }

    /// The most payload in each numbered frame of a message. In a ring, about four fragments keep
    /// both ends copying at once. They hold whole elements of any basic type.
    #[inline]
    pub fn fragment(&self, message: usize) -> usize {
        let quarter = (message / 4).div_ceil(192).saturating_mul(192);
        if self.local { quarter.min(self.bulk_piece).max(self.piece) } else { self.piece }
    }
}

/// A frame on loan from a link.
#[derive(Clone, Copy)]
pub struct Lent {
    pub bytes: NonNull<[u8]>,
    /// What is still to be fetched with `receive_rest`. Only `Bulk` frames come in parts.
    pub missing: usize,
}

pub enum Arrival {
    Frame(Lent),
    Nothing,
    /// Everything that was received has been lent, and no more will come.
    End(Status),
}

/// # Safety
/// Reserved room is writable until the next call on the link. A lent frame is readable until
/// `release`. Both start 4 bytes past a multiple of 8, which aligns the payload of short messages.
pub unsafe trait Link {
    fn profile(&self) -> &Profile;

    /// Room for a frame. A link that is full or broken has none.
    fn reserve(&self, length: usize) -> Option<NonNull<u8>>;

    /// Sends the first `length` bytes of the room.
    fn commit(&self, length: usize);

    /// Sends a whole frame or nothing. A link that can skip the copy overrides this.
    #[inline(always)]
    fn send(&self, header: Header, payload: &[u8]) -> bool {
        send_by_copy(self, header, payload)
    }

    /// Whether `send` has refused a payload as unreadable since the last call. The link then refuses
    /// it again at once, with or without room.
    #[inline(always)]
    fn take_read_fault(&self) -> bool {
        false
    }

    /// Sends a frame with two parts of payload, if a few instructions do it. It may always decline.
    #[inline(always)]
    fn send_quickly(&self, _header: Header, _parts: [&[u8]; 2]) -> bool {
        false
    }

    /// Whether a few instructions show that `next` would find nothing.
    #[inline(always)]
    fn is_quiet(&self) -> bool {
        false
    }

    /// A frame of this length has ended a wait, so an answer is likely. The link may get ready for it.
    #[inline(always)]
    fn expect_send(&self, _received: usize) {}

    /// Several frames or works may follow. Returns whether the link may keep them until `end_batch`,
    /// which comes before the core returns or publishes the end of a request.
    fn begin_batch(&self) -> bool {
        false
    }

    fn end_batch(&self) {}

    /// Passes on what the link still holds. Returns whether it holds nothing now.
    fn push(&self) -> bool {
        true
    }

    /// Whether all that was sent would arrive even if this program ended.
    fn is_delivered(&self) -> bool {
        true
    }

    fn next(&self) -> Arrival;

    /// Receives up to `length` missing bytes of a frame, or drops them if there is no `into`.
    /// The link outlives two errors: `INVALID_ADDR` if `into` cannot be written, which takes no byte,
    /// and `CANCELED` in place of the last bytes of a frame that its sender could not finish.
    ///
    /// # Safety
    /// `into` has room for `length` bytes.
    unsafe fn receive_rest(&self, _into: Option<NonNull<u8>>, _length: usize) -> Result<usize> {
        Err(Status::UNSUPPORTED)
    }

    /// Ends the loan of every frame.
    fn release(&self);

    /// Ends the loan of every frame but one, whose handler is calling progress. Any number of
    /// frames must be able to pass it.
    fn release_except(&self, _pinned: NonNull<[u8]>) {}

    /// Whether the link is known to get nothing more from its peer, though it may still have frames
    /// to lend. It is asked only while a frame cannot be stored, and may make a system call.
    fn has_ended(&self) -> bool {
        false
    }

    /// Asks for the lane to be woken by the next frame. Returns false if one is there already.
    fn rest(&self) -> bool;

    /// The lane takes no frames for now, so until the next progress call none should end a sleep.
    fn mute(&self) {}

    /// Asks for the worker to be woken by new room. Returns false if there is some already.
    fn await_room(&self) -> bool;

    fn neighbour(&self) -> Option<Neighbour<'_>> {
        None
    }

    /// The trays for this side's errands, and for the neighbour's.
    fn trays(&self) -> Option<[Tray; 2]> {
        None
    }

    /// Whether all of a large message of this length may be sent now, without an offer.
    fn has_room_unasked(&self, _length: usize) -> bool {
        false
    }

    /// Whether `read` and `write` may still work.
    fn can_copy(&self) -> bool {
        true
    }

    /// Copies from a neighbour. `UNSUPPORTED` means that this will never work again, and
    /// `INVALID_ADDR` that the kernel could not reach one of the two buffers.
    ///
    /// # Safety
    /// `local` has room for `length` bytes.
    unsafe fn read(&self, _local: *mut u8, _remote: u64, _length: usize) -> Result {
        Err(Status::UNSUPPORTED)
    }

    /// Copies to the place that this side's window names when the copy begins. Returns how many
    /// bytes that were, which is none if the window was closed. It fails as `read` does.
    ///
    /// # Safety
    /// `local` holds `length` bytes, and the neighbour has granted the place.
    unsafe fn write(&self, _local: *const u8, _length: usize) -> Result<usize> {
        Err(Status::UNSUPPORTED)
    }

    /// Returns once no write of the neighbour's under this permit, which was withdrawn, can land.
    fn revoke(&self, permit: Permit) {
        self.neighbour().map(|neighbour| neighbour.theirs.close_window(Some(permit)));
    }

    /// After a copy has met a fault: whether this side's buffer would crash a plain copy too.
    ///
    /// # Safety
    /// With `is_written`, the buffer's contents may be destroyed.
    unsafe fn is_faulty(&self, _local: *mut u8, _length: usize, _is_written: bool) -> bool {
        false
    }

    fn reach(&self) -> Option<Reach> {
        None
    }

    /// Hands work to the adapter, and returns how many bytes of the buffer that covers.
    /// `NO_RESOURCE` means that there is no room yet.
    ///
    /// # Safety
    /// The buffer stays valid until the work is reported, or `Platform::wait_out` has returned.
    unsafe fn start(&self, _work: &Work) -> Result<usize> {
        Err(Status::UNSUPPORTED)
    }
}

#[inline(always)]
pub fn send_by_copy<L: Link + ?Sized>(link: &L, header: Header, payload: &[u8]) -> bool {
    let length = header.size() + payload.len();
    let Some(frame) = room(link, length) else { return false };
    compose(frame, header, [payload, &[]]);
    link.commit(length);
    true
}

/// Writes a frame that is exactly as long as its header and parts.
#[inline(always)]
#[expect(clippy::redundant_closure, reason = "a function that is passed by name is not inlined")]
pub fn compose(frame: &mut [u8], header: Header, parts: [&[u8]; 2]) {
    compose_with(
        frame,
        header,
        parts,
        #[inline(always)]
        |to, from| copy(to, from),
    );
}

/// `compose`, with a copy of the caller's for the first part.
#[inline(always)]
pub fn compose_with(
    frame: &mut [u8],
    header: Header,
    [first, second]: [&[u8]; 2],
    copy_first: impl FnOnce(&mut [u8], &[u8]),
) {
    let (head, payload) = frame.split_at_mut(header.size());
    let (front, back) = payload.split_at_mut(first.len());
    copy(back, second);
    copy_first(front, first);
    header.write(head);
}

/// The room must be filled before the link is used again.
#[inline(always)]
#[expect(clippy::mut_from_ref, reason = "the room is the link's memory, not the link")]
pub(crate) fn room<L: Link + ?Sized>(link: &L, length: usize) -> Option<&mut [u8]> {
    // SAFETY: the link promises that many writable bytes.
    link.reserve(length).map(|at| unsafe { core::slice::from_raw_parts_mut(at.as_ptr(), length) })
}

/// `copy_from_slice`, without a call for the shortest messages.
#[inline(always)]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) {
    copy_or(
        to,
        from,
        #[inline(always)]
        |to, from| to.copy_from_slice(from),
    );
}

/// `copy`, for bytes that have arrived.
#[inline(always)]
pub(crate) fn copy_arrived<P: Platform>(to: &mut [u8], from: &[u8]) {
    copy_or(
        to,
        from,
        #[inline(always)]
        |to, from| P::copy_arrived(to, from),
    );
}

#[inline(always)]
fn copy_or(to: &mut [u8], from: &[u8], longer: impl FnOnce(&mut [u8], &[u8])) {
    let length = from.len();
    let to = &mut to[..length];
    macro_rules! both_ends {
        ($size:literal) => {{
            to[..$size].copy_from_slice(&from[..$size]);
            to[length - $size..].copy_from_slice(&from[length - $size..]);
        }};
    }
    match length {
        // A board has no room for so much code.
        _ if cfg!(target_os = "none") => to.copy_from_slice(from),
        8..=16 => both_ends!(8),
        0 => {}
        17..=32 => both_ends!(16),
        33..=64 => both_ends!(32),
        4..8 => both_ends!(4),
        2..4 => both_ends!(2),
        1 => to[0] = from[0],
        _ => longer(to, from),
    }
}
