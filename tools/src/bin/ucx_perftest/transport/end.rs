//! One end of a bare link: its memory, and its answers to the frames that arrive.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use anyhow::{Context, Result, bail, ensure};
use ferrolane::internal::config::Config;
use ferrolane::internal::{Host, Key, Placement, Region};
use ferrolane_core::link::{Link as _, RxEvent};
use ferrolane_core::regions::Rights;
use ferrolane_core::wire::{Address, Header, PackedKey};
use ferrolane_core::{EventSource, Platform, Status};
use ferrolane_tools::native::{Explain, Node};

use crate::catalog::{Operation, Test};
use crate::control::PeerInfo;
use crate::payload;
use crate::spec::Spec;

type Link = <Host as Platform>::Link;

pub struct End {
    pub key: Option<Key>,
    link: Option<NonNull<Link>>,
    /// The messages that have arrived.
    pub arrivals: u64,
    /// The answers to gets, atomics and flushes.
    pub answers: u64,
    /// How many of our messages the peer has counted.
    pub acknowledged: u64,
    /// An answer that waits for room. No frame is read until it has left.
    owed: Option<Header>,
    /// Where gets land.
    pub fetched: Vec<u8>,
    acknowledge_every: u64,
    length: usize,
    check: bool,
    test: Test,
    region: Region,
    node: Node,
}

/// Copies a put so that whoever sees its last byte sees all of it.
///
/// # Safety
/// `to` has room for the bytes, of which there is at least one.
#[inline(always)]
pub unsafe fn store(to: *mut u8, bytes: &[u8]) {
    let last = bytes.len() - 1;
    // SAFETY: `to` has room for the bytes, and `last` is the index of the last one.
    unsafe {
        to.copy_from_nonoverlapping(bytes.as_ptr(), last);
        AtomicU8::from_ptr(to.add(last)).store(bytes[last], Release);
    }
}

/// Applies the atomic operation with this number, and returns what it found.
///
/// # Safety
/// `word` is aligned, and has `width` bytes.
#[inline(always)]
pub unsafe fn apply(operation: Operation, word: *mut u8, width: usize, number: u64) -> u64 {
    macro_rules! on {
        ($atomic:ty, $integer:ty) => {{
            // SAFETY: `word` is aligned, and as wide as this atomic.
            let word = unsafe { <$atomic>::from_ptr(word.cast()) };
            let (old, new) = (number as $integer, number.wrapping_add(1) as $integer);
            match operation {
                Operation::Swap => word.swap(new, AcqRel),
                Operation::CompareSwap => {
                    word.compare_exchange(old, new, AcqRel, Acquire).unwrap_or_else(|found| found)
                }
                _ => word.fetch_add(1, AcqRel),
            }
        }};
    }
    if width == 4 { on!(AtomicU32, u32).into() } else { on!(AtomicU64, u64) }
}

impl End {
    pub fn new(config: Config, spec: &Spec, test: Test) -> Result<End> {
        let (node, length) = (Node::new(config)?, spec.length());
        let mut placement = Placement::default();
        placement.populate = !spec.lazy_mapping;
        let region =
            Region::allocate(&node.platform.context, length.max(8), placement, Rights::all());
        let region = region.or_cannot(&format!("allocate {length} bytes"))?;
        if test.operation == Operation::Get {
            // SAFETY: the region is that long, and no peer knows of it yet.
            payload::fill(
                unsafe { std::slice::from_raw_parts_mut(region.address(), length) },
                0,
                0,
            );
        }
        Ok(End {
            key: None,
            link: None,
            arrivals: 0,
            answers: 0,
            acknowledged: 0,
            owed: None,
            fetched: vec![0; length],
            acknowledge_every: if test.ping_pong { u64::MAX } else { spec.credits.div_ceil(2) },
            length,
            check: spec.check,
            test,
            region,
            node,
        })
    }

    pub fn peer_info(&self) -> PeerInfo {
        let (address, key) = (self.node.platform.address(false), self.region.key());
        PeerInfo { address: address.pack().to_vec(), key: key.pack().to_vec(), base: key.base }
    }

    pub fn progress(&self) {
        self.node.progress();
    }

    pub fn await_lane(&self, meanwhile: impl Fn()) {
        while self.node.lane_count() == 0 {
            self.progress();
            meanwhile();
            std::thread::yield_now();
        }
    }

    pub fn connect(&mut self, peer_info: &PeerInfo, meanwhile: impl FnMut()) -> Result<()> {
        let address =
            Address::unpack(&peer_info.address).ok().context("the peer's address is damaged")?;
        let key = PackedKey::unpack(&peer_info.key).ok().context("the peer's key is damaged")?;
        ensure!(key.length >= self.length.max(8) as u64, "the peer's memory is too small");
        let endpoint = self.node.connect(&address, meanwhile)?;
        self.key = Some(Key::open(&endpoint, key));
        let mut links = Vec::new();
        endpoint.for_each_link(|link| links.push(NonNull::from(link)));
        ensure!(
            links.len() == 1,
            "there are {} lanes to the peer; name one device with -d",
            links.len()
        );
        self.link = links.pop();
        Ok(())
    }

