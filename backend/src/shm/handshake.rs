//! How two neighbours come to share a segment, and learn that the other has gone.
//!
//! Each side passes its doorbell, its waker and its key table over the callee's abstract socket, and
//! the caller adds the segment. The socket then stays open as the sign of life.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ferrolane_core::Status;
use ferrolane_core::wire::{Address, Call, Handshake, LONGEST_HANDSHAKE};

use super::doorbell::Doorbell;
use super::keys::KeyView;
use super::link::{Attach, Parts};
use super::segment::Segment;
use crate::greeting::{self, Heard};
use crate::service::{door, reactor};
use crate::station::{Carrier, Event, NewLane, Station};
use crate::sys::events::{READABLE, wait_readable};
use crate::sys::{self, local, process, socket};

/// How long `ucp_ep_rkey_unpack` waits for a neighbour's memory before it settles for messages.
const FETCH_PATIENCE: Duration = Duration::from_secs(2);

struct Line {
    socket: OwnedFd,
    pid: i32,
}

impl Line {
    fn new(socket: OwnedFd) -> io::Result<Line> {
        Ok(Line { pid: local::same_user_pid(&socket)?, socket })
    }

    fn try_hear(&self) -> io::Result<(Heard, Vec<OwnedFd>)> {
        let mut bytes = [0; LONGEST_HANDSHAKE];
        let (length, files) = local::receive(&self.socket, &mut bytes)?;
        Ok((greeting::parse(&bytes[..length])?, files))
    }

    async fn hear(&self, deadline: Option<Instant>) -> io::Result<(Heard, Vec<OwnedFd>)> {
        reactor::retry(self.socket.as_raw_fd(), READABLE, deadline, || self.try_hear()).await
    }

    fn introduce(
        &self,
        station: &Station,
        handshake: Handshake,
        segment: Option<&OwnedFd>,
    ) -> io::Result<()> {
        let own = [&station.doorbell_file, &station.waker().0, &station.keys.file];
        let files: Vec<_> = own.into_iter().chain(segment).collect();
        local::send(&self.socket, &handshake.pack(Some(&station.address)), &files)
    }

    fn parts(&self, station: &Station, segment: Segment, files: Vec<OwnedFd>) -> io::Result<Parts> {
        let [doorbell, waker, keys] = files.try_into().map_err(|_| greeting::nonsense())?;
        let attaches = station.config.transports.cma && self.pid != 0;
        segment.pid.store(self.pid, Ordering::Relaxed);
        Ok(Parts {
            segment: Arc::new(segment.agreed()),
            doorbell: Arc::new(Doorbell::open(&doorbell, waker)?),
            keys: attaches.then(|| KeyView::open(&keys).ok()).flatten(),
            attach: if attaches { Attach::Process(self.pid) } else { Attach::Refused },
        })
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        socket::shut_down(self.socket.as_raw_fd(), libc::SHUT_RDWR);
    }
}

fn claim_bell(station: &Station, segment: &Segment) -> u64 {
    let serial = station.next_serial();
    segment.ours().signals.0.bell.store(serial, Ordering::Relaxed);
    serial
}

pub async fn dial(station: &Arc<Station>, remote: &Arc<Address>, call: Call) -> io::Result<()> {
    let line = Line::new(local::connect(remote.worker)?)?;
    let (segment, file) = Segment::create(station.config.shm_ring_size)?;
    let (serial, token) = (claim_bell(station, &segment), process::random());
    line.introduce(station, greeting::hello(remote, call, token), Some(&file))?;
    drop(file);
    let (heard, files) = line.hear(None).await?;
    greeting::welcome(heard, remote)?;
    let parts = line.parts(station, segment, files)?;
    let lane = NewLane { serial, token, call, dialled: true, remote: remote.clone() };
    hand_over(station, line, lane, parts);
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
    if let Err(error) = try_receive(&station, socket).await {
        crate::log!(Debug, "turned away a caller on shared memory: {error}");
    }
}

async fn try_receive(station: &Arc<Station>, socket: OwnedFd) -> io::Result<()> {
    let line = Line::new(socket)?;
    let (heard, mut files) = line.hear(Some(Instant::now() + door::PATIENCE)).await?;
    if !station.admits(&heard.0) {
        return local::send(&line.socket, &greeting::answer(Status::REJECTED).pack(None), &[]);
    }
    match heard {
        (Handshake::Hello { call, token, .. }, Some(remote)) => {
            let segment = Segment::open(&files.pop().ok_or_else(greeting::nonsense)?)?;
            let serial = claim_bell(station, &segment);
            let parts = line.parts(station, segment, files)?;
            line.introduce(station, greeting::answer(Status::OK), None)?;
            hand_over(
                station,
                line,
                NewLane { serial, token, call, dialled: false, remote: remote.into() },
                parts,
            );
            Ok(())
        }
        (Handshake::Fetch { slot, stamp, .. }, _) => {
            let file = station.allocations.file_of(slot, stamp).ok_or(io::ErrorKind::NotFound)?;
            local::send(
                &line.socket,
                &greeting::answer(Status::OK).pack(None),
                &[&station.keys.file, &file],
            )
        }
        _ => Err(greeting::nonsense()),
    }
}

fn hand_over(station: &Arc<Station>, line: Line, lane: NewLane, parts: Parts) {
    let (serial, segment) = (lane.serial, parts.segment.clone());
    station.allocations.add_neighbour(station.address.worker, &segment);
    reactor::spawn(station.job(serial), watch(station.clone(), line, serial, segment));
    station.post(Event::Linked(lane, Carrier::Shm(parts)));
}

/// The socket alone would not do, because a forked child keeps it open.
async fn watch(station: Arc<Station>, line: Line, serial: u64, segment: Arc<Segment>) {
    let pidfd = local::peer_pidfd(&line.socket, line.pid);
    let signs: Vec<_> = [&line.socket].into_iter().chain(&pidfd).map(AsRawFd::as_raw_fd).collect();
    while !signs.iter().any(|&fd| wait_readable(fd, Some(Duration::ZERO)).unwrap_or(false)) {
        reactor::pause(&signs, READABLE, None).await;
    }
    segment.ended.store(true, Ordering::Release);
    station.post(Event::Ended(serial));
}

/// Asks a neighbour for the files of its key table and of one region. It blocks.
pub fn fetch(remote: &Address, slot: u32, stamp: u64) -> io::Result<[OwnedFd; 2]> {
    let line = Line::new(local::connect(remote.worker)?)?;
    let request = Handshake::Fetch { worker: remote.worker, secret: remote.secret, slot, stamp };
    local::send(&line.socket, &request.pack(None), &[])?;
    let deadline = Instant::now() + FETCH_PATIENCE;
    loop {
        _ = wait_readable(
            line.socket.as_raw_fd(),
            Some(deadline.saturating_duration_since(Instant::now())),
        );
        match line.try_hear() {
            Err(error) if sys::must_wait(&error) && Instant::now() < deadline => {}
            heard => return heard?.1.try_into().map_err(|_| greeting::nonsense()),
        }
    }
}
