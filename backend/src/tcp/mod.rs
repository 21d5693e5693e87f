//! TCP: one connection for each path between two workers.

pub mod connection;
pub mod handshake;
mod health;
mod inbound;
pub mod link;
mod outbound;
pub mod paths;

/// The most payload in a numbered frame: 64 KiB and a little, in whole elements of any basic type.
pub const PIECE: usize = 342 * 192;
pub const BULK_PIECE: usize = 256 << 10;

/// A frame is its 32-bit length, its bytes, and padding up to a multiple of eight.
const PREFIX: usize = size_of::<u32>();

const fn footprint(length: usize) -> usize {
    (PREFIX + length).next_multiple_of(8)
}
