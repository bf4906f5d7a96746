//! Keeps a status small enough for etcd, whatever tenants put in their fragments.

/// Room for texts, counted as the API server stores them.
pub struct StatusBudget(pub usize);

impl StatusBudget {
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
