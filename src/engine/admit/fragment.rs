//! Judges the fragments in an object against a merge's index.

use std::collections::HashSet;
use std::sync::Arc;

use crate::api::{self, Enforcement};
use crate::engine::budget::bytes;
use crate::engine::fragment::Author;
use crate::engine::judge::{Content, Judged};
use crate::engine::rank::{Claim, Contest};
use crate::engine::record::FragmentId;
use crate::engine::target::Key;
use crate::engine::unlock::Keyring;
use crate::engine::{Merge, Snapshot, Source, Target, World, whole};
use crate::finding::{Code, Finding, any_error, nearest, quote, soften_existing};
use crate::format::aws_auth::Table;
use crate::format::{EntryFormat, Merger, WholeFormat};
use crate::object::Object;
use crate::sops::KmsKey;

pub fn check(world: &World, old: Option<&Object>, new: &Object) -> Vec<Finding> {
    soften_existing(findings(world, new), || old.map(|old| findings(world, old)).unwrap_or_default())
}

/// The sources that would decrypt a fragment of `object`.
pub fn decrypting<'a>(snapshot: &'a Snapshot, object: &'a Object) -> impl Iterator<Item = &'a Arc<Source>> {
    snapshot
        .selecting(object)
        .filter(|source| source.spec.decryption.is_some() && destination(snapshot, source).is_ok())
}

/// The answers from KMS that judging `object` calls for.
pub fn wanted_keys(snapshot: &Snapshot, object: &Object) -> Vec<KmsKey> {
    let wanted = |source: &Arc<Source>| {
        Some(Keyring::new(snapshot, source, object).open(object.data.get(&*source.key)?, |_| Judged::default()).wanted)
    };
    decrypting(snapshot, object).filter_map(wanted).flatten().collect()
}

/// Warnings for an object that looks like a fragment but is merged nowhere.
pub fn hints(snapshot: &Snapshot, object: &Object) -> Vec<Finding> {
    let mut hints = Vec::new();
    let sources: Vec<_> = snapshot.matching(object).collect();
    let read: Vec<&str> = sources.iter().map(|source| &*source.key).filter(|key| object.holds(key)).collect();
    for source in &sources {
        let why = if object.holds(&source.key) {
            destination(snapshot, source).err()
        } else {
            let slip = nearest(&source.key, object.data.keys().map(String::as_str).filter(|key| !read.contains(key)));
            let lacking = format!(
                "the MergeSource {} reads the key {}, which this object lacks",
                source.name,
                quote(&source.key)
            );
            slip.map(|slip| format!("{lacking}; rename {}", quote(slip)))
                .or_else(|| (source.is_conventional() && read.is_empty()).then_some(lacking))
        };
        hints.extend(why.map(|why| format!("not merged: {why}")));
    }
    if let Some(value) = object.meta.labels.get(api::MERGE_LABEL).filter(|_| sources.is_empty()) {
        hints.push(format!(
            "not merged: no MergeSource selects {}={} in this namespace yet",
            api::MERGE_LABEL,
            quote(value)
        ));
    }
    hints.into_iter().map(|hint| Finding::warning(Code::NotMerged, hint).at(&object.id.place())).collect()
}

/// The MergeTarget and key that a source feeds, or why there is none.
pub fn destination<'a>(snapshot: &'a Snapshot, source: &Source) -> Result<(&'a Arc<Target>, &'a Key), String> {
    let name = source.merge_target.as_ref().ok_or("the MergeSource names no MergeTarget")?;
    let target = snapshot.targets.get(name).ok_or_else(|| format!("the MergeTarget {name} does not exist yet"))?;
    let key = target.rules.keys.get(&source.target_key).filter(|key| key.fixed.is_none()).ok_or_else(|| {
        let suggestion = crate::finding::suggest(&source.target_key, target.rules.keys.keys().map(|key| &**key));
        format!("the MergeTarget {name} has no key {} in spec.data{suggestion}", quote(&source.target_key))
    })?;
    if !snapshot.target_works(target) {
        return Err(format!("the MergeTarget {name} is invalid"));
    }
    if !source.may_feed(target) {
        return Err(format!(
            "the MergeTarget {name} writes a {}, and Secrets and decrypted values go only into a Secret",
            target.rules.spec.kind.name()
        ));
    }
    Ok((target, key))
}

fn findings(world: &World, object: &Object) -> Vec<Finding> {
    let mut all = Vec::new();
    // An object can feed several keys of one target, and what it adds to them counts together.
    let mut judged: Vec<(&Arc<Target>, Candidate<'_>)> = Vec::new();
    let mut sources: Vec<_> = world.snapshot.selecting(object).collect();
    sources.sort_by_key(|source| source.precedence());
    for source in sources {
        let Ok((target, key)) = destination(&world.snapshot, source) else { continue };
        let author = Author::new(
            target,
            &source.target_key,
            FragmentId { object: object.id.clone(), key: source.key.clone() },
            Some(object),
        );
        let siblings = || judged.iter().filter(|(other, _)| other.name == target.name).map(|(_, sibling)| sibling);
        if siblings().any(|sibling| sibling.author.is(&author)) {
            continue;
        }
        let mut verdict = author.judge(target, key, object, &Keyring::new(&world.snapshot, source, object));
        let mut candidate = Candidate { target, key, merge: world.merge(target), author: Arc::new(author), growth: 0 };
        let mut findings: Vec<_> = verdict.findings.drain(..).map(Finding::for_admission).collect();
        if let Some(content) = &verdict.content {
            candidate.beside_others(content, siblings().map(|sibling| sibling.growth).sum(), &mut findings);
            findings.sort_by_key(|finding| finding.line);
        }
        if target.rules.spec.enforcement == Enforcement::Warn && any_error(&findings) {
            findings
                .insert(0, Finding::warning(Code::NotMerged, "admitted because enforcement is Warn, but not merged"));
            findings = findings.into_iter().map(Finding::softened).collect();
        }
        all.extend(findings.into_iter().map(|finding| verdict.placed(finding, &object.id.place().key(&*source.key))));
        judged.push((target, candidate));
    }
    all
}

struct Candidate<'a> {
    target: &'a Target,
    key: &'a Key,
    merge: Arc<Merge>,
    author: Arc<Author>,
    growth: usize,
}

