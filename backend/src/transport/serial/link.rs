//! The worker's side of a line: two rings, whose other ends the service thread has.
#![allow(unsafe_code)]

use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use ferrolane_core::Status;
use ferrolane_core::link::{Caps, Link, RxEvent};
use ferrolane_core::serial::{Bridge, LaneEnd, Rings};
use ferrolane_core::shm::ring::longest_frame;

use crate::config::SerialDevice;
use crate::os::memory::Mapping;
use crate::service::{Job, Service};
use crate::transport::linger::warn_of_loss;
use crate::transport::{LaneInfo, TransportLink};

const RING: usize = 32 << 10;
pub const LONGEST_FRAME: usize = longest_frame(RING);

/// One connection over a line, as the worker and the driver share it.
pub struct Connection {
    memory: Mapping,
    service: Service,
    driver: Job,
    /// The longest frame that suits both ends.
    longest_frame: usize,
    /// Whether the driver has been woken, and has not run yet.
    pub(super) is_woken: AtomicBool,
    /// The last count of `Bridge::delivered`, and the line's count of advances.
    pub(super) delivered: AtomicU32,
    pub(super) advances: AtomicU32,
    pub(super) end: OnceLock<Status>,
    pub(super) is_dropped: AtomicBool,
}

impl Connection {
    pub(super) fn new(
        service: Service,
        driver: Job,
        longest_frame: usize,
    ) -> io::Result<(Arc<Connection>, Bridge)> {
        let memory = Mapping::private(Rings::size(RING))?;
        let (is_woken, delivered, advances, end, is_dropped) = Default::default();
        let connection = Arc::new(Connection {
            memory,
            service,
            driver,
            longest_frame,
            is_woken,
            delivered,
            advances,
            end,
            is_dropped,
        });
        let bridge = Bridge::new(connection.rings());
        Ok((connection, bridge))
    }

    fn rings(&self) -> Rings {
        // SAFETY: the mapping is that long and began zeroed, and both users of the rings keep
        // `self` alive.
        unsafe { Rings::new(self.memory.start(), RING) }
    }

    fn wake_worker(&self) {
        if !self.is_woken.swap(true, SeqCst) {
            self.service.wake(self.driver);
        }
    }
}

pub struct SerialLink {
    rings: LaneEnd,
    connection: Arc<Connection>,
    device: SerialDevice,
    caps: Caps,
}

impl SerialLink {
    pub fn new(connection: Arc<Connection>, device: SerialDevice) -> SerialLink {
        let caps = Caps { rank: 4, ..Caps::wired(connection.longest_frame) };
        SerialLink { rings: LaneEnd::new(connection.rings()), connection, device, caps }
    }

    fn end(&self) -> Option<Status> {
        self.connection.end.get().copied()
    }
}

// SAFETY: room and frames lie in the rings, which the link keeps, behind a header of 4 bytes.
unsafe impl Link for SerialLink {
    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn reserve(&self, length: usize) -> Option<NonNull<u8>> {
        self.rings.reserve(length)
    }

    fn commit(&self, length: usize) {
        self.rings.commit(length);
        self.connection.wake_worker();
    }

    fn is_delivered(&self) -> bool {
        self.connection.delivered.load(SeqCst) == self.rings.committed()
    }

    fn receive(&self) -> RxEvent {
        self.rings.next(self.end())
    }

    fn release(&self) {
        if self.rings.release() {
            self.connection.wake_worker();
        }
    }

    fn has_ended(&self) -> bool {
        self.end().is_some()
    }

    /// The driver rings the doorbell for every frame.
    fn arm_rx(&self) -> bool {
        self.rings.is_empty() && self.end().is_none()
    }

    /// The driver also rings the doorbell for new room.
    fn arm_tx(&self) -> bool {
        true
    }
}

impl TransportLink for SerialLink {
    fn info(&self) -> Vec<LaneInfo> {
        vec![super::lane_info(&self.device)]
    }

    /// Returns how often the line's send window has advanced.
    fn drain(&self) -> Option<usize> {
        if self.is_delivered() || self.end().is_some() {
            return None;
        }
        while let RxEvent::Frame(_) = self.receive() {}
        self.release();
        Some(self.connection.advances.load(SeqCst) as usize)
    }

    fn drain_timed_out(&self) {
        warn_of_loss("the other end of a serial line", 0);
    }
}

impl Drop for SerialLink {
    fn drop(&mut self) {
        self.connection.is_dropped.store(true, SeqCst);
        self.connection.wake_worker();
    }
}
