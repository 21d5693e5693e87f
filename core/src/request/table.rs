//! A worker's requests: their pools, their ids, and the last step of their completion.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::sync::atomic::{AtomicI8, Ordering};

use super::options::Storage;
use super::{COMPLETING, Flags, Options, Place, QUEUED, Request, RequestTypes};
use crate::base::callout::{self, Callouts, Extension, Report};
use crate::base::peek::{At, Peek, field};
use crate::base::{Buffer, Hook, List, Map, Pool, PoolView, Ref, Result, Source, Status};

pub(crate) struct RequestTable<T: RequestTypes> {
    /// Requests that the program may see, with its extension.
    pooled: Pool<Request<T>>,
    internal: Pool<Request<T>>,
    by_id: Map<Ref<Request<T>>>,
    last_id: Cell<u64>,
    /// Ended, with a callback that must not run inside the current call.
    deferred: List<Request<T>, QUEUED>,
}

impl<T: RequestTypes> RequestTable<T> {
    pub fn new(source: &'static dyn Source, extension: Extension) -> Self {
        RequestTable {
            pooled: Pool::new(source, extension),
            internal: Pool::new(source, Extension::default()),
            by_id: Map::new(source),
            last_id: Cell::new(0),
            deferred: List::new(),
        }
    }

    /// Gives a new table all the memory that it will ever have.
    pub fn fix(&self, pooled: usize, internal: usize, ids: usize) -> Result {
        self.pooled.fix(pooled)?;
        self.internal.fix(internal)?;
        self.by_id.reserve_for(ids)
    }

