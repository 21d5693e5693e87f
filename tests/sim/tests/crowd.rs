//! How one progress call shares itself among several neighbours.
#![allow(unsafe_code)]

use std::rc::Rc;

use ferrolane_core::wire::{Header, Offer};
use ferrolane_core::{Buffer, Options, Worker, tag};
use ferrolane_sim::Heap;
use ferrolane_sim::solo::{PEER, Solo, Tap};

const LARGE: usize = 8192;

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
    tag::receive(worker.as_ref(), 1, u64::MAX, buffer, &Options::DETACHED);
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

/// Whether the first of `N` neighbours, beside a remote peer, is asked to copy a half of each of its
/// next messages.
fn invitations<const N: usize>(sends_too: bool) -> [bool; 4] {
    let (mut room, mut invited) = ([0; LARGE], [false; 4]);
    let own = [0_u8; LARGE];
    with_neighbours::<N>(|worker, taps| {
        taps[0].grants_copies.set(true);
        Solo::attach_peer(worker, 100, 100, false, false);
        if sends_too {
            // SAFETY: a send only reads, and the bytes outlive the worker.
            let buffer = unsafe { Buffer::contiguous(own.as_ptr().cast_mut(), LARGE) };
            tag::send(Solo::connect(worker, false).unwrap(), 2, buffer, false, &Options::DETACHED);
        }
        for (send, invited) in (1..).zip(&mut invited) {
            post(worker, &mut room);
            let offer = Offer { send, length: LARGE as u64, address: 1, ..Offer::default() };
            taps[0].feed(Header::TagOffer { tag: 1, offer, held: false }, &[]);
            while worker.progress() > 0 {}
            let is_invitation = |header| matches!(header, Header::Assist { .. });
            *invited = taps[0].sent.take().iter().any(|frame| is_invitation(frame.parse().0));
        }
    });
    invited
}

#[test]
fn a_sender_is_left_to_its_own_work_only_in_an_exchange_among_several() {
    assert_eq!(invitations::<2>(true), [false, false, false, true]);
    assert_eq!(invitations::<2>(false), [true; 4]);
    assert_eq!(invitations::<1>(true), [true; 4]);
}
