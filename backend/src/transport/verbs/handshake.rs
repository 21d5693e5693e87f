//! How two workers connect a pair of queue pairs. All of it runs on the service thread.
//!
//! The caller repeats a hello until it is answered. It then sends an empty message on the new
//! connection, and until that arrives the other side sends nothing there.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use ferrolane_core::Status;
use ferrolane_core::wire::{Address, Call, Handshake, Terms};

use super::berth::{Arrival, Berth};
use super::connection::{DEPTH, UNCOUNTED};
use super::health::CONFIRMED_WITHIN;
use super::ibv::{Destination, Far, QueuePair, Send};
use super::paths::{self, Path};
use super::ports;
use super::receives::Share;
use super::ticker::MOST_PROBES;
use crate::connect::redial;
use crate::log;
use crate::os::events::READABLE;
use crate::os::{process, thread};
use crate::service::{Job, reactor};
use crate::transport::greeting;
use crate::transport::patience::race;
use crate::transport::station::{Event, NewLane, Station};

const FIRST_REPEAT: Duration = Duration::from_millis(20);
const LAST_REPEAT: Duration = Duration::from_millis(320);
/// How long the likeliest paths have to themselves, and how long the others go on once one works.
const ROUND: Duration = Duration::from_secs(2);
/// How long a repeated hello is known as such.
const MEMORY: Duration = Duration::from_secs(CONFIRMED_WITHIN as u64);
const MOST_READS: i32 = 16;

/// Packets are repeated after 0.13 s, 0.54 s or 4.3 s, so a pair fails in 1 s, 4 s or 30 s. To ride
/// out more would take a longer stall for each packet that is lost at the end of a burst.
fn retry_timeout(call: Call) -> u8 {
    match call {
        Call { failover: true, .. } => 15,
        Call { is_impatient: true, .. } => 17,
        _ => 20,
    }
}

/// This side of a connection that is being made.
struct Half {
    pair: QueuePair,
    share: Share,
    terms: Terms,
}

impl Half {
    fn new(station: &Station, berth: &Berth, token: u64) -> io::Result<Half> {
        let (found, share) = (&berth.port.found, berth.receives.share()?);
        let queues = (&berth.completions, &berth.receives.queue);
        // The one request more is the caller's empty message.
        let depth = DEPTH + MOST_PROBES + 1;
        let pair = QueuePair::reliable(&found.device, queues, found.home(), depth)?;
        let terms = Terms {
            token,
            port: berth.index,
            queue_pair: pair.number,
            first_packet: process::random() as u32 >> 8,
            window: share.window as u16,
            reads: found.device.limits.max_qp_rd_atom.clamp(1, MOST_READS) as u8,
            epoch_address: station.berths.epoch.as_ref().map_or(0, |epoch| epoch.address()),
            epoch_key: berth.epoch.remote_key,
        };
        Ok(Half { pair, share, terms })
    }

    fn hand_over(
        self,
        station: &Station,
        berth: &Berth,
        theirs: Terms,
        lane: NewLane,
    ) -> io::Result<Arc<QueuePair>> {
        let port =
            lane.remote.ports.get(usize::from(theirs.port)).ok_or_else(greeting::nonsense)?;
        let found = &berth.port.found;
        let flow = if found.is_ethernet() { theirs.token as u32 >> 12 } else { 0 };
        let far = Far {
            route: berth.port.route_to(&station.config, port, flow)?,
            queue_pair: theirs.queue_pair,
            first_packet: theirs.first_packet,
            mtu: port.mtu.min(found.attributes.active_mtu as u8),
            reads: theirs.reads.min(found.device.limits.max_qp_init_rd_atom.min(MOST_READS) as u8),
            timeout: retry_timeout(lane.call),
        };
        self.pair.connect(&far, self.terms.reads, self.terms.first_packet)?;
        let (pair, path) = (Arc::new(self.pair), berth.port.path_to(&lane.remote, theirs.port));
        station.outages.works(&path);
        berth.port.paths().insert(path);
        berth.arrivals().push(Arrival { pair: pair.clone(), share: self.share, theirs, lane });
        station.post(Event::Verbs);
        Ok(pair)
    }
}

