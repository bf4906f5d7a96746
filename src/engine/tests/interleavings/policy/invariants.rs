//! What must hold under any policy, whatever has happened.

use super::oracle::TRUSTED;
use super::*;
use crate::engine::admit::Verdict;

impl Run {
    /// Takes `after` for what is granted from now on.
    pub fn check_plan(&mut self, after: Granted) {
        for fragment in FRAGMENTS {
            self.note_end(fragment, &after[fragment]);
            for item in &after[fragment] {
                assert!(!self.policy.denies(item), "{item:?} outlives deniedArns");
                if !self.granted[fragment].contains(item) {
                    self.check_new(fragment, item);
                    self.check_new_addition(fragment, item, &after);
                }
                if !(self.has_lost_the_record && item.username.is_empty()) {
                    self.check_live(fragment, item);
                }
            }
            for item in self.granted[fragment].difference(&after[fragment]) {
                self.check_dropped(fragment, item, &after);
            }
        }
        self.check_sizes(&after);
        self.granted = after;
    }

    fn selected(&self, fragment: &str) -> Option<&Version> {
        self.stored.get(fragment).filter(|_| self.has_source)
    }

    fn ends_within(&self, end: Option<i64>, limit: Option<i64>) -> bool {
        limit.is_none_or(|limit| end.is_some_and(|end| end - self.now <= limit))
    }

    /// Whether the rules for all tenants, the lists or the teams refuse it, whatever the mode.
    fn is_forbidden(&self, fragment: &str, item: &Item, end: Option<i64>) -> bool {
        let namespace = namespace_of(fragment);
        self.policy.breaks_the_rules_for_all_tenants(namespace, item)
            || self.policy.breaks_the_lists(namespace, item, end.is_some())
            || !self.ends_within(end, self.policy.time_limit(namespace, item))
    }

    /// The same in the present mode.
    fn is_refused(&self, fragment: &str, item: &Item, end: Option<i64>) -> bool {
        let namespace = namespace_of(fragment);
        if self.policy.mode != "Audit" {
            return self.is_forbidden(fragment, item, end);
        }
        let is_live_for_good = self.granted[fragment].contains(item) && !self.ends.contains_key(fragment);
        let is_admin_for_too_long = !self.ends_within(end, self.policy.time_limit_as_admin(namespace, item));
        self.policy.breaks_the_rules_for_all_tenants(namespace, item)
            || (self.policy.bindings == "Deny" && is_admin_for_too_long && !is_live_for_good)
    }

    /// Only a good text that is merged as it is can put a fragment's end off.
    fn note_end(&mut self, fragment: &'static str, items: &BTreeSet<Item>) {
        let Some(version) = self.selected(fragment) else { return };
        let is_renewed = version.slip.is_none()
            && !version.items.iter().any(|item| self.is_refused(fragment, item, version.end))
            && items.iter().all(|item| version.items.contains(item));
        let had_any = !self.granted[fragment].is_empty();
        let earlier = self.ends.get(fragment).copied().filter(|_| had_any && !is_renewed);
        match version.end.into_iter().chain(earlier).min() {
            Some(end) => self.ends.insert(fragment, end),
            None => self.ends.remove(fragment),
        };
    }

    fn check_live(&self, fragment: &str, item: &Item) {
        let is_deleted = self.has_source && !self.stored.contains_key(fragment) && !self.may_have_orphans;
        assert!(!is_deleted, "{item:?} outlives its fragment");
        let end = self.ends.get(fragment).copied();
        assert!(end.is_none_or(|end| self.now < end), "{item:?} outlives its end at {end:?}");
        if self.policy.mode == "Revoke" {
            assert!(!self.is_forbidden(fragment, item, end), "{item:?} is forbidden and live under Revoke");
        }
    }

    fn namespace_gives(&self, fragment: &str, item: &Item) -> bool {
        let neighbours = self.granted.iter().filter(|(other, _)| namespace_of(other) == namespace_of(fragment));
        neighbours.flat_map(|(_, items)| items).any(|own| own.arn == item.arn && own.group == item.group)
    }

    fn is_refused_for_bindings(&self, fragment: &str, item: &Item) -> bool {
        self.policy.refuses_for_bindings(namespace_of(fragment), item) && !self.namespace_gives(fragment, item)
    }

    fn check_new(&self, fragment: &str, item: &Item) {
        let version = self.selected(fragment).unwrap_or_else(|| panic!("{item:?} comes from nowhere"));
        assert!(version.items.contains(item) && version.slip.is_none(), "{item:?} is not asked for");
        assert!(!self.is_refused(fragment, item, version.end), "{item:?} is new and refused");
        assert!(!self.is_refused_for_bindings(fragment, item), "{item:?} is new, and its group is bound");
    }

