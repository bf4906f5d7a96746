//! Two replicas behind a balancer meet one fault after another, under load.

mod balancer;
mod load;

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use load::{Load, names, with_names};
use serde_json::{Value, json};
use xtask::process::{Signal, free_port};
use xtask::server::{Server, wait_for_admission};

use crate::harness::*;

struct Scene {
    replicas: Vec<Server>,
    backends: Arc<Mutex<Vec<u16>>>,
    load: Arc<Load>,
    cluster: Cluster,
}

fn replica(cluster: &Cluster) -> Server {
    let flags = ["--leader-elect", "--leader-elect-lease-duration=4s", "--shutdown-delay=2s"];
    Server::start(&cluster.plane, BINARY.as_ref(), free_port().unwrap(), |command| _ = command.args(flags)).unwrap()
}

impl Scene {
    fn route(&self) {
        *self.backends.lock().unwrap() = self.replicas.iter().map(|replica| replica.port).collect();
    }

    fn add(&mut self, replica: Server) {
        self.replicas.push(replica);
        self.route();
    }

    fn leader(&self) -> usize {
        xtask::wait_for("a leader", || {
            self.replicas
                .iter()
                .position(|replica| replica.metric("mergegate_leader").unwrap() == 1.)
                .ok_or(anyhow::anyhow!("none"))
        })
        .unwrap()
    }

    /// With the writers paused, aws-auth must come to hold exactly what the fragments ask for.
    fn converges(&self, after: &str) {
        self.load.go_on();
        let _paused = self.load.turn.write();
        let api = &self.cluster.api;
        let fragments = api.get("/api/v1/configmaps?labelSelector=cmmc.k8s.cash.app%2Fmerge");
        let asked: BTreeSet<_> =
            fragments["items"].as_array().unwrap().iter().flat_map(|fragment| names(fragment).unwrap()).collect();
        let ours = || {
            names(&api.get(AWS_AUTH))
                .map(|names| names.into_iter().filter(|name| !name.starts_with("foreign")).collect::<BTreeSet<_>>())
        };
        eprintln!("converging after {after}");
        eventually(ours, Ok(asked));
        eventually_holds(|| self.cluster.condition(MAIN, "Ready"), "True");
        assert_eq!(*self.load.violations.lock().unwrap(), [""; 0], "after {after}");
        wait_for_admission(&self.cluster.plane).unwrap();
    }

    /// Runs a fault during which no request may fail.
    fn seamlessly(&mut self, what: &str, fault: impl FnOnce(&mut Self)) {
        self.load.failed_requests.lock().unwrap().clear();
        fault(self);
        self.converges(what);
        assert_eq!(*self.load.failed_requests.lock().unwrap(), [""; 0], "during {what}");
    }

    fn rolling_restart(&mut self) {
        for _ in 0..2 {
            self.add(replica(&self.cluster));
            let mut old = self.replicas.remove(0);
            old.daemon.signal(Signal::TERM).unwrap();
            eventually(|| xtask::server::get(old.health_port, "/readyz").is_err(), true);
            self.route();
            assert!(old.daemon.wait().unwrap().success());
        }
    }

    /// Refuses the server's writes to aws-auth for a while, by the objects in `gate`.
    fn refuse_for_a_while(&self, gate: Value, says: &str) {
        self.cluster.apply(&gate).ok();
        eventually_holds(|| self.cluster.condition(MAIN, "Ready"), says);
        self.load.go_on();
        self.cluster.kubectl("delete -f -", gate).ok();
        self.converges(says);
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        self.load.stopped.store(true, SeqCst);
        for replica in self.replicas.iter().filter(|_| std::thread::panicking()) {
            replica
                .daemon
                .log()
                .lines()
                .filter(|line| !line.contains("mergegate::audit"))
                .for_each(|line| eprintln!("{line}"));
        }
    }
}

#[test]
fn no_fault_loses_a_foreign_entry_or_leaves_a_revoked_one() {
    let mut cluster = Cluster::installed("deploy");
    // The load's threads outlive this test for a moment.
    cluster.plane.keep();
    cluster.api.create(&with_names(aws_auth(""), &["foreign-first".into()])).unwrap();
    let mut scene = Scene {
        replicas: vec![replica(&cluster), replica(&cluster)],
        backends: balancer::start(cluster.port),
        load: Arc::default(),
        cluster,
    };
    scene.route();
    wait_for_admission(&scene.cluster.plane).unwrap();
    scene.cluster.apply(&list([target(json!({})), source("mapRoles")])).ok();
    scene.load = Load::start(&scene.cluster.api);
    scene.converges("the start");

    drop(scene.replicas.remove(scene.leader()));
    scene.add(replica(&scene.cluster));
    scene.converges("kill -9 of the leader");

    let frozen = scene.replicas.remove(scene.leader());
    frozen.daemon.signal(Signal::STOP).unwrap();
    scene.route();
    scene.converges("a frozen leader's lease ran out");
    scene.load.go_on();
    frozen.daemon.signal(Signal::CONT).unwrap();
    scene.add(frozen);
    scene.converges("the frozen leader resumed");

    // One replica sleeps through the restart and the compaction, so its watches cannot resume.
    let sleeper = scene.replicas.remove(1 - scene.leader());
    scene.route();
    sleeper.daemon.signal(Signal::STOP).unwrap();
    scene.cluster.plane.keep().restart_api_server().unwrap();
    scene.converges("an API server restart");
    scene.cluster.plane.keep().compact().unwrap();
    sleeper.daemon.signal(Signal::CONT).unwrap();
    scene.replicas.clear();
    scene.add(sleeper);
    scene.converges("compaction");
    scene.add(replica(&scene.cluster));

    scene.seamlessly("CA rotation", |scene| {
        let api = &scene.cluster.api;
        let old = api.get(CERTIFICATES)["data"]["ca.crt"].clone();
        api.delete(CERTIFICATES).unwrap();
        eventually(|| api.get(CERTIFICATES)["data"]["previous.crt"].clone(), old);
    });
    scene.seamlessly("a rolling restart", Scene::rolling_restart);

    let api = scene.cluster.api.clone();
    let breaking_glass = json!({"metadata": {"annotations": {"mergegate.io/break-glass": "a test"}}});
    api.put(&with(with_names(aws_auth(""), &["foreign-new".into()]), breaking_glass)).unwrap();
    scene.converges("aws-auth was replaced whole");
    api.delete(AWS_AUTH).unwrap();
    scene.converges("aws-auth was deleted");

    let version = "admissionregistration.k8s.io/v1";
    let rules =
        json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["UPDATE"]}]);
    let ours = json!([{"name": "ours", "expression": "request.userInfo.username.endsWith(':mergegate') && request.name == 'aws-auth'"}]);
    let unreachable = json!({"name": "other.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": rules, "matchConditions": ours, "clientConfig": {"url": format!("https://127.0.0.1:{}", free_port().unwrap())}});
    scene.refuse_for_a_while(
        object(version, "ValidatingWebhookConfiguration", "other", json!({"webhooks": [unreachable]})),
        "failed calling webhook",
    );
    let policy = json!({"spec": {"matchConstraints": {"resourceRules": rules}, "matchConditions": ours, "validations": [{"expression": "false", "message": "not today"}]}});
    let binding = json!({"spec": {"policyName": "other", "validationActions": ["Deny"]}});
    scene.refuse_for_a_while(
        list([
            object(version, "ValidatingAdmissionPolicy", "other", policy),
            object(version, "ValidatingAdmissionPolicyBinding", "other", binding),
        ]),
        "not today",
    );
    assert!(scene.load.versions_seen.load(SeqCst) > 100);
}
