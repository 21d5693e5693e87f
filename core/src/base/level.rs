//! Log levels, numbered as `ucs_log_level_t` is.

/// How much a log line matters. A larger value is more verbose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Level {
    Fatal,
    Error,
    Warn,
    Diag,
    Info,
    Debug,
    Trace,
    Request,
    Data,
    Async,
    Func,
    Poll,
}
