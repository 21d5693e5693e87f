//! The values of the wire format, and the cursors that read and write them.
//!
//! Hosts inline all of this for speed. Firmware has flash for only one copy.

use crate::Status;

pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn take<T: Field>(&mut self) -> Option<T> {
        T::read(self)
    }

    #[inline(always)]
    pub fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }
}

/// Writes into a slice that the caller has made long enough.
pub struct Filler<'a>(pub &'a mut [u8]);

impl Filler<'_> {
    #[inline(always)]
    pub fn put<T: Field>(&mut self, value: T) {
        value.write(self);
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn bytes(&mut self, bytes: &[u8]) {
        let (head, rest) = core::mem::take(&mut self.0).split_at_mut(bytes.len());
        head.copy_from_slice(bytes);
        self.0 = rest;
    }
}

pub trait Field: Sized {
    /// The most bytes that a value takes.
    const SIZE: usize;

    #[inline(always)]
    fn size(&self) -> usize {
        Self::SIZE
    }

    fn read(from: &mut Cursor<'_>) -> Option<Self>;
    fn write(self, to: &mut Filler<'_>);
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Field for $type {
            const SIZE: usize = size_of::<$type>();

            #[cfg_attr(not(target_os = "none"), inline(always))]
            fn read(from: &mut Cursor<'_>) -> Option<Self> {
                Some(Self::from_le_bytes(from.bytes(Self::SIZE)?.try_into().ok()?))
            }

            #[cfg_attr(not(target_os = "none"), inline(always))]
            fn write(self, to: &mut Filler<'_>) {
                to.bytes(&self.to_le_bytes());
            }
        }
    )*};
}

integers!(u8, i8, u16, u32, u64, u128);

impl Field for bool {
    const SIZE: usize = 1;

    fn read(from: &mut Cursor<'_>) -> Option<Self> {
        from.take::<u8>().map(|byte| byte != 0)
    }

    fn write(self, to: &mut Filler<'_>) {
        to.put(u8::from(self));
    }
}

impl Field for Status {
    const SIZE: usize = 1;

    fn read(from: &mut Cursor<'_>) -> Option<Self> {
        from.take().map(Status::final_from)
    }

    fn write(self, to: &mut Filler<'_>) {
        to.put(self.0);
    }
}

/// Declares a struct that goes on the wire field by field.
macro_rules! record {
    ($(#[$note:meta])* $name:ident { $($(#[$about:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$note])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name {
            $($(#[$about])* pub $field: $type,)*
        }

        impl $crate::wire::Field for $name {
            const SIZE: usize = 0 $(+ <$type as $crate::wire::Field>::SIZE)*;

            #[inline(always)]
            fn size(&self) -> usize {
                0 $(+ $crate::wire::Field::size(&self.$field))*
            }

            #[cfg_attr(not(target_os = "none"), inline(always))]
            fn read(from: &mut $crate::wire::Cursor<'_>) -> Option<Self> {
                Some($name { $($field: from.take()?,)* })
            }

            #[cfg_attr(not(target_os = "none"), inline(always))]
            fn write(self, to: &mut $crate::wire::Filler<'_>) {
                $(to.put(self.$field);)*
            }
        }
    };
}

/// Declares an enum that goes on the wire as a 32-bit code and its variant's fields.
macro_rules! choice {
    ($(#[$note:meta])* $name:ident, $longest:ident {
        $($(#[$about:meta])* $variant:ident = $code:literal { $($field:ident: $type:ty),* })*
    }) => {
        $(#[$note])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum $name {
            $($(#[$about])* $variant { $($field: $type),* },)*
        }

        pub const $longest: usize = {
            let mut longest = 0;
            $(
                let size = 4 $(+ <$type as $crate::wire::Field>::SIZE)*;
                if size > longest {
                    longest = size;
                }
            )*
            longest
        };

        impl $name {
            /// The most bytes that a value of this variant takes.
            pub const fn max_size(&self) -> usize {
                match self {
                    $($name::$variant { .. } => 4 $(+ <$type as $crate::wire::Field>::SIZE)*,)*
                }
            }

            #[cfg_attr(not(target_os = "none"), inline(always))]
            pub fn size(&self) -> usize {
                match self {
                    $($name::$variant { $($field),* } => {
                        4 $(+ $crate::wire::Field::size($field))*
                    })*
                }
            }

            /// Fills the first `size()` bytes of `to`.
            #[cfg_attr(not(target_os = "none"), inline(always))]
            pub fn write(self, to: &mut [u8]) {
                let mut to = $crate::wire::Filler(to);
                match self {
                    $($name::$variant { $($field),* } => {
                        to.put::<u32>($code);
                        $(to.put($field);)*
                    })*
                }
            }

            /// The value at the start of `bytes`, and what follows it.
            #[cfg_attr(not(target_os = "none"), inline(always))]
            pub fn parse(bytes: &[u8]) -> Option<(Self, &[u8])> {
                let mut from = $crate::wire::Cursor(bytes);
                let value = match from.take::<u32>()? {
                    $($code => $name::$variant { $($field: from.take()?),* },)*
                    _ => return None,
                };
                Some((value, from.0))
            }
        }
    };
}

pub(super) use {choice, record};
