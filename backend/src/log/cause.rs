//! Captures the line that a failed call logs, as the cause of its error in the Rust API. The core
//! has no allocator, so it can return only a status, and gives the details to the log.

use std::cell::Cell;
use std::fmt::{self};

use super::{Level, one_line, write};

thread_local! {
    static WANTS_CAUSE: Cell<bool> = const { Cell::new(false) };
    static CAUSE: Cell<Option<Box<str>>> = const { Cell::new(None) };
}

/// Runs a call. If it fails, the first error that it logged goes to the caller instead of the log.
#[inline]
pub(crate) fn with_cause<T, E>(
    call: impl FnOnce() -> Result<T, E>,
) -> Result<T, (E, Option<Box<str>>)> {
    WANTS_CAUSE.set(true);
    let result = call();
    let has_logged = !WANTS_CAUSE.replace(false);
    let cause = if has_logged { CAUSE.try_with(Cell::take).ok().flatten() } else { None };
    if let (Ok(_), Some(unrelated)) = (&result, &cause) {
        write(Level::Error, format_args!("{unrelated}"));
    }
    result.map_err(|error| (error, cause))
}

/// Captures the line. Returns false outside `with_cause`, or if the thread is ending.
pub(super) fn keep(text: fmt::Arguments<'_>) -> bool {
    if !WANTS_CAUSE.replace(false) {
        return false;
    }

    CAUSE.try_with(|cause| cause.set(Some(one_line(text).into()))).is_ok()
}
