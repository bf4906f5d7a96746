//! SecretProviderClasses: checked, and built from fragments.

use serde_json::{Value, json};
use xtask::control_plane::stand_in_crd;

use crate::check::{assert_verdict, cases, check};
use crate::harness::*;

fn class(name: &str, spec: Value) -> Value {
    object("secrets-store.csi.x-k8s.io/v1", "SecretProviderClass", name, json!({"spec": spec}))
}

fn building(provider: &str, key: &str, parameters: Value) -> Vec<Value> {
    let spec = json!({"target": "built", "kind": "SecretProviderClass", "secretProviderClass": {"provider": provider, "parameters": parameters}, "data": {key: {}}});
    vec![custom("MergeTarget", "default/main", spec), source(key)]
}

#[test]
fn every_case_gives_its_verdict() {
    for case in [cases("secret-provider-class.yaml"), cases("secret-provider-class-more.yaml")].concat() {
        assert_verdict(&case, &class("a/x", case["spec"].clone()).to_string());
    }
    let nested = "apiVersion: secrets-store.csi.x-k8s.io/v1\nkind: SecretProviderClass\nmetadata: {name: x}\nspec:\n  provider: azure\n  parameters:\n    keyvaultName: v\n    tenantId: t\n    objects: |\n      array:\n        - |\n          objectName: db\n          objectType: Secret\n";
    assert_eq!(check(nested), (1, vec!["invalid-parameter 7".into(), "invalid-object 13".into()]));
}

#[test]
fn fragments_are_written_in_each_providers_form() {
    let azure = json!({"keyvaultName": "vault", "tenantID": "t", "clientID": "c"});
    for (provider, key, parameters, fragments, expected) in [
        (
            "azure",
            "objects",
            azure,
            ["- {objectType: cert, objectName: 1a}", "- {filePermission: 0600, objectName: b}"],
            "\narray:\n  - |\n    objectName: \"1a\"\n    objectType: cert\n  - |\n    objectName: b\n    objectEncoding: utf-8\n    objectType: secret\n    filePermission: \"0600\"\n",
        ),
        (
            "aws",
            "objects",
            json!({}),
            ["- {objectName: /a, objectType: ssmparameter}", "- {objectname: /a, objectType: ssmparameter}"],
            "- objectName: /a\n  objectType: ssmparameter\n",
        ),
        (
            "gcp",
            "secrets",
            json!({}),
            ["- {path: a, mode: 0400, resourceName: projects/p/secrets/s/versions/1}", ""],
            "- resourceName: projects/p/secrets/s/versions/1\n  path: a\n  mode: 0400\n",
        ),
        (
            "vault",
            "objects",
            json!({"roleName": "r"}),
            ["- {objectName: a, secretPath: p, newField: 1}", "[]"],
            "- objectName: a\n  secretPath: p\n  newField: 1\n",
        ),
    ] {
        let objects = [
            building(provider, key, parameters.clone()),
            vec![fragment_of("a/x", key, fragments[0]), fragment_of("b/x", key, fragments[1])],
        ]
        .concat();
        let built =
            mergegate(&["render", "-o", "json", "-"], list(objects).to_string()).ok().json()["items"][0].clone();
        assert_eq!(
            built["spec"],
            json!({"provider": provider, "parameters": with(parameters, json!({key: expected}))})
        );
        assert_eq!(check(built.to_string()).0, 0);
    }
    for (provider, key, says) in [
        ("other", "objects", "not one whose objects"),
        ("gcp", "objects", "the one key \"secrets\""),
        ("vault", "objects", "roleName is required"),
    ] {
        assert!(mergegate(&["check", "-"], list(building(provider, key, json!({}))).to_string()).out.contains(says));
    }
}

