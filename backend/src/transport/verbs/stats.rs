//! Counts that show how well a rail batches its work.

use std::cell::Cell;
use std::fmt;

#[derive(Default)]
pub struct Stats {
    requests: Cell<u64>,
    inline: Cell<u64>,
    signalled: Cell<u64>,
    posts: Cell<u64>,
    completions: Cell<u64>,
    /// The polls that found a completion.
    polls: Cell<u64>,
}

#[inline(always)]
fn add(count: &Cell<u64>, more: u64) {
    count.set(count.get() + more);
}

impl Stats {
    #[inline]
    pub fn note_request(&self, is_inline: bool, is_signalled: bool) {
        add(&self.requests, 1);
        add(&self.inline, is_inline.into());
        add(&self.signalled, is_signalled.into());
    }

    #[inline]
    pub fn note_post(&self) {
        add(&self.posts, 1);
    }

    #[inline]
    pub fn note_poll(&self, completions: u64) {
        add(&self.completions, completions);
        add(&self.polls, 1);
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stats { requests, inline, signalled, posts, completions, polls } = self;
        let [requests, inline, signalled, posts, completions, polls] =
            [requests, inline, signalled, posts, completions, polls].map(Cell::get);
        write!(
            to,
            "requests={requests} inline={inline} signalled={signalled} posts={posts} \
             completions={completions} polls={polls}"
        )
    }
}
