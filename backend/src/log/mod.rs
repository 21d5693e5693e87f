//! Log lines.
//!
//! A message is one line and one `write`, whatever it quotes, so processes can share a file.
//! Nothing is read or opened before it is needed, and writing a line takes no lock.

mod cause;
mod destination;
mod failure;
mod line;
pub mod usage_marker;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;

pub(crate) use cause::with_cause;
pub(crate) use failure::failure;
pub use ferrolane_core::Level;
pub(crate) use line::{host_name, one_line};

use crate::config;
use crate::os::locked;

/// Writes one line, as in `log!(Warn, "no device named {name}")`.
macro_rules! log_line {
    ($level:ident, $($text:tt)*) => {
        if $crate::log::enabled($crate::log::Level::$level) {
            $crate::log::write($crate::log::Level::$level, format_args!($($text)*));
        }
    };
}
pub(crate) use log_line;

/// The most verbose level that is written.
#[inline]
pub fn level() -> Level {
    config::log_level()
}

#[inline]
pub fn enabled(level: Level) -> bool {
    level <= self::level()
}

/// Writes a line at any level; `log!` checks the level first.
#[cold]
pub fn write(level: Level, text: fmt::Arguments<'_>) {
    if level == Level::Error && cause::keep(text) {
        return;
    }
    // Formatting comes first, since the text may read `errno`.
    destination::write(&line::format(level, text));
}

/// Writes each warning once in the life of the process. An MPI process reads its configuration up to
/// three times.
pub(crate) fn warn_once(warnings: impl IntoIterator<Item = String>) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    for warning in warnings {
        if locked(&GIVEN).insert(warning.clone()) {
            log_line!(Warn, "{warning}");
        }
    }
}
