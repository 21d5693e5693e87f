//! The wireup QP: a UD queue pair that carries the handshakes of a worker on one port.
//!
//! Only the service thread uses it. Datagrams may be lost, so the dialling side repeats its
//! `Hello`.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io;
use std::os::fd::RawFd;
use std::sync::{Arc, Mutex, MutexGuard};

use ferrolane_core::wire::LONGEST_DATAGRAM;

use super::ibv::abi::IBV_WC_SUCCESS;
use super::ibv::{
    CompletionQueue, Destination, Device, Home, Pinned, QueuePair, ReceiveQueue, Send,
};
use crate::log;
use crate::os::locked;

/// Every received datagram starts with room for a routing header.
const ROUTING_HEADER: usize = 40;
const SIZE: usize = 1024;
const _: () = assert!(ROUTING_HEADER + LONGEST_DATAGRAM <= SIZE);
const RECEIVES: usize = 96;
const SENDS: usize = 32;
/// The id of every send. Receives have their buffer's address.
const SENT: u64 = 1;

#[derive(Default)]
struct Outgoing {
    count: usize,
    /// Where the sends in flight go, the oldest first.
    destinations: VecDeque<Destination>,
}

pub struct WireupQp {
    pair: QueuePair,
    completions: Arc<CompletionQueue>,
    receives: Arc<ReceiveQueue>,
    outgoing: Mutex<Outgoing>,
    memory: Pinned,
    home: Home,
}

impl WireupQp {
    pub fn open(device: &Arc<Device>, home: Home) -> io::Result<WireupQp> {
        let completions = Arc::new(CompletionQueue::new(device, RECEIVES + SENDS)?);
        let receives = Arc::new(ReceiveQueue::new(device, RECEIVES)?);
        let memory = Pinned::new(device, (RECEIVES + SENDS) * SIZE)?;
        let pair = QueuePair::unreliable(device, (&completions, &receives), SENDS)?;
        pair.restart(home)?;
        let wireup =
            WireupQp { pair, completions, receives, outgoing: Mutex::default(), memory, home };
        for index in 0..RECEIVES {
            wireup.post_receive(index * SIZE)?;
        }
        Ok(wireup)
    }

    pub fn number(&self) -> u32 {
        self.pair.number
    }

    pub fn fd(&self) -> RawFd {
        self.completions.fd()
    }

    fn post_receive(&self, offset: usize) -> io::Result<()> {
        let buffer = (self.memory.at(offset), self.memory.registration.local_key);
        // SAFETY: the buffer is that long, and is read only after its completion.
        unsafe { self.receives.post([buffer].into_iter(), SIZE) }
    }

    fn outgoing(&self) -> MutexGuard<'_, Outgoing> {
        locked(&self.outgoing)
    }

    pub fn send(&self, destination: Destination, datagram: &[u8]) -> io::Result<()> {
        let mut outgoing = self.outgoing();
        if outgoing.destinations.len() == SENDS {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let buffer = self.memory.at((RECEIVES + outgoing.count % SENDS) * SIZE).as_ptr();
        let (length, key) = (datagram.len().min(SIZE), self.memory.registration.local_key);
        // SAFETY: sends complete in order, so this buffer is free, and stays until its completion.
        unsafe {
            buffer.copy_from_nonoverlapping(datagram.as_ptr(), length);
            let send = Send::datagram(&destination).bytes(buffer, length, Some(key));
            self.pair.post(&mut [send.named(SENT, true)])
        }?;
        outgoing.count += 1;
        outgoing.destinations.push_back(destination);
        Ok(())
    }

    /// Returns the datagrams that have arrived, and arms the descriptor for the next.
    pub fn collect(&self) -> Vec<Vec<u8>> {
        self.completions.silence();
        self.completions.arm();
        let mut datagrams = Vec::new();
        if !self.drain(&mut datagrams) {
            // A datagram that is too long, or has no route, stops the pair for all peers. A reset
            // may discard completions, so those are taken first.
            self.pair.shut();
            self.drain(&mut datagrams);
            let restarted = self.pair.restart(self.home);
            log!(Diag, "restarted the queue pair for calls after a bad datagram: {restarted:?}");
            self.drain(&mut datagrams);
            self.outgoing().destinations.clear();
        }
        datagrams
    }

    /// Returns false if a request has failed.
    fn drain(&self, datagrams: &mut Vec<Vec<u8>>) -> bool {
        let mut is_ok = true;
        while self.completions.poll(|done| {
            is_ok &= done.status == IBV_WC_SUCCESS;
            if done.id == SENT {
                return drop(self.outgoing().destinations.pop_front());
            }
            let offset = done.id as usize - self.memory.at(0).addr().get();
            // SAFETY: the receive has completed, and the NIC wrote that many bytes.
            let bytes =
                unsafe { std::slice::from_raw_parts(self.memory.at(offset).as_ptr(), done.length) };
            datagrams.extend(bytes.get(ROUTING_HEADER..).map(<[u8]>::to_vec));
            // It fails only with the whole device.
            _ = self.post_receive(offset);
        }) {}
        is_ok
    }
}
