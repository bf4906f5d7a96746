//! Keeps each record in a Secret of the server's namespace.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{ApiError, Cluster, off_thread};
use crate::engine::record::{Record, SECRET_PREFIX};
use crate::engine::{Stored, Target};
use crate::kind::{Endpoint, SECRETS};
use crate::name::Name;

pub const LABEL: &str = "mergegate.io/record";
const OWNER: &str = "mergegate.io/merge-target";
const DATA_KEY: &str = "record.json.gz";

pub const ENDPOINT: &Endpoint = &SECRETS;

/// The UID of the MergeTarget that a Secret of this name is the record of.
pub fn uid(secret_name: &str) -> Option<&str> {
    secret_name.strip_prefix(SECRET_PREFIX)
}

pub fn read(secret: &Value) -> Stored {
    let packed = secret["data"][DATA_KEY].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    Stored {
        record: packed
            .ok_or_else(|| format!("it has no key {DATA_KEY}"))
            .and_then(|packed| Record::unpack(&packed))
            .map(Arc::new),
        resource_version: secret["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned(),
        owner: secret["metadata"]["annotations"][OWNER].as_str().and_then(|owner| Name::parse(owner, "")),
    }
}

/// Stores `record` in place of `over`, and fails if that is not what is there.
pub async fn write(
    cluster: &Cluster,
    namespace: &str,
    target: &Target,
    record: Arc<Record>,
    over: Option<&Stored>,
) -> Result<Stored, ApiError> {
    let packing = record.clone();
    let packed =
        off_thread(move || packing.pack()).await.map_err(|message| ApiError::Refused { code: 413, message })?;
    let name = Name::new(namespace, &Record::secret_name(&target.meta.uid));
    let metadata = json!({"name": name.name, "resourceVersion": over.map(|over| &over.resource_version), "labels": {LABEL: "true"}, "annotations": {OWNER: target.name.to_string()}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": LABEL, "data": {DATA_KEY: BASE64_STANDARD.encode(packed)}});
    let written = if over.is_some() {
        cluster.replace(ENDPOINT, &name, &secret).await?
    } else {
        cluster.create(ENDPOINT, namespace, &secret).await?
    };
    let resource_version = written["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
    Ok(Stored { record: Ok(record), resource_version, owner: Some(target.name.clone()) })
}

pub async fn delete(cluster: &Cluster, namespace: &str, uid: &str, stored: &Stored) -> Result<(), ApiError> {
    match cluster.delete(ENDPOINT, &Name::new(namespace, &Record::secret_name(uid)), &stored.resource_version).await {
        Err(error) if error.code() == Some(404) => Ok(()),
        other => other,
    }
}
