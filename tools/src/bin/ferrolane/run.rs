//! `ferrolane run`: preloads the libraries, waits for the command, and checks that it used them.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString};
use std::mem::zeroed;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::ptr::null_mut;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use ferrolane::internal::usage_marker;
use rustix::process::{DumpableBehavior, Pid, Signal, kill_process, set_dumpable_behavior};

use crate::complain;
use crate::launcher::{self, Variables};

/// These three are as for `env` and `timeout`.
pub const OWN_FAILURE: u8 = 125;
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

const LIBRARIES: [&str; 4] = ["libucp.so.0", "libucs.so.0", "libuct.so.0", "libucm.so.0"];
const PASSED_ON: [i32; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

fn library_folder() -> Result<PathBuf> {
    let folder = env::current_exe()?.with_file_name("../lib");
    let missing = LIBRARIES.iter().find(|name| !folder.join(name).exists());
    ensure!(
        missing.is_none(),
        "{} lacks the libraries; keep the bin and lib folders together",
        folder.display()
    );
    let folder = folder.canonicalize()?;
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte)),
        "LD_PRELOAD cannot hold the space or colon in {}; move the installation",
        folder.display()
    );
    Ok(folder)
}

/// Ours come first, except that a sanitizer's runtime insists on that place.
fn merged(variable: &str, ours: impl Iterator<Item = PathBuf>) -> Result<OsString> {
    let theirs = env::var_os(variable).filter(|value| !value.is_empty());
    let is_sanitizer = |path: &PathBuf| path.to_string_lossy().contains("san.so");
    let (first, last): (Vec<_>, _) =
        theirs.iter().flat_map(env::split_paths).partition(is_sanitizer);
    Ok(env::join_paths(first.into_iter().chain(ours).chain(last))?)
}

struct UsageMarker(PathBuf);

impl UsageMarker {
    fn create() -> io::Result<UsageMarker> {
        let template = std::path::absolute(env::temp_dir())?.join("ferrolane-run-XXXXXX");
        let mut name = CString::new(template.into_os_string().into_vec())?.into_bytes_with_nul();
        // SAFETY: the name is a writable C string, and the descriptor is not used.
        unsafe {
            match libc::mkstemp(name.as_mut_ptr().cast()) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => libc::close(descriptor),
            };
        }
        name.pop();
        Ok(UsageMarker(OsString::from_vec(name).into()))
    }

    fn warning(&self) -> Option<&'static str> {
        let events = fs::read_to_string(&self.0).ok()?;
        let count = |event| events.lines().filter(|line| *line == event).count();
        let started = count(usage_marker::WORKER_STARTED);
        if count(usage_marker::TRAFFIC) > 0 {
            None
        } else if started == 0 {
            Some(
                "no traffic went through Ferrolane on this host, and no worker was made; the program \
                 may have run on other hosts alone, lack UCX support, or have a copy of UCX linked in",
            )
        } else if count(usage_marker::WORKER_ENDED) < started {
            Some(
                "no traffic through Ferrolane was reported, but a worker that is not destroyed reports nothing",
            )
        } else {
            Some(
                "no traffic went through Ferrolane on this host, although workers were made; an MPI \
                 may have chosen a transport of its own, as an MPICH with shared memory does within a host",
            )
        }
    }
}

impl Drop for UsageMarker {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

/// Passes on the signals that a process sends us. The terminal's reach the child by themselves.
fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    // SAFETY: zeroes are valid for these C structures, every pointer is live, and between fork and
    // exec only the signal mask is set.
    unsafe {
        let (mut watched, mut before, mut info) = (zeroed(), zeroed(), zeroed::<libc::siginfo_t>());
        for signal in PASSED_ON.into_iter().chain([libc::SIGCHLD]) {
            libc::sigaddset(&mut watched, signal);
        }
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_BLOCK, &watched, &mut before);
        command.pre_exec(move || {
            libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
            Ok(())
        });
        let mut child = command.spawn()?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            let signal = libc::sigwaitinfo(&watched, &mut info);
            if PASSED_ON.contains(&signal)
                && info.si_code != libc::SI_KERNEL
                && let Some(signal) = Signal::from_named_raw(signal)
            {
                _ = kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}

/// Ends as the child did, but leaves no core of its own.
fn end_by(signal: i32) -> u8 {
    _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // SAFETY: zeroes are an empty set, and every pointer is live.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_SETMASK, &zeroed(), null_mut());
        libc::raise(signal);
    }
    128 + signal as u8
}

pub fn run(words: &[OsString], failover: bool) -> Result<u8> {
    let folder = library_folder()?;
    let marker = UsageMarker::create().context("cannot make a temporary file; check TMPDIR")?;
    let mut exported = Variables::from([
        // An RPATH beats the search path, but not a library of the same name that is loaded already.
        (
            "LD_PRELOAD".into(),
            merged("LD_PRELOAD", LIBRARIES.iter().map(|name| folder.join(name)))?,
        ),
        ("LD_LIBRARY_PATH".into(), merged("LD_LIBRARY_PATH", [folder].into_iter())?),
        (usage_marker::VARIABLE.into(), marker.0.clone().into()),
    ]);
    if failover {
        exported.insert("FERROLANE_FAILOVER".into(), "y".into());
    }
    let status = match supervise(&mut launcher::prepare(words, exported)) {
        Ok(status) => status,
        Err(error) => {
            complain(&format!("cannot run {}: {error}", words[0].display()));
            return Ok(if error.kind() == io::ErrorKind::NotFound {
                NOT_FOUND
            } else {
                CANNOT_START
            });
        }
    };
    if let Some(warning) = marker.warning() {
        complain(&format!("warning: {warning}"));
    }
    drop(marker);
    Ok(status.signal().map_or_else(|| status.code().unwrap_or_default() as u8, end_by))
}
