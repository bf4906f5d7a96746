//! The cluster on which the guides are followed, by readers and by the tests.

use anyhow::Result;

use crate::aws_auth;
use crate::control_plane::{ControlPlane, stand_in_crd};
use crate::fake_eks::{ACCOUNT, Entry, FakeEks};
use crate::process::capture;

/// The manifests to install.
pub const INSTALL: &str = "deploy/with-secrets";

/// Gives the cluster, and the stand-in for AWS, what the guides take for granted. Call it before the server starts.
pub fn prepare(plane: &ControlPlane, eks: &FakeEks) -> Result<()> {
    let releases = stand_in_crd("helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases");
    let classes = stand_in_crd("secrets-store.csi.x-k8s.io", "v1", "SecretProviderClass", "secretproviderclasses");
    for manifest in [aws_auth::in_use(), releases.to_string(), classes.to_string()] {
        capture(plane.kubectl_command(&["create", "-f", "-"]), manifest.as_bytes())?;
    }
    plane.wait_for_crds()?;

    let mut aws = eks.state();
    aws.entries.insert(format!("arn:aws:iam::{ACCOUNT}:role/node"), Entry::for_nodes());
    aws.entries.insert(format!("arn:aws:iam::{ACCOUNT}:role/creator"), Entry::for_admin());
    aws.assign("Payments", "0123456789abcdef");
    Ok(())
}
