//! Endpoints: how they pair, when they may fail, and what a close promises.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use ferrolane_core::endpoint::{self, ErrorMode, Remote};
use ferrolane_core::{Endpoint, Options, Ref, Status};

use super::op::{Kind, Op};
use super::rma::Window;
use super::{reenter, stream};
use crate::net::{Event, Machine, Node};
use crate::world::{World, trace};

const BY_LISTENER: u64 = 1 << 63;
const MOST: usize = 24;

pub struct End {
    pub id: usize,
    pub node: usize,
    pub remote: usize,
    /// Whether the program asked for failover on this side.
    pub failover: Cell<bool>,
    pub channel: u64,
    pub handle: Ref<Endpoint<Machine>>,
    pub window: Window,
    pub stream: stream::Reading,
    /// The last of its active messages that was handled.
    pub last_handled: Cell<Option<usize>>,
    /// How many operations had been started when the program made or adopted it.
    pub opened_before: Cell<Option<usize>>,
    /// The number of its close, and whether that is forced.
    pub close: Cell<Option<(usize, bool)>>,
    /// Whether a graceful close has ended.
    pub has_drained: Cell<bool>,
    handles_errors: Cell<bool>,
    was_turned_away: Cell<bool>,
    pub has_failed: Cell<bool>,
}

impl fmt::Debug for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let End { id, node, remote, failover, channel, .. } = self;
        write!(f, "end {id} ({node} to {remote}, channel {channel:x}, failover {})", failover.get())
    }
}

impl End {
    /// The record of an endpoint that the program is handed.
    pub fn of(w: &World, handle: Ref<Endpoint<Machine>>, remote: usize) -> Rc<End> {
        let mut ends = w.model.ends.borrow_mut();
        if let Some(id) = handle.data.get() {
            return ends[id].clone();
        }
        let node = handle.worker().platform.index;
        handle.data.set(Some(ends.len()));
        let end = Rc::new(End {
            id: ends.len(),
            node,
            remote,
            failover: Cell::new(false),
            channel: handle.channel(),
            handle,
            window: Window::default(),
            stream: stream::Reading::default(),
            last_handled: Cell::new(None),
            opened_before: Cell::new(None),
            close: Cell::new(None),
            has_drained: Cell::new(false),
            handles_errors: Cell::new(false),
            was_turned_away: Cell::new(false),
            has_failed: Cell::new(false),
        });
        trace!(w, "new {end:?}");
        ends.push(end.clone());
        end
    }

    pub fn is_open(&self) -> bool {
        self.close.get().is_none()
    }

    pub fn was_forced(&self) -> bool {
        self.close.get().is_some_and(|(_, force)| force)
    }

    pub fn is_by_listener(&self) -> bool {
        self.channel & BY_LISTENER != 0
    }

    pub fn shares_channel(&self, other: &End) -> bool {
        let key = |end: &End| (end.node, end.remote, end.channel);
        key(self) == key(other)
    }

    pub fn pairs_with(&self, other: &End) -> bool {
        let channel = self.channel ^ u64::from(self.is_by_listener());
        (other.node, other.remote, other.channel) == (self.remote, self.node, channel)
    }

    /// Whether its session may have ended, and another may have begun.
    pub fn is_troubled(&self, w: &World) -> bool {
        w.model.is_excused(self.node, self.remote) || !w.nodes[self.remote].is_alive()
    }

    pub fn may_fail(&self, w: &World) -> bool {
        let resets = |other: &Rc<End>| {
            self.pairs_with(other)
                && (other.is_by_listener() && !other.is_open()
                    || other.was_forced() && other.handles_errors.get())
        };
        self.is_troubled(w)
            || self.was_turned_away.get()
            || w.model.ends.borrow().iter().any(resets)
    }

    pub fn close(self: &Rc<End>, w: &World, force: bool) {
        let op = Op::add(w, &w.nodes[self.node], Some(self), 0, |_| Kind::Close { force });
        self.close.set(Some((op.id, force)));
        if !op.start(w, |options| endpoint::close(self.handle, force, options)) {
            self.close.set(None);
        }
    }
}

/// An endpoint that the program may use.
pub fn pick(w: &World, node: &Node) -> Option<Rc<End>> {
    let usable = |end: &Rc<End>| {
        end.node == node.index && end.is_open() && (!end.has_failed.get() || w.rng.one_in(4))
    };
    w.rng.find(&w.model.ends.borrow(), usable)
}

fn any_mode(w: &World) -> ErrorMode {
    let failover = w.rng.below(4) < w.plan.failover_share;
    ErrorMode { failover, handles_errors: failover || w.rng.one_in(2) }
}

fn other_node(w: &World, node: &Node) -> usize {
    (node.index + 1 + w.rng.below(w.plan.nodes - 1)) % w.plan.nodes
}

fn open(w: &World, handle: Ref<Endpoint<Machine>>, remote: usize, mode: ErrorMode) -> Rc<End> {
    let end = End::of(w, handle, remote);
    assert!(end.is_open() && end.opened_before.get().is_none(), "{end:?} was handed out again");
    end.opened_before.set(Some(w.model.ops.borrow().len()));
    end.handles_errors.set(mode.handles_errors);
    end.failover.set(mode.failover);
    // One that a handler has seen fail tells its new owner again.
    end.has_failed.set(false);
    end
}

