//! What a planner is given: who takes part, and where the data lies.

use core::ops::Range;

use crate::coll::hosts::Hosts;
use crate::coll::plan::{Area, Span};
use crate::coll::{Block, Blocks, Kind, Shape, Tuning};

/// What the planners know of a group.
pub(in crate::coll) struct Setting<'a> {
    pub size: usize,
    pub index: usize,
    pub tuning: &'a Tuning,
    pub hosts: Option<&'a Hosts>,
    /// The sources and the destinations. Without them, every member is both.
    pub neighbours: Option<[&'a [u32]; 2]>,
}

/// Some of the members, numbered by rank.
#[derive(Clone, Copy)]
pub(super) struct Team<'a> {
    pub size: usize,
    /// The rank of the member that plans.
    pub rank: usize,
    /// Empty for the whole group.
    members: &'a [u32],
    /// A member that takes the place of this rank's.
    pub deputy: Option<(usize, u32)>,
}

impl<'a> Team<'a> {
    pub fn of(members: &'a [u32], rank: usize) -> Self {
        Team { size: members.len(), rank, members, deputy: None }
    }

    pub fn member(&self, rank: usize) -> u32 {
        match self.deputy {
            Some((place, deputy)) if place == rank => deputy,
            _ => self.members.get(rank).copied().unwrap_or(rank as u32),
        }
    }

    /// The rank this far ahead, around the ring.
    pub fn ahead(&self, distance: usize) -> usize {
        (self.rank + distance) % self.size
    }

    pub fn behind(&self, distance: usize) -> usize {
        self.ahead(self.size - distance % self.size)
    }
}

/// A bcast works on `output` alone. In place, `input` and `output` name the same bytes.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub setting: &'a Setting<'a>,
    pub team: Team<'a>,
    pub kind: Kind,
    pub root: usize,
    pub length: usize,
    pub element: usize,
    pub stable: bool,
    pub input: Span,
    pub output: Span,
    blocks: Option<&'a dyn Blocks>,
}

impl<'a> Job<'a> {
    pub fn new(setting: &'a Setting<'a>, shape: &Shape, blocks: Option<&'a dyn Blocks>) -> Self {
        let Shape { kind, root, length, element, stable, in_place } = *shape;
        let (size, rank) = (setting.size, setting.index);
        let (inputs, outputs) = match kind {
            Kind::Gather | Kind::Allgather => (1, size),
            Kind::Scatter | Kind::ReduceScatter => (size, 1),
            Kind::Alltoall => (size, size),
            _ => (1, 1),
        };
        let mut job = Job {
            setting,
            team: Team { size, rank, members: &[], deputy: None },
            kind,
            root,
            length,
            element,
            stable,
            input: Span::whole(Area::Input, inputs * length),
            output: Span::whole(Area::Output, outputs * length),
            blocks,
        };
        match kind {
            _ if !in_place => {}
            Kind::Gather | Kind::Allgather | Kind::Allgatherv => job.input = job.received(rank),
            Kind::Scatter => job.output = job.sent(rank),
            _ => job.input.area = Area::Output,
        }
        job
    }

    pub fn is_root(&self) -> bool {
        self.team.rank == self.root
    }

    /// The block of the input that is meant for a rank or a neighbour.
    pub fn sent(&self, index: usize) -> Span {
        match self.blocks {
            Some(_) if self.input.area == Area::Output => self.received(index),
            Some(blocks) => span(Area::Input, blocks.sent(index)),
            None => self.input.block(index, self.length),
        }
    }

    /// The block of the output that comes from a rank or a neighbour.
    pub fn received(&self, index: usize) -> Span {
        match self.blocks {
            Some(blocks) => span(Area::Output, blocks.received(index)),
            None => self.output.block(index, self.length),
        }
    }

    /// The bytes of some ranks, when all of them share the length in whole elements.
    pub fn shares(&self, ranks: Range<usize>) -> Range<usize> {
        let (count, size) = (self.length / self.element, self.team.size);
        let start = |rank: usize| (rank * (count / size) + rank.min(count % size)) * self.element;
        start(ranks.start)..start(ranks.end)
    }

    pub fn share(&self, rank: usize) -> Range<usize> {
        self.shares(rank..rank + 1)
    }

    /// The same job on a part of the bytes.
    pub fn part(&self, bytes: &Range<usize>) -> Self {
        let (input, output) = (self.input.part(bytes), self.output.part(bytes));
        Job { length: bytes.len(), input, output, ..*self }
    }

    pub fn with(&self, kind: Kind, team: Team<'a>, root: usize) -> Self {
        Job { kind, team, root, ..*self }
    }

    pub fn between(&self, input: Span, output: Span) -> Self {
        Job { input, output, ..*self }
    }
}

fn span(area: Area, Block { offset, length }: Block) -> Span {
    Span { area, offset, length }
}
