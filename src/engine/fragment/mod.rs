//! One fragment alone: `decrypt` it if need be, `validate` it, and keep its `content`.
//!
//! A [`Validation`] depends only on the fragment, on its MergeTarget's spec, on the keys that decrypt it and on the
//! roles of the permission sets that it names. So merges and reviews can reuse it until one of those changes. Whatever depends on the time or on other
//! objects belongs in `decide`, and must never be put into a validation.

mod content;
mod decrypt;
mod origin;
mod validate;

use super::model::{KeyRules, KnownRoles, Rules};
use crate::api;
use crate::engine::limits::{cached_bytes, memory};
use crate::finding::Finding;
use crate::k8s::Object;
pub use content::{Content, growth};
pub use decrypt::Keyring;
pub use origin::FragmentOrigin;
pub use validate::{Circumstances, TimedEntry, Validation, validate};

/// Checks the fragment that `origin` names in `object`.
pub fn validate_fragment(
    origin: &FragmentOrigin,
    object: &Object,
    rules: &Rules,
    key: &KeyRules,
    keyring: &Keyring<'_>,
    roles: KnownRoles<'_>,
) -> Validation {
    if object.is_stub {
        return Validation::refused(cached_bytes::exceeded(origin.namespace()));
    }
    let Some(text) = object.data.get(&*origin.id.key) else { return Validation::refused(Finding::not_text()) };
    let tenant = origin.tenant().map(|namespace| &**namespace);
    let circumstances = Circumstances { policy: &rules.policy, tenant, has_end: has_end(object), roles };
    let mut validation = keyring.open(text, |text| validate(key, circumstances, text));
    let kept = validation.content.as_deref().map_or(0, Content::memory_cost);
    validation.cost += memory::cost_of_fragment(text, kept, &validation.findings);
    validation
}

/// Whether it is meant to expire, whenever that may be.
pub fn has_end(object: &Object) -> bool {
    object.meta.annotations.get(api::EXPIRES).is_some()
}
