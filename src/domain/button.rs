//! Buttons under a notification, and what comes back when somebody presses one.

use serde::{Deserialize, Serialize};

use crate::domain::id::{ApprovalId, CaseId, MessageId};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    /// ASCII, at most 64 bytes. A connector hands it back unread.
    pub token: String,
    /// The press needs words with it, which the connector must ask for.
    pub asks_text: bool,
}

/// What a button does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Choice {
    Acknowledge(CaseId),
    Resolve(CaseId),
    Approve(ApprovalId),
    Reject(ApprovalId),
    /// Answer a question in words.
    Answer(ApprovalId),
    Reply(MessageId),
    /// The message needs no answer.
    Dismiss(MessageId),
}

impl Choice {
    pub fn button(&self, label: &str) -> Button {
        let token = match self {
            Self::Acknowledge(case) => format!("ack:{case}"),
            Self::Resolve(case) => format!("resolve:{case}"),
            Self::Approve(approval) => format!("approve:{approval}"),
            Self::Reject(approval) => format!("reject:{approval}"),
            Self::Answer(approval) => format!("answer:{approval}"),
            Self::Reply(message) => format!("reply:{message}"),
            Self::Dismiss(message) => format!("dismiss:{message}"),
        };
        Button { label: label.into(), token, asks_text: matches!(self, Self::Answer(_) | Self::Reply(_)) }
    }

    /// Whether it takes work off the others, who should therefore see who pressed it.
    pub fn concerns_the_group(&self) -> bool {
        matches!(self, Self::Acknowledge(_) | Self::Resolve(_) | Self::Dismiss(_))
    }

    /// A token is outside input: it need not be from any button.
    pub fn parse(token: &str) -> Option<Self> {
        match token.split_once(':')? {
            ("ack", id) => CaseId::parse(id).map(Self::Acknowledge),
            ("resolve", id) => CaseId::parse(id).map(Self::Resolve),
            ("approve", id) => ApprovalId::parse(id).map(Self::Approve),
            ("reject", id) => ApprovalId::parse(id).map(Self::Reject),
            ("answer", id) => ApprovalId::parse(id).map(Self::Answer),
            ("reply", id) => MessageId::parse(id).map(Self::Reply),
            ("dismiss", id) => MessageId::parse(id).map(Self::Dismiss),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Press {
    pub token: String,
    /// The words, for a button that asks for them.
    pub text: Option<String>,
    /// The service and its id for the person, such as `slack:U123`.
    pub user: String,
    /// The person's id is in the source's `approvers`, or is a responder's.
    pub approver: bool,
    /// The same each time that the service delivers this one press.
    pub key: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pressed {
    /// Whether the press changed anything.
    pub changed: bool,
    /// A short sentence for the person who pressed.
    pub answer: String,
    /// The name of the person who pressed, if they are one of the team.
    pub name: Option<String>,
}
