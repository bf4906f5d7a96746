//! The server answers as soon as aws-auth is merged. Until the admins' other targets are too, a review that concerns
//! one of them waits a moment, since its verdict would miss a conflict with what is live.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::cluster::Store;
use crate::engine::{ClusterState, Resource};
use crate::k8s::Object;

/// After this the review goes ahead. The merge still refuses whatever its verdict misses.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct FirstMerges {
    are_done: AtomicBool,
}

impl FirstMerges {
    pub fn are_done(&self, state: &ClusterState) -> bool {
        if self.are_done.load(Ordering::Relaxed) {
            return true;
        }
        let are_done = state.snapshot.targets.of_admins().all(|target| state.is_merged(&target.name));
        self.are_done.fetch_or(are_done, Ordering::Relaxed);
        are_done
    }
}

/// The state against which to judge `resource`.
pub async fn wait_for(store: &Store, resource: Option<&Resource>) -> Arc<ClusterState> {
    let Some(object) = resource.and_then(Resource::as_object) else { return store.state() };
    let mut changes = store.on_any();
    let merged = async {
        while !has_merges_for(&store.state(), object) {
            let _ = changes.changed().await;
        }
    };
    let _ = tokio::time::timeout(LONGEST_WAIT, merged).await;
    store.state()
}

fn has_merges_for(state: &ClusterState, object: &Object) -> bool {
    let snapshot = &state.snapshot;
    let fed = snapshot.destinations(object).into_iter().map(|destination| &destination.target.name);
    let mut concerned = fed.chain(snapshot.owner_of(&object.id).map(|owner| &owner.name));
    concerned.all(|name| !snapshot.settings.is_admin(&name.namespace) || state.is_merged(name))
}
