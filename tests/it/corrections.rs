//! Correcting a mail, what that says of its sender, taking that back, and bringing much mail back at once.

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::rules::{SHOP, letter_to, sale};
use crate::support::OWNER;
use crate::support::api::{Api, COMPLAINT, at};
use crate::support::dovecot::Dovecot;
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;

const CUSTOMER: &str = "ida@example.org";

/// One field of each line that a command prints, such as `other complaint`.
fn fields(postroom: &Postroom, command: &[&str], key: &str) -> String {
    let lines = postroom.json(command).exits(0).lines();
    lines.iter().map(|line| line[key].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

pub fn labels(postroom: &Postroom) -> String {
    fields(postroom, &["log"], "label")
}

fn cases(postroom: &Postroom) -> String {
    fields(postroom, &["case", "list"], "state")
}

/// Such as `kim@example.org other undo`.
fn corrections(postroom: &Postroom) -> Vec<String> {
    let words = |line: &Value| ["sender", "label", "cause"].map(|key| line[key].as_str().unwrap()).join(" ");
    postroom.json(&["correction", "list"]).exits(0).lines().iter().map(words).collect()
}

fn sorted(mut subjects: Vec<String>) -> Vec<String> {
    subjects.sort();
    subjects
}

#[test]
fn a_drag_back_and_an_undo_each_keep_that_senders_mail_until_withdrawn() {
    let dovecot = Dovecot::start();
    let (postroom, mailbox) = (Postroom::watching(dovecot.source()), dovecot.mailbox());
    let round = |n: u32| {
        mailbox.deliver(&["a", "b", "c"].map(|name| sale(&format!("{name}{n}"), &format!("{name}@example.net"))));
        postroom.once()
    };
    round(1);
    mailbox.drag(mailbox.archive, "a1", INBOX);
    postroom.run(&["undo", &postroom.logged("b1").id]).exits(0);
    let bundle = round(2);

    assert_eq!(sorted(mailbox.subjects(INBOX)), ["a1", "a2", "b1", "b2"]);
    assert_eq!(corrections(&postroom), ["a@example.net other drag_back", "b@example.net other undo"]);
    postroom.verify(&bundle);
    assert_eq!(bundle.entries().iter().filter(|entry| entry["fact"] == "corrected").count(), 2);
    assert!(!bundle.text().contains("a@example.net"));

    postroom.run(&["correction", "withdraw", "A@example.net"]).exits(0);
    postroom.run(&["correction", "withdraw", "a@example.net"]).exits(1).says("no such correction");
    mailbox.deliver([&Mail::complaint("Broken").with("From", "b@example.net")]);
    round(3);
    assert_eq!(sorted(mailbox.subjects(mailbox.archive)), ["a3", "c1", "c2", "c3"]);
    assert_eq!(postroom.logged("Broken").actions(), ["escalate done"]);
}

#[test]
fn correcting_a_thread_with_three_participants_affects_only_that_sender() {
    let (maildir, people) = (Maildir::create(), ["ada@example.org", "bo@example.org", "cy@example.org"]);
    let all = format!("{OWNER}, {}", people.join(", "));
    let from = |person: &str, subject: &str| Mail::personal(subject).with("From", person).with("To", &all);
    let first = from(people[0], "Plans");
    let answer = |person| from(person, &format!("Re: Plans, {person}")).with("In-Reply-To", first.header("Message-ID"));
    maildir.deliver([&first, &answer(people[1]), &answer(people[2])]);
    let postroom = Postroom::watching(maildir.source());
    postroom.once();

    postroom.run(&["correct", "2", "marketing"]).exits(0).says("bo@example.org");
    maildir.deliver(&people.map(|person| from(person, &format!("News of {person}"))));
    postroom.once();

    assert_eq!(sorted(maildir.subjects(".Archive")), ["News of bo@example.org", "Re: Plans, bo@example.org"]);
    assert_eq!(corrections(&postroom), ["bo@example.org marketing command"]);
    postroom.run(&["why", "2"]).says("corrected it to marketing");
}

#[test]
fn a_sender_corrected_to_marketing_still_gets_invoices_and_complaints_through() {
    let maildir = Maildir::create();
    let from_shop = |subject, text| Mail::new(SHOP, subject, text);
    maildir.deliver([&Mail::personal("Diary 1").with("From", SHOP)]);
    let postroom = Postroom::watching(maildir.source());
    postroom.once();
    postroom.run(&["correct", "1", "junk"]).exits(2).says("marketing");
    postroom.run(&["correct", "1", "marketing"]).exits(0);

    maildir.deliver(&[
        Mail::personal("Diary 2").with("From", SHOP),
        from_shop("Your invoice 2291", "Your invoice is attached. Amount due: EUR 84.00, payable within 14 days."),
        Mail::complaint("Broken").with("From", SHOP),
    ]);
    postroom.once();
    assert_eq!(sorted(maildir.subjects(".Archive")), ["Diary 1", "Diary 2"]);
    assert_eq!(postroom.logged("Broken").actions(), ["escalate done"]);

    postroom.run(&["correct", "2", "other"]).exits(0).says("restore");
    assert_eq!(maildir.subjects(".Archive"), ["Diary 1"]);
    assert_eq!(corrections(&postroom), [format!("{SHOP} other command")]);

    postroom.run(&["correction", "withdraw", "2"]).exits(0);
    assert_eq!((corrections(&postroom), labels(&postroom)), (vec![], "other marketing other complaint".into()));
}

#[test]
fn a_missed_complaint_gets_its_case_and_its_senders_thanks_get_none() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::new(CUSTOMER, "The lamp", "Hello,\n\nIt hums rather more than I had hoped.\n\nIda")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.set("rule", json!([{ "subject": "lamp", "label": "other" }]));
    postroom.once();

    for _ in 0..2 {
        postroom.run(&["correct", "1", "complaint"]).exits(0).says("now labelled complaint");
        assert_eq!(postroom.logged("The lamp").actions(), ["escalate done"]);
    }
    maildir.deliver([&Mail::new(CUSTOMER, "Thank you", "Many thanks, the new scarf is lovely!\n\nIda")]);
    postroom.once();
    assert_eq!((labels(&postroom), cases(&postroom)), ("complaint other".into(), "open".into()));
}

#[test]
fn a_false_alarm_loses_its_case_and_its_senders_real_complaint_gets_one() {
    let maildir = Maildir::create();
    let text = "Ha! My cake was a disaster, terrible, it arrived broken. I am so disappointed and want a refund ;-)";
    let joke = Mail::new(CUSTOMER, "Cake", text);
    maildir.deliver([&joke]);
    let postroom = Postroom::watching(maildir.source());
    postroom.once();
    assert_eq!(cases(&postroom), "open");

    for (label, state) in [("other", "resolved"), ("complaint", "open"), ("other", "resolved")] {
        postroom.run(&["correct", "1", label]).exits(0);
        assert_eq!((labels(&postroom), cases(&postroom)), (label.into(), state.into()));
    }
    assert_eq!(postroom.logged("Cake").actions(), ["escalate done"; 2]);

    let more = Mail::personal("Re: Cake").with("From", CUSTOMER).with("In-Reply-To", joke.header("Message-ID"));
    maildir.deliver([&more, &Mail::complaint("Broken").with("From", CUSTOMER)]);
    postroom.verify(&postroom.once());
    assert_eq!((labels(&postroom), cases(&postroom)), ("other other complaint".into(), "resolved open".into()));
}

#[test]
fn a_case_stays_open_while_it_holds_a_complaint() {
    let maildir = Maildir::create();
    maildir.deliver(&["Broken", "Still broken"].map(Mail::complaint));
    let postroom = Postroom::watching(maildir.source());
    postroom.once();
    for (mail, state) in [("1", "open"), ("2", "resolved")] {
        postroom.run(&["correct", mail, "other"]).exits(0);
        assert_eq!(cases(&postroom), state);
    }
}

#[test]
fn a_mail_goes_wherever_its_latest_label_sends_it() {
    let (dovecot, request) = (Dovecot::start(), "Could we meet on Friday to go through the plans?");
    let (postroom, mailbox) = (Postroom::watching(dovecot.source()), dovecot.mailbox());
    // A letter to its sender holds back triage's archive, but not the owner's own.
    mailbox.append("Sent", "", Utc::now(), [letter_to(CUSTOMER).bytes()]);
    mailbox.deliver([&Mail::new(CUSTOMER, "Meeting", request)]);
    postroom.once();
    let counts = || [INBOX, mailbox.archive, mailbox.drafts].map(|folder| mailbox.subjects(folder).len());
    assert_eq!(counts(), [1, 0, 1]);

    let (archived, drafted) = (("marketing", [0, 1, 0]), ("meeting", [1, 0, 1]));
    for (label, expected) in [archived, archived, drafted, drafted, archived, ("other", [1, 0, 0])] {
        postroom.run(&["correct", "1", label]).exits(0);
        assert_eq!((labels(&postroom), counts()), (label.into(), expected));
    }
    postroom.verify(&postroom.once());
    assert_eq!(counts(), [1, 0, 0]);
}

#[test]
fn a_persons_mail_waits_for_an_answer_unless_it_is_corrected_to_marketing() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::new(CUSTOMER, "Hours", "When does the shop open on Saturday?")]);
    let postroom = Postroom::watching(maildir.source().with("shared", true));
    postroom.once();
    for (label, waiting) in [("marketing", ""), ("other", "Hours")] {
        postroom.run(&["correct", "1", label]).exits(0);
        assert_eq!(fields(&postroom, &["unanswered"], "subject"), waiting);
    }
}

