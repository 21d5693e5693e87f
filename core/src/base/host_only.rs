//! State that takes no RAM on a microcontroller.

/// Whether this is built for a machine with an operating system.
pub(crate) const IS_HOST: bool = cfg!(not(target_os = "none"));

/// The state of an ability that firmware lacks. Every use is behind a test of that ability.
///
/// It depends on the target because the size of a type cannot depend on a trait's constant.
#[repr(transparent)]
pub(crate) struct HostOnly<T> {
    slot: [T; IS_HOST as usize],
}

impl<T> HostOnly<T> {
    pub fn new(make: impl Fn() -> T) -> Self {
        HostOnly { slot: core::array::from_fn(|_| make()) }
    }
}

impl<T: Default> Default for HostOnly<T> {
    fn default() -> Self {
        Self::new(T::default)
    }
}

impl<T> core::ops::Deref for HostOnly<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.slot.first().expect("firmware has no such state")
    }
}
