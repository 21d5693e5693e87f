//! How one progress call shares itself among several neighbours.
#![allow(unsafe_code)]

use std::rc::Rc;

use ferrolane_core::wire::Header;
use ferrolane_core::{Buffer, Options, Worker, tag};
use ferrolane_sim::Heap;
use ferrolane_sim::solo::{PEER, Solo, Tap};

fn with_neighbours<const N: usize>(test: impl FnOnce(&Worker<Solo>, [Rc<Tap>; N])) {
    let worker = Solo::worker(Heap::numbered(0), 1 << 30);
    let taps = std::array::from_fn(|index| {
        Solo::attach_peer(&worker, PEER + 2 * index as u64, index as u64, true, false)
    });
    while worker.progress() > 0 {}
    test(&worker, taps);
}

fn flood(tap: &Tap, frames: usize) {
    (0..frames).for_each(|_| tap.feed(Header::Tag { tag: 1 }, &[]));
}

/// The buffer outlives the worker.
fn post(worker: &Worker<Solo>, room: &mut [u8]) {
    // SAFETY: each caller sees to that.
    let buffer = unsafe { Buffer::contiguous(room.as_mut_ptr(), room.len()) };
    tag::receive(worker, 1, u64::MAX, buffer, &Options::DETACHED);
}

#[test]
fn each_gives_one_frame_until_it_has_shown_that_it_streams() {
    with_neighbours::<3>(|worker, taps| {
        taps.iter().for_each(|tap| flood(tap, 100));
        let left = [(); 5].map(|()| {
            worker.progress();
            taps.each_ref().map(|tap| tap.unread())
        });
        assert_eq!(left, [99, 98, 97, 65, 33].map(|frames| [frames; 3]));
    });
}

#[test]
fn a_call_ends_when_the_last_receive_is_filled() {
    with_neighbours::<4>(|worker, taps| {
        (0..2).for_each(|_| post(worker, &mut []));
        taps.iter().for_each(|tap| flood(tap, 1));
        assert_eq!((worker.progress(), worker.unexpected_bytes()), (2, 0));
        assert_eq!(worker.progress(), 2);
    });
}

#[test]
fn the_end_of_any_is_noticed_while_the_others_never_pause() {
    for ended in 0..3 {
        with_neighbours::<3>(|worker, taps| {
            taps[ended].has_ended.set(true);
            for _ in 0..10 {
                taps.iter().filter(|tap| !tap.has_ended.get()).for_each(|tap| flood(tap, 40));
                worker.progress();
            }
            assert_eq!(worker.lane_count(), 2);
        });
    }
}
