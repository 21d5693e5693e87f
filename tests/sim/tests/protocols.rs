//! Tags, active messages, streams, cancel and close, frame by frame against one worker.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ferrolane_core::am::{self, Delivery, Handler, Outgoing, Protocol};
use ferrolane_core::wire::{Header, Rts};
use ferrolane_core::{
    Buffer, Endpoint, Options, Owned, Ref, Request, Started, Status, Worker, cancel, endpoint,
    stream, tag,
};
use ferrolane_sim::Heap;
use ferrolane_sim::solo::{PIECE, Solo, Tap};

/// A length that is sent by rendezvous.
const LARGE: usize = 20 * PIECE;

struct Pair {
    worker: Owned<Worker<Solo>>,
    tap: Rc<Tap>,
    endpoint: Ref<Endpoint<Solo>>,
}

impl Pair {
    fn new() -> Pair {
        let worker = Solo::worker(Heap::numbered(0), 1 << 20);
        let tap = Solo::attach(&worker, 0, false, false);
        let endpoint = Solo::connect(&worker, false).unwrap();
        let pair = Pair { worker, tap, endpoint };
        pair.sent();
        pair
    }

    /// Runs progress, and returns the headers that have left since the last call.
    fn sent(&self) -> Vec<Header> {
        while self.worker.progress() > 0 {}
        self.tap.sent.take().iter().map(|frame| frame.parse().0).collect()
    }

    fn deliver(&self, header: Header, payload: &[u8]) {
        self.tap.feed(header, payload);
        while self.worker.progress() > 0 {}
    }

    fn receive(&self, tag: u64, buffer: Buffer) -> Started {
        tag::receive(&self.worker, tag, u64::MAX, buffer, &Options::default())
    }

    /// Starts a rendezvous send, and returns it with the request id of its RTS.
    fn send_large(&self) -> (Started, u64) {
        let send = tag::send(self.endpoint, 1, buffer(LARGE), false, &Options::default());
        let [Header::TagRts { rts, .. }] = self.sent()[..] else { panic!("no RTS left") };
        (send, rts.send)
    }
}

/// A buffer, and a function that reads what it holds.
fn readable(length: usize) -> (Buffer, impl Fn() -> Vec<u8>) {
    let cells = &*vec![Cell::new(0_u8); length].leak();
    // SAFETY: the bytes are cells, and are leaked, so they outlive any request.
    let buffer = unsafe { Buffer::contiguous(cells.as_ptr().cast_mut().cast(), length) };
    (buffer, || cells.iter().map(Cell::get).collect())
}

fn buffer(length: usize) -> Buffer {
    readable(length).0
}

fn request(started: Started) -> Ref<Request<Solo>> {
    let Started::Pending(handle) = started else { panic!("it ended within its call") };
    // SAFETY: the handle is from a worker of `Solo`, and no test releases one.
    unsafe { Request::from_handle(handle) }
}

fn status(started: Started) -> Status {
    match started {
        Started::Finished(report) => report.status,
        Started::Pending(_) => request(started).status().unwrap(),
    }
}

#[test]
fn a_tag_receive_can_match_an_unexpected_message_between_its_fragments() {
    let (pair, (into, read)) = (Pair::new(), readable(4));
    pair.deliver(Header::TagStart { tag: 7, length: 4 }, b"ab");
    let receive = pair.receive(7, into);
    assert_eq!(status(receive), Status::IN_PROGRESS);
    pair.deliver(Header::Fragment {}, b"cd");
    assert_eq!((status(receive), read()), (Status::OK, b"abcd".to_vec()));
    assert_eq!(pair.worker.unexpected_bytes(), 0);
}

#[test]
fn a_truncated_tag_receive_leaves_the_next_message_whole() {
    let (pair, (into, read)) = (Pair::new(), readable(2));
    let receives = [pair.receive(7, buffer(3)), pair.receive(7, into)];
    pair.deliver(Header::TagStart { tag: 7, length: 4 }, b"ab");
    pair.deliver(Header::Fragment {}, b"cd");
    pair.deliver(Header::Tag { tag: 7 }, b"ef");
    assert_eq!(receives.map(status), [Status::MESSAGE_TRUNCATED, Status::OK]);
    assert_eq!(read(), b"ef");
}

#[test]
fn an_am_handler_gets_the_same_from_one_frame_and_from_fragments() {
    thread_local!(static SEEN: RefCell<Vec<(usize, Vec<u8>)>> = RefCell::default());
    fn record(_: &Handler<Solo>, delivery: &Delivery<'_, Solo>) -> Status {
        // SAFETY: the message is eager, so its data is there while the handler runs.
        let data = unsafe { std::slice::from_raw_parts(delivery.data.as_ptr(), delivery.length) };
        SEEN.with_borrow_mut(|seen| seen.push((delivery.header.len(), data.to_vec())));
        Status::OK
    }
    let (pair, target, argument) = (Pair::new(), std::ptr::null(), std::ptr::null_mut());
    let handler = Handler { run: record, target, argument, keeps_data: false, takes_rndv: true };
    // SAFETY: `record` uses neither pointer.
    unsafe { am::set_handler(&pair.worker, 3, Some(handler)) }.unwrap();
    pair.deliver(Header::Am { id: 3, header_length: 1, channel: 0 }, b"dataH");
    pair.deliver(Header::AmStart { id: 3, channel: 0, length: 4 }, b"H");
    pair.deliver(Header::Fragment {}, b"da");
    pair.deliver(Header::Fragment {}, b"ta");
    assert_eq!(SEEN.take(), vec![(1, b"data".to_vec()); 2]);
}

