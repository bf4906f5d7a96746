//! aws-auth as it is in a cluster, or as files would make it, with the origin of each entry.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use clap::Args;
use k8s_openapi::jiff::Timestamp;

use super::input::{Input, InputArgs};
use super::live::{ClusterArgs, LiveCluster};
use super::report::{Report, caveats};
use super::{EngineArgs, note};
use crate::access::{List, arn};
use crate::engine::effective::AccessTable;
use crate::engine::{ClusterState, Fragment, HeldEntry, MappingStore, MergeResult, PrincipalView};
use crate::finding::Finding;
use crate::format::{Entry, EntryFormat, Table};
use crate::k8s::ObjectRef;

#[derive(Args)]
#[command(mut_args = super::hide_if_for_secrets)]
pub struct MappingArgs {
    /// Read manifests (a file, a folder, or - for standard input) and not the cluster. May be repeated
    #[arg(long, short, value_name = "PATH")]
    pub filename: Vec<PathBuf>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

pub struct Mappings {
    /// Every entry in its order, whether or not it counts.
    pub entries: Vec<Arc<Entry>>,
    /// What aws-auth says.
    pub table: Table,
    /// The keys that cannot be parsed, and so map nobody.
    pub unreadable: Vec<Finding>,
    pub merge: Option<Arc<MergeResult>>,
    pub state: ClusterState,
    /// Absent if only files were read.
    pub live: Option<LiveCluster>,
    /// What could not be seen in the files.
    caveats: Vec<String>,
}

impl MappingArgs {
    pub fn of_cluster(cluster: ClusterArgs, engine: EngineArgs) -> Self {
        Self { filename: Vec::new(), cluster, engine }
    }
    /// `paths` are more files, from the command's own arguments. With no file at all, the cluster is read.
    pub fn read(&self, paths: &[PathBuf]) -> anyhow::Result<Mappings> {
        self.read_from(paths, |_| true)
    }

    /// Files that are not `enough` by themselves are laid over the cluster.
    pub fn read_from(&self, paths: &[PathBuf], enough: impl Fn(&Input) -> bool) -> anyhow::Result<Mappings> {
        let settings = self.engine.local_settings()?;
        let paths = [&self.filename, paths].concat();
        let id = ObjectRef::aws_auth();
        let input = Input::read(&paths, &InputArgs::default(), "default", &settings)?;
        if !input.unusable.is_empty() {
            bail!("the files cannot be used: {}", Report(input.unusable).brief());
        }
        let reads_cluster = paths.is_empty() || !enough(&input);
        let mut caveats = Vec::new();
        if !reads_cluster && self.cluster.eks_cluster.is_some() {
            caveats.push("access entries are left out, because only files are read".to_owned());
        }
        let live = reads_cluster.then(|| self.cluster.connect()).transpose()?;
        let state = ClusterState::new(match &live {
            Some(live) if paths.is_empty() => live.snapshot(settings, &input)?,
            Some(live) => input.applied_to(&live.snapshot(settings, &input)?),
            None => input.snapshot(settings),
        });
        let missing = caveats::missing_objects(&input, &state.snapshot);
        if !missing.is_empty() {
            bail!("the files cannot be used: {}", Report(missing).brief());
        }
        caveats.extend(caveats::on_input(&input, &state.snapshot).iter().map(|caveat| caveat.finding.to_string()));
        if !self.cluster.keeps_caveats {
            caveats.iter().for_each(|caveat| note(caveat));
        }
        let merge = state.merge_of(&id).cloned();
        let data = if reads_cluster {
            state.snapshot.objects.get(&id).map(|object| object.data.clone())
        } else {
            state.result(&id)
        };
        let data = data.unwrap_or_default();

        let mut entries = Vec::new();
        let mut unreadable = Vec::new();
        for list in List::ALL {
            match list.read_target(data.get(list.key()).map_or("", |text| text)) {
                Ok(listing) => entries.extend(listing.entries),
                Err(finding) => unreadable.push(finding.at(&id.place().key(list.key()))),
            }
        }
        let table = Table::new(&entries);
        Ok(Mappings { table, entries, unreadable, merge, state, live, caveats })
    }
}

impl Mappings {
    /// What could not be read.
    pub fn caveats(&self) -> Vec<String> {
        let of_cluster = self.live.iter().flat_map(|live| live.caveats.borrow().clone());
        self.caveats.iter().cloned().chain(of_cluster).collect()
    }

