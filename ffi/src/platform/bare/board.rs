//! What the firmware hands over. This is all the global state that there is.

use core::cell::OnceCell;
use core::ffi::{c_char, c_void};
use core::ptr::NonNull;

use ferrolane_core::bare::Arena;
use ferrolane_core::regions::Regions;
use ferrolane_core::{Level, Result, Status};

use super::children::Entry;
use super::limits::ferrolane_limits_t;
use super::{heap, report};
use crate::abi::*;
use crate::ucp::api_fn::ApiFn;

/// What the library needs of a board. Each function gets `arg`, and must not call the library. The
/// last four may be NULL.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ferrolane_board_t {
    /// All the memory that the library will use, at any alignment.
    pub arena: *mut c_void,
    pub arena_size: usize,
    pub limits: ferrolane_limits_t,
    pub arg: *mut c_void,
    /// A clock that may wrap round.
    pub milliseconds: Option<unsafe extern "C" fn(arg: *mut c_void) -> u32>,
    /// The numbers should differ from one start to the next. They guard remote keys.
    pub random: Option<unsafe extern "C" fn(arg: *mut c_void) -> u32>,
    /// How `ucp_worker_wait` sleeps: for at most `limit` milliseconds, and not at all if a doorbell
    /// has rung or `wake` was called since the last sleep. `UINT32_MAX` is no limit.
    pub sleep: Option<unsafe extern "C" fn(arg: *mut c_void, limit: u32)>,
    /// Ends the present or the next `sleep`: for `ucp_worker_signal`, or because a call has left
    /// work for an armed worker.
    pub wake: Option<unsafe extern "C" fn(arg: *mut c_void)>,
    /// Takes a line of text, if the library was built with `LOG=y`.
    pub log:
        Option<unsafe extern "C" fn(arg: *mut c_void, level: ucs_log_level_t, line: *const c_char)>,
    /// Called when the library finds a fault in itself. If it returns, the core spins for good.
    pub panic: Option<unsafe extern "C" fn(arg: *mut c_void)>,
}

pub(super) struct Setup {
    pub board: ferrolane_board_t,
    pub arena: &'static Arena,
    pub regions: Regions,
    pub handles: &'static [Entry],
}

struct Global(OnceCell<Setup>);

// SAFETY: one thread is in the library at a time, and an interrupt only reads what never changes.
unsafe impl Sync for Global {}

static GLOBAL: Global = Global(OnceCell::new());

pub(super) fn setup() -> Option<&'static Setup> {
    GLOBAL.0.get()
}

impl Setup {
    pub fn milliseconds(&self) -> u32 {
        // SAFETY: the hook gets its own argument.
        self.board.milliseconds.map_or(0, |hook| unsafe { hook(self.board.arg) })
    }

    pub fn random(&self) -> u32 {
        // SAFETY: the hook gets its own argument.
        self.board.random.map_or(0, |hook| unsafe { hook(self.board.arg) })
    }
}

unsafe fn set_up(board: &ferrolane_board_t) -> Result {
    // The usual ways to refuse know of no log yet.
    let has_hooks = board.milliseconds.is_some() && board.random.is_some();
    let Some(start) = NonNull::new(board.arena.cast()).filter(|_| has_hooks) else {
        let why = format_args!("the arena or a hook is NULL; set arena, milliseconds and random");
        report::write(board, Level::Error, why);
        return Err(Status::INVALID_PARAM);
    };
    let needed = board.limits.arena_size().unwrap_or(usize::MAX);
    if board.arena_size < needed || needed == usize::MAX {
        let why =
            format_args!("these limits need an arena of {needed} bytes; lower them, or enlarge it");
        report::write(board, Level::Error, why);
        return Err(Status::BUFFER_TOO_SMALL);
    }
    // SAFETY: the firmware gives up the arena. Zeroes are a free slot and an empty entry.
    let setup = unsafe {
        let arena = Arena::within(NonNull::slice_from_raw_parts(start, board.arena_size));
        let regions = Regions::new(heap::table(arena, board.limits.regions.into())?);
        let handles = heap::table(arena, board.limits.handles())?.as_ref();
        Setup { board: *board, arena, regions, handles }
    };
    GLOBAL.0.set(setup).map_err(|_| Status::ALREADY_EXISTS)
}

/// Comes once, before `ucp_init`. The structure is copied. An arena of less than
/// `ferrolane_arena_size` gives `UCS_ERR_BUFFER_TOO_SMALL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrolane_setup(board: *const ferrolane_board_t) -> ucs_status_t {
    ApiFn("ferrolane_setup").status(|api| {
        if setup().is_some() {
            return Err(api.refuse(Status::ALREADY_EXISTS, format_args!("it was called before")));
        }
        // SAFETY: it is null or valid, and so is the arena.
        unsafe { set_up(api.input(board, "board")?) }
    })
}

/// The bytes of the arena that are free now.
#[unsafe(no_mangle)]
pub extern "C" fn ferrolane_arena_spare() -> usize {
    setup().map_or(0, |setup| setup.arena.spare())
}
