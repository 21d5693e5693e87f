//! Allreduce as a reduce-scatter by recursive halving, then an allgather back along the same way.

use super::Planner;
use super::doubling::Cube;
use super::job::Job;
use crate::coll::Kind;
use crate::coll::plan::PlanBuilder;

pub(super) struct Halving;

impl Planner for Halving {
    fn plans(&self, kind: Kind) -> bool {
        kind == Kind::Allreduce
    }

    fn plan(&self, builder: &mut PlanBuilder, job: &Job<'_>) {
        Cube::run(builder, job, |builder, cube, mut partial| {
            let Job { length, element, output, .. } = *cube.job();
            let mut splits = heapless::Vec::<_, { u32::BITS as usize }>::new();
            let mut kept = 0..length;
            for (partner, is_left) in cube.partners() {
                let middle = kept.start + kept.len() / element / 2 * element;
                let (low, high) = (kept.start..middle, middle..kept.end);
                let given;
                (kept, given) = if is_left { (high, low) } else { (low, high) };
                builder.send(partner, partial.result.part(&given));
                partial.absorb(builder, partner, &kept, is_left);
                splits.extend([(partner, output.part(&kept), output.part(&given))]);
            }
            builder.copy(partial.result.part(&kept), output.part(&kept));
            for &(partner, ours, theirs) in splits.iter().rev() {
                builder.send(partner, ours);
                builder.receive(partner, theirs);
                builder.wait();
            }
        });
    }
}
