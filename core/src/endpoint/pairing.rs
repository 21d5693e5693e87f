//! How an endpoint comes to be, and finds its other half.

use super::{BY_LISTENER, Endpoint, Life, fail};
use crate::memory::Ref;
use crate::peer::directory::Directory;
use crate::peer::{Peer, lanes, outbox};
use crate::protocol::stream;
use crate::wire::Header;
use crate::{Platform, Result, Status, Worker};

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct ErrorMode {
    /// The caller wants to hear of failures.
    pub handles_errors: bool,
    pub failover: bool,
}

/// Another worker, or this one.
pub struct Remote<'a, P: Platform> {
    pub id: u64,
    pub route: &'a P::Route,
}

pub(crate) fn reach<P: Platform>(
    worker: Ref<Worker<P>>,
    remote: &Remote<'_, P>,
    mode: ErrorMode,
) -> Result<Ref<Peer<P>>> {
    let peer = Directory::find_or_add(worker, remote.id, remote.route)?;
    if !P::IS_BOARD && !mode.handles_errors {
        peer.wants_patience.set(true);
    }
    peer.reach(mode.failover);
    Ok(peer)
}

fn add<P: Platform>(peer: Ref<Peer<P>>, channel: u64) -> Result<Ref<Endpoint<P>>> {
    peer.channels.reserve()?;
    let endpoint = peer.worker.endpoints.pool.take(|| Endpoint::new(peer, channel))?;
    peer.channels.insert(channel, endpoint)?;
    peer.endpoints.push(endpoint);
    Ok(endpoint)
}

fn open<P: Platform>(endpoint: Ref<Endpoint<P>>, mode: ErrorMode) -> Ref<Endpoint<P>> {
    endpoint.life.set(Life::Open);
    endpoint.handles_errors.set(mode.handles_errors);
    if !P::IS_BOARD {
        endpoint.peer().is_given_up.set(false);
    }
    stream::announce(endpoint);
    endpoint
}

/// Makes the next endpoint to a worker, or adopts the one that its early frames made. If those were
/// stream data of a session that has ended since, it can be read, and has failed.
pub fn connect<P: Platform>(
    worker: Ref<Worker<P>>,
    remote: &Remote<'_, P>,
    mode: ErrorMode,
) -> Result<Ref<Endpoint<P>>> {
    // A doomed session may still deliver stream data for this endpoint.
    let is_meant =
        |peer: &Ref<Peer<P>>| peer.has_early_stream() || worker.peers.find(remote.id).is_none();
    let departed = worker.peers.find_departed(remote.id).filter(is_meant);
    let peer = departed.map_or_else(|| reach(worker, remote, mode), Ok)?;
    let channel = peer.created.get() + 1;
    // A handler may have closed the early one, which then ends without its channel.
    let early = peer.channels.get(channel).filter(|e| !matches!(e.life.get(), Life::Closing(_)));
    let endpoint = early.map_or_else(|| add(peer, channel), Ok)?;
    peer.created.set(channel);
    open(endpoint, mode);
    if departed.is_some() && peer.failure().is_some() && !peer.has_early_stream() {
        worker.peers.unlist_departed(peer);
    }
    if !P::IS_BOARD
        && let Some(status) = endpoint.refusal().or(peer.failure())
    {
        worker.endpoints.failed.remove(endpoint);
        endpoint.failure.set(Status::OK);
        fail(endpoint, status);
    }
    Ok(endpoint)
}

/// Makes one half of a pair within the worker, which `route` leads to. The next call gets the other.
pub fn connect_twin<P: Platform>(
    worker: Ref<Worker<P>>,
    route: &P::Route,
    handles_errors: bool,
) -> Result<Ref<Endpoint<P>>> {
    let mode = ErrorMode { handles_errors, failover: false };
    let peer = reach(worker, &Remote { id: worker.settings.id, route }, mode)?;
    if let Some(second) = peer.channels.get(worker.endpoints.waiting_twin.take()) {
        return Ok(open(second, mode));
    }
    // Both are made now, so that what the first sends has somewhere to wait.
    let channel = (worker.platform.random() | BY_LISTENER) & !1;
    let second = add(peer, channel | 1)?;
    let first = add(peer, channel).inspect_err(|_| super::close::free(second))?;
    worker.endpoints.waiting_twin.set(channel | 1);
    Ok(open(first, mode))
}

