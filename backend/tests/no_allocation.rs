//! After warm-up, sending, receiving and progress take no memory. The core's chunk source is the
//! global allocator, so counting that counts both.
#![allow(unsafe_code)]

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use ferrolane::internal::{Host, Key, Region};
use ferrolane::{Access, Context, ErrorMode, Reply, Worker};
use ferrolane_core::am::{self, Delivery, Handler, Outgoing};
use ferrolane_core::atomic::{self, Atomic, Opcode};
use ferrolane_core::regions::Rights;
use ferrolane_core::{Options, Status, flush, rma, stream, tag};
use support::{Pair, lend, lend_mut, pattern};

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
    static FREED: Cell<usize> = const { Cell::new(0) };
    static HANDLED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call is passed on unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    // No call is counted: verbs frees the retired twin of a lane some seconds later.
    unsafe fn dealloc(&self, chunk: *mut u8, layout: Layout) {
        FREED.set(FREED.get() + layout.size());
        // SAFETY: as above.
        unsafe { System.dealloc(chunk, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count_message(_: &Handler<Host>, _: &Delivery<'_, Host>) -> Status {
    HANDLED.set(HANDLED.get() + 1);
    Status::OK
}

fn exchange(pair: &Pair, sent: &[u8], room: &mut [u8], key: &Key) {
    let (plain, [from, to]) = (Options::default(), pair.endpoints);
    let room = &mut room[..sent.len()];

    let (receive, send) = (pair.receive(1, room), pair.send(1, sent));
    [receive, send].into_iter().for_each(|started| _ = pair.succeed(started));

    let send = pair.send(2, sent);
    pair.until(|| tag::probe(&pair.workers[1], 2, u64::MAX, false).is_some());
    [pair.receive(2, room), send].into_iter().for_each(|started| _ = pair.succeed(started));

    let receive = stream::receive(to, lend_mut(room), 1, true, &plain);
    [receive, stream::send(from, lend(sent), &plain)]
        .into_iter()
        .for_each(|started| _ = pair.succeed(started));

    let before = HANDLED.get();
    let message = Outgoing {
        id: 3,
        header: b"head",
        wants_reply: true,
        protocol: am::Protocol::Auto,
        copy_header: true,
    };
    // SAFETY: the header is copied.
    pair.succeed(unsafe { am::send(from, &message, lend(sent), &plain) });
    pair.until(|| HANDLED.get() > before);

    let base = key.packed.base;
    pair.succeed(rma::put(from, lend(sent), base, key, &plain));
    pair.succeed(flush::worker(&pair.workers[0], &plain));
    room.fill(0);
    pair.succeed(rma::get(from, lend_mut(room), base, key, &plain));
    assert!(room == sent);
    let add = Atomic { opcode: Opcode::Add, wide: true, operand: 1, replacement: 0 };
    pair.succeed(atomic::start(from, add, base, key, lend_mut(&mut room[..8]), &plain));
}

#[test]
fn traffic_takes_no_memory_after_warm_up() {
    const LONGEST: usize = 1 << 20;
    let messages = [8, 1000, 20_000, 100_000, LONGEST].map(|length| pattern(length, 1));
    let (mut room, mut exposed) = (vec![0; LONGEST], vec![0u64; LONGEST / 8]);
    for (transports, failover) in
        support::transports().iter().flat_map(|&name| [(name, false), (name, true)])
    {
        let pair = Pair::new(transports, failover);
        let (target, argument) = (std::ptr::null(), std::ptr::null_mut());
        let handler =
            Handler { run: count_message, target, argument, keeps_data: true, takes_rndv: true };
        // SAFETY: the handler uses neither pointer, and the memory outlives the region.
        let region = unsafe {
            am::set_handler(&pair.workers[1], 3, Some(handler)).unwrap();
            Region::register(
                &pair.workers[1].platform.context,
                exposed.as_mut_ptr().cast(),
                LONGEST,
                Rights::all(),
            )
        }
        .unwrap();
        let key = Key::open(&pair.endpoints[0], region.key());
        // A line is slow, and its third size already goes by rendezvous.
        let sizes = if transports == "serial" { 3 } else { messages.len() };
        let mut calls_in = |rounds| {
            let before = CALLS.get();
            for message in (0..rounds).flat_map(|_| &messages[..sizes]) {
                exchange(&pair, message, &mut room, &key);
            }
            CALLS.get() - before
        };
        assert!(calls_in(8) > 0, "the count is not working");
        assert_eq!(calls_in(8), 0, "UCX_TLS={transports}, failover {failover}");
    }
}

#[test]
fn the_rust_api_takes_none_either_and_frees_the_buffers_of_dropped_requests() {
    let context = Context::with_settings(&[("UCX_TLS", "self")]).unwrap();
    let worker = Worker::new(&context).unwrap();
    let endpoint = worker.connect(&worker.address(), ErrorMode::Peer).unwrap();
    let region = ferrolane::Region::new(&context, 8, Access::ReadWrite).unwrap();
    let key = endpoint.open_key(&region.key()).unwrap();
    worker.on_active_message(1, |message| _ = message.reply_endpoint()).unwrap();
    let mut buffers = (vec![1; 100], vec![0; 100]);
    let mut calls_in = |rounds| {
        let before = CALLS.get();
        for _ in 0..rounds {
            let (data, room) = std::mem::take(&mut buffers);
            let receive = worker.receive_tag(1, u64::MAX, room);
            let data = endpoint.send_active_message(1, b"head", data, Reply::Wanted).wait();
            let data = endpoint.send_tag(1, data.unwrap()).wait().unwrap();
            buffers = (data, receive.wait().unwrap().buffer);
            endpoint.atomic(&key, 0, ferrolane::Atomic::Add(1_u64)).wait().unwrap();
        }
        CALLS.get() - before
    };
    calls_in(8);
    assert_eq!(calls_in(8), 0);

    const LONG: usize = 1 << 20;
    let before = FREED.get();
    drop(endpoint.send_tag(2, vec![1; LONG]));
    while worker.progress() {}
    assert_eq!((FREED.get() - before) / LONG, 0);
    let _received = worker.receive_tag(2, u64::MAX, vec![0; LONG]).wait().unwrap();
    while worker.progress() {}
    assert_eq!((FREED.get() - before) / LONG, 1);
}
