//! Decrypting on the real API server, with age and with moto standing in for AWS.

use std::cell::RefCell;
use std::net::TcpStream;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use xtask::process::{Daemon, Signal, capture, free_port};
use xtask::sops::Sops;

use super::{decoded, decrypting};
use crate::harness::*;

const CANARY: &str = "canary-7d1f";
const KEY: &str = "values.yaml";

fn secret(name: &str, key: &str, text: &str) -> Value {
    object("v1", "Secret", name, json!({"data": {key: BASE64_STANDARD.encode(text)}}))
}

fn out(cluster: &Cluster, namespace: &str) -> String {
    String::from_utf8(decoded(&cluster.api.get(&path(&secret(&format!("{namespace}/out"), "", ""))), KEY)).unwrap()
}

fn validation(cluster: &Cluster, namespace: &str) -> String {
    cluster.condition(&path(&custom("MergeTarget", &format!("{namespace}/{KEY}"), json!({}))), "cmmc/Validation")
}

fn assert_no_canary(cluster: &Cluster, responses: &[Ran]) {
    let everything =
        cluster.kubectl("get configmaps,mergetargets,mergesources,events --all-namespaces -o json", "").ok().out;
    let places =
        [everything, cluster.server().daemon.log(), cluster.server().metrics().unwrap(), format!("{responses:?}")];
    let encoded = [0, 1, 2].map(|skipped| BASE64_STANDARD.encode(&CANARY[skipped..])[..12].to_owned());
    places.iter().for_each(|place| {
        assert!(!place.contains(CANARY) && encoded.iter().all(|spelling| !place.contains(spelling)), "{place}")
    });
}

fn plain() -> String {
    format!("password: {CANARY}\n")
}

/// The MergeTarget and the decrypting source of the namespace a.
fn merging() -> [Value; 2] {
    let schema = "properties: {port: {type: integer}, password: {pattern: '^canary'}}";
    decrypting("a", KEY, json!({"jsonSchema": schema}))
}

/// A cluster that is searched for the canary when the test ends, with all that kubectl said.
struct Age {
    cluster: Cluster,
    sops: Sops,
    said: RefCell<Vec<Ran>>,
}

impl Age {
    fn without_key() -> Self {
        let mut cluster = Cluster::installed("deploy/with-secrets");
        cluster.start(&["--log-level=debug"]);
        cluster.apply(&list(merging())).ok();
        eventually_holds(|| cluster.condition(&path(&merging()[0]), "Ready"), "True targetUpdated");
        Self { cluster, sops: Sops::new().unwrap(), said: RefCell::default() }
    }

    /// With the fragment `a/x` decrypted and merged.
    fn merged() -> Self {
        let age = Self::without_key();
        age.cluster.api.put(&secret("a/sops-keys", "id.agekey", &age.sops.identity)).unwrap();
        age.cluster.api.put(&fragment_of("a/x", KEY, &age.encrypt(&plain()))).unwrap();
        eventually(|| out(&age.cluster, "a"), plain());
        age
    }

    fn encrypt(&self, text: &str) -> String {
        self.sops.encrypt("f.yaml", text, &[]).unwrap()
    }

    #[track_caller]
    fn apply(&self, object: &Value, expect: fn(&Ran, &str), says: &str) {
        // A client-side apply would quote our own request in its error.
        let ran = self.cluster.kubectl("apply --server-side --force-conflicts -f -", object);
        expect(&ran, says);
        self.said.borrow_mut().push(ran);
    }

    /// Each with what its denial says.
    fn bad_fragments(&self) -> [(String, &'static str); 5] {
        [
            (self.encrypt(&format!("port: {CANARY}")), "jsonSchema at \"port\""),
            (self.encrypt(&format!("password: {CANARY}-other")), "already set by a/x"),
            (self.sops.encrypt("f.bin", format!("a: *{CANARY}"), &[]).unwrap(), "not valid YAML"),
            (self.sops.encrypt("f.bin", format!("{CANARY}: 1\n{CANARY}: 2"), &[]).unwrap(), "given twice"),
            (self.sops.encrypt("f.env", format!("A={CANARY}"), &[]).unwrap(), "list or map"),
        ]
    }
}

impl Drop for Age {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_no_canary(&self.cluster, &self.said.borrow());
        }
    }
}

