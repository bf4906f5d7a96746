//! How many bytes of one namespace's objects are held in memory.
//!
//! Watches bring whatever has the right label, however large and many. Beyond a namespace's limit an
//! object is held as a stub, without its text. A stub is still selected, so its live entries stay and its
//! deletion still revokes them, and it is read again once there is room.

use crate::finding::{Code, Finding};
use crate::k8s::Object;

/// Small objects have a limit of their own, so that a few large ones cannot crowd out ordinary fragments.
const LARGEST_SMALL: usize = 16 << 10;
const SMALL_BYTES: usize = 16 << 20;
const LARGE_BYTES: usize = 32 << 20;

/// The bytes that are held for one namespace.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct CachedBytes {
    small: usize,
    large: usize,
}

impl CachedBytes {
    fn pool(&mut self, footprint: usize) -> (&mut usize, usize) {
        if footprint <= LARGEST_SMALL { (&mut self.small, SMALL_BYTES) } else { (&mut self.large, LARGE_BYTES) }
    }

    pub fn add(&mut self, object: &Object) {
        if !object.is_stub {
            *self.pool(object.footprint).0 += object.footprint;
        }
    }

    pub fn subtract(&mut self, object: &Object) {
        if !object.is_stub {
            *self.pool(object.footprint).0 -= object.footprint;
        }
    }

    /// What no source selects gets only half the room, which leaves the other half to fragments.
    pub fn has_room(mut self, footprint: usize, is_selected: bool) -> bool {
        let (used, limit) = self.pool(footprint);
        *used + footprint <= if is_selected { limit } else { limit / 2 }
    }
}

pub fn exceeded(namespace: &str) -> Finding {
    let message = format!(
        "the namespace {namespace} has more labelled or selected objects than are held for it ({} MiB, and {} MiB of small ones); delete or unlabel some",
        LARGE_BYTES >> 20,
        SMALL_BYTES >> 20
    );
    Finding::error(Code::NamespaceBudget, message)
}
