//! Reads every access entry and asks IAM about its principal, for a command.

use futures::{StreamExt, TryStreamExt, stream};

use super::eks::{Eks, EksError};
use crate::engine::{EksCluster, EksView, HeldEntry, IamAnswer};

const AT_ONCE: usize = 8;

impl Eks {
    pub async fn survey(&self, cluster: EksCluster) -> Result<EksView, EksError> {
        let arns = self.list(&cluster).await?;
        let all: Vec<_> = stream::iter(&arns).map(|arn| self.survey_one(arn)).buffered(AT_ONCE).try_collect().await?;
        let mut view = EksView::default();
        view.take_list(cluster, &arns, |_| false);
        for (arn, (entry, _)) in arns.iter().zip(&all) {
            view.change(arn, |principal| principal.set(arn, entry.clone()));
        }
        // IAM's answer is compared with a principal's newest entry, so all of those come first.
        for (arn, (_, answer)) in arns.iter().zip(&all).filter(|(_, (entry, _))| entry.is_some()) {
            view.change(arn, |principal| {
                principal.take_iam_answer(answer);
                principal.is_fresh = true;
            });
        }
        Ok(view)
    }

    async fn survey_one(&self, arn: &str) -> Result<(Option<HeldEntry>, IamAnswer), EksError> {
        Ok((self.read(arn).await?, self.ask_iam(arn).await))
    }
}
