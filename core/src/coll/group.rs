//! A group: its members, and the order of its collectives.
#![allow(unsafe_code)]

use core::cell::{Cell, RefCell};
use core::ffi::c_void;

use super::cache::Cache;
use super::digest::Digest;
use super::hosts::Discovery;
use super::matching::MatchQueues;
use super::operation::{Collective, OWNED, QUEUED};
use super::{Groups, Key, Reducer, Tuning, failure};
use crate::base::{Array, Hook, Hooked, List, Source, callout};
use crate::endpoint::{self, Remote};
use crate::proto::Peer;
use crate::{Platform, Ref, Result, Stack, Status, log};

pub const LARGEST_ID: u32 = u32::MAX >> 1;
pub const MOST_MEMBERS: usize = 1 << 30;

pub struct Location<P: Platform> {
    pub id: u64,
    pub route: P::Route,
    pub failover: bool,
}

/// `run` finds the worker of a member, with the help of the caller's `context`.
pub struct Resolver<P: Platform> {
    pub run: unsafe fn(&Self, &Stack<P>, usize) -> Result<Location<P>>,
    pub context: [*mut c_void; 3],
}

pub struct GroupParams<'a, P: Platform> {
    /// Up to `LARGEST_ID`. Without one, a worker's nth group meets the nth of the others.
    pub id: Option<u32>,
    /// From 1 to `MOST_MEMBERS`.
    pub size: usize,
    pub index: usize,
    /// The first member on this host, if some other member is on another host.
    pub first_on_host: Option<usize>,
    /// The sources and the destinations of the neighbour exchange (MPI's `Neighbor_alltoall`), all
    /// below `size`.
    pub neighbours: Option<[&'a [u32]; 2]>,
    pub reducer: Option<Reducer>,
    pub resolver: Resolver<P>,
    pub tuning: Tuning,
    /// The number of the first collective, the same on all members.
    pub first_number: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    pub plans_created: u64,
    pub plans_reused: u64,
    pub operations_created: u64,
    pub operations_reused: u64,
    pub operations_started: u64,
    pub operations_immediate: u64,
    pub members_connected: u64,
    pub plans_cached: u64,
    pub operations_cached: u64,
}

pub(super) struct Member<P: Platform> {
    pub peer: Ref<Peer<P>>,
    pub queues: Ref<MatchQueues<P>>,
    /// The last collective for which the member was sent a `GroupAbort`.
    pub abort_sent: Option<Key>,
}

impl<P: Platform> Clone for Member<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Platform> Copy for Member<P> {}

pub struct Group<P: Platform> {
    pub(super) stack: Ref<Stack<P>>,
    pub(super) groups: Ref<Groups<P>>,
    pub(super) id: u32,
    pub(super) next_number: Cell<u32>,
    pub(super) size: usize,
    pub(super) index: usize,
    pub(super) members: RefCell<Array<Option<Member<P>>>>,
    pub(super) running: List<Collective<P>, QUEUED>,
    /// The collectives that were started and wait for `barrier` to end.
    pub(super) blocked: List<Collective<P>, QUEUED>,
    pub(super) barrier: Cell<Option<Ref<Collective<P>>>>,
    pub(super) is_releasing: Cell<bool>,
    pub(super) owned: List<Collective<P>, OWNED>,
    pub(super) cache: Cache<P>,
    pub(super) counters: RefCell<Counters>,
    pub(super) reducer: Option<Reducer>,
    pub(super) discovery: Discovery<P>,
    /// The collective from which on all fail, because a member has left.
    pub(super) end: Cell<Option<(Key, Status)>>,
    /// `CANCELED` until a collective has failed for another reason.
    pub(super) last_failure: Cell<Status>,
    /// Whether a collective has failed or was cancelled here.
    pub(super) has_failed: Cell<bool>,
    /// The first collective that a member will never start, having destroyed its group.
    pub(super) left_at: Cell<Option<Key>>,
    /// Whether a failure may be known for a collective that is yet to begin.
    pub(super) may_be_aborted: Cell<bool>,
    /// How many calls were refused, and the collective that came next after the last of those.
    pub(super) refusals: Cell<u32>,
    pub(super) refused_at: Cell<Option<Key>>,
    pub(super) has_warned_of_stray: Cell<bool>,
    pub(super) digest: Digest,
    pub(super) neighbours: RefCell<Option<[Array<u32>; 2]>>,
    pub(super) tuning: Tuning,
    resolver: Resolver<P>,
    hook: Hook<Self>,
}

