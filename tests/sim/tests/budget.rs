//! The budget for unexpected data, on a virtual clock. The senders here ignore throttles.
#![allow(unsafe_code)]

use ferrolane_core::wire::{Header, Rts};
use ferrolane_core::{Buffer, Options, Status, Worker, tag};
use ferrolane_sim::Heap;
use ferrolane_sim::solo::{PEER, PIECE, Solo, Tap};

const BUDGET: usize = 64 << 10;
const FLOOD: u64 = 1;

fn pass_a_millisecond(worker: &Worker<Solo>) {
    worker.platform.now.set(worker.platform.now.get() + 1);
    worker.on_alarm();
    while worker.progress() > 0 {}
}

fn flood(tap: &Tap, messages: usize) {
    (0..messages).for_each(|_| tap.feed(Header::Tag { tag: FLOOD }, &[0; PIECE]));
}

fn post(worker: &Worker<Solo>, tag: u64) {
    // SAFETY: the room is leaked.
    let buffer = unsafe { Buffer::contiguous(Box::leak(Box::new([0; PIECE])).as_mut_ptr(), PIECE) };
    tag::receive(worker, tag, u64::MAX, buffer, &Options::DETACHED);
}

/// How many milliseconds pass until the worker has taken in all that the taps hold.
fn time_to_take_all(worker: &Worker<Solo>, tap: &Tap, mut meanwhile: impl FnMut(u64)) -> u64 {
    let start = worker.platform.now.get();
    while worker.progress() > 0 {}
    while tap.unread() > 0 && worker.platform.now.get() < start + 5000 {
        pass_a_millisecond(worker);
        meanwhile(worker.platform.now.get());
    }
    worker.platform.now.get() - start
}

#[test]
fn all_doublings_together_take_less_than_a_second() {
    let worker = Solo::worker(Heap::numbered(0), BUDGET);
    let waits = [0, 2, 4].map(|peer| {
        let tap = Solo::attach_peer(&worker, PEER + peer, 0, true, false);
        flood(&tap, 5000 << peer);
        time_to_take_all(&worker, &tap, |_| {})
    });
    assert!(worker.unexpected_bytes() > 256 * BUDGET);
    assert!(waits[0] > 600 && waits.iter().sum::<u64>() < 1000, "{waits:?}");
}

#[test]
fn a_trickle_of_receives_does_not_keep_an_awaited_message_out() {
    let worker = Solo::worker(Heap::numbered(0), 16 * BUDGET);
    let tap = Solo::attach(&worker, 0, true, false);
    post(&worker, FLOOD + 1);
    flood(&tap, 20_000);
    let waited = time_to_take_all(&worker, &tap, |now| {
        if now % 10 == 0 {
            post(&worker, FLOOD);
        }
    });
    assert!(waited < 1000, "{waited}");
}

#[test]
fn a_slow_receiver_paces_its_sender_for_as_long_as_it_takes() {
    let worker = Solo::worker(Heap::numbered(0), BUDGET);
    let tap = Solo::attach(&worker, 0, true, false);
    flood(&tap, 4000);
    let waited = time_to_take_all(&worker, &tap, |_| {
        post(&worker, FLOOD);
        assert!(worker.unexpected_bytes() <= BUDGET);
    });
    assert!((3000..4000).contains(&waited), "{waited}");
}

#[test]
fn only_the_peer_that_floods_is_held_back() {
    let worker = Solo::worker(Heap::numbered(0), BUDGET);
    let [flooder, other] =
        [0, 2].map(|peer| Solo::attach_peer(&worker, PEER + peer, 0, true, false));
    flood(&flooder, 1000);
    while worker.progress() > 0 {}
    flood(&other, 5);
    while worker.progress() > 0 {}
    let is_throttled = |tap: &Tap| {
        tap.sent.borrow().iter().any(|frame| frame.parse().0 == Header::Throttle { on: true })
    };
    assert!(flooder.unread() > 0 && is_throttled(&flooder));
    assert!(other.unread() == 0 && !is_throttled(&other));
    assert!(worker.unexpected_bytes() <= BUDGET);
}

#[test]
fn a_message_is_charged_little_more_than_its_length() {
    for length in [1024, 4000, 8192, 65536, 100_000] {
        let worker = Solo::worker(Heap::numbered(0), 1 << 20);
        let tap = Solo::attach(&worker, 0, true, false);
        tap.feed(Header::Tag { tag: FLOOD }, &vec![0; length]);
        while worker.progress() > 0 {}
        assert!((length..=(length + 256) * 5 / 4).contains(&worker.unexpected_bytes()), "{length}");
    }
}

#[test]
fn offers_that_wait_for_their_sender_do_not_raise_the_budget() {
    let worker = Solo::worker(Heap::numbered(0), 64 * BUDGET);
    let tap = Solo::attach(&worker, 0, false, false);
    flood(&tap, 12_400);
    for send in 1..=3000 {
        let offer = Rts { send, length: 1000, ..Rts::default() };
        tap.feed(Header::TagRts { tag: FLOOD, rts: offer, auto_fetch: true }, &[]);
    }
    for _ in 0..3000 {
        worker.platform.now.set(worker.platform.now.get() + 1);
        worker.on_alarm();
        worker.progress();
    }
    assert_eq!(tap.unread(), 0);
    // A further flood is still held back.
    let before = worker.unexpected_bytes();
    flood(&tap, 100_000);
    while worker.progress() > 0 {}
    assert!(tap.unread() > 0 && worker.unexpected_bytes() < 3 * before);
}

#[test]
fn a_fetch_that_was_matched_does_not_hold_back_the_frames_before_its_data() {
    let worker = Solo::worker(Heap::numbered(0), BUDGET);
    let tap = Solo::attach(&worker, 0, true, false);
    let offer = Rts { send: 1, length: BUDGET as u64, ..Rts::default() };
    tap.feed(Header::TagRts { tag: FLOOD + 1, rts: offer, auto_fetch: true }, &[]);
    flood(&tap, 5);
    while worker.progress() > 0 {}
    assert!(tap.unread() > 0);
    post(&worker, FLOOD + 1);
    while worker.progress() > 0 {}
    assert_eq!(tap.unread(), 0);
}

/// Its receiver may have lifted the throttle, and then stopped calling progress.
#[test]
fn a_throttled_sender_sends_a_little_at_once_while_no_offer_is_open() {
    let worker = Solo::worker(Heap::numbered(0), BUDGET);
    let tap = Solo::attach(&worker, 0, false, false);
    let endpoint = Solo::connect(&worker, false).unwrap();
    tap.feed(Header::Throttle { on: true }, &[]);
    while worker.progress() > 0 {}
    let send = || {
        tag::send(endpoint, FLOOD, Buffer::EMPTY, false, &Options::DETACHED);
        tap.sent.take().last().map(|frame| frame.parse().0).unwrap()
    };
    let eager = Header::Tag { tag: FLOOD };
    let sent: Vec<_> = (0..10).map(|_| send()).collect();
    assert_eq!(sent.iter().position(|&header| header != eager), Some(4));
    for &header in &sent[4..] {
        let Header::TagRts { rts: offer, auto_fetch: true, .. } = header else {
            panic!("{header:?}")
        };
        tap.feed(Header::Fin { request: offer.send, status: Status::OK }, &[]);
    }
    while worker.progress() > 0 {}
    assert_eq!(send(), eager);
}
