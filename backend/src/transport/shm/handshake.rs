//! How two neighbours come to share a segment, and learn that the other has gone.
//!
//! Each side passes its doorbell, its waker and its key table over the callee's abstract socket, and
//! the caller adds the segment. The caller then confirms that it has mapped the callee's too. Neither
//! side has a lane before the other has all that it needs, so an attempt that fails loses nothing.
//! The socket stays open as the sign of life.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Once};
use std::time::Instant;

use ferrolane_core::Status;
use ferrolane_core::wire::{Address, Call, Handshake};

use super::doorbell::Doorbell;
use super::keys::KeyView;
use super::link::{Attach, Parts};
use super::segment::Segment;
use super::socket::{LocalSocket, NO_MEMORY, RETRY_EVERY, Received};
use crate::log;
use crate::os::shared::Shared;
use crate::os::{self, process};
use crate::service::{door, reactor};
use crate::transport::greeting;
use crate::transport::station::{Carrier, Event, NewLane, Station};
use crate::worker::route;

/// The kind of error for a callee that lacks descriptors or memory, perhaps only for a moment.
pub const PEER_IS_SHORT: ErrorKind = ErrorKind::QuotaExceeded;

fn introduce(
    socket: &LocalSocket,
    station: &Station,
    handshake: Handshake,
    rings: &Shared,
) -> io::Result<()> {
    let memory = [&station.doorbell_file, &station.keys.memory, rings];
    socket.send(handshake, Some(&station.address), memory, Some(&station.waker().0))
}

/// Finds the pid under which the peer's memory can be read. Neither source of one is trusted.
fn find_attach(socket: &LocalSocket, segment: &Segment, remote: &Address) -> Attach {
    let mut cause = io::Error::other("no pid that names it is known here");
    let mut pids = vec![socket.said_pid, remote.process.try_into().unwrap_or(0)];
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
    let peer = route::describe(remote);
    log!(Diag, "cannot attach to {peer} ({cause}), so its data goes through the ring");
    Attach::Refused
}

/// Takes all that the lane needs. From here on the peer may copy to this process.
fn prepare(
    socket: &LocalSocket,
    station: &Station,
    segment: Segment,
    remote: &Address,
    Received { memory: [doorbell, keys, _], waker, .. }: Received,
) -> io::Result<Parts> {
    let doorbell = Doorbell::open(&doorbell, waker.ok_or_else(greeting::nonsense)?)?;
    let attaches = station.config.transports.cma;
    let attach = if attaches { find_attach(socket, &segment, remote) } else { Attach::Refused };
    // Without the table, puts and gets are messages.
    let keys = if attach == Attach::Refused { None } else { KeyView::open(&keys).ok() };
    let segment = Arc::new(segment.agreed(socket.pid.get()));
    station.allocations.add_neighbour(station.address.worker, &segment);
    Ok(Parts { segment, doorbell: Arc::new(doorbell), keys, attach })
}

fn claim_bell(station: &Station, segment: &Segment) -> u64 {
    let serial = station.next_serial();
    segment.ours().signals.0.bell.store(serial, Ordering::Relaxed);
    serial
}

pub async fn dial(station: &Arc<Station>, remote: &Arc<Address>, call: Call) -> io::Result<()> {
    let start = Instant::now();
    match try_dial(station, remote, call).await {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                log!(
                    Warn,
                    "cannot share memory with {}, and any other way is slower: {error}; \
                     raise ulimit -f on both sides",
                    route::describe(remote)
                )
            });
            Err(error)
        }
        // One side was stopped, and the callee may have lost patience. That says nothing of the next try.
        Err(_) if start.elapsed() >= door::PATIENCE => Err(ErrorKind::Interrupted.into()),
        result => result,
    }
}

async fn try_dial(station: &Arc<Station>, remote: &Arc<Address>, call: Call) -> io::Result<()> {
    let socket = LocalSocket::connect(remote)?;
    let (segment, rings) = Segment::create(station.config.shm_ring_size)?;
    let (serial, token) = (claim_bell(station, &segment), process::random());
    introduce(&socket, station, greeting::hello(remote, call, token), &rings)?;
    drop(rings);
    let answer = socket.receive(None).await?;
    if answer.heard.0 == greeting::answer(Status::UNSUPPORTED) {
        return Err(io::Error::new(ErrorKind::Unsupported, "it cannot map this process's memory"));
    }
    if answer.heard.0 == greeting::answer(Status::NO_RESOURCE) {
        return Err(io::Error::new(PEER_IS_SHORT, "it is short of descriptors or memory"));
    }
    greeting::welcome(answer.heard.clone(), remote)?;
    let parts = prepare(&socket, station, segment, remote, answer)?;
    socket.send(greeting::answer(Status::OK), None, NO_MEMORY, None)?;
    let lane =
        NewLane { serial, token, call, dialled: true, remote: remote.clone(), _pending: None };
    reactor::spawn(station.job(serial), hand_over(station.clone(), socket, lane, parts));
    Ok(())
}

