//! How long each kind of endpoint waits for a silent peer, on a virtual clock.

use ferrolane_core::endpoint::{self, ErrorMode, Remote};
use ferrolane_core::wire::Header;
use ferrolane_core::{Endpoint, Millis, Ref, Status, Worker, peer, tag};
use ferrolane_sim::Heap;
use ferrolane_sim::solo::{PEER, SESSION, Solo};

const TIMEOUT: Option<Status> = Some(Status::ENDPOINT_TIMEOUT);

fn connect(worker: &Worker<Solo>, handles_errors: bool, failover: bool) -> Ref<Endpoint<Solo>> {
    let mode = ErrorMode { handles_errors, failover };
    endpoint::connect(worker, &Remote { id: PEER, route: &() }, mode).unwrap()
}

fn pass(worker: &Worker<Solo>, time: Millis) {
    for _ in 0..time / 100 {
        worker.platform.now.set(worker.platform.now.get() + 100);
        worker.on_alarm();
        (0..3).for_each(|_| _ = worker.progress());
    }
}

#[test]
fn an_overdue_lane_fails_only_the_endpoints_that_handle_errors() {
    let worker = Solo::worker(Heap::numbered(0), 1 << 20);
    let tap = Solo::attach(&worker, 0, false, false);
    let [watched, unwatched] = [true, false].map(|handles| connect(&worker, handles, false));
    pass(&worker, 100);
    peer::overdue(tap.lane.get().unwrap());
    pass(&worker, 100_000);
    assert_eq!((watched.refusal(), unwatched.refusal()), (TIMEOUT, None));
    let reset = Header::Close { channel: watched.channel(), reset: true };
    assert!(tap.sent.borrow().iter().any(|frame| frame.parse().0 == reset));
    assert_eq!(worker.lane_count(), 1);
}

#[test]
fn a_worker_without_endpoints_is_as_patient_as_its_peer() {
    for fails_fast in [false, true] {
        let worker = Solo::worker(Heap::numbered(0), 1 << 20);
        let tap = Solo::attach(&worker, 0, false, false);
        tap.feed(Header::Greet { session: SESSION, fails_fast }, &[]);
        pass(&worker, 100);
        peer::overdue(tap.lane.get().unwrap());
        pass(&worker, 1000);
        assert_eq!(worker.lane_count(), usize::from(!fails_fast));
    }
}

#[test]
fn under_failover_mode_none_waits_past_the_grace_until_the_limit() {
    let worker = Solo::worker(Heap::numbered(0), 1 << 20);
    let tap = Solo::attach(&worker, 0, false, true);
    let [watched, unwatched] = [true, false].map(|handles| connect(&worker, handles, true));
    tap.has_ended.set(true);
    pass(&worker, worker.settings.failover_grace - 500);
    assert_eq!((watched.refusal(), unwatched.refusal()), (None, None));
    pass(&worker, 1000);
    assert_eq!((watched.refusal(), unwatched.refusal()), (TIMEOUT, None));
    pass(&worker, worker.settings.silence_limit - worker.settings.failover_grace - 1000);
    assert_eq!(unwatched.refusal(), None);
    pass(&worker, 1000);
    assert_eq!(unwatched.refusal(), TIMEOUT);
}

/// The first lane is retiring, so its own end would prove nothing. Its twin waits for its turn.
#[test]
fn a_death_is_seen_on_a_twin_behind_a_message_without_memory() {
    let heap = Heap::numbered(0);
    let worker = Solo::worker(heap, 1 << 20);
    let [twin, first] = [1, 2].map(|token| Solo::attach_twin(&worker, token));
    let endpoint = connect(&worker, true, false);
    pass(&worker, 100);
    heap.is_dry.set(true);
    first.feed(Header::Tag { tag: 1 }, &[]);
    twin.feed(Header::Resume { number: 1 }, &[]);
    twin.feed(Header::Tag { tag: 2 }, &[]);
    pass(&worker, 2000);
    assert_eq!(endpoint.refusal(), None);
    twin.has_ended.set(true);
    pass(&worker, 3000);
    assert_eq!(endpoint.refusal(), Some(Status::CONNECTION_RESET));
    heap.is_dry.set(false);
    pass(&worker, 100);
    assert!([1, 2].iter().all(|&sent| tag::probe(&worker, sent, u64::MAX, false).is_some()));
}
