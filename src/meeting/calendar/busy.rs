//! The times at which a calendar shows its owner as busy.

use std::collections::BTreeMap;

use super::ics::{self, Component};
use super::rule::Budget;
use super::series::{Timeline, is_cancelled, listed};
use super::{CalendarError, Problem, Span};
use crate::domain::person::Person;

const MAX_STEPS: i64 = 1_000_000;
const MAX_BUSY: usize = 100_000;
/// Every occurrence carries its UID, so a longer one is left off.
const MAX_UID_BYTES: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Busy {
    pub span: Span,
    pub uid: Option<String>,
    /// An invitation that the owner has yet to answer, where the calendar tells.
    pub unanswered: bool,
}

/// The busy times that overlap `window`, in order. Whatever leaves them in doubt is an error.
pub fn busy(ics: &[u8], window: Span, owner: &Person) -> Result<Vec<Busy>, CalendarError> {
    let mut budget = Budget(MAX_STEPS);
    let mut busy = Vec::new();
    for calendar in ics::parse(ics)? {
        let mut timeline = Timeline::new(&calendar, owner.timezone, &mut budget);
        let mut by_uid: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for event in calendar.children("VEVENT") {
            // An event with no UID is a series of its own.
            by_uid.entry(event.text("UID").ok_or(event.line)).or_default().push(event);
        }
        for (uid, events) in by_uid {
            let uid = uid.ok().filter(|uid| uid.len() <= MAX_UID_BYTES);
            let spans = timeline.occurrences(&events, window, &|event| takes_time(event, owner))?;
            if let Some(event) = events.first().filter(|_| busy.len() + spans.len() > MAX_BUSY) {
                return Err(CalendarError::Event { line: event.line, problem: Problem::TooMany });
            }
            busy.extend(spans.into_iter().map(|span| Busy { span, uid: uid.clone(), unanswered: false }));
        }
        for list in calendar.children("VFREEBUSY") {
            for (property, text) in listed(list, "FREEBUSY").filter(|(each, _)| !each.parameter_says("FBTYPE", "FREE"))
            {
                let faulty = |problem| CalendarError::Event { line: list.line, problem };
                let span = timeline.period(property, text).map_err(faulty)?;
                if !span.overlaps(window) {
                    continue;
                }
                if busy.len() >= MAX_BUSY {
                    return Err(faulty(Problem::TooMany));
                }
                busy.push(Busy { span, uid: None, unanswered: false });
            }
        }
    }
    busy.retain(|busy| busy.span.start < busy.span.end && busy.span.overlaps(window));
    busy.sort_by_key(|busy| busy.span);
    Ok(busy)
}

fn takes_time(event: &Component, owner: &Person) -> bool {
    let declined = event.all("ATTENDEE").any(|attendee| {
        attendee.parameter_says("PARTSTAT", "DECLINED")
            && attendee.person().is_some_and(|person| owner.has_address(&person.address))
    });
    !(declined
        || event.says("TRANSP", "TRANSPARENT")
        || is_cancelled(event)
        || event.says("X-MICROSOFT-CDO-BUSYSTATUS", "FREE"))
}