/// A worker's link to itself needs no socket.
pub fn dial_self(station: &Station, remote: &Arc<Address>, call: Call) -> io::Result<()> {
    let segment = Segment::to_self(station.config.shm_ring_size)?;
    let lane = NewLane {
        serial: claim_bell(station, &segment),
        token: 0,
        call,
        dialled: true,
        remote: remote.clone(),
        _pending: None,
    };
    let parts = Parts {
        segment: Arc::new(segment),
        doorbell: station.doorbell.clone(),
        keys: None,
        attach: Attach::Own,
    };
    station.post(Event::Linked(lane, Carrier::Shm(parts)));
    Ok(())
}

pub async fn receive(station: Arc<Station>, socket: OwnedFd) {
    if let Err(error) = try_receive(station, socket).await {
        log!(Debug, "turned away a caller on shared memory: {error}");
    }
}

async fn try_receive(station: Arc<Station>, socket: OwnedFd) -> io::Result<()> {
    let socket = LocalSocket::new(socket)?;
    let refuse = |status| socket.send(greeting::answer(status), None, NO_MEMORY, None);
    let tell_of_shortage = |error: &io::Error| {
        if os::is_shortage(error) {
            _ = refuse(Status::NO_RESOURCE);
        }
    };
    let hello = socket.receive(Some(Instant::now() + door::PATIENCE)).await;
    let hello = hello.inspect_err(tell_of_shortage)?;
    if !station.admits(&hello.heard.0) {
        return refuse(Status::REJECTED);
    }
    match hello.heard.clone() {
        (Handshake::Hello { call, token, .. }, Some(remote)) => {
            socket.compare_pid(&remote);
            let prepared = Segment::open(&hello.memory[2]).and_then(|segment| {
                Ok((
                    claim_bell(&station, &segment),
                    prepare(&socket, &station, segment, &remote, hello)?,
                ))
            });
            let (serial, parts) = match prepared {
                Err(error) if !os::is_shortage(&error) => {
                    log!(Diag, "cannot share memory with {}: {error}", route::describe(&remote));
                    return refuse(Status::UNSUPPORTED);
                }
                prepared => prepared.inspect_err(tell_of_shortage)?,
            };
            introduce(&socket, &station, greeting::answer(Status::OK), &Shared::Private)
                .inspect_err(tell_of_shortage)?;
            let _pending = Some(station.mailbox.pending_lanes.add(remote.worker));
            let lane =
                NewLane { serial, token, call, dialled: false, remote: remote.into(), _pending };
            // The caller is no stranger now, so it is not dropped to make room for others.
            reactor::spawn(station.job(serial), await_confirmation(station, socket, lane, parts));
            Ok(())
        }
        (Handshake::Fetch { slot, stamp, .. }, _) => {
            let region = station.allocations.memory_of(slot, stamp).ok_or(ErrorKind::NotFound)?;
            let memory = [&Shared::Private, &station.keys.memory, &*region];
            socket.send(greeting::answer(Status::OK), None, memory, None)
        }
        _ => Err(greeting::nonsense()),
    }
}

/// It has no deadline, since a caller that has confirmed may already have sent messages.
async fn await_confirmation(
    station: Arc<Station>,
    socket: LocalSocket,
    lane: NewLane,
    parts: Parts,
) {
    if socket.receive(None).await.is_ok_and(|last| last.heard.0 == greeting::answer(Status::OK)) {
        hand_over(station, socket, lane, parts).await;
    } else {
        parts.segment.ended.store(true, Ordering::Release);
    }
}

/// Offers a lane again for which the worker has no memory yet. The peer may have sent on it.
pub fn postpone(station: &Arc<Station>, lane: NewLane, parts: Parts) {
    let (owner, serial, segment) = (station.clone(), lane.serial, parts.segment.clone());
    station.service.spawn(station.job(serial), async move || {
        reactor::sleep(RETRY_EVERY).await;
        owner.post(Event::Linked(lane, Carrier::Shm(parts)));
        // The watch may have told of the end while there was no lane.
        if segment.ended.load(Ordering::Acquire) {
            owner.post(Event::Ended(serial));
        }
    });
}

/// Gives the lane to the worker at once. The future then watches the peer.
fn hand_over(
    station: Arc<Station>,
    socket: LocalSocket,
    lane: NewLane,
    parts: Parts,
) -> impl Future<Output = ()> {
    let (serial, segment) = (lane.serial, parts.segment.clone());
    station.post(Event::Linked(lane, Carrier::Shm(parts)));
    async move {
        socket.wait_for_news().await;
        segment.shut();
        segment.ended.store(true, Ordering::Release);
        station.post(Event::Ended(serial));
    }
}
