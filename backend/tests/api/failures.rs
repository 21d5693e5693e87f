//! Bad input, lost peers and closes.

use std::cell::Cell;
use std::rc::Rc;

use ferrolane::{Access, Address, Context, Endpoint, Error, ErrorKind, ErrorMode, Region};
use ferrolane::{Reply, Worker};

use crate::handlers::keep_messages;
use crate::pair::{LONG, Pair, WHOLE, context, drive, pattern};

fn assert_says(error: Error, kind: ErrorKind, words: &str) {
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

fn watch(endpoint: &Endpoint) -> Rc<Cell<Option<ErrorKind>>> {
    let failure = Rc::new(Cell::new(None));
    let noted = failure.clone();
    endpoint.on_failure(move |error| noted.set(Some(error.kind())));
    failure
}

#[test]
fn errors_name_their_cause() {
    let invalid = |error, words| assert_says(error, ErrorKind::InvalidInput, words);
    let refusal = |name, value| Context::with_settings(&[(name, value)]).unwrap_err();
    invalid(refusal("UCX_TSL", "tcp"), "UCX_TSL is not a setting; did you mean UCX_TLS?");
    invalid(refusal("UCX_RNDV_THRESH", "a\nlot"), "UCX_RNDV_THRESH='a\\nlot' is not valid");

    let pair = Pair::new("tcp");
    let mut address = pair.server.address().to_bytes();
    assert_eq!(Address::from_bytes(&address).unwrap(), pair.server.address());
    invalid(pair.to_server.open_key(&address).unwrap_err(), "not made by Ferrolane");
    invalid(Address::from_bytes(&address[..20]).unwrap_err(), "pass all of its bytes");
    address[20] ^= 1;
    invalid(Address::from_bytes(&address).unwrap_err(), "its checksum is wrong");

    let loner = Worker::new(&context("sm")).unwrap();
    let error = loner.connect(&pair.server.address(), ErrorMode::Peer).unwrap_err();
    assert_says(error, ErrorKind::Unreachable, "it has UCX_TLS=tcp and this side has UCX_TLS=sm");
}

#[test]
fn what_may_cross_threads_does() {
    fn crosses<T: Send + Sync + 'static>() {}
    let _ = [crosses::<Context>, crosses::<Address>, crosses::<Region>, crosses::<Error>];
    let context = context("sm");
    let making = std::thread::spawn(move || Region::new(&context, 8, Access::Read));
    assert_eq!(making.join().unwrap().unwrap().length(), 8);
}

#[test]
fn a_lost_peer_gives_buffers_back_and_then_calls_the_handler() {
    for Pair { client, server, to_server, to_client, .. } in Pair::each() {
        let failure = watch(&to_server);
        let send = to_server.send_tag(1, pattern(LONG));
        let receive = to_server.receive_stream(vec![3; 8]);
        drop((server, to_client));
        drive(&[&client], || failure.get().is_some());
        assert!(send.is_finished() && receive.is_finished());
        assert_eq!(failure.get(), Some(ErrorKind::ConnectionReset));
        assert!(send.wait().unwrap_err().into_buffer() == pattern(LONG));
        assert_eq!(receive.wait().unwrap_err().into_buffer(), [3; 8]);

        let error = to_server.send_tag(1, vec![]).wait().unwrap_err();
        assert_says(error, ErrorKind::ConnectionReset, "a tag send failed: Connection reset");
        let late = watch(&to_server);
        client.progress();
        assert_eq!(late.get(), Some(ErrorKind::ConnectionReset));
        to_server.close().wait().unwrap();
    }
}

#[test]
fn a_reply_endpoint_fails_with_its_peer() {
    let Pair { client, server, to_server, .. } = Pair::new("posix");
    let kept = keep_messages(&server, 1);
    let second = client.connect(&server.address(), ErrorMode::Peer).unwrap();
    drop(second.send_active_message(1, &[], pattern(LONG), Reply::Wanted));
    drive(&[&client, &server], || kept.borrow().len() == 1);
    let message = kept.take().remove(0);
    let reply = message.reply_endpoint().unwrap();
    let failure = watch(&reply);
    drop((client, to_server, second));
    drive(&[&server], || failure.get().is_some());
    assert_eq!(reply.flush().wait().unwrap_err().kind(), ErrorKind::ConnectionReset);
    let error = message.receive(vec![0; LONG]).wait().unwrap_err();
    assert_eq!((error.kind(), error.into_buffer().len()), (ErrorKind::ConnectionReset, LONG));
}

#[test]
fn an_abort_cancels_operations_and_tells_the_other_half() {
    for Pair { client, server, to_server, to_client, .. } in Pair::each() {
        let (own, theirs) = (watch(&to_server), watch(&to_client));
        let send = to_server.send_tag(1, pattern(LONG));
        to_server.abort().wait().unwrap();
        assert_eq!(send.wait().unwrap_err().kind(), ErrorKind::Cancelled);
        drive(&[&client, &server], || theirs.get().is_some());
        assert_eq!((own.get(), theirs.get()), (None, Some(ErrorKind::ConnectionReset)));
    }
}

#[test]
fn after_a_close_the_sender_may_go() {
    for Pair { client, server, to_server, .. } in Pair::each() {
        let receive = server.receive_tag(1, WHOLE, vec![0; LONG]);
        drop(to_server.send_tag(1, pattern(LONG)));
        let close = to_server.close();
        drive(&[&client, &server], || close.is_finished());
        close.wait().unwrap();
        drop(client);
        assert!(receive.wait().unwrap().bytes() == pattern(LONG));
    }
}
