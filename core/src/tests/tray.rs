use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering};
use std::boxed::Box;
use std::sync::mpsc::channel;
use std::time::Duration;
use std::vec::Vec;
use std::{thread, vec};

use super::for_seeds;
use crate::shm::bounce::{BounceBuffer, OVERHEAD};

const ROOM: usize = 32 << 10;

#[repr(align(64))]
struct Memory(#[expect(dead_code)] [u8; OVERHEAD + ROOM]);

fn memory() -> NonNull<u8> {
    NonNull::from(Box::leak(Box::new(Memory([0; OVERHEAD + ROOM])))).cast()
}

fn tray(start: NonNull<u8>) -> BounceBuffer {
    // SAFETY: it is leaked memory of the right size.
    unsafe { BounceBuffer::new(start, ROOM) }
}

fn numbered(length: usize, first: usize) -> Vec<u8> {
    (first..first + length).map(|number| (number % 251) as u8 + 1).collect()
}

const NO_CLOCK: fn() -> Option<u64> = || None;

#[test]
fn an_errand_that_nobody_claims_is_never_carried_out() {
    let (tray, mut place) = (tray(memory()), [0; 100]);
    assert_eq!(tray.put(&[7; 100], place.as_ptr().addr() as u64, || true, NO_CLOCK), 0);
    assert!(!tray.is_free(), "the target has yet to see the call");
    // SAFETY: the place is that long.
    unsafe { tray.serve_put(place.as_mut_ptr(), 100, NO_CLOCK) };
    assert_eq!(place, [0; 100]);
    assert!(tray.is_free());
}

#[test]
fn a_target_that_outruns_the_origin_leaves_and_says_how_far_it_got() {
    let (tray, bytes, mut place) = (tray(memory()), numbered(ROOM, 0), vec![0; ROOM]);
    let start = place.as_mut_ptr();
    // SAFETY: the place is that long.
    let call = || (unsafe { tray.serve_put(start, ROOM, NO_CLOCK) }, true).1;
    assert_eq!(tray.put(&bytes, start.addr() as u64, call, NO_CLOCK), ROOM / 4);
    assert_eq!(place[..ROOM / 4], bytes[..ROOM / 4]);
    assert!(place[ROOM / 4..].iter().all(|&byte| byte == 0));
    assert!(tray.is_free());
}

#[test]
fn a_target_that_is_held_up_finishes_the_put_after_the_origin_has_left() {
    let (start, bytes, mut place) = (memory(), numbered(ROOM, 0), vec![0_u8; ROOM]);
    let addresses = [start.as_ptr(), place.as_mut_ptr()].map(|it| it.expose_provenance());
    let ((tell_held, held), (resume, resumed)) = (channel(), channel::<()>());
    let mut target = None;
    let call = || {
        target = Some(thread::spawn(move || {
            let [start, place] = addresses.map(core::ptr::with_exposed_provenance_mut);
            let hold = || tell_held.send(()).ok().and(resumed.recv().ok()).and(None);
            // SAFETY: the place is that long, and outlives the thread.
            assert!(unsafe { tray(NonNull::new(start).unwrap()).serve_put(place, ROOM, hold) });
        }));
        held.recv().is_ok()
    };
    assert_eq!(tray(start).put(&bytes, addresses[1] as u64, call, NO_CLOCK), ROOM);
    assert!(tray(start).is_put_pending() && !tray(start).is_free());
    drop(resume);
    target.unwrap().join().unwrap();
    assert!(!tray(start).is_put_pending() && tray(start).is_free());
    assert_eq!(place, bytes);
}

#[test]
fn whatever_the_timing_the_two_sides_agree_on_what_was_done() {
    let (start, mut place) = (memory(), vec![0_u8; ROOM + 64]);
    let addresses = [start.as_ptr(), place.as_mut_ptr()].map(|it| it.expose_provenance());
    let ((call, calls), (tell_served, served)) = (channel::<(usize, usize, bool)>(), channel());
    let target = thread::spawn(move || {
        let [start, place] = addresses.map(core::ptr::with_exposed_provenance_mut::<u8>);
        let tray = tray(NonNull::new(start).unwrap());
        for (offset, length, put) in calls {
            // SAFETY: the range is inside the place, which outlives the thread.
            unsafe {
                match put {
                    true => _ = tray.serve_put(place.add(offset), length, NO_CLOCK),
                    false => tray.serve_get(place.add(offset), length),
                }
            }
            tell_served.send(()).unwrap();
        }
    });
    let complete = Cell::new(0);
    for_seeds(3, |below| {
        for round in 0..100 {
            let (offset, length) = (below(64), 1 + [below(70), below(ROOM)][below(2)]);
            let (put, before, mut local) = (below(2) == 0, place.clone(), numbered(length, round));
            // It runs out after a few naps, or at once.
            let (now, pace) = (Cell::new(0), [100, 1_000_000][below(2)]);
            let clock = || {
                thread::sleep(Duration::from_micros(20));
                Some(now.replace(now.get() + pace))
            };
            let (address, ask) =
                (addresses[1] + offset, || call.send((offset, length, put)).is_ok());
            let done = match put {
                true => tray(start).put(&local, address as u64, ask, clock),
                // SAFETY: `local` is that long.
                false => unsafe {
                    tray(start).get((local.as_mut_ptr(), length), address as u64, ask, clock)
                },
            };
            served.recv().unwrap();
            assert!(tray(start).is_free());
            assert_eq!(place[offset..][..done], local[..done]);
            assert_eq!(place[..offset], before[..offset]);
            assert_eq!(place[offset + done..], before[offset + done..]);
            complete.set(complete.get() + usize::from(done == length));
        }
    });
    drop(call);
    target.join().unwrap();
    assert!(complete.get() > 0, "no errand was served");
}

#[test]
fn a_neighbour_that_scribbles_on_the_head_moves_no_copy_out_of_bounds() {
    for_seeds(5, |below| {
        for _ in 0..200 {
            let (start, mut place) = (memory(), [9; 300]);
            // SAFETY: the head is two aligned words.
            let head = unsafe { start.cast::<[AtomicU32; 2]>().as_ref() };
            let words = [0; 2].map(|_| (below(6) << 28 | [0, below(1 << 28)][below(2)]) as u32);
            let scribble = || {
                head.iter().zip(words).all(|(at, word)| (at.store(word, Ordering::Relaxed), true).1)
            };
            let inside = (place[100..].as_mut_ptr(), 100);
            // SAFETY: that range is inside the place.
            unsafe {
                assert!(tray(start).get(inside, 0, scribble, NO_CLOCK) <= 100);
                assert!(tray(start).put(&[1; 100], 0, scribble, NO_CLOCK) <= 100);
                scribble();
                tray(start).serve_put(inside.0, 100, NO_CLOCK);
            }
            assert!(place[..100].iter().chain(&place[200..]).all(|&byte| byte == 9));
        }
    });
}
