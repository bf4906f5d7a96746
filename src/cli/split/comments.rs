//! Reads a list of mappings together with its comments, which may be the only record of who approved what.

use std::sync::Arc;

use crate::access::{List, permission_set};
use crate::format::EntryFormat;
use crate::yaml;

#[derive(Default)]
pub struct CommentedList {
    pub items: Vec<Item>,
    /// The comments after the last item.
    pub at_end: Vec<String>,
}

pub struct Item {
    /// Absent if it names no principal.
    identity: Option<Arc<str>>,
    /// Each from its `#` on.
    pub comments: Vec<String>,
    /// Without the comments.
    pub text: String,
}

impl Item {
    pub fn is_for(&self, identity: &str) -> bool {
        self.identity.as_deref() == Some(identity)
    }

    fn names_the_permission_set_of(&self, identity: &str) -> bool {
        let Some(own) = self.identity.as_deref() else { return false };
        permission_set::is_stand_in(own) && permission_set::of_role(own) == permission_set::of_role(identity)
    }

    pub fn with_comments(&self) -> String {
        as_lines(&self.comments) + &self.text
    }
}

pub fn as_lines(comments: &[String]) -> String {
    comments.iter().map(|comment| format!("{comment}\n")).collect()
}

impl CommentedList {
    /// A text that is no list gives nothing.
    pub fn read(list: List, text: &str) -> Self {
        let Ok((Some(root), _)) = yaml::read_first(text) else { return Self::default() };
        let nodes = root.as_list().unwrap_or_default();
        let mut read = Self::default();
        for node in nodes {
            let text = yaml::write_item(node);
            read.items.push(Item { identity: identity_in(list, &text), comments: Vec::new(), text });
        }

        // A comment on a line of its own is about what follows it, unless it is indented into the item before.
        let mut waiting: Vec<(usize, String)> = Vec::new();
        let mut begun = 0;
        let mut dash_indent = 0;
        for (line, number) in text.lines().zip(1..) {
            let (code, comment) = split_at_comment(line);
            if ["", "-"].contains(&code.trim()) {
                waiting.extend(comment.map(|comment| (code.len(), comment)));
                continue;
            }
            let begun_before = begun;
            while nodes.get(begun).is_some_and(|node| node.line <= number) {
                begun += 1;
            }
            for (indent, comment) in waiting.drain(..) {
                let is_within_earlier = begun_before > 0 && indent > dash_indent;
                read.add(if is_within_earlier { begun_before } else { begun }, comment);
            }
            if begun > begun_before {
                dash_indent = code.len() - code.trim_start().len();
            }
            if let Some(comment) = comment {
                read.add(begun, comment);
            }
        }
        for (indent, comment) in waiting {
            if indent > dash_indent {
                read.add(begun, comment);
            } else {
                read.at_end.push(comment);
            }
        }
        read
    }

    /// Takes out the items that map a principal.
    pub fn take(&mut self, identity: &str) -> Vec<Item> {
        let by_arn: Vec<_> = self.items.extract_if(.., |item| item.is_for(identity)).collect();
        if !by_arn.is_empty() {
            // An item that names the permission set is then for the role in another account.
            return by_arn;
        }
        self.items.extract_if(.., |item| item.names_the_permission_set_of(identity)).collect()
    }

    /// `count` is the item's place in the list, from 1. What comes before the first item goes with that.
    fn add(&mut self, count: usize, comment: String) {
        match self.items.get_mut(count.saturating_sub(1)) {
            Some(item) => item.comments.push(comment),
            None => self.at_end.push(comment),
        }
    }
}

/// aws-auth itself may hold what a fragment may not, and only a fragment may name a permission set.
fn identity_in(list: List, text: &str) -> Option<Arc<str>> {
    if let Some(written) = list.read_fragment(text, &mut Vec::new()).first() {
        return Some(written.entry.identity.clone());
    }
    Some(list.read_target(text).ok()?.entries.first()?.identity.clone())
}

/// A comment begins at a `#` that follows a space and is outside quotes.
fn split_at_comment(line: &str) -> (&str, Option<String>) {
    let mut open_quote = None;
    let mut previous = ' ';
    for (offset, character) in line.char_indices() {
        match (open_quote, character) {
            (None, '#') if previous.is_whitespace() => {
                return (&line[..offset], Some(line[offset..].trim_end().to_owned()));
            }
            (None, '"' | '\'') if previous.is_whitespace() || "[{,:'".contains(previous) => {
                open_quote = Some(character)
            }
            (Some('"'), '"') if previous == '\\' => {}
            (Some(quote), _) if quote == character => open_quote = None,
            _ => {}
        }
        previous = character;
    }
    (line, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn comments(text: &str) -> (Vec<Vec<String>>, Vec<String>) {
        let read = CommentedList::read(List::Roles, text);
        (read.items.into_iter().map(|item| item.comments).collect(), read.at_end)
    }

    #[test]
    fn each_comment_goes_with_the_entry_that_it_stands_by() {
        let text = "# above a\n- rolearn: a # beside a\n  # within a\n  groups: [x]\n  # below a\n\n# above b\n- rolearn: b\n# last\n";
        let (items, at_end) = comments(text);
        assert_eq!(items, [&["# above a", "# beside a", "# within a", "# below a"][..], &["# above b"]]);
        assert_eq!(at_end, ["# last"]);
    }

    #[test]
    fn a_permission_set_is_not_taken_along_with_its_role_in_another_account() {
        let role = |account: &str| format!("arn:aws:iam::{account}:role/awsreservedsso_dev_0123456789abcdef");
        let text =
            format!("- {{permissionSet: Dev, username: a}}\n- {{rolearn: '{}', username: b}}\n", role("444455556666"));
        let mut list = CommentedList::read(List::Roles, &text);
        assert_eq!(list.take(&role("444455556666")).len(), 1);
        assert!(list.take(&role("111122223333"))[0].text.contains("permissionSet: Dev"));
    }

    #[test]
    fn a_hash_within_a_value_is_no_comment() {
        let text = "- {rolearn: a#b, username: \"x \\\" #y\", groups: ['it''s #z']}\n- username: o'neil # real\r\n";
        assert_eq!(comments(text).0, [&[][..], &["# real"]]);
    }
}
