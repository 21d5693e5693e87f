//! TCP: one connection for each path between two workers.

pub mod connection;
pub mod handshake;
mod health;
mod inbound;
pub mod link;
mod outbound;
pub mod paths;
#[cfg(test)]
mod tests;

/// The most payload in a numbered frame: 64 KiB and a little, in whole elements of any basic type.
pub const PIECE: usize = 342 * 192;
pub const BULK_PIECE: usize = 256 << 10;

/// A frame is its 32-bit length, its bytes, and padding up to a multiple of eight.
const PREFIX: usize = size_of::<u32>();

/// With this bit in its prefix, a frame starts behind a gap.
const HAS_GAP: u32 = 1 << 31;
/// Some AMD processors copy several times slower to a place that lies just a little further into its
/// page than the source does. The kernel's buffers often start a page, and so do programs'.
const GAP: usize = 64;

const fn footprint(length: usize) -> usize {
    (PREFIX + length).next_multiple_of(8)
}