#[test]
fn without_access_to_secrets_the_status_says_what_to_install() {
    let cluster = Cluster::running();
    let [target, source] = merging();
    cluster.apply(&list([target.clone(), source])).ok();
    eventually_holds(|| cluster.condition(&path(&target), "Ready"), "apply deploy/with-secrets");
    cluster.merge_aws_auth(json!({}));
    cluster.plane.install("deploy/with-secrets", cluster.port).unwrap();
    eventually_holds(|| cluster.condition(&path(&target), "Ready"), "True targetUpdated: Target Secret up to date.");
}

#[test]
fn a_key_that_comes_late_or_wrong_needs_no_restart() {
    let age = Age::without_key();
    let cluster = &age.cluster;
    age.apply(&fragment_of("a/x", KEY, &age.encrypt(&plain())), Ran::warned, "the Secret a/sops-keys does not exist");
    cluster.api.put(&secret("a/sops-keys", "id.agekey", &Sops::new().unwrap().identity)).unwrap();
    eventually_holds(|| validation(cluster, "a"), "no age identity in the Secret a/sops-keys opens it");
    cluster.api.put(&secret("a/sops-keys", "id.agekey", &age.sops.identity)).unwrap();
    eventually(|| out(cluster, "a"), plain());
}

#[test]
fn a_bad_fragment_or_direct_write_is_denied_without_its_values() {
    let age = Age::merged();
    let tampered = format!("open_unencrypted: x\n{}", age.encrypt(&plain()));
    age.apply(&fragment_of("a/x", KEY, &tampered), Ran::denied, "changed after it was encrypted");
    for (text, says) in age.bad_fragments() {
        age.apply(&fragment_of("a/y", KEY, &text), Ran::denied, says);
    }
    age.apply(
        &secret("a/out", KEY, &format!("password: not-{CANARY}")),
        Ran::denied,
        "(rule /properties/password/pattern)",
    );
}

#[test]
fn a_copy_in_another_namespace_yields_nothing_even_through_an_admins_source() {
    let age = Age::merged();
    let cluster = &age.cluster;
    cluster.apply(&list(decrypting("b", KEY, json!({})))).ok();
    cluster.apply(&list(decrypting("default", KEY, json!({})))).ok();
    age.apply(&fragment_of("b/copy", KEY, &age.encrypt(&format!("stolen: {CANARY}"))), Ran::warned, "b/sops-keys");
    eventually_holds(|| validation(cluster, "default"), "b/copy");
    assert_eq!((out(cluster, "b"), out(cluster, "default")), (String::new(), plain()));
}

#[test]
fn nothing_secret_reaches_a_config_map_in_whichever_order_its_objects_come() {
    let age = Age::merged();
    let cluster = &age.cluster;
    let [_, source] = merging();
    let plain = plain();
    let leaking = |name: &str, spec: Value| {
        with(
            source.clone(),
            json!({"metadata": {"name": name}, "spec": with(spec, json!({"target": {"name": "plain"}}))}),
        )
    };
    let from_secrets = json!({"decryption": null, "source": {"kind": "Secret"}, "selector": {"cmmc.k8s.cash.app/merge": null, "part": "of"}});
    cluster.api.put(&labelled(secret("a/part", KEY, &format!("token: {CANARY}")), json!({"part": "of"}))).unwrap();
    cluster
        .apply(&list([
            leaking("early", json!({})),
            leaking("secrets", from_secrets.clone()),
            custom("MergeTarget", "a/plain", json!({"target": "plain", "data": {KEY: {}}})),
        ]))
        .ok();
    eventually_holds(|| cluster.condition(&path(&leaking("secrets", json!({}))), "Ready"), "only into a Secret");
    age.apply(&leaking("late", json!({})), Ran::denied, "only into a Secret");
    assert!(cluster.has_found("secret-leak"));
    cluster.apply(&with(source.clone(), json!({"metadata": {"name": "secrets"}, "spec": from_secrets}))).ok();
    eventually(|| out(cluster, "a"), format!("token: {CANARY}\n{plain}"));
    cluster.api.grant("maker", Some("c"), json!([{"apiGroups": ["", "config.cmmc.k8s.cash.app"], "resources": ["configmaps", "mergesources", "mergetargets"], "verbs": ["*"]}]));
    cluster.apply_as("maker", &decrypting("c", KEY, json!({}))[1]).denied("may not get secrets in the namespace c");
}

