//! Keeps each record in a Secret of the server's namespace.
//!
//! A record that is too large for one Secret goes on in further ones, its parts. They are created
//! first, under new names, and the record's own Secret lists them. So that Secret is still replaced in
//! one conditional write, and whoever reads it finds a whole record.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::client::Cluster;
use super::error::ApiError;
use super::query::Query;
use super::version::is_older;
use crate::engine::record::{RECORD_LABEL, Record, SECRET_PREFIX, Unreadable};
use crate::engine::{MergeTarget, StoredRecord};
use crate::k8s::{Name, SECRETS, items};
use crate::runtime::off_thread;

/// On a part. Its value is the UID in the record's name.
const PART_LABEL: &str = "mergegate.io/record-part";
/// For people. The first release deletes a record whose `mergegate.io/merge-target` annotation names
/// a MergeTarget that is gone, so that annotation must never be written again.
const WRITTEN_FOR: &str = "mergegate.io/written-for";
const DATA_KEY: &str = "record.json.gz";
/// The names of the parts, one on each line.
const PARTS_KEY: &str = "parts";
/// Below a Secret's 1 MiB by enough for the names of the parts.
const BYTES_PER_SECRET: usize = 1000 << 10;

/// The UID of the MergeTarget that this Secret was written for.
pub fn uid(secret: &Value) -> Option<&str> {
    secret["metadata"]["name"].as_str()?.strip_prefix(SECRET_PREFIX)
}

fn data(secret: &Value, key: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()
}

fn metadata<'a>(secret: &'a Value, field: &str) -> &'a str {
    secret["metadata"][field].as_str().unwrap_or_default()
}

fn parts_of(namespace: &str, uid: &str) -> Query {
    Query {
        endpoint: &SECRETS,
        namespace: Some(namespace.into()),
        labels: Some(format!("{PART_LABEL}={uid}")),
        fields: None,
    }
}

/// Fails only if the record has parts and they cannot be asked for.
pub async fn read(cluster: &Cluster, secret: Value) -> Result<StoredRecord, ApiError> {
    let uid = uid(&secret).unwrap_or_default().to_owned();
    let resource_version = metadata(&secret, "resourceVersion").to_owned();
    let has_parts = secret["data"][PARTS_KEY].is_string();
    let mut parts = Vec::new();
    if has_parts {
        parts = cluster.list_all(&parts_of(metadata(&secret, "namespace"), &uid)).await?;
    }
    let record = off_thread(move || Record::unpack(&joined(&secret, &parts)?, &uid).map(Arc::new)).await;
    Ok(StoredRecord { record, resource_version, saved: true, has_parts })
}

fn joined(secret: &Value, parts: &[Value]) -> Result<Vec<u8>, Unreadable> {
    let mut packed = data(secret, DATA_KEY).ok_or_else(|| Unreadable::Damaged(format!("it has no key {DATA_KEY}")))?;
    let names = data(secret, PARTS_KEY).unwrap_or_default();
    for name in String::from_utf8_lossy(&names).lines() {
        let part = parts.iter().find(|part| metadata(part, "name") == name).and_then(|part| data(part, DATA_KEY));
        packed.extend(part.ok_or_else(|| Unreadable::Damaged("one of its parts is missing".into()))?);
    }
    Ok(packed)
}

/// Stores `record` in place of `over`, and fails if that is not what is there.
pub async fn write(
    cluster: &Cluster,
    namespace: &str,
    target: &MergeTarget,
    record: Arc<Record>,
    over: Option<&StoredRecord>,
) -> Result<StoredRecord, ApiError> {
    let packing = record.clone();
    let packed = off_thread(move || packing.pack()).await.map_err(|error| ApiError::Unknown(error.to_string()))?;
    let has_parts = packed.len() > BYTES_PER_SECRET;
    let over_version = over.map(|over| over.resource_version.as_str()).filter(|version| !version.is_empty());
    let mut created = Vec::new();
    let resource_version = match write_secrets(cluster, namespace, target, &packed, over_version, &mut created).await {
        Ok(version) => version,
        Err(error) => {
            // Unless the write was refused it may have landed, and then the parts are in use.
            if error.code().is_some() {
                delete_all(cluster, namespace, created.iter()).await;
            }
            return Err(error);
        }
    };
    if has_parts || over.is_some_and(|over| over.has_parts) {
        // A part that is newer than our write belongs to a record that is about to replace it.
        let is_unused = |part: &Value| {
            let is_ours = created.iter().any(|own| metadata(own, "name") == metadata(part, "name"));
            !is_ours && is_older(metadata(part, "resourceVersion"), &resource_version)
        };
        delete_parts(cluster, namespace, &target.meta.uid, is_unused).await;
    }
    Ok(StoredRecord { record: Ok(record), resource_version, saved: true, has_parts })
}

