//! The data path of TCP.
//!
//! The first frame after a progress call leaves at once. Short frames behind it are corked in the
//! kernel, so that a burst shares packets, until the next progress call or the service thread's timer.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io;
use std::net::Shutdown;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use ferrolane_core::link::DirectIo;
use ferrolane_core::link::{Caps, Link, RxEvent};
use ferrolane_core::wire::Header;
use ferrolane_core::{Result, Status};

use super::connection::Connection;
use super::inbound::Inbound;
use super::linger::ClosingSocket;
use super::outbound::Outbound;
use super::progress::Sockets;
use super::{MAX_BULK_FRAG, MAX_FRAG};
use crate::log;
use crate::os::events::{READABLE, WRITABLE};
use crate::os::socket;
use crate::transport::{COMMON_FRAGMENT, LaneInfo, NewLane, TransportLink, WorkerShared, describe};

/// Shorter payloads are copied behind their header, which is cheaper than a list of parts.
const GATHER_FROM: usize = 2048;
/// Longer frames fill packets by themselves.
const CORK_BELOW: usize = 16 << 10;

pub struct TcpLink {
    inbound: Inbound,
    outbound: Outbound,
    connection: Arc<Connection>,
    sockets: Rc<Sockets>,
    id: u64,
    last_send_round: Cell<u64>,
    /// Whether the link is in `Sockets::needs_flush`.
    needs_flush: Cell<bool>,
    /// The round in which the socket last had no room.
    refused_in: Cell<u64>,
    /// The events for which the socket is in the epoll set.
    interest: Cell<u32>,
    end: Cell<Option<Status>>,
    /// Whether the peer had all data when the worker began to close.
    was_drained: Cell<bool>,
    caps: Caps,
}

