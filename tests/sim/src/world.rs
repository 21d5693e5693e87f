//! All the state of one seed. Callbacks reach it through the thread, as C's reach globals.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ferrolane_core::Millis;

use crate::model::Model;
use crate::net::{Network, Node};
use crate::{Rng, Tally};

/// What a seed decides before it starts. Each fault is left out of many seeds, because every one
/// excuses some errors, and so hides others.
#[derive(Debug)]
pub struct Plan {
    pub nodes: usize,
    pub steps: usize,
    /// Multiplies every size.
    pub scale: usize,
    /// Whether machines that are not neighbours have RDMA links.
    pub rdma: bool,
    pub cuts: bool,
    pub outages: bool,
    /// Whether the programs now and then spend a while without calling the library.
    pub pauses: bool,
    pub deaths: bool,
    pub droughts: bool,
    /// Of four endpoints, how many ask for failover.
    pub failover_share: usize,
    /// Which kinds of action are taken, one bit for each.
    pub actions: u64,
}

impl Plan {
    /// The scale at which messages fill a replay buffer, or have several chunks to copy.
    pub const LARGE: usize = 128;
    /// The scale at which RDMA transfers are striped over several ports.
    pub const HUGE: usize = 1280;

    fn draw(rng: &Rng) -> Plan {
        let (nodes, steps, scale) = match rng.below(800) {
            0 => (2, 150, Plan::HUGE),
            1..20 => (2, 500, Plan::LARGE),
            _ => (rng.pick(&[2, 2, 3, 4]), rng.pick(&[40, 150, 400]), 1),
        };
        Plan {
            nodes,
            steps,
            scale,
            rdma: scale == Plan::HUGE || !rng.one_in(3),
            cuts: rng.one_in(2),
            outages: rng.one_in(10),
            pauses: rng.one_in(3),
            deaths: rng.one_in(4),
            droughts: rng.one_in(4),
            failover_share: rng.pick(&[0, 0, 2, 4, 4]),
            actions: if scale == Plan::HUGE || rng.one_in(3) {
                u64::MAX
            } else {
                rng.word() | rng.word()
            },
        }
    }

    /// A number of paths or stripes. Huge seeds are slow, so none is spent on a single one.
    pub fn parallelism(&self, rng: &Rng) -> usize {
        if self.scale == Plan::HUGE { 2 + rng.below(2) } else { 1 + rng.below(3) }
    }

    pub fn longest_message(&self) -> usize {
        600 * self.scale
    }
}

pub struct World {
    pub rng: Rng,
    pub plan: Plan,
    pub now: Cell<Millis>,
    pub nodes: Vec<Node>,
    pub network: Network,
    pub model: Model,
    /// Whether the programs have stopped starting things of their own accord.
    pub is_healing: Cell<bool>,
    pub is_traced: bool,
    pub tally: RefCell<Tally>,
}

thread_local!(static CURRENT: RefCell<Option<Rc<World>>> = const { RefCell::new(None) });

pub fn world() -> Rc<World> {
    CURRENT.with_borrow(|current| current.clone().expect("a seed is running"))
}

impl World {
    pub fn enter(seed: u64, is_traced: bool) -> Rc<World> {
        let rng = Rng::new(seed);
        World::build(Plan::draw(&rng), rng, is_traced)
    }

    /// For a test that brings its own programs and faults.
    pub fn enter_with_nodes(seed: u64, nodes: usize) -> Rc<World> {
        let rng = Rng::new(seed);
        let plan = Plan { nodes, scale: 1, ..Plan::draw(&rng) };
        World::build(plan, rng, std::env::var_os("SIM_TRACE").is_some())
    }

    fn build(plan: Plan, rng: Rng, is_traced: bool) -> Rc<World> {
        let world = Rc::new(World {
            nodes: (0..plan.nodes).map(|index| Node::new(index, &rng)).collect(),
            network: Network::new(&plan, &rng),
            model: Model::default(),
            now: Cell::new(0),
            is_healing: Cell::new(false),
            is_traced,
            tally: RefCell::default(),
            rng,
            plan,
        });
        CURRENT.set(Some(world.clone()));
        world
    }

    /// After a failure the workers may be in any state, so they are not dropped.
    pub fn leave() {
        let world = CURRENT.take();
        if std::thread::panicking() {
            std::mem::forget(world);
        }
    }

    pub fn count(&self, what: &'static str) {
        self.tally.borrow_mut().add(what, 1);
    }

    pub fn living(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_alive())
    }
}

macro_rules! trace {
    ($world:expr, $($text:tt)*) => {
        if $world.is_traced {
            eprintln!("{:>6} {}", $world.now.get(), format_args!($($text)*));
        }
    };
}
pub(crate) use trace;
