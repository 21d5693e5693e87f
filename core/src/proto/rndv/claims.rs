//! How the two ends of a local rendezvous share out its chunks, through one word in shared memory.
//!
//! The word holds a ticket and the range of chunks that nobody has claimed. The ticket is made of the
//! receive's id, which is never reused, so a late frame cannot claim a chunk of another message.

use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering};

const CHUNK: usize = 256 << 10;
pub(super) const MOST_CHUNKS: u8 = 64;
const PAGE: usize = 4096;

pub(super) fn chunk_count(length: usize) -> u8 {
    (length / CHUNK).clamp(2, MOST_CHUNKS.into()) as u8
}

/// The first is a page longer, because the receiver starts on it before the sender hears of the rest.
pub(super) fn chunk(length: usize, index: u8) -> Range<usize> {
    let size = length.div_ceil(chunk_count(length).into()).next_multiple_of(PAGE);
    let end_of = |chunks: usize| size.saturating_mul(chunks).saturating_add(PAGE).min(length);
    (if index == 0 { 0 } else { end_of(index.into()) })..end_of(usize::from(index) + 1)
}

#[derive(Clone, Copy)]
pub(super) struct Claims<'a> {
    word: &'a AtomicUsize,
    /// In the word's upper bits. Below it are the first unclaimed chunk, and the end of those.
    ticket: usize,
}

impl<'a> Claims<'a> {
    /// For the chunks of a `CoopRtr`.
    pub fn of_chunks(word: &'a AtomicUsize, receive: u64) -> Self {
        Claims { word, ticket: (receive as usize) << 17 }
    }

    /// For a `TryRtr`, whose one chunk is the whole message.
    pub fn of_message(word: &'a AtomicUsize, receive: u64) -> Self {
        Claims { word, ticket: (receive as usize) << 17 | 1 << 16 }
    }

    pub fn publish(self, chunks: Range<u8>) {
        self.word.store(self.word_for(chunks), Ordering::Release);
    }

    fn word_for(self, chunks: Range<u8>) -> usize {
        self.ticket | usize::from(chunks.start) << 8 | usize::from(chunks.end)
    }

    fn unclaimed(self, word: usize) -> Range<u8> {
        if word & !0xffff == self.ticket { (word >> 8) as u8..word as u8 } else { 0..0 }
    }

    pub fn is_any_left(self) -> bool {
        !self.unclaimed(self.word.load(Ordering::Relaxed)).is_empty()
    }

    /// The receiver takes chunks from the front.
    pub fn take_first(self) -> Option<u8> {
        self.take(Range::next)
    }

    /// The sender takes them from the back.
    pub fn take_last(self) -> Option<u8> {
        self.take(Range::next_back)
    }

    fn take(self, pick: fn(&mut Range<u8>) -> Option<u8>) -> Option<u8> {
        let before = self.word.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |word| {
            let mut chunks = self.unclaimed(word);
            pick(&mut chunks)?;
            Some(self.word_for(chunks))
        });
        pick(&mut self.unclaimed(before.ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_ends_take_each_chunk_once() {
        let word = AtomicUsize::new(0);
        let claims = Claims::of_chunks(&word, 7);
        claims.publish(1..4);
        let taken =
            [claims.take_last(), claims.take_first(), claims.take_last(), claims.take_first()];
        assert_eq!(taken, [Some(3), Some(1), Some(2), None]);
    }

    #[test]
    fn a_late_frame_claims_nothing_however_many_messages_have_passed() {
        let word = AtomicUsize::new(0);
        for later in [1, 1 << 15, 1 << 16, 1 << 32] {
            Claims::of_chunks(&word, 7 + later).publish(1..4);
            assert_eq!(Claims::of_chunks(&word, 7).take_last(), None);
        }
        Claims::of_chunks(&word, 7).publish(1..4);
        assert_eq!(Claims::of_message(&word, 7).take_last(), None);
    }

    #[test]
    fn the_chunks_cover_the_message_without_overlap() {
        for length in [0, 1, PAGE, 3 * PAGE + 1, CHUNK * 5 - 1, CHUNK * 1000 + 7] {
            let chunks = (0..chunk_count(length)).map(|index| chunk(length, index));
            let end = chunks.fold(0, |end, chunk| {
                assert_eq!(chunk.start, end);
                chunk.end
            });
            assert_eq!(end, length);
        }
    }
}
