//! What a collective is asked to do.

use core::ffi::c_void;

/// Declares an enum whose variants have names for settings and for people.
macro_rules! named {
    ($(#[$note:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$note])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$about])* $variant,)*
        }

        impl $name {
            pub const ALL: [$name; [$($text),*].len()] = [$($name::$variant),*];

            pub const fn name(self) -> &'static str {
                match self {
                    $($name::$variant => $text,)*
                }
            }
        }
    };
}

named! {
    Kind {
        Barrier = "barrier",
        Bcast = "bcast",
        Reduce = "reduce",
        Allreduce = "allreduce",
        Gather = "gather",
        Scatter = "scatter",
        Allgather = "allgather",
        Allgatherv = "allgatherv",
        Alltoall = "alltoall",
        Alltoallw = "alltoallw",
        ReduceScatter = "reduce_scatter",
        Neighbours = "neighbor_alltoallw",
    }
}

named! {
    Algorithm {
        Tree = "tree",
        Pipeline = "pipeline",
        Doubling = "doubling",
        Halving = "halving",
        Ring = "ring",
        Bruck = "bruck",
        Pairwise = "pairwise",
    }
}

impl Kind {
    pub const fn has_root(self) -> bool {
        matches!(self, Kind::Bcast | Kind::Reduce | Kind::Gather | Kind::Scatter)
    }

    pub const fn reduces(self) -> bool {
        matches!(self, Kind::Reduce | Kind::Allreduce | Kind::ReduceScatter)
    }

    /// Whether [`Blocks`] give its lengths.
    pub const fn is_variable(self) -> bool {
        matches!(self, Kind::Allgatherv | Kind::Alltoallw | Kind::Neighbours)
    }

    pub(super) const fn has_two_levels(self) -> bool {
        matches!(self, Kind::Barrier | Kind::Bcast | Kind::Reduce | Kind::Allreduce)
    }
}

/// All that a plan of fixed lengths depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub kind: Kind,
    /// Zero for a kind without one.
    pub root: usize,
    /// The bytes of one member's block, or of the whole for a bcast, reduce or allreduce.
    pub length: usize,
    /// The bytes of an element of a reduction, and 1 for other kinds.
    pub element: usize,
    /// This member's input lies in its output. For a scatter, the output lies in the input.
    pub in_place: bool,
    /// Operands are combined in the order of the members.
    pub stable: bool,
}

/// The caller's parameters as they were given. Equal ones stand for equal descriptions.
pub type Signature = [u64; 11];

#[derive(Clone, Copy)]
pub struct Description {
    pub signature: Signature,
    pub input: *mut u8,
    pub output: *mut u8,
    pub shape: Shape,
    /// These two are passed to the group's [`super::Reducer`].
    pub operator: *mut c_void,
    pub datatype: *mut c_void,
    /// Kept for the caller.
    pub callback: *const c_void,
    /// It can be started again and again, until it is destroyed.
    pub persistent: bool,
    /// Collectives that are started later wait for its end.
    pub is_barrier: bool,
    /// It is planned only to be printed, and sends nothing.
    pub mock: bool,
}

/// A part of a buffer. The offset may be negative.
#[derive(Clone, Copy, Debug, Default)]
pub struct Block {
    pub offset: isize,
    pub length: usize,
}

/// The blocks of a kind with variable lengths, by member or by neighbour.
pub trait Blocks {
    /// It is not called for an allgatherv, or in place.
    fn sent(&self, index: usize) -> Block;
    fn received(&self, index: usize) -> Block;
}

/// A group's settings, which must be equal on all members.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    /// By [`Kind`]. `None` chooses by size.
    pub algorithms: [Option<Algorithm>; Kind::ALL.len()],
    /// The bytes in one stage of a pipeline.
    pub segment: usize,
    pub two_levels: bool,
}

impl Tuning {
    pub const DEFAULT: Tuning =
        Tuning { algorithms: [None; Kind::ALL.len()], segment: 256 << 10, two_levels: true };
}
