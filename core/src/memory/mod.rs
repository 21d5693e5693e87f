//! Storage. Everything here draws on a [`Source`] when it grows, and on nothing in between.

mod array;
mod list;
mod map;
mod pool;
mod source;

pub(crate) use array::Array;
pub use array::Owned;
pub(crate) use list::{Hook, Hooked, List, ring};
pub(crate) use map::Map;
pub(crate) use pool::{Chunk, Pool};
pub use pool::{Extension, Ref};
pub use source::Source;
