//! The service thread: it answers peers, makes connections and watches them, since none of that can
//! wait for the program to call progress. It sleeps whenever it has nothing to do.
//!
//! Its tasks are futures, which `reactor` polls when a descriptor or a timer of theirs fires.

pub mod acceptor;
pub mod reactor;

use std::io;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Barrier, Mutex};

use crate::os::events::{Epoll, EventFd, READABLE};
use crate::os::locked;
use crate::os::thread;

/// Names a group of tasks, so that they can be woken or cancelled together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Job {
    pub worker: u64,
    pub number: u64,
}

type Start = Box<dyn FnOnce() -> reactor::Task + Send>;

enum Command {
    Spawn(Job, Start),
    Wake(Job),
    /// Cancels all jobs from the first to the second.
    Cancel(Job, Job),
    /// The thread waits at the barrier once all earlier commands have taken effect.
    Sync(Arc<Barrier>),
    Stop,
}

struct CommandQueue {
    commands: Mutex<Vec<Command>>,
    waker: EventFd,
}

/// A handle that any thread may keep.
#[derive(Clone)]
pub struct Service(Arc<CommandQueue>);

/// Dropping it ends the thread and all of its tasks.
pub struct Thread {
    pub service: Service,
    handle: Option<thread::Thread>,
}

impl Thread {
    pub fn start() -> io::Result<Thread> {
        let queue = Arc::new(CommandQueue { commands: Mutex::default(), waker: EventFd::new()? });
        let epoll = Epoll::new()?;
        epoll.add(queue.waker.0.as_raw_fd(), READABLE, reactor::COMMANDS)?;
        let service = Service(queue.clone());
        let handle = thread::spawn_masked("ferrolane", move || reactor::run(epoll, &queue))?;
        Ok(Thread { service, handle: Some(handle) })
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.service.send(Command::Stop);
        if let Some(thread) = self.handle.take() {
            thread.join();
        }
    }
}

impl Service {
    fn send(&self, command: Command) {
        locked(&self.0.commands).push(command);
        self.0.waker.signal();
    }

    /// `start` runs on the service thread, so the future itself need not be `Send`.
    pub fn spawn<F: Future<Output = ()> + 'static>(
        &self,
        job: Job,
        start: impl FnOnce() -> F + Send + 'static,
    ) {
        self.send(Command::Spawn(job, Box::new(move || Box::pin(start()))));
    }

    /// Ends the current `reactor::pause` of the job's tasks.
    pub fn wake(&self, job: Job) {
        self.send(Command::Wake(job));
    }

    pub fn cancel(&self, job: Job) {
        self.send(Command::Cancel(job, job));
    }

    pub fn cancel_worker(&self, worker: u64) {
        self.send(Command::Cancel(Job { worker, number: 0 }, Job { worker, number: u64::MAX }));
    }

    /// Waits until all earlier commands have taken effect, so cancelled tasks have closed their
    /// sockets.
    pub fn sync(&self) {
        let barrier = Arc::new(Barrier::new(2));
        self.send(Command::Sync(barrier.clone()));
        barrier.wait();
    }
}
