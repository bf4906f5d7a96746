//! Each namespace has a narrow lane of its own for costly work, so a team that makes a lot of it waits
//! behind itself and not in front of others.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::threads::{Turn, in_turn, try_off_thread};

pub struct Lanes {
    per_namespace: usize,
    all: Arc<Semaphore>,
    by_namespace: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Lanes {
    pub fn new(per_namespace: usize, in_all: usize) -> Self {
        Self { per_namespace, all: Arc::new(Semaphore::new(in_all)), by_namespace: Mutex::default() }
    }

    pub async fn turn(&self, namespace: &str) -> Turn {
        // Acquiring fails only once a semaphore is closed, and none ever is.
        let own = self.lane(namespace).acquire_owned().await.ok();
        Turn::new([own, self.all.clone().acquire_owned().await.ok()])
    }

    /// How many have a turn in this namespace's lane, or wait for one.
    pub fn length(&self, namespace: &str) -> usize {
        self.by_namespace.lock().get(namespace).map_or(0, Weak::strong_count)
    }

    /// Runs `work` off the I/O threads. `None` if it panicked.
    pub async fn run<T: Send + 'static>(
        &self,
        namespace: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let turn = self.turn(namespace).await;
        in_turn(Some(turn), try_off_thread(work)).await.ok()
    }

    fn lane(&self, namespace: &str) -> Arc<Semaphore> {
        let mut lanes = self.by_namespace.lock();
        if let Some(lane) = lanes.get(namespace).and_then(Weak::upgrade) {
            return lane;
        }
        lanes.retain(|_, lane| lane.strong_count() > 0);
        let lane = Arc::new(Semaphore::new(self.per_namespace));
        lanes.insert(namespace.to_owned(), Arc::downgrade(&lane));
        lane
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_keeps_its_turn_when_its_task_is_aborted() {
        let lanes = Lanes::new(1, 4);
        let turn = lanes.turn("costly").await;
        let (started, has_started) = tokio::sync::oneshot::channel();
        let (finish, may_finish) = std::sync::mpsc::channel::<()>();
        let work = move || {
            started.send(()).unwrap();
            may_finish.recv().unwrap();
        };
        let task = tokio::spawn(in_turn(Some(turn), try_off_thread(work)));
        has_started.await.unwrap();
        task.abort();
        assert!(task.await.unwrap_err().is_cancelled());
        assert_eq!(lanes.length("costly"), 1);
        finish.send(()).unwrap();
        lanes.turn("costly").await;
    }

    #[tokio::test]
    async fn a_namespace_with_stuck_work_holds_up_no_other() {
        let lanes = Lanes::new(1, 4);
        let gate = Arc::new(std::sync::RwLock::new(()));
        let closed = gate.write().unwrap();
        let stuck = (0..16).map(|_| {
            let gate = gate.clone();
            lanes.run("costly", move || drop(gate.read()))
        });
        let other = async {
            let answer = lanes.run("other", || "answered").await;
            drop(closed);
            answer
        };
        let (stuck, other) = tokio::join!(futures::future::join_all(stuck), other);
        assert_eq!((stuck.into_iter().flatten().count(), other), (16, Some("answered")));
    }
}
