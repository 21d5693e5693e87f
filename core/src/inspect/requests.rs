//! What a request of another thread is doing.

use core::cell::Cell;

use super::foreign::{At, Peek, field};
use crate::protocol::atomic::{Atomic, Opcode};
use crate::request::{Envelope, Operation, Request};
use crate::wire::{Offer, Target};
use crate::{Buffer, Platform};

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

const TAG_SEND: Operation = Operation::Message { envelope: Envelope::Tag(0), eager: None };
const POSTED: Operation = Operation::Posted { mask: 0, order: 0 };

/// Foreign bytes must not be taken for an enum. They are compared with these instead.
fn specimens() -> [Operation; 23] {
    let (target, offer) = (Target::default(), Offer::default());
    let atomic = Atomic { opcode: Opcode::Add, wide: false, operand: 0, replacement: 0 };
    [
        TAG_SEND,
        POSTED,
        Operation::Waiting,
        Operation::Group { members: 0 },
        Operation::Continuing,
        Operation::Offered,
        Operation::Transferring { receive: 0, in_order: false, attempt: 0 },
        Operation::Streaming,
        Operation::Sharing,
        Operation::Expecting,
        Operation::Put(target),
        Operation::Get(target),
        Operation::Atomic(target, atomic),
        Operation::Flush,
        Operation::Flushing { frames: 0 },
        Operation::Leaving,
        Operation::Lingering,
        Operation::Fetching,
        Operation::Assisted { offer, failed: false },
        Operation::Pulling { send: 0 },
        Operation::Receiving { send: 0, attempt: 0 },
        Operation::Concluding { send: 0 },
        Operation::StreamReceive { element: 0, wait_all: false },
    ]
}

/// Where `part` of a specimen lies in the operation at `at`.
fn alike<T>(at: At<Cell<Operation>>, specimen: &Operation, part: &T) -> At<T> {
    at.offset(At::of(part).0 - At::of(specimen).0)
}

pub(super) fn view<P: Platform>(request: At<Request<P>>, memory: &impl Peek) -> RequestView {
    let at = field!(request, Request<P>, operation);
    let buffer: At<Buffer> = field!(request, Request<P>, buffer).offset(0);
    let tag = field!(request, Request<P>, tag).get(memory);
    let mut view = RequestView {
        operation: "other operation",
        tag: (tag != 0).then_some(tag),
        mask: None,
        length: field!(buffer, Buffer, length).get(memory),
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
