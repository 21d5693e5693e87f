//! The buffers of operations. Each is painted when its operation ends, and must then stay so.

use std::cell::{Cell, OnceCell};
use std::ffi::c_void;
use std::sync::LazyLock;

use ferrolane_core::{Buffer, Segment, Status};

use crate::Rng;
use crate::world::{World, world};

const PAINT: u8 = 0xee;

/// The bytes that operation `id` sends.
pub fn content(id: usize, length: usize) -> &'static [u8] {
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let rng = Rng::new(1);
        (0..1 << 20).map(|_| rng.word() as u8).collect()
    });
    &NOISE[id * 61 % (1 << 16)..][..length]
}

/// A length for a message, often a short one.
pub fn any_length(w: &World) -> usize {
    let longest = w.plan.longest_message();
    w.rng.below(w.rng.pick(&[1, 20, longest / 6, longest / 2, longest, longest]))
}

pub struct Memory {
    node: usize,
    bytes: Vec<Cell<u8>>,
    segments: OnceCell<Vec<Segment>>,
    /// Where a generic datatype must be asked to go on.
    position: Cell<usize>,
    /// Whether a generic datatype has yet to be finished.
    pub is_unfinished: Cell<bool>,
}

impl Memory {
    pub fn new(node: usize, length: usize) -> Memory {
        Memory {
            node,
            bytes: vec![Cell::new(PAINT); length],
            segments: OnceCell::new(),
            position: Cell::new(0),
            is_unfinished: Cell::new(false),
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.bytes.as_ptr().cast_mut().cast()
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The result must be dropped before the next call into a worker.
    pub fn view(&self) -> &[u8] {
        // SAFETY: cells have the layout of their bytes.
        unsafe { std::slice::from_raw_parts(self.start(), self.len()) }
    }

    pub fn store(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.len(), "a buffer overflows");
        // SAFETY: the range is inside the cells.
        unsafe { std::ptr::copy(bytes.as_ptr(), self.start().add(offset), bytes.len()) };
    }

    pub fn paint(&self) {
        self.bytes.iter().for_each(|byte| byte.set(PAINT));
    }

    pub fn is_painted(&self) -> bool {
        self.view().iter().fold(0, |flaws, byte| flaws | (byte ^ PAINT)) == 0
    }

    /// Whether `in_any_shape` has chosen neither segments nor a generic datatype.
    pub fn is_contiguous(&self) -> bool {
        self.segments.get().is_none() && !self.is_unfinished.get()
    }

    pub fn contiguous(&self) -> Buffer {
        // SAFETY: the model keeps every operation's memory until the seed ends.
        unsafe { Buffer::contiguous(self.start(), self.len()) }
    }

    pub fn in_any_shape(&self, rng: &Rng, sending: bool) -> Buffer {
        let state = std::ptr::from_ref(self).cast_mut().cast();
        match rng.below(5) {
            // SAFETY: as for `contiguous`.
            0 => unsafe { Buffer::segments(self.segments.get_or_init(|| self.split(rng))) }
                .expect("the lengths are small"),
            1 => {
                self.is_unfinished.set(true);
                // SAFETY: the functions take a `Memory`.
                unsafe {
                    if sending {
                        Buffer::packed(state, self.len(), pack, finish)
                    } else {
                        Buffer::unpacked(state, self.len(), unpack, finish)
                    }
                }
            }
            _ => self.contiguous(),
        }
    }

    fn split(&self, rng: &Rng) -> Vec<Segment> {
        let mut cuts: Vec<usize> = (0..3).map(|_| rng.below(self.len() + 1)).collect();
        cuts.extend([0, cuts[0], self.len()]);
        cuts.sort_unstable();
        let segment =
            |c: &[usize]| Segment { start: self.start().wrapping_add(c[0]), length: c[1] - c[0] };
        cuts.windows(2).map(segment).collect()
    }

    fn advance(&self, offset: usize, length: usize) {
        assert!(self.is_unfinished.get(), "a datatype was used after its finish");
        assert_eq!(self.position.replace(offset + length), offset, "a datatype's pieces skip");
        let w = world();
        super::reenter_from_datatype(&w, &w.nodes[self.node]);
    }
}

unsafe extern "C" fn pack(
    state: *mut c_void,
    offset: usize,
    to: *mut c_void,
    most: usize,
) -> usize {
    let w = world();
    let length = if w.rng.one_in(3) { 1 + w.rng.below(most) } else { most };
    // SAFETY: the state is a `Memory`, and the core has room for `most` bytes.
    unsafe {
        let memory = &*state.cast::<Memory>();
        memory.advance(offset, length);
        std::ptr::copy(memory.view()[offset..][..length].as_ptr(), to.cast(), length);
    }
    length
}

unsafe extern "C" fn unpack(
    state: *mut c_void,
    offset: usize,
    from: *const c_void,
    length: usize,
) -> Status {
    // SAFETY: the state is a `Memory`, and the core lends `length` bytes.
    unsafe {
        let memory = &*state.cast::<Memory>();
        memory.advance(offset, length);
        memory.store(offset, std::slice::from_raw_parts(from.cast(), length));
    }
    Status::OK
}

unsafe extern "C" fn finish(state: *mut c_void) {
    // SAFETY: the state is a `Memory`.
    let memory = unsafe { &*state.cast::<Memory>() };
    assert!(memory.is_unfinished.take(), "a datatype was finished twice");
}
