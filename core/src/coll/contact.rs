//! What is known of another worker: the receives that wait for it, and what it sent too early.
//!
//! This is apart from its peer, because early messages outlive a session.
#![allow(unsafe_code)]

use core::cell::Cell;

use super::{Groups, Key};
use crate::Extension;
use crate::base::{Hook, Hooked, List, Map, Pool, Ref, Source};
use crate::proto::message::WAITING;
use crate::proto::rndv;
use crate::request::QUEUED;
use crate::{Message, Platform, Request, Result, Stack, Status};

pub(super) struct Contact<P: Platform> {
    pub expected: List<Request<P>, QUEUED>,
    pub early: List<Message<P>, WAITING>,
    /// How many members of groups it is.
    pub users: Cell<usize>,
    pub id: u64,
    hook: Hook<Self>,
}

impl<P: Platform> Hooked for Contact<P> {
    fn hook(&self, _: usize) -> &Hook<Self> {
        &self.hook
    }
}

impl<P: Platform> Contact<P> {
    /// Drops early messages. A sender that waits for one hears the status.
    pub fn decline(&self, stack: &Stack<P>, status: Status, unwanted: impl Fn(Key) -> bool) {
        for message in self.early.iter().filter(|message| unwanted(Key(message.tag()))) {
            self.early.remove(message);
            message.status.set(status);
            rndv::decline(message, stack);
        }
    }
}

pub(super) struct Contacts<P: Platform> {
    by_id: Map<Ref<Contact<P>>>,
    /// The last that was found, which spares the next frame a search.
    recent: Cell<Option<Ref<Contact<P>>>>,
    all: List<Contact<P>, 0>,
    pool: Pool<Contact<P>>,
}

impl<P: Platform> Contacts<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        let pool = Pool::new(source, Extension::default());
        Contacts { by_id: Map::new(source), recent: Cell::new(None), all: List::new(), pool }
    }

    #[inline(always)]
    pub fn find(&self, id: u64) -> Option<Ref<Contact<P>>> {
        if self.recent.get().is_none_or(|recent| recent.id != id) {
            self.recent.set(self.by_id.get(id));
        }
        self.recent.get()
    }

    pub fn find_or_add(&self, id: u64) -> Result<Ref<Contact<P>>> {
        if let Some(contact) = self.find(id) {
            return Ok(contact);
        }
        self.by_id.reserve()?;
        let contact = self.pool.take(|| Contact {
            expected: List::new(),
            early: List::new(),
            users: Cell::new(0),
            id,
            hook: Hook::new(),
        })?;
        self.by_id.insert(id, contact)?;
        self.all.push(contact);
        Ok(contact)
    }

    /// Drops the oldest early messages, as far as their collectives have ended without them.
    pub fn drop_strays(&self, groups: &Groups<P>) {
        for contact in self.all.iter() {
            while let Some(message) = contact.early.first()
                && let Some(status) = groups.refuse_stray(Key(message.tag()))
            {
                contact.early.remove(message);
                message.status.set(status);
                rndv::decline(message, &groups.stack);
            }
        }
    }

    /// Drops what was kept for a group, and the contacts that nothing needs then.
    pub fn forget(&self, groups: &Groups<P>, group: u32) {
        self.recent.set(None);
        for contact in self.all.iter() {
            contact.decline(&groups.stack, Status::CANCELED, |key| key.group() == group);
            if contact.users.get() == 0 && contact.early.is_empty() {
                self.by_id.remove(contact.id);
                self.all.remove(contact);
                // SAFETY: no member names it, and it is on no list and in no map.
                unsafe { self.pool.give(contact) };
            }
        }
    }
}
