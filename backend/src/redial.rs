//! Dialling a lost path again, until it is back or the core hangs up.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant};

use ferrolane_core::wire::{Address, Call};

use crate::patience::race;
use crate::service::reactor;
use crate::station::{Event, Station};
use crate::tcp::dialling::Answering;
use crate::tcp::handshake::{call_on, connect};
use crate::tcp::paths::{Attempt, Path};
use crate::{outage, sys};

const REDIAL_EVERY: Duration = Duration::from_millis(250);
/// A path that is back sooner has only lost a few packets, and gets no warning.
pub const WARN_AFTER: Duration = Duration::from_secs(2);

/// The newest redial of each session and path. Each holds the other reference.
fn newest() -> MutexGuard<'static, BTreeMap<(u64, u64), Arc<()>>> {
    static NEWEST: Mutex<BTreeMap<(u64, u64), Arc<()>>> = Mutex::new(BTreeMap::new());
    NEWEST.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Listed((u64, u64), Arc<()>);

impl Listed {
    fn is_newest(&self) -> bool {
        Arc::strong_count(&self.1) > 1
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        if self.is_newest() {
            newest().remove(&self.0);
        }
    }
}

/// Runs `redial` until another starts on its path. If only the peer's calls get through, each
/// loss would otherwise leave one more.
pub async fn alone(call: Call, path: u64, redial: impl Future<Output = ()>) {
    let listed = Listed((call.session, path), Arc::default());
    newest().insert(listed.0, listed.1.clone());
    race(poll_fn(|_| if listed.is_newest() { Poll::Pending } else { Poll::Ready(()) }), redial)
        .await;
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
        } else if sys::is_shortage(&error) || sys::socket::is_hang_up(&error) {
            silent_since = Instant::now();
        } else if silent_since.elapsed() >= WARN_AFTER {
            outage::lost(&name, silent_since);
        }
        reactor::sleep(next.saturating_duration_since(Instant::now())).await;
    }
}
