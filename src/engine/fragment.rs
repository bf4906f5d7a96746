//! Gathers the fragments of one key: those selected now, and those that the record remembers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::judge::{Content, Judged, judge};
use super::record::{FragmentId, KeyRecord, Live, Record, Tag};
use super::target::Key;
use super::unlock::Keyring;
use super::{Merge, Snapshot, Source, Target};
use crate::api::DeletionPolicy;
use crate::finding::{Code, Finding, Place};
use crate::format::{Entry, Merger};
use crate::name::Name;
use crate::object::Object;

/// Who speaks: a fragment, for one key of the target.
#[derive(Debug)]
pub struct Author {
    pub key: Arc<str>,
    pub id: FragmentId,
    pub trusted: bool,
    /// When the object was created, in a form that sorts.
    pub age: Box<str>,
    /// No source selects it, but its content stays.
    pub orphan: bool,
    from_file: bool,
}

impl Author {
    pub fn new(target: &Target, key: &Arc<str>, id: FragmentId, object: Option<&Object>) -> Self {
        let trusted = id.is_init() || target.rules.policy.trusts(&id.object.name.namespace);
        let age = object.map_or("", |object| object.meta.age()).into();
        let from_file = object.is_some_and(|object| object.meta.from_file);
        Self { key: key.clone(), id, trusted, age, orphan: false, from_file }
    }

    pub fn namespace(&self) -> &Arc<str> {
        &self.id.object.name.namespace
    }

    pub fn tenant(&self) -> Option<&Arc<str>> {
        (!self.trusted).then(|| self.namespace())
    }

    pub fn is(&self, other: &Self) -> bool {
        self.id == other.id && self.key == other.key
    }

    /// Whether it may stand beside `other` until that one is deleted, as a renamed fragment does. Files
    /// that hold both say that neither will be.
    pub fn may_succeed(&self, other: &Self) -> bool {
        self.namespace() == other.namespace() && !(self.from_file && other.from_file)
    }

    /// Whether a generator made this fragment to replace `other`.
    pub fn is_regenerated_from(&self, other: &Self) -> bool {
        self.may_succeed(other) && self.id.object.name.is_version_of(&other.id.object.name)
    }

    /// Whether its mapping replaces that of `other` outright. An orphan has nobody to edit it, so its
    /// own namespace and the trusted ones may, but no other tenant.
    pub fn takes_over_from(&self, other: &Self) -> bool {
        other.orphan && !self.orphan && (self.trusted || self.namespace() == other.namespace())
    }

    /// What a message calls it.
    pub fn label(&self) -> String {
        if self.id.is_init() {
            return "the key's starting content".to_owned();
        }
        let note = if self.orphan { " (orphan)" } else { "" };
        if self.id.is_nameless() {
            return format!("{}/? {}{note}", self.namespace(), self.id.key);
        }
        format!("{} {}{note}", self.id.object.name, self.id.key)
    }

    /// Judges the fragment in `object`.
    pub fn judge(&self, target: &Target, key: &Key, object: &Object, keyring: &Keyring<'_>) -> Judged {
        let Some(text) = object.data.get(&*self.id.key) else { return Judged::refused(Finding::not_text()) };
        keyring.open(text, |text| judge(key, &target.rules.policy, self.tenant().map(|namespace| &**namespace), text))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Selected,
    /// Its source is unusable, so its live content stays as it is.
    Held,
    /// Its source was deleted with `Orphan`, or it was recovered and has not been selected since.
    Orphaned,
    /// The starting content of a key that left the spec. It stays, and is no longer ours.
    Released,
    Revoked,
}

pub struct Fragment {
    pub author: Arc<Author>,
    pub object: Option<Arc<Object>>,
    pub sources: Arc<[Name]>,
    pub standing: Standing,
    pub(super) judged: Arc<Judged>,
    /// Tells whether `judged` was reached with the same keys as would be used now.
    keys_version: Option<String>,
    /// What the record says is live.
    pub(super) previous: Option<Arc<Content>>,
    /// Whether the record has `previous` as an orphan.
    pub(super) was_orphan: bool,
    /// When `previous` ends.
    expires: Option<Box<str>>,
    /// What is merged now.
    pub(super) content: Option<Arc<Content>>,
    /// The findings that arise only beside other fragments.
    pub(super) clashes: Vec<Finding>,
}

impl Fragment {
    pub fn is_rejected(&self) -> bool {
        self.judged.findings.iter().chain(&self.clashes).any(Finding::is_error)
    }

