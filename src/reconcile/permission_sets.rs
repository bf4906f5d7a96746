//! Keeps the list of Identity Center's roles fresh, on every replica, while a fragment names a permission set.
//!
//! All of the account's are listed each time, so neither the number of names nor a new one costs a call.

use std::time::Duration;

use super::{EksConfig, Reconciler};
use crate::aws::Eks;
use crate::engine::RoleList;
use crate::k8s::ObjectRef;
use crate::runtime::timer;

const BETWEEN_LISTS: Duration = Duration::from_secs(30);
const AFTER_FAILURE: Duration = Duration::from_secs(10);
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

pub async fn run(reconciler: &Reconciler, config: Option<EksConfig>) -> anyhow::Result<()> {
    let Some(config) = config else { return std::future::pending().await };
    let store = &reconciler.store;
    let is_needed =
        || store.state().merge_of(&ObjectRef::aws_auth()).is_some_and(|merge| merge.permission_sets.are_needed);
    let mut confirmed = None;
    loop {
        if !is_needed() {
            store.set_permission_sets(RoleList::default());
            tokio::time::sleep(BETWEEN_LOOKS).await;
            continue;
        }
        let pause = match list(reconciler, &config, &mut confirmed).await {
            Ok(roles) => {
                store.set_permission_sets(roles);
                timer(BETWEEN_LISTS)
            }
            Err(error) => {
                let known = store.state().snapshot.permission_sets.clone();
                if known.failure.is_none() {
                    tracing::warn!(%error, "cannot look up permission sets; their last known roles hold");
                }
                store.set_permission_sets(known.failing(error.to_string()));
                timer(AFTER_FAILURE)
            }
        };
        tokio::time::sleep(pause.min(config.refresh)).await;
    }
}

/// `confirmed` keeps the client once `--eks-cluster` has been seen to be our own cluster.
async fn list(reconciler: &Reconciler, config: &EksConfig, confirmed: &mut Option<Eks>) -> anyhow::Result<RoleList> {
    let eks = match confirmed {
        Some(eks) => eks,
        None => {
            let eks = Eks::connect(&config.cluster, config.calls_per_second).await;
            let (cluster, identity) = eks.describe_cluster().await?;
            if !config.skips_identity_check {
                reconciler.cluster.confirm_identity(&cluster.arn, &identity).await?;
            }
            confirmed.insert(eks)
        }
    };
    eks.permission_set_roles().await.map_err(anyhow::Error::msg)
}
