//! A link over any stream of bytes, such as a UART, that may corrupt, drop and insert bytes but
//! does not reorder them.
//!
//! A [`Line`] makes it a reliable stream, for as long as neither end restarts. A [`Bridge`] carries
//! frames over that, between two rings. The platform moves the bytes, tells the time and supplies
//! all storage. `docs/serial.md` has the format.

mod bridge;
mod framing;
mod line;
mod receiver;
mod rings;
mod sender;
mod timer;

pub use bridge::{Bridge, Moved};
pub use framing::{Decoder, LONGEST_ON_LINE, TxBuffer, encode};
pub use line::{Counts, Ending, Line, Phase};
pub use receiver::ReceiveSlot;
pub use rings::{LaneEnd, Rings};
pub use sender::SendSlot;

/// The shortest frames that a line may be limited to: those of the smallest ring.
pub const SHORTEST_FRAME: usize = crate::shm::ring::longest_frame(512);
/// The most slots that a line uses in each direction.
pub const WIDEST_WINDOW: usize = u32::BITS as usize;
