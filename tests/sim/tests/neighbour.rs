//! What a neighbour that writes straight into a receive's buffer may count on.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;

use ferrolane_core::wire::{Header, Rts};
use ferrolane_core::{Buffer, Options, Request, Started, Status, tag};
use ferrolane_sim::Heap;
use ferrolane_sim::solo::Solo;

#[test]
fn a_receive_that_is_given_up_first_closes_the_window_of_its_writer() {
    let mut room = [0_u8; 8192];
    let worker = Solo::worker(Heap::numbered(0), 1 << 20);
    let near = Solo::attach(&worker, 0, true, false);
    // SAFETY: the room outlives the worker, and the handle is that of a live request.
    let receive = unsafe {
        let buffer = Buffer::contiguous(room.as_mut_ptr(), room.len());
        match tag::receive(&worker, 1, u64::MAX, buffer, &Options::default()) {
            Started::Pending(handle) => Request::<Solo>::from_handle(handle),
            Started::Finished(report) => panic!("{report:?}"),
        }
    };
    let status_a_minute_later = || {
        for _ in 0..60 {
            while worker.progress() > 0 {}
            worker.platform.now.update(|now| now + 1000);
            worker.on_alarm();
        }
        receive.status()
    };

    while worker.progress() > 0 {}
    near.grants_copies.set(true);
    near.theirs.window.length.store(4096, SeqCst);
    near.theirs.window.permit.store(u32::MAX, SeqCst);
    near.theirs.copying.store(1, SeqCst);
    let offer = Rts { send: 1, length: 8192, address: 1, ..Rts::default() };
    near.feed(Header::TagRts { tag: 1, rts: offer, auto_fetch: false }, &[]);
    assert_eq!(status_a_minute_later(), Some(Status::IN_PROGRESS));
    assert_eq!(near.theirs.window.length.load(SeqCst), 4096);
    assert!(
        near.sent.borrow().iter().any(|frame| matches!(frame.parse().0, Header::CoopRtr { .. }))
    );

    // Without failover, the end of any lane dooms the peer.
    Solo::attach(&worker, 1, false, false).has_ended.set(true);
    assert_eq!(status_a_minute_later(), Some(Status::CONNECTION_RESET));
    assert_eq!(near.theirs.window.length.load(SeqCst), 0);
    assert_eq!(near.ours.revocations.load(SeqCst), 1);
}
