//! Two workers of one process, joined by a chosen transport on loopback.
#![allow(unsafe_code, dead_code, reason = "each test program uses a part")]

pub mod cable;

use std::time::Duration;

use ferrolane::internal::config::Config;
use ferrolane::internal::{Context, Endpoint, ErrorMode, Features, Worker, WorkerParams};
use ferrolane_core::{
    Buffer, Extension, Options, Ref, Report, Request, Started, Status, flush, tag,
};

/// The values of `UCX_TLS` that select each transport.
const TRANSPORTS: [&str; 5] = ["self", "posix,cma", "posix", "tcp", "serial"];

/// `tests/verbs/run` sets this to an adapter, and the tests then run on verbs instead.
fn adapter() -> Option<String> {
    std::env::var("TEST_ADAPTER").ok()
}

pub fn transports() -> &'static [&'static str] {
    if adapter().is_some() { &["rc"] } else { &TRANSPORTS }
}

pub struct Pair {
    pub workers: [Ref<Worker>; 2],
    pub endpoints: [Ref<Endpoint>; 2],
    pub cable: Option<cable::Cable>,
}

pub fn new_worker(settings: &[(&str, &str)]) -> Ref<Worker> {
    let mut config = Config::default();
    config.modify("NET_DEVICES", adapter().as_deref().unwrap_or("lo")).unwrap();
    settings.iter().for_each(|(name, value)| config.modify(name, value).unwrap());
    let context = Context::new(config, Features::all(), Extension::default()).unwrap();
    // SAFETY: the tests use no handle after they have released it.
    unsafe { ferrolane::internal::worker::create(&context, WorkerParams::default()) }.unwrap()
}

impl Pair {
    /// With `self`, the two workers are one.
    pub fn new(transports: &str, failover: bool) -> Pair {
        let cable = (transports == "serial").then(|| cable::Cable::new(1));
        let worker = |side| {
            let device = cable.as_ref().map(|cable| cable.device(side)).unwrap_or_default();
            new_worker(&[("TLS", transports), ("FERROLANE_SERIAL_DEVICES", &device)])
        };
        let mode = ErrorMode { handles_errors: true, failover };
        let connect = |from: Ref<Worker>, to: Ref<Worker>| {
            ferrolane::internal::endpoint::connect(&from, &to.platform.address(false), mode)
                .unwrap()
        };
        let first = worker(0);
        let pair = if transports == "self" {
            Pair { workers: [first; 2], endpoints: [connect(first, first); 2], cable }
        } else {
            let second = worker(1);
            Pair {
                workers: [first, second],
                endpoints: [connect(first, second), connect(second, first)],
                cable,
            }
        };
        for endpoint in pair.endpoints {
            pair.succeed(flush::endpoint(endpoint, &Options::default()));
        }
        pair
    }

    pub fn progress(&self) {
        self.workers.iter().for_each(|worker| _ = worker.progress());
    }

    /// Progresses until `done`, and fails the test after far more calls than anything needs.
    pub fn until(&self, mut done: impl FnMut() -> bool) {
        for _ in 0..20_000_000 {
            if done() {
                return;
            }
            self.progress();
            std::thread::yield_now();
        }
        panic!("it never happened");
    }

    pub fn is_readable(&self, side: usize, timeout: Duration) -> bool {
        let fd = ferrolane::internal::sleep::descriptor(&self.workers[side]);
        let mut entry = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        // SAFETY: the entry outlives the call.
        unsafe { libc::poll(&mut entry, 1, timeout.as_millis() as i32) == 1 }
    }

    pub fn finish(&self, started: Started) -> Report {
        let handle = match started {
            Started::Finished(report) => return report,
            Started::Pending(handle) => handle,
        };
        // SAFETY: the handle was just returned, and is released below.
        let request = unsafe { Request::<ferrolane::internal::Host>::from_handle(handle) };
        self.until(|| request.status() != Some(Status::IN_PROGRESS));
        let report = request.report();
        // SAFETY: this is the only handle to the request, and it is not used again.
        unsafe { Request::release(request, false) };
        report
    }

    pub fn succeed(&self, started: Started) -> Report {
        let report = self.finish(started);
        assert_eq!(report.status, Status::OK);
        report
    }

    /// The bytes stay as they are until the operation is finished.
    pub fn send(&self, tag: u64, bytes: &[u8]) -> Started {
        tag::send(self.endpoints[0], tag, lend(bytes), false, &Options::default())
    }

    pub fn receive(&self, tag: u64, room: &mut [u8]) -> Started {
        tag::receive(&self.workers[1], tag, u64::MAX, lend_mut(room), &Options::default())
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        let count = if self.workers[0] == self.workers[1] { 1 } else { 2 };
        for &worker in &self.workers[..count] {
            // SAFETY: each worker is destroyed once, and last.
            unsafe { ferrolane::internal::worker::destroy(worker) };
        }
    }
}

pub fn lend(bytes: &[u8]) -> Buffer {
    // SAFETY: the tests finish each send before they touch its bytes.
    unsafe { Buffer::contiguous(bytes.as_ptr().cast_mut(), bytes.len()) }
}

pub fn lend_mut(room: &mut [u8]) -> Buffer {
    // SAFETY: the tests finish each receive before they touch its room.
    unsafe { Buffer::contiguous(room.as_mut_ptr(), room.len()) }
}

pub fn pattern(length: usize, seed: usize) -> Vec<u8> {
    (0..length).map(|index| (index * 31 + index / 251 + seed) as u8).collect()
}
