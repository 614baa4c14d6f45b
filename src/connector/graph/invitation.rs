//! The calendar part for a mail about a meeting, written from Graph's account of it. Pure.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, NaiveDate, Utc};
use serde_json::Value;

use super::calendar::{day, instant};
use super::json::{addresses, is_true, list, text, time};
use crate::domain::local_time::to_utc;
use crate::meeting::calendar::{plain_uid, zone};

/// The iTIP method that a mail about a meeting stands for.
pub fn method(message: &Value) -> Option<&'static str> {
    match text(message, "/meetingMessageType") {
        Some("meetingRequest") => Some("REQUEST"),
        Some("meetingCancelled") => Some("CANCEL"),
        // The misspelling is Graph's.
        Some("meetingAccepted" | "meetingTenativelyAccepted" | "meetingDeclined") => Some("REPLY"),
        // An invitation that was read as plain words would clash with its own event.
        _ => text(message, "/@odata.type")?.ends_with("eventMessageRequest").then_some("REQUEST"),
    }
}

/// `message` has its `event`, if there is one. Times that cannot be told are left out, so the answer is `unknown`.
pub fn itip(message: &Value, mailbox: &str) -> Option<String> {
    let method = method(message)?;
    let mut lines = vec![
        "BEGIN:VCALENDAR".to_owned(),
        "VERSION:2.0".into(),
        "PRODID:-//Postroom//Postroom//EN".into(),
        format!("METHOD:{method}"),
        "BEGIN:VEVENT".into(),
    ];
    lines.extend(time(message, "/sentDateTime").map(|sent| format!("DTSTAMP:{}", in_utc(sent))));
    let summary = text(message, "/event/subject").or(text(message, "/subject"));
    lines.extend(summary.map(|summary| format!("SUMMARY:{}", escape(summary))));
    let original = time(message, "/event/originalStart").or_else(|| instant(message, "/event/start"));
    let original = original.filter(|_| is_instance(message));
    // Without its date, an answer or a cancellation for one occurrence would be for the whole series.
    if original.is_some() || !is_instance(message) {
        lines.extend(text(message, "/event/iCalUId").map(|id| format!("UID:{}", escape(&plain_uid(id)))));
        lines.extend(original.map(|original| format!("RECURRENCE-ID:{}", in_utc(original))));
        lines.extend(times(message).unwrap_or_default());
    }
    let organizer =
        text(message, "/event/organizer/emailAddress/address").or(text(message, "/from/emailAddress/address"));
    lines.extend(organizer.map(|address| format!("ORGANIZER:mailto:{address}")));
    let is_excused = message.get("responseRequested").and_then(Value::as_bool) == Some(false);
    let rsvp = if is_excused { "FALSE" } else { "TRUE" };
    let mut attendees = addresses(message, "/event/attendees");
    // Exchange has booked it for this mailbox, even if only a list was invited.
    if !attendees.iter().any(|address| address.eq_ignore_ascii_case(mailbox)) {
        attendees.push(mailbox);
    }
    lines.extend(attendees.iter().map(|address| format!("ATTENDEE;RSVP={rsvp}:mailto:{address}")));
    lines.extend(["END:VEVENT".to_owned(), "END:VCALENDAR".to_owned()]);
    // No text of the sender's can begin a line of its own.
    Some(lines.iter().map(|line| line.replace(char::is_control, " ") + "\r\n").collect())
}

/// It is about one date of a series.
fn is_instance(message: &Value) -> bool {
    matches!(text(message, "/event/type"), Some("occurrence" | "exception"))
}

/// The mail's own times come first, since the event has those of the latest update.
fn times(message: &Value) -> Option<Vec<String>> {
    let has_own = text(message, "/startDateTime/dateTime").is_some();
    let (start, end) = if has_own { ("/startDateTime", "/endDateTime") } else { ("/event/start", "/event/end") };
    let mut recurrences = ["/recurrence", "/event/recurrence"].into_iter().filter_map(|key| message.pointer(key));
    let recurrence = recurrences.find(|it| it.is_object()).filter(|_| !is_instance(message));
    if is_true(message, "/isAllDay") || is_true(message, "/event/isAllDay") {
        let date = |date: NaiveDate| date.format("%Y%m%d").to_string();
        let mut lines = vec![
            format!("DTSTART;VALUE=DATE:{}", date(day(message, start)?)),
            format!("DTEND;VALUE=DATE:{}", date(day(message, end)?)),
        ];
        if let Some(recurrence) = recurrence {
            lines.push(rule(recurrence, &|last| Some(date(last)))?);
        }
        return Some(lines);
    }
    let (start, end) = (instant(message, start)?, instant(message, end)?);
    let Some(recurrence) = recurrence else {
        return Some(vec![format!("DTSTART:{}", in_utc(start)), format!("DTEND:{}", in_utc(end))]);
    };
    // A series keeps its time on the organiser's wall clock.
    let names = [text(recurrence, "/range/recurrenceTimeZone"), text(message, "/event/originalStartTimeZone")];
    let zone = names.into_iter().flatten().find_map(zone)?;
    let local =
        |time: DateTime<Utc>| format!("TZID={}:{}", zone.name(), time.with_timezone(&zone).format("%Y%m%dT%H%M%S"));
    let rule = rule(recurrence, &|last| Some(in_utc(to_utc(last.and_hms_opt(23, 59, 59)?, zone)?)))?;
    Some(vec![format!("DTSTART;{}", local(start)), format!("DTEND;{}", local(end)), rule])
}

