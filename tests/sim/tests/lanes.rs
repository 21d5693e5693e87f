//! Changes of lane that random seeds meet too seldom.
#![allow(unsafe_code, reason = "the core's callers vouch for buffers and handles, as C does")]

use ferrolane_core::atomic::{self, Atomic, Opcode};
use ferrolane_core::link::WorkCompletion;
use ferrolane_core::rdma;
use ferrolane_core::wire::{Header, PackedKey, TransportKey};
use ferrolane_core::{Buffer, Options, RemoteKey, Request, Started, Status, Worker};
use ferrolane_sim::Heap;
use ferrolane_sim::solo::Solo;

fn progress(worker: &Worker<Solo>) {
    for _ in 0..5 {
        worker.progress();
    }
}

#[test]
fn the_last_lane_to_a_port_retires_only_after_its_rma() {
    let worker = Solo::worker(Heap::numbered(0), 1 << 20);
    let tap = Solo::attach(&worker, 0, false, false);
    tap.has_nic.set(true);
    let endpoint = Solo::connect(&worker, false).unwrap();
    progress(&worker);
    let transport_key = TransportKey::new(b"opaque").unwrap();
    let packed = PackedKey {
        length: 8,
        rights: 3,
        nic_atomics: true,
        transport_key,
        ..PackedKey::default()
    };
    // A NIC has no xor, so this takes a second compare-and-swap if the first guesses wrong.
    let xor = Atomic { opcode: Opcode::Xor, wide: true, operand: 1, replacement: 0 };
    let mut old = [0; 8];
    // SAFETY: `old` is not touched until the request has ended.
    let reply = unsafe { Buffer::contiguous(old.as_mut_ptr(), old.len()) };
    let started =
        atomic::start(endpoint, xor, 0, &RemoteKey::new(packed), reply, &Options::default());
    let Started::Pending(handle) = started else { panic!("the atomic did not wait for the NIC") };
    let has_retired = || tap.sent.borrow().iter().any(|it| it.parse().0 == Header::Retire {});
    let found = 7u64.to_ne_bytes();

    tap.feed(Header::Retire {}, &[]);
    for _ in 0..2 {
        progress(&worker);
        assert!(!has_retired());
        let ticket = tap.work.take().expect("a work request was posted").request;
        let finished =
            WorkCompletion { request: ticket, status: Status::OK, offset: 0, bytes: &found };
        rdma::on_completion(&worker, &finished);
    }
    progress(&worker);
    // SAFETY: the handle is this worker's, and has not been released.
    let request = unsafe { Request::<Solo>::from_handle(handle) };
    assert_eq!((request.report().status, old), (Status::OK, found));
    assert!(has_retired());
}

#[test]
fn an_ack_for_an_earlier_session_is_a_reset_and_no_protocol_error() {
    for (has_received, status) in [(false, Status::CONNECTION_RESET), (true, Status::IO_ERROR)] {
        let worker = Solo::worker(Heap::numbered(0), 1 << 20);
        let tap = Solo::attach(&worker, 0, false, true);
        let endpoint = Solo::connect(&worker, true).unwrap();
        if has_received {
            tap.feed(Header::Tag { tag: 0 }, &[]);
        }
        tap.feed(Header::Ack { count: 3 }, &[]);
        progress(&worker);
        assert_eq!(endpoint.refusal(), Some(status));
    }
}
