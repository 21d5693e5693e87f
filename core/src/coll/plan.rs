//! A plan: one member's part of a collective, as a list of steps.
//!
//! Sends and receives run side by side until the next `Wait`; those are a round. A round has at
//! most one send to a member and one receive from it, so messages need no number of their own.

use core::fmt;
use core::ops::Range;

use super::Algorithm;
use crate::base::{Array, Source};
use crate::{Result, Status};

pub(super) const SCRATCH_ALIGNMENT: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Area {
    Input,
    Output,
    Scratch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub area: Area,
    pub offset: isize,
    pub length: usize,
}

impl Span {
    const EMPTY: Span = Span::whole(Area::Scratch, 0);

    pub(super) const fn whole(area: Area, length: usize) -> Span {
        Span { area, offset: 0, length }
    }

    pub(super) fn part(self, bytes: &Range<usize>) -> Span {
        Span { offset: self.offset.wrapping_add_unsigned(bytes.start), length: bytes.len(), ..self }
    }

    /// Some of its blocks of `length` bytes.
    pub(super) fn blocks(self, blocks: Range<usize>, length: usize) -> Span {
        self.part(&(blocks.start * length..blocks.end * length))
    }

    pub(super) fn block(self, index: usize, length: usize) -> Span {
        self.blocks(index..index + 1, length)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Send {
        member: u32,
        from: Span,
    },
    Receive {
        member: u32,
        into: Span,
    },
    Copy {
        from: Span,
        into: Span,
    },
    /// `into` becomes `from` combined with `into`, in that order.
    Reduce {
        from: Span,
        into: Span,
    },
    Wait,
}

impl Step {
    pub fn member(&self) -> Option<u32> {
        match *self {
            Step::Send { member, .. } | Step::Receive { member, .. } => Some(member),
            _ => None,
        }
    }
}

pub struct Plan {
    steps: Array<Step>,
    count: usize,
    pub algorithm: Algorithm,
    /// Whether the algorithm runs between hosts, with trees inside each.
    pub has_two_levels: bool,
    /// The bytes of `Area::Scratch`.
    pub scratch: usize,
    /// The most sends and receives in a round.
    pub(super) width: usize,
}

impl Plan {
    pub(super) fn empty(source: &'static dyn Source) -> Plan {
        Plan {
            steps: Array::empty(source),
            count: 0,
            algorithm: Algorithm::Tree,
            has_two_levels: false,
            scratch: 0,
            width: 0,
        }
    }

    pub(super) fn clear(&mut self) {
        *self = Plan::empty(self.steps.source());
    }

    #[inline]
    pub fn steps(&self) -> &[Step] {
        &self.steps[..self.count]
    }

    pub fn rounds(&self) -> usize {
        self.steps().iter().filter(|step| **step == Step::Wait).count()
    }
}

/// Builds a plan. Steps without effect are left out, on both ends of a message alike.
pub(super) struct PlanBuilder {
    pub plan: Plan,
    open: usize,
    scratch_in_use: usize,
    result: Result,
}

impl PlanBuilder {
    pub fn new(source: &'static dyn Source) -> PlanBuilder {
        PlanBuilder { plan: Plan::empty(source), open: 0, scratch_in_use: 0, result: Ok(()) }
    }

    pub fn finish(mut self) -> Result<Plan> {
        self.wait();
        self.result.map(|()| self.plan)
    }

    fn push(&mut self, step: Step) {
        let plan = &mut self.plan;
        if plan.count == plan.steps.len() {
            let Ok(mut larger) = Array::filled(plan.steps.source(), 2 * plan.count + 4, step)
            else {
                self.result = Err(Status::NO_MEMORY);
                return;
            };
            larger[..plan.count].copy_from_slice(&plan.steps);
            plan.steps = larger;
        }
        plan.steps[plan.count] = step;
        plan.count += 1;
        self.open += usize::from(step.member().is_some());
        plan.width = plan.width.max(self.open);
    }

    pub fn send(&mut self, member: u32, from: Span) {
        if from.length > 0 {
            self.push(Step::Send { member, from });
        }
    }

    pub fn receive(&mut self, member: u32, into: Span) {
        if into.length > 0 {
            self.push(Step::Receive { member, into });
        }
    }

    pub fn signal(&mut self, member: u32) {
        self.push(Step::Send { member, from: Span::EMPTY });
    }

    pub fn expect_signal(&mut self, member: u32) {
        self.push(Step::Receive { member, into: Span::EMPTY });
    }

    pub fn copy(&mut self, from: Span, into: Span) {
        if from.length != into.length {
            self.result = Err(Status::INVALID_PARAM);
        } else if from.length > 0 && from != into {
            self.push(Step::Copy { from, into });
        }
    }

    pub fn reduce(&mut self, from: Span, into: Span) {
        if from.length > 0 {
            self.push(Step::Reduce { from, into });
        }
    }

    pub fn wait(&mut self) {
        if self.open > 0 {
            self.push(Step::Wait);
            self.open = 0;
        }
    }

    pub fn scratch(&mut self, length: usize) -> Span {
        let offset = self.scratch_in_use;
        let room = length.checked_next_multiple_of(SCRATCH_ALIGNMENT).unwrap_or(usize::MAX);
        self.scratch_in_use = offset.saturating_add(room);
        self.plan.scratch = self.plan.scratch.max(self.scratch_in_use);
        Span { area: Area::Scratch, offset: offset.cast_signed(), length }
    }

    /// Adds steps that end before any later one starts, so their scratch is used again.
    pub fn phase(&mut self, add: impl FnOnce(&mut PlanBuilder)) {
        let before = self.scratch_in_use;
        add(self);
        self.wait();
        self.scratch_in_use = before;
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let area = ["input", "output", "scratch"][self.area as usize];
        write!(f, "{area}[{}..{}]", self.offset, self.offset.wrapping_add_unsigned(self.length))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Step::Send { member, from: Span::EMPTY } => write!(f, "signal {member}"),
            Step::Send { member, from } => write!(f, "send {from} to {member}"),
            Step::Receive { member, into: Span::EMPTY } => write!(f, "hear from {member}"),
            Step::Receive { member, into } => write!(f, "receive {into} from {member}"),
            Step::Copy { from, into } => write!(f, "copy {from} to {into}"),
            Step::Reduce { from, into } => write!(f, "reduce {from} into {into}"),
            Step::Wait => f.write_str("wait"),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let levels = if self.has_two_levels { " between hosts" } else { "" };
        let (name, rounds, scratch) = (self.algorithm.name(), self.rounds(), self.scratch);
        writeln!(f, "{name}{levels}, rounds: {rounds}, scratch bytes: {scratch}")?;
        self.steps().iter().try_for_each(|step| writeln!(f, "  {step}"))
    }
}
