//! Tagged messages. A tag holds its message's number, above two bits that receives choose by.

use std::rc::Rc;

use ferrolane_core::{Message, Ref, Report, Started, Status, tag};

use super::endpoints;
use super::memory::any_length;
use super::op::{Kind, Op};
use crate::net::{Machine, Node};
use crate::world::World;

const CLASS_BITS: u32 = 2;

/// A message that a probe has taken out of the queue.
pub struct Probed {
    node: usize,
    message: Ref<Message<Machine>>,
    kind: Kind,
}

pub fn message_of(w: &World, tag: u64) -> Rc<Op> {
    let message = w.model.op((tag >> CLASS_BITS) as usize);
    let is_sent = matches!(message.kind, Kind::TagSend { tag: sent, .. } if sent == tag);
    assert!(is_sent, "nobody sent the tag {tag:#x}");
    message
}

pub fn send(w: &World, node: &Node) {
    let Some(end) = endpoints::pick(w, node) else { return };
    let (class, synchronous) = (w.rng.below(1 << CLASS_BITS) as u64, w.rng.one_in(6));
    let tag_for = |id: usize| (id as u64) << CLASS_BITS | class;
    let kind = |id| Kind::TagSend { tag: tag_for(id), synchronous };
    let op = Op::add(w, node, Some(&end), any_length(w), kind);
    let buffer = op.memory.in_any_shape(&w.rng, true);
    op.start(w, |options| {
        let tag = tag_for(op.id);
        if !synchronous
            && op.tries_fast_path(w)
            && tag::try_send(&end.handle, tag, op.memory.view())
        {
            w.count("fast tag sends");
            return Started::DONE;
        }
        tag::send(end.handle, tag, buffer, synchronous, options)
    });
}

fn any_pattern(w: &World) -> (u64, u64) {
    (w.rng.word(), w.rng.pick(&[0, 0, 1, 2, 3, 3, 7, 12]))
}

pub fn receive(w: &World, node: &Node) {
    let (tag, mask) = any_pattern(w);
    let room = if w.rng.one_in(8) { any_length(w) } else { w.plan.longest_message() };
    post(w, node, tag, mask, room);
}

fn post(w: &World, node: &Node, tag: u64, mask: u64, room: usize) {
    let op = Op::add(w, node, None, room, |id| Kind::TagReceive { tag, mask, rank: 2 * id + 1 });
    let buffer = op.memory.in_any_shape(&w.rng, false);
    op.start(w, |options| {
        if op.tries_fast_path(w)
            && let Some(handle) = tag::try_post(&node.worker(), tag, mask, buffer, options)
        {
            w.count("fast tag receives");
            return Started::Pending(handle);
        }
        tag::receive(&node.worker(), tag, mask, buffer, options)
    });
}

pub fn probe(w: &World, node: &Node) {
    let ((tag, mask), remove) = (any_pattern(w), w.rng.one_in(2));
    let Some(message) = tag::probe(&node.worker(), tag, mask, remove) else { return };
    assert_eq!(message.length(), message_of(w, message.tag()).memory.len());
    assert_eq!((message.tag() ^ tag) & mask, 0, "a probe found a tag that it did not ask for");
    if remove {
        let kind = Kind::TagReceive { tag, mask, rank: 2 * w.model.ops.borrow().len() };
        w.model.probed.borrow_mut().push(Probed { node: node.index, message, kind });
    }
}

pub fn receive_any_probed(w: &World, node: &Node) {
    receive_probed(w, node);
}

fn receive_probed(w: &World, node: &Node) -> bool {
    let probed = w.model.probed.borrow_mut().extract_if(.., |p| p.node == node.index).next();
    let Some(probed) = probed else { return false };
    let op = Op::add(w, node, None, probed.message.length(), |_| probed.kind);
    let buffer = op.memory.in_any_shape(&w.rng, false);
    // SAFETY: a probe removed the message, which is forgotten unless the call is refused.
    if !op.start(w, |options| unsafe {
        tag::receive_probed(&node.worker(), probed.message, buffer, options)
    }) {
        w.model.probed.borrow_mut().push(probed);
    }
    true
}

/// Receives one message that waits, if there is any.
pub fn take_one(w: &World, node: &Node) -> bool {
    let waiting = tag::probe(&node.worker(), 0, 0, false);
    waiting.inspect(|message| post(w, node, 0, 0, message.length())).is_some()
        || receive_probed(w, node)
}

pub fn check_receive(w: &World, receive: &Op, report: Report) {
    let Kind::TagReceive { tag, mask, .. } = receive.kind else { return };
    if receive.is_void.get() {
        return;
    }
    let message = message_of(w, report.tag);
    assert_eq!(message.end().remote, receive.node, "{message:?} went astray");
    assert_eq!((report.tag ^ tag) & mask, 0, "{receive:?} matched {message:?}");
    assert_eq!(report.length, message.memory.len(), "{receive:?} has a wrong length");
    message.arrive(receive.id);
    if report.status == Status::OK {
        w.count("tag messages checked");
        let found = receive.memory.view().get(..report.length);
        assert!(found == Some(message.content()), "{receive:?} got {message:?} damaged");
    }
}

/// A synchronous send succeeds only after a match.
pub fn check_match(w: &World, send: &Op) {
    let Kind::TagSend { tag, .. } = send.kind else { return };
    let has_it = |op: &Rc<Op>| {
        matches!(op.kind, Kind::TagReceive { .. })
            && op.node == send.end().remote
            && op.report_so_far().is_some_and(|report| report.tag == tag)
    };
    if send.has_succeeded() && w.nodes[send.end().remote].is_alive() {
        assert!(w.model.ops.borrow().iter().any(has_it), "{send:?} ended without a match");
    }
}

/// Every message that is owed has arrived, and none has overtaken another of its endpoint.
pub fn check_all(w: &World) {
    let ops = w.model.ops.borrow();
    let mut arrived: Vec<(&Op, u64, usize)> = Vec::new();
    for send in ops.iter() {
        let Kind::TagSend { tag, .. } = send.kind else { continue };
        let receive = send.taken_by.get().map(|id| &ops[id]);
        if send.is_owed(w) {
            let status = receive.and_then(|receive| receive.report.get()).map(|r| r.status);
            let is_whole = matches!(status, Some(Status::OK | Status::MESSAGE_TRUNCATED));
            assert!(is_whole, "{send:?} was lost: {status:?}");
        }
        let Some(Kind::TagReceive { mask, rank, .. }) = receive.map(|op| op.kind) else { continue };
        let overtaken = arrived.iter().find(|&&(earlier, earlier_tag, earlier_rank)| {
            earlier.end().id == send.end().id
                && (earlier_tag ^ tag) & mask == 0
                && earlier_rank > rank
        });
        assert!(overtaken.is_none(), "{send:?} overtook {overtaken:?}");
        arrived.push((send, tag, rank));
    }
}
