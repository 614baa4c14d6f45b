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

    /// Whether a language model may take the message up. The owner's word and hard facts are never in doubt.
    pub fn is_unsure(&self) -> bool {
        matches!(self.stage, Stage::Model | Stage::Encoder) && self.confidence < Self::SURE
    }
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
    #[strum(to_string = "the calendar is free then")]
    CalendarFree,
    #[strum(to_string = "the calendar is busy then")]
    CalendarBusy,
    #[strum(to_string = "the calendar could not say")]
    CalendarUnknown,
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
    #[strum(to_string = "the owner flagged it")]
    Flagged,
    #[strum(to_string = "a rule of the owner's labels it")]
    Rule,
    #[strum(to_string = "the owner corrected its sender's mail")]
    Corrected,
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
