//! Tells `ferrolane run` that the program really used this library.
//!
//! Each event is a line, appended to a file that the tool has made and named in the environment.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Once;

use crate::os::signals;

pub const VARIABLE: &str = "FERROLANE_RUN_WITNESS";
pub const WORKER_STARTED: &str = "started";
pub const WORKER_ENDED: &str = "ended";
pub const TRAFFIC: &str = "traffic";

/// The file does not exist on a job's other hosts, and nothing is written there.
pub(crate) fn record(event: &str) {
    let mut options = OpenOptions::new();
    options.append(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    if let Some(Ok(mut file)) = std::env::var_os(VARIABLE).map(|path| options.open(path)) {
        _ = signals::suppressed(|| file.write_all(format!("{event}\n").as_bytes()));
    }
}

pub(crate) fn worker_ends(has_traffic: bool) {
    if has_traffic {
        record(TRAFFIC);
    }
    record(WORKER_ENDED);
}

/// RMA through a mapping sends no frames, so opening a remote key counts as traffic.
pub(crate) fn key_opened() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| record(TRAFFIC));
}
