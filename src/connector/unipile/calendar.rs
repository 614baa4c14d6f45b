//! Busy times from an account's own calendars. Unipile has no free/busy route, so they come from the events.

use std::collections::HashSet;

use async_trait::async_trait;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeDelta, Utc};
use chrono_tz::Tz;
use serde_json::Value;

use super::Unipile;
use super::account::Provider;
use super::api::{MAX_PAGES, PAGE_ITEMS, Query, Route, endless, unreadable};
use super::json::Lenient;
use crate::connector::Calendar;
use crate::domain::failure::Failure;
use crate::domain::local_time::to_utc;
use crate::domain::person::Person;
use crate::evidence::receipt::Receipts;
use crate::meeting::calendar::{Busy, Span, zone};

/// `start` and `end` may match only the events that lie wholly between them, and a long leave must be among those.
const PADDING: TimeDelta = TimeDelta::days(120);
const MAX_ITEMS: usize = 50_000;
/// More than any zone's offset.
const ZONE_DOUBT: TimeDelta = TimeDelta::days(2);

#[async_trait]
impl Calendar for Unipile {
    async fn busy(&self, window: Span, owner: &Person, receipts: &Receipts) -> Result<Vec<Busy>, Failure> {
        let profile = self.accounts.profile(&self.api, receipts).await?;
        if profile.provider == Some(Provider::Imap) {
            return Err(Failure::permanent("Unipile has no calendar for an IMAP account; add another [[calendar]]"));
        }
        let mut owner = owner.clone();
        profile.address.iter().for_each(|address| owner.add_address(address));

        let account = ("account_id", profile.id.as_str());
        let mut calendars = self.pages(Route("GET /calendars", &[]), &[account], receipts).await?;
        // A colleague's calendar, or one of holidays, says nothing about the owner's time.
        calendars.retain(|each| each.flag("is_owned_by_user") != Some(false) || each.flag("is_primary") == Some(true));
        if calendars.is_empty() {
            return Err(Failure::permanent("the account has no calendar of its own; add another [[calendar]]"));
        }

        let time = |time: DateTime<Utc>| time.to_rfc3339_opts(SecondsFormat::Secs, true);
        let (start, end) = (time(window.start - PADDING), time(window.end + PADDING));
        let query = [account, ("start", &start), ("end", &end), ("expand_recurring", "true")];
        let mut busy = Vec::new();
        for calendar in &calendars {
            let id = [calendar.text("id").unwrap_or_default()];
            let events = self.pages(Route("GET /calendars/{id}/events", &id), &query, receipts).await?;
            let zone = calendar.text("timezone").and_then(zone).unwrap_or(owner.timezone);
            busy.extend(busy_times(&events, window, zone, &owner)?);
        }
        Ok(busy)
    }
}

impl Unipile {
    /// Every item of a `{data, next_cursor}` list. Without a cursor it goes on by offset, until a page adds nothing.
    async fn pages(&self, route: Route<'_>, query: &Query<'_>, receipts: &Receipts) -> Result<Vec<Value>, Failure> {
        let (mut items, mut known, mut offset) = (Vec::new(), HashSet::new(), 0);
        let (mut limit, mut next) = (Some(PAGE_ITEMS.to_string()), None::<(&str, String)>);
        for _ in 0..MAX_PAGES {
            let mut query = query.to_vec();
            query.extend(limit.as_deref().map(|limit| ("limit", limit)));
            query.extend(next.as_ref().map(|(name, value)| (*name, value.as_str())));
            let mut page = match self.api.get(route, &query, receipts).await {
                // The greatest `limit` is not documented.
                Err(refusal) if refusal.is_bad_request() && limit.is_some() => {
                    limit = None;
                    continue;
                }
                page => page?,
            };
            let data = page.take_list("data").ok_or_else(|| unreadable(route))?;
            let (before, length) = (items.len(), data.len());
            items.extend(data.into_iter().filter(|item| known.insert(item.to_string())));
            offset += length;
            if items.len() > MAX_ITEMS {
                return Err(Failure::transient(format!("Unipile lists over {MAX_ITEMS} items for {}", route.0)));
            }
            next = match (page.text("next_cursor"), &next) {
                (Some(cursor), Some((_, last))) if cursor == last => break,
                (Some(cursor), _) => Some(("cursor", cursor.to_owned())),
                (None, Some(("cursor", _))) => return Ok(items),
                (None, _) if items.len() > before => Some(("offset", offset.to_string())),
                // The offset was ignored, and a full page may hide more.
                (None, _) if length >= PAGE_ITEMS => break,
                (None, _) => return Ok(items),
            };
        }
        Err(endless(route))
    }
}

fn busy_times(events: &[Value], window: Span, zone: Tz, owner: &Person) -> Result<Vec<Busy>, Failure> {
    let expanded: HashSet<_> = events.iter().filter_map(|event| event.text("master_event_id")).collect();
    let mut busy = Vec::new();
    for event in events {
        let is_owner = |attendee: &&Value| attendee.text("email").is_some_and(|address| owner.has_address(address));
        let answer = event.list("attendees").iter().find(is_owner).and_then(|own| own.text("response_status"));
        let free = event.text("transparency") == Some("transparent") || event.flag("is_cancelled") == Some(true);
        if free || answer == Some("no") {
            continue;
        }
        if !event.list("recurrence").is_empty() && event.text("master_event_id").is_none() {
            if event.text("id").is_some_and(|id| expanded.contains(id)) {
                continue;
            }
            return Err(Failure::transient("Unipile did not list the occurrences of a repeating event"));
        }
        let [start, end] = ["start", "end"].map(|key| event.get(key).unwrap_or(&Value::Null));
        let all_day = event.flag("is_all_day") == Some(true);
        let Some((from, until)) = instant(start, all_day, zone).zip(instant(end, all_day, zone)) else {
            let day = |time| Some(date(time)?.and_time(NaiveTime::MIN).and_utc());
            let later = day(start).is_some_and(|start| start > window.end + ZONE_DOUBT);
            if later || day(end).is_some_and(|end| end < window.start - ZONE_DOUBT) {
                continue;
            }
            return Err(Failure::transient("an event in the calendar has a time or a zone that cannot be read"));
        };
        // An all-day event's end is exclusive, but one that ends as it begins still takes its day.
        let until =
            if until == from && (all_day || start.text("date").is_some()) { from + TimeDelta::days(1) } else { until };
        if from < until && from <= window.end && window.start < until {
            let span = Span { start: from, end: until };
            busy.push(Busy {
                span,
                uid: event.text("ical_uid").map(str::to_owned),
                unanswered: answer == Some("noreply"),
            });
        }
    }
    Ok(busy)
}

fn date(time: &Value) -> Option<NaiveDate> {
    time.text("date").or(time.text("date_time"))?.get(..10)?.parse().ok()
}

/// A whole day lies in the calendar's zone. A time with no offset needs a zone of its own, and is never taken for UTC.
fn instant(time: &Value, all_day: bool, calendar_zone: Tz) -> Option<DateTime<Utc>> {
    let written = time.text("date_time");
    let is_midnight = |written: &str| written.get(10..19) == Some("T00:00:00");
    match written.filter(|written| !(all_day && is_midnight(written))) {
        None => to_utc(date(time)?.and_time(NaiveTime::MIN), calendar_zone),
        Some(written) => time
            .time("date_time")
            .or_else(|| to_utc(written.parse::<NaiveDateTime>().ok()?, zone(time.text("time_zone")?)?)),
    }
}