    #[inline(always)]
    pub fn link<'a>(&self) -> &'a Link {
        // SAFETY: only a progress call drops a link, and the test makes none.
        unsafe { self.link.expect("the end is connected").as_ref() }
    }

    pub fn memory(&self) -> &[u8] {
        // SAFETY: the region is that long, and it is read only while the peer waits for us.
        unsafe { std::slice::from_raw_parts(self.region.address(), self.length) }
    }

    /// Whether the one-sided operation with this number has landed here.
    #[inline(always)]
    pub fn has_seen(&self, number: u64) -> bool {
        let start = self.region.address();
        // SAFETY: the region is aligned, and has the test's length and at least a word.
        unsafe {
            match (self.test.operation, self.length) {
                (Operation::Am, _) => self.arrivals > number,
                (Operation::Put, length) => {
                    AtomicU8::from_ptr(start.add(length - 1)).load(Acquire)
                        == payload::marker(number)
                }
                (_, 4) => AtomicU32::from_ptr(start.cast()).load(Acquire) == (number + 1) as u32,
                _ => AtomicU64::from_ptr(start.cast()).load(Acquire) == number + 1,
            }
        }
    }

    /// Handles at most one frame.
    #[inline(always)]
    pub fn poll(&mut self) -> Result<()> {
        Host::poll(&self.node);
        let link = self.link();
        if !self.send_owed() {
            return Ok(());
        }
        match link.receive() {
            RxEvent::Nothing => Ok(()),
            RxEvent::End(status) => bail!("the link has ended: {status}"),
            RxEvent::Frame(frame) => {
                // SAFETY: the link lends the bytes until `release`.
                let parsed = Header::parse(unsafe { frame.bytes.as_ref() });
                let (header, bytes) = parsed.context("the peer sent a malformed frame")?;
                self.owed = self.handle(header, bytes)?;
                link.release();
                self.send_owed();
                Ok(())
            }
        }
    }

    #[inline(always)]
    fn send_owed(&mut self) -> bool {
        let Some(header) = self.owed else { return true };
        let bytes = if matches!(header, Header::Data { .. }) { self.memory() } else { &[] };
        self.owed = self.owed.filter(|_| !self.link().send(header, bytes));
        self.owed.is_none()
    }

    /// Returns the answer, if the frame wants one.
    #[inline(always)]
    fn handle(&mut self, header: Header, bytes: &[u8]) -> Result<Option<Header>> {
        if matches!(header, Header::Am { .. } | Header::Put { .. } | Header::Data { .. }) {
            ensure!(bytes.len() == self.length, "bad data: a frame has {} bytes", bytes.len());
        }
        match header {
            Header::Am { .. } => {
                if self.check {
                    payload::verify(bytes, self.arrivals, 0)?;
                }
                self.arrivals += 1;
                let is_due = self.arrivals.is_multiple_of(self.acknowledge_every);
                return Ok(is_due.then_some(Header::Ack { count: self.arrivals }));
            }
            // SAFETY: the region has the test's length.
            Header::Put { .. } if !bytes.is_empty() => unsafe {
                store(self.region.address(), bytes)
            },
            Header::Get { receive, .. } => return Ok(Some(Header::Data { receive })),
            Header::Atomic { receive, operand, .. } => {
                // SAFETY: the region is aligned, and has at least a word.
                let value = unsafe {
                    apply(self.test.operation, self.region.address(), self.length, operand)
                };
                return Ok((receive != 0).then_some(Header::Fetched { receive, value }));
            }
            Header::Flush { request } => {
                return Ok(Some(Header::Fin { request, status: Status::OK }));
            }
            Header::Ack { count } => self.acknowledged = count,
            Header::Data { .. } => {
                self.fetched.copy_from_slice(bytes);
                self.note_get()?;
            }
            Header::Fetched { value, .. } => self.note_fetch(value)?,
            Header::Fin { .. } => self.answers += 1,
            // What the two workers had left to say to each other.
            _ => {}
        }
        Ok(None)
    }

    #[inline(always)]
    pub fn note_get(&mut self) -> Result<()> {
        self.answers += 1;
        if self.check {
            payload::verify(&self.fetched, 0, 0)?;
            self.fetched.fill(0);
        }
        std::hint::black_box(&mut self.fetched);
        Ok(())
    }

    #[inline(always)]
    pub fn note_fetch(&mut self, value: u64) -> Result<()> {
        if self.check {
            payload::verify_count(
                &payload::word(value, self.length)[..self.length],
                self.arrivals,
            )?;
        }
        self.arrivals += 1;
        self.answers += 1;
        Ok(())
    }
}
