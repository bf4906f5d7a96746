//! Looks things up in a sorted list in constant time, as long as they are asked for in order.

use std::cmp::Ordering;

/// Searches a sorted list for things that are mostly asked for in its own order.
#[derive(Default)]
pub struct Cursor {
    next: usize,
}

impl Cursor {
    pub fn find<T>(&mut self, sorted: &[T], compare: impl Fn(&T) -> Ordering) -> Option<usize> {
        let is_next = sorted.get(self.next).is_some_and(|item| compare(item).is_eq());
        let position = if is_next { self.next } else { sorted.binary_search_by(compare).ok()? };
        self.next = position + 1;
        Some(position)
    }
}
