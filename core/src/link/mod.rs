//! What a transport implements.
//!
//! A [`Link`] is a reliable, ordered carrier of frames to one peer. A sender calls `reserve`, fills
//! the room in place and calls `commit`. A receiver borrows frames from `receive` until `release`.
//! Before it sleeps, it asks for a wake-up with `arm_rx` or `arm_tx`.
//!
//! A link that can do more says so by returning another trait: [`Cma`] for a process on the same
//! host, [`Rdma`] for a NIC, and [`DirectIo`] for a socket.
#![allow(unsafe_code)]

mod caps;
mod cma;
mod direct_io;
mod rdma;

use core::ptr::NonNull;

pub use caps::Caps;
pub use cma::{Cma, write_in_steps};
pub use direct_io::DirectIo;
pub use rdma::{Rdma, RdmaCaps, WorkCompletion, WorkOpcode, WorkRequest};

use crate::Status;
use crate::base::copy;
use crate::wire::Header;

/// A received frame that has not been released.
#[derive(Clone, Copy)]
pub struct RxFrame {
    pub bytes: NonNull<[u8]>,
    /// What is still to be fetched with [`DirectIo::receive_rest`]. Only `Bulk` frames come in
    /// parts.
    pub missing: usize,
}

pub enum RxEvent {
    Frame(RxFrame),
    Nothing,
    /// Every frame has been received, and no more will come.
    End(Status),
}

/// The type of an ability that a link lacks.
pub enum Never {}

/// # Safety
/// Reserved room is writable until the next call on the link. A received frame is readable until
/// `release`. Both start 4 bytes past a multiple of 8, which aligns the payload of short messages.
pub unsafe trait Link {
    fn caps(&self) -> &Caps;

    /// Room for a frame. A link that is full or broken has none.
    fn reserve(&self, length: usize) -> Option<NonNull<u8>>;

    /// Sends the first `length` bytes of the room.
    fn commit(&self, length: usize);

    fn receive(&self) -> RxEvent;

    /// Takes back every frame that was received.
    fn release(&self);

    /// Asks for the lane to be woken by the next frame. Returns false if one is there already.
    fn arm_rx(&self) -> bool;

    /// Asks for the worker to be woken by new room. Returns false if there is some already.
    fn arm_tx(&self) -> bool;

    /// Sends a whole frame or nothing. A link that can skip the copy overrides this.
    #[inline(always)]
    fn send(&self, header: Header, payload: &[u8]) -> bool {
        send_by_copy(self, header, payload)
    }

    /// The fast path of `send`, for a payload in two parts. It may always decline.
    #[inline(always)]
    fn send_fast(&self, _header: Header, _parts: [&[u8]; 2]) -> bool {
        false
    }

    /// The fast path of `receive`: whether a few instructions show that it would find nothing.
    #[inline(always)]
    fn is_idle(&self) -> bool {
        false
    }

    /// Passes on what the link has buffered. Returns whether it holds nothing now.
    fn flush(&self) -> bool {
        true
    }

    /// Whether all that was sent would arrive even if this program ended.
    fn is_delivered(&self) -> bool {
        true
    }

    /// Takes back every frame but one, whose handler is calling progress. Any number of frames must
    /// be able to pass it. See [`Caps::can_pin`].
    fn release_except(&self, _pinned: NonNull<[u8]>) {}

    /// Whether the link is known to get nothing more from its peer, though it may still hold
    /// frames. It is asked only while a frame cannot be stored, and may make a system call.
    fn has_ended(&self) -> bool {
        false
    }

    /// The lane takes no frames for now, so until the next progress call none should end a sleep.
    fn disarm_rx(&self) {}

    #[inline(always)]
    fn cma(&self) -> Option<&impl Cma> {
        None::<&Never>
    }

    #[inline(always)]
    fn rdma(&self) -> Option<&impl Rdma> {
        None::<&Never>
    }

    #[inline(always)]
    fn direct_io(&self) -> Option<&impl DirectIo> {
        None::<&Never>
    }
}

#[inline(always)]
pub fn send_by_copy<L: Link + ?Sized>(link: &L, header: Header, payload: &[u8]) -> bool {
    let length = header.size() + payload.len();
    // SAFETY: the room is filled and committed before the link is used again.
    let Some(frame) = (unsafe { room(link, length) }) else { return false };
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

/// # Safety
/// The result is not used after the next call on the link.
#[inline(always)]
#[expect(clippy::mut_from_ref, reason = "the room is the link's memory, not the link")]
pub(crate) unsafe fn room<L: Link + ?Sized>(link: &L, length: usize) -> Option<&mut [u8]> {
    // SAFETY: `Link` guarantees that many writable bytes until the next call.
    link.reserve(length).map(|at| unsafe { core::slice::from_raw_parts_mut(at.as_ptr(), length) })
}
