//! Busy times from a mailbox's default calendar. `getSchedule` would not tell an invitation's own copy from a clash.

use async_trait::async_trait;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Utc};
use chrono_tz::Tz;
use serde_json::Value;

use super::Graph;
use super::api::lacks;
use super::json::{is_true, text, timestamp};
use crate::connector::Calendar;
use crate::domain::failure::Failure;
use crate::domain::local_time::to_utc;
use crate::domain::person::Person;
use crate::evidence::receipt::Receipts;
use crate::meeting::calendar::{Busy, Span, plain_uid, zone};

const VIEW: &str = "GET /calendar/calendarView";
/// The view may match only the events that lie wholly inside it, and a long leave must be among those.
const PADDING: TimeDelta = TimeDelta::days(120);
const MAX_EVENTS: usize = 50_000;

#[async_trait]
impl Calendar for Graph {
    async fn busy(&self, window: Span, owner: &Person, receipts: &Receipts) -> Result<Vec<Busy>, Failure> {
        let mut busy = Vec::new();
        for event in self.events(window.padded(PADDING), receipts).await? {
            let response = text(&event, "/responseStatus/response");
            if is_true(&event, "/isCancelled")
                || response == Some("declined")
                || text(&event, "/showAs") == Some("free")
            {
                continue;
            }
            let at = |key: &str| {
                let time = if is_true(&event, "/isAllDay") {
                    day(&event, key).and_then(|day| to_utc(day.and_time(NaiveTime::MIN), owner.timezone))
                } else {
                    instant(&event, key)
                };
                time.ok_or_else(|| lacks(VIEW, key.trim_start_matches('/')).failure)
            };
            let span = Span { start: at("/start")?, end: at("/end")? };
            if span.start < span.end && span.overlaps(window) {
                let uid = text(&event, "/iCalUId").map(plain_uid);
                busy.push(Busy { span, uid, unanswered: response == Some("notResponded") });
            }
        }
        Ok(busy)
    }
}

impl Graph {
    /// With each series as its occurrences.
    pub(super) async fn events(&self, window: Span, receipts: &Receipts) -> Result<Vec<Value>, Failure> {
        let (start, end) = (timestamp(window.start), timestamp(window.end));
        let request = self.api.request(VIEW, &[]).query(&[
            ("startDateTime", &start),
            ("endDateTime", &end),
            ("$select", "start,end,isAllDay,isCancelled,showAs,responseStatus,iCalUId"),
            ("$top", "500"),
        ]);
        let mut events = Vec::new();
        let take = |event: Value| {
            events.push(event);
            events.len() <= MAX_EVENTS
        };
        self.api.each(request, receipts, take).await?;
        if events.len() > MAX_EVENTS {
            return Err(Failure::transient(format!("the calendar has over {MAX_EVENTS} events around the meeting")));
        }
        Ok(events)
    }
}

fn written(value: &Value, key: &str) -> Option<NaiveDateTime> {
    text(value, &format!("{key}/dateTime"))?.trim_end_matches('Z').parse().ok()
}

/// The time under `key`. One in a zone that is not known is never taken for UTC.
pub fn instant(value: &Value, key: &str) -> Option<DateTime<Utc>> {
    let zone = match text(value, &format!("{key}/timeZone"))? {
        "UTC" | "tzone://Microsoft/Utc" => Tz::UTC,
        name => zone(name)?,
    };
    to_utc(written(value, key)?, zone)
}

/// The day that begins at the time under `key`. A midnight that was turned into UTC is the nearest one.
pub fn day(value: &Value, key: &str) -> Option<NaiveDate> {
    let time = written(value, key)?;
    if time.hour() >= 11 { time.date().succ_opt() } else { Some(time.date()) }
}
