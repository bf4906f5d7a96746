//! The role that each permission set was last known to have, so that it holds while IAM cannot be reached.
//!
//! This is a stored format, in the record's `stores` and in the mark. Every later release must read version 1.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Record;

const STORE: &str = "permissionSets";
const VERSION: u32 = 1;

/// By a permission set's name in lower case, its role's ARN with the path. That is empty once the role has gone.
pub type PermissionSetRoles = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    roles: PermissionSetRoles,
}

impl Record {
    pub fn permission_sets(&self) -> PermissionSetRoles {
        let stored = self.stores.get(STORE).and_then(|stored| Stored::deserialize(stored).ok());
        stored.filter(|stored| stored.version == VERSION).map(|stored| stored.roles).unwrap_or_default()
    }

    pub fn set_permission_sets(&mut self, roles: &PermissionSetRoles) {
        if roles.is_empty() {
            self.stores.remove(STORE);
        } else {
            self.stores.insert(STORE.into(), json!(Stored { version: VERSION, roles: roles.clone() }));
        }
    }
}