#[test]
fn hypershifts_nine_classes_are_built_once_the_crd_arrives() {
    let mut cluster = Cluster::installed("deploy");
    cluster.start_with(|command| _ = command.env("ARO_HCP_KEY_VAULT_USER_CLIENT_ID", "client-1"));
    cluster.kubectl("apply -f examples/hypershift", "").ok();
    eventually_holds(
        || cluster.condition(&path(&custom("MergeTarget", "hosted/managed-azure-kms", json!({}))), "Ready"),
        "is not installed",
    );
    cluster
        .apply(&stand_in_crd("secrets-store.csi.x-k8s.io", "v1", "SecretProviderClass", "secretproviderclasses"))
        .ok();
    let spec = |name: &str| cluster.api.get(&path(&class(name, json!({}))))["spec"].clone();
    for name in [
        "cpo",
        "nodepool-management",
        "kms",
        "cloud-provider",
        "ingress",
        "network",
        "image-registry",
        "disk-csi",
        "file-csi",
    ] {
        let parameters = json!({
            "usePodIdentity": "false", "useVMManagedIdentity": "true", "userAssignedIdentityID": "client-1", "keyvaultName": "hosted-identities", "tenantId": "00000000-0000-0000-0000-000000000001",
            "objects": format!("\narray:\n  - |\n    objectName: {name}-cert\n    objectEncoding: utf-8\n    objectType: secret\n"),
        });
        eventually(
            || spec(&format!("hosted/managed-azure-{name}")),
            json!({"provider": "azure", "parameters": parameters}),
        );
    }

    // Drift is restored, and what is not ours is left alone.
    let (name, original) = ("hosted/managed-azure-cpo", spec("hosted/managed-azure-cpo"));
    let theirs = json!({"parameters": {"cloudName": "AzurePublicCloud"}, "secretObjects": [{"secretName": "s", "type": "Opaque", "data": [{"objectName": "cpo-cert", "key": "k"}]}]});
    let drift = json!({"parameters": {"keyvaultName": "elsewhere", "userAssignedIdentityID": null, "objects": original["parameters"]["objects"].as_str().unwrap().replace("utf-8", "hex")}});
    cluster.api.call("PATCH", &path(&class(name, json!({}))), &json!({"spec": with(drift, theirs.clone())})).unwrap();
    eventually(|| spec(name), with(original, theirs));
    cluster.kubectl("delete -n hosted mergetarget managed-azure-kms", "").ok();
    assert!(spec("hosted/managed-azure-kms").is_null());

    cluster.apply(&list(building("aws", "objects", json!({})))).ok();
    let extracting = |name: &str| {
        format!("- {{objectName: {name}, objectType: secretsmanager, jmesPath: [{{path: p, objectAlias: password}}]}}")
    };
    cluster.apply(&fragment_of("a/x", "objects", &extracting("db"))).ok();
    eventually_holds(|| spec("default/built").to_string(), "password");
    cluster
        .apply(&fragment_of("b/x", "objects", "- {objectName: other, objectAlias: db, objectType: secretsmanager}"))
        .denied("\"db\" already has a different entry in a/x");
    cluster.apply(&fragment_of("b/x", "objects", &extracting("cache"))).denied("mounted as the file \"password\"");

    let broken = |name: &str| {
        class(name, json!({"provider": "vault", "parameters": {"roleName": "r", "objects": "objectName: db"}}))
    };
    cluster.kubectl("label namespace b mergegate.io/secret-provider-class=warn", "").ok();
    cluster.kubectl("label namespace c mergegate.io/secret-provider-class=off", "").ok();
    cluster.apply(&broken("a/x")).denied("a/x objects line 1: the objects must be a list");
    cluster.apply(&broken("b/x")).warned("must be a list");
    assert_eq!(["a/y", "c/y", "default/built"].map(|name| cluster.times_sent(&broken(name))), [1., 0., 1.]);
    cluster.server = None;
    cluster.apply(&broken("a/x")).ok();
}

#[test]
fn a_classes_merge_target_can_be_deleted_once_the_crd_is_gone() {
    for restarts in [false, true] {
        let mut cluster = Cluster::running();
        let crd = stand_in_crd("secrets-store.csi.x-k8s.io", "v1", "SecretProviderClass", "secretproviderclasses");
        cluster.apply(&crd).ok();
        cluster.apply(&list(building("aws", "objects", json!({})))).ok();
        cluster.apply(&fragment_of("a/x", "objects", "- {objectName: db, objectType: secretsmanager}")).ok();
        eventually(|| cluster.status("a/x"), "Merged");
        cluster.kubectl("delete -f -", &crd).ok();
        if restarts {
            cluster.start(&[]);
        }
        eventually_holds(|| cluster.condition(MAIN, "Synced"), "is not installed");
        cluster.kubectl("delete mergesources,mergetargets --all", "").ok();
        assert_eq!(cluster.records().len(), 0);
    }
}
