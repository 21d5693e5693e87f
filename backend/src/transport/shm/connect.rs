//! How two local workers come to share a segment, and learn that the other has gone.
//!
//! Each side passes its doorbell, its waker and its key table over the accepting side's abstract
//! socket, and the dialling side adds the segment. The dialling side then confirms that it has mapped
//! everything. Neither side has a lane before the other has all that it needs, so an attempt that
//! fails loses no message. The socket stays open, and its end says that the peer has gone.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Once};
use std::time::Instant;

use ferrolane_core::Status;
use ferrolane_core::wire::{Address, Handshake, SessionIds};

use super::link::{Attach, Mapped};
use super::revoke::LocalPeers;
use super::segment::Segment;
use super::socket::{LocalSocket, NO_MEMORY, RETRY_EVERY, Received};
use super::{Event, lane_info};
use crate::log;
use crate::memory::key_table::KeyView;
use crate::os::shared::Shared;
use crate::os::{self, process};
use crate::service::{acceptor, reactor};
use crate::transport::dial::{DialState, PEER_IS_SHORT, RAISE_LIMITS, retry_shortages};
use crate::transport::doorbell::Doorbell;
use crate::transport::{
    Connector, EventSender, LaneInfo, NewLane, Origin, WorkerShared, describe, handshake,
};

pub struct ShmConnector {
    pub(super) worker: Arc<WorkerShared>,
    pub(super) events: EventSender<Event>,
    pub(super) peers: Arc<LocalPeers>,
}

impl Connector for ShmConnector {
    fn preview(&self, remote: &Address) -> Vec<LaneInfo> {
        lane_info(match self.worker.shares_memory_with(remote) {
            _ if remote.worker == self.worker.address.worker => &["self"],
            true if self.worker.config.transports.cma => &["posix", "cma"],
            true => &["posix"],
            false => &[],
        })
    }

    /// Waits without end for a peer that lacks descriptors or memory, unless a network leads to it.
    async fn dial(self: &Arc<Self>, remote: &Arc<Address>, ids: SessionIds, state: &DialState) {
        let mut has_warned = false;
        let result = loop {
            match retry_shortages(async || self.dial_once(remote, ids).await).await {
                Err(error) if error.kind() == PEER_IS_SHORT && !state.has_fallback => {
                    if !std::mem::replace(&mut has_warned, true) {
                        log!(
                            Warn,
                            "cannot reach {} so far: {error}; {RAISE_LIMITS}",
                            describe(remote)
                        );
                    }
                }
                result => break result,
            }
        };
        state.record("shared memory", result);
    }
}

/// Finds the pid under which CMA reaches the peer. Both candidates are verified by reading its
/// cookie.
fn find_attach(socket: &LocalSocket, segment: &Segment, remote: &Address) -> Attach {
    let mut cause = io::Error::other("no pid that names it is known here");
    let mut pids = vec![socket.reported_pid, remote.process.try_into().unwrap_or(0)];
    pids.dedup();
    for pid in pids.into_iter().filter(|&pid| pid > 0) {
        match segment.is_shared_with(pid) {
            Ok(true) => {
                socket.pid.set(pid);
                return Attach::Process(pid);
            }
            Ok(false) => {}
            Err(error) => cause = error,
        }
    }
    let peer = describe(remote);
    log!(Diag, "cannot attach to {peer} ({cause}), so its data goes through the ring");
    Attach::Refused
}

/// Tells the peer which bit of the doorbell to set for this link.
fn publish_bit(segment: &Segment, lane: &NewLane) {
    segment.ours().signals.0.doorbell_bit.store(lane.id, Ordering::Relaxed);
}

impl ShmConnector {
    fn introduce(
        &self,
        socket: &LocalSocket,
        message: Handshake,
        rings: &Shared,
    ) -> io::Result<()> {
        let worker = &self.worker;
        let memory = [worker.doorbell.memory(), &worker.memory.keys.memory, rings];
        socket.send(message, Some(&worker.address), memory, Some(&worker.doorbell.waker().0))
    }

    /// Maps all that the link needs. From here on the peer may use CMA on this process.
    fn prepare(
        &self,
        socket: &LocalSocket,
        segment: Segment,
        remote: &Address,
        Received { memory: [doorbell, keys, _], waker, .. }: Received,
    ) -> io::Result<Mapped> {
        let doorbell = Doorbell::open(&doorbell, waker.ok_or_else(handshake::malformed)?)?;
        let uses_cma = self.worker.config.transports.cma;
        let attach = if uses_cma { find_attach(socket, &segment, remote) } else { Attach::Refused };
        // Without the peer's key table, puts and gets go as messages.
        let keys = if attach == Attach::Refused { None } else { KeyView::open(&keys).ok() };
        let segment = Arc::new(segment.negotiated(socket.pid.get()));
        self.peers.add(self.worker.address.worker, &segment);
        Ok(Mapped { segment, doorbell: Arc::new(doorbell), keys, attach })
    }

