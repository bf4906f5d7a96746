//! Asks the API server what the requesting user may do.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::client::Cluster;
use crate::engine::admit::access::Access;
use crate::kind::Endpoint;

const REVIEWS: Endpoint = Endpoint {
    group: "authorization.k8s.io",
    version: "v1",
    plural: "subjectaccessreviews",
    kind: "SubjectAccessReview",
};
/// Inside the webhook's own deadline, so that the user gets our message and not a timeout.
const DEADLINE: Duration = Duration::from_secs(5);

/// The user of an admission request. Most requests need only the name, so the rest stays unparsed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UserInfo {
    pub username: String,
    uid: Option<Box<RawValue>>,
    groups: Option<Box<RawValue>>,
    extra: Option<Box<RawValue>>,
}

pub async fn review_access(cluster: &Cluster, user: &UserInfo, access: &Access) -> Result<bool, String> {
    let attributes = json!({"verb": access.verb, "group": access.endpoint.group, "resource": access.endpoint.plural, "namespace": access.namespace, "name": access.name});
    let spec = json!({"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra, "resourceAttributes": attributes});
    let review = json!({"apiVersion": REVIEWS.api_version(), "kind": REVIEWS.kind, "spec": spec});
    let answer = tokio::time::timeout(DEADLINE, cluster.create(&REVIEWS, "", &review))
        .await
        .map_err(|_| "the access review timed out")?;
    Ok(answer.map_err(|error| error.to_string())?["status"]["allowed"] == true)
}
