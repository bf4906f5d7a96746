//! The time that mergegate adds to a write, and the time until aws-auth follows.

use std::thread::sleep;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::cluster::{numbered, with_fragments};
use crate::harness::*;
use crate::measure::{Table, median, milliseconds};
use crate::peers::{Peer, Peers};

const ROUNDS: usize = 400;

/// A ConfigMap that is edited over and over.
struct Subject {
    object: Value,
    role: &'static str,
    /// They take turns.
    editors: Vec<Api>,
    /// On the object in which an edit shows.
    watch: Box<dyn Iterator<Item = Value>>,
}

impl Subject {
    /// How long an edit took, and how long until the watch showed it.
    fn sample(&mut self, round: usize) -> (f64, f64) {
        sleep(Duration::from_millis(50));
        let group = format!("{}-round-{round}-", self.role);
        let (editor, patch) =
            (&self.editors[round % self.editors.len()], json!({"data": {"mapRoles": role(self.role, &group)}}));
        let written = milliseconds(|| _ = editor.call("PATCH", &path(&self.object), &patch).unwrap());
        let shows =
            |event: Value| event["object"]["data"]["mapRoles"].as_str().is_some_and(|text| text.contains(&group));
        (written, written + milliseconds(|| assert!(self.watch.any(shows))))
    }
}

pub fn run(table: &mut Table) {
    let (cluster, peers) = (with_fragments(100), Peers::new());
    let (ceiling, admin) = (peers.ceiling(), || cluster.api.clone());
    let subject = |object: Value, role, editors, shown_in: &Value| {
        let path = path(shown_in);
        let (collection, name) = path.rsplit_once('/').unwrap();
        let watch = Box::new(cluster.api.watch(collection, &format!("fieldSelector=metadata.name%3D{name}")));
        Subject { object, role, editors, watch }
    };
    let (plain, target) = (with_a_role("n0/plain"), aws_auth(""));
    assert!(cluster.api.create(&plain).unwrap()["metadata"]["managedFields"].is_array());
    let idle = sent_to_idle_webhook(&cluster, &peers, &ceiling);
    let unwatched = || subject(plain.clone(), "plain", vec![admin()], &plain);

    let [base, floor, fragment] = compare([
        unwatched(),
        subject(idle.clone(), "idle", vec![admin()], &idle),
        subject(numbered(0), "r0", vec![admin()], &target),
    ]);
    let ratio = |ours: f64, plain: f64| format!("{ours:.2} ms against {plain:.2} ms: {:.2} times", ours / plain);
    table.row(
        "Updating a fragment, beside an unwatched ConfigMap",
        ratio(fragment.0, base.0),
        "at most 1.5 times",
        fragment.0 <= 1.5 * base.0,
    );
    table.row(
        "From a fragment's write to aws-auth's watch event, beside a plain write",
        ratio(fragment.1, base.1),
        "at most 6 times",
        fragment.1 <= 6. * base.1,
    );
    table.remark("Updating through a webhook that does nothing", ratio(floor.0, base.0));

    let [base, handed_over] =
        compare([unwatched(), subject(numbered(1), "r1", vec![admin(), second_admin(&cluster)], &target)]);
    table.remark("Updating a fragment that another user edited last", ratio(handed_over.0, base.0));
}

/// Not empty, because the API server never tracks the fields of an object that was created with none,
/// which makes its updates cheaper than those of any ConfigMap in use.
fn with_a_role(name: &str) -> Value {
    config_map(name, json!({"mapRoles": role("first", "g")}))
}

/// The medians of each subject, which take turns so that a slow minute hits all alike.
fn compare<const N: usize>(mut subjects: [Subject; N]) -> [(f64, f64); N] {
    let rounds: Vec<_> = (0..ROUNDS).map(|round| subjects.each_mut().map(|subject| subject.sample(round))).collect();
    std::array::from_fn(|at| (median(rounds.iter().map(|all| all[at].0)), median(rounds.iter().map(|all| all[at].1))))
}

/// A ConfigMap that the API server sends to the ceiling, which admits it unread.
fn sent_to_idle_webhook(cluster: &Cluster, peers: &Peers, ceiling: &Peer) -> Value {
    let bundle = BASE64_STANDARD.encode(std::fs::read(peers.folder().join("ca.crt")).unwrap());
    let webhook = json!({
        "name": "idle.mergegate.io", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://127.0.0.1:{}/admit", ceiling.port), "caBundle": bundle},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["UPDATE"]}],
        "objectSelector": {"matchLabels": {"idle": "true"}},
    });
    let (version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    cluster.api.create(&object(version, kind, "idle", json!({"webhooks": [webhook]}))).unwrap();
    let idle = labelled(with_a_role("n0/idle"), json!({"idle": "true"}));
    cluster.api.create(&idle).unwrap();
    let is_called = || {
        cluster.api.put(&idle).unwrap();
        cluster.plane.kubectl(&["get", "--raw", "/metrics"]).unwrap().contains("name=\"idle.mergegate.io\"")
    };
    eventually(is_called, true);
    idle
}

fn second_admin(cluster: &Cluster) -> Api {
    cluster.kubectl("create serviceaccount second", "").ok();
    cluster
        .kubectl("create clusterrolebinding second --clusterrole=cluster-admin --serviceaccount=default:second", "")
        .ok();
    Api::at(
        cluster.plane.port,
        &cluster.plane.certificate(),
        cluster.kubectl("create token second", "").ok().out.trim(),
    )
}
