//! Both matching queues against plain lists, with few masks and with many, and the work that
//! they do as they grow.
#![allow(unsafe_code)]

use std::rc::Rc;

use ferrolane_core::wire::Header;
use ferrolane_core::{Buffer, Options, Owned, Ref, Request, Started, Status, Worker, cancel, tag};
use ferrolane_sim::solo::{Solo, Tap};
use ferrolane_sim::{Heap, Rng};

const TAG_BITS: u32 = 6;
const STEPS: u64 = 3000;

struct Receive {
    tag: u64,
    mask: u64,
    request: Ref<Request<Solo>>,
}

fn run(seed: u64) {
    let (rng, heap) = (Rng::new(seed), Heap::numbered(0));
    let worker = Solo::worker(heap, usize::MAX);
    let tap = Solo::attach(&worker, 0, false, false);
    let any_bits = || rng.word() % (1 << TAG_BITS);
    let masks: Vec<u64> =
        (0..rng.pick(&[1, 3, 20, 300])).map(|_| any_bits() | any_bits()).collect();
    let (mut posted, mut waiting) = (Vec::<Receive>::new(), Vec::<u64>::new());
    let (mut send_share, mut deepest) = (0, (0, 0));
    for step in 0..STEPS {
        if step % 300 == 0 {
            send_share = if send_share == 1 { 9 } else { 1 };
        }
        // A message's number is in the bits that no mask looks at.
        let (tag, mask) = (step << TAG_BITS | any_bits(), rng.pick(&masks));
        let oldest = waiting.iter().position(|other| (other ^ tag) & mask == 0);
        if rng.below(10) < send_share {
            let taker = posted.iter().position(|receive| (receive.tag ^ tag) & receive.mask == 0);
            // Without memory for an index, the answer must be the same.
            heap.is_dry.set(taker.is_some() && rng.one_in(4));
            tap.feed(Header::Tag { tag }, &[]);
            while worker.progress() > 0 {}
            match taker.map(|index| posted.remove(index).request) {
                Some(request) => {
                    assert_eq!(request.status(), Some(Status::OK), "seed {seed}, step {step}");
                    assert_eq!(request.report().tag, tag, "seed {seed}, step {step}");
                    // SAFETY: this is the only handle to the request, and it is not used again.
                    unsafe { Request::release(request, false) };
                }
                None => waiting.push(tag),
            }
        } else if rng.one_in(4) {
            heap.is_dry.set(rng.one_in(4));
            let found = tag::probe(&worker, tag, mask, false).map(|message| message.tag());
            assert_eq!(found, oldest.map(|index| waiting[index]), "seed {seed}, step {step}");
        } else if rng.one_in(8) && !posted.is_empty() {
            let request = posted.remove(rng.below(posted.len())).request;
            cancel::request(request);
            assert_eq!(request.status(), Some(Status::CANCELED), "seed {seed}, step {step}");
            // SAFETY: this is the only handle to the request, and it is not used again.
            unsafe { Request::release(request, false) };
        } else {
            let owner = worker.worker();
            match (tag::receive(&owner, tag, mask, Buffer::EMPTY, &Options::default()), oldest) {
                (Started::Finished(report), Some(index)) => {
                    assert_eq!(report.tag, waiting.remove(index), "seed {seed}, step {step}")
                }
                (Started::Pending(handle), None) => {
                    // SAFETY: the handle is fresh.
                    let request = unsafe { Request::from_handle(handle) };
                    posted.push(Receive { tag, mask, request });
                }
                _ => panic!("seed {seed}, step {step}: the model found {oldest:?}"),
            }
        }
        heap.is_dry.set(false);
        deepest = (deepest.0.max(posted.len()), deepest.1.max(waiting.len()));
    }
    assert!(deepest.0 > 20 && deepest.1 > 20, "seed {seed} needs no index: {deepest:?}");
    assert_eq!(worker.object_counts().blocks, waiting.len());
}

#[test]
fn the_oldest_candidate_always_wins() {
    (0..100).for_each(run);
}

/// A worker whose every match is checked by the tag that it reports.
struct Bench {
    worker: Owned<Worker<Solo>>,
    tap: Rc<Tap>,
    rng: Rng,
}

impl Bench {
    fn new() -> Bench {
        let worker = Solo::worker(Heap::numbered(0), usize::MAX);
        Bench { tap: Solo::attach(&worker, 0, false, false), worker, rng: Rng::new(1) }
    }

    fn send(&self, tag: u64) {
        self.tap.feed(Header::Tag { tag }, &[]);
        while self.worker.progress() > 0 {}
    }

    fn receive(&self, tag: u64, mask: u64) -> Started {
        tag::receive(&self.worker, tag, mask, Buffer::EMPTY, &Options::default())
    }

    fn post(&self, tag: u64, mask: u64) -> Ref<Request<Solo>> {
        let Started::Pending(handle) = self.receive(tag, mask) else { panic!("{tag} was there") };
        // SAFETY: the handle is fresh.
        unsafe { Request::from_handle(handle) }
    }

