//! Active messages, in every custody. A header starts with its message's number.

use ferrolane_core::am::{self, DataOwnership, Delivery, Handler, Outgoing};
use ferrolane_core::{Message, Ref, Report, Started, Status};

use super::endpoints::{self, End};
use super::memory::{any_length, content};
use super::op::{Kind, Op};
use super::reenter;
use crate::net::{Machine, Node};
use crate::world::{World, trace, world};

const BORROWER: u16 = 0;
const KEEPER: u16 = 1;

pub struct Kept {
    node: usize,
    send: usize,
    message: Ref<Message<Machine>>,
}

pub fn set_handlers(node: &Node) {
    for id in [BORROWER, KEEPER] {
        let handler = Handler {
            run: on_message,
            target: std::ptr::null(),
            argument: std::ptr::without_provenance_mut(node.index),
            keeps_data: id == KEEPER,
            takes_rndv: true,
        };
        // SAFETY: the handler needs only the world, which outlives the worker.
        unsafe { am::set_handler(&node.worker(), id, Some(handler)) }.expect("there is memory");
    }
}

fn header_of(id: usize) -> Vec<u8> {
    [&(id as u32).to_le_bytes(), content(id + 1, id % 20)].concat()
}

pub fn send(w: &World, node: &Node) {
    let Some(end) = endpoints::pick(w, node) else { return };
    let (wants_reply, copy_header) = (w.rng.one_in(3), w.rng.one_in(2));
    let op = Op::add(w, node, Some(&end), any_length(w), |_| Kind::AmSend { wants_reply });
    op.bytes.replace(header_of(op.id));
    let (header, buffer) = (op.bytes.borrow(), op.memory.in_any_shape(&w.rng, true));
    let (id, protocol) = (
        w.rng.pick(&[BORROWER, KEEPER]),
        w.rng.pick(&[am::Protocol::Auto, am::Protocol::Eager, am::Protocol::Rndv]),
    );
    let message = Outgoing { id, header: &header, wants_reply, protocol, copy_header };
    op.start(w, |options| {
        if op.tries_fast_path(w) && am::try_send(&end.handle, &message, op.memory.view()) {
            w.count("fast active messages");
            return Started::DONE;
        }
        // SAFETY: the header stays with the operation, unless it is copied.
        unsafe { am::send(end.handle, &message, buffer, options) }
    });
    drop(header);
    if copy_header {
        op.bytes.borrow_mut().fill(0xff);
    }
}

fn check_data(send: &Op, delivery: &Delivery<'_, Machine>) {
    let mut header = vec![0; delivery.header.len()];
    delivery.header.copy_to(&mut header);
    assert_eq!(header, header_of(send.id), "{send:?} has a wrong header");
    assert_eq!(delivery.length, send.memory.len(), "{send:?} has a wrong length");
    if delivery.ownership != DataOwnership::Remote {
        // SAFETY: the data is there while the handler runs.
        let data = unsafe { std::slice::from_raw_parts(delivery.data.as_ptr(), delivery.length) };
        assert!(data == send.content(), "{send:?} is damaged");
    }
}

unsafe fn on_message(handler: &Handler<Machine>, delivery: &Delivery<'_, Machine>) -> Status {
    let w = &*world();
    let node = &w.nodes[handler.argument.addr()];
    let number = delivery.header.first_chunk().expect("a header has a number");
    let send = w.model.op(u32::from_le_bytes(number) as usize);
    trace!(w, "handling {send:?}");
    w.count("active messages checked");
    let origin = send.end();
    assert_eq!(origin.remote, node.index, "{send:?} went astray");
    assert_eq!(send.kind, Kind::AmSend { wants_reply: delivery.reply.is_some() });
    send.arrive(send.id);
    assert!(origin.last_handled.replace(Some(send.id)) < Some(send.id), "{send:?} came late");
    if let Some(reply) = delivery.reply {
        let reply = End::of(w, reply, origin.node);
        assert!(reply.pairs_with(origin), "{send:?} is answered through {reply:?}");
    }
    if delivery.ownership != DataOwnership::Remote {
        assert_eq!(delivery.data.addr().get() % node.worker().settings.am_alignment, 0);
    }
    assert!(!handler.keeps_data || delivery.ownership != DataOwnership::Borrowed);
    reenter(w, node);
    check_data(&send, delivery);
    if delivery.ownership == DataOwnership::Borrowed || w.rng.one_in(5) {
        return Status::OK;
    }
    // SAFETY: the data is not merely lent.
    let message = unsafe { Message::from_data(delivery.data) };
    let kept = Kept { node: node.index, send: send.id, message };
    if w.rng.one_in(2) {
        use_up(w, node, kept)
    } else {
        w.model.kept.borrow_mut().push(kept)
    }
    Status::IN_PROGRESS
}

fn use_up(w: &World, node: &Node, kept: Kept) {
    if w.rng.one_in(4) {
        // SAFETY: a handler kept the message, and this was its only handle.
        return unsafe { am::release(&node.worker(), kept.message) };
    }
    let room = if w.rng.one_in(8) { any_length(w) } else { kept.message.length() };
    let op = Op::add(w, node, None, room, |_| Kind::AmReceive { message: kept.send });
    let buffer = op.memory.in_any_shape(&w.rng, false);
    // SAFETY: a handler kept the message, which is forgotten unless the call is refused.
    if !op.start(w, |options| unsafe { am::receive(&node.worker(), kept.message, buffer, options) })
    {
        w.model.kept.borrow_mut().push(kept);
    }
}

pub fn use_any_kept(w: &World, node: &Node) {
    take_one(w, node);
}

/// Receives or releases one message that was kept, if there is any.
pub fn take_one(w: &World, node: &Node) -> bool {
    let kept = w.model.kept.borrow_mut().extract_if(.., |kept| kept.node == node.index).next();
    kept.map(|kept| use_up(w, node, kept)).is_some()
}

pub fn check_receive(w: &World, receive: &Op, message: usize, report: Report) {
    let send = w.model.op(message);
    if report.status == Status::OK {
        let found = receive.memory.view().get(..report.length);
        assert!(found == Some(send.content()), "{receive:?} got {send:?} damaged");
    }
}

pub fn check_all(w: &World) {
    for send in w.model.ops.borrow().iter() {
        let Kind::AmSend { wants_reply } = send.kind else { continue };
        // A message that needs an endpoint is dropped once its listener's connection has ended.
        let is_dropped = wants_reply && send.end().is_by_listener() && send.end().may_fail(w);
        assert!(
            send.taken_by.get().is_some() || !send.is_owed(w) || is_dropped,
            "{send:?} was lost"
        );
    }
}
