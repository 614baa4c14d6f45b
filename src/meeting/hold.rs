//! What earlier requests mean for a new one: which of them it replaces, and which times they hold.
//!
//! Postroom does not write to the calendar, so a time that a reply accepts is held here until the meeting is over.
//! Only a person can make it so, by approving or sending the reply. A stranger's request must not reserve time.

use chrono::{DateTime, TimeDelta, Utc};

use crate::domain::id::MessageId;
use crate::meeting::calendar::{Revision, Span};

/// What a request or a cancellation says about its meeting. The store keeps only keyed hashes of the two names.
#[derive(Debug, Clone)]
pub struct Claim {
    /// The same for all messages about one meeting: its UID and organiser or, in words, the thread and sender.
    pub meeting: String,
    pub person: String,
    /// Absent for a request in words.
    pub revision: Option<Revision>,
    pub start: Option<DateTime<Utc>>,
    /// It is in words, and names no day at all.
    pub is_vague: bool,
    /// The range in which holds matter to it.
    pub window: Option<Span>,
    pub ends: Option<DateTime<Utc>>,
}

/// How far a reply that accepts has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Commitment {
    /// It was never written, or has been withdrawn or released.
    None,
    /// It waits for a person, and holds no time.
    Drafted,
    /// It has been approved, or found in Sent.
    Held,
}

/// An earlier claim that nothing has replaced.
#[derive(Debug, Clone)]
pub struct Earlier {
    pub message: MessageId,
    pub same_meeting: bool,
    pub same_account: bool,
    pub same_person: bool,
    pub revision: Option<Revision>,
    /// Empty unless its reply accepts and still stands.
    pub holds: Vec<Span>,
    pub commitment: Commitment,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Relevance {
    /// That message is a later revision, or cancels the meeting.
    Outdated(MessageId),
    /// It only speaks again of a time that the reply to that message accepts.
    Answered(MessageId),
    Current(Current),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Current {
    pub replaces: Vec<MessageId>,
    /// The series that lose a date to it, each with the times that it still holds.
    pub shortens: Vec<(MessageId, Vec<Span>)>,
    /// The times that other meetings hold.
    pub held: Vec<(MessageId, Span)>,
    /// The times that the open drafts for other meetings accept.
    pub drafted: Vec<(MessageId, Span)>,
}

/// With the organiser in its name, another's mail with the same UID is another meeting.
pub fn meeting_name(uid: &str, organizer: &str) -> String {
    format!("uid {uid} {organizer}")
}

pub fn clash(own: &[Span], others: &[Span], gap: TimeDelta) -> bool {
    own.iter().any(|own| others.iter().any(|other| own.padded(gap).overlaps(*other)))
}

pub fn relevance(claim: &Claim, earlier: &[Earlier], now: DateTime<Utc>) -> Relevance {
    let mut current = Current::default();
    for other in earlier {
        let message = other.message.clone();
        let holds_start = other.same_person && other.holds.iter().any(|span| Some(span.start) == claim.start);
        match (claim.revision, other.revision) {
            // "See you then" must neither clash with the answer that it thanks for nor replace it.
            (None, _) if holds_start => return Relevance::Answered(message),
            (None, _) if claim.is_vague && other.same_meeting && other.holds.iter().any(|span| span.end > now) => {
                return Relevance::Answered(message);
            }
            // The invitation to what was agreed in words.
            (Some(_), None) if holds_start => {}
            _ if !other.same_meeting => {
                let times = if other.commitment == Commitment::Held { &mut current.held } else { &mut current.drafted };
                times.extend(other.holds.iter().map(|span| (message.clone(), *span)));
            }
            // Each of the owner's mailboxes answers its own copy.
            _ if !other.same_account => {}
            (Some(new), Some(old)) if new.replaces(&old) => current.replaces.push(message),
            (Some(new), Some(old)) if old.replaces(&new) => return Relevance::Outdated(message),
            (Some(new), Some(_)) => {
                let kept: Vec<_> = other.holds.iter().copied().filter(|span| !new.takes_out(span.start)).collect();
                current.shortens.extend((kept.len() < other.holds.len()).then_some((message, kept)));
            }
            _ => current.replaces.push(message),
        }
    }
    Relevance::Current(current)
}
