//! Runs costly work off the I/O threads. Each namespace has a narrow lane of its own, so a team
//! that sends costly requests waits behind itself and not in front of others.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

const PER_NAMESPACE: usize = 2;
const IN_ALL: usize = 8;

pub struct Lanes {
    all: Arc<Semaphore>,
    by_namespace: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Default for Lanes {
    fn default() -> Self {
        Self { all: Arc::new(Semaphore::new(IN_ALL)), by_namespace: Mutex::default() }
    }
}

impl Lanes {
    /// `None` if the work panicked.
    pub async fn run<T: Send + 'static>(
        &self,
        namespace: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let permits = (self.lane(namespace).acquire_owned().await.ok()?, self.all.clone().acquire_owned().await.ok()?);
        // The permits go with the work, which runs on even if the caller has hung up.
        let work = move || {
            let _permits = permits;
            work()
        };
        tokio::task::spawn_blocking(work).await.ok()
    }

    fn lane(&self, namespace: &str) -> Arc<Semaphore> {
        let mut lanes = self.by_namespace.lock();
        lanes.retain(|_, lane| lane.strong_count() > 0);
        lanes.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lane = Arc::new(Semaphore::new(PER_NAMESPACE));
            lanes.insert(namespace.to_owned(), Arc::downgrade(&lane));
            lane
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_namespace_with_stuck_work_holds_up_no_other() {
        let (lanes, gate) = (Lanes::default(), Arc::new(std::sync::RwLock::new(())));
        let closed = gate.write().unwrap();
        let stuck = (0..IN_ALL * 2).map(|_| {
            let gate = gate.clone();
            lanes.run("costly", move || drop(gate.read()))
        });
        let other = async {
            let answer = lanes.run("other", || "answered").await;
            drop(closed);
            answer
        };
        let (stuck, other) = tokio::join!(futures::future::join_all(stuck), other);
        assert_eq!((stuck.into_iter().flatten().count(), other), (IN_ALL * 2, Some("answered")));
    }
}