#[test]
fn an_am_rendezvous_without_a_handler_fails_its_sender() {
    let (pair, rts) = (Pair::new(), Rts { send: 5, length: 1000, ..Rts::default() });
    pair.deliver(Header::AmRts { id: 3, channel: 0, rts }, &[]);
    assert_eq!(pair.sent(), [Header::Fin { request: 5, status: Status::NO_ELEM }]);
}

#[test]
fn an_am_header_may_fill_one_frame_and_no_more() {
    let pair = Pair::new();
    let send = |header| {
        let (wants_reply, protocol, copy_header) = (false, Protocol::Auto, true);
        let message = Outgoing { id: 3, header, wants_reply, protocol, copy_header };
        // SAFETY: the header is copied.
        status(unsafe { am::send(pair.endpoint, &message, buffer(1), &Options::default()) })
    };
    assert_eq!(send(&[0; PIECE + 1]), Status::EXCEEDS_LIMIT);
    assert_eq!(send(&[0; PIECE]), Status::OK);
    assert_eq!(
        pair.sent(),
        [Header::AmStart { id: 3, channel: 0, length: 1 }, Header::Fragment {}]
    );
}

#[test]
fn a_stream_is_read_at_other_boundaries_than_it_was_sent() {
    let (pair, (into, read)) = (Pair::new(), readable(4));
    pair.deliver(Header::Stream { channel: 1 }, b"abc");
    assert!(stream::poll(&pair.worker) == Some(pair.endpoint));
    let receive = stream::receive(pair.endpoint, into, 1, true, &Options::default());
    assert_eq!(status(receive), Status::IN_PROGRESS);
    pair.deliver(Header::Stream { channel: 1 }, b"def");
    assert_eq!((status(receive), read()), (Status::OK, b"abcd".to_vec()));
    assert_eq!(stream::take_data(pair.endpoint).unwrap().map(|rest| rest.len()), Some(2));
}

#[test]
fn stream_data_waits_for_the_endpoint_that_pairs_with_its_sender() {
    let pair = Pair::new();
    pair.deliver(Header::Stream { channel: 3 }, b"abc");
    assert!(stream::poll(&pair.worker).is_none());
    let [_second, third] = [(); 2].map(|()| Solo::connect(&pair.worker, false).unwrap());
    assert!(stream::poll(&pair.worker) == Some(third));
}

#[test]
fn cancel_ends_a_posted_receive_but_not_a_matched_one() {
    let pair = Pair::new();
    let receives = [(); 2].map(|()| pair.receive(7, buffer(4)));
    pair.deliver(Header::TagStart { tag: 7, length: 4 }, b"ab");
    for receive in receives {
        cancel::request(request(receive));
    }
    pair.deliver(Header::Fragment {}, b"cd");
    assert_eq!(receives.map(status), [Status::OK, Status::CANCELED]);
}

#[test]
fn cancel_of_a_rendezvous_send_waits_for_the_receivers_answer() {
    let pair = Pair::new();
    let (send, id) = pair.send_large();
    cancel::request(request(send));
    assert_eq!(pair.sent(), [Header::CancelRts { send: id }]);
    assert_eq!(status(send), Status::IN_PROGRESS);
    pair.deliver(Header::Fin { request: id, status: Status::CANCELED }, &[]);
    assert_eq!(status(send), Status::CANCELED);
}

#[test]
fn a_graceful_close_asks_the_peer_to_fetch_an_unmatched_send() {
    let pair = Pair::new();
    let (send, id) = pair.send_large();
    let close = endpoint::close(pair.endpoint, false, &Options::default());
    assert_eq!(pair.sent(), [Header::FetchRts { send: id, may_buffer: true }]);
    assert_eq!(status(close), Status::IN_PROGRESS);
    pair.deliver(Header::Fin { request: id, status: Status::OK }, &[]);
    assert_eq!([send, close].map(status), [Status::OK; 2]);
}

#[test]
fn a_forced_close_cancels_sends_and_resets_the_remote_endpoint() {
    let pair = Pair::new();
    let (send, _) = pair.send_large();
    let close = endpoint::close(pair.endpoint, true, &Options::default());
    assert_eq!(pair.sent(), [Header::Close { channel: 1, reset: true }]);
    assert_eq!([send, close].map(status), [Status::CANCELED, Status::OK]);
}
