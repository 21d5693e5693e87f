//! A reduction under way at one member.
//!
//! The caller's function overwrites its right operand, and the input must not be written. So the
//! result moves between two homes instead of being copied, and starts in the output if it can.

use core::ops::Range;

use super::job::Job;
use crate::coll::plan::{Draft, Span};

pub(super) struct Partial {
    /// Where the result is so far.
    pub held: Span,
    homes: [Option<Span>; 2],
    stable: bool,
}

impl Partial {
    /// Without an `output` that may be written, both homes are scratch.
    pub fn new(job: &Job<'_>, output: Option<Span>) -> Partial {
        Partial { held: job.input, homes: [output, None], stable: job.stable }
    }

    fn home(&mut self, draft: &mut Draft, which: usize) -> Span {
        *self.homes[which].get_or_insert_with(|| draft.scratch(self.held.length))
    }

    /// Ends a round by taking in a member's operand for `bytes`. Only those are valid afterwards.
    pub fn absorb(&mut self, draft: &mut Draft, member: u32, bytes: &Range<usize>, is_left: bool) {
        let must_stay_right = self.stable && is_left;
        let mut at_home = self.homes.contains(&Some(self.held));
        if must_stay_right && !at_home {
            let home = self.home(draft, 0);
            draft.copy(self.held.part(bytes), home.part(bytes));
            (self.held, at_home) = (home, true);
        }
        let landing = self.home(draft, usize::from(self.homes[0] == Some(self.held)));
        draft.receive(member, landing.part(bytes));
        draft.wait();
        if must_stay_right || at_home && !self.stable {
            draft.reduce(landing.part(bytes), self.held.part(bytes));
        } else {
            draft.reduce(self.held.part(bytes), landing.part(bytes));
            self.held = landing;
        }
    }
}
