//! A worker's listeners, and the callbacks that their connection requests go to.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use ferrolane_core::{Ref, Result};

use super::Worker;
use super::context::Context;
use crate::connect::listener::{self, ConnectionRequest};
use crate::log;
use crate::transport::WorkerShared;

type OnRequest = dyn Fn(Box<ConnectionRequest>);

/// A worker's listeners, by id.
#[derive(Default)]
pub(crate) struct Listeners(Rc<Table>);

type Table = RefCell<HashMap<u64, Weak<OnRequest>>>;

impl Listeners {
    pub fn deliver(&self, listener: u64, request: Box<ConnectionRequest>) {
        let on_request = self.0.borrow().get(&listener).and_then(Weak::upgrade);
        if let Some(on_request) = on_request {
            on_request(request);
        }
    }
}

/// It stops listening when it is dropped, which may be after its worker has ended.
pub struct Listener {
    worker: Ref<Worker>,
    shared: Arc<WorkerShared>,
    context: Arc<Context>,
    id: u64,
    address: SocketAddr,
    table: Rc<Table>,
    _on_request: Rc<OnRequest>,
}

impl Listener {
    /// `on_request` runs from the worker's progress.
    pub fn new(
        worker: &Worker,
        address: SocketAddr,
        on_request: Rc<OnRequest>,
    ) -> Result<Listener> {
        let host = &worker.platform;
        let (shared, id) = (host.shared.clone(), host.shared.next_id());
        let address = listener::listen(&shared, id, address, host.connect_events.clone())
            .map_err(|error| log::failure(&format!("listen on {address}"), &error))?;
        let table = host.listeners.0.clone();
        table.borrow_mut().insert(id, Rc::downgrade(&on_request));
        Ok(Listener {
            worker: worker.worker(),
            shared,
            context: host.context.clone(),
            id,
            address,
            table,
            _on_request: on_request,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn worker(&self) -> Ref<Worker> {
        self.worker
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.table.borrow_mut().remove(&self.id);
        if !self.context.is_inherited() {
            self.shared.cancel(self.id);
            self.shared.service.sync();
        }
    }
}
