//! Counts the calls to AWS, retries included.

use std::sync::LazyLock;

use aws_sdk_eks::config::interceptors::FinalizerInterceptorContextRef;
use aws_sdk_eks::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_eks::error::BoxError;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

/// By service and result. Clients come and go with the spec, so the counts are the process's.
pub static CALLS: LazyLock<Family<[(&str, &str); 2], Counter>> = LazyLock::new(Family::default);

/// Holds the name of the service.
#[derive(Debug)]
pub struct CountCalls(pub &'static str);

impl Intercept for CountCalls {
    fn name(&self) -> &'static str {
        "CountCalls"
    }

    fn read_after_attempt(
        &self,
        context: &FinalizerInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let result = match context.response().map(|response| response.status().as_u16()) {
            // That an entry or a role does not exist is an answer too.
            Some(200..=299 | 404) => "ok",
            Some(429) => "throttled",
            Some(400..=499) => "refused",
            _ => "failed",
        };
        CALLS.get_or_create(&[("service", self.0), ("result", result)]).inc();
        Ok(())
    }
}
