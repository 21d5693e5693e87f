//! One machine with one worker. Once asleep, it runs again only if it asked to be woken.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::ptr::NonNull;
use std::rc::Rc;

use ferrolane_core::peer::{self, Origin};
use ferrolane_core::regions::{KeySlot, Regions};
use ferrolane_core::wire::{SessionIds, TransportKey};
use ferrolane_core::{Cpu, EventSource, Stack};
use ferrolane_core::{
    Endpoint, Extension, LaneEvent, Level, Millis, Owned, Platform, Ref, Settings, Status, Worker,
};

use super::link::{SimLink, Socket};
use super::nic::{Nic, Use};
use crate::model::endpoints::{self, Listening};
use crate::world::{World, trace, world};
use crate::{Heap, Rng};

const REGIONS: usize = 48;
/// A worker that can neither do anything nor sleep for this many turns burns its processor.
const SPINNING: u32 = 100;

pub enum Event {
    Connected { link: SimLink, call: SessionIds, dialled: bool },
    Gone { remote: usize, call: SessionIds },
    Lane(Rc<Socket>, LaneEvent),
    Listener(Listening),
}

pub struct Node {
    pub index: usize,
    pub id: u64,
    pub heap: &'static Heap,
    worker: RefCell<Option<Owned<Worker<Machine>>>>,
    pub regions: Regions,
    _slots: Vec<KeySlot>,
    pub sockets: RefCell<Vec<Rc<Socket>>>,
    pub nic: Nic,
    events: RefCell<Vec<(Millis, Event)>>,
    alarm: Cell<Option<Millis>>,
    is_asleep: Cell<bool>,
    idle_turns: Cell<u32>,
    fine_clock: Cell<u64>,
    /// Whether one of its links may be holding frames back.
    pub is_in_batch: Cell<bool>,
    /// Whether the running progress call has got by without `Platform::poll` so far.
    pub is_in_fast_progress: Cell<bool>,
    /// How many calls into the worker are running.
    pub depth: Cell<u32>,
    /// How many of its datatype callbacks are running.
    pub datatype_depth: Cell<u32>,
    pub was_killed: Cell<bool>,
    pub has_run_dry: Cell<bool>,
}

impl Node {
    pub fn new(index: usize, rng: &Rng) -> Node {
        let slots: Vec<KeySlot> = (0..REGIONS).map(|_| KeySlot::default()).collect();
        Node {
            index,
            id: rng.word() & !1,
            heap: Heap::numbered(index),
            worker: RefCell::new(None),
            // SAFETY: the slots are zeroed, and go with the table.
            regions: unsafe { Regions::new(NonNull::from(&slots[..])) },
            _slots: slots,
            sockets: RefCell::default(),
            nic: Nic::new(rng),
            events: RefCell::default(),
            alarm: Cell::new(None),
            is_asleep: Cell::new(false),
            idle_turns: Cell::new(0),
            fine_clock: Cell::new(0),
            is_in_batch: Cell::new(false),
            is_in_fast_progress: Cell::new(false),
            depth: Cell::new(0),
            datatype_depth: Cell::new(0),
            was_killed: Cell::new(false),
            has_run_dry: Cell::new(false),
        }
    }

    pub fn boot(&self, w: &World) {
        let settings = Settings {
            id: self.id,
            source: self.heap,
            request_extension: Extension::default(),
            am_alignment: w.rng.pick(&[1, 8, 64]),
            unexpected_budget: w.rng.pick(&[1500, 5000, 1 << 20]) * w.plan.scale,
            unexpected_limit: usize::MAX,
            block_cache: w.rng.pick(&[0, 4096]),
            failover: false,
            failover_grace: 10_000,
            silence_limit: 30_000,
            checks_statuses: true,
            stripes: w.plan.parallelism(&w.rng),
        };
        let machine = Machine { index: self.index, regions: NonNull::from(&self.regions) };
        // SAFETY: the model forgets each handle when it releases it, and debug builds check that.
        self.worker
            .replace(Some(unsafe { Worker::new(machine, settings) }.expect("there is memory")));
    }

    /// A worker that is killed gets no last word in.
    pub fn end(&self, w: &World, killed: bool) {
        trace!(w, "{} ends, killed: {killed}", self.index);
        self.was_killed.set(killed);
        for socket in self.sockets.take().iter().filter(|_| killed) {
            let noticed = (!socket.outgoing.is_cut()).then_some(w.now.get());
            socket.outgoing.cut(w.now.get(), noticed);
        }
        drop(self.worker.take());
        self.nic.shut_down();
        for (_, event) in self.events.take() {
            if let Event::Listener(listening) = event {
                endpoints::turn_away(w, listening);
            }
        }
        w.network.cancel_dial(|from, _| from == self.index);
        self.heap.is_dry.set(false);
        assert_eq!(self.heap.chunks(), 0, "worker {} left memory behind", self.index);
    }