    /// An addition needs a mapping that its namespace may add to.
    fn check_new_addition(&self, fragment: &str, item: &Item, after: &Granted) {
        let has_stood_alone = self.granted[fragment].iter().any(|own| own.arn == item.arn);
        if !self.is_addition(fragment, item) || has_stood_alone || self.may_have_orphans {
            return;
        }
        let namespace = namespace_of(fragment);
        let mut others =
            after.iter().filter(|(other, items)| **other != fragment && items.iter().any(|own| own.arn == item.arn));
        let is_in_reach =
            others.any(|(other, _)| namespace_of(other) == namespace || self.policy.may_add_elsewhere(namespace, item));
        assert!(is_in_reach, "{item:?} adds to nothing that it may add to");
    }

    fn is_addition(&self, fragment: &str, item: &Item) -> bool {
        item.username.is_empty()
            && !self.policy.shares(item)
            && self.selected(fragment).is_some_and(|own| own.end.is_some())
    }

    /// A principal that its fragment still asks for loses its mapping only for a reason.
    fn check_dropped(&self, fragment: &str, item: &Item, after: &Granted) {
        let is_still_asked_for = self.selected(fragment).is_some_and(|version| version.items.contains(item));
        let is_still_mapped = after.iter().any(|(giver, items)| {
            items
                .iter()
                .any(|other| other.arn == item.arn && (item.username.is_empty() || !self.is_addition(giver, other)))
        });
        // Without the record, a mapping and its additions are one orphan, which Revoke judges as a whole.
        let has_additions = self.granted.iter().any(|(giver, items)| {
            giver != &fragment && items.iter().any(|other| other.arn == item.arn && self.is_addition(giver, other))
        });
        let is_revoked = self.policy.mode == "Revoke"
            && (self.is_forbidden(fragment, item, None) || (self.has_lost_the_record && has_additions));
        let has_a_reason = is_revoked || self.policy.denies(item) || self.timed.contains(fragment);
        assert!(!is_still_asked_for || is_still_mapped || has_a_reason, "{item:?} was taken away for no reason");
    }

    fn check_sizes(&self, after: &Granted) {
        let Some(limit) = self.policy.max_bytes else { return };
        for namespace in ["a", "b"] {
            let bytes = |granted: &Granted| -> usize {
                let own = granted.iter().filter(|(fragment, _)| namespace_of(fragment) == namespace);
                own.flat_map(|(_, items)| items).map(|item| item.text().len()).sum()
            };
            assert!(bytes(after) <= limit.max(bytes(&self.granted)), "{namespace} has grown to {}", bytes(after));
        }
    }

    /// Admission refuses a new fault, and admits a good edit that is in nobody's way.
    pub fn check_verdict(&self, fragment: &str, version: &Version, verdict: &Verdict) {
        if !self.has_source || version.end.is_some_and(|end| end <= self.now) {
            return;
        }
        let is_bad = |item: &Item| {
            self.is_refused(fragment, item, version.end)
                || self.policy.denies(item)
                || self.is_refused_for_bindings(fragment, item)
        };
        let is_good = version.slip.is_none() && !version.items.iter().any(is_bad);
        if !is_good {
            let is_first = !self.stored.contains_key(fragment) && self.granted.values().all(BTreeSet::is_empty);
            assert!(!verdict.findings.is_empty(), "a bad edit is admitted in silence");
            assert!(!(is_first && !self.policy.is_suspended && verdict.allowed()), "a bad new fragment is admitted");
            return;
        }
        let stored = self.stored.iter().map(|(other, version)| (other, Vec::from_iter(&version.items)));
        let granted = self.granted.iter().map(|(other, items)| (other, Vec::from_iter(items)));
        let mut of_others = stored.chain(granted).filter(|(other, _)| **other != fragment).flat_map(|(_, items)| items);
        let is_contested = of_others.any(|other| version.items.iter().any(|item| item.arn == other.arn));
        let has_room = self.policy.max_bytes.is_none() || namespace_of(fragment) == TRUSTED;
        // An end that the oracle only has a bound for may have passed, and with it the right to a live name.
        let is_certain = !self.timed.contains(fragment) || self.policy.bindings != "Deny";
        if !is_contested && has_room && is_certain && !self.has_lost_the_record && !self.policy.is_suspended {
            assert!(verdict.allowed(), "a good edit is refused");
        }
    }

    pub fn check_merged_as_written(&self, fragment: &str) {
        let version = &self.stored[fragment];
        let mut granted = self.granted[fragment].clone();
        if self.has_lost_the_record {
            granted.retain(|item| !item.username.is_empty() || version.items.contains(item));
        }
        assert_eq!(granted, BTreeSet::from_iter(version.items.iter().cloned()), "it was admitted with no warning");
        let merge = self.sim.merge();
        let merged = merge.fragments.iter().find(|own| own.origin.id.object.name.to_string() == fragment).unwrap();
        assert_eq!(merged.expires(), version.end.map(after), "its end is not the one that was admitted");
    }
}
