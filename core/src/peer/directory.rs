//! A worker's peers and lanes: how they are found, and when their memory is reused.
#![allow(unsafe_code)]

use core::cell::Cell;

use super::{KNOWN, Peer, SCHEDULED, lanes, outbox};
use crate::lane::{DISCARDED, Lane};
use crate::memory::{Extension, List, Map, Pool, Ref, Source};
use crate::platform::unused_on_boards;
use crate::{Platform, Result, Worker};

const REMEMBERED: usize = unused_on_boards(32);

pub(crate) struct Directory<P: Platform> {
    pub scheduled: List<Peer<P>, SCHEDULED>,
    pub all: List<Peer<P>, KNOWN>,
    /// The peers that have not failed.
    pub current: Map<Ref<Peer<P>>>,
    /// The other sides' names for the sessions that ended last. A late call for one of these must
    /// not start it again, or its frames would take effect twice.
    ended: [Cell<u64>; REMEMBERED],
    ended_count: Cell<usize>,
    pub discarding: List<Lane<P>, DISCARDED>,
    collection_due: Cell<bool>,
    pub lane_pool: Pool<Lane<P>>,
    pub peer_pool: Pool<Peer<P>>,
}

fn key(id: u64, failover: bool) -> u64 {
    id & !1 | u64::from(failover)
}

impl<P: Platform> Directory<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        Directory {
            scheduled: List::new(),
            all: List::new(),
            current: Map::new(source),
            ended: Default::default(),
            ended_count: Cell::new(0),
            discarding: List::new(),
            collection_due: Cell::new(false),
            lane_pool: Pool::new(source, Extension::default()),
            peer_pool: Pool::new(source, Extension::default()),
        }
    }

    pub fn find(&self, id: u64, failover: bool) -> Option<Ref<Peer<P>>> {
        self.current.get(key(id, failover))
    }

    /// A peer that no frame and no lane can reach, for an endpoint that has yet to find its own.
    pub fn add_stand_in(worker: Ref<Worker<P>>, failover: bool) -> Result<Ref<Peer<P>>> {
        let peer = worker.peers.peer_pool.take(|| Peer::new(worker, 0, failover))?;
        worker.peers.all.push(peer);
        Ok(peer)
    }

    pub fn find_or_add(
        worker: Ref<Worker<P>>,
        id: u64,
        failover: bool,
        route: &P::Route,
    ) -> Result<Ref<Peer<P>>> {
        let this = &worker.peers;
        if let Some(peer) = this.find(id, failover) {
            return Ok(peer);
        }
        this.current.reserve()?;
        let peer = this.peer_pool.take(|| Peer::new(worker, id, failover))?;
        this.current.insert(key(id, failover), peer)?;
        this.all.push(peer);
        peer.route.replace(Some(route.clone()));
        Ok(peer)
    }

    /// From now on the worker of `peer` is reached through a new session.
    pub fn unlist(&self, peer: Ref<Peer<P>>) {
        if self.find(peer.id, peer.failover) == Some(peer) {
            self.current.remove(key(peer.id, peer.failover));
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

    pub fn call_for_collection(&self, worker: &Worker<P>) {
        self.collection_due.set(true);
        worker.call_for_chores();
    }

    pub fn has_rubbish(&self) -> bool {
        self.collection_due.get() || !self.discarding.is_empty()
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
        if self.collection_due.take() {
            for peer in self.all.iter().filter(|peer| peer.failure().is_some() && peer.is_unused())
            {
                self.all.remove(peer);
                self.scheduled.remove(peer);
                peer.channels.clear();
                peer.route.take();
                self.peer_pool.give(peer);
            }
        }
    }
}
