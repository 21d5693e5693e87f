//! The machines, and the paths between them.

mod link;
mod nic;
mod node;
mod pipe;
mod queue_pair;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ferrolane_core::link::Caps;
use ferrolane_core::wire::SessionIds;
use ferrolane_core::{LaneEvent, LaneId, Millis};

use self::link::Socket;
pub use self::node::{Event, Machine, Node};
use self::pipe::Pipe;
use self::queue_pair::Limits;
use crate::Rng;
use crate::world::{Plan, World, trace};

/// What lies between two machines.
pub struct Way {
    pub caps: Caps,
    capacity: usize,
    /// Whether each path is up.
    paths: Vec<Cell<bool>>,
    latency: usize,
    /// How many of the paths, from the first on, are RDMA links.
    rdma_paths: usize,
    limits: Limits,
}

impl Way {
    fn draw(local: bool, plan: &Plan, rng: &Rng) -> Way {
        let scale = plan.scale.min(Plan::LARGE);
        let piece = rng.pick(&[24, 64, 200]) * scale;
        let (has_rdma, limits) = (plan.rdma && !local, Limits::draw(plan.scale, rng));
        // On verbs, a message that would fit a bounce buffer is never read.
        let least_direct = if has_rdma { limits.bounce + 1 } else { scale };
        let caps = Caps {
            rank: u8::from(!local),
            is_local: local,
            max_frag: piece,
            max_bulk_frag: piece * rng.pick(&[1, 2]),
            rndv_thresh: rng.pick(&[0, 40, 300, 300, 1000]) * scale,
            tag_rndv_thresh: rng.pick(&[piece + 1, usize::MAX]),
            zcopy_thresh: rng.pick(&[least_direct, least_direct.max(100 * scale)]),
            spin_limit: rng.pick(&[1, 2, 20]),
            max_reads: Caps::MAX_READS,
            can_pin: rng.one_in(2),
        };
        let paths = if local { 1 } else { plan.parallelism(rng) };
        Way {
            caps,
            capacity: (caps.max_bulk_frag + 64) * rng.pick(&[1, 3, 40]),
            paths: vec![Cell::new(true); paths],
            latency: if local { 0 } else { rng.pick(&[0, 2, 8]) },
            rdma_paths: if has_rdma { rng.pick(&[paths, paths, paths, 1]) } else { 0 },
            limits,
        }
    }

    pub fn has_rdma(&self) -> bool {
        self.rdma_paths > 0
    }
}

struct Dial {
    from: usize,
    to: usize,
    call: SessionIds,
    path: usize,
    due: Millis,
}

pub struct Network {
    ways: Vec<Way>,
    dials: RefCell<Vec<Dial>>,
}

impl Network {
    pub fn new(plan: &Plan, rng: &Rng) -> Network {
        let pairs = (0..plan.nodes).flat_map(|high| (0..=high).map(move |low| low == high));
        let is_local = |itself| itself || plan.scale != Plan::HUGE && rng.one_in(3);
        let ways = pairs.map(|itself| Way::draw(is_local(itself), plan, rng));
        Network { ways: ways.collect(), dials: RefCell::default() }
    }

    pub fn way(&self, a: usize, b: usize) -> &Way {
        &self.ways[a.max(b) * (a.max(b) + 1) / 2 + a.min(b)]
    }

    fn dial(&self, w: &World, from: usize, to: usize, call: SessionIds, only: Option<u64>) {
        let paths = 0..self.way(from, to).paths.len();
        for path in paths.filter(|&path| only.is_none_or(|only| only == path as u64)) {
            let due = w.now.get() + w.rng.pick(&[0, 1, 1, 5, 30]) + u64::from(only.is_some());
            self.dials.borrow_mut().push(Dial { from, to, call, path, due });
        }
    }

    fn cancel_dial(&self, unwanted: impl Fn(usize, u64) -> bool) {
        self.dials.borrow_mut().retain(|dial| !unwanted(dial.from, dial.call.session));
    }

    pub fn next_dial(&self) -> Option<Millis> {
        self.dials.borrow().iter().map(|dial| dial.due).min()
    }

    /// Runs the NICs, and completes the dials that are due. One on a cut path keeps trying.
    pub fn advance(&self, w: &World) {
        for node in &w.nodes {
            node.nic.advance(w);
        }
        let is_due = |dial: &mut Dial| {
            dial.due <= w.now.get() && self.way(dial.from, dial.to).paths[dial.path].get()
        };
        for dial in self.dials.borrow_mut().extract_if(.., is_due) {
            self.connect(w, &dial);
        }
    }

    fn connect(&self, w: &World, &Dial { from, to, call, path, .. }: &Dial) {
        let way = self.way(from, to);
        if !w.nodes[to].is_alive() {
            return w.nodes[from].post(w.now.get(), Event::Gone { remote: to, call });
        }
        let id = LaneId { token: w.rng.word(), path: path as u64 };
        trace!(w, "{from} connects to {to}: {id:x?} {call:x?}");
        let answered = w.now.get() + w.rng.below(way.latency + 1) as u64;
        let back = Rc::new(Pipe::new(way.capacity, way.latency, answered));
        let mut forth = back.clone();
        if from != to {
            forth = Rc::new(Pipe::new(way.capacity, way.latency, answered));
            let socket = Socket::new(to, from, id, forth.clone(), back.clone());
            w.nodes[to].plug(w.now.get(), socket, call, false);
        }
        w.nodes[from].plug(answered, Socket::new(from, to, id, back, forth), call, true);
    }

    /// Cuts the connections on one path, by a reset or in silence.
    pub fn cut(&self, w: &World, a: usize, b: usize, path: usize, stays_down: bool) {
        trace!(w, "path {path} between {a} and {b} is cut");
        self.way(a, b).paths[path].set(!stays_down);
        let silent = w.rng.one_in(2);
        for (here, there) in [(a, b), (b, a)] {
            let on_path = |s: &&Rc<Socket>| s.remote == there && s.id.path == path as u64;
            for socket in w.nodes[here].sockets.borrow().iter().filter(on_path) {
                w.count("sockets cut");
                if !socket.has_failover.get() && !socket.is_closed.get() {
                    w.model.excuse(a, b);
                }
                let noticed = w.now.get() + w.rng.pick(&[0, 3, 60]);
                socket.incoming.cut(w.now.get(), (!silent).then_some(noticed));
                socket.outgoing.lose_what_travels(w.now.get());
                if silent {
                    w.nodes[here].post(noticed, Event::Lane(socket.clone(), LaneEvent::Silent));
                    w.nodes[here].post(noticed + 9, Event::Lane(socket.clone(), LaneEvent::Broken));
                }
            }
        }
    }

    pub fn path_count(&self, a: usize, b: usize) -> usize {
        self.way(a, b).paths.len()
    }

    pub fn repair(&self, a: usize, b: usize) {
        self.way(a, b).paths.iter().for_each(|path| path.set(true));
    }
}
