//! What earlier requests mean for a new one: which of them it replaces, and which times they hold.
//!
//! Postroom does not write to the calendar, so a time that a reply accepts is held here until the meeting is over.

use chrono::{DateTime, Utc};

use crate::calendar::{Revision, Span};
use crate::id::MessageId;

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
            _ if !other.same_meeting => current.held.extend(other.holds.iter().map(|span| (message.clone(), *span))),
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
