//! What can happen to a cluster that has a policy.

use super::oracle::{ACCOUNTS, ANY_PAY, PAY, Team};
use super::*;
use crate::engine::tests::permission_sets::listed;

const GROUPS_TO_BIND: [&str; 4] = ["a:admin", "pay:admin", "ops", "pay:dev"];
const LIFETIME: i64 = 100;

fn toggle<T: PartialEq>(list: &mut Vec<T>, item: T) -> bool {
    let was_there = list.contains(&item);
    list.retain(|own| *own != item);
    if !was_there {
        list.push(item);
    }
    !was_there
}

fn as_written(item: &Item) -> String {
    if item.arn.starts_with(PAY) {
        item.text().replace(&format!("rolearn: {}", item.arn), "permissionSet: Pay")
    } else {
        item.text()
    }
}

fn manifest(name: &str, version: &Version) -> Value {
    let mut text: String = version.items.iter().map(as_written).collect();
    if version.slip == Some(Slip::BrokenYaml) {
        text += "- oops: [";
    }
    let object = fragment(name, if text.is_empty() { "[]" } else { &text });
    let annotated = |annotations: Value| with(object.clone(), json!({"metadata": {"annotations": annotations}}));
    match (version.slip, version.end) {
        (Some(Slip::UnreadableEnd), _) => annotated(json!({"mergegate.io/expires": "soon"})),
        (Some(Slip::MisspeltAnnotation), _) => annotated(json!({"mergegate.io/expiry": after(10).to_string()})),
        (_, Some(end)) => expiring(object, end),
        (_, None) => object,
    }
}

