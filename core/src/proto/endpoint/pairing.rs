//! Making endpoints, and pairing each with its remote endpoint.

use super::{BY_LISTENER, Endpoint, State, close, fail};
use crate::proto::peer::{PeerTable, lanes};
use crate::proto::{Peer, Platform, Stack, stream, tx};
use crate::wire::Header;
use crate::{Ref, Result, Status};

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct ErrorMode {
    /// The program wants to hear of failures.
    pub handles_errors: bool,
    pub failover: bool,
}

/// Another worker, or this one.
pub struct Remote<'a, P: Platform> {
    pub id: u64,
    pub route: &'a P::Route,
}

/// Finds or adds the peer for a worker, and dials the lanes that `mode` needs.
pub(crate) fn reach<P: Platform>(
    stack: &Stack<P>,
    remote: &Remote<'_, P>,
    mode: ErrorMode,
) -> Result<Ref<Peer<P>>> {
    let peer = PeerTable::find_or_add(stack, remote.id, remote.route)?;
    peer.connect(mode);
    Ok(peer)
}

fn add<P: Platform>(peer: Ref<Peer<P>>, channel: u64) -> Result<Ref<Endpoint<P>>> {
    peer.endpoints.by_channel.reserve()?;
    let endpoint = peer.stack.endpoints.pool.take(|| Endpoint::new(peer, channel))?;
    peer.endpoints.by_channel.insert(channel, endpoint)?;
    peer.endpoints.all.push(endpoint);
    Ok(endpoint)
}

fn open<P: Platform>(endpoint: Ref<Endpoint<P>>, mode: ErrorMode) -> Ref<Endpoint<P>> {
    endpoint.state.set(State::Open);
    endpoint.handles_errors.set(mode.handles_errors);
    if P::TRACKS_LOSS {
        endpoint.peer().cancel.note_new_endpoint();
    }
    stream::announce(endpoint);
    endpoint
}

/// Makes the next endpoint to a worker, or adopts the one that was made for its early frames. If
/// those were stream data and their session has ended, the endpoint has failed but can be read.
pub fn connect<P: Platform>(
    stack: &Stack<P>,
    remote: &Remote<'_, P>,
    mode: ErrorMode,
) -> Result<Ref<Endpoint<P>>> {
    // A draining session may still deliver stream data for this endpoint.
    let is_meant = |peer: &Ref<Peer<P>>| {
        peer.endpoints.has_early_stream() || stack.peers.find(remote.id).is_none()
    };
    let departed = stack.peers.find_departed(remote.id).filter(is_meant);
    let peer = departed.map_or_else(|| reach(stack, remote, mode), Ok)?;
    let channel = peer.endpoints.created.get() + 1;
    // An AM handler may have closed the early endpoint. A new one then takes over its channel.
    let early = peer.endpoints.get(channel).filter(|e| !matches!(e.state.get(), State::Closing(_)));
    let endpoint = early.map_or_else(|| add(peer, channel), Ok)?;
    peer.endpoints.created.set(channel);
    open(endpoint, mode);
    if departed.is_some() && peer.failure().is_some() && !peer.endpoints.has_early_stream() {
        stack.peers.unlist_departed(peer);
    }
    if P::DIALS
        && let Some(status) = endpoint.refusal().or(peer.failure())
    {
        stack.endpoints.failed.remove(endpoint);
        endpoint.failure.set(Status::OK);
        fail(endpoint, status);
    }
    Ok(endpoint)
}

/// Makes one endpoint of a pair within this worker, which `route` leads to. The next call returns
/// the other.
pub fn connect_loopback<P: Platform>(
    stack: &Stack<P>,
    route: &P::Route,
    handles_errors: bool,
) -> Result<Ref<Endpoint<P>>> {
    let mode = ErrorMode { handles_errors, failover: false };
    let peer = reach(stack, &Remote { id: stack.settings.id, route }, mode)?;
    if let Some(second) = peer.endpoints.get(stack.endpoints.waiting_loopback.take()) {
        return Ok(open(second, mode));
    }
    // Both are made now, so that what the first sends has somewhere to wait.
    let channel = (stack.platform.random() | BY_LISTENER) & !1;
    let second = add(peer, channel | 1)?;
    let first = add(peer, channel);
    if first.is_err() {
        close::free(second);
    }
    let first = first?;
    stack.endpoints.waiting_loopback.set(channel | 1);
    Ok(open(first, mode))
}

