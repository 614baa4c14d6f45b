//! What Postroom means to do. An action is stored, then performed, then read back.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::button::Button;
use crate::case::Offer;
use crate::id::{AccountId, ActionId, ApprovalId, CaseId, KeyedHash, MessageId, NotificationId};
use crate::message::{Conversation, Person};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    /// Put a reply in the mailbox's drafts.
    Draft {
        reply: Reply,
        parent: Place,
        #[serde(default)]
        offer: Option<Offer>,
    },
    /// Remove Postroom's own unedited draft: the undo of `Draft`.
    Withdraw { draft: ActionId, content: KeyedHash },
    /// Move a mail from the inbox to the archive.
    Archive { place: Place },
    /// Move it back: the undo of `Archive`.
    Restore { archive: ActionId, place: Place },
    /// Tell a person of a complaint.
    Escalate { notification: Notification },
    /// Tell the operator of Postroom's own health.
    Alert { notification: Notification },
    /// Pass a message on, or ask for an approval.
    Notify { notification: Notification },
    /// Transmit an approved draft, if it is still as Postroom wrote it.
    Send { draft: ActionId, content: KeyedHash, reply: Reply },
    /// Post an answer to a chat message, which a person wrote or approved.
    Reply { conversation: Conversation, text: String },
    /// Send one of the acceptance run's own mails.
    Letter { letter: Letter },
}

impl Action {
    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Draft { .. } => ActionKind::Draft,
            Self::Withdraw { .. } => ActionKind::Withdraw,
            Self::Archive { .. } => ActionKind::Archive,
            Self::Restore { .. } => ActionKind::Restore,
            Self::Escalate { .. } => ActionKind::Escalate,
            Self::Alert { .. } => ActionKind::Alert,
            Self::Notify { .. } => ActionKind::Notify,
            Self::Send { .. } | Self::Letter { .. } => ActionKind::Send,
            Self::Reply { .. } => ActionKind::Reply,
        }
    }

    pub fn notification(&self) -> Option<&Notification> {
        match self {
            Self::Escalate { notification } | Self::Alert { notification } | Self::Notify { notification } => {
                Some(notification)
            }
            _ => None,
        }
    }

    /// What it would say to a correspondent.
    pub fn words(&self) -> Option<&str> {
        match self {
            Self::Send { reply: Reply { text, .. }, .. } | Self::Reply { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The action that this one reverses.
    pub fn undoes(&self) -> Option<&ActionId> {
        match self {
            Self::Withdraw { draft: undone, .. } | Self::Restore { archive: undone, .. } => Some(undone),
            _ => None,
        }
    }
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ActionKind {
    Draft,
    Withdraw,
    Archive,
    Restore,
    Escalate,
    Alert,
    Notify,
    Send,
    Reply,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ActionState {
    AwaitingApproval,
    /// Waiting for its first or next attempt.
    Ready,
    Done,
    /// No longer right to do, so left undone.
    Skipped,
    Failed,
    /// It may have taken effect, and Postroom cannot look.
    Unknown,
    /// Planned in shadow mode, and never performed.
    Shadow,
    Undone,
}

/// Why an action that was planned is no longer right to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    #[strum(to_string = "the mail has moved or been deleted")]
    Moved,
    #[strum(to_string = "the owner has flagged the mail")]
    Flagged,
    #[strum(to_string = "the owner has written to the sender, or corrected their mail")]
    KnownSender,
    #[strum(to_string = "moving the mail would move the rest of its thread too")]
    Thread,
    #[strum(to_string = "the meeting has passed")]
    MeetingPassed,
    #[strum(to_string = "a later message has changed or cancelled the meeting")]
    Replaced,
    #[strum(to_string = "the draft has been edited, sent or deleted")]
    DraftChanged,
    #[strum(to_string = "this mailbox cannot do it safely")]
    Unsupported,
    #[strum(to_string = "the operator called it off")]
    Cancelled,
    #[strum(to_string = "it was not approved")]
    NotApproved,
    #[strum(to_string = "the operator dismissed it, and it may have arrived")]
    Dismissed,
}

/// What an attempt achieved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// The mail was found at its new place, and no longer at the old one.
    Moved(Place),
    /// The draft was read back, with this content.
    Drafted(KeyedHash),
    /// The draft was looked for again, and is gone.
    Withdrawn,
    /// The service accepted the notification, the reply or the letter.
    Delivered,
    /// The provider took the mail. `draft_remains` where Postroom is to remove the draft.
    Sent {
        draft_remains: bool,
    },
    Skipped(Skip),
}

/// Where an action takes effect. Each destination has its own lane in the outbox.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    Mailbox(AccountId),
    /// Somebody outside, through this account. What may have reached them is never repeated unasked.
    Correspondent(AccountId),
    /// A `[[notify]]` entry, by name.
    Channel(String),
    /// Standard error, for want of a channel.
    Log,
}

/// An action with what the outbox needs to file it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Intent {
    pub id: ActionId,
    pub message: Option<MessageId>,
    pub destination: Destination,
    /// Actions of one thread and destination are performed in order.
    pub thread: String,
    pub action: Action,
}

