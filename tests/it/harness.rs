//! A control plane with mergegate installed, and the ways in which tests talk to it.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig, TlsProvider};
use xtask::control_plane::ControlPlane;
use xtask::process::{free_port, isolated, output};
use xtask::server::{Server, wait_for_admission};

pub const BINARY: &str = env!("CARGO_BIN_EXE_mergegate");
pub const AWS_AUTH: &str = "/api/v1/namespaces/kube-system/configmaps/aws-auth";
pub const MAIN: &str = "/apis/config.cmmc.k8s.cash.app/v1beta1/namespaces/default/mergetargets/main";
pub const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/mergegate";
pub const CERTIFICATES: &str = "/api/v1/namespaces/mergegate-system/secrets/mergegate-tls";
pub const RECORDS: &str = "/api/v1/namespaces/mergegate-system/secrets?labelSelector=mergegate.io%2Frecord";
pub const NODE: &str = "- rolearn: arn:aws:iam::111122223333:role/node\n  username: system:node:{{EC2PrivateDNSName}}\n  groups:\n  - system:bootstrappers\n  - system:nodes\n";

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: Command, input: impl AsRef<[u8]>) -> Self {
        let output = output(command, input.as_ref()).unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{self:?}");
        self
    }

    #[track_caller]
    pub fn denied(&self, says: &str) {
        assert!(
            self.code != 0 && self.err.contains("denied the request") && self.err.contains(says),
            "expected a denial saying {says:?}: {self:?}"
        );
    }

    #[track_caller]
    pub fn warned(&self, says: &str) {
        assert!(
            self.code == 0 && self.err.lines().any(|line| line.starts_with("Warning: ") && line.contains(says)),
            "expected a warning saying {says:?}: {self:?}"
        );
    }

    /// Refused because the webhook cannot be reached.
    #[track_caller]
    pub fn refused(&self) {
        assert!(self.code != 0 && self.err.contains("failed calling webhook"), "{self:?}");
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

pub fn mergegate_command(arguments: &[&str]) -> Command {
    let mut command = isolated(BINARY, Path::new("/nonexistent"));
    command.args(arguments).current_dir(xtask::root());
    command
}

pub fn mergegate(arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
    Ran::of(mergegate_command(arguments), input)
}

/// One of the test tools, such as helm.
pub fn tool(name: &str, home: &Path) -> Command {
    let mut command = isolated(xtask::tools::Set::Test.program(name).unwrap(), home);
    command.current_dir(xtask::root());
    command
}

#[track_caller]
pub fn assert_holds(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

/// Waits until `actual` gives `expected`.
#[track_caller]
pub fn eventually<T: PartialEq<E> + std::fmt::Debug, E: std::fmt::Debug>(mut actual: impl FnMut() -> T, expected: E) {
    xtask::wait_for("a change", || {
        let actual = actual();
        anyhow::ensure!(actual == expected, "{actual:#?} is not {expected:#?}");
        Ok(())
    })
    .unwrap();
}

/// Waits until `actual` holds `part`.
#[track_caller]
pub fn eventually_holds(mut actual: impl FnMut() -> String, part: &str) {
    eventually(
        || Some(actual()).filter(|text| !text.contains(part)).map(|text| format!("no {part:?} in {text}")),
        None::<String>,
    );
}

pub fn arn(name: &str) -> String {
    format!("arn:aws:iam::111122223333:role/{name}")
}

pub fn role(name: &str, group: &str) -> String {
    format!("- rolearn: {}\n  username: {name}\n  groups:\n  - {group}\n", arn(name))
}

pub fn with(mut value: Value, patch: Value) -> Value {
    json_patch::merge(&mut value, &patch);
    value
}

pub fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let (namespace, name) = name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name));
    with(
        with(
            json!({"apiVersion": api_version, "kind": kind}),
            json!({"metadata": {"namespace": namespace, "name": name}}),
        ),
        rest,
    )
}

pub fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

pub fn labelled(object: Value, labels: Value) -> Value {
    with(object, json!({"metadata": {"labels": labels}}))
}

