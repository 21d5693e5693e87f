//! Requests, which own their buffers until the core has let go of them.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ferrolane_core::{Buffer, Callback, Handle, Options, Ref, Report, Started, Status, cancel};

use super::engine::Engine;
use super::pending::Connection;
use super::{Error, Result};
use crate::log;
use crate::worker::host::Host;

type CoreRequest = ferrolane_core::Request<Host>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The operation goes on when its request is dropped.
    Send,
    /// The operation is cancelled when its request is dropped.
    Receive,
    /// Like `Send`, but the buffer is the library's own, and is not given back in an error.
    Fetch,
}

/// A kind of operation.
pub(super) struct Kind<T> {
    pub action: &'static str,
    pub role: Role,
    pub output: fn(&Engine, Vec<u8>, Report) -> T,
}

impl Kind<Vec<u8>> {
    pub const fn giving_back(action: &'static str) -> Self {
        Kind { action, role: Role::Send, output: |_, buffer, _| buffer }
    }
}

impl Kind<Received> {
    pub const fn receiving(action: &'static str) -> Self {
        let output =
            |_: &_, buffer, Report { tag, length, .. }: Report| Received { buffer, length, tag };
        Kind { action, role: Role::Receive, output }
    }
}

impl Kind<()> {
    pub const fn without_output(action: &'static str) -> Self {
        Kind { action, role: Role::Send, output: |_, _, _| () }
    }
}

/// What a receive has brought.
#[derive(Debug)]
#[non_exhaustive]
pub struct Received {
    /// The buffer, as long as it was before, and so ready for the next receive.
    pub buffer: Vec<u8>,
    /// How many bytes at its start were received.
    pub length: usize,
    /// The tag of a tagged message, and otherwise zero.
    pub tag: u64,
}

impl Received {
    /// The bytes that were received.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }
}

enum State {
    Pending(Ref<CoreRequest>),
    Finished(Report, Option<Box<str>>),
}

/// An operation that has started. It holds the buffer, which comes back from [`wait`](Self::wait):
/// in the result, or in the [`Error`].
///
/// Dropping it [cancels](Self::cancel) a receive, and lets any other operation go on unwatched.
/// The buffer is then freed after the operation has ended. If a put, get or atomic fails unwatched,
/// so does the next [`flush`](super::Endpoint::flush). Forgetting it leaks the buffer and the worker.
///
/// ```compile_fail,E0277
/// fn sendable<T: Send>() {}
/// sendable::<ferrolane::Request<()>>();
/// ```
#[must_use = "only the request tells whether the operation succeeded"]
pub struct Request<T> {
    engine: Rc<Engine>,
    kind: Kind<T>,
    state: State,
    buffer: Vec<u8>,
    /// The endpoint whose next flush reports a failure that the program has not read.
    error_sink: Option<Rc<Connection>>,
}

super::opaque_debug!(Request<T>);

fn has_ended(request: &CoreRequest) -> bool {
    request.status().is_some_and(|status| status != Status::IN_PROGRESS)
}

impl<T> Request<T> {
    /// `begin` passes the buffer and the options to one operation of the engine's worker, and
    /// returns what that says.
    #[inline]
    pub(super) fn start(
        engine: &Rc<Engine>,
        kind: Kind<T>,
        mut buffer: Vec<u8>,
        begin: impl FnOnce(Buffer, &Options) -> Result<Started, Status>,
    ) -> Request<T> {
        // SAFETY: a vector's bytes stay where they are when it moves, and nothing else is done
        // with it until the operation has ended or the worker has.
        let borrowed = unsafe { Buffer::contiguous(buffer.as_mut_ptr(), buffer.len()) };
        let state = log::with_cause(|| match begin(borrowed, &Options::default()) {
            // SAFETY: the request is this worker's, and lasts until it is released.
            Ok(Started::Pending(at)) => Ok(State::Pending(unsafe { CoreRequest::from_handle(at) })),
            Ok(Started::Finished(report)) if report.status.is_error() => Err(report),
            Ok(Started::Finished(report)) => Ok(State::Finished(report, None)),
            Err(status) => Err(Report::of(status)),
        });
        let state = state.unwrap_or_else(|(report, cause)| State::Finished(report, cause));
        Request { engine: engine.clone(), kind, state, buffer, error_sink: None }
    }

    #[inline]
    pub(super) fn with_error_sink(mut self, connection: &Rc<Connection>) -> Request<T> {
        self.error_sink = Some(connection.clone());
        self
    }

    /// Whether [`wait`](Self::wait) would return at once. It makes no progress.
    #[inline]
    pub fn is_finished(&self) -> bool {
        match &self.state {
            State::Pending(request) => has_ended(request),
            State::Finished(..) => true,
        }
    }

