//! A reduction under way at one member.
//!
//! The reducer overwrites its right operand, and the input must not be written. So the result moves
//! between two buffers instead of being copied, and starts in the output if it can.

use core::ops::Range;

use super::job::Job;
use crate::coll::plan::{PlanBuilder, Span};

pub(super) struct Partial {
    /// Where the result is so far.
    pub result: Span,
    buffers: [Option<Span>; 2],
    stable: bool,
}

impl Partial {
    /// Without an `output` that may be written, both buffers are scratch.
    pub fn new(job: &Job<'_>, output: Option<Span>) -> Partial {
        Partial { result: job.input, buffers: [output, None], stable: job.stable }
    }

    fn buffer(&mut self, builder: &mut PlanBuilder, which: usize) -> Span {
        *self.buffers[which].get_or_insert_with(|| builder.scratch(self.result.length))
    }

    /// Ends a round by taking in a member's operand for `bytes`. Only those are valid afterwards.
    pub fn absorb(
        &mut self,
        builder: &mut PlanBuilder,
        member: u32,
        bytes: &Range<usize>,
        is_left: bool,
    ) {
        let must_stay_right = self.stable && is_left;
        let mut is_writable = self.buffers.contains(&Some(self.result));
        if must_stay_right && !is_writable {
            let buffer = self.buffer(builder, 0);
            builder.copy(self.result.part(bytes), buffer.part(bytes));
            (self.result, is_writable) = (buffer, true);
        }
        let operand = self.buffer(builder, usize::from(self.buffers[0] == Some(self.result)));
        builder.receive(member, operand.part(bytes));
        builder.wait();
        if must_stay_right || (is_writable && !self.stable) {
            builder.reduce(operand.part(bytes), self.result.part(bytes));
        } else {
            builder.reduce(self.result.part(bytes), operand.part(bytes));
            self.result = operand;
        }
    }
}
