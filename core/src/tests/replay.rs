use std::vec;
use std::vec::Vec;

use super::{for_seeds, heap};
use crate::peer::replay::{ACK_EVERY, Replay, footprint};
use crate::wire::Header;

#[test]
fn a_replay_repeats_every_unacknowledged_frame_in_order() {
    for_seeds(8, |below| {
        let (mut replay, longest) = (Replay::new(heap(), 0).unwrap(), 100 << below(11));
        let (mut lengths, mut acknowledged, mut cursor) = (Vec::new(), 0, None);
        for _ in 0..4000 {
            let (length, header) = (below(longest), Header::Tag { tag: lengths.len() as u64 });
            match (below(20), cursor) {
                (0, _) => {
                    let count = lengths.len() - below(lengths.len().min(30) + 1);
                    assert!(replay.acknowledge(count as u64));
                    acknowledged = acknowledged.max(count);
                }
                (1, _) => {
                    assert_eq!(replay.rewind(), acknowledged as u64);
                    cursor = Some(acknowledged);
                }
                (_, Some(mut next)) => {
                    let stop = next + below(100);
                    let is_over = replay.repeat(|header, payload| {
                        assert_eq!(header, Header::Tag { tag: next as u64 });
                        assert!(payload == vec![next as u8; lengths[next]]);
                        next += 1;
                        next <= stop
                    });
                    next = next.min(stop);
                    assert_eq!(is_over, next == lengths.len());
                    cursor = (!is_over).then_some(next);
                }
                _ if replay.has_room(header.size() + length) => {
                    replay.keep(header, &vec![lengths.len() as u8; length]);
                    lengths.push(length);
                }
                _ => {
                    let kept = lengths[acknowledged..].iter().map(|&length| footprint(length));
                    assert!(kept.sum::<usize>() >= ACK_EVERY, "full before an Ack is due");
                }
            }
        }
        assert!(!replay.acknowledge(lengths.len() as u64 + 1));
    });
}