pub fn fragment_of(name: &str, key: &str, text: &str) -> Value {
    labelled(config_map(name, json!({key: text})), json!({"cmmc.k8s.cash.app/merge": key}))
}

pub fn fragment(name: &str, text: &str) -> Value {
    fragment_of(name, "mapRoles", text)
}

pub fn aws_auth(roles: &str) -> Value {
    config_map("kube-system/aws-auth", json!({"mapRoles": roles}))
}

pub fn custom(kind: &str, name: &str, spec: Value) -> Value {
    object("config.cmmc.k8s.cash.app/v1beta1", kind, name, json!({"spec": spec}))
}

pub fn target(more: Value) -> Value {
    custom(
        "MergeTarget",
        "default/main",
        with(
            json!({"target": "kube-system/aws-auth", "data": {"mapRoles": {}, "mapUsers": {}, "mapAccounts": {}}}),
            more,
        ),
    )
}

pub fn source(key: &str) -> Value {
    custom(
        "MergeSource",
        &format!("default/{}", key.to_lowercase()),
        json!({"selector": {"cmmc.k8s.cash.app/merge": key}, "source": {"data": key}, "target": {"name": "main"}}),
    )
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)})
}

/// The API path of an object.
pub fn path(object: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
    let namespace = object["metadata"]["namespace"]
        .as_str()
        .map(|namespace| format!("/namespaces/{namespace}"))
        .unwrap_or_default();
    format!(
        "/{}/{version}{namespace}/{kind}{}/{}",
        if version == "v1" { "api" } else { "apis" },
        if kind.ends_with('s') { "es" } else { "s" },
        text(&object["metadata"]["name"])
    )
}

/// Direct calls as the admin, for what kubectl would be too slow for.
#[derive(Clone)]
pub struct Api {
    agent: ureq::Agent,
    base: String,
    token: String,
}

impl Api {
    pub fn new(plane: &ControlPlane) -> Self {
        Self::at(plane.port, &plane.certificate(), &plane.token)
    }

    pub fn at(port: u16, certificate: &Path, token: &str) -> Self {
        let pem = std::fs::read(certificate).unwrap();
        let roots: Vec<Certificate> = ureq::tls::parse_pem(&pem)
            .filter_map(|item| {
                if let Ok(ureq::tls::PemItem::Certificate(certificate)) = item { Some(certificate) } else { None }
            })
            .collect();
        let tls = TlsConfig::builder()
            .provider(TlsProvider::Rustls)
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .build();
        let agent =
            ureq::Agent::config_builder().tls_config(tls).http_status_as_error(false).proxy(None).build().into();
        Self { agent, base: format!("https://127.0.0.1:{port}"), token: token.into() }
    }

    fn send(&self, method: &str, path: &str, body: &Value) -> Result<http::Response<ureq::Body>, ureq::Error> {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.base))
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", content_type);
        if body.is_null() {
            self.agent.run(request.body(()).unwrap())
        } else {
            self.agent.run(request.body(body.to_string()).unwrap())
        }
    }

    /// The error is the HTTP status, or zero, and the message.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, (u16, String)> {
        let mut response = self.send(method, path, body).map_err(|error| (0, error.to_string()))?;
        let answer: Value = serde_json::from_reader(std::io::BufReader::new(response.body_mut().as_reader()))
            .map_err(|error| (0, error.to_string()))?;
        if response.status().is_success() {
            Ok(answer)
        } else {
            Err((response.status().as_u16(), answer["message"].to_string()))
        }
    }

    /// Sends a body that is too large to build as a value, and gives the answer whatever its status.
    pub fn post(&self, path: &str, body: &str) -> String {
        let request = self.agent.post(format!("{}{path}", self.base)).content_type("application/json");
        request.send(body).unwrap().body_mut().read_to_string().unwrap()
    }

    /// Null if it is not there.
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, &Value::Null).unwrap_or_default()
    }

    pub fn create(&self, object: &Value) -> Result<Value, (u16, String)> {
        self.call("POST", path(object).rsplit_once('/').unwrap().0, object)
    }

    /// Creates or replaces.
    pub fn put(&self, object: &Value) -> Result<Value, (u16, String)> {
        match self.call("PUT", &path(object), object) {
            Err((404, _)) => self.create(object),
            other => other,
        }
    }

    pub fn delete(&self, path: &str) -> Result<Value, (u16, String)> {
        self.call("DELETE", path, &Value::Null)
    }

    /// The events of a watch, until it ends. `query` holds its parameters.
    pub fn watch(&self, collection: &str, query: &str) -> impl Iterator<Item = Value> + use<> {
        let body = self
            .send("GET", &format!("{collection}?watch=1&resourceVersion=0&{query}"), &Value::Null)
            .ok()
            .map(|response| std::io::BufReader::new(response.into_body().into_reader()));
        body.into_iter().flat_map(|body| serde_json::Deserializer::from_reader(body).into_iter().map_while(Result::ok))
    }
}

