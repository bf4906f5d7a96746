//! With the layout of `examples/flux-sops`, no version of the Secret has the base file's empty password.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use xtask::sops::Sops;

use super::{decoded, decrypting};
use crate::harness::*;

const KEY: &str = "values.yaml";
const OUT: &str = "/api/v1/namespaces/a/secrets/out";

fn base(replicas: u32) -> Value {
    fragment_of("a/values-10-base", KEY, &format!("replicas: {replicas}\npassword: \"\"\n"))
}

fn keys(sops: &Sops) -> Value {
    object("v1", "Secret", "a/sops-keys", json!({"data": {"id.agekey": BASE64_STANDARD.encode(&sops.identity)}}))
}

fn secrets(sops: &Sops, name: &str, password: &str) -> Value {
    fragment_of(name, KEY, &sops.encrypt("f.yaml", format!("password: {password}\n"), &[]).unwrap())
}

fn values(secret: &Value) -> Value {
    serde_yaml::from_slice(&decoded(secret, KEY)).unwrap()
}

fn merged(sops: &Sops) -> Cluster {
    let mut cluster = Cluster::installed("deploy/with-secrets");
    cluster.start(&[]);
    cluster.apply(&list([keys(sops), base(1), secrets(sops, "a/values-20-secrets", "live")])).ok();
    cluster.apply(&list(decrypting("a", KEY, json!({"format": "HelmValues"})))).ok();
    eventually(|| values(&cluster.api.get(OUT)), json!({"replicas": 1, "password": "live"}));
    cluster
}

/// Makes `change`, and then an edit of the base file, which must get through. Every version until then has the password.
fn assert_password_survives(mut cluster: Cluster, change: impl FnOnce(&mut Cluster)) {
    let events = cluster.api.watch("/api/v1/namespaces/a/secrets", "fieldSelector=metadata.name%3Dout");
    change(&mut cluster);
    cluster.apply(&base(2)).ok();
    let mut versions = events.map(|event| values(&event["object"]));
    let last = versions.find(|values| values["password"] != "live" || values["replicas"] == 2);
    assert_eq!(last, Some(json!({"replicas": 2, "password": "live"})));
}

/// Restarts the server without its record, and waits for the new one.
fn lose_record(cluster: &mut Cluster, also: &Value) {
    cluster.server = None;
    cluster.api.delete(&path(also)).unwrap();
    cluster.api.delete(RECORDS).unwrap();
    cluster.start(&[]);
    eventually(|| cluster.records().len(), 1);
}

#[test]
fn the_password_survives_the_loss_of_the_record_and_the_key() {
    let sops = Sops::new().unwrap();
    assert_password_survives(merged(&sops), |cluster| lose_record(cluster, &keys(&sops)));
}

#[test]
fn the_password_survives_a_restore_that_brings_the_base_first() {
    let sops = Sops::new().unwrap();
    assert_password_survives(merged(&sops), |cluster| lose_record(cluster, &fragment("a/values-20-secrets", "")));
}

#[test]
fn the_password_survives_a_rename_to_a_file_that_cannot_be_read_yet() {
    assert_password_survives(merged(&Sops::new().unwrap()), |cluster| {
        cluster.apply(&secrets(&Sops::new().unwrap(), "a/values-20-renamed", "new")).warned("no age identity");
        cluster.kubectl("delete -n a configmap values-20-secrets", "").ok();
    });
}

#[test]
fn the_first_write_waits_for_a_file_whose_mac_is_broken() {
    let (mut cluster, sops) = (Cluster::installed("deploy/with-secrets"), Sops::new().unwrap());
    cluster.start(&[]);
    let broken = format!("added_unencrypted: x\n{}", sops.encrypt("f.yaml", "password: live\n", &[]).unwrap());
    cluster.apply(&list([keys(&sops), base(1), fragment_of("a/values-20-secrets", KEY, &broken)])).ok();
    let [target, source] = decrypting("a", KEY, json!({"format": "HelmValues"}));
    cluster.apply(&list([target.clone(), source])).ok();
    eventually_holds(
        || cluster.condition(&path(&target), "Synced"),
        "False blocked: a/out values.yaml: the key is not written",
    );
    assert_eq!(cluster.api.get(OUT)["data"][KEY], Value::Null);
}
