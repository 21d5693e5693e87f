//! Verbs on the service thread: the handshake that connects two RC queue pairs.
//!
//! The dialling side repeats its `Hello` on the wireup QP until it is answered. It then sends an
//! empty message on the new QP. Until that arrives, the accepting side sends nothing there.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use ferrolane_core::Status;
use ferrolane_core::wire::{Address, Handshake, QpInfo, SessionIds};

use super::connection::{DEPTH, UNTRACKED};
use super::health::CONFIRMED_WITHIN;
use super::ibv::{Destination, Far, QueuePair, Send};
use super::paths::{self, Path};
use super::ports;
use super::receives::Share;
use super::resources::{Epoch, NewConnection, PortResources};
use super::ticker::MOST_PROBES;
use crate::log;
use crate::os::events::READABLE;
use crate::os::{process, thread};
use crate::service::Job;
use crate::service::reactor::{self, race};
use crate::transport::dial::{DialState, WARN_AFTER};
use crate::transport::{
    Connector, EventSender, LaneInfo, NewLane, Origin, WorkerShared, handshake,
};

const FIRST_REPEAT: Duration = Duration::from_millis(20);
const LAST_REPEAT: Duration = Duration::from_millis(320);
/// The head start of the rails over other paths, and how long attempts go on once one has worked.
const ROUND: Duration = Duration::from_secs(2);
/// How long an answered `Hello` is remembered, so that a repeat of it gets the same answer.
const REMEMBER_HELLO: Duration = Duration::from_secs(CONFIRMED_WITHIN as u64);
const MOST_READS: i32 = 16;

/// The QP's local ACK timeout. Packets are retransmitted after 0.13 s, 0.54 s or 4.3 s, so the QP
/// fails after 1 s, 4 s or 30 s. A longer timeout would also be the stall for each packet that is
/// lost at the end of a burst.
fn retry_timeout(ids: SessionIds) -> u8 {
    match ids {
        SessionIds { failover: true, .. } => 15,
        SessionIds { fails_fast: true, .. } => 17,
        _ => 20,
    }
}

/// Asks the worker to look at its rails: there is a new connection, a port is down, or a tick is due.
pub struct Attention;

pub struct VerbsConnector {
    pub(super) worker: Arc<WorkerShared>,
    pub(super) events: EventSender<Attention>,
    pub(super) ports: Vec<Arc<PortResources>>,
    pub(super) epoch: Option<Arc<Epoch>>,
}

impl VerbsConnector {
    fn resources(&self, path: Path) -> &PortResources {
        &self.ports[usize::from(path.local)]
    }
}

impl Connector for VerbsConnector {
    fn preview(&self, remote: &Address) -> Vec<LaneInfo> {
        let candidates = paths::candidates(&self.worker.address, remote);
        candidates.first().map(|&path| self.resources(path).port.lane_info()).into_iter().collect()
    }

    /// Connects the rails first. The other paths are tried only if no rail answers in time.
    async fn dial(self: &Arc<Self>, remote: &Arc<Address>, ids: SessionIds, state: &DialState) {
        let worker = &self.worker;
        let candidates = paths::candidates(&worker.address, remote);
        let most = worker.config.max_rndv_rails.max(if ids.failover { 2 } else { 1 });
        let rails = paths::rails(&candidates, most);
        let (started, linked_at) = (Instant::now(), Cell::new(None::<Instant>));
        let is_over = || state.is_over() || linked_at.get().is_some_and(|at| at.elapsed() > ROUND);
        let attempt = async |&path: &Path| {
            if !rails.contains(&path) {
                reactor::wait_until(started + ROUND, || linked_at.get().is_some()).await;
                if linked_at.get().is_some() {
                    return;
                }
            }
            let result = dial_path(self, remote, ids, path, is_over).await;
            let explain = |error| io::Error::other(format!("{error}{}", ports::remedy(&error)));
            if state.record(self.resources(path).port.found.name(), result.map_err(explain)) {
                linked_at.set(linked_at.get().or(Some(Instant::now())));
                worker.service.wake(worker.job(ids.session));
            }
        };
        reactor::join_all(candidates.iter().map(attempt)).await;
    }
}

/// This side of a connection that is being made.
struct LocalQp {
    pair: QueuePair,
    share: Share,
    info: QpInfo,
}

