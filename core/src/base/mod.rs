//! What all other layers are built from. The containers draw on a [`Source`] when they grow, and on
//! nothing in between.

mod array;
mod blocks;
mod buffer;
mod bytes;
pub mod callbacks;
pub(crate) mod callout;
mod features;
mod host_only;
mod level;
mod list;
mod map;
pub(crate) mod peek;
mod pool;
mod reference;
mod source;
mod status;
#[cfg(test)]
pub(crate) mod testing;

pub(crate) use array::Array;
pub(crate) use blocks::{Block, Blocks};
pub use buffer::{Buffer, Segment};
pub use bytes::{Cpu, RawBytes};
pub(crate) use bytes::{copy, store_word};
pub use features::Features;
pub(crate) use host_only::{HostOnly, IS_HOST};
pub use level::Level;
pub(crate) use list::{Hook, Hooked, List, circular};
pub(crate) use map::Map;
pub(crate) use pool::Pool;
pub use pool::PoolView;
pub(crate) use reference::Shutdown;
pub use reference::{Owned, Ref};
pub use source::Source;
pub use status::{Result, Status};

/// Milliseconds on a clock that never goes back.
pub type Millis = u64;
