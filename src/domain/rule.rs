//! The owner's word on mail: rules from the configuration, and what corrections say about a sender.

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::message::Message;
use crate::domain::verdict::{Author, Label, Verdict};

/// What the owner has configured.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub rules: Vec<Rule>,
    pub order_patterns: Vec<Regex>,
    /// How the owner's mail servers name themselves in `Authentication-Results`.
    pub authserv_ids: Vec<String>,
    /// Every sender counts as an outsider. The acceptance run needs that, because it mails itself.
    pub no_colleagues: bool,
    /// The source that they are being applied to. Without one, a rule that is limited to sources matches nothing.
    pub source: Option<String>,
}

impl Rules {
    pub const NONE: &Self = &Self {
        rules: Vec::new(),
        order_patterns: Vec::new(),
        authserv_ids: Vec::new(),
        no_colleagues: false,
        source: None,
    };

    pub fn for_source(&self, source: &str) -> Self {
        Self { source: Some(source.into()), ..self.clone() }
    }

    /// The rules that match, each with its number in the file.
    pub fn matching<'a>(&'a self, message: &'a Message) -> impl Iterator<Item = (usize, &'a Rule)> {
        let applies = |rule: &Rule| rule.sources.is_empty() || self.source.iter().any(|it| rule.sources.contains(it));
        (1..).zip(&self.rules).filter(move |(_, rule)| applies(rule) && rule.matches(message))
    }
}

/// A mail matches when it meets every condition that is given, and a condition by any of its values, all in lower case.
#[derive(Debug, Clone, Default)]
pub struct Rule {
    /// The names of the sources that it is limited to.
    pub sources: Vec<String>,
    pub senders: Vec<String>,
    pub domains: Vec<String>,
    pub lists: Vec<String>,
    pub subjects: Vec<String>,
    pub keep: bool,
    pub label: Option<Label>,
}

impl Rule {
    fn matches(&self, message: &Message) -> bool {
        fn allows(values: &[String], is: impl Fn(&str) -> bool) -> bool {
            values.is_empty() || values.iter().any(|value| is(value))
        }
        let from = message.mail_from().unwrap_or_default();
        let list = message.mail.as_ref().and_then(|mail| mail.list_id.as_deref());
        allows(&self.senders, |sender| sender == from)
            && allows(&self.domains, |domain| is_within(domain_of(&from), domain))
            && allows(&self.lists, |wanted| list == Some(wanted))
            && allows(&self.subjects, |words| message.subject.to_lowercase().contains(words))
    }

    /// Whether it takes the From address at its word.
    pub fn names_sender(&self) -> bool {
        !self.senders.is_empty() || !self.domains.is_empty()
    }
}

pub fn domain_of(address: &str) -> &str {
    address.rsplit('@').next().unwrap_or_default()
}

/// Whether `host` is `domain` or lies under it.
pub fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// What the store knows about a mail's sender.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SenderHistory {
    pub written_to: bool,
    pub promotions: Option<Promotions>,
}

/// Whether a sender's promotions are wanted, which is all that a correction says about a sender.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Promotions {
    Wanted,
    Unwanted,
    /// The mail that was called marketing looked like a person's own, so the sender's next promotion may look so too.
    UnwantedEvenTyped,
}

impl Promotions {
    /// What it says that a mail with triage's `verdict`, which is labelled `current` by now, is corrected to `label`.
    pub fn taught(verdict: &Verdict, current: Label, label: Label) -> Option<Self> {
        match label {
            Label::Marketing if may_be_typed(verdict) => Some(Self::UnwantedEvenTyped),
            Label::Marketing => Some(Self::Unwanted),
            _ if [verdict.label, current].contains(&Label::Marketing) => Some(Self::Wanted),
            Label::Other if verdict.label == Label::Other && verdict.author == Author::Bulk => Some(Self::Wanted),
            _ => None,
        }
    }
}

pub fn may_be_typed(verdict: &Verdict) -> bool {
    !matches!(verdict.author, Author::Bulk | Author::Automatic)
}

/// How the owner made a correction.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    DragBack,
    Undo,
    /// `postroom correct`, or the API.
    Command,
}
