//! Copies of the numbered frames that the peer has not acknowledged.

use crate::Result;
use crate::base::{Array, Source};
use crate::wire::Header;

/// The receiver acknowledges whenever this much has arrived, counted by `footprint`.
pub(crate) const ACK_EVERY: usize = 384 << 10;
const CAPACITY: usize = 1 << 20;

const PREFIX: usize = size_of::<u32>();
const WRAP: u32 = u32::MAX;

pub(crate) const fn footprint(length: usize) -> usize {
    (PREFIX + length).next_multiple_of(PREFIX)
}

/// A frame's number, and its byte position counted from the first frame ever.
#[derive(Clone, Copy, PartialEq)]
struct Cursor {
    number: u64,
    position: u64,
}

pub(crate) struct Replay {
    bytes: Array<u8>,
    oldest: Cursor,
    /// The next frame to repeat. It is `end` unless a replay is running.
    cursor: Cursor,
    end: Cursor,
    acknowledged: u64,
}

fn index(position: u64) -> usize {
    (position % CAPACITY as u64) as usize
}

impl Replay {
    /// `number` is that of the first frame to keep.
    pub fn new(source: &'static dyn Source, number: u64) -> Result<Replay> {
        let (bytes, start) = (Array::filled(source, CAPACITY, 0)?, Cursor { number, position: 0 });
        Ok(Replay { bytes, oldest: start, cursor: start, end: start, acknowledged: 0 })
    }

    /// Twice the length, because a frame is never split at the end of the buffer.
    pub fn has_room(&self, length: usize) -> bool {
        self.end.position - self.oldest.position + 2 * footprint(length) as u64 <= CAPACITY as u64
    }

    pub fn keep(&mut self, header: Header, payload: &[u8]) {
        let length = header.size() + payload.len();
        let mut at = index(self.end.position);
        if at + footprint(length) > CAPACITY {
            self.bytes[at..][..PREFIX].copy_from_slice(&WRAP.to_ne_bytes());
            self.end.position += (CAPACITY - at) as u64;
            at = 0;
        }
        let (prefix, frame) = self.bytes[at..].split_at_mut(PREFIX);
        prefix.copy_from_slice(&(length as u32).to_ne_bytes());
        header.write(frame);
        frame[header.size()..length].copy_from_slice(payload);
        self.end.number += 1;
        self.end.position += footprint(length) as u64;
        self.cursor = self.end;
    }

    /// The frame at `cursor`, and the cursor behind it.
    fn frame_at(&self, cursor: Cursor) -> (&[u8], Cursor) {
        let at = index(cursor.position);
        let prefix = self.bytes[at..].first_chunk().copied().unwrap_or_default();
        match u32::from_ne_bytes(prefix) {
            WRAP => self
                .frame_at(Cursor { position: cursor.position + (CAPACITY - at) as u64, ..cursor }),
            length => {
                let position = cursor.position + footprint(length as usize) as u64;
                let frame = &self.bytes[at + PREFIX..][..length as usize];
                (frame, Cursor { number: cursor.number + 1, position })
            }
        }
    }

    /// Returns false for a count of frames that were never sent.
    pub fn acknowledge(&mut self, count: u64) -> bool {
        if count > self.end.number {
            return false;
        }
        self.acknowledged = self.acknowledged.max(count);
        // A lane counts the frames that cross it, so a running replay may not skip any.
        while self.oldest.number < self.acknowledged.min(self.cursor.number) {
            self.oldest = self.frame_at(self.oldest).1;
        }
        true
    }

    /// Starts a replay, and returns the number of its first frame.
    pub fn rewind(&mut self) -> u64 {
        self.cursor = self.end;
        self.acknowledge(self.acknowledged);
        self.cursor = self.oldest;
        self.cursor.number
    }

    /// Repeats frames while `send` takes them. Returns whether the replay is over.
    pub fn repeat(&mut self, mut send: impl FnMut(Header, &[u8]) -> bool) -> bool {
        while self.cursor != self.end {
            let (frame, next) = self.frame_at(self.cursor);
            if Header::parse(frame).is_some_and(|(header, payload)| !send(header, payload)) {
                return false;
            }
            self.cursor = next;
        }
        self.acknowledge(self.acknowledged)
    }
}

#[cfg(test)]
mod tests {
    use std::vec;
    use std::vec::Vec;

    use super::{ACK_EVERY, Replay, footprint};
    use crate::base::testing::{for_seeds, heap};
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
}
