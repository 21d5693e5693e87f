//! One collective's buffers on every member, and what a plain loop says that they must hold.

use std::ffi::{c_char, c_uint, c_void};
use std::ptr::{null, null_mut};

use ferrolane_core::coll::{Block, Blocks, Description, Kind, Shape};

use crate::Rng;

const WORD: usize = size_of::<u64>();
/// Fills what no collective may write: the gaps between blocks, and a word behind each buffer.
const UNTOUCHED: u64 = 0x5555_5555_5555_5555;

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub kind: Kind,
    pub root: usize,
    /// In words. A kind of variable length has blocks of up to this many.
    pub count: usize,
    pub in_place: bool,
    /// Reduces with an operator that does not commute.
    pub stable: bool,
}

/// A stable operand is the function x -> high * x + low, and two are combined by composing them.
fn combine(stable: bool, left: u64, right: u64) -> u64 {
    if !stable {
        return left.wrapping_add(right);
    }
    let ([a, b], [c, d]) = ([left >> 32, left], [right >> 32, right]);
    a.wrapping_mul(c) << 32 | a.wrapping_mul(d).wrapping_add(b) & u64::from(u32::MAX)
}

pub(super) unsafe extern "C" fn reduce(
    operator: *mut c_void,
    from: *mut c_char,
    into: *mut c_char,
    count: c_uint,
    _: *mut c_void,
) {
    for index in 0..count as usize {
        // SAFETY: both hold `count` words.
        unsafe {
            let (from, into) = (from.cast::<u64>().add(index), into.cast::<u64>().add(index));
            *into = combine(!operator.is_null(), *from, *into);
        }
    }
}

/// The sources and the destinations. Small groups get repeats, and members that list themselves.
pub(super) fn neighbours(size: usize, index: usize) -> [Vec<u32>; 2] {
    let around = |steps: [usize; 3]| steps.map(|step| ((index + step) % size) as u32).to_vec();
    [around([3 * size - 1, 1, 3 * size - 3]), around([1, size - 1, 3])]
}

#[derive(Default)]
pub(super) struct Part {
    input: Vec<u64>,
    output: Vec<u64>,
    original: Vec<u64>,
    expected: Vec<u64>,
    sent: Vec<Block>,
    received: Vec<Block>,
}

impl Blocks for Part {
    fn sent(&self, index: usize) -> Block {
        self.sent[index]
    }

    fn received(&self, index: usize) -> Block {
        self.received[index]
    }
}

/// Places blocks from the last to the first, with `gap` words between them or in order without.
fn lay_out(blocks: &[Vec<u64>], gap: usize) -> (Vec<u64>, Vec<Block>) {
    let (mut words, mut places) = (Vec::new(), vec![Block::default(); blocks.len()]);
    for step in 0..blocks.len() {
        let index = if gap == 0 { step } else { blocks.len() - 1 - step };
        let (offset, length) = (words.len() * WORD, blocks[index].len() * WORD);
        places[index] = Block { offset: offset.cast_signed(), length };
        words.extend(blocks[index].iter().chain(&vec![UNTOUCHED; gap]));
    }
    words.push(UNTOUCHED);
    (words, places)
}

impl Case {
    pub const fn of(kind: Kind, count: usize) -> Case {
        Case { kind, root: 0, count, in_place: false, stable: false }
    }

    fn is_in_place(&self, member: usize) -> bool {
        let has_both = member == self.root || !self.kind.has_root();
        self.in_place && has_both && self.kind != Kind::Neighbours
    }

    /// The blocks that a member gives.
    fn given(&self, size: usize, member: usize, rng: &Rng) -> Vec<Vec<u64>> {
        let varied = |key: usize| self.count * (key % 4) / 3;
        let lengths = match self.kind {
            Kind::Barrier => vec![],
            Kind::Bcast | Kind::Scatter if member != self.root => vec![],
            Kind::Scatter | Kind::Alltoall | Kind::ReduceScatter => vec![self.count; size],
            Kind::Allgatherv => vec![varied(member + 1)],
            Kind::Alltoallw if self.in_place => (0..size).map(|to| varied(member + to)).collect(),
            Kind::Alltoallw => (0..size).map(|to| varied(member + 3 * to + 1)).collect(),
            Kind::Neighbours => (0..3).map(|place| varied(member + place)).collect(),
            _ => vec![self.count],
        };
        // An odd factor keeps every operand's trace in the result.
        lengths.iter().map(|&length| (0..length).map(|_| rng.word() | 1 << 32).collect()).collect()
    }

