//! The timer behind `health`. A task of the service thread posts a tick to the worker each second.
//!
//! While an idle worker sleeps, the task probes the connections itself, so that ticks do not wake
//! the worker. The probes are unsignalled: they complete, and wake the worker, only if they fail.
//! Without failover a probe takes 30 s to fail, so there it is a read, whose reply the task checks.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use ferrolane_core::wire::QpInfo;

use super::connect::{Attention, VerbsConnector};
use super::connection::{Stage, UNTRACKED};
use super::health::{self, TICK};
use super::ibv::{QueuePair, Send};
use super::rail::Rail;
use crate::os::locked;
use crate::service::reactor;

/// Idle probes stay in their send queue until the worker posts a signalled work request.
pub const MOST_PROBES: usize = 32;

/// The value of a reply that has not come. If a peer's epoch equals it, the worker is merely woken.
const NO_REPLY: u32 = u32::MAX;

/// A probe that reads the peer's epoch into one of `Epoch::replies`.
struct Read {
    address: u64,
    remote_key: u32,
    local_key: u32,
    place: usize,
}

struct Probed {
    pair: Arc<QueuePair>,
    /// The ticks between its probes.
    every: u32,
    read: Option<Read>,
}

impl Probed {
    fn probe(&self, replies: &[AtomicU32]) -> bool {
        let send = self.read.as_ref().map_or_else(Send::probe, |read| {
            let reply = &replies[read.place];
            reply.store(NO_REPLY, Ordering::SeqCst);
            let send = Send::transfer(false, read.address, read.remote_key);
            send.bytes(reply.as_ptr().cast(), size_of::<u32>(), Some(read.local_key))
        });
        // SAFETY: the write has no bytes, and the read goes to a reply word, which has no other
        // use.
        unsafe { self.pair.post(&mut [send.named(UNTRACKED, false)]) }.is_ok()
    }
}

#[derive(Default)]
struct IdleProbing {
    pairs: Vec<Probed>,
    ticks: u32,
    ticks_left: u32,
}

impl IdleProbing {
    /// Handles a tick by probing. Returns false if the worker must handle it.
    fn takes_tick(&mut self, replies: &[AtomicU32]) -> bool {
        let Some(left) = self.ticks_left.checked_sub(1) else { return false };
        let mut reads = self.pairs.iter().filter_map(|probed| probed.read.as_ref());
        if reads.any(|read| replies[read.place].load(Ordering::SeqCst) == NO_REPLY) {
            self.ticks_left = 0;
            return false;
        }
        self.ticks += 1;
        let mut due = self.pairs.iter().filter(|probed| self.ticks.is_multiple_of(probed.every));
        let is_ok = due.all(|probed| probed.probe(replies));
        self.ticks_left = if is_ok { left } else { 0 };
        is_ok
    }
}

fn replies(verbs: &VerbsConnector) -> &[AtomicU32] {
    verbs.epoch.as_ref().map_or(&[], |epoch| epoch.replies())
}

#[derive(Default)]
struct Shared {
    is_due: AtomicBool,
    probing: Mutex<IdleProbing>,
}

impl Shared {
    fn probing(&self) -> MutexGuard<'_, IdleProbing> {
        locked(&self.probing)
    }
}

#[derive(Default)]
pub struct Ticker {
    job: Cell<Option<u64>>,
    /// Idle probing starts at most once per tick, so a worker that sleeps often does not pay for
    /// it.
    has_ticked: Cell<bool>,
    is_probing: Cell<bool>,
    shared: Arc<Shared>,
}

impl Ticker {
    pub fn is_running(&self) -> bool {
        self.job.get().is_some()
    }

    pub fn start(&self, verbs: &Arc<VerbsConnector>) {
        let (own, shared, job) = (verbs.clone(), self.shared.clone(), verbs.worker.next_id());
        self.job.set(Some(job));
        verbs.worker.spawn(job, async move || {
            loop {
                reactor::sleep(TICK).await;
                if !shared.probing().takes_tick(replies(&own))
                    && !shared.is_due.swap(true, Ordering::SeqCst)
                {
                    own.events.post(Attention);
                }
            }
        });
    }

    pub fn stop(&self, verbs: &VerbsConnector) {
        if let Some(job) = self.job.take() {
            verbs.worker.cancel(job);
        }
    }

    pub fn take_tick(&self) -> bool {
        let is_due = self.shared.is_due.swap(false, Ordering::SeqCst);
        self.has_ticked.set(self.has_ticked.get() || is_due);
        is_due
    }

    /// Starts idle probing as the worker goes to sleep, if no connection waits for anything.
    pub fn begin_idle_probing(
        &self,
        rails: &[Rc<Rail>],
        verbs: &VerbsConnector,
        has_error_handling: impl Fn(u64) -> bool,
    ) {
        if rails.iter().any(|rail| rail.outstanding() > 0 || rail.is_down())
            || !self.has_ticked.take()
        {
            return;
        }
        let is_idle = |rail: &Rc<Rail>| {
            rail.each().all(|one| {
                one.stage() == Stage::Linked && one.end().is_none() && !one.has_unsignalled()
            })
        };
        if !rails.iter().all(is_idle) {
            return;
        }
        let mut probing = self.shared.probing();
        (probing.ticks, probing.ticks_left) = (0, u32::MAX);
        let mut places = replies(verbs).iter().enumerate();
        for rail in rails {
            let probes = MOST_PROBES.min(rail.probes_per_connection());
            for connection in rail.each() {
                let has_error_handling = has_error_handling(connection.lane.id);
                let Some(every) =
                    health::probe_interval(&connection, has_error_handling, &verbs.worker.config)
                else {
                    continue;
                };
                probing.ticks_left = probing.ticks_left.min(every * probes as u32);
                let mut read = None;
                if !connection.lane.ids.failover && has_error_handling {
                    // With more such connections than reply words, the worker handles its ticks
                    // itself.
                    let Some((place, reply)) = places.next() else {
                        probing.ticks_left = 0;
                        return probing.pairs.clear();
                    };
                    reply.store(0, Ordering::SeqCst);
                    let QpInfo { epoch_address: address, epoch_key: remote_key, .. } =
                        connection.theirs;
                    read = Some(Read {
                        address,
                        remote_key,
                        local_key: rail.resources.epoch.local_key,
                        place,
                    });
                }
                probing.pairs.push(Probed { pair: connection.pair.clone(), every, read });
            }
        }
        self.is_probing.set(true);
    }

    /// Ends idle probing, because the worker is awake.
    #[inline]
    pub fn end_idle_probing(&self, rails: &[Rc<Rail>]) {
        if !self.is_probing.take() {
            return;
        }
        let mut probing = self.shared.probing();
        for Probed { pair, every, .. } in &probing.pairs {
            let find = |rail: &Rc<Rail>| {
                rail.find(pair.number).filter(|connection| Arc::ptr_eq(&connection.pair, pair))
            };
            let Some(connection) = rails.iter().find_map(find) else { continue };
            if probing.ticks >= *every {
                // The next tick then posts a signalled probe.
                connection.note_unsignalled();
            } else {
                connection.health.note_idle(probing.ticks);
            }
        }
        probing.pairs.clear();
        probing.ticks_left = 0;
    }
}
