//! A deadline of one part of the worker. The worker asks its platform for the earliest of them.

use core::cell::Cell;

use crate::base::Millis;

#[derive(Default)]
pub(crate) struct Timer(Cell<Option<Millis>>);

impl Timer {
    #[inline]
    pub fn deadline(&self) -> Option<Millis> {
        self.0.get()
    }

    pub fn set(&self, deadline: Millis) {
        self.0.set(Some(deadline));
    }

    /// Returns whether it was running.
    pub fn stop(&self) -> bool {
        self.0.take().is_some()
    }
}
