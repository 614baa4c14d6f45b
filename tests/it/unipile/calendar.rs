//! Availability from the account's own calendars.

use chrono::{DateTime, Days, TimeDelta, Utc, Weekday};
use serde_json::{Value, json};

use super::{both_answers, gmail};
use crate::support::OWNER;
use crate::support::calendar::{Event, next, weeks_after_next};
use crate::support::mail::Mail;
use crate::support::postroom::{Entry, Postroom};
use crate::support::unipile::{Fault, Provider, Quirks, Unipile, event};

const HOUR: TimeDelta = TimeDelta::hours(1);

/// The answer to each invitation, in order.
pub fn answers(unipile: &Unipile, postroom: &Postroom, invitations: &[Event]) -> Vec<String> {
    unipile.deliver(&invitations.iter().map(Mail::invitation).collect::<Vec<_>>());
    crate::graph::answers(postroom, invitations)
}

fn attended(status: &str) -> Value {
    json!([{ "email": "third@example.org", "response_status": "no" }, { "email": OWNER, "response_status": status }])
}

fn all_day(day: DateTime<Utc>) -> Value {
    let (first, after) = (day.date_naive(), day.date_naive() + Days::new(1));
    event(day, HOUR, json!({ "is_all_day": true, "start": { "date": first }, "end": { "date": after } }))
}

#[test]
fn each_kind_of_event_takes_the_owners_time_or_leaves_it_free() {
    judges_each_kind_of_event(both_answers());
}

pub fn judges_each_kind_of_event(answers_to_open_points: [Quirks; 2]) {
    let (monday, friday) = (|hour| next(Weekday::Mon, hour), next(Weekday::Fri, 10));
    let leave = weeks_after_next(9, Weekday::Wed, 10);
    let own = Event::at("Own copy", monday(16));
    let cases = [
        (Event::at("Busy", monday(9)), "decline"),
        (Event::at("Just after", monday(10)), "accept"),
        (Event::at("Shown as free", monday(11)), "accept"),
        (Event::at("Declined", monday(12)), "accept"),
        (Event::at("Cancelled", monday(13)), "accept"),
        (Event::at("Tentative", monday(14)), "decline"),
        (Event::at("Occurrence", monday(15)), "decline"),
        (own.clone(), "accept"),
        (Event::at("All day", friday), "decline"),
        (Event::at("Last hour of that day", friday + HOUR * 13), "decline"),
        (Event::at("First hour of the next", friday + HOUR * 14), "accept"),
        (Event::at("Long leave", leave), "decline"),
    ];
    let events = [
        event(monday(9), HOUR, json!({})),
        event(monday(11), HOUR, json!({ "transparency": "transparent" })),
        event(monday(12), HOUR, json!({ "attendees": attended("no") })),
        event(monday(13), HOUR, json!({ "is_cancelled": true })),
        event(monday(14), HOUR, json!({ "attendees": attended("maybe") })),
        event(monday(15), HOUR, json!({ "master_event_id": "weekly" })),
        event(monday(16), HOUR, json!({ "ical_uid": own.uid, "attendees": attended("noreply") })),
        all_day(friday),
        event(leave - TimeDelta::days(30), TimeDelta::days(90), json!({ "event_type": "outOfOffice" })),
    ];
    let (invitations, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for quirks in answers_to_open_points {
        let unipile = Unipile::start(Provider::Outlook, quirks);
        // They push the events that matter beyond the first page.
        let earlier = (0..120).map(|_| event(Utc::now(), HOUR, json!({})));
        unipile.own(|account| account.events.extend(earlier.chain(events.clone())));
        assert_eq!(answers(&unipile, &Postroom::watching(unipile.source()), &invitations), expected);
    }
}

#[test]
fn a_calendar_that_cannot_be_read_is_never_taken_for_free() {
    let events = "GET /calendars/{id}/events";
    let faults = [
        ("GET /calendars", Fault::Error(401, "disconnected_feature")),
        ("GET /calendars", Fault::Error(403, "insufficient_permissions")),
        (events, Fault::Error(429, "too_many_requests")),
        (events, Fault::Page(200)),
    ];
    let (unipile, start) = (gmail(), next(Weekday::Tue, 10));
    let postroom = Postroom::watching(unipile.source());
    for (n, (route, fault)) in faults.into_iter().enumerate() {
        unipile.fail(route, usize::MAX, fault);
        assert_eq!(answers(&unipile, &postroom, &[Event::at(&format!("Review {n}"), start)]), ["unknown"]);
        unipile.heal();
    }
    let adrift = json!({ "date_time": start.format("%Y-%m-%dT%H:%M:%S").to_string(), "time_zone": "Customized" });
    unipile.own(|account| account.events.push(event(start, HOUR, json!({ "start": adrift }))));
    assert_eq!(answers(&unipile, &postroom, &[Event::at("In no zone", start)]), ["unknown"]);
}

#[test]
fn a_configured_calendar_can_be_another_accounts() {
    let (unipile, start) = (gmail(), next(Weekday::Tue, 10));
    let diary = unipile.add_account(Provider::Outlook, "diary@example.com");
    unipile.own(|account| account.events.push(event(start + HOUR, HOUR, json!({}))));
    unipile.state().accounts[1].events.push(event(start, HOUR, json!({})));
    let mut postroom = Postroom::watching(unipile.source().with("account_id", unipile.account_id()));
    postroom.add("calendar", Entry::new("unipile").with("account_id", diary));
    let invitations = [Event::at("In the diary", start), Event::at("In the mailbox's", start + HOUR)];
    assert_eq!(answers(&unipile, &postroom, &invitations), ["decline", "accept"]);
}
