//! An endpoint's state for fences and flushes.

use core::cell::Cell;

use crate::Status;
use crate::request::Flags;

#[derive(Default)]
pub(crate) struct Order {
    /// The worker's count of fences at the endpoint's last operation.
    fences_seen: Cell<u32>,
    /// Whether accesses go as frames, because some from before a fence may be in flight.
    by_message: Cell<bool>,
    /// Whether a put or an atomic was sent as a frame since the last flush was.
    pub(super) unflushed: Cell<bool>,
    /// Gets, fetching atomics and flushes that wait for an answer.
    pub(super) reads: Cell<u32>,
    /// Puts, gets and atomics that a NIC is carrying out.
    rdma_ops: Cell<u32>,
    /// The first refusal that no flush has reported.
    pub(super) fault: Cell<Option<Status>>,
}

impl Order {
    /// Whether an operation may go ahead of all others, at this count of the worker's fences.
    #[inline(always)]
    pub(super) fn is_unfenced(&self, fences: u32) -> bool {
        self.fences_seen.get() == fences && !self.by_message.get()
    }

    /// The flags for the endpoint's next operation. With none it may take any path.
    #[inline(always)]
    pub(super) fn next_flags(&self, fences: u32, has_queue: impl FnOnce() -> bool) -> Flags {
        let is_fenced = self.fences_seen.replace(fences) != fences;
        if !is_fenced && !self.by_message.get() {
            return Flags::empty();
        }
        self.by_message.set(self.unflushed.get() || self.awaits_any() || has_queue());
        match (self.by_message.get(), is_fenced) {
            (false, _) => Flags::empty(),
            (true, false) => Flags::BY_MESSAGE,
            (true, true) => Flags::BY_MESSAGE | Flags::FENCED,
        }
    }

    /// An operation with these flags was refused, so the next one inherits its fence.
    pub fn keep_fence(&self, flags: Flags) {
        if flags.contains(Flags::FENCED) {
            self.fences_seen.set(self.fences_seen.get().wrapping_sub(1));
        }
    }

    /// Whether a read or an RDMA operation is in flight.
    #[inline]
    pub(super) fn awaits_any(&self) -> bool {
        self.reads.get() | self.rdma_ops.get() != 0
    }

    /// Whether RDMA could overtake an access that went as a frame.
    pub fn has_messages_in_flight(&self) -> bool {
        self.unflushed.get() || self.reads.get() > 0
    }

    pub fn has_rdma(&self) -> bool {
        self.rdma_ops.get() > 0
    }

    pub fn begin_rdma(&self) {
        self.rdma_ops.set(self.rdma_ops.get() + 1);
    }

    /// Returns whether that was the last.
    pub fn end_rdma(&self) -> bool {
        self.rdma_ops.set(self.rdma_ops.get() - 1);
        self.rdma_ops.get() == 0
    }

    /// Has the next flush report a failure that nobody has seen.
    pub fn note_fault(&self, status: Status) {
        self.fault.set(self.fault.get().or(Some(status)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FREE: u16 = 0;
    const BY_MESSAGE: u16 = Flags::BY_MESSAGE.bits();
    const FENCED: u16 = BY_MESSAGE | Flags::FENCED.bits();

    fn next(order: &Order, fences: u32) -> u16 {
        order.next_flags(fences, || false).bits()
    }

    #[test]
    fn a_fence_holds_nothing_back_if_nothing_is_in_flight() {
        let order = Order::default();
        assert!(!order.is_unfenced(1));
        assert_eq!(next(&order, 1), FREE);
        assert!(order.is_unfenced(1));
        assert_eq!(order.next_flags(2, || true).bits(), FENCED);
    }

    #[test]
    fn after_a_fence_accesses_go_as_frames_until_the_earlier_ones_are_done() {
        let kinds: [fn(&Order, bool); 3] = [
            |order, on| order.unflushed.set(on),
            |order, on| order.reads.set(on.into()),
            |order, on| if on { order.begin_rdma() } else { assert!(order.end_rdma()) },
        ];
        for set_in_flight in kinds {
            let order = Order::default();
            set_in_flight(&order, true);
            assert_eq!([0, 1, 1].map(|fences| next(&order, fences)), [FREE, FENCED, BY_MESSAGE]);
            assert!(!order.is_unfenced(1));
            set_in_flight(&order, false);
            assert_eq!(next(&order, 1), FREE);
        }
    }

    #[test]
    fn a_refused_access_leaves_its_fence_to_the_next() {
        let order = Order::default();
        order.begin_rdma();
        order.keep_fence(order.next_flags(1, || false));
        assert_eq!(next(&order, 1), FENCED);
    }

    #[test]
    fn the_first_fault_is_the_one_reported() {
        let order = Order::default();
        order.note_fault(Status::INVALID_ADDR);
        order.note_fault(Status::IO_ERROR);
        assert_eq!(order.fault.take(), Some(Status::INVALID_ADDR));
    }
}
