//! Regions, keys, put, get and atomics.

use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;

use ferrolane::{Access, Atomic, Endpoint, ErrorKind, ErrorMode, Region, RemoteKey, Word, Worker};

use crate::pair::{LENGTHS, LONG, Pair, context, drive, pattern};

#[test]
fn a_region_reads_and_writes_like_an_array_at_any_offset() {
    const SIZE: usize = 27;
    let region = Region::new(&context("self"), SIZE, Access::Read).unwrap();
    let (mut model, mut seen) = ([0; SIZE], [0; SIZE]);
    let ranges = (0..=SIZE).flat_map(|start| (start..=SIZE).map(move |end| start..end));
    for (round, range) in ranges.enumerate() {
        range.clone().for_each(|at| model[at] = (round + at) as u8);
        region.write(range.start, &model[range.clone()]).unwrap();
        region.read(range.start, &mut seen[range.clone()]).unwrap();
        assert_eq!(seen, model);
        region.read(0, &mut seen).unwrap();
        assert_eq!(seen, model);
    }
    for offset in [SIZE, usize::MAX] {
        assert_eq!(region.write(offset, &[1]).unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(region.read(offset, &mut [1]).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert!(Region::new(&context("self"), 0, Access::Read).unwrap().words().is_empty());
    let error = Region::new(&context("self"), usize::MAX, Access::Read).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
}

#[test]
fn a_get_returns_what_was_put() {
    for pair in Pair::each() {
        let region = Region::new(&pair.context, LONG + 3, Access::ReadWrite).unwrap();
        let key = pair.to_server.open_key(&region.key()).unwrap();
        assert_eq!(key.length(), LONG as u64 + 3);
        for length in LENGTHS {
            drop(pair.to_server.put(&key, 3, pattern(length)));
            pair.finish(pair.client.flush()).unwrap();
            let mut landed = vec![0; length];
            region.read(3, &mut landed).unwrap();
            let fetched = pair.finish(pair.to_server.get(&key, 3, vec![0; length])).unwrap();
            assert!(landed == pattern(length) && fetched == landed);
        }
    }
}

fn check_atomics<W: Word + From<u8> + PartialEq + Debug>(pair: &Pair) {
    let region = Region::new(&pair.context, 24, Access::ReadWrite).unwrap();
    let key = pair.to_server.open_key(&region.key()).unwrap();
    let w = W::from;
    let steps = [
        (Atomic::Add(w(12)), 0),
        (Atomic::Add(w(1)), 12),
        (Atomic::And(w(6)), 13),
        (Atomic::Or(w(6)), 4),
        (Atomic::Xor(w(3)), 6),
        (Atomic::CompareSwap { expected: w(9), new: w(20) }, 5),
        (Atomic::CompareSwap { expected: w(5), new: w(30) }, 5),
        (Atomic::Swap(w(0)), 30),
    ];
    region.write(8 + size_of::<W>(), &[0xff]).unwrap();
    for (operation, before) in steps {
        assert_eq!(pair.finish(pair.to_server.atomic(&key, 8, operation)).unwrap(), w(before));
    }
    let mut bytes = [0; 24];
    region.read(0, &mut bytes).unwrap();
    assert_eq!(bytes.iter().position(|&byte| byte != 0), Some(8 + size_of::<W>()));
}

#[test]
fn atomics_of_both_widths_give_the_old_value() {
    for pair in Pair::each() {
        check_atomics::<u32>(&pair);
        check_atomics::<u64>(&pair);
    }
}

#[test]
fn a_key_has_bounds_rights_and_a_lifetime() {
    for pair in Pair::each() {
        let region = Region::new(&pair.context, 16, Access::Read).unwrap();
        let key = pair.to_server.open_key(&region.key()).unwrap();
        let get = |offset| pair.finish(pair.to_server.get(&key, offset, vec![7; 8]));
        assert_eq!(get(8).unwrap(), [0; 8]);
        for error in [9, u64::MAX].map(|offset| get(offset).unwrap_err()) {
            assert!(error.to_string().contains("its key covers 16 bytes"), "{error}");
            assert_eq!((error.kind(), error.into_buffer()), (ErrorKind::AccessDenied, vec![7; 8]));
        }
        let put = pair.to_server.put(&key, 0, vec![1]);
        assert_eq!(put.wait().unwrap_err().kind(), ErrorKind::AccessDenied);
        let error = pair.to_server.atomic(&key, 4, Atomic::Add(1_u64)).wait().unwrap_err();
        assert!(error.to_string().contains("align it to its 8 bytes"), "{error}");
        drop(region);
        assert_eq!(get(0).unwrap_err().kind(), ErrorKind::AccessDenied);
    }
}

#[test]
fn a_key_works_only_on_endpoints_to_its_context() {
    for pair in Pair::each() {
        let region = Region::new(&pair.context, 8, Access::ReadWrite).unwrap();
        let key = pair.to_server.open_key(&region.key()).unwrap();
        let astray = &pair.to_client;
        for error in [
            astray.open_key(&region.key()).unwrap_err(),
            pair.finish(astray.put(&key, 0, vec![1])).unwrap_err(),
            pair.finish(astray.get(&key, 0, vec![0])).unwrap_err(),
            pair.finish(astray.atomic(&key, 0, Atomic::Add(1_u64))).unwrap_err(),
        ] {
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().contains("belongs to another context"), "{error}");
        }
        pair.finish(astray.flush()).unwrap();

        let sibling = Worker::new(&pair.context).unwrap();
        let to_sibling = pair.client.connect(&sibling.address(), ErrorMode::Peer).unwrap();
        let swap = to_sibling.atomic(&key, 0, Atomic::Swap(7_u64));
        drive(&[&pair.client, &sibling], || swap.is_finished());
        assert_eq!((swap.wait().unwrap(), region.words()[0].load(Relaxed)), (0, 7));
    }
}

const DROPPED_ACCESSES: [fn(&Endpoint, &RemoteKey); 3] = [
    |endpoint, key| drop(endpoint.put(key, 0, vec![1; 8])),
    |endpoint, key| drop(endpoint.get(key, 0, vec![0; 8])),
    |endpoint, key| drop(endpoint.atomic(key, 0, Atomic::Add(1_u64))),
];

#[test]
fn a_dropped_access_that_fails_makes_the_next_flush_fail() {
    for pair in Pair::each() {
        let region = Region::new(&pair.context, 8, Access::ReadWrite).unwrap();
        let mapped = pair.to_server.open_key(&region.key()).unwrap();
        let bytes = region.key();
        drop(region);
        // This one cannot be mapped any more, so it goes by a direct copy or a message.
        let unmapped = pair.to_server.open_key(&bytes).unwrap();
        let flushes: [&dyn Fn() -> _; 2] = [&|| pair.to_server.flush(), &|| pair.client.flush()];
        for (key, flush) in [&mapped, &unmapped].into_iter().flat_map(|k| flushes.map(|f| (k, f))) {
            let fails_once = || {
                assert_eq!(pair.finish(flush()).unwrap_err().kind(), ErrorKind::AccessDenied);
                pair.finish(flush()).unwrap();
            };
            for access in DROPPED_ACCESSES {
                access(&pair.to_server, key);
                fails_once();
            }
            let unread = pair.to_server.get(key, 0, vec![0; 8]);
            pair.until(|| unread.is_finished());
            drop(unread);
            fails_once();

            pair.finish(pair.to_server.get(key, 0, vec![0; 8])).unwrap_err();
            pair.finish(flush()).expect("a failure that was read is not reported again");
        }
    }
}

#[test]
fn a_worker_flush_reports_an_access_dropped_on_a_failed_endpoint() {
    let pair = Pair::new("tcp");
    let region = Region::new(&pair.context, 8, Access::ReadWrite).unwrap();
    let key = pair.to_server.open_key(&region.key()).unwrap();
    let Pair { client, server, to_server, to_client, .. } = pair;
    drop((server, to_client));
    to_server.get(&key, 0, vec![0; 8]).wait().unwrap_err();
    for access in DROPPED_ACCESSES {
        access(&to_server, &key);
        client.flush().wait().unwrap_err();
        client.flush().wait().unwrap();
    }
}

#[test]
fn a_worker_flush_waits_for_open_endpoints_and_a_close_for_its_own() {
    let pair = Pair::new("tcp");
    let region = Region::new(&pair.context, 16, Access::ReadWrite).unwrap();
    let key = pair.to_server.open_key(&region.key()).unwrap();
    let second = pair.client.connect(&pair.server.address(), ErrorMode::Peer).unwrap();
    let landed = || [0, 1].map(|index| region.words()[index].load(Relaxed));
    let put = |to: &Endpoint, at, word: u64| drop(to.put(&key, at, word.to_ne_bytes().into()));
    put(&pair.to_server, 0, 1);
    put(&second, 8, 2);
    pair.finish(pair.client.flush()).unwrap();
    assert_eq!(landed(), [1, 2]);

    put(&second, 8, 3);
    let close = second.close();
    assert!(pair.client.flush().is_finished() && !close.is_finished());
    pair.finish(close).unwrap();
    assert_eq!(landed(), [1, 3]);
}

#[test]
fn another_thread_may_drop_a_region_in_the_middle_of_a_put() {
    const SIZE: usize = 4 << 20;
    for transports in ["self,sm", "self"] {
        let context = context(transports);
        let worker = Worker::new(&context).unwrap();
        let to_myself = worker.connect(&worker.address(), ErrorMode::Peer).unwrap();
        let region = Region::new(&context, SIZE, Access::ReadWrite).unwrap();
        let key = to_myself.open_key(&region.key()).unwrap();
        let (is_dropped, (tell, told)) = (AtomicBool::new(false), mpsc::channel::<()>());
        thread::scope(|scope| {
            let is_dropped = &is_dropped;
            scope.spawn(move || {
                while region.words()[0].load(Relaxed) == 0 && told.try_recv().is_err() {
                    thread::yield_now();
                }
                drop(region);
                is_dropped.store(true, Relaxed);
            });
            let mut data = Ok(vec![1; SIZE]);
            while let Ok(buffer) = data {
                let was_dropped = is_dropped.load(Relaxed);
                data = to_myself.put(&key, 0, buffer).wait();
                data = data.and_then(|buffer| to_myself.flush().wait().map(|()| buffer));
                assert!(data.is_err() || !was_dropped, "the key outlived its region");
            }
            _ = tell.send(());
            assert_eq!(data.unwrap_err().kind(), ErrorKind::AccessDenied);
        });
    }
}
