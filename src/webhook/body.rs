//! Reads a request's body within limits on its size and its time.

use std::sync::LazyLock;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use regex::bytes::Regex;
use tokio::time::{Instant, timeout_at};

const LARGEST: usize = 16 << 20;
const DEADLINE: Duration = Duration::from_secs(10);
/// A body up to this size never waits for memory, so large ones cannot crowd out ordinary reviews.
const SMALL: usize = 32 << 10;

pub type Refusal = (StatusCode, &'static str);

const TOO_LARGE: Refusal = (StatusCode::PAYLOAD_TOO_LARGE, "the review is larger than 16 MiB\n");
const TOO_SLOW: Refusal = (StatusCode::REQUEST_TIMEOUT, "the request's body came too slowly\n");

pub enum Start {
    Small(Bytes),
    Large(Large),
}

/// A body of which only the beginning has been read. The rest waits in the network until there is memory for it.
pub struct Large {
    read: Vec<u8>,
    rest: Body,
}

pub async fn start(mut body: Body) -> Result<Start, Refusal> {
    if body.size_hint().lower() > LARGEST as u64 {
        return Err(TOO_LARGE);
    }
    let deadline = Instant::now() + DEADLINE;
    let mut read = Vec::new();
    while let Some(chunk) = next_chunk(&mut body, deadline).await? {
        if read.is_empty() && chunk.len() <= SMALL && body.is_end_stream() {
            return Ok(Start::Small(chunk));
        }
        read.extend_from_slice(&chunk);
        if read.len() > SMALL {
            return Ok(Start::Large(Large { read, rest: body }));
        }
    }
    Ok(Start::Small(read.into()))
}

async fn next_chunk(body: &mut Body, deadline: Instant) -> Result<Option<Bytes>, Refusal> {
    let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| TOO_SLOW)? else { return Ok(None) };
    let frame = frame.map_err(|_| (StatusCode::BAD_REQUEST, "the request's body broke off\n"))?;
    Ok(Some(frame.into_data().unwrap_or_default()))
}

impl Large {
    /// The API server writes the request's namespace before anything that a user chooses freely.
    pub fn namespace(&self) -> String {
        static FIELD: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#"(?-u)"namespace"\s*:\s*"([a-z0-9-]{1,63})""#).ok());
        let found = FIELD.as_ref().and_then(|field| field.captures(&self.read));
        found.map(|found| String::from_utf8_lossy(&found[1]).into_owned()).unwrap_or_default()
    }

    pub async fn finish(mut self) -> Result<Vec<u8>, Refusal> {
        let deadline = Instant::now() + DEADLINE;
        self.read.reserve_exact(self.rest.size_hint().lower() as usize);
        while let Some(chunk) = next_chunk(&mut self.rest, deadline).await? {
            if self.read.len() + chunk.len() > LARGEST {
                return Err(TOO_LARGE);
            }
            self.read.extend_from_slice(&chunk);
        }
        Ok(self.read)
    }
}
