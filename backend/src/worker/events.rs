//! The events that the service thread posts to a worker, and what the worker does with them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use ferrolane_core::callbacks::{ChangeQueue, Task};
use ferrolane_core::{Status, peer};

use super::{Worker, endpoint, task};
use crate::os::locked;
use crate::transport::doorbell::Doorbell;
use crate::transport::{EventSender, Unreachable, describe, dispatch};
use crate::{connect, log};

/// Reminders are dropped while this many events are unread.
const MOST_UNREAD: usize = 4096;

pub enum Event {
    Transport(dispatch::Event),
    Connect(connect::Event),
    Unreachable(Unreachable),
}

/// The way from other threads to a worker's progress.
///
/// An event without data is a one-shot task of the callback queue. That queue has a fixed size, so
/// events with data wait in a list, which one such task reads. One list keeps them in order.
pub struct EventQueue {
    pub tasks: ChangeQueue<Worker>,
    unread: Mutex<VecDeque<Event>>,
    doorbell: Arc<Doorbell>,
}

const READ: Task<Worker> = Task { name: task::READ_EVENTS, run: read };

impl EventQueue {
    pub fn new(doorbell: Arc<Doorbell>) -> EventQueue {
        EventQueue { tasks: ChangeQueue::default(), unread: Mutex::default(), doorbell }
    }

    pub fn sender(self: &Arc<Self>) -> EventSender<Event> {
        let queue = self.clone();
        EventSender::new(move |event, may_drop| {
            if !may_drop || queue.unread() < MOST_UNREAD {
                locked(&queue.unread).push_back(event);
                queue.run_once(READ);
            }
        })
    }

    /// Has the next progress call run `task`, and wakes the worker if it sleeps.
    pub fn run_once(&self, task: Task<Worker>) {
        self.schedule(task);
        self.doorbell.wake();
    }

    fn schedule(&self, task: Task<Worker>) {
        // One-shots of the same name merge, so there is always room.
        _ = self.tasks.once(task);
    }

    pub fn unread(&self) -> usize {
        locked(&self.unread).len()
    }

    fn pop(&self) -> Option<Event> {
        locked(&self.unread).pop_front()
    }
}

fn read(worker: &Worker) -> u32 {
    let host = &worker.platform;
    let mut count = 0;
    while let Some(event) = host.events.pop() {
        count += 1;
        match event {
            Event::Transport(event) => host.transports.on_event(event, worker),
            Event::Unreachable(failure) => on_unreachable(worker, failure),
            Event::Connect(connect::Event::DialOverdue(id, ids)) => {
                peer::dial_overdue(worker, id, ids)
            }
            Event::Connect(connect::Event::RequestOverdue(channel)) => {
                peer::call_overdue(worker, channel)
            }
            Event::Connect(connect::Event::Request { listener, request }) => {
                // The callback may call progress, and wait for an event that is behind this one.
                host.events.schedule(READ);
                host.listeners.deliver(listener, request);
            }
            Event::Connect(connect::Event::Reply { channel, outcome }) => {
                endpoint::on_reply(worker, channel, outcome)
            }
        }
    }
    count
}

fn on_unreachable(worker: &Worker, Unreachable { remote, ids, gone, reason }: Unreachable) {
    worker.platform.dials.finish(ids.session);
    // A worker that has ended is nothing unusual, and its endpoints say so if it matters.
    let level = if gone { log::Level::Diag } else { log::Level::Error };
    if log::enabled(level) {
        log::write(level, format_args!("cannot reach {}: {reason}", describe(&remote)));
    }
    let status = if gone { Status::CONNECTION_RESET } else { Status::UNREACHABLE };
    peer::unreachable(worker, remote.worker, ids, status, gone);
}
