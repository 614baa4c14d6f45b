//! An iTIP REQUEST or COUNTER (RFC 5546 §3.2.2, §3.2.7), and the times that it asks for.

use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;

use super::Span;
use super::decision::search_range;
use super::ics::{self, Component, Property};
use super::rule::{Budget, Rule};
use super::series::{Timeline, is_cancelled, is_instance, latest};
use super::value::{Form, Written};
use crate::domain::message::Contact;
use crate::domain::person::Person;

const MAX_BYTES: usize = 2 << 20;
const MAX_STEPS: i64 = 150_000;
/// How much of a series is checked, from its next occurrence on.
const HORIZON: TimeDelta = TimeDelta::weeks(8);
/// How far ahead that next occurrence is looked for.
const NEXT_WITHIN: TimeDelta = TimeDelta::days(2 * 366);
/// A series that lasts longer than this is taken as endless.
const LONGEST_SERIES: TimeDelta = TimeDelta::days(10 * 366);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invitation {
    /// Empty when the sender gave none.
    pub uid: String,
    pub summary: Option<String>,
    /// The meeting, or the first of a series. Absent when the time or its zone cannot be resolved.
    pub span: Option<Span>,
    pub all_day: bool,
    /// When the meeting or the series is over. Absent when that is never, or not known.
    pub ends: Option<DateTime<Utc>>,
    pub organizer: Option<Contact>,
    pub attendees: Vec<Contact>,
    /// An attendee proposes this time to the organiser, in place of the planned one.
    pub is_counter: bool,
    /// The VTIMEZONEs, and the latest VEVENTs of this UID.
    pub(super) calendar: Component,
    pub(super) zone: Tz,
    /// It was read from a CANCEL, or from a REQUEST whose events are all cancelled.
    pub(super) cancels: bool,
}

/// The first invitation among a mail's calendar parts. `zone` is the owner's, for floating times and whole days.
pub fn invitation(parts: &[String], zone: Tz) -> Option<Invitation> {
    read_all(parts, zone).find(|invitation| !invitation.cancels)
}

/// Whether one of the parts cancels or answers an invitation.
pub fn is_notice(parts: &[String]) -> bool {
    calendars(parts).any(|(method, _)| matches!(method.as_str(), "CANCEL" | "REPLY" | "DECLINECOUNTER"))
        || read_all(parts, Tz::UTC).any(|invitation| invitation.cancels)
}

pub(super) fn read_all(parts: &[String], zone: Tz) -> impl Iterator<Item = Invitation> {
    calendars(parts)
        .filter(|(method, _)| matches!(method.as_str(), "REQUEST" | "COUNTER" | "CANCEL"))
        .filter_map(move |(method, calendar)| Invitation::read(&calendar, &method, zone))
}

/// Each with its METHOD, which some programs put inside the event.
fn calendars(parts: &[String]) -> impl Iterator<Item = (String, Component)> {
    let all = parts.iter().filter(|part| part.len() <= MAX_BYTES);
    all.flat_map(|part| ics::parse(part.as_bytes()).unwrap_or_default()).filter_map(|calendar| {
        let method = calendar.text("METHOD").or_else(|| calendar.children("VEVENT").next()?.text("METHOD"))?;
        Some((method.to_ascii_uppercase(), calendar))
    })
}

impl Invitation {
    fn read(request: &Component, method: &str, zone: Tz) -> Option<Self> {
        let uid = request.children("VEVENT").next()?.text("UID");
        let mut events =
            latest(&request.children("VEVENT").filter(|event| event.text("UID") == uid).collect::<Vec<_>>());
        events.sort_by_cached_key(|event| (is_instance(event), is_cancelled(event), event.text("DTSTART")));
        let main = *events.first()?;
        let cancels = method == "CANCEL" || events.iter().all(|event| is_cancelled(event));
        let properties = request.all("X-WR-TIMEZONE").cloned().collect();
        let children = request.children("VTIMEZONE").chain(events).cloned().collect();
        let start = main.get("DTSTART").and_then(|start| Written::parse(&start.value));
        let mut invitation = Self {
            uid: uid.unwrap_or_default(),
            summary: main.text("SUMMARY"),
            span: None,
            all_day: start.is_some_and(|start| start.form == Form::Date),
            ends: None,
            organizer: main.get("ORGANIZER").and_then(Property::person),
            attendees: main.all("ATTENDEE").filter_map(Property::person).collect(),
            is_counter: method == "COUNTER",
            calendar: Component { properties, children, ..Component::default() },
            zone,
            cancels,
        };
        invitation.span = invitation.with_timeline(|timeline| timeline.span(main).ok());
        invitation.ends = invitation.last_end();
        Some(invitation)
    }

