//! Two workers of one thread, joined on loopback.

use std::time::{Duration, Instant};

use ferrolane::{Context, Endpoint, ErrorMode, Request, Result, Worker};

/// The values of `UCX_TLS` that select each way between two workers.
pub const TRANSPORTS: [&str; 3] = ["posix,cma", "posix", "tcp"];
pub const ANY: u64 = 0;
pub const WHOLE: u64 = u64::MAX;
/// A message this long goes by rendezvous on every transport.
pub const LONG: usize = 600_000;
pub const LENGTHS: [usize; 5] = [0, 1, 100, 20_000, LONG];
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn context(transports: &str) -> Context {
    let settings =
        [("UCX_TLS", transports), ("UCX_NET_DEVICES", "lo"), ("UCX_RNDV_THRESH", "128k")];
    Context::with_settings(&settings).unwrap()
}

pub fn pattern(length: usize) -> Vec<u8> {
    let period: Vec<u8> = (1..=251).collect();
    let mut bytes = period.repeat(length.div_ceil(period.len()));
    bytes.truncate(length);
    bytes
}

pub fn drive(workers: &[&Worker], done: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !done() {
        assert!(Instant::now() < deadline, "the workers are stuck");
        if workers.iter().filter(|worker| worker.progress()).count() == 0 {
            std::thread::yield_now();
        }
    }
}

pub struct Pair {
    /// The server's.
    pub context: Context,
    pub client: Worker,
    pub server: Worker,
    pub to_server: Endpoint,
    pub to_client: Endpoint,
}

impl Pair {
    pub fn new(transports: &str) -> Pair {
        Pair::with_mode(transports, ErrorMode::Peer)
    }

    pub fn with_mode(transports: &str, mode: ErrorMode) -> Pair {
        let client = Worker::new(&context(transports)).unwrap();
        let context = context(transports);
        let server = Worker::new(&context).unwrap();
        let to_server = client.connect(&server.address(), mode).unwrap();
        let to_client = server.connect(&client.address(), mode).unwrap();
        let pair = Pair { context, client, server, to_server, to_client };
        pair.finish(pair.to_server.flush()).unwrap();
        pair.finish(pair.to_client.flush()).unwrap();
        pair
    }

    pub fn each() -> impl Iterator<Item = Pair> {
        TRANSPORTS.into_iter().map(Pair::new)
    }

    pub fn until(&self, done: impl Fn() -> bool) {
        drive(&[&self.client, &self.server], done);
    }

    pub fn finish<T>(&self, request: Request<T>) -> Result<T> {
        self.until(|| request.is_finished());
        request.wait()
    }
}
