//! Active messages and their handlers.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;
use std::rc::Rc;

use ferrolane_core::am::{self, DataOwnership, Delivery, Outgoing};
use ferrolane_core::{Message, Ref, Report, Started, Status};

use super::engine::Engine;
use super::error::explained;
use super::pending::{Connection, Event, Pending};
use super::request::Kind;
use super::{Endpoint, Received, Request, Result, Worker};
use crate::internal::MAX_AM_HEADER;
use crate::log;
use crate::worker::host::Host;

pub(super) type Handler = Rc<RefCell<dyn FnMut(ActiveMessage)>>;

/// Whether the receiver of an active message gets an endpoint back to its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// [`ActiveMessage::reply_endpoint`] gives one.
    Wanted,
    /// It gives none.
    Unwanted,
}

pub(super) struct Incoming {
    id: u16,
    header: Vec<u8>,
    /// The core's message, until it is received or released.
    message: Option<Ref<Message<Host>>>,
    data: Option<NonNull<[u8]>>,
    length: usize,
    reply: Option<Rc<Connection>>,
}

/// A message that a handler has got, and may keep. Dropping it discards the data.
///
/// ```compile_fail,E0277
/// fn sendable<T: Send>() {}
/// sendable::<ferrolane::ActiveMessage>();
/// ```
pub struct ActiveMessage {
    engine: Rc<Engine>,
    incoming: Incoming,
}

super::opaque_debug!(ActiveMessage);

impl ActiveMessage {
    /// The longest header, in bytes.
    pub const MAX_HEADER: usize = MAX_AM_HEADER;

    /// The header that came with it.
    pub fn header(&self) -> &[u8] {
        &self.incoming.header
    }

    /// The length of the data. A peer chose it, so check it before allocating that much.
    pub fn length(&self) -> usize {
        self.incoming.length
    }

    /// The data, unless it is so long that it waits at the sender for [`receive`](Self::receive).
    pub fn data(&self) -> Option<&[u8]> {
        // SAFETY: it is a copy in the worker's own memory, which lasts until it is released.
        self.incoming.data.map(|data| unsafe { data.as_ref() })
    }

    /// Copies or fetches the data, wherever it is.
    pub fn receive(mut self, buffer: Vec<u8>) -> Request<Received> {
        let kind = Kind::receiving("the receive of an active message");
        Request::start(&self.engine, kind, buffer, |buffer, options| {
            let message = self.incoming.message.ok_or(Status::NO_ELEM)?;
            // SAFETY: a handler kept the message, which is forgotten unless the call is refused.
            let started = unsafe { am::receive(&self.engine.core, message, buffer, options) };
            // Only this refusal leaves the message with us.
            if !matches!(started, Started::Finished(Report { status: Status::NO_MEMORY, .. })) {
                self.incoming.message = None;
            }
            Ok(started)
        })
    }

    /// The other half of the endpoint that it was sent on, if a [reply is wanted](Reply::Wanted).
    /// Dropping this handle does not close the endpoint.
    pub fn reply_endpoint(&self) -> Option<Endpoint> {
        Some(Endpoint::for_replies(self.engine.clone(), self.incoming.reply.clone()?))
    }
}

impl Drop for ActiveMessage {
    fn drop(&mut self) {
        if let Some(message) = self.incoming.message.take() {
            // SAFETY: a handler kept the message, and `take` has forgotten it.
            unsafe { am::release(&self.engine.core, message) };
        }
        self.engine.pending.recycle(mem::take(&mut self.incoming.header));
    }
}

impl Endpoint {
    /// Has the peer run its handler for `id`. The header is copied, and may have up to
    /// [`ActiveMessage::MAX_HEADER`] bytes.
    pub fn send_active_message(
        &self,
        id: u16,
        header: &[u8],
        data: Vec<u8>,
        reply: Reply,
    ) -> Request<Vec<u8>> {
        let wants_reply = reply == Reply::Wanted;
        let message =
            Outgoing { id, header, wants_reply, protocol: am::Protocol::Auto, copy_header: true };
        self.start(Kind::giving_back("an active message"), data, |endpoint, data, options| {
            if header.len() > MAX_AM_HEADER {
                let length = header.len();
                log!(Error, "the header has {length} bytes and the limit is {MAX_AM_HEADER}");
                return Started::refused(Status::INVALID_PARAM);
            }
            // SAFETY: the header is copied.
            unsafe { am::send(endpoint, &message, data, options) }
        })
    }
}

impl Worker {
    /// Sets the handler for the active messages with this id, in place of any earlier one.
    ///
    /// Handlers run from progress, one at a time and in the order of arrival. One may start
    /// operations and wait for them, but no other handler runs until it returns.
    pub fn on_active_message(
        &self,
        id: u16,
        handler: impl FnMut(ActiveMessage) + 'static,
    ) -> Result<()> {
        let engine = &self.engine;
        let queueing = am::Handler {
            run: enqueue,
            target: Rc::as_ptr(&engine.pending).cast(),
            argument: std::ptr::without_provenance_mut(id.into()),
            // Data that is only borrowed lies in a ring that the peer can write, so it must be
            // copied.
            keeps_data: true,
            takes_rndv: true,
        };
        // SAFETY: the handler's target is `engine.pending`, which outlives the core's worker.
        explained("setting a handler", || unsafe {
            am::set_handler(&engine.core, id, Some(queueing))
        })?;
        let replaced = engine.handlers.borrow_mut().insert(id, Rc::new(RefCell::new(handler)));
        drop(replaced);
        Ok(())
    }
}

/// # Safety
/// The handler is one that `on_active_message` made.
unsafe fn enqueue(handler: &am::Handler<Host>, delivery: &Delivery<'_, Host>) -> Status {
    // SAFETY: the target is the engine's `Pending`, whose reference count is left as it is. The
    // handler set `keeps_data`, so the data belongs to a message.
    let (pending, message) = unsafe {
        let pending = ManuallyDrop::new(Rc::from_raw(handler.target.cast::<Pending>()));
        (pending, Message::from_data(delivery.data))
    };
    let data = NonNull::slice_from_raw_parts(delivery.data, delivery.length);
    pending.push(Event::Message(Incoming {
        id: handler.argument.addr() as u16,
        header: pending.spare_with(delivery.header),
        message: Some(message),
        data: (delivery.ownership == DataOwnership::Keepable).then_some(data),
        length: delivery.length,
        reply: delivery.reply.map(|endpoint| pending.connection(endpoint)),
    }));
    Status::IN_PROGRESS
}

pub(super) fn dispatch(engine: &Rc<Engine>, incoming: Incoming) {
    let id = incoming.id;
    let message = ActiveMessage { engine: engine.clone(), incoming };
    let handler = engine.handlers.borrow().get(&id).cloned();
    match handler {
        Some(handler) => handler.borrow_mut()(message),
        None => log!(Diag, "dropped an active message for id {id}: its worker was dropped"),
    }
}
