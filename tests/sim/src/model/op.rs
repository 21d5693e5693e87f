//! What holds for every operation: it ends once, for a reason, and then leaves its memory alone.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::ptr::NonNull;
use std::rc::Rc;

use ferrolane_core::{
    Callback, Handle, Immediacy, Options, Ref, Report, Request, Started, Status, cancel,
};

use super::endpoints::{self, End};
use super::memory::{Memory, content};
use super::{am, reenter, rma, stream, tag};
use crate::net::{Machine, Node};
use crate::world::{World, trace, world};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    TagSend {
        tag: u64,
        synchronous: bool,
    },
    /// Of two receives, the one of lower `rank` has the first pick.
    TagReceive {
        tag: u64,
        mask: u64,
        rank: usize,
    },
    AmSend {
        wants_reply: bool,
    },
    AmReceive {
        message: usize,
    },
    StreamSend,
    StreamReceive {
        element: usize,
        wait_all: bool,
    },
    Write,
    Read,
    Flush,
    FlushWorker,
    Close {
        force: bool,
    },
}

pub struct Op {
    pub id: usize,
    pub node: usize,
    pub end: Option<Rc<End>>,
    pub kind: Kind,
    pub memory: Memory,
    pub report: Cell<Option<Report>>,
    /// What a read must find, or what a stream receive has found.
    pub bytes: RefCell<Vec<u8>>,
    /// The receive or the handler that got this message.
    pub taken_by: Cell<Option<usize>>,
    /// Whether this message must arrive, whatever befalls its sender.
    pub is_secured: Cell<bool>,
    /// How many operations had been started when this one ended.
    pub ended_before: Cell<usize>,
    /// Whether it ended in a way that promises no effect.
    pub is_void: Cell<bool>,
    /// Whether this send was still unmatched when its endpoint's close ended.
    pub outlasts_close: Cell<bool>,
    request: Cell<Option<Ref<Request<Machine>>>>,
    storage: Option<Memory>,
    immediacy: Immediacy,
    pub is_starting: Cell<bool>,
    is_released: Cell<bool>,
    was_cancelled: Cell<bool>,
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Op { id, node, end, kind, memory, .. } = self;
        write!(f, "op {id:#x} of {node}, {kind:x?}, {} bytes, {end:?}", memory.len())
    }
}

impl Op {
    /// `kind` is given the operation's number.
    pub fn add(
        w: &World,
        node: &Node,
        end: Option<&Rc<End>>,
        length: usize,
        kind: impl FnOnce(usize) -> Kind,
    ) -> Rc<Op> {
        use Immediacy::{Allowed, Never, Required};
        let id = w.model.ops.borrow().len();
        let kind = kind(id);
        let may_be_refused = w.rng.one_in(12) && !w.is_healing.get();
        let external = || Memory::new(node.index, size_of::<Request<Machine>>());
        let op = Rc::new(Op {
            id,
            node: node.index,
            end: end.cloned(),
            kind,
            memory: Memory::new(node.index, length),
            report: Cell::new(None),
            bytes: RefCell::default(),
            taken_by: Cell::new(None),
            is_secured: Cell::new(false),
            ended_before: Cell::new(usize::MAX),
            is_void: Cell::new(false),
            outlasts_close: Cell::new(false),
            request: Cell::new(None),
            storage: w.rng.one_in(5).then(external),
            immediacy: if may_be_refused {
                Required
            } else {
                w.rng.pick(&[Allowed, Allowed, Never])
            },
            is_starting: Cell::new(true),
            is_released: Cell::new(false),
            was_cancelled: Cell::new(false),
        });
        if !op.is_receive() {
            op.memory.store(0, op.content());
        }
        w.model.ops.borrow_mut().push(op.clone());
        op
    }

