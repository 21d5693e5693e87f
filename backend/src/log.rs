//! Log lines.
//!
//! A message is one line and one `write`, whatever it quotes, so processes can share a file.
//! Nothing is read or opened before it is needed, and writing a line takes no lock.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::CStr;
use std::fmt::{self, Write};
use std::fs::OpenOptions;
use std::os::fd::{IntoRawFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, io, mem, process};

pub use ferrolane_core::Level;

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

/// A pipe keeps a write of up to this size in one piece.
const LONGEST_LINE: usize = libc::PIPE_BUF;
/// How much of an overlong line's end is kept, since that is where the remedy stands.
const KEPT_TAIL: usize = 512;

const UNREAD: u8 = u8::MAX;
static LEVEL: AtomicU8 = AtomicU8::new(UNREAD);

thread_local! {
    static WANTS_CAUSE: Cell<bool> = const { Cell::new(false) };
    static CAUSE: Cell<Option<Box<str>>> = const { Cell::new(None) };
}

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

pub fn set_level(level: Level) {
    LEVEL.store(level as u8, Relaxed);
}

#[inline]
pub fn enabled(level: Level) -> bool {
    level <= self::level()
}

/// Writes a line at any level; `log!` checks the level first.
#[cold]
pub fn write(level: Level, text: fmt::Arguments<'_>) {
    static DESTINATION: OnceLock<RawFd> = OnceLock::new();
    if level == Level::Error && WANTS_CAUSE.replace(false) && keep_cause(text) {
        return;
    }
    // Formatting comes first, since the text may read `errno`.
    let line = line(level, text);
    send(*DESTINATION.get_or_init(open_destination), &line);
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

/// A thread that is ending has nowhere to keep it.
fn keep_cause(text: fmt::Arguments<'_>) -> bool {
    let mut line = OneLine(String::new());
    _ = line.write_fmt(text);
    CAUSE.try_with(|cause| cause.set(Some(line.0.into()))).is_ok()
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

fn line(level: Level, text: fmt::Arguments<'_>) -> String {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));

    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let mut line = OneLine(String::with_capacity(256));
    // Only the caller's own `Display` can fail, and what it wrote until then is still of use.
    let _ = write!(
        line,
        "[{}.{:06}] [{}:{}:{}]       ferrolane UCX  {:<5} {text}",
        now.as_secs(),
        now.subsec_micros(),
        host_name(),
        process::id(),
        THREAD.with(|&number| number),
        LEVELS[level as usize].0,
    );
    let OneLine(mut line) = line;
    if line.len() >= LONGEST_LINE {
        let boundary = |at: usize| (0..=at).rfind(|&at| line.is_char_boundary(at)).unwrap_or(0);
        let middle = boundary(LONGEST_LINE - KEPT_TAIL - 16)..boundary(line.len() - KEPT_TAIL);
        line.replace_range(middle, " ... ");
    }
    line + "\n"
}

/// Escapes whatever could start a new line or drive a terminal.
struct OneLine(String);

impl Write for OneLine {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for c in text.chars() {
            if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') {
                self.0.extend(c.escape_default());
            } else {
                self.0.push(c);
            }
        }
        Ok(())
    }
}

/// Any error but an interruption loses the line: there is nowhere left to report it.
fn send(descriptor: RawFd, line: &str) {
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        // SAFETY: the pointer and the length are those of a live slice.
        match unsafe { libc::write(descriptor, rest.as_ptr().cast(), rest.len()) } {
            written @ 1.. => rest = &rest[written as usize..],
            -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

fn open_destination() -> RawFd {
    let name = config::process_wide(FILE_SETTING).unwrap_or_default();
    if name.is_empty() || name.eq_ignore_ascii_case("stdout") {
        return libc::STDOUT_FILENO;
    }
    if name.eq_ignore_ascii_case("stderr") {
        return libc::STDERR_FILENO;
    }
    let path = substitute(&name);
    match OpenOptions::new().create(true).append(true).open(&path) {
        Ok(file) => file.into_raw_fd(),
        Err(error) => {
            let remedy = "logging to standard output; name a file that can be written";
            let text = format!("cannot open {FILE_SETTING} '{path}': {error}; {remedy}");
            send(libc::STDOUT_FILENO, &line(Level::Error, format_args!("{text}")));
            libc::STDOUT_FILENO
        }
    }
}

/// Fills in the `%` marks of a file name. Unknown ones stay as they are.
fn substitute(template: &str) -> String {
    let mut pieces = template.split('%');
    let mut name = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let mut rest = piece.chars();
        let filling = match rest.next() {
            Some('p') => process::id().to_string(),
            Some('h') => host_name(),
            Some('e') => program_name().unwrap_or_default(),
            Some('u') => env::var("USER").unwrap_or_else(|_| user_id()),
            Some('i') => user_id(),
            Some('c') => first_processor().to_string(),
            Some('t') => local_time(),
            other => format!("%{}", String::from_iter(other)),
        };
        name = name + &filling + rest.as_str();
    }
    name
}

/// Without the domain, as in UCX's lines.
fn host_name() -> String {
    let mut buffer = [0u8; 256];
    // SAFETY: the length is within the buffer, and leaves its last zero in place.
    unsafe { libc::gethostname(buffer.as_mut_ptr().cast(), buffer.len() - 1) };
    let name = CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy();
    name.split('.').next().unwrap_or_default().to_owned()
}

fn program_name() -> Option<String> {
    Some(env::current_exe().ok()?.file_name()?.to_string_lossy().into_owned())
}

fn user_id() -> String {
    // SAFETY: the call has no preconditions.
    unsafe { libc::geteuid() }.to_string()
}

fn first_processor() -> usize {
    // SAFETY: zeroes are an empty set, its own size is passed, and every index is within it.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        (0..libc::CPU_SETSIZE as usize).find(|&cpu| libc::CPU_ISSET(cpu, &set)).unwrap_or(0)
    }
}

fn local_time() -> String {
    // SAFETY: zeroes are a valid `tm`, `time` accepts null, and both references are live.
    let now = unsafe {
        let mut now: libc::tm = mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut now);
        now
    };
    let (year, month, day) = (now.tm_year + 1900, now.tm_mon + 1, now.tm_mday);
    format!("{year}-{month:02}-{day:02}-{:02}-{:02}-{:02}", now.tm_hour, now.tm_min, now.tm_sec)
}
