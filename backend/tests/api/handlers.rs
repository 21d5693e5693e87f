//! Active messages, and what their handlers may do.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use ferrolane::{ActiveMessage, ErrorKind, ErrorMode, Reply, Worker};

use crate::pair::{LENGTHS, LONG, Pair, WHOLE, drive, pattern};

pub fn keep_messages(worker: &Worker, id: u16) -> Rc<RefCell<Vec<ActiveMessage>>> {
    let kept = Rc::<RefCell<Vec<_>>>::default();
    let keeper = kept.clone();
    worker.on_active_message(id, move |message| keeper.borrow_mut().push(message)).unwrap();
    kept
}

#[test]
fn messages_come_in_order_and_can_be_received_later() {
    for pair in Pair::each() {
        let kept = keep_messages(&pair.server, u16::MAX);
        let header = |length: usize| pattern(length.min(ActiveMessage::MAX_HEADER));
        let sends = LENGTHS.map(|n| {
            pair.to_server.send_active_message(u16::MAX, &header(n), pattern(n), Reply::Unwanted)
        });
        pair.until(|| kept.borrow().len() == LENGTHS.len());
        for (message, length) in kept.take().into_iter().zip(LENGTHS) {
            assert!(message.header() == header(length) && message.length() == length);
            assert!(message.data() == (length < LONG).then_some(&pattern(length)[..]));
            assert!(message.reply_endpoint().is_none());
            let received = pair.finish(message.receive(vec![0; LONG])).unwrap();
            assert!(received.bytes() == pattern(length));
        }
        sends.into_iter().for_each(|send| _ = pair.finish(send).unwrap());
    }
}

#[test]
fn a_header_past_the_limit_is_refused() {
    let pair = Pair::new("posix");
    let header = pattern(ActiveMessage::MAX_HEADER + 1);
    let send = pair.to_server.send_active_message(1, &header, vec![1], Reply::Unwanted);
    let error = send.wait().unwrap_err();
    assert!(error.to_string().contains("8065 bytes and the limit is 8064"), "{error}");
    assert_eq!((error.kind(), error.into_buffer()), (ErrorKind::InvalidInput, vec![1]));
}

#[test]
fn a_reply_endpoint_is_the_one_that_connect_makes_later() {
    let pair = Pair::new("posix");
    let kept = keep_messages(&pair.server, 1);
    let second = pair.client.connect(&pair.server.address(), ErrorMode::Peer).unwrap();
    drop(second.send_stream(b"early".into()));
    drop(second.send_active_message(1, &[], vec![], Reply::Wanted));
    pair.until(|| kept.borrow().len() == 1);
    let message = kept.take().remove(0);
    drop(message.reply_endpoint().unwrap().send_stream(b"reply".into()));
    assert_eq!(pair.finish(second.receive_stream_exact(vec![0; 5])).unwrap().bytes(), b"reply");

    let adopted = pair.server.connect(&pair.client.address(), ErrorMode::Peer).unwrap();
    assert_eq!(pair.finish(adopted.receive_stream(vec![0; 9])).unwrap().bytes(), b"early");
    pair.finish(adopted.close()).unwrap();
    // This one takes the closed one's place in the worker's pool.
    let _third = pair.server.connect(&pair.client.address(), ErrorMode::Peer).unwrap();
    let stale = message.reply_endpoint().unwrap();
    assert_eq!(stale.send_tag(1, vec![]).wait().unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_message_for_an_endpoint_that_is_closing_gets_a_closed_one() {
    let Pair { client, server, to_server, to_client, .. } = Pair::new("posix");
    let kept = keep_messages(&server, 1);
    drop(to_client.send_tag(1, pattern(LONG)));
    let close = to_client.close();
    drop(to_server.send_active_message(1, &[], vec![], Reply::Wanted));
    drive(&[&client, &server], || kept.borrow().len() == 1);
    let _receive = client.receive_tag(1, WHOLE, vec![0; LONG]);
    drive(&[&client, &server], || close.is_finished());
    let _next = server.connect(&client.address(), ErrorMode::Peer).unwrap();
    let stale = kept.borrow()[0].reply_endpoint().unwrap();
    assert_eq!(stale.send_tag(1, vec![]).wait().unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_panic_reaches_the_caller_and_costs_no_other_message() {
    let pair = Pair::new("posix");
    let seen = Rc::<RefCell<Vec<u8>>>::default();
    let log = seen.clone();
    let handler = move |message: ActiveMessage| {
        assert_ne!(message.header(), [2], "this handler panics on purpose");
        log.borrow_mut().extend(message.header());
    };
    pair.server.on_active_message(1, handler).unwrap();
    let sends = [1, 2, 3]
        .map(|n| pair.to_server.send_active_message(1, &[n], pattern(LONG), Reply::Wanted));
    assert!(catch_unwind(AssertUnwindSafe(|| pair.until(|| seen.borrow().len() == 2))).is_err());
    pair.until(|| *seen.borrow() == [1, 3]);
    sends.into_iter().for_each(|send| _ = pair.finish(send).unwrap());
}

#[test]
fn a_handler_may_make_progress_replace_itself_and_drop_its_worker() {
    let Pair { client, server, to_server, to_client, .. } = Pair::new("posix");
    let server = Rc::new(server);
    let (mut own, calls) = (Some(server.clone()), Rc::new(Cell::new(0)));
    let count = calls.clone();
    let handler = move |message: ActiveMessage| {
        let server = own.take().expect("it runs once");
        let inner = count.clone();
        server.on_active_message(1, move |_| inner.set(inner.get() + 1)).unwrap();
        (0..100).for_each(|_| _ = server.progress());
        assert_eq!(count.replace(1), 0, "no handler runs inside another");
        drop(server);
        assert_eq!(message.data(), Some(&b"data"[..]));
    };
    server.on_active_message(1, handler).unwrap();
    drop(server);
    for _ in 0..2 {
        drop(to_server.send_active_message(1, &[], b"data".into(), Reply::Unwanted));
    }
    drop(to_server.send_stream(b"!".into()));
    let last = to_client.receive_stream(vec![0]);
    drive(&[&client], || last.finishes_within(std::time::Duration::ZERO));
    assert_eq!(calls.get(), 1, "a dropped worker has no handlers");
}
