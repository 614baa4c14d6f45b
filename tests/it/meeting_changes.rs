//! What one meeting request means for another: updates, cancellations, and two requests for one time.

use std::fs;

use chrono::{DateTime, TimeDelta, Utc, Weekday};
use serde_json::json;

use crate::support::calendar::{Event, ORGANIZER, calendar, local, next, weeks_after_next};
use crate::support::dovecot::Dovecot;
use crate::support::exim::Exim;
use crate::support::imap::INBOX;
use crate::support::mail::{Mail, Stored};
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::unipile::{Provider, Quirks, Unipile};
use crate::support::{OWNER, postgres};

/// A Maildir and an empty calendar.
pub struct Desk {
    pub maildir: Maildir,
    pub postroom: Postroom,
}

impl Desk {
    pub fn open() -> Self {
        let maildir = Maildir::create();
        let mut postroom = Postroom::watching(maildir.source());
        postroom.calendar(&calendar(&[]));
        Self { maildir, postroom }
    }

    /// Handles the mails, and returns all drafts as "subject: answer", sorted.
    #[track_caller]
    pub fn receive(&self, mails: &[Mail]) -> Vec<String> {
        self.maildir.deliver(mails);
        self.postroom.once();
        let drafts = self.maildir.list(".Drafts").into_iter();
        let mut drafts: Vec<_> = drafts
            .map(|draft| {
                format!("{}: {}", draft.subject().trim_start_matches("Re: "), draft.answer().unwrap_or("text".into()))
            })
            .collect();
        drafts.sort();
        drafts
    }

    /// Sends the draft that answers `subject`, as a mail program would.
    pub fn send(&self, subject: &str) {
        let is_it = |(draft, _): &(Stored, _)| draft.subject() == format!("Re: {subject}");
        let (draft, file) =
            self.maildir.list(".Drafts").into_iter().zip(self.maildir.files(".Drafts")).find(is_it).unwrap();
        for part in ["cur", "new", "tmp"] {
            fs::create_dir_all(self.maildir.path().join(".Sent").join(part)).unwrap();
        }
        fs::write(self.maildir.path().join(".Sent/cur").join(file.file_name().unwrap()), draft.bytes).unwrap();
        fs::remove_file(file).unwrap();
    }

    pub fn why(&self, subject: &str) -> String {
        self.postroom.run(&["why", &self.postroom.logged(subject).id]).exits(0).text()
    }
}

pub fn itip(subject: &str, ics: &str) -> Mail {
    let part = format!("Content-Type: text/calendar; charset=utf-8\r\n\r\n{ics}");
    Mail::new(ORGANIZER, subject, "")
        .parts("multipart/alternative", &["Content-Type: text/plain\r\n\r\nSee below.", &part])
}

pub fn invite(subject: &str, start: DateTime<Utc>) -> Mail {
    itip(subject, &Event::at(subject, start).request())
}

fn tuesday(hour: u32) -> DateTime<Utc> {
    next(Weekday::Tue, hour)
}

fn an_update_replaces_the_draft_and_a_cancellation_withdraws_it(desk: &Desk) {
    let event = Event::at("Review", tuesday(10));
    let update = event.moved(tuesday(14), 3);
    assert_eq!(desk.receive(&[itip("First", &event.request())]), ["First: ACCEPTED"]);
    assert_eq!(desk.receive(&[itip("Update", &update.request())]), ["Update: ACCEPTED"]);
    assert_eq!(desk.postroom.logged("First").actions(), ["draft undone", "withdraw done"]);

    desk.send("Update");
    let others = [invite("Old time", tuesday(10)), invite("New time", tuesday(14))];
    assert_eq!(desk.receive(&others), ["New time: DECLINED", "Old time: ACCEPTED"]);
    let later = [itip("Cancelled", &update.moved(tuesday(14), 4).itip("CANCEL")), invite("Again", tuesday(14))];
    assert_eq!(desk.receive(&later), ["Again: ACCEPTED", "New time: DECLINED", "Old time: ACCEPTED"]);
    desk.postroom.bundles().iter().for_each(|bundle| desk.postroom.verify(bundle));
}

#[test]
fn updates_and_cancellations_on_sqlite() {
    an_update_replaces_the_draft_and_a_cancellation_withdraws_it(&Desk::open());
}

#[test]
fn updates_and_cancellations_on_postgresql() {
    let mut desk = Desk::open();
    desk.postroom.set("database", postgres::create_database());
    an_update_replaces_the_draft_and_a_cancellation_withdraws_it(&desk);
}

