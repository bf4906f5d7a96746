//! What one caller becomes and who says so, or why nothing matches.

use anyhow::Context;

use super::answer::{Answer, MappingRow};
use crate::access::arn::{self, Arn};
use crate::access::{Grant, List, permission_set, template};
use crate::cli::mappings::Mappings;
use crate::engine::Fragment;
use crate::engine::effective::Rights;
use crate::format::Entry;

pub struct Caller {
    /// What the authenticator looks up.
    pub canonical: String,
    pub identity: String,
    session: Option<String>,
}

fn needs_an_instance(grant: &Grant) -> bool {
    grant.groups.iter().chain([&grant.username]).any(|name| name.contains(template::PRIVATE_DNS_NAME))
}

fn is_instance_id(session: &str) -> bool {
    let digits = session.strip_prefix("i-").unwrap_or_default();
    [8, 17].contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Why it is not known that a principal's access entry works.
pub fn not_checked(mappings: &Mappings, identity: &str) -> Option<String> {
    let access = mappings.access().get(identity)?;
    Some(format!("whether the access entry for {} works was not checked: {}", access.arn(), access.why_unchecked()?))
}

impl Caller {
    pub fn read(argument: &str) -> anyhow::Result<Self> {
        let text = if argument == "-" {
            std::io::read_to_string(std::io::stdin()).context("reading standard input")?
        } else {
            argument.to_owned()
        };
        // A file in this place is a slip, and its name could pass for a permission set's.
        if arn::is_permission_set_name(argument) && argument != "-" && !std::path::Path::new(argument).is_file() {
            return Ok(Self::of_role(permission_set::stand_in(argument)));
        }
        let mut words = text.split(|c: char| c.is_whitespace() || "\"'|".contains(c));
        let given = words
            .find(|word| word.to_lowercase().starts_with("arn:"))
            .context("found no ARN; give what `aws sts get-caller-identity` prints or a permission set's name, and files with --filename")?;
        let canonical = arn::canonical(given);
        let parsed = Arn::parse(&canonical).map_err(|why| anyhow::anyhow!("{given} is no caller: {why}"))?;
        let session = match parsed.principal {
            arn::Principal::Role if canonical == given => None,
            arn::Principal::Role => given.rsplit_once('/').map(|(_, session)| session.to_owned()),
            _ => Some(String::new()),
        };
        let canonical = parsed.without_path().unwrap_or_else(|| canonical.clone());
        Ok(Self { identity: arn::identity(&canonical).into(), canonical, session })
    }

    fn of_role(arn: String) -> Self {
        Self { identity: arn::identity(&arn).into(), canonical: arn, session: None }
    }

    /// The role that a permission set's name stands for: the one that was looked up, or else one that is mapped.
    pub fn resolved(self, mappings: &Mappings) -> Self {
        let Some(name) = permission_set::of_role(&self.identity).filter(|_| self.is_by_name()) else { return self };
        let looked_up = mappings.merge.as_ref().and_then(|merge| merge.permission_sets.roles.get(name));
        if let Some(role) = looked_up.and_then(|role| Arn::parse(role).ok()?.without_path()) {
            return Self::of_role(role);
        }
        let in_effect = mappings.access().to_entries();
        let mapped = in_effect.entries().find(|entry| permission_set::of_role(&entry.identity) == Some(name));
        mapped.map_or(self, |entry| Self::of_role(entry.label().to_owned()))
    }

    fn is_by_name(&self) -> bool {
        permission_set::is_stand_in(&self.identity)
    }

    /// What an answer calls it.
    pub fn name(&self) -> String {
        match permission_set::of_role(&self.canonical) {
            Some(name) if self.is_by_name() => format!("the permission set {name}"),
            _ => self.canonical.clone(),
        }
    }

    /// Whether an entry for `arn` is for this caller, or is for its permission set where one of the two is only a name.
    pub fn may_be(&self, arn: &str) -> bool {
        let identity = arn::identity(arn);
        let has_same_set = permission_set::of_role(&identity)
            .is_some_and(|name| Some(name) == permission_set::of_role(&self.identity));
        identity == self.identity || (has_same_set && (self.is_by_name() || permission_set::is_stand_in(arn)))
    }

    /// Templates that only the authenticator can fill stay as they are.
    fn fill(&self, text: &str) -> String {
        let account = if self.is_by_name() { template::ACCOUNT_ID } else { arn::account(&self.canonical) };
        let text = text.replace(template::ACCOUNT_ID, account);
        self.session.as_ref().map_or_else(
            || text.clone(),
            |session| {
                text.replace(template::SESSION_NAME, &session.replace('@', "-"))
                    .replace(template::SESSION_NAME_RAW, session)
            },
        )
    }

    pub fn explain(&self, mappings: &Mappings, rights: &Rights<'_>) -> Answer {
        let in_effect = mappings.access().to_entries();
        let found = in_effect.get(&self.identity).or_else(|| in_effect.get(arn::account(&self.identity)));
        // Files cannot say which role a permission set has, so there it counts as mapped.
        let by_name = mappings.unresolved().iter().find(|entry| self.may_be(entry.label()));
        let found = found.or(by_name.filter(|_| mappings.live.is_none()));
        let grant = found.and_then(|entry| entry.grant.as_ref());
        let needs_instance = grant.is_some_and(needs_an_instance);
        let fails = needs_instance && self.session.as_deref().is_some_and(|session| !is_instance_id(session));

        let mut notes = self.idle_entries(mappings, mappings.table.get(&self.identity).map(|entry| &**entry));
        notes.extend(self.about_access_entry(mappings));
        notes.extend(not_checked(mappings, &self.identity));
        notes.extend(self.rejections(mappings));
        notes.extend(self.expiries(mappings));
        if needs_instance && !self.session.as_deref().is_some_and(is_instance_id) {
            let template = template::PRIVATE_DNS_NAME;
            notes.push(format!("{template} fails the login unless the session's name is an EC2 instance's ID"));
        }
        if found.is_none() {
            let labels: Vec<_> = mappings.entries.iter().map(|entry| entry.label()).collect();
            notes.extend(self.earlier_identity_center_role(&labels));
            if notes.is_empty() {
                notes.extend(self.nearest(&labels));
            }
        }
        let row = found.zip(grant).map(|(entry, grant)| MappingRow::new(mappings, rights, entry, &self.filled(grant)));
        Answer {
            caller: self.name(),
            mapped: row.is_some() && !fails,
            mappings: Vec::from_iter(row),
            notes,
            ..Answer::default()
        }
    }

    /// What `grant` gives this very caller.
    pub fn filled(&self, grant: &Grant) -> Grant {
        let mut filled = grant.clone();
        filled.username = self.fill(&grant.username).into();
        filled.groups = grant.groups.iter().map(|group| self.fill(group).into()).collect();
        if grant.list == List::Accounts {
            filled.list = List::Users;
            filled.username = self.canonical.as_str().into();
        }
        filled
    }

    fn is_mentioned_in(&self, fragment: &Fragment) -> bool {
        let name = format!("/{}", self.identity.rsplit('/').next().unwrap_or_default());
        let names_its_set = |(name, _): &(String, _)| self.may_be(&permission_set::stand_in(name));
        fragment.validation.permission_sets.iter().any(names_its_set)
            || fragment.text().is_some_and(|text| arn::mentions(&text.to_lowercase(), &name))
    }

    fn expiries(&self, mappings: &Mappings) -> Vec<String> {
        let fragments = mappings.merge.iter().flat_map(|merge| &merge.fragments);
        let expired = fragments.filter(|fragment| fragment.outcome().is_expired() && self.is_mentioned_in(fragment));
        expired.map(|fragment| format!("the fragment {} names it, but has expired", fragment.origin.label())).collect()
    }

    fn about_access_entry(&self, mappings: &Mappings) -> Option<String> {
        let principal = mappings.principal_in_eks(&self.identity);
        if let Some(fault) = principal.and_then(|principal| principal.role_fault()) {
            return Some(format!("it has an access entry, but {}", fault.describe()));
        }
        let text = mappings.table.grant(&self.identity)?;
        match principal.and_then(|principal| principal.working()) {
            Some(held) if held.stands_in_for(text) => None,
            Some(_) => Some(format!("its access entry overrides aws-auth, which would give {text}")),
            None => mappings
                .is_api_only()
                .then(|| format!("aws-auth would give {text}, but the cluster no longer reads it")),
        }
    }

    /// Identity Center makes a permission set's role again, with a new suffix, when it is assigned afresh.
    pub fn earlier_identity_center_role(&self, mapped_arns: &[&str]) -> Option<String> {
        let (stem, _) = self.identity.rsplit_once('_').filter(|(stem, _)| stem.contains("/awsreservedsso_"))?;
        let earlier = mapped_arns.iter().find(|arn| {
            let identity = arn::identity(arn);
            let has_stem = identity.rsplit_once('_').is_some_and(|(own, _)| own == stem);
            has_stem && identity != self.identity && !identity.ends_with('*')
        })?;
        Some(format!(
            "{earlier} is for the same permission set; Identity Center gives its role a new suffix when it is assigned again, so update the entry, or have its fragment say permissionSet"
        ))
    }

    /// The entries that look as if they were for this caller, but do not count.
    fn idle_entries(&self, mappings: &Mappings, counting: Option<&Entry>) -> Vec<String> {
        let note = |entry: &std::sync::Arc<Entry>| {
            let grant = entry.grant.as_ref()?;
            if grant.sso {
                return self.identity.starts_with(entry.identity.trim_end_matches('*')).then(|| {
                    format!("an sso entry would give {grant}, but only behind a feature gate that is off by default")
                });
            }
            let differs = counting.is_none_or(|counting| counting.terms != entry.terms);
            (differs && arn::identity(&arn::canonical(&grant.arn)) == self.identity).then(|| {
                match Arn::parse(&grant.arn) {
                    Err(why) => format!("the foreign entry {} does not count: {why}", grant.arn),
                    Ok(_) if !grant.is_reachable() => format!(
                        "the foreign entry {} has a role path, which never matches; write {}",
                        grant.arn, self.canonical
                    ),
                    Ok(_) => {
                        format!("a duplicate with {grant} is shadowed, because only the last entry for an ARN counts")
                    }
                }
            })
        };
        mappings.entries.iter().filter_map(note).collect()
    }

    fn rejections(&self, mappings: &Mappings) -> Vec<String> {
        let Some(merge) = &mappings.merge else { return Vec::new() };
        let mut notes = Vec::new();
        for fragment in &merge.fragments {
            let obstacles = fragment.obstacles(&merge.target);
            if obstacles.is_empty() || !self.is_mentioned_in(fragment) {
                continue;
            }
            for finding in obstacles {
                let fate = if finding.is_error() { "is rejected" } else { "is not merged in full" };
                notes.push(format!("a fragment that names it {fate}: {finding}"));
            }
        }
        notes
    }

    pub fn nearest(&self, mapped_arns: &[&str]) -> Option<String> {
        let mut near = Vec::new();
        for arn in mapped_arns {
            let identity = arn::identity(arn);
            let distance = strsim::damerau_levenshtein(&crate::finding::cut(&identity, 300), &self.identity);
            if distance <= 3 || identity.rsplit('/').next() == self.identity.rsplit('/').next() {
                near.push((distance, arn));
            }
        }
        let (_, nearest) = near.into_iter().min_by_key(|(distance, _)| *distance)?;
        Some(format!("the nearest spelling is {nearest}"))
    }
}