    /// Makes a request that is `STARTING`. With `spares_internal`, a detached one is taken from the
    /// program's pool.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn take(
        &self,
        (home, callouts): (Ref<T>, &Callouts),
        operation: T::Operation,
        buffer: Buffer,
        options: &Options,
        spares_internal: bool,
    ) -> Result<Ref<Request<T>>> {
        let make = |flags: Flags| Request {
            published: AtomicI8::new(Status::IN_PROGRESS.0),
            outcome: Cell::new(Status::OK),
            flags: Cell::new(flags | Flags::STARTING),
            place: Cell::new(Place::Nowhere),
            home,
            hooks: [Hook::new(), Hook::new()],
            tag: Cell::new(0),
            length: Cell::new(0),
            offset: Cell::new(0),
            id: Cell::new(0),
            owner: Cell::default(),
            callback: Cell::new(options.callback),
            buffer: Cell::new(buffer),
            operation: Cell::new(operation),
        };
        let flags = match options.storage {
            Storage::Pooled => Flags::empty(),
            Storage::Detached if spares_internal => Flags::RELEASED,
            Storage::Detached => {
                return self.internal.take(|| make(Flags::INTERNAL | Flags::RELEASED));
            }
            // SAFETY: `Options::set_storage` requires room for a request before the handle.
            Storage::External(handle) => unsafe {
                let place = handle.cast::<Request<T>>().sub(1);
                place.write(make(Flags::EXTERNAL));
                return Ok(Ref::from_raw(place));
            },
        };
        if self.pooled.has_free() {
            self.pooled.take(|| make(flags))
        } else {
            // A slot's first use runs `request_init`, and the caller's checks must outlast that.
            callouts.restricted(|| self.pooled.take(|| make(flags)))
        }
    }

    #[inline(always)]
    pub fn has_pooled(&self) -> bool {
        self.pooled.has_free()
    }

    #[inline(always)]
    pub fn has_internal(&self) -> bool {
        self.internal.has_free()
    }

    /// Makes sure that the next `assign_id` succeeds.
    pub fn reserve_id(&self) -> Result {
        self.by_id.reserve()
    }

    /// The id that the next request gets, if `take` and `assign_id` are sure to succeed.
    #[inline(always)]
    pub fn next_id(&self, options: &Options) -> Option<u64> {
        let has_request = match options.storage {
            Storage::Pooled => self.pooled.has_free(),
            Storage::Detached => self.internal.has_free(),
            Storage::External(_) => true,
        };
        (has_request && self.by_id.reserve().is_ok()).then(|| self.last_id.get() + 1)
    }

    pub fn assign_id(&self, request: Ref<Request<T>>) -> Result {
        debug_assert!(request.id() == 0);
        self.by_id.insert(self.last_id.get() + 1, request)?;
        self.last_id.set(self.last_id.get() + 1);
        request.id.set(self.last_id.get());
        Ok(())
    }

    /// From now on, frames that name the request are dropped.
    pub fn remove_id(&self, request: &Request<T>) {
        self.by_id.remove(request.id.take());
    }

    pub fn find(&self, id: u64) -> Option<Ref<Request<T>>> {
        self.by_id.get(id)
    }

    /// Runs the callback of a request that has ended, and lets the program see its status.
    ///
    /// # Safety
    /// The library does not use the request again.
    #[inline]
    pub unsafe fn publish(&self, request: Ref<Request<T>>) {
        debug_assert!(request.has(Flags::ENDED) && request.place.get() == Place::Nowhere);
        debug_assert!(request.status() == Some(Status::IN_PROGRESS), "a request ends twice");
        if let Some(callback) = request.callback.get() {
            let (report, is_external) = (request.report(), request.has(Flags::EXTERNAL));
            // The program may reuse its own memory from the callback on, so that is finished first.
            let meanwhile = if is_external { report.status.0 } else { COMPLETING };
            request.published.store(meanwhile, Ordering::Release);
            // SAFETY: it is this request's callback.
            unsafe { callout::completion(&callback, Request::handle(request), &report) };
            if is_external {
                return;
            }
        }
        let is_released = request.has(Flags::RELEASED);
        request.published.store(request.outcome.get().0, Ordering::Release);
        if is_released {
            // SAFETY: the program has released it, and so has the caller.
            unsafe { self.recycle(request) };
        }
    }

    /// The fast path of `publish`, for a request that has met no error.
    ///
    /// # Safety
    /// As for `publish`.
    #[inline(always)]
    pub unsafe fn publish_success(&self, request: Ref<Request<T>>) {
        debug_assert!(request.outcome.get() == Status::OK);
        if request.callback.get().is_none() && !request.has(Flags::RELEASED) {
            request.published.store(Status::OK.0, Ordering::Release);
        } else {
            // SAFETY: the caller is finished with the request.
            unsafe { self.publish(request) };
        }
    }

    /// Frees a request that has ended before the program has seen it, without its callback.
    ///
    /// # Safety
    /// As for `publish`.
    pub unsafe fn discard(&self, request: Ref<Request<T>>) -> Report {
        let report = request.report();
        request.published.store(report.status.0, Ordering::Release);
        if !request.has(Flags::EXTERNAL) {
            request.raise(Flags::RELEASED);
            // SAFETY: the program has no handle, and the caller is finished with the request.
            unsafe { self.recycle(request) };
        }
        report
    }

    /// Takes a request back from the program. One in flight ends first, with or without its
    /// callback.
    ///
    /// # Safety
    /// The program does not use the request again, but for releasing it twice before it is reused.
    #[inline]
    pub unsafe fn release(&self, request: Ref<Request<T>>, keep_callback: bool) {
        // All is read before anything is written, which spares the processor a wait.
        let has_ended = request.published.load(Ordering::Relaxed) <= Status::OK.0;
        let flags = request.flags.get();
        if !keep_callback {
            request.callback.set(None);
        }
        if !flags.intersects(Flags::EXTERNAL | Flags::RELEASED) {
            request.flags.set(flags | Flags::RELEASED);
            if has_ended {
                // SAFETY: it was published, and is pooled, since internal ones start as released.
                unsafe { self.pooled.give(request) };
            }
        }
    }

    /// # Safety
    /// The request is not external, and nobody uses it again.
    #[inline]
    pub unsafe fn recycle(&self, request: Ref<Request<T>>) {
        let pool = if request.has(Flags::INTERNAL) { &self.internal } else { &self.pooled };
        // SAFETY: the flag names the pool that `take` used.
        unsafe { pool.give(request) };
    }

    /// Leaves `publish` to `publish_deferred`.
    ///
    /// # Safety
    /// As for `publish`.
    pub unsafe fn defer(&self, request: Ref<Request<T>>) {
        self.deferred.push(request);
    }

    #[inline]
    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// Returns how many it published. Those that the callbacks defer in turn wait for the next
    /// call.
    pub fn publish_deferred(&self) -> u32 {
        let (last, mut count) = (self.deferred.last(), 0);
        while let Some(request) = self.deferred.pop() {
            // SAFETY: `defer` requires that the library is finished with the request.
            unsafe { self.publish(request) };
            count += 1;
            if Some(request) == last {
                break;
            }
        }
        count
    }

    pub fn in_use(&self) -> usize {
        self.pooled.in_use() + self.internal.in_use()
    }

    /// The program's pool and the internal one, of another thread's table.
    pub fn inspect(table: At<Self>, memory: &impl Peek) -> [PoolView; 2] {
        [field!(table, Self, pooled), field!(table, Self, internal)]
            .map(|at| Pool::inspect(at, memory))
    }
}

#[cfg(test)]
mod tests {
    use core::cell::{Cell, RefCell};
    use std::collections::BTreeMap;
    use std::vec::Vec;

    use super::*;
    use crate::base::callout::{Callback, Handle};
    use crate::base::testing::{for_seeds, heap, leak};