/// Returns a call that finds the way to a door of `remote`.
fn way_to(
    station: &Station,
    berth: &Berth,
    remote: &Address,
    port: u8,
) -> io::Result<impl FnOnce() -> io::Result<Destination> + use<>> {
    let port = *remote.ports.get(usize::from(port)).ok_or_else(greeting::nonsense)?;
    let route = berth.port.route_to(&station.config, &port, 0)?;
    let device = berth.port.found.device.clone();
    Ok(move || Destination::new(&device, &route, port.door))
}

/// On Ethernet, each look-up of a host that is down would stop the service thread for a second.
async fn look_up(
    station: &Station,
    berth: &Berth,
    job: Job,
    remote: &Address,
    port: u8,
) -> io::Result<Destination> {
    let find = way_to(station, berth, remote, port)?;
    if !berth.port.found.is_ethernet() {
        return find();
    }
    let ((sender, receiver), service) = (mpsc::sync_channel(1), station.service.clone());
    thread::spawn_masked("ferrolane-route", move || {
        _ = sender.send(find());
        service.nudge(job);
    })?;
    loop {
        match receiver.try_recv() {
            Ok(found) => return found,
            Err(_) => reactor::pause(&[], 0, None).await,
        }
    }
}

/// Takes a call off its berth's list, also when its task is cancelled.
struct Listed<'a>(&'a Berth, u64);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.calls().remove(&self.1);
    }
}

async fn call_on(
    station: &Station,
    remote: &Arc<Address>,
    call: Call,
    path: Path,
    is_over: impl Fn() -> bool,
) -> io::Result<()> {
    let (berth, token) = (&station.berths.all[usize::from(path.local)], process::random());
    let half = Half::new(station, berth, token)?;
    let _listed = Listed(berth, token);
    let job = station.job(call.session);
    berth.calls().insert(token, (job, None));
    let hello = half.terms.pack(greeting::hello(remote, call, token), &station.address);
    let (mut interval, mut next, mut trouble) = (FIRST_REPEAT, Instant::now(), None);
    let theirs = loop {
        if let Some(&(_, Some(theirs))) = berth.calls().get(&token) {
            break theirs;
        }
        if is_over() {
            return Err(trouble.unwrap_or_else(|| io::ErrorKind::TimedOut.into()));
        }
        if Instant::now() >= next {
            let destination = look_up(station, berth, job, remote, path.remote).await;
            trouble = destination.and_then(|to| berth.door.send(to, &hello)).err();
            (next, interval) = (Instant::now() + interval, (2 * interval).min(LAST_REPEAT));
        } else {
            reactor::pause(&[], 0, Some(next)).await;
        }
    };
    let serial = station.next_serial();
    let lane =
        NewLane { serial, token, call, dialled: true, remote: remote.clone(), _pending: None };
    let pair = half.hand_over(station, berth, theirs, lane)?;
    // SAFETY: the message has no bytes. If it cannot be posted, the lane fails like any other.
    _ = unsafe { pair.post(&mut [Send::message().named(UNCOUNTED, false)]) };
    Ok(())
}

/// Makes a lane on each rail that works, and sets `linked` with the first. Returns what failed.
pub async fn dial(
    station: &Station,
    remote: &Arc<Address>,
    call: Call,
    is_over: &dyn Fn() -> bool,
    linked: &Cell<bool>,
) -> Vec<(String, io::Error)> {
    let candidates = paths::candidates(&station.address, remote);
    let most = station.config.max_rndv_rails.max(if call.failover { 2 } else { 1 });
    let rails = paths::rails(&candidates, most);
    let (started, failures) = (Instant::now(), RefCell::new(Vec::new()));
    let linked_at = Cell::new(None::<Instant>);
    let is_over = || is_over() || linked_at.get().is_some_and(|at| at.elapsed() > ROUND);
    let attempt = async |&path: &Path| {
        while !rails.contains(&path) && started.elapsed() < ROUND && !linked.get() {
            reactor::pause(&[], 0, Some(started + ROUND)).await;
        }
        if !rails.contains(&path) && linked.get() {
            return;
        }
        match call_on(station, remote, call, path, is_over).await {
            Ok(()) => {
                linked.set(true);
                linked_at.set(linked_at.get().or(Some(Instant::now())));
                station.service.nudge(station.job(call.session));
            }
            Err(error) => {
                let name = station.berths.all[usize::from(path.local)].port.found.name();
                let text = format!("{error}{}", ports::remedy(&error));
                failures.borrow_mut().push((name, io::Error::other(text)));
            }
        }
    };
    reactor::join_all(candidates.iter().map(attempt)).await;
    failures.into_inner()
}

