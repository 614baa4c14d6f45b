//! The same calendars as in API v1, in the form that v2 gives them.

use chrono_tz::Europe::Berlin;
use serde_json::{Value, json};

use super::super::calendars::{SHARED, instant};
use super::super::http::{Call, Refused};
use super::super::{Provider, Quirks, State};
use super::{GONE, UNSUPPORTED, allow, page, patched};

/// With `windows_zones` a time has no offset, and only the event names the zone.
fn time(time: &Value, quirks: Quirks) -> Value {
    match instant(time) {
        _ if time["date"].is_string() => json!({ "type": "date", "date": time["date"], "timezone": "UTC" }),
        Some(at) if quirks.windows_zones => {
            json!({ "type": "datetime", "date_time": at.with_timezone(&Berlin).naive_local() })
        }
        _ if time["time_zone"].is_null() => json!({ "type": "datetime", "date_time": time["date_time"] }),
        _ => json!({ "type": "datetime", "date_time": time["date_time"], "timezone": time["time_zone"] }),
    }
}

fn event(event: &Value, calendar: &str, quirks: Quirks) -> Value {
    let required = json!({
        "calendar_id": calendar, "created_at": "2026-10-01T08:00:00Z", "updated_at": "2026-10-01T08:00:00.000Z",
        "is_attendees_list_hidden": false, "organizer": { "email": "lee@example.com" }, "visibility": "private",
        "event_type": "default",
    });
    let mut event = patched(required, event);
    for end in ["start", "end"] {
        event[end] = time(&event[end], quirks);
    }
    if quirks.windows_zones {
        event["timezone"] = json!("Europe/Berlin");
    }
    for attendee in event.get_mut("attendees").and_then(Value::as_array_mut).into_iter().flatten() {
        let required = json!({
            "is_self": attendee["email"] == calendar, "is_organizer": false, "is_optional": false, "is_resource": false,
            "type": "required",
        });
        *attendee = patched(required, attendee);
    }
    if let Some(uid) = event["ical_uid"].as_str().filter(|_| quirks.v2.unwrap().wrapped_uids) {
        let inner = hex::encode_upper(format!("vCal-Uid\x01\0\0\0{uid}\0"));
        event["ical_uid"] = format!("040000008200E00074C5B7101A82E008{}{inner}", "0".repeat(48)).into();
    }
    event
}

impl State {
    pub(super) fn list_calendars_v2(&mut self, call: &Call) -> Result<Value, Refused> {
        allow(call, "limit cursor offset")?;
        let account = self.account(call)?;
        if account.provider == Provider::Imap {
            return Err(UNSUPPORTED);
        }
        let calendar = |id: &str, is_own: bool| {
            json!({
                "object": "Calendar", "id": id, "name": id, "is_read_only": !is_own, "is_owned_by_user": is_own,
                "is_default": is_own, "background_color": "#336699", "timezone": "Europe/Berlin",
            })
        };
        page(vec![calendar(SHARED, false), calendar(&account.address, true)], call, self.quirks)
    }

    pub(super) fn list_events_v2(&mut self, call: &Call) -> Result<Value, Refused> {
        allow(call, "start end expand_recurring limit cursor offset")?;
        let events = self.events(call).map_err(|_| GONE)?;
        page(events.iter().map(|each| event(each, &call.ids[0], self.quirks)).collect(), call, self.quirks)
    }
}
