//! Turns what the AWS SDK gives into our own types.

use aws_sdk_eks::config::http::HttpResponse;
use aws_sdk_eks::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_eks::primitives::DateTime;
use k8s_openapi::jiff::Timestamp;

use crate::finding::{cut, printable};

pub trait AwsError: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static {}

impl<E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static> AwsError for E {}

pub fn reason(error: SdkError<impl AwsError, HttpResponse>) -> String {
    let reason = match error.code() {
        Some(code) => format!("{code}: {}", error.message().unwrap_or_default()),
        None => format!("{:#}", anyhow::Error::new(error)),
    };
    cut(&printable(&reason), 400)
}

pub fn timestamp(time: &DateTime) -> Timestamp {
    Timestamp::from_second(time.secs()).unwrap_or_default()
}
