//! Opens data keys with AWS KMS, through the SDK's credential chain. The engine has already
//! checked that the fragment's namespace may use the key and the role.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_kms::Client;
use aws_sdk_kms::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_kms::primitives::Blob;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::calls::CountCalls;
use crate::engine::Snapshot;
use crate::sops::{Key, KmsKey, MOST_KEYS};

/// Well inside the webhook's ten seconds, so that the user gets a warning and not a timeout.
const DEADLINE: Duration = Duration::from_secs(4);
const KEY_LIFETIME: Duration = Duration::from_secs(600);
const FAILURE_LIFETIME: Duration = Duration::from_secs(2);
const MOST_CACHED: usize = 1024;
const MOST_CLIENTS: usize = 64;
/// All the keys that one file can name, so that none waits behind others that do not answer.
const AT_ONCE: usize = MOST_KEYS;

/// A region, and the role to assume there.
type Caller = (String, Option<String>);
/// What KMS said, and until when that holds.
type Cached = (Result<Key, String>, Instant);

#[derive(Default)]
pub struct Kms {
    /// Each keeps its own credentials fresh.
    clients: Mutex<HashMap<Caller, Arc<OnceCell<Client>>>>,
    answers: Mutex<HashMap<KmsKey, Cached>>,
}

impl Kms {
    /// `snapshot` with an answer, good or bad, for each of `kms_requests`. They share one deadline.
    pub async fn answered(&self, snapshot: &Snapshot, kms_requests: Vec<KmsKey>) -> Snapshot {
        let deadline = Instant::now() + DEADLINE;
        let answers = stream::iter(kms_requests)
            .map(|key| async move { (key.clone(), self.answer(key, deadline).await) })
            .buffer_unordered(AT_ONCE)
            .collect::<Vec<_>>()
            .await;
        let mut snapshot = snapshot.clone();
        snapshot.kms_answers = Arc::new(answers.into_iter().collect());
        snapshot
    }

    /// Wipes keys once they have expired, even if nobody asks for any.
    pub async fn expire_keys(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            tokio::time::sleep(KEY_LIFETIME / 10).await;
            self.answers.lock().retain(|_, (_, until)| Instant::now() < *until);
        }
    }

    async fn answer(&self, key: KmsKey, deadline: Instant) -> Result<Key, String> {
        if let Some((answer, _)) = self.answers.lock().get(&key).filter(|(_, until)| Instant::now() < *until) {
            return answer.clone();
        }
        let answer = tokio::time::timeout_at(deadline, self.decrypt(&key))
            .await
            .unwrap_or_else(|_| Err("no answer in time".into()));
        let mut answers = self.answers.lock();
        if answers.len() >= MOST_CACHED {
            answers.clear();
        }
        answers.insert(
            key,
            (answer.clone(), Instant::now() + if answer.is_ok() { KEY_LIFETIME } else { FAILURE_LIFETIME }),
        );
        answer
    }

    async fn decrypt(&self, key: &KmsKey) -> Result<Key, String> {
        let region = key
            .arn
            .split(':')
            .nth(3)
            .filter(|region| crate::k8s::is_namespace(region))
            .ok_or("the key's ARN names no region")?;
        let ciphertext = BASE64_STANDARD.decode(&key.ciphertext).map_err(|_| "its enc is not base64")?;
        let context = (!key.context.is_empty()).then(|| key.context.clone().into_iter().collect());
        // KMS finds the key from the ciphertext alone. Naming it is what makes the allow-list hold.
        let request = self
            .client(region, &key.role)
            .await
            .decrypt()
            .key_id(&key.arn)
            .ciphertext_blob(Blob::new(ciphertext))
            .set_encryption_context(context);
        let output = request.send().await.map_err(|error| match &error {
            SdkError::ServiceError(_) => error.code().unwrap_or("an unknown error").to_owned(),
            _ => {
                tracing::warn!(key = key.arn, error = format!("{:#}", anyhow::Error::new(error)), "cannot call KMS");
                "it cannot be reached, or the server has no credentials for it".to_owned()
            }
        })?;
        let is_alias = key.arn.contains(":alias/");
        if !is_alias && output.key_id.as_deref() != Some(&key.arn) {
            return Err("the data key was encrypted with another KMS key".into());
        }
        output
            .plaintext
            .map(|plaintext| Key::new(plaintext.into_inner()))
            .ok_or_else(|| "its answer held no key".into())
    }

    async fn client(&self, region: &str, role: &Option<String>) -> Client {
        let cell = {
            let mut clients = self.clients.lock();
            if clients.len() >= MOST_CLIENTS {
                clients.clear();
            }
            clients.entry((region.to_owned(), role.clone())).or_default().clone()
        };
        let build = async || {
            let shared =
                aws_config::defaults(BehaviorVersion::latest()).region(Region::new(region.to_owned())).load().await;
            let mut config = aws_sdk_kms::config::Builder::from(&shared).interceptor(CountCalls("kms"));
            if let Some(role) = role {
                config = config.credentials_provider(
                    AssumeRoleProvider::builder(role).session_name("mergegate").configure(&shared).build().await,
                );
            }
            Client::from_conf(config.build())
        };
        cell.get_or_init(build).await.clone()
    }
}
