//! A collective: a plan bound to buffers, from its creation to its return to the cache.
#![allow(unsafe_code)]

use core::cell::{Cell, RefCell};
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use super::cache::{self, SharedPlan};
use super::executor::Transfer;
use super::plan::{Area, SCRATCH_ALIGNMENT};
use super::{Blocks, Description, Group, Key, Kind, Plan, Signature, Span, Step};
use crate::base::{Array, Hook, Hooked, Source};
use crate::{Buffer, Platform, Ref, Request, Result, Status, log};

/// The hook for the group's running, blocked or idle collectives.
pub(super) const QUEUED: usize = 0;
pub(super) const OWNED: usize = 1;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "steps use it by address")] MaybeUninit<[u8; 64]>);
const _: () = assert!(size_of::<Line>() == SCRATCH_ALIGNMENT);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The caller has it, and may start it.
    Ready,
    Blocked,
    Running,
    /// It has failed, and cancels its sends and receives.
    Failing,
    /// It is in the cache, or freed.
    Gone,
}

pub struct Collective<P: Platform> {
    hooks: [Hook<Self>; 2],
    pub(super) group: Ref<Group<P>>,
    pub(super) description: Description,
    pub(super) stage: Cell<Stage>,
    /// Whether the caller keeps it after its end.
    pub(super) is_kept: Cell<bool>,
    pub(super) is_advancing: Cell<bool>,
    pub(super) failure: Cell<Status>,
    pub(super) key: Cell<Key>,
    /// The digest of its parameters, and the group's count of refusals at its start.
    pub(super) parameters: Cell<u32>,
    pub(super) refusals: Cell<u32>,
    pub(super) request: Cell<Option<Ref<Request<P>>>>,
    pub(super) plan: Cell<Option<Ref<SharedPlan>>>,
    /// The plan's steps. It is empty without a plan.
    steps: Cell<NonNull<[Step]>>,
    is_reusable: Cell<bool>,
    /// The next step.
    pub(super) cursor: Cell<usize>,
    /// The sends and receives of this round that had to wait, and how many of those still do.
    pub(super) transfers: RefCell<Array<Option<Transfer<P>>>>,
    pub(super) begun: Cell<usize>,
    pub(super) open: Cell<usize>,
    /// Where each `Area` starts.
    areas: [Cell<*mut u8>; 3],
    pub(super) scratch_bytes: Cell<usize>,
    scratch: Cell<Option<Array<Line>>>,
}

impl<P: Platform> Hooked for Collective<P> {
    #[inline]
    fn hook(&self, which: usize) -> &Hook<Self> {
        &self.hooks[which]
    }
}

/// An array that may be empty.
pub(super) fn array<T: Copy>(source: &'static dyn Source, count: usize, of: T) -> Result<Array<T>> {
    if count == 0 { Ok(Array::empty(source)) } else { Array::filled(source, count, of) }
}

impl<P: Platform> Collective<P> {
    /// Finds a collective with this signature in the cache, in place of `create`.
    #[inline(always)]
    pub fn reuse(group: &Group<P>, signature: &Signature) -> Option<Ref<Self>> {
        let cached = group.cache.take(signature)?;
        cached.stage.set(Stage::Ready);
        cached.is_kept.set(cached.description.persistent);
        group.counters.borrow_mut().operations_reused += 1;
        Some(cached)
    }

    /// Plans a collective and connects its members.
    ///
    /// # Safety
    /// While it runs, the buffers have the room that the shape and the blocks say, and the group's
    /// reducer accepts them. Just the kinds of variable length come with blocks. The root is a
    /// member, the element is not zero, and the length times the group's size fits an `isize`.
    pub unsafe fn create(
        group: Ref<Group<P>>,
        description: &Description,
        blocks: Option<&dyn Blocks>,
    ) -> Result<Ref<Self>> {
        group.check_caller()?;
        let shape = &description.shape;
        if shape.kind.reduces() && shape.length > 0 && group.reducer.is_none() {
            log!(
                group.stack,
                Error,
                "a {} needs a reduce callback, and the group has none; create it with one",
                shape.kind.name()
            );
            return Err(Status::INVALID_PARAM);
        }
        let collective = if group.discovery.precedes(description) {
            group.discovery.prepare(group)?;
            Self::unplanned(group, description)?
        } else {
            Self::planned(group, description, blocks)?
        };
        group.counters.borrow_mut().operations_created += 1;
        Ok(collective)
    }

    pub(super) fn unplanned(group: Ref<Group<P>>, description: &Description) -> Result<Ref<Self>> {
        let collective = group.groups.collectives.take(|| Collective {
            hooks: [Hook::new(), Hook::new()],
            group,
            description: *description,
            stage: Cell::new(Stage::Ready),
            is_kept: Cell::new(description.persistent),
            is_advancing: Cell::new(false),
            failure: Cell::new(Status::OK),
            key: Cell::new(Key(0)),
            parameters: Cell::new(group.digest.with_shape(&description.shape).short()),
            refusals: Cell::new(0),
            request: Cell::new(None),
            plan: Cell::new(None),
            steps: Cell::new(NonNull::from(&[][..])),
            is_reusable: Cell::new(false),
            cursor: Cell::new(0),
            transfers: RefCell::new(Array::empty(group.stack.settings.source)),
            begun: Cell::new(0),
            open: Cell::new(0),
            areas: [description.input, description.output, core::ptr::null_mut()].map(Cell::new),
            scratch_bytes: Cell::new(0),
            scratch: Cell::new(None),
        })?;
        group.owned.push(collective);
        Ok(collective)
    }

