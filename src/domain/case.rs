//! What waits for a person: cases, approvals and questions.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::action::Destination;
use crate::domain::id::RunId;
use crate::domain::notification::Notification;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CaseState {
    Open,
    /// Somebody has taken it.
    Acknowledged,
    Resolved,
}

/// What happened to a case after it was opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CaseChange {
    /// A follow-up joined it, which opens it again.
    Joined,
    /// Nobody had taken it in time, so it was notified again.
    Raised,
    Acknowledged,
    Resolved,
    /// A word of thanks, or a copy of one of its mails, joined it and left its state as it was.
    Added,
    Assigned,
    Snoozed,
    Noted,
    /// By a person, or because its snooze had ended.
    Reopened,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ApprovalState {
    Pending,
    Approved,
    Rejected,
    /// The deadline passed, which is a no.
    Expired,
    /// The draft was edited, sent or deleted by hand, or its meeting or the run that asked was called off.
    Cancelled,
}

/// Who did something.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Actor {
    /// By a command, or with the operator's token.
    Operator,
    /// One of the team, by their id.
    Person(String),
    /// Somebody who is only listed in a chat's `approvers`. It holds the service and its id for them.
    Approver(String),
    /// By what they did in the mailbox, the chat or the pull request.
    Colleague,
    /// By a tool: in this run or, with none, for `tools call` or an MCP client.
    Agent(Option<RunId>),
    /// By changing or cancelling their request.
    Sender,
    Deadline,
}

/// An `Actor` without the name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum By {
    #[strum(to_string = "the operator")]
    Operator,
    #[strum(to_string = "a person of the team")]
    Person,
    #[strum(to_string = "an approver's button")]
    Approver,
    #[strum(to_string = "somebody in its mailbox, chat or pull request")]
    Colleague,
    #[strum(to_string = "an agent")]
    Agent,
    #[strum(to_string = "a later message from the sender")]
    Sender,
    #[strum(to_string = "the deadline")]
    Deadline,
}

/// What somebody asked Postroom to do, other than to settle a case or an approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    #[strum(to_string = "The reply was written")]
    Reply,
    #[strum(to_string = "The draft was written")]
    Draft,
    #[strum(to_string = "The undo was asked for")]
    Undo,
    #[strum(to_string = "The retry was asked for")]
    Retry,
    #[strum(to_string = "The correction was made")]
    Correct,
    #[strum(to_string = "The correction was withdrawn")]
    WithdrawCorrection,
    #[strum(to_string = "The held time was released")]
    ReleaseHold,
}

/// What ties a message to a case. The store keeps only a keyed hash of each.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CaseKeys {
    /// The message joins the case that has one of these.
    pub sought: Vec<String>,
    /// What its case is found by afterwards.
    pub filed: Vec<String>,
    /// Equal for the copies of one mail in several mailboxes.
    pub content: String,
}

/// A message that opens a case or may belong to one.
#[derive(Debug, Clone)]
pub struct CaseEntry {
    /// With no case to join, it opens one.
    pub complaint: bool,
    /// It joins a case without opening it again.
    pub only_thanks: bool,
    pub keys: CaseKeys,
    pub notification: Notification,
    /// Where a new case is notified.
    pub channels: Vec<Destination>,
}

/// How a finished draft is put to the approvers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub channels: Vec<Destination>,
    pub timeout: Duration,
    pub source: String,
    /// Sending an answer to an invitation also writes to the calendar, which the approvers must be told.
    #[serde(default)]
    pub sets_response: bool,
}

/// Where a case goes when it is raised for the `raised`-th time: first to its own channels again, then to each
/// other channel in turn, and after that to all.
pub fn ladder(own: &[Destination], all: &[Destination], raised: usize) -> Vec<Destination> {
    let (own, others): (Vec<_>, Vec<_>) = all.iter().cloned().partition(|channel| own.contains(channel));
    match raised.checked_sub(2).map(|step| others.get(step)) {
        None if !own.is_empty() => own,
        Some(Some(next)) => vec![next.clone()],
        _ => all.to_vec(),
    }
}

/// The wait before the next raise. Once every channel has been told it doubles each time, up to eightfold.
pub fn patience(raise_after: Duration, channels: usize, raised: usize) -> Duration {
    raise_after * (1 << raised.saturating_sub(channels).min(3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_climbs_from_its_own_channels_through_each_other_one_to_all() {
        let all = ["a", "b", "c"].map(|name| Destination::Channel(name.into()));
        let steps: Vec<_> = (1..=4).map(|raised| ladder(&all[1..2], &all, raised)).collect();
        assert_eq!(steps, [&all[1..2], &all[0..1], &all[2..3], &all[..]]);
        assert_eq!(ladder(&[Destination::Channel("removed".into())], &all, 1), all);
    }
}
