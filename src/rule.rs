//! The owner's word on mail: rules from the configuration, and corrections that were learned.

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::message::Message;
use crate::verdict::Label;

/// What the owner has configured.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub rules: Vec<Rule>,
    pub order_patterns: Vec<Regex>,
    /// How the owner's mail servers name themselves in `Authentication-Results`.
    pub authserv_ids: Vec<String>,
}

impl Rules {
    pub const NONE: &Self = &Self { rules: Vec::new(), order_patterns: Vec::new(), authserv_ids: Vec::new() };
}

/// A mail matches when it meets every condition that is given, and a condition by any of its values, all in lower case.
#[derive(Debug, Clone, Default)]
pub struct Rule {
    pub senders: Vec<String>,
    pub domains: Vec<String>,
    pub lists: Vec<String>,
    pub subjects: Vec<String>,
    pub keep: bool,
    pub label: Option<Label>,
}

impl Rule {
    pub fn matches(&self, message: &Message) -> bool {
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
pub struct Standing {
    pub written_to: bool,
    pub correction: Option<Correction>,
}

/// The owner's latest word on one sender.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Correction {
    /// What triage had made of the mail.
    pub was: Label,
    pub label: Label,
}

impl Correction {
    /// A complaint or a request to meet is too costly to miss, unless it is the very mistake that was corrected.
    pub fn overrules(self, label: Label) -> bool {
        label == self.was || matches!(label, Label::Marketing | Label::Other)
    }

    /// What stands when this follows `earlier`. A mail that is brought back says only that it should have stayed.
    pub fn after(self, earlier: Option<Self>, cause: Cause) -> Option<Self> {
        match earlier {
            Some(earlier) if cause != Cause::Command && earlier.label != Label::Marketing => None,
            Some(earlier) if earlier.label == self.label && earlier.overrules(self.was) => Some(earlier),
            _ => Some(self),
        }
    }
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
