//! Tags and streams.

use ferrolane::{ErrorKind, ErrorMode};

use crate::pair::{ANY, LENGTHS, LONG, Pair, WHOLE, pattern};

#[test]
fn tagged_messages_arrive_and_both_buffers_come_back() {
    for pair in Pair::each().chain([Pair::with_mode("tcp", ErrorMode::Failover)]) {
        for length in LENGTHS {
            let (data, room) = (pattern(length), vec![0; LONG + 1]);
            let places = (data.as_ptr(), room.as_ptr());
            let receive = pair.server.receive_tag(0x100, !0xff, room);
            let sent = pair.finish(pair.to_server.send_tag(0x1ab, data)).unwrap();
            let received = pair.finish(receive).unwrap();
            assert!(received.bytes() == pattern(length) && sent == pattern(length));
            assert_eq!((received.tag, received.buffer.len()), (0x1ab, LONG + 1));
            assert_eq!((sent.as_ptr(), received.buffer.as_ptr()), places);
        }
    }
}

#[test]
fn a_probe_tells_the_tag_and_the_length_and_leaves_the_message() {
    let pair = Pair::new("posix");
    assert_eq!(pair.server.probe_tag(0, ANY), None);
    let _send = pair.to_server.send_tag(9, pattern(LONG));
    pair.until(|| pair.server.probe_tag(0, ANY).is_some());
    let probed = pair.server.probe_tag(9, WHOLE).unwrap();
    assert_eq!((probed.tag, probed.length), (9, LONG));
    let received = pair.finish(pair.server.receive_tag(9, WHOLE, vec![0; LONG])).unwrap();
    assert!(received.bytes() == pattern(LONG));
}

#[test]
fn a_message_that_is_too_long_says_both_lengths() {
    let pair = Pair::new("posix");
    let _send = pair.to_server.send_tag(1, pattern(100));
    let error = pair.finish(pair.server.receive_tag(1, WHOLE, vec![0; 99])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Truncated);
    assert_eq!(
        error.to_string(),
        "a tag receive failed: the message has 100 bytes, and the buffer's length is 99"
    );
    assert_eq!(error.into_buffer().len(), 99);
}

#[test]
fn a_cancelled_or_dropped_receive_takes_no_message() {
    let pair = Pair::new("posix");
    let cancelled = pair.server.receive_tag(1, WHOLE, vec![5; 8]);
    cancelled.cancel();
    let error = cancelled.wait().unwrap_err();
    assert_eq!((error.kind(), error.into_buffer()), (ErrorKind::Cancelled, vec![5; 8]));
    drop(pair.server.receive_tag(1, WHOLE, vec![0; 8]));
    drop(pair.to_client.receive_stream(vec![0; 8]));

    let tag = pair.server.receive_tag(1, WHOLE, vec![0; 8]);
    let stream = pair.to_client.receive_stream(vec![0; 8]);
    drop((pair.to_server.send_tag(1, b"tag".into()), pair.to_server.send_stream(b"flow".into())));
    assert_eq!(pair.finish(tag).unwrap().bytes(), b"tag");
    assert_eq!(pair.finish(stream).unwrap().bytes(), b"flow");
}

#[test]
fn a_stream_is_read_at_other_boundaries_than_it_was_written() {
    for pair in Pair::each() {
        let whole = pattern(LONG);
        for piece in whole.chunks(70_001) {
            drop(pair.to_server.send_stream(piece.to_vec()));
        }
        let first = pair.finish(pair.to_client.receive_stream_exact(vec![0; 100_000])).unwrap();
        assert_eq!(first.length, 100_000);
        let (mut read, mut room) = (first.buffer, vec![0; LONG]);
        while read.len() < LONG {
            let received = pair.finish(pair.to_client.receive_stream(room)).unwrap();
            read.extend(received.bytes());
            room = received.buffer;
        }
        assert!(read == whole);
    }
}
