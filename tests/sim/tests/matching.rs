//! Both matching queues against plain lists, with more masks than there are indexes.
#![allow(unsafe_code)]

use ferrolane_core::wire::Header;
use ferrolane_core::{Buffer, Options, Ref, Request, Started, Status, cancel, tag};
use ferrolane_sim::solo::Solo;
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
    let masks: Vec<u64> = (0..rng.pick(&[1, 3, 20])).map(|_| any_bits() | any_bits()).collect();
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
                    Request::release(request, false);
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
            Request::release(request, false);
        } else {
            let owner = ferrolane_core::Worker::as_ref(&worker);
            match (tag::receive(owner, tag, mask, Buffer::EMPTY, &Options::default()), oldest) {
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
    assert_eq!(worker.census().blocks, waiting.len());
}

#[test]
fn the_oldest_candidate_always_wins() {
    (0..100).for_each(run);
}
