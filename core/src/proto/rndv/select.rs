//! The two choices about a message, as pure functions: eager or rendezvous at the sender, and the
//! data path of a rendezvous at the receiver. What heuristics have learnt comes in as plain inputs.

use crate::link::Caps;
use crate::proto::Protocol;

/// Below this length UCX ends a blocking send without a match, and programs have come to count on
/// it. Here it still sends an RTS, and the receiver fetches the data if no receive is there.
const AUTO_FETCH_BELOW: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    Eager,
    /// With `auto_fetch`, the receiver takes the data as soon as it has room, matched or not.
    Rndv {
        auto_fetch: bool,
    },
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Outgoing {
    pub length: usize,
    pub protocol: Protocol,
    pub is_tag: bool,
    /// Whether the receiver could copy it by CMA: it is contiguous, and in host memory.
    pub is_contiguous: bool,
    /// Whether it has `UCP_OP_ATTR_FLAG_FAST_CMPL`, as the sends have for which a program blocks.
    pub is_blocking: bool,
    /// Whether the receiver is short of room, and wants an RTS in place of an eager message.
    pub is_throttled: bool,
    /// Whether the receiver has asked for large messages without an RTS. See `eager_grant`.
    pub has_grant: bool,
}

#[inline]
pub(crate) fn select(caps: &Caps, message: Outgoing) -> Method {
    let Outgoing { length, protocol, is_tag, .. } = message;
    let threshold = if is_tag && message.is_contiguous {
        caps.contiguous_tag_thresh()
    } else {
        caps.rndv_thresh
    };
    let is_short = match protocol {
        Protocol::Auto => length < threshold || length == 0,
        Protocol::Eager => true,
        Protocol::Rndv => false,
    };
    if is_short && is_tag && message.is_throttled {
        Method::Rndv { auto_fetch: true }
    } else if is_short || (is_tag && protocol == Protocol::Auto && message.has_grant) {
        Method::Eager
    } else {
        // Firmware would not fetch it, and over TCP such a length is eager anyway.
        let can_fetch = caps.is_local || caps.has_zcopy();
        Method::Rndv { auto_fetch: message.is_blocking && length < AUTO_FETCH_BELOW && can_fetch }
    }
}

/// Whether a grant would change the method.
#[inline]
pub(crate) fn wants_grant(caps: &Caps, message: Outgoing) -> bool {
    let with = |has_grant| select(caps, Outgoing { has_grant, ..message });
    with(true) != with(false)
}

/// `select` for a collective, whose receiver will match the message by itself.
#[inline(always)]
pub(crate) fn select_for_group(caps: &Caps, length: usize, is_throttled: bool) -> Method {
    if length == 0 || (length < caps.rndv_thresh && !is_throttled) {
        Method::Eager
    } else {
        Method::Rndv { auto_fetch: false }
    }
}

/// How the data of a rendezvous moves. Each path falls back to `Pipeline` if it fails,
/// unless a buffer is not mapped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DataPath {
    /// The sender puts it into frames.
    Pipeline,
    /// The receiver's NIC reads it.
    RdmaRead,
    /// The receiver copies it with one system call.
    Cma,
    /// Both ends copy chunks of it by CMA.
    CoopCma,
    /// `Pipeline` if the sender answers at once, and else `CoopCma`.
    TryPipeline,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Incoming {
    pub length: usize,
    /// Whether the receive's buffer is contiguous, and in host memory.
    pub is_contiguous: bool,
    /// Whether the RTS has a key for one of the usable lanes.
    pub can_rdma: bool,
    /// Whether the RTS has an address in a local peer, which has not invalidated it.
    pub can_cma: bool,
    pub is_from_self: bool,
    /// Whether the ring has lately been faster than CMA. See `copy_selector`.
    pub prefers_ring: bool,
    /// Whether the sender is filling the ring for an earlier message.
    pub is_ring_busy: bool,
}

