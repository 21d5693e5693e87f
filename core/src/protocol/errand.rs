//! Put and get on a neighbour's unmapped memory, with the help of its progress.
//!
//! Two copies through a tray take a third of the time of the kernel's one. The origin still needs
//! nobody: it copies directly whatever the target leaves undone.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ptr::NonNull;

use super::Handled;
use crate::Platform;
use crate::lane::Lane;
use crate::link::Link;
use crate::peer::Peer;
use crate::regions::Rights;
use crate::wire::{Header, Target};

const LONGEST_PAUSE: u8 = 127;

/// A target that was away is left alone for twice as many operations each time.
#[derive(Default)]
pub(crate) struct Pause {
    length: Cell<u8>,
    left: Cell<u8>,
}

impl Pause {
    fn is_over(&self) -> bool {
        self.left.replace(self.left.get().saturating_sub(1)) == 0
    }

    fn note(&self, was_served: bool) {
        let longer = (2 * self.length.get() + 1).min(LONGEST_PAUSE);
        self.length.set(if was_served { 0 } else { longer });
        self.left.set(self.length.get() / 2);
    }
}

/// Returns how many of the first bytes of `local` it has dealt with.
///
/// # Safety
/// `local` is writable for a get and readable for a put.
pub(super) unsafe fn run<P: Platform>(
    peer: &Peer<P>,
    local: NonNull<[u8]>,
    mut target: Target,
    right: Rights,
) -> usize {
    let Some(lane) = peer.session.plain_lane() else { return 0 };
    let Some(link) = lane.link() else { return 0 };
    let Some([tray, _]) = link.trays() else { return 0 };
    let (clock, mut done) = (|| peer.worker.platform.nanoseconds(), 0);
    while done < local.len() && tray.is_free() && peer.pause.is_over() {
        let length = (local.len() - done).min(tray.room());
        let errand = Header::Errand { target, length: length as u32, put: right == Rights::WRITE };
        let call = || link.send(errand, &[]);
        // SAFETY: the range is part of `local`.
        let served = unsafe {
            let start = local.cast::<u8>().as_ptr().add(done);
            if right == Rights::WRITE {
                tray.put(core::slice::from_raw_parts(start, length), target.address, call, clock)
            } else {
                tray.get((start, length), target.address, call, clock)
            }
        };
        peer.pause.note(served == length);
        done += served;
        target.address = target.address.wrapping_add(served as u64);
        if served < length {
            break;
        }
    }
    done
}

/// Whether the neighbour on this lane is still storing a put that has returned.
#[inline]
pub(crate) fn lingers<P: Platform>(lane: &Lane<P>) -> bool {
    lane.link().and_then(Link::trays).is_some_and(|[ours, _]| ours.lingers())
}

pub(super) fn on_errand<P: Platform>(
    lane: &Lane<P>,
    target: Target,
    length: u32,
    put: bool,
) -> Handled {
    let Some([_, tray]) = lane.link().and_then(Link::trays) else { return Handled::Invalid };
    let platform = &lane.peer.worker.platform;
    // SAFETY: the table gives the address only for a range that may be used in that way.
    let serve = |place| unsafe {
        if put {
            tray.serve_put(place, length as usize, || platform.nanoseconds());
        } else {
            tray.serve_get(place, length as usize);
        }
    };
    let right = if put { Rights::WRITE } else { Rights::READ };
    if platform.regions().with(target, length.into(), right, serve).is_err() {
        tray.decline();
    }
    Handled::Done
}
