//! Derives what is merged from a fragment. Nothing else can: the fields of [`Decision`] are private to this file.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::hold::{Context, Hold, Judgement};
use super::input::FragmentInput;
use crate::access::{Grant, Tenant};
use crate::api::PolicyMode;
use crate::engine::fragment::{Content, growth};
use crate::finding::{Code, Finding, quote};
use crate::format::paths::{self, Path, Values};
use crate::format::{Entry, Merger, Part};
use crate::yaml::Node;

/// What the rules have said of one fragment so far, and what follows from it.
pub struct Decision {
    judgement: Judgement,
    live: Option<Arc<Content>>,
    derived: Derived,
}

#[derive(Default)]
struct Derived {
    content: Option<Arc<Content>>,
    /// When `content` ends, or when it did.
    end: Option<Timestamp>,
    has_expired: bool,
    /// What `mode: Revoke` and `deniedArns` have taken out, sorted by identity.
    removed: Box<[(Arc<str>, Finding)]>,
}

impl Decision {
    pub fn new(context: &Context<'_>, input: &FragmentInput, judgement: Judgement) -> Self {
        let derived = derive(context, input, &judgement.holds);
        Self { judgement, live: input.live_at(context.now).cloned(), derived }
    }

    pub fn add(&mut self, context: &Context<'_>, input: &FragmentInput, judgement: Judgement) {
        let has_new_holds = !judgement.holds.is_empty();
        self.judgement.add(judgement);
        if has_new_holds {
            self.derived = derive(context, input, &self.judgement.holds);
        }
    }

    /// Adds a finding that changes no content, such as one from ranking.
    pub fn report(&mut self, finding: Finding) {
        self.judgement.findings.push(finding);
    }

    /// What is merged.
    pub fn content(&self) -> Option<&Arc<Content>> {
        self.derived.content.as_ref()
    }

    /// What was merged until now, unless its time is up.
    pub fn live(&self) -> Option<&Arc<Content>> {
        self.live.as_ref()
    }

    /// When what is merged ends.
    pub fn expires(&self) -> Option<Timestamp> {
        self.content().and(self.derived.end)
    }

    /// When it ended, if it gives nothing because its time is up.
    pub fn expired_at(&self) -> Option<Timestamp> {
        self.derived.end.filter(|_| self.derived.has_expired)
    }

    /// Those of the rules, and not those of the text's validation.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.judgement.findings.iter().chain(self.derived.removed.iter().map(|(_, why)| why))
    }

    pub fn bytes(&self) -> usize {
        self.content().map_or(0, |content| content.bytes())
    }

    /// How many bytes it adds to the target, beyond what is live.
    pub fn growth(&self) -> usize {
        growth(self.live.as_deref(), self.derived.content.as_deref())
    }

    /// Whether it gives what it gave until now.
    pub fn is_unchanged(&self) -> bool {
        self.content().map(|content| &content.text) == self.live().map(|live| &live.text)
    }

    /// Whether what is merged is the present text, and nothing is held back.
    pub fn is_as_written(&self) -> bool {
        self.content().is_some() && self.judgement.holds.is_empty() && self.derived.removed.is_empty()
    }

    pub fn holds_the_text(&self) -> bool {
        self.judgement.holds.iter().any(|hold| matches!(hold, Hold::Text | Hold::Everything))
    }

    pub fn holds_a_principal(&self) -> bool {
        self.judgement.holds.iter().any(|hold| matches!(hold, Hold::Principal(_)))
    }

    /// Whether `mode: Revoke` or `deniedArns` takes something out.
    pub fn has_removals(&self) -> bool {
        !self.derived.removed.is_empty()
    }

    /// The principals that they take out.
    pub fn removed(&self) -> impl Iterator<Item = &Arc<str>> {
        self.derived.removed.iter().map(|(identity, _)| identity)
    }

    /// Takes back the word that a principal's entry is revoked, because it stays as a foreign one.
    pub fn note_left_foreign(&mut self, identity: &str, label: &str) {
        for (_, why) in self.derived.removed.iter_mut().filter(|(own, _)| &**own == identity) {
            why.code = Code::LeftForeign;
            why.message = format!(
                "{} is forbidden, but stays as a foreign entry because it is vital or was copied; remove it by hand if it should go",
                quote(label)
            );
        }
    }

    pub fn is_revoked_by_policy(&self, identity: &str) -> bool {
        let removed = &self.derived.removed;
        let position = removed.binary_search_by(|(own, _)| (**own).cmp(identity));
        position.is_ok_and(|position| removed[position].1.code == Code::Revoked)
    }
}

/// What is asked, or what is live where that is held back. Then come the three things that take access away.
fn derive(context: &Context<'_>, input: &FragmentInput, holds: &[Hold]) -> Derived {
    let Chosen { content, is_renewed } = choose(context, input, holds);

    // Only a text that is merged as it is written can put its end off. So no fault prolongs anything.
    let asked_end = input.asked_end();
    let end = if is_renewed { asked_end } else { asked_end.into_iter().chain(input.recorded_end).min() };
    if end.is_some_and(|end| end <= context.now) {
        return Derived { end, has_expired: true, ..Derived::default() };
    }
    let Some(content) = content else { return Derived { end, ..Derived::default() } };

    let policy = context.policy();
    // With no hold, the content is the present text, and the policy has no objection to that.
    let revokes = policy.spec.mode == PolicyMode::Revoke && !holds.is_empty();
    let tenant = input.origin.tenant().filter(|_| revokes).map(|namespace| Tenant::new(policy, namespace));
    let mut removed = Vec::new();
    let mut left_out = HashSet::new();
    for (entry, line) in &content.entries {
        let why = match &tenant {
            _ if policy.denies(entry) => Some(denied(entry)),
            Some(tenant) => revoked(context, input, tenant, entry, end),
            None => None,
        };
        if let Some(why) = why {
            left_out.insert(entry.fingerprint);
            removed.push((entry.identity.clone(), why.line(*line)));
        }
    }
    if removed.is_empty() {
        return Derived { content: Some(content), end, ..Derived::default() };
    }
    removed.sort_by(|a, b| a.0.cmp(&b.0));
    let content = content.filtered(context.merger, |entry| !left_out.contains(&entry.fingerprint));
    Derived { content: Some(content), end, has_expired: false, removed: removed.into() }
}

