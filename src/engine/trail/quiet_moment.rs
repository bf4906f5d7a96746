//! Tells a change that a new policy lets through from one that a fragment's author made. To a merge both look the same.

use std::collections::HashMap;
use std::sync::Arc;

use super::position::Explanation;
use crate::engine::pipeline::MergeResult;
use crate::engine::record::Cause;
use crate::engine::stores::audit::Change;
use crate::k8s::{Object, ObjectRef};

/// The spec and the fragments when there was last nothing to do.
#[derive(Default)]
pub struct QuietMoment {
    generation: Option<i64>,
    objects: HashMap<ObjectRef, Arc<Object>>,
}

impl QuietMoment {
    pub fn update(&mut self, merge: &MergeResult) {
        let plan = &merge.plan;
        if plan.write.is_some() || plan.withheld.is_some() || merge.access_entries.is_unfinished {
            return;
        }
        self.generation = merge.target.meta.generation;
        let objects = merge.fragments.iter().filter_map(|fragment| fragment.object.clone());
        self.objects = objects.map(|object| (object.id.clone(), object)).collect();
    }

    pub fn explain(&self, merge: &MergeResult, change: &Change) -> Explanation {
        let why = Explanation::of(change);
        if why.cause == Cause::Fragment
            && self.generation != merge.target.meta.generation
            && self.is_unedited(merge, change)
        {
            return Explanation { cause: Cause::Policy, user: None, ..why };
        }
        why
    }

    fn is_unedited(&self, merge: &MergeResult, change: &Change) -> bool {
        let Some(id) = &change.fragment else { return false };
        let now = merge.target.rules.keys.keys().find_map(|key| merge.fragment(key, id)?.object.as_ref());
        now.zip(self.objects.get(&id.object)).is_some_and(|(now, then)| then.is_the_same_fragment(now))
    }
}
