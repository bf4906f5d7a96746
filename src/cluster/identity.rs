//! Makes sure that a cluster in EKS is the one that our Kubernetes calls reach.

use anyhow::bail;

use super::client::Cluster;
use super::query::Query;
use crate::api::Kind;
use crate::k8s::{ClusterIdentity, Name};

impl Cluster {
    /// Fails unless this is the cluster that EKS has described. `arn` is its ARN there.
    pub async fn confirm_identity(&self, arn: &str, described: &ClusterIdentity) -> anyhow::Result<()> {
        if self.identity.is_the_same_as(described) {
            return Ok(());
        }

        // A proxy has an address and a CA of its own, but the cluster behind it still shows its issuer and its CA.
        let root_ca = Query::for_object(Kind::ConfigMap.endpoint(), &Name::new("kube-system", "kube-root-ca.crt"));
        let (discovery, config_maps) =
            tokio::join!(self.get_path("/.well-known/openid-configuration"), self.list_all(&root_ca));
        let mut shown = ClusterIdentity::default();
        shown.issuer = discovery.ok().and_then(|discovery| discovery["issuer"].as_str().map(str::to_owned));
        for config_map in config_maps.iter().flatten() {
            shown.add_certificates(config_map["data"]["ca.crt"].as_str().unwrap_or_default().as_bytes());
        }
        if shown.is_the_same_as(described) {
            return Ok(());
        }
        if let Err(error) = config_maps {
            bail!("cannot tell whether {arn} is the cluster that Kubernetes calls reach: {error}");
        }
        bail!(
            "{arn} is not the cluster that Kubernetes calls reach, since no endpoint, CA or token issuer is the same; correct --eks-cluster, the region or the kubeconfig, or give --eks-skip-identity-check for an emulator or a proxy that hides all three"
        )
    }
}
