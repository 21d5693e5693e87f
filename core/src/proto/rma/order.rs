//! What an endpoint must know to keep fences and flushes.

use core::cell::Cell;

use crate::Status;
use crate::request::Flags;

#[derive(Default)]
pub(crate) struct Order {
    /// The worker's count of fences at the endpoint's last operation.
    fences_seen: Cell<u32>,
    by_message: Cell<bool>,
    /// Whether a put or an atomic has left as a message since the last flush did.
    pub(super) unflushed: Cell<bool>,
    /// Gets, fetching atomics and flushes that wait for an answer.
    pub(super) reads: Cell<u32>,
    /// Puts, gets and atomics that a NIC is carrying out.
    pub(super) rdma_ops: Cell<u32>,
    /// The first refusal that no flush has reported.
    pub(super) fault: Cell<Option<Status>>,
}

impl Order {
    /// Whether an operation may go ahead of all others, at this count of the worker's fences.
    #[inline(always)]
    pub(super) fn is_unfenced(&self, fences: u32) -> bool {
        self.fences_seen.get() == fences && !self.by_message.get()
    }

    /// The flags for the endpoint's next operation. With none it may take a direct way.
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

    /// An operation with these flags was refused, so the next one stands behind its fence.
    pub fn keep_fence(&self, flags: Flags) {
        if flags.contains(Flags::FENCED) {
            self.fences_seen.set(self.fences_seen.get().wrapping_sub(1));
        }
    }

    /// Whether an operation has left whose end is still to be heard of.
    #[inline]
    pub(super) fn awaits_any(&self) -> bool {
        self.reads.get() | self.rdma_ops.get() != 0
    }

    /// Whether RDMA could overtake an access that went as a message.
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