#[test]
fn in_any_order_only_the_latest_revision_is_answered() {
    let event = Event::at("Review", tuesday(10));
    let (first, update) = (itip("First", &event.request()), itip("Update", &event.moved(tuesday(14), 3).request()));
    let cancel = itip("Cancelled", &event.moved(tuesday(14), 4).itip("CANCEL"));
    assert_eq!(Desk::open().receive(&[first.clone(), update.clone()]), ["Update: ACCEPTED"]);
    assert_eq!(Desk::open().receive(&[update.clone(), first.clone()]), ["Update: ACCEPTED"]);
    assert_eq!(Desk::open().receive(&[cancel, first, update]), [""; 0]);
}

#[test]
fn only_the_organizer_cancels_and_only_for_the_owner() {
    let (desk, event) = (Desk::open(), Event::at("Review", tuesday(10)));
    let cancel = event.moved(tuesday(10), 3).itip("CANCEL");
    let mails = [
        itip("First", &event.request()),
        itip("Stranger", &cancel.replace(ORGANIZER, "stranger@example.net")),
        itip("Uninvited", &cancel.replace(OWNER, "fourth@example.org")),
    ];
    assert_eq!(desk.receive(&mails), ["First: ACCEPTED"]);
}

#[test]
fn a_cancelled_date_of_a_series_frees_only_that_date() {
    let (desk, week) = (Desk::open(), |weeks| weeks_after_next(weeks, Weekday::Tue, 10));
    let event = Event::new("Weekly").line("DURATION:PT1H");
    let zoned = |name, time| format!("{name};TZID=Europe/Berlin:{}", local(time));
    let series = event.clone().line(zoned("DTSTART", week(0))).line("RRULE:FREQ=WEEKLY;COUNT=4");
    let cancel = event.line(zoned("RECURRENCE-ID", week(1))).line("SEQUENCE:3").itip("CANCEL");
    desk.receive(&[itip("Series", &series.request())]);
    desk.send("Series");
    let mails = [itip("Cancelled", &cancel), invite("Second", week(1)), invite("Third", week(2))];
    assert_eq!(desk.receive(&mails), ["Second: ACCEPTED", "Third: DECLINED"]);
}

#[test]
fn an_edited_draft_stays_and_an_unedited_one_goes() {
    let dovecot = Dovecot::start();
    let (mailbox, mut postroom) = (dovecot.mailbox(), Postroom::watching(dovecot.source()));
    let events = [Event::at("Edited", tuesday(10)), Event::at("Untouched", tuesday(14))];
    mailbox.deliver(&events.each_ref().map(|event| itip(&event.summary, &event.request())));
    postroom.calendar(&calendar(&[])).once();

    let draft = mailbox.list(mailbox.drafts).into_iter().find(|draft| draft.subject() == "Re: Edited").unwrap();
    let headers = String::from_utf8_lossy(&draft.bytes).split("\r\n\r\n").next().unwrap().to_owned();
    mailbox.delete(mailbox.drafts, "Re: Edited");
    mailbox.append(mailbox.drafts, "\\Draft", Utc::now(), [format!("{headers}\r\n\r\nGladly.\r\n").into_bytes()]);
    mailbox.deliver(&events.each_ref().map(|event| itip("Cancelled", &event.itip("CANCEL"))));
    postroom.once();

    assert_eq!(mailbox.subjects(mailbox.drafts), ["Re: Edited"]);
    assert_eq!(mailbox.list(INBOX).len(), 4);
}

#[test]
fn on_unipile_the_owner_is_told_of_the_draft_that_stays() {
    let (unipile, receiver) = (Unipile::start(Provider::Gmail, Quirks::default()), Receiver::start());
    let (mut postroom, event) = (Postroom::watching(unipile.source()), Event::at("Review", tuesday(10)));
    unipile.deliver([&itip("First", &event.request())]);
    postroom.add("notify", receiver.channel()).once();
    unipile.deliver([&itip("Update", &event.moved(tuesday(14), 3).request())]);
    postroom.once();
    postroom.once();

    assert_eq!(unipile.subjects("drafts").len(), 2);
    let told: Vec<_> = receiver.notifications("message").iter().map(|told| told["subject"].clone()).collect();
    assert_eq!(told, ["Delete the earlier draft that answers \"First\""]);
}

