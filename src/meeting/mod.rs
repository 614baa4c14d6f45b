//! A request to meet, by invitation or in words: what earlier requests mean for it, and the words of its reply.
//!
//! Only `consult`, which asks the calendars and the store, does any I/O.

pub mod answer;
pub mod calendar;
pub mod consult;
pub mod hold;
mod text;

use chrono::{DateTime, TimeDelta, Utc};

use self::calendar::{Busy, Decision, Invitation, Span, Wish};
pub use self::text::Writer;
use crate::domain::person::Person;

/// A request that names no day is not answered after this long.
const OPEN_FOR: TimeDelta = TimeDelta::days(14);

#[derive(Debug, Clone)]
pub enum Request {
    Invitation(Box<Invitation>),
    Words { wish: Wish, sent: DateTime<Utc> },
}

impl Request {
    pub fn invitation(&self) -> Option<&Invitation> {
        match self {
            Self::Invitation(invitation) => Some(invitation),
            Self::Words { .. } => None,
        }
    }

    /// The meeting, or the first of a series. Absent when its time is unclear.
    pub fn span(&self) -> Option<Span> {
        match self {
            Self::Invitation(invitation) => invitation.span,
            Self::Words { wish, .. } => wish.span,
        }
    }

    /// The times that accepting would promise.
    pub fn asked(&self, now: DateTime<Utc>) -> Option<Vec<Span>> {
        match self {
            Self::Invitation(invitation) => invitation.asked(now),
            Self::Words { wish, .. } => Some(vec![wish.span?]),
        }
    }

    /// When a reply becomes pointless. Absent when that is never, or not known.
    pub fn ends(&self) -> Option<DateTime<Utc>> {
        match self {
            Self::Invitation(invitation) => invitation.ends,
            Self::Words { wish, sent } => {
                Some(wish.span.iter().chain(&wish.windows).map(|span| span.end).max().unwrap_or(*sent + OPEN_FOR))
            }
        }
    }

    /// The range for which busy times are needed.
    pub fn window(&self, now: DateTime<Utc>) -> Option<Span> {
        match self {
            Self::Invitation(invitation) => invitation.window(now),
            Self::Words { wish, .. } => Some(wish.window(now)),
        }
    }

    pub fn decide(&self, busy: Option<&[Busy]>, owner: &Person, now: DateTime<Utc>) -> Decision {
        match self {
            Self::Invitation(invitation) => calendar::decide(invitation, busy, owner, now),
            Self::Words { wish, .. } => calendar::decide_wish(wish, busy, owner, now),
        }
    }
}