#[test]
fn fragments_past_the_webhook_and_a_policy_that_quotes_the_secret_leak_nothing() {
    let age = Age::merged();
    let cluster = &age.cluster;
    let [target, _] = merging();
    let bad = age.bad_fragments();
    cluster.remove_webhooks();
    bad.iter()
        .enumerate()
        .for_each(|(n, (text, _))| _ = cluster.api.put(&fragment_of(&format!("a/z{n}"), KEY, text)).unwrap());
    eventually_holds(|| cluster.events("a"), "z4 FragmentRejected");
    let (version, rules) = (
        "admissionregistration.k8s.io/v1",
        json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["UPDATE"], "resourceNames": ["out"]}]),
    );
    let policy = json!({"spec": {"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "false", "messageExpression": "string(object.data['values.yaml'])"}]}});
    cluster
        .apply(&list([
            object(version, "ValidatingAdmissionPolicy", "nosy", policy),
            object(
                version,
                "ValidatingAdmissionPolicyBinding",
                "nosy",
                json!({"spec": {"policyName": "nosy", "validationActions": ["Deny"]}}),
            ),
        ]))
        .ok();
    eventually(
        || {
            cluster
                .api
                .call(
                    "PATCH",
                    "/api/v1/namespaces/a/secrets/out?dryRun=All",
                    &json!({"metadata": {"labels": {"x": "y"}}}),
                )
                .is_err()
        },
        true,
    );
    cluster.api.put(&fragment_of("a/more", KEY, "more: x")).unwrap();
    eventually_holds(|| cluster.condition(&path(&target), "Ready"), "withheld");
}

#[test]
fn kms_keys_are_allow_listed_and_an_outage_keeps_the_last_good_content() {
    let (mut cluster, sops, port) =
        (Cluster::installed("deploy/with-secrets"), Sops::new().unwrap(), free_port().unwrap());
    let mut moto = tool("moto_server", sops.folder());
    moto.args(["--host", "127.0.0.1", "--port", &port.to_string()]);
    let mut moto = Daemon::start(moto, sops.folder().join("moto.log")).unwrap();
    moto.wait_until("moto", || Ok(TcpStream::connect(("127.0.0.1", port)).map(drop)?)).unwrap();
    let aws = |command: &mut Command| {
        _ = command.envs([
            ("AWS_ENDPOINT_URL", &*format!("http://127.0.0.1:{port}")),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_DEFAULT_REGION", "eu-west-1"),
        ])
    };
    let mut python = tool("python", sops.folder());
    aws(python.args([
        "-c",
        "import boto3\nfor _ in range(6): print(boto3.client('kms').create_key()['KeyMetadata']['Arn'])",
    ]));
    let keys = capture(python, b"").unwrap();
    let keys: Vec<_> = keys.lines().collect();
    let (ours, others) = (keys[0], keys[1]);
    let role = "arn:aws:iam::123456789012:role/decrypter";
    let encrypt = |key: &str, text: &str| {
        let mut command = sops
            .command(&["--encrypt", "--kms", key, "--encryption-context", "team:a"], "f.yaml", text.as_bytes())
            .unwrap();
        aws(&mut command);
        capture(command, b"").unwrap()
    };
    let serve = |command: &mut Command| {
        command.args(keys[2..].iter().map(|key| format!("--kms-key=a={key}")));
        aws(command.args([format!("--kms-key=a={ours}"), format!("--kms-role=a={role}"), "--log-level=debug".into()]))
    };
    cluster.start_with(serve);
    cluster.apply(&list([decrypting("a", KEY, json!({})), decrypting("b", KEY, json!({}))].concat())).ok();
    eventually_holds(|| validation(&cluster, "a"), "1 MergeSources");

    let [first, second, third] = [1, 2, 3].map(|n| format!("password: {CANARY}-{n}\n"));
    let (file, later) = (encrypt(ours, &first), encrypt(ours, &third));
    assert_eq!(cluster.apply(&fragment_of("a/x", KEY, &file)).ok().err, "");
    eventually(|| out(&cluster, "a"), &*first);
    let with_role = encrypt(&format!("{ours}+{role}"), &second);
    let assumed = || moto.log().matches("POST").count();
    let before = assumed();
    cluster.apply(&fragment_of("a/x", KEY, &with_role)).ok();
    eventually(|| out(&cluster, "a"), &*second);
    assert_eq!(assumed() - before, 2, "one AssumeRole and one Decrypt, shared by admission and the merge");

    let apply = |name: &str, text: &str| cluster.apply(&fragment_of(name, KEY, text));
    apply("b/copy", &file).denied("no --kms-key that lets the namespace b use");
    apply("a/y", &with_role.replace("decrypter", "admin")).denied("no --kms-role");
    assert!(cluster.has_found("key-not-allowed"));
    apply("a/y", &encrypt(others, "other: x")).denied("no --kms-key");
    apply("a/y", &encrypt(others, "other: x").replace(others, ours)).warned("KMS did not open");
    apply("a/y", &file.replace("team: a", "team: b")).warned("InvalidCiphertext");
    // Only the fifth key opens it: the first four ciphertexts are swapped round.
    let five = encrypt(&[&keys[2..], &[ours]].concat().join(","), "fifth: x");
    let swapped = keys[2..]
        .iter()
        .zip(keys[2..].iter().rev())
        .fold(five, |text, (key, other)| text.replace(key, &other.replace("arn:", "ARN:")));
    assert_eq!(apply("a/y", &swapped.replace("ARN:", "arn:")).ok().err, "");
    cluster.api.delete(&path(&fragment("a/y", ""))).unwrap();

    // KMS hangs, and the server restarts and so forgets its keys.
    moto.signal(Signal::STOP).unwrap();
    let during = apply("a/x", &later);
    during.warned("its last good content stays");
    cluster.start_with(serve);
    cluster.apply(&fragment_of("a/plain", KEY, "more: x")).ok();
    eventually(|| out(&cluster, "a"), format!("more: x\n{second}"));
    moto.signal(Signal::CONT).unwrap();
    eventually(|| out(&cluster, "a"), format!("more: x\n{third}"));
    assert_no_canary(&cluster, &[during]);
}

#[test]
fn the_guard_is_sent_only_what_holds_ciphertext() {
    let (mut cluster, sops) = (Cluster::running(), Sops::new().unwrap());
    cluster
        .kubectl(
            "apply -f -",
            xtask::control_plane::stand_in_crd("helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases"),
        )
        .ok();
    cluster.plane.wait_for_crds().unwrap();
    cluster.kubectl("label namespace a mergegate.io/ciphertext=deny", "").ok();
    cluster.kubectl("label namespace c mergegate.io/ciphertext=off", "").ok();
    let file = sops.encrypt("f.yaml", "db: {password: x}", &[]).unwrap();
    let value = file.split_whitespace().nth(2).unwrap();
    let release = |name: &str, value: &str| {
        object(
            "helm.toolkit.fluxcd.io/v2",
            "HelmRelease",
            name,
            json!({"spec": {"values": {"n": 1.5, "db": {"hosts": [null, true, {"password": value}]}}}}),
        )
    };
    let holders = |name: &str, value: &str| {
        [
            config_map(name, json!({"k": value})),
            secret(name, "k", value),
            secret(name, "k", &format!(" {value}")),
            secret(name, "k", &format!("  {value}")),
            release(name, value),
        ]
    };
    let sent = |objects: &[Value]| objects.iter().map(|object| cluster.times_sent(object)).collect::<Vec<_>>();
    eventually(|| sent(&holders("a/x", value)), [1.; 5]);
    assert_eq!(sent(&[holders("a/x", "innocent"), holders("c/x", value)].concat()), [0.; 10]);
    let large = "x".repeat((1 << 20) - 1000);
    assert_eq!(
        sent(&[secret("a/x", "k", &large), secret("a/x", "k", &(large.clone() + value)), fragment("a/x", value)]),
        [0., 1., 1.]
    );

    cluster.apply(&release("a/x", value)).denied("\"db.hosts[2].password\" is SOPS ciphertext");
    cluster.apply(&secret("a/x", KEY, &file)).denied("a/x values.yaml line 2: \"db.password\"");
    cluster.apply(&config_map("a/x", json!({"env": format!("A=b\nTOKEN={value}")}))).denied("\"TOKEN\"");
    cluster.apply(&secret("b/x", "password", value)).warned("b/x password line 1: the value is SOPS ciphertext");
    cluster.apply(&fragment_of("a/waiting", KEY, &file)).warned("SOPS ciphertext");
    cluster.server = None;
    cluster.apply(&list(holders("a/x", value))).ok();
}
