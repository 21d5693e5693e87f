//! A worker's address: who it is, the secret that admits a peer, and where it listens.

use heapless::Vec;

use super::envelope::{ENVELOPE, Flaw, open, seal};
use super::field::record;
use super::{Cursor, Field, Filler, MOST_PORTS, Port};

pub const MOST_INTERFACES: usize = 16;
pub const TRANSPORTS_TEXT: usize = 48;
pub const HOST_NAME_TEXT: usize = 32;
pub const LONGEST_ADDRESS: usize = FIXED
    + MOST_INTERFACES * Interface::SIZE
    + MOST_PORTS * Port::SIZE
    + HOST_NAME_TEXT
    + TRANSPORTS_TEXT;
const FIXED: usize = ENVELOPE + 5 * size_of::<u64>() + size_of::<u128>() + 4;

/// The worker id that stands for the other end of the wired link with this number.
pub const fn link_worker(number: usize) -> u64 {
    2 * (number as u64 + 1)
}

record! {
    /// A listening TCP socket.
    Interface {
        /// IPv4 addresses are mapped into IPv6.
        ip: u128,
        prefix_length: u8,
        port: u16,
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Address {
    pub worker: u64,
    pub secret: u128,
    pub context: u64,
    /// Equal for workers that share a kernel and a network namespace.
    pub host: u64,
    pub user: u64,
    pub process: u64,
    pub shared_memory: bool,
    pub interfaces: Vec<Interface, MOST_INTERFACES>,
    pub ports: Vec<Port, MOST_PORTS>,
    /// Without the domain, and only for messages.
    pub host_name: Vec<u8, HOST_NAME_TEXT>,
    /// The worker's choice of transports, for the message when there is none in common.
    pub transports: Vec<u8, TRANSPORTS_TEXT>,
}

impl Address {
    pub const MAGIC: [u8; 3] = *b"FLa";

    pub fn pack(&self) -> Vec<u8, LONGEST_ADDRESS> {
        let length = FIXED
            + self.interfaces.len() * Interface::SIZE
            + self.ports.len() * Port::SIZE
            + self.host_name.len()
            + self.transports.len();
        let mut packed: Vec<u8, LONGEST_ADDRESS> = core::iter::repeat_n(0, length).collect();
        let mut to = Filler(&mut packed[ENVELOPE..]);
        to.put(self.worker);
        to.put(self.secret);
        to.put(self.context);
        to.put(self.host);
        to.put(self.user);
        to.put(self.process);
        to.put(self.shared_memory);
        to.put(self.interfaces.len() as u8);
        for &interface in &self.interfaces {
            to.put(interface);
        }
        to.put(self.ports.len() as u8);
        for &port in &self.ports {
            to.put(port);
        }
        to.put(self.host_name.len() as u8);
        to.bytes(&self.host_name);
        to.bytes(&self.transports);
        seal(Self::MAGIC, &mut packed);
        packed
    }

    pub fn unpack(packed: &[u8]) -> Result<Address, Flaw> {
        Self::read(open(Self::MAGIC, packed)?).ok_or(Flaw::Damaged)
    }

    fn read(mut from: Cursor<'_>) -> Option<Address> {
        let mut address = Address {
            worker: from.take()?,
            secret: from.take()?,
            context: from.take()?,
            host: from.take()?,
            user: from.take()?,
            process: from.take()?,
            shared_memory: from.take()?,
            ..Address::default()
        };
        for _ in 0..from.take::<u8>()? {
            address.interfaces.push(from.take()?).ok()?;
        }
        for _ in 0..from.take::<u8>()? {
            address.ports.push(from.take()?).ok()?;
        }
        for _ in 0..from.take::<u8>()? {
            address.host_name.push(from.take()?).ok()?;
        }
        address.transports = Vec::from_slice(from.0).ok()?;
        Some(address)
    }
}

/// An address with only the worker id, which is all that a wired link needs. Any address parses as
/// one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShortAddress {
    pub worker: u64,
}

impl ShortAddress {
    pub const LENGTH: usize = FIXED;

    pub fn pack(self) -> [u8; FIXED] {
        let mut packed = [0; FIXED];
        Filler(&mut packed[ENVELOPE..]).put(self.worker);
        seal(Address::MAGIC, &mut packed);
        packed
    }

    pub fn unpack(packed: &[u8]) -> Result<ShortAddress, Flaw> {
        Ok(ShortAddress { worker: open(Address::MAGIC, packed)?.take().ok_or(Flaw::Damaged)? })
    }
}
