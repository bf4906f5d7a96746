//! Reads and changes one cluster's access entries. Nothing here decides anything.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use aws_config::BehaviorVersion;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_eks::config::http::HttpResponse;
use aws_sdk_eks::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_eks::types::{AccessScope, AccessScopeType, AuthenticationMode, ClusterStatus};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::sync::OnceCell;
use tokio::time::{Interval, MissedTickBehavior};

use super::answers::{AwsError, reason, timestamp};
use super::calls::CountCalls;
use super::iam::Iam;
use crate::access::{STANDARD, admin_policy, arn, default_username};
use crate::engine::{Authentication, Call, EksCluster, EntryNames, HeldEntry, IamAnswer, RoleList};
use crate::finding::quote;
use crate::k8s::ClusterIdentity;

/// An access entry is ours if it has this tag, with the value `true`.
const TAG: &str = "mergegate.io/managed";
const LONGEST_ATTEMPT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum EksError {
    /// The entry is not there, and the cluster is.
    #[error("the access entry does not exist")]
    Missing,
    #[error("the access entry exists already")]
    Exists,
    /// It surely had no effect, and would have none if it were sent again.
    #[error("{why}")]
    Refused { why: String, is_forbidden: bool },
    /// It may have had its effect.
    #[error("{0}")]
    Failed(String),
}

struct Shared {
    eks: aws_sdk_eks::Client,
    iam: Iam,
    cluster: String,
    /// It names the cluster's own account, which is the only one that IAM can be asked about.
    cluster_arn: OnceCell<String>,
    between_calls: Duration,
}

/// A client with a pace of its own. The SDK retries a throttled or failed call, with backoff and jitter.
pub struct Eks {
    shared: Arc<Shared>,
    pace: tokio::sync::Mutex<Interval>,
    iam_pace: tokio::sync::Mutex<Interval>,
}

impl Eks {
    pub async fn connect(cluster: &str, calls_per_second: u32) -> Self {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(LONGEST_ATTEMPT).build();
        let config = aws_config::defaults(BehaviorVersion::latest()).timeout_config(timeouts).load().await;
        let counted = aws_sdk_eks::config::Builder::from(&config).interceptor(CountCalls("eks"));
        Self::paced(Arc::new(Shared {
            eks: aws_sdk_eks::Client::from_conf(counted.build()),
            iam: Iam::new(&config),
            cluster: cluster.to_owned(),
            cluster_arn: OnceCell::new(),
            between_calls: Duration::from_secs(1) / calls_per_second,
        }))
    }

    /// A client whose calls never wait for this one's.
    pub fn another_lane(&self) -> Self {
        Self::paced(self.shared.clone())
    }

    fn paced(shared: Arc<Shared>) -> Self {
        let pace = || {
            let mut pace = tokio::time::interval(shared.between_calls);
            pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
            pace.into()
        };
        Self { pace: pace(), iam_pace: pace(), shared }
    }

    async fn turn(&self) -> (&aws_sdk_eks::Client, &str) {
        self.pace.lock().await.tick().await;
        (&self.shared.eks, &self.shared.cluster)
    }

    pub async fn describe_cluster(&self) -> Result<(EksCluster, ClusterIdentity), EksError> {
        let (eks, cluster) = self.turn().await;
        let described = eks.describe_cluster().name(cluster).send().await.map_err(|error| {
            EksError::Failed(format!("cannot describe the cluster {}: {}", quote(cluster), reason(error)))
        })?;
        let described = described.cluster.ok_or_else(|| EksError::Failed("EKS's answer held no cluster".into()))?;
        let authentication = match described.access_config().and_then(|config| config.authentication_mode()) {
            None | Some(AuthenticationMode::ConfigMap) => Authentication::ConfigMap,
            Some(AuthenticationMode::ApiAndConfigMap) => Authentication::Both,
            Some(AuthenticationMode::Api) => Authentication::Api,
            Some(other) => {
                return Err(EksError::Failed(format!("the cluster has the unknown authentication mode {other}")));
            }
        };
        let arn = described.arn().unwrap_or_default().to_owned();
        let _ = self.shared.cluster_arn.set(arn.clone());
        let is_updating = described.status() == Some(&ClusterStatus::Updating);
        Ok((EksCluster { arn, authentication, is_updating }, identity(&described)))
    }

