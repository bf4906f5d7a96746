//! Lends control planes to tests, because starting one costs more than most tests do.
//!
//! A test has its control plane to itself. Before the next test gets it, all that was created is deleted from etcd,
//! and etcd must then hold exactly what it held when the control plane was new. If it does not, it is thrown away.

use std::ops::Deref;
use std::sync::Mutex;

use serde_json::json;
use xtask::control_plane::ControlPlane;

use super::etcd::{Etcd, Keys};
use super::*;

/// The API server compiles these in the background, and nothing shows when it has forgotten one.
const LINGERING: [&str; 2] = ["/registry/apiextensions.k8s.io/", "/registry/validatingadmissionpolic"];

/// There are never more than there are tests running at once.
static IDLE: Mutex<Vec<(ControlPlane, Keys)>> = Mutex::new(Vec::new());

pub struct Plane {
    /// Absent only while it is dropped.
    plane: Option<ControlPlane>,
    /// What etcd held when it was new. Absent if it is not to go back to the pool.
    when_new: Option<Keys>,
}

impl Plane {
    /// One from the pool. It has mergegate's CRDs and nothing else.
    pub fn shared() -> Self {
        while let Some(mut plane) = Self::idle() {
            if plane.reset() {
                return plane;
            }
        }
        let plane = ControlPlane::start(false).unwrap();
        plane.kubectl(&["apply", "-f", "crds"]).unwrap();
        plane.wait_for_crds().unwrap();
        // The API server creates this object just after it has become ready.
        let api = Api::new(&plane);
        let last = "/api/v1/namespaces/kube-system/configmaps/kube-apiserver-legacy-service-account-token-tracking";
        eventually(|| api.get(last).is_null(), false);
        let when_new = Etcd { port: plane.etcd_port }.keys();
        Self { plane: Some(plane), when_new: Some(when_new) }
    }

    fn idle() -> Option<Self> {
        let (plane, when_new) = IDLE.lock().unwrap().pop()?;
        Some(Self { plane: Some(plane), when_new: Some(when_new) })
    }

    /// Says whether it is as good as new. If it is not, it leaves the pool.
    pub fn reset(&mut self) -> bool {
        let Some(when_new) = self.when_new.take() else { return false };
        if !delete_what_was_created(self, &when_new) {
            return false;
        }
        self.when_new = Some(when_new);
        true
    }

    pub fn private(plane: ControlPlane) -> Self {
        Self { plane: Some(plane), when_new: None }
    }

    /// For a test that restarts, restores or adds to the control plane itself. No other test gets it afterwards.
    pub fn keep(&mut self) -> &mut ControlPlane {
        self.when_new = None;
        self.plane.as_mut().unwrap()
    }
}

impl Deref for Plane {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        self.plane.as_ref().unwrap()
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        if let (Some(plane), Some(when_new)) = (self.plane.take(), self.when_new.take())
            && !std::thread::panicking()
        {
            IDLE.lock().unwrap().push((plane, when_new));
        }
    }
}

/// Says whether that was enough.
fn delete_what_was_created(plane: &ControlPlane, when_new: &Keys) -> bool {
    let etcd = Etcd { port: plane.etcd_port };
    let present = etcd.keys();
    let is_changed = |(key, revision): (&String, &String)| present.get(key) != Some(revision);
    let is_lingering = |key: &String| !when_new.contains_key(key) && LINGERING.iter().any(|kind| key.starts_with(kind));
    if when_new.iter().any(is_changed) || present.keys().any(is_lingering) {
        return false;
    }
    etcd.delete_all_but(when_new);
    // A test may have changed the admin's kubeconfig.
    plane.write_kubeconfig("admin", &plane.token).unwrap();

    let api = Api::new(plane);
    wait_for_caches(&api);
    // What `wait_for_caches` made gives no right that a test could use, so nothing has to wait for this.
    etcd.delete_all_but(when_new);
    etcd.keys() == *when_new
}

/// The API server admits, authorises and serves watches from caches, which follow etcd a moment later.
fn wait_for_caches(api: &Api) {
    // Our webhook is down, so this is refused for as long as its configuration is remembered.
    let sources = "/apis/config.cmmc.k8s.cash.app/v1beta1/namespaces/default/mergesources?dryRun=All";
    eventually(|| api.call("POST", sources, &source("probe")).err(), None);

    // A cache takes changes in order, so one that knows a new role and binding has seen the old ones go.
    for namespace in [None, Some("default")] {
        let user = format!("reset-{}", unique_number());
        api.grant(&user, namespace, json!([{"apiGroups": [""], "resources": ["nothing"], "verbs": ["get"]}]));
        let attributes = json!({"namespace": "default", "resource": "nothing", "verb": "get"});
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        let ask = || api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).unwrap();
        eventually(|| ask()["status"]["allowed"].clone(), true);
    }

    // A watch from version 0 begins with what the cache holds.
    let count = |query: &str| api.get(&format!("/api/v1/configmaps?{query}"))["items"].as_array().unwrap().len();
    eventually(|| count("resourceVersion=0"), count(""));
}
