//! A worker's peers and lanes: how they are found, and when their memory is reused.
#![allow(unsafe_code)]

use core::cell::Cell;

use super::{KNOWN, PENDING, Peer, SCHEDULED, THROTTLED, lanes};
use crate::base::peek::{At, Peek, field};
use crate::base::{HostOnly, List, Map, Pool, PoolView};
use crate::conn::{DISCARDED, Timer};
use crate::proto::{Lane, Platform, Stack, tx};
use crate::{Extension, Ref, Result, Source};

/// In the map's key, a bit that no worker's id depends on.
const DEPARTED: u64 = 1;

/// The other sides' ids for the sessions that ended last. A late connection for one of these must
/// not start it again, or its frames would take effect twice.
#[derive(Default)]
struct EndedSessions {
    ids: [Cell<u64>; 32],
    count: Cell<usize>,
}

pub(crate) struct PeerTable<P: Platform> {
    scheduled: List<Peer<P>, SCHEDULED>,
    all: List<Peer<P>, KNOWN>,
    /// Those with a deadline, as every draining one has.
    pub(super) timed: List<Peer<P>, PENDING>,
    /// The peers that are alive. Under `DEPARTED`, those that `find_departed` finds.
    by_id: Map<Ref<Peer<P>>>,
    ended: HostOnly<EndedSessions>,
    /// Those whose failure the collectives have yet to hear of. Each is retained.
    failed: HostOnly<List<Peer<P>, THROTTLED>>,
    /// When the lanes that are stalled are next checked for their end.
    pub(super) stall_check: HostOnly<Timer>,
    pub(super) discarded: List<Lane<P>, DISCARDED>,
    unused: List<Peer<P>, PENDING>,
    pub(super) lane_pool: Pool<Lane<P>>,
    peer_pool: Pool<Peer<P>>,
}

