//! Log lines.
//!
//! A message is one line and one `write`, whatever it quotes, so processes can share a file.
//! Nothing is read or opened before it is needed, and writing a line takes no lock.

mod cause;
mod destination;
mod failure;
mod line;

use std::fmt;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use cause::with_cause;
pub(crate) use failure::failure;
pub use ferrolane_core::Level;
pub(crate) use line::host_name;

use crate::config;

pub(crate) const DEFAULT_LEVEL: Level = Level::Warn;
pub(crate) const FILE_SETTING: &str = "UCX_LOG_FILE";

/// Each level with UCX's name for it, in the order of their numbers.
pub(crate) const LEVELS: [(&str, Level); 12] = [
    ("FATAL", Level::Fatal),
    ("ERROR", Level::Error),
    ("WARN", Level::Warn),
    ("DIAG", Level::Diag),
    ("INFO", Level::Info),
    ("DEBUG", Level::Debug),
    ("TRACE", Level::Trace),
    ("REQ", Level::Request),
    ("DATA", Level::Data),
    ("ASYNC", Level::Async),
    ("FUNC", Level::Func),
    ("POLL", Level::Poll),
];

const UNREAD: u8 = u8::MAX;
static LEVEL: AtomicU8 = AtomicU8::new(UNREAD);

/// Writes one line, as in `log!(Warn, "no device named {name}")`.
#[doc(hidden)]
#[macro_export]
macro_rules! __log {
    ($level:ident, $($text:tt)*) => {
        if $crate::internal::log::enabled($crate::internal::log::Level::$level) {
            $crate::internal::log::write($crate::internal::log::Level::$level, format_args!($($text)*));
        }
    };
}

/// The most verbose level that is written.
#[inline]
pub fn level() -> Level {
    LEVELS.get(usize::from(LEVEL.load(Relaxed))).map_or_else(read_level, |&(_, level)| level)
}

pub(crate) fn set_level(level: Level) {
    LEVEL.store(level as u8, Relaxed);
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

/// A level that does not parse is the default here, and an error of `Config::read`.
#[cold]
fn read_level() -> Level {
    let text = config::process_wide("UCX_LOG_LEVEL");
    let level = text.and_then(|text| config::parse_level(&text).ok()).unwrap_or(DEFAULT_LEVEL);
    match LEVEL.compare_exchange(UNREAD, level as u8, Relaxed, Relaxed) {
        Ok(_) => level,
        Err(set_meanwhile) => LEVELS[usize::from(set_meanwhile)].1,
    }
}
