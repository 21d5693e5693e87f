//! A binomial tree, made by halving the range of ranks.
//!
//! Whatever the root, every subtree is a range of consecutive ranks. So reductions keep their
//! order, and the blocks of a gather or a scatter need no rotation.

use core::ops::Range;

use super::Planner;
use super::job::{Job, Team};
use super::partial::Partial;
use crate::coll::Kind;
use crate::coll::plan::{PlanBuilder, Span};

struct Branch {
    member: u32,
    ranks: Range<usize>,
}

/// The planning member's place in the tree.
struct Node {
    parent: Option<u32>,
    ranks: Range<usize>,
    /// The largest first.
    children: heapless::Vec<Branch, { u32::BITS as usize }>,
}

impl Node {
    fn new(team: &Team<'_>, root: usize) -> Node {
        let mut node = Node { parent: None, ranks: 0..team.size, children: heapless::Vec::new() };
        let (mut ranks, mut head) = (0..team.size, root);
        while ranks.len() > 1 {
            let middle = ranks.start + ranks.len().div_ceil(2);
            let (low, high) = (ranks.start..middle, middle..ranks.end);
            let (kept, given) = if head < middle { (low, high) } else { (high, low) };
            if given.contains(&team.rank) {
                (node.parent, node.ranks) = (Some(team.member(head)), given.clone());
                (head, ranks) = (given.start, given);
                continue;
            }
            if head == team.rank {
                node.children.extend([Branch { member: team.member(given.start), ranks: given }]);
            }
            ranks = kept;
        }
        node
    }

    /// The blocks of a child, in a buffer that holds those of this subtree.
    fn blocks_of(&self, child: &Branch, all: Span, length: usize) -> Span {
        let first = self.ranks.start;
        all.blocks(child.ranks.start - first..child.ranks.end - first, length)
    }
}

pub(super) struct Tree;

impl Planner for Tree {
    fn plans(&self, kind: Kind) -> bool {
        kind.has_root() || kind.reduces() || kind == Kind::Barrier
    }

    fn plan(&self, builder: &mut PlanBuilder, job: &Job<'_>) {
        match job.kind {
            Kind::Barrier => {
                fan_in(builder, &job.team);
                fan_out(builder, &job.team);
            }
            Kind::Bcast => bcast(builder, job),
            Kind::Reduce => reduce(builder, job),
            Kind::Gather => gather(builder, job),
            Kind::Scatter => scatter(builder, job),
            Kind::ReduceScatter => {
                let all = builder.scratch(if job.is_root() { job.input.length } else { 0 });
                builder.phase(|builder| reduce(builder, &job.between(job.input, all)));
                scatter(builder, &job.between(all, job.output));
            }
            _ => {
                builder.phase(|builder| reduce(builder, job));
                bcast(builder, job);
            }
        }
    }
}

pub(super) fn fan_in(builder: &mut PlanBuilder, team: &Team<'_>) {
    let node = Node::new(team, 0);
    for child in &node.children {
        builder.expect_signal(child.member);
    }
    builder.wait();
    if let Some(parent) = node.parent {
        builder.signal(parent);
    }
}

pub(super) fn fan_out(builder: &mut PlanBuilder, team: &Team<'_>) {
    let node = Node::new(team, 0);
    if let Some(parent) = node.parent {
        builder.expect_signal(parent);
    }
    builder.wait();
    for child in &node.children {
        builder.signal(child.member);
    }
}

fn bcast(builder: &mut PlanBuilder, job: &Job<'_>) {
    spread(builder, job, |_| job.output);
}

/// Passes down the tree what `part` says that each range of ranks is to have.
pub(super) fn spread(
    builder: &mut PlanBuilder,
    job: &Job<'_>,
    part: impl Fn(Range<usize>) -> Span,
) {
    let node = Node::new(&job.team, job.root);
    if let Some(parent) = node.parent {
        builder.receive(parent, part(node.ranks.clone()));
    }
    builder.wait();
    for child in &node.children {
        builder.send(child.member, part(child.ranks.clone()));
    }
}

pub(super) fn reduce(builder: &mut PlanBuilder, job: &Job<'_>) {
    let node = Node::new(&job.team, job.root);
    let has_output = job.is_root() || job.kind == Kind::Allreduce;
    let mut partial = Partial::new(job, has_output.then_some(job.output));
    for child in node.children.iter().rev() {
        let is_left = child.ranks.start < job.team.rank;
        partial.absorb(builder, child.member, &(0..job.input.length), is_left);
    }
    match node.parent {
        Some(parent) => builder.send(parent, partial.result),
        None => builder.copy(partial.result, job.output),
    }
}

fn gather(builder: &mut PlanBuilder, job: &Job<'_>) {
    let node = Node::new(&job.team, job.root);
    let all = match node.parent {
        None => job.output,
        Some(_) if node.children.is_empty() => job.input,
        Some(_) => builder.scratch(node.ranks.len() * job.length),
    };
    for child in &node.children {
        builder.receive(child.member, node.blocks_of(child, all, job.length));
    }
    builder.copy(job.input, all.block(job.team.rank - node.ranks.start, job.length));
    builder.wait();
    if let Some(parent) = node.parent {
        builder.send(parent, all);
    }
}

fn scatter(builder: &mut PlanBuilder, job: &Job<'_>) {
    let node = Node::new(&job.team, job.root);
    let all = match node.parent {
        None => job.input,
        Some(_) if node.children.is_empty() => job.output,
        Some(_) => builder.scratch(node.ranks.len() * job.length),
    };
    if let Some(parent) = node.parent {
        builder.receive(parent, all);
    }
    builder.wait();
    for child in &node.children {
        builder.send(child.member, node.blocks_of(child, all, job.length));
    }
    builder.copy(all.block(job.team.rank - node.ranks.start, job.length), job.output);
}
