//! Runs the service thread's tasks. Every wait may end early, so tasks wait in loops.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::RawFd;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::{Command, CommandQueue, Job};
use crate::os::events::Epoll;
use crate::os::locked;
use crate::os::must_wait;

pub type Task = Pin<Box<dyn Future<Output = ()>>>;
pub type TaskId = u64;

/// The epoll token of the command queue. Tasks count from one.
pub const COMMANDS: u64 = 0;

struct Reactor {
    epoll: Epoll,
    /// A task's slot is empty while the task runs.
    tasks: RefCell<HashMap<TaskId, (Job, Option<Task>)>>,
    jobs: RefCell<BTreeSet<(Job, TaskId)>>,
    timers: RefCell<BTreeSet<(Instant, TaskId)>>,
    runnable: RefCell<VecDeque<TaskId>>,
    current: Cell<TaskId>,
    last_id: Cell<TaskId>,
}

thread_local! {
    // It has no destructor, because glibc aborts if it lacks the memory to register one.
    static REACTOR: ManuallyDrop<RefCell<Option<Reactor>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

fn with<R>(act: impl FnOnce(&Reactor) -> R) -> R {
    REACTOR.with(|cell| act(cell.borrow().as_ref().expect("tasks run on the service thread")))
}

pub(super) fn run(epoll: Epoll, queue: &CommandQueue) {
    let reactor = Reactor {
        epoll,
        tasks: RefCell::default(),
        jobs: RefCell::default(),
        timers: RefCell::default(),
        runnable: RefCell::default(),
        current: Cell::new(0),
        last_id: Cell::new(COMMANDS),
    };
    REACTOR.with(|cell| cell.replace(Some(reactor)));
    with(|reactor| {
        let mut commands = Vec::new();
        while reactor.turn(queue, &mut commands) {}
        let left: Vec<TaskId> = reactor.tasks.borrow().keys().copied().collect();
        for task in left {
            cancel(task);
        }
    });
    REACTOR.with(|cell| cell.take());
}

impl Reactor {
    /// Returns false when the thread is to end.
    fn turn(&self, queue: &CommandQueue, commands: &mut Vec<Command>) -> bool {
        let next = self.timers.borrow().first().map(|(at, _)| *at);
        let mut has_commands = false;
        self.epoll.wait(next.map(|at| at.saturating_duration_since(Instant::now())), |token| {
            match token {
                COMMANDS => has_commands = true,
                task => self.runnable.borrow_mut().push_back(task),
            }
        });
        if has_commands {
            queue.waker.clear();
            std::mem::swap(commands, &mut locked(&queue.commands));
        }
        for command in commands.drain(..) {
            match command {
                Command::Spawn(job, start) => _ = self.add(job, start()),
                Command::Wake(job) => self.runnable.borrow_mut().extend(self.tasks_of(job, job)),
                Command::Cancel(first, last) => {
                    for task in self.tasks_of(first, last) {
                        cancel(task);
                    }
                }
                Command::Sync(barrier) => _ = barrier.wait(),
                Command::Stop => return false,
            }
        }
        let due = ..=(Instant::now(), TaskId::MAX);
        self.runnable.borrow_mut().extend(self.timers.borrow().range(due).map(|(_, task)| *task));
        while let Some(task) = { self.runnable.borrow_mut().pop_front() } {
            self.poll(task);
        }
        true
    }

    fn tasks_of(&self, first: Job, last: Job) -> Vec<TaskId> {
        self.jobs.borrow().range((first, 0)..=(last, TaskId::MAX)).map(|(_, task)| *task).collect()
    }

    fn add(&self, job: Job, task: Task) -> TaskId {
        let id = self.last_id.get() + 1;
        self.last_id.set(id);
        self.tasks.borrow_mut().insert(id, (job, Some(task)));
        self.jobs.borrow_mut().insert((job, id));
        self.runnable.borrow_mut().push_back(id);
        id
    }

    fn poll(&self, id: TaskId) {
        let task = self.tasks.borrow_mut().get_mut(&id).and_then(|(_, slot)| slot.take());
        let Some(mut task) = task else { return };
        self.current.set(id);
        if task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            return cancel(id);
        }
        let unwanted = match self.tasks.borrow_mut().get_mut(&id) {
            Some((_, slot)) => slot.replace(task),
            None => Some(task),
        };
        drop(unwanted);
    }
}

pub fn spawn(job: Job, task: impl Future<Output = ()> + 'static) -> TaskId {
    with(|reactor| reactor.add(job, Box::pin(task)))
}

pub fn cancel(id: TaskId) {
    // The task is dropped outside the borrows, since its `Waiting` calls back into the reactor.
    let removed = with(|reactor| reactor.tasks.borrow_mut().remove(&id));
    if let Some((job, _)) = &removed {
        with(|reactor| reactor.jobs.borrow_mut().remove(&(*job, id)));
    }
}

pub fn is_running(id: TaskId) -> bool {
    with(|reactor| reactor.tasks.borrow().contains_key(&id))
}

/// Removes a wait's descriptors and timer when the wait ends or its task is cancelled.
struct Waiting<'a> {
    descriptors: &'a [RawFd],
    timer: Option<(Instant, TaskId)>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        with(|reactor| {
            for &fd in self.descriptors {
                reactor.epoll.remove(fd);
            }
            if let Some(timer) = &self.timer {
                reactor.timers.borrow_mut().remove(timer);
            }
        });
    }
}

/// Waits for `events` on any of the descriptors, for the deadline, or for `Service::wake`.
pub async fn pause(descriptors: &[RawFd], events: u32, mut deadline: Option<Instant>) {
    let _waiting = with(|reactor| {
        let task = reactor.current.get();
        if !descriptors.iter().all(|&fd| reactor.epoll.add(fd, events, task).is_ok()) {
            // The kernel is short of memory, so the task polls instead.
            deadline = Some(Instant::now() + Duration::from_millis(20));
        }
        let timer = deadline.map(|at| (at, task));
        if let Some(timer) = timer {
            reactor.timers.borrow_mut().insert(timer);
        }
        Waiting { descriptors, timer }
    });
    let mut polled = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut polled, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

pub async fn sleep(time: Duration) {
    wait_until(Instant::now() + time, || false).await;
}

/// Repeats a call on `fd` until it no longer has to wait.
pub async fn retry<T>(
    fd: RawFd,
    events: u32,
    deadline: Option<Instant>,
    mut call: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if must_wait(&error) => {}
            result => return result,
        }
        if deadline.is_some_and(|at| Instant::now() >= at) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        pause(&[fd], events, deadline).await;
    }
}

/// Runs all of the futures at once, within the current task.
pub async fn join_all<F: Future<Output = ()>>(futures: impl IntoIterator<Item = F>) {
    let mut running: Vec<_> = futures.into_iter().map(Box::pin).collect();
    std::future::poll_fn(|context| {
        running.retain_mut(|future| future.as_mut().poll(context).is_pending());
        if running.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Runs both futures in the current task. Returns the first result, and drops the other future.
pub async fn race<T>(first: impl Future<Output = T>, second: impl Future<Output = T>) -> T {
    let (mut first, mut second) = (pin!(first), pin!(second));
    std::future::poll_fn(|context| match first.as_mut().poll(context) {
        Poll::Pending => second.as_mut().poll(context),
        ready => ready,
    })
    .await
}

/// Waits until the deadline, or until `is_ready`, which is checked whenever the task runs.
pub async fn wait_until(deadline: Instant, is_ready: impl Fn() -> bool) {
    while !is_ready() && Instant::now() < deadline {
        pause(&[], 0, Some(deadline)).await;
    }
}
