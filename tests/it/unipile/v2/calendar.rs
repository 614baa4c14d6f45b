//! Availability from the account's own calendars.

use chrono::{TimeDelta, Weekday};
use serde_json::json;

use super::{both_answers, gmail};
use crate::support::OWNER;
use crate::support::calendar::{Event, next};
use crate::support::mail::Mail;
use crate::support::postroom::{Entry, Postroom};
use crate::support::unipile::{Fault, Provider, event};
use crate::unipile::calendar::{answers, judges_each_kind_of_event};

const HOUR: TimeDelta = TimeDelta::hours(1);

#[test]
fn each_kind_of_event_takes_the_owners_time_or_leaves_it_free() {
    judges_each_kind_of_event(both_answers());
}

#[test]
fn a_time_without_any_zone_is_in_utc_and_the_accounts_own_answer_counts_under_any_address() {
    let (unipile, start) = (gmail(), next(Weekday::Tue, 10));
    let bare = |time: chrono::DateTime<chrono::Utc>| json!({ "date_time": time.naive_utc() });
    let declined = json!([{ "email": "alias@example.com", "is_self": true, "response_status": "no" }]);
    unipile.own(|account| {
        account.events.push(event(start, HOUR, json!({ "start": bare(start), "end": bare(start + HOUR) })));
        account.events.push(event(start + HOUR * 4, HOUR, json!({ "attendees": declined })));
    });
    let invitations = [Event::at("In UTC", start), Event::at("Declined", start + HOUR * 4)];
    assert_eq!(answers(&unipile, &Postroom::watching(unipile.source()), &invitations), ["decline", "accept"]);
}

#[test]
fn an_invitation_whose_calendar_part_is_not_listed_is_not_declined_for_its_own_copy() {
    let (unipile, start) = (gmail(), next(Weekday::Tue, 10));
    let postroom = Postroom::watching(unipile.source());
    let text = format!("Can we meet on {} at 10:00?", start.format("%-d %B %Y"));
    for (status, answer) in [("yes", "decline"), ("noreply", "unknown")] {
        let attendees = json!([{ "email": OWNER, "response_status": status }]);
        unipile.own(|account| account.events = vec![event(start, HOUR, json!({ "attendees": attendees }))]);
        unipile.deliver([&Mail::new(&format!("ingrid@{status}.example.org"), "Meeting", &text)]);
        let triaged = postroom.once().entries().into_iter().find(|entry| entry["fact"] == "triaged").unwrap();
        assert_eq!(triaged["answer"], answer);
    }
}

#[test]
fn a_calendar_that_cannot_be_read_is_never_taken_for_free() {
    let (unipile, start) = (gmail(), next(Weekday::Tue, 10));
    let postroom = Postroom::watching(unipile.source());
    unipile.fail("GET /calendars", usize::MAX, Fault::Error(403, "provider/insufficient_permissions"));
    assert_eq!(answers(&unipile, &postroom, &[Event::at("No scope", start)]), ["unknown"]);
    unipile.heal();
    let adrift = json!({ "date_time": start.naive_utc(), "time_zone": "Customized" });
    unipile.own(|account| account.events.push(event(start, HOUR, json!({ "start": adrift }))));
    assert_eq!(answers(&unipile, &postroom, &[Event::at("In no known zone", start)]), ["unknown"]);
}

#[test]
fn a_calendar_can_be_another_accounts_even_beside_a_source_of_api_v1() {
    let (v1, v2, start) = (crate::unipile::gmail(), gmail(), next(Weekday::Tue, 10));
    let diary = v2.add_account(Provider::Outlook, "diary@example.com");
    v2.state().accounts[1].events.push(event(start, HOUR, json!({})));
    let entry = Entry::new("unipile").with("account_id", diary);
    for (unipile, entry) in [(&v2, entry.clone()), (&v1, entry.with("api_url", v2.api_url()))] {
        let mut postroom = Postroom::watching(unipile.source().with("account_id", unipile.account_id()));
        assert_eq!(answers(unipile, postroom.add("calendar", entry), &[Event::at("Review", start)]), ["decline"]);
    }
}
