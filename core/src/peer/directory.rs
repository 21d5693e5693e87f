//! A worker's peers and lanes: how they are found, and when their memory is reused.
#![allow(unsafe_code)]

use core::cell::Cell;

use super::{KNOWN, PENDING, Peer, SCHEDULED, lanes, outbox};
use crate::lane::{DISCARDED, Lane};
use crate::memory::{Extension, List, Map, Pool, Ref, Source};
use crate::platform::unused_on_boards;
use crate::{Platform, Result, Worker};

const REMEMBERED: usize = unused_on_boards(32);

pub(crate) struct Directory<P: Platform> {
    pub scheduled: List<Peer<P>, SCHEDULED>,
    pub all: List<Peer<P>, KNOWN>,
    /// Those with a deadline, as every doomed one has.
    pub timed: List<Peer<P>, PENDING>,
    /// The peers that are alive. Under `DEPARTED`, those that `find_departed` finds.
    pub current: Map<Ref<Peer<P>>>,
    /// The other sides' names for the sessions that ended last. A late call for one of these must
    /// not start it again, or its frames would take effect twice.
    ended: [Cell<u64>; REMEMBERED],
    ended_count: Cell<usize>,
    pub discarding: List<Lane<P>, DISCARDED>,
    unused: List<Peer<P>, PENDING>,
    pub lane_pool: Pool<Lane<P>>,
    pub peer_pool: Pool<Peer<P>>,
}

/// A bit that no worker's id depends on.
const DEPARTED: u64 = 1;

impl<P: Platform> Directory<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        Directory {
            scheduled: List::new(),
            all: List::new(),
            timed: List::new(),
            current: Map::new(source),
            ended: Default::default(),
            ended_count: Cell::new(0),
            discarding: List::new(),
            unused: List::new(),
            lane_pool: Pool::new(source, Extension::default()),
            peer_pool: Pool::new(source, Extension::default()),
        }
    }

    pub fn find(&self, id: u64) -> Option<Ref<Peer<P>>> {
        self.current.get(id & !DEPARTED)
    }

    /// A session with this worker that is doomed, or has failed with stream data for endpoints yet
    /// to be made.
    pub fn find_departed(&self, id: u64) -> Option<Ref<Peer<P>>> {
        if P::IS_BOARD { None } else { self.current.get(id | DEPARTED) }
    }

    /// Returns whether `find_departed` now finds the peer. An earlier session with stream data
    /// keeps its place.
    pub fn list_departed(&self, peer: Ref<Peer<P>>) -> bool {
        match self.find_departed(peer.id) {
            Some(listed) if listed.has_early_stream() => listed == peer,
            _ => self.current.insert(peer.id | DEPARTED, peer).is_ok(),
        }
    }

    pub fn unlist_departed(&self, peer: Ref<Peer<P>>) {
        if self.find_departed(peer.id) == Some(peer) {
            self.current.remove(peer.id | DEPARTED);
        }
    }

    /// A peer that no frame and no lane can reach, for an endpoint that has yet to find its own.
    pub fn add_stand_in(worker: Ref<Worker<P>>) -> Result<Ref<Peer<P>>> {
        let peer = worker.peers.peer_pool.take(|| Peer::new(worker, 0))?;
        worker.peers.all.push(peer);
        Ok(peer)
    }

    pub fn find_or_add(worker: Ref<Worker<P>>, id: u64, route: &P::Route) -> Result<Ref<Peer<P>>> {
        let this = &worker.peers;
        if let Some(peer) = this.find(id) {
            return Ok(peer);
        }
        this.current.reserve()?;
        let peer = this.peer_pool.take(|| Peer::new(worker, id))?;
        this.current.insert(id & !DEPARTED, peer)?;
        this.all.push(peer);
        peer.route.replace(Some(route.clone()));
        Ok(peer)
    }

    /// Returns whether one more peer and one more lane are sure to find memory.
    pub fn reserve(&self) -> bool {
        self.current.reserve().is_ok() && self.peer_pool.reserve() && self.lane_pool.reserve()
    }

    /// From now on the worker of `peer` is reached through a new session.
    pub fn unlist(&self, peer: Ref<Peer<P>>) {
        if self.find(peer.id) == Some(peer) {
            self.current.remove(peer.id & !DEPARTED);
        }
        if !P::IS_BOARD && peer.route.borrow().is_some() {
            self.list_departed(peer);
        }
        self.note_ended(peer.their_name.get());
    }

    pub fn note_ended(&self, session: u64) {
        if !P::IS_BOARD && !self.has_ended(session) {
            let count = self.ended_count.replace(self.ended_count.get().wrapping_add(1));
            self.ended[count % self.ended.len()].set(session);
        }
    }

    pub fn has_ended(&self, session: u64) -> bool {
        session == 0 || !P::IS_BOARD && self.ended.iter().any(|name| name.get() == session)
    }

    /// Gives each peer with something to send one turn.
    pub fn pump(&self) -> u32 {
        let mut events = 0;
        for peer in (0..self.scheduled.iter().count()).map_while(|_| self.scheduled.first()) {
            // It stays listed, for a callback that calls progress until more has left.
            self.scheduled.rotate();
            events += outbox::pump(peer);
            if !outbox::wants_room(&peer) {
                self.scheduled.remove(peer);
            }
        }
        events
    }

    #[cold]
    pub fn call_for_collection(&self, peer: Ref<Peer<P>>) {
        self.unused.include(peer);
        peer.worker.call_for_chores();
    }

    pub fn has_rubbish(&self) -> bool {
        !self.unused.is_empty() || !self.discarding.is_empty()
    }

    /// Drops discarded links, and frees the peers that nothing names any more.
    ///
    /// # Safety
    /// The caller is the outermost progress call, and holds no link and no frame.
    pub unsafe fn collect(&self) {
        while let Some(lane) = self.discarding.pop() {
            // SAFETY: promised by the caller.
            unsafe { lane.drop_link() };
            lanes::link_dropped(lane);
        }
        while let Some(peer) = self.unused.pop() {
            if !peer.is_unused() {
                continue;
            }
            self.all.remove(peer);
            self.scheduled.remove(peer);
            peer.channels.clear();
            if !P::IS_BOARD {
                self.unlist_departed(peer);
                peer.offers.clear();
            }
            peer.route.take();
            self.peer_pool.give(peer);
        }
    }
}
