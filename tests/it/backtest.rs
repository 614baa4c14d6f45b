//! `backtest` reads the past, names the mistakes that it would have made, and changes nothing.

use std::fs;

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::rules::{SHOP, file_as_sent, letter_to, sale, send_through};
use crate::support::dovecot::Dovecot;
use crate::support::files_in;
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::unipile::{Provider, Quirks, Unipile};

fn subjects(report: &Value, list: &str) -> Vec<String> {
    let mails = report[list].as_array().unwrap().iter();
    let mut subjects: Vec<_> = mails.map(|mail| mail["subject"].as_str().unwrap().to_owned()).collect();
    subjects.sort();
    subjects
}

fn answer_to(mail: &Mail) -> Mail {
    letter_to(mail.header("From")).with("In-Reply-To", mail.header("Message-ID"))
}

#[test]
fn it_names_what_the_owner_answered_or_flagged_and_leaves_the_server_as_it_was() {
    let dovecot = Dovecot::start();
    let (mailbox, ago) = (dovecot.mailbox(), |days| Utc::now() - TimeDelta::days(days));
    let put = |folder, flags, days, mail: &Mail| mailbox.append(folder, flags, ago(days), [mail.bytes()]);
    let answered = sale("Answered", SHOP);
    put(INBOX, "", 200, &sale("Too old", "old@example.net"));
    put(mailbox.archive, "\\Seen", 30, &answered);
    put("Sent", "\\Seen", 29, &answer_to(&answered));
    put(INBOX, "", 20, &sale("After the answer", SHOP));
    put(INBOX, "\\Flagged", 10, &sale("Flagged", "club@example.net"));
    put(INBOX, "\\Answered", 9, &sale("Marked as answered", "desk@example.net"));
    put(INBOX, "", 8, &sale("Ignored", "junk@example.net"));
    put(INBOX, "", 7, &Mail::complaint("Broken"));
    put(INBOX, "\\Flagged", 6, &Mail::personal("Photos"));
    let state = || ([INBOX, mailbox.archive, mailbox.drafts, "Sent"].map(|name| mailbox.list(name)), mailbox.folders());
    let (before, mut postroom) = (state(), Postroom::watching(dovecot.source().with("start", "now")));

    let report = postroom.json(&["backtest"]).exits(0).object();
    assert_eq!(subjects(&report, "archive"), ["Answered", "Flagged", "Ignored", "Marked as answered"]);
    assert_eq!(subjects(&report, "mistakes"), ["Answered", "Flagged", "Marked as answered"]);
    assert_eq!(subjects(&report, "escalate"), ["Broken"]);
    assert_eq!(["messages", "sent", "answered", "flagged"].map(|key| &report[key]), [7, 1, 2, 2]);
    postroom.run(&["backtest"]).exits(0).says("3 mails that you answered or flagged").says("club@example.net");

    postroom.set("rule", json!([{ "sender": "club@example.net", "keep": true }]));
    let report = postroom.json(&["backtest", "--since", "1year"]).exits(0).object();
    assert_eq!(subjects(&report, "archive"), ["Answered", "Ignored", "Marked as answered", "Too old"]);
    let report = postroom.json(&["backtest", "--limit", "2"]).exits(0).object();
    assert_eq!([&report["messages"], &report["left_out"]], [3, 4]);

    assert_eq!(state(), before);
    assert_eq!(["SELECT", "STORE", "MOVE", "COPY", "APPEND", "CREATE"].map(|verb| dovecot.count(verb)), [0; 6]);
    assert!(!postroom.path("data").exists());
}

#[test]
fn it_reads_a_maildir_and_heeds_corrections() {
    let (maildir, answered) = (Maildir::create(), sale("Answered", "desk@example.net"));
    maildir.deliver([&sale("Corrected", SHOP)]);
    let postroom = Postroom::watching(maildir.source());
    postroom.once();
    postroom.run(&["undo", "1"]).exits(0);
    maildir.deliver([&answered]);
    file_as_sent(&maildir, &answer_to(&answered));
    fs::write(maildir.path().join("cur/1.host:2,FS"), sale("Flagged", "club@example.net").bytes()).unwrap();
    fs::write(maildir.path().join("cur/2.host:2,S"), "This is no mail.").unwrap();
    let (files, log) = (files_in(&maildir.path()), postroom.log());

    let report = postroom.json(&["backtest"]).exits(0).object();
    assert_eq!(subjects(&report, "mistakes"), ["Answered", "Flagged"]);
    assert_eq!([&report["messages"], &report["unreadable"], &report["labels"]["other"]], [3, 1, 1]);
    assert_eq!((files_in(&maildir.path()), postroom.log()), (files, log));
}

#[test]
fn it_lists_the_least_certain_archives_first_and_the_near_misses() {
    let (maildir, subjects) = (Maildir::create(), ["Sure", "Unsure", "Sure again"]);
    maildir.deliver(&subjects.map(|subject| sale(subject, SHOP)));
    maildir.deliver(&[Mail::complaint("Hushed"), Mail::personal("Photos")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.set("rule", json!([{ "subject": "Hushed", "label": "other" }]));
    let report = postroom.json(&["backtest"]).exits(0).object();
    let confidences: Vec<_> =
        report["archive"].as_array().unwrap().iter().map(|it| it["confidence"].as_f64()).collect();
    assert!(confidences.len() == 3 && confidences.is_sorted() && confidences[0] >= Some(0.9), "{confidences:?}");
    assert_eq!(self::subjects(&report, "near_misses"), ["Hushed"]);
    postroom.run(&["backtest"]).exits(0).says("Sure again").says("Near misses: 1 mail").says("Hushed");
}

#[test]
fn it_reads_through_unipile_with_no_write() {
    reads_through_unipile(Provider::Gmail, Quirks::default());
    reads_through_unipile(Provider::Gmail, Quirks::v2());
    reads_through_unipile(Provider::Imap, Quirks::v2());
}

fn reads_through_unipile(provider: Provider, quirks: Quirks) {
    let (unipile, answered) = (Unipile::start(provider, quirks), sale("Answered", SHOP));
    let mails = [&answered, &sale("Starred", "club@example.net"), &sale("Binned", "junk@example.net")];
    unipile.deliver_at(Utc::now() - TimeDelta::days(3), mails);
    send_through(&unipile, &answer_to(&answered));
    unipile.own(|account| {
        account.email("Answered").folders = vec![account.folder("archive")];
        account.email("Answered").folders.retain(|name| !name.is_empty());
        account.email("Starred").folders.push("STARRED".into());
        account.email("Binned").folders = vec![account.folder("trash")];
    });

    let report = Postroom::watching(unipile.source()).json(&["backtest"]).exits(0).object();
    assert_eq!(
        (&report["messages"], subjects(&report, "mistakes")),
        (&json!(2), vec!["Answered".into(), "Starred".into()])
    );
    assert!(unipile.state().calls.iter().all(|call| call.route.starts_with("GET ")));
}

#[test]
fn a_refused_password_and_a_missing_mailbox_are_told_apart() {
    let dovecot = Dovecot::start();
    let postroom = Postroom::watching(dovecot.source().with("password", "not the password"));
    postroom.run(&["backtest"]).exits(3).says("source support");
    postroom.run(&["backtest", "--source", "sales"]).exits(2).says("`sales`");
}
