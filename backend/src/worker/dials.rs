//! Starting a dial, and letting the service thread run while the worker waits for its result.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferrolane_core::callbacks::Task;
use ferrolane_core::wire::{Address, SessionIds};

use super::host::Host;
use super::{Worker, task};
use crate::connect::dial::Dial;

/// How long after a dial progress yields to the service thread, which may share its core.
const YIELD_FOR: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Dials {
    /// The sessions that wait for their first lane.
    awaited: RefCell<HashSet<u64>>,
    yield_until: Cell<Option<Instant>>,
}

impl Dials {
    pub fn finish(&self, session: u64) {
        self.awaited.borrow_mut().remove(&session);
    }
}

pub fn start(host: &Host, remote: &Arc<Address>, ids: SessionIds, path: Option<u64>) {
    if host.transports.start_dial(remote, ids, path) || path.is_some() {
        return;
    }
    host.dials.awaited.borrow_mut().insert(ids.session);
    host.dials.yield_until.set(Some(Instant::now() + YIELD_FOR));
    // Without a free slot in the queue, the dial only takes longer.
    _ = host.tasks.add(Task { name: task::YIELD, run: yield_to_service });
    let dial = Dial {
        worker: host.shared.clone(),
        connectors: host.transports.connectors(),
        events: host.connect_events.clone(),
        remote: remote.clone(),
        ids,
    };
    host.shared.spawn(ids.session, move || dial.run());
}

fn yield_to_service(worker: &Worker) -> u32 {
    let dials = &worker.platform.dials;
    if dials.awaited.borrow().is_empty()
        || dials.yield_until.get().is_none_or(|at| Instant::now() > at)
    {
        dials.awaited.borrow_mut().clear();
        worker.platform.tasks.remove(task::YIELD);
    } else {
        std::thread::yield_now();
    }
    0
}
