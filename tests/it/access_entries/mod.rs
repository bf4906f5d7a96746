//! Access entries on the real API server, with a stand-in for EKS.

mod commands;
mod lock_outs;
mod permission_sets;
mod remaining;
mod writing;

use serde_json::json;
use xtask::fake_eks::{FakeEks, Fault, Logins};

use crate::harness::*;

const MASTERS: &str = "system:masters";
const APP: &str = "role/app: app [a]\n";

pub struct Both {
    pub cluster: Cluster,
    pub eks: FakeEks,
}

impl Both {
    fn beside(cluster: Cluster) -> Self {
        Self { eks: FakeEks::start(&cluster.plane).unwrap(), cluster }
    }

    pub fn new(mode: &str) -> Self {
        let mut both = Self::beside(Cluster::installed("deploy"));
        both.start();
        both.cluster.merge_aws_auth(json!({"accessEntries": mode}));
        both
    }

    pub fn with_app(mode: &str) -> Self {
        let both = Self::new(mode);
        both.cluster.apply(&fragment("a/x", &role("app", "a"))).ok();
        both.wait_for(APP);
        both
    }

    /// With the one admin `admin`, from the fragment `kube-system/x`.
    fn with_admin(mode: &str) -> Self {
        let both = Self::new(mode);
        both.cluster.apply(&fragment("kube-system/x", &role("admin", MASTERS))).ok();
        eventually(|| both.cluster.status("kube-system/x"), "Merged");
        both.wait_until_synced("True");
        both
    }

    fn set_spec(&self, spec: serde_json::Value) -> Ran {
        self.cluster.apply(&target(spec)).ok()
    }

    fn logins(&self) -> Logins {
        let aws_auth = self.cluster.api.get(AWS_AUTH);
        self.eks.state().logins(&aws_auth["data"])
    }

    /// The names of the roles and users that can log in as admins.
    fn admins(&self) -> Vec<String> {
        let admins = self.logins().into_iter().filter(|(_, groups)| groups.contains(MASTERS));
        admins.map(|(arn, _)| arn.rsplit('/').next().unwrap().to_owned()).collect()
    }

    fn status(&self, field: &str) -> String {
        self.cluster.api.get(MAIN)["status"][field].to_string()
    }

    /// A server that is running is killed first, without a chance to finish anything.
    fn start(&mut self) {
        self.cluster.start_with(|command| {
            with_short_timers(command);
            self.eks.configure(command.arg("--eks-refresh=1s"));
        });
    }

    #[track_caller]
    fn wait_for(&self, entries: &str) {
        eventually(|| self.eks.state().summary(), entries);
    }

    #[track_caller]
    fn wait_until_synced(&self, says: &str) {
        eventually_holds(|| self.cluster.condition(MAIN, "Synced"), says);
    }

    fn fail(&self, operation: &'static str, fault: Fault, times: usize) {
        self.eks.state().faults.push((operation, fault, times));
    }

    fn count(&self, operation: &str) -> usize {
        self.eks.state().calls.iter().filter(|call| call.operation == operation).count()
    }

    pub fn run(&self, arguments: &str, input: &str) -> Ran {
        let mut command = mergegate_command(&arguments.split(' ').collect::<Vec<_>>());
        self.eks.configure(command.env("KUBECONFIG", self.cluster.plane.kubeconfig()));
        Ran::of(command, input)
    }
}
