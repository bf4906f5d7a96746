//! Reads an access entry together with the state of its role, or all of them at once.

use futures::{StreamExt, TryStreamExt, stream};

use super::eks::{Eks, EksError, IamRole};
use crate::engine::{EksView, HeldEntry, PrincipalView, RoleFault};

const AT_ONCE: usize = 8;

pub struct Surveyed {
    arn: String,
    entry: Option<HeldEntry>,
    role: IamRole,
}

impl Surveyed {
    pub fn put_in(self, principal: &mut PrincipalView) {
        principal.set(&self.arn, self.entry);
        principal.failure = None;
        let Some(newest) = principal.entries.iter().map(|entry| entry.created).max() else { return };
        match self.role {
            IamRole::Found { created, .. } => principal.role_fault = (created > newest).then_some(RoleFault::Recreated),
            IamRole::Missing => principal.role_fault = Some(RoleFault::Missing),
            IamRole::Unknown => {}
        }
    }
}

impl Eks {
    pub async fn survey(&self, arn: &str) -> Result<Surveyed, EksError> {
        let entry = self.read(arn).await?;
        let role = if entry.is_some() { self.role(arn).await } else { IamRole::Unknown };
        Ok(Surveyed { arn: arn.to_owned(), entry, role })
    }

    /// For a command, which reads once.
    pub async fn survey_all(&self) -> Result<EksView, EksError> {
        let (authentication, arns) = self.list().await?;
        let all: Vec<_> = stream::iter(&arns).map(|arn| self.survey(arn)).buffered(AT_ONCE).try_collect().await?;
        let mut view = EksView::default();
        view.take_list(authentication, &arns, |_| false);
        for (arn, surveyed) in arns.iter().zip(all) {
            view.change(arn, |principal| surveyed.put_in(principal));
        }
        Ok(view)
    }
}