impl TcpLink {
    pub fn new(
        connection: Arc<Connection>,
        sockets: Rc<Sockets>,
        worker: &WorkerShared,
        lane: &NewLane,
    ) -> io::Result<TcpLink> {
        // Under failover, frames may have to be replayed on an RDMA lane, whose buffers are shorter.
        let has_rdma = !worker.address.ports.is_empty() && !lane.remote.ports.is_empty();
        let caps = Caps {
            rank: 3,
            is_local: false,
            max_frag: if lane.ids.failover && has_rdma { COMMON_FRAGMENT } else { MAX_FRAG },
            max_bulk_frag: MAX_BULK_FRAG,
            rndv_thresh: worker.config.rndv_thresh_remote.unwrap_or(512 << 10),
            tag_rndv_thresh: usize::MAX,
            zcopy_thresh: usize::MAX,
            spin_limit: 2,
            max_reads: Caps::MAX_READS,
            can_pin: true,
        };
        let (inbound, outbound) = (Inbound::new()?, Outbound::new()?);
        sockets.epoll.add(connection.fd(), READABLE, lane.id)?;
        sockets.set_member(lane.id, true);
        let (last_send_round, needs_flush, refused_in, end) = Default::default();
        Ok(TcpLink {
            inbound,
            outbound,
            connection,
            sockets,
            id: lane.id,
            caps,
            last_send_round,
            needs_flush,
            refused_in,
            interest: Cell::new(READABLE),
            end,
            was_drained: Cell::new(false),
        })
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn note_readable(&self) {
        self.inbound.readable.set(true);
    }

    /// Whether a frame of this length is corked.
    #[inline]
    fn joins_burst(&self, length: usize) -> bool {
        let round = self.sockets.round();
        self.last_send_round.replace(round) == round && length < CORK_BELOW
    }

    #[inline]
    fn after_send(&self, corked: bool) {
        if self.connection.note_send(corked) {
            self.sockets.start_timer(self.id);
        }
        if corked || self.outbound.holds_bytes() {
            self.request_flush();
        }
    }

    fn request_flush(&self) {
        if !self.needs_flush.replace(true) {
            self.sockets.request_flush(self.id);
        }
    }

    /// Uncorks and sends what is buffered. Returns whether the link can leave
    /// `Sockets::needs_flush`.
    pub fn end_burst(&self) -> bool {
        self.connection.uncork();
        let is_done = self.flush() && self.interest.get() == READABLE;
        self.needs_flush.set(!is_done);
        is_done
    }

    /// Restores the epoll events that were changed for a sleep. Returns whether any were.
    pub fn disarm(&self) -> bool {
        self.interest.get() != READABLE && self.watch(READABLE)
    }

    fn watch(&self, events: u32) -> bool {
        self.interest.replace(events) == events
            || self.sockets.epoll.modify(self.connection.fd(), events, self.id).is_ok()
    }

    fn note_room(&self, has_room: bool) -> bool {
        if !has_room {
            self.refused_in.set(self.sockets.round());
        }
        has_room
    }

    #[inline]
    fn is_paused(&self) -> bool {
        self.connection.is_paused.load(Relaxed)
    }

    /// Sends a void frame when the path is back. The peer may have missed that our window has
    /// opened, and it probes a closed window only rarely.
    pub fn announce_window(&self) {
        if !self.is_paused() && self.end.get().is_none() {
            self.outbound.send_void(self.connection.fd());
            self.request_flush();
        }
    }

    fn is_given_up(&self) -> bool {
        self.connection.timed_out.load(SeqCst) || self.end.get().is_some()
    }

    #[cold]
    fn note_end(&self, error: &io::Error) -> Status {
        let peer = describe(&self.connection.peer);
        // The kernel reports a socket's error once, and a send may have got it.
        let is_eof = error.kind() == io::ErrorKind::UnexpectedEof;
        let earlier = if is_eof { self.outbound.error() } else { None };
        let error = earlier.as_ref().unwrap_or(error);
        let status = match error.kind() {
            _ if self.connection.timed_out.load(SeqCst) => Status::ENDPOINT_TIMEOUT,
            _ if socket::is_hang_up(error) => Status::CONNECTION_RESET,
            io::ErrorKind::InvalidData => {
                log!(
                    Error,
                    "closed the connection to {peer}: {error}; run both sides on the same release"
                );
                Status::IO_ERROR
            }
            _ => Status::ENDPOINT_TIMEOUT,
        };
        log!(Debug, "the connection to {peer} has ended: {error}");
        self.end.set(Some(status));
        status
    }
}

// SAFETY: room and frames lie in the link's own mappings, behind a prefix of 4 bytes.
unsafe impl Link for TcpLink {
    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        if self.is_paused() {
            return None;
        }
        let room = self.outbound.reserve(self.connection.fd(), length);
        self.note_room(room.is_some());
        room
    }

    fn commit(&self, length: usize) {
        let corked = self.joins_burst(length);
        self.outbound.commit(self.connection.fd(), length, corked);
        self.after_send(corked);
    }

    fn send(&self, header: Header, payload: &[u8]) -> bool {
        let length = header.size() + payload.len();
        if payload.len() >= GATHER_FROM && !self.is_paused() {
            let corked = self.joins_burst(length);
            let sent = self.outbound.send(self.connection.fd(), header, payload, corked);
            if sent {
                self.after_send(corked);
            } else if self.outbound.holds_bytes() {
                self.request_flush();
            }
            return self.note_room(sent);
        }
        let Some(room) = self.reserve(length) else { return false };
        // SAFETY: `reserve` returned `length` writable bytes, which are filled before the next
        // call.
        let frame = unsafe { std::slice::from_raw_parts_mut(room.as_ptr(), length) };
        header.write(frame);
        frame[header.size()..].copy_from_slice(payload);
        self.commit(length);
        true
    }

    fn flush(&self) -> bool {
        if self.is_paused() {
            return !self.outbound.holds_bytes();
        }
        self.note_room(self.outbound.push(self.connection.fd(), false) || self.outbound.is_broken())
    }

    fn is_delivered(&self) -> bool {
        self.connection.uncork();
        self.flush() && !self.outbound.holds_bytes() && self.connection.undelivered() == 0
    }

