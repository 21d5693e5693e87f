//! The log's settings. They belong to the process, and are read when the first line needs them.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use ferrolane_core::Level;

use super::{settings, sources, value};

pub const LOG_FILE: &str = "UCX_LOG_FILE";
const DEFAULT: Level = Level::Warn;

/// Each level with UCX's name for it, in the order of their numbers.
pub const LOG_LEVELS: [(&str, Level); 12] = [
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

/// The most verbose level that is written.
#[inline]
pub fn log_level() -> Level {
    LOG_LEVELS.get(usize::from(LEVEL.load(Relaxed))).map_or_else(read, |&(_, level)| level)
}

pub fn set(text: &str) {
    LEVEL.store(value::level(text).unwrap_or(DEFAULT) as u8, Relaxed);
}

/// A level that does not parse is the default here, and an error of `Config::read`.
#[cold]
fn read() -> Level {
    let text = sources::process_wide(settings::LOG_LEVEL);
    let level = text.and_then(|text| value::level(&text).ok()).unwrap_or(DEFAULT);
    match LEVEL.compare_exchange(UNREAD, level as u8, Relaxed, Relaxed) {
        Ok(_) => level,
        Err(set_meanwhile) => LOG_LEVELS[usize::from(set_meanwhile)].1,
    }
}
