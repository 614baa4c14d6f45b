//! Invitations, busy times and availability. Pure.

use chrono::{DateTime, NaiveDateTime, Utc};
use chrono_tz::Tz;

use crate::owner::Owner;
use crate::verdict::Answer;

/// A stretch of time. `end` is exclusive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Busy {
    pub span: Span,
    pub uid: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invitation {
    pub uid: String,
    pub summary: Option<String>,
    pub span: Option<Span>,
}

impl Invitation {
    pub fn window(&self, _now: DateTime<Utc>) -> Option<Span> {
        self.span
    }

    pub fn has_passed(&self, now: DateTime<Utc>) -> bool {
        self.span.is_some_and(|span| span.end <= now)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    pub answer: Answer,
    pub free: Vec<Span>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CalendarError {
    #[error("it is not an iCalendar file")]
    NotCalendar,
}

pub fn invitation(_parts: &[String], _zone: Tz) -> Option<Invitation> {
    None
}

pub fn busy(_ics: &[u8], _window: Span, _owner: &Owner) -> Result<Vec<Busy>, CalendarError> {
    Err(CalendarError::NotCalendar)
}

pub fn decide(_invitation: &Invitation, _busy: Option<&[Busy]>, _owner: &Owner, _now: DateTime<Utc>) -> Decision {
    Decision { answer: Answer::Unknown, free: Vec::new() }
}

pub fn zone(name: &str) -> Option<Tz> {
    name.parse().ok()
}

pub fn to_utc(local: NaiveDateTime, zone: Tz) -> Option<DateTime<Utc>> {
    local.and_local_timezone(zone).earliest().map(|time| time.to_utc())
}
