//! Reads a cluster once, for the commands that compare with it. Nothing here stores anything.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::Args;
use k8s_openapi::jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::runtime::Runtime;

use super::input::Input;
use super::note;
use super::report::Report;
use crate::access::List;
use crate::aws::Eks;
use crate::cluster::{self, ApiError, Cluster, records};
use crate::engine::{
    ClusterState, EksView, IamAnswer, MergeResult, RecordChange, Resource, RoleList, Settings, Snapshot, StoredRecord,
    WatchId,
};
use crate::k8s::{Endpoint, RBAC_FORBIDDEN};

#[derive(Args)]
pub struct ClusterArgs {
    /// A kubeconfig file. The default is KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The server's namespace, where the records say which entries are its own
    #[arg(long, env = "MERGEGATE_NAMESPACE", value_name = "NAME", default_value = "mergegate-system")]
    server_namespace: String,
    /// The cluster's name in EKS, to read its access entries too. The region and credentials are the AWS SDK's usual ones
    #[arg(long, env = "MERGEGATE_EKS_CLUSTER", value_name = "NAME", value_parser = eks_cluster_name)]
    pub eks_cluster: Option<String>,
    /// Believe that --eks-cluster is the cluster that Kubernetes calls reach. For emulators, and proxies that hide its CA and token issuer
    #[arg(long, env = "MERGEGATE_EKS_SKIP_IDENTITY_CHECK", value_parser = clap::builder::BoolishValueParser::new())]
    eks_skip_identity_check: bool,
    /// The command's own output says what could not be seen, so standard error need not.
    #[arg(skip)]
    pub keeps_caveats: bool,
}

const EKS_CALLS_PER_SECOND: u32 = 20;

pub fn eks_cluster_name(text: &str) -> Result<String, &'static str> {
    let is_name = text.len() <= 100 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if text.is_empty() || !is_name {
        return Err("give the cluster's name, of letters, digits, - and _, and not its ARN");
    }
    Ok(text.to_owned())
}

pub struct LiveCluster {
    runtime: Runtime,
    cluster: Cluster,
    server_namespace: Arc<str>,
    eks: Option<Eks>,
    pub skips_identity_check: bool,
    /// The context's namespace.
    pub namespace: String,
    /// Its name in EKS, or else in the kubeconfig.
    pub name: String,
    /// What could not be read so far.
    pub caveats: RefCell<Vec<String>>,
    keeps_caveats: bool,
}

/// The namespace of objects that name none: the flag's, or else the context's, as in kubectl.
pub fn default_namespace<'a>(flag: Option<&'a str>, live: Option<&'a LiveCluster>) -> &'a str {
    flag.or(live.map(|live| live.namespace.as_str())).unwrap_or("default")
}

impl ClusterArgs {
    pub fn connect(&self) -> anyhow::Result<LiveCluster> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let file = self
            .kubeconfig
            .as_ref()
            .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
            .context("no cluster to read; give --kubeconfig, or files")?;
        let chosen = self.context.as_ref().or(file.current_context.as_ref());
        let context = file.contexts.iter().find(|context| Some(&context.name) == chosen);
        let in_kubeconfig = context.and_then(|context| context.context.as_ref()).map(|context| context.cluster.clone());
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config =
            runtime.block_on(kube::Config::from_custom_kubeconfig(file, &options)).context("reading the kubeconfig")?;
        let namespace = config.default_namespace.clone();
        let cluster = runtime.block_on(async { Cluster::for_reading(config) })?;
        let eks = self.eks_cluster.as_ref().map(|name| runtime.block_on(Eks::connect(name, EKS_CALLS_PER_SECOND)));
        Ok(LiveCluster {
            runtime,
            cluster,
            server_namespace: self.server_namespace.as_str().into(),
            eks,
            skips_identity_check: self.eks_skip_identity_check,
            namespace,
            name: self.eks_cluster.clone().or(in_kubeconfig).unwrap_or_default(),
            caveats: RefCell::default(),
            keeps_caveats: self.keeps_caveats,
        })
    }
}

