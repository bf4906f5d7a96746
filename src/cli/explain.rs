//! `mergegate explain`: what a caller becomes and who says so, or why nothing matches.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use super::mappings::{MappingArgs, Mappings};
use super::{FAILED, print};
use crate::access::arn::{self, Arn};
use crate::access::{Grant, List, template};
use crate::finding::printable;
use crate::format::Entry;

#[derive(Args)]
pub struct Explain {
    /// An ARN, the output of `aws sts get-caller-identity`, or - to read either from standard input. Without it, lists every mapping
    #[arg(value_name = "ARN")]
    caller: Option<String>,
    /// The same as --filename
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    source: MappingArgs,
}

struct Caller {
    /// What the authenticator looks up.
    canonical: String,
    identity: String,
    session: Option<String>,
}

impl Explain {
    pub fn run(self) -> anyhow::Result<u8> {
        let caller = self.caller.as_deref().map(Caller::read).transpose()?;
        let mappings = self.source.read(&self.paths)?;
        let (lines, mapped) = caller.map_or_else(|| (table(&mappings), true), |caller| caller.explain(&mappings));
        let broken = mappings
            .unreadable
            .iter()
            .map(|finding| format!("note: this key cannot be parsed, so it maps nobody: {finding}"));
        print(&lines.into_iter().chain(broken).map(|line| printable(&line) + "\n").collect::<String>())?;
        Ok(if mapped { 0 } else { FAILED })
    }
}

fn needs_an_instance(grant: &Grant) -> bool {
    grant.groups.iter().chain([&grant.username]).any(|name| name.contains(template::PRIVATE_DNS_NAME))
}

fn is_instance_id(session: &str) -> bool {
    let digits = session.strip_prefix("i-").unwrap_or_default();
    [8, 17].contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn origin(mappings: &Mappings, entry: &Entry) -> String {
    Some(mappings.authors(entry).join(", ")).filter(|authors| !authors.is_empty()).unwrap_or_else(|| "foreign".into())
}

fn table(mappings: &Mappings) -> Vec<String> {
    let or_dash = |text: String| if text.is_empty() { "-".into() } else { printable(&text) };
    let row = |entry: &std::sync::Arc<Entry>| {
        entry.grant.as_ref().map(|grant| {
            [grant.arn.clone(), grant.username.to_string(), grant.groups.join(","), origin(mappings, entry)]
                .map(or_dash)
        })
    };
    let rows: Vec<_> = [["PRINCIPAL", "USERNAME", "GROUPS", "FROM"].map(str::to_owned)]
        .into_iter()
        .chain(mappings.table.entries().filter_map(row))
        .collect();
    let [a, b, c] =
        [0, 1, 2].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default().min(120));
    rows.iter()
        .map(|[principal, username, groups, from]| format!("{principal:a$}   {username:b$}   {groups:c$}   {from}"))
        .collect()
}