    pub fn content(&self) -> &'static [u8] {
        content(self.id, self.memory.len())
    }

    pub fn end(&self) -> &Rc<End> {
        self.end.as_ref().expect("this kind has an endpoint")
    }

    pub fn is_receive(&self) -> bool {
        use Kind::{AmReceive, StreamReceive, TagReceive};
        matches!(self.kind, TagReceive { .. } | AmReceive { .. } | StreamReceive { .. })
    }

    pub fn is_pending(&self, w: &World) -> bool {
        self.report.get().is_none() && w.nodes[self.node].is_alive()
    }

    /// Whether its call has returned, and its callback has yet to run.
    pub fn is_outstanding(&self) -> bool {
        self.report.get().is_none() && !self.is_starting.get()
    }

    pub fn has_succeeded(&self) -> bool {
        self.report.get().is_some_and(|report| report.status == Status::OK)
    }

    /// The final report, or what the request holds so far.
    pub fn report_so_far(&self) -> Option<Report> {
        self.report.get().or_else(|| self.request.get().map(|request| request.report()))
    }

    pub fn doing(&self) -> &'static str {
        self.request.get().map_or("starting", |request| request.describe())
    }

    /// Whether this send has gone as far as its offer.
    pub fn has_offered(&self) -> bool {
        matches!(self.doing(), "rendezvous send" | "send that waits for its link")
    }

    /// Whether it was cancelled, and its program has closed an endpoint to `peer` by force.
    fn is_given_up(&self, w: &World, peer: usize) -> bool {
        let gives_up =
            |end: &Rc<End>| (end.node, end.remote) == (self.node, peer) && end.was_forced();
        self.was_cancelled.get() && w.model.ends.borrow().iter().any(gives_up)
    }

    /// The message that this receive has matched and that is not empty, as far as it is known.
    fn matched(&self, w: &World) -> Option<Rc<Op>> {
        let is_readable = self.report.get().is_some() || self.is_pending(w);
        let report = is_readable.then(|| self.report_so_far())?.filter(|it| it.length > 0)?;
        match self.kind {
            Kind::TagReceive { .. } => Some(tag::message_of(w, report.tag)),
            Kind::AmReceive { message } => Some(w.model.op(message)),
            _ => None,
        }
    }

    /// Whether either side has given up on the other in the middle of this message.
    fn is_abandoned(&self, w: &World) -> bool {
        let gave_up = |receive: &Rc<Op>| {
            receive.is_given_up(w, self.node)
                && receive.matched(w).is_some_and(|it| it.id == self.id)
        };
        self.outlasts_close.get() && self.is_given_up(w, self.end().remote)
            || w.model.ops.borrow().iter().any(gave_up)
    }

    /// Whether to try a fast path first. The C API does so for plain parameters and a contiguous
    /// buffer, unless the worker is shared by threads.
    pub fn tries_fast_path(&self, w: &World) -> bool {
        self.immediacy == Immediacy::Allowed
            && self.storage.is_none()
            && self.memory.is_contiguous()
            && !w.rng.one_in(8)
    }

    /// Returns false if the operation was refused.
    pub fn start(&self, w: &World, call: impl FnOnce(&Options) -> Started) -> bool {
        trace!(w, "start {self:?}");
        w.count("operations");
        let mut options = Options::default();
        options.immediacy = self.immediacy;
        options.is_blocking = self.id % 4 == 1;
        let user_data = std::ptr::without_provenance_mut(self.id);
        // SAFETY: the model keeps the operation and its storage until the seed ends.
        unsafe {
            options.set_callback(Callback { run: on_end, target: std::ptr::null(), user_data });
            if let Some(storage) = &self.storage {
                options
                    .set_storage(NonNull::new_unchecked(storage.start().add(storage.len())).cast());
            }
        }
        let started = call(&options);
        self.is_starting.set(false);
        match started {
            Started::Finished(report) => {
                let refused = report.status.is_error() && report.length == 0;
                assert!(self.immediacy != Immediacy::Never || refused, "no handle for {self:?}");
                self.is_void.set(
                    [Status::NO_MEMORY, Status::NO_RESOURCE, Status::BUSY].contains(&report.status),
                );
                self.finish(w, report);
                !self.is_void.get()
            }
            Started::Pending(handle) => {
                // SAFETY: the handle is fresh.
                self.request.set(Some(unsafe { Request::from_handle(handle) }));
                if self.report.get().is_some() || !self.is_receive() && w.rng.one_in(6) {
                    self.release();
                }
                true
            }
        }
    }

    fn release(&self) {
        match (&self.storage, self.request.get()) {
            (Some(storage), _) if self.report.get().is_some() => storage.paint(),
            (None, Some(request)) if !self.is_released.replace(true) => {
                // SAFETY: this is the only handle to the request, and it is not used again.
                unsafe { Request::release(request, true) }
            }
            _ => {}
        }
    }

    pub fn cancel(&self, w: &World) {
        if let Some(request) = self.request.get().filter(|_| !self.is_released.get()) {
            trace!(w, "cancel {self:?}");
            self.was_cancelled.set(true);
            // Inside a datatype's callback, the core ignores the cancel of a close.
            let is_ignored = w.nodes[self.node].datatype_depth.get() > 0;
            if matches!(self.kind, Kind::Close { .. }) && !is_ignored {
                self.end().close.set(Some((self.id, true)));
            }
            w.nodes[self.node].call(|| cancel::request(request));
        }
    }

    fn finish(&self, w: &World, report: Report) {
        trace!(w, "ended {self:?}: {report:x?}");
        assert!(self.report.replace(Some(report)).is_none(), "{self:?} ended twice");
        assert!(!self.memory.is_unfinished.get(), "{self:?} did not finish its datatype");
        let is_in_use = w.nodes[self.node].nic.uses(self.memory.start());
        assert!(!is_in_use, "{self:?} ended while the NIC had its buffer");
        self.ended_before.set(w.model.ops.borrow().len());
        let is_forced = self.end.as_ref().is_some_and(|end| end.was_forced());
        let is_cancelled = report.status == Status::CANCELED && self.was_cancelled.get();
        if is_cancelled && let Some(message) = self.matched(w) {
            w.count("matched receives given up");
            assert!(
                self.is_given_up(w, message.node),
                "{self:?} lost {message:?} to a mere cancel"
            );
        } else if is_cancelled && !is_forced && !(self.outlasts_close.get() && self.is_abandoned(w))
        {
            w.count("cancels that took");
            self.is_void.set(true);
        } else if report.status.is_error() && !self.is_void.get() {
            w.count("operations that failed");
        }
        assert!(self.is_justified(w, report), "{self:?} ended with {report:x?}");
        match self.kind {
            Kind::TagSend { synchronous: true, .. } => tag::check_match(w, self),
            Kind::TagReceive { .. } => tag::check_receive(w, self, report),
            Kind::AmReceive { message } => am::check_receive(w, self, message, report),
            Kind::StreamReceive { .. } => stream::check_receive(self, report),
            Kind::Write | Kind::Read => rma::check_access(w, self, report),
            Kind::Flush | Kind::FlushWorker => rma::check_flush(w, self),
            Kind::Close { force } => endpoints::check_close(w, self, force),
            _ => {}
        }
        self.memory.paint();
    }

    fn is_justified(&self, w: &World, report: Report) -> bool {
        let explains = |end: &Rc<End>| match report.status {
            Status::CANCELED if matches!(self.kind, Kind::StreamReceive { .. }) => !end.is_open(),
            Status::CANCELED => end.was_forced(),
            // A refusal finds its way back by the channel, which may have a new endpoint by then.
            Status::INVALID_ADDR => w
                .model
                .ends
                .borrow()
                .iter()
                .any(|e| e.shares_channel(end) && e.window.is_unmapped()),
            _ => end.may_fail(w),
        };
        match (report.status, self.kind) {
            (Status::OK, _) => true,
            (Status::CANCELED, _) if self.was_cancelled.get() => true,
            (Status::NO_RESOURCE, _) => self.immediacy == Immediacy::Required,
            (Status::BUSY, Kind::StreamReceive { .. }) => {
                w.nodes[self.node].datatype_depth.get() > 0
            }
            (Status::NO_MEMORY, _) if w.nodes[self.node].has_run_dry.get() => true,
            (Status::MESSAGE_TRUNCATED, _) => report.length > self.memory.len(),
            (_, Kind::TagReceive { .. }) => tag::message_of(w, report.tag).may_break_off(w),
            (_, Kind::AmReceive { message }) => w.model.op(message).may_break_off(w),
            (_, Kind::FlushWorker) => {
                w.model.ends.borrow().iter().any(|end| end.node == self.node && explains(end))
            }
            (_, Kind::TagSend { .. } | Kind::AmSend { .. }) if self.is_abandoned(w) => true,
            _ => explains(self.end()),
        }
    }

    fn may_break_off(&self, w: &World) -> bool {
        let end = self.end();
        end.was_forced()
            || end.may_fail(w)
            || !w.nodes[self.node].is_alive()
            || self.is_abandoned(w)
    }

    /// Notes the arrival of this message.
    pub fn arrive(&self, taker: usize) {
        assert_eq!(self.taken_by.replace(Some(taker)), None, "{self:?} arrived twice");
    }

    /// Whether this message was promised to its receiver.
    pub fn is_owed(&self, w: &World) -> bool {
        let end = self.end();
        let is_excused = w.model.is_excused(end.node, end.remote);
        let sender_saw_to_it =
            w.nodes[self.node].is_alive() || end.has_drained.get() && !self.outlasts_close.get();
        w.nodes[end.remote].is_alive()
            && self.has_succeeded()
            && !self.is_abandoned(w)
            && (self.is_secured.get() || sender_saw_to_it && !is_excused)
    }

    pub fn check_at_last(&self) {
        assert!(self.report.get().is_none() || self.memory.is_painted(), "{self:?} wrote late");
        assert!(!self.is_void.get() || self.taken_by.get().is_none(), "void {self:?} arrived");
    }
}

unsafe fn on_end(callback: &Callback, _: Handle, report: &Report) {
    let w = world();
    let op = w.model.op(callback.user_data.addr());
    assert!(op.is_receive() || !op.is_starting.get(), "{op:?} called back inside its call");
    let is_in_batch = w.nodes[op.node].is_in_batch.get();
    assert!(op.is_receive() || !is_in_batch, "{op:?} called back with its frames held");
    op.finish(&w, *report);
    if !op.is_starting.get() {
        op.release();
    }
    reenter(&w, &w.nodes[op.node]);
}

pub fn cancel_any(w: &World, node: &Node) {
    let op = w.rng.find(&w.model.ops.borrow(), |op| op.node == node.index && op.is_pending(w));
    op.inspect(|op| op.cancel(w));
}
