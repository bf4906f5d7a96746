//! The mark: an annotation on the target that says in brief what is ours. It is written by the same
//! patch as the data, so it goes wherever the target goes, and is true even when no record is.
//!
//! This is a stored format, JSON. Every later release must read version 1. It holds no text of any
//! fragment, and for keys without entries no digest either, since the target may be a Secret.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::{KeyRecord, PermissionSetRoles, Record};
use crate::access::arn::Arn;
use crate::access::permission_set;
use crate::api::{self, Format, is_default};
use crate::format::Entry;
use crate::k8s::{Object, name};

const VERSION: u32 = 1;
pub(super) const TAG_LENGTH: usize = 4;
const VALUE_LENGTH: usize = 8;
const ITEM_LENGTH: usize = TAG_LENGTH + VALUE_LENGTH;
/// What the API server allows all the annotations of one object.
const ALL_ANNOTATIONS: usize = 256 << 10;
/// The other half is left to other writers, such as `kubectl apply`.
const LARGEST: usize = ALL_ANNOTATIONS / 2;
/// Room for our other annotations, and for the serial to grow.
const SLACK: usize = 1024;
/// They take under 40 KiB. Any more are only in the record.
const MOST_PERMISSION_SETS: usize = 200;

/// A short digest of a fragment's name.
pub type Tag = CompactString;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    version: u32,
    /// The ID and the serial that the record had when this was written.
    pub record: String,
    pub serial: u64,
    pub keys: BTreeMap<Arc<str>, KeyMark>,
    #[serde(rename = "permissionSets", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub permission_sets: PermissionSetRoles,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyMark {
    pub format: Format,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub provider: String,
    /// The length of the key's first content, or zero in a key of entries. Absent if the key did not exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first: Option<usize>,
    /// For each namespace a row of items. An item is a fragment's tag, and then either the start of
    /// one entry's fingerprint or the length of the fragment's text.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    namespaces: BTreeMap<Arc<str>, String>,
    /// Some namespaces were left out for want of room.
    #[serde(default, skip_serializing_if = "is_default")]
    pub incomplete: bool,
}

pub struct Item<'a> {
    pub namespace: &'a Arc<str>,
    pub tag: &'a str,
    pub value: &'a str,
}

impl KeyMark {
    /// The tag of an entry that several fragments give together.
    pub const SHARED: &str = "----";

    pub fn new(record: &KeyRecord) -> Self {
        Self {
            format: record.format,
            provider: record.provider.clone(),
            first: record.first.as_deref().map(crate::text::bytes::len),
            namespaces: BTreeMap::new(),
            incomplete: false,
        }
    }

    pub fn digest(entry: &Entry) -> CompactString {
        entry.fingerprint.abbreviated(VALUE_LENGTH)
    }

    /// Each of `entries` comes with its fragment's namespace and tag. Their order, and the length of
    /// the first content, mean nothing here and must not cause a write.
    pub fn of_entries<'a>(record: &KeyRecord, entries: impl Iterator<Item = (Arc<str>, Tag, &'a Entry)>) -> Self {
        let mut items: Vec<_> = entries.map(|(namespace, tag, entry)| (tag, Self::digest(entry), namespace)).collect();
        items.sort_unstable();
        let mut mark = Self { first: record.first.as_ref().map(|_| 0), ..Self::new(record) };
        items.iter().for_each(|(tag, digest, namespace)| mark.add(namespace, tag, digest));
        mark
    }

    pub fn add_text(&mut self, namespace: &Arc<str>, tag: &str, length: usize) {
        self.add(namespace, tag, &format!("{length:0VALUE_LENGTH$}"));
    }

    fn add(&mut self, namespace: &Arc<str>, tag: &str, value: &str) {
        let row = self.namespaces.entry(namespace.clone()).or_default();
        row.push_str(tag);
        row.push_str(value);
    }

    /// In the order in which the fragments are merged.
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        self.namespaces.iter().flat_map(|(namespace, row)| {
            (0..row.len()).step_by(ITEM_LENGTH).filter_map(move |start| {
                let (tag, value) = row.get(start..start + ITEM_LENGTH)?.split_at_checked(TAG_LENGTH)?;
                Some(Item { namespace, tag, value })
            })
        })
    }

    pub fn empty_record(&self) -> KeyRecord {
        KeyRecord::new(self.format, &self.provider, None)
    }

    fn is_well_formed(&self) -> bool {
        let is_row = |row: &String| row.is_ascii() && row.len().is_multiple_of(ITEM_LENGTH);
        let is_namespace = |namespace: &str| namespace.is_empty() || name::is_namespace(namespace);
        self.namespaces.iter().all(|(namespace, row)| is_namespace(namespace) && is_row(row))
    }
}