    /// Who waits for the answer, if the invitation says so. For a counter-proposal it is the mail's sender.
    pub fn asker(&self) -> Option<&Contact> {
        self.organizer.as_ref().filter(|_| !self.is_counter)
    }

    /// False only if it says so. Many programs leave RSVP out, and still wait for an answer.
    pub fn wants_reply(&self, owner: &Person) -> bool {
        let mut lines: Vec<_> = self.events().take(1).flat_map(|event| event.all("ATTENDEE")).collect();
        let is_owner = |line: &&Property| line.person().is_some_and(|person| owner.has_address(&person.address));
        // The owner may be invited through a list, and then every line may be theirs.
        if lines.iter().any(is_owner) {
            lines.retain(is_owner);
        }
        let is_excused =
            |line: &&Property| line.parameter_says("RSVP", "FALSE") || line.parameter_says("ROLE", "NON-PARTICIPANT");
        let is_unread = self.organizer.as_ref().is_some_and(|organizer| {
            let address = organizer.address.to_ascii_lowercase().replace(['-', '_', '.'], "");
            address.starts_with("noreply") || address.starts_with("donotreply")
        });
        lines.iter().any(|line| line.parameter_says("RSVP", "TRUE"))
            || !is_unread && (lines.is_empty() || !lines.iter().all(is_excused))
    }

    /// The range for which busy times are needed, to decide and to offer other times.
    pub fn window(&self, now: DateTime<Utc>) -> Option<Span> {
        let asked = self.asked(now)?;
        let end = asked.iter().map(|span| span.end).max()?;
        Some(search_range(Span { start: asked.first()?.start, end }))
    }

    pub fn has_passed(&self, now: DateTime<Utc>) -> bool {
        self.ends.is_some_and(|end| end <= now)
    }

    /// Whether it is for more than one date.
    pub fn is_series(&self) -> bool {
        let repeats = |event: &Component| event.get("RRULE").or(event.get("RDATE")).is_some() && !is_instance(event);
        self.events().count() > 1 || self.events().any(repeats)
    }

    /// The times to check, in order and at least one: those to come within the horizon, or else the one that passed.
    pub fn asked(&self, now: DateTime<Utc>) -> Option<Vec<Span>> {
        let span = self.span?;
        if self.has_passed(now) {
            return Some(vec![span]);
        }
        let mut coming = self.occurrences(Span { start: now, end: now.max(span.start) + NEXT_WITHIN })?;
        let horizon = coming.first()?.start + HORIZON;
        coming.retain(|span| span.start <= horizon);
        Some(coming)
    }

    fn last_end(&self) -> Option<DateTime<Utc>> {
        let first = self.span?;
        let mut rules = self.events().filter(|event| !is_instance(event)).flat_map(|event| event.all("RRULE"));
        if rules.any(|rule| Rule::parse(&rule.value).is_ok_and(|rule| rule.is_endless())) {
            return None;
        }
        let limit = first.end + LONGEST_SERIES;
        let all = self.occurrences(Span { start: first.start - NEXT_WITHIN, end: limit + NEXT_WITHIN })?;
        Some(all.iter().map(|span| span.end).max().unwrap_or(first.end)).filter(|&end| end < limit)
    }

    fn occurrences(&self, window: Span) -> Option<Vec<Span>> {
        let events: Vec<_> = self.events().collect();
        self.with_timeline(|timeline| timeline.occurrences(&events, window, &|event| !is_cancelled(event)).ok())
    }

    /// The whole series first, if it is among them.
    pub(super) fn events(&self) -> impl Iterator<Item = &Component> {
        self.calendar.children("VEVENT")
    }

    pub(super) fn with_timeline<T>(&self, work: impl FnOnce(&mut Timeline) -> T) -> T {
        work(&mut Timeline::new(&self.calendar, self.zone, &mut Budget(MAX_STEPS)))
    }
}
