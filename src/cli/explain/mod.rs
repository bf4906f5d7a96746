//! `mergegate explain`: who is mapped to what, who says so, and what RBAC makes of it.

mod answer;
mod caller;
mod namespace;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use clap::Args;
use serde_json::json;

use super::mappings::MappingArgs;
use super::{FAILED, TextOrJson, note, print};
use crate::access::{arn, permission_set, template};
use crate::engine::effective::Rights;
use crate::finding::{printable, quote};
use crate::format::Entry;
use crate::k8s::name;
use answer::{Answer, MappingRow};
use caller::Caller;
use namespace::explain_namespace;

#[derive(Args)]
pub struct Explain {
    /// An ARN, a permission set's name, the output of `aws sts get-caller-identity`, or - to read that from standard input. Without it, lists every mapping
    #[arg(value_name = "ARN")]
    caller: Option<String>,
    /// The same as --filename
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// List only who is an admin in effect, and by which bindings
    #[arg(long, conflicts_with_all = ["caller", "namespace"])]
    admins: bool,
    /// List only who gets this group
    #[arg(long, value_name = "NAME", conflicts_with = "caller")]
    group: Option<String>,
    /// List only who can log in with this username, as the API server's audit log gives it
    #[arg(long, value_name = "NAME", conflicts_with = "caller")]
    username: Option<String>,
    /// Show only this namespace's fragments and their status, which needs no rights outside it
    #[arg(long, short)]
    namespace: Option<String>,
    /// The form of the answer
    #[arg(long, short, default_value = "text")]
    output: TextOrJson,
    #[command(flatten)]
    source: MappingArgs,
}

impl Explain {
    pub fn run(self) -> anyhow::Result<u8> {
        let caller = self.caller.as_deref().map(Caller::read).transpose()?;
        let mut answer = match &self.namespace {
            Some(namespace) => {
                ensure!(name::is_namespace(namespace), "{} is not a namespace's name", quote(namespace));
                let has_files = !self.paths.is_empty() || !self.source.filename.is_empty();
                ensure!(!has_files, "--namespace reads the cluster; leave it out to read files");
                explain_namespace(&self.source.cluster.connect()?, namespace, caller.as_ref())?
            }
            None => self.explain_all(caller)?,
        };
        if self.group.is_some() || self.username.is_some() {
            answer.mappings.retain(|row| self.has_the_names(row));
            answer.mapped = !answer.mappings.is_empty();
        }
        match self.output {
            TextOrJson::Json => {
                if self.caller.is_none() && !self.admins {
                    answer.notes.extend(answer.idle_groups());
                }
                print(&format!("{:#}\n", json!(answer)))?;
            }
            TextOrJson::Text => self.print_text(&answer)?,
        }
        Ok(if answer.mapped { 0 } else { FAILED })
    }

    /// A name with a template counts if some session would get the one that is asked for.
    fn has_the_names(&self, row: &MappingRow) -> bool {
        let account = arn::account(&row.principal);
        let could_be =
            |own: &str, asked: &str| own == asked || template::could_be(&template::outline(own, account), asked);
        // Without a username of its own, a caller goes by its ARN.
        let is_user = |asked: &str| {
            let identity = arn::identity(&arn::canonical(asked)).into_owned();
            let is_own_arn = identity == arn::identity(&row.principal) || arn::account(&identity) == row.principal;
            if row.username.is_empty() { is_own_arn } else { could_be(&row.username, asked) }
        };
        self.group.as_deref().is_none_or(|asked| row.groups.iter().any(|own| could_be(own, asked)))
            && self.username.as_deref().is_none_or(is_user)
    }

    fn explain_all(&self, caller: Option<Caller>) -> anyhow::Result<Answer> {
        let mappings = self.source.read(&self.paths)?;
        let caller = caller.map(|caller| caller.resolved(&mappings));
        let caller = caller.as_ref();
        let rights = Rights::new(&mappings.state.snapshot);
        let mut answer = match caller {
            Some(caller) => caller.explain(&mappings, &rights),
            None => {
                let row = |entry: &Arc<Entry>| Some(MappingRow::new(&mappings, &rights, entry, entry.grant.as_ref()?));
                let in_files = mappings.unresolved().iter().filter(|_| mappings.live.is_none());
                let rows = mappings.access().to_entries().entries().chain(in_files).filter_map(row).collect();
                let names = mappings.unresolved().iter().filter_map(|entry| permission_set::of_role(entry.label()));
                let notes = names.map(|name| format!("the role of the permission set {name} is not known")).collect();
                Answer { mapped: true, mappings: rows, notes, ..Answer::default() }
            }
        };
        if self.admins {
            // A list of admins that lacks some is worse than none.
            if let Some(why) = mappings.state.snapshot.rbac_failure() {
                anyhow::bail!(
                    "cannot tell who is an admin without roles and bindings: {why}; ask for the ClusterRole mergegate-auditor"
                );
            }
            for row in
                answer.mappings.iter().filter(|row| row.admin_paths.is_empty() && !row.access_policies.is_empty())
            {
                answer.notes.push(format!("{} has access policies, whose rights are not judged", row.principal));
            }
            answer.mappings.retain(|row| !row.admin_paths.is_empty());
            for row in &answer.mappings {
                answer.notes.extend(caller::not_checked(&mappings, &arn::identity(&row.principal)));
            }
            if !rights.are_known {
                answer.notes.push("the files hold no binding, so only system:masters is seen".into());
            }
        }
        for (identity, message) in mappings.remaining_access() {
            if caller.is_none_or(|caller| caller.identity == identity) {
                answer.notes.push(format!("access remains: {message}"));
                // Without EKS there is no row for it.
                answer.mapped |= answer.mappings.is_empty();
            }
        }
        answer.notes.extend(mappings.doubts());
        if matches!(self.output, TextOrJson::Json) {
            answer.notes.extend(mappings.caveats());
        }
        Ok(answer)
    }

    fn print_text(&self, answer: &Answer) -> anyhow::Result<()> {
        let mut lines = if self.caller.is_some() {
            answer.about_caller()
        } else if self.admins {
            answer.admins()
        } else {
            answer.idle_groups().iter().for_each(|text| note(text));
            answer.table()
        };
        lines.extend(answer.notes.iter().map(|note| format!("note: {note}")));
        print(&lines.iter().map(|line| printable(line) + "\n").collect::<String>())
    }
}
