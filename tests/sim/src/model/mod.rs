//! The programs on the workers, and a plain record of what each may expect.

pub mod am;
pub mod endpoints;
mod memory;
pub mod op;
pub mod rma;
pub mod stream;
pub mod tag;

use std::cell::RefCell;
use std::rc::Rc;

use self::endpoints::End;
use self::op::Op;
use crate::net::Node;
use crate::world::World;

const DEEPEST: u32 = 4;

#[derive(Default)]
pub struct Model {
    pub ends: RefCell<Vec<Rc<End>>>,
    /// In the order in which they were started.
    pub ops: RefCell<Vec<Rc<Op>>>,
    pub kept: RefCell<Vec<am::Kept>>,
    pub probed: RefCell<Vec<tag::Probed>>,
    /// The sessions that met a fault which they need not survive.
    excused: RefCell<Vec<(usize, usize)>>,
}

impl Model {
    pub fn excuse(&self, a: usize, b: usize) {
        if !self.is_excused(a, b) {
            self.excused.borrow_mut().push((a.min(b), a.max(b)));
        }
    }

    pub fn is_excused(&self, a: usize, b: usize) -> bool {
        self.excused.borrow().contains(&(a.min(b), a.max(b)))
    }

    pub fn op(&self, id: usize) -> Rc<Op> {
        self.ops.borrow().get(id).cloned().expect("something arrived that nobody sent")
    }

    pub fn all_ends(&self) -> Vec<Rc<End>> {
        self.ends.borrow().clone()
    }

    pub fn all_ops(&self) -> Vec<Rc<Op>> {
        self.ops.borrow().clone()
    }
}

type Action = fn(&World, &Node);

const ACTIONS: [(usize, Action); 16] = [
    (2, endpoints::connect),
    (1, endpoints::call_listener),
    (1, endpoints::close_any),
    (12, tag::send),
    (7, tag::receive),
    (2, tag::probe),
    (2, tag::receive_any_probed),
    (3, op::cancel_any),
    (7, am::send),
    (3, am::use_any_kept),
    (5, stream::send),
    (4, stream::receive),
    (10, rma::access),
    (3, rma::flush),
    (1, rma::flush_worker),
    (1, rma::unmap),
];

/// Has the program on `node` make one call.
pub fn act(w: &World, node: &Node) {
    if endpoints::pick(w, node).is_none() {
        return node.call(|| endpoints::connect(w, node));
    }
    let chosen = || ACTIONS.iter().enumerate().filter(|(bit, _)| w.plan.actions >> bit & 1 == 1);
    let mut lot = w.rng.below(chosen().map(|(_, (weight, _))| weight).sum::<usize>().max(1));
    for (_, &(weight, action)) in chosen() {
        if lot < weight {
            return node.call(|| action(w, node));
        }
        lot -= weight;
    }
}

/// What a program may do inside a completion, a handler or an error callback.
fn reenter(w: &World, node: &Node) {
    if w.is_healing.get() || node.depth.get() >= DEEPEST {
        return;
    }
    match w.rng.below(8) {
        0 | 1 => act(w, node),
        2 => {
            w.count("nested progress calls");
            node.call(|| node.worker().progress());
        }
        _ => {}
    }
}

/// What a program may do inside a datatype's callback.
fn reenter_from_datatype(w: &World, node: &Node) {
    if w.is_healing.get() || node.depth.get() >= DEEPEST {
        return;
    }
    let depth = node.datatype_depth.replace(node.datatype_depth.get() + 1);
    node.call(|| match w.rng.below(60) {
        0..4 => tag::send(w, node),
        4 => endpoints::close_any(w, node),
        5 => op::cancel_any(w, node),
        6 => assert_eq!(node.worker().progress(), 0, "progress ran inside a datatype"),
        7 | 8 => stream::receive(w, node),
        9 => tag::receive(w, node),
        _ => {}
    });
    node.datatype_depth.set(depth);
}
