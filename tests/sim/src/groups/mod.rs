//! Collectives on simulated workers, which start them at their own pace and are judged by a
//! plain reference.

mod case;

use std::cell::{Cell, RefCell};
use std::ptr::null_mut;
use std::rc::Rc;

use ferrolane_core::coll::{self, Blocks, Collective, Counters, Group, GroupParams};
use ferrolane_core::coll::{Location, Plan, Resolver, Tuning};
use ferrolane_core::{Millis, Options, Ref, Request, Result, Stack, Started, Status};

pub use self::case::Case;
use self::case::Part;
use crate::net::{Machine, Node};
use crate::world::{self, World};
use crate::{Heap, Rng};

/// How the members make their group.
#[derive(Clone, Copy)]
pub struct Layout {
    pub tuning: Tuning,
    /// The host of each member, as their distances tell it.
    pub host: fn(usize) -> usize,
    pub first_number: u32,
    pub failover: bool,
    pub id: Option<u32>,
}

impl Layout {
    pub const FLAT: Layout =
        Layout { tuning: Tuning::DEFAULT, host: |_| 0, first_number: 0, failover: false, id: None };
}

/// One collective, on all members.
struct Run {
    /// What each member starts, unless its creation is to be refused.
    cases: Vec<Case>,
    refused: Vec<bool>,
    parts: Vec<Part>,
    requests: Vec<Option<Ref<Request<Machine>>>>,
    outcomes: Vec<Option<Status>>,
}

pub struct Cluster {
    world: Rc<World>,
    groups: RefCell<Vec<Option<Ref<Group<Machine>>>>>,
    runs: RefCell<Vec<Run>>,
    /// How many of the runs each member has started.
    started: RefCell<Vec<usize>>,
    pauses: RefCell<Vec<Pause>>,
    /// The member that gets no memory during its next start.
    pub starved: Cell<Option<usize>>,
}

/// A member starts nothing until then.
#[derive(Clone, Copy, Default)]
struct Pause {
    until: Millis,
    makes_progress: bool,
}

unsafe fn locate(
    resolver: &Resolver<Machine>,
    _: &Stack<Machine>,
    index: usize,
) -> Result<Location<Machine>> {
    let failover = !resolver.context[0].is_null();
    Ok(Location { id: world::world().nodes[index].id, route: index, failover })
}

impl Cluster {
    pub fn new(seed: u64, size: usize) -> Cluster {
        let world = World::enter_with_nodes(seed, size);
        world.nodes.iter().for_each(|node| node.boot(&world));
        let (groups, started) = (vec![None; size].into(), vec![0; size].into());
        let pauses = vec![Pause::default(); size].into();
        Cluster {
            world,
            groups,
            runs: RefCell::default(),
            started,
            pauses,
            starved: Cell::new(None),
        }
    }

    pub fn rng(&self) -> &Rng {
        &self.world.rng
    }

    /// Replaces the group of all workers with a new one.
    pub fn regroup(&self, layout: &Layout) {
        let size = self.world.nodes.len();
        let hosts: Vec<usize> = (0..size).map(layout.host).collect();
        for node in self.world.living() {
            let index = node.index;
            self.leave(index);
            let [sources, destinations] = case::neighbours(size, index);
            let first = hosts.iter().position(|&host| host == hosts[index]);
            let failover = std::ptr::without_provenance_mut(layout.failover.into());
            let params = GroupParams {
                id: layout.id,
                size,
                index,
                first_on_host: first.filter(|_| hosts.iter().any(|&host| host != hosts[0])),
                neighbours: Some([&sources, &destinations]),
                reducer: Some(case::reduce),
                resolver: Resolver { run: locate, context: [failover, null_mut(), null_mut()] },
                tuning: layout.tuning,
                first_number: layout.first_number,
            };
            // SAFETY: the resolver needs only the world.
            self.groups.borrow_mut()[index] =
                unsafe { Group::create(node.worker().groups(), params) }.ok();
        }
    }

    /// Destroys a member's side of the group. It starts nothing more.
    pub fn leave(&self, member: usize) {
        let node = &self.world.nodes[member];
        let Some(group) = self.groups.borrow_mut()[member].take() else { return };
        // SAFETY: the group has been taken from its only place.
        assert_eq!(node.call(|| unsafe { Group::destroy(group) }), Status::OK);
        self.collect(member);
    }