#[test]
fn a_sent_acceptance_holds_its_time_and_a_cancelled_one_cannot_be_approved() {
    let (dovecot, receiver) = (Dovecot::start(), Receiver::start());
    let (exim, mailbox) = (Exim::start(&dovecot, ORGANIZER), dovecot.mailbox());
    let mut postroom = Postroom::watching(dovecot.source().with("smtp", exim.smtp()));
    postroom.calendar(&calendar(&[])).add("notify", receiver.channel()).set("approvals", json!({ "notify": "oncall" }));
    let ask = |mail: Mail| {
        mailbox.deliver([&mail]);
        postroom.once();
        receiver.notifications("approval").pop().unwrap()["approval"].as_str().unwrap().to_owned()
    };
    postroom.run(&["approve", &ask(invite("Sent", tuesday(10)))]).exits(0);
    let event = Event::at("Review", tuesday(10));
    let approval = ask(itip("Second", &event.request()));
    assert_eq!(mailbox.list(mailbox.drafts).pop().unwrap().answer().as_deref(), Some("DECLINED"));

    ask(itip("Cancelled", &event.itip("CANCEL")));
    postroom.run(&["approve", &approval]).exits(1).says("cancelled");
    assert_eq!(mailbox.subjects(mailbox.drafts), [""; 0]);
}

#[test]
fn two_mailboxes_share_the_owners_time_and_each_answers_its_own_copy() {
    let (mut desk, other) = (Desk::open(), Maildir::create());
    desk.postroom.add("source", other.source().with("name", "other"));
    let both = invite("Both", tuesday(14));
    desk.receive(&[invite("Here", tuesday(10)), both.clone()]);
    desk.send("Here");
    other.deliver([&invite("There", tuesday(10)), &both]);
    desk.postroom.once();
    let answer = |draft: &Stored| format!("{}: {}", draft.subject(), draft.answer().unwrap());
    let mut answers: Vec<_> = other.list(".Drafts").iter().map(answer).collect();
    answers.sort();
    assert_eq!(answers, ["Re: Both: ACCEPTED", "Re: There: DECLINED"]);
}

#[test]
fn shadow_mode_withdraws_nothing_and_what_it_would_accept_holds_no_time_afterwards() {
    let (mut desk, event) = (Desk::open(), Event::at("Review", tuesday(14)));
    desk.receive(&[itip("Real", &event.request())]);
    desk.postroom.set("mode", "shadow");
    assert_eq!(
        desk.receive(&[invite("Shadow", tuesday(10)), itip("Cancelled", &event.itip("CANCEL"))]),
        ["Real: ACCEPTED"]
    );
    desk.postroom.set("mode", "act");
    assert_eq!(desk.receive(&[invite("Later", tuesday(10))]), ["Later: ACCEPTED", "Real: ACCEPTED"]);
}

#[test]
fn the_gap_and_stated_working_hours_decide_too() {
    let mut desk = Desk::open();
    let owner = json!({ "addresses": [OWNER], "timezone": "Europe/Berlin", "working_hours": "08:00-18:00" });
    desk.postroom.calendar(&calendar(&[Event::at("Busy", tuesday(10))])).set("owner", owner);
    desk.postroom.set("meetings", json!({ "gap": "15m" }));
    let mails = [invite("A", tuesday(11)), invite("B", tuesday(11) + TimeDelta::minutes(15)), invite("C", tuesday(20))];
    assert_eq!(desk.receive(&mails), ["A: DECLINED", "B: ACCEPTED", "C: DECLINED"]);
    assert!(desk.why("C").contains("outside working hours"));

    desk.postroom.set("meetings", json!({ "outside_hours": "accept" }));
    assert!(desk.receive(&[invite("D", tuesday(20))]).contains(&"D: ACCEPTED".into()));
    desk.postroom.set("meetings", json!({ "gap": 15 })).run(&["run", "--once"]).exits(2).says("15m");
}

#[test]
fn a_counter_proposal_is_answered_in_words_to_the_attendee() {
    let counter = Event::at("Review", tuesday(10)).itip("COUNTER");
    let counter = counter.replace(ORGANIZER, "swap").replace(OWNER, ORGANIZER).replace("swap", OWNER);
    let desk = Desk::open();
    assert_eq!(desk.receive(&[itip("New time proposed", &counter)]), ["New time proposed: text"]);
    let draft = desk.maildir.list(".Drafts").remove(0);
    assert!(draft.header("To").contains(ORGANIZER) && draft.text().contains("works for me"), "{}", draft.text());
}