impl<P: Platform> Hooked for Group<P> {
    fn hook(&self, _: usize) -> &Hook<Self> {
        &self.hook
    }
}

fn copy_of(source: &'static dyn Source, list: &[u32]) -> Result<Array<u32>> {
    let mut copy = super::operation::array(source, list.len(), 0)?;
    copy.copy_from_slice(list);
    Ok(copy)
}

impl<P: Platform> Group<P> {
    /// Sends nothing: a member is connected when a plan first needs it.
    ///
    /// # Safety
    /// The resolver can be run until the group is destroyed.
    pub unsafe fn create(groups: &Groups<P>, params: GroupParams<'_, P>) -> Result<Ref<Self>> {
        let (stack, source) = (groups.stack, groups.stack.settings.source);
        let GroupParams { size, index, .. } = params;
        let id = params.id.unwrap_or(groups.next_unnamed());
        if groups.by_id.get(id.into()).is_some() {
            log!(stack, Error, "the worker has a group with the id {id}; choose another id");
            return Err(Status::INVALID_PARAM);
        }
        groups.by_id.reserve()?;
        let members = Array::filled(source, size, None)?;
        let neighbours = match params.neighbours {
            Some([from, to]) => Some([copy_of(source, from)?, copy_of(source, to)?]),
            None => None,
        };
        let may_use_levels = params.tuning.two_levels && size > 2;
        let first_on_host = if may_use_levels { params.first_on_host } else { None };
        let refused = if params.id.is_none() { groups.refused.get() } else { 0 };
        let group = groups.pool.take(|| Group {
            stack,
            // SAFETY: the groups are a part of the worker, which never moves and outlives the group.
            groups: unsafe { Ref::from_raw(groups.into()) },
            id,
            next_number: Cell::new(params.first_number),
            size,
            index,
            members: RefCell::new(members),
            running: List::new(),
            blocked: List::new(),
            barrier: Cell::new(None),
            is_releasing: Cell::new(false),
            owned: List::new(),
            cache: Cache::new(),
            counters: RefCell::default(),
            reducer: params.reducer,
            discovery: Discovery::new(first_on_host),
            end: Cell::new(None),
            has_failed: Cell::new(false),
            last_failure: Cell::new(Status::CANCELED),
            left_at: Cell::new(None),
            may_be_aborted: Cell::new(!groups.aborts.is_empty()),
            refusals: Cell::new(0),
            refused_at: Cell::new(None),
            has_warned_of_stray: Cell::new(false),
            digest: Digest::of_group(size, &params.tuning).with([refused]),
            neighbours: RefCell::new(neighbours),
            tuning: params.tuning,
            resolver: params.resolver,
            hook: Hook::new(),
        })?;
        groups.by_id.insert(id.into(), group)?;
        groups.all.push(group);
        groups.unnamed.set(groups.unnamed.get().wrapping_add(params.id.is_none().into()));
        Ok(group)
    }

    /// To be called whenever the creation of a group without an id is refused.
    ///
    /// The program may skip that group, and its next one would then meet the wrong group of the
    /// other workers. So later groups without an id work only among workers with equal counts.
    pub fn note_refused_creation(groups: &Groups<P>) {
        groups.refused.set(groups.refused.get().wrapping_add(1));
    }

    /// Cancels all collectives and frees the group with them. It waits for nobody.
    ///
    /// # Safety
    /// Unless the call is refused, neither the group nor its collectives are used again.
    pub unsafe fn destroy(group: Ref<Self>) -> Status {
        if let Err(status) = group.check_caller() {
            return status;
        }
        failure::leave(&group);
        debug_assert!(group.running.is_empty());
        let (stack, groups) = (group.stack, group.groups);
        failure::announce_leave(&group);
        for collective in group.owned.iter() {
            Collective::free(collective);
        }
        group.cache.drop_plans(&groups);
        for member in group.members.replace(Array::empty(stack.settings.source)).iter().flatten() {
            member.queues.users.set(member.queues.users.get() - 1);
            Peer::release(member.peer);
        }
        group.neighbours.take();
        group.discovery.clear();
        groups.forget(group.id);
        groups.by_id.remove(group.id.into());
        groups.all.remove(group);
        // SAFETY: it is on no list and in no map, and its collectives are freed.
        unsafe { groups.pool.give(group) };
        Status::OK
    }

