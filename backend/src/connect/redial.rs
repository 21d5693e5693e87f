//! Dialling a lost path again, until it is back or the core hangs up.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant};

use ferrolane_core::wire::{Address, Call};

use crate::os;
use crate::service::reactor;
use crate::transport::patience::race;
use crate::transport::station::{Event, Station};
use crate::transport::tcp::dialling::Answering;
use crate::transport::tcp::handshake::{call_on, connect};
use crate::transport::tcp::paths::{Attempt, Path};

const REDIAL_EVERY: Duration = Duration::from_millis(250);
/// A path that is back sooner has only lost a few packets, and gets no warning.
pub const WARN_AFTER: Duration = Duration::from_secs(2);

/// A worker's newest redial of each session and path. Each holds the other reference.
#[derive(Default)]
pub struct Redials(Mutex<BTreeMap<(u64, u64), Arc<()>>>);

struct Listed<'a> {
    list: &'a Redials,
    key: (u64, u64),
    mark: Arc<()>,
}

impl Listed<'_> {
    fn is_newest(&self) -> bool {
        Arc::strong_count(&self.mark) > 1
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        if self.is_newest() {
            self.list.newest().remove(&self.key);
        }
    }
}

impl Redials {
    fn newest(&self) -> MutexGuard<'_, BTreeMap<(u64, u64), Arc<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `redial` until another starts on its path. If only the peer's calls get through, each
    /// loss would otherwise leave one more.
    pub async fn run_alone(&self, call: Call, path: u64, redial: impl Future<Output = ()>) {
        let listed = Listed { list: self, key: (call.session, path), mark: Arc::default() };
        self.newest().insert(listed.key, listed.mark.clone());
        let replaced =
            poll_fn(|_| if listed.is_newest() { Poll::Pending } else { Poll::Ready(()) });
        race(replaced, redial).await;
    }
}

pub async fn on_tcp(
    station: Arc<Station>,
    remote: Arc<Address>,
    call: Call,
    path: Path,
    attempt: Attempt,
) {
    let (name, mut silent_since) = (path.named(&station, &remote), Instant::now());
    let from = attempt.from.map(|ip| (ip, 0).into());
    for tries in 0u64.. {
        // Most tries are short, to catch the moment of repair. Some allow for a long way.
        let patience = if tries % 4 == 3 { 4 * REDIAL_EVERY } else { REDIAL_EVERY };
        let next = Instant::now() + REDIAL_EVERY;
        let once = async {
            let stream = connect(&station.config, from, attempt.to, patience).await?;
            call_on(stream, &station, &remote, call, true, &Answering::default()).await
        };
        let Err(error) = once.await else { return };
        if error.kind() == ErrorKind::ConnectionRefused {
            let (remote, reason) = (remote.clone(), format!("{}: {error}", attempt.to));
            station.remind(Event::Unreachable { remote, call, gone: true, reason });
            silent_since = Instant::now();
        } else if os::is_shortage(&error) || os::socket::is_hang_up(&error) {
            silent_since = Instant::now();
        } else if silent_since.elapsed() >= WARN_AFTER {
            station.outages.lost(&name, silent_since);
        }
        reactor::sleep(next.saturating_duration_since(Instant::now())).await;
    }
}
