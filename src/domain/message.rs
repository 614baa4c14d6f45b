//! What every source is normalised to, by a pure function of the stored bytes.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use chrono::{DateTime, FixedOffset, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::id::ActionId;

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
    strum::VariantNames,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventType {
    WebMessage,
    /// A message in Slack, Telegram or another chat.
    ImMessage,
    /// Any inbound mail.
    EmailReply,
    GithubPrUpdate,
    TimerTrigger,
    FileChange,
    /// A question went unanswered.
    UserTimeout,
    /// A registered process is overdue.
    ProcessTimeout,
    SystemAlert,
}

impl EventType {
    /// Whether somebody outside wrote the text. The others are the operator's own machinery.
    pub fn is_correspondence(self) -> bool {
        matches!(self, Self::WebMessage | Self::ImMessage | Self::EmailReply | Self::GithubPrUpdate)
    }
}

/// How a message's stored bytes are to be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Format {
    Event,
    Github,
    Mime,
    Unipile,
    Slack,
    Telegram,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub event_type: EventType,
    pub from: Option<Contact>,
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
    pub chat: Option<Chat>,
    pub pull_request: Option<PullRequest>,
    /// Where a person can open the original.
    pub link: Option<String>,
    /// The channels that its timer or watch names.
    pub channels: Vec<String>,
    /// It is an event from a contact form.
    pub from_form: bool,
}

/// What only a chat message has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chat {
    /// It was sent to the bot alone, so nobody else has seen it.
    pub private: bool,
    /// It names the bot, or is a command.
    pub addressed: bool,
    /// Its sender passes on somebody else's words.
    pub forwarded: bool,
    /// The author of the message that it replies to, where the service says so.
    pub replies_to: Option<String>,
    pub conversation: Conversation,
}

/// Where an answer to a chat message goes, in the service's own ids.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conversation {
    pub chat: String,
    /// The thread or message to answer under.
    pub thread: Option<String>,
    /// In a Telegram channel's direct messages, whose conversation it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<i64>,
}

/// What only a GitHub message has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct PullRequest {
    /// As `owner/name`.
    #[schema(required = false)]
    pub repository: String,
    #[schema(required = false)]
    pub number: u64,
    /// GitHub's word, such as `opened` or `review_requested`.
    #[schema(required = false)]
    pub action: String,
    /// The text reviews or describes a change, or repeats earlier text, so it is no customer's complaint.
    #[serde(skip)]
    pub shop_talk: bool,
    /// The login or team that is asked for a review, or a review's author.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<String>,
    /// Who wrote it or caused it. For failed checks, that is the pull request's author.
    #[serde(skip)]
    pub voice: Voice,
    /// It is a new comment or review.
    #[serde(skip)]
    pub is_remark: bool,
    #[serde(skip)]
    pub closed_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Voice {
    #[default]
    Outsider,
    /// Somebody who can push to the repository, or whom the source lists in `staff`.
    Staff,
    Bot,
}

impl PullRequest {
    /// Whether somebody has to act on it, so that the source's audience hears of it when no route says otherwise.
    pub fn needs_attention(&self) -> bool {
        use crate::domain::pull::{CHECKS_FAILED, REVIEW_STALE};
        // A first poll can bring years of requests for pull requests that are long closed.
        let is_history = self.closed_at.is_some_and(|at| Utc::now() - at > chrono::TimeDelta::days(3));
        match self.action.as_str() {
            "review_requested" | REVIEW_STALE => !is_history,
            CHECKS_FAILED => self.voice != Voice::Outsider,
            _ => false,
        }
    }
}

/// What is kept of a message beside its bytes, for showing it and for answering it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Details {
    pub link: Option<String>,
    pub conversation: Option<Conversation>,
    pub pull_request: Option<PullRequest>,
    /// The name and the date that its sender gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date: Option<DateTime<Utc>>,
}

/// A mail that the owner wrote.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sent {
    pub at: DateTime<Utc>,
    pub subject: String,
    /// To, Cc and Bcc, in lower case.
    pub recipients: Vec<String>,
    pub in_reply_to: Vec<String>,
    /// The provider's own id for its conversation.
    pub thread: Option<String>,
    /// Postroom composed it, as a draft or on a person's word.
    pub is_postrooms: bool,
}