#[test]
fn in_shadow_mode_a_correction_changes_the_label_and_touches_nothing() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::personal("Photos")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.set("mode", "shadow");
    postroom.once();
    for label in ["marketing", "complaint"] {
        postroom.run(&["correct", "1", label]).exits(0);
    }
    assert_eq!(postroom.logged("Photos").actions(), ["archive shadow", "escalate shadow"]);
    assert_eq!((labels(&postroom), cases(&postroom)), ("complaint".into(), String::new()));
    assert_eq!(maildir.subjects(""), ["Photos"]);
}

#[test]
fn undo_takes_a_sender_a_domain_or_a_time_range() {
    let dovecot = Dovecot::start();
    let (postroom, mailbox) = (Postroom::watching(dovecot.source()), dovecot.mailbox());
    let archive = |mails: &[(&str, &str)]| {
        mailbox.deliver(&mails.iter().map(|(subject, from)| sale(subject, from)).collect::<Vec<_>>());
        postroom.once();
        Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true)
    };
    let first = archive(&[("a1", "a@example.net"), ("a2", "a@example.net"), ("b", "b@example.net")]);
    let second = archive(&[("c", "c@example.net"), ("d", "d@mail.example.org")]);
    archive(&[("e", "e@example.net")]);
    let moves = dovecot.count("MOVE");

    postroom.run(&["undo", "--sender", "a@example.net"]).exits(0);
    assert_eq!((mailbox.subjects(INBOX), dovecot.count("MOVE")), (vec!["a1".to_owned(), "a2".into()], moves + 1));
    postroom.run(&["undo", "--sender", "example.org"]).exits(0);
    postroom.run(&["undo", "--since", &first, "--until", &second, "--no-correction"]).exits(0);
    assert_eq!(mailbox.subjects(mailbox.archive), ["b", "e"]);
    assert_eq!(corrections(&postroom), ["a@example.net other undo", "d@mail.example.org other undo"]);

    postroom.run(&["undo", "--sender", "a@example.net"]).exits(1).says("no archived mail matches");
    postroom.run(&["undo", "--since", "2027"]).exits(2).says("such as 2h");
    postroom.run(&["undo"]).exits(2);
    let _daemon = postroom.start();
    postroom.run(&["undo", "--since", "1h"]).exits(0);
    assert_eq!(mailbox.subjects(mailbox.archive), [""; 0]);
}

