//! Messages and failures whose handlers have not run yet. They wait until the core has returned.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::ptr::NonNull;
use std::rc::Rc;

use ferrolane_core::RawBytes;
use ferrolane_core::{Ref, Status, flush};

use super::Error;
use super::active_message::Incoming;
use crate::internal::Endpoint as CoreEndpoint;

type FailureHandler = Box<dyn FnOnce(Error)>;

/// What all handles to one endpoint share.
pub(super) struct Connection {
    /// The core reuses an endpoint after its close, so from then on this holds the reason instead.
    pub core: Cell<Result<Ref<CoreEndpoint>, Status>>,
    /// The id of the peer's context. A serial line does not tell it.
    pub context: Option<u64>,
    /// Whether the program made it, and did not just get it with a message.
    pub is_owned: Cell<bool>,
    pub failure: Cell<Option<Status>>,
    pub on_failure: Cell<Option<FailureHandler>>,
}

impl Connection {
    /// Has the next flush report the failure of an RMA operation whose request was dropped.
    pub fn note_unwatched(&self, status: Status) {
        if status.is_error()
            && status != Status::CANCELED
            && let Ok(endpoint) = self.core.get()
        {
            flush::note_failure(&endpoint, status);
        }
    }
}

pub(super) enum Event {
    Message(Incoming),
    Failure(Rc<Connection>, Status),
}

#[derive(Default)]
pub(super) struct Pending {
    events: RefCell<VecDeque<Event>>,
    open: RefCell<HashMap<NonNull<CoreEndpoint>, Rc<Connection>>>,
    /// Short buffers to use again: headers, and the results of atomics.
    spares: RefCell<Vec<Vec<u8>>>,
    /// Whether the `Worker` has been dropped, so that nobody would drop a new handler.
    pub refuses_handlers: Cell<bool>,
}

impl Pending {
    pub fn push(&self, event: Event) {
        self.events.borrow_mut().push_back(event);
    }

    pub fn pop(&self) -> Option<Event> {
        self.events.borrow_mut().pop_front()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.events.borrow().len()
    }

    pub fn connection(self: &Rc<Self>, endpoint: Ref<CoreEndpoint>) -> Rc<Connection> {
        let new = |core, context| {
            let (is_owned, failure, on_failure) = Default::default();
            Rc::new(Connection { core: Cell::new(core), context, is_owned, failure, on_failure })
        };
        // A message may name an endpoint that is closing, which the core frees without a callback.
        if !endpoint.is_in_use() {
            return new(Err(Status::NOT_CONNECTED), None);
        }
        let mut open = self.open.borrow_mut();
        let known = open.entry(endpoint.as_raw()).or_insert_with(|| {
            let context = endpoint.route().map(|route| route.context).filter(|&id| id != 0);
            let connection = new(Ok(endpoint), context);
            let (pending, watched) = (self.clone(), connection.clone());
            endpoint.data.on_failure.replace(Some(Rc::new(move |_, status| {
                pending.push(Event::Failure(watched.clone(), status));
            })));
            connection
        });
        known.clone()
    }

    /// Takes the endpoint away from all of its handles, for the caller to close at once.
    pub fn detach(&self, connection: &Connection) -> Result<Ref<CoreEndpoint>, Status> {
        // This comes first, since dropping a handler runs user code.
        drop(connection.on_failure.take());
        let endpoint = connection.core.get()?;
        connection.core.set(Err(connection.failure.get().unwrap_or(Status::NOT_CONNECTED)));
        self.open.borrow_mut().remove(&endpoint.as_raw());
        endpoint.data.on_failure.take();
        Ok(endpoint)
    }

    pub fn drop_failure_handlers(&self) {
        self.refuses_handlers.set(true);
        let mut handlers: Vec<_> =
            self.open.borrow().values().map(|c| c.on_failure.take()).collect();
        // An endpoint that has failed and been closed is referenced only by its event.
        handlers.extend(self.events.borrow().iter().map(|event| match event {
            Event::Failure(connection, _) => connection.on_failure.take(),
            Event::Message(_) => None,
        }));
        drop(handlers);
    }

    pub fn spare_with(&self, bytes: RawBytes<'_>) -> Vec<u8> {
        if bytes.is_empty() {
            return Vec::new();
        }
        let mut spare = self.spares.borrow_mut().pop().unwrap_or_default();
        spare.resize(bytes.len(), 0);
        bytes.copy_to(&mut spare);
        spare
    }

    pub fn recycle(&self, mut spare: Vec<u8>) {
        const MOST_SPARES: usize = 256;
        let mut spares = self.spares.borrow_mut();
        if spare.capacity() > 0 && spares.len() < MOST_SPARES {
            spare.clear();
            spares.push(spare);
        }
    }
}