impl LocalQp {
    fn new(verbs: &VerbsConnector, resources: &PortResources, token: u64) -> io::Result<LocalQp> {
        let (found, share) = (&resources.port.found, resources.receives.share()?);
        let queues = (&resources.completions, &resources.receives.queue);
        // The extra entry is for the dialling side's empty message.
        let depth = DEPTH + MOST_PROBES + 1;
        let pair = QueuePair::reliable(&found.device, queues, found.home(), depth)?;
        let info = QpInfo {
            token,
            port: resources.index,
            queue_pair: pair.number,
            first_packet: process::random() as u32 >> 8,
            window: share.window as u16,
            reads: found.device.limits.max_qp_rd_atom.clamp(1, MOST_READS) as u8,
            epoch_address: verbs.epoch.as_ref().map_or(0, |epoch| epoch.address()),
            epoch_key: resources.epoch.remote_key,
        };
        Ok(LocalQp { pair, share, info })
    }

    fn connect(
        self,
        verbs: &VerbsConnector,
        resources: &PortResources,
        theirs: QpInfo,
        lane: NewLane,
    ) -> io::Result<Arc<QueuePair>> {
        let port =
            lane.remote.ports.get(usize::from(theirs.port)).ok_or_else(handshake::malformed)?;
        let found = &resources.port.found;
        let flow = if found.is_ethernet() { theirs.token as u32 >> 12 } else { 0 };
        let far = Far {
            route: resources.port.route_to(&verbs.worker.config, port, flow)?,
            queue_pair: theirs.queue_pair,
            first_packet: theirs.first_packet,
            mtu: port.mtu.min(found.attributes.active_mtu as u8),
            reads: theirs.reads.min(found.device.limits.max_qp_init_rd_atom.min(MOST_READS) as u8),
            timeout: retry_timeout(lane.ids),
        };
        self.pair.connect(&far, self.info.reads, self.info.first_packet)?;
        let (pair, path) = (Arc::new(self.pair), resources.port.path_to(&lane.remote, theirs.port));
        verbs.worker.outages.works(&path);
        resources.port.paths().insert(path);
        resources.new_connections().push(NewConnection {
            pair: pair.clone(),
            share: self.share,
            theirs,
            lane,
        });
        verbs.events.post(Attention);
        Ok(pair)
    }
}

/// Returns a function that makes the address handle for a wireup QP of `remote`.
fn resolver(
    verbs: &VerbsConnector,
    resources: &PortResources,
    remote: &Address,
    port: u8,
) -> io::Result<impl FnOnce() -> io::Result<Destination> + use<>> {
    let port = *remote.ports.get(usize::from(port)).ok_or_else(handshake::malformed)?;
    let route = resources.port.route_to(&verbs.worker.config, &port, 0)?;
    let device = resources.port.found.device.clone();
    Ok(move || Destination::new(&device, &route, port.wireup_qp))
}

/// Makes an address handle. On RoCE that takes a thread of its own, since resolving a host that is
/// down blocks for a second.
async fn look_up(
    verbs: &VerbsConnector,
    resources: &PortResources,
    job: Job,
    remote: &Address,
    port: u8,
) -> io::Result<Destination> {
    let find = resolver(verbs, resources, remote, port)?;
    if !resources.port.found.is_ethernet() {
        return find();
    }
    let ((sender, receiver), service) = (mpsc::sync_channel(1), verbs.worker.service.clone());
    thread::spawn_masked("ferrolane-route", move || {
        _ = sender.send(find());
        service.wake(job);
    })?;
    loop {
        match receiver.try_recv() {
            Ok(found) => return found,
            Err(_) => reactor::pause(&[], 0, None).await,
        }
    }
}

/// Removes a dial from its port's list when it ends or its task is cancelled.
struct Listed<'a>(&'a PortResources, u64);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.dials().remove(&self.1);
    }
}

