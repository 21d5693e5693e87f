//! Registered memory: a context's regions, the table that validates their keys, and the
//! registration cache for buffers that the program has not registered.

pub mod cache;
pub mod key_table;
pub mod region;
mod unmaps;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use self::key_table::KeyTable;
use crate::os::locked;
use crate::os::shared::Shared;

/// A context's regions.
pub struct Registry {
    pub keys: KeyTable,
    /// The context's id, which every key carries.
    context: u64,
    /// Whether local peers may map the key table and allocated regions.
    is_shared: bool,
    /// The memory files of allocated regions, by slot and generation.
    files: Mutex<HashMap<(u32, u64), Arc<Shared>>>,
}

impl Registry {
    pub fn new(context: u64, is_shared: bool) -> io::Result<Registry> {
        Ok(Registry {
            keys: KeyTable::create(is_shared)?,
            context,
            is_shared,
            files: Mutex::default(),
        })
    }

    pub fn context_id(&self) -> u64 {
        self.context
    }

    pub fn file_of(&self, slot: u32, generation: u64) -> Option<Arc<Shared>> {
        locked(&self.files).get(&(slot, generation)).cloned()
    }
}
