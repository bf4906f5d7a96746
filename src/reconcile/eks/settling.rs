//! Reads each write back once it has had time to show, and makes refused tasks due again.

use std::time::{Duration, Instant};

use super::recent::{EksWork, LATEST_READ, Refusals};
use crate::aws::Eks;
use crate::runtime::timer;

const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
/// A refusal that is due and that no task takes up for so long is for a mapping that has gone.
const UNCLAIMED: Duration = Duration::from_secs(600);

pub async fn run(work: &EksWork<'_>, eks: Eks) {
    loop {
        review_refusals(work);
        match work.recent.next_to_settle() {
            Some((arn, written)) => read_back(work, &eks, &arn, written).await,
            None => tokio::time::sleep(BETWEEN_LOOKS).await,
        }
    }
}

async fn read_back(work: &EksWork<'_>, eks: &Eks, arn: &str, written: Instant) {
    let read = eks.read(arn).await;
    if work.recent.is_written_since(arn, written) {
        return;
    }
    match read {
        Ok(entry) => {
            let has_had_time = written.elapsed() > timer(LATEST_READ);
            let mut is_believed = true;
            work.change(arn, |principal| is_believed = principal.take_read_back(arn, entry, has_had_time));
            if !is_believed {
                work.recent.read_back_later(arn);
            } else if work.recent.settle(arn) {
                work.change(arn, |principal| principal.is_unsettled = false);
            }
        }
        Err(error) => {
            work.recent.end(arn);
            work.note_failure(arn, &error);
        }
    }
}

fn review_refusals(work: &EksWork<'_>) {
    let now = Instant::now();
    let mut refusals = work.recent.refusals.lock();
    for (arn, Refusals { due, .. }) in refusals.iter().filter(|(_, refusals)| refusals.due <= now) {
        work.change(arn, |principal| match &mut principal.refusal {
            Some(refusal) if due.elapsed() < UNCLAIMED => refusal.is_due = true,
            refusal => *refusal = None,
        });
    }
    refusals.retain(|_, refusals| now.saturating_duration_since(refusals.due) <= UNCLAIMED * 2);
}
