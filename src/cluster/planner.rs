//! Keeps each MergeTarget's merge up to date. Each has its own task, so a costly one delays no other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Store, Tasks};
use crate::engine::Merge;
use crate::name::Name;

/// A merge that takes longer than this rests as long again, which leaves the CPU to admission.
const QUICK: Duration = Duration::from_millis(10);

pub async fn plan_continuously(store: Arc<Store>) -> anyhow::Result<()> {
    let wanted = || store.world().snapshot.targets.keys().cloned().collect();
    Tasks::supervise(store.on_structure(), wanted, |name| plan(store.clone(), name)).await
}

async fn plan(store: Arc<Store>, name: Name) {
    let mut progress = store.progress(&name);
    let mut done = 0;
    while let Ok(inputs) = progress.wait_for(|progress| progress.inputs > done).await.map(|progress| progress.inputs) {
        let world = store.world();
        let Some(target) = world.snapshot.targets.get(&name).cloned() else { return };
        let started = Instant::now();
        let merging = tokio::task::spawn_blocking(move || {
            Merge::new(&world.snapshot, &target, world.merges.get(&target.name).map(|merge| &**merge))
        });
        match merging.await {
            Ok(merge) => store.publish(inputs, Arc::new(merge)),
            // Ending the process would let one team's object take the webhook from everybody.
            Err(error) => tracing::error!(merge_target = %name, %error, "merging failed; the target is left as it is"),
        }
        done = inputs;
        if started.elapsed() > QUICK {
            tokio::time::sleep(started.elapsed().min(Duration::from_secs(1))).await;
        }
    }
}
