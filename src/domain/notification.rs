//! What a channel is told.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::button::Button;
use super::id::{AccountId, ApprovalId, CaseId, MessageId, NotificationId};

/// What a channel is told. As JSON it is the body of a `webhook` notification.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Notification {
    pub id: NotificationId,
    pub kind: NotificationKind,
    pub priority: Priority,
    /// The source's name.
    pub source: String,
    /// The correspondent's address.
    pub from: Option<String>,
    /// Their name, where a chat gives it. They chose it themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_name: Option<String>,
    pub subject: String,
    pub order_ids: Vec<String>,
    pub summary: String,
    /// What `postroom why` takes.
    pub message: Option<MessageId>,
    /// What `postroom case` takes.
    #[serde(default)]
    pub case: Option<CaseId>,
    /// The case's short number, which `postroom case` takes too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case_number: Option<u64>,
    /// The message has joined a case that was there before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follow_up: bool,
    /// What `postroom approve` and `reject` take.
    #[serde(default)]
    pub approval: Option<ApprovalId>,
    /// Where a person can open the original.
    #[serde(default)]
    pub link: Option<String>,
    /// For the channels that can show them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub buttons: Vec<Button>,
    /// For the channels that send mail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub mail: Option<Box<MailExtras>>,
    /// The accounts whose text it may hold, besides that of `message`. It goes only where all of them may be heard of.
    #[serde(skip)]
    pub quotes: Vec<AccountId>,
}

/// What only a mail can carry. `mail::notice::unpack` states the limits.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MailExtras {
    /// Sent as it is, so it must come from the operator.
    pub html: Option<String>,
    pub cc: Vec<String>,
    pub attachments: Vec<Attachment>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    #[serde(rename = "type")]
    pub media_type: String,
    pub base64: String,
}

impl Notification {
    pub fn new(id: NotificationId, kind: NotificationKind, source: &str, subject: String, summary: String) -> Self {
        Self {
            id,
            kind,
            priority: if kind == NotificationKind::Complaint { Priority::High } else { Priority::Normal },
            source: source.into(),
            from: None,
            from_name: None,
            subject,
            order_ids: Vec::new(),
            summary,
            message: None,
            case: None,
            case_number: None,
            follow_up: false,
            approval: None,
            link: None,
            buttons: Vec::new(),
            mail: None,
            quotes: Vec::new(),
        }
    }

    /// One line that says what this is.
    pub fn headline(&self) -> String {
        match self.kind {
            NotificationKind::Complaint if self.follow_up => format!("Follow-up: {}", self.subject),
            NotificationKind::Unanswered => format!("Unanswered: {}", self.subject),
            NotificationKind::Complaint => format!("Complaint: {}", self.subject),
            _ => self.subject.clone(),
        }
    }

    /// The rest, as plain text.
    pub fn details(&self) -> String {
        let mut lines = vec![self.summary.clone(), String::new()];
        lines.extend(self.from.iter().map(|from| match &self.from_name {
            Some(name) => format!("From: {name} ({from})"),
            None => format!("From: {from}"),
        }));
        if !self.order_ids.is_empty() {
            lines.push(format!("Orders: {}", self.order_ids.join(", ")));
        }
        lines.push(format!("Source: {}", self.source));
        lines.extend(self.link.iter().map(|link| format!("Original: {link}")));
        let case = self.case_number.map(|number| number.to_string()).or(self.case.as_ref().map(ToString::to_string));
        lines.extend(case.map(|case| format!("To take it: postroom case ack {case}")));
        lines.extend(
            self.approval.iter().map(|id| format!("To answer: postroom approve {id}, or postroom reject {id}")),
        );
        lines.extend(self.message.iter().map(|message| format!("More: postroom why {message}")));
        lines.join("\n")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NotificationKind {
    Complaint,
    /// A source has stopped, or has recovered.
    Alert,
    /// A message that is passed on: by a route, or because nobody else has seen it.
    Message,
    /// An approval or a question that waits for an answer.
    Approval,
    /// What the agent made of an event, or why it could not.
    Answer,
    /// Many notifications in one.
    Summary,
    /// What was done in a day, and what still waits.
    Digest,
    /// A message whose answer is overdue.
    Unanswered,
    /// How the last week went.
    Report,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Priority {
    Normal,
    High,
}
