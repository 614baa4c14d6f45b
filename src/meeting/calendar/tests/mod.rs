//! All times are in 2027 unless they say otherwise. The owner is in Berlin, and 16 September is a Thursday.

mod answers;
mod availability;
mod files;
mod languages;
mod recurrence;
mod words;

use chrono::{DateTime, NaiveDateTime, Utc};

use super::*;
use crate::domain::person::Person;

/// A zone that no table knows: UTC+3, and UTC+4 from the last Sunday of March to that of October.
const CUSTOM_ZONE: &str = "BEGIN:VTIMEZONE\nTZID:Customized Time Zone\n\
    BEGIN:STANDARD\nDTSTART:16010101T030000\nTZOFFSETFROM:+0400\nTZOFFSETTO:+0300\n\
    RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY=-1SU;BYMONTH=10\nEND:STANDARD\n\
    BEGIN:DAYLIGHT\nDTSTART:16010101T020000\nTZOFFSETFROM:+0300\nTZOFFSETTO:+0400\n\
    RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY=-1SU;BYMONTH=3\nEND:DAYLIGHT\nEND:VTIMEZONE\n";

/// "09-16 11:00", in UTC.
fn at(text: &str) -> DateTime<Utc> {
    NaiveDateTime::parse_from_str(&format!("2027-{text}"), "%Y-%m-%d %H:%M").unwrap().and_utc()
}

fn span(start: &str, end: &str) -> Span {
    Span { start: at(start), end: at(end) }
}

fn september() -> Span {
    span("09-01 00:00", "10-01 00:00")
}

/// `lines` are separated by `|`.
fn event(uid: &str, lines: &str) -> String {
    format!("BEGIN:VEVENT\nUID:{uid}\n{}\nEND:VEVENT\n", lines.replace('|', "\n"))
}

fn calendar(body: &str) -> String {
    format!("BEGIN:VCALENDAR\nVERSION:2.0\n{body}END:VCALENDAR\n").replace('\n', "\r\n")
}

fn request(body: &str) -> Invitation {
    invitation(&[calendar(&format!("METHOD:REQUEST\n{body}"))], Person::sample().timezone).unwrap()
}

fn spans(body: &str, window: Span) -> Result<Vec<Span>, CalendarError> {
    Ok(busy(calendar(body).as_bytes(), window, &Person::sample())?.iter().map(|busy| busy.span).collect())
}

fn starts(body: &str, window: Span) -> Vec<String> {
    spans(body, window).unwrap().iter().map(|span| span.start.format("%m-%d %H:%M").to_string()).collect()
}

fn problem(body: &str) -> Problem {
    match spans(body, september()) {
        Err(CalendarError::Event { problem, .. }) => problem,
        other => panic!("{body} gave {other:?}"),
    }
}
