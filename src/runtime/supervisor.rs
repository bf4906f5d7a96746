//! One task for each of a changing set of keys.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tokio::sync::watch;
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};

use super::threads::rest_after;

pub struct Tasks<K> {
    running: BTreeMap<K, AbortHandle>,
    set: JoinSet<K>,
}

impl<K: Ord + Clone + Send + 'static> Tasks<K> {
    /// Keeps a task running for each key that `wanted` gives, and looks again whenever `changed`
    /// fires. Returns only if a task panics.
    pub async fn supervise<F>(
        mut changed: watch::Receiver<()>,
        wanted: impl Fn() -> BTreeSet<K>,
        start: impl Fn(K) -> F,
    ) -> anyhow::Result<()>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut tasks = Self { running: BTreeMap::new(), set: JoinSet::new() };
        loop {
            let started = Instant::now();
            let wanted = wanted();
            tasks.running.iter().filter(|(key, _)| !wanted.contains(key)).for_each(|(_, task)| task.abort());
            for key in wanted {
                tasks.running.entry(key.clone()).or_insert_with(|| {
                    let task = start(key.clone());
                    tasks.set.spawn(async move {
                        task.await;
                        key
                    })
                });
            }
            rest_after(started.elapsed()).await;
            tokio::select! {
                result = changed.changed() => result?,
                Some(ended) = tasks.set.join_next_with_id() => tasks.forget(ended)?,
            }
            while let Some(ended) = tasks.set.try_join_next_with_id() {
                tasks.forget(ended)?;
            }
        }
    }

    /// A key is started again only after its last task has ended and cleaned up.
    fn forget(&mut self, ended: Result<(Id, K), JoinError>) -> Result<(), JoinError> {
        match ended {
            Ok((_, key)) => drop(self.running.remove(&key)),
            Err(error) if error.is_cancelled() => self.running.retain(|_, task| task.id() != error.id()),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