    pub fn is_alive(&self) -> bool {
        self.worker.borrow().is_some()
    }

    pub fn worker(&self) -> Ref<Worker<Machine>> {
        self.worker.borrow().as_ref().expect("the worker is alive").worker()
    }

    pub fn is_in_call(&self) -> bool {
        self.depth.get() > 0
    }

    pub fn call<R>(&self, run: impl FnOnce() -> R) -> R {
        self.depth.set(self.depth.get() + 1);
        let result = run();
        self.depth.set(self.depth.get() - 1);
        assert!(self.is_in_call() || !self.nic.has_open_batch(), "a batch outlasts its call");
        result
    }

    pub fn post(&self, due: Millis, event: Event) {
        if self.is_alive() {
            self.events.borrow_mut().push((due, event));
        }
    }

    pub(super) fn plug(&self, due: Millis, socket: Rc<Socket>, call: SessionIds, dialled: bool) {
        socket.has_failover.set(call.failover);
        self.sockets.borrow_mut().push(socket.clone());
        self.post(due, Event::Connected { link: SimLink::new(socket), call, dialled });
    }

    /// When each thing that is on its way to this machine arrives.
    pub fn arrivals(&self) -> Vec<Millis> {
        let (events, sockets) = (self.events.borrow(), self.sockets.borrow());
        let open = sockets.iter().filter(|socket| !socket.is_closed.get());
        let frames =
            open.filter_map(|socket| socket.next_news().or(socket.has_lent.get().then_some(0)));
        events.iter().map(|(due, _)| *due).chain(frames).chain(self.nic.next_news()).collect()
    }

    pub fn own_sockets(&self) -> usize {
        let sockets = self.sockets.borrow();
        sockets.iter().filter(|s| s.remote == self.index && !s.is_closed.get()).count()
    }

    pub fn alarm(&self) -> Option<Millis> {
        self.alarm.get()
    }

    /// Whether `Platform::poll` has anything to do.
    fn has_events(&self, now: Millis) -> bool {
        let wakes = |socket: &Rc<Socket>| {
            !socket.is_closed.get() && socket.awaits_frame.get() && socket.is_readable(now)
        };
        self.alarm.get().is_some_and(|due| due <= now)
            || self.nic.has_completions()
            || self.events.borrow().iter().any(|(due, _)| *due <= now)
            || self.sockets.borrow().iter().any(wakes)
    }

    fn is_woken(&self, now: Millis) -> bool {
        let has_room = |socket: &Rc<Socket>| {
            !socket.is_closed.get()
                && socket.awaits_room.get()
                && socket.outgoing.has_new_room.get()
        };
        self.has_events(now) || self.sockets.borrow().iter().any(has_room)
    }

    /// Makes one progress call, unless the worker sleeps on. Returns whether it ran.
    pub fn turn(&self, w: &World) -> bool {
        if self.is_asleep.get() && !self.is_woken(w.now.get()) {
            return false;
        }
        self.is_asleep.set(false);
        self.sockets.borrow().iter().for_each(|socket| socket.awaits_room.set(false));
        let worker = self.worker();
        self.is_in_fast_progress.set(true);
        let events = self.call(|| worker.progress());
        if self.is_in_fast_progress.take() && events == 0 {
            w.count("fast idle progress calls");
        }
        if events == 0 || w.rng.one_in(3) {
            self.is_asleep.set(worker.prepare_to_sleep());
        }
        trace!(w, "{} had {events} events, asleep: {}", self.index, self.is_asleep.get());
        let is_idle = events == 0 && !self.is_asleep.get() && w.is_healing.get();
        self.idle_turns.set(if is_idle { self.idle_turns.get() + 1 } else { 0 });
        assert!(self.idle_turns.get() < SPINNING, "worker {} spins", self.index);
        true
    }

    fn next_event(&self, now: Millis) -> Option<Event> {
        let mut events = self.events.borrow_mut();
        let (index, _) = events.iter().enumerate().min_by_key(|(_, (due, _))| *due)?;
        (events[index].0 <= now).then(|| events.remove(index).1)
    }

    fn handle(&self, w: &World, event: Event) {
        match event {
            Event::Connected { link, call, dialled } => {
                let (socket, remote) = (link.socket.clone(), link.socket.remote);
                let origin =
                    if dialled { Origin::Dialled(call) } else { Origin::Accepted(call, &remote) };
                let lane =
                    peer::attach(&self.worker(), w.nodes[remote].id, origin, socket.id, link);
                socket.lane.set(lane.ok());
                if lane.err() == Some(Status::NO_MEMORY) {
                    w.model.excuse(self.index, remote);
                }
            }
            Event::Gone { remote, call } => {
                let id = w.nodes[remote].id;
                peer::unreachable(&self.worker(), id, call, Status::UNREACHABLE, true);
            }
            Event::Lane(socket, event) => {
                socket.lane.get().inspect(|&lane| peer::lane_event(lane, event));
            }
            Event::Listener(listening) => endpoints::on_listening(w, self, listening),
        }
    }
}

