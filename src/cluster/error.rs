//! How a call to the API server can fail.

use crate::finding::{cut, printable};

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The API server said no, so nothing was written.
    #[error("{message}")]
    Refused { code: u16, message: String },
    /// A write may or may not have landed, and may still land.
    #[error("{0}")]
    Unknown(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::Unknown(_) => None,
        }
    }

    /// Another webhook's or a policy's message about a Secret may quote its values, so only the
    /// part that names the speaker is kept. Authorization comes first and never sees them.
    pub(super) fn without_values(mut self) -> Self {
        let (Self::Refused { message, .. } | Self::Unknown(message)) = &mut self;
        let ends = ["denied the request", "denied request", "failed to call webhook", "is invalid", "Invalid value"];
        if let Some(end) = ends.iter().filter_map(|end| Some(message.find(end)? + end.len())).min() {
            message.replace_range(end.., " (the rest is withheld, since it may quote the Secret)");
        }
        self
    }

    /// Whether the object is not as we last saw it.
    pub fn is_stale(&self) -> bool {
        matches!(self.code(), Some(404 | 409))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let tidy = |text: &str| cut(&printable(text), 2000);
        match error {
            kube::Error::Api(status) if (400..500).contains(&status.code) && status.code != 408 => {
                Self::Refused { code: status.code, message: tidy(&status.message) }
            }
            kube::Error::Api(status) => Self::Unknown(tidy(&status.message)),
            other => Self::Unknown(tidy(&format!("{:#}", anyhow::Error::new(other)))),
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Refused { code: 400, message: error.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answered(code: u16, message: &str) -> ApiError {
        let status = serde_json::json!({"code": code, "message": message});
        kube::Error::Api(serde_json::from_value(status).unwrap()).into()
    }

    #[test]
    fn only_a_client_error_proves_that_nothing_was_written() {
        let codes = [403, 409, 429, 408, 500, 504].map(|code| answered(code, "no").code());
        assert_eq!(codes, [Some(403), Some(409), Some(429), None, None, None]);
    }

    #[test]
    fn what_another_webhook_says_of_a_secret_is_withheld() {
        let error = answered(400, r#"admission webhook "x" denied the request: hunter2 is weak"#).without_values();
        assert!(error.to_string().starts_with(r#"admission webhook "x" denied the request (the rest is withheld"#));
        assert!(!error.to_string().contains("hunter2"));
    }
}
