//! The callback queue: work that progress runs every time, or once.
//!
//! Tasks may add and remove others while they run. Other threads do the same through a
//! [`ChangeQueue`], which the owner locks only when a change waits in it.

use core::cell::Cell;
use core::sync::atomic::{AtomicBool, Ordering};

use heapless::Deque;
use spin::mutex::SpinMutex;

use super::{Result, Status};

const MOST_REPEATING: usize = 4;
const MOST_CHANGES: usize = 17;

/// A function that returns how many events it handled, and the name to remove it by.
pub struct Task<C> {
    pub name: usize,
    pub run: fn(&C) -> u32,
}

impl<C> Clone for Task<C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C> Copy for Task<C> {}

enum Change<C> {
    Once(Task<C>),
    Add(Task<C>),
    Remove(usize),
}

fn enqueue<C>(changes: &mut Deque<Change<C>, MOST_CHANGES>, change: Change<C>) -> Result {
    if changes.len() >= MOST_CHANGES - 1 {
        return Err(Status::NO_RESOURCE);
    }
    changes.push_back(change).map_err(|_| Status::NO_RESOURCE)
}

/// The side of the queue that any thread may use. Its changes apply at the next dispatch.
pub struct ChangeQueue<C> {
    waiting: AtomicBool,
    changes: SpinMutex<Deque<Change<C>, MOST_CHANGES>>,
}

impl<C> Default for ChangeQueue<C> {
    fn default() -> Self {
        ChangeQueue { waiting: AtomicBool::new(false), changes: SpinMutex::new(Deque::new()) }
    }
}

impl<C> ChangeQueue<C> {
    /// Runs `task` once. A task of that name that is still waiting stands for both.
    pub fn once(&self, task: Task<C>) -> Result {
        let mut changes = self.changes.lock();
        if !changes.iter().any(|c| matches!(c, Change::Once(other) if other.name == task.name)) {
            enqueue(&mut changes, Change::Once(task))?;
        }
        self.waiting.store(true, Ordering::SeqCst);
        Ok(())
    }

    pub fn add(&self, task: Task<C>) -> Result {
        self.push(Change::Add(task))
    }

    /// Removes the repeating task and the waiting one-shots of this name.
    pub fn remove(&self, name: usize) -> Result {
        self.changes.lock().retain(|c| !matches!(c, Change::Once(task) if task.name == name));
        self.push(Change::Remove(name))
    }

    /// Has a task wait for a free slot, unless it was removed meanwhile.
    fn postpone(&self, task: Task<C>) {
        let mut changes = self.changes.lock();
        if !changes.iter().any(|c| matches!(c, Change::Remove(name) if *name == task.name)) {
            // Others leave the last place free for this.
            _ = changes.push_back(Change::Add(task));
            self.waiting.store(true, Ordering::SeqCst);
        }
    }

    fn push(&self, change: Change<C>) -> Result {
        let mut changes = self.changes.lock();
        enqueue(&mut changes, change)?;
        self.waiting.store(true, Ordering::SeqCst);
        Ok(())
    }

    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.waiting.load(Ordering::SeqCst)
    }

    fn pop(&self) -> Option<Change<C>> {
        let mut changes = self.changes.lock();
        let change = changes.pop_front();
        self.waiting.store(!changes.is_empty(), Ordering::SeqCst);
        change
    }
}

/// The owner's side. Its changes apply at once.
pub struct CallbackQueue<C> {
    repeating: [Cell<Option<Task<C>>>; MOST_REPEATING],
    count: Cell<usize>,
}

impl<C> Default for CallbackQueue<C> {
    fn default() -> Self {
        CallbackQueue {
            repeating: [const { Cell::new(None) }; MOST_REPEATING],
            count: Cell::new(0),
        }
    }
}

impl<C> CallbackQueue<C> {
    /// Runs `task` in every dispatch, in place of any other of its name.
    pub fn add(&self, task: Task<C>) -> Result {
        self.remove(task.name);
        let slot = self.repeating.iter().find(|slot| slot.get().is_none());
        slot.ok_or(Status::EXCEEDS_LIMIT)?.set(Some(task));
        self.count.set(self.count.get() + 1);
        Ok(())
    }

    pub fn remove(&self, name: usize) {
        for slot in self.repeating.iter().filter(|slot| slot.get().is_some_and(|t| t.name == name))
        {
            slot.set(None);
            self.count.set(self.count.get() - 1);
        }
    }

    #[inline(always)]
    pub fn has_work(&self, remote: &ChangeQueue<C>) -> bool {
        self.count.get() != 0 || remote.is_waiting()
    }

    #[inline]
    pub fn dispatch(&self, remote: &ChangeQueue<C>, context: &C) -> u32 {
        if self.has_work(remote) { self.run(remote, context) } else { 0 }
    }