/// Gives the new resourceVersion. `created` gets the metadata of each part that was created.
async fn write_secrets(
    cluster: &Cluster,
    namespace: &str,
    target: &MergeTarget,
    packed: &[u8],
    over_version: Option<&str>,
    created: &mut Vec<Value>,
) -> Result<String, ApiError> {
    let name = Record::secret_name(&target.meta.uid);
    let secret_of = |metadata: Value, bytes: &[u8]| json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": RECORD_LABEL, "data": {DATA_KEY: BASE64_STANDARD.encode(bytes)}});
    let mut pieces = packed.chunks(BYTES_PER_SECRET);
    let head = json!({"name": name, "resourceVersion": over_version, "labels": {RECORD_LABEL: "true"}, "annotations": {WRITTEN_FOR: target.name.to_string()}});
    let mut secret = secret_of(head, pieces.next().unwrap_or_default());
    let now = Timestamp::now().as_nanosecond();
    for (index, piece) in pieces.enumerate() {
        let part = json!({"name": format!("{name}-{now:x}-{index}"), "labels": {PART_LABEL: target.meta.uid}});
        let mut part = cluster.create(&SECRETS, namespace, &secret_of(part, piece)).await?;
        created.push(json!({"metadata": part["metadata"].take()}));
    }
    if !created.is_empty() {
        let names: Vec<_> = created.iter().map(|part| metadata(part, "name")).collect();
        secret["data"][PARTS_KEY] = BASE64_STANDARD.encode(names.join("\n")).into();
    }
    let written = match over_version {
        Some(_) => cluster.replace(&SECRETS, &Name::new(namespace, &name), &secret).await?,
        None => cluster.create(&SECRETS, namespace, &secret).await?,
    };
    Ok(metadata(&written, "resourceVersion").to_owned())
}

pub async fn delete(cluster: &Cluster, namespace: &str, uid: &str, stored: &StoredRecord) -> Result<(), ApiError> {
    if !stored.resource_version.is_empty() {
        let name = Name::new(namespace, &Record::secret_name(uid));
        match cluster.delete(&SECRETS, &name, &stored.resource_version).await {
            Err(error) if error.code() != Some(404) => return Err(error),
            _ => {}
        }
    }
    // A crash can leave parts that the record does not list.
    delete_parts(cluster, namespace, uid, |_| true).await;
    Ok(())
}

/// A part that stays behind does no harm, and goes with the next.
async fn delete_parts(cluster: &Cluster, namespace: &str, uid: &str, is_unused: impl Fn(&Value) -> bool) {
    match cluster.list_metadata(&parts_of(namespace, uid)).await {
        Ok(list) => {
            let unused: Vec<_> = items(&list["items"]).iter().filter(|part| is_unused(part)).collect();
            delete_all(cluster, namespace, unused.into_iter()).await;
        }
        Err(error) => tracing::warn!(%error, "cannot list the old parts of a record"),
    }
}

async fn delete_all(cluster: &Cluster, namespace: &str, parts: impl Iterator<Item = &Value>) {
    for part in parts {
        let name = Name::new(namespace, metadata(part, "name"));
        if let Err(error) = cluster.delete(&SECRETS, &name, metadata(part, "resourceVersion")).await {
            tracing::warn!(%error, "cannot delete an old part of a record");
        }
    }
}
