//! Asks IAM whether a role or a user exists. A server that reaches EKS may never reach IAM, so nothing may depend on
//! an answer.

use std::time::{Duration, Instant};

use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_eks::config::http::HttpResponse;
use aws_sdk_eks::error::SdkError;
use parking_lot::Mutex;

use super::answers::{AwsError, reason, timestamp};
use super::calls::CountCalls;
use crate::access::arn::{self, Arn, Principal};
use crate::access::permission_set;
use crate::engine::IamAnswer;
use crate::runtime::timer;

/// With the SDK's retries.
const LONGEST_CALL: Duration = Duration::from_secs(3);
/// How long IAM is left alone after it has failed to answer. Otherwise each principal would wait for it in turn.
const PAUSE: Duration = Duration::from_secs(30);

const LARGEST_PAGE: i32 = 1000;

pub struct Iam {
    client: aws_sdk_iam::Client,
    /// The last call's failure, and until when no other call is made.
    failure: Mutex<Option<(String, Instant)>>,
}

impl Iam {
    pub fn new(config: &SdkConfig) -> Self {
        let timeouts = TimeoutConfig::builder().operation_timeout(LONGEST_CALL).build();
        let config =
            aws_sdk_iam::config::Builder::from(config).timeout_config(timeouts).interceptor(CountCalls("iam")).build();
        Self { client: aws_sdk_iam::Client::from_conf(config), failure: Mutex::default() }
    }

    /// `cluster` is the cluster's ARN. `turn` is awaited before a call is made.
    pub async fn ask(&self, cluster: &str, principal: &str, turn: impl Future) -> IamAnswer {
        let Ok(asked) = Arn::parse(principal) else { return IamAnswer::Missing };
        // IAM is asked by name alone, and would answer for the namesake in our own partition.
        if !cluster.split(':').nth(1).is_some_and(|partition| partition.eq_ignore_ascii_case(asked.partition)) {
            return IamAnswer::Missing;
        }
        if asked.account != arn::account(cluster) || !matches!(asked.principal, Principal::Role | Principal::User) {
            return IamAnswer::OtherAccount;
        }
        if let Some((why, _)) = self.failure.lock().clone().filter(|(_, until)| Instant::now() < *until) {
            return IamAnswer::Failed(why);
        }

        turn.await;
        let answer = if asked.principal == Principal::Role {
            let role = self.client.get_role().role_name(asked.name).send().await;
            self.judged("iam:GetRole", role.map(|found| found.role.map(|role| (role.arn, role.create_date))))
        } else {
            let user = self.client.get_user().user_name(asked.name).send().await;
            self.judged("iam:GetUser", user.map(|found| found.user.map(|user| (user.arn, user.create_date))))
        };
        match answer {
            // A user with another path is another principal.
            IamAnswer::Found { arn, .. } if arn::identity(&arn) != arn::identity(principal) => IamAnswer::Missing,
            answer => answer,
        }
    }

    /// The ARN of every role that Identity Center has made in the caller's account. `turn` is awaited before each page.
    pub async fn permission_set_roles<F: Future>(&self, turn: impl Fn() -> F) -> Result<Vec<String>, String> {
        let mut roles = Vec::new();
        let mut marker = None;
        loop {
            turn().await;
            let request = self.client.list_roles().path_prefix(permission_set::PATH).max_items(LARGEST_PAGE);
            let page = request.set_marker(marker).send().await;
            let page = page.map_err(|error| format!("IAM failed on iam:ListRoles: {}", reason(error)))?;
            roles.extend(page.roles.into_iter().map(|role| role.arn));
            marker = page.marker.filter(|_| page.is_truncated);
            if marker.is_none() {
                return Ok(roles);
            }
        }
    }

    fn judged<E: AwsError>(
        &self,
        action: &str,
        answer: Result<Option<(String, aws_sdk_iam::primitives::DateTime)>, SdkError<E, HttpResponse>>,
    ) -> IamAnswer {
        let answer = match answer {
            Ok(Some((arn, created))) => IamAnswer::Found { arn, created: timestamp(&created) },
            Ok(None) => return IamAnswer::Failed(format!("IAM's answer to {action} was empty")),
            Err(error) if error.as_service_error().and_then(|error| error.code()) == Some("NoSuchEntity") => {
                IamAnswer::Missing
            }
            Err(error) => return self.failed(action, error),
        };
        *self.failure.lock() = None;
        answer
    }

    fn failed<E: AwsError>(&self, action: &str, error: SdkError<E, HttpResponse>) -> IamAnswer {
        // A refusal comes at once, and may be for this principal alone.
        let is_refusal = error.raw_response().is_some_and(|response| response.status().as_u16() == 403);
        let until = Instant::now() + if is_refusal { Duration::ZERO } else { timer(PAUSE) };
        let why = format!("IAM failed on {action}: {}", reason(error));
        if self.failure.lock().replace((why.clone(), until)).is_none() {
            tracing::warn!(error = why, "cannot ask IAM; revocations go on without it");
        }
        IamAnswer::Failed(why)
    }
}
