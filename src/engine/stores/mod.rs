//! Turns what is desired into writes, as values. `text` plans the write to the target and its record, and `eks` the
//! calls for access entries. The two are carried out apart, so neither waits for the other. `audit` says who gains
//! and loses, and `remaining` who keeps what was taken away.

pub mod audit;
pub mod eks;
pub mod remaining;
pub mod text;

/// The places in which access can be given.
#[derive(Clone, Copy, PartialEq)]
pub enum MappingStore {
    AwsAuth,
    AccessEntries,
    /// A key in the format `Lines`, such as Argo CD's policy.
    Lines,
}

impl MappingStore {
    /// What the audit trail and the status call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::AwsAuth => "aws-auth",
            Self::AccessEntries => "accessEntries",
            Self::Lines => "lines",
        }
    }
}
