//! Where lines go: `UCX_LOG_FILE`.
#![allow(unsafe_code)]

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, IntoRawFd, RawFd};
use std::sync::OnceLock;
use std::{env, mem, process};

use rustix::thread::{CpuSet, sched_getaffinity};

use super::Level;
use super::line::{self, host_name};
use crate::config::{self, LOG_FILE};
use crate::os::signals;

pub(super) fn write(line: &str) {
    static DESTINATION: OnceLock<RawFd> = OnceLock::new();
    send(*DESTINATION.get_or_init(open), line);
}

/// Any error but an interruption loses the line: there is nowhere left to report it.
fn send(descriptor: RawFd, line: &str) {
    // SAFETY: the descriptor is never closed through this file.
    let mut file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    _ = signals::suppressed(|| file.write_all(line.as_bytes()));
}

fn open() -> RawFd {
    let name = config::process_wide(LOG_FILE).unwrap_or_default();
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
            let text = format!("cannot open {LOG_FILE} '{path}': {error}; {remedy}");
            send(libc::STDOUT_FILENO, &line::format(Level::Error, format_args!("{text}")));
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

fn program_name() -> Option<String> {
    Some(env::current_exe().ok()?.file_name()?.to_string_lossy().into_owned())
}

fn user_id() -> String {
    crate::os::process::user().to_string()
}

fn first_processor() -> usize {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).find(|&cpu| allowed.is_set(cpu)).unwrap_or(0)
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
