//! A control plane and a server, in the states from which tests begin.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use xtask::control_plane::ControlPlane;
use xtask::process::free_port;
use xtask::server::{Server, wait_for_admission};

use super::*;

pub const AWS_AUTH: &str = "/api/v1/namespaces/kube-system/configmaps/aws-auth";
pub const MAIN: &str = "/apis/config.cmmc.k8s.cash.app/v1beta1/namespaces/default/mergetargets/main";
pub const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/mergegate";
pub const CERTIFICATES: &str = "/api/v1/namespaces/mergegate-system/secrets/mergegate-tls";
pub const RECORDS: &str = "/api/v1/namespaces/mergegate-system/secrets?labelSelector=mergegate.io%2Frecord";

/// Makes the server's long timers five times shorter: watches, reading EKS back, and hanging up on idle callers.
pub fn with_short_timers(server: &mut Command) {
    server.env("MERGEGATE_TEST_SHORT_TIMERS", "1");
}

pub struct Cluster {
    // The server is killed first, so that it writes nothing once another test has the control plane.
    pub server: Option<Server>,
    pub plane: Plane,
    pub api: Api,
    /// Where the API server looks for the webhook.
    pub port: u16,
}

impl Cluster {
    /// On a control plane of its own, with the namespaces a, b and c, and nothing installed.
    pub fn bare() -> Self {
        Self::on(Plane::private(ControlPlane::start(false).unwrap()))
    }

    /// With the namespaces a, b and c, and the CRDs.
    pub fn with_crds() -> Self {
        Self::on(Plane::shared())
    }

    pub fn on(plane: Plane) -> Self {
        let cluster = Self { server: None, api: Api::new(&plane), plane, port: free_port().unwrap() };
        for name in ["a", "b", "c"] {
            cluster.api.create(&object("v1", "Namespace", name, json!({}))).unwrap();
        }
        cluster
    }

    /// With `folder` installed and the server not started.
    pub fn installed(folder: &str) -> Self {
        let cluster = Self::with_crds();
        cluster.plane.install(folder, cluster.port).unwrap();
        cluster
    }

    pub fn running() -> Self {
        let mut cluster = Self::installed("deploy");
        cluster.start(&[]);
        cluster
    }

    /// Running, with a node role in aws-auth and a MergeTarget for it.
    pub fn merging(spec: Value) -> Self {
        let cluster = Self::running();
        cluster.merge_aws_auth(spec);
        cluster
    }

    /// Merging, with one entry from the fragment `a/x`.
    pub fn with_app() -> Self {
        let cluster = Self::merging(json!({}));
        cluster.merge_app();
        cluster
    }

    /// The same, with access to Secrets.
    pub fn with_app_and_secrets() -> Self {
        let mut cluster = Self::installed("deploy/with-secrets");
        cluster.start(&[]);
        cluster.merge_aws_auth(json!({}));
        cluster.merge_app();
        cluster
    }

    pub fn merge_app(&self) {
        self.apply(&fragment("a/x", &role("app", "a"))).ok();
        eventually(|| self.roles(), NODE.to_owned() + &role("app", "a"));
    }

    pub fn delete_app(&self) {
        self.api.delete(&path(&fragment("a/x", ""))).unwrap();
    }

    /// The Secrets that hold records, without their parts.
    pub fn records(&self) -> Vec<Value> {
        self.api.get(RECORDS)["items"].as_array().unwrap().clone()
    }

    pub fn gauge(&self, name: &str) -> f64 {
        self.server().metric(name).unwrap()
    }

    /// Whether admission has given a finding with this code.
    pub fn has_found(&self, code: &str) -> bool {
        self.server().metrics().unwrap().contains(&format!("mergegate_admission_findings_total{{code=\"{code}\""))
    }

