//! What the transports share while they dial: timeouts, retries and the record of results.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use ferrolane_core::wire::SessionIds;

use super::WorkerShared;
use crate::config::Config;
use crate::os::{self, locked};
use crate::service::reactor;

/// How long an endpoint that handles errors waits for the first answer of its peer's host.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long Linux repeats a SYN by default.
pub const LONGEST_DIAL: Duration = Duration::from_secs(127);
/// How often the core is reminded that a peer is silent.
pub const REMIND_EVERY: Duration = Duration::from_secs(1);
/// How often a step is retried that failed for lack of descriptors or memory.
pub const RETRY_EVERY: Duration = Duration::from_millis(20);
/// A lost path that is back sooner has only dropped a few packets, and gets no warning.
pub const WARN_AFTER: Duration = Duration::from_secs(2);

/// The kind of error for a peer that lacks descriptors or memory, perhaps only for a moment.
pub const PEER_IS_SHORT: ErrorKind = ErrorKind::QuotaExceeded;
pub const RAISE_LIMITS: &str = "raise the limits on descriptors and memory";

/// How long a dial goes on while no host answers.
pub fn dial_limit(config: &Config) -> Duration {
    config.silence_limit.clamp(CONNECT_TIMEOUT, LONGEST_DIAL)
}

pub fn is_either_short(error: &io::Error) -> bool {
    os::is_shortage(error) || error.kind() == PEER_IS_SHORT
}

/// Repeats `dial` while either side only lacks descriptors, memory or room in its accept queue.
pub async fn retry_shortages(dial: impl AsyncFn() -> io::Result<()>) -> io::Result<()> {
    let mut deadline = None;
    loop {
        match dial().await {
            Err(error) if os::must_wait(&error) => {}
            Err(error)
                if (is_either_short(&error) || os::socket::is_hang_up(&error))
                    && Instant::now()
                        < *deadline.get_or_insert(Instant::now() + CONNECT_TIMEOUT) => {}
            result => return result,
        }
        reactor::sleep(RETRY_EVERY).await;
    }
}

/// The results of one dial so far, over all transports and paths.
pub struct DialState {
    /// Whether a transport that is tried later may reach the peer too.
    pub has_fallback: bool,
    pub answering: Answering,
    started: Instant,
    limit: Duration,
    is_linked: Cell<bool>,
    is_refused: Cell<bool>,
    failures: RefCell<Vec<(String, io::Error)>>,
}

impl DialState {
    pub fn new(config: &Config, has_fallback: bool) -> DialState {
        let (answering, is_linked, is_refused, failures) = Default::default();
        let (started, limit) = (Instant::now(), dial_limit(config));
        DialState { has_fallback, answering, started, limit, is_linked, is_refused, failures }
    }

    /// Records how the attempt on one path has ended. Returns whether it made a connection.
    pub fn record(&self, path: impl ToString, result: io::Result<()>) -> bool {
        let Err(error) = result else {
            self.is_linked.set(true);
            return true;
        };
        if error.kind() == ErrorKind::ConnectionRefused {
            self.is_refused.set(true);
        }
        self.failures.borrow_mut().push((path.to_string(), error));
        false
    }

    pub fn is_linked(&self) -> bool {
        self.is_linked.get()
    }

    /// Whether the peer's host has accepted or refused a connection on any path.
    pub fn has_answer(&self) -> bool {
        self.is_linked.get() || self.is_refused.get()
    }

    /// Whether to give up on a silent path. It gets the full limit only while all paths are silent.
    pub fn is_over(&self) -> bool {
        self.started.elapsed() >= if self.has_answer() { CONNECT_TIMEOUT } else { self.limit }
    }

    pub fn into_failures(self) -> Vec<(String, io::Error)> {
        self.failures.into_inner()
    }
}

/// Counts the connections of a dial whose hosts answer, though their workers have not yet.
#[derive(Default)]
pub struct Answering(Cell<usize>);

impl Answering {
    pub fn is_any(&self) -> bool {
        self.0.get() > 0
    }

    /// Counts a connection until the result is dropped.
    pub fn count(&self) -> Counted<'_> {
        self.0.set(self.0.get() + 1);
        Counted(&self.0)
    }
}

pub struct Counted<'a>(&'a Cell<usize>);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

/// A worker's newest redial for each session and path. The redial holds the other reference.
#[derive(Default)]
pub struct Redials(Mutex<BTreeMap<(u64, u64), Arc<()>>>);

struct Listed<'a> {
    list: &'a Redials,
    key: (u64, u64),
    token: Arc<()>,
}

impl Listed<'_> {
    fn is_newest(&self) -> bool {
        Arc::strong_count(&self.token) > 1
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        if self.is_newest() {
            locked(&self.list.0).remove(&self.key);
        }
    }
}

/// Runs `redial` until it ends, the session ends, or a newer redial starts on the same path. If only
/// the peer's dials get through, each loss would otherwise leave one more task behind.
pub fn spawn_redial<F: Future<Output = ()> + 'static>(
    worker: &Arc<WorkerShared>,
    ids: SessionIds,
    path: u64,
    redial: impl FnOnce() -> F + Send + 'static,
) {
    let owner = worker.clone();
    worker.spawn(ids.session, async move || {
        let listed =
            Listed { list: &owner.redials, key: (ids.session, path), token: Arc::default() };
        locked(&listed.list.0).insert(listed.key, listed.token.clone());
        let replaced =
            poll_fn(|_| if listed.is_newest() { Poll::Pending } else { Poll::Ready(()) });
        reactor::race(replaced, redial()).await;
    });
}
