//! `mergegate doctor`: whether this install works, one line for each check. It only reads, and makes dry runs.

mod access;
mod install;
mod line;
mod webhooks;

use clap::Args;

use super::input::{Input, InputArgs};
use super::live::{ClusterArgs, LiveCluster};
use super::{EngineArgs, FAILED, print};
use crate::cluster::Cluster;
use crate::engine::{ClusterState, Settings};
use crate::k8s::Name;
use line::Line;

#[derive(Args)]
#[command(mut_args = crate::cli::hide_if_for_secrets)]
pub struct Doctor {
    /// The server's name, if it is not the usual one
    #[arg(long, env = "MERGEGATE_NAME", default_value = "mergegate")]
    name: String,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

impl Doctor {
    pub fn run(mut self) -> anyhow::Result<u8> {
        self.cluster.keeps_caveats = true;
        let mut live = self.cluster.connect()?;
        let (state, identity) = read(&mut live, self.engine.settings())?;
        let server = Name::new(&state.snapshot.settings.server_namespace, &self.name);
        let mut lines = live.call(async |cluster| check_cluster(cluster, &state, &server).await);
        lines.extend(identity);
        lines.extend(access::eks(&state));

        let failed = lines.iter().filter(|line| matches!(line, Line::Failed { .. })).count();
        let unchecked = lines.iter().filter(|line| matches!(line, Line::NotChecked { .. })).count();
        let text: String = lines.iter().map(ToString::to_string).collect();
        print(&format!(
            "{text}\n{} passed, {failed} failed, {unchecked} not checked\n",
            lines.len() - failed - unchecked
        ))?;
        Ok(if failed > 0 { FAILED } else { 0 })
    }
}

/// The cluster, and how reading EKS went if that was asked for.
fn read(live: &mut LiveCluster, settings: Settings) -> anyhow::Result<(ClusterState, Option<Line>)> {
    let no_files = Input::read(&[], &InputArgs::default(), "default", &settings)?;
    let what = format!("that {} in EKS is this cluster", live.name);
    let (snapshot, identity) = match live.snapshot(settings.clone(), &no_files) {
        Ok(snapshot) if snapshot.eks.is_none() => (snapshot, None),
        Ok(snapshot) if live.skips_identity_check => (snapshot, Some(Line::not_checked(what, "the check was skipped"))),
        Ok(snapshot) => (snapshot, Some(Line::Passed(format!("{} in EKS is this cluster", live.name)))),
        Err(error) if live.stop_calling_eks() => {
            let cure = "check --eks-cluster, the region, your credentials and the kubeconfig's context";
            (live.snapshot(settings, &no_files)?, Some(Line::failed(format!("{error:#}"), cure)))
        }
        Err(error) => return Err(error),
    };
    Ok((ClusterState::new(snapshot), identity))
}

async fn check_cluster(cluster: &Cluster, state: &ClusterState, server: &Name) -> Vec<Line> {
    // Each waits for its own timeout if the port is blocked.
    let (guard, resources, mutation, fragments, incident) = tokio::join!(
        webhooks::guard(cluster),
        webhooks::resources(cluster, server),
        webhooks::mutation(cluster, server),
        webhooks::fragments(cluster, state),
        access::incident(cluster, state),
    );
    let mut lines = vec![Line::or_not_checked("the CRDs", install::crds(cluster).await), guard, resources];
    lines.extend(fragments);
    lines.push(mutation);
    lines.push(Line::or_not_checked("when the certificate expires", install::certificate(cluster, server).await));
    lines.push(Line::or_not_checked("that a replica leads", install::leader(cluster, server).await));
    lines.push(install::rights(cluster, server).await);
    lines.extend(access::targets(state));
    lines.extend(incident);
    lines
}
