//! TCP on the worker's thread: it polls the sockets, flushes their output, and closes them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use ferrolane_core::link::Link;
use ferrolane_core::wire::{Address, SessionIds};
use ferrolane_core::{LaneEvent, Result};

use super::connect::{Event, TcpConnector};
use super::connection::Connection;
use super::linger::{self, ClosingSocket};
use super::link::TcpLink;
use super::paths::{self, Path};
use crate::log;
use crate::os::events::Epoll;
use crate::os::interfaces::Interface;
use crate::service::acceptor;
use crate::transport::dial::spawn_redial;
use crate::transport::linger::Linger;
use crate::transport::{
    ContextShared, Devices, LinkSink, NewLane, Resource, Setup, Transport, WorkerShared,
};

pub struct TcpDevices {
    context: Arc<ContextShared>,
    interfaces: Arc<[Interface]>,
}

impl Devices for TcpDevices {
    fn discover(context: &Arc<ContextShared>) -> Result<TcpDevices> {
        let config = &context.config;
        let found =
            if config.transports.tcp { paths::usable_interfaces(config) } else { Ok(Vec::new()) };
        let found = found.map_err(|error| log::failure("list the network interfaces", &error))?;
        Ok(TcpDevices { context: context.clone(), interfaces: found.into() })
    }

    fn resources(&self) -> Vec<Resource> {
        let mut all = Vec::new();
        for interface in self.interfaces.iter() {
            let resource = Resource { transport: "tcp", device: interface.name.clone() };
            if !all.contains(&resource) {
                all.push(resource);
            }
        }
        all
    }

    fn expects_device(&self, name: &str) -> bool {
        self.context.config.transports.tcp && !name.contains(':')
    }
}

/// The state that a worker's TCP links share. Links are named by their ids.
pub struct Sockets {
    pub epoll: Rc<Epoll>,
    worker: Arc<WorkerShared>,
    links: RefCell<BTreeSet<u64>>,
    /// With one socket, reading it is as cheap as asking epoll.
    only_link: Cell<Option<u64>>,
    /// The links that have output to push, or epoll events to restore.
    needs_flush: RefCell<Vec<u64>>,
    round: Cell<u64>,
    /// Once the worker is closing: the connections of the links that it has dropped.
    closing: RefCell<Option<Vec<ClosingSocket>>>,
}

impl Sockets {
    pub fn set_member(&self, id: u64, is_member: bool) {
        let mut links = self.links.borrow_mut();
        if is_member {
            links.insert(id);
            // A send must not allocate.
            self.needs_flush.borrow_mut().reserve(links.len());
        } else {
            links.remove(&id);
        }
        self.only_link.set(if links.len() == 1 { links.first().copied() } else { None });
    }

    /// The number of polls so far. Sends within one round form a burst.
    #[inline]
    pub fn round(&self) -> u64 {
        self.round.get()
    }

    pub fn request_flush(&self, id: u64) {
        self.needs_flush.borrow_mut().push(id);
    }

    /// Wakes the service thread's task for a link, which then starts its uncork timer.
    pub fn start_timer(&self, id: u64) {
        self.worker.service.wake(self.worker.job(id));
    }

    pub fn is_closing(&self) -> bool {
        self.closing.borrow().is_some()
    }

    /// Keeps the connection of a dropped link open until it has delivered its last bytes.
    pub fn keep(&self, socket: ClosingSocket) {
        match self.closing.borrow_mut().as_mut() {
            Some(closing) => closing.push(socket),
            None => self.worker.spawn(self.worker.next_id(), move || socket.finish()),
        }
    }

    fn flush(&self, sink: &impl LinkSink<TcpLink>) {
        self.needs_flush
            .borrow_mut()
            .retain(|&id| sink.with_link(id, TcpLink::end_burst) == Some(false));
    }
}

pub struct TcpTransport {
    connector: Arc<TcpConnector>,
    sockets: Rc<Sockets>,
    /// Every path that has had a link, by its key.
    paths: RefCell<HashMap<u64, Path>>,
}

impl TcpTransport {
    fn attach(&self, lane: NewLane, connection: Arc<Connection>, sink: &impl LinkSink<TcpLink>) {
        let link = if sink.reserve_lane() {
            TcpLink::new(connection.clone(), self.sockets.clone(), &self.sockets.worker, &lane)
        } else {
            Err(io::Error::from_raw_os_error(libc::ENOMEM))
        };
        match link {
            Ok(link) => {
                let path = connection.path;
                self.paths.borrow_mut().insert(path.key(), path);
                sink.set_polled(true);
                sink.attach(&lane, path.key(), link);
            }
            Err(error) => self.connector.postpone(lane, connection, &error),
        }
    }
}