    pub(super) fn planned(
        group: Ref<Group<P>>,
        description: &Description,
        blocks: Option<&dyn Blocks>,
    ) -> Result<Ref<Self>> {
        let collective = Self::unplanned(group, description)?;
        if description.shape.kind == Kind::Allgatherv
            && let Some(blocks) = blocks
        {
            collective.add_to_digest((0..group.size).map(|member| blocks.received(member).length));
        }
        if let Err(status) = collective.prepare(blocks) {
            Self::free(collective);
            return Err(status);
        }
        Ok(collective)
    }

    /// Adds to the shape more that all members must agree on.
    pub(super) fn add_to_digest(&self, words: impl IntoIterator<Item = usize>) {
        let digest = self.group.digest.with_shape(&self.description.shape).with(words);
        self.parameters.set(digest.short());
    }

    #[inline(always)]
    pub(super) fn digest(&self) -> u32 {
        self.parameters.get().wrapping_add(self.refusals.get())
    }

    /// Gets a plan, and all that it takes to run it.
    pub(super) fn prepare(&self, blocks: Option<&dyn Blocks>) -> Result {
        let shared = self.group.cache.plan(&self.group, &self.description, blocks)?;
        let result = if self.description.mock { Ok(()) } else { self.equip(&shared.plan.borrow()) };
        match result {
            Ok(()) => {
                self.plan.set(Some(shared));
                self.steps.set(shared.plan.borrow().steps().into());
                self.is_reusable.set(cache::is_reusable(&self.description));
            }
            Err(_) => cache::release(&self.group.groups, shared),
        }
        result
    }

    fn equip(&self, plan: &Plan) -> Result {
        let source = self.group.stack.settings.source;
        let lines = plan.scratch.div_ceil(SCRATCH_ALIGNMENT);
        let mut scratch = array(source, lines, Line(MaybeUninit::uninit()))?;
        self.areas[Area::Scratch as usize].set(scratch.as_mut_ptr().cast());
        self.scratch.set(Some(scratch));
        self.scratch_bytes.set(plan.scratch);
        self.transfers.replace(array(source, plan.width, None)?);
        plan.steps().iter().filter_map(Step::member).try_for_each(|m| self.group.connect(m))
    }

    /// A running collective first goes on to its end.
    pub fn destroy(collective: Ref<Self>) {
        if collective.group.check_caller().is_err() {
            return;
        }
        collective.is_kept.set(false);
        if collective.stage.get() == Stage::Ready {
            Self::retire(collective);
        }
    }

    #[inline(always)]
    pub(super) fn retire(collective: Ref<Self>) {
        collective.stage.set(Stage::Gone);
        if collective.is_reusable.get() {
            collective.group.cache.keep(collective);
        } else {
            Self::free(collective);
        }
    }

    #[inline(never)]
    pub(super) fn free(collective: Ref<Self>) {
        let group = collective.group;
        collective.stage.set(Stage::Gone);
        if let Some(shared) = collective.plan.take() {
            cache::release(&group.groups, shared);
        }
        collective.steps.set(NonNull::from(&[][..]));
        collective.scratch.take();
        collective.transfers.replace(Array::empty(group.stack.settings.source));
        collective.group.owned.remove(collective);
        // SAFETY: it is on no list, has no open transfer, and the program has let go of it.
        unsafe { group.groups.collectives.give(collective) };
    }

    /// The sends and receives of this round that have not ended.
    pub(super) fn open_transfers(&self) -> impl Iterator<Item = Transfer<P>> {
        (0..self.begun.get()).filter_map(|slot| self.transfers.borrow()[slot])
    }

    #[inline(always)]
    pub(super) fn steps_left(&self) -> &[Step] {
        // SAFETY: a plan's steps stay as they are while it has a user.
        unsafe { self.steps.get().as_ref() }.get(self.cursor.get()..).unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn start_of(&self, span: &Span) -> *mut u8 {
        self.areas[span.area as usize].get().wrapping_offset(span.offset)
    }

    #[inline(always)]
    pub(super) fn buffer(&self, span: &Span) -> Buffer {
        // SAFETY: planners keep spans within the scratch and the buffers that `create` requires.
        unsafe { Buffer::contiguous(self.start_of(span), span.length) }
    }

    #[inline]
    pub fn group(&self) -> Ref<Group<P>> {
        self.group
    }

    #[inline]
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// On several hosts, a group's first collectives have no plan until they run.
    pub fn with_plan<R>(&self, read: impl FnOnce(&Plan) -> R) -> Option<R> {
        self.plan.get().map(|shared| read(&shared.plan.borrow()))
    }
}
