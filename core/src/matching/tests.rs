//! Both queues against MPI's rule, applied to a plain vector: the oldest candidate matches.

use core::cell::Cell;
use std::vec::Vec;

use super::{Posted, PostedReceive, Unexpected, UnexpectedMessage};
use crate::base::Ref;
use crate::base::testing::{Item, for_seeds, heap, item};

#[derive(Default)]
struct Fields {
    tag: Cell<u64>,
    mask_and_order: Cell<(u64, u64)>,
    position: Cell<u32>,
    is_queued: Cell<bool>,
}

/// Stands for both a receive and a message.
type Fake = Item<Fields>;

impl PostedReceive for Fake {
    const INDEXED: bool = true;

    fn note_posted(&self, tag: u64, mask: u64, order: u64) {
        self.0.tag.set(tag);
        self.0.mask_and_order.set((mask, order));
        self.0.is_queued.set(true);
    }

    fn matching_tag(&self) -> u64 {
        self.0.tag.get()
    }

    fn mask_and_order(&self) -> (u64, u64) {
        self.0.mask_and_order.get()
    }

    fn note_removed(&self) {
        self.0.is_queued.set(false);
    }
}

impl UnexpectedMessage for Fake {
    const INDEXED: bool = true;

    fn matching_tag(&self) -> u64 {
        self.0.tag.get()
    }

    fn position(&self) -> &Cell<u32> {
        &self.0.position
    }

    fn note_queued(&self, is_queued: bool) {
        self.0.is_queued.set(is_queued);
    }
}

fn fake(tag: u64) -> Ref<Fake> {
    item(Fields { tag: tag.into(), ..Fields::default() })
}

const SOURCE: u64 = 0xffff << 32;
const TAG: u64 = 0xffff;

/// A communicator, a source and a tag, as MPI packs them. The mask is mostly exact, and else has
/// `MPI_ANY_SOURCE`, `MPI_ANY_TAG`, both, or any bits.
fn tag_and_mask(below: &mut dyn FnMut(usize) -> usize, tags: usize) -> (u64, u64) {
    let tag = (below(2) as u64) << 48 | (below(6) as u64) << 32 | below(tags) as u64;
    let wildcards = [SOURCE, SOURCE, TAG, SOURCE | TAG, below(64) as u64];
    (tag, !wildcards.get(below(20)).unwrap_or(&0))
}

/// A queue fills for a while and then drains, so that indexes are made, grow and are dropped.
fn is_filling(round: usize) -> bool {
    round % 2000 < 700
}

#[test]
fn a_message_matches_the_oldest_receive() {
    for_seeds(12, |below| {
        let (heap, tags, is_scarce) = (heap(), 1 << below(9), below(3) == 0);
        let (posted, mut model) = (Posted::new(heap), Vec::<(Ref<Fake>, u64, u64)>::new());
        for round in 0..4000 {
            heap.is_dry.set(is_scarce && below(4) > 0);
            let (tag, mask) = tag_and_mask(below, tags);
            if below(10) < if is_filling(round) { 8 } else { 2 } {
                let receive = fake(0);
                posted.push(receive, tag, mask);
                model.push((receive, tag, mask));
            } else if below(3) == 0 && !model.is_empty() {
                let (cancelled, ..) = model.remove(below(model.len()));
                posted.remove(cancelled);
            } else {
                let oldest = model.iter().position(|(_, wanted, mask)| wanted & mask == tag & mask);
                let expected = oldest.map(|at| model.remove(at).0);
                assert!(posted.take(tag) == expected, "round {round}");
                assert!(expected.is_none_or(|receive| !receive.0.is_queued.get()));
            }
            assert_eq!(posted.is_empty(), model.is_empty());
        }
        assert!(posted.steps() > 0, "no search was deep");
        drop(posted);
        assert_eq!(heap.chunks.get(), 0);
    });
}

#[test]
fn a_receive_matches_the_oldest_message() {
    for_seeds(12, |below| {
        let (heap, tags, is_scarce) = (heap(), 1 << below(9), below(3) == 0);
        let (unexpected, mut model) = (Unexpected::new(heap), Vec::<(Ref<Fake>, u64)>::new());
        for round in 0..4000 {
            heap.is_dry.set(is_scarce && below(4) > 0);
            let (tag, mask) = tag_and_mask(below, tags);
            if below(10) < if is_filling(round) { 8 } else { 2 } {
                let message = fake(tag);
                unexpected.push(message);
                model.push((message, tag));
                continue;
            }
            let oldest = model.iter().position(|(_, has)| has & mask == tag & mask);
            assert!(unexpected.find(tag, mask) == oldest.map(|at| model[at].0), "round {round}");
            // A probe leaves its message, and a peer's failure removes any.
            let any = (!model.is_empty()).then(|| below(model.len()));
            if let Some(at) = [None, any, oldest, oldest][below(4)] {
                let (message, _) = model.remove(at);
                unexpected.remove(message);
                assert!(!message.0.is_queued.get());
            }
        }
        assert!(unexpected.iter().eq(model.iter().map(|(message, _)| *message)));
        assert!(unexpected.steps() > 0, "no search was deep");
        drop(unexpected);
        assert_eq!(heap.chunks.get(), 0);
    });
}

/// Newest first is the worst order for a list, which would take `DEPTH / 2` steps a match.
#[test]
fn a_match_in_a_deep_queue_takes_few_steps() {
    const DEPTH: u64 = 4000;
    for (shift, mask) in [(0, !0), (32, !0), (0, !SOURCE), (32, !TAG)] {
        let (posted, unexpected) = (Posted::new(heap()), Unexpected::new(heap()));
        let tags = (0..DEPTH).map(|number| number << shift);
        let pairs: Vec<_> = tags.map(|tag| (tag, fake(0), fake(tag))).collect();
        for &(tag, receive, message) in &pairs {
            posted.push(receive, tag, mask);
            unexpected.push(message);
        }
        for &(tag, receive, message) in pairs.iter().rev() {
            assert!(posted.take(tag) == Some(receive));
            assert!(unexpected.find(tag, mask) == Some(message));
            unexpected.remove(message);
        }
        let steps = [posted.steps(), unexpected.steps()].map(|steps| steps / DEPTH);
        assert!(steps.iter().all(|&steps| steps < 16), "{steps:?} with mask {mask:#x}");
    }
}
