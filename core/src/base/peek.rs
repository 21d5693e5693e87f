//! Addresses in another thread's objects, and the copies through which they are read.

use core::cell::Cell;
use core::marker::PhantomData;

use super::{Hook, HostOnly, List, Ref, Status};

/// Bounds every walk, since a concurrent change may make a list look endless.
pub(crate) const LONGEST_WALK: usize = 1 << 18;

/// Copies memory without dereferencing it, as the kernel can.
pub trait Peek {
    /// Leaves `into` as it is if there is no memory at the address.
    fn peek(&self, address: usize, into: &mut [u8]);
}

/// Where a `T` was when last seen. It is a number, and promises nothing.
pub struct At<T>(pub(crate) usize, PhantomData<fn() -> T>);

impl<T> Clone for At<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for At<T> {}

/// The place of a field, as in `field!(peer, Peer<P>, id)`.
macro_rules! field {
    ($at:expr, $owner:ty, $($name:ident).+) => {
        $at.part(core::mem::offset_of!($owner, $($name).+), |owner: &$owner| &owner.$($name).+)
    };
}
pub(crate) use field;

impl<T> At<T> {
    pub fn of(object: &T) -> At<T> {
        At(core::ptr::from_ref(object).expose_provenance(), PhantomData)
    }

    /// `_select` only fixes the types.
    pub(crate) fn part<F>(self, offset: usize, _select: impl Fn(&T) -> &F) -> At<F> {
        self.offset(offset)
    }

    pub(crate) fn offset<F>(self, bytes: usize) -> At<F> {
        At(self.0.wrapping_add(bytes), PhantomData)
    }

    fn bytes<const N: usize>(self, memory: &impl Peek) -> [u8; N] {
        let mut bytes = [0; N];
        memory.peek(self.0, &mut bytes);
        bytes
    }

    /// The first byte, which of a `repr(u8)` enum is its discriminant.
    pub(crate) fn first_byte(self, memory: &impl Peek) -> u8 {
        self.bytes::<1>(memory)[0]
    }

    /// Reads the nullable pointer with which a `T` starts.
    pub(crate) fn pointer<U>(self, memory: &impl Peek) -> Option<At<U>> {
        const { assert!(size_of::<T>() >= size_of::<usize>()) };
        let address = usize::from_ne_bytes(self.bytes(memory));
        (address != 0).then_some(At(address, PhantomData))
    }

    pub(crate) fn get(self, memory: &impl Peek) -> T::Value
    where
        T: Plain,
    {
        T::read(self.offset(0), memory)
    }
}

impl<T> At<HostOnly<T>> {
    pub(crate) fn inner(self) -> At<T> {
        self.offset(0)
    }
}

impl<T, const N: usize> At<[T; N]> {
    pub(crate) fn index(self, index: usize) -> At<T> {
        self.offset(index * size_of::<T>())
    }
}

/// A type of which any bytes at all make a value.
pub(crate) trait Plain: Sized {
    type Value;
    fn read(at: At<Self>, memory: &impl Peek) -> Self::Value;
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Plain for $type {
            type Value = $type;

            fn read(at: At<Self>, memory: &impl Peek) -> $type {
                <$type>::from_ne_bytes(at.bytes(memory))
            }
        }
    )*};
}

plain!(u8, u32, u64, usize);

impl Plain for bool {
    type Value = bool;

    fn read(at: At<Self>, memory: &impl Peek) -> bool {
        at.first_byte(memory) != 0
    }
}

impl Plain for Status {
    type Value = Status;

    fn read(at: At<Self>, memory: &impl Peek) -> Status {
        Status(at.first_byte(memory) as i8)
    }
}

impl<T> Plain for Option<Ref<T>> {
    type Value = Option<At<T>>;

    fn read(at: At<Self>, memory: &impl Peek) -> Option<At<T>> {
        at.pointer(memory)
    }
}

impl<T: Plain> Plain for Cell<T> {
    type Value = T::Value;

    fn read(at: At<Self>, memory: &impl Peek) -> T::Value {
        T::read(at.offset(0), memory)
    }
}

impl<T, const HOOK: usize> At<List<T, HOOK>> {
    /// `hooks` finds an item's hooks. A list that changes meanwhile may be cut short.
    pub(crate) fn walk<const N: usize>(
        self,
        memory: &impl Peek,
        hooks: fn(At<T>) -> At<[Hook<T>; N]>,
    ) -> impl Iterator<Item = At<T>> {
        let head = field!(self, List<T, HOOK>, head).get(memory);
        let next = move |&item: &At<T>| {
            let next = field!(hooks(item).index(HOOK), Hook<T>, next).get(memory)?;
            (next.0 != head?.0 && next.0 != item.0).then_some(next)
        };
        core::iter::successors(head, next).take(LONGEST_WALK)
    }
}
