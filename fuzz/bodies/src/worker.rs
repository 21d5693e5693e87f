//! A whole worker, between a correct program and a peer that sends anything.
//!
//! The links never touch an address that the peer names. Only the region table may let one through.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use ferrolane_core::am::{self, DataOwnership, Delivery, Handler, Outgoing};
use ferrolane_core::atomic::{self, Atomic, Opcode};
use ferrolane_core::regions::Rights;
use ferrolane_core::wire::{PackedKey, Target};
use ferrolane_core::{
    Buffer, Endpoint, Message, Options, Platform, Ref, RemoteKey, Request, Segment, Started,
    Status, Worker, cancel, endpoint, flush, rma, stream, tag,
};
use ferrolane_sim::Heap;
use ferrolane_sim::solo::{Solo, Tap, encode};

use crate::input::{FRAME_CODES, Input};

const REGION: usize = 128;
const GUARD: usize = 64;
const UNTOUCHED: u8 = 0xc3;

/// The program's memory. Every buffer is a chunk of its own, for the address sanitizer.
#[derive(Default)]
struct Program {
    buffers: RefCell<Vec<Vec<Cell<u8>>>>,
    segments: RefCell<Vec<Vec<Segment>>>,
    kept: RefCell<Vec<Ref<Message<Solo>>>>,
    endpoints: RefCell<Vec<Ref<Endpoint<Solo>>>>,
    /// Each with whether it must end with its session.
    requests: RefCell<Vec<(Ref<Request<Solo>>, bool)>>,
}

extern "C" fn pack(_: *mut c_void, _: usize, _: *mut c_void, most: usize) -> usize {
    most
}

extern "C" fn unpack(room: *mut c_void, offset: usize, _: *const c_void, length: usize) -> Status {
    assert!(offset + length <= room.addr(), "a datatype was given more than its length");
    Status::OK
}

extern "C" fn finish(_: *mut c_void) {}

unsafe fn on_message(handler: &Handler<Solo>, delivery: &Delivery<'_, Solo>) -> Status {
    // SAFETY: the argument is the program, and the data is as its ownership says.
    unsafe {
        let length = if delivery.ownership == DataOwnership::Remote { 0 } else { delivery.length };
        let data = NonNull::slice_from_raw_parts(delivery.data, length).as_ref();
        std::hint::black_box([delivery.header.as_raw().as_ref(), data].concat());
        if delivery.ownership == DataOwnership::Borrowed {
            return Status::OK;
        }
        let program = &*handler.argument.cast::<Program>();
        program.kept.borrow_mut().push(Message::from_data(delivery.data));
    }
    Status::IN_PROGRESS
}

impl Program {
    fn memory(&self, length: usize) -> Segment {
        let bytes = vec![Cell::new(0); length];
        let start = bytes.as_ptr().cast_mut().cast();
        self.buffers.borrow_mut().push(bytes);
        Segment { start, length }
    }

    fn buffer(&self, input: &mut Input<'_>, sending: bool) -> Buffer {
        let length = usize::from(input.byte());
        let room = std::ptr::without_provenance_mut(length);
        // SAFETY: the program outlives the worker, and the datatypes touch no memory.
        unsafe {
            match input.byte() % 4 {
                0 | 1 => Buffer::contiguous(self.memory(length).start, length),
                2 => {
                    let list = [length / 3, 0, length - length / 3].map(|part| self.memory(part));
                    let mut lists = self.segments.borrow_mut();
                    lists.push(list.to_vec());
                    Buffer::segments(&lists[lists.len() - 1]).expect("the lengths are small")
                }
                _ if sending => Buffer::packed(room, length, pack, finish),
                _ => Buffer::unpacked(room, length, unpack, finish),
            }
        }
    }

    fn note(&self, started: Started, ends_with_session: bool) {
        if let Started::Pending(handle) = started {
            // SAFETY: the handle is fresh, and is never released.
            self.requests
                .borrow_mut()
                .push((unsafe { Request::from_handle(handle) }, ends_with_session));
        }
    }

    fn use_worker(&self, worker: Ref<Worker<Solo>>, input: &mut Input<'_>) {
        let options = &Options::default();
        match input.byte() % 4 {
            0 => {
                let (tag, mask) = (input.number(), input.number());
                self.note(
                    tag::receive(&worker, tag, mask, self.buffer(input, false), options),
                    false,
                );
            }
            1 => match self.kept.borrow_mut().pop() {
                // SAFETY: a handler kept the message, and this was its only handle.
                Some(message) if input.flag() => unsafe { am::release(&worker, message) },
                Some(message) => {
                    let buffer = self.buffer(input, false);
                    // SAFETY: a handler kept the message, and this was its only handle.
                    self.note(unsafe { am::receive(&worker, message, buffer, options) }, true);
                }
                None => {}
            },
            2 => {
                let index = usize::from(input.byte());
                if let Some(&(request, _)) = self.requests.borrow().get(index) {
                    cancel::request(request);
                }
            }
            _ => self.note(flush::worker(&worker, options), true),
        }
    }