    struct Home {
        table: RequestTable<Home>,
        /// The operations whose callbacks have run.
        completed: RefCell<Vec<u32>>,
        /// A request that the next callback defers.
        follower: Cell<Option<Ref<Request<Home>>>>,
    }

    impl RequestTypes for Home {
        type Operation = u32;
        type Owner = ();
    }

    fn home(source: &'static dyn Source) -> Ref<Home> {
        let table = RequestTable::new(source, Extension::default());
        leak(Home { table, completed: RefCell::default(), follower: Cell::new(None) })
    }

    unsafe fn on_completion(_: &Callback, handle: Handle, _: &Report) {
        // SAFETY: only `ended` sets this callback, and a request outlives its callback.
        let request = unsafe { Request::<Home>::from_handle(handle) };
        assert_eq!(request.status(), None, "another thread could free the request");
        let home = request.home();
        home.completed.borrow_mut().push(request.operation.get());
        if let Some(follower) = home.follower.take() {
            // SAFETY: the test has handed the request over.
            unsafe { home.table.defer(follower) };
        }
    }

    /// A request with a callback, which has ended and is not yet published.
    fn ended(home: Ref<Home>, operation: u32, options: Options) -> Result<Ref<Request<Home>>> {
        let (target, user_data) = (core::ptr::null(), core::ptr::null_mut());
        let callback = Some(Callback { run: on_completion, target, user_data });
        let (context, options) = ((home, &Callouts::default()), Options { callback, ..options });
        let request = home.table.take(context, operation, Buffer::EMPTY, &options, false)?;
        request.raise(Flags::ENDED);
        Ok(request)
    }

    #[test]
    fn an_id_is_never_reused_though_its_slot_is() {
        for_seeds(5, |below| {
            let (heap, mut model, mut last) = (heap(), BTreeMap::new(), 0);
            let home = home(heap);
            for _ in 0..2000 {
                heap.is_dry.set(below(4) == 0);
                let id = last - below(last.min(20) as usize + 1) as u64;
                assert!(home.table.find(id) == model.get(&id).copied());
                if let Some(request) = model.remove(&id) {
                    home.table.remove_id(&request);
                    // SAFETY: the model had the last copy.
                    unsafe { home.table.discard(request) };
                    continue;
                }
                let promised = home.table.next_id(&Options::default());
                let Ok(request) = ended(home, 0, Options::default()) else {
                    assert!(promised.is_none() && heap.is_dry.get());
                    continue;
                };
                heap.is_dry.set(promised.is_some());
                home.table.assign_id(request).unwrap();
                assert!(request.id() > last && promised.is_none_or(|id| id == request.id()));
                last = request.id();
                model.insert(last, request);
            }
            assert_eq!((home.table.in_use(), home.completed.take()), (model.len(), Vec::new()));
        });
    }

    #[test]
    fn deferred_requests_complete_in_order_and_a_callbacks_own_wait_for_the_next_call() {
        let home = home(heap());
        let [follower, rest @ ..] =
            [4, 1, 2, 3].map(|n| ended(home, n, Options::DETACHED).unwrap());
        home.follower.set(Some(follower));
        for request in rest {
            // SAFETY: the test does not use the request again.
            unsafe { home.table.defer(request) };
        }
        assert_eq!((home.table.publish_deferred(), home.completed.take()), (3, [1, 2, 3].into()));
        assert_eq!((home.table.publish_deferred(), home.completed.take()), (1, [4].into()));
        assert!(!home.table.has_deferred() && home.table.in_use() == 0);
    }

    #[test]
    fn a_request_is_freed_once_it_is_both_published_and_released() {
        let home = home(heap());
        let (table, start) = (&home.table, |n| ended(home, n, Options::default()).unwrap());
        let [late, early, silent] = [1, 2, 3].map(start);
        late.note_outcome(Status::CANCELED);
        late.note_outcome(Status::IO_ERROR);
        // SAFETY: each request is published once and released once, and not used after both.
        unsafe {
            table.release(early, true);
            table.release(silent, false);
            table.publish(late);
            assert_eq!((late.status(), table.in_use()), (Some(Status::CANCELED), 3));
            table.release(late, true);
            table.publish(early);
            table.publish_success(silent);
        }
        assert_eq!((table.in_use(), home.completed.take()), (0, [1, 2].into()));
    }

    #[test]
    fn the_program_cannot_use_up_the_internal_requests_of_a_fixed_table() {
        let home = home(heap());
        home.table.fix(2, 1, 3).unwrap();
        let (pooled, detached) = (Options::default(), Options::DETACHED);
        let taken =
            [pooled, pooled, pooled, detached, detached].map(|it| ended(home, 0, it).is_ok());
        assert_eq!(taken, [true, true, false, true, false]);
    }
}
