//! Why a principal's mapping changes. The books store it, since the call to EKS can come many merges later.

use serde::{Deserialize, Serialize};

use super::FragmentId;

/// What a fragment did with its entry for one principal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub fragment: FragmentId,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// A fragment was selected or edited.
    Fragment,
    /// A fragment, its label or its source went away.
    Removed,
    Denied,
    /// The fragment's time was up.
    Expired,
    /// `mode: Revoke` took it away.
    Policy,
    /// Another writer removed an entry of ours.
    Restored,
    /// The mapping went from one store to the other, and its principal has what it had.
    Moved,
    /// Another writer changed the target.
    Foreign,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fragment => "fragment",
            Self::Removed => "removed",
            Self::Denied => "denied",
            Self::Expired => "expired",
            Self::Policy => "policy",
            Self::Restored => "restored",
            Self::Moved => "moved",
            Self::Foreign => "foreign",
        }
    }
}