impl Message {
    pub fn details(&self) -> Option<Details> {
        let conversation = self.chat.as_ref().map(|chat| chat.conversation.clone());
        let name = [self.author(), self.from.as_ref()].into_iter().find_map(|contact| contact?.name.as_deref());
        let (name, date) = (name.map(|name| super::text::one_line(name, 120)), self.date.map(|date| date.to_utc()));
        let details =
            Details { link: self.link.clone(), conversation, pull_request: self.pull_request.clone(), name, date };
        (details != Details::default()).then_some(details)
    }

    pub fn new(event_type: EventType, text: impl Into<String>) -> Self {
        Self {
            event_type,
            from: None,
            subject: String::new(),
            text: text.into(),
            date: None,
            thread: None,
            mail: None,
            chat: None,
            pull_request: None,
            link: None,
            channels: Vec::new(),
            from_form: false,
        }
    }

    /// A mail's From address in lower case, which is what rules and corrections mean by its sender.
    pub fn mail_from(&self) -> Option<String> {
        self.mail.as_ref().and(self.from.as_ref()).map(|from| from.address.to_lowercase())
    }

    /// The person who wrote it. That is its correspondent, unless a list has put its own address into Reply-To.
    pub fn author(&self) -> Option<&Contact> {
        let is_list = |reply_to: &Contact| {
            let mut recipients = self.mail.iter().filter(|mail| mail.discussion).flat_map(|mail| &mail.recipients);
            recipients.any(|to| to.address.eq_ignore_ascii_case(&reply_to.address))
        };
        self.correspondent().filter(|contact| !is_list(contact)).or(self.from.as_ref())
    }

    /// Whom an answer should reach: Reply-To, else the sender.
    pub fn correspondent(&self) -> Option<&Contact> {
        self.mail.as_ref().and_then(|mail| mail.reply_to.as_ref()).or(self.from.as_ref())
    }
}

/// Message ids are kept without their angle brackets.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mail {
    pub message_id: Option<String>,
    pub in_reply_to: Vec<String>,
    pub references: Vec<String>,
    pub reply_to: Option<Contact>,
    /// To and Cc.
    pub recipients: Vec<Contact>,
    /// To alone. A recipient who is not among these is only in Cc.
    pub to: Vec<Contact>,
    /// The action that this mail claims to come from. Only the store can confirm it.
    pub claimed_action: Option<ActionId>,
    /// The distinct iCalendar parts of the mail itself, not those of a mail forwarded inside it.
    pub calendars: Vec<String>,
    /// The names of the headers that mark it as sent in bulk.
    pub bulk_headers: Vec<&'static str>,
    /// It came through a list or group to which readers can write.
    pub discussion: bool,
    /// In lower case.
    pub list_id: Option<String>,
    /// The server that claims to have found its From address forged.
    pub dmarc_failed_at: Option<String>,
    pub automation: Option<Automation>,
    /// A spam filter on its way has marked it.
    pub spam: bool,
    /// The schema.org types that its HTML declares, such as `Order` or `FlightReservation`.
    pub schema_types: Vec<String>,
    /// The first mail that is attached to it.
    pub attached: Option<Forwarded>,
}

/// Somebody else's mail, which a mail passes on. Only the person who forwards it vouches for its author.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Forwarded {
    pub from: Option<Contact>,
    pub subject: String,
    pub text: String,
    /// Its iCalendar parts.
    pub calendars: Vec<String>,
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
pub struct Contact {
    pub name: Option<String>,
    pub address: String,
}

impl Contact {
    /// Reads what `Display` writes.
    pub fn from_text(text: &str) -> Self {
        let (name, address) = text.trim().strip_suffix('>').and_then(|it| it.rsplit_once('<')).unwrap_or(("", text));
        let name = Some(name.trim().trim_matches('"')).filter(|name| !name.is_empty());
        Self { name: name.map(str::to_owned), address: address.trim().into() }
    }
}

impl fmt::Display for Contact {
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

impl Unreadable {
    pub fn crashed() -> Self {
        Self {
            defect: Defect::Crashes,
            text: "handling it crashes Postroom; deal with it by hand, and report the fault".into(),
        }
    }

    pub fn too_large(size: u64) -> Self {
        let text = format!(
            "at {size} bytes it is over the size limit; deal with it by hand, or raise `max_message_size` and run `postroom retry`"
        );
        Self { defect: Defect::TooLarge, text }
    }
}

/// A panic on one message, in our code or a library's, must not take the others with it.
pub fn guarded<T>(work: impl FnOnce() -> Result<T, Unreadable>) -> Result<T, Unreadable> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Unreadable::crashed()))
}
