//! libucs: the utilities that UCP's consumers call beside it.
//!
//! The shared libraries each get their own copy of whatever they reach, so nothing in libucp may
//! rely on state that is kept here.
#![allow(non_camel_case_types, non_upper_case_globals, unsafe_code)]

pub mod async_context;
pub(crate) mod c_text;
mod class;
mod config;
mod global_opts;
mod list;
mod log;
mod memtrack;
mod mpool;
mod mpool_chunk;
mod names;
mod pgtable;
mod profile;
mod sock;
mod spinlock;
mod status;
mod string;
mod system_id;
