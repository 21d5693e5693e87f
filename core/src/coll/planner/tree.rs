//! A binomial tree, made by halving the range of ranks.
//!
//! Whatever the root, every subtree is a range of consecutive ranks. So reductions keep their
//! order, and the blocks of a gather or a scatter need no rotation.

use core::ops::Range;

use super::Planner;
use super::job::{Job, Team};
use super::partial::Partial;
use crate::coll::Kind;
use crate::coll::plan::{Draft, Span};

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

    fn plan(&self, draft: &mut Draft, job: &Job<'_>) {
        match job.kind {
            Kind::Barrier => {
                fan_in(draft, &job.team);
                fan_out(draft, &job.team);
            }
            Kind::Bcast => bcast(draft, job),
            Kind::Reduce => reduce(draft, job),
            Kind::Gather => gather(draft, job),
            Kind::Scatter => scatter(draft, job),
            Kind::ReduceScatter => {
                let all = draft.scratch(if job.is_root() { job.input.length } else { 0 });
                draft.phase(|draft| reduce(draft, &job.between(job.input, all)));
                scatter(draft, &job.between(all, job.output));
            }
            _ => {
                draft.phase(|draft| reduce(draft, job));
                bcast(draft, job);
            }
        }
    }
}

pub(super) fn fan_in(draft: &mut Draft, team: &Team<'_>) {
    let node = Node::new(team, 0);
    node.children.iter().for_each(|child| draft.expect_signal(child.member));
    draft.wait();
    node.parent.inspect(|&parent| draft.signal(parent));
}

pub(super) fn fan_out(draft: &mut Draft, team: &Team<'_>) {
    let node = Node::new(team, 0);
    node.parent.inspect(|&parent| draft.expect_signal(parent));
    draft.wait();
    node.children.iter().for_each(|child| draft.signal(child.member));
}

fn bcast(draft: &mut Draft, job: &Job<'_>) {
    spread(draft, job, |_| job.output);
}

/// Passes down the tree what `part` says that each range of ranks is to have.
pub(super) fn spread(draft: &mut Draft, job: &Job<'_>, part: impl Fn(Range<usize>) -> Span) {
    let node = Node::new(&job.team, job.root);
    node.parent.inspect(|&parent| draft.receive(parent, part(node.ranks.clone())));
    draft.wait();
    node.children.iter().for_each(|child| draft.send(child.member, part(child.ranks.clone())));
}

pub(super) fn reduce(draft: &mut Draft, job: &Job<'_>) {
    let node = Node::new(&job.team, job.root);
    let has_output = job.is_root() || job.kind == Kind::Allreduce;
    let mut partial = Partial::new(job, has_output.then_some(job.output));
    for child in node.children.iter().rev() {
        let is_left = child.ranks.start < job.team.rank;
        partial.absorb(draft, child.member, &(0..job.input.length), is_left);
    }
    match node.parent {
        Some(parent) => draft.send(parent, partial.held),
        None => draft.copy(partial.held, job.output),
    }
}

fn gather(draft: &mut Draft, job: &Job<'_>) {
    let node = Node::new(&job.team, job.root);
    let all = match node.parent {
        None => job.output,
        Some(_) if node.children.is_empty() => job.input,
        Some(_) => draft.scratch(node.ranks.len() * job.length),
    };
    for child in &node.children {
        draft.receive(child.member, node.blocks_of(child, all, job.length));
    }
    draft.copy(job.input, all.block(job.team.rank - node.ranks.start, job.length));
    draft.wait();
    node.parent.inspect(|&parent| draft.send(parent, all));
}

fn scatter(draft: &mut Draft, job: &Job<'_>) {
    let node = Node::new(&job.team, job.root);
    let all = match node.parent {
        None => job.input,
        Some(_) if node.children.is_empty() => job.output,
        Some(_) => draft.scratch(node.ranks.len() * job.length),
    };
    node.parent.inspect(|&parent| draft.receive(parent, all));
    draft.wait();
    for child in &node.children {
        draft.send(child.member, node.blocks_of(child, all, job.length));
    }
    draft.copy(all.block(job.team.rank - node.ranks.start, job.length), job.output);
}