async fn dial_path(
    verbs: &VerbsConnector,
    remote: &Arc<Address>,
    ids: SessionIds,
    path: Path,
    is_over: impl Fn() -> bool,
) -> io::Result<()> {
    let (resources, token) = (verbs.resources(path), process::random());
    let local = LocalQp::new(verbs, resources, token)?;
    let _listed = Listed(resources, token);
    let job = verbs.worker.job(ids.session);
    resources.dials().insert(token, (job, None));
    let hello = local.info.pack(handshake::hello(remote, ids, token), &verbs.worker.address);
    let (mut interval, mut next, mut last_error) = (FIRST_REPEAT, Instant::now(), None);
    let theirs = loop {
        if let Some(&(_, Some(theirs))) = resources.dials().get(&token) {
            break theirs;
        }
        if is_over() {
            return Err(last_error.unwrap_or_else(|| io::ErrorKind::TimedOut.into()));
        }
        if Instant::now() >= next {
            let destination = look_up(verbs, resources, job, remote, path.remote).await;
            last_error = destination.and_then(|to| resources.wireup.send(to, &hello)).err();
            (next, interval) = (Instant::now() + interval, (2 * interval).min(LAST_REPEAT));
        } else {
            reactor::pause(&[], 0, Some(next)).await;
        }
    };
    let lane = NewLane::new(&verbs.worker, Origin::Dialled, remote.clone(), ids, token);
    let pair = local.connect(verbs, resources, theirs, lane)?;
    // SAFETY: the message has no bytes. If it cannot be posted, the lane fails like any other.
    _ = unsafe { pair.post(&mut [Send::message().named(UNTRACKED, false)]) };
    Ok(())
}

/// Dials a lost path until it is back.
pub async fn redial(verbs: Arc<VerbsConnector>, remote: Arc<Address>, ids: SessionIds, path: Path) {
    let again = async {
        while dial_path(&verbs, &remote, ids, path, || false).await.is_err() {
            reactor::sleep(LAST_REPEAT).await;
        }
    };
    let warn = async {
        let (since, port) = (Instant::now(), &verbs.resources(path).port);
        reactor::sleep(WARN_AFTER).await;
        verbs.worker.outages.lost(&port.path_to(&remote, path.remote), since);
        std::future::pending().await
    };
    race(again, warn).await;
}

/// Serves a wireup QP: answers each `Hello`, and passes each answer to its dial.
pub async fn serve(verbs: Arc<VerbsConnector>, resources: Arc<PortResources>) {
    let mut answered: HashMap<u64, (Instant, QpInfo)> = HashMap::new();
    let mut swept = Instant::now();
    loop {
        let datagrams = resources.wireup.collect();
        for (theirs, message, sender) in datagrams.iter().flat_map(|bytes| QpInfo::unpack(bytes)) {
            match message {
                // Only the worker that was dialled has seen the token, so the token authenticates
                // the answer.
                Handshake::Answer { status: Status::OK } => {
                    if let Some((job, answer)) = resources.dials().get_mut(&theirs.token) {
                        *answer = Some(theirs);
                        verbs.worker.service.wake(*job);
                    }
                }
                Handshake::Hello { call: ids, .. }
                    if handshake::is_admitted(&verbs.worker.address, &message) =>
                {
                    if let Err(error) =
                        answer(&verbs, &resources, &mut answered, theirs, ids, sender)
                    {
                        log!(Diag, "cannot answer a call: {error}{}", ports::remedy(&error));
                    }
                }
                _ => log!(Debug, "turned away a caller on {}", resources.port.found.name()),
            }
        }
        if swept.elapsed() > REMEMBER_HELLO {
            answered.retain(|_, (heard, _)| heard.elapsed() < REMEMBER_HELLO);
            swept = Instant::now();
        }
        reactor::pause(&[resources.wireup.fd()], READABLE, None).await;
    }
}

fn answer(
    verbs: &VerbsConnector,
    resources: &PortResources,
    answered: &mut HashMap<u64, (Instant, QpInfo)>,
    theirs: QpInfo,
    ids: SessionIds,
    remote: Address,
) -> io::Result<()> {
    let (token, remote) = (theirs.token, Arc::new(remote));
    let info = match answered.get(&token) {
        Some(&(_, info)) => info,
        None => {
            let local = LocalQp::new(verbs, resources, token)?;
            let info = local.info;
            let lane = NewLane::new(&verbs.worker, Origin::Accepted, remote.clone(), ids, token);
            local.connect(verbs, resources, theirs, lane)?;
            info
        }
    };
    answered.insert(token, (Instant::now(), info));
    // A datagram has just come from this host, so resolving it does not block.
    let destination = resolver(verbs, resources, &remote, theirs.port)?()?;
    resources
        .wireup
        .send(destination, &info.pack(handshake::answer(Status::OK), &verbs.worker.address))
}