pub struct Cluster {
    pub server: Option<Server>,
    pub plane: ControlPlane,
    pub api: Api,
    /// Where the API server looks for the webhook.
    pub port: u16,
}

impl Cluster {
    /// With the namespaces a, b and c, and nothing installed.
    pub fn bare() -> Self {
        Self::on(ControlPlane::start(false).unwrap())
    }

    pub fn on(plane: ControlPlane) -> Self {
        let cluster = Self { server: None, api: Api::new(&plane), plane, port: free_port().unwrap() };
        ["a", "b", "c"]
            .into_iter()
            .for_each(|name| _ = cluster.api.create(&object("v1", "Namespace", name, json!({}))).unwrap());
        cluster
    }

    /// With `folder` installed and the server not started.
    pub fn installed(folder: &str) -> Self {
        let cluster = Self::bare();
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
        self.plane.start_controllers().unwrap();
        eventually_holds(
            || self.api.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/admin").to_string(),
            "pods/log",
        );
    }

    /// Gives a user RBAC rules in a namespace, or everywhere.
    pub fn grant(&self, user: &str, namespace: Option<&str>, rules: Value) {
        let (scope, prefix) = namespace.map_or(("Cluster", String::new()), |namespace| ("", format!("{namespace}/")));
        let (version, name) = ("rbac.authorization.k8s.io/v1", format!("{user}-{}", free_port().unwrap()));
        self.api
            .create(&object(version, &format!("{scope}Role"), &format!("{prefix}{name}"), json!({"rules": rules})))
            .unwrap();
        let binding = json!({"roleRef": {"kind": format!("{scope}Role"), "name": name}, "subjects": [{"kind": "User", "name": user}]});
        self.api.create(&object(version, &format!("{scope}RoleBinding"), &format!("{prefix}{name}"), binding)).unwrap();
    }

    /// The user `dev-NAMESPACE` gets every right in that namespace.
    pub fn tenant(&self, namespace: &str) {
        self.grant(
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
            let log = server.daemon.log();
            eprintln!("the server's log ends:\n{}", &log[log.ceil_char_boundary(log.len().saturating_sub(4000))..]);
        }
    }
}

/// A binding of one group to a ClusterRole. Without a namespace in `name` it is cluster-wide.
pub fn binding(name: &str, group: &str, role: &str) -> Value {
    let kind = if name.contains('/') { "RoleBinding" } else { "ClusterRoleBinding" };
    let rest =
        json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "Group", "name": group}]});
    object("rbac.authorization.k8s.io/v1", kind, name, rest)
}

pub fn expiring(fragment: Value, seconds: i64) -> Value {
    let end = k8s_openapi::jiff::Timestamp::from_second(k8s_openapi::jiff::Timestamp::now().as_second() + seconds);
    with(fragment, json!({"metadata": {"annotations": {"mergegate.io/expires": end.unwrap().to_string()}}}))
}

pub fn entry(arn: &str, username: &str, group: &str) -> String {
    json!([{"rolearn": arn, "username": username, "groups": [group]}]).to_string()
}