    /// The reference: the blocks that a member must end up with.
    fn due(&self, given: &[Vec<Vec<u64>>], member: usize) -> Vec<Vec<u64>> {
        let column = |index: usize| given.iter().map(move |blocks| blocks[index].clone());
        let fold = |index| {
            let pair = |left: Vec<u64>, right: Vec<u64>| {
                left.iter().zip(right).map(|(&a, b)| combine(self.stable, a, b)).collect()
            };
            column(index).reduce(pair).into_iter().collect()
        };
        match self.kind {
            Kind::Barrier => vec![],
            Kind::Reduce | Kind::Gather if member != self.root => vec![],
            Kind::Bcast => given[self.root].clone(),
            Kind::Scatter => vec![given[self.root][member].clone()],
            Kind::Reduce | Kind::Allreduce => fold(0),
            Kind::ReduceScatter => fold(member),
            Kind::Gather | Kind::Allgather | Kind::Allgatherv => column(0).collect(),
            Kind::Alltoall | Kind::Alltoallw => column(member).collect(),
            Kind::Neighbours => {
                let [sources, _] = neighbours(given.len(), member);
                sources.iter().zip(0..).map(|(&from, i)| given[from as usize][i].clone()).collect()
            }
        }
    }

    pub(super) fn parts(&self, size: usize, rng: &Rng) -> Vec<Part> {
        let given: Vec<_> = (0..size).map(|member| self.given(size, member, rng)).collect();
        (0..size).map(|member| self.part(&given, member)).collect()
    }

    fn part(&self, given: &[Vec<Vec<u64>>], member: usize) -> Part {
        let gap = usize::from(self.kind.is_variable());
        let (input, sent) = lay_out(&given[member], gap);
        let (mut expected, received) = lay_out(&self.due(given, member), gap);
        let mut output = vec![UNTOUCHED; expected.len()];
        match self.kind {
            _ if !self.is_in_place(member) => {}
            Kind::Scatter => expected.fill(UNTOUCHED),
            Kind::Gather | Kind::Allgather | Kind::Allgatherv => {
                let own = &given[member][0];
                output[received[member].offset as usize / WORD..][..own.len()].copy_from_slice(own);
            }
            Kind::ReduceScatter => {
                output.clone_from(&input);
                expected = [&expected[..self.count], &input[self.count..]].concat();
            }
            _ => output.clone_from(&input),
        }
        Part { original: input.clone(), input, output, expected, sent, received }
    }

    /// A buffer that the member has no use for is null.
    pub(super) fn describe(&self, member: usize, part: &mut Part) -> Description {
        let Case { kind, stable, .. } = *self;
        let in_place = self.is_in_place(member);
        let has_input = !part.sent.is_empty() && (!in_place || kind == Kind::Scatter);
        let length = match kind {
            Kind::Allgatherv => part.sent[0].length,
            Kind::Barrier | Kind::Alltoallw | Kind::Neighbours => 0,
            _ => self.count * WORD,
        };
        let root = if kind.has_root() { self.root } else { 0 };
        let element = if kind.reduces() { WORD } else { 1 };
        let [from, to] = [&part.input, &part.output].map(|words| words.as_ptr().addr());
        let choices = [kind as usize, root, length, in_place.into(), stable.into(), from, to];
        Description {
            signature: std::array::from_fn(|index| choices.get(index).map_or(0, |&n| n as u64)),
            input: if has_input { part.input.as_mut_ptr().cast() } else { null_mut() },
            output: if part.received.is_empty() {
                null_mut()
            } else {
                part.output.as_mut_ptr().cast()
            },
            shape: Shape { kind, root, length, element, in_place, stable },
            operator: std::ptr::without_provenance_mut(stable.into()),
            datatype: null_mut(),
            callback: null(),
            persistent: false,
            is_barrier: kind == Kind::Barrier,
            mock: false,
        }
    }
}

impl Part {
    pub fn is_right(&self) -> bool {
        self.output == self.expected && self.input == self.original
    }

    /// Called when the collective has ended: from now on nothing may use the buffers.
    pub fn seal(&mut self) {
        self.input.fill(!UNTOUCHED);
        self.output.fill(!UNTOUCHED);
    }

    pub fn is_still_sealed(&self) -> bool {
        self.output.iter().all(|&word| word == !UNTOUCHED)
    }
}
