//! How long a neighbour that was away is left alone.

use core::cell::Cell;

const LONGEST: u8 = 127;

/// After each request for help that goes unanswered, twice as many operations make none.
#[derive(Default)]
pub(crate) struct Pause {
    length: Cell<u8>,
    left: Cell<u8>,
    pub is_final: Cell<bool>,
}

impl Pause {
    /// Counts one operation.
    pub(super) fn is_over(&self) -> bool {
        self.left.replace(self.left.get().saturating_sub(1)) == 0 && !self.is_final.get()
    }

    pub(super) fn note(&self, was_helped: bool) {
        let longer = (2 * self.length.get() + 1).min(LONGEST);
        self.length.set(if was_helped { 0 } else { longer });
        self.left.set(self.length.get() / 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_doubles_up_to_a_limit_and_ends_with_the_first_help() {
        let pause = Pause::default();
        let lengths = [0, 0, 0, 0, 0, 0, 0, 0, 1, 0].map(|helps| {
            pause.note(helps == 1);
            (0..).take_while(|_| !pause.is_over()).count()
        });
        assert_eq!(lengths, [0, 1, 3, 7, 15, 31, 63, 63, 0, 0]);
    }
}
