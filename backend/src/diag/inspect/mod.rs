//! The service thread's answers to `ferrolane inspect`.
//!
//! Each worker has a socket for this, named by its id with the lowest bit set. A client of the same
//! user sends how many items of each list it wants, and gets JSON until the socket closes.

mod client;
mod report;
mod snapshot;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferrolane_core::inspect::{At, Inspector};

pub use self::client::{Client, worker_of_socket};
use self::report::Target;
use self::snapshot::Snapshot;
use crate::log;
use crate::os::events::{READABLE, WRITABLE};
use crate::os::unix;
use crate::service::{acceptor, reactor};
use crate::worker::Worker;

const CHUNK: usize = 16 << 10;
/// A worker that makes no progress call for this long is reported as not progressing.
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
    let target =
        Arc::new(Target { worker: At::of(worker), name, shared: shared.clone(), unread_events });
    let receive = move |client| {
        let target = target.clone();
        // A client that goes away or is refused needs no error message.
        async move { _ = answer(&target, &client).await }
    };
    acceptor::spawn(&shared.service, job, socket, receive);
}

async fn answer(target: &Target, client: &OwnedFd) -> io::Result<()> {
    unix::same_user_pid(client)?;
    let (fd, deadline) = (client.as_raw_fd(), Some(Instant::now() + acceptor::HANDSHAKE_TIMEOUT));
    let mut limit = [0; 4];
    let read_limit = || unix::receive(client, &mut limit);
    if reactor::retry(fd, READABLE, deadline, read_limit).await?.0 != limit.len() {
        return Ok(());
    }
    let limit = u32::from_le_bytes(limit) as usize;

    let snapshot = Snapshot::new()?;
    let progress_calls = || Inspector(snapshot.restart()).progress_calls(target.worker);
    let before = progress_calls();
    reactor::sleep(WATCH).await;
    let activity = match progress_calls() {
        after if after != before => "progressing",
        _ if target.shared.doorbell.is_sleeping() => "sleeping",
        _ => "outside",
    };
    let (mut state, mut steady) = (target.state(snapshot.restart(), limit), false);
    for _ in 1..READINGS {
        // Lets the service thread's other tasks run.
        reactor::sleep(Duration::from_millis(1)).await;
        let previous = std::mem::replace(&mut state, target.state(snapshot.restart(), limit));
        steady = previous == state;
        if steady {
            break;
        }
    }
    for chunk in target.whole(snapshot.restart(), activity, steady, &state).as_bytes().chunks(CHUNK)
    {
        reactor::retry(fd, WRITABLE, deadline, || unix::send(client, chunk, &[])).await?;
    }
    Ok(())
}
