//! What is to become of one key of the target, and of what the record and the mark say about it.

use std::sync::Arc;

use crate::engine::merge::Inputs;
use crate::engine::record::{KeyMark, KeyRecord};

pub struct KeyPlan {
    pub name: Arc<str>,
    pub change: TextChange,
    /// True whether or not the write lands.
    pub intent: Option<KeyRecord>,
    /// True once the write has landed. Absent if the key is no longer ours then.
    pub settled: Option<KeyRecord>,
    pub mark: Option<KeyMark>,
}

#[derive(PartialEq)]
pub enum TextChange {
    Keep,
    Set(Arc<str>),
    Remove,
}

impl KeyPlan {
    /// The key's text does not change, so what the record and the mark say of it stays true.
    pub fn untouched(inputs: &Inputs<'_>, name: &Arc<str>) -> Self {
        let record = inputs.record.keys.get(name);
        let present_mark = inputs.mark.and_then(|mark| mark.keys.get(name));
        let mark = record.and_then(|record| record.mark.as_ref().or(present_mark));
        Self {
            name: name.clone(),
            change: TextChange::Keep,
            intent: record.cloned(),
            settled: record.cloned(),
            mark: mark.cloned(),
        }
    }
}

impl TextChange {
    /// From `present` to `desired`, where `None` is a key that does not exist.
    pub fn between(present: Option<&Arc<str>>, desired: Option<Arc<str>>) -> Self {
        match desired {
            _ if desired.as_ref() == present => Self::Keep,
            Some(text) => Self::Set(text),
            None => Self::Remove,
        }
    }

    /// The key's text after the change.
    pub fn applied_to<'a>(&'a self, present: Option<&'a Arc<str>>) -> Option<&'a Arc<str>> {
        match self {
            Self::Keep => present,
            Self::Set(text) => Some(text),
            Self::Remove => None,
        }
    }
}