    #[inline(never)]
    fn run(&self, remote: &ChangeQueue<C>, context: &C) -> u32 {
        let mut events = 0;
        // A one-shot that posts itself again waits for the next dispatch.
        let changes = if remote.is_waiting() { remote.changes.lock().len().max(1) } else { 0 };
        for change in (0..changes).map_while(|_| remote.pop()) {
            match change {
                Change::Once(task) => events += (task.run)(context),
                Change::Remove(name) => self.remove(name),
                Change::Add(task) if self.add(task).is_ok() => {}
                Change::Add(task) => remote.postpone(task),
            }
        }
        events + self.repeating.iter().filter_map(Cell::get).map(|t| (t.run)(context)).sum::<u32>()
    }
}

#[cfg(test)]
mod tests {
    use core::cell::RefCell;
    use std::vec::Vec;

    use super::{CallbackQueue, ChangeQueue, Task};
    use crate::Status;

    struct Owner {
        queue: CallbackQueue<Owner>,
        remote: &'static ChangeQueue<Owner>,
        ran: RefCell<Vec<usize>>,
    }

    impl Owner {
        fn new() -> Owner {
            let remote = std::boxed::Box::leak(std::boxed::Box::default());
            Owner { queue: CallbackQueue::default(), remote, ran: RefCell::default() }
        }

        fn note(&self, name: usize) -> u32 {
            self.ran.borrow_mut().push(name);
            1
        }

        /// The names of the tasks that ran.
        fn dispatch(&self) -> Vec<usize> {
            let events = self.queue.dispatch(self.remote, self);
            assert_eq!(events as usize, self.ran.borrow().len());
            self.ran.take()
        }
    }

    fn task<const NAME: usize>() -> Task<Owner> {
        Task { name: NAME, run: |owner| owner.note(NAME) }
    }

    #[test]
    fn a_repeating_task_runs_until_it_is_removed_and_a_one_shot_once() {
        let owner = Owner::new();
        owner.queue.add(task::<1>()).unwrap();
        owner.queue.add(task::<1>()).unwrap();
        owner.remote.once(task::<2>()).unwrap();
        owner.remote.once(task::<2>()).unwrap();
        assert_eq!(owner.dispatch(), [2, 1]);
        assert_eq!(owner.dispatch(), [1]);
        owner.remote.once(task::<1>()).unwrap();
        owner.remote.remove(1).unwrap();
        assert_eq!(owner.dispatch(), []);
        assert!(!owner.remote.is_waiting());
    }

    #[test]
    fn a_task_may_remove_itself_and_others_and_add_more() {
        let owner = Owner::new();
        let run = |owner: &Owner| {
            [1, 2].into_iter().for_each(|name| owner.queue.remove(name));
            owner.queue.add(task::<4>()).unwrap();
            owner.note(1)
        };
        for task in [Task { name: 1, run }, task::<2>(), task::<3>()] {
            owner.queue.add(task).unwrap();
        }
        assert_eq!(owner.dispatch(), [1, 3]);
        assert_eq!(owner.dispatch(), [4, 3]);
    }

    #[test]
    fn a_one_shot_that_posts_itself_waits_for_the_next_dispatch() {
        fn again(owner: &Owner) -> u32 {
            owner.remote.once(Task { name: 1, run: again }).unwrap();
            owner.note(1)
        }
        let owner = Owner::new();
        owner.remote.once(Task { name: 1, run: again }).unwrap();
        assert_eq!([owner.dispatch(), owner.dispatch()], [[1], [1]]);
    }

    #[test]
    fn a_task_waits_for_a_free_slot_unless_it_is_removed() {
        let owner = Owner::new();
        for task in [task::<1>(), task::<2>(), task::<3>(), task::<4>()] {
            owner.queue.add(task).unwrap();
        }
        assert_eq!(owner.queue.add(task::<5>()), Err(Status::EXCEEDS_LIMIT));
        owner.remote.add(task::<5>()).unwrap();
        owner.remote.add(task::<6>()).unwrap();
        owner.remote.remove(5).unwrap();
        assert_eq!(owner.dispatch(), [1, 2, 3, 4]);
        [1, 2].into_iter().for_each(|name| owner.queue.remove(name));
        assert_eq!(owner.dispatch(), [6, 3, 4]);
    }

    #[test]
    fn nothing_from_another_thread_is_lost() {
        const SHOTS: usize = 2000;
        let owner = Owner::new();
        let remote = owner.remote;
        let poster = std::thread::spawn(move || {
            let insist = |post: &dyn Fn() -> crate::Result| {
                while post().is_err() {
                    std::thread::yield_now();
                }
            };
            for name in 10..10 + SHOTS {
                insist(&|| remote.add(task::<2>()));
                insist(&|| remote.once(Task { name, ..task::<1>() }));
                insist(&|| remote.remove(2));
            }
        });
        let mut shots = 0;
        while !poster.is_finished() || remote.is_waiting() {
            shots += owner.dispatch().into_iter().filter(|&name| name == 1).count();
            std::thread::yield_now();
        }
        poster.join().unwrap();
        shots += owner.dispatch().len();
        assert_eq!((shots, owner.dispatch()), (SHOTS, Vec::new()));
    }
}