    /// To be called once whenever the creation of a collective, other than a mock, is refused.
    ///
    /// Nobody can know whether the program will skip that collective or try it again, and a wrong
    /// guess would pair all later ones wrongly. So the count of refusals enters their digests: they
    /// work only among members that were refused equally often.
    #[cold]
    pub fn note_refusal(&self) {
        // A call from a callback has no place in the order of the collectives.
        if !self.stack.callouts.is_restricted() {
            self.refusals.set(self.refusals.get().wrapping_add(1));
            self.refused_at.set(Some(self.next_key()));
        }
    }

    #[inline]
    pub(crate) fn stack(&self) -> Ref<Stack<P>> {
        self.stack
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many sources and destinations the neighbour exchange has.
    pub fn degrees(&self) -> [usize; 2] {
        self.neighbours.borrow().as_ref().map_or([self.size; 2], |[a, b]| [a.len(), b.len()])
    }

    pub fn counters(&self) -> Counters {
        let (plans_cached, operations_cached) = self.cache.counts();
        Counters { plans_cached, operations_cached, ..*self.counters.borrow() }
    }

    #[inline]
    pub(super) fn next_key(&self) -> Key {
        Key::new(self.id, self.next_number.get())
    }

    /// The collectives that were started and have not ended, the oldest first.
    pub(super) fn outstanding(&self) -> impl Iterator<Item = Ref<Collective<P>>> {
        self.running.iter().chain(self.blocked.iter())
    }

    pub(super) fn find(&self, key: Key) -> Option<Ref<Collective<P>>> {
        self.outstanding().find(|collective| collective.key.get() == key)
    }

    #[inline]
    pub(super) fn check_caller(&self) -> Result {
        if self.stack.callouts.is_restricted() { Err(self.refuse_caller()) } else { Ok(()) }
    }

    #[cold]
    fn refuse_caller(&self) -> Status {
        log!(
            self.stack,
            Error,
            "a reduce, resolve or datatype callback used a group; do that after it has returned"
        );
        Status::BUSY
    }

    #[inline]
    pub(super) fn member(&self, index: u32) -> Option<Member<P>> {
        self.members.borrow().get(index as usize).copied().flatten()
    }

    pub(super) fn connected_members(&self) -> impl Iterator<Item = Member<P>> {
        (0..self.size as u32).filter_map(|index| self.member(index))
    }

    pub(super) fn connect(&self, index: u32) -> Result {
        if self.member(index).is_some() {
            return Ok(());
        }
        let stack = self.stack;
        // SAFETY: `create` requires the resolver to be runnable while the group lives.
        let location = callout::unrestricted(|| unsafe {
            (self.resolver.run)(&self.resolver, &stack, index as usize)
        })?;
        if location.id | 1 == stack.settings.id | 1 {
            log!(
                stack,
                Error,
                "member {index} has the address of member {}, which is this worker; give each \
                 member a worker of its own",
                self.index
            );
            return Err(Status::INVALID_PARAM);
        }
        // The resolver may have called progress, and a callback may have needed the same member.
        if self.member(index).is_none() {
            let remote = Remote { id: location.id, route: &location.route };
            let mode = endpoint::ErrorMode { handles_errors: false, failover: location.failover };
            let peer = endpoint::reach(&stack, &remote, mode)?;
            let queues = self.groups.matching.find_or_add(peer.id)?;
            peer.retain();
            queues.users.set(queues.users.get() + 1);
            self.members.borrow_mut()[index as usize] =
                Some(Member { peer, queues, abort_sent: None });
            self.counters.borrow_mut().members_connected += 1;
        }
        Ok(())
    }
}