/// Makes a client's endpoint, which queues its operations until it is `accepted` or `refused`.
pub fn request<P: Platform>(stack: &Stack<P>, mode: ErrorMode) -> Result<Ref<Endpoint<P>>> {
    let channel = stack.platform.random() | BY_LISTENER | 1;
    stack.endpoints.unbound.reserve()?;
    let placeholder = PeerTable::add_placeholder(stack)?;
    let endpoint = add(placeholder, channel);
    if let Err(status) = endpoint {
        lanes::fail(placeholder, status);
    }
    let endpoint = endpoint?;
    stack.endpoints.unbound.insert(channel, endpoint)?;
    Ok(open(endpoint, mode))
}

/// Makes the server's endpoint for a client's channel.
pub fn accept<P: Platform>(
    stack: &Stack<P>,
    client: &Remote<'_, P>,
    channel: u64,
    mode: ErrorMode,
) -> Result<Ref<Endpoint<P>>> {
    let channel = (channel | BY_LISTENER) & !1;
    let peer = reach(stack, client, mode)?;
    if peer.endpoints.get(channel).is_some() {
        return Err(Status::ALREADY_EXISTS);
    }
    Ok(open(add(peer, channel)?, mode))
}

/// The listener's answer. Returns the client's endpoint, unless it was closed meanwhile.
pub fn accepted<P: Platform>(
    stack: &Stack<P>,
    server: &Remote<'_, P>,
    channel: u64,
    failover: bool,
) -> Result<Option<Ref<Endpoint<P>>>> {
    let handles_errors = stack.endpoints.find_client(channel).is_none_or(|it| it.reports_errors());
    let peer = reach(stack, server, ErrorMode { handles_errors, failover })?;
    let endpoint = for_channel(peer, channel, false)?;
    if endpoint.is_none() {
        tx::notify(peer, Header::Close { channel: channel & !1, reset: true });
    }
    Ok(endpoint)
}

pub fn refused<P: Platform>(stack: &Stack<P>, channel: u64, status: Status) {
    if let Some(endpoint) = stack.endpoints.unbound.remove(channel) {
        fail(endpoint, status);
    }
}

/// Moves a client's endpoint from its placeholder peer to the server's.
fn bind<P: Platform>(endpoint: Ref<Endpoint<P>>, peer: Ref<Peer<P>>) -> Result {
    peer.endpoints.by_channel.insert(endpoint.channel, endpoint)?;
    peer.stack.endpoints.unbound.remove(endpoint.channel);
    let placeholder = endpoint.peer.replace(peer);
    placeholder.endpoints.all.remove(endpoint);
    peer.endpoints.all.push(endpoint);
    tx::hand_over(endpoint, &placeholder);
    lanes::fail(placeholder, Status::NOT_CONNECTED);
    Ok(())
}

/// The endpoint for a frame's channel. A hidden one is made if the program has yet to connect, or
/// with `revive`, if it has closed that endpoint.
#[inline]
pub(crate) fn for_channel<P: Platform>(
    peer: Ref<Peer<P>>,
    channel: u64,
    revive: bool,
) -> Result<Option<Ref<Endpoint<P>>>> {
    match peer.endpoints.get(channel) {
        None => for_new_channel(peer, channel, revive),
        found => Ok(found),
    }
}

#[cold]
fn for_new_channel<P: Platform>(
    peer: Ref<Peer<P>>,
    channel: u64,
    revive: bool,
) -> Result<Option<Ref<Endpoint<P>>>> {
    if channel & BY_LISTENER != 0 {
        // The server's first frames may overtake its listener's answer.
        let Some(client) = peer.stack.endpoints.find_client(channel) else { return Ok(None) };
        bind(client, peer)?;
        Ok(Some(client))
    } else if channel > peer.endpoints.created.get() || revive {
        add(peer, channel).map(Some)
    } else {
        Ok(None)
    }
}
