//! The personal model, from what a person does to the next mail's verdict.

use crate::corrections::labels;
use crate::rules::{SHOP, sale};
use crate::support::dovecot::Dovecot;
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::session::Session;

fn reading(from: &str, number: u32) -> Mail {
    let text = format!(
        "Here are today's notes from greenhouse {number}: we watered the beans, sowed the lettuce and tidied the shed."
    );
    Mail::new(from, &format!("Greenhouse {number}"), &text)
}

#[test]
fn a_correction_teaches_the_next_run_until_it_is_withdrawn_or_its_sender_is_erased() {
    let maildir = Maildir::create();
    let postroom = Postroom::watching(maildir.source());
    let round = |number: u32| {
        maildir.deliver([&reading(&format!("grower{number}@example.org"), number)]);
        postroom.once();
        labels(&postroom).rsplit(' ').next().unwrap().to_owned()
    };
    assert_eq!(round(1), "other");
    postroom.run(&["correct", "1", "complaint"]).exits(0);
    assert_eq!(round(2), "complaint");
    postroom.run(&["why", "2"]).says("What you did with earlier mail decided");
    postroom.json(&["why", "2"]).says(", personal ");

    postroom.run(&["correction", "withdraw", "1"]).exits(0);
    assert_eq!(round(3), "other");
    postroom.run(&["correct", "3", "complaint"]).exits(0);
    assert_eq!(round(4), "complaint");
    postroom.run(&["erase", "grower3@example.org"]).exits(0);
    assert_eq!(round(5), "other");
    assert!(!postroom.json(&["why", "5"]).stdout.contains(", personal "));
}

#[test]
fn a_day_later_it_learns_from_what_was_read_flagged_or_answered_and_not_from_the_archive() {
    let dovecot = Dovecot::start();
    let (mut postroom, mailbox) = (Postroom::watching(dovecot.source()), dovecot.mailbox());
    mailbox.append(INBOX, "\\Flagged", chrono::Utc::now(), [sale("Flagged", "club@example.net").bytes()]);
    mailbox.deliver(&["Read", "Answered", "Unread"].map(Mail::personal));
    mailbox.deliver([&sale("Archived", SHOP)]);
    postroom.once();
    mailbox.flag(INBOX, "Read", "\\Seen");
    mailbox.flag(INBOX, "Answered", "\\Answered");
    mailbox.flag(mailbox.archive, "Archived", "\\Seen");
    let examples = |postroom: &Postroom, which: &str| {
        postroom.once();
        Session::sqlite(postroom).number(&format!("SELECT count(*) FROM examples WHERE {which}"))
    };
    assert_eq!(examples(&postroom, "TRUE"), 0);

    let before = mailbox.list(INBOX);
    postroom.shift_clock("+25h");
    assert_eq!(examples(&postroom, "TRUE"), 3);
    let expected = "(seq = 1 AND lesson = 'not_marketing') OR (seq IN (2, 3) AND lesson = 'read' AND label = 'other')";
    assert_eq!((examples(&postroom, expected), mailbox.list(INBOX)), (3, before));
    mailbox.deliver([&Mail::personal("Next")]);
    postroom.once();
    postroom.json(&["why", "6"]).says(", personal ");
}
