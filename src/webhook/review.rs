//! The wire format of `admission.k8s.io/v1`.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use compact_str::CompactString;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cluster::UserInfo;
use crate::engine::admit::{Request, Verdict};
use crate::engine::{Resource, Settings};
use crate::finding::{Code, Finding, LISTED, listed};
use crate::k8s::{HELM_RELEASES, Manifest, json_size};

/// The API server passes on 4,096 characters of warnings, and cuts them all once that is exceeded.
const WARNING_BYTES: usize = 3900;
/// The memory that one object of a review may take once it is parsed.
const LARGEST_OBJECT: usize = 24 << 20;

#[derive(Deserialize)]
struct Envelope<T> {
    request: Wire<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wire<T> {
    uid: String,
    #[serde(default)]
    kind: GroupKind,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    user_info: UserInfo,
    object: Option<T>,
    old_object: Option<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupKind {
    group: CompactString,
    version: CompactString,
    kind: CompactString,
}

impl GroupKind {
    fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_string() } else { format!("{}/{}", self.group, self.version) }
    }
}

pub struct Review {
    pub uid: String,
    pub namespace: String,
    pub user: UserInfo,
    old: Option<Resource>,
    new: Option<Resource>,
    /// Why the object, which is of a kind that we judge, was not read.
    pub unread: Option<Finding>,
}

impl Review {
    /// For a body too small to take much memory. `None` if there is not even a UID to answer to.
    pub fn read(body: &[u8], settings: &Settings) -> Option<Self> {
        match serde_json::from_str::<Envelope<Manifest>>(str::from_utf8(body).ok()?) {
            Ok(Envelope { mut request }) => {
                let old = request.old_object.take();
                let new = request.object.take();
                Some(Self::new(request, old, new, None, settings))
            }
            Err(_) => Self::read_with_care(body, settings),
        }
    }

    /// Measures each object before it parses it.
    pub fn read_with_care(body: &[u8], settings: &Settings) -> Option<Self> {
        let Envelope::<&RawValue> { request } = serde_json::from_slice(body).ok()?;
        let is_too_large = |object: &&RawValue| json_size::in_memory(object.get().as_bytes()) > LARGEST_OBJECT;
        let parse = |object: Option<&RawValue>| object.map(|object| serde_json::from_str(object.get())).transpose();
        let endpoint = Resource::endpoint_of(&request.kind.api_version(), &request.kind.kind);
        if request.object.as_ref().is_some_and(is_too_large) {
            let message = format!(
                "the object has so many fields that reading it would take over {} MiB; split it up",
                LARGEST_OBJECT >> 20
            );
            let finding = Finding::error(Code::ObjectLimit, message);
            // A release is only searched for ciphertext, which is no reason to refuse a large one.
            let is_release = endpoint.is_some_and(|endpoint| HELM_RELEASES.contains(endpoint));
            let unread = endpoint.map(|_| if is_release { finding.softened() } else { finding });
            return Some(Self::new(request, None, None, unread, settings));
        }
        // An object that is too large already can still be repaired, and is then judged as a new one.
        match (parse(request.old_object.filter(|old| !is_too_large(old))), parse(request.object)) {
            (Ok(old), Ok(new)) => Some(Self::new(request, old, new, None, settings)),
            _ => {
                let message = "the object's fields do not have the types that its kind requires";
                let unread = endpoint.map(|_| Finding::error(Code::UnreadableInput, message));
                Some(Self::new(request, None, None, unread, settings))
            }
        }
    }

    fn new<T>(
        request: Wire<T>,
        old: Option<Manifest>,
        new: Option<Manifest>,
        unread: Option<Finding>,
        settings: &Settings,
    ) -> Self {
        let resource = |mut manifest: Manifest| {
            if manifest.kind.is_empty() {
                manifest.api_version = request.kind.api_version();
                manifest.kind = request.kind.kind.to_string();
            }
            if manifest.metadata.namespace.is_empty() {
                manifest.metadata.namespace.clone_from(&request.namespace);
            }
            Resource::new(manifest, settings)
        };
        let old = old.and_then(resource);
        let new = new.and_then(resource);
        Self { uid: request.uid, namespace: request.namespace, user: request.user_info, old, new, unread }
    }

    pub fn request(&self) -> Request<'_> {
        Request { old: self.old.as_ref(), new: self.new.as_ref(), user: &self.user.username, now: Timestamp::now() }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}

impl<'a> Response<'a> {
    pub fn verdict(uid: &'a str, verdict: &'a Verdict) -> Self {
        let (errors, warnings): (Vec<_>, Vec<_>) = verdict.findings.iter().partition(|finding| finding.is_error());
        let status = (!errors.is_empty()).then(|| {
            let lead = if errors.len() > 1 { format!("{} findings\n", errors.len()) } else { String::new() };
            Status { code: 403, reason: "Forbidden", message: lead + &listed(errors).join("\n") }
        });
        let mut audit_annotations =
            BTreeMap::from_iter(verdict.overridden.clone().map(|why| ("guard-overridden", why)));
        if status.is_none() && !verdict.grants.is_empty() {
            audit_annotations.insert("grants", serde_json::to_string(&verdict.grants).unwrap_or_default());
        }
        Self { uid, allowed: status.is_none(), status, warnings: fit(&warnings), audit_annotations, ..Self::default() }
    }

    pub fn patch(uid: &'a str, operations: Vec<Value>) -> Self {
        let patch = (!operations.is_empty()).then(|| BASE64_STANDARD.encode(Value::from(operations).to_string()));
        Self { uid, allowed: true, patch_type: patch.is_some().then_some("JSONPatch"), patch, ..Self::default() }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(256);
        bytes.extend_from_slice(br#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":"#);
        // Writing strings and booleans to memory cannot fail.
        let _ = serde_json::to_writer(&mut bytes, self);
        bytes.push(b'}');
        bytes
    }
}

fn fit(warnings: &[&Finding]) -> Vec<String> {
    let mut bytes = 0;
    let fits = |line: &String| {
        bytes += line.len();
        bytes <= WARNING_BYTES
    };
    let mut lines: Vec<_> = warnings.iter().take(LISTED).map(|warning| warning.to_string()).take_while(fits).collect();
    if lines.len() < warnings.len() {
        lines.push(format!("and {} more warnings", warnings.len() - lines.len()));
    }
    lines
}