#[test]
fn the_api_corrects_lists_and_withdraws() {
    let maildir = Maildir::create();
    maildir.deliver([&sale("Sale", SHOP)]);
    let postroom = Postroom::watching(maildir.source());
    let daemon = postroom.start();
    let api = Api::operator(&postroom, &daemon);
    postroom.wait_for("Sale", &["archive done"]);
    let id = json!(postroom.logged("Sale").id);
    let correct = |id: &Value, label| api.post(&at("/api/messages/{id}/correct", id), json!({ "label": label }));

    assert_eq!(correct(&id, "junk").is(400)["field"], "label");
    correct(&json!("msg_0123456789abcdef01234567"), "other").is(404);
    api.event("/event", COMPLAINT).is(200);
    correct(&json!(postroom.log()[1].id), "other").is(409);

    let corrected = correct(&id, "other").is(200);
    assert_eq!(
        [&corrected["sender"], &corrected["was"], &corrected["actions"][0]["state"]],
        [SHOP, "marketing", "done"]
    );
    assert_eq!(maildir.subjects(""), ["Sale"]);
    assert_eq!(api.get("/api/corrections").is(200)["items"][0]["message"], id);

    api.call("DELETE", &at("/api/corrections/{id}", &id), "").is(200);
    api.call("DELETE", &at("/api/corrections/{id}", &id), "").is(404);
    assert_eq!(api.get("/api/corrections").is(200)["items"], json!([]));
}