/// The RRULE for a `patternedRecurrence`. `until` writes the end of its last day.
fn rule(recurrence: &Value, until: &dyn Fn(NaiveDate) -> Option<String>) -> Option<String> {
    let number = |key: &str| recurrence.pointer(key).and_then(Value::as_u64).filter(|number| *number > 0);
    let short = |day: &str| day.get(..2).map(str::to_ascii_uppercase);
    let days = list(recurrence, "/pattern/daysOfWeek").iter().filter_map(Value::as_str).filter_map(short);
    let days = days.collect::<Vec<_>>().join(",");
    let position = match text(recurrence, "/pattern/index") {
        Some("second") => 2,
        Some("third") => 3,
        Some("fourth") => 4,
        Some("last") => -1,
        _ => 1,
    };
    let (month, date) = (number("/pattern/month"), number("/pattern/dayOfMonth"));
    // In a month that is too short, Exchange takes the last day.
    let date = date.map(|date| match date {
        ..=28 => format!("BYMONTHDAY={date}"),
        _ => format!(
            "BYMONTHDAY={};BYSETPOS=-1",
            (28..=date.min(31)).map(|it| it.to_string()).collect::<Vec<_>>().join(",")
        ),
    });
    let pattern = match text(recurrence, "/pattern/type")? {
        "daily" => "DAILY".to_owned(),
        "weekly" => {
            let first = short(text(recurrence, "/pattern/firstDayOfWeek").unwrap_or("sunday"))?;
            format!("WEEKLY;BYDAY={days};WKST={first}")
        }
        "absoluteMonthly" => format!("MONTHLY;{}", date?),
        "relativeMonthly" => format!("MONTHLY;BYDAY={days};BYSETPOS={position}"),
        "absoluteYearly" => format!("YEARLY;BYMONTH={};{}", month?, date?),
        "relativeYearly" => format!("YEARLY;BYMONTH={};BYDAY={days};BYSETPOS={position}", month?),
        _ => return None,
    };
    let end = match text(recurrence, "/range/type")? {
        "noEnd" => String::new(),
        "numbered" => format!(";COUNT={}", number("/range/numberOfOccurrences")?),
        "endDate" => format!(";UNTIL={}", until(text(recurrence, "/range/endDate")?.parse().ok()?)?),
        _ => return None,
    };
    Some(format!("RRULE:FREQ={pattern};INTERVAL={}{end}", number("/pattern/interval").unwrap_or(1)))
}

/// The same mail with `calendar` as a further part. No sender can guess `boundary`.
pub fn attach(raw: &[u8], calendar: &str, boundary: &str) -> Vec<u8> {
    let (mut outer, mut inner, mut is_content, mut length) = (Vec::new(), Vec::new(), false, 0);
    for line in raw.split_inclusive(|byte| *byte == b'\n').take_while(|line| !matches!(*line, b"\r\n" | b"\n")) {
        if !line.starts_with(b" ") && !line.starts_with(b"\t") {
            is_content = line.get(..8).is_some_and(|name| name.eq_ignore_ascii_case(b"content-"));
        }
        let header: &mut Vec<u8> = if is_content { &mut inner } else { &mut outer };
        header.extend_from_slice(line);
        length += line.len();
    }
    outer.extend(format!("Content-Type: multipart/mixed; boundary={boundary}\r\n\r\n--{boundary}\r\n").bytes());
    outer.extend(inner);
    outer.extend_from_slice(raw.get(length..).unwrap_or_default());
    let header = "Content-Type: text/calendar; charset=UTF-8\r\nContent-Transfer-Encoding: base64";
    outer.extend(format!("\r\n--{boundary}\r\n{header}\r\n\r\n").bytes());
    for line in BASE64_STANDARD.encode(calendar).as_bytes().chunks(76) {
        outer.extend_from_slice(line);
        outer.extend_from_slice(b"\r\n");
    }
    outer.extend(format!("--{boundary}--\r\n").bytes());
    outer
}

fn in_utc(time: DateTime<Utc>) -> String {
    time.format("%Y%m%dT%H%M%SZ").to_string()
}

fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace(';', "\\;").replace(',', "\\,")
}
