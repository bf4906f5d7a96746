//! Keeps the watched-by annotation on fragments, and takes ours off objects that are no longer any.

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Reconciler;
use super::housekeeping::{done, has_basics};
use super::repeats::Repeats;
use crate::api::{STATUS, WATCHED_BY};
use crate::cluster::ApiError;
use crate::engine::{Resource, Snapshot};
use crate::k8s::{Object, ObjectRef};

pub async fn run(reconciler: &Reconciler) -> anyhow::Result<()> {
    let repeats = Mutex::new(Repeats::default());
    let round = || async {
        repeats.lock().forget_old();
        if !has_basics(&reconciler.store.state().snapshot) {
            return true;
        }
        let mut unchecked = reconciler.store.take_unchecked();
        if unchecked.all {
            let snapshot = &reconciler.store.state().snapshot;
            let wrong = snapshot.objects.values().filter(|object| correction(snapshot, object).is_some());
            unchecked.objects.extend(wrong.map(|object| object.id.clone()));
        }
        let mut all_done = true;
        for id in unchecked.objects {
            if !reconciler.leadership.is_held() {
                break;
            }
            let needs_another_look = match correct(reconciler, &id, &repeats).await {
                Ok(is_done) => !is_done,
                Err(error) => {
                    // A refusal will be the same next time, and the annotation is only a courtesy.
                    let is_passing = matches!(error.code(), None | Some(409 | 429));
                    !done(Err(error), "annotate a fragment") && is_passing
                }
            };
            if needs_another_look {
                reconciler.store.recheck([id]);
                all_done = false;
            }
        }
        all_done
    };
    reconciler.on_changes(round).await
}

/// False if the correction has to wait.
async fn correct(reconciler: &Reconciler, id: &ObjectRef, repeats: &Mutex<Repeats>) -> Result<bool, ApiError> {
    let known = reconciler.store.state().snapshot.objects.get(id).cloned();
    let Some(Resource::Object(object)) =
        (if known.is_some() { known.map(Resource::Object) } else { reconciler.read(id).await? })
    else {
        return Ok(true);
    };
    let Some(annotations) = correction(&reconciler.store.state().snapshot, &object) else { return Ok(true) };
    if repeats.lock().has_to_wait(&object, &annotations.to_string()) {
        return Ok(false);
    }
    let patch = json!({"metadata": {"resourceVersion": object.meta.resource_version, "annotations": annotations}});
    reconciler.cluster.patch(id.kind.endpoint(), &id.name, &patch).await?;
    repeats.lock().note_write(&object, &annotations.to_string());
    Ok(true)
}

/// The patch to an object's annotations, if they are wrong.
fn correction(snapshot: &Snapshot, object: &Object) -> Option<Value> {
    let has = |name| object.meta.annotations.get(name);
    match snapshot.watched_by(object) {
        Some(watchers) if has(WATCHED_BY) != Some(&watchers) => Some(json!({WATCHED_BY: watchers})),
        None if has(WATCHED_BY).or(has(STATUS)).is_some() => Some(json!({WATCHED_BY: null, STATUS: null})),
        _ => None,
    }
}
