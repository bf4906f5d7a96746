//! The first line of a diff: what a reviewer needs to know before reading the rest.

use super::row::{LOOSENED, Row};

/// `cluster` is absent if two sets of files were compared.
pub fn of(cluster: Option<&str>, rows: &[&Row], concerns_logins: bool) -> String {
    let count = |is_counted: fn(&Row) -> bool| rows.iter().filter(|row| is_counted(row)).count();
    let mut parts = Vec::new();
    if concerns_logins {
        let locked_out = count(|row| row.effect.loses && row.after.is_none());
        parts.push(counted(locked_out, "principal loses all access", "principals lose all access"));
    }
    for (count, one, many) in [
        (count(|row| row.effect.loses && row.after.is_some()), "loses some", "lose some"),
        (count(|row| row.effect.gains), "gains access", "gain access"),
        (count(|row| row.effect.becomes_admin), "becomes an admin", "become admins"),
        (count(|row| row.alarm == Some(LOOSENED)), "rule is loosened", "rules are loosened"),
    ] {
        if count > 0 {
            parts.push(counted(count, one, many));
        }
    }
    if parts.is_empty() {
        parts.push(counted(rows.len(), "change", "changes"));
    }
    let place = cluster.map_or("Between the files".to_owned(), |name| format!("In the cluster {name}"));
    format!("{place}: {}", parts.join(", "))
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
