//! Every call into the program's code, and what that code may do.
//!
//! The program may call the library from any callback. No `&mut` to a part of a worker is alive
//! across a call from here, and there are two kinds:
//!
//! - Unrestricted: completion, active message, endpoint error, and a group's resolver. It may call
//!   progress, and start or close anything.
//! - Restricted: pack, unpack, finish, `request_init`, and a collective's reducer. Progress does
//!   nothing, a send or a close is queued, and a collective is refused.
//!
//! An unrestricted callback runs only where the protocol is finished with its frame and its lists
//! are whole. A restricted one runs in the middle of a step, so no frame is handled and no endpoint
//! goes away until it returns.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ffi::{c_char, c_uint, c_void};
use core::ptr::NonNull;

use super::{RawBytes, Result, Status};

/// Set in the depth while a restricted callback runs.
const RESTRICTED: u32 = 1 << 16;

/// What the program knows a request by: the address just behind it.
pub type Handle = NonNull<c_void>;

/// How an operation ended. Receives fill in the tag and the length.
#[derive(Clone, Copy, Debug)]
// Side by side, the two words would be stored apart and loaded as one, which stalls the processor.
#[repr(C)]
pub struct Report {
    pub tag: u64,
    pub status: Status,
    pub length: usize,
}

impl Report {
    pub const fn of(status: Status) -> Report {
        Report { status, tag: 0, length: 0 }
    }
}

/// A completion callback. `run` adapts the report to the signature of `target`.
#[derive(Clone, Copy)]
pub struct Callback {
    pub run: unsafe fn(&Callback, Handle, &Report),
    pub target: *const c_void,
    pub user_data: *mut c_void,
}

pub type Pack = unsafe extern "C" fn(*mut c_void, usize, *mut c_void, usize) -> usize;
pub type Unpack = unsafe extern "C" fn(*mut c_void, usize, *const c_void, usize) -> Status;
/// A datatype's `finish`, `request_init` or `request_cleanup`.
pub type Notify = unsafe extern "C" fn(*mut c_void);
/// Takes the operator, the left operands, the right ones that become the result, their count and
/// their datatype.
pub type Reducer = unsafe extern "C" fn(*mut c_void, *mut c_char, *mut c_char, c_uint, *mut c_void);

/// Bytes of the program's that follow each request and survive its reuse.
#[derive(Clone, Copy, Default)]
pub struct Extension {
    pub(super) size: usize,
    init: Option<Notify>,
    cleanup: Option<Notify>,
}

impl Extension {
    /// # Safety
    /// Both functions accept the address of `size` writable bytes. Each runs once per slot.
    pub unsafe fn new(size: usize, init: Option<Notify>, cleanup: Option<Notify>) -> Self {
        Extension { size, init, cleanup }
    }

    /// # Safety
    /// `bytes` is a new extension. The caller is inside [`Callouts::restricted`].
    pub(super) unsafe fn init(&self, bytes: *mut c_void) {
        if let Some(init) = self.init {
            // SAFETY: `new` requires the function to accept such bytes.
            unsafe { init(bytes) };
        }
    }

    /// # Safety
    /// `bytes` is an extension that is not used again.
    pub(super) unsafe fn clean_up(&self, bytes: *mut c_void) {
        if let Some(cleanup) = self.cleanup {
            // SAFETY: `new` requires the function to accept such bytes.
            unsafe { cleanup(bytes) };
        }
    }
}

/// How deep the worker is in progress calls and callbacks.
#[derive(Default)]
pub(crate) struct Callouts {
    depth: Cell<u32>,
}

impl Callouts {
    /// Zero unless progress or a restricted callback is running.
    #[inline(always)]
    pub fn depth(&self) -> u32 {
        self.depth.get()
    }

    /// Runs the body of a progress call that starts at this `depth`.
    #[inline(always)]
    pub fn in_progress<R>(&self, depth: u32, run: impl FnOnce() -> R) -> R {
        debug_assert!(depth == self.depth() && !self.is_restricted());
        self.depth.set(depth + 1);
        let result = run();
        self.depth.set(depth);
        result
    }

    /// Runs code that may call a restricted callback.
    #[inline]
    pub fn restricted<R>(&self, run: impl FnOnce() -> R) -> R {
        let depth = self.depth.replace(self.depth.get() | RESTRICTED);
        let result = run();
        self.depth.set(depth);
        result
    }

    #[inline]
    pub fn is_restricted(&self) -> bool {
        self.depth.get() >= RESTRICTED
    }

    #[inline]
    pub fn is_in_progress(&self) -> bool {
        self.depth.get() & !RESTRICTED != 0
    }

    /// Whether a callback has called the progress that is running.
    pub fn is_nested(&self) -> bool {
        self.depth.get() & !RESTRICTED > 1
    }

    /// Returns how many bytes the datatype has written to `to`.
    ///
    /// # Safety
    /// `pack` accepts `state`.
    pub unsafe fn pack(&self, pack: Pack, state: *mut c_void, at: usize, to: &mut [u8]) -> usize {
        self.restricted(|| {
            // SAFETY: the function accepts the state, and `to` has the length that it is told.
            unsafe { pack(state, at, to.as_mut_ptr().cast(), to.len()) }.min(to.len())
        })
    }

    /// # Safety
    /// `unpack` accepts `state`.
    pub unsafe fn unpack(
        &self,
        unpack: Unpack,
        state: *mut c_void,
        at: usize,
        from: RawBytes<'_>,
    ) -> Result {
        // SAFETY: the function accepts the state, and `from` has the length that it is told.
        let status =
            self.restricted(|| unsafe { unpack(state, at, from.as_ptr().cast(), from.len()) });
        status.result().map_err(|status| Status::final_from(status.0))
    }

    /// # Safety
    /// The reducer accepts the operator and the datatype, and both places hold `count` elements.
    pub unsafe fn reduce(
        &self,
        reducer: Reducer,
        [operator, datatype]: [*mut c_void; 2],
        [from, into]: [*mut u8; 2],
        count: c_uint,
    ) {
        // SAFETY: these are the arguments that the caller vouches for.
        self.restricted(|| unsafe { reducer(operator, from.cast(), into.cast(), count, datatype) });
    }
}

/// # Safety
/// `finish` accepts `state`, which is not used again. If a request holds the datatype, the caller
/// is inside [`Callouts::restricted`].
#[inline]
pub(super) unsafe fn finish_datatype(finish: Notify, state: *mut c_void) {
    // SAFETY: the function accepts the state.
    unsafe { finish(state) }
}

/// # Safety
/// The callback was set for the request with this handle.
#[inline(always)]
pub(crate) unsafe fn completion(callback: &Callback, request: Handle, report: &Report) {
    // SAFETY: `Options::set_callback` requires that it can be run until its request has ended.
    unsafe { (callback.run)(callback, request, report) }
}

/// Runs an unrestricted callback whose signature only a higher layer can name: an active message's
/// handler, an endpoint's error callback or a group's resolver.
#[inline(always)]
pub(crate) fn unrestricted<R>(run: impl FnOnce() -> R) -> R {
    run()
}