impl Intent {
    /// The id follows from `cause`, the kind and the destination, so planning the same thing twice stores it once.
    pub fn new(
        cause: &str,
        message: Option<&MessageId>,
        destination: Destination,
        thread: &str,
        action: Action,
    ) -> Self {
        let to = match &destination {
            Destination::Mailbox(account) | Destination::Correspondent(account) => account.as_str(),
            Destination::Channel(name) => name,
            Destination::Log => "",
        };
        let id = ActionId::derive(&[cause, &action.kind().to_string(), to]);
        Self { id, message: message.cloned(), destination, thread: thread.into(), action }
    }

    /// An action has one undo, whoever asks for it.
    pub fn undoing(done: &ActionId, message: MessageId, destination: Destination, action: Action) -> Self {
        Self::new(done.as_str(), Some(&message), destination, done.as_str(), action)
    }
}

/// Where a mail lies. This changes with each move, while its identity does not.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "in", rename_all = "snake_case")]
pub enum Place {
    Imap(ImapPlace),
    Maildir(MaildirPlace),
    Unipile(UnipilePlace),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImapPlace {
    /// As the server spells it.
    pub folder: String,
    pub uid_validity: u32,
    pub uid: u32,
    /// With `size`, what finds the mail again once its UID is void.
    pub message_id: Option<String>,
    pub size: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MaildirPlace {
    /// The file's name without its flags.
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnipilePlace {
    pub id: String,
    /// With `date`, what finds the mail again once a move has changed its id.
    pub message_id: Option<String>,
    pub date: Option<DateTime<Utc>>,
}

/// A reply to a correspondent, in a form that any mailbox can render.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    pub from: Person,
    pub to: Person,
    pub subject: String,
    pub text: String,
    /// Message ids, without angle brackets.
    pub in_reply_to: Option<String>,
    pub references: Vec<String>,
    /// An iTIP REPLY.
    pub calendar: Option<String>,
    /// After this the reply is pointless.
    pub expires: Option<DateTime<Utc>>,
}

/// A mail that Postroom sends from the mailbox.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Letter {
    pub to: Person,
    pub subject: String,
    pub text: String,
    pub html: Option<String>,
    /// An iTIP REQUEST.
    pub calendar: Option<String>,
    /// The value of `List-Unsubscribe`, with its angle brackets.
    pub unsubscribe: Option<String>,
}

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
    pub subject: String,
    pub order_ids: Vec<String>,
    pub summary: String,
    /// What `postroom why` takes.
    pub message: Option<MessageId>,
    /// What `postroom case` takes.
    #[serde(default)]
    pub case: Option<CaseId>,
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
            subject,
            order_ids: Vec::new(),
            summary,
            message: None,
            case: None,
            approval: None,
            link: None,
            buttons: Vec::new(),
            mail: None,
        }
    }

    /// One line that says what this is.
    pub fn headline(&self) -> String {
        match self.kind {
            NotificationKind::Complaint => format!("Complaint: {}", self.subject),
            _ => self.subject.clone(),
        }
    }

    /// The rest, as plain text.
    pub fn details(&self) -> String {
        let mut lines = vec![self.summary.clone(), String::new()];
        lines.extend(self.from.iter().map(|from| format!("From: {from}")));
        if !self.order_ids.is_empty() {
            lines.push(format!("Orders: {}", self.order_ids.join(", ")));
        }
        lines.push(format!("Source: {}", self.source));
        lines.extend(self.link.iter().map(|link| format!("Original: {link}")));
        lines.extend(self.case.iter().map(|case| format!("To take it: postroom case ack {case}")));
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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Priority {
    Normal,
    High,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    #[default]
    Act,
    /// Decide and record, and perform nothing.
    Shadow,
}
