//! What `explain` has found, and how it is shown to people. As JSON it is printed as it stands.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::access::Grant;
use crate::cli::mappings::Mappings;
use crate::engine::effective::{NameRights, Rights};
use crate::finding::printable;
use crate::format::Entry;

const WIDEST_COLUMN: usize = 120;

#[derive(Default, Serialize)]
pub struct Answer {
    /// Empty unless one caller was asked about.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub caller: String,
    /// Whether that caller can log in. True if there is none.
    pub mapped: bool,
    pub mappings: Vec<MappingRow>,
    pub notes: Vec<String>,
    /// Only fragments could be read, and one of them may still give what its text no longer shows.
    #[serde(skip)]
    pub is_incomplete: bool,
    /// The one namespace whose fragments were read, if the others were not.
    #[serde(skip)]
    pub only_namespace: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MappingRow {
    pub principal: String,
    /// Its key in aws-auth, or `accessEntries`.
    pub key: &'static str,
    pub username: String,
    pub groups: Vec<String>,
    /// The fragments that give it. None for a foreign entry.
    pub from: Vec<String>,
    pub expires: Option<String>,
    /// The groups that end before the mapping does, each with its end.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub groups_until: BTreeMap<String, String>,
    /// Absent if roles and bindings are not known.
    pub names: Option<Vec<NameRights>>,
    pub admin_paths: Vec<String>,
    /// Those of its access entry, but for the one that stands as `system:masters`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub access_policies: Vec<String>,
    /// The status annotation of its fragment, where that is all that can be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// It comes from an access entry with our tag.
    #[serde(skip)]
    pub has_our_tag: bool,
}

impl MappingRow {
    /// Only what the grant itself says.
    pub fn of(grant: &Grant) -> Self {
        Self {
            principal: grant.arn.clone(),
            key: grant.list.key(),
            username: grant.username.to_string(),
            groups: grant.groups.iter().map(ToString::to_string).collect(),
            from: Vec::new(),
            expires: None,
            groups_until: BTreeMap::new(),
            names: None,
            admin_paths: Vec::new(),
            access_policies: Vec::new(),
            status: None,
            has_our_tag: false,
        }
    }

    /// `grant` is that of `entry`, perhaps with its templates filled in.
    pub fn new(mappings: &Mappings, rights: &Rights<'_>, entry: &Entry, grant: &Grant) -> Self {
        let held = mappings.access_entry(entry);
        Self {
            key: if held.is_some() { "accessEntries" } else { entry.grant.as_ref().unwrap_or(grant).list.key() },
            access_policies: held.map(|held| held.other_policies.clone()).unwrap_or_default(),
            has_our_tag: held.is_some_and(|held| held.is_ours),
            from: mappings.authors(entry),
            expires: mappings.expiry_of(entry).map(|end| end.to_string()),
            groups_until: mappings
                .expiring_groups(entry)
                .into_iter()
                .map(|(group, end)| (group, end.to_string()))
                .collect(),
            names: rights.are_known.then(|| rights.of(grant)),
            admin_paths: rights.admin_paths(grant),
            ..Self::of(grant)
        }
    }

    fn is_addition(&self) -> bool {
        self.expires.is_some() && self.username.is_empty()
    }

    fn origin(&self) -> String {
        let fragments = match &self.from[..] {
            [] if self.has_our_tag => "no fragment".to_owned(),
            [] => "foreign".to_owned(),
            fragments => fragments.join(", "),
        };
        match (&self.status, &self.expires) {
            (Some(status), _) => format!("{fragments} ({})", status.split(':').next().unwrap_or_default()),
            (None, Some(end)) => format!("{fragments} (until {end})"),
            (None, None) if self.groups_until.is_empty() => fragments,
            (None, None) => {
                let ends: Vec<_> =
                    self.groups_until.iter().map(|(group, end)| format!("{group} until {end}")).collect();
                format!("{fragments} ({})", ends.join(", "))
            }
        }
    }

    fn details(&self) -> Vec<String> {
        let from = match &self.from[..] {
            [] if self.has_our_tag => "an access entry with our tag, which no fragment gives".to_owned(),
            [] => format!("a foreign entry in {}, which no fragment owns", self.key),
            fragments => format!("the fragment {}", fragments.join(", ")),
        };
        let mut lines = vec![
            format!("  username: {}", self.username),
            format!("  groups:   {}", self.groups.join(", ")),
            format!("  from:     {from}"),
        ];
        if self.key == "accessEntries" {
            lines.push("  through:  its access entry".into());
        }
        lines.extend(self.access_policies.iter().map(|policy| format!("  policy:   {policy}")));
        lines.extend(self.status.iter().map(|status| format!("  status:   {status}")));
        lines.extend(self.expires.iter().map(|end| format!("  until:    {end}")));
        lines.extend(self.groups_until.iter().map(|(group, end)| format!("  until:    {end} for {group}")));
        lines.extend(self.admin_paths.iter().map(|path| format!("  admin:    {path}")));
        for name in self.names.iter().flatten() {
            lines.extend(
                name.bindings.iter().map(|binding| format!("  bound:    {} {}: {binding}", name.kind, binding.subject)),
            );
            // A tenant sees only the bindings of its own namespace.
            if name.is_idle_group() && self.status.is_none() {
                lines.push(format!("  unbound:  the group {} is bound to nothing", name.name));
            }
        }
        lines
    }
}

impl Answer {
    pub fn about_caller(&self) -> Vec<String> {
        let not_here = self.only_namespace.as_ref().map(|namespace| format!("is in no fragment in {namespace}"));
        let verdict = match (self.mapped, self.mappings.first()) {
            (true, _) if self.mappings.iter().all(MappingRow::is_addition) && not_here.is_some() => {
                "gets these groups for a time, if another fragment maps it"
            }
            (true, _) => "is mapped",
            (false, None) if self.is_incomplete => "is in no fragment that can be read here, but may still be mapped",
            (false, None) => not_here.as_deref().unwrap_or("is not mapped"),
            (false, Some(row)) if row.status.is_some() => "is in a fragment that is not merged in full",
            (false, Some(_)) => "has an entry, but cannot log in",
        };
        let details = self.mappings.iter().flat_map(MappingRow::details);
        [format!("{} {verdict}", self.caller)].into_iter().chain(details).collect()
    }

    pub fn admins(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for row in &self.mappings {
            lines.push(format!("{}   {}", row.principal, row.origin()));
            lines.extend(row.admin_paths.iter().map(|path| format!("  {path}")));
        }
        lines
    }

    pub fn table(&self) -> Vec<String> {
        let or_dash = |text: String| if text.is_empty() { "-".into() } else { printable(&text) };
        let mut rows = vec![["PRINCIPAL", "USERNAME", "GROUPS", "FROM"].map(str::to_owned)];
        for row in &self.mappings {
            rows.push([row.principal.clone(), row.username.clone(), row.groups.join(","), row.origin()].map(or_dash));
        }
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
        let [a, b, c] = [0, 1, 2].map(|column| width(column).min(WIDEST_COLUMN));
        let line = |[principal, username, groups, from]: &[String; 4]| {
            format!("{principal:a$}   {username:b$}   {groups:c$}   {from}")
        };
        rows.iter().map(line).collect()
    }

    /// A note for each.
    pub fn idle_groups(&self) -> BTreeSet<String> {
        let names = self.mappings.iter().filter(|row| row.status.is_none()).flat_map(|row| row.names.iter().flatten());
        names
            .filter(|name| name.is_idle_group())
            .map(|name| format!("the group {} is bound to nothing", name.name))
            .collect()
    }
}
