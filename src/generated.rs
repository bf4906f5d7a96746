//! The files that are generated from the code. These tests fail when one has drifted, and
//! `cargo xtask generate` writes them.

use kube::CustomResourceExt;

use crate::api::{MergeSource, MergeTarget};
use crate::yaml;

fn assert_current(path: &str, expected: &str) {
    let file = xtask::root().join(path);
    if std::env::var_os("MERGEGATE_GENERATE").is_some() {
        std::fs::write(&file, expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(&file).is_ok_and(|text| text == expected),
        "{path} is out of date; run cargo xtask generate"
    );
}

#[test]
fn crds_match_the_types() {
    for crd in [MergeTarget::crd(), MergeSource::crd()] {
        let text = format!(
            "# Generated from src/api by `cargo xtask generate`.\n{}",
            yaml::write_own(&crd).replace("minimum: 0.0", "minimum: 0")
        );
        for folder in ["crds", "deploy/chart/crds"] {
            assert_current(&format!("{folder}/{}.yaml", crd.spec.names.plural), &text);
        }
    }
}

#[test]
fn the_chart_holds_the_manifests_that_kustomize_installs() {
    for path in [
        "deploy/base/rbac.yaml",
        "deploy/components/secrets/secrets.yaml",
        "webhook-config/validating.yaml",
        "webhook-config/mutating.yaml",
        "certs/component/certificates.yaml",
        "deploy/monitoring/monitoring.yaml",
    ] {
        let text = std::fs::read_to_string(xtask::root().join(path)).unwrap();
        assert_current(
            &format!("deploy/chart/files/{}", path.rsplit('/').next().unwrap()),
            &format!("# Copied from {path} by `cargo xtask generate`.\n{text}"),
        );
    }
}
