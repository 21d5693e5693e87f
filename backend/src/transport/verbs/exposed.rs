//! The registrations of send buffers that a receiver may read by RDMA, from RTS to FIN.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use ferrolane_core::wire::{MOST_PORTS, TransportKey, pack_rkeys};

use super::ibv::Registration;
use super::rail::Rail;
use crate::memory::cache::{Use, Wanted};

type ByPort = [Option<Rc<Registration>>; MOST_PORTS];

/// By session and send.
#[derive(Default)]
pub struct Exposed(RefCell<HashMap<(u64, u64), ByPort>>);

impl Exposed {
    pub fn add(
        &self,
        rails: &[Rc<Rail>],
        name: (u64, u64),
        ports: u8,
        bytes: &[u8],
    ) -> TransportKey {
        let memory = std::ptr::from_ref(bytes).cast_mut();
        let by_port: ByPort = std::array::from_fn(|port| {
            if ports >> port & 1 == 0 {
                return None;
            }
            let rail = rails.get(port)?;
            // SAFETY: the RTS gives these bytes, and their rkey, to the peer that may read them.
            unsafe {
                rail.register(Wanted {
                    device: rail.resources.index,
                    request: name.1,
                    whole: memory,
                    part: memory,
                    usage: Use::Exposed,
                })
            }
        });
        let key = pack_rkeys(by_port.each_ref().map(|made| Some(made.as_ref()?.remote_key)), 0);
        if !key.is_empty() {
            self.0.borrow_mut().insert(name, by_port);
        }
        key
    }

    pub fn remove(&self, name: (u64, u64)) {
        self.0.borrow_mut().remove(&name);
    }

    pub fn end_session(&self, session: u64) {
        self.0.borrow_mut().retain(|name, _| name.0 != session);
    }
}
