//! What a peer sent before it died reaches the program, in whatever order its lanes come and go.

use ferrolane_core::wire::Header;
use ferrolane_core::{Endpoint, Millis, Ref, Status, Worker, peer, stream};
use ferrolane_sim::Heap;
use ferrolane_sim::solo::{PEER, Solo, Tap};

const DATA: &[u8] = b"hello";

fn pass(worker: &Worker<Solo>, time: Millis) {
    for _ in 0..time / 10 {
        worker.platform.now.set(worker.platform.now.get() + 10);
        worker.on_alarm();
        (0..3).for_each(|_| _ = worker.progress());
    }
}

fn send_and_die(tap: &Tap, channel: u64) {
    tap.feed(Header::Stream { channel }, DATA);
    tap.has_ended.set(true);
}

fn assert_data_then_failure(endpoint: Ref<Endpoint<Solo>>) {
    let data = stream::take_data(endpoint).expect("the data precedes the error");
    assert_eq!(data.map(|data| data.len()), Some(DATA.len()));
    assert_eq!(endpoint.refusal(), Some(Status::CONNECTION_RESET));
}

fn report_gone(worker: &Worker<Solo>) {
    peer::unreachable(worker, PEER, worker.platform.dialled.get(), Status::CONNECTION_RESET, true);
}

#[test]
fn a_dial_is_refused_before_the_peers_own_connection_is_attached() {
    let worker = Solo::worker(Heap::numbered(0), 1 << 20);
    let endpoint = Solo::connect(&worker, false).unwrap();
    worker.platform.has_pending_lane.set(true);
    report_gone(&worker);
    pass(&worker, 1500);
    send_and_die(&Solo::attach(&worker, 0, true, false), 1);
    worker.platform.has_pending_lane.set(false);
    pass(&worker, 10);
    assert_data_then_failure(endpoint);
}

#[test]
fn one_lane_ends_before_the_one_with_the_data_is_attached() {
    let worker = Solo::worker(Heap::numbered(0), 1 << 20);
    let endpoint = Solo::connect(&worker, false).unwrap();
    worker.platform.has_pending_lane.set(true);
    Solo::attach_twin(&worker, 1).has_ended.set(true);
    pass(&worker, 100);
    send_and_die(&Solo::attach_twin(&worker, 2), 1);
    worker.platform.has_pending_lane.set(false);
    pass(&worker, 10);
    assert_data_then_failure(endpoint);
}

#[test]
fn a_connection_that_never_becomes_a_lane_delays_the_failure_only_for_seconds() {
    let worker = Solo::worker(Heap::numbered(0), 1 << 20);
    let endpoint = Solo::connect(&worker, false).unwrap();
    worker.platform.has_pending_lane.set(true);
    report_gone(&worker);
    pass(&worker, 4000);
    assert_eq!(endpoint.refusal(), Some(Status::CONNECTION_RESET));
}

#[test]
fn endpoints_are_made_between_the_ends_of_two_lanes() {
    let worker = Solo::worker(Heap::numbered(0), 1 << 20);
    let [first, second] = [0, 1].map(|path| Solo::attach(&worker, path, false, false));
    pass(&worker, 10);
    second.has_ended.set(true);
    pass(&worker, 10);
    let early = Solo::connect(&worker, false).unwrap();
    first.feed(Header::Stream { channel: 1 }, DATA);
    send_and_die(&first, 2);
    pass(&worker, 10);
    let late = Solo::connect(&worker, false).unwrap();
    [early, late].into_iter().for_each(assert_data_then_failure);
    assert_eq!(Solo::connect(&worker, false).unwrap().refusal(), None, "a new session starts");
}