pub struct Machine {
    pub index: usize,
    regions: NonNull<Regions>,
}

impl Platform for Machine {
    type Link = SimLink;
    type Route = usize;
    /// The endpoint's number in the model.
    type EndpointData = Cell<Option<usize>>;

    const GROWS_POOLS: bool = true;
    const DIALS: bool = true;
    const FAILOVER: bool = true;
    const FLOW_CONTROL: bool = true;
    const TRACKS_LOSS: bool = true;
    const MATCH_INDEXES: bool = true;
    const FAST_PATHS: bool = true;
    const CMA: bool = true;
    const RDMA: bool = true;
    const DIRECT_IO: bool = true;
    const COLLECTIVES: bool = true;

    fn dial(&self, route: &usize, call: SessionIds, path: Option<u64>) {
        let w = world();
        w.network.dial(&w, self.index, *route, call, path);
    }

    fn cancel_dial(&self, session: u64) {
        let w = world();
        trace!(w, "{} hangs up on {session:x}", self.index);
        w.network.cancel_dial(|_, name| name == session);
        w.nodes[self.index].nic.end_session(session);
        // A session may end for want of memory, and nothing tells whose it was.
        for remote in (0..w.plan.nodes).filter(|_| w.nodes[self.index].heap.is_dry.get()) {
            w.model.excuse(self.index, remote);
        }
    }

    fn endpoint_failed(&self, endpoint: Ref<Endpoint<Self>>, status: Status, _: bool) {
        endpoints::on_failure(&world(), endpoint, status);
    }

    fn regions(&self) -> &Regions {
        // SAFETY: the node outlives its worker, and does not move.
        unsafe { self.regions.as_ref() }
    }

    fn now(&self) -> Millis {
        world().now.get()
    }

    /// Each look takes a while, so that a receiver's wait for its sender ends.
    fn nanoseconds(&self) -> Option<u64> {
        let clock = &world().nodes[self.index].fine_clock;
        clock.set(clock.get() + 4000);
        Some(clock.get())
    }

    fn set_alarm(&self, at: Millis) {
        world().nodes[self.index].alarm.set(Some(at));
    }

    fn wake_worker(&self) {
        world().nodes[self.index].is_asleep.set(false);
    }

    fn random(&self) -> u64 {
        world().rng.word()
    }

    fn expose(&self, session: u64, send: u64, ports: u8, bytes: &[u8]) -> (TransportKey, u32) {
        let w = world();
        w.nodes[self.index].nic.lend(&w, Use::Send { session, send }, ports, bytes)
    }

    fn unexpose(&self, session: u64, send: u64) {
        world().nodes[self.index].nic.take_back(Use::Send { session, send });
    }

    fn invalidate_exposed(&self) {
        let w = world();
        w.count("epochs raised");
        w.nodes[self.index].nic.epoch.update(|epoch| epoch + 1);
    }

    fn wait_for_rdma(stack: &Stack<Self>, ticket: u64, patience: bool) {
        let w = world();
        for pair in w.nodes[stack.platform.index].nic.queue_pairs.borrow().iter() {
            pair.wait_for_rdma(&w, ticket, patience);
        }
    }

    fn log(&self, level: Level, text: fmt::Arguments<'_>) {
        let w = world();
        trace!(w, "{} logs {level:?}: {text}", self.index);
        if level == Level::Error {
            let text = text.to_string();
            let causes = ["remote access", "found no memory", "the same collectives"];
            let is_expected = causes.iter().any(|cause| text.contains(cause));
            assert!(is_expected, "worker {} logs: {text}", self.index);
        } else if level == Level::Warn && text.to_string().contains("budget grows") {
            w.count("budgets doubled");
        }
    }
}

impl EventSource for Machine {
    fn has_events(&self) -> bool {
        let w = world();
        w.nodes[self.index].has_events(w.now.get())
    }

    fn poll(worker: &Worker<Self>) -> u32 {
        let w = world();
        let (node, now, mut count) = (&w.nodes[worker.platform.index], w.now.get(), 0);
        // A callback may call progress on a worker that was asleep.
        node.is_asleep.set(false);
        node.is_in_fast_progress.set(false);
        while let Some(event) = node.next_event(now) {
            node.handle(&w, event);
            count += 1;
        }
        count += node.nic.poll(&w, worker);
        node.sockets.borrow_mut().retain(|socket| !socket.is_closed.get());
        for socket in node.sockets.borrow().iter() {
            if socket.is_readable(now) && socket.awaits_frame.take() {
                socket.lane.get().inspect(|&lane| worker.wake(lane));
            }
        }
        if node.alarm.get().is_some_and(|due| due <= now) {
            node.alarm.set(None);
            worker.on_alarm();
        }
        count
    }
}

impl Cpu for Machine {}