    fn fill(&self, request: Ref<Request<Solo>>, tag: u64) {
        self.send(tag);
        assert_eq!((request.status(), request.report().tag), (Some(Status::OK), tag));
        // SAFETY: this is the only handle to the request, and it is not used again.
        unsafe { Request::release(request, false) };
    }

    fn take(&self, tag: u64, mask: u64) {
        assert!(matches!(self.receive(tag, mask), Started::Finished(report) if report.tag == tag));
    }

    fn miss(&self, tag: u64, mask: u64) {
        assert!(tag::probe(&self.worker, tag, mask, false).is_none());
    }
}

/// Eight times the items may take twice the steps for each. A quadratic cost takes eight times.
fn assert_in_proportion(work: impl Fn(&Bench, u64)) {
    let [few, many] = [2000, 16_000].map(|count| {
        let bench = Bench::new();
        work(&bench, count);
        bench.worker.matching_steps()
    });
    assert!(few >= 2000, "{few} steps are no deep search");
    assert!(many <= 16 * few, "{few} steps grew to {many}");
}

/// A tag with its number in each of four fields.
fn fields(number: u64) -> u64 {
    number * 0x0001_0001_0001_0001
}

/// Masks of which none includes another, and each of which tells all `fields` apart.
fn unrelated_masks(count: u64, rng: &Rng) -> Vec<u64> {
    (0..count).map(|index| 0xffff << (index % 4 * 16) | rng.word()).collect()
}

#[test]
fn receives_under_many_masks_cost_in_proportion() {
    for mask_count in [1, 12, 100] {
        assert_in_proportion(|bench, count| {
            let masks = unrelated_masks(mask_count, &bench.rng);
            let post = |number| bench.post(fields(number), masks[number as usize % masks.len()]);
            let posted: Vec<_> = (0..count).map(post).collect();
            (0..count).rev().for_each(|number| bench.fill(posted[number as usize], fields(number)));
        });
    }
}

#[test]
fn receives_with_one_off_masks_leave_nothing_behind() {
    assert_in_proportion(|bench, count| {
        let posted: Vec<_> = (0..count).map(|number| bench.post(number, u64::MAX)).collect();
        let mut chunks = None;
        for number in (0..count).rev() {
            let one_off = bench.post(1 << 20, bench.rng.word() | 1 << 20);
            bench.fill(posted[number as usize], number);
            cancel::request(one_off);
            assert_eq!(one_off.status(), Some(Status::CANCELED));
            // SAFETY: this is the only handle to the request, and it is not used again.
            unsafe { Request::release(one_off, false) };
            let now = Heap::numbered(0).chunks();
            assert!(now <= *chunks.get_or_insert(now), "cancelled receives hold memory");
        }
    });
}

#[test]
fn messages_under_masks_in_rotation_cost_in_proportion() {
    for mask_count in [1, 5, 12, 100] {
        assert_in_proportion(|bench, count| {
            let masks = unrelated_masks(mask_count, &bench.rng);
            (0..count).for_each(|number| bench.send(fields(number)));
            for (number, &mask) in (0..count).rev().zip(masks.iter().cycle()) {
                bench.take(fields(number), mask);
                bench.miss(fields(number), mask);
            }
        });
    }
}

#[test]
fn messages_that_come_and_go_behind_a_deep_queue_cost_in_proportion() {
    assert_in_proportion(|bench, count| {
        let masks = unrelated_masks(12, &bench.rng);
        (0..count).for_each(|number| bench.send(fields(number)));
        for (number, &mask) in (count..4 * count).zip(masks.iter().cycle()) {
            bench.send(fields(number));
            bench.take(fields(number), mask);
        }
    });
}

#[test]
fn one_off_masks_share_an_index_of_messages() {
    assert_in_proportion(|bench, count| {
        (0..count).for_each(|number| bench.send(fields(number)));
        let chunks = Heap::numbered(0).chunks();
        (0..count).rev().for_each(|number| {
            bench.take(fields(number), bench.rng.word() | 0xffff << 32);
            assert!(Heap::numbered(0).chunks() < chunks + 16, "one-off masks take memory");
        });
    });
}

#[test]
fn a_long_line_of_one_tag_does_not_delay_probes_for_others() {
    assert_in_proportion(|bench, count| {
        (0..count).for_each(|_| bench.send(0));
        bench.send(u64::MAX);
        (1..count).for_each(|number| bench.miss(number, u64::MAX));
    });
}

#[test]
fn deep_queues_give_the_same_answers_without_memory() {
    let (bench, heap) = (Bench::new(), Heap::numbered(0));
    let masks = unrelated_masks(12, &bench.rng);
    (0..3000).for_each(|number| bench.send(fields(number)));
    for (number, &mask) in (0..3000).rev().zip(masks.iter().cycle()) {
        heap.is_dry.set(number / 200 % 2 == 0);
        let found = tag::probe(&bench.worker, fields(number), mask, false);
        assert_eq!(found.map(|message| message.tag()), Some(fields(number)));
        heap.is_dry.set(false);
        if number % 2 == 0 && number / 200 % 2 == 1 {
            bench.take(fields(number), mask);
        }
    }
}
