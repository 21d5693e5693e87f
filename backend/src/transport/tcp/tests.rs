//! The framing, from one end's `Outbound` to the other's `Inbound`.
#![allow(unsafe_code)]

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::ptr::NonNull;

use ferrolane_core::wire::Header;

use super::inbound::Inbound;
use super::outbound::{Outbound, VOID_FRAME};
use super::{PREFIX, VOID, footprint};

const LENGTH: usize = 2051;

fn sockets() -> (UnixStream, UnixStream) {
    let (near, far) = UnixStream::pair().unwrap();
    far.set_nonblocking(true).unwrap();
    (near, far)
}

/// The bytes that leave for a payload at this offset into its page, and that payload.
fn sent(header: Header, offset: usize) -> (Vec<u8>, Vec<u8>) {
    let source: Vec<u8> = (0..3 << 12).map(|at| (at % 251) as u8).collect();
    let payload = &source[source.as_ptr().align_offset(1 << 12) + offset..][..LENGTH];
    let ((near, mut far), mut bytes) = (sockets(), Vec::new());
    assert!(Outbound::new().unwrap().send(near.as_raw_fd(), header, payload, false));
    drop(near);
    far.read_to_end(&mut bytes).unwrap();
    (bytes, payload.to_vec())
}

/// The frames in `bytes`, if those arrive `step` at a time.
fn received(bytes: &[u8], step: usize) -> std::io::Result<Vec<Vec<u8>>> {
    let ((mut near, far), inbound) = (sockets(), Inbound::new()?);
    let (mut frames, mut missing) = (Vec::<Vec<u8>>::new(), 0);
    for part in bytes.chunks(step) {
        near.write_all(part)?;
        inbound.readable.set(true);
        loop {
            if let Some(frame) = frames.last_mut().filter(|_| missing > 0) {
                let at = frame.len() - missing;
                let into = NonNull::new(frame[at..].as_mut_ptr());
                // SAFETY: the frame has that much room there.
                match unsafe { inbound.receive_rest(far.as_raw_fd(), into, missing) }? {
                    Some(length) => missing -= length,
                    None => (_, missing) = (frames.pop(), 0),
                }
            }
            let next = if missing == 0 { inbound.next(far.as_raw_fd())? } else { None };
            let Some(frame) = next else { break };
            assert_eq!(frame.bytes.addr().get() % 8, PREFIX);
            // SAFETY: the frame is readable until the release.
            frames.push([unsafe { frame.bytes.as_ref() }, &vec![0; frame.missing]].concat());
            missing = frame.missing;
            inbound.release();
        }
    }
    Ok(frames)
}

#[test]
fn a_payload_never_lies_just_ahead_of_its_source() {
    let header = Header::Tag { tag: 7 };
    for offset in (0..VOID_FRAME).chain(4096 - VOID_FRAME..4096) {
        let void = sent(header, offset).0.len() - footprint(header.size() + LENGTH + 1);
        let ahead = (void + PREFIX + header.size()).wrapping_sub(offset) % 4096;
        assert!(ahead == 0 || ahead >= VOID_FRAME, "{ahead} bytes ahead of offset {offset}");
    }
}

#[test]
fn frames_arrive_whole_however_they_are_cut() {
    let headers = [Header::Tag { tag: 7 }, Header::Bulk { receive: 1, attempt: 2, offset: 3 }];
    let frames = [(0, 0), (1, 0), (1, 500), (0, 3), (0, 500), (1, 9), (0, 0)]
        .map(|(kind, offset)| (headers[kind], sent(headers[kind], offset)));
    let bytes: Vec<u8> = frames.iter().flat_map(|(_, (bytes, _))| bytes.clone()).collect();
    for step in [1, 3, 7, 64, 67, 100, 2100, bytes.len()] {
        let arrived = received(&bytes, step).unwrap();
        let parsed: Vec<_> = arrived.iter().map(|frame| Header::parse(frame).unwrap()).collect();
        let expected = frames.each_ref().map(|(header, (_, payload))| (*header, &payload[..]));
        assert_eq!(parsed, expected, "{step} bytes at a time");
    }
}

#[test]
fn a_length_above_the_limit_is_refused_without_waiting_for_its_frame() {
    let prefix = (1_u32 << 20).to_le_bytes();
    assert_eq!(received(&prefix, PREFIX).unwrap_err().kind(), ErrorKind::InvalidData);
}

#[test]
fn a_void_frame_is_passed_over_however_it_is_cut() {
    let good = Header::Tag { tag: 7 };
    for header in [good, Header::Bulk { receive: 1, attempt: 2, offset: 3 }] {
        let ((mut bytes, _), (behind, payload)) = (sent(header, 500), sent(good, 500));
        bytes[1000..].fill(VOID);
        bytes.extend(behind);
        for step in [1, 7, 100, bytes.len()] {
            let arrived = received(&bytes, step).unwrap();
            let parsed: Vec<_> = arrived.iter().map(|frame| Header::parse(frame)).collect();
            assert_eq!(parsed, [Some((good, &payload[..]))], "{step} bytes at a time");
        }
    }
}

#[test]
fn void_frames_give_their_room_back() {
    let header = Header::Tag { tag: 7 };
    let (good, payload) = sent(header, 500);
    let mut void = good.clone();
    void[1000..].fill(VOID);
    // They fill the buffer, and none of them is returned to the caller and released.
    let arrived = received(&[void.repeat(130), good].concat(), 4096).unwrap();
    let parsed: Vec<_> = arrived.iter().map(|frame| Header::parse(frame)).collect();
    assert_eq!(parsed, [Some((header, &payload[..]))]);
}
