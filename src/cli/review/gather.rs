//! Makes a row of each principal in the table of the access in effect.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::row::{ProblemKind, ReadCluster, Review, Row};
use crate::access::{List, arn, permission_set};
use crate::cli::mappings::Mappings;
use crate::engine::effective::{Access, Rights};
use crate::engine::{IamAnswer, MappingStore, RoleFault};
use crate::format::Entry;

const EARLIER_ROLE: &str = "was made again after its access entry, so it may be somebody else's";

pub fn review(mappings: &Mappings, now: Timestamp) -> Review {
    let cluster = mappings.live.as_ref().map_or("files", |live| &live.name);
    let mut gathering =
        Gathering { mappings, rights: Rights::new(&mappings.state.snapshot), cluster, notes: BTreeSet::new() };
    let table = mappings.access();
    let mut rows = HashMap::new();
    for entry in table.to_entries().entries() {
        if let Some(access) = table.get(&entry.identity) {
            rows.insert(entry.identity.to_string(), gathering.row(entry, &access));
        }
    }

    // These cannot log in, or are not in what was read, but a reviewer has to act on them all the same.
    let bare = |principal: &str, store: MappingStore| Row {
        principal: principal.to_owned(),
        cluster: cluster.to_owned(),
        store: store.name().into(),
        ..Row::default()
    };
    for (identity, principal) in table.eks.view.iter().flat_map(|view| &view.principals) {
        let Some((fault, held)) = principal.role_fault().zip(principal.entries.first()) else { continue };
        let row = rows.entry(identity.to_string()).or_insert_with(|| bare(&held.arn, MappingStore::AccessEntries));
        if !row.has(ProblemKind::Gone) {
            let what = if fault == RoleFault::Recreated { EARLIER_ROLE } else { "no longer exists" };
            row.add_problem(ProblemKind::Gone, format!("the role {what}"));
        }
    }
    for (identity, message) in mappings.remaining_access() {
        let row = rows.entry(identity.clone()).or_insert_with(|| bare(&identity, MappingStore::AccessEntries));
        row.add_problem(ProblemKind::Remains, format!("access remains: {message}"));
    }

    gathering.note_what_was_not_seen();
    Review {
        rows: rows.into_values().collect(),
        notes: mappings.caveats().into_iter().chain(gathering.notes).collect(),
        refused: Vec::new(),
        clusters: vec![ReadCluster { name: cluster.to_owned(), time: format!("{now:.0}") }],
    }
}

struct Gathering<'a> {
    mappings: &'a Mappings,
    rights: Rights<'a>,
    cluster: &'a str,
    notes: BTreeSet<String>,
}

impl Gathering<'_> {
    fn row(&mut self, entry: &Arc<Entry>, access: &Access<'_>) -> Row {
        let mappings = self.mappings;
        let grant = access.grant;
        let held = access.access_entry();
        let fragments = mappings.authors(entry);
        let origin = match (fragments.is_empty(), held) {
            (false, _) => "fragment",
            (true, Some(held)) if held.is_ours => "orphan",
            (true, _) => "foreign",
        };
        let store = if access.in_aws_auth().is_some() { MappingStore::AwsAuth } else { MappingStore::AccessEntries };
        let reasons: Vec<_> = mappings.givers(entry).filter_map(|fragment| fragment.reason()).collect();
        let ends = mappings.expiring_groups(entry).into_iter().map(|(group, end)| (group, end.to_string()));
        let mut row = Row {
            principal: access.arn().to_owned(),
            cluster: self.cluster.to_owned(),
            store: store.name().into(),
            origin: origin.into(),
            team: self.team(entry),
            fragments,
            username: grant.username.to_string(),
            groups: grant.groups.iter().map(ToString::to_string).collect(),
            access_policies: held.map(|held| held.other_policies.clone()).unwrap_or_default(),
            admin_paths: self.rights.admin_paths(grant),
            expires: mappings.expiry_of(entry).map(|end| end.to_string()),
            groups_until: ends.collect(),
            reason: (!reasons.is_empty()).then(|| reasons.join("; ")),
            ..Row::default()
        };

        if !row.admin_paths.is_empty() {
            row.admin = Some(true);
        } else if !row.access_policies.is_empty() {
            let message =
                format!("has access policies, whose rights are not judged: {}", row.access_policies.join(", "));
            row.add_problem(ProblemKind::Unchecked, message);
        } else if self.rights.are_known {
            row.admin = Some(false);
        }
        if self.rights.are_known {
            for name in self.rights.of(grant).iter().filter(|name| name.is_idle_group()) {
                row.add_problem(ProblemKind::Unbound, format!("the group {} is bound to nothing", name.name));
            }
        }
        if grant.list != List::Accounts && !grant.sso {
            self.ask_iam(&mut row);
        }
        row
    }

    /// The team of the namespace that maps it, or else that namespace.
    fn team(&self, entry: &Entry) -> Option<String> {
        let namespace = self.mappings.givers(entry).next()?.origin.namespace();
        let team = self.mappings.merge.as_ref()?.target.rules.policy.team_name(namespace);
        Some(team.unwrap_or(namespace).to_owned()).filter(|team| !team.is_empty())
    }

    fn ask_iam(&mut self, row: &mut Row) {
        let note = match self.mappings.live.as_ref().and_then(|live| live.ask_iam(&row.principal)) {
            Some(IamAnswer::Found { .. }) => return,
            Some(IamAnswer::Missing) => {
                let kind = if row.principal.contains(":role/") { "role" } else { "user" };
                return row.add_problem(ProblemKind::Gone, format!("the {kind} no longer exists"));
            }
            Some(IamAnswer::OtherAccount) => {
                format!("whether the principals of the account {} exist was not checked", arn::account(&row.principal))
            }
            Some(IamAnswer::Failed(why)) => format!("whether some roles and users exist was not checked: {why}"),
            None => "AWS was not asked, so access entries, the cluster's creator and deleted roles are not seen; give --eks-cluster".into(),
        };
        self.notes.insert(note);
    }

    fn note_what_was_not_seen(&mut self) {
        let mappings = self.mappings;
        if !self.rights.are_known {
            self.notes.insert("without roles and bindings, only system:masters is known to make an admin".into());
        }
        if mappings.state.snapshot.eks.as_ref().is_some_and(|view| view.is_config_map_only()) {
            self.notes.insert("the cluster has no access entries, so its creator is an admin who is not listed".into());
        }
        for name in mappings.unresolved().iter().filter_map(|entry| permission_set::of_role(entry.label())) {
            self.notes.insert(format!("the role of the permission set {name} is not known, so it is not listed"));
        }
        self.notes.extend(mappings.doubts());
        self.notes
            .insert("ServiceAccounts, OIDC logins, and the people who may assume each role are not listed".into());
    }
}
