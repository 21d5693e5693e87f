//! The collectives' posted and unexpected queues, one pair for each other worker.
//!
//! They are not part of `Peer`, because unexpected messages outlive a session.
#![allow(unsafe_code)]

use core::cell::Cell;

use super::{Groups, Key};
use crate::base::{Hook, Hooked, List, Map, Pool, Source};
use crate::proto::message::WAITING;
use crate::proto::rndv;
use crate::request::QUEUED;
use crate::{Extension, Message, Platform, Ref, Request, Result, Stack, Status};

pub(super) struct MatchQueues<P: Platform> {
    pub posted: List<Request<P>, QUEUED>,
    pub unexpected: List<Message<P>, WAITING>,
    /// How many groups have the worker as a member.
    pub users: Cell<usize>,
    pub id: u64,
    hook: Hook<Self>,
}

impl<P: Platform> Hooked for MatchQueues<P> {
    fn hook(&self, _: usize) -> &Hook<Self> {
        &self.hook
    }
}

impl<P: Platform> MatchQueues<P> {
    /// Drops unexpected messages. The sender of an RTS gets the status in a FIN.
    pub fn decline(&self, stack: &Stack<P>, status: Status, unwanted: impl Fn(Key) -> bool) {
        for message in self.unexpected.iter().filter(|message| unwanted(Key(message.tag()))) {
            self.unexpected.remove(message);
            message.status.set(status);
            rndv::decline(message, stack);
        }
    }
}

pub(super) struct MatchTable<P: Platform> {
    by_id: Map<Ref<MatchQueues<P>>>,
    /// The result of the last lookup, which usually serves the next frame too.
    recent: Cell<Option<Ref<MatchQueues<P>>>>,
    all: List<MatchQueues<P>, 0>,
    pool: Pool<MatchQueues<P>>,
}

impl<P: Platform> MatchTable<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        let pool = Pool::new(source, Extension::default());
        MatchTable { by_id: Map::new(source), recent: Cell::new(None), all: List::new(), pool }
    }

    #[inline(always)]
    pub fn find(&self, id: u64) -> Option<Ref<MatchQueues<P>>> {
        if self.recent.get().is_none_or(|recent| recent.id != id) {
            self.recent.set(self.by_id.get(id));
        }
        self.recent.get()
    }

    pub fn find_or_add(&self, id: u64) -> Result<Ref<MatchQueues<P>>> {
        if let Some(queues) = self.find(id) {
            return Ok(queues);
        }
        self.by_id.reserve()?;
        let queues = self.pool.take(|| MatchQueues {
            posted: List::new(),
            unexpected: List::new(),
            users: Cell::new(0),
            id,
            hook: Hook::new(),
        })?;
        self.by_id.insert(id, queues)?;
        self.all.push(queues);
        Ok(queues)
    }

    /// Drops the oldest unexpected messages, as far as their collectives have ended without them.
    pub fn drop_strays(&self, groups: &Groups<P>) {
        for queues in self.all.iter() {
            while let Some(message) = queues.unexpected.first()
                && let Some(status) = groups.refuse_stray(Key(message.tag()))
            {
                queues.unexpected.remove(message);
                message.status.set(status);
                rndv::decline(message, &groups.stack);
            }
        }
    }

    /// Drops a group's unexpected messages, and the queues that are then unused.
    pub fn forget(&self, groups: &Groups<P>, group: u32) {
        self.recent.set(None);
        for queues in self.all.iter() {
            queues.decline(&groups.stack, Status::CANCELED, |key| key.group() == group);
            if queues.users.get() == 0 && queues.unexpected.is_empty() {
                self.by_id.remove(queues.id);
                self.all.remove(queues);
                // SAFETY: no member points at it, `recent` is cleared, and it has left the list and
                // the map.
                unsafe { self.pool.give(queues) };
            }
        }
    }
}
