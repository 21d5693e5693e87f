//! A hash map from 64-bit keys, with open addressing. It takes no memory while it was never used.
#![allow(unsafe_code)]

use core::cell::{Cell, UnsafeCell};

use super::Result;
use super::{Array, Source};

type Slots<V> = Array<Option<(u64, V)>>;

const SMALLEST: usize = 4;

pub(crate) struct Map<V: Copy> {
    slots: UnsafeCell<Slots<V>>,
    length: Cell<usize>,
}

#[inline]
fn home(key: u64, mask: usize) -> usize {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (key ^ (key >> 32)).wrapping_mul(GOLDEN);
    (mixed >> 32) as usize & mask
}

/// The slot that holds `key`, or the empty one where it belongs.
#[cfg_attr(not(target_os = "none"), inline(always))]
fn position<V>(slots: &[Option<(u64, V)>], key: u64) -> usize {
    let mask = slots.len().wrapping_sub(1);
    let mut index = home(key, mask);
    while matches!(slots.get(index), Some(Some((found, _))) if *found != key) {
        index = (index + 1) & mask;
    }
    index
}

impl<V: Copy> Map<V> {
    pub fn new(source: &'static dyn Source) -> Self {
        Map { slots: UnsafeCell::new(Array::empty(source)), length: Cell::new(0) }
    }

    #[inline]
    fn with<R>(&self, act: impl FnOnce(&mut Slots<V>) -> R) -> R {
        // SAFETY: the map is not `Sync`, and no `act` in this file reaches the map again.
        act(unsafe { &mut *self.slots.get() })
    }

    #[inline]
    pub fn get(&self, key: u64) -> Option<V> {
        self.with(
            #[inline(always)]
            |slots| slots.get(position(slots, key))?.map(|(_, value)| value),
        )
    }

    /// Makes sure that one more key can be inserted.
    #[inline]
    pub fn reserve(&self) -> Result {
        let length = self.length.get();
        self.with(|slots| if 2 * length < slots.len() { Ok(()) } else { grow(slots, length + 1) })
    }

    /// Makes sure that a new map can take this many keys.
    pub fn reserve_for(&self, keys: usize) -> Result {
        if keys == 0 { Ok(()) } else { self.with(|slots| grow(slots, keys)) }
    }

    /// What a map with room for this many keys holds of its source.
    pub const fn size_for(keys: usize) -> usize {
        if keys == 0 { 0 } else { slots_for(keys) * size_of::<Option<(u64, V)>>() }
    }

    /// Cannot fail for a key that is present, or after `reserve`.
    pub fn insert(&self, key: u64, value: V) -> Result {
        if self.get(key).is_none() {
            self.reserve()?;
            self.length.set(self.length.get() + 1);
        }
        self.with(|slots| {
            let index = position(slots, key);
            slots[index] = Some((key, value));
        });
        Ok(())
    }

    pub fn remove(&self, key: u64) -> Option<V> {
        self.with(|slots| {
            let mut hole = position(slots, key);
            let (_, value) = slots.get_mut(hole)?.take()?;
            self.length.set(self.length.get() - 1);
            let mask = slots.len() - 1;
            let mut index = (hole + 1) & mask;
            while let Some((key, _)) = slots[index] {
                if index.wrapping_sub(home(key, mask)) & mask >= index.wrapping_sub(hole) & mask {
                    // A swap is quicker, but brings `memmove` into a board's image.
                    if cfg!(target_os = "none") {
                        slots[hole] = slots[index].take();
                    } else {
                        slots.swap(hole, index);
                    }
                    hole = index;
                }
                index = (index + 1) & mask;
            }
            Some(value)
        })
    }

    pub fn is_empty(&self) -> bool {
        self.length.get() == 0
    }

    /// Forgets every key and returns the memory.
    pub fn clear(&self) {
        self.with(|slots| *slots = Array::empty(slots.source()));
        self.length.set(0);
    }
}

const fn slots_for(keys: usize) -> usize {
    if 2 * keys < SMALLEST { SMALLEST } else { (2 * keys).next_power_of_two() }
}

#[cold]
fn grow<V: Copy>(slots: &mut Slots<V>, keys: usize) -> Result {
    let mut larger = Array::filled(slots.source(), slots_for(keys), None)?;
    for &(key, value) in slots.iter().flatten() {
        let index = position(&larger, key);
        larger[index] = Some((key, value));
    }
    *slots = larger;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::Map;
    use crate::base::testing::{for_seeds, heap};

    #[test]
    fn a_map_agrees_with_a_tree() {
        for_seeds(20, |below| {
            let (heap, mut model) = (heap(), BTreeMap::new());
            let (map, keys, shift) = (Map::new(heap), 4 + below(300), below(56));
            for value in 0..3000 {
                let key = (below(keys) as u64) << shift;
                heap.is_dry.set(below(4) == 0);
                match below(1000) {
                    0 => {
                        map.clear();
                        model.clear();
                    }
                    1..550 => match map.insert(key, value) {
                        Ok(()) => _ = model.insert(key, value),
                        Err(_) => assert!(heap.is_dry.get() && !model.contains_key(&key)),
                    },
                    _ => assert_eq!(map.remove(key), model.remove(&key)),
                }
                let key = (below(keys) as u64) << shift;
                assert_eq!(
                    (map.get(key), map.is_empty()),
                    (model.get(&key).copied(), model.is_empty())
                );
            }
            drop(map);
            assert_eq!(heap.chunks.get(), 0);
        });
    }

    #[test]
    fn an_insert_after_reserve_needs_no_memory() {
        let heap = heap();
        let map = Map::new(heap);
        for key in 0..100 {
            heap.is_dry.set(false);
            map.reserve().unwrap();
            heap.is_dry.set(true);
            assert_eq!(map.insert(key, ()), Ok(()));
        }
    }
}
