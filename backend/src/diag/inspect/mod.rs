//! The service thread's answers to `ferrolane inspect`.
//!
//! Each worker has a socket for this, named by its id with the lowest bit set. A caller of the same
//! user sends how many items of each list it wants, and gets JSON until the socket closes.

mod call;
mod mirror;
mod report;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferrolane_core::inspect::{At, Inspector};

pub use self::call::{Call, worker_of_socket};
use self::mirror::Mirror;
use self::report::Subject;
use crate::log;
use crate::os::events::{READABLE, WRITABLE};
use crate::os::unix;
use crate::service::{acceptor, reactor};
use crate::worker::Worker;

const PIECE: usize = 16 << 10;
/// A worker that makes no progress call for this long is said to make none.
const WATCH: Duration = Duration::from_millis(100);
const READINGS: usize = 3;

pub(crate) fn serve(worker: &Worker) {
    let (host, shared) = (&worker.platform, worker.platform.shared());
    let job = shared.job(shared.next_id());
    let socket = match unix::listen(job.worker | 1) {
        Ok(socket) => socket,
        Err(error) => return log!(Diag, "ferrolane inspect will not see this worker: {error}"),
    };
    let (name, unread_events) = (host.name.clone(), Box::new(host.unread_events()));
    let subject =
        Arc::new(Subject { worker: At::of(worker), name, shared: shared.clone(), unread_events });
    let receive = move |caller| {
        let subject = subject.clone();
        // A caller that goes away or is refused has nothing to be told.
        async move { _ = answer(&subject, &caller).await }
    };
    acceptor::spawn(&shared.service, job, socket, receive);
}

async fn answer(subject: &Subject, caller: &OwnedFd) -> io::Result<()> {
    unix::same_user_pid(caller)?;
    let (fd, deadline) = (caller.as_raw_fd(), Some(Instant::now() + acceptor::HANDSHAKE_TIMEOUT));
    let mut limit = [0; 4];
    let hear = || unix::receive(caller, &mut limit);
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
        _ if subject.shared.doorbell.is_sleeping() => "sleeping",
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
        reactor::retry(fd, WRITABLE, deadline, || unix::send(caller, piece, &[])).await?;
    }
    Ok(())
}
