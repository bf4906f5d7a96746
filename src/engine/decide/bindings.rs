//! Checks a tenant's names against RBAC, and holds back the new mappings that it refuses.
//!
//! Anyone can bind another team's group. So a binding never takes a live entry away, and never holds back
//! more of a fragment than the one principal that is being given a new name.

use k8s_openapi::jiff::Timestamp;

use super::content::Decision;
use super::hold::{Context, Hold, Judgement, Neighbours};
use super::input::FragmentInput;
use crate::access::{Given, Tenant};
use crate::engine::model::{Rules, Snapshot};
use crate::finding::{Code, Finding, LISTED, any_error, keep_first, quote};

pub fn judge(
    context: &Context<'_>,
    input: &FragmentInput,
    decision: &Decision,
    neighbours: &impl Neighbours,
) -> Judgement {
    let mut judgement = Judgement::default();
    let (Some(strong), Some(namespace), Some(content)) =
        (&context.strong_bindings, input.origin.tenant(), decision.content())
    else {
        return judgement;
    };
    let tenant = Tenant::new(context.policy(), namespace);
    for (entry, line) in &content.entries {
        let findings = tenant.check_bindings(strong, entry, |name| {
            how_given(&neighbours.ends_of(namespace, &entry.identity, name), decision.expires())
        });
        if any_error(&findings) {
            judgement.holds.push(Hold::Principal(entry.identity.clone()));
        }
        judgement.findings.extend(findings.into_iter().map(|finding| finding.line(*line)));
    }
    keep_first(&mut judgement.findings, LISTED);
    judgement
}

fn how_given(live_ends: &[Option<Timestamp>], end: Option<Timestamp>) -> Given {
    let or_never = |end: Option<Timestamp>| end.unwrap_or(Timestamp::MAX);
    match live_ends.iter().copied().map(or_never).max() {
        None => Given::No,
        Some(latest) if latest < or_never(end) => Given::ForAShorterTime,
        Some(_) => Given::Yes,
    }
}

/// Says so if tenants' names cannot be checked against all roles and bindings.
pub fn unread_bindings(snapshot: &Snapshot, rules: &Rules) -> Option<Finding> {
    if !rules.checks_bindings() {
        return None;
    }
    if let Some(why) = snapshot.rbac_failure() {
        let message = format!(
            "roles or bindings cannot be read, so tenants' names are not checked against all of them; give mergegate the right to list and watch them, or set bindings: Ignore ({why})"
        );
        return Some(Finding::warning(Code::BindingsUnread, message));
    }
    let first = snapshot.rbac.unread().next()?;
    let message = format!(
        "the namespace {} has more RoleBindings than are held for it, so other tenants may join the groups that the rest bind; delete some, and create {} again",
        first.namespace,
        quote(&first.name)
    );
    Some(Finding::warning(Code::BindingsUnread, message))
}
