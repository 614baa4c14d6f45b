//! The fuzz target for Unipile. Each input is tried as a stored mail, as a list of events, and as a signature.

use reqwest::header::{HeaderMap, HeaderValue};
use secrecy::SecretString;
use serde_json::{Value, json};

use super::calendar::busy_times;
use super::json::Lenient;
use super::stored;
use super::v2::Signature;
use crate::config::unipile::Version;
use crate::connector::fuzz::{TEXT, TIME, take_in};
use crate::domain::message::Format;
use crate::domain::person::Person;
use crate::fuzz::{JSON_WORDS, Target, json_bytes, next_month, now};

pub const UNIPILE: Target = Target { name: "unipile", samples, words: JSON_WORDS, check };

fn samples() -> Vec<Vec<u8>> {
    let headers = json!([{ "name": "List-Id", "value": "<a.example.net>" },
        { "name": "Received", "value": "by mx.example.com; Thu, 4 Mar 2027 01:15:07 -0800 (PST)" }]);
    let v1 = json!({ "id": "1", "subject": "Broken", "date": TIME, "body": TEXT, "message_id": "<1@example.net>",
        "from_attendee": { "display_name": "Ada", "identifier": "ada@example.net" }, "headers": headers });
    let v2 = json!({ "from": [{ "display_name": "Ada", "email": "ada@example.org" }], "body": "<p>Hello</p>",
        "body_plain": "Hello", "to": [{ "email": "sam@example.com" }],
        "in_reply_to": { "message_id": "1@example.net" } });
    let timed = json!({ "start": { "date_time": "2027-03-05T10:00:00Z" }, "ical_uid": "1",
        "end": { "date_time": "2027-03-05T12:00:00", "time_zone": "Europe/Berlin" },
        "attendees": [{ "email": "sam@example.com", "response_status": "noreply" }] });
    let whole_day = json!({ "is_all_day": true, "start": { "date": "2027-03-08" }, "end": { "date": "2027-03-08" } });
    let mut samples = json_bytes(&[
        json!({ "calendars": ["QkVHSU4="], "email": v1 }),
        json!({ "calendars": [], "email": v2 }),
        json!({ "data": [timed, whole_day] }),
    ]);
    samples.push(format!("t={},v0={}", now().timestamp(), "0".repeat(64)).into_bytes());
    samples
}

fn check(raw: &[u8]) -> bool {
    let json: Value = serde_json::from_slice(raw).unwrap_or_default();
    if let Some(email) = json.get("email") {
        stored::place(email);
        stored::received(email);
    }
    let (owner, mut is_busy) = (Person::sample(), false);
    for version in [Version::V1, Version::V2] {
        let busy = busy_times(json.list("data"), next_month(), (version, owner.timezone), &owner).unwrap_or_default();
        assert!(busy.iter().all(|busy| busy.span.start < busy.span.end));
        is_busy |= !busy.is_empty();
    }
    take_in(Format::Unipile, raw) || is_busy || signature(raw).is_some()
}

fn signature(raw: &[u8]) -> Option<()> {
    let mut headers = HeaderMap::new();
    headers.insert("unipile-signature", HeaderValue::from_bytes(raw).ok()?);
    let signature = Signature::read(&headers, now()).ok()?;
    // The body holds the signature, so the fuzzer cannot win by copying the expected one from a comparison.
    assert!(signature.verify(&SecretString::from("secret"), raw).is_err(), "a signature was forged without the key");
    Some(())
}
