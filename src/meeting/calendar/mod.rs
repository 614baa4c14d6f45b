//! Invitations, requests in words, busy times and availability. Pure.

mod busy;
mod decision;
mod ics;
mod invitation;
mod itip;
mod places;
mod revision;
mod rule;
mod series;
#[cfg(test)]
mod tests;
mod uid;
mod value;
mod words;
mod zone;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

pub use busy::{Busy, busy};
pub use decision::{Decision, decide, decide_wish};
pub use invitation::{Invitation, invitation, is_notice};
pub use revision::{Revision, cancellation};
pub use uid::plain_uid;
pub use words::{Origin, Wall, Wish, asks, wish};
pub use zone::zone;

/// A stretch of time. `end` is exclusive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Span {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
}

impl Span {
    /// A span of no length overlaps whatever is under way at that moment.
    pub fn overlaps(self, other: Self) -> bool {
        self.start == other.start || (self.start < other.end && other.start < self.end)
    }

    pub fn padded(self, gap: TimeDelta) -> Self {
        Self { start: self.start - gap, end: self.end + gap }
    }
}

/// Why a calendar cannot say when the owner is free. It gives line numbers and quotes nothing from the calendar.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CalendarError {
    #[error("the calendar is empty; export it again, or check its path or URL")]
    Empty,
    #[error("the calendar does not start with BEGIN:VCALENDAR and may be a login page; use its ICS export or link")]
    NotCalendar,
    #[error("the calendar is cut off before END:VCALENDAR; export or download it again")]
    Truncated,
    #[error("the calendar is over {} MB or {} lines; export fewer years", ics::MAX_BYTES >> 20, ics::MAX_LINES)]
    TooLarge,
    #[error("the calendar has a BEGIN or END out of place on line {line}; export it again")]
    Malformed { line: usize },
    #[error("the calendar's event on line {line} {problem}; correct or delete that event")]
    Event { line: usize, problem: Problem },
}

/// Why an event cannot be placed in time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("has a missing or unreadable date")]
    Time,
    #[error("is in a time zone that is neither known nor defined in the calendar")]
    Zone,
    #[error("repeats by a rule that is invalid or not supported")]
    Rule,
    #[error("repeats more often than can be checked")]
    TooMany,
}