    fn use_endpoint(&self, input: &mut Input<'_>) {
        let index = usize::from(input.flag());
        let Some(end) = self.endpoints.borrow().get(index).copied() else { return };
        let key = RemoteKey::new(PackedKey { length: 256, rights: 3, ..PackedKey::default() });
        let options = &Options::default();
        let started = match input.byte() % 10 {
            0 => tag::send(end, 1, self.buffer(input, true), input.flag(), options),
            1 => {
                let wants_reply = input.flag();
                let protocol = match input.flag().then(|| input.flag()) {
                    None => am::Protocol::Auto,
                    Some(true) => am::Protocol::Eager,
                    Some(false) => am::Protocol::Rndv,
                };
                let message =
                    Outgoing { id: 0, header: b"head", wants_reply, protocol, copy_header: true };
                // SAFETY: the header is copied.
                unsafe { am::send(end, &message, self.buffer(input, true), options) }
            }
            2 => stream::send(end, self.buffer(input, true), options),
            3 => {
                let (element, wait_all) = (usize::from(input.byte() % 8), input.flag());
                stream::receive(end, self.buffer(input, false), element, wait_all, options)
            }
            4 => rma::put(end, self.buffer(input, true), 0, &key, options),
            5 => rma::get(end, self.buffer(input, false), 0, &key, options),
            6 => {
                let add =
                    Atomic { opcode: Opcode::Add, wide: input.flag(), operand: 1, replacement: 0 };
                // SAFETY: the program outlives the worker.
                let reply =
                    unsafe { Buffer::contiguous(self.memory(add.width()).start, add.width()) };
                atomic::start(end, add, 0, &key, reply, options)
            }
            7 => flush::endpoint(end, options),
            8 => return rma::fence_worker(&end.worker()),
            _ => endpoint::close(self.endpoints.borrow_mut().remove(index), input.flag(), options),
        };
        self.note(started, true);
    }
}

fn pass_time(worker: &Worker<Solo>, millis: u64) {
    worker.platform.now.set(worker.platform.now.get() + millis);
    worker.on_alarm();
    worker.progress();
}

fn inject_fault(worker: &Worker<Solo>, tap: &Tap, input: &mut Input<'_>) {
    match input.byte() % 8 {
        0 => tap.room.set(input.number() as usize),
        1 => tap.has_ended.set(true),
        2 => tap.grants_copies.set(input.flag()),
        3 => tap.theirs.claims.store(input.number() as usize, Ordering::Relaxed),
        4 => tap.theirs.epoch.store(input.byte().into(), Ordering::Relaxed),
        5 => Heap::numbered(0).is_dry.set(input.flag()),
        7 => tap.trays[1].0[..2]
            .iter()
            .for_each(|it| it.store(input.number() as u32, Ordering::Relaxed)),
        _ => pass_time(worker, 100 * u64::from(input.byte())),
    }
}

pub fn worker(bytes: &[u8]) {
    frames_handled(bytes);
}

/// Returns the codes of the frames that the worker took without ending its session.
pub fn frames_handled(bytes: &[u8]) -> BTreeSet<u8> {
    let (mut input, heap, program) = (Input(bytes), Heap::numbered(0), Program::default());
    let mut memory = vec![UNTOUCHED; GUARD + REGION + GUARD];
    let worker = Solo::worker(heap, if input.flag() { 1500 } else { 1 << 20 });
    let (local, failover) = (input.flag(), input.flag());
    let taps: [Rc<Tap>; 2] = [0, 1].map(|path| Solo::attach(&worker, path, local, failover));
    program.endpoints.borrow_mut().extend((0..2).flat_map(|_| Solo::connect(&worker, failover)));
    let place = &raw mut memory[GUARD..GUARD + REGION];
    // SAFETY: the memory and the program outlive the worker.
    let (slot, generation) = unsafe {
        for id in 0..3 {
            let (run, argument) = (on_message, std::ptr::from_ref(&program).cast_mut().cast());
            let (keeps_data, takes_rndv) = (id == 1, id != 2);
            let handler =
                Handler { run, target: std::ptr::null(), argument, keeps_data, takes_rndv };
            am::set_handler(&worker, id, Some(handler)).expect("there is memory");
        }
        worker.platform.regions().add(place, Rights::all(), 7).expect("there is a slot")
    };
    let region = Target { slot, generation, address: place.addr() as u64 };
    for _ in 0..2 {
        worker.progress();
    }

    let mut handled = BTreeSet::new();
    let frames = || worker.traffic().iter().sum::<u64>();
    while !input.0.is_empty() {
        let choice = input.byte();
        let (tap, before, mut fed) = (&taps[usize::from(choice >= 224)], frames(), None);
        match choice % 8 {
            0..4 => {
                let code = FRAME_CODES[usize::from(input.byte()) % FRAME_CODES.len()];
                let (header, payload) = (input.header(code, region), vec![1; input.byte().into()]);
                tap.feed_bytes(
                    &encode(header, &payload),
                    if choice % 8 == 3 { input.byte().into() } else { 0 },
                );
                fed = Some(code);
            }
            4 => program.use_worker(worker.worker(), &mut input),
            5 => program.use_endpoint(&mut input),
            6 => inject_fault(&worker, tap, &mut input),
            _ => {
                let length = input.byte().into();
                tap.feed_bytes(input.bytes(length), 0);
            }
        }
        worker.progress();
        if frames() > before {
            handled.extend(fed);
        }
    }

    heap.is_dry.set(false);
    for tap in &taps {
        tap.has_ended.set(true);
    }
    for _ in 0..8 {
        pass_time(&worker, 6000);
    }
    // A lane stays for as long as its next frame needs more memory than there is.
    if worker.lane_count() == 0 {
        for (request, _) in program.requests.borrow().iter().filter(|(_, must_end)| *must_end) {
            let status = request.status();
            assert_ne!(status, Some(Status::IN_PROGRESS), "a {} outlives", request.describe());
        }
    }
    drop(worker);
    assert_eq!(heap.chunks(), 0, "the worker left memory behind");
    let mut guards = memory[..GUARD].iter().chain(&memory[GUARD + REGION..]);
    assert!(guards.all(|&byte| byte == UNTOUCHED), "the peer wrote outside its region");
    handled
}
