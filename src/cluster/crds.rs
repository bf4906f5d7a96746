//! Notices when the installed CRDs are older than the server, as they are after a `helm upgrade`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::client::Cluster;
use super::crd_fields::missing_from;
use super::error::ApiError;
use super::store::Store;
use crate::k8s::{CRDS, MERGE_SOURCES, MERGE_TARGETS, Name};
use crate::runtime::timer;

/// The server may get its own CRDs, and not watch them.
const BETWEEN_LOOKS: Duration = Duration::from_secs(10);

/// Those of our CRDs that are installed.
pub async fn installed_crds(cluster: &Cluster) -> Result<Vec<Value>, ApiError> {
    let mut crds = Vec::new();
    for endpoint in [&MERGE_TARGETS, &MERGE_SOURCES] {
        crds.extend(cluster.get(&CRDS, &Name::new("", &endpoint.crd_name())).await?);
    }
    Ok(crds)
}

pub async fn follow_crds(cluster: Cluster, store: Arc<Store>) -> anyhow::Result<()> {
    loop {
        match installed_crds(&cluster).await {
            Ok(crds) => {
                let missing: Vec<_> = crds.iter().flat_map(missing_from).collect();
                if *store.state().snapshot.missing_from_crds != missing[..] {
                    if !missing.is_empty() {
                        tracing::warn!(
                            missing = missing.join(", "),
                            "the CRDs are older than the server; apply this release's"
                        );
                    }
                    store.set_missing_from_crds(missing);
                }
            }
            Err(error) => tracing::debug!(%error, "cannot read the CRDs"),
        }
        tokio::time::sleep(timer(BETWEEN_LOOKS)).await;
    }
}
