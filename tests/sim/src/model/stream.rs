//! Streams: what an endpoint reads is the start of what its other half wrote.

use std::cell::RefCell;
use std::rc::Rc;

use ferrolane_core::{Message, Report, Started, Status, stream};

use super::endpoints::{self, End};
use super::memory::any_length;
use super::op::{Kind, Op};
use crate::net::Node;
use crate::world::World;

/// The reads of an endpoint, in the order in which they were started.
#[derive(Default)]
pub struct Reading(RefCell<Vec<Read>>);

enum Read {
    Receive(usize),
    Taken(Vec<u8>),
}

/// An endpoint that follows another of its channel starts in the middle of a stream.
fn has_own_stream(w: &World, end: &End) -> bool {
    let is_first = !w.model.ends.borrow()[..end.id].iter().any(|other| other.shares_channel(end));
    is_first && end.opened_before.get().is_some()
}

fn pick(w: &World, node: &Node) -> Option<Rc<End>> {
    endpoints::pick(w, node).filter(|end| has_own_stream(w, end))
}

pub fn send(w: &World, node: &Node) {
    let Some(end) = pick(w, node) else { return };
    let op = Op::add(w, node, Some(&end), any_length(w), |_| Kind::StreamSend);
    let buffer = op.memory.in_any_shape(&w.rng, true);
    op.start(w, |options| {
        if op.tries_fast_path(w) && stream::try_send(&end.handle, op.memory.view()) {
            w.count("fast stream sends");
            return Started::DONE;
        }
        stream::send(end.handle, buffer, options)
    });
}

pub fn receive(w: &World, node: &Node) {
    if let Some(handle) = w.rng.one_in(4).then(|| stream::poll(&node.worker())).flatten() {
        let end = w.model.ends.borrow()[handle.data.get().expect("the program has it")].clone();
        assert!(end.is_open(), "{end:?} is readable after its close");
        let may_be_busy = node.datatype_depth.get() > 0;
        assert!(
            !has_own_stream(w, &end) || take(w, &end) || may_be_busy,
            "{end:?} is readable without data"
        );
        return;
    }
    let Some(end) = pick(w, node) else { return };
    let (element, wait_all) = (w.rng.pick(&[1, 1, 4, 7]), w.rng.one_in(3));
    let room = (any_length(w) / element + 1) * element;
    let op = Op::add(w, node, Some(&end), room, |_| Kind::StreamReceive { element, wait_all });
    end.stream.0.borrow_mut().push(Read::Receive(op.id));
    let buffer = op.memory.in_any_shape(&w.rng, false);
    op.start(w, |options| {
        if element == 1
            && op.tries_fast_path(w)
            && let Some(handle) = stream::try_post(end.handle, buffer, wait_all, options)
        {
            w.count("fast stream receives");
            return Started::Pending(handle);
        }
        stream::receive(end.handle, buffer, element, wait_all, options)
    });
}

fn take(w: &World, end: &End) -> bool {
    let Ok(Some(data)) = stream::take_data(end.handle) else { return false };
    // SAFETY: the data is ours until it is released.
    unsafe {
        end.stream.0.borrow_mut().push(Read::Taken(data.as_ref().to_vec()));
        stream::release(&w.nodes[end.node].worker(), Message::from_data(data.cast()));
    }
    true
}

/// Reads the data that waits on one endpoint, if any does.
pub fn take_one(w: &World, node: &Node) -> bool {
    let is_read =
        |end: &&Rc<End>| end.node == node.index && end.is_open() && has_own_stream(w, end);
    w.model.all_ends().iter().filter(is_read).any(|end| take(w, end))
}

pub fn check_receive(receive: &Op, report: Report) {
    let Kind::StreamReceive { element, wait_all } = receive.kind else { return };
    if report.status == Status::OK {
        let least = if wait_all { receive.memory.len() } else { element };
        let is_whole = report.length >= least && report.length.is_multiple_of(element);
        assert!(is_whole, "{receive:?} ended with {} bytes", report.length);
    }
    if !receive.is_void.get() {
        receive.bytes.replace(receive.memory.view()[..report.length].to_vec());
    }
}

fn read_by(w: &World, end: &End) -> Vec<u8> {
    let mut bytes = Vec::new();
    for read in end.stream.0.borrow().iter() {
        match read {
            Read::Taken(data) => bytes.extend(data),
            Read::Receive(id) => {
                let op = w.model.op(*id);
                match op.report_so_far().filter(|_| op.is_pending(w)) {
                    Some(report) => bytes.extend(&op.memory.view()[..report.length]),
                    None => bytes.extend(op.bytes.borrow().iter()),
                }
            }
        }
    }
    bytes
}

/// All that an endpoint wrote, and how much of that is owed to its reader.
fn written_by(w: &World, end: &End) -> (Vec<u8>, usize) {
    let (mut bytes, mut owed) = (Vec::new(), 0);
    for op in w.model.ops.borrow().iter() {
        if op.kind == Kind::StreamSend && op.end().id == end.id && !op.is_void.get() {
            bytes.extend(op.content());
            owed = if op.is_owed(w) && !op.content().is_empty() { bytes.len() } else { owed };
        }
    }
    (bytes, owed)
}

pub fn check_all(w: &World) {
    let ends = w.model.all_ends();
    for end in ends.iter().filter(|end| w.nodes[end.node].is_alive() && has_own_stream(w, end)) {
        let read = read_by(w, end);
        let writers = || ends.iter().filter(|other| end.pairs_with(other));
        let is_source = |writer: &Rc<End>| written_by(w, writer).0.starts_with(&read);
        assert!(read.is_empty() || writers().any(is_source), "{end:?} read what nobody wrote");
        if !read.is_empty() {
            w.count("streams checked");
        }
        if let Some(writer) = writers().next()
            && end.is_open()
            && !end.is_troubled(w)
        {
            assert!(read.len() >= written_by(w, writer).1, "{end:?} misses some of its stream");
        }
    }
}
