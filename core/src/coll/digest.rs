//! The digest of all that the members of a collective must agree on.
//!
//! Every message carries it, so no member takes data from a collective that is not its own. The
//! handles of operators and datatypes are left out, since they differ between processes.

use super::{Collective, Shape, Tuning};
use crate::{Platform, Status, log};

#[derive(Clone, Copy)]
pub(super) struct Digest(u64);

impl Digest {
    pub fn of_group(size: usize, tuning: &Tuning) -> Digest {
        let algorithms = tuning.algorithms.map(|wish| wish.map_or(0, |wish| wish as usize + 1));
        Digest(0).with([size, tuning.segment, tuning.two_levels.into()]).with(algorithms)
    }

    pub fn with(self, words: impl IntoIterator<Item = usize>) -> Digest {
        const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
        Digest(words.into_iter().fold(self.0, |state, word| {
            let mixed = (state ^ word as u64).wrapping_add(1).wrapping_mul(GOLDEN);
            (mixed ^ mixed >> 32).wrapping_mul(GOLDEN).rotate_left(32)
        }))
    }

    /// Members differ in the lengths of a variable kind, which are checked message by message.
    pub fn with_shape(self, shape: &Shape) -> Digest {
        let length = if shape.kind.is_variable() { 0 } else { shape.length };
        self.with([shape.kind as usize, shape.root, length, shape.element, shape.stable.into()])
    }

    pub fn short(self) -> u32 {
        self.0 as u32
    }
}

/// The status of a collective on which the members disagree.
pub(super) const MISMATCH: Status = Status::MESSAGE_TRUNCATED;

/// `other` is the id of the worker that disagrees.
#[cold]
pub(super) fn report_mismatch<P: Platform>(collective: &Collective<P>, other: u64) -> Status {
    let group = collective.group;
    log!(
        group.stack,
        Error,
        "member {} disagrees with worker {other:#x} on its {}, or just one of them had a collective \
         or a group refused; all members must start the same collectives in the same order, with \
         equal roots, matching counts and equal settings",
        group.index,
        collective.description.shape.kind.name()
    );
    MISMATCH
}
