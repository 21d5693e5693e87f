//! Reads the state of a request from another thread, for `worker::inspect`.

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

/// One operation of each kind. Bytes from a racing read may be no valid `Operation`, so their
/// discriminant is compared with these.
fn samples() -> [Operation; 19] {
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

/// The address that `part` of a sample has in the operation at `at`.
fn part_at<T>(at: At<Cell<Operation>>, sample: &Operation, part: &T) -> At<T> {
    at.offset(At::of(part).0 - At::of(sample).0)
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
    let (samples, code) = (samples(), at.first_byte(memory));
    let Some(sample) = samples.iter().find(|known| discriminant(*known) == code) else {
        return view;
    };
    view.operation = sample.name();
    match sample {
        Operation::Posted { mask, .. } => {
            (view.tag, view.mask) = (Some(tag), Some(part_at(at, sample, mask).get(memory)));
        }
        Operation::Message { envelope: envelope @ Envelope::Tag(tag), .. } => {
            if part_at(at, sample, envelope).first_byte(memory) == discriminant(envelope) {
                view.tag = Some(part_at(at, sample, tag).get(memory));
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
    // SAFETY: `Operation` and `Envelope` are `repr(u8)`, so their first byte is the discriminant.
    unsafe { core::ptr::from_ref(value).cast::<u8>().read() }
}