/// Goes on until the path is back, or the core hangs up. Returns at once if it is not one of verbs.
pub async fn redial(station: Arc<Station>, remote: Arc<Address>, call: Call, key: u64) {
    let mut candidates = paths::candidates(&station.address, &remote).into_iter();
    let Some(path) = candidates.find(|path| path.key(&station.address, &remote) == key) else {
        return;
    };
    let again = async {
        while call_on(&station, &remote, call, path, || false).await.is_err() {
            reactor::sleep(LAST_REPEAT).await;
        }
    };
    let warn = async {
        let (since, port) = (Instant::now(), &station.berths.all[usize::from(path.local)].port);
        reactor::sleep(redial::WARN_AFTER).await;
        station.outages.lost(&port.path_to(&remote, path.remote), since);
        std::future::pending().await
    };
    race(again, warn).await;
}

/// Answers the hellos that come to a door, and passes answers on to their calls.
pub async fn serve(station: Arc<Station>, berth: Arc<Berth>) {
    let mut answered: HashMap<u64, (Instant, Terms)> = HashMap::new();
    let mut swept = Instant::now();
    loop {
        let datagrams = berth.door.collect();
        for (theirs, handshake, speaker) in datagrams.iter().flat_map(|bytes| Terms::unpack(bytes))
        {
            match handshake {
                // Only the worker that was called has seen the token.
                Handshake::Answer { status: Status::OK } => {
                    if let Some((job, answer)) = berth.calls().get_mut(&theirs.token) {
                        *answer = Some(theirs);
                        station.service.nudge(*job);
                    }
                }
                Handshake::Hello { call, .. } if station.admits(&handshake) => {
                    if let Err(error) =
                        answer(&station, &berth, &mut answered, theirs, call, speaker)
                    {
                        log!(Diag, "cannot answer a call: {error}{}", ports::remedy(&error));
                    }
                }
                _ => log!(Debug, "turned away a caller on {}", berth.port.found.name()),
            }
        }
        if swept.elapsed() > MEMORY {
            answered.retain(|_, (heard, _)| heard.elapsed() < MEMORY);
            swept = Instant::now();
        }
        reactor::pause(&[berth.door.fd()], READABLE, None).await;
    }
}

fn answer(
    station: &Station,
    berth: &Berth,
    answered: &mut HashMap<u64, (Instant, Terms)>,
    theirs: Terms,
    call: Call,
    caller: Address,
) -> io::Result<()> {
    let (token, remote) = (theirs.token, Arc::new(caller));
    let terms = match answered.get(&token) {
        Some(&(_, terms)) => terms,
        None => {
            let half = Half::new(station, berth, token)?;
            let (terms, serial) = (half.terms, station.next_serial());
            let _pending = Some(station.mailbox.pending_lanes.add(remote.worker));
            let lane =
                NewLane { serial, token, call, dialled: false, remote: remote.clone(), _pending };
            half.hand_over(station, berth, theirs, lane)?;
            terms
        }
    };
    answered.insert(token, (Instant::now(), terms));
    // The caller has just been heard, so the way is found at once.
    let destination = way_to(station, berth, &remote, theirs.port)?()?;
    berth.door.send(destination, &terms.pack(greeting::answer(Status::OK), &station.address))
}
