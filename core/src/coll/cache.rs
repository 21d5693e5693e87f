//! The plans and the idle collectives that a group keeps. The least recently used go first.
#![allow(unsafe_code)]

use core::cell::{Cell, RefCell};

use super::operation::{Collective, QUEUED};
use super::planner::{self, Setting};
use super::{Blocks, Description, Group, Groups, Plan, Shape, Signature};
use crate::base::{Hook, Hooked, List};
use crate::{Platform, Ref, Result, Status, log};

const MOST_PLANS: usize = 32;
const MOST_COLLECTIVES: usize = 16;
const MOST_SCRATCH: usize = 32 << 20;

pub(super) struct SharedPlan {
    pub plan: RefCell<Plan>,
    shape: Shape,
    /// The collectives that run it, and the cache.
    users: Cell<usize>,
    hook: Hook<Self>,
}

impl Hooked for SharedPlan {
    fn hook(&self, _: usize) -> &Hook<Self> {
        &self.hook
    }
}

pub(super) struct Cache<P: Platform> {
    plans: List<SharedPlan, 0>,
    idle: List<Collective<P>, QUEUED>,
    idle_count: Cell<usize>,
    idle_scratch: Cell<usize>,
}

impl<P: Platform> Cache<P> {
    pub fn new() -> Self {
        Cache {
            plans: List::new(),
            idle: List::new(),
            idle_count: Cell::new(0),
            idle_scratch: Cell::new(0),
        }
    }

    /// How many plans and collectives it holds.
    pub fn counts(&self) -> (u64, u64) {
        (self.plans.iter().count() as u64, self.idle_count.get() as u64)
    }

    #[inline(always)]
    pub fn take(&self, signature: &Signature) -> Option<Ref<Collective<P>>> {
        let is_equal = |ours: &Signature| ours.iter().zip(signature).all(|(a, b)| a == b);
        let mut found = self.idle.last()?;
        while !is_equal(&found.description.signature) {
            found = self.idle.before(found)?;
        }
        self.remove(found);
        Some(found)
    }

    #[inline]
    fn remove(&self, collective: Ref<Collective<P>>) {
        self.idle.remove(collective);
        self.idle_count.set(self.idle_count.get() - 1);
        self.idle_scratch.set(self.idle_scratch.get() - collective.scratch_bytes.get());
    }

    #[inline]
    pub fn keep(&self, collective: Ref<Collective<P>>) {
        self.idle.push(collective);
        self.idle_count.set(self.idle_count.get() + 1);
        self.idle_scratch.set(self.idle_scratch.get() + collective.scratch_bytes.get());
        if self.is_over_full() {
            self.evict();
        }
    }

    #[inline]
    fn is_over_full(&self) -> bool {
        self.idle_count.get() > MOST_COLLECTIVES || self.idle_scratch.get() > MOST_SCRATCH
    }

    #[cold]
    fn evict(&self) {
        while self.is_over_full()
            && let Some(oldest) = self.idle.first()
        {
            self.remove(oldest);
            Collective::free(oldest);
        }
    }

    /// The caller passes the plan to `release` in the end.
    pub fn plan(
        &self,
        group: &Group<P>,
        description: &Description,
        blocks: Option<&dyn Blocks>,
    ) -> Result<Ref<SharedPlan>> {
        let shape = description.shape;
        if !is_reusable(description) {
            return make_plan(group, shape, blocks);
        }
        let shared = match self.plans.iter().find(|shared| shared.shape == shape) {
            Some(shared) => {
                group.counters.borrow_mut().plans_reused += 1;
                self.plans.remove(shared);
                shared
            }
            None => make_plan(group, shape, blocks)?,
        };
        shared.users.set(shared.users.get() + 1);
        self.plans.push(shared);
        if self.plans.iter().count() > MOST_PLANS {
            release(&group.groups, self.plans.pop().expect("the list is over full"));
        }
        Ok(shared)
    }

    pub fn drop_plans(&self, groups: &Groups<P>) {
        while let Some(shared) = self.plans.pop() {
            release(groups, shared);
        }
    }
}

/// Whether a plan may be cached. With variable lengths, the program's arrays may change.
#[inline]
pub(super) fn is_reusable(description: &Description) -> bool {
    !description.shape.kind.is_variable() && !description.mock
}

fn make_plan<P: Platform>(
    group: &Group<P>,
    shape: Shape,
    blocks: Option<&dyn Blocks>,
) -> Result<Ref<SharedPlan>> {
    let (hosts, neighbours) = (group.discovery.hosts.borrow(), group.neighbours.borrow());
    let setting = Setting {
        size: group.size,
        index: group.index,
        tuning: &group.tuning,
        hosts: hosts.as_ref(),
        neighbours: neighbours.as_ref().map(|[from, to]| [&from[..], &to[..]]),
    };
    let plan = planner::plan(group.stack.settings.source, &setting, &shape, blocks);
    if plan.as_ref().is_err_and(|&status| status == Status::INVALID_PARAM) {
        log!(
            group.stack,
            Error,
            "the block that member {} sends to itself differs in length from the one that it \
             receives; make the counts agree",
            group.index
        );
    }
    let plan = RefCell::new(plan?);
    let shared = SharedPlan { plan, shape, users: Cell::new(1), hook: Hook::new() };
    let shared = group.groups.plans.take(|| shared)?;
    group.counters.borrow_mut().plans_created += 1;
    Ok(shared)
}

pub(super) fn release<P: Platform>(groups: &Groups<P>, shared: Ref<SharedPlan>) {
    shared.users.set(shared.users.get() - 1);
    if shared.users.get() == 0 {
        shared.plan.borrow_mut().clear();
        // SAFETY: the plan has no user left, and the cache counts as one.
        unsafe { groups.plans.give(shared) };
    }
}
