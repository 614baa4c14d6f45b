//! Teaching Postroom about a sender, taking that back, and bringing much mail back at once.

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::rules::{SHOP, sale};
use crate::support::OWNER;
use crate::support::api::{Api, COMPLAINT, at};
use crate::support::dovecot::Dovecot;
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;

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

    assert_eq!(maildir.subjects(".Archive"), ["News of bo@example.org"]);
    assert_eq!(corrections(&postroom), ["bo@example.org marketing command"]);
    postroom.run(&["why", "2"]).says("corrected its sender's mail to marketing");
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
    assert_eq!(maildir.subjects(".Archive"), ["Diary 2"]);
    assert_eq!(postroom.logged("Broken").actions(), ["escalate done"]);

    postroom.run(&["correct", "2", "other"]).exits(0).says("restore");
    assert_eq!(maildir.subjects(".Archive"), [""; 0]);
    assert_eq!(corrections(&postroom), [format!("{SHOP} other command")]);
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