    /// Has the API server refuse the server's writes to `resource` for which the CEL `condition` holds.
    pub fn refuse_server(&self, resource: &str, condition: &str) -> Value {
        let version = "admissionregistration.k8s.io/v1";
        // The namespace `refused` shows when the policy has come into force.
        let expression =
            format!("request.name != 'refused' && !(request.userInfo.username.endsWith(':mergegate') && {condition})");
        let rules = json!([{"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource, "namespaces"], "operations": ["CREATE", "UPDATE"]}]);
        let policy = json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": expression, "message": "not today"}]});
        let binding = json!({"policyName": "refusal", "validationActions": ["Deny"]});
        let gate = list([
            object(version, "ValidatingAdmissionPolicy", "refusal", json!({"spec": policy})),
            object(version, "ValidatingAdmissionPolicyBinding", "refusal", json!({"spec": binding})),
        ]);
        self.apply(&gate).ok();
        eventually_holds(|| self.kubectl("create namespace refused --dry-run=server", "").err, "not today");
        gate
    }

    pub fn merge_aws_auth(&self, spec: Value) {
        self.api.put(&aws_auth(NODE)).unwrap();
        self.apply(&list([target(spec), source("mapRoles"), source("mapUsers"), source("mapAccounts")])).ok();
        eventually_holds(|| self.condition(MAIN, "cmmc/Validation"), "3 MergeSources");
    }

    pub fn start(&mut self, flags: &[&str]) {
        self.start_with(|command| _ = command.args(flags));
    }

    /// A server that is running is killed first.
    pub fn start_with(&mut self, configure: impl FnOnce(&mut Command)) {
        self.server = None;
        self.server = Some(Server::start(&self.plane, Path::new(BINARY), self.port, configure).unwrap());
        if !self.api.get(VALIDATING).is_null() {
            wait_for_admission(&self.plane).unwrap();
        }
    }

    pub fn server(&self) -> &Server {
        self.server.as_ref().unwrap()
    }

    /// Calls the server as the API server does, trusting the CA that it has registered.
    pub fn webhook(&self) -> Api {
        let configuration = self.api.get(VALIDATING);
        let bundle = configuration["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap();
        let file = self.plane.folder().join("webhook-ca.crt");
        std::fs::write(&file, BASE64_STANDARD.decode(bundle).unwrap()).unwrap();
        Api::at(self.port, &file, "")
    }

    pub fn kubectl(&self, arguments: &str, input: impl ToString) -> Ran {
        Ran::of(self.plane.kubectl_command(&arguments.split_whitespace().collect::<Vec<_>>()), input.to_string())
    }

    pub fn apply(&self, object: &Value) -> Ran {
        self.kubectl("apply -f -", object)
    }

    pub fn apply_as(&self, user: &str, object: &Value) -> Ran {
        self.kubectl(&format!("apply --as={user} -f -"), object)
    }

    /// Runs one of our commands as the admin.
    pub fn run(&self, arguments: &str, input: &str) -> Ran {
        let mut command = mergegate_command(&arguments.split(' ').collect::<Vec<_>>());
        command.env("KUBECONFIG", self.plane.kubeconfig());
        Ran::of(command, input)
    }

    /// A new ServiceAccount in `default`, as the flag with which a command runs as it.
    pub fn service_account(&self, name: &str) -> String {
        self.kubectl(&format!("create serviceaccount {name}"), "").ok();
        let token = self.kubectl(&format!("create token {name}"), "").ok().out;
        format!("--kubeconfig={}", self.plane.write_kubeconfig(name, token.trim()).unwrap().display())
    }

    /// The status annotation of a fragment.
    pub fn status(&self, name: &str) -> String {
        let annotations = &self.api.get(&path(&fragment(name, "")))["metadata"]["annotations"];
        annotations["mergegate.io/status"].as_str().unwrap_or_default().to_owned()
    }

    /// Starts the controllers, and waits until they have filled in the built-in roles.
    pub fn aggregate_roles(&mut self) {
        self.plane.keep().start_controllers().unwrap();
        eventually_holds(
            || self.api.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/admin").to_string(),
            "pods/log",
        );
    }

    /// The user `dev-NAMESPACE` gets every right in that namespace.
    pub fn tenant(&self, namespace: &str) {
        self.api.grant(
            &format!("dev-{namespace}"),
            Some(namespace),
            json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
        );
    }

    pub fn text(&self, name: &str, key: &str) -> String {
        self.api.get(&path(&config_map(name, json!({}))))["data"][key].as_str().unwrap_or_default().to_owned()
    }

    pub fn roles(&self) -> String {
        self.text("kube-system/aws-auth", "mapRoles")
    }

    /// Each version of aws-auth from now on. Asking for one that does not come fails the test.
    pub fn versions_of_aws_auth(&self) -> impl Iterator<Item = Value> + use<> {
        let mut events =
            self.api.watch("/api/v1/namespaces/kube-system/configmaps", "fieldSelector=metadata.name%3Daws-auth");
        let mut last = Value::Null;
        std::iter::repeat_with(move || {
            let Some(event) = events.next() else { panic!("gave up waiting for aws-auth to change from {last:#}") };
            last = event["object"].clone();
            last.clone()
        })
    }

    /// As "True targetUpdated: message".
    pub fn condition(&self, path: &str, kind: &str) -> String {
        let object = self.api.get(path);
        let current = |condition: &&Value| {
            condition["type"] == kind && condition["observedGeneration"] == object["metadata"]["generation"]
        };
        let found = object["status"]["conditions"].as_array().into_iter().flatten().find(current);
        found
            .map(|found| {
                format!(
                    "{} {}: {}",
                    found["status"].as_str().unwrap(),
                    found["reason"].as_str().unwrap(),
                    found["message"].as_str().unwrap()
                )
            })
            .unwrap_or_default()
    }

    /// One line for each, as "name reason: message".
    pub fn events(&self, namespace: &str) -> String {
        let line = |event: &Value| {
            format!(
                "{} {}: {}\n",
                event["involvedObject"]["name"].as_str().unwrap(),
                event["reason"].as_str().unwrap(),
                event["message"].as_str().unwrap()
            )
        };
        self.api.get(&format!("/api/v1/namespaces/{namespace}/events"))["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }

    /// How many times a dry run of `object` is sent to `/validate`.
    pub fn times_sent(&self, object: &Value) -> f64 {
        let count = || self.server().metric("mergegate_admission_requests_total{route=\"validate\"").unwrap();
        let before = count();
        let _ = self.api.call("POST", &format!("{}?dryRun=All", path(object).rsplit_once('/').unwrap().0), object);
        count() - before
    }

    /// Takes the emergency exit, and waits until the API server has noticed.
    pub fn remove_webhooks(&self) {
        self.kubectl("delete validatingwebhookconfiguration,mutatingwebhookconfiguration mergegate", "").ok();
        eventually(
            || self.kubectl("create --dry-run=server -f -", custom("MergeSource", "a/probe", json!({}))).code,
            0,
        );
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some(server) = self.server.as_ref().filter(|_| std::thread::panicking()) {
            eprintln!("the server's log ends:\n{}", server.daemon.end_of_log());
        }
    }
}