    async fn dial_once(&self, remote: &Arc<Address>, ids: SessionIds) -> io::Result<()> {
        let start = Instant::now();
        match self.exchange(remote, ids).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                static WARNED: Once = Once::new();
                WARNED.call_once(|| {
                    log!(
                        Warn,
                        "cannot share memory with {}, and any other way is slower: {error}; \
                         raise ulimit -f on both sides",
                        describe(remote)
                    )
                });
                Err(error)
            }
            // One side was stopped, so the handshake may have timed out. The next try may work.
            Err(_) if start.elapsed() >= acceptor::HANDSHAKE_TIMEOUT => {
                Err(ErrorKind::Interrupted.into())
            }
            result => result,
        }
    }

    async fn exchange(&self, remote: &Arc<Address>, ids: SessionIds) -> io::Result<()> {
        let socket = LocalSocket::connect(remote)?;
        let (segment, rings) = Segment::create(self.worker.config.shm_ring_size)?;
        let lane =
            NewLane::new(&self.worker, Origin::Dialled, remote.clone(), ids, process::random());
        publish_bit(&segment, &lane);
        self.introduce(&socket, handshake::hello(remote, ids, lane.token), &rings)?;
        drop(rings);
        let reply = socket.receive(None).await?;
        if reply.message.0 == handshake::answer(Status::UNSUPPORTED) {
            return Err(io::Error::new(
                ErrorKind::Unsupported,
                "it cannot map this process's memory",
            ));
        }
        if reply.message.0 == handshake::answer(Status::NO_RESOURCE) {
            return Err(io::Error::new(PEER_IS_SHORT, "it is short of descriptors or memory"));
        }
        handshake::check_reply(reply.message.clone(), remote)?;
        let mapped = self.prepare(&socket, segment, remote, reply)?;
        socket.send(handshake::answer(Status::OK), None, NO_MEMORY, None)?;
        reactor::spawn(self.worker.job(lane.id), self.hand_over(socket, lane, mapped));
        Ok(())
    }

    /// A worker's link to itself needs no socket.
    pub(super) fn dial_self(&self, remote: &Arc<Address>, ids: SessionIds) -> io::Result<()> {
        let segment = Segment::to_self(self.worker.config.shm_ring_size)?;
        let lane = NewLane::new(&self.worker, Origin::Dialled, remote.clone(), ids, 0);
        publish_bit(&segment, &lane);
        let doorbell = self.worker.doorbell.clone();
        let mapped =
            Mapped { segment: Arc::new(segment), doorbell, keys: None, attach: Attach::Own };
        self.events.post(Event::Connected(lane, mapped));
        Ok(())
    }

    pub(super) async fn accept(self: Arc<Self>, socket: OwnedFd) {
        if let Err(error) = self.try_accept(socket).await {
            log!(Debug, "turned away a caller on shared memory: {error}");
        }
    }

    async fn try_accept(self: Arc<Self>, socket: OwnedFd) -> io::Result<()> {
        let (worker, socket) = (&self.worker, LocalSocket::new(socket)?);
        let refuse = |status| socket.send(handshake::answer(status), None, NO_MEMORY, None);
        let report_shortage = |error: &io::Error| {
            if os::is_shortage(error) {
                _ = refuse(Status::NO_RESOURCE);
            }
        };
        let request = socket.receive(Some(Instant::now() + acceptor::HANDSHAKE_TIMEOUT)).await;
        let request = request.inspect_err(report_shortage)?;
        if !handshake::is_admitted(&worker.address, &request.message.0) {
            return refuse(Status::REJECTED);
        }
        if let Handshake::Fetch { slot, generation, .. } = request.message.0 {
            let region = worker.memory.file_of(slot, generation).ok_or(ErrorKind::NotFound)?;
            let memory = [&Shared::Private, &worker.memory.keys.memory, &*region];
            return socket.send(handshake::answer(Status::OK), None, memory, None);
        }
        let lane =
            handshake::accept(worker, request.message.clone()).ok_or_else(handshake::malformed)?;
        socket.compare_pid(&lane.remote);
        let prepared = Segment::open(&request.memory[2]).and_then(|segment| {
            publish_bit(&segment, &lane);
            self.prepare(&socket, segment, &lane.remote, request)
        });
        let mapped = match prepared {
            Err(error) if !os::is_shortage(&error) => {
                log!(Diag, "cannot share memory with {}: {error}", describe(&lane.remote));
                return refuse(Status::UNSUPPORTED);
            }
            prepared => prepared.inspect_err(report_shortage)?,
        };
        self.introduce(&socket, handshake::answer(Status::OK), &Shared::Private)
            .inspect_err(report_shortage)?;
        // The peer is authenticated. In a task of its own, the acceptor cannot drop it to make room.
        reactor::spawn(worker.job(lane.id), self.await_confirmation(socket, lane, mapped));
        Ok(())
    }

    /// It has no deadline, since a peer that has confirmed may already have sent messages.
    async fn await_confirmation(
        self: Arc<Self>,
        socket: LocalSocket,
        lane: NewLane,
        mapped: Mapped,
    ) {
        let last = socket.receive(None).await;
        if last.is_ok_and(|last| last.message.0 == handshake::answer(Status::OK)) {
            self.hand_over(socket, lane, mapped).await;
        } else {
            mapped.segment.ended.store(true, Ordering::Release);
        }
    }

    /// Posts a connection again later, because the worker has no memory for its lane yet.
    pub(super) fn postpone(&self, lane: NewLane, mapped: Mapped) {
        let (events, id, segment) = (self.events.clone(), lane.id, mapped.segment.clone());
        self.worker.spawn(id, async move || {
            reactor::sleep(RETRY_EVERY).await;
            events.post(Event::Connected(lane, mapped));
            // An earlier `Ended` may have found no lane.
            if segment.ended.load(Ordering::Acquire) {
                events.post(Event::Ended(id));
            }
        });
    }

    /// Posts the connection at once. The future that it returns waits for the peer to end.
    fn hand_over(
        &self,
        socket: LocalSocket,
        lane: NewLane,
        mapped: Mapped,
    ) -> impl Future<Output = ()> + use<> {
        let (events, id, segment) = (self.events.clone(), lane.id, mapped.segment.clone());
        events.post(Event::Connected(lane, mapped));
        async move {
            socket.wait_for_input_or_exit().await;
            segment.shut();
            segment.ended.store(true, Ordering::Release);
            events.post(Event::Ended(id));
        }
    }
}
