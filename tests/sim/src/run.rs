//! One seed: work and faults at random, then healing, and a demand that everything finishes.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use ferrolane_core::ObjectCounts;

use crate::model::op::{Kind, Op};
use crate::model::{self, am, endpoints, stream, tag};
use crate::net::Node;
use crate::world::{World, trace};

/// Healing that takes more rounds than this goes in circles.
const MOST_ROUNDS: usize = 100_000;
const LONG_OUTAGE: u64 = 11_000;
const PAUSE: u64 = 600;

/// How often each noteworthy thing happened.
#[derive(Default, PartialEq, Debug)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub(crate) fn add(&mut self, what: &'static str, count: u64) {
        *self.0.entry(what).or_default() += count;
    }

    pub fn of(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(f, "{count:>12} {what}"))
    }
}

/// Names the seed if it is left by a panic.
struct Running(u64);

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let seed = self.0;
            eprintln!(
                "seed {seed} failed; see it with: SIM_TRACE=1 cargo run -p ferrolane-sim {seed}"
            );
        }
        World::leave();
    }
}

/// Panics at the first guarantee that does not hold.
pub fn run_seeds(seeds: Range<u64>) -> Tally {
    let (mut tally, is_traced) = (Tally::default(), std::env::var_os("SIM_TRACE").is_some());
    for seed in seeds {
        let _running = Running(seed);
        let w = World::enter(seed, is_traced);
        trace!(w, "{:x?}", w.plan);
        for node in &w.nodes {
            node.boot(&w);
            am::set_handlers(node);
        }
        (0..w.plan.steps).for_each(|_| step(&w));
        heal(&w);
        wind_up(&w);
        w.tally.take().0.into_iter().for_each(|(what, count)| tally.add(what, count));
    }
    tally
}

fn step(w: &World) {
    let node = &w.nodes[w.rng.below(w.plan.nodes)];
    w.now.set(w.now.get() + w.rng.pick(&[0, 0, 1, 2]));
    w.network.advance(w);
    match w.rng.below(100) {
        _ if !node.is_alive() => {}
        0..45 => model::act(w, node),
        45..92 => (0..w.rng.pick(&[1, 1, 4])).for_each(|_| _ = node.turn(w)),
        _ => disturb(w, node),
    }
}

fn disturb(w: &World, node: &Node) {
    let (here, there) = (node.index, w.rng.below(w.plan.nodes));
    let is_remote = !w.network.way(here, there).caps.is_local;
    match w.rng.below(20) {
        0..8 if w.plan.cuts && is_remote => {
            let path = w.rng.below(w.network.path_count(here, there));
            w.network.cut(w, here, there, path, w.rng.one_in(3));
        }
        // Beside cuts, pauses would add up to an outage.
        0..8 if w.plan.pauses && !w.plan.cuts => w.now.set(w.now.get() + PAUSE),
        8..11 => w.network.repair(here, there),
        11..14 if w.plan.droughts => {
            trace!(w, "{here} runs dry");
            node.has_run_dry.set(true);
            node.heap.is_dry.set(true);
        }
        14..18 => node.heap.is_dry.set(false),
        18 if w.plan.deaths && w.living().count() > 1 => end(w, node, w.rng.one_in(2)),
        19 if w.plan.outages => {
            trace!(w, "a long time passes");
            pairs(w).for_each(|(a, b)| w.model.excuse(a, b));
            w.now.set(w.now.get() + LONG_OUTAGE);
        }
        _ => {}
    }
}

fn pairs(w: &World) -> impl Iterator<Item = (usize, usize)> {
    (0..w.plan.nodes).flat_map(|a| (0..=a).map(move |b| (a, b)))
}

fn end(w: &World, node: &Node, killed: bool) {
    w.count("workers ended");
    node.end(w, killed);
    w.model.ops.borrow().iter().filter(|op| op.node == node.index).for_each(|op| op.memory.paint());
}

