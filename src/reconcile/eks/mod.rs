//! Keeps the view of EKS fresh and, as leader, makes the calls that the merge of aws-auth asks for.
//!
//! Every replica is `reading`, since its verdicts rest on the view. The leader is also `writing`, in one lane for
//! what takes away and one for what gives, and `settling`, which reads each write back. Each has its own pace, so a
//! revocation waits neither for grants nor for a full read. `recent` keeps a late read from undoing a write.
//! `checking` asks IAM, apart from all of them, and looks again at an admin on whom a step depends.

mod attempt;
mod checking;
mod reading;
mod recent;
mod settling;
mod writing;

use std::time::Duration;

use super::Reconciler;
use crate::aws::Eks;
use crate::engine::Snapshot;
use crate::k8s::{Name, ObjectRef};
use recent::{EksWork, Recent};
use writing::Lane;

const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct EksConfig {
    pub cluster: String,
    /// How often every entry is read again.
    pub refresh: Duration,
    pub calls_per_second: u32,
    /// Whether the cluster is believed to be ours without a check.
    pub skips_identity_check: bool,
}

pub async fn run(reconciler: &Reconciler, config: Option<EksConfig>) -> anyhow::Result<()> {
    let Some(config) = config else { return std::future::pending().await };
    let store = &reconciler.store;
    let duty = || (asking_target(&store.state().snapshot), reconciler.leadership.is_held());
    loop {
        let present = duty();
        let changed = async {
            let mut changes = store.on_any();
            while duty() == present {
                let _ = tokio::time::timeout(BETWEEN_LOOKS, changes.changed()).await;
            }
        };
        let (Some(target), leads) = present.clone() else {
            store.change_eks(|view| {
                let earlier = std::mem::take(view);
                earlier.cluster.is_some() || earlier.failure.is_some()
            });
            changed.await;
            continue;
        };

        store.change_eks(|view| {
            *view = view.in_doubt();
            true
        });
        tokio::select! {
            () = work(reconciler, &config, target, leads) => {}
            () = changed => {}
        }
    }
}

/// The MergeTarget of aws-auth, if it has `accessEntries`. Otherwise EKS is not called.
fn asking_target(snapshot: &Snapshot) -> Option<Name> {
    let id = ObjectRef::aws_auth();
    let owner = snapshot.owner_of(&id)?;
    owner.rules.policy.access_entries.map(|_| owner.name.clone())
}

async fn work(reconciler: &Reconciler, config: &EksConfig, target: Name, leads: bool) {
    let eks = Eks::connect(&config.cluster, config.calls_per_second).await;
    let shared = EksWork { reconciler, target, recent: Recent::default() };
    let leading = async {
        if leads {
            tokio::join!(
                writing::run(&shared, eks.another_lane(), Lane::Taking),
                writing::run(&shared, eks.another_lane(), Lane::Giving),
                settling::run(&shared, eks.another_lane()),
                checking::before_steps(&shared, eks.another_lane()),
            );
        }
    };
    tokio::join!(
        reading::list(&shared, eks.another_lane(), config),
        checking::in_background(&shared, eks.another_lane(), config.refresh),
        reading::read(&shared, eks.another_lane(), config.refresh),
        reading::watch_lag(&shared),
        leading,
    );
}
