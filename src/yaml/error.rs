//! Why a text cannot be read. No message quotes the input, which may be a secret.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    Syntax,
    Limit,
    ExtraDocument,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    pub problem: Problem,
    pub line: u32,
    pub message: String,
}

impl Error {
    pub(super) fn new(problem: Problem, line: u32, message: impl Into<String>) -> Self {
        Self { problem, line, message: message.into() }
    }
}
