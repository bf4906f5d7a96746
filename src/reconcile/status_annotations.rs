//! Writes the status annotation on each fragment whose status has changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::json;

use super::Reconciler;
use super::housekeeping::{done, has_basics};
use super::repeats::Repeats;
use crate::api;
use crate::cluster::ApiError;
use crate::engine::ClusterState;
use crate::engine::status::{Synced, annotation_for, assess};
use crate::k8s::{Name, Object, ObjectRef};
use crate::runtime::{off_thread, rest_after};

/// So many are written before the rest are worked out afresh.
const MOST_PER_ROUND: usize = 200;

/// The resourceVersion at which the API server refused to annotate an object. It would do so again.
type Refused = HashMap<ObjectRef, String>;

pub async fn run(reconciler: &Reconciler) -> anyhow::Result<()> {
    let refused = Arc::new(Mutex::new(Refused::new()));
    let repeats = Arc::new(Mutex::new(Repeats::default()));
    let round = || async {
        let started = Instant::now();
        let state = reconciler.store.state();
        let mut synced = HashMap::new();
        let mut all_done = true;
        for target in state.snapshot.targets.values() {
            let health = reconciler.store.health(&target.name);
            // Nothing changes while a MergeTarget is stuck, so only looking again can notice.
            all_done &= health.lag.is_none();
            synced.insert(target.name.clone(), assess(target, &state.merge(target), &health));
        }
        if !has_basics(&state.snapshot) {
            return true;
        }
        let (known, written) = (refused.clone(), repeats.clone());
        let Outdated { due: outdated, has_delayed } =
            off_thread(move || outdated(&state, &synced, &mut known.lock(), &mut written.lock())).await;
        all_done &= !has_delayed;
        let took = started.elapsed();

        let is_full_round = outdated.len() == MOST_PER_ROUND;
        for (object, status) in outdated {
            if !reconciler.leadership.is_held() {
                break;
            }
            let version = &object.meta.resource_version;
            let patch = json!({"metadata": {"resourceVersion": version, "annotations": {api::STATUS: status}}});
            let result = reconciler.cluster.patch(object.id.kind.endpoint(), &object.id.name, &patch).await.map(drop);
            match result.as_ref().map_err(ApiError::code) {
                Ok(()) => repeats.lock().note_write(&object, &status),
                Err(None | Some(409 | 429)) => all_done = false,
                Err(Some(_)) => drop(refused.lock().insert(object.id.clone(), version.clone())),
            }
            done(result, "annotate a fragment");
        }
        // A merge keeps the objects that it was made from, which are now held twice.
        if is_full_round {
            reconciler
                .store
                .state()
                .snapshot
                .targets
                .of_admins()
                .for_each(|target| reconciler.store.retry(&target.name));
        }
        rest_after(took).await;
        all_done
    };
    reconciler.on_changes(round).await
}

struct Outdated {
    due: Vec<(Arc<Object>, String)>,
    has_delayed: bool,
}

/// Namespaces take turns, so that one with thousands of fragments holds up no other's.
fn outdated(
    state: &ClusterState,
    synced: &HashMap<Name, Synced>,
    refused: &mut Refused,
    repeats: &mut Repeats,
) -> Outdated {
    repeats.forget_old();
    let mut has_delayed = false;
    let objects = &state.snapshot.objects;
    refused.retain(|id, version| objects.get(id).is_some_and(|object| object.meta.resource_version == *version));
    let mut counts: HashMap<&str, usize> = HashMap::new();
    let mut outdated = Vec::new();
    for object in objects.values().filter(|object| !refused.contains_key(&object.id)) {
        let Some(status) = annotation_for(state, synced, object) else { continue };
        if object.meta.annotations.get(api::STATUS) == Some(&status) {
            continue;
        }
        if repeats.has_to_wait(object, &status) {
            has_delayed = true;
            continue;
        }
        let turn = counts.entry(&object.id.name.namespace).or_default();
        *turn += 1;
        outdated.push((*turn, object.clone(), status));
    }
    outdated.sort_by_key(|(turn, ..)| *turn);
    let due = outdated.into_iter().take(MOST_PER_ROUND).map(|(_, object, status)| (object, status)).collect();
    Outdated { due, has_delayed }
}
