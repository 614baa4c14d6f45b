//! What waits for a person: cases, approvals and questions.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::action::{Destination, Notification};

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

/// Who settled a case or an approval.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Actor {
    /// By a command or the API.
    Operator,
    /// By a button. It holds the service and its id for the person.
    Approver(String),
    /// By what they did in the mailbox.
    Colleague,
    /// By a tool.
    Agent,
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
    #[strum(to_string = "an approver's button")]
    Approver,
    #[strum(to_string = "somebody in the mailbox")]
    Colleague,
    #[strum(to_string = "an agent")]
    Agent,
    #[strum(to_string = "a later message from the sender")]
    Sender,
    #[strum(to_string = "the deadline")]
    Deadline,
}

/// What ties a message to a case. The store keeps only a keyed hash of each.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ties {
    /// The message joins the case that has one of these.
    pub sought: Vec<String>,
    /// What its case is found by afterwards.
    pub filed: Vec<String>,
    /// The mail's Message-ID, which an answer in Sent would name.
    pub mail: Option<String>,
}

/// A message that opens a case or may belong to one.
#[derive(Debug, Clone)]
pub struct Concern {
    /// With no case to join, it opens one.
    pub complaint: bool,
    pub ties: Ties,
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
