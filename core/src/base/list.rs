//! Intrusive circular lists. An object has one hook for each list that it can be on at once.

use core::cell::Cell;

use super::Ref;

pub struct Hook<T> {
    pub(super) next: Cell<Option<Ref<T>>>,
    previous: Cell<Option<Ref<T>>>,
}

impl<T> Hook<T> {
    pub(crate) const fn new() -> Self {
        Hook { next: Cell::new(None), previous: Cell::new(None) }
    }

    #[inline]
    pub fn is_linked(&self) -> bool {
        self.next.get().is_some()
    }

    /// The next item of a circular list whose head is kept elsewhere.
    #[inline]
    pub fn successor(&self) -> Option<Ref<T>> {
        self.next.get()
    }

    /// Forgets a list that is being dropped as a whole.
    pub fn reset(&self) {
        self.next.set(None);
    }
}

pub trait Hooked: Sized {
    fn hook(&self, which: usize) -> &Hook<Self>;
}

/// The operations for lists whose head is kept elsewhere, such as in a map.
pub(crate) mod circular {
    use super::{Hooked, Ref};

    /// Puts `item` last, or makes it a list of one.
    #[inline]
    pub fn append<T: Hooked>(head: Option<Ref<T>>, item: Ref<T>, which: usize) {
        debug_assert!(!item.hook(which).is_linked());
        let head = head.unwrap_or(item);
        let tail =
            if head == item { item } else { head.hook(which).previous.get().unwrap_or(head) };
        item.hook(which).next.set(Some(head));
        item.hook(which).previous.set(Some(tail));
        tail.hook(which).next.set(Some(item));
        head.hook(which).previous.set(Some(item));
    }

    /// Takes `item` out and returns its successor, unless it was alone.
    #[inline]
    pub fn unlink<T: Hooked>(item: Ref<T>, which: usize) -> Option<Ref<T>> {
        let next = item.hook(which).next.take().filter(|next| *next != item)?;
        let previous = item.hook(which).previous.get()?;
        previous.hook(which).next.set(Some(next));
        next.hook(which).previous.set(Some(previous));
        Some(next)
    }
}

pub(crate) struct List<T, const HOOK: usize> {
    pub(super) head: Cell<Option<Ref<T>>>,
}

impl<T: Hooked, const HOOK: usize> List<T, HOOK> {
    pub const fn new() -> Self {
        List { head: Cell::new(None) }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.head.get().is_none()
    }

    #[inline]
    pub fn first(&self) -> Option<Ref<T>> {
        self.head.get()
    }

    #[inline]
    pub fn last(&self) -> Option<Ref<T>> {
        self.head.get()?.hook(HOOK).previous.get()
    }

    #[inline]
    pub fn after(&self, item: Ref<T>) -> Option<Ref<T>> {
        item.hook(HOOK).next.get().filter(|next| Some(*next) != self.head.get())
    }

    pub fn before(&self, item: Ref<T>) -> Option<Ref<T>> {
        if Some(item) == self.head.get() { None } else { item.hook(HOOK).previous.get() }
    }

    #[inline]
    pub fn push(&self, item: Ref<T>) {
        let head = self.head.get();
        circular::append(head, item, HOOK);
        self.head.set(head.or(Some(item)));
    }

    /// Pushes `item` unless its hook is in use.
    #[inline]
    pub fn include(&self, item: Ref<T>) {
        if !item.hook(HOOK).is_linked() {
            self.push(item);
        }
    }

    /// `item` is on this list, or on none.
    #[inline]
    pub fn remove(&self, item: Ref<T>) {
        let next = circular::unlink(item, HOOK);
        if self.head.get() == Some(item) {
            self.head.set(next);
        }
    }

    #[inline]
    pub fn pop(&self) -> Option<Ref<T>> {
        let first = self.head.get()?;
        self.head.set(circular::unlink(first, HOOK));
        Some(first)
    }

    /// Makes the first item the last.
    #[inline]
    pub fn rotate(&self) {
        self.head.set(self.head.get().and_then(|first| first.hook(HOOK).next.get()));
    }

    /// Turns the list so that `item`, which is on it, comes last.
    #[inline]
    pub fn make_last(&self, item: Ref<T>) {
        self.head.set(item.hook(HOOK).next.get());
    }

    /// The item that was just yielded may be removed. Any other change may end the walk early.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Ref<T>> {
        let mut upcoming = self.first();
        core::iter::from_fn(move || {
            let item = upcoming.filter(|item| item.hook(HOOK).is_linked())?;
            upcoming = self.after(item);
            Some(item)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;
    use std::vec::Vec;

    use super::List;
    use crate::base::testing::{for_seeds, item};

    #[test]
    fn a_list_agrees_with_a_deque() {
        for_seeds(10, |below| {
            let items: Vec<_> = (0..1 + below(8)).map(item).collect();
            let (list, mut model) = (List::<_, 0>::new(), VecDeque::new());
            for _ in 0..2000 {
                let item = items[below(items.len())];
                match below(7) {
                    0..3 => {
                        list.include(item);
                        model.extend((!model.contains(&item.0)).then_some(item.0));
                    }
                    3 => {
                        list.remove(item);
                        model.retain(|&number| number != item.0);
                    }
                    4 => assert_eq!(list.pop().map(|item| item.0), model.pop_front()),
                    5 => {
                        list.rotate();
                        model.rotate_left(model.len().min(1));
                    }
                    _ => {
                        list.iter()
                            .filter(|it| it.0 % 3 == item.0 % 3)
                            .for_each(|it| list.remove(it));
                        model.retain(|number| number % 3 != item.0 % 3);
                    }
                }
                let backwards = core::iter::successors(list.last(), |&item| list.before(item));
                assert!(backwards.map(|item| item.0).eq(model.iter().rev().copied()));
                assert!(list.iter().map(|item| item.0).eq(model.iter().copied()));
            }
        });
    }
}
