//! What triage concludes about a message. Text can sway a verdict, but only code turns one into actions.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    strum::VariantNames,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Label {
    Meeting,
    Complaint,
    Marketing,
    Other,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub label: Label,
    /// From 0 to 1.
    pub confidence: f64,
    pub stage: Stage,
    /// The weights that judged its wording, such as `built-in 3fa9c1d2`. None if no trained model was asked.
    #[serde(default)]
    pub model: Option<String>,
    /// What the shipped model made of its wording, before any protection and before what a person has taught.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chances: Option<Chances>,
    #[serde(default)]
    pub author: Author,
    pub archive: bool,
    pub escalate: bool,
    pub order_ids: Vec<String>,
    pub meeting: Option<Meeting>,
    /// Never empty.
    pub reasons: Vec<Reason>,
}

impl Verdict {
    /// Below this confidence a trained model's label is worth a second opinion.
    const SURE: f64 = 0.85;

    pub fn has(&self, signal: Signal) -> bool {
        self.reasons.iter().any(|reason| reason.signal == signal)
    }

    pub fn has_any(&self, signals: &[Signal]) -> bool {
        signals.iter().any(|&signal| self.has(signal))
    }

    /// Whether somebody outside waits for a person's answer. When triage cannot tell, somebody does.
    pub fn is_owed_an_answer(&self) -> bool {
        let unwanted = self.archive || self.stage == Stage::Owner && self.label == Label::Marketing;
        self.author == Author::Person && !unwanted
    }

    /// Whether a language model may take the message up. The owner's word and hard facts are never in doubt.
    pub fn is_unsure(&self) -> bool {
        matches!(self.stage, Stage::Model | Stage::Encoder) && self.confidence < Self::SURE
    }
}

/// A probability for each label.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Chances {
    pub meeting: f32,
    pub complaint: f32,
    pub marketing: f32,
    pub other: f32,
}

/// Who wrote a message, as far as that decides whether it needs an answer.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Author {
    /// Somebody outside, also if a group, form or marketplace relayed their words. It is the choice in any doubt.
    #[default]
    Person,
    /// Somebody outside who says thanks and nothing more.
    Thanks,
    /// Somebody of the owner's own organisation, or the owner.
    Colleague,
    /// A stranger who wants to sell something.
    Pitch,
    /// The sender of a mailing.
    Bulk,
    /// A program.
    Automatic,
}

/// What chose the label.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[strum(to_string = "the owner's rule or correction")]
    Owner,
    #[strum(to_string = "a hard fact")]
    Fact,
    #[strum(to_string = "the built-in model")]
    Model,
    #[strum(to_string = "the encoder")]
    Encoder,
    #[strum(to_string = "the language model")]
    Llm,
}

/// The time that a message asks for, and what the calendar says to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Meeting {
    /// Absent when the time or its zone cannot be resolved.
    pub start: Option<DateTime<Utc>>,
    pub end: Option<DateTime<Utc>>,
    pub answer: Answer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Answer {
    Accept,
    Decline,
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    /// The part that may stand in a bundle.
    pub signal: Signal,
    /// A sentence for a person. It may quote the message.
    pub text: String,
}

impl Reason {
    pub fn new(signal: Signal, text: impl Into<String>) -> Self {
        Self { signal, text: text.into() }
    }
}

/// The kinds of evidence that triage weighs. Each displays as a phrase for a reviewer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    #[strum(to_string = "carries a calendar invitation")]
    Invitation,
    #[strum(to_string = "is an invitation that came as a web link")]
    InvitationAsLink,
    #[strum(to_string = "the calendar is free then")]
    CalendarFree,
    #[strum(to_string = "the calendar is busy then")]
    CalendarBusy,
    #[strum(to_string = "the calendar could not say")]
    CalendarUnknown,
    #[strum(to_string = "the reply waits for the calendar")]
    CalendarAwaited,
    #[strum(to_string = "the meeting has passed")]
    MeetingPassed,
    #[strum(to_string = "the time is outside working hours")]
    OutsideHours,
    #[strum(to_string = "an earlier reply accepts another meeting then")]
    TimeHeld,
    #[strum(to_string = "the time is unclear")]
    TimeUnclear,
    #[strum(to_string = "changes or cancels an earlier request")]
    Replaces,
    #[strum(to_string = "a later revision has come already")]
    Outdated,
    #[strum(to_string = "an earlier reply accepts it already")]
    AlreadyAnswered,
    #[strum(to_string = "is no request to this person")]
    NotAsked,
    #[strum(to_string = "another open draft accepts the same time")]
    TimeContested,
    #[strum(to_string = "reads as a complaint")]
    ComplaintWording,
    #[strum(to_string = "reads as a promotion")]
    PromotionalWording,
    #[strum(to_string = "the language model chose the label")]
    LlmLabel,
    #[strum(to_string = "the language model's label was not taken")]
    LlmOverruled,
    #[strum(to_string = "the language model gave no usable answer")]
    LlmSilent,
    #[strum(to_string = "the language model wrote the draft's opening")]
    LlmWorded,
    #[strum(to_string = "was sent in bulk")]
    Bulk,
    #[strum(to_string = "a person has answered it already")]
    AnsweredByHand,
    #[strum(to_string = "the owner flagged it")]
    Flagged,
    #[strum(to_string = "a rule of the owner's labels it")]
    Rule,
    #[strum(to_string = "the owner corrected it, or its sender's mail")]
    Corrected,
    #[strum(to_string = "what the owner did with earlier mail decided")]
    Learned,
    #[strum(to_string = "the owner keeps such mail")]
    Kept,
    #[strum(to_string = "the owner has written to its sender")]
    WrittenTo,
    #[strum(to_string = "its sender failed DMARC")]
    Forged,
    #[strum(to_string = "is Postroom's own mail")]
    OwnMail,
    #[strum(to_string = "asks in words to meet")]
    MeetingWording,
    #[strum(to_string = "carries calendar data that asks for no answer")]
    CalendarNotice,
    #[strum(to_string = "names an order")]
    OrderId,
    #[strum(to_string = "was relayed by a form or group")]
    Relayed,
    #[strum(to_string = "comes from a colleague")]
    Colleague,
    #[strum(to_string = "may have been typed by a person")]
    Typed,
    #[strum(to_string = "is a bounce")]
    Bounce,
    #[strum(to_string = "is an automatic reply")]
    AutomaticReply,
    #[strum(to_string = "was sent by a program")]
    Automated,
    #[strum(to_string = "is a notice about security, money or a delivery")]
    Notice,
    #[strum(to_string = "is a reply")]
    Reply,
    #[strum(to_string = "is a timer, a file, a timeout or an alert")]
    OwnEvent,
    #[strum(to_string = "is part of the work on a pull request")]
    ShopTalk,
    #[strum(to_string = "nothing calls for action")]
    Nothing,
}
