//! TCP: one connection for each path between two workers.

pub mod connect;
mod connection;
pub mod dialling;

pub mod health;
mod inbound;
mod linger;
mod link;
mod outbound;
pub mod paths;
mod progress;
#[cfg(test)]
mod tests;
mod timers;

pub use self::connect::TcpConnector;
pub use self::progress::TcpTransport;

/// The most payload in a numbered frame: 64 KiB and a little, in whole elements of any basic type.
pub const MAX_FRAG: usize = 342 * 192;
pub const MAX_BULK_FRAG: usize = 256 << 10;

/// A frame is its 32-bit length, its bytes, and padding up to a multiple of eight.
const PREFIX: usize = size_of::<u32>();

/// With this bit in its prefix, a byte behind the frame says whether the frame counts. The kernel may meet an
/// unreadable page of a caller's buffer when the start of the frame has left already.
const HAS_TRAILER: u32 = 1 << 30;
const WHOLE: u8 = 0;
const VOID: u8 = 1;

/// Whether the same call may work later. Memory for sockets comes back as their queues drain.
fn is_transient(error: &std::io::Error) -> bool {
    crate::os::must_wait(error) || crate::os::is_shortage(error)
}

const fn footprint(length: usize) -> usize {
    (PREFIX + length).next_multiple_of(8)
}
