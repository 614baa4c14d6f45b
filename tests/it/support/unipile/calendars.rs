//! An account's own calendar, and a colleague's that is always busy.

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use chrono_tz::Europe::Berlin;
use serde_json::{Value, json};

use super::http::{Call, INVALID, NOT_FOUND, Refused};
use super::{Provider, Quirks, State, random_id};

pub(super) const SHARED: &str = "team#all@example.com";

/// An event that takes the owner's time, with `more` in place of its usual fields.
pub fn event(start: DateTime<Utc>, length: TimeDelta, more: Value) -> Value {
    let time = |time: DateTime<Utc>| json!({ "date_time": time.with_timezone(&Berlin).to_rfc3339(), "time_zone": "Europe/Berlin" });
    let mut event = json!({
        "object": "CalendarEvent", "id": random_id(), "ical_uid": random_id(), "title": "Periodontist",
        "is_cancelled": false, "is_all_day": false, "transparency": "opaque",
        "start": time(start), "end": time(start + length),
    });
    event.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    event
}

pub(super) fn instant(time: &Value) -> Option<DateTime<Utc>> {
    let day = || Some(time["date"].as_str()?.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc());
    time["date_time"].as_str().and_then(|time| time.parse().ok()).or_else(day)
}

fn page(items: Vec<Value>, call: &Call, quirks: Quirks) -> Result<Value, Refused> {
    let limit = call.limit(50, if quirks.offset_paging { 50 } else { 250 })?;
    let cursor = call.parameter("cursor").map(|cursor| cursor.trim_end_matches("+/="));
    let offset: usize = cursor.or(call.parameter("offset")).map_or(Ok(0), str::parse).map_err(|_| INVALID)?;
    let more = offset + limit < items.len() && !quirks.offset_paging;
    let mut page = json!({ "data": items.into_iter().skip(offset).take(limit).collect::<Value>() });
    if more {
        page["next_cursor"] = format!("{}+/=", offset + limit).into();
    }
    Ok(page)
}

impl State {
    pub(super) fn list_calendars(&mut self, call: &Call) -> Result<Value, Refused> {
        call.allow("account_id limit cursor offset")?;
        let account = self.account(call)?;
        if account.provider == Provider::Imap {
            return Err((401, "disconnected_feature"));
        }
        let calendars = vec![
            json!({ "id": SHARED, "name": "Team", "is_owned_by_user": false }),
            json!({ "id": account.address, "is_owned_by_user": true, "is_primary": true, "timezone": "Europe/Berlin" }),
        ];
        page(calendars, call, self.quirks)
    }

    pub(super) fn list_events(&mut self, call: &Call) -> Result<Value, Refused> {
        call.allow("account_id start end expand_recurring limit cursor offset")?;
        let (quirks, mut events) = (self.quirks, self.events(call)?);
        for event in &mut events {
            for end in ["start", "end"].into_iter().filter(|_| quirks.windows_zones) {
                if let Some(time) = instant(&event[end]).filter(|_| event[end]["date"].is_null()) {
                    let local = time.with_timezone(&Berlin).format("%Y-%m-%dT%H:%M:%S.0000000").to_string();
                    event[end] = json!({ "date_time": local, "time_zone": "W. Europe Standard Time" });
                }
            }
        }
        page(events, call, quirks)
    }

    /// The events that a listing matches.
    pub(super) fn events(&mut self, call: &Call) -> Result<Vec<Value>, Refused> {
        let quirks = self.quirks;
        let bound = |name| call.parameter(name).map(str::parse::<DateTime<Utc>>).transpose().map_err(|_| INVALID);
        let (from, until) = (bound("start")?, bound("end")?);
        let account = self.account(call)?;
        let mut events = match call.ids[0].as_str() {
            SHARED => vec![event(Utc::now(), TimeDelta::days(40), Value::Null)],
            id if id == account.address => account.events.clone(),
            _ => return Err(NOT_FOUND),
        };
        events.retain(|event| {
            let (start, end) = (instant(&event["start"]), instant(&event["end"]));
            let (first, last) = if quirks.containment { (start, end) } else { (end, start) };
            from.zip(first).is_none_or(|(from, first)| first > from)
                && until.zip(last).is_none_or(|(until, last)| last < until)
                && (quirks.lists_cancelled || event["is_cancelled"] != true)
                && (event["master_event_id"].is_null() || call.parameter("expand_recurring") == Some("true"))
        });
        for event in events.iter_mut().filter(|_| quirks.no_ical_uid) {
            event.as_object_mut().unwrap().remove("ical_uid");
        }
        Ok(events)
    }
}
