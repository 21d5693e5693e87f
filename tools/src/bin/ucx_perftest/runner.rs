//! Runs the phases of a test, with a barrier for all threads of both sides after each.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::catalog::Test;
use crate::control::{Control, Role};
use crate::meter::{Figures, Meter, Scale};
use crate::spec::Spec;

/// One thread's end of a test.
pub trait Bench {
    /// Starts the operation with this number, once the window has room.
    fn send(&mut self, number: u64) -> Result<()>;
    /// Takes that message in, or at least prepares to.
    fn receive(&mut self, number: u64) -> Result<()>;
    fn await_receives(&mut self) -> Result<()>;
    /// Waits until all that was sent has taken effect.
    fn flush(&mut self) -> Result<()>;
    /// Serves the peer while there is nothing else to do.
    fn idle(&mut self) -> Result<()>;
    /// Checks its own memory, after that many operations of the peer.
    fn verify_target(&self, count: u64) -> Result<()>;
    /// Returns whether the peer may still need to be served.
    fn close(&mut self) -> bool;
}

/// Lets other threads run when a wait grows long, since the peer may need this very processor.
#[derive(Default)]
pub struct Spinner(u32);

impl Spinner {
    #[inline(always)]
    pub fn spin(&mut self) {
        self.0 = self.0.wrapping_add(1);
        if self.0.is_multiple_of(1024) {
            std::thread::yield_now();
        }
    }
}

pub struct Runner<'a> {
    pub control: &'a Control,
    pub spec: &'a Spec,
    pub test: Test,
    pub cpus: &'a [usize],
    pub rank: f64,
    pub report: &'a (dyn Fn(usize, Figures) + Sync),
    pub arrivals: AtomicUsize,
    pub barriers: AtomicUsize,
}

impl Runner<'_> {
    /// Any failure ends the program, since the other threads cannot be called back.
    pub fn work(&self, thread: usize, bench: &mut impl Bench) -> Figures {
        self.try_work(thread, bench).unwrap_or_else(|error| self.control.fail(&error))
    }

    fn try_work(&self, thread: usize, bench: &mut impl Bench) -> Result<Figures> {
        pin(self.cpus, thread)?;
        let messages = 1 + u64::from(self.test.ping_pong);
        let scale = Scale { bytes: self.spec.length(), messages, rank: self.rank };
        let (warmup, role) = (self.spec.warmup(), self.control.role);
        let total = warmup + self.spec.iterations;
        self.barrier(thread, bench, true)?;
        self.exchange(bench, 0..warmup, &mut Meter::start(scale, &|_| {}))?;
        self.barrier(thread, bench, true)?;

        let report = |figures| (self.report)(thread, figures);
        let mut meter = Meter::start(scale, &report);
        self.exchange(bench, warmup..total, &mut meter)?;
        let figures = if role == Role::Server { Figures::default() } else { meter.finish() };
        let is_passive = self.spec.passive_target && role == Role::Server && self.has_idle_target();
        self.barrier(thread, bench, !is_passive)?;

        if self.spec.check && role != Role::Client {
            bench.verify_target(total)?;
        }
        let serving = bench.close();
        self.barrier(thread, bench, serving)?;
        Ok(figures)
    }

    fn has_idle_target(&self) -> bool {
        self.test.operation.is_one_sided() && !self.test.ping_pong
    }

    #[inline(never)]
    fn exchange(
        &self,
        bench: &mut impl Bench,
        numbers: Range<u64>,
        meter: &mut Meter,
    ) -> Result<()> {
        let (role, ping_pong) = (self.control.role, self.test.ping_pong);
        let receives = ping_pong || role != Role::Client && !self.has_idle_target();
        if role == Role::Server && !receives {
            return Ok(());
        }
        for number in numbers {
            if role != Role::Server {
                bench.send(number)?;
            }
            if receives {
                bench.receive(number)?;
            }
            if ping_pong {
                bench.await_receives()?;
                if role == Role::Server {
                    bench.send(number)?;
                }
            }
            meter.tick();
        }
        bench.await_receives()?;
        bench.flush()
    }

    /// Waits for every thread of both sides. Thread 0 signals for this side.
    fn barrier(&self, thread: usize, bench: &mut impl Bench, serving: bool) -> Result<()> {
        let mut spinner = Spinner::default();
        let mut idle = || {
            if serving {
                bench.idle().unwrap_or_else(|error| self.control.fail(&error));
            }
            spinner.spin();
        };
        let before = self.barriers.load(Ordering::Acquire);
        self.arrivals.fetch_add(1, Ordering::AcqRel);
        if thread == 0 {
            while self.arrivals.load(Ordering::Acquire) < (before + 1) * self.spec.threads {
                idle();
            }
            self.control.barrier(Some(&mut idle))?;
            self.barriers.store(before + 1, Ordering::Release);
        }
        while self.barriers.load(Ordering::Acquire) == before {
            idle();
        }
        Ok(())
    }
}

pub fn pin(cpus: &[usize], thread: usize) -> Result<()> {
    let Some(&cpu) = cpus.iter().cycle().nth(thread) else { return Ok(()) };
    let mut set = CpuSet::new();
    if cpu < CpuSet::MAX_CPU {
        set.set(cpu);
    }
    // The kernel refuses an empty set.
    let pinned = sched_setaffinity(None, &set).is_ok();
    ensure!(pinned, "cannot run on processor {cpu}; give -c one that this process may use");
    Ok(())
}
