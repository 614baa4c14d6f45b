//! Which of two messages about one UID counts (RFC 5546 §2.1.5), and an iTIP CANCEL (§3.2.5).

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Invitation;
use super::invitation::read_all;
use super::series::{changes_onward, is_cancelled, sequence};
use crate::domain::person::Person;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    sequence: u32,
    stamp: Option<DateTime<Utc>>,
    /// The original start of the one date that it is about. Absent for the whole meeting or series.
    instance: Option<DateTime<Utc>>,
    /// It is about the later dates too.
    onward: bool,
    cancels: bool,
}

impl Revision {
    pub fn replaces(&self, other: &Self) -> bool {
        let covers = match (self.instance, other.instance) {
            (Some(own), Some(other)) => own == other || (self.onward && self.cancels && own < other),
            (Some(_), None) => false,
            // A changed date outlives a new copy of its series, unless that is rescheduled.
            (None, Some(_)) => self.cancels || self.sequence > other.sequence,
            (None, None) => true,
        };
        // Some programs cancel without raising SEQUENCE, or leave it out.
        let is_later = match (self.cancels, other.cancels) {
            (true, false) => self.stamp > other.stamp || (self.sequence, self.stamp) >= (other.sequence, other.stamp),
            (false, true) => self.stamp >= other.stamp && (self.sequence, self.stamp) > (other.sequence, other.stamp),
            _ => (self.sequence, self.stamp) >= (other.sequence, other.stamp),
        };
        covers && is_later
    }

    /// Whether it moves or cancels the date of a series that starts then.
    pub fn takes_out(&self, start: DateTime<Utc>) -> bool {
        self.instance.is_some_and(|instance| start == instance || (self.onward && start > instance))
    }
}

impl Invitation {
    /// Absent when it is about a date of a series that cannot be placed.
    pub fn revision(&self) -> Option<Revision> {
        let main = self.events().next()?;
        let instant = |name| main.get(name).map(|property| self.with_timeline(|timeline| timeline.instant(property)));
        Some(Revision {
            sequence: sequence(main),
            stamp: instant("DTSTAMP").and_then(Result::ok),
            instance: instant("RECURRENCE-ID").transpose().ok()?,
            onward: changes_onward(main),
            cancels: self.cancels,
        })
    }
}

/// The first cancellation among a mail's calendar parts, unless it only removes somebody else from the meeting.
pub fn cancellation(parts: &[String], owner: &Person) -> Option<Invitation> {
    read_all(parts, owner.timezone).find(|cancel| cancel.cancels).filter(|cancel| {
        cancel.events().any(is_cancelled)
            || cancel.attendees.is_empty()
            || cancel.attendees.iter().any(|attendee| owner.has_address(&attendee.address))
    })
}