impl Caller {
    fn read(argument: &str) -> anyhow::Result<Self> {
        let text = if argument == "-" {
            std::io::read_to_string(std::io::stdin()).context("reading standard input")?
        } else {
            argument.to_owned()
        };
        let mut words = text.split(|c: char| c.is_whitespace() || "\"'|".contains(c));
        let given = words
            .find(|word| word.to_lowercase().starts_with("arn:"))
            .context("found no ARN; give what `aws sts get-caller-identity` prints, and files with --filename")?;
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

    /// Templates that only the authenticator can fill stay as they are.
    fn fill(&self, text: &str) -> String {
        let text = text.replace(template::ACCOUNT_ID, arn::account(&self.canonical));
        self.session.as_ref().map_or_else(
            || text.clone(),
            |session| {
                text.replace(template::SESSION_NAME, &session.replace('@', "-"))
                    .replace(template::SESSION_NAME_RAW, session)
            },
        )
    }

    /// The lines to print, and whether the caller is mapped.
    fn explain(&self, mappings: &Mappings) -> (Vec<String>, bool) {
        let found = mappings.table.get(&self.identity).or_else(|| mappings.table.get(arn::account(&self.identity)));
        let needs_instance = found.and_then(|entry| entry.grant.as_ref()).is_some_and(needs_an_instance);
        let fails = needs_instance && self.session.as_deref().is_some_and(|session| !is_instance_id(session));
        let mut lines = match found.and_then(|entry| Some((entry, entry.grant.as_ref()?))) {
            None => vec![format!("{} is not mapped", self.canonical)],
            Some((entry, grant)) => {
                let username =
                    if grant.list == List::Accounts { self.canonical.clone() } else { self.fill(&grant.username) };
                let groups: Vec<_> = grant.groups.iter().map(|group| self.fill(group)).collect();
                let from = match origin(mappings, entry).as_str() {
                    "foreign" => format!("a foreign entry in {}, which no fragment owns", grant.list.key()),
                    fragments => format!("the fragment {fragments}"),
                };
                vec![
                    format!(
                        "{} {}",
                        self.canonical,
                        if fails { "has an entry, but cannot log in" } else { "is mapped" }
                    ),
                    format!("  username: {username}"),
                    format!("  groups:   {}", groups.join(", ")),
                    format!("  from:     {from}"),
                ]
            }
        };
        let mut notes = self.idle_entries(mappings, found.map(|entry| &**entry));
        notes.extend(self.rejections(mappings));
        if needs_instance && !self.session.as_deref().is_some_and(is_instance_id) {
            let template = template::PRIVATE_DNS_NAME;
            notes.push(format!("{template} fails the login unless the session's name is an EC2 instance's ID"));
        }
        if found.is_none() {
            notes.extend(self.earlier_identity_center_role(mappings));
        }
        if found.is_none() && notes.is_empty() {
            notes.extend(self.nearest(mappings).map(|entry| format!("the nearest spelling is {}", entry.label())));
        }
        lines.extend(notes.into_iter().map(|note| format!("note: {note}")));
        (lines, found.is_some() && !fails)
    }

    /// Identity Center makes a permission set's role again, with a new suffix, when it is assigned afresh.
    fn earlier_identity_center_role(&self, mappings: &Mappings) -> Option<String> {
        let (stem, _) = self.identity.rsplit_once('_').filter(|(stem, _)| stem.contains("/awsreservedsso_"))?;
        let has_stem = |entry: &Entry| entry.identity.rsplit_once('_').is_some_and(|(own, _)| own == stem);
        let is_other_role = |entry: &Entry| *entry.identity != self.identity && !entry.identity.ends_with('*');
        let earlier = mappings.entries.iter().find(|entry| has_stem(entry) && is_other_role(entry))?;
        Some(format!(
            "{} is for the same permission set; Identity Center gives its role a new suffix when it is assigned again, so update the entry",
            earlier.label()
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
        let name = format!("/{}", self.identity.rsplit('/').next().unwrap_or_default());
        let rejected = merge.fragments.iter().filter(|fragment| {
            fragment.is_rejected() && fragment.text().is_some_and(|text| arn::mentions(&text.to_lowercase(), &name))
        });
        let errors =
            rejected.flat_map(|fragment| fragment.findings(&merge.target)).filter(|finding| finding.is_error());
        errors.map(|finding| format!("a fragment that names it is rejected: {finding}")).collect()
    }

    fn nearest<'a>(&self, mappings: &'a Mappings) -> Option<&'a Entry> {
        let name = |identity: &str| identity.rsplit('/').next().unwrap_or_default().to_owned();
        let distance =
            |entry: &Entry| strsim::damerau_levenshtein(&crate::finding::cut(&entry.identity, 300), &self.identity);
        let near = mappings
            .entries
            .iter()
            .map(|entry| &**entry)
            .filter(|entry| distance(entry) <= 3 || name(&entry.identity) == name(&self.identity));
        near.min_by_key(|entry| distance(entry))
    }
}
