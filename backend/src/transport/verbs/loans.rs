//! The buffers of large sends, while their receivers may read them.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use ferrolane_core::wire::{MOST_PORTS, RKeys};

use super::cache::Use;
use super::ibv::Registration;
use super::rail::Rail;

type Loan = [Option<Rc<Registration>>; MOST_PORTS];

/// By session and send.
#[derive(Default)]
pub struct Loans(RefCell<HashMap<(u64, u64), Loan>>);

impl Loans {
    pub fn lend(&self, rails: &[Rc<Rail>], name: (u64, u64), ports: u8, bytes: &[u8]) -> RKeys {
        let memory = std::ptr::from_ref(bytes).cast_mut();
        let loan: Loan = std::array::from_fn(|port| {
            let rail = rails.get(port).filter(|_| ports >> port & 1 != 0)?;
            // SAFETY: the sender has offered these bytes to the peer that gets the key.
            unsafe { rail.cache.register(&rail.resources, name.1, memory, memory, Use::Loan) }
        });
        let rkeys = RKeys::from_fn(|port| loan[port].as_ref().map_or(0, |made| made.remote_key));
        if rkeys.any() {
            self.0.borrow_mut().insert(name, loan);
        }
        rkeys
    }

    pub fn take_back(&self, name: (u64, u64)) {
        self.0.borrow_mut().remove(&name);
    }

    pub fn end_session(&self, session: u64) {
        self.0.borrow_mut().retain(|name, _| name.0 != session);
    }
}