    fn receive(&self) -> RxEvent {
        if let Some(status) = self.end.get() {
            return RxEvent::End(status);
        }
        match self.inbound.next(self.connection.fd()) {
            Ok(Some(frame)) => RxEvent::Frame(frame),
            Ok(None) => RxEvent::Nothing,
            Err(error) => RxEvent::End(self.note_end(&error)),
        }
    }

    fn release(&self) {
        self.inbound.release();
    }

    fn release_except(&self, pinned: NonNull<[u8]>) {
        self.inbound.release_except(pinned);
    }

    fn has_ended(&self) -> bool {
        self.end.get().is_some() || socket::is_hung_up(self.connection.fd())
    }

    /// The socket is always in the worker's epoll set, which wakes the lane.
    fn arm_rx(&self) -> bool {
        !self.inbound.has_frame() && self.end.get().is_none()
    }

    /// Bytes that cannot be handled yet must not end a sleep. The next progress call undoes this.
    fn disarm_rx(&self) {
        self.request_flush();
        self.watch(self.interest.get() & !READABLE);
    }

    /// Waits for the socket only if it is full. Otherwise the sender waits for a frame from the
    /// peer.
    fn arm_tx(&self) -> bool {
        self.request_flush();
        // The service thread wakes the worker when the path is back.
        if self.is_paused() {
            return self.watch(self.interest.get() & !WRITABLE);
        }
        let is_full = self.outbound.holds_bytes() || self.refused_in.get() == self.sockets.round();
        self.outbound.is_broken() || !is_full || self.watch(self.interest.get() | WRITABLE)
    }

    fn direct_io(&self) -> Option<&impl DirectIo> {
        Some(self)
    }
}

impl DirectIo for TcpLink {
    fn take_read_fault(&self) -> bool {
        self.outbound.read_fault.take()
    }

    unsafe fn receive_rest(&self, into: Option<NonNull<u8>>, length: usize) -> Result<usize> {
        if !self.inbound.readable.get() {
            return Ok(0);
        }
        // SAFETY: the caller gives room for `length` bytes, which the partial frame still lacks.
        match unsafe { self.inbound.receive_rest(self.connection.fd(), into, length) } {
            Ok(count) => count.ok_or(Status::CANCELED),
            Err(error) if into.is_some() && error.raw_os_error() == Some(libc::EFAULT) => {
                Err(Status::INVALID_ADDR)
            }
            Err(error) => Err(self.note_end(&error)),
        }
    }
}

impl TransportLink for TcpLink {
    fn info(&self) -> Vec<LaneInfo> {
        vec![super::paths::lane_info(self.connection.interface.as_deref())]
    }

    /// Returns the bytes that the peer has yet to take.
    fn drain(&self) -> Option<usize> {
        if self.is_given_up() {
            return None;
        }
        self.was_drained.set(self.is_delivered());
        if self.was_drained.get() || !self.connection.drop_input() {
            return None;
        }
        let bytes = self.outbound.rest().len() + self.connection.undelivered();
        (bytes > 0).then_some(bytes)
    }
}

impl Drop for TcpLink {
    fn drop(&mut self) {
        let (connection, sockets) = (&self.connection, &self.sockets);
        sockets.epoll.remove(connection.fd());
        sockets.set_member(self.id, false);
        connection.uncork();
        if sockets.is_closing() && self.end.get().is_none() {
            let (rest, was_drained) = (self.outbound.rest(), self.was_drained.get());
            return sockets.keep(ClosingSocket::new(connection.clone(), rest, was_drained));
        }
        if connection.timed_out.load(SeqCst) || connection.is_silent.load(SeqCst) {
            // Old frames need not be retransmitted when the path is back.
            connection.discard_output();
        } else if self.end.get().is_none() && connection.undelivered() > 0 {
            sockets.keep(ClosingSocket::new(connection.clone(), &[], false));
        }
        socket::shut_down(connection.fd(), Shutdown::Write);
    }
}