    pub fn kill(&self, member: usize) {
        self.groups.borrow_mut()[member] = None;
        self.runs.borrow_mut().iter_mut().for_each(|run| run.requests[member] = None);
        self.world.nodes[member].end(&self.world, true);
    }

    /// Cuts one path between two members, unless they share memory.
    pub fn cut(&self, a: usize, b: usize) {
        let w = &self.world;
        if !w.network.way(a, b).caps.is_local {
            w.network.cut(w, a, b, w.rng.below(w.network.path_count(a, b)), false);
        }
    }

    /// Cancels one of the collectives that a member waits for, if there is any.
    pub fn cancel(&self, member: usize) {
        let requests: Vec<_> = self.runs.borrow().iter().map(|run| run.requests[member]).collect();
        if let Some(request) = self.rng().find(&requests, Option::is_some).flatten() {
            let node = &self.world.nodes[member];
            node.call(|| coll::cancel(node.worker().groups(), request));
            self.collect(member);
        }
    }

    /// Adds a collective to what every member is to start.
    pub fn submit(&self, case: Case) {
        self.submit_differing(case, case, |_| false);
    }

    /// Some members start another collective. Each of the two has data of its own, so a member that
    /// succeeds with anything from the other side has a wrong result.
    pub fn submit_differing(&self, case: Case, other: Case, differs: impl Fn(usize) -> bool) {
        let size = self.world.nodes.len();
        let (mut cases, mut parts) = (vec![case; size], case.parts(size, self.rng()));
        if (0..size).any(&differs) {
            for (member, part) in other.parts(size, self.rng()).into_iter().enumerate() {
                if differs(member) {
                    (cases[member], parts[member]) = (other, part);
                }
            }
        }
        let (requests, outcomes, refused) = (vec![None; size], vec![None; size], vec![false; size]);
        self.runs.borrow_mut().push(Run { cases, refused, parts, requests, outcomes });
    }

    /// The last collective that was submitted will be refused to this member, which then goes on.
    pub fn refuse(&self, member: usize) {
        self.runs.borrow_mut().last_mut().expect("one was submitted").refused[member] = true;
    }

    pub fn pause(&self, member: usize, millis: Millis, makes_progress: bool) {
        let until = self.world.now.get() + millis;
        self.pauses.borrow_mut()[member] = Pause { until, makes_progress };
    }

    /// The messages that members keep.
    pub fn blocks(&self) -> usize {
        self.world.living().map(|node| node.worker().object_counts().blocks).sum()
    }

    fn create(&self, member: usize, case: Case, part: &mut Part) -> Ref<Collective<Machine>> {
        let group = self.groups.borrow()[member].expect("the member has not left");
        let description = case.describe(member, part);
        let blocks = case.kind.is_variable().then_some(&*part as &dyn Blocks);
        if let Some(cached) = Collective::reuse(&group, &description.signature) {
            return cached;
        }
        // SAFETY: the part was made for the case, and is kept until the collective has ended.
        unsafe { Collective::create(group, &description, blocks) }.expect("the case is valid")
    }

    /// Shows the plan of each member.
    pub fn plans<R>(&self, case: Case, read: impl Fn(&Plan) -> R) -> Vec<R> {
        let mut parts = case.parts(self.world.nodes.len(), self.rng());
        let plan = |(member, part)| {
            let collective = self.create(member, case, part);
            let result = collective.with_plan(&read).expect("the hosts are known");
            Collective::destroy(collective);
            result
        };
        parts.iter_mut().enumerate().map(plan).collect()
    }

    pub fn counters(&self, member: usize) -> Counters {
        self.groups.borrow()[member].expect("the member has not left").counters()
    }

    fn has_more_to_start(&self, member: usize) -> bool {
        self.groups.borrow()[member].is_some()
            && self.started.borrow()[member] < self.runs.borrow().len()
    }

