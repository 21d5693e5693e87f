//! Keeping `SIGPIPE` (a write to a closed pipe) and `SIGXFSZ` (past `ulimit -f`) from the application.

use std::io;

fn set_of(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: the set is plain data, and is emptied before anything is added.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Runs a call that writes or grows a file, so that it fails with an error and no signal.
pub fn suppressed<T>(call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let (mut before, mut pending) = (set_of(&[]), set_of(&[]));
    // SAFETY: the sets outlive the calls.
    unsafe {
        libc::pthread_sigmask(
            libc::SIG_BLOCK,
            &set_of(&[libc::SIGPIPE, libc::SIGXFSZ]),
            &mut before,
        );
        libc::sigpending(&mut pending);
    }
    let result = call();
    let raised = match result.as_ref().err().and_then(io::Error::raw_os_error) {
        Some(libc::EPIPE) => Some(libc::SIGPIPE),
        Some(libc::EFBIG) => Some(libc::SIGXFSZ),
        _ => None,
    };
    // SAFETY: the sets and the time outlive the calls, and zero is a valid time.
    unsafe {
        // Consumes the signal, unless it was pending before and so is the application's own.
        if let Some(signal) = raised
            && libc::sigismember(&pending, signal) == 0
        {
            libc::sigtimedwait(&set_of(&[signal]), std::ptr::null_mut(), &std::mem::zeroed());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
    result
}
