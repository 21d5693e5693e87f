//! What a request of another thread is doing.

use core::cell::Cell;

use super::rma::atomic::{Atomic, Opcode};
use super::rndv::{Receiver, Sender};
use super::{Envelope, Operation, Platform, Protocol, Request};
use crate::Buffer;
use crate::base::peek::{At, Peek, field};
use crate::wire::Target;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RequestView {
    pub operation: &'static str,
    pub tag: Option<u64>,
    /// Only a posted receive has one.
    pub mask: Option<u64>,
    pub length: usize,
    /// The bytes that have been sent or received.
    pub done: usize,
}

const TAG_SEND: Operation =
    Operation::Message { envelope: Envelope::Tag(0), protocol: Protocol::Auto };
const POSTED: Operation = Operation::Posted { mask: 0, order: 0 };

/// Foreign bytes must not be taken for an enum. They are compared with these instead.
fn specimens() -> [Operation; 19] {
    let target = Target::default();
    let atomic = Atomic { opcode: Opcode::Add, wide: false, operand: 0, replacement: 0 };
    [
        TAG_SEND,
        POSTED,
        Operation::Waiting,
        Operation::Compound { members: 0 },
        Operation::Fragmenting,
        Operation::RndvSend(Sender::RtsSent),
        Operation::Streaming,
        Operation::GroupSend { digest: 0 },
        Operation::GroupReceive,
        Operation::Put(target),
        Operation::Get(target),
        Operation::Atomic(target, atomic),
        Operation::Flush,
        Operation::Flushing { frames: 0 },
        Operation::InLink,
        Operation::PutPending,
        Operation::Fetching,
        Operation::RndvRecv(Receiver::RtrQueued { send: 0 }),
        Operation::StreamReceive { element: 0, wait_all: false },
    ]
}

/// Where `part` of a specimen lies in the operation at `at`.
fn alike<T>(at: At<Cell<Operation>>, specimen: &Operation, part: &T) -> At<T> {
    at.offset(At::of(part).0 - At::of(specimen).0)
}

pub(crate) fn view<P: Platform>(request: At<Request<P>>, memory: &impl Peek) -> RequestView {
    let at = field!(request, Request<P>, operation);
    let buffer: At<Buffer> = field!(request, Request<P>, buffer).offset(0);
    let tag = field!(request, Request<P>, tag).get(memory);
    let mut view = RequestView {
        operation: "other operation",
        tag: (tag != 0).then_some(tag),
        mask: None,
        length: Buffer::inspect_length(buffer, memory),
        done: field!(request, Request<P>, offset).get(memory),
    };
    let (specimens, code) = (specimens(), at.first_byte(memory));
    let Some(specimen) = specimens.iter().find(|known| discriminant(*known) == code) else {
        return view;
    };
    view.operation = specimen.name();
    match specimen {
        Operation::Posted { mask, .. } => {
            (view.tag, view.mask) = (Some(tag), Some(alike(at, specimen, mask).get(memory)));
        }
        Operation::Message { envelope: envelope @ Envelope::Tag(tag), .. } => {
            if alike(at, specimen, envelope).first_byte(memory) == discriminant(envelope) {
                view.tag = Some(alike(at, specimen, tag).get(memory));
            } else {
                view.operation = "active message send";
            }
        }
        _ => {}
    }
    view
}

/// An enum that is `repr(u8)`.
trait Numbered {}
impl Numbered for Operation {}
impl Numbered for Envelope {}

#[allow(unsafe_code)]
fn discriminant<T: Numbered>(value: &T) -> u8 {
    // SAFETY: such an enum starts with its discriminant.
    unsafe { core::ptr::from_ref(value).cast::<u8>().read() }
}
