//! What one test leaves on a shared control plane never reaches the next.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_reset_leaves_no_object_right_or_webhook() {
    let mut cluster = Cluster::with_app();
    cluster.api.grant("visitor", None, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    let may_visit = |cluster: &Cluster| cluster.kubectl("auth can-i get secrets --as=visitor", "").out;
    eventually(|| may_visit(&cluster), "yes\n");
    cluster.server = None;

    assert!(cluster.plane.reset());
    for path in [AWS_AUTH, MAIN, VALIDATING, CERTIFICATES, "/api/v1/namespaces/a"] {
        assert!(cluster.api.get(path).is_null(), "{path}");
    }
    assert_eq!(may_visit(&cluster), "no\n");
    cluster.api.create(&fragment("default/x", "- oops: [")).unwrap();
}

#[test]
fn a_control_plane_whose_own_objects_were_changed_is_not_lent_again() {
    let mut cluster = Cluster::with_crds();
    cluster.kubectl("label namespace default changed=yes", "").ok();
    assert!(!cluster.plane.reset());
}
