use core::cell::RefCell;
use std::vec::Vec;

use crate::Status;
use crate::callbacks::{CallbackQueue, Inlet, Task};

struct Owner {
    queue: CallbackQueue<Owner>,
    inlet: &'static Inlet<Owner>,
    ran: RefCell<Vec<usize>>,
}

impl Owner {
    fn new() -> Owner {
        let inlet = std::boxed::Box::leak(std::boxed::Box::default());
        Owner { queue: CallbackQueue::default(), inlet, ran: RefCell::default() }
    }

    fn note(&self, name: usize) -> u32 {
        self.ran.borrow_mut().push(name);
        1
    }

    /// The names of the tasks that ran.
    fn dispatch(&self) -> Vec<usize> {
        let events = self.queue.dispatch(self.inlet, self);
        assert_eq!(events as usize, self.ran.borrow().len());
        self.ran.take()
    }
}

fn task<const NAME: usize>() -> Task<Owner> {
    Task { name: NAME, run: |owner| owner.note(NAME) }
}

#[test]
fn a_regular_runs_until_it_is_removed_and_a_one_shot_once() {
    let owner = Owner::new();
    owner.queue.add(task::<1>()).unwrap();
    owner.queue.add(task::<1>()).unwrap();
    owner.inlet.once(task::<2>()).unwrap();
    owner.inlet.once(task::<2>()).unwrap();
    assert_eq!(owner.dispatch(), [2, 1]);
    assert_eq!(owner.dispatch(), [1]);
    owner.inlet.once(task::<1>()).unwrap();
    owner.inlet.remove(1).unwrap();
    assert_eq!(owner.dispatch(), []);
    assert!(!owner.inlet.is_waiting());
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
        owner.inlet.once(Task { name: 1, run: again }).unwrap();
        owner.note(1)
    }
    let owner = Owner::new();
    owner.inlet.once(Task { name: 1, run: again }).unwrap();
    assert_eq!([owner.dispatch(), owner.dispatch()], [[1], [1]]);
}

#[test]
fn a_task_waits_for_a_free_slot_unless_it_is_removed() {
    let owner = Owner::new();
    for task in [task::<1>(), task::<2>(), task::<3>(), task::<4>()] {
        owner.queue.add(task).unwrap();
    }
    assert_eq!(owner.queue.add(task::<5>()), Err(Status::EXCEEDS_LIMIT));
    owner.inlet.add(task::<5>()).unwrap();
    owner.inlet.add(task::<6>()).unwrap();
    owner.inlet.remove(5).unwrap();
    assert_eq!(owner.dispatch(), [1, 2, 3, 4]);
    [1, 2].into_iter().for_each(|name| owner.queue.remove(name));
    assert_eq!(owner.dispatch(), [6, 3, 4]);
}

#[test]
fn nothing_from_another_thread_is_lost() {
    const SHOTS: usize = 2000;
    let owner = Owner::new();
    let inlet = owner.inlet;
    let poster = std::thread::spawn(move || {
        let insist = |post: &dyn Fn() -> crate::Result| {
            while post().is_err() {
                std::thread::yield_now();
            }
        };
        for name in 10..10 + SHOTS {
            insist(&|| inlet.add(task::<2>()));
            insist(&|| inlet.once(Task { name, ..task::<1>() }));
            insist(&|| inlet.remove(2));
        }
    });
    let mut shots = 0;
    while !poster.is_finished() || inlet.is_waiting() {
        shots += owner.dispatch().into_iter().filter(|&name| name == 1).count();
        std::thread::yield_now();
    }
    poster.join().unwrap();
    shots += owner.dispatch().len();
    assert_eq!((shots, owner.dispatch()), (SHOTS, Vec::new()));
}