/// Makes a client's endpoint, which queues its operations until it is `accepted` or `refused`.
pub fn request<P: Platform>(worker: Ref<Worker<P>>, mode: ErrorMode) -> Result<Ref<Endpoint<P>>> {
    let channel = worker.platform.random() | BY_LISTENER | 1;
    worker.endpoints.unbound.reserve()?;
    let stand_in = Directory::add_stand_in(worker)?;
    let endpoint = add(stand_in, channel).inspect_err(|&status| lanes::fail(stand_in, status))?;
    worker.endpoints.unbound.insert(channel, endpoint)?;
    Ok(open(endpoint, mode))
}

/// Makes the server's half for a client's channel.
pub fn accept<P: Platform>(
    worker: Ref<Worker<P>>,
    client: &Remote<'_, P>,
    channel: u64,
    mode: ErrorMode,
) -> Result<Ref<Endpoint<P>>> {
    let channel = (channel | BY_LISTENER) & !1;
    let peer = reach(worker, client, mode)?;
    if peer.channels.get(channel).is_some() {
        return Err(Status::ALREADY_EXISTS);
    }
    Ok(open(add(peer, channel)?, mode))
}

/// The listener's answer. Returns the client's endpoint, unless it was closed meanwhile.
pub fn accepted<P: Platform>(
    worker: Ref<Worker<P>>,
    server: &Remote<'_, P>,
    channel: u64,
    failover: bool,
) -> Result<Option<Ref<Endpoint<P>>>> {
    let handles_errors = worker.endpoints.unbound.get(channel).is_none_or(|it| it.reports_errors());
    let peer = reach(worker, server, ErrorMode { handles_errors, failover })?;
    let endpoint = for_channel(peer, channel, false)?;
    if endpoint.is_none() {
        outbox::notify(peer, Header::Close { channel: channel & !1, reset: true });
    }
    Ok(endpoint)
}

pub fn refused<P: Platform>(worker: &Worker<P>, channel: u64, status: Status) {
    if let Some(endpoint) = worker.endpoints.unbound.remove(channel) {
        fail(endpoint, status);
    }
}

fn bind<P: Platform>(endpoint: Ref<Endpoint<P>>, peer: Ref<Peer<P>>) -> Result {
    peer.channels.insert(endpoint.channel, endpoint)?;
    peer.worker.endpoints.unbound.remove(endpoint.channel);
    let stand_in = endpoint.peer.replace(peer);
    stand_in.endpoints.remove(endpoint);
    peer.endpoints.push(endpoint);
    outbox::hand_over(endpoint, &stand_in);
    lanes::fail(stand_in, Status::NOT_CONNECTED);
    Ok(())
}

/// The endpoint that a frame names. One is made for an early arrival, and if `revive` says so, in
/// place of one that the caller has closed.
#[inline]
pub(crate) fn for_channel<P: Platform>(
    peer: Ref<Peer<P>>,
    channel: u64,
    revive: bool,
) -> Result<Option<Ref<Endpoint<P>>>> {
    peer.channels
        .get(channel)
        .map_or_else(|| for_new_channel(peer, channel, revive), |e| Ok(Some(e)))
}

#[cold]
fn for_new_channel<P: Platform>(
    peer: Ref<Peer<P>>,
    channel: u64,
    revive: bool,
) -> Result<Option<Ref<Endpoint<P>>>> {
    if channel & BY_LISTENER != 0 {
        // The server's first frames may overtake its listener's answer.
        let client = peer.worker.endpoints.unbound.get(channel);
        client.map(|endpoint| bind(endpoint, peer).map(|()| endpoint)).transpose()
    } else if channel > peer.created.get() || revive {
        add(peer, channel).map(Some)
    } else {
        Ok(None)
    }
}
