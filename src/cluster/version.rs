//! Compares resourceVersions.

/// resourceVersions are numbers in every API server. Were one not, it would count as newer.
pub fn is_newer(version: &str, than: &str) -> bool {
    match (version.parse::<u128>(), than.parse::<u128>()) {
        (Ok(version), Ok(than)) => version > than,
        _ => version != than,
    }
}

/// Unlike "not newer", this holds only if both are numbers.
pub fn is_older(version: &str, than: &str) -> bool {
    matches!((version.parse::<u128>(), than.parse::<u128>()), (Ok(version), Ok(than)) if version < than)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        assert!(is_newer("10", "9") && is_older("9", "10"));
        assert!(!is_newer("9", "9") && !is_older("9", "9"));
    }

    #[test]
    fn a_version_that_is_no_number_is_never_older() {
        assert!(is_newer("a", "b") && !is_older("a", "b") && !is_older("5", ""));
    }
}
