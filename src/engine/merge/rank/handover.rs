//! Keeps a mapping in aws-auth until what is to take its place is known to work.

use std::collections::HashSet;
use std::sync::Arc;

use super::entries::{Resolution, can_spare};
use super::entry_key::EntryKeys;
use crate::access::Grant;
use crate::engine::effective::{Access, AccessTable, Doubt, Successor, only_unchecked_admins};
use crate::engine::merge::inputs::Inputs;
use crate::finding::{Code, Finding, quote};
use crate::format::Entry;

#[derive(Default)]
pub struct Handover {
    /// The principals that will leave aws-auth once their access entries are confirmed.
    pub moving: Vec<Arc<str>>,
    /// The admins who are to go, and who stay until another is known to work.
    pub leaving_admins: Vec<Arc<Entry>>,
    /// The ARNs about which EKS and IAM have to be asked first.
    pub to_check: Vec<String>,
    /// Why mappings stay in aws-auth for good, although they have access entries.
    pub warnings: Vec<Finding>,
    /// To be said when the write is made, because it leaves only admins who could not be checked.
    pub caution: Option<Finding>,
}

impl Handover {
    /// Under `accessEntries: Only`, takes out of aws-auth what access entries hold.
    ///
    /// A mapping leaves the text only once its access entry is seen to work, and one that is not there never enters it.
    pub(super) fn move_out(&mut self, inputs: &Inputs<'_>, keys: &mut EntryKeys, resolution: &mut Resolution) {
        let now = AccessTable::new(&resolution.before, inputs.eks_facts());
        for key in keys.values_mut() {
            for entry in std::mem::take(&mut key.desired) {
                let claims = resolution.claims_by_identity.get(&entry.identity);
                let moves = match claims.filter(|claims| claims.can_express(&entry)) {
                    Some(claims) => !claims.access_entry.is_in_text || self.is_confirmed(inputs, now, &entry),
                    None => false,
                };
                if moves { key.moved.push(entry) } else { key.desired.push(entry) }
            }
        }
        resolution.update(keys);
    }

    /// Whether a principal can do without its mapping in aws-auth. If not, notes what that waits for.
    fn is_confirmed(&mut self, inputs: &Inputs<'_>, now: AccessTable<'_>, entry: &Entry) -> bool {
        let (Some(access), Some(grant)) = (now.get(&entry.identity), &entry.grant) else { return false };
        if !access.access_entry().is_some_and(|held| held.gives(grant)) {
            return false;
        }
        let is_vital = !now.eks.is_api_only && (grant.is_for_admins() || inputs.policy().protects(entry));
        match access.doubt {
            None if !is_vital || access.is_fresh() => return true,
            // Many servers never reach IAM. Anybody but an admin who is cut off can be let in again.
            Some(Doubt::IamFailed | Doubt::OtherAccount) if !is_vital => return true,
            Some(Doubt::IamFailed | Doubt::OtherAccount) => {
                self.warnings.push(unconfirmed(&access).at(&inputs.record.target.place()));
                return false;
            }
            None => self.to_check.push(access.arn().to_owned()),
            Some(_) => {}
        }
        self.moving.push(entry.identity.clone());
        false
    }

    /// Keeps the admins that the write would end, unless another is known to stay. `planned` is where the merge is
    /// heading.
    pub(super) fn keep_admins(
        &mut self,
        inputs: &Inputs<'_>,
        keys: &mut EntryKeys,
        resolution: &mut Resolution,
        planned: AccessTable<'_>,
    ) {
        let policy = inputs.policy();
        let after = AccessTable::new(&resolution.after, planned.eks);
        let moved: HashSet<_> = keys.values().flat_map(|key| &key.moved).map(|entry| entry.fingerprint).collect();
        let mut ended = Vec::new();
        for entry in resolution.before.matching(Grant::is_for_admins) {
            let stays = resolution.after.grant(&entry.identity).is_some_and(Grant::is_for_admins);
            let may_go = stays || moved.contains(&entry.fingerprint) || !may_be_a_way_in(after, entry);
            if !may_go && can_spare(keys, policy, entry) {
                ended.push(entry.clone());
            }
        }
        if ended.is_empty() {
            return;
        }

        match Successor::find(planned, &[after], policy, |_| true) {
            Successor::Stays(admin) => {
                self.caution = only_unchecked_admins(&[admin]);
                return;
            }
            Successor::NeedsCheck(admin) => self.to_check.push(admin.arn().to_owned()),
            Successor::Awaited | Successor::Nobody => {}
        }
        for entry in &ended {
            keys.values_mut().for_each(|key| key.keep(entry));
        }
        self.leaving_admins = ended;
        resolution.update(keys);
    }
}

/// Whether an admin may depend on its mapping in aws-auth. That is so even beside an access entry for an admin,
/// which may have outlived its role unnoticed.
fn may_be_a_way_in(table: AccessTable<'_>, entry: &Entry) -> bool {
    if table.eks.is_api_only {
        return false;
    }
    let Some(principal) = table.eks.principal(&entry.identity) else { return true };
    let is_overridden = principal.working().is_some_and(|held| !held.is_ours && !held.is_admin());
    !principal.is_gone() && !is_overridden
}

fn unconfirmed(access: &Access<'_>) -> Finding {
    let message = format!(
        "{} stays in aws-auth, because its access entry is not known to work: {}; delete that entry, and the one that is made in its place needs no check",
        quote(access.arn()),
        access.why_unchecked().unwrap_or_default()
    );
    Finding::warning(Code::Unchecked, message)
}
