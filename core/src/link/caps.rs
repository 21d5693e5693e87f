//! The sizes at which protocols change, for one kind of link.

use crate::wire::WIRED_HEADER;

#[derive(Clone, Copy, Debug, Default)]
pub struct Caps {
    /// The lane with the lowest rank carries the numbered frames. It also indexes the frame
    /// counters.
    pub rank: u8,
    /// Whether the link is shared memory. It fails only with its peer, so failover needs no replay.
    pub is_local: bool,
    /// The most payload in a numbered frame. The link has room for a header besides.
    pub max_frag: usize,
    /// The most payload in a `Bulk` frame, and on a local link in any frame.
    pub max_bulk_frag: usize,
    /// Messages of this length or more use rendezvous.
    pub rndv_thresh: usize,
    /// Contiguous tagged messages use it from here too. It is above `max_frag`.
    pub tag_rndv_thresh: usize,
    /// A rendezvous of this length or more may use CMA or RDMA. `usize::MAX` if there is neither.
    pub zcopy_thresh: usize,
    /// How many empty polls pass before the link is armed.
    pub spin_limit: u32,
    /// The most gets, fetching atomics and flushes that may be unanswered.
    pub max_reads: u32,
    /// Whether the link has `release_except`. If not, a handler gets a copy of its frame.
    pub can_pin: bool,
}

impl Caps {
    /// The highest `max_reads` of any link.
    pub const MAX_READS: u32 = 1024;
    /// The lowest, which is what firmware keeps room to answer.
    pub(crate) const MIN_READS: u32 = 4;

    /// For a fixed link, which may end at firmware. Only what fits one frame is eager.
    pub const fn wired(longest_frame: usize) -> Caps {
        let max_frag = longest_frame - WIRED_HEADER;
        Caps {
            rank: 3,
            is_local: false,
            max_frag,
            max_bulk_frag: max_frag,
            rndv_thresh: max_frag + 1,
            tag_rndv_thresh: usize::MAX,
            zcopy_thresh: usize::MAX,
            spin_limit: 2,
            max_reads: Self::MIN_READS,
            can_pin: false,
        }
    }

    #[inline]
    pub fn contiguous_tag_thresh(&self) -> usize {
        self.rndv_thresh.min(self.tag_rndv_thresh)
    }

    #[inline]
    pub(crate) fn has_zcopy(&self) -> bool {
        self.zcopy_thresh != usize::MAX
    }

    /// The most payload in each numbered frame of a message. In a ring, about four fragments keep
    /// both ends copying at once. They hold whole elements of any basic type.
    #[inline]
    pub fn fragment(&self, message: usize) -> usize {
        let quarter = (message / 4).div_ceil(192).saturating_mul(192);
        if self.is_local {
            quarter.min(self.max_bulk_frag).max(self.max_frag)
        } else {
            self.max_frag
        }
    }
}
