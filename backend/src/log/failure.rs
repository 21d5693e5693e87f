//! The log line and the status for a system call that failed.

use std::io;

use ferrolane_core::Status;
use rustix::io::Errno;

/// Logs "cannot `what`", with the remedy if one is known. Returns the status for the application.
pub(crate) fn failure(what: &str, error: &io::Error) -> Status {
    let (status, remedy) = match Errno::from_io_error(error) {
        Some(Errno::MFILE | Errno::NFILE) => (Status::IO_ERROR, "; raise the limit with ulimit -n"),
        Some(Errno::NOMEM | Errno::NOBUFS) => {
            (Status::NO_MEMORY, "; free memory or raise ulimit -v")
        }
        Some(Errno::AGAIN) => (Status::IO_ERROR, "; raise ulimit -u or ulimit -v"),
        Some(Errno::ADDRINUSE) => (Status::BUSY, "; choose another port"),
        Some(Errno::ADDRNOTAVAIL) => (Status::INVALID_ADDR, "; use an address of this host"),
        _ => (Status::IO_ERROR, ""),
    };
    super::log_line!(Error, "cannot {what}: {error}{remedy}");
    status
}
