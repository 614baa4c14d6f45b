//! Busy times from an account's own calendars. Unipile has no free/busy route, so they come from the events.

use std::collections::HashSet;

use async_trait::async_trait;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeDelta, Utc};
use chrono_tz::Tz;
use serde_json::Value;

use super::Unipile;
use super::account::Provider;
use super::api::{Client, Query, Route};
use super::json::Lenient;
use super::refusal::lacks;
use crate::config::unipile::Version;
use crate::connector::Calendar;
use crate::domain::failure::Failure;
use crate::domain::local_time::to_utc;
use crate::domain::person::Person;
use crate::evidence::receipt::Receipts;
use crate::meeting::calendar::{Busy, Span, zone};

/// `start` and `end` may match only the events that lie wholly between them, and a long leave must be among those.
const PADDING: TimeDelta = TimeDelta::days(120);
const MAX_ITEMS: usize = 50_000;
const CALENDARS: Route<'static> = Route("GET /calendars", &[]);
const EVENTS: &str = "GET /calendars/{id}/events";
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

        let (client, mut busy) = (self.api.client(Some(&profile.id), receipts), Vec::new());
        for calendar in &own_calendars(client).await? {
            let events = events(client, calendar, window.padded(PADDING)).await?;
            let zone = calendar.text("timezone").and_then(zone).unwrap_or(owner.timezone);
            busy.extend(busy_times(&events, window, (self.api.version, zone), &owner)?);
        }
        Ok(busy)
    }
}

/// A colleague's calendar, or one of holidays, says nothing about the owner's time.
pub async fn own_calendars(client: Client<'_>) -> Result<Vec<Value>, Failure> {
    let mut calendars = all(client, CALENDARS, &[]).await?;
    let main = if client.api.version == Version::V1 { "is_primary" } else { "is_default" };
    calendars.retain(|each| each.flag("is_owned_by_user") != Some(false) || each.flag(main) == Some(true));
    if calendars.is_empty() {
        return Err(Failure::permanent("the account has no calendar of its own; add another [[calendar]]"));
    }
    Ok(calendars)
}

/// With each series as its occurrences.
pub async fn events(client: Client<'_>, calendar: &Value, window: Span) -> Result<Vec<Value>, Failure> {
    let id = [calendar.text("id").ok_or_else(|| lacks(CALENDARS, "id"))?];
    let [start, end] = [window.start, window.end].map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true));
    all(client, Route(EVENTS, &id), &[("start", &start), ("end", &end), ("expand_recurring", "true")]).await
}

async fn all(client: Client<'_>, route: Route<'_>, query: &Query<'_>) -> Result<Vec<Value>, Failure> {
    let mut items = Vec::new();
    let take = |item| {
        items.push(item);
        items.len() <= MAX_ITEMS
    };
    client.each_of_data(route, query, take).await?;
    if items.len() > MAX_ITEMS {
        return Err(Failure::transient(format!("Unipile lists over {MAX_ITEMS} items for {}", route.0)));
    }
    Ok(items)
}

pub fn busy_times(
    events: &[Value],
    window: Span,
    reading: (Version, Tz),
    owner: &Person,
) -> Result<Vec<Busy>, Failure> {
    let expanded: HashSet<_> = events.iter().filter_map(|event| event.text("master_event_id")).collect();
    let mut busy = Vec::new();
    for event in events {
        // On Outlook `is_self` misses an alias.
        let is_owner = |attendee: &&Value| {
            attendee.flag("is_self") == Some(true) || attendee.text("email").is_some_and(|it| owner.has_address(it))
        };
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
        let Some((from, until)) = instant(event, start, reading).zip(instant(event, end, reading)) else {
            let day = |time| Some(date(time)?.and_time(NaiveTime::MIN).and_utc());
            let later = day(start).is_some_and(|start| start > window.end + ZONE_DOUBT);
            if later || day(end).is_some_and(|end| end < window.start - ZONE_DOUBT) {
                continue;
            }
            return Err(Failure::transient(format!(
                "an event in the answer to {EVENTS} has a `start` or an `end` whose time or zone cannot be read"
            )));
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

/// One end of `event`. A time in a zone that is not known is never taken for UTC.
fn instant(event: &Value, time: &Value, (version, calendar_zone): (Version, Tz)) -> Option<DateTime<Utc>> {
    let named_zone = time.text_by(["time_zone", "timezone"]).or(event.text("timezone"));
    let is_whole_day =
        |written: &str| event.flag("is_all_day") == Some(true) && written.get(10..19) == Some("T00:00:00");
    let Some(written) = time.text("date_time").filter(|written| !is_whole_day(written)) else {
        // Outlook says UTC of every whole day, wherever its owner is.
        let own = named_zone.filter(|name| version == Version::V2 && !name.contains("UTC")).and_then(zone);
        return to_utc(date(time)?.and_time(NaiveTime::MIN), own.unwrap_or(calendar_zone));
    };
    time.time("date_time").or_else(|| {
        // Only API v2 says that a time without a zone is in UTC.
        let own = named_zone.map_or((version == Version::V2).then_some(Tz::UTC), zone)?;
        to_utc(written.parse::<NaiveDateTime>().ok()?, own)
    })
}