    /// Whether one of its entries waits for another fragment of its namespace to go.
    pub fn is_waiting(&self) -> bool {
        self.clashes.iter().any(|finding| finding.code == Code::Waiting)
    }

    pub fn text(&self) -> Option<&Arc<str>> {
        self.object.as_ref()?.data.get(&*self.author.id.key)
    }

    pub fn findings(&self, target: &Target) -> Vec<Finding> {
        let Author { id, key, .. } = &*self.author;
        let init = target.rules.keys.get(key).filter(|_| id.is_init());
        let place: Place = init.map_or_else(|| id.object.place().key(&*id.key), |key| key.place("init"));
        let mut findings: Vec<_> = self
            .judged
            .findings
            .iter()
            .chain(&self.clashes)
            .map(|finding| self.judged.placed(finding.clone(), &place))
            .collect();
        findings.sort_by_key(|finding| finding.line);
        findings
    }

    /// What stays of its live content while its present text is not merged.
    pub(super) fn last_good(&self, merger: &Merger) -> Option<Arc<Content>> {
        Some(self.judged.last_good(merger, self.previous.as_ref()?))
    }

    /// Whether what is merged is its present text, with no objection from the policy.
    pub(super) fn is_merged_as_written(&self) -> bool {
        let same = self.judged.content.as_ref().zip(self.content.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
        same && self.judged.forbidden.is_empty()
    }

    /// What the record keeps of it. `text` is that of `entries`, in a format that has any.
    pub(super) fn live(&self, text: Arc<str>, entries: &[Arc<Entry>]) -> Live {
        Live {
            id: self.author.id.clone(),
            sources: if self.standing == Standing::Orphaned { Arc::default() } else { self.sources.clone() },
            text,
            full_arns: entries.iter().filter_map(|entry| entry.grant.as_ref()?.full_arn.clone()).collect(),
            expires: if self.is_merged_as_written() { None } else { self.expires.clone() },
        }
    }
}

pub struct Gathering<'a> {
    pub snapshot: &'a Snapshot,
    pub target: &'a Target,
    /// The last merge under the same rules, whose verdicts hold for unchanged objects.
    pub cache: Option<&'a Merge>,
}

impl Gathering<'_> {
    /// The fragments that sources select for a key, in order.
    pub fn selected(&self, name: &Arc<str>, key: &Key) -> Vec<Fragment> {
        /// The object, the source that opens it, and every source that selects it.
        type Found<'a> = (&'a Arc<Object>, &'a Source, Vec<&'a Name>);
        let mut found: BTreeMap<FragmentId, Found<'_>> = BTreeMap::new();
        for source in self.snapshot.feeding(self.target).filter(|source| source.target_key == *name) {
            for object in self.snapshot.selected(source) {
                let id = FragmentId { object: object.id.clone(), key: source.key.clone() };
                let (_, opener, names) = found.entry(id).or_insert_with(|| (object, source, Vec::new()));
                names.push(&source.name);
                *opener = std::cmp::min_by_key(*opener, source, |source| source.precedence());
            }
        }
        let mut shared: Arc<[Name]> = Arc::default();
        let fragment = |(id, (object, opener, names)): (FragmentId, Found<'_>)| {
            // Neighbours nearly always have the same sources, and then share one list.
            if !shared.iter().eq(names.iter().copied()) {
                shared = names.into_iter().cloned().collect();
            }
            let sources = shared.clone();
            let keyring = Keyring::new(self.snapshot, opener, object);
            let keys_version = keyring.version();
            let unchanged = |known: &&Fragment| {
                known.object.as_ref().is_some_and(|old| Arc::ptr_eq(old, object))
                    && known.keys_version == keys_version
                    && known.judged.wanted.is_empty()
            };
            let (author, judged) = match self.cache.and_then(|merge| merge.fragment(name, &id)).filter(unchanged) {
                Some(known) => (known.author.clone(), known.judged.clone()),
                None => {
                    let author = Author::new(self.target, name, id, Some(object));
                    let judged = author.judge(self.target, key, object, &keyring);
                    (Arc::new(author), Arc::new(judged))
                }
            };
            Fragment {
                author,
                object: Some(object.clone()),
                sources,
                standing: Standing::Selected,
                judged,
                keys_version,
                previous: None,
                was_orphan: false,
                expires: None,
                content: None,
                clashes: Vec::new(),
            }
        };
        found.into_iter().map(fragment).collect()
    }

    /// The starting content of a key, as a fragment that comes before all others.
    pub fn starting(&self, name: &Arc<str>, judged: Judged) -> Fragment {
        self.without_object(name, FragmentId::default(), Standing::Selected, judged)
    }

    fn without_object(&self, name: &Arc<str>, id: FragmentId, standing: Standing, judged: Judged) -> Fragment {
        let orphan = standing == Standing::Orphaned;
        let author = Arc::new(Author { orphan, ..Author::new(self.target, name, id, None) });
        Fragment {
            author,
            object: None,
            sources: Arc::default(),
            standing,
            judged: Arc::new(judged),
            keys_version: None,
            previous: None,
            was_orphan: false,
            expires: None,
            content: None,
            clashes: Vec::new(),
        }
    }

    /// Gives each fragment its live content, and adds those that are live but no longer selected.
    /// `gone` gives their standing where the key itself is not in the spec.
    pub fn recall(
        &self,
        fragments: &mut Vec<Fragment>,
        name: &Arc<str>,
        merger: &Merger,
        (record, key): (&Record, &KeyRecord),
        gone: Option<&dyn Fn(&Live) -> Standing>,
    ) {
        let selected = fragments.len();
        let (nameless, named): (Vec<_>, Vec<_>) = key.fragments.iter().partition(|live| live.id.is_nameless());
        let by_tag = if nameless.is_empty() { HashMap::new() } else { by_tag(fragments) };
        let mut orphans = None;
        for live in named.into_iter().chain(nameless) {
            let found = if live.id.is_nameless() {
                let tagged = by_tag.get(&(live.id.object.name.namespace.clone(), live.id.tag()));
                tagged.copied().filter(|index| fragments[*index].previous.is_none())
            } else {
                fragments[..selected].binary_search_by(|fragment| fragment.author.id.cmp(&live.id)).ok()
            };
            let index = found.unwrap_or_else(|| {
                let standing = match gone {
                    Some(gone) => gone(live),
                    None => self.standing(record, live, &mut orphans),
                };
                let fragment = self.without_object(name, live.id.clone(), standing, Judged::default());
                fragments.push(Fragment { sources: live.sources.clone(), ..fragment });
                fragments.len() - 1
            });
            let fragment = &mut fragments[index];
            let same = fragment.judged.content.clone().filter(|content| content.text == live.text);
            fragment.previous = same.or_else(|| Content::restore(merger, live).map(Arc::new));
            fragment.was_orphan = live.is_orphan();
            fragment.expires = live.expires.clone();
        }
        fragments.sort_by(|a, b| a.author.id.cmp(&b.author.id));
    }

    fn standing(&self, record: &Record, live: &Live, orphans: &mut Option<HashSet<FragmentId>>) -> Standing {
        let snapshot = self.snapshot;
        let orphans = orphans.get_or_insert_with(|| {
            let leaving = |source: &&Arc<Source>| {
                source.meta.deleting()
                    && source.spec.deletion_policy == DeletionPolicy::Orphan
                    && snapshot.source_works(source)
            };
            let offered = |source: &Arc<Source>| -> Vec<_> {
                snapshot
                    .selected(source)
                    .map(|object| FragmentId { object: object.id.clone(), key: source.key.clone() })
                    .collect()
            };
            snapshot.sources_of(&self.target.name).filter(leaving).flat_map(offered).collect()
        });
        let by_source = |name: &Name| match snapshot.sources.get(name) {
            None if snapshot.uninstalling || record.orphaning.contains(name) => Standing::Orphaned,
            Some(source) if source.meta.deleting() => {
                let unverifiable = !snapshot.source_works(source) && record.orphaning.contains(name);
                if snapshot.uninstalling || unverifiable || orphans.contains(&live.id) {
                    Standing::Orphaned
                } else {
                    Standing::Revoked
                }
            }
            Some(source) if !snapshot.source_works(source) => Standing::Held,
            _ => Standing::Revoked,
        };
        let standings: Vec<_> = live.sources.iter().map(by_source).collect();
        let kept = [Standing::Held, Standing::Orphaned].into_iter().find(|standing| standings.contains(standing));
        kept.unwrap_or(if live.is_orphan() { Standing::Orphaned } else { Standing::Revoked })
    }
}

/// The position of each fragment, by what a mark calls it.
pub fn by_tag(fragments: &[Fragment]) -> HashMap<(Arc<str>, Tag), usize> {
    let name = |fragment: &Fragment| (fragment.author.namespace().clone(), fragment.author.id.tag());
    fragments.iter().map(name).zip(0..).collect()
}
