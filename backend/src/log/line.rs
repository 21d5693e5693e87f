//! The form of a line.

use std::fmt::{self, Write};
use std::process;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

use super::Level;
use crate::config::LOG_LEVELS;

/// A pipe keeps a write of up to this size in one piece.
const LONGEST_LINE: usize = libc::PIPE_BUF;
/// How much of the end of an overlong line is kept. The remedy comes last in a line.
const KEPT_TAIL: usize = 512;

pub(super) fn format(level: Level, text: fmt::Arguments<'_>) -> String {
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
        LOG_LEVELS[level as usize].0,
    );
    let OneLine(mut line) = line;
    if line.len() >= LONGEST_LINE {
        let boundary = |at: usize| (0..=at).rfind(|&at| line.is_char_boundary(at)).unwrap_or(0);
        let middle = boundary(LONGEST_LINE - KEPT_TAIL - 16)..boundary(line.len() - KEPT_TAIL);
        line.replace_range(middle, " ... ");
    }
    line + "\n"
}

/// The text as a line of the log would show it.
pub(crate) fn one_line(text: impl fmt::Display) -> String {
    let mut line = OneLine(String::new());
    _ = write!(line, "{text}");
    line.0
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

/// Without the domain, as in UCX's lines.
pub(crate) fn host_name() -> String {
    let system = rustix::system::uname();
    let name = system.nodename().to_string_lossy();
    name.split('.').next().unwrap_or_default().to_owned()
}
