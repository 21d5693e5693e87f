//! Allreduce as a reduce-scatter by recursive halving, then an allgather back along the same way.

use super::Planner;
use super::doubling::Cube;
use super::job::Job;
use crate::coll::Kind;
use crate::coll::plan::Draft;

pub(super) struct Halving;

impl Planner for Halving {
    fn plans(&self, kind: Kind) -> bool {
        kind == Kind::Allreduce
    }

    fn plan(&self, draft: &mut Draft, job: &Job<'_>) {
        Cube::run(draft, job, |draft, cube, mut partial| {
            let Job { length, element, output, .. } = *cube.job();
            let mut splits = heapless::Vec::<_, { u32::BITS as usize }>::new();
            let mut kept = 0..length;
            for (partner, is_left) in cube.partners() {
                let middle = kept.start + kept.len() / element / 2 * element;
                let (low, high) = (kept.start..middle, middle..kept.end);
                let given;
                (kept, given) = if is_left { (high, low) } else { (low, high) };
                draft.send(partner, partial.held.part(&given));
                partial.absorb(draft, partner, &kept, is_left);
                splits.extend([(partner, output.part(&kept), output.part(&given))]);
            }
            draft.copy(partial.held.part(&kept), output.part(&kept));
            for &(partner, ours, theirs) in splits.iter().rev() {
                draft.send(partner, ours);
                draft.receive(partner, theirs);
                draft.wait();
            }
        });
    }
}
