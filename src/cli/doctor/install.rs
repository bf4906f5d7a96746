//! Checks what was installed: the CRDs, the certificate, the leader and the server's rights.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::line::Line;
use crate::cluster::{ApiError, Cluster, LEASE, LEASES, UserInfo, installed_crds, missing_from, review_attributes};
use crate::k8s::{Name, SECRETS};
use crate::yaml;

const SHIPPED_ROLES: &str = include_str!("../../../deploy/base/rbac.yaml");
const SHIPPED_NAME: &str = "mergegate";
/// This machine's clock may be ahead of the leader's.
const SECONDS_OF_SKEW: i64 = 5;

pub async fn crds(cluster: &Cluster) -> Result<Line, ApiError> {
    let crds = installed_crds(cluster).await?;
    let missing: Vec<_> = crds.iter().flat_map(missing_from).collect();
    if crds.len() < 2 {
        return Ok(Line::failed("the CRDs are not installed", "run: kubectl apply -f crds"));
    }
    if let Some(first) = missing.first() {
        let what = format!("the CRDs are older than this release, and lack {} fields, such as {first}", missing.len());
        return Ok(Line::failed(what, "run kubectl apply -f crds, and then apply your MergeTargets again"));
    }
    Ok(Line::Passed("the CRDs are current".into()))
}

pub async fn certificate(cluster: &Cluster, server: &Name) -> Result<Line, ApiError> {
    let name = Name::new(&server.namespace, &format!("{}-tls", server.name));
    let Some(secret) = cluster.get(&SECRETS, &name).await? else {
        return Ok(Line::not_checked("when the certificate expires", format!("there is no Secret {name}")));
    };
    let cure = format!("delete the Secret {name}; the server, or cert-manager, makes a new one");
    let Some((start, end)) = validity(secret["data"]["tls.crt"].as_str().unwrap_or_default()) else {
        return Ok(Line::failed("the certificate cannot be read", cure));
    };
    // It is renewed with a third of its time left.
    if Timestamp::now().duration_until(end) < start.duration_until(end) / 6 {
        return Ok(Line::failed(format!("the certificate ends at {end}, and is not being renewed"), cure));
    }
    Ok(Line::Passed(format!("the certificate is valid until {end}")))
}

fn validity(encoded: &str) -> Option<(Timestamp, Timestamp)> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(&BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let validity = pem.parse_x509().ok()?.validity().clone();
    let [start, end] =
        [validity.not_before, validity.not_after].map(|time| Timestamp::from_second(time.timestamp()).ok());
    start.zip(end)
}

pub async fn leader(cluster: &Cluster, server: &Name) -> Result<Line, ApiError> {
    let lease: Option<Lease> = cluster.get_typed(&LEASES, &Name::new(&server.namespace, LEASE)).await?;
    let Some(spec) = lease.and_then(|lease| lease.spec) else {
        return Ok(Line::not_checked("that a replica leads", "there is no Lease, as without --leader-elect"));
    };
    let lasts = i64::from(spec.lease_duration_seconds.unwrap_or_default()) + SECONDS_OF_SKEW;
    let is_fresh = spec.renew_time.is_some_and(|time| time.0.duration_until(Timestamp::now()).as_secs() <= lasts);
    Ok(match spec.holder_identity.filter(|holder| is_fresh && !holder.is_empty()) {
        Some(holder) => Line::Passed(format!("the replica {holder} leads")),
        None => Line::failed(
            "no replica leads, so nothing is granted or revoked",
            format!("see why with: kubectl logs -n {} deployment/{}", server.namespace, server.name),
        ),
    })
}

pub async fn rights(cluster: &Cluster, server: &Name) -> Line {
    match missing_rights(cluster, server).await {
        Ok(missing) if missing.is_empty() => Line::Passed("the server has its rights".into()),
        Ok(missing) => Line::failed(
            format!("the server may not {}", missing.join(", ")),
            "apply this release's manifests or chart again, to restore its roles and their bindings",
        ),
        Err(error) => Line::not_checked("the server's rights", error),
    }
}

/// A role, or some other object of the manifests.
#[derive(Deserialize)]
struct Shipped {
    kind: String,
    metadata: k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta,
    #[serde(default)]
    rules: Vec<PolicyRule>,
}

async fn missing_rights(cluster: &Cluster, server: &Name) -> anyhow::Result<Vec<String>> {
    let namespace = &*server.namespace;
    let user = json!({
        "username": format!("system:serviceaccount:{namespace}:{}", server.name),
        "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{namespace}"), "system:authenticated"],
    });
    let user: UserInfo = serde_json::from_str(&user.to_string())?;
    let mut missing = Vec::new();
    for role in yaml::read_own::<Shipped>(SHIPPED_ROLES).context("reading the shipped roles")? {
        if role.metadata.name.as_deref() != Some(SHIPPED_NAME) {
            continue;
        }
        for mut needed in role.rules.iter().flat_map(attributes) {
            needed.namespace = (role.kind == "Role").then(|| namespace.to_owned());
            needed.name = needed.name.map(|name| if name == SHIPPED_NAME { server.name.to_string() } else { name });
            let what = [&needed.verb, &needed.resource, &needed.subresource].into_iter().flatten().cloned();
            let what = what.collect::<Vec<_>>().join(" ");
            if !review_attributes(cluster, &user, needed).await.map_err(anyhow::Error::msg)? && !missing.contains(&what)
            {
                missing.push(what);
            }
        }
    }
    Ok(missing)
}

/// Each request that a rule allows. Its first name stands for all.
fn attributes(rule: &PolicyRule) -> Vec<ResourceAttributes> {
    let mut all = Vec::new();
    for resource in rule.resources.iter().flatten() {
        let mut parts = resource.split('/').map(str::to_owned);
        let (resource, subresource) = (parts.next(), parts.next());
        for verb in &rule.verbs {
            all.push(ResourceAttributes {
                verb: Some(verb.clone()),
                group: rule.api_groups.iter().flatten().next().cloned(),
                resource: resource.clone(),
                subresource: subresource.clone(),
                name: rule.resource_names.iter().flatten().next().cloned(),
                ..ResourceAttributes::default()
            });
        }
    }
    all
}
