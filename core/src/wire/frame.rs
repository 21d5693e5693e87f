//! Frames: a header, then a payload that runs to the end of the frame.
//!
//! `send`, `receive` and `request` are request ids, which a worker never reuses. A `channel`
//! identifies an endpoint. `proto/rndv` has the sequence of a rendezvous's frames.

use super::TransportKey;
use super::field::{choice, record};
use crate::{RawBytes, Status};

/// The room for a header on a wired link, where no RTS has a transport key.
pub const WIRED_HEADER: usize = 60;

record! {
    /// Ready to send: announces a message, whose data stays with its sender.
    Rts {
        send: u64,
        length: u64,
        /// Where the receiver may read the message by CMA or RDMA, or zero.
        address: u64,
        /// What was read at `address` is valid only if the sender's epoch is still this one.
        epoch: u32,
        /// Unless it is empty, a NIC may read the message at `address`.
        transport_key: TransportKey,
    }
}

record! {
    /// An address inside a registered region.
    Target {
        slot: u32,
        generation: u64,
        address: u64,
    }
}

choice! {
    Header, LONGEST_HEADER {
        Tag = 1 { tag: u64 }
        /// `Fragment` frames bring the rest.
        TagStart = 2 { tag: u64, length: u64 }
        /// A short synchronous message is the payload, and then waits only for its match. With
        /// `auto_fetch` the RTS replaces an eager message, and the receiver fetches the data as
        /// soon as it has room, matched or not.
        TagRts = 3 { tag: u64, rts: Rts, auto_fetch: bool }
        /// The payload is the data, then the user's header. `channel` is zero unless a reply is
        /// wanted.
        Am = 4 { id: u32, header_length: u32, channel: u64 }
        /// The payload is the user's header. `Fragment` frames bring the data.
        AmStart = 5 { id: u32, channel: u64, length: u64 }
        /// The payload is the user's header.
        AmRts = 6 { id: u32, channel: u64, rts: Rts }
        Fragment = 7 {}
        /// The message that was started will not be finished.
        Abort = 8 {}
        Stream = 9 { channel: u64 }
        /// Asks for the data of an RTS: in `Data` frames if `in_order`, else in `Bulk` frames.
        Rtr = 10 { send: u64, receive: u64, in_order: bool }
        Data = 11 { receive: u64 }
        /// Asks a local sender to write chunks of its message to `address` by CMA.
        CoopRtr = 12 { send: u64, receive: u64, address: u64 }
        CoopFin = 13 { receive: u64, status: Status }
        /// Ends a rendezvous or a flush, or fails a get or an atomic.
        Fin = 14 { request: u64, status: Status }
        /// Cancels an RTS, if it is still unmatched.
        CancelRts = 15 { send: u64 }
        Put = 16 { channel: u64, target: Target }
        Get = 17 { receive: u64, target: Target, length: u64 }
        /// `receive` is zero if no result is wanted.
        Atomic = 18 {
            channel: u64, receive: u64, target: Target, operation: u8, width: u8, operand: u64,
            replacement: u64
        }
        Fetched = 19 { receive: u64, value: u64 }
        /// A put or an atomic without a result was refused.
        Fault = 20 { channel: u64, status: Status }
        Flush = 21 { request: u64 }
        Close = 22 { channel: u64, reset: bool }
        /// Whether the sender of this frame is short of room for unexpected messages.
        Throttle = 23 { on: bool }
        /// The sender is closing. With `may_buffer` and enough room, the receiver fetches the data
        /// of this RTS without a receive. Otherwise it answers `Unmatched`.
        FetchRts = 24 { send: u64, may_buffer: bool }
        Unmatched = 26 { send: u64 }
        /// The sender's worker ends in good order.
        Leave = 25 {}
        /// An RTR that counts only if the sender claims the message in the control block first.
        TryRtr = 40 { send: u64, receive: u64 }

        /// Part of a message of the collective that `key` identifies. `GroupLast` ends the message.
        /// The `digest` stands for the parameters on which all members must agree.
        GroupFragment = 32 { key: u64, digest: u32 }
        GroupLast = 33 { key: u64, digest: u32 }
        GroupRts = 34 { key: u64, digest: u32, rts: Rts }
        /// The sender has given up this collective, and if `onward`, all later ones of its group.
        GroupAbort = 35 { key: u64, status: Status, onward: bool }
        /// The sender has long waited for a message, or if `sending`, for its RTS to be matched.
        /// `refusals` counts the calls that its group had refused before this collective.
        GroupQuery = 36 { key: u64, token: u64, digest: u32, refusals: u32, sending: bool }
        /// What the query with this token waits for will never happen.
        GroupReject = 37 { key: u64, token: u64, status: Status }
        /// The sender has destroyed its group before this collective.
        GroupLeave = 38 { key: u64 }

        /// A fragment of a rendezvous's data, on any lane. A lost lane starts a new `attempt`.
        Bulk = 64 { receive: u64, attempt: u64, offset: u64 }
        /// The first frame of a lane in each direction. Zero rejects the dialling side's session.
        /// The sender `fails_fast` if all its endpoints to the reader handle errors.
        Greet = 65 { session: u64, fails_fast: bool }
        /// The number of the next numbered frame on this lane.
        Resume = 66 { number: u64 }
        /// How many numbered frames have arrived.
        Ack = 67 { count: u64 }
        LaneDown = 68 { token: u64 }
        /// The last frame of a lane that a better one replaces.
        Retire = 69 {}
        /// Asks a local peer to serve the put or get in the sender's bounce buffer.
        AssistedRma = 70 { target: Target, length: u32, put: bool }
    }
}

impl Header {
    /// Copies the header out of a frame, and returns it with the payload.
    #[inline(always)]
    pub(crate) fn read(frame: RawBytes<'_>) -> Option<(Header, RawBytes<'_>)> {
        let mut copy = [0; LONGEST_HEADER];
        let start = frame.split_at(LONGEST_HEADER).0;
        start.copy_to(&mut copy);
        let (header, rest) = Header::parse(&copy[..start.len()])?;
        Some((header, frame.split_at(start.len() - rest.len()).1))
    }

    /// `read` for a frame of the same kind as `sample`, whose header has `N` bytes. With a constant
    /// sample it is one comparison, and the fields stay in registers.
    #[inline(always)]
    pub(crate) fn read_like<const N: usize>(
        sample: Header,
        frame: RawBytes<'_>,
    ) -> Option<(Header, RawBytes<'_>)> {
        let mut expected = [0; N];
        sample.write(&mut expected);
        let code = |header: &[u8; N]| header.first_chunk().copied().map(u32::from_le_bytes);
        let copy = frame.first_chunk::<N>().filter(|copy| code(copy) == code(&expected))?;
        Some((Header::parse(&copy)?.0, frame.split_at(N).1))
    }

    /// Numbered frames take effect once and in order, whatever lanes they cross.
    #[inline(always)]
    pub const fn is_numbered(&self) -> bool {
        use Header::{Ack, AssistedRma, Bulk, Greet, LaneDown, Resume, Retire};
        !matches!(
            self,
            Bulk { .. }
                | AssistedRma { .. }
                | Greet { .. }
                | Resume { .. }
                | Ack { .. }
                | LaneDown { .. }
                | Retire {}
        )
    }

    /// Whether a link may deliver a frame that starts like this before all of it has arrived.
    pub fn may_arrive_in_parts(start: &[u8]) -> bool {
        matches!(Header::parse(start), Some((Header::Bulk { .. }, _)))
    }
}
