//! Endpoints: making them, their failure, and their end.

use std::rc::Rc;

use ferrolane_core::endpoint::close;
use ferrolane_core::{Buffer, Options, Ref, Started, Status};

use super::engine::Engine;
use super::error::explained;
use super::pending::{Connection, Event};
use super::request::Kind;
use super::{Address, Error, Request, Result, Worker};
use crate::internal::Endpoint as CoreEndpoint;
use crate::log;
use crate::worker::endpoint;

/// What an endpoint does about failures. In every mode, its operations fail when it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorMode {
    /// As `Peer`, but the other end is not told of an [`abort`](Endpoint::abort).
    None,
    /// The endpoint fails when its peer or any path to it is lost.
    #[default]
    Peer,
    /// Traffic moves to another path, and the endpoint fails when none is left. It is enough
    /// that one end chooses this.
    Failover,
}

/// One end of a connection to a worker.
///
/// Dropping one that came from [`Worker::connect`] starts a [`close`](Self::close).
///
/// ```compile_fail,E0277
/// fn sendable<T: Send>() {}
/// sendable::<ferrolane::Endpoint>();
/// ```
/// ```compile_fail,E0277
/// fn shareable<T: Sync>() {}
/// shareable::<ferrolane::Endpoint>();
/// ```
pub struct Endpoint {
    pub(super) engine: Rc<Engine>,
    pub(super) connection: Rc<Connection>,
    closes_on_drop: bool,
}

super::opaque_debug!(Endpoint);

impl Worker {
    /// Makes an endpoint without waiting for the peer. It takes operations at once.
    ///
    /// A worker's nth endpoint to a peer pairs with the peer's nth to it. Only streams need the
    /// peer to make its half.
    pub fn connect(&self, address: &Address, mode: ErrorMode) -> Result<Endpoint> {
        let mode = endpoint::ErrorMode {
            handles_errors: mode != ErrorMode::None,
            failover: mode == ErrorMode::Failover,
        };
        let engine = self.engine.clone();
        let core = explained("connecting", || endpoint::connect(&engine.core, &address.0, mode))?;
        let connection = engine.pending.connection(core);
        connection.is_owned.set(true);
        Ok(Endpoint { engine, connection, closes_on_drop: true })
    }
}

impl Endpoint {
    pub(super) fn for_replies(engine: Rc<Engine>, connection: Rc<Connection>) -> Endpoint {
        Endpoint { engine, connection, closes_on_drop: false }
    }

    #[inline]
    pub(super) fn core(&self) -> Result<Ref<CoreEndpoint>, Status> {
        self.connection.core.get()
    }

    #[inline]
    pub(super) fn start<T>(
        &self,
        kind: Kind<T>,
        buffer: Vec<u8>,
        begin: impl FnOnce(Ref<CoreEndpoint>, Buffer, &Options) -> Started,
    ) -> Request<T> {
        Request::start(&self.engine, kind, buffer, |buffer, options| {
            Ok(begin(self.core()?, buffer, options))
        })
    }

    /// Has progress call `handler` once the endpoint has failed, after its requests have ended.
    /// It replaces an earlier handler, and is not called after a close, or once the [`Worker`] has
    /// been dropped.
    pub fn on_failure(&self, handler: impl FnOnce(Error) + 'static) {
        if self.core() != Err(Status::NOT_CONNECTED) && !self.engine.pending.refuses_handlers.get()
        {
            self.connection.on_failure.set(Some(Box::new(handler)));
            if let Some(status) = self.connection.failure.get() {
                self.engine.pending.push(Event::Failure(self.connection.clone(), status));
            }
        }
    }

    /// Closes the endpoint after its sends. The request ends when they would arrive even if the
    /// program exited, or when the peer has gone. Stream receives are cancelled.
    pub fn close(self) -> Request<()> {
        self.end(false)
    }

    /// Closes the endpoint now, and cancels its operations.
    pub fn abort(self) -> Request<()> {
        self.end(true)
    }

    fn end(&self, force: bool) -> Request<()> {
        let core = self.engine.pending.detach(&self.connection);
        Request::start(&self.engine, Kind::without_output("a close"), Vec::new(), |_, options| {
            Ok(core.map_or(Started::DONE, |core| close(core, force, options)))
        })
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if self.closes_on_drop {
            close_unwatched(&self.engine, &self.connection);
        }
    }
}

fn close_unwatched(engine: &Engine, connection: &Connection) {
    if let Ok(core) = engine.pending.detach(connection) {
        close(core, false, &Options::DETACHED);
    }
}

pub(super) fn report(engine: &Engine, connection: &Connection, status: Status) {
    connection.failure.set(Some(status));
    let handler = connection.on_failure.take();
    // The program did not make this endpoint, so nobody else would close it.
    if !connection.is_owned.get() {
        close_unwatched(engine, connection);
    }
    match handler {
        Some(handler) => handler(Error::new("an endpoint", status, None)),
        None => log!(Diag, "an endpoint lost its peer: {status}"),
    }
}
