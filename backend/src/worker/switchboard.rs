//! Finds the lane that a doorbell bit, a socket or a message of the service thread is about.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ferrolane_core::Ref;

use crate::internal::{Host, Worker};
use crate::os::events::Epoll;
use crate::transport::shm::doorbell::BITS;
use crate::transport::station::Station;
use crate::transport::tcp::linger::Leftover;
use crate::transport::tcp::link::TcpLink;

type Lane = Ref<ferrolane_core::Lane<Host>>;

/// The name of the progress task that runs while there are sockets.
pub const TASK: usize = 2;

pub struct Switchboard {
    /// Holds the waker and every socket. Programs sleep on it.
    pub epoll: Epoll,
    station: Arc<Station>,
    /// By doorbell bit, then by serial number.
    lanes: RefCell<BTreeMap<(u64, u64), Lane>>,
    /// The serial numbers of the lanes on TCP.
    sockets: RefCell<BTreeSet<u64>>,
    /// With one socket, reading it is as cheap as asking epoll.
    only_socket: Cell<Option<Lane>>,
    /// Sockets with something to push.
    unsettled: RefCell<Vec<u64>>,
    round: Cell<u64>,
    /// Once the worker ends, the connections of its dropped links.
    leftovers: RefCell<Option<Vec<Leftover>>>,
}

/// A link's place on the switchboard, and its tasks on the service thread. Both end with it.
pub struct Entry {
    switchboard: Rc<Switchboard>,
    serial: u64,
}

impl Drop for Entry {
    fn drop(&mut self) {
        let Entry { switchboard, serial } = &*self;
        switchboard.lanes.borrow_mut().remove(&(serial % BITS, *serial));
        switchboard.sockets.borrow_mut().remove(serial);
        switchboard.find_only_socket();
        switchboard.station.service.cancel(switchboard.station.job(*serial));
    }
}

impl Switchboard {
    pub fn new(epoll: Epoll, station: Arc<Station>) -> Switchboard {
        let (lanes, sockets, only_socket, unsettled, leftovers) = Default::default();
        Switchboard {
            epoll,
            station,
            lanes,
            sockets,
            only_socket,
            unsettled,
            round: Cell::new(1),
            leftovers,
        }
    }

    pub fn entry(self: &Rc<Self>, serial: u64) -> Entry {
        Entry { switchboard: self.clone(), serial }
    }

    pub fn plug_in(&self, serial: u64, lane: Lane) {
        self.lanes.borrow_mut().insert((serial % BITS, serial), lane);
        if socket_of(&lane).is_some() {
            self.sockets.borrow_mut().insert(serial);
            self.unsettled.borrow_mut().reserve(self.sockets.borrow().len());
            self.find_only_socket();
        }
    }

    fn find_only_socket(&self) {
        let sockets = self.sockets.borrow();
        let only = sockets.first().filter(|_| sockets.len() == 1);
        self.only_socket.set(only.and_then(|&serial| self.lane(serial)));
    }

    /// From now on, links that are dropped leave their connections for `take_leftovers`.
    pub fn begin_closing(&self) {
        self.leftovers.replace(Some(Vec::new()));
    }

    pub fn is_closing(&self) -> bool {
        self.leftovers.borrow().is_some()
    }

    /// Sees to it that a connection delivers its last bytes.
    pub fn keep(&self, leftover: Leftover) {
        if let Some(leftovers) = self.leftovers.borrow_mut().as_mut() {
            return leftovers.push(leftover);
        }
        let job = self.station.job(self.station.next_serial());
        self.station.service.spawn(job, move || leftover.finish());
    }

    pub fn take_leftovers(&self) -> Vec<Leftover> {
        self.leftovers.take().unwrap_or_default()
    }

    pub fn lane(&self, serial: u64) -> Option<Lane> {
        self.lanes.borrow().get(&(serial % BITS, serial)).copied()
    }

    pub fn lanes(&self) -> Vec<Lane> {
        self.lanes.borrow().values().copied().collect()
    }

    #[inline(never)]
    pub fn answer_doorbell(&self, worker: &Worker) {
        let lanes = self.lanes.borrow();
        let wake =
            |bit| lanes.range((bit, 0)..(bit + 1, 0)).for_each(|(_, &lane)| worker.wake(lane));
        self.station.doorbell.answer(wake);
    }

    /// Rises with every progress call that looks at sockets.
    #[inline]
    pub fn round(&self) -> u64 {
        self.round.get()
    }

    pub fn unsettle(&self, serial: u64) {
        self.unsettled.borrow_mut().push(serial);
    }

    pub fn nudge(&self, serial: u64) {
        self.station.service.nudge(self.station.job(serial));
    }

    fn wake_up(&self) -> bool {
        let waiting = self.unsettled.borrow();
        let lanes = waiting.iter().filter_map(|&serial| self.lane(serial));
        lanes.filter(|lane| socket_of(lane).is_some_and(TcpLink::wake_up)).count() > 0
    }

    fn settle(&self) {
        let is_settled = |serial| {
            self.lane(serial).is_none_or(|lane| socket_of(&lane).is_none_or(TcpLink::settle))
        };
        self.unsettled.borrow_mut().retain(|&serial| !is_settled(serial));
    }

    /// Ends every burst, and asks for a wake-up where the kernel has no room yet.
    pub fn prepare_to_sleep(&self) -> bool {
        self.settle();
        let waiting = self.unsettled.borrow();
        waiting
            .iter()
            .filter_map(|&serial| self.lane(serial))
            .all(|lane| socket_of(&lane).is_none_or(TcpLink::await_room))
    }
}

fn socket_of(lane: &Lane) -> Option<&TcpLink> {
    lane.link()?.tcp()
}

/// The progress task for sockets. It removes itself with the last of them.
pub fn poll_sockets(worker: &Worker) -> u32 {
    let board = &worker.platform.switchboard;
    board.round.set(board.round.get() + 1);
    if board.wake_up() && worker.platform.lock.is_multi() {
        // Another thread may be asleep on what was just undone, and must arrange it again.
        worker.platform.doorbell.wake();
    }
    board.settle();
    let wake = |lane: Lane| {
        socket_of(&lane).inspect(|socket| socket.note_readable());
        worker.wake(lane);
    };
    match board.only_socket.get() {
        Some(lane) => wake(lane),
        None if board.sockets.borrow().is_empty() => worker.platform.tasks.remove(TASK),
        None => board.epoll.wait(Some(Duration::ZERO), |serial| _ = board.lane(serial).map(wake)),
    }
    0
}
