//! What is known about a cluster, or about a set of files.
//!
//! A manifest becomes a [`Resource`]: a [`MergeTarget`] or [`MergeSource`] with its defaults resolved and its
//! faults noted, a namespace, or an object. A [`Snapshot`] holds them all, with the stored records. Questions
//! about a snapshot are its methods, in one file for each topic:
//!
//! - `select`: which objects a source selects.
//! - `routing`: which key each fragment goes into.
//! - `budgets`: how much one namespace may have in it.
//! - `watches`: which watches it needs.
//!
//! `no_effect` finds the settings of a MergeTarget that do nothing.
//!
//! What EKS holds is part of it too, as an [`EksView`] of [`HeldEntry`]s.

mod budgets;
mod by_namespace;
mod eks_view;
mod faults;
mod held_entry;
mod key_rules;
mod known_roles;
mod merge_source;
mod merge_target;
pub mod no_effect;
mod permission_sets;
mod principal_view;
mod resource;
mod routing;
mod schemas;
mod select;
mod settings;
mod snapshot;
mod watch_id;
mod watches;

pub use eks_view::{Authentication, EksCluster, EksView};
pub use held_entry::{Call, EntryNames, HeldEntry};
pub use key_rules::KeyRules;
pub use known_roles::KnownRoles;
pub use merge_source::MergeSource;
pub use merge_target::{MergeTarget, Rules};
pub use permission_sets::{Lookup, RoleList};
pub use principal_view::{CallRefusal, IamAnswer, IamStatus, PrincipalView, RoleFault};
pub use resource::Resource;
pub use routing::{Destination, Selection};
pub use settings::{KmsAccess, Mode, Settings};
pub use snapshot::{Snapshot, StoredRecord};
pub use watch_id::WatchId;
