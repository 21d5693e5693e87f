//! Which transports a dial uses: shared memory for a local peer, and otherwise the first network that
//! works. Under failover all networks are dialled.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ferrolane_core::wire::{Address, SessionIds};

use super::{Event, report_silence};
use crate::log;
use crate::service::reactor;
use crate::transport::dial::{DialState, RAISE_LIMITS, is_either_short};
use crate::transport::dispatch::{Connectors, LOCAL, NETWORKS};
use crate::transport::{EventSender, WorkerShared, describe};

/// The head start of one network over the next. RDMA cannot tell a slow peer from an unreachable one.
const HEAD_START: Duration = Duration::from_secs(3);

const REMEDY: &str =
    "check that it runs, and that UCX_NET_DEVICES, routes and firewalls let the two meet";

/// The first dial of a session.
pub struct Dial {
    pub worker: Arc<WorkerShared>,
    pub connectors: Connectors,
    pub events: EventSender<Event>,
    pub remote: Arc<Address>,
    pub ids: SessionIds,
}

impl Dial {
    pub async fn run(self) {
        let Dial { worker, connectors, remote, ids, .. } = &self;
        let reaches = |kind| connectors.preview(kind, remote).is_some();
        let mut failures = Vec::new();
        if reaches(LOCAL) {
            let state = DialState::new(&worker.config, NETWORKS.into_iter().any(reaches));
            connectors.dial(LOCAL, remote, *ids, &state).await;
            if state.is_linked() {
                return;
            }
            failures = state.into_failures();
        }
        let state = DialState::new(&worker.config, false);
        let silence = report_silence(
            || !state.has_answer() && !state.answering.is_any(),
            || {
                log!(
                    Warn,
                    "cannot reach {} so far: no address of it answers; {REMEDY}",
                    describe(remote)
                )
            },
            || self.events.remind(Event::DialOverdue(remote.worker, *ids)),
        );
        reactor::race(self.dial_networks(&state), silence).await;
        if !state.is_linked() {
            failures.extend(state.into_failures());
            self.give_up(&failures);
        } else if let Some((_, local_error)) = failures.first() {
            warn_of_fallback(remote, local_error);
        }
    }

    async fn dial_networks(&self, state: &DialState) {
        let (started, is_over) = (Instant::now(), NETWORKS.map(|_| Cell::new(false)));
        let dial = async |index: usize| {
            let is_next = || state.is_linked() || is_over[..index].iter().all(Cell::get);
            reactor::wait_until(started + HEAD_START * index as u32, is_next).await;
            if self.ids.failover || !state.is_linked() {
                self.connectors.dial(NETWORKS[index], &self.remote, self.ids, state).await;
            }
            is_over[index].set(true);
        };
        reactor::join_all((0..NETWORKS.len()).map(dial)).await;
    }

    fn give_up(&self, failures: &[(String, io::Error)]) {
        let gone = failures.iter().any(|(_, error)| error.kind() == ErrorKind::ConnectionRefused);
        let is_short = failures.iter().any(|(_, error)| is_either_short(error));
        let causes: String =
            failures.iter().map(|(path, error)| format!("{path}: {error}; ")).collect();
        let remedy = if is_short { RAISE_LIMITS } else { REMEDY };
        self.worker.give_up(&self.remote, self.ids, gone, causes + remedy);
    }
}

fn warn_of_fallback(remote: &Address, error: &io::Error) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    // The handshake has warned of memory that cannot be shared.
    if error.kind() != ErrorKind::Unsupported && !HAS_WARNED.swap(true, Relaxed) {
        let peer = describe(remote);
        let remedy =
            if is_either_short(error) { RAISE_LIMITS } else { "check that both run as one user" };
        log!(
            Warn,
            "cannot share memory with {peer}, so the slower network is used: {error}; {remedy}"
        );
    }
}