impl Candidate<'_> {
    fn beside_others(&mut self, content: &Arc<Content>, sibling_growth: usize, findings: &mut Vec<Finding>) {
        let current =
            self.merge.fragment(&self.author.key, &self.author.id).and_then(|fragment| fragment.content.clone());
        self.growth = content.bytes().saturating_sub(bytes(current.as_ref()));
        if self.growth > 0 {
            findings.extend(self.merge.budget.refusal(&self.target.rules, &self.author, self.growth + sibling_growth));
        }
        let merged = match &self.key.merger {
            Merger::Entries(format) => {
                self.rank(content, findings);
                findings.extend(current.iter().flat_map(|current| self.vital_losses(current, content)));
                self.key.has_whole_rules().then(|| self.entries_with(&**format, current.as_deref(), content)).flatten()
            }
            Merger::Whole(format) => self.whole_with(*format, content, findings),
        };
        if let Some(merged) = merged {
            let now =
                || self.merge.texts.get(&self.author.key).map(|text| self.key.check_whole(text)).unwrap_or_default();
            findings.extend(soften_existing(self.key.check_whole(&merged), now));
        }
    }

    fn rank(&self, content: &Content, findings: &mut Vec<Finding>) {
        let (policy, uncontested) = (&self.target.rules.policy, Contest::default());
        for (entry, line) in &content.entries {
            let contest = self.merge.contests.get(&entry.identity).unwrap_or(&uncontested);
            let own = || contest.claims.iter().filter(|claim| claim.live && claim.author.is(&self.author));
            let claim = Claim {
                author: self.author.clone(),
                entry: entry.clone(),
                live: own().any(|own| own.entry.fingerprint == entry.fingerprint),
                held: own().next().is_some(),
            };
            let outranks = || {
                let other = contest.displaced_by(&claim, policy)?;
                Some(Finding::warning(
                    Code::Outranks,
                    format!(
                        "{} has a different entry in {}, which this one outranks and replaces",
                        quote(entry.label()),
                        other.author.label()
                    ),
                ))
            };
            findings.extend(contest.verdict(&claim, policy).or_else(outranks).map(|finding| finding.line(*line)));
        }
    }

    /// Warns of entries that the fragment drops but that will stay.
    fn vital_losses(&self, current: &Content, content: &Content) -> Vec<Finding> {
        let policy = &self.target.rules.policy;
        if !current.entries.iter().any(|(entry, _)| policy.protects(entry) || Table::may_be_vital(entry)) {
            return Vec::new();
        }
        let before = &self.merge.after;
        let alone = |identity: &str| {
            self.merge.contests.get(identity).is_none_or(|contest| {
                contest.foreign.is_empty()
                    && contest.claims.iter().all(|claim| !claim.live || claim.author.is(&self.author))
            })
        };
        let dropped: HashSet<_> =
            current.entries.iter().map(|(entry, _)| &entry.identity).filter(|identity| alone(identity)).collect();
        let after = Table::new(
            before
                .entries()
                .filter(|entry| !dropped.contains(&entry.identity))
                .chain(content.entries.iter().map(|(entry, _)| entry)),
        );
        let losses = before.vital_losses(&after, |old, new| new.is_none() && policy.protects(old));
        losses
            .into_iter()
            .map(|(entry, vital)| {
                Finding::warning(
                    Code::VitalEntry,
                    format!(
                        "{} is {}, so it will not be revoked but stay as a foreign entry",
                        quote(entry.label()),
                        vital.describe()
                    ),
                )
            })
            .collect()
    }

    /// The key's text with `content` in place of `current`, unless that is empty.
    fn entries_with(&self, format: &dyn EntryFormat, current: Option<&Content>, content: &Content) -> Option<String> {
        let listing = format.read_target(self.merge.texts.get(&self.author.key).map_or("", |text| text)).ok()?;
        let replaced: HashSet<_> = current
            .iter()
            .flat_map(|current| &current.entries)
            .chain(&content.entries)
            .map(|(entry, _)| entry.fingerprint)
            .collect();
        let others = listing.entries.iter().filter(|entry| !replaced.contains(&entry.fingerprint));
        let mut entries = others.chain(content.entries.iter().map(|(entry, _)| entry)).map(|entry| &**entry).peekable();
        entries.peek().is_some().then(|| format.join(&mut entries))
    }

    /// Reports conflicts, and gives the merged text if the schema needs it.
    fn whole_with(
        &self,
        format: &dyn WholeFormat,
        content: &Arc<Content>,
        findings: &mut Vec<Finding>,
    ) -> Option<String> {
        let others = self
            .merge
            .fragments
            .iter()
            .filter(|fragment| fragment.author.key == self.author.key && fragment.author.id != self.author.id);
        let mut parts: Vec<_> = others.map(|fragment| (&*fragment.author, fragment.content.as_ref())).collect();
        if let Err(conflicts) =
            whole::add(&mut *whole::combine(format, parts.iter().copied()).0, &self.author, Some(content))
        {
            findings.extend(conflicts);
            return None;
        }
        parts.insert(parts.partition_point(|(other, _)| other.id < self.author.id), (&self.author, Some(content)));
        self.key.has_whole_rules().then(|| whole::combine(format, parts.into_iter()).0.text())
    }
}
