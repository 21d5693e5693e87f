//! Waits, sleeps and wake-ups.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use ferrolane::{ErrorMode, Worker};

use crate::pair::{LONG, PATIENCE, TRANSPORTS, WHOLE, context, pattern};

const NAP: Duration = Duration::from_millis(100);

/// How often this thread has gone to sleep.
fn sleeps() -> u64 {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    count.unwrap().trim().parse().unwrap()
}

#[test]
fn a_wait_sleeps_and_is_woken_by_its_message() {
    for transports in TRANSPORTS {
        let worker = Worker::new(&context(transports)).unwrap();
        let (address, (go, told)) = (worker.address(), mpsc::channel());
        let sender = thread::spawn(move || {
            let worker = Worker::new(&context(transports)).unwrap();
            told.recv().unwrap();
            thread::sleep(NAP);
            let endpoint = worker.connect(&address, ErrorMode::Peer).unwrap();
            endpoint.send_tag(1, pattern(LONG)).wait().unwrap();
            endpoint.close().wait().unwrap();
        });
        let receive = worker.receive_tag(1, WHOLE, vec![0; LONG]);
        let (before, started) = (sleeps(), Instant::now());
        while sleeps() == before {
            assert!(!receive.finishes_within(NAP) && started.elapsed() < PATIENCE);
        }
        assert!(started.elapsed() >= NAP);
        go.send(()).unwrap();
        assert!(receive.finishes_within(Duration::MAX));
        assert!(receive.wait().unwrap().bytes() == pattern(LONG));
        sender.join().unwrap();
    }
}

#[test]
fn a_wake_up_is_not_lost_to_a_wait_in_between() {
    let worker = Worker::new(&context("sm")).unwrap();
    let waker = worker.waker();
    thread::spawn(move || waker.wake()).join().unwrap();
    assert!(!worker.receive_tag(1, WHOLE, vec![]).finishes_within(NAP));
    assert!(!worker.arm());
    assert!(worker.arm());

    let (waker, started) = (worker.waker(), Instant::now());
    thread::spawn(move || {
        thread::sleep(NAP);
        waker.wake();
    });
    worker.sleep(Some(PATIENCE));
    assert!((NAP..PATIENCE).contains(&started.elapsed()));
}
