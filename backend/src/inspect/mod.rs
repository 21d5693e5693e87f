//! The service thread's answers to `ferrolane inspect`, and the call that asks for them.
//!
//! Each worker has a socket for this, named by its id with the lowest bit set. A caller of the same
//! user sends how many items of each list it wants, and gets JSON until the socket closes.

mod mirror;
mod report;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferrolane_core::inspect::{At, Inspector};

use self::mirror::Mirror;
use self::report::Subject;
use crate::internal::Worker;
use crate::log;
use crate::service::{Job, door, reactor};
use crate::sys::events::{self, READABLE, WRITABLE};
use crate::sys::{self, local};

const PIECE: usize = 16 << 10;
/// A worker that makes no progress call for this long is said to make none.
const WATCH: Duration = Duration::from_millis(100);
const READINGS: usize = 3;

/// The worker that a socket in `/proc/net/unix` serves, if it is one of these.
pub fn worker_of_socket(name: &str) -> Option<u64> {
    let id = u64::from_str_radix(name.strip_prefix("@ferrolane-")?, 16).ok()?;
    (id & 1 == 1).then_some(id & !1)
}

pub(crate) fn serve(worker: &Worker, job: Job) {
    let host = &worker.platform;
    let socket = match local::listen(job.worker | 1) {
        Ok(socket) => socket,
        Err(error) => return log!(Diag, "ferrolane inspect will not see this worker: {error}"),
    };
    let (name, station) = (host.name.clone(), host.station.clone());
    let subject = Arc::new(Subject { worker: At::of(worker), name, station });
    let receive = move |caller| {
        let subject = subject.clone();
        // A caller that goes away or is refused has nothing to be told.
        async move { _ = answer(&subject, &caller).await }
    };
    host.station.service.spawn(job, move || door::serve(job, socket, receive));
}

async fn answer(subject: &Subject, caller: &OwnedFd) -> io::Result<()> {
    local::same_user_pid(caller)?;
    let (fd, deadline) = (caller.as_raw_fd(), Some(Instant::now() + door::PATIENCE));
    let mut limit = [0; 4];
    let hear = || local::receive(caller, &mut limit);
    if reactor::retry(fd, READABLE, deadline, hear).await?.0 != limit.len() {
        return Ok(());
    }
    let limit = u32::from_le_bytes(limit) as usize;

    let mirror = Mirror::new()?;
    let progress_calls = || Inspector(mirror.afresh()).progress_calls(subject.worker);
    let before = progress_calls();
    reactor::sleep(WATCH).await;
    let activity = match progress_calls() {
        after if after != before => "progressing",
        _ if subject.station.doorbell.is_sleeping() => "sleeping",
        _ => "outside",
    };
    let (mut state, mut steady) = (subject.state(mirror.afresh(), limit), false);
    for _ in 1..READINGS {
        // The thread's other tasks get their turn.
        reactor::sleep(Duration::from_millis(1)).await;
        let previous = std::mem::replace(&mut state, subject.state(mirror.afresh(), limit));
        steady = previous == state;
        if steady {
            break;
        }
    }
    for piece in subject.whole(mirror.afresh(), activity, steady, &state).as_bytes().chunks(PIECE) {
        reactor::retry(fd, WRITABLE, deadline, || local::send(caller, piece, &[])).await?;
    }
    Ok(())
}

/// A connection to a worker of the same user.
pub struct Call {
    socket: OwnedFd,
    /// The worker's process, or zero if this namespace cannot see it.
    pub pid: i32,
}

impl Call {
    pub fn to(worker: u64) -> io::Result<Call> {
        let socket = local::connect(worker | 1)?;
        Ok(Call { pid: local::same_user_pid(&socket)?, socket })
    }

    /// The worker's report, with at most `limit` items of each list.
    pub fn ask(self, limit: u32, patience: Duration) -> io::Result<Vec<u8>> {
        local::send(&self.socket, &limit.to_le_bytes(), &[])?;
        let (mut report, mut piece) = (Vec::new(), vec![0; PIECE]);
        loop {
            if !events::wait_readable(self.socket.as_raw_fd(), Some(patience))? {
                return Err(io::ErrorKind::TimedOut.into());
            }
            match local::receive(&self.socket, &mut piece) {
                Ok((0, _)) => return Ok(report),
                Ok((length, _)) => report.extend(&piece[..length]),
                Err(error) if sys::must_wait(&error) => {}
                Err(error) => return Err(error),
            }
        }
    }
}
