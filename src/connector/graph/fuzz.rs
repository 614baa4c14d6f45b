//! The fuzz target for Graph's account of a mail about a meeting.

use serde_json::{Value, json};

use super::invitation::{attach, itip};
use crate::connector::fuzz::{TIME, take_in};
use crate::domain::message::Format;
use crate::fuzz::{Target, json_bytes};

const MAIL: &str = "From: lee@example.org\r\nTo: sam@example.com\r\nContent-Type: text/plain\r\n\r\nHello\r\n";

pub const GRAPH: Target = Target {
    name: "graph",
    samples,
    words: "null|true|\\n|meetingAccepted|exception|daily|weekly|absoluteMonthly|absoluteYearly|relativeYearly|noEnd|\
        numbered|second|tzone://Microsoft/Utc|Pacific/Apia|040000008200E00074C5B7101A82E008|7643616C2D55696401000000",
    check,
};

fn samples() -> Vec<Vec<u8>> {
    let start = json!({ "dateTime": "2027-03-10T10:00:00.0000000", "timeZone": "UTC" });
    let end = json!({ "dateTime": "2027-03-11T12:00:00.0000000", "timeZone": "W. Europe Standard Time" });
    let lee = json!({ "emailAddress": { "address": "lee@example.org" } });
    let pattern = json!({ "type": "relativeMonthly", "interval": 1, "daysOfWeek": ["wednesday"], "index": "last",
        "month": 3, "dayOfMonth": 30, "firstDayOfWeek": "monday" });
    let range = json!({ "type": "endDate", "endDate": "2027-12-31", "numberOfOccurrences": 3,
        "recurrenceTimeZone": "W. Europe Standard Time" });
    let series = json!({ "iCalUId": "1", "subject": "Review", "organizer": lee, "attendees": [lee], "isAllDay": false,
        "start": start, "end": end, "recurrence": { "pattern": pattern, "range": range } });
    let occurrence = json!({ "iCalUId": "1", "type": "occurrence", "originalStart": TIME });
    json_bytes(&[
        json!({ "meetingMessageType": "meetingRequest", "sentDateTime": TIME, "event": series }),
        json!({ "meetingMessageType": "meetingCancelled", "from": lee, "isAllDay": true, "responseRequested": false,
            "startDateTime": start, "endDateTime": end, "event": occurrence }),
    ])
}

fn check(raw: &[u8]) -> bool {
    let message: Value = serde_json::from_slice(raw).unwrap_or_default();
    let Some(calendar) = itip(&message, "sam@example.com") else { return false };
    let components = calendar.lines().filter(|line| line.starts_with("BEGIN:")).count();
    assert_eq!(components, 2, "the sender's text has begun a line");
    take_in(Format::Mime, &attach(MAIL.as_bytes(), &calendar, "boundary"))
}