    /// Why aws-auth may not say what its fragments do.
    pub fn doubts(&self) -> Vec<String> {
        let mut doubts = Vec::new();
        if self.merge.as_ref().is_some_and(|merge| merge.plan.withheld.is_some()) {
            doubts.push("aws-auth is suspended or immutable, so it lags behind its fragments".into());
        }
        for finding in &self.unreadable {
            doubts.push(format!("this key cannot be parsed, so it maps nobody: {finding}"));
        }
        doubts
    }

    /// Each with its principal's identity. Where the record or EKS was not read, the server's status says what remains.
    pub fn remaining_access(&self) -> Vec<(String, &str)> {
        let Some(merge) = &self.merge else { return Vec::new() };
        let mut all = Vec::new();
        for remaining in &merge.remaining {
            all.push((remaining.identity.to_string(), remaining.finding.message.as_str()));
        }
        let has_record = merge.stored.as_ref().is_some_and(|stored| !stored.resource_version.is_empty());
        let has_eks = self.state.snapshot.eks.is_some();
        for remaining in &merge.target.status.remaining {
            let is_in_eks = remaining.store == MappingStore::AccessEntries.name();
            let could_see_it = has_record && (has_eks || !is_in_eks);
            let item = (arn::identity(&remaining.principal).into_owned(), remaining.message.as_str());
            if !could_see_it && !all.contains(&item) {
                all.push(item);
            }
        }
        all
    }

    /// What callers get. If EKS was not read, our own access entries are taken to follow their fragments.
    pub fn access(&self) -> AccessTable<'_> {
        match self.state.snapshot.eks {
            Some(_) => AccessTable::new(&self.table, self.state.eks_facts()),
            None => self.state.planned_access(&self.table),
        }
    }

    /// The fragments that say so. None for a foreign entry.
    pub fn givers<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Fragment> {
        let is_foreign = self.access_entry(entry).is_some_and(|held| !held.is_ours);
        self.merge
            .iter()
            .filter(move |_| !is_foreign)
            .flat_map(|merge| merge.givers(entry))
            .map(|(fragment, _)| fragment)
    }

    pub fn authors(&self, entry: &Entry) -> Vec<String> {
        let mut fragments: Vec<_> = self.givers(entry).collect();
        if fragments.is_empty() && self.access_entry(entry).is_none_or(|held| held.is_ours) {
            fragments.extend(self.merge.iter().flat_map(|merge| merge.earlier_givers(entry)));
        }
        fragments.iter().map(|fragment| fragment.origin.label()).collect()
    }

    pub fn principal_in_eks(&self, identity: &str) -> Option<&PrincipalView> {
        self.state.eks_facts().principal(identity)
    }

    /// The access entry that a caller with this mapping meets.
    pub fn access_entry(&self, entry: &Entry) -> Option<&Arc<HeldEntry>> {
        self.principal_in_eks(&entry.identity)?.working()
    }

    pub fn is_api_only(&self) -> bool {
        self.state.eks_facts().is_api_only
    }

    pub fn expiry_of(&self, entry: &Entry) -> Option<Timestamp> {
        self.givers(entry).next()?;
        self.merge.as_ref()?.expiry_of(entry)
    }

    /// The groups that end before the mapping does.
    pub fn expiring_groups(&self, entry: &Entry) -> BTreeMap<String, Timestamp> {
        let merge = self.merge.as_ref().filter(|_| self.givers(entry).next().is_some());
        merge.map(|merge| merge.expiring_groups(entry)).unwrap_or_default()
    }

    /// What fragments give to the permission sets whose roles are not known.
    pub fn unresolved(&self) -> &[Arc<Entry>] {
        self.merge.as_ref().map_or(&[], |merge| &merge.unresolved)
    }

    /// A role's ARN with its path, where a fragment or another entry gives one.
    pub fn full_arn(&self, entry: &Entry) -> Option<String> {
        let claims = self.merge.as_ref().and_then(|merge| merge.claims_by_identity.get(&entry.identity));
        let from_fragment = claims.and_then(|claims| claims.arn_with_path()).map(str::to_owned);
        from_fragment.or_else(|| {
            self.namesakes(entry)
                .find(|other| other.label().len() > entry.label().len())
                .map(|other| other.label().to_owned())
        })
    }

    /// Every entry for the same principal, this one included.
    pub fn namesakes<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Arc<Entry>> {
        self.entries.iter().filter(|other| other.identity == entry.identity)
    }

    /// For a command whose result would silently lack a key's entries.
    pub fn require_readable(&self) -> anyhow::Result<()> {
        match self.unreadable.first() {
            Some(finding) => bail!("mend this first: {finding}"),
            None if self.entries.is_empty() && self.unresolved().is_empty() => {
                bail!("found no entry in kube-system/aws-auth")
            }
            None => Ok(()),
        }
    }
}
