//! The task of the service thread that sends a worker its ticks.
//!
//! While an idle worker sleeps, the task keeps a vigil instead: it probes the connections itself,
//! unsignalled. Such a request completes only if it fails, so only a failure wakes the worker.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::connection::{Stage, UNCOUNTED};
use super::health::{self, TICK};
use super::ibv::{QueuePair, Send};
use super::rail::Rail;
use crate::config::Config;
use crate::service::reactor;
use crate::station::{Event, Station};

/// A vigil's probes stay in their send queue until the worker posts a signalled request.
pub const MOST_PROBES: usize = 32;

#[derive(Default)]
struct Vigil {
    /// With the ticks between their probes.
    pairs: Vec<(Arc<QueuePair>, u32)>,
    ticks: u32,
    ticks_left: u32,
}

impl Vigil {
    /// Returns false if the tick is the worker's.
    fn takes_tick(&mut self) -> bool {
        let Some(left) = self.ticks_left.checked_sub(1) else { return false };
        for (pair, _) in
            self.pairs.iter().filter(|(_, every)| (self.ticks + 1).is_multiple_of(*every))
        {
            // SAFETY: the write has no bytes.
            if unsafe { pair.post(&mut [Send::probe().named(UNCOUNTED, false)]) }.is_err() {
                (self.ticks, self.ticks_left) = (self.ticks + 1, 0);
                return false;
            }
        }
        (self.ticks, self.ticks_left) = (self.ticks + 1, left);
        true
    }
}

#[derive(Default)]
struct Shared {
    is_due: AtomicBool,
    vigil: Mutex<Vigil>,
}

impl Shared {
    fn vigil(&self) -> MutexGuard<'_, Vigil> {
        self.vigil.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub struct Ticker {
    job: Cell<Option<u64>>,
    /// A vigil starts at most once for each tick, so a busy sleeper does not pay for it.
    has_ticked: Cell<bool>,
    keeps_vigil: Cell<bool>,
    shared: Arc<Shared>,
}

impl Ticker {
    pub fn is_running(&self) -> bool {
        self.job.get().is_some()
    }

    pub fn start(&self, station: &Arc<Station>) {
        let (own, shared, job) = (station.clone(), self.shared.clone(), station.next_serial());
        self.job.set(Some(job));
        station.service.spawn(station.job(job), async move || {
            loop {
                reactor::sleep(TICK).await;
                if !shared.vigil().takes_tick() && !shared.is_due.swap(true, Ordering::SeqCst) {
                    own.post(Event::Verbs);
                }
            }
        });
    }

    pub fn stop(&self, station: &Station) {
        self.job.take().inspect(|&job| station.service.cancel(station.job(job)));
    }

    pub fn take_tick(&self) -> bool {
        let is_due = self.shared.is_due.swap(false, Ordering::SeqCst);
        self.has_ticked.set(self.has_ticked.get() || is_due);
        is_due
    }

    /// The worker goes to sleep. Starts a vigil if no connection waits for anything.
    pub fn begin_vigil(&self, rails: &[Rc<Rail>], config: &Config) {
        if rails.iter().any(|rail| rail.outstanding.get() > 0 || rail.is_down.get())
            || !self.has_ticked.take()
        {
            return;
        }
        let is_idle = |rail: &Rc<Rail>| {
            rail.each().all(|one| {
                one.stage.get() == Stage::Linked
                    && one.end.get().is_none()
                    && one.unsignalled.get() == 0
            })
        };
        if !rails.iter().all(is_idle) {
            return;
        }
        let mut vigil = self.shared.vigil();
        (vigil.ticks, vigil.ticks_left) = (0, u32::MAX);
        for rail in rails {
            // If all fail, each takes an entry of the completion queue.
            let probes = MOST_PROBES.min(rail.reserve / rail.connections.borrow().len().max(1));
            for connection in rail.each() {
                let Some(every) = health::probe_interval(&connection, config) else { continue };
                vigil.ticks_left = vigil.ticks_left.min(every * probes as u32);
                vigil.pairs.push((connection.pair.clone(), every));
            }
        }
        self.keeps_vigil.set(true);
    }

    /// The worker is awake.
    #[inline]
    pub fn end_vigil(&self, rails: &[Rc<Rail>]) {
        if !self.keeps_vigil.take() {
            return;
        }
        let mut vigil = self.shared.vigil();
        for (pair, every) in &vigil.pairs {
            let find = |rail: &Rc<Rail>| {
                let found = rail.connections.borrow().get(&pair.number).cloned();
                found.filter(|connection| Arc::ptr_eq(&connection.pair, pair))
            };
            let Some(connection) = rails.iter().find_map(find) else { continue };
            if vigil.ticks >= *every {
                // The next tick then posts a signalled probe.
                connection.unsignalled.set(connection.unsignalled.get() + 1);
            } else {
                connection.health.note_idle(vigil.ticks);
            }
        }
        vigil.pairs.clear();
        vigil.ticks_left = 0;
    }
}
