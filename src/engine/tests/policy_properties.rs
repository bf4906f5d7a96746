//! Random teams, bindings and templated entries, against a model that tries every expansion.

use fastrand::Rng;

use super::*;

const NAMESPACES: [&str; 3] = ["a", "b", "c"];

fn word(random: &mut Rng, pieces: &[&str]) -> String {
    (0..random.usize(1..4)).map(|_| *random.choice(pieces).unwrap()).collect()
}

/// Every name that a caller can make of `text` with a session name of up to three letters.
fn expansions(text: &str) -> Vec<String> {
    let mut sessions = vec![String::new()];
    for _ in 0..3 {
        let longer: Vec<_> =
            sessions.iter().flat_map(|start| ["a", "b", "c"].map(|letter| format!("{start}{letter}"))).collect();
        sessions = [vec![String::new()], longer].concat();
    }
    sessions.iter().map(|session| text.replace("{{SessionName}}", session)).collect()
}

fn matches(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == text,
        Some((start, rest)) => {
            text.strip_prefix(start).is_some_and(|left| (0..=left.len()).any(|at| matches(rest, &left[at..])))
        }
    }
}

struct Model {
    random: Rng,
    sim: Sim,
    allowed: Option<Vec<String>>,
    /// Each team's namespaces and groups.
    teams: Vec<(Vec<&'static str>, Vec<String>)>,
    /// Each binding's namespace, group and role.
    bindings: Vec<(&'static str, String, &'static str)>,
}

impl Model {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let allowed = random.bool().then(|| vec!["{namespace}*".to_owned(), word(&mut random, &["a", "b", "*", ":"])]);
        let mut teams = Vec::new();
        for _ in 0..random.usize(..3) {
            let namespaces = NAMESPACES.into_iter().filter(|_| random.bool()).collect();
            teams.push((namespaces, vec![word(&mut random, &["a", "b", "c", "*", ":"])]));
        }
        let spec =
            |(n, (namespaces, groups))| json!({"name": format!("t{n}"), "namespaces": namespaces, "groups": groups});
        let specs: Vec<_> = teams.iter().cloned().enumerate().map(spec).collect();
        let mode = *random.choice(&["Enforce", "Revoke"]).unwrap();
        let sim =
            Sim::new(json!({"policy": {"bindings": "Deny", "mode": mode, "allowedGroups": allowed, "teams": specs}}));
        Self { random, sim, allowed, teams, bindings: Vec::new() }
    }

    fn bind(&mut self, namespaces: &[&'static str]) {
        let namespace = *self.random.choice(namespaces).unwrap();
        let group = word(&mut self.random, &["a", "b", "c", ":"]);
        let role = *self.random.choice(&["view", "cluster-admin"]).unwrap();
        self.sim.slip(binding(&format!("{namespace}/n{}", self.bindings.len()), "Group", &group, role));
        self.bindings.push((namespace, group, role));
    }

    fn group(&mut self) -> String {
        word(&mut self.random, &["a", "b", "c", ":", "{{SessionName}}"])
    }

    /// The contract, for one name without templates.
    fn forbids(&self, namespace: &str, name: &str) -> bool {
        let (own_teams, other_teams): (Vec<_>, Vec<_>) =
            self.teams.iter().partition(|team| team.0.contains(&namespace));
        let lists = |teams: &[&(_, Vec<String>)]| teams.iter().flat_map(|team| &team.1).any(|own| matches(own, name));
        if lists(&other_teams) && !lists(&own_teams) {
            return true;
        }
        if self.allowed.iter().flatten().chain(own_teams.iter().flat_map(|team| &team.1)).any(|listed| listed == name) {
            return false;
        }
        let is_own = lists(&own_teams) || (self.allowed.is_some() && name.starts_with(namespace));
        let is_at_home = |place: &str| place == namespace || own_teams.iter().any(|team| team.0.contains(&place));
        let mut bound = self.bindings.iter().filter(|(_, group, _)| group == name);
        if is_own {
            return bound.any(|(place, _, role)| *role == "cluster-admin" && ["", "kube-system"].contains(place));
        }
        bound.any(|(place, ..)| !is_at_home(place))
    }
}

#[test]
fn no_admitted_entry_can_expand_to_a_reserved_or_wrongly_bound_name() {
    let mut counts = [0; 2];
    for seed in 0..300 {
        let mut model = Model::new(seed);
        (0..8).for_each(|_| model.bind(&["", "kube-system", "a", "b", "c"]));
        for _ in 0..12 {
            let namespace = *model.random.choice(&NAMESPACES).unwrap();
            let group = model.group();
            let verdict = model.sim.admit(fragment(&format!("{namespace}/x"), &entry("app", "u", &group)));
            let is_forbidden = expansions(&group).iter().any(|name| model.forbids(namespace, name));
            assert!(!(is_forbidden && verdict.allowed()), "run {seed}: {namespace} got {group}");
            let is_objected = codes(&verdict.findings, true)
                .iter()
                .any(|code| matches!(code, Code::TeamName | Code::AdminName | Code::BoundName));
            assert!(is_forbidden || !is_objected || group.contains('{'), "run {seed}: {namespace} was refused {group}");
            counts[usize::from(verdict.allowed())] += 1;
        }
    }
    assert!(counts.iter().all(|count| *count > 500), "{counts:?}");
}

#[test]
fn no_tenants_binding_or_fragment_revokes_anothers_entry() {
    let mut kept = 0;
    for seed in 0..150 {
        let mut model = Model::new(seed);
        let ours = entry("app", "a-app", &model.group());
        model.sim.slip(fragment("a/x", &ours));
        let live = model.sim.roles().to_owned();
        for _ in 0..10 {
            model.bind(&["b", "c"]);
            let name = format!("{}/x", model.random.choice(&["b", "c"]).unwrap());
            let theirs = entry(model.random.choice(&["app", "other"]).unwrap(), "u", &model.group());
            model.sim.slip(expiring(fragment(&name, &theirs), model.random.i64(-5..5)));
            if live.contains("a-app") {
                assert!(model.sim.roles().contains(&live), "run {seed}: {live} is not in {}", model.sim.roles());
                kept += 1;
            }
        }
    }
    assert!(kept > 500, "{kept}");
}
