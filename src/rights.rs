//! What a caller may do, and so hands on to whatever it leaves behind.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rights {
    /// Outside text has been read.
    pub marked: bool,
    /// A tool must match a pattern of each list.
    pub tools: Vec<Vec<String>>,
    /// It comes from a client that is an approver, which may therefore not answer its requests.
    pub for_approver: bool,
}

impl Rights {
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
    /// Without the alias, a row that has that key would lose its limits.
    #[serde(alias = "grant")]
    pub rights: Rights,
}

impl Wake {
    pub fn new(marked: bool) -> Self {
        Self { agent: None, rights: Rights { marked, ..Rights::default() } }
    }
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
    fn a_grant_only_ever_narrows() {
        let only = |pattern: &str| Rights::default().narrowed(Some(vec![pattern.into()]));
        let both = only("list_*").meet(&Rights { marked: true, ..only("*_cases") }).narrowed(Some(vec!["*".into()]));
        assert_eq!(["list_cases", "list_timers", "settle_cases"].map(|tool| both.covers(tool)), [true, false, false]);
        assert!(both.marked);
    }
}
