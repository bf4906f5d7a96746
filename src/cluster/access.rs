//! Asks the API server what the requesting user may do.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::client::Cluster;
use crate::engine::admit::access::Access;
use crate::k8s::Endpoint;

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
    let attributes = ResourceAttributes {
        verb: Some(access.verb.into()),
        group: Some(access.endpoint.group.into()),
        resource: Some(access.endpoint.plural.into()),
        namespace: access.namespace.as_deref().map(str::to_owned),
        name: access.name.as_deref().map(str::to_owned),
        ..ResourceAttributes::default()
    };
    review_attributes(cluster, user, attributes).await
}

pub async fn review_attributes(
    cluster: &Cluster,
    user: &UserInfo,
    attributes: ResourceAttributes,
) -> Result<bool, String> {
    let spec = SubjectAccessReviewSpec {
        user: Some(user.username.clone()),
        uid: parse(user.uid.as_deref())?,
        groups: parse(user.groups.as_deref())?,
        extra: parse(user.extra.as_deref())?,
        resource_attributes: Some(attributes),
        non_resource_attributes: None,
    };
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let answer = tokio::time::timeout(DEADLINE, cluster.create_typed(&REVIEWS, "", &review)).await;
    let answer = answer.map_err(|_| "the access review timed out")?.map_err(|error| error.to_string())?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

fn parse<T: DeserializeOwned>(field: Option<&RawValue>) -> Result<Option<T>, String> {
    let parsed = field.map(|field| serde_json::from_str(field.get())).transpose();
    parsed.map_err(|error| format!("the request's userInfo cannot be read: {error}"))
}
