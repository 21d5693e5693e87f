//! Finds the core's lane for a link id or a doorbell bit. With that, the worker is a [`LinkSink`].

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use ferrolane_core::Stack;
use ferrolane_core::callbacks::Task;
use ferrolane_core::link::WorkCompletion;
use ferrolane_core::rdma;
use ferrolane_core::{LaneEvent, LaneId, Ref, peer};

use super::host::Host;
use super::{Worker, task};
use crate::log;
use crate::transport::dispatch::{AnyLink, LinkOwner, Variant};
use crate::transport::doorbell::BITS;
use crate::transport::{LinkSink, NewLane, Origin, WorkerShared, describe};

type Lane = Ref<ferrolane_core::Lane<Host>>;

pub struct LaneMap {
    /// By doorbell bit, then by link id.
    lanes: RefCell<BTreeMap<(u64, u64), Lane>>,
    /// The last one found, since a transport mostly asks for the same link again.
    last: Cell<Option<(u64, Lane)>>,
    shared: Arc<WorkerShared>,
}

impl LaneMap {
    pub fn new(shared: Arc<WorkerShared>) -> LaneMap {
        LaneMap { lanes: RefCell::default(), last: Cell::new(None), shared }
    }

    #[inline]
    fn get(&self, id: u64) -> Option<Lane> {
        match self.last.get() {
            Some((last, lane)) if last == id => Some(lane),
            _ => self.search(id),
        }
    }

    fn search(&self, id: u64) -> Option<Lane> {
        let lane = *self.lanes.borrow().get(&(id % BITS, id))?;
        self.last.set(Some((id, lane)));
        Some(lane)
    }

    pub fn all(&self) -> Vec<Lane> {
        self.lanes.borrow().values().copied().collect()
    }

    /// Wakes the lanes whose bits are set on the doorbell.
    #[inline(never)]
    pub fn wake_rung(&self, worker: &Worker) {
        let lanes = self.lanes.borrow();
        self.shared.doorbell.take_bits(|bit| {
            for (_, &lane) in lanes.range((bit, 0)..(bit + 1, 0)) {
                Stack::wake(worker, lane);
            }
        });
    }
}

impl LinkOwner for LaneMap {
    /// Also ends the link's tasks on the service thread.
    fn remove(&self, id: u64) {
        self.lanes.borrow_mut().remove(&(id % BITS, id));
        self.last.set(None);
        self.shared.cancel(id);
    }
}

fn attach(worker: &Worker, new: &NewLane, path: u64, link: AnyLink) {
    let host = &worker.platform;
    host.dials.finish(new.ids.session);
    let origin = match new.origin {
        Origin::Dialled => peer::Origin::Dialled(new.ids),
        Origin::Accepted => peer::Origin::Accepted(new.ids, &new.remote),
        Origin::Wired => peer::Origin::Wired(&new.remote),
    };
    let lane_id = LaneId { token: new.token, path };
    match peer::attach(worker, new.remote.worker, origin, lane_id, link) {
        Ok(lane) => _ = host.lanes.lanes.borrow_mut().insert((new.id % BITS, new.id), lane),
        Err(status) => log!(Debug, "dropped a lane to {}: {status}", describe(&new.remote)),
    }
    new.end_pending();
}

impl<L: Variant> LinkSink<L> for Worker {
    fn reserve_lane(&self) -> bool {
        Worker::reserve_lane(self)
    }

    fn attach(&self, new: &NewLane, path: u64, link: L) {
        let link = AnyLink::new(link, new.remote.worker, self.platform.lanes.clone(), new.id);
        attach(self, new, path, link);
    }

    #[inline]
    fn with_link<R>(&self, id: u64, call: impl FnOnce(&L) -> R) -> Option<R> {
        L::of(self.platform.lanes.get(id)?.link()?).map(call)
    }

    #[inline]
    fn wake(&self, id: u64) {
        if let Some(lane) = self.platform.lanes.get(id) {
            Stack::wake(self, lane);
        }
    }

    fn report_health(&self, id: u64, event: LaneEvent) {
        if let Some(lane) = self.platform.lanes.get(id) {
            peer::lane_event(lane, event);
        }
    }

    fn report_overdue(&self, id: u64) {
        if let Some(lane) = self.platform.lanes.get(id) {
            peer::overdue(lane);
        }
    }

    fn has_error_handling(&self, id: u64) -> bool {
        self.platform.lanes.get(id).is_some_and(peer::has_error_handling)
    }

    fn complete_rdma(&self, finished: &WorkCompletion) {
        rdma::on_completion(self, finished);
    }

    fn set_polled(&self, is_polled: bool) {
        let (tasks, name) = (&self.platform.tasks, task::FIRST_POLL + L::KIND as usize);
        if is_polled {
            let run = |worker: &Worker| worker.platform.transports.poll(L::KIND, worker);
            tasks
                .add(Task { name, run })
                .expect("the queue has a slot for each transport that polls");
        } else {
            tasks.remove(name);
        }
    }
}
