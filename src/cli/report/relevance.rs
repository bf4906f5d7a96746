//! Which objects are any of our business.
//!
//! A repository has many ConfigMaps and Secrets that nothing merges. Where we cannot see what one will become, we go by
//! the words in all that is said of it: it cannot become a fragment unless something names the key and the labels.

use crate::api::{self, Kind, MERGE_LABEL};
use crate::cli::input::{Document, Unjudged, Unseen};
use crate::engine::{MergeSource, Resource, Snapshot};
use crate::k8s::{ObjectRef, Place};
use crate::{sops, yaml};

/// Whether the object is merged or checked as it stands in its file.
pub fn is_merged_or_checked(resource: &Resource, snapshot: &Snapshot) -> bool {
    match resource {
        Resource::MergeTarget(_) | Resource::MergeSource(_) => true,
        Resource::Object(object) => {
            object.id.kind == Kind::SecretProviderClass
                || object.id.is_aws_auth()
                || object.meta.labels.contains_key(MERGE_LABEL)
                || snapshot.owner_of(&object.id).is_some()
                || snapshot.selecting(object).next().is_some()
        }
        Resource::Namespace(_) | Resource::Release(_) | Resource::Rbac(_) => false,
    }
}

/// Whether the object could be, once it is patched, filled in or mended.
pub fn may_matter(document: &Document, snapshot: &Snapshot) -> bool {
    if document.resource.as_ref().is_some_and(|resource| is_merged_or_checked(resource, snapshot)) {
        return true;
    }
    let mut text = yaml::write(&document.node);
    if let Some(resource) = &document.resource {
        // Kustomizations add labels that the file does not show.
        text.extend(resource.meta().labels.keys().map(|label| format!("{label}\n")));
    }
    if let Some(Unjudged::Patched(patches)) = &document.unjudged {
        text.extend(patches.iter().map(|(_, patch)| &*patch.text));
    }
    text.contains(sops::MARKER) || is_ours_by_name(&document.place, snapshot) || may_be_ours(&text, snapshot)
}

pub fn unseen_may_matter(unseen: &Unseen, snapshot: &Snapshot) -> bool {
    let text = &unseen.text;
    let is_ours = match &unseen.warning.finding.place {
        Some(place) => is_ours_by_name(place, snapshot),
        None => mentions(text, api::API_VERSION) || mentions(text, "kind: SecretProviderClass"),
    };
    if is_ours || may_be_ours(text, snapshot) {
        return true;
    }
    let Some(patch) = &unseen.patch else { return false };
    // The object is elsewhere, and may have all that the patch does not name.
    let names_a_part = |source: &MergeSource| {
        mentions(text, &source.key) || source.spec.selector.keys().any(|label| mentions(text, label))
    };
    mentions(text, api::PREFIX)
        || snapshot.sources.values().any(|source| names_a_part(source))
        || targets(snapshot).iter().any(|target| patch.may_change(target.kind.name(), &target.name.name))
}

/// By its kind, or by having a target's name. The namespace is left aside, since it may be set later.
fn is_ours_by_name(place: &Place, snapshot: &Snapshot) -> bool {
    if ![Kind::ConfigMap.name(), Kind::Secret.name()].contains(&place.kind) {
        return true;
    }
    targets(snapshot).iter().any(|target| target.kind.name() == place.kind && target.name.name == place.object.name)
}

fn targets(snapshot: &Snapshot) -> Vec<ObjectRef> {
    let merged = snapshot.targets.values().filter_map(|target| target.rules.object.clone());
    merged.chain([ObjectRef::aws_auth()]).collect()
}

/// Whether it could be a fragment, or be renamed to aws-auth.
fn may_be_ours(text: &str, snapshot: &Snapshot) -> bool {
    let names_all = |source: &MergeSource| {
        mentions(text, &source.key) && source.spec.selector.keys().all(|label| mentions(text, label))
    };
    mentions(text, MERGE_LABEL)
        || mentions(text, &ObjectRef::aws_auth().name.name)
        || snapshot.sources.values().any(|source| names_all(source))
}

/// A JSON patch writes a slash in a name as `~1`.
fn mentions(text: &str, name: &str) -> bool {
    text.contains(name) || text.contains(&name.replace('/', "~1"))
}