/// Runs until nothing travels and every operation has ended, except those that `may_wait`.
fn settle(w: &World, may_wait: impl Fn(&Op) -> bool) {
    let unfinished = || {
        let ops = w.model.ops.borrow();
        ops.iter().find(|op| op.is_pending(w) && !may_wait(op)).cloned()
    };
    let consume = |node: &Node| {
        node.call(|| tag::take_one(w, node) || am::take_one(w, node) || stream::take_one(w, node))
    };
    for _ in 0..MOST_ROUNDS {
        w.network.advance(w);
        if w.living().filter(|node| node.turn(w)).count() > 0 || w.living().any(consume) {
            continue;
        }
        let mut awaited: Vec<u64> = w.living().flat_map(Node::arrivals).collect();
        awaited.extend(w.network.next_dial());
        awaited.extend(w.living().filter_map(Node::alarm));
        if awaited.is_empty() && unfinished().is_none() {
            return;
        }
        let Some(next) = awaited.into_iter().filter(|&due| due > w.now.get()).min() else { break };
        w.now.set(next);
    }
    let op = unfinished();
    panic!("nothing moves; waiting: {op:?}, in {:?}", op.as_ref().map(|op| op.doing()));
}

fn is_idle_receive(op: &Op) -> bool {
    matches!(op.doing(), "tag receive" | "stream receive")
}

fn heal(w: &World) {
    trace!(w, "healing");
    w.is_healing.set(true);
    pairs(w).for_each(|(a, b)| w.network.repair(a, b));
    w.nodes.iter().for_each(|node| node.heap.is_dry.set(false));
    settle(w, is_idle_receive);
    stream::check_all(w);
    for end in w.model.all_ends().iter().filter(|end| w.nodes[end.node].is_alive()) {
        let is_orphan = end.is_open() && !w.nodes[end.remote].is_alive();
        assert!(!is_orphan || end.has_failed.get(), "{end:?} has not noticed a death");
    }
    tag::check_all(w);
    am::check_all(w);
}

/// Closes and cancels what is left, and then lets the workers end one by one.
fn wind_up(w: &World) {
    trace!(w, "winding up");
    let is_posted = |op: &&Rc<Op>| op.is_pending(w) && matches!(op.kind, Kind::TagReceive { .. });
    w.model.all_ops().iter().filter(is_posted).for_each(|op| op.cancel(w));
    for end in w.model.all_ends() {
        let node = &w.nodes[end.node];
        if node.is_alive() && end.is_open() {
            node.call(|| end.close(w, w.rng.one_in(4)));
        }
    }
    settle(w, |_| false);
    for node in w.living().filter(|node| node.worker().object_counts().endpoints > 0) {
        w.count("workers with streams that nobody read");
        (0..w.plan.nodes).for_each(|remote| endpoints::discard_early_streams(w, node, remote));
    }
    settle(w, |_| false);
    for node in w.living() {
        let ObjectCounts { requests, blocks, endpoints, .. } = node.worker().object_counts();
        let held = (requests, blocks, endpoints, node.worker().unexpected_bytes());
        assert_eq!(held, (0, 0, 0, 0), "worker {} leaks", node.index);
        assert_eq!(node.nic.lent_buffers(), 0, "worker {} leaks registrations", node.index);
    }
    let survivor = w.living().next().expect("the last worker is spared");
    w.living().skip(1).for_each(|node| end(w, node, w.rng.one_in(2)));
    settle(w, |_| false);
    // Only its sessions with itself are left.
    let (ObjectCounts { peers, lanes, .. }, own) =
        (survivor.worker().object_counts(), survivor.own_sockets());
    assert_eq!((peers, lanes), (own, own), "worker {} keeps dead peers", survivor.index);
    end(w, survivor, false);
    w.model.ops.borrow().iter().for_each(|op| op.check_at_last());
    w.model.ends.borrow().iter().for_each(|end| end.window.check_at_last());
}