pub(crate) fn select_path(caps: &Caps, message: Incoming) -> DataPath {
    if message.is_contiguous && message.can_rdma {
        DataPath::RdmaRead
    } else if !message.is_contiguous || !message.can_cma || message.length < caps.zcopy_thresh {
        DataPath::Pipeline
    } else if message.is_from_self {
        DataPath::Cma
    } else if !message.prefers_ring {
        DataPath::CoopCma
    } else if message.is_ring_busy {
        // A wait for the sender's answer would stop the flow.
        DataPath::Pipeline
    } else {
        DataPath::TryPipeline
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RNDV: Method = Method::Rndv { auto_fetch: false };
    const FETCHED: Method = Method::Rndv { auto_fetch: true };

    fn local() -> Caps {
        let (rndv_thresh, tag_rndv_thresh, zcopy_thresh) = (1000, 500, 800);
        Caps { is_local: true, rndv_thresh, tag_rndv_thresh, zcopy_thresh, ..Caps::wired(200) }
    }

    fn tag(length: usize) -> Outgoing {
        Outgoing { length, is_tag: true, is_contiguous: true, ..Outgoing::default() }
    }

    #[test]
    fn a_sender_chooses_by_length_wish_throttle_and_grant() {
        let cases = [
            (tag(499), Method::Eager),
            (tag(500), RNDV),
            (Outgoing { is_contiguous: false, ..tag(999) }, Method::Eager),
            (Outgoing { is_tag: false, ..tag(999) }, Method::Eager),
            (Outgoing { is_tag: false, ..tag(1000) }, RNDV),
            (Outgoing { protocol: Protocol::Eager, is_tag: false, ..tag(5000) }, Method::Eager),
            (Outgoing { protocol: Protocol::Rndv, ..tag(0) }, RNDV),
            (Outgoing { is_throttled: true, ..tag(8) }, FETCHED),
            (Outgoing { is_throttled: true, ..tag(500) }, RNDV),
            (Outgoing { is_throttled: true, is_tag: false, ..tag(8) }, Method::Eager),
            (Outgoing { has_grant: true, ..tag(5000) }, Method::Eager),
            (Outgoing { has_grant: true, protocol: Protocol::Rndv, ..tag(5000) }, RNDV),
            (Outgoing { is_blocking: true, ..tag(AUTO_FETCH_BELOW - 1) }, FETCHED),
            (Outgoing { is_blocking: true, ..tag(AUTO_FETCH_BELOW) }, RNDV),
        ];
        for (row, (message, method)) in cases.into_iter().enumerate() {
            assert_eq!(select(&local(), message), method, "row {row}");
        }
    }

    #[test]
    fn only_a_send_that_would_use_a_grant_asks_for_it() {
        assert!(wants_grant(&local(), tag(500)));
        let synchronous = Outgoing { protocol: Protocol::Rndv, ..tag(5000) };
        for message in [tag(499), synchronous, Outgoing { is_contiguous: false, ..tag(999) }] {
            assert!(!wants_grant(&local(), message));
        }
    }

    #[test]
    fn an_empty_message_is_eager_under_any_threshold() {
        let caps = Caps { rndv_thresh: 0, ..local() };
        assert_eq!(select(&caps, tag(0)), Method::Eager);
        assert_eq!(select_for_group(&caps, 0, true), Method::Eager);
    }

    #[test]
    fn firmware_is_not_asked_to_fetch_a_blocking_send() {
        assert_eq!(select(&Caps::wired(200), Outgoing { is_blocking: true, ..tag(5000) }), RNDV);
    }

    #[test]
    fn a_receiver_chooses_the_data_path() {
        let cma =
            Incoming { length: 800, is_contiguous: true, can_cma: true, ..Incoming::default() };
        let cases = [
            (cma, DataPath::CoopCma),
            (Incoming { length: 799, ..cma }, DataPath::Pipeline),
            (Incoming { is_contiguous: false, ..cma }, DataPath::Pipeline),
            (Incoming { can_cma: false, ..cma }, DataPath::Pipeline),
            (Incoming { is_from_self: true, prefers_ring: true, ..cma }, DataPath::Cma),
            (Incoming { prefers_ring: true, ..cma }, DataPath::TryPipeline),
            (Incoming { prefers_ring: true, is_ring_busy: true, ..cma }, DataPath::Pipeline),
            (Incoming { can_rdma: true, can_cma: false, ..cma }, DataPath::RdmaRead),
            (Incoming { can_rdma: true, is_contiguous: false, ..cma }, DataPath::Pipeline),
        ];
        for (row, (message, path)) in cases.into_iter().enumerate() {
            assert_eq!(select_path(&local(), message), path, "row {row}");
        }
    }
}