impl Run {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.random.choice(choices).unwrap().clone()
    }

    pub fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    /// Most are ones that a strict policy allows, or few would ever be live.
    fn item(&mut self, fragment: &str) -> Item {
        let namespace = namespace_of(fragment);
        let signature = signature(fragment);
        let account = ACCOUNTS[usize::from(self.one_in(8))];
        let own = [0, 1, 2].map(|number| format!("{namespace}.{number}"));
        let role = self.pick(&[&*own[0], &own[0], &own[1], &own[1], &own[2], "pay.0", "pay.1", "a.0", "ci"]).to_owned();
        let arn = if self.one_in(8) { self.role_of_pay() } else { format!("arn:aws:iam::{account}:role/{role}") };
        let prefix = if self.one_in(10) { "other" } else { namespace };
        let mapped: Vec<_> = self.granted.values().flatten().map(|item| item.arn.clone()).collect();
        if self.stored.get(fragment).is_some_and(|own| own.end.is_some()) && !mapped.is_empty() && self.one_in(2) {
            let arn = self.pick(&mapped);
            let arn = if arn.starts_with(PAY) { self.role_of_pay() } else { arn };
            let prefix = self.pick(&[prefix, prefix, "pay"]);
            return Item { arn, username: String::new(), group: format!("{prefix}:{signature}") };
        }
        if arn.ends_with("/ci") {
            return Item { arn, username: String::new(), group: format!("{prefix}:{signature}") };
        }
        let padding = if self.one_in(4) { "-".repeat(150) + "x" } else { String::new() };
        let usual = [namespace, namespace, namespace, "a:admin", "pay:dev", "pay:admin", "pay:admin", "ops", "ops"];
        let group = if self.one_in(25) { "system:masters" } else { self.pick(&usual) };
        Item { arn, username: format!("{prefix}:{signature}{padding}"), group: group.to_owned() }
    }

    /// An edit of what is stored, as people make them.
    fn next_version(&mut self, fragment: &str) -> Version {
        let mut version = Version { slip: None, ..self.stored.get(fragment).cloned().unwrap_or_default() };
        if self.one_in(3) {
            version.items.retain(|item| self.granted[fragment].contains(item));
        }
        if !version.items.is_empty() && self.one_in(3) {
            version.items.remove(self.random.usize(..version.items.len()));
        }
        for _ in 0..self.pick(&[0, 1, 1, 1, 2]) {
            let item = self.item(fragment);
            version.items.retain(|own| own.arn != item.arn);
            version.items.push(item);
        }
        if self.one_in(2) || version.end.is_some_and(|end| end <= self.now) {
            let lifetime = self.pick(&[None, None, Some(30), Some(LIFETIME), Some(LIFETIME + 50), Some(-1)]);
            version.end = lifetime.map(|seconds| self.now + seconds);
        }
        if self.one_in(10) {
            version.slip = Some(self.pick(&[Slip::BrokenYaml, Slip::UnreadableEnd, Slip::MisspeltAnnotation]));
        }
        if matches!(version.slip, Some(Slip::UnreadableEnd | Slip::MisspeltAnnotation)) {
            version.end = None;
        }
        version
    }

    fn store(&mut self, fragment: &'static str, version: Version) {
        self.sim.put(manifest(fragment, &version));
        if version.end.is_some() {
            self.timed.insert(fragment);
        }
        self.stored.insert(fragment, version);
    }

    pub fn apply_through_the_webhook(&mut self) {
        self.settle();
        let fragment = self.pick(&FRAGMENTS);
        let version = self.next_version(fragment);
        let old = self.stored.get(fragment).map(|old| manifest(fragment, old));
        let new = manifest(fragment, &version);
        if old.as_ref() == Some(&new) {
            return;
        }
        let verdict = self.sim.admit(new);
        eprintln!("applying to {fragment}: {version:?}\n  {:?}", verdict.findings);
        self.check_verdict(fragment, &version, &verdict);
        if !verdict.allowed() {
            return;
        }
        self.store(fragment, version);
        self.settle();
        if verdict.findings.is_empty() {
            self.check_merged_as_written(fragment);
        }
    }

    pub fn store_past_the_webhook(&mut self) {
        let fragment = self.pick(&FRAGMENTS);
        let version = self.next_version(fragment);
        self.store(fragment, version);
    }

    pub fn delete_fragment(&mut self) {
        let fragment = self.pick(&FRAGMENTS);
        self.sim.remove("ConfigMap", fragment);
        self.stored.remove(fragment);
    }

    pub fn change_policy(&mut self) {
        let by_namespace = vec!["{namespace}", "{namespace}:*"];
        match self.random.u8(..16) {
            0..4 => self.policy.mode = self.pick(&["Audit", "Enforce", "Revoke", "Revoke"]),
            4 | 5 => self.policy.bindings = self.pick(&["Ignore", "Warn", "Deny", "Deny", "Deny"]),
            6 => self.policy.accounts = self.pick(&[None, Some(vec![ACCOUNTS[0]])]),
            7 => self.policy.arns = self.pick(&[None, Some(vec!["arn:aws:iam::*:role/{namespace}.*"])]),
            8 => {
                let with_ops = [by_namespace.clone(), vec!["ops"]].concat();
                self.policy.groups = self.pick(&[None, Some(by_namespace), Some(with_ops)]);
            }
            9 => self.policy.usernames = self.pick(&[None, Some(vec!["{namespace}:*"])]),
            10 => {
                let patterns = [vec![], vec!["arn:aws:iam::444455556666:role/ci"], vec!["arn:aws:iam::*:role/ci"]];
                self.policy.shared = self.pick(&patterns);
            }
            11 => self.policy.denied = self.pick(&[vec![], vec![], vec![arn("a.0")], vec![arn("ci")]]),
            12 => self.policy.max_bytes = self.pick(&[None, Some(300), Some(600)]),
            13 | 14 => self.policy.teams = self.teams(),
            _ => self.policy.is_suspended = self.one_in(3),
        }
        self.sim.put(target(self.policy.spec()));
    }

    fn teams(&mut self) -> Vec<Team> {
        let mut teams = Vec::new();
        if !self.one_in(4) {
            let namespace = self.pick(&["a", "a", "a", "b"]);
            teams.push(Team {
                namespace,
                arns: vec!["arn:aws:iam::*:role/pay.*", ANY_PAY],
                groups: vec!["pay:*"],
                max_lifetime: None,
            });
        }
        if !self.one_in(4) {
            let arns = self.pick(&[vec![], vec![], vec!["arn:aws:iam::*:role/pay.0"], vec![ANY_PAY]]);
            let groups = self.pick(&[vec!["pay:admin"], vec!["pay:admin", "ops"]]);
            teams.push(Team { namespace: "a", arns, groups, max_lifetime: Some(LIFETIME) });
        }
        teams
    }

    fn role_of_pay(&self) -> String {
        format!("{PAY}{:016x}", self.suffix)
    }

    /// The fragments' texts stay the same, and stand for the new role.
    pub fn make_role_again(&mut self) {
        self.suffix += 1;
        let role = self.role_of_pay();
        let by_name =
            self.stored.values_mut().flat_map(|version| &mut version.items).filter(|item| item.arn.starts_with(PAY));
        by_name.for_each(|item| item.arn.clone_from(&role));
        self.sim.snapshot.permission_sets = listed(&[&format!("Pay_{:016x}", self.suffix)]);
    }

    pub fn lose_iam(&mut self) {
        self.settle();
        if !self.policy.is_suspended {
            self.sim.snapshot.permission_sets = self.sim.snapshot.permission_sets.failing("no route".into());
        }
    }

    pub fn change_binding(&mut self) {
        let group = self.pick(&GROUPS_TO_BIND);
        let (kind, name, role, is_added) = if self.one_in(3) {
            ("RoleBinding", format!("b/{group}"), "view", toggle(&mut self.policy.groups_bound_in_b, group))
        } else {
            ("ClusterRoleBinding", format!("/{group}"), "cluster-admin", toggle(&mut self.policy.admin_groups, group))
        };
        if is_added {
            self.sim.put(binding(&name, "Group", group, role));
        } else {
            self.sim.remove(kind, &name);
        }
    }

    pub fn let_time_pass(&mut self) {
        self.now += self.pick(&[1, 30, 50, LIFETIME]);
        self.sim.snapshot.now = after(self.now);
    }

    /// The server dies after a few of a plan's steps.
    pub fn crash(&mut self) {
        let merge = self.sim.merge();
        if merge.plan.intent.is_none() {
            return;
        }
        let mut finished = self.sim.clone();
        finished.carry_out(&merge);
        let (earlier, earlier_ends) = (self.granted.clone(), self.ends.clone());
        self.check_plan(granted_in(&finished));

        let mut steps = merge.steps();
        for _ in 0..self.random.usize(1..3) {
            self.sim.take_step(&merge, &mut steps);
        }
        for (fragment, items) in earlier {
            // What the plan would have taken away may still be there, and is as overdue as it was.
            if self.granted[fragment].is_empty() {
                self.ends.extend(earlier_ends.get(fragment).map(|end| (fragment, *end)));
            }
            self.granted.get_mut(fragment).unwrap().extend(items);
        }
    }

    pub fn toggle_source(&mut self) {
        self.settle();
        if self.has_source && self.one_in(2) {
            self.sim.prune("MergeSource", "default/maproles");
            self.has_source = false;
            self.may_have_orphans = true;
        } else {
            self.sim.put(source("mapRoles"));
            self.has_source = true;
        }
    }

    pub fn lose_record(&mut self) {
        self.settle();
        if self.one_in(3) {
            self.sim.lose_records();
            self.has_lost_the_record = true;
            self.may_have_orphans = true;
            // Only the record knows the last good expiry.
            self.ends.clear();
        }
    }

    pub fn settle(&mut self) {
        for _ in 0..10 {
            let merge = self.sim.plan().remove(0);
            let before = self.sim.roles().to_owned();
            self.sim.carry_out(&merge);
            if self.policy.is_suspended {
                assert_eq!(self.sim.roles(), before, "a write while suspended");
            } else {
                self.check_plan(granted_in(&self.sim));
            }
            if merge.plan.is_empty() {
                return;
            }
        }
        panic!("the plans never end");
    }
}
