//! How a request starts and ends.
//!
//! An API call makes a request with `begin`, and returns the result of `finish_start`. In between,
//! the request may end, but its callback does not run. Afterwards `complete` runs the callback at
//! once. `complete_deferred` leaves it to progress, for a caller whose state is half changed.
//!
//! Ending a request takes it off every list, so the library cannot reach it once the program has
//! seen its status. Debug builds catch a caller that still uses its own `Ref`.
#![allow(unsafe_code)]

use super::{Operation, Owner, Platform, Request, Stack, loss, tx};
use crate::base::List;
use crate::request::{Flags, OUTSTANDING};
use crate::{Buffer, Immediacy, Options, Ref, Result, Started, Status};

impl<P: Platform> Stack<P> {
    /// Takes a request from a pool. On failure, a generic datatype's `finish` is run.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn begin(
        &self,
        operation: Operation,
        buffer: Buffer,
        options: &Options,
    ) -> Result<Ref<Request<P>>> {
        // With fixed pools, the internal one is kept for replies, or two workers that flood each
        // other would deadlock. What the program can start without bound uses the program's pool:
        // RMA, and the members of a worker's flush.
        let spares_internal = !P::GROWS_POOLS && (operation.is_access() || options.has_callback());
        let home = (self.as_ref(), &self.callouts);
        let request = self.requests.take(home, operation, buffer, options, spares_internal);
        if request.is_err() {
            buffer.finish();
        }
        request
    }

    /// A request of the library's own, which frees itself.
    pub(crate) fn begin_internal(&self, operation: Operation) -> Result<Ref<Request<P>>> {
        let request = self.begin(operation, Buffer::EMPTY, &Options::DETACHED)?;
        Request::leave_start(request);
        Ok(request)
    }

    /// Makes sure that the next `begin_internal` succeeds.
    #[inline]
    pub(crate) fn reserve_internal(&self) -> Result {
        if self.requests.has_internal() { Ok(()) } else { self.reserve(&Options::DETACHED) }
    }

    #[inline(never)]
    fn reserve(&self, options: &Options) -> Result {
        let request = self.begin(Operation::Waiting, Buffer::EMPTY, options)?;
        // SAFETY: the request was made just now, and nothing else has seen it.
        unsafe { self.requests.discard(request) };
        Ok(())
    }

    /// Makes sure that `finished` succeeds, before an operation takes effect.
    #[inline(always)]
    pub(crate) fn reserve_finished(&self, options: &Options) -> Result {
        if options.immediacy == Immediacy::Never { self.reserve(options) } else { Ok(()) }
    }

    /// The result of an operation that has ended without a request, in the form that was asked for.
    #[inline]
    pub(crate) fn finished(&self, result: Result, options: &Options) -> Started {
        if options.immediacy != Immediacy::Never || result.is_err() {
            return Started::refused(result.into());
        }
        match self.begin(Operation::Waiting, Buffer::EMPTY, options) {
            Ok(request) => {
                request.raise(Flags::ENDED);
                self.finish_start(request, Immediacy::Never, false)
            }
            Err(status) => Started::refused(status),
        }
    }

    /// The result of the call that began `request`. Programs set up a send's handle after the call,
    /// so only a receive may run its callback `within_call`.
    #[inline(always)]
    pub(crate) fn finish_start(
        &self,
        request: Ref<Request<P>>,
        immediacy: Immediacy,
        within_call: bool,
    ) -> Started {
        let handle = Request::leave_start(request);
        if !request.has(Flags::ENDED) {
            return Started::Pending(handle);
        }
        self.finish_ended(request, immediacy, within_call)
    }

    fn finish_ended(&self, request: Ref<Request<P>>, now: Immediacy, within_call: bool) -> Started {
        if now != Immediacy::Never {
            // SAFETY: the request has ended, so it is on no list.
            return Started::Finished(unsafe { self.requests.discard(request) });
        }
        let handle = Request::handle(request);
        if within_call || request.callback().is_none() {
            // SAFETY: the request has ended, so it is on no list.
            unsafe { self.requests.publish(request) };
        } else {
            self.defer(request);
        }
        Started::Pending(handle)
    }

    /// Like `finish_start`, but the program sees the request end only after the deferred ones.
    pub(crate) fn finish_start_deferred(&self, request: Ref<Request<P>>) -> Started {
        let handle = Request::leave_start(request);
        if request.has(Flags::ENDED) {
            self.defer(request);
        }
        Started::Pending(handle)
    }

    /// Fails a request that has done nothing yet, in place of `finish_start`.
    #[cold]
    pub(crate) fn refuse(&self, request: Ref<Request<P>>, status: Status) -> Started {
        self.end(request, status);
        self.finish_start(request, Immediacy::Allowed, false)
    }

    /// Gives a request an id for the wire, once, and lists it with its owner as outstanding.
    pub(crate) fn assign_id(&self, request: Ref<Request<P>>) -> Result<u64> {
        if request.id() == 0 {
            self.requests.assign_id(request)?;
            if let Some(list) = outstanding_of(&request.owner.get()) {
                list.push(request);
            }
        }
        Ok(request.id())
    }

    /// Ends a request and runs its callback. An error that it has met before wins over `status`.
    #[inline]
    pub(crate) fn complete(&self, request: Ref<Request<P>>, status: Status) {
        self.end(request, status);
        if !request.has(Flags::STARTING) {
            // SAFETY: `end` has taken the request off every list.
            unsafe { self.requests.publish(request) };
        }
    }

    /// The fast path of `complete`, for a contiguous request that has no owner and has met no error.
    #[inline(always)]
    pub(crate) fn complete_fast(&self, request: Ref<Request<P>>) {
        debug_assert!(request.peer().is_none() && !request.has(Flags::STARTING | Flags::ENDED));
        request.raise(Flags::ENDED);
        // SAFETY: a request without an owner is on no list once it has left the posted queue.
        unsafe { self.requests.publish_success(request) };
    }

    /// Ends a request, and leaves its callback to progress.
    pub(crate) fn complete_deferred(&self, request: Ref<Request<P>>, status: Status) {
        self.end(request, status);
        if !request.has(Flags::STARTING) {
            self.defer(request);
        }
    }

    fn defer(&self, request: Ref<Request<P>>) {
        debug_assert!(request.has(Flags::ENDED));
        // SAFETY: the request has ended, so it is on no list.
        unsafe { self.requests.defer(request) };
        self.defer_work();
    }

    /// Takes a request off every list, and finishes its generic datatype.
    #[inline]
    fn end(&self, request: Ref<Request<P>>, status: Status) {
        debug_assert!(!request.has(Flags::ENDED), "a request ends twice");
        request.note_outcome(status);
        request.raise(Flags::ENDED);
        if !matches!(request.owner.get(), Owner::Worker) {
            self.disown(request, status);
        }
        if request.buffer.get().is_generic() {
            self.callouts.restricted(|| request.buffer.replace(Buffer::EMPTY).finish());
        }
    }

    #[inline(never)]
    fn disown(&self, request: Ref<Request<P>>, status: Status) {
        if P::TRACKS_LOSS && request.outcome.get().is_error() {
            loss::note(&request, status);
        }
        tx::withdraw(request);
        let owner = request.owner.replace(Owner::Worker);
        if request.id() != 0 {
            self.requests.remove_id(&request);
            if let Some(list) = outstanding_of(&owner) {
                list.remove(request);
            }
        }
    }
}

impl<P: Platform> Request<P> {
    /// `ucp_request_free`. A request in flight is freed when it ends, with or without its callback.
    ///
    /// # Safety
    /// The caller does not use the request again.
    #[inline]
    pub unsafe fn release(request: Ref<Self>, keep_callback: bool) {
        // SAFETY: the request is from this table, and the caller does not use it again.
        unsafe { request.home().requests.release(request, keep_callback) };
    }
}

fn outstanding_of<P: Platform>(owner: &Owner<P>) -> Option<&List<Request<P>, OUTSTANDING>> {
    match owner {
        Owner::Worker => None,
        Owner::Endpoint(endpoint) => Some(&endpoint.outstanding),
        Owner::Peer(peer) => Some(&peer.outstanding),
    }
}
