//! What every source is normalised to, by a pure function of the stored bytes.

use std::fmt;

use chrono::{DateTime, FixedOffset};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::ActionId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventType {
    /// Any inbound mail.
    EmailReply,
}

/// How a message's stored bytes are to be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Format {
    Mime,
    Unipile,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub event_type: EventType,
    pub from: Option<Person>,
    /// One line; empty when there is none.
    pub subject: String,
    /// The body as plain text, cut to a bounded length.
    pub text: String,
    /// The sender's own date, in the sender's offset.
    pub date: Option<DateTime<FixedOffset>>,
    /// Equal for the messages of one conversation.
    pub thread: Option<String>,
    /// What only mail has.
    pub mail: Option<Mail>,
}

impl Message {
    /// Whom an answer should reach: Reply-To, else the sender.
    pub fn correspondent(&self) -> Option<&Person> {
        self.mail.as_ref().and_then(|mail| mail.reply_to.as_ref()).or(self.from.as_ref())
    }
}

/// Message ids are kept without their angle brackets.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mail {
    pub message_id: Option<String>,
    pub in_reply_to: Vec<String>,
    pub references: Vec<String>,
    pub reply_to: Option<Person>,
    /// To and Cc.
    pub recipients: Vec<Person>,
    /// The action that this mail claims to come from. Only the store can confirm it.
    pub claimed_action: Option<ActionId>,
    /// The distinct iCalendar parts of the mail itself, not those of a mail forwarded inside it.
    pub calendars: Vec<String>,
    /// The names of the headers that mark it as sent in bulk.
    pub bulk_headers: Vec<&'static str>,
    /// It came through a list or group to which readers can write.
    pub discussion: bool,
    pub automation: Option<Automation>,
}

/// How the headers say that a program, not a person, sent a mail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Automation {
    /// A report on delivery or reading.
    Bounce,
    /// An answer such as an absence notice.
    Replied,
    /// Anything else, which may still carry a person's words.
    Generated,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Person {
    pub name: Option<String>,
    pub address: String,
}

impl fmt::Display for Person {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name} <{}>", self.address),
            None => f.write_str(&self.address),
        }
    }
}

/// Why a message was quarantined.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Defect {
    TooLarge,
    TooDeep,
    Malformed,
    /// Handling it ended the process several times.
    Crashes,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Unreadable {
    pub defect: Defect,
    /// For the operator. It never enters a bundle.
    pub text: String,
}
