//! What a caller may do, and so hands on to whatever it leaves behind.

use serde::{Deserialize, Serialize};

use super::action::Destination;
use super::case::Actor;
use super::person::{Person, Role};

/// Whose messages a caller can see. To that caller, the others do not exist.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum View {
    #[default]
    All,
    /// The sources that are nobody's own.
    Shared,
    /// The shared sources, and this person's own.
    Person(String),
    /// The sources that all of these channels may hear of, for a caller whose answer goes to them.
    Channels(Vec<Destination>),
    /// The shared ones among those, for a group chat, whose members Postroom does not know.
    Group(Vec<Destination>),
}

impl View {
    pub fn is_all(&self) -> bool {
        *self == Self::All
    }
}

/// Somebody who has shown who they are, by a token or by their id in a chat.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Principal {
    pub actor: Actor,
    pub view: View,
    pub may_write: bool,
}

impl Principal {
    pub const OPERATOR: Self = Self { actor: Actor::Operator, view: View::All, may_write: true };

    pub fn person(person: &Person) -> Self {
        let id = person.id.clone();
        Self { actor: Actor::Person(id.clone()), view: View::Person(id), may_write: person.role == Role::Responder }
    }

    /// An approver or a program that the operator has let in, and that owns no mailbox.
    pub fn guest(actor: Actor) -> Self {
        Self { actor, view: View::Shared, may_write: true }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rights {
    /// Outside text has been read.
    pub marked: bool,
    /// A tool must match a pattern of each list.
    pub tools: Vec<Vec<String>>,
    /// It comes from a client that is an approver, which may therefore not answer its requests.
    pub for_approver: bool,
    #[serde(skip_serializing_if = "View::is_all")]
    pub view: View,
}

impl Rights {
    pub fn narrowed(mut self, tools: Option<Vec<String>>) -> Self {
        let tools = tools.filter(|tools| !self.tools.contains(tools));
        self.tools.extend(tools);
        self
    }

    /// No more tools than either allows. The view stays its own.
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
    fn rights_only_ever_narrow() {
        let only = |pattern: &str| Rights::default().narrowed(Some(vec![pattern.into()]));
        let both = only("list_*").meet(&Rights { marked: true, ..only("*_cases") }).narrowed(Some(vec!["*".into()]));
        assert_eq!(["list_cases", "list_timers", "settle_cases"].map(|tool| both.covers(tool)), [true, false, false]);
        assert!(both.marked);
    }
}