impl<P: Platform> PeerTable<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        PeerTable {
            scheduled: List::new(),
            all: List::new(),
            timed: List::new(),
            by_id: Map::new(source),
            ended: HostOnly::default(),
            failed: HostOnly::new(List::new),
            stall_check: HostOnly::default(),
            discarded: List::new(),
            unused: List::new(),
            lane_pool: Pool::new(source, Extension::default()),
            peer_pool: Pool::new(source, Extension::default()),
        }
    }

    /// Gives a new table all the memory that it will ever have.
    pub fn fix(&self, peers: usize, lanes: usize) -> Result {
        self.peer_pool.fix(peers)?;
        self.lane_pool.fix(lanes)?;
        self.by_id.reserve_for(lanes)
    }

    /// Returns whether one more peer and one more lane are sure to find memory.
    pub fn reserve(&self) -> bool {
        self.by_id.reserve().is_ok() && self.peer_pool.reserve() && self.lane_pool.reserve()
    }

    pub fn iter(&self) -> impl Iterator<Item = Ref<Peer<P>>> {
        self.all.iter()
    }

    /// Each call gives the next peer, round and round.
    pub fn next(&self) -> Option<Ref<Peer<P>>> {
        self.all.rotate();
        self.all.first()
    }

    pub fn lanes_in_use(&self) -> usize {
        self.lane_pool.in_use()
    }

    /// The peer for a worker, if it is alive.
    pub fn find(&self, id: u64) -> Option<Ref<Peer<P>>> {
        self.by_id.get(id & !DEPARTED)
    }

    pub fn find_or_add(stack: &Stack<P>, id: u64, route: &P::Route) -> Result<Ref<Peer<P>>> {
        let this = &stack.peers;
        if let Some(peer) = this.find(id) {
            return Ok(peer);
        }
        this.by_id.reserve()?;
        let peer = this.peer_pool.take(|| Peer::new(stack, id))?;
        this.by_id.insert(id & !DEPARTED, peer)?;
        this.all.push(peer);
        peer.route.replace(Some(route.clone()));
        Ok(peer)
    }

    /// A peer that no frame and no lane can reach, for a client that has yet to find its server.
    pub fn add_placeholder(stack: &Stack<P>) -> Result<Ref<Peer<P>>> {
        let peer = stack.peers.peer_pool.take(|| Peer::new(stack, 0))?;
        stack.peers.all.push(peer);
        Ok(peer)
    }

    /// A peer for this worker that is draining, or has failed with stream data for endpoints that
    /// are yet to be made.
    pub fn find_departed(&self, id: u64) -> Option<Ref<Peer<P>>> {
        if P::DIALS { self.by_id.get(id | DEPARTED) } else { None }
    }

    /// Returns whether `find_departed` now finds the peer. An earlier one with stream data keeps
    /// its place.
    pub fn list_departed(&self, peer: Ref<Peer<P>>) -> bool {
        match self.find_departed(peer.id) {
            Some(listed) if listed.endpoints.has_early_stream() => listed == peer,
            _ => self.by_id.insert(peer.id | DEPARTED, peer).is_ok(),
        }
    }

    pub fn unlist_departed(&self, peer: Ref<Peer<P>>) {
        if self.find_departed(peer.id) == Some(peer) {
            self.by_id.remove(peer.id | DEPARTED);
        }
    }

    /// The peer begins to drain. From now on its worker is reached through a new session.
    pub(super) fn unlist(&self, peer: Ref<Peer<P>>) {
        if self.find(peer.id) == Some(peer) {
            self.by_id.remove(peer.id & !DEPARTED);
        }
        if P::DIALS && !peer.is_placeholder() {
            self.list_departed(peer);
        }
        self.note_ended(peer.remote_session_id.get());
    }

    pub(super) fn note_ended(&self, session: u64) {
        if P::DIALS && !self.has_ended(session) {
            let EndedSessions { ids, count } = &*self.ended;
            ids[count.replace(count.get().wrapping_add(1)) % ids.len()].set(session);
        }
    }

    pub(super) fn has_ended(&self, session: u64) -> bool {
        session == 0 || (P::DIALS && self.ended.ids.iter().any(|id| id.get() == session))
    }

    pub(super) fn report_failure(&self, peer: Ref<Peer<P>>) {
        peer.retain();
        self.failed.push(peer);
        peer.stack.defer_work();
    }

    /// Tells `visit` of each peer that has failed since the last call.
    pub fn take_failures(&self, visit: impl Fn(Ref<Peer<P>>)) {
        while let Some(peer) = self.failed.pop() {
            visit(peer);
            Peer::release(peer);
        }
    }

    pub fn has_failures(&self) -> bool {
        P::COLLECTIVES && !self.failed.is_empty()
    }

    #[inline]
    pub(super) fn schedule(&self, peer: Ref<Peer<P>>) {
        self.scheduled.push(peer);
    }

    pub fn has_scheduled(&self) -> bool {
        !self.scheduled.is_empty()
    }

    /// Gives each peer with something to send one quantum. Returns how many steps they took.
    pub fn poll_transmit(&self) -> u32 {
        let mut events = 0;
        for _ in 0..self.scheduled.iter().count() {
            let Some(peer) = self.scheduled.first() else { break };
            // It stays listed, for a callback that calls progress until more has left.
            self.scheduled.rotate();
            events += tx::poll_transmit(peer);
            if !tx::wants_room(&peer) {
                self.scheduled.remove(peer);
            }
        }
        events
    }

    /// Returns whether every peer with something to send will wake the worker when it has room.
    pub fn arm_tx(&self) -> bool {
        self.scheduled.iter().all(|peer| tx::arm(&peer))
    }

    #[cold]
    pub(super) fn collect_later(&self, peer: Ref<Peer<P>>) {
        self.unused.include(peer);
        peer.stack.defer_work();
    }

    pub fn has_garbage(&self) -> bool {
        !self.unused.is_empty() || !self.discarded.is_empty()
    }

    /// Drops the links of discarded lanes, and frees the peers that nothing names any more.
    ///
    /// # Safety
    /// The caller is the outermost progress call, and holds no lane, link, frame or peer.
    pub unsafe fn collect_garbage(&self) {
        while let Some(lane) = self.discarded.pop() {
            // SAFETY: the caller holds no link and no frame, and no other call is running.
            unsafe { lane.drop_link() };
            lanes::on_link_dropped(lane);
        }
        while let Some(peer) = self.unused.pop() {
            if !peer.is_unused() {
                continue;
            }
            debug_assert!(peer.outstanding.is_empty() && peer.tx.is_empty());
            self.all.remove(peer);
            self.scheduled.remove(peer);
            self.unlist_departed(peer);
            peer.endpoints.clear();
            peer.rndv.clear();
            peer.route.take();
            // SAFETY: no message, member, endpoint or lane names the peer, and it is on no list.
            unsafe { self.peer_pool.give(peer) };
        }
    }

    pub fn inspect_lane_pool(table: At<Self>, memory: &impl Peek) -> PoolView {
        Pool::inspect(field!(table, Self, lane_pool), memory)
    }

    pub fn inspect_peers(table: At<Self>, memory: &impl Peek) -> impl Iterator<Item = At<Peer<P>>> {
        field!(table, Self, all).walk(memory, Peer::hooks_at)
    }
}