    fn start_next(&self, node: &Node) {
        let member = node.index;
        let run = &mut self.runs.borrow_mut()[self.started.borrow()[member]];
        self.started.borrow_mut()[member] += 1;
        if run.refused[member] {
            self.groups.borrow()[member].expect("the member has not left").note_refusal();
            return run.end(member, Status::INVALID_PARAM);
        }
        let collective = self.create(member, run.cases[member], &mut run.parts[member]);
        let heap = Heap::numbered(member);
        if self.starved.get() == Some(member) {
            self.starved.set(None);
            heap.is_dry.set(true);
        }
        let started = node.call(|| coll::start(collective, &Options::default()));
        heap.is_dry.set(false);
        match started {
            Started::Finished(report) => run.end(member, report.status),
            Started::Pending(handle) => {
                // SAFETY: the handle is that of a new request.
                run.requests[member] = Some(unsafe { Request::from_handle(handle) })
            }
        }
    }

    fn collect(&self, member: usize) {
        let started = self.started.borrow();
        for (number, run) in self.runs.borrow_mut().iter_mut().enumerate() {
            let Some(request) = run.requests[member] else { continue };
            let Some(status) = request.status().filter(|&s| s != Status::IN_PROGRESS) else {
                continue;
            };
            // SAFETY: this is the only handle to the request, and it is not used again.
            unsafe { Request::release(request, false) };
            run.end(member, status);
            let is_barrier = run.cases[member].kind == coll::Kind::Barrier && status == Status::OK;
            assert!(!is_barrier || started.iter().all(|&n| n > number), "a barrier let one out");
        }
    }

    /// Gives each member a turn. Returns false once nothing can ever happen again.
    pub fn round(&self) -> bool {
        let w = &self.world;
        let mut busy = false;
        w.network.advance(w);
        for node in w.living() {
            let pause = self.pauses.borrow()[node.index];
            if w.now.get() < pause.until {
                busy |= pause.makes_progress && node.turn(w);
                self.collect(node.index);
                continue;
            }
            while self.has_more_to_start(node.index) && w.rng.one_in(2) {
                self.start_next(node);
                busy = true;
            }
            busy |= node.turn(w) | self.has_more_to_start(node.index);
            self.collect(node.index);
        }
        if busy {
            w.now.set(w.now.get() + 1);
            return true;
        }
        let arrivals = w.living().flat_map(Node::arrivals).chain(w.network.next_dial());
        let pauses = self.pauses.borrow();
        let alarms = w.living().filter_map(Node::alarm).chain(pauses.iter().map(|it| it.until));
        let next = arrivals.chain(alarms).filter(|&at| at > w.now.get());
        next.min().inspect(|&next| w.now.set(next)).is_some()
    }

    /// Runs all that was submitted. Returns for each collective how it ended on each member that
    /// lives and started it. Wrong data and waiting for ever both panic.
    pub fn finish(&self) -> Vec<Vec<Option<Status>>> {
        const MOST_ROUNDS: usize = 100_000;
        assert!((0..MOST_ROUNDS).any(|_| !self.round()), "the members go in circles");
        self.started.borrow_mut().fill(0);
        let judge = |run: Run| {
            let hanging = run.requests.iter().position(Option::is_some);
            assert_eq!(hanging, None, "a member hangs in {:?}", run.cases);
            let mut ended = run.parts.iter().zip(&run.outcomes).filter(|(_, end)| end.is_some());
            assert!(ended.all(|(part, _)| part.is_still_sealed()), "late write: {:?}", run.cases);
            run.outcomes
        };
        self.runs.take().into_iter().map(judge).collect()
    }

    pub fn finish_well(&self) {
        let outcomes = self.finish();
        assert!(outcomes.iter().flatten().all(|&end| end == Some(Status::OK)), "{outcomes:?}");
    }
}

impl Run {
    fn end(&mut self, member: usize, status: Status) {
        let size = self.parts.len();
        let (part, case) = (&mut self.parts[member], self.cases[member]);
        assert!(status.is_error() || part.is_right(), "{case:?} is wrong on {member} of {size}");
        part.seal();
        (self.requests[member], self.outcomes[member]) = (None, Some(status));
    }
}

/// Destroyed groups must leave no request and no message behind, and ended workers no memory.
impl Drop for Cluster {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let w = &self.world;
            (0..w.nodes.len()).for_each(|member| self.leave(member));
            self.finish();
            for node in w.living() {
                let object_counts = node.worker().object_counts();
                assert_eq!(
                    (object_counts.requests, object_counts.blocks),
                    (0, 0),
                    "{} leaks",
                    node.index
                );
            }
            w.living().for_each(|node| node.end(w, false));
        }
        World::leave();
    }
}
