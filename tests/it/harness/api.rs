//! Calls the API server, or the webhook, over HTTPS.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig, TlsProvider};
use xtask::control_plane::ControlPlane;

use super::objects::{object, path, unique_number};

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
        let config = ureq::Agent::config_builder().tls_config(tls).http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(xtask::longest_wait())).build().into();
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

    /// Gives a user RBAC rules in a namespace, or everywhere.
    pub fn grant(&self, user: &str, namespace: Option<&str>, rules: Value) {
        let (scope, prefix) = namespace.map_or(("Cluster", String::new()), |namespace| ("", format!("{namespace}/")));
        let (version, name) = ("rbac.authorization.k8s.io/v1", format!("{user}-{}", unique_number()));
        let full_name = format!("{prefix}{name}");
        self.create(&object(version, &format!("{scope}Role"), &full_name, json!({"rules": rules}))).unwrap();
        let binding = json!({"roleRef": {"kind": format!("{scope}Role"), "name": name}, "subjects": [{"kind": "User", "name": user}]});
        self.create(&object(version, &format!("{scope}RoleBinding"), &full_name, binding)).unwrap();
    }

    /// The events of a watch, until it ends or the longest wait is over. `query` holds its parameters.
    pub fn watch(&self, collection: &str, query: &str) -> impl Iterator<Item = Value> + use<> {
        let body = self
            .send("GET", &format!("{collection}?watch=1&resourceVersion=0&{query}"), &Value::Null)
            .ok()
            .map(|response| std::io::BufReader::new(response.into_body().into_reader()));
        body.into_iter().flat_map(|body| serde_json::Deserializer::from_reader(body).into_iter().map_while(Result::ok))
    }
}
