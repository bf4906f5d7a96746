//! The review as one page, for an auditor who need not know Kubernetes. It has no script and loads nothing.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::row::{ProblemKind, Review, Row};
use crate::access::arn;
use crate::finding::printable;

/// Each with its label in the summary, its heading, and what it means.
const PROBLEMS: [(ProblemKind, &str, &str, &str); 5] = [
    (
        ProblemKind::Remains,
        "removed, but still in",
        "Access that remains",
        "This access was taken away, and still works.",
    ),
    (
        ProblemKind::Gone,
        "no longer exist",
        "Identities that no longer exist",
        "Whoever creates an identity with the same name may get this access.",
    ),
    (
        ProblemKind::Unchecked,
        "with rights from AWS",
        "Rights that AWS gives",
        "These may amount to an administrator's. This review does not judge them.",
    ),
    (
        ProblemKind::Unbound,
        "in an unused group",
        "Groups that give nothing",
        "Such a group may be misspelt or left over. It gives rights as soon as somebody binds it.",
    ),
    (ProblemKind::NotSeen, "not seen", "Not seen logging in", "Ask their teams whether they are still needed."),
];

pub fn page(review: &Review) -> String {
    let page = Page { review, is_fleet: review.clusters.len() > 1 };
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Access review" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { (page.summary()) (page.admins()) (page.problems()) (page.refused()) (page.teams()) }
        }
    };
    markup.into_string() + "\n"
}

struct Page<'a> {
    review: &'a Review,
    is_fleet: bool,
}

impl Page<'_> {
    fn with(&self, kind: ProblemKind) -> Vec<&Row> {
        self.review.rows.iter().filter(|row| row.has(kind)).collect()
    }

    fn summary(&self) -> Markup {
        let Review { rows, notes, clusters, .. } = self.review;
        let admins = rows.iter().filter(|row| row.is_admin()).count();
        let unjudged = rows.iter().filter(|row| row.admin.is_none() && !row.origin.is_empty()).count();
        html! {
            h1 { "Access review" }
            @for cluster in clusters {
                small { "Cluster " b { (printable(&cluster.name)) } ", as it was at " (time(&cluster.time)) }
            }
            p {
                "Each row is an AWS identity, such as a role or a user, that can log in. The cluster puts it in groups. "
                "A binding gives a group its rights. An administrator can do anything in the cluster, or can get that right."
            }
            div.counts {
                div { b { (rows.len()) } "identities" }
                div.act[admins > 0] { b { (admins) } "administrators" }
                @if unjudged > 0 { div.act { b { (unjudged) } "may be administrators" } }
                // A count of none would claim a check that may not have been made.
                @for (kind, label, ..) in PROBLEMS {
                    @let count = self.with(kind).len();
                    @if count > 0 { div.act { b { (count) } (label) } }
                }
            }
            h3 { "What this review could not see" }
            ul { @for note in notes { li { (printable(note)) } } }
        }
    }

    fn admins(&self) -> Markup {
        html! {
            h2 { "Administrators" }
            p { "Each path leads from the identity, through its group, to the binding that makes it an administrator." }
            table {
                thead { tr { th { "Identity" } th style="width: 42%" { "Path" } th { "Given by" } } }
                @for row in self.review.rows.iter().filter(|row| row.is_admin()) {
                    tr {
                        td { (self.identity(row)) }
                        td { @for path in &row.admin_paths { div { "→ " (printable(path).replacen(": ", " → ", 1)) } } }
                        td { (origin(row)) }
                    }
                }
            }
        }
    }

    fn problems(&self) -> Markup {
        html! {
            @for (kind, _, heading, meaning) in PROBLEMS {
                @let rows = self.with(kind);
                @if !rows.is_empty() {
                    h2 { (heading) }
                    p { (meaning) }
                    table {
                        thead { tr { th { "Identity" } th style="width: 42%" { "Finding" } th { "Team" } } }
                        @for row in rows {
                            tr {
                                td { (self.identity(row)) }
                                td {
                                    @for problem in row.problems.iter().filter(|problem| problem.kind == kind) {
                                        div { (printable(&problem.message)) }
                                    }
                                }
                                td { (printable(row.team.as_deref().unwrap_or("None"))) }
                            }
                        }
                    }
                }
            }
        }
    }

    fn refused(&self) -> Markup {
        html! {
            @if !self.review.refused.is_empty() {
                h2 { "Refused" }
                p { "These tried to log in, and were turned away." }
                table {
                    thead { tr { th style="width: 50%" { "Identity" } th { "Cluster" } th { "Times" } th { "Last" } } }
                    @for refusal in &self.review.refused {
                        tr {
                            td { (printable(&refusal.principal)) }
                            td { (printable(&refusal.cluster)) }
                            td { (refusal.times) }
                            td { (time(&refusal.last_refused)) }
                        }
                    }
                }
            }
        }
    }

    fn teams(&self) -> Markup {
        let mut teams: BTreeMap<Option<&str>, Vec<&Row>> = BTreeMap::new();
        for row in &self.review.rows {
            teams.entry(row.team.as_deref()).or_default().push(row);
        }
        html! {
            h2 { "Everybody, by team" }
            @for (team, rows) in teams {
                h3 { (printable(team.unwrap_or("No team"))) " (" (rows.len()) ")" }
                table {
                    thead { tr { th { "Identity" } th style="width: 42%" { "Groups" } th { "Given by" } } }
                    @for row in rows {
                        tr {
                            td { (self.identity(row)) }
                            td {
                                (printable(&row.groups.join(", ")))
                                @if row.is_admin() { " " b.warning { "Administrator" } }
                                @if !row.username.is_empty() { small { "Logs in as " (printable(&row.username)) } }
                            }
                            td { (origin(row)) }
                        }
                    }
                }
            }
        }
    }

    fn identity(&self, row: &Row) -> Markup {
        let account = arn::account(&row.principal);
        let name = row.principal.splitn(6, ':').nth(5).unwrap_or("Everybody in the account");
        html! {
            b { (printable(name)) }
            small {
                "Account " (printable(account))
                @if self.is_fleet { ", cluster " (printable(&row.cluster)) }
            }
            @if let Some(seen) = &row.last_seen { small { "Last seen " (time(seen)) } }
        }
    }
}

fn origin(row: &Row) -> Markup {
    html! {
        @if !row.fragments.is_empty() {
            (printable(&row.fragments.join(", ")))
        } @else if row.origin == "foreign" {
            "AWS, another tool or a person"
        } @else {
            "Not known"
        }
        @if let Some(end) = &row.expires { small { "Ends " (time(end)) } }
        @for (group, end) in &row.groups_until { small { (printable(group)) " ends " (time(end)) } }
        @if let Some(reason) = &row.reason { small { "Reason: " (printable(reason)) } }
    }
}

/// `2027-01-08T17:00:00Z` becomes `2027-01-08 17:00 UTC`.
fn time(text: &str) -> String {
    match text.parse::<k8s_openapi::jiff::Timestamp>() {
        Ok(time) => time.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        Err(_) => printable(text),
    }
}