impl LiveCluster {
    fn caveat(&self, text: &str) {
        if !self.keeps_caveats {
            note(text);
        }
        self.caveats.borrow_mut().push(text.to_owned());
    }

    /// The cluster now and with the files applied, and what the webhook would say to them.
    pub fn compare(&self, settings: Settings, input: &Input) -> anyhow::Result<(ClusterState, ClusterState, Report)> {
        let before = ClusterState::new(self.snapshot(settings, input)?);
        let after = ClusterState::new(input.applied_to(&before.snapshot));
        let report = Report::on_change(input, &before, &after);
        Ok((before, after, report))
    }

    /// The cluster, with whatever the resources in `input` would select or write. Secrets, roles and
    /// bindings that may not be read are left out with a note; anything else that is missing is an error.
    pub fn snapshot(&self, settings: Settings, input: &Input) -> anyhow::Result<Snapshot> {
        let settings = Settings { server_namespace: self.server_namespace.to_string(), ..settings };
        let mut snapshot = Snapshot::new(settings, Timestamp::now());
        let mut read = BTreeSet::new();
        let mut guess_ownership = false;
        loop {
            let own = input
                .resources()
                .filter_map(Resource::as_object)
                .filter(|object| !object.id.kind.is_secret() && !object.meta.name.is_empty());
            let unknown = own.filter(|object| {
                !read.is_empty()
                    && !snapshot.objects.contains_key(&object.id)
                    && !object.meta.labels.contains_key(crate::api::MERGE_LABEL)
            });
            let mut with_files = snapshot.clone();
            input.resources().for_each(|resource| with_files.put(resource.clone()));
            let wanted = snapshot
                .watch_ids()
                .into_iter()
                .chain(with_files.watch_ids())
                .chain(WatchId::rbac())
                .chain(unknown.map(|object| WatchId::Named(object.id.clone())));
            let watch_ids: Vec<_> =
                wanted.collect::<Vec<_>>().into_iter().filter(|watch_id| read.insert(watch_id.clone())).collect();
            if watch_ids.is_empty() {
                break;
            }
            for watch_id in watch_ids {
                let endpoint = watch_id.endpoint();
                match self.runtime.block_on(self.cluster.list(&watch_id, &self.server_namespace)) {
                    Ok(secrets) if watch_id == WatchId::Records => {
                        for secret in secrets {
                            let Some(uid) = records::uid(&secret).map(str::to_owned) else { continue };
                            let stored = self.runtime.block_on(records::read(&self.cluster, secret));
                            snapshot.records.insert(uid, stored.context("reading a record")?);
                        }
                    }
                    Ok(objects) => {
                        let settings = snapshot.settings.clone();
                        objects
                            .into_iter()
                            .filter_map(|object| cluster::decode(&watch_id, object, &settings))
                            .for_each(|resource| snapshot.put(resource));
                    }
                    // A CRD that is not installed has no objects.
                    Err(error) if error.code() == Some(404) && !endpoint.group.is_empty() => {}
                    Err(error) if error.code() == Some(403) && watch_id == WatchId::Records => guess_ownership = true,
                    Err(error) if error.code() == Some(403) && endpoint.is_rbac() => {
                        snapshot.failures.insert(watch_id, RBAC_FORBIDDEN.into());
                    }
                    Err(error) if error.code() == Some(403) && endpoint.plural == "secrets" => {
                        self.caveat(&format!("Secrets are left out: {error}"))
                    }
                    Err(error) => bail!("cannot list {}: {error}", endpoint.plural),
                }
            }
        }
        snapshot.eks = self.access_entries(&snapshot)?;
        self.look_up_permission_sets(&mut snapshot, input);
        if let Some(why) = snapshot.rbac_failure() {
            self.caveat(&format!("roles and bindings are left out: {why}"));
        }
        if guess_ownership && !snapshot.targets.is_empty() {
            self.caveat(&format!(
                "the records in {} cannot be read, so what is ours is worked out from the targets and their fragments",
                self.server_namespace
            ));
            guess(&mut snapshot);
        }
        Ok(snapshot)
    }