impl Transport for TcpTransport {
    type Devices = TcpDevices;
    type Connector = TcpConnector;
    type Link = TcpLink;
    type Event = Event;
    type Bound = Vec<OwnedFd>;

    fn bind(devices: &TcpDevices, address: &mut Address) -> io::Result<Vec<OwnedFd>> {
        let mut sockets = Vec::new();
        for interface in devices.interfaces.iter() {
            match paths::listen_on(&devices.context.config, interface) {
                Ok((socket, listed)) => {
                    sockets.push(socket);
                    address.interfaces.extend([listed]);
                }
                // The address has gone since the context was made, or is still tentative.
                Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {
                    log!(Diag, "cannot listen on {}: {error}", interface.ip);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(sockets)
    }

    fn start(Setup { devices, bound, worker, events, epoll }: Setup<Self>) -> Result<Self> {
        let interfaces = devices.interfaces.clone();
        let connector = Arc::new(TcpConnector { worker: worker.clone(), events, interfaces });
        for socket in bound {
            let connector = connector.clone();
            let accept = move |socket| connector.clone().accept(socket);
            acceptor::spawn(&worker.service, worker.job(worker.next_id()), socket, accept);
        }
        let (links, only_link, needs_flush, closing, paths) = Default::default();
        let (epoll, round) = (epoll.clone(), Cell::new(1));
        let sockets = Sockets { epoll, worker, links, only_link, needs_flush, round, closing };
        Ok(TcpTransport { connector, sockets: sockets.into(), paths })
    }

    fn connector(&self) -> &Arc<TcpConnector> {
        &self.connector
    }

    fn start_dial(&self, remote: &Arc<Address>, ids: SessionIds, key: Option<u64>) -> bool {
        let path = key.and_then(|key| self.paths.borrow().get(&key).copied());
        let Some((path, attempt)) = path.and_then(|path| Some((path, path.attempt(remote)?)))
        else {
            return false;
        };
        let (connector, remote) = (self.connector.clone(), remote.clone());
        let redial = move || connector.redial(remote, ids, path, attempt);
        spawn_redial(&self.sockets.worker, ids, path.key(), redial);
        true
    }

    fn on_event(&self, event: Event, sink: &impl LinkSink<TcpLink>) {
        match event {
            Event::Connected(lane, connection) => self.attach(lane, connection, sink),
            Event::Health(id, event) => {
                if matches!(event, LaneEvent::Heard) {
                    sink.with_link(id, TcpLink::announce_window);
                }
                sink.report_health(id, event);
            }
            Event::Overdue(id) => {
                sink.with_link(id, |link| link.connection().is_overdue.store(false, SeqCst));
                sink.report_overdue(id);
            }
        }
    }

    fn poll(&self, sink: &impl LinkSink<TcpLink>) -> u32 {
        let sockets = &*self.sockets;
        sockets.round.set(sockets.round.get() + 1);
        if !sockets.needs_flush.borrow().is_empty() {
            let mut was_armed = false;
            for &id in sockets.needs_flush.borrow().iter() {
                was_armed |= sink.with_link(id, TcpLink::disarm) == Some(true);
            }
            if was_armed && sockets.worker.is_multi {
                // Another thread may be asleep on the events that were just changed, and must re-arm.
                sockets.worker.doorbell.wake();
            }
            sockets.flush(sink);
        }
        let wake = |id| {
            sink.with_link(id, TcpLink::note_readable);
            sink.wake(id);
        };
        match sockets.only_link.get() {
            Some(id) => wake(id),
            None if sockets.links.borrow().is_empty() => sink.set_polled(false),
            None => sockets.epoll.wait(Some(Duration::ZERO), wake),
        }
        0
    }

    /// Ends every burst, and asks for a wake-up on the sockets that have no room yet.
    fn arm(&self, sink: &impl LinkSink<TcpLink>) -> bool {
        self.sockets.flush(sink);
        let waiting = self.sockets.needs_flush.borrow();
        waiting.iter().all(|&id| sink.with_link(id, TcpLink::arm_tx) != Some(false))
    }

    fn begin_close(&self) {
        self.sockets.closing.replace(Some(Vec::new()));
    }

    fn finish_close(&self, linger: &mut Linger) {
        linger::drain(self.sockets.closing.take().unwrap_or_default(), linger);
    }
}
