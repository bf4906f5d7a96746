//! The result of one check.

use std::fmt;

use crate::cluster::ApiError;
use crate::finding::printable;

pub enum Line {
    Passed(String),
    Failed { what: String, cure: String },
    NotChecked { what: String, why: String },
}

impl Line {
    pub fn failed(what: impl Into<String>, cure: impl Into<String>) -> Self {
        Self::Failed { what: what.into(), cure: cure.into() }
    }

    pub fn not_checked(what: impl Into<String>, why: impl ToString) -> Self {
        Self::NotChecked { what: what.into(), why: why.to_string() }
    }

    /// For a check that ends early if the API server does not answer it.
    pub fn or_not_checked(what: &str, checked: Result<Self, ApiError>) -> Self {
        checked.unwrap_or_else(|error| Self::not_checked(what, error))
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed(what) => writeln!(f, "ok    {}", printable(what)),
            Self::Failed { what, cure } => writeln!(f, "FAIL  {}\n      {}", printable(what), printable(cure)),
            Self::NotChecked { what, why } => {
                writeln!(f, "?     not checked: {}\n      {}", printable(what), printable(why))
            }
        }
    }
}
