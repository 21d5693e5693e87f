//! Remote atomics. The origin on mapped memory and the target both use CPU atomics, so all paths
//! to a word agree. A NIC applies them only if the region's owner has allowed that in the key.
#![allow(unsafe_code)]

use core::sync::atomic::Ordering::SeqCst;

use super::RemoteKey;
use crate::proto::endpoint::Endpoint;
use crate::proto::rdma::Purpose;
use crate::proto::{Handled, Operation, Peer, Platform, Request, Step, rma, tx};
use crate::wire::{Header, Rights, Target};
use crate::{Buffer, Immediacy, Options, Ref, Result, Started, Status, log};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opcode {
    Add,
    Swap,
    CompareSwap,
    And,
    Or,
    Xor,
}

impl Opcode {
    /// The numbers are those of the wire and of `ucp_atomic_op_t`.
    #[inline]
    pub fn from_number(number: u32) -> Option<Opcode> {
        use Opcode::{Add, And, CompareSwap, Or, Swap, Xor};
        [Add, Swap, CompareSwap, And, Or, Xor].get(number as usize).copied()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Atomic {
    pub opcode: Opcode,
    /// Eight bytes, or else four.
    pub wide: bool,
    /// For `CompareSwap`, the value to compare with.
    pub operand: u64,
    pub replacement: u64,
}

macro_rules! apply_as {
    ($atomic:ident, $integer:ty, $this:ident, $word:ident) => {{
        // SAFETY: `apply` requires a writable word, and has checked its alignment.
        let word = unsafe { core::sync::atomic::$atomic::from_ptr($word.cast()) };
        let operand = $this.operand as $integer;
        match $this.opcode {
            Opcode::Add => word.fetch_add(operand, SeqCst),
            Opcode::Swap => word.swap(operand, SeqCst),
            Opcode::And => word.fetch_and(operand, SeqCst),
            Opcode::Or => word.fetch_or(operand, SeqCst),
            Opcode::Xor => word.fetch_xor(operand, SeqCst),
            Opcode::CompareSwap => word
                .compare_exchange(operand, $this.replacement as $integer, SeqCst, SeqCst)
                .unwrap_or_else(|found| found),
        }
    }};
}

impl Atomic {
    #[inline]
    pub(crate) fn from_wire(
        operation: u8,
        width: u8,
        operand: u64,
        replacement: u64,
    ) -> Option<Atomic> {
        let opcode = Opcode::from_number(operation.into())?;
        if width != 4 && width != 8 {
            return None;
        }
        Some(Atomic { opcode, wide: width == 8, operand, replacement })
    }

    #[inline]
    pub fn width(&self) -> usize {
        if self.wide { 8 } else { 4 }
    }

    #[inline(always)]
    fn frame<P: Platform>(self, endpoint: &Endpoint<P>, receive: u64, target: Target) -> Header {
        Header::Atomic {
            channel: endpoint.use_remote_channel(),
            receive,
            target,
            operation: self.opcode as u8,
            width: self.width() as u8,
            operand: self.operand,
            replacement: self.replacement,
        }
    }

    /// Returns the value that the word had.
    ///
    /// # Safety
    /// `word` is writable for the atomic's width.
    #[inline(always)]
    pub(super) unsafe fn apply(self, word: *mut u8) -> Result<u64> {
        match self.wide {
            _ if word.addr() & (self.width() - 1) != 0 => Err(Status::INVALID_PARAM),
            false => Ok(apply_as!(AtomicU32, u32, self, word).into()),
            #[cfg(target_has_atomic = "64")]
            true => Ok(apply_as!(AtomicU64, u64, self, word)),
            // Such a machine has one thread in the library, and all accesses go through it.
            #[cfg(not(target_has_atomic = "64"))]
            // SAFETY: the word is writable for 8 bytes, and the first arm has checked alignment.
            true => unsafe {
                let old = word.cast::<u64>().read_volatile();
                word.cast::<u64>().write_volatile(self.applied_to(old));
                Ok(old)
            },
        }
    }

    /// What a word of 8 bytes holds afterwards.
    pub(crate) fn applied_to(self, old: u64) -> u64 {
        match self.opcode {
            Opcode::Add => old.wrapping_add(self.operand),
            Opcode::Swap => self.operand,
            Opcode::CompareSwap if old == self.operand => self.replacement,
            Opcode::CompareSwap => old,
            Opcode::And => old & self.operand,
            Opcode::Or => old | self.operand,
            Opcode::Xor => old ^ self.operand,
        }
    }
}

#[inline]
fn store_result<P: Platform>(reply: &Buffer, value: u64) -> Result {
    let is_stored = match reply.length() {
        0 => true,
        4 => reply.host_store::<P>(0, (value as u32).to_ne_bytes()[..].into()),
        _ => reply.host_store::<P>(0, value.to_ne_bytes()[..].into()),
    };
    if is_stored { Ok(()) } else { Err(Status::MESSAGE_TRUNCATED) }
}

/// The fast path of `start`, for mapped memory and no pending fence. Returns the old value.
#[inline(always)]
pub fn try_apply<P: Platform>(
    endpoint: &Endpoint<P>,
    atomic: Atomic,
    address: u64,
    key: &RemoteKey,
) -> Option<u64> {
    let word = key.fast_pointer(endpoint, address, atomic.width(), Rights::all())?;
    // SAFETY: `fast_pointer` has found the word inside the mapped region.
    unsafe { atomic.apply(word) }.ok()
}

/// `reply` is empty, or contiguous and as wide as the atomic; then it gets the old value.
#[inline(always)]
pub fn start<P: Platform>(
    endpoint: Ref<Endpoint<P>>,
    atomic: Atomic,
    address: u64,
    key: &RemoteKey,
    reply: Buffer,
    options: &Options,
) -> Started {
    let stack = endpoint.stack();
    if address & (atomic.width() as u64 - 1) != 0 {
        log!(
            stack,
            Error,
            "refused an atomic at {address:#x}: align it to its {} bytes",
            atomic.width()
        );
        return Started::refused(Status::INVALID_PARAM);
    }
    let checked = key.check(&endpoint, address, atomic.width(), Rights::all());
    let (target, place) = match stack.reserve_finished(options).and(checked) {
        Ok(checked) => checked,
        Err(status) => return Started::refused(status),
    };
    let flags = rma::ordering(&endpoint);
    if flags.is_empty()
        && let Some(word) = place
    {
        // SAFETY: `check` found the word inside the mapped region.
        let result = unsafe { atomic.apply(word) }.and_then(|old| store_result::<P>(&reply, old));
        return stack.finished(result, options);
    }
    let operation = if P::RDMA && key.packed.nic_atomics && atomic.wide {
        Operation::RdmaQueued(key.packed.transport_key, target, Purpose::Atomic(atomic))
    } else {
        Operation::Atomic(target, atomic)
    };
    if let Operation::Atomic(..) = operation
        && flags.is_empty()
        && reply.length() > 0
        && let Some(handle) = rma::try_send_read(
            endpoint,
            reply,
            options,
            #[inline(always)]
            |receive| atomic.frame(&endpoint, receive, target),
        )
    {
        return Started::Pending(handle);
    }
    if reply.length() > 0 || options.immediacy == Immediacy::Never {
        return tx::submit(endpoint, operation, reply, flags, options);
    }
    // The operand was copied, and some callers neither wait for such a request nor free it.
    match tx::submit(endpoint, operation, reply, flags, &Options::DETACHED) {
        Started::Pending(_) => Started::DONE,
        finished => finished,
    }
}

pub(crate) fn step<P: Platform>(
    peer: Ref<Peer<P>>,
    request: Ref<Request<P>>,
    target: Target,
    atomic: Atomic,
) -> Step {
    let Some(endpoint) = rma::endpoint_of(&request) else { return Step::Sent };
    let frame = |receive| atomic.frame(&endpoint, receive, target);
    if let Some(step) = rma::before_sending(&peer, &request, None) {
        step
    } else if request.capacity() > 0 {
        rma::send_read(peer, request, Operation::Fetching, frame)
    } else if peer.session.send(frame(0), &[]) {
        endpoint.rma.unflushed.set(true);
        Step::Ended(Status::OK)
    } else {
        Step::Blocked
    }
}

#[inline]
pub(crate) fn awaits_value<P: Platform>(request: &Request<P>) -> bool {
    matches!(request.operation.get(), Operation::Fetching)
        && request.buffer.get().host_start().is_some()
}

#[inline]
pub(crate) fn finish<P: Platform>(request: Ref<Request<P>>, value: u64) {
    let status = store_result::<P>(&request.buffer.get(), value).into();
    request.home().complete(request, status);
}

pub(crate) fn on_fetched<P: Platform>(peer: Ref<Peer<P>>, id: u64, value: u64) -> Handled {
    match peer.find_request(id) {
        Some(request) if awaits_value(&request) => finish(request, value),
        Some(_) => return Handled::Invalid,
        None => {}
    }
    Handled::Done
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each opcode with the operand 0b1010 and the replacement 7, on a word of 0b1100.
    const RESULTS: [u64; 6] = [22, 0b1010, 0b1100, 0b1000, 0b1110, 0b0110];

    #[test]
    fn the_cpu_and_the_emulation_give_the_same_results() {
        let cases = (0..).zip(RESULTS).map(|(number, new)| (number, 0b1100, new));
        for (number, old, new) in cases.chain([(2, 0b1010, 7), (0, u64::MAX, 9)]) {
            let atomic = Atomic::from_wire(number, 8, 0b1010, 7).unwrap();
            let mut word = old;
            // SAFETY: the word is a local of 8 bytes.
            assert_eq!(unsafe { atomic.apply((&raw mut word).cast()) }, Ok(old));
            assert_eq!([word, atomic.applied_to(old)], [new; 2], "{atomic:?}");
        }
    }

    #[test]
    fn a_narrow_atomic_keeps_to_its_aligned_word() {
        let (add, mut words) = (Atomic::from_wire(0, 4, 1, 0).unwrap(), [u32::MAX, 5]);
        let start = words.as_mut_ptr().cast::<u8>();
        // SAFETY: 4 bytes at either offset lie inside the array.
        let results = [0, 2].map(|offset| unsafe { add.apply(start.add(offset)) });
        assert_eq!(results, [Ok(u32::MAX.into()), Err(Status::INVALID_PARAM)]);
        assert_eq!(words, [0, 5]);
    }

    #[test]
    fn an_unknown_opcode_or_width_is_refused() {
        for (number, width) in [(6, 8), (0, 0), (0, 2), (0, 16)] {
            assert!(Atomic::from_wire(number, width, 0, 0).is_none());
        }
    }
}
