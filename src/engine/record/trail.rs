//! Where the audit trail stands. A record only carries this, and `engine::trail` says what is in it.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// It stays JSON text, because every replica holds it and only a new leader reads it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredTrail(Arc<RawValue>);

impl StoredTrail {
    pub fn new(position: &impl Serialize) -> Option<Self> {
        serde_json::value::to_raw_value(position).ok().map(|json| Self(json.into()))
    }

    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.0.get()).ok()
    }
}

impl PartialEq for StoredTrail {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.get() == other.0.get()
    }
}