impl Mark {
    pub fn new(record: &Record, keys: BTreeMap<Arc<str>, KeyMark>, roles: &PermissionSetRoles) -> Self {
        let permission_sets = roles.clone().into_iter().take(MOST_PERMISSION_SETS).collect();
        Self { version: VERSION, record: record.id.clone(), serial: record.serial, keys, permission_sets }
    }

    /// Anyone who may write the target can write its annotations, so anything odd counts as no mark.
    pub fn read(object: &Object) -> Option<Self> {
        let mark: Self = serde_json::from_str(object.meta.annotations.get(api::MARK)?).ok()?;
        let storage = object.id.kind.storage();
        let keys_fit = mark
            .keys
            .iter()
            .all(|(name, key)| name::is_data_key(name) && storage.accepts(key.format) && key.is_well_formed());
        let is_sane = mark.version == VERSION && mark.record.len() <= 64 && mark.serial < u64::MAX / 2;
        let is_its_role = |(name, role): (&String, &String)| {
            let fits = Arn::parse(role).is_ok()
                && permission_set::of_role(role).is_some_and(|own| own.eq_ignore_ascii_case(name));
            role.is_empty() || fits
        };
        (is_sane && keys_fit && mark.permission_sets.iter().all(is_its_role)).then_some(mark)
    }

    pub fn text(&self) -> String {
        // Maps with text keys always serialise.
        serde_json::to_string(self).unwrap_or_default()
    }

    /// A serial alone is not worth a write.
    pub fn says_the_same(&self, other: &Self) -> bool {
        self.record == other.record && self.keys == other.keys && self.permission_sets == other.permission_sets
    }

    pub fn is_complete(&self) -> bool {
        self.keys.values().all(|key| !key.incomplete)
    }

    /// As much of the mark as there is room for on `object`, because a mark must never be the reason
    /// that a write is refused. Trusted namespaces come first and then the smallest, so that a tenant
    /// with many entries crowds out only itself.
    pub fn fitted(mut self, object: Option<&Object>, is_trusted: impl Fn(&str) -> bool) -> Option<Self> {
        let taken = object.map_or(0, |object| object.meta.other_annotation_bytes);
        let room = ALL_ANNOTATIONS.saturating_sub(taken).min(LARGEST).checked_sub(SLACK)?;
        let mut rows = Vec::new();
        for (name, key) in &mut self.keys {
            rows.extend(
                std::mem::take(&mut key.namespaces).into_iter().map(|(namespace, row)| (name.clone(), namespace, row)),
            );
        }
        rows.sort_by_cached_key(|(_, namespace, row)| (!is_trusted(namespace), row.len()));
        let frame = Self { serial: 0, ..self.clone() }.text().len();
        let field_names = self.keys.len() * r#","namespaces":{},"incomplete":true"#.len();
        let mut room = room.checked_sub(frame + field_names)?;
        for (name, namespace, row) in rows {
            let key = self.keys.get_mut(&name)?;
            match room.checked_sub(namespace.len() + row.len() + r#""":"","#.len()) {
                Some(left) => {
                    room = left;
                    key.namespaces.insert(namespace, row);
                }
                None => key.incomplete = true,
            }
        }
        Some(self)
    }
}
