use core::ffi::c_void;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::vec::Vec;

use super::{for_seeds, heap};
use crate::base::{Hook, Hooked, List, Map, Pool, Ref};
use crate::{Extension, Status};

#[test]
fn a_map_agrees_with_a_tree() {
    for_seeds(20, |below| {
        let (heap, mut model) = (heap(), BTreeMap::new());
        let (map, keys, shift) = (Map::new(heap), 4 + below(300), below(56));
        for value in 0..3000 {
            let key = (below(keys) as u64) << shift;
            heap.is_dry.set(below(4) == 0);
            match below(1000) {
                0 => (map.clear(), model.clear()).0,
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

struct Item(usize, Hook<Item>);

impl Hooked for Item {
    fn hook(&self, _: usize) -> &Hook<Self> {
        &self.1
    }
}

#[test]
fn a_list_agrees_with_a_deque() {
    for_seeds(10, |below| {
        let items: Vec<Item> = (0..1 + below(8)).map(|number| Item(number, Hook::new())).collect();
        let (list, mut model) = (List::<Item, 0>::new(), VecDeque::new());
        for _ in 0..2000 {
            // SAFETY: the items outlive the list.
            let item = unsafe { Ref::from_raw(NonNull::from(&items[below(items.len())])) };
            match below(7) {
                0..3 => {
                    list.include(item);
                    model.extend((!model.contains(&item.0)).then_some(item.0));
                }
                3 => (list.remove(item), model.retain(|&number| number != item.0)).0,
                4 => assert_eq!(list.pop().map(|item| item.0), model.pop_front()),
                5 => (list.rotate(), model.rotate_left(model.len().min(1))).0,
                _ => {
                    list.iter().filter(|it| it.0 % 3 == item.0 % 3).for_each(|it| list.remove(it));
                    model.retain(|number| number % 3 != item.0 % 3);
                }
            }
            let backwards = core::iter::successors(list.last(), |&item| list.before(item));
            assert!(backwards.map(|item| item.0).eq(model.iter().rev().copied()));
            assert!(list.iter().map(|item| item.0).eq(model.iter().copied()));
        }
    });
}

#[test]
fn a_pool_keeps_objects_apart_and_drops_each_once() {
    for_seeds(10, |below| {
        let (heap, witness) = (heap(), Rc::new(()));
        let (pool, mut taken) = (Pool::new(heap, Extension::default()), Vec::new());
        for number in 0..3000_usize {
            heap.is_dry.set(below(3) == 0);
            if below(5) < 2 && !taken.is_empty() {
                let (object, number): (Ref<(usize, Rc<()>)>, _) =
                    taken.swap_remove(below(taken.len()));
                assert_eq!(object.0, number);
                // SAFETY: the object is from this pool, and this was the last copy.
                unsafe { pool.give(object) };
                continue;
            }
            let had_free = pool.has_free();
            match pool.take(|| (number, witness.clone())) {
                Ok(object) => taken.push((object, number)),
                Err(status) => {
                    assert!(status == Status::NO_MEMORY && heap.is_dry.get() && !had_free)
                }
            }
        }
        assert_eq!(pool.in_use(), taken.len());
        drop(pool);
        assert_eq!((heap.chunks.get(), Rc::strong_count(&witness)), (0, 1));
    });
}

#[test]
fn an_extension_is_set_up_once_and_survives_reuse() {
    static LIVE: AtomicUsize = AtomicUsize::new(0);
    const SIZE: usize = 40;
    unsafe extern "C" fn init(extension: *mut c_void) {
        LIVE.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the pool passes that many bytes.
        unsafe { extension.write_bytes(7, SIZE) };
    }
    extern "C" fn cleanup(_: *mut c_void) {
        LIVE.fetch_sub(1, Ordering::Relaxed);
    }
    // SAFETY: the functions keep within the size.
    let pool = Pool::new(heap(), unsafe { Extension::new(SIZE, Some(init), Some(cleanup)) });
    for _ in 0..2 {
        let objects: Vec<_> = (0..50).map(|_| pool.take(|| [u64::MAX; 3]).unwrap()).collect();
        for object in objects {
            // SAFETY: the extension follows its object.
            let extension = unsafe { object.as_raw().add(1).cast::<[u8; SIZE]>().as_ref() };
            assert_eq!((extension, extension.as_ptr().addr() % 16), (&[7; SIZE], 0));
            assert_eq!(*object, [u64::MAX; 3]);
            // SAFETY: the object is from this pool, and this was the last copy.
            unsafe { pool.give(object) };
        }
        assert_eq!(LIVE.load(Ordering::Relaxed), 50);
    }
    drop(pool);
    assert_eq!(LIVE.load(Ordering::Relaxed), 0);
}
