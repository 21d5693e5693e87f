//! Handles go in any order, with operations in flight. `tests/rust/run` repeats this under valgrind.

use std::any::Any;
use std::mem::forget;
use std::rc::Rc;

use ferrolane::{Access, Atomic, Region, Reply, Worker};

use crate::handlers::keep_messages;
use crate::pair::{LONG, Pair, TRANSPORTS, WHOLE, pattern};

/// Every kind of handle of both sides. The requests have got as far as `steps` calls take them.
fn busy_handles(transports: &str, steps: usize) -> Vec<Box<dyn Any>> {
    let pair = Pair::new(transports);
    let region = Region::new(&pair.context, LONG, Access::ReadWrite).unwrap();
    let key = pair.to_server.open_key(&region.key()).unwrap();
    let kept = keep_messages(&pair.server, 1);
    let announce = |n| pair.to_server.send_active_message(1, b"h", vec![1; n], Reply::Wanted);
    let announced = [8, LONG, LONG].map(announce);
    pair.until(|| kept.borrow().len() == 3);
    let [short, long, fetched] = kept.take().try_into().unwrap();

    let Pair { context, client, server, to_server, to_client } = pair;
    let reply = short.reply_endpoint().unwrap();
    let captive = short.reply_endpoint().unwrap();
    to_client.on_failure(move |_| drop(captive));
    let mut handles: Vec<Box<dyn Any>> = vec![
        Box::new(fetched.receive(vec![0; LONG])),
        Box::new(server.receive_tag(1, WHOLE, vec![0; LONG])),
        Box::new(server.receive_tag(2, WHOLE, vec![0; 8])),
        Box::new(to_client.receive_stream_exact(vec![0; LONG])),
        Box::new(to_server.send_tag(1, vec![1; LONG])),
        Box::new(to_server.send_stream(vec![1; LONG])),
        Box::new(to_server.put(&key, 0, vec![1; LONG])),
        Box::new(to_server.get(&key, 0, vec![0; LONG])),
        Box::new(to_server.atomic(&key, 0, Atomic::Add(1_u64))),
        Box::new(client.flush()),
    ];
    for _ in 0..steps {
        client.progress();
        server.progress();
    }
    macro_rules! boxed {
        ($($handle:expr),*) => { [$(Box::new($handle) as Box<dyn Any>),*] };
    }
    handles.extend(boxed![announced, short, long, reply, key, region]);
    handles.extend(boxed![context, client, server, to_server, to_client]);
    handles
}

/// Disposes of handles in the order that `seed` picks. The workers that are left go on meanwhile.
fn dispose(mut handles: Vec<Box<dyn Any>>, seed: usize, mut end: impl FnMut(Box<dyn Any>)) {
    let mut random = seed as u64;
    while !handles.is_empty() {
        random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        end(handles.swap_remove((random >> 33) as usize % handles.len()));
        let workers = handles.iter().filter_map(|handle| handle.downcast_ref::<Worker>());
        workers.for_each(|worker| _ = worker.progress());
    }
}

#[test]
fn dropped_in_any_order_they_all_end() {
    for (seed, transports) in TRANSPORTS.iter().cycle().take(12).enumerate() {
        let handles = busy_handles(transports, seed % 4);
        // A handler that holds an endpoint of its own worker makes a cycle.
        let witness = Rc::new(());
        let server = handles.iter().filter_map(|h| h.downcast_ref::<Worker>()).next_back().unwrap();
        let endpoint = server.connect(&server.address(), Default::default()).unwrap();
        let held = (witness.clone(), endpoint);
        server.on_active_message(2, move |_| _ = &held).unwrap();
        dispose(handles, seed, drop);
        assert_eq!(Rc::strong_count(&witness), 1, "seed {seed}");
    }
}

#[test]
fn a_failure_handler_set_after_the_worker_was_dropped_is_not_kept() {
    let Pair { client, to_server, .. } = Pair::new("tcp");
    drop(client);
    let endpoint = Rc::new(to_server);
    let captive = endpoint.clone();
    endpoint.on_failure(move |_| drop(captive));
    assert_eq!(Rc::strong_count(&endpoint), 1);
}

#[test]
fn dropped_requests_still_deliver() {
    for pair in Pair::each() {
        for tag in 0..8 {
            drop(pair.to_server.send_tag(tag, pattern(LONG)));
        }
        // These would take the place of a buffer that was freed too early.
        let _litter = vec![vec![0xee_u8; LONG]; 8];
        for tag in (0..8).rev() {
            let received = pair.finish(pair.server.receive_tag(tag, WHOLE, vec![0; LONG])).unwrap();
            assert!(received.bytes() == pattern(LONG));
        }
    }
}

#[test]
fn forgotten_in_any_order_they_leave_the_context_usable() {
    for (seed, transports) in TRANSPORTS.iter().cycle().take(6).enumerate() {
        let handles = busy_handles(transports, seed % 4);
        let context = handles.iter().find_map(|h| h.downcast_ref::<ferrolane::Context>()).cloned();
        let mut count = seed;
        dispose(handles, seed, |handle| {
            count += 1;
            if count % 3 == 0 {
                forget(handle)
            }
        });
        let worker = Worker::new(&context.unwrap()).unwrap();
        let to_myself = worker.connect(&worker.address(), Default::default()).unwrap();
        forget(to_myself.send_tag(1, pattern(LONG)));
        let received = worker.receive_tag(1, WHOLE, vec![0; LONG]).wait().unwrap();
        assert!(received.bytes() == pattern(LONG));
    }
}
