//! How the endpoints to one peer share a link that is short of room.
#![allow(unsafe_code)]

use ferrolane_core::wire::Header;
use ferrolane_core::{Buffer, Endpoint, Options, Ref, tag};
use ferrolane_sim::Heap;
use ferrolane_sim::solo::{PIECE, Solo, Tap};

static ZEROS: [u8; 20 * PIECE] = [0; 20 * PIECE];

fn send(endpoint: Ref<Endpoint<Solo>>, tag: u64, length: usize) {
    // SAFETY: a send only reads.
    let buffer = unsafe { Buffer::contiguous(ZEROS[..length].as_ptr().cast_mut(), length) };
    tag::send(endpoint, tag, buffer, false, &Options::DETACHED);
}

/// Runs `test` with three endpoints, a full link, and a function that lets some frames through.
fn with_full_link(test: impl Fn([Ref<Endpoint<Solo>>; 3], &Tap, &dyn Fn(usize) -> Vec<Header>)) {
    let worker = Solo::worker(Heap::numbered(0), 1 << 20);
    let tap = Solo::attach(&worker, 0, false, false);
    let endpoints = [(); 3].map(|()| Solo::connect(&worker, false).unwrap());
    while worker.progress() > 0 {}
    tap.room.set(0);
    tap.sent.take();
    test(endpoints, &tap, &|frames| {
        for _ in 0..frames {
            tap.room.set(1);
            worker.progress();
        }
        tap.sent.take().iter().map(|frame| frame.parse().0).collect()
    });
}

fn tags<const N: usize>(tags: [u64; N]) -> [Header; N] {
    tags.map(|tag| Header::Tag { tag })
}

#[test]
fn endpoints_take_turns_however_much_each_has_queued() {
    with_full_link(|[a, b, c], _, let_through| {
        (100..200).for_each(|tag| send(a, tag, 8));
        (200..202).for_each(|tag| send(b, tag, 8));
        send(c, 300, 8);
        assert_eq!(let_through(7), tags([100, 200, 300, 101, 201, 102, 103]));
    });
}

#[test]
fn a_new_send_does_not_take_the_room_that_another_waits_for() {
    with_full_link(|[a, b, _], tap, let_through| {
        send(a, 1, 8);
        tap.room.set(1);
        send(b, 2, 8);
        assert_eq!(let_through(2), tags([1, 2]));
    });
}

#[test]
fn the_fragments_of_a_message_stay_together() {
    with_full_link(|[a, b, _], _, let_through| {
        send(a, 1, 2 * PIECE);
        send(b, 2, 8);
        let start = Header::TagStart { tag: 1, length: 2 * PIECE as u64 };
        assert_eq!(let_through(3), [start, Header::Fragment {}, Header::Tag { tag: 2 }]);
    });
}

#[test]
fn a_large_transfer_and_a_flood_of_messages_both_move() {
    with_full_link(|[a, b, _], tap, let_through| {
        send(a, 1, ZEROS.len());
        let [Header::TagRts { rts: offer, .. }] = let_through(1)[..] else {
            panic!("no offer left")
        };
        tap.feed(Header::Rtr { send: offer.send, receive: 1, in_order: false }, &[]);
        (0..100).for_each(|tag| send(b, tag, 8));
        let bulk = let_through(20).into_iter().filter(|h| matches!(h, Header::Bulk { .. })).count();
        assert!((8..=12).contains(&bulk), "{bulk} of 20 frames were the transfer's");
    });
}