    /// Makes progress on the worker until the operation has ended. After a short while without any
    /// work, it sleeps in between.
    pub fn wait(mut self) -> Result<T> {
        self.engine.run_until(None, || self.is_finished());
        self.error_sink = None;
        let (report, cause) = match &mut self.state {
            State::Pending(request) => (request.report(), None),
            State::Finished(report, cause) => (*report, cause.take()),
        };
        let buffer = mem::take(&mut self.buffer);
        if !report.status.is_error() {
            return Ok((self.kind.output)(&self.engine, buffer, report));
        }
        let cause = cause.or_else(|| truncation(&report, &buffer));
        let buffer = if self.kind.role == Role::Fetch { Vec::new() } else { buffer };
        Err(Error::new(self.kind.action, report.status, cause).with_buffer(buffer))
    }

    /// Waits as [`wait`](Self::wait) does, but no longer than `timeout`. Returns whether the
    /// operation has ended.
    #[must_use]
    pub fn finishes_within(&self, timeout: Duration) -> bool {
        self.engine.run_until(Instant::now().checked_add(timeout), || self.is_finished())
    }

    /// Takes back a receive that has got nothing, a send that has not left, or a long tagged send
    /// that no receive has matched. It then fails as [`Cancelled`](super::ErrorKind::Cancelled).
    /// Any other operation goes on.
    pub fn cancel(&self) {
        if let State::Pending(request) = self.state {
            cancel::request(request);
        }
    }
}

fn truncation(report: &Report, buffer: &[u8]) -> Option<Box<str>> {
    let (length, room) = (report.length, buffer.len());
    (report.status == Status::MESSAGE_TRUNCATED).then(|| {
        format!("the message has {length} bytes, and the buffer's length is {room}").into()
    })
}

impl<T> Drop for Request<T> {
    fn drop(&mut self) {
        let request = match &self.state {
            State::Pending(request) => *request,
            State::Finished(report, cause) => {
                if let Some(error_sink) = &self.error_sink {
                    if let Some(cause) = cause {
                        log!(Error, "{cause}");
                    }
                    error_sink.note_unwatched(report.status);
                }
                return;
            }
        };
        if self.kind.role == Role::Receive && !has_ended(&request) {
            cancel::request(request);
        }
        if has_ended(&request) {
            if let Some(error_sink) = &self.error_sink {
                error_sink.note_unwatched(request.report().status);
            }
            // SAFETY: this is the drop of the only handle to the request.
            unsafe { CoreRequest::release(request, false) };
        } else {
            self.engine.orphans.adopt(request, mem::take(&mut self.buffer), self.error_sink.take());
        }
    }
}

struct Orphan {
    request: Ref<CoreRequest>,
    _buffer: Vec<u8>,
    _error_sink: Option<Rc<Connection>>,
}

/// Operations whose requests were dropped, each with its buffer.
#[derive(Default)]
pub(super) struct Orphans {
    waiting: RefCell<VecDeque<Orphan>>,
    /// The whole list is swept at this length, in case the oldest operation never ends.
    sweep_at: Cell<usize>,
}

impl Orphans {
    fn adopt(
        &self,
        request: Ref<CoreRequest>,
        buffer: Vec<u8>,
        error_sink: Option<Rc<Connection>>,
    ) {
        // A callback reports the failure, since a flush may end in the same progress call, before a
        // sweep.
        if let Some(error_sink) = &error_sink {
            let user_data = Rc::as_ptr(error_sink).cast_mut().cast();
            let callback = Callback { run: report_to_sink, target: std::ptr::null(), user_data };
            // SAFETY: the orphan keeps its error sink until the request or the worker has ended.
            unsafe { request.set_callback(callback) };
        }
        let mut waiting = self.waiting.borrow_mut();
        if waiting.len() >= self.sweep_at.get() {
            waiting.retain(|orphan| !release_if_ended(orphan.request));
            self.sweep_at.set(2 * waiting.len());
        }
        waiting.push_back(Orphan { request, _buffer: buffer, _error_sink: error_sink });
    }

    #[inline]
    pub fn free_oldest(&self) {
        let mut waiting = self.waiting.borrow_mut();
        while waiting.front().is_some_and(|orphan| release_if_ended(orphan.request)) {
            waiting.pop_front();
            self.sweep_at.set(self.sweep_at.get().min(2 * waiting.len()));
        }
    }
}

unsafe fn report_to_sink(callback: &Callback, _: Handle, report: &Report) {
    // SAFETY: `adopt` stored a connection that the orphan keeps.
    unsafe { &*callback.user_data.cast::<Connection>() }.note_unwatched(report.status);
}

fn release_if_ended(request: Ref<CoreRequest>) -> bool {
    let has_ended = has_ended(&request);
    if has_ended {
        // SAFETY: the caller forgets an orphan for which this returns true.
        unsafe { CoreRequest::release(request, false) };
    }
    has_ended
}