    fn access_entries(&self, snapshot: &Snapshot) -> anyhow::Result<Option<EksView>> {
        let Some(eks) = &self.eks else {
            if snapshot.targets.values().any(|target| target.rules.policy.access_entries.is_some()) {
                self.caveat("access entries are left out, and they override aws-auth; give --eks-cluster to read them");
            }
            return Ok(None);
        };
        let read = async {
            let (cluster, identity) = eks.describe_cluster().await?;
            if !self.skips_identity_check {
                self.cluster.confirm_identity(&cluster.arn, &identity).await?;
            }
            anyhow::Ok(eks.survey(cluster).await?)
        };
        Ok(Some(self.runtime.block_on(read).context("reading access entries")?))
    }

    /// Only if some text may name one. Otherwise, and if IAM fails, the server's last answers count.
    fn look_up_permission_sets(&self, snapshot: &mut Snapshot, input: &Input) {
        let Some(eks) = self.eks.as_ref().filter(|_| snapshot.eks.is_some()) else { return };
        let objects = snapshot.objects.values().chain(input.resources().filter_map(Resource::as_object));
        let mut texts = objects.flat_map(|object| object.data.values());
        if !texts.any(|text| text.to_lowercase().contains("permissionset")) {
            return;
        }
        snapshot.permission_sets = self.runtime.block_on(eks.permission_set_roles()).unwrap_or_else(|why| {
            self.caveat(&format!("permission sets have the roles that the server last found: {why}"));
            RoleList::default().failing(why)
        });
    }

    pub fn call<T>(&self, calls: impl AsyncFnOnce(&Cluster) -> T) -> T {
        self.runtime.block_on(calls(&self.cluster))
    }

    /// False if there was no `--eks-cluster`.
    pub fn stop_calling_eks(&mut self) -> bool {
        self.eks.take().is_some()
    }

    /// Nothing without `--eks-cluster`. Only for after a snapshot has been taken.
    pub fn ask_iam(&self, principal: &str) -> Option<IamAnswer> {
        Some(self.runtime.block_on(self.eks.as_ref()?.ask_iam(principal)))
    }

    /// Everything of one kind in one namespace, for somebody who has rights only there.
    pub fn list_within(&self, endpoint: &'static Endpoint, namespace: &str) -> Result<Vec<Resource>, ApiError> {
        let objects = self.runtime.block_on(self.cluster.list_within(endpoint, namespace))?;
        let manifests = objects.into_iter().filter_map(|object| cluster::manifest(endpoint, object));
        Ok(manifests.filter_map(|manifest| Resource::new(manifest, &Settings::default())).collect())
    }
}

/// Gives each MergeTarget the record that the server would make from its target's mark. Without a
/// mark, ownership is worked out from the fragments, as in a takeover from cmmc.
fn guess(snapshot: &mut Snapshot) {
    for mut target in snapshot.targets.values().cloned().collect::<Vec<_>>() {
        let status = &mut Arc::make_mut(&mut target).status;
        status.record.clear();
        status.data.iter_mut().filter(|(key, _)| List::of_key(key).is_some()).for_each(|(_, key)| key.init.clear());
        snapshot.put(Resource::MergeTarget(target.clone()));
        let plan = MergeResult::new(snapshot, &target, None).plan;
        if let RecordChange::Set(settled) = plan.record {
            let record = Ok(plan.intent.unwrap_or(settled));
            let stored = StoredRecord { record, resource_version: String::new(), saved: true, has_parts: false };
            snapshot.records.insert(target.meta.uid.clone(), stored);
        }
    }
}
