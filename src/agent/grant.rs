//! What a caller may do, and so hands on to whatever it leaves behind. Pure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::tool::{Permission, Spec};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    /// Outside text has been read.
    pub marked: bool,
    /// A tool must match a pattern of each list.
    pub tools: Vec<Vec<String>>,
    /// It comes from a client that is an approver, which may therefore not answer its requests.
    pub for_approver: bool,
}

impl Grant {
    pub fn narrowed(mut self, tools: Option<Vec<String>>) -> Self {
        let tools = tools.filter(|tools| !self.tools.contains(tools));
        self.tools.extend(tools);
        self
    }

    /// No more than either allows.
    pub fn meet(self, other: &Self) -> Self {
        let both = other.tools.iter().cloned().map(Some).fold(self, Self::narrowed);
        Self { marked: both.marked || other.marked, for_approver: both.for_approver || other.for_approver, ..both }
    }

    pub fn covers(&self, tool: &str) -> bool {
        self.tools.iter().all(|patterns| patterns.iter().any(|pattern| matches(pattern, tool)))
    }
}

/// An event's right to wake the agent. Only Postroom's own code gives one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wake {
    pub agent: Option<String>,
    pub grant: Grant,
}

impl Wake {
    pub fn new(marked: bool) -> Self {
        Self { agent: None, grant: Grant { marked, ..Grant::default() } }
    }
}

/// A tool's own name decides, else the longest pattern. No pattern switches on a tool that is off by default.
pub fn permission(policy: &BTreeMap<String, Permission>, spec: &Spec) -> Permission {
    let fitting =
        policy.iter().filter(|(pattern, _)| spec.permission != Permission::Deny && matches(pattern, &spec.name));
    let longest = fitting.min_by_key(|(pattern, permission)| (std::cmp::Reverse(pattern.len()), **permission));
    policy.get(&spec.name).or(longest.map(|(_, permission)| permission)).copied().unwrap_or(spec.permission)
}

/// `*` stands for any run of characters.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_entry_decides_and_no_pattern_switches_a_tool_on() {
        use Permission::{Allow, Approve, Deny, Trust};
        let policy = [("*", Allow), ("git_*", Approve), ("git_*_issue", Deny), ("git_get_issue", Trust), ("on", Allow)];
        let policy = policy.into_iter().map(|(pattern, permission)| (pattern.to_owned(), permission)).collect();
        let of = |name, default| permission(&policy, &Spec::new::<BTreeMap<String, u8>>(name, "").permission(default));
        assert_eq!(
            ["git_issue", "git_close_issue", "git_get_issue"].map(|name| of(name, Allow)),
            [Approve, Deny, Trust]
        );
        assert_eq!([of("off", Deny), of("on", Deny), of("other", Approve)], [Deny, Allow, Allow]);
    }

    #[test]
    fn a_grant_only_ever_narrows() {
        let only = |pattern: &str| Grant::default().narrowed(Some(vec![pattern.into()]));
        let both = only("list_*").meet(&Grant { marked: true, ..only("*_cases") }).narrowed(Some(vec!["*".into()]));
        assert_eq!(["list_cases", "list_timers", "settle_cases"].map(|tool| both.covers(tool)), [true, false, false]);
        assert!(both.marked);
    }
}
