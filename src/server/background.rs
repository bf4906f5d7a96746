//! The tasks that must never end. If one does, the process exits, so that Kubernetes starts a whole one.

use anyhow::anyhow;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::cluster::{self, Cluster, Observed};
use crate::k8s::{Endpoint, Name};
use crate::webhook::registration::Watched;

#[derive(Default)]
pub struct Background(JoinSet<anyhow::Error>);

impl Background {
    pub fn start(&mut self, what: &'static str, task: impl Future<Output = anyhow::Result<()>> + Send + 'static) {
        self.0.spawn(async move {
            task.await.err().unwrap_or_else(|| anyhow!("it ended")).context(format!("{what} stopped"))
        });
    }

    pub fn watch(&mut self, cluster: &Cluster, endpoint: &'static Endpoint, name: Name) -> Watched {
        let (sender, receiver) = watch::channel(Observed::NotYet);
        self.start("a watch", cluster::follow_object(cluster.clone(), endpoint, name, sender));
        receiver
    }

    pub async fn death(&mut self) -> anyhow::Error {
        self.0.join_next().await.map_or_else(|| anyhow!("nothing is running"), |ended| ended.unwrap_or_else(Into::into))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_or_panics_is_a_death() {
        let mut background = Background::default();
        background.start("lasting", std::future::pending());
        background.start("watching", async { Ok(()) });
        assert_eq!(format!("{:#}", background.death().await), "watching stopped: it ended");
        let (_changes, changed) = watch::channel(());
        background
            .start("planning", crate::runtime::Tasks::supervise(changed, || [1].into(), |_| async { panic!("a bug") }));
        assert!(format!("{:#}", background.death().await).contains("a bug"));
    }
}
