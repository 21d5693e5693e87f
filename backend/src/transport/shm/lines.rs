//! How frames lie on cache lines, and which of those the writer prefetches.

use ferrolane_core::link::Caps;
use ferrolane_core::shm::ring::{LINE, lines_for};
use ferrolane_core::wire::LONGEST_HEADER;

const MOST_PREPARED: u32 = 16;

/// Whether a frame fits one cache line, together with the ring's 4-byte header.
#[inline(always)]
pub fn is_one_line(frame: usize) -> bool {
    frame <= LINE - size_of::<u32>()
}

/// Names the lines that the writer prefetches for writing, counted from the one that the reader
/// polls, assuming that more frames of this many lines follow. The lines of the next frame speed up
/// a reply. Those of the fifth speed up a stream to a distant core, from which a line takes that
/// long to come.
#[inline(always)]
pub fn each_to_prepare(lines: u32, mut prepare: impl FnMut(u32)) {
    if 2 * lines > MOST_PREPARED {
        return (1..MOST_PREPARED + 1).for_each(prepare);
    }
    for line in 1..lines + 1 {
        prepare(line);
        prepare(4 * lines + line);
    }
}

/// The most lines that a message takes, with either of the two fragment sizes that it may get.
pub fn for_message(length: usize, caps: &Caps) -> usize {
    // One more frame's worth may be skipped at the end of the ring.
    let cut_into = |frag: usize| {
        let frame = lines_for(frag.min(length) + LONGEST_HEADER + LINE) as usize;
        (length.div_ceil(frag) + 1) * frame
    };
    cut_into(caps.fragment(length)).max(cut_into(caps.fragment(usize::MAX)))
}

#[cfg(test)]
mod tests {
    #![allow(unsafe_code)]

    use ferrolane_core::shm::ring::{Reader, Writer};

    use super::*;
    use crate::transport::shm::segment::Segment;

    #[test]
    fn a_frame_is_one_line_where_the_ring_says_so() {
        for frame in 0..200 {
            assert_eq!(is_one_line(frame), lines_for(frame) == 1, "{frame} bytes");
        }
    }

    #[test]
    fn the_polled_line_is_never_prepared() {
        let prepared = |lines| {
            let mut all = Vec::new();
            each_to_prepare(lines, |line| all.push(line));
            all
        };
        assert_eq!(prepared(2), [1, 9, 2, 10]);
        assert_eq!(prepared(11), Vec::from_iter(1..=MOST_PREPARED));
    }

    #[test]
    fn a_message_that_was_promised_room_finds_it_however_it_is_cut() {
        let caps =
            Caps { is_local: true, max_frag: 8256, max_bulk_frag: 49_536, ..Caps::default() };
        let (segment, _file) = Segment::create(256 << 10).unwrap();
        // SAFETY: the segment outlives both ends.
        let [ring, _] = unsafe { segment.rings() };
        let (writer, reader) = (Writer::new(ring), Reader::new(ring));
        for round in 0..20_000 {
            let length = (48 << 10) + round * 7919 % (80 << 10);
            // The reader lags as far as it can.
            while !writer.promise(for_message(length, &caps) as u32) {
                assert!(reader.read().unwrap().is_some(), "{length} bytes never fit");
                reader.release();
            }
            let frag = caps.fragment(if round % 3 == 0 { length } else { usize::MAX });
            for start in (0..length).step_by(frag) {
                let frame = frag.min(length - start) + LONGEST_HEADER;
                assert!(writer.reserve(frame).is_some(), "no room at {start} of {length}");
                writer.commit(frame);
            }
        }
    }
}
