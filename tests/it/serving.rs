//! Readiness, certificates, and what the server withstands.

use std::io::Write;
use std::net::TcpStream;
use std::path::Path;

use serde_json::json;
use xtask::server::{Server, get};

use crate::harness::*;

/// Sends reviews until `done`, and fails on the first that is not answered.
fn admit_until(cluster: &Cluster, mut done: impl FnMut() -> bool) {
    let review = || {
        cluster.api.call("POST", "/api/v1/namespaces/a/configmaps?dryRun=All", &fragment("a/x", "[]")).unwrap();
        done()
    };
    eventually(review, true);
}

#[test]
fn its_own_leaf_and_ca_are_renewed_before_they_expire() {
    let mut cluster = Cluster::installed("deploy");
    cluster.start(&["--cert-lifetime=24s"]);
    let (first, expiry) = (
        cluster.api.get(CERTIFICATES)["data"].clone(),
        cluster.server().metric("mergegate_certificate_expiry").unwrap(),
    );
    admit_until(&cluster, || cluster.server().metric("mergegate_certificate_expiry").unwrap() > expiry);
    assert_eq!(cluster.api.get(CERTIFICATES)["data"]["ca.crt"], first["ca.crt"]);
    // To a server with the default lifetime, that CA is about to expire.
    cluster.start(&[]);
    admit_until(&cluster, || cluster.api.get(CERTIFICATES)["data"]["previous.crt"] == first["ca.crt"]);
    // A new process has no connection to lean on.
    cluster.start(&[]);
}

/// Lays a certificate out as the kubelet does, and swaps it in by symlink.
fn mount(folder: &Path, generation: &str, year: i32) {
    let key = rcgen::KeyPair::generate().unwrap();
    let mut parameters = rcgen::CertificateParams::new(["mergegate.mergegate-system.svc".to_owned()]).unwrap();
    parameters.not_after = rcgen::date_time_ymd(year, 1, 1);
    let certificate = parameters.self_signed(&key).unwrap().pem();
    std::fs::create_dir(folder.join(generation)).unwrap();
    for (name, text) in [
        ("tls.crt", &certificate),
        ("ca.crt", &certificate),
        ("tls.key", &if year == 2099 { "damaged".into() } else { key.serialize_pem() }),
    ] {
        std::fs::write(folder.join(generation).join(name), text).unwrap();
        let _ = std::os::unix::fs::symlink(format!("..data/{name}"), folder.join(name));
    }
    std::os::unix::fs::symlink(generation, folder.join("..next")).unwrap();
    std::fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
}

#[test]
fn a_mounted_certificate_gates_readiness_and_is_reloaded() {
    let mut cluster = Cluster::installed("deploy");
    let folder = tempfile::tempdir().unwrap();
    cluster.server = Some(
        Server::launch(&cluster.plane, BINARY.as_ref(), cluster.port, |command| {
            _ = command.env("MERGEGATE_CERT_DIR", folder.path())
        })
        .unwrap(),
    );
    let server = cluster.server();
    eventually(|| get(server.health_port, "/healthz").is_ok(), true);
    assert!(get(server.health_port, "/readyz").unwrap_err().to_string().contains("503"));
    let expiry = || server.metric("mergegate_certificate_expiry").unwrap();
    mount(folder.path(), "..one", 2090);
    xtask::server::wait_for_admission(&cluster.plane).unwrap();
    let first = expiry();
    mount(folder.path(), "..damaged", 2099);
    admit_until(&cluster, || server.daemon.log().contains("not a PEM private key"));
    assert_eq!(expiry(), first);
    let bundle = || cluster.api.get(VALIDATING)["webhooks"][0]["clientConfig"]["caBundle"].clone();
    let before = bundle();
    mount(folder.path(), "..two", 2091);
    eventually(|| expiry() > first && bundle() != before, true);
    xtask::server::wait_for_admission(&cluster.plane).unwrap();
    assert!(cluster.api.get(CERTIFICATES).is_null());
}

#[test]
fn idle_connections_and_an_unreadable_resource_harm_nobody_else() {
    let mut cluster = Cluster::installed("deploy");
    cluster.remove_webhooks();
    // As a later release's CRD might allow.
    let widen = json!([{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/enforcement"}, {"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/enforcement", "value": {"type": "string"}}]);
    cluster.kubectl("patch crd mergetargets.config.cmmc.k8s.cash.app --type=json --patch-file=/dev/stdin", widen).ok();
    let unreadable = custom("MergeTarget", "a/t", json!({"target": "t", "enforcement": "Unheard"}));
    eventually(|| cluster.apply(&unreadable).code, 0);
    cluster.plane.install("deploy", cluster.port).unwrap();
    cluster.start_with(with_short_timers);
    eventually_holds(|| cluster.condition(&path(&unreadable), "Ready"), "the spec cannot be read");

    let hold = |n: usize| {
        let mut stream = TcpStream::connect(("127.0.0.1", cluster.port)).unwrap();
        stream.write_all(&b"\x16\x03\x01"[..n % 4]).unwrap();
        stream
    };
    let held: Vec<_> = (0..600).map(hold).collect();
    cluster.merge_aws_auth(json!({}));
    cluster.apply(&fragment("a/x", &role("app", "a"))).ok();
    eventually_holds(|| cluster.roles(), "role/app");
    // The server hangs up on every one of them by itself.
    for mut stream in held {
        stream.set_read_timeout(Some(xtask::longest_wait())).unwrap();
        let ended = std::io::copy(&mut stream, &mut std::io::sink());
        assert!(!ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock));
    }
    cluster.kubectl("delete -f -", unreadable).ok();
}

#[test]
fn a_denial_is_logged_with_its_user_and_its_code() {
    let cluster = Cluster::merging(json!({}));
    cluster.apply(&fragment("a/x", &role("me", "system:masters"))).denied("system:");
    eventually_holds(|| cluster.server().daemon.log(), r#""message":"denied","user":"admin","code":"reserved-name""#);
}
