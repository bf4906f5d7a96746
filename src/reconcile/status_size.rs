//! Keeps a status small enough for etcd, whatever tenants put in their fragments.

use std::collections::HashMap;

use crate::engine::Fragment;

/// Room for texts, counted as the API server stores them.
pub struct Room(pub usize);

impl Room {
    /// Takes room for `text`, if there is enough. Go writes `<`, `>`, `&` and control characters as six bytes each.
    pub fn take(&mut self, text: &str) -> bool {
        let stored_size = |byte: u8| match byte {
            b'"' | b'\\' | b'\n' => 2,
            b'<' | b'>' | b'&' | ..b' ' => 6,
            _ => 1,
        };
        let size: usize = text.bytes().map(stored_size).sum();
        let fits = size <= self.0;
        if fits {
            self.0 -= size;
        }
        fits
    }
}

/// Each namespace's first fragment, then each one's second, and so on. A tenant with many hides only its own.
pub fn in_turns<'a>(fragments: impl Iterator<Item = &'a Fragment>) -> Vec<&'a Fragment> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    let numbered = |fragment: &'a Fragment| {
        let count = counts.entry(fragment.origin.namespace()).or_default();
        *count += 1;
        (*count, fragment)
    };
    let mut fragments: Vec<_> = fragments.map(numbered).collect();
    fragments.sort_by_key(|(turn, _)| *turn);
    fragments.into_iter().map(|(_, fragment)| fragment).collect()
}
