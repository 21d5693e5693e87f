//! A board's fixed links. Each is a port, which becomes a lane whenever its other end is there.
//!
//! Ports are trait objects, so a kind that a firmware never adds is not in its image.
#![allow(unsafe_code)]

use core::alloc::Layout;
use core::cell::Cell;
use core::ptr::NonNull;

use super::{Bare, Board, MAX_AM_HEADER};
use crate::base::{Ref, Source};
use crate::link::{Caps, Link, RxEvent, send_by_copy};
use crate::peer::{Origin, PeerTable, attach, lanes};
use crate::proto::message::Messages;
use crate::stream::SMALLEST_BLOCK;
use crate::wire::{Header, link_worker};
use crate::{Lane, LaneId, Millis, Platform, Result, Status, Worker, log};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PortState {
    Waiting,
    /// This lasts until the next `open`. `receive` reports that the other end has gone.
    Connected {
        worker: u64,
        longest_frame: usize,
    },
    /// The other end is there, but has another wire version or other sizes.
    Refused(Status),
}

/// One end of a fixed medium, on which connections follow each other. While it is connected, it is
/// used as a [`Link`] is.
///
/// # Safety
/// As for `Link`.
pub unsafe trait Port {
    /// Forgets any connection, and starts to look for the other end.
    fn open(&self, worker: u64, random: u32);

    /// Tells the other end that the worker is being destroyed.
    fn close(&self);

    /// Called in every progress call, connected or not.
    fn poll(&self, now: Millis) -> PortState;

    /// When `poll` is due even if nothing arrives.
    fn deadline(&self) -> Option<Millis> {
        None
    }

    /// The worker at the other end, if that is known ahead of a connection.
    fn other_worker(&self) -> Option<u64> {
        None
    }

    fn reserve(&self, length: usize) -> Option<NonNull<u8>>;
    fn commit(&self, length: usize);
    fn receive(&self) -> RxEvent;
    fn release(&self);
    fn arm_rx(&self) -> bool;
    fn arm_tx(&self) -> bool;

    fn flush(&self) -> bool {
        true
    }

    fn is_delivered(&self) -> bool {
        true
    }
}

type AnyEntry<B> = PortEntry<B, dyn Port>;

/// A port, and what its worker knows of it.
pub(super) struct PortEntry<B: Board, P: ?Sized> {
    older: Option<NonNull<AnyEntry<B>>>,
    /// The id that stands for whoever is at the other end.
    id: u64,
    is_open: Cell<bool>,
    lane: Cell<Option<Ref<Lane<Bare<B>>>>>,
    other_worker: Cell<Option<u64>>,
    port: P,
}

pub(super) struct PortTable<B: Board> {
    newest: Cell<Option<NonNull<AnyEntry<B>>>>,
    most: usize,
    source: &'static dyn Source,
}

impl<B: Board> PortTable<B> {
    pub fn new(most: usize, source: &'static dyn Source) -> Self {
        PortTable { newest: Cell::new(None), most, source }
    }

    fn iter(&self) -> impl Iterator<Item = &AnyEntry<B>> {
        // SAFETY: ports live until `drop`.
        let read = |at: Option<NonNull<AnyEntry<B>>>| at.map(|entry| unsafe { entry.as_ref() });
        core::iter::successors(read(self.newest.get()), move |entry| read(entry.older))
    }

    /// The id of the link that leads to a worker, or that the id stands for.
    pub fn leading_to(&self, worker: u64) -> Option<u64> {
        let leads = |entry: &&AnyEntry<B>| {
            entry.id == worker
                || entry.port.other_worker().or(entry.other_worker.get()) == Some(worker)
        };
        self.iter().find(leads).map(|entry| entry.id)
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.iter().filter_map(|entry| entry.port.deadline()).min()
    }

    /// Returns how many ports were opened or connected. None of the caller's code runs.
    pub fn poll(&self, worker: &Worker<Bare<B>>, now: Millis) -> u32 {
        self.iter().map(|entry| u32::from(entry.poll(worker, now))).sum()
    }
}

impl<B: Board> Drop for PortTable<B> {
    fn drop(&mut self) {
        while let Some(entry) = self.newest.get() {
            // SAFETY: `add_port` made it in a chunk of its layout, and its lane has gone.
            unsafe {
                let layout = Layout::for_value(entry.as_ref());
                self.newest.set(entry.as_ref().older);
                entry.as_ref().port.close();
                entry.drop_in_place();
                self.source.give(entry.cast(), layout);
            }
        }
    }
}

impl<B: Board> AnyEntry<B> {
    fn open(&self, worker: &Worker<Bare<B>>) {
        self.is_open.set(true);
        self.port.open(worker.settings.id, worker.platform.board.random());
    }

