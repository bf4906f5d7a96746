//! Who is left as an admin when a step takes that away from somebody.

use super::access::{Access, Doubt, Source};
use super::table::AccessTable;
use crate::access::Policy;
use crate::finding::{Code, Finding, quote};

#[derive(Clone, Copy)]
pub enum Successor<'a> {
    /// This one is an admin throughout, and was checked as far as that is possible. The step may go ahead.
    Stays(Access<'a>),
    /// The same, by old knowledge. The step waits until EKS and IAM have been asked again.
    NeedsCheck(Access<'a>),
    /// Somebody is to become one, or may turn out to be once EKS is read. The step waits.
    Awaited,
    Nobody,
}

impl<'a> Successor<'a> {
    /// `planned` is where the merge is heading, and `meanwhile` are the states that the step could meet or leave.
    /// Only those who pass `counts` are relied on.
    pub fn find(
        planned: AccessTable<'a>,
        meanwhile: &[AccessTable<'a>],
        policy: &Policy,
        counts: impl Fn(&Access<'a>) -> bool,
    ) -> Self {
        let admins = planned.admins(policy);
        let mut candidates = Vec::new();
        for admin in &admins {
            let is_admin_throughout = meanwhile.iter().all(|table| table.is_admin(admin.identity));
            let now = meanwhile.last().and_then(|table| table.get(admin.identity));
            candidates.extend(now.filter(|now| is_admin_throughout && counts(now) && !is_moving(planned, now, admin)));
        }
        let Some(best) = candidates.into_iter().min_by_key(|admin| (admin.doubt, !admin.is_fresh())) else {
            return if admins.is_empty() && !planned.eks.is_incomplete() { Self::Nobody } else { Self::Awaited };
        };
        match planned.eks.view {
            Some(view) if view.failure.is_none() && !view.is_listed => Self::Awaited,
            Some(view) if view.failure.is_none() && !best.is_fresh() => Self::NeedsCheck(best),
            _ => Self::Stays(best),
        }
    }
}

/// Whether an admin's access entry is being made or changed. A new entry has no rights until a second call.
fn is_moving(planned: AccessTable<'_>, now: &Access<'_>, then: &Access<'_>) -> bool {
    if now.doubt == Some(Doubt::JustWritten) {
        return true;
    }
    let takes_calls = planned.eks.view.is_some_and(|view| view.failure.is_none() && !view.is_config_map_only());
    let is_refused = now.principal.is_some_and(|principal| principal.refusal.is_some());
    matches!((now.source, then.source), (Source::AwsAuth(_), Source::Planned(_))) && takes_calls && !is_refused
}

/// The warning for a revocation that leaves these admins, if none of them could be checked.
pub fn only_unchecked_admins(left: &[Access<'_>]) -> Option<Finding> {
    if left.iter().any(|admin| admin.why_unchecked().is_none()) {
        return None;
    }
    let first = left.first()?;
    let message = format!(
        "no admin who is left could be checked, so make sure that one can log in, such as {}: {}",
        quote(first.arn()),
        first.why_unchecked()?
    );
    Some(Finding::warning(Code::Unchecked, message))
}