struct Chosen {
    content: Option<Arc<Content>>,
    /// All of it comes from the present text, and nothing keeps its end from being put off.
    is_renewed: bool,
}

fn choose(context: &Context<'_>, input: &FragmentInput, holds: &[Hold]) -> Chosen {
    if holds.contains(&Hold::Everything) {
        return Chosen { content: None, is_renewed: false };
    }
    let live = input.live_at(context.now);
    let is_text_held = holds.contains(&Hold::Text);
    let mut content = input.validation.content.clone();
    if is_text_held {
        content = live.map(|live| input.validation.last_good(context.merger, live));
    }
    let mut is_renewed = !is_text_held && !holds.contains(&Hold::Renewal);

    let is_about_entries = |hold: &Hold| !matches!(hold, Hold::Text | Hold::Renewal);
    if let (Merger::Entries(format), Some(whole)) = (context.merger, &content)
        && holds.iter().any(is_about_entries)
    {
        let mut entries = whole.entries.clone();
        if !is_text_held {
            let kept = take_held_principals(&mut entries, live, holds);
            is_renewed &= kept.is_empty();
            entries.extend(kept);
        }
        content = Some(Arc::new(Content::of_entries(&**format, without_held_entries(entries, holds))));
    }
    for hold in holds {
        if let (Hold::Paths(held), Some(whole)) = (hold, &content) {
            content = Some(Arc::new(without_held_paths(whole, live, held)));
        }
    }
    Chosen { content, is_renewed }
}

fn without_held_paths(content: &Content, live: Option<&Arc<Content>>, held: &HashMap<Path, bool>) -> Content {
    let live = Values::of(live.and_then(|live| live.node()));
    let choose = |path: Path, value: &Node| match held.get(&path) {
        None => Some(value.clone()),
        Some(true) => live.get(path).cloned(),
        Some(false) => None,
    };
    Content::of_part(Part::of_node(content.node().and_then(|root| paths::rebuild(root, choose))))
}

/// Each with its line.
type Entries = Vec<(Arc<Entry>, u32)>;

/// Takes the held principals out of `entries`, and gives the live entries that they keep.
fn take_held_principals(entries: &mut Entries, live: Option<&Arc<Content>>, holds: &[Hold]) -> Entries {
    let mut held = HashSet::new();
    for hold in holds {
        if let Hold::Principal(identity) = hold {
            held.insert(identity);
        }
    }
    entries.retain(|(entry, _)| !held.contains(&entry.identity));
    let Some(live) = live else { return Vec::new() };
    live.entries.iter().filter(|(entry, _)| held.contains(&entry.identity)).cloned().collect()
}

fn without_held_entries(entries: Entries, holds: &[Hold]) -> Entries {
    let mut by_entry = HashMap::new();
    for hold in holds {
        if let Hold::Entry(entry) | Hold::Names { entry, .. } = hold {
            by_entry.insert(entry, hold);
        }
    }
    let mut kept = Vec::new();
    for (entry, line) in entries {
        match (by_entry.get(&entry.fingerprint), &entry.grant) {
            (None, _) => kept.push((entry, line)),
            (Some(Hold::Names { username, groups, .. }), Some(grant)) => {
                let mut rest = Grant::clone(grant);
                rest.groups.retain(|group| !groups.contains(group));
                if *username {
                    rest.username.clear();
                }
                if !rest.groups.is_empty() || !rest.username.is_empty() {
                    kept.push((Arc::new(rest.into_entry()), line));
                }
            }
            (Some(_), _) => {}
        }
    }
    kept
}

fn denied(entry: &Entry) -> Finding {
    let message = format!("{} is in the MergeTarget's deniedArns; remove the entry", quote(entry.label()));
    Finding::error(Code::DeniedArn, message)
}

/// Why `mode: Revoke` takes an entry away. It looks at what would stay, and not at what the fragment says now, so
/// that breaking or deleting a fragment keeps nothing alive.
fn revoked(
    context: &Context<'_>,
    input: &FragmentInput,
    tenant: &Tenant<'_>,
    entry: &Entry,
    end: Option<Timestamp>,
) -> Option<Finding> {
    // A mark names one namespace for a shared entry, which holds the groups of all.
    if input.origin.id.is_nameless() && context.policy().shares(entry) {
        return None;
    }
    let why = match tenant.objections(entry, end.is_some()).into_iter().next() {
        Some(objection) => objection.finding.message,
        None => {
            let limits = tenant.time_limits(entry);
            let shortest = context.broken_limits(&limits, end).min_by_key(|limit| limit.lifetime)?;
            shortest.describe(entry.grant.as_ref()?)
        }
    };
    let mut what = quote(entry.label());
    if context.policy().shares(entry) {
        what = format!("this fragment's share of {what}");
    }
    let fate = if context.rules.spec.suspend {
        "is live until the MergeTarget is resumed, and goes then"
    } else {
        "is revoked"
    };
    let message = format!("{what} {fate}, because mode is Revoke and {why}");
    Some(Finding::error(Code::Revoked, message))
}
