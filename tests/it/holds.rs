//! A time is held once its reply is approved or found in Sent, and never by a draft.

use chrono::{DateTime, TimeDelta, Utc, Weekday};
use serde_json::{Value, json};

use crate::meeting_changes::{Desk, invite, itip};
use crate::support::api::{Api, at};
use crate::support::calendar::{Event, ORGANIZER, calendar, next};
use crate::support::dovecot::Dovecot;
use crate::support::exim::Exim;
use crate::support::postgres;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;

fn tuesday(hour: u32) -> DateTime<Utc> {
    next(Weekday::Tue, hour)
}

fn held(postroom: &Postroom) -> Vec<Value> {
    postroom.json(&["hold", "list"]).exits(0).lines().iter().map(|hold| hold["subject"].clone()).collect()
}

fn told(receiver: &Receiver) -> Vec<Value> {
    receiver.notifications("message").iter().map(|told| told["subject"].clone()).collect()
}

fn a_draft_holds_its_time_from_when_it_is_sent_until_it_is_released(mut desk: Desk) {
    let receiver = Receiver::start();
    desk.postroom.add("notify", receiver.channel());
    let mails =
        [invite("One", tuesday(10)), invite("Two", tuesday(10) + TimeDelta::minutes(30)), invite("Next", tuesday(12))];
    assert_eq!(desk.receive(&mails), ["Next: ACCEPTED", "One: ACCEPTED", "Two: ACCEPTED"]);
    let first = desk.postroom.logged("One").id;
    assert!(desk.why("Two").contains(&first));
    assert_eq!(held(&desk.postroom), [""; 0]);
    desk.postroom.run(&["hold", "release", &first]).exits(1).says("holds no time");

    desk.send("One");
    let drafts = desk.receive(&[invite("Three", tuesday(9) + TimeDelta::minutes(30))]);
    assert_eq!(drafts, ["Next: ACCEPTED", "Three: DECLINED", "Two: ACCEPTED"]);
    assert_eq!(told(&receiver), ["Two drafts accept the same time: \"Two\""]);
    assert_eq!(held(&desk.postroom), ["One"]);

    desk.postroom.run(&["hold", "release", &first]).exits(0).says("no longer holds");
    assert!(desk.why("One").contains("held time was released"));
    assert!(desk.receive(&[invite("Four", tuesday(10))]).contains(&"Four: ACCEPTED".into()));
}

#[test]
fn holding_and_releasing_on_sqlite() {
    a_draft_holds_its_time_from_when_it_is_sent_until_it_is_released(Desk::open());
}

#[test]
fn holding_and_releasing_on_postgresql() {
    let mut desk = Desk::open();
    desk.postroom.set("database", postgres::create_database());
    a_draft_holds_its_time_from_when_it_is_sent_until_it_is_released(desk);
}

#[test]
fn the_api_lists_and_releases_a_hold() {
    let desk = Desk::open();
    desk.receive(&[invite("Review", tuesday(10)), invite("Unsent", tuesday(14))]);
    desk.send("Review");
    let daemon = desk.postroom.start();
    let api = Api::operator(&desk.postroom, &daemon);
    let holds = api.get("/api/holds").is(200)["items"].clone();
    let [hold] = holds.as_array().unwrap().as_slice() else { panic!("{holds}") };
    assert_eq!(hold["times"], json!([{ "start": tuesday(10), "end": tuesday(11) }]));
    for status in [200, 404] {
        api.call("DELETE", &at("/api/holds/{id}", &hold["message"]), "").is(status);
    }
}

#[test]
fn approval_checks_the_other_replies_and_the_calendar_again() {
    let (dovecot, receiver) = (Dovecot::start(), Receiver::start());
    let (exim, mailbox) = (Exim::start(&dovecot, ORGANIZER), dovecot.mailbox());
    let mut postroom = Postroom::watching(dovecot.source().with("smtp", exim.smtp()));
    postroom.calendar(&calendar(&[])).add("notify", receiver.channel()).set("approvals", json!({ "notify": "oncall" }));
    let second = Event::at("Two", tuesday(10));
    mailbox.deliver(&[invite("One", tuesday(10)), itip("Two", &second.request()), invite("Late", tuesday(14))]);
    postroom.once();
    // The server has put the second invitation into the calendar, and the owner has added a visit.
    postroom.write("calendar.ics", calendar(&[second, Event::at("Dentist", tuesday(14))]));
    let approve = |subject: &str| {
        let (message, asked) = (postroom.logged(subject).id, receiver.notifications("approval"));
        let approval = asked.iter().find(|asked| asked["message"] == message).unwrap();
        postroom.run(&["approve", approval["approval"].as_str().unwrap()])
    };
    approve("Two").exits(0);
    approve("Late").exits(1).says("time has been taken");
    postroom.write("calendar.ics", calendar(&[]));
    approve("One").exits(1).says("time has been taken");

    assert_eq!(held(&postroom), ["Two"]);
    assert_eq!(mailbox.subjects(mailbox.drafts).len(), 2);
    postroom.once();
    assert!(told(&receiver).contains(&json!("Your approved reply was not sent: \"Late\"")));
}
