//! A worker's alarm: a timer on the service thread that calls `Worker::on_alarm` from progress.
//!
//! The timer's task stays for a moment after it has fired. So an alarm that is set again and again,
//! as it is while collectives run, costs the worker no allocation and no system call.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ferrolane_core::callbacks::Task;

use super::events::EventQueue;
use super::host::Host;
use super::{Worker, task};
use crate::os::locked;
use crate::service::reactor;

/// Just below the period with which collectives repeat their alarm.
const IDLE_TIME: Duration = Duration::from_millis(90);

#[derive(Default)]
struct Times {
    wanted: Option<Instant>,
    /// When the task next reads `wanted`, unless it has ended.
    next_check: Option<Instant>,
}

#[derive(Default)]
pub struct Alarm {
    times: Arc<Mutex<Times>>,
    job: Cell<Option<u64>>,
}

impl Alarm {
    /// Replaces the time that was set before.
    pub fn set(&self, host: &Host, at: Instant) {
        let mut times = locked(&self.times);
        times.wanted = Some(at);
        if times.next_check.is_some_and(|check| check <= at) {
            return;
        }
        times.next_check = Some(at);
        drop(times);
        let number = host.shared.next_id();
        if let Some(old) = self.job.replace(Some(number)) {
            host.shared.cancel(old);
        }
        let (times, events) = (self.times.clone(), host.events.clone());
        host.shared.spawn(number, async move || {
            while let Some(next) = check(&times, &events) {
                reactor::pause(&[], 0, Some(next)).await;
            }
        });
    }
}

/// Fires the alarm if it is due. Returns when to check again.
fn check(times: &Mutex<Times>, events: &EventQueue) -> Option<Instant> {
    let (mut times, now) = (locked(times), Instant::now());
    let is_due = times.wanted.take_if(|at| *at <= now).is_some();
    let next = if is_due { Some(now + IDLE_TIME) } else { times.wanted };
    times.next_check = next;
    drop(times);
    if is_due {
        let run = |worker: &Worker| {
            worker.on_alarm();
            1
        };
        events.run_once(Task { name: task::ALARM, run });
    }
    next
}
