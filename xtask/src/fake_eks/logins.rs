//! Who can log in, and with which groups. Tests assert this, and not the calls that led to it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde_json::Value;

use super::state::{ADMIN_POLICY, State};

/// By principal, without a role's path. The admin policy stands as the group `system:masters`.
pub type Logins = BTreeMap<String, BTreeSet<String>>;

impl State {
    /// `aws_auth` is the `data` of that ConfigMap.
    pub fn logins(&self, aws_auth: &Value) -> Logins {
        let mut logins = Logins::new();
        if self.mode != Some("API") {
            for (arn, groups) in mappings(aws_auth) {
                // aws-auth matches by name, and never matches a role with its path.
                if without_path(&arn) == arn && self.created(&arn).is_some() {
                    logins.insert(arn, groups);
                }
            }
        }
        for (arn, entry) in &self.entries {
            // An entry matches by the hidden ID of the role that existed when it was made.
            if self.created(arn).is_some_and(|created| created <= entry.created) {
                let mut groups = BTreeSet::from_iter(entry.groups.iter().cloned());
                if entry.policies.get(ADMIN_POLICY).is_some_and(|scope| scope == "cluster") {
                    groups.insert("system:masters".into());
                }
                logins.insert(without_path(arn), groups);
            }
        }
        logins
    }

    /// `None` if there is no such role or user. Those of other accounts all exist.
    fn created(&self, principal: &str) -> Option<SystemTime> {
        let resource = principal.strip_prefix("arn:aws:iam::")?;
        let Some(resource) = resource.strip_prefix(self.account) else { return Some(SystemTime::UNIX_EPOCH) };
        let kind = resource.trim_start_matches(':').split('/').next()?;
        self.in_iam(kind, resource.rsplit('/').next()?).map(|(_, created)| created)
    }
}

fn without_path(arn: &str) -> String {
    match arn.split_once(":role/") {
        Some((start, rest)) => format!("{start}:role/{}", rest.rsplit('/').next().unwrap_or_default()),
        None => arn.to_owned(),
    }
}

fn mappings(aws_auth: &Value) -> Vec<(String, BTreeSet<String>)> {
    let mut mappings = Vec::new();
    for (key, field) in [("mapUsers", "userarn"), ("mapRoles", "rolearn")] {
        // A key that cannot be parsed maps nobody.
        let items: Vec<Value> = serde_yaml::from_str(aws_auth[key].as_str().unwrap_or("[]")).unwrap_or_default();
        for item in items {
            let groups = item["groups"].as_array().into_iter().flatten().filter_map(Value::as_str);
            mappings.push((item[field].as_str().unwrap_or_default().to_owned(), groups.map(str::to_owned).collect()));
        }
    }
    mappings
}
