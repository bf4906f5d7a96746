//! Who is mapped to what, and who may grant what, whatever stores it.
//!
//! A [`Grant`] gives one IAM principal (`arn`) a username and groups, which may hold templates (`template`).
//! A store's own type carries a grant by implementing [`Mapping`]. A [`MappingTable`] holds the mappings that
//! count in one store.
//!
//! A [`Policy`] has `teams`. Seen from one namespace it is a [`Tenant`], which checks a mapping against the lists,
//! and in `escalation` against what `rbac` gives its names. `time_limit` says how long it may live.
//! `access_entry` says what EKS can make of a grant.

mod access_entry;
pub mod arn;
mod arn_pattern;
mod escalation;
mod grant;
mod lint;
mod names;
pub mod pattern;
pub mod permission_set;
mod policy;
mod prefix_index;
mod rbac;
mod table;
mod teams;
pub mod template;
mod tenant;
mod time_limit;

pub use access_entry::{
    AccessEntry, STANDARD, admin_policy, default_username, name_not_for_tenants, node_type, node_type_fits, translate,
    why_inexpressible,
};
pub use escalation::Given;
pub use grant::{Grant, List, MASTERS, Mapping, NODES, RESERVED_PREFIXES};
pub use lint::check_spec;
pub use names::{GivenName, MappingPart, NameKind};
pub use policy::Policy;
pub use rbac::{BINDING_BYTES_PER_NAMESPACE, BindingsWithin, BoundNames, Rbac, RbacBody, RbacObject};
pub use table::MappingTable;
pub use teams::{Team, parse_lifetime};
pub use tenant::{Objection, Tenant};
pub use time_limit::TimeLimit;
