//! A worker's requests: where they start, how the wire finds them, and how they end.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::sync::atomic::{AtomicI8, Ordering};

use super::{
    COMPLETING, Flags, Handle, Immediacy, OPEN, Operation, Options, Owner, Place, QUEUED, Request,
    Started, Storage,
};
use crate::memory::{Extension, Hook, List, Map, Pool, Ref};
use crate::peer::Peer;
use crate::{Buffer, Platform, Result, Settings, Status, Worker};

pub(crate) struct Ledger<P: Platform> {
    pub pooled: Pool<Request<P>>,
    pub internal: Pool<Request<P>>,
    pub named: Map<Ref<Request<P>>>,
    last_serial: Cell<u64>,
    /// Ended, with a callback that must not run inside the current call.
    deferred: List<Request<P>, QUEUED>,
}

impl<P: Platform> Ledger<P> {
    pub fn new(settings: &Settings) -> Self {
        Ledger {
            pooled: Pool::new(settings.source, settings.request_extension),
            internal: Pool::new(settings.source, Extension::default()),
            named: Map::new(settings.source),
            last_serial: Cell::new(0),
            deferred: List::new(),
        }
    }

    /// Starts a request, which `settle` must see before the call returns. On failure the buffer
    /// is finished.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn begin(
        worker: Ref<Worker<P>>,
        operation: Operation,
        buffer: Buffer,
        options: &Options,
    ) -> Result<Ref<Request<P>>> {
        let make = |flags: Flags| Request {
            published: AtomicI8::new(Status::IN_PROGRESS.0),
            outcome: Cell::new(Status::OK),
            flags: Cell::new(flags | Flags::STARTING),
            place: Cell::new(Place::Nowhere),
            worker,
            hooks: [Hook::new(), Hook::new()],
            tag: Cell::new(0),
            length: Cell::new(0),
            offset: Cell::new(0),
            serial: Cell::new(0),
            owner: Cell::new(Owner::Worker),
            callback: Cell::new(options.callback),
            buffer: Cell::new(buffer),
            operation: Cell::new(operation),
        };
        let request = match options.storage {
            Storage::Pooled => Self::take_pooled(&worker, || make(Flags::empty())),
            // A board keeps its own requests for replies, or two that flood each other would stall.
            // So the caller's pool serves what the caller can start without bound: accesses, and the
            // members of a worker's flush.
            Storage::Detached
                if P::IS_BOARD && (operation.is_access() || options.callback.is_some()) =>
            {
                Self::take_pooled(&worker, || make(Flags::RELEASED))
            }
            Storage::Detached => {
                worker.requests.internal.take(|| make(Flags::INTERNAL | Flags::RELEASED))
            }
            // SAFETY: promised to `Options::set_storage`.
            Storage::External(handle) => unsafe {
                let place = handle.cast::<Request<P>>().sub(1);
                place.write(make(Flags::EXTERNAL));
                Ok(Ref::from_raw(place))
            },
        };
        request.inspect_err(|_| buffer.finish())
    }

    /// A slot's first use runs the caller's `request_init`. What the call has checked so far must
    /// still hold afterwards, so that code is treated as a datatype's is.
    #[inline(always)]
    fn take_pooled(
        worker: &Worker<P>,
        make: impl FnOnce() -> Request<P>,
    ) -> Result<Ref<Request<P>>> {
        let pool = &worker.requests.pooled;
        if pool.has_free() { pool.take(make) } else { worker.in_datatype(|| pool.take(make)) }
    }

    /// A request of the library's own, which frees itself.
    pub fn own(worker: Ref<Worker<P>>, operation: Operation) -> Result<Ref<Request<P>>> {
        let request = Self::begin(worker, operation, Buffer::EMPTY, &Options::DETACHED)?;
        request.flags.set(request.flags.get() - Flags::STARTING);
        Ok(request)
    }

    /// The result of an operation that has ended within the call, in the form that was asked for.
    #[inline]
    pub fn finished(worker: Ref<Worker<P>>, result: Result, options: &Options) -> Started {
        if options.immediacy != Immediacy::Never || result.is_err() {
            return Started::refused(result.into());
        }
        Self::begin(worker, Operation::Waiting, Buffer::EMPTY, options).map_or_else(
            Started::refused,
            |request| {
                request.raise(Flags::ENDED);
                worker.requests.settle(request, Immediacy::Never, false)
            },
        )
    }

    /// Makes sure that `finished` succeeds, before an operation takes effect.
    #[inline(always)]
    pub fn reserve_finished(worker: Ref<Worker<P>>, options: &Options) -> Result {
        if options.immediacy == Immediacy::Never { Self::reserve(worker, options) } else { Ok(()) }
    }

    #[inline(never)]
    fn reserve(worker: Ref<Worker<P>>, options: &Options) -> Result {
        let request = Self::begin(worker, Operation::Waiting, Buffer::EMPTY, options)?;
        if !request.has(Flags::EXTERNAL) {
            worker.requests.recycle(request);
        }
        Ok(())
    }

    /// Makes sure that the next `own` succeeds.
    #[inline]
    pub fn reserve_own(worker: Ref<Worker<P>>) -> Result {
        if !worker.requests.internal.has_free() {
            worker.requests.recycle(Self::own(worker, Operation::Waiting)?);
        }
        Ok(())
    }

    /// What the call that began `request` returns. Callers prepare a send's handle after the
    /// call, so only a receive may run its callback `within_call`.
    #[inline(always)]
    pub fn settle(&self, request: Ref<Request<P>>, now: Immediacy, within_call: bool) -> Started {
        request.flags.set(request.flags.get() - Flags::STARTING);
        if request.has(Flags::ENDED) {
            return self.settle_ended(request, now, within_call);
        }
        Started::Pending(Request::handle(request))
    }

    /// Takes back a request that has done nothing yet, in place of `settle`.
    #[cold]
    pub fn refuse(&self, request: Ref<Request<P>>, status: Status) -> Started {
        self.end(request, status);
        self.settle(request, Immediacy::Allowed, false)
    }

    /// `settle` for a request that cannot have ended.
    #[inline(always)]
    pub fn settle_pending(&self, request: Ref<Request<P>>) -> Handle {
        request.flags.set(request.flags.get() - Flags::STARTING);
        Request::handle(request)
    }

    #[inline(always)]
    pub fn has_pooled(&self) -> bool {
        self.pooled.has_free()
    }

    /// Like `settle`, but the request is not seen to end before those that were deferred earlier.
    pub fn settle_later(&self, request: Ref<Request<P>>) -> Started {
        request.flags.set(request.flags.get() - Flags::STARTING);
        if request.has(Flags::ENDED) {
            self.defer(request);
        }
        Started::Pending(Request::handle(request))
    }

    fn settle_ended(&self, request: Ref<Request<P>>, now: Immediacy, within_call: bool) -> Started {
        if now != Immediacy::Never {
            let report = request.report();
            request.callback.set(None);
            if !request.has(Flags::EXTERNAL) {
                request.raise(Flags::RELEASED);
            }
            self.publish(request);
            return Started::Finished(report);
        }
        if within_call || request.callback.get().is_none() {
            self.publish(request);
        } else {
            self.defer(request);
        }
        Started::Pending(Request::handle(request))
    }

    /// Makes sure that the next `open` succeeds.
    pub fn reserve_name(&self) -> Result {
        self.named.reserve()
    }

    /// The name that the next `open` gives, if that and a `begin` before it are sure to succeed.
    #[inline(always)]
    pub fn next_serial(&self, options: &Options) -> Option<u64> {
        let has_request = match options.storage {
            Storage::Pooled => self.pooled.has_free(),
            Storage::Detached => self.internal.has_free(),
            Storage::External(_) => true,
        };
        (has_request && self.named.reserve().is_ok()).then(|| self.last_serial.get() + 1)
    }

    /// Names a request for the wire, and lists it with its owner as waiting for the peer.
    pub fn open(&self, request: Ref<Request<P>>) -> Result<u64> {
        if request.serial.get() == 0 {
            self.named.insert(self.last_serial.get() + 1, request)?;
            self.last_serial.set(self.last_serial.get() + 1);
            request.serial.set(self.last_serial.get());
            if let Some(list) = owner_list(&request.owner.get()) {
                list.push(request);
            }
        }
        Ok(request.serial.get())
    }

    pub fn named(&self, serial: u64) -> Option<Ref<Request<P>>> {
        self.named.get(serial)
    }

    /// A peer reaches only the requests that are its business.
    pub fn find(&self, peer: Ref<Peer<P>>, serial: u64) -> Option<Ref<Request<P>>> {
        self.named.get(serial).filter(|request| request.peer() == Some(peer))
    }

    /// Takes a request off every list, and lets go of what it holds.
    #[inline]
    fn end(&self, request: Ref<Request<P>>, status: Status) {
        if !request.outcome.get().is_error() {
            request.outcome.set(status);
        }
        request.raise(Flags::ENDED);
        if !matches!(request.owner.get(), Owner::Worker) {
            self.disown(request, status);
        }
        if request.buffer.get().is_generic() {
            request.worker.in_datatype(|| request.buffer.replace(Buffer::EMPTY).finish());
        }
    }

    #[inline(never)]
    fn disown(&self, request: Ref<Request<P>>, status: Status) {
        if !P::IS_BOARD && request.outcome.get().is_error() {
            crate::protocol::loss::note(&request, status);
        }
        crate::peer::outbox::withdraw(request);
        let owner = request.owner.replace(Owner::Worker);
        if request.serial.get() != 0 {
            self.named.remove(request.serial.take());
            if let Some(list) = owner_list(&owner) {
                list.remove(request);
            }
        }
    }

    /// Ends a request and runs its callback. An error that it has met before wins over `status`.
    #[inline]
    pub fn complete(&self, request: Ref<Request<P>>, status: Status) {
        self.end(request, status);
        if !request.has(Flags::STARTING) {
            self.publish(request);
        }
    }

    /// `complete` for a contiguous receive that was posted, and has met no error.
    #[inline(always)]
    pub fn complete_plain(&self, receive: Ref<Request<P>>) {
        receive.raise(Flags::ENDED);
        if receive.callback.get().is_none() && !receive.has(Flags::RELEASED) {
            receive.published.store(Status::OK.0, Ordering::Release);
        } else {
            self.publish(receive);
        }
    }

    /// Ends a request, and leaves its callback to progress.
    pub fn abort(&self, request: Ref<Request<P>>, status: Status) {
        self.end(request, status);
        if !request.has(Flags::STARTING) {
            self.defer(request);
        }
    }

    fn defer(&self, request: Ref<Request<P>>) {
        self.deferred.push(request);
        request.worker.call_for_chores();
    }

    pub fn in_use(&self) -> usize {
        self.pooled.in_use() + self.internal.in_use()
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// Those that the callbacks defer in turn wait for the next call.
    pub fn run_deferred(&self) -> u32 {
        let (last, mut count) = (self.deferred.last(), 0);
        while let Some(request) = self.deferred.pop() {
            self.publish(request);
            count += 1;
            if Some(request) == last {
                break;
            }
        }
        count
    }

    #[inline]
    fn publish(&self, request: Ref<Request<P>>) {
        if let Some(callback) = request.callback.get() {
            let (report, external) = (request.report(), request.has(Flags::EXTERNAL));
            // The caller may reuse its own memory from the callback on, so that is finished first.
            let meanwhile = if external { report.status.0 } else { COMPLETING };
            request.published.store(meanwhile, Ordering::Release);
            // SAFETY: promised to `Options::set_callback`.
            unsafe { (callback.run)(&callback, Request::handle(request), &report) };
            if external {
                return;
            }
        }
        let released = request.has(Flags::RELEASED);
        request.published.store(request.outcome.get().0, Ordering::Release);
        if released {
            self.recycle(request);
        }
    }

    #[inline]
    pub(crate) fn recycle(&self, request: Ref<Request<P>>) {
        if request.has(Flags::INTERNAL) { &self.internal } else { &self.pooled }.give(request);
    }
}

fn owner_list<P: Platform>(owner: &Owner<P>) -> Option<&List<Request<P>, OPEN>> {
    match owner {
        Owner::Worker => None,
        Owner::Endpoint(endpoint) => Some(&endpoint.open),
        Owner::Peer(peer) => Some(&peer.open),
    }
}
