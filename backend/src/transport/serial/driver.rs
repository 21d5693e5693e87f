//! The service thread's task for a line. It acknowledges and retransmits while the program is busy.
//!
//! The next connection starts only when the worker has dropped the link of the last, so the core
//! never has two lanes on one line.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use ferrolane_core::Millis;
use ferrolane_core::serial::{
    Bridge, Counts, Ending, Line, Phase, ReceiveSlot, SHORTEST_FRAME, SendSlot, TxBuffer,
    WIDEST_WINDOW,
};
use ferrolane_core::wire::{Introduction, SessionIds};

use super::device::Device;
use super::link::{Connection, LONGEST_FRAME};
use super::{Connected, Lines};
use crate::log;
use crate::os::events::{READABLE, WRITABLE};
use crate::os::process;
use crate::service::{Job, reactor};
use crate::transport::{NewLane, Origin};

/// A terminal's own buffers are this large.
const BATCH: usize = 4096;
/// A reset leaves a few damaged packets. This many without a handshake point to a wrong setup.
const SUSPICIOUS: u32 = 100;
/// The pause after a connection that could not start, or that broke the protocol.
const COOL_DOWN: Duration = Duration::from_secs(1);

struct Active {
    shared: Arc<Connection>,
    bridge: Bridge,
    /// The link's id, which selects its bit on the doorbell.
    id: u64,
}

struct Driver<'a> {
    lines: Arc<Lines>,
    job: Job,
    index: usize,
    device: Device,
    line: Line<'a>,
    tx: TxBuffer<BATCH>,
    active: Option<Active>,
    started: Instant,
    /// The counts when the handshake began. `None` once there has been a warning about it.
    before_handshake: Option<Counts>,
}

fn incarnation() -> NonZeroU64 {
    NonZeroU64::new(process::random()).unwrap_or(NonZeroU64::MIN)
}

pub(super) async fn run(lines: Arc<Lines>, job: Job, index: usize, device: Device) {
    let mut slots = ([SendSlot::EMPTY; WIDEST_WINDOW], [ReceiveSlot::EMPTY; WIDEST_WINDOW]);
    let introduction =
        Introduction { worker: lines.worker.address.worker, longest_frame: LONGEST_FRAME as u16 };
    let silence = lines.worker.config.serial_silence.map(|limit| limit.as_millis() as Millis);
    let mut driver = Driver {
        lines,
        job,
        index,
        device,
        line: Line::new((&mut slots.0, &mut slots.1), introduction, silence, incarnation()),
        tx: TxBuffer::default(),
        active: None,
        started: Instant::now(),
        before_handshake: Some(Counts::default()),
    };
    loop {
        let retry = driver.device.reopen();
        let events = if driver.step() { READABLE } else { READABLE | WRITABLE };
        if let Phase::Ended(ending) = driver.line.phase()
            && driver.active.is_none()
        {
            if ending == Ending::ProtocolError {
                reactor::sleep(COOL_DOWN).await;
            }
            driver.restart();
            continue;
        }
        let descriptor = driver.device.descriptor();
        let deadline = driver.line.deadline().map(|at| driver.started + Duration::from_millis(at));
        let deadline = descriptor.map_or(retry.or(Some(Instant::now())), |_| deadline);
        reactor::pause(descriptor.as_slice(), events, deadline).await;
    }
}

impl Driver<'_> {
    /// Moves data in both directions. Returns false if the device has no room for more output.
    fn step(&mut self) -> bool {
        if let Some(Active { shared, .. }) = &self.active {
            shared.is_woken.swap(false, SeqCst);
            if shared.is_dropped.load(SeqCst) {
                self.line.end(Ending::Left);
                self.active = None;
            }
        }
        let (mut bytes, now) = ([0; BATCH], self.started.elapsed().as_millis() as Millis);
        let length = self.device.read(&mut bytes);
        self.line.receive(&bytes[..length], now);
        match self.line.phase() {
            Phase::Connecting => self.warn_of_noise(),
            Phase::Open(theirs) if self.active.is_none() => self.begin(theirs),
            _ => {}
        }
        let moved = self.active.as_mut().map(|active| active.bridge.move_frames(&mut self.line));
        let is_out = self.tx.flush(&mut self.line, now, |bytes| self.device.write(bytes));
        if self.device.descriptor().is_none() {
            self.line.end(Ending::Unplugged);
        }
        self.publish(moved.is_some_and(|moved| moved.frames_in || moved.room_out));
        is_out
    }

    fn begin(&mut self, theirs: Introduction) {
        let (lines, path) = (&self.lines, &self.device.name.path);
        let longest = LONGEST_FRAME.min(theirs.longest_frame.into());
        let made = if longest < SHORTEST_FRAME {
            Err(std::io::Error::other(format!("frames of {longest} bytes are too short")))
        } else {
            Connection::new(lines.worker.service.clone(), self.job, longest)
        };
        let (shared, bridge) = match made {
            Ok(made) => made,
            Err(error) => {
                log!(Error, "cannot talk to the worker on {path}: {error}");
                return self.line.end(Ending::ProtocolError);
            }
        };
        log!(Diag, "met worker {:#x} on {path}", theirs.worker);
        let remote = lines.address(self.index).unwrap_or_default().into();
        let lane = NewLane::new(&lines.worker, Origin::Wired, remote, SessionIds::default(), 1);
        let id = lane.id;
        lines.all[self.index].remote_worker.store(theirs.worker | 1, SeqCst);
        lines.events.post(Connected(lane, shared.clone()));
        self.active = Some(Active { shared, bridge, id });
    }

    fn publish(&self, mut has_events: bool) {
        let Some(Active { shared, bridge, id }) = &self.active else { return };
        if let Some(count) = bridge.delivered(&self.line) {
            shared.delivered.store(count, SeqCst);
        }
        let Counts { damaged, repeated, advances, .. } = self.line.counts();
        shared.advances.store(advances, SeqCst);
        if let Some(ending) = bridge.ending(&self.line)
            && shared.end.set(ending.status()).is_ok()
        {
            let path = &self.device.name.path;
            log!(
                Diag,
                "{path}: {ending}; so far {damaged} packets came damaged, {repeated} went again"
            );
            self.lines.all[self.index].ended.store(*id, SeqCst);
            has_events = true;
        }
        if has_events {
            self.lines.worker.doorbell.ring(*id);
        }
    }

    fn restart(&mut self) {
        self.lines.all[self.index].remote_worker.store(0, SeqCst);
        self.line.restart(incarnation());
        self.before_handshake = Some(self.line.counts());
    }

    fn warn_of_noise(&mut self) {
        let (Some(before), now) = (self.before_handshake, self.line.counts()) else { return };
        let name = &self.device.name;
        if now.foreign != before.foreign {
            log!(Error, "{name} leads to another wire version; run both ends on the same release");
        } else if now.damaged.wrapping_sub(before.damaged) >= SUSPICIOUS {
            log!(Warn, "{name} brings only noise; check the baud rate, and what runs at its end");
        } else {
            return;
        }
        self.before_handshake = None;
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        if self.line.phase() == Phase::Connecting || !self.line.is_delivered() {
            self.device.discard_output();
        }
        self.line.say_goodbye(|bytes| _ = self.device.write(bytes));
    }
}