    fn poll(&self, worker: &Worker<Bare<B>>, now: Millis) -> bool {
        let was_closed = !self.is_open.get();
        if was_closed {
            self.open(worker);
        }
        match (self.port.poll(now), self.lane.get()) {
            (_, Some(lane)) => worker.wake(lane),
            (PortState::Waiting, None) => {}
            (PortState::Connected { worker: other, longest_frame }, None) => {
                self.other_worker.set(Some(other));
                return self.connect(worker, longest_frame);
            }
            (PortState::Refused(status), None) => {
                if let Some(peer) = worker.peers.find(self.id) {
                    log!(
                        worker,
                        Error,
                        "the two ends of link {} do not fit together; \
                         give them the same release and the same sizes",
                        self.id / 2 - 1
                    );
                    lanes::drain(peer, status);
                }
            }
        }
        was_closed
    }

    fn connect(&self, worker: &Worker<Bare<B>>, longest_frame: usize) -> bool {
        // While failed peers take up the pool, the connection waits for their endpoints to close.
        if PeerTable::find_or_add(worker, self.id, &()).is_err() {
            return false;
        }
        let link = Connection { entry: self.into(), caps: Caps::wired(longest_frame) };
        let lane = attach(worker, self.id, Origin::Wired(&()), LaneId { token: 1, path: 0 }, link);
        self.lane.set(lane.ok());
        true
    }
}

/// Gives a worker one more link, and returns the id that stands for whoever is at its other end.
pub fn add_port<B: Board, P: Port + 'static>(
    worker: &Worker<Bare<B>>,
    port: P,
    longest_frame: usize,
) -> Result<u64> {
    let ports = &worker.platform.ports;
    let number = ports.iter().count();
    if number == ports.most {
        log!(worker, Error, "the worker has {number} links already; raise the limit `links`");
        return Err(Status::EXCEEDS_LIMIT);
    }
    let rooms = [MAX_AM_HEADER, longest_frame.max(SMALLEST_BLOCK)];
    if !Messages::<Bare<B>>::could_hold(rooms, &worker.settings) {
        log!(
            worker,
            Error,
            "a frame of {longest_frame} bytes could never be kept; raise the limit `message_bytes`"
        );
        return Err(Status::BUFFER_TOO_SMALL);
    }
    let chunk = ports.source.take(Layout::new::<PortEntry<B, P>>()).ok_or(Status::NO_MEMORY)?;
    let (place, id) = (chunk.cast::<PortEntry<B, P>>(), link_worker(number));
    // SAFETY: the chunk has the layout of this entry.
    let entry: &AnyEntry<B> = unsafe {
        place.write(PortEntry {
            older: ports.newest.replace(Some(place)),
            id,
            is_open: Cell::new(false),
            lane: Cell::new(None),
            other_worker: Cell::new(None),
            port,
        });
        place.as_ref()
    };
    entry.open(worker);
    Ok(id)
}

/// A port's present connection. When it is dropped, the port looks for the next.
pub struct Connection<B: Board> {
    entry: NonNull<AnyEntry<B>>,
    caps: Caps,
}

impl<B: Board> Connection<B> {
    fn entry(&self) -> &AnyEntry<B> {
        // SAFETY: a worker drops its links before its platform.
        unsafe { self.entry.as_ref() }
    }
}

impl<B: Board> Drop for Connection<B> {
    fn drop(&mut self) {
        self.entry().lane.set(None);
        self.entry().is_open.set(false);
    }
}

// SAFETY: room and frames are the port's, and `Port` has the contract of `Link`.
unsafe impl<B: Board> Link for Connection<B> {
    fn caps(&self) -> &Caps {
        &self.caps
    }

    #[inline(never)]
    fn send(&self, header: Header, payload: &[u8]) -> bool {
        send_by_copy(self, header, payload)
    }

    fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        self.entry().port.reserve(length)
    }

    fn commit(&self, length: usize) {
        let entry = self.entry();
        entry.port.commit(length);
        // A task that is asleep knows nothing of the deadline that this may have set.
        if let (Some(_), Some(lane)) = (entry.port.deadline(), entry.lane.get()) {
            lane.peer.stack.platform.wake_worker();
        }
    }

    fn receive(&self) -> RxEvent {
        self.entry().port.receive()
    }

    fn release(&self) {
        self.entry().port.release()
    }

    fn arm_rx(&self) -> bool {
        self.entry().port.arm_rx()
    }

    fn arm_tx(&self) -> bool {
        self.entry().port.arm_tx()
    }

    fn flush(&self) -> bool {
        self.entry().port.flush()
    }

    fn is_delivered(&self) -> bool {
        self.entry().port.is_delivered()
    }
}