    /// The principal of each entry.
    pub async fn list(&self, described: &EksCluster) -> Result<BTreeSet<String>, EksError> {
        let mut arns = BTreeSet::new();
        if described.authentication == Authentication::ConfigMap {
            return Ok(arns);
        }
        let mut token = None;
        loop {
            let (eks, cluster) = self.turn().await;
            let page = eks.list_access_entries().cluster_name(cluster).set_next_token(token).send().await;
            let page =
                page.map_err(|error| EksError::Failed(format!("cannot list access entries: {}", reason(error))))?;
            arns.extend(page.access_entries.unwrap_or_default());
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(arns);
            }
        }
    }

    /// An entry without its policies.
    pub async fn describe(&self, arn: &str) -> Result<Option<HeldEntry>, EksError> {
        let (eks, cluster) = self.turn().await;
        let described = eks.describe_access_entry().cluster_name(cluster).principal_arn(arn).send().await;
        match self.judged(described).await {
            Ok(described) => held_entry(arn, described.access_entry).map(Some),
            Err(EksError::Missing) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn read(&self, arn: &str) -> Result<Option<HeldEntry>, EksError> {
        let Some(mut entry) = self.describe(arn).await? else { return Ok(None) };
        let mut token = None;
        loop {
            let (eks, cluster) = self.turn().await;
            let request = eks.list_associated_access_policies().cluster_name(cluster).principal_arn(arn);
            let page = match self.judged(request.set_next_token(token).send().await).await {
                Err(EksError::Missing) => return Ok(None),
                page => page?,
            };
            for policy in page.associated_access_policies() {
                let name = policy.policy_arn().unwrap_or_default();
                let scope = policy.access_scope().and_then(|scope| scope.r#type());
                if name == admin_policy(arn) && scope == Some(&AccessScopeType::Cluster) {
                    entry.set_admin(true);
                } else {
                    entry.other_policies.push(name.to_owned());
                }
            }
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                entry.other_policies.sort();
                return Ok(Some(entry));
            }
        }
    }

    /// Makes one call on the entry `held`, and gives the entry as that leaves it. The last thing before the call is
    /// to ask `may_write`.
    pub async fn call(
        &self,
        arn: &str,
        held: Option<HeldEntry>,
        call: &Call,
        may_write: impl Fn() -> bool,
    ) -> Result<Option<HeldEntry>, EksError> {
        let (eks, cluster) = self.turn().await;
        if !may_write() {
            return Err(EksError::Failed("this replica no longer leads".into()));
        }
        let entry_arn = held.as_ref().map(|held| held.entry_arn.clone());
        let groups = |names: &EntryNames| Some(names.groups.iter().cloned().collect());
        let username = |names: &EntryNames| Some(names.username.clone()).filter(|username| !username.is_empty());
        match call {
            Call::Create(names) => {
                let request = eks
                    .create_access_entry()
                    .cluster_name(cluster)
                    .principal_arn(arn)
                    .r#type(STANDARD)
                    .tags(TAG, "true");
                let request = request.set_username(username(names)).set_kubernetes_groups(groups(names));
                let created = self.judged(request.send().await).await?;
                return held_entry(arn, created.access_entry).map(Some);
            }
            Call::Update(names) => {
                // The default is spelt out, so that nothing rests on what EKS makes of a missing field.
                let username = username(names).unwrap_or_else(|| default_username(arn));
                let request = eks.update_access_entry().cluster_name(cluster).principal_arn(arn);
                self.judged(request.username(username).set_kubernetes_groups(groups(names)).send().await).await?;
            }
            Call::Associate => {
                let scope = AccessScope::builder().r#type(AccessScopeType::Cluster).build();
                let request = eks.associate_access_policy().cluster_name(cluster).principal_arn(arn);
                self.judged(request.policy_arn(admin_policy(arn)).access_scope(scope).send().await).await?;
            }
            Call::Disassociate(policy) => {
                let request = eks.disassociate_access_policy().cluster_name(cluster).principal_arn(arn);
                self.judged(request.policy_arn(policy).send().await).await?;
            }
            Call::Delete => {
                let deleted = eks.delete_access_entry().cluster_name(cluster).principal_arn(arn).send().await;
                // An earlier attempt may have deleted it and lost its reply.
                match self.judged(deleted).await {
                    Ok(_) | Err(EksError::Missing) => {}
                    Err(error) => return Err(error),
                }
            }
            Call::Tag => {
                self.judged(eks.tag_resource().set_resource_arn(entry_arn).tags(TAG, "true").send().await).await?;
            }
            Call::Untag => {
                self.judged(eks.untag_resource().set_resource_arn(entry_arn).tag_keys(TAG).send().await).await?;
            }
        }
        Ok(held.and_then(|held| held.after(call)))
    }

    /// Throttling and a missing right are not in EKS's model, so this goes by the status.
    async fn judged<T, E: AwsError>(&self, answer: Result<T, SdkError<E, HttpResponse>>) -> Result<T, EksError> {
        let error = match answer {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let is_throttled = error.code().is_some_and(|code| code.starts_with("Throttl"));
        match error.raw_response().map(|response| response.status().as_u16()) {
            // A missing cluster gets the same answer as a missing entry.
            Some(404) => self.describe_cluster().await.and(Err(EksError::Missing)),
            Some(409) => Err(EksError::Exists),
            Some(status @ (400 | 403)) if !is_throttled => {
                Err(EksError::Refused { why: reason(error), is_forbidden: status == 403 })
            }
            _ => Err(EksError::Failed(reason(error))),
        }
    }

    /// What IAM says of a role or a user. The cluster has to have been described.
    pub async fn ask_iam(&self, principal: &str) -> IamAnswer {
        let Some(cluster) = self.shared.cluster_arn.get().filter(|arn| !arn.is_empty()) else {
            return IamAnswer::Failed("EKS has not said which account the cluster is in".into());
        };
        self.shared.iam.ask(cluster, principal, async { self.iam_pace.lock().await.tick().await }).await
    }

    /// Only for after the cluster has been described.
    pub async fn permission_set_roles(&self) -> Result<RoleList, String> {
        let roles = self.shared.iam.permission_set_roles(|| async { self.iam_pace.lock().await.tick().await }).await?;
        let account = arn::account(self.shared.cluster_arn.get().map_or("", |arn| arn));
        if let Some(other) = roles.iter().map(|role| arn::account(role)).find(|own| *own != account) {
            return Err(format!("IAM lists the roles of the account {other}, and the cluster is in {account}"));
        }
        Ok(RoleList::new(roles))
    }
}

fn identity(described: &aws_sdk_eks::types::Cluster) -> ClusterIdentity {
    let mut identity = ClusterIdentity::default();
    if let Some(endpoint) = described.endpoint().and_then(|endpoint| endpoint.parse().ok()) {
        identity.set_endpoint(&endpoint);
    }
    let certificates = described.certificate_authority().and_then(|authority| authority.data()).unwrap_or_default();
    identity.add_certificates(&BASE64_STANDARD.decode(certificates).unwrap_or_default());
    identity.issuer = described.identity().and_then(|identity| identity.oidc()?.issuer()).map(str::to_owned);
    identity
}

fn held_entry(arn: &str, described: Option<aws_sdk_eks::types::AccessEntry>) -> Result<HeldEntry, EksError> {
    let described = described.ok_or_else(|| EksError::Failed("EKS's answer held no access entry".into()))?;
    let names = EntryNames {
        username: described.username().unwrap_or_default().to_owned(),
        groups: described.kubernetes_groups().iter().cloned().collect(),
    };
    Ok(HeldEntry {
        entry_arn: described.access_entry_arn().unwrap_or_default().to_owned(),
        kind: described.r#type().unwrap_or(STANDARD).to_owned(),
        is_ours: described.tags().and_then(|tags| tags.get(TAG)).is_some_and(|value| value == "true"),
        created: described.created_at().map(timestamp).unwrap_or_default(),
        ..HeldEntry::new(arn, &names)
    })
}
