//! What Postroom means to do. An action is stored, then performed, then read back.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::case::Offer;
use crate::domain::id::{AccountId, ActionId, KeyedHash, MessageId};
use crate::domain::message::{Contact, Conversation};
use crate::domain::notification::Notification;
use crate::domain::place::Place;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    /// Put a reply in the mailbox's drafts.
    Draft {
        reply: MailReply,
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
    Send { draft: ActionId, content: KeyedHash, reply: MailReply },
    /// Post an answer to a chat message, which a person wrote or approved.
    #[serde(rename = "reply")]
    ChatReply { conversation: Conversation, text: String },
    /// Send a reply to a mail, which a person wrote.
    MailReply { reply: MailReply },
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
            Self::ChatReply { .. } | Self::MailReply { .. } => ActionKind::Reply,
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

    /// The mail that it would draft or send to a correspondent.
    pub fn mail(&self) -> Option<&MailReply> {
        match self {
            Self::Draft { reply, .. } | Self::Send { reply, .. } | Self::MailReply { reply } => Some(reply),
            _ => None,
        }
    }

    /// What it would say to a correspondent.
    pub fn words(&self) -> Option<&str> {
        match self {
            Self::ChatReply { text, .. } => Some(text),
            _ => self.mail().map(|reply| reply.text.as_str()),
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
    strum::VariantArray,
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

/// Each of these is a full `match`, so that a new kind cannot be added without deciding it.
impl ActionKind {
    /// Whether it is for the operator, or only ever done because a person asked.
    pub fn runs_in_shadow_mode(self) -> bool {
        match self {
            Self::Alert | Self::Restore | Self::Withdraw | Self::Reply => true,
            Self::Draft | Self::Archive | Self::Escalate | Self::Notify | Self::Send => false,
        }
    }

    /// Whether it reaches a correspondent, and so is never repeated after a crash unless a person says so.
    pub fn reaches_correspondent(self) -> bool {
        match self {
            Self::Send | Self::Reply => true,
            Self::Draft
            | Self::Withdraw
            | Self::Archive
            | Self::Restore
            | Self::Escalate
            | Self::Alert
            | Self::Notify => false,
        }
    }

    /// Whether Postroom can look up in the mailbox if it has taken effect.
    pub fn can_be_looked_up(self) -> bool {
        match self {
            Self::Draft | Self::Withdraw | Self::Archive | Self::Restore => true,
            Self::Escalate | Self::Alert | Self::Notify | Self::Send | Self::Reply => false,
        }
    }

    pub fn is_reversible(self) -> bool {
        match self {
            Self::Draft | Self::Archive => true,
            Self::Withdraw | Self::Restore | Self::Escalate | Self::Alert | Self::Notify | Self::Send | Self::Reply => {
                false
            }
        }
    }

    /// Whether it keeps words from a message's body, which retention must remove with the body.
    pub fn quotes_body(self) -> bool {
        match self {
            Self::Escalate | Self::Alert | Self::Notify | Self::Reply => true,
            Self::Draft | Self::Withdraw | Self::Archive | Self::Restore | Self::Send => false,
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
    #[strum(to_string = "the time has been taken since the reply was written")]
    TimeTaken,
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
    #[strum(to_string = "its channel is gone or is no longer in the audience, so it went to the audience")]
    Redirected,
    #[strum(to_string = "somebody took the case before it could go out")]
    CaseTaken,
    #[strum(to_string = "somebody has answered the mail meanwhile")]
    Answered,
}

impl Skip {
    pub fn was_asked_for(self) -> bool {
        matches!(self, Self::Cancelled | Self::Dismissed)
    }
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
    /// The provider took the reply. Its draft, if it has one, is still to be removed.
    Sent,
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

/// A reply to a correspondent, in a form that any mailbox can render.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MailReply {
    pub from: Contact,
    pub to: Contact,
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
    pub to: Contact,
    pub subject: String,
    pub text: String,
    pub html: Option<String>,
    /// An iTIP REQUEST.
    pub calendar: Option<String>,
    /// The value of `List-Unsubscribe`, with its angle brackets.
    pub unsubscribe: Option<String>,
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
