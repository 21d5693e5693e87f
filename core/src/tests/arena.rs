use core::alloc::Layout;
use core::ptr::NonNull;
use std::vec::Vec;

use super::for_seeds;
use crate::Source;
use crate::bare::Arena;

#[test]
fn an_arena_hands_out_each_byte_once_and_ends_whole() {
    for_seeds(20, |below| {
        let (offset, length) = (below(16), Arena::OVERHEAD + below(4000));
        let memory = NonNull::from(&mut std::vec![0_u8; offset + length].leak()[offset..]);
        let bounds = memory.addr().get()..=memory.addr().get() + length;
        // SAFETY: the memory is leaked, and long enough.
        let arena = unsafe { Arena::within(memory) };
        let whole = arena.spare();
        assert!(whole + Arena::OVERHEAD >= length - length % 16);
        let give = |(chunk, layout, fill): (NonNull<[u8]>, Layout, u8)| {
            // SAFETY: the chunk was taken with this layout, and filled.
            unsafe {
                assert!(chunk.as_ref().iter().all(|&byte| byte == fill));
                arena.give(chunk.cast(), layout);
            }
        };
        let mut held = Vec::new();
        for round in 0..2000 {
            let layout = Layout::from_size_align(below(300), 1 << below(5)).unwrap();
            if !held.is_empty() && below(2) == 0 {
                give(held.swap_remove(below(held.len())));
            } else if let Some(start) = arena.take(layout) {
                let at = start.addr().get();
                assert!(bounds.contains(&at) && bounds.contains(&(at + layout.size())));
                assert_eq!(at % layout.align(), 0);
                // SAFETY: the chunk is that long.
                unsafe { start.write_bytes(round as u8, layout.size()) };
                held.push((
                    NonNull::slice_from_raw_parts(start, layout.size()),
                    layout,
                    round as u8,
                ));
            }
            let taken = held.iter().map(|(chunk, ..)| Arena::footprint(chunk.len().max(1)));
            assert_eq!(arena.spare() + taken.sum::<usize>(), whole);
        }
        held.into_iter().for_each(give);
        assert!(arena.take(Layout::from_size_align(16, 32).unwrap()).is_none());
        assert!(arena.take(Layout::array::<u8>(whole + 1).unwrap()).is_none());
        assert_eq!(arena.take(Layout::array::<u8>(whole).unwrap()).is_some(), whole > 0);
    });
}