pub fn connect(w: &World, node: &Node) {
    if w.model.ends.borrow().len() >= MOST {
        return;
    }
    let remote = if w.rng.one_in(10) { node.index } else { other_node(w, node) };
    let mode = any_mode(w);
    let address = Remote { id: w.nodes[remote].id, route: &remote };
    match endpoint::connect(&node.worker(), &address, mode) {
        Ok(handle) => _ = open(w, handle, remote, mode),
        Err(status) => assert!(status == Status::NO_MEMORY && node.heap.is_dry.get()),
    }
}

/// A step of a client's request to a listener.
pub enum Listening {
    Request(Rc<End>),
    Answer(Rc<End>, Status),
}

fn post(w: &World, to: usize, listening: Listening) {
    w.nodes[to].post(w.now.get() + w.rng.pick(&[1, 4, 40]), Event::Listener(listening));
}

pub fn call_listener(w: &World, node: &Node) {
    let (server, mode) = (other_node(w, node), any_mode(w));
    if let Ok(handle) = endpoint::request(&node.worker(), mode) {
        let request = Listening::Request(open(w, handle, server, mode));
        if w.nodes[server].is_alive() { post(w, server, request) } else { turn_away(w, request) }
    }
}

pub fn turn_away(w: &World, listening: Listening) {
    if let Listening::Request(client) = listening {
        client.was_turned_away.set(true);
        post(w, client.node, Listening::Answer(client, Status::REJECTED));
    }
}

pub fn on_listening(w: &World, node: &Node, listening: Listening) {
    match listening {
        Listening::Request(client) => {
            let failover = client.failover.get() || any_mode(w).failover;
            let mode = ErrorMode { handles_errors: true, failover };
            let address = Remote { id: w.nodes[client.node].id, route: &client.node };
            let accept = || endpoint::accept(&node.worker(), &address, client.channel, mode).ok();
            match (!w.rng.one_in(8)).then(accept).flatten() {
                Some(handle) => {
                    w.count("listener pairs");
                    open(w, handle, client.node, mode);
                    post(w, client.node, Listening::Answer(client, Status::OK));
                }
                None => turn_away(w, Listening::Request(client)),
            }
        }
        Listening::Answer(client, Status::OK) => {
            let address = Remote { id: w.nodes[client.remote].id, route: &client.remote };
            if endpoint::accepted(&node.worker(), &address, client.channel, client.failover.get())
                .is_err()
            {
                post(w, node.index, Listening::Answer(client, Status::OK));
            }
        }
        Listening::Answer(client, status) => {
            endpoint::refused(&node.worker(), client.channel, status)
        }
    }
}

/// Makes and closes endpoints to `remote`, which discards the streams that waited for them.
pub fn discard_early_streams(w: &World, node: &Node, remote: usize) {
    let address = Remote { id: w.nodes[remote].id, route: &remote };
    let mode = ErrorMode { handles_errors: false, failover: false };
    for _ in 0..2 * MOST {
        let handle = endpoint::connect(&node.worker(), &address, mode).expect("there is memory");
        endpoint::close(handle, true, &Options::DETACHED);
    }
}

pub fn close_any(w: &World, node: &Node) {
    pick(w, node).inspect(|end| end.close(w, w.rng.one_in(2)));
}

/// Returns whether any send still waits for its match, which only a graceful close allows.
fn check_pending(w: &World, end: &End, allows_offers: bool) -> bool {
    let is_its = |op: &&Rc<Op>| op.end.as_ref().is_some_and(|its| its.id == end.id);
    let ops = w.model.ops.borrow();
    let pending = || ops.iter().filter(is_its).filter(|op| op.is_outstanding());
    let is_send = |op: &Op| matches!(op.kind, Kind::TagSend { .. } | Kind::AmSend { .. });
    let stray = pending().find(|op| !(allows_offers && is_send(op) && op.has_offered()));
    assert!(stray.is_none(), "{stray:?} outlasts its endpoint");
    pending().inspect(|op| op.outlasts_close.set(true)).count() > 0
}

pub fn check_close(w: &World, close: &Op, force: bool) {
    let end = close.end();
    if close.is_void.get() {
        return;
    }
    if check_pending(w, end, !force) {
        w.count("closes that left sends behind");
    }
    if !force && close.has_succeeded() && !end.may_fail(w) {
        end.has_drained.set(true);
        end.window.check_applied(w, close);
    }
}

pub fn on_failure(w: &World, handle: Ref<Endpoint<Machine>>, status: Status) {
    let Some(id) = handle.data.get() else {
        panic!("an endpoint that the program never saw has failed: {status}");
    };
    let end = w.model.ends.borrow()[id].clone();
    trace!(w, "{end:?} has failed: {status}");
    w.count("error callbacks");
    assert!(!end.has_failed.replace(true), "{end:?} failed twice");
    assert!(end.is_open(), "{end:?} failed after its close");
    assert!(status.is_error() && end.may_fail(w), "{end:?} failed for no reason: {status}");
    check_pending(w, &end, false);
    if w.rng.one_in(2) {
        end.close(w, w.rng.one_in(2));
    }
    reenter(w, &w.nodes[end.node]);
}
