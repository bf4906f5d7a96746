//! Reads a request's body within limits on its size, its time and the memory of all together.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const LARGEST: usize = 16 << 20;
const DEADLINE: Duration = Duration::from_secs(10);
/// A body up to this size never waits for memory, so large ones cannot crowd out ordinary reviews.
pub const SMALL: usize = 32 << 10;
const ALL_TOGETHER: usize = 64 << 20;

pub type Refusal = (StatusCode, &'static str);

pub struct Bodies(Arc<Semaphore>);

impl Default for Bodies {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(ALL_TOGETHER)))
    }
}

impl Bodies {
    /// The permits stand for the memory, and are to be held until the request is answered.
    pub async fn read(&self, mut body: Body) -> Result<(Bytes, Vec<OwnedSemaphorePermit>), Refusal> {
        const TOO_LARGE: Refusal = (StatusCode::PAYLOAD_TOO_LARGE, "the review is larger than 16 MiB\n");
        if body.size_hint().lower() > LARGEST as u64 {
            return Err(TOO_LARGE);
        }
        let reading = async {
            let (mut whole, mut permits) = (Vec::new(), Vec::new());
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|_| (StatusCode::BAD_REQUEST, "the request's body broke off\n"))?;
                let Ok(chunk) = frame.into_data() else { continue };
                let length = whole.len() + chunk.len();
                if length <= SMALL && whole.is_empty() && body.is_end_stream() {
                    return Ok((chunk, permits));
                } else if length > LARGEST {
                    return Err(TOO_LARGE);
                } else if length > SMALL * (permits.len() + 1) {
                    for _ in permits.len() + 1..length.div_ceil(SMALL) {
                        permits.push(
                            self.0
                                .clone()
                                .try_acquire_many_owned(SMALL as u32)
                                .map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, "too many large reviews at once\n"))?,
                        );
                    }
                }
                whole.extend_from_slice(&chunk);
            }
            Ok((whole.into(), permits))
        };
        tokio::time::timeout(DEADLINE, reading)
            .await
            .unwrap_or(Err((StatusCode::REQUEST_TIMEOUT, "the request's body came too slowly\n")))
    }
}
