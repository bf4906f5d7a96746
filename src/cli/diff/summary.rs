//! The first line of a diff: what a reviewer needs to know before reading the rest.

use super::row::{LOOSENED, Row};

pub struct Summary {
    /// Absent if two sets of files were compared.
    pub cluster: Option<String>,
    /// Whether aws-auth or its rules change.
    pub concerns_logins: bool,
    /// A fragment is no longer among the files. Its access ends only once something deletes it from the cluster.
    pub needs_pruning: bool,
}

impl Summary {
    pub fn line(&self, rows: &[&Row]) -> String {
        let count = |is_counted: fn(&Row) -> bool| rows.iter().filter(|row| is_counted(row)).count();
        let mut parts = Vec::new();
        if self.concerns_logins {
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
        let place =
            self.cluster.as_ref().map_or("Between the files".to_owned(), |name| format!("In the cluster {name}"));
        let condition = if self.needs_pruning { " (if your sync prunes what was deleted)" } else { "" };
        format!("{place}: {}{condition}", parts.join(", "))
    }
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
