//! Which mail is taken in, in which order, and that it is taken in once.

use chrono::{TimeDelta, Utc};

use crate::support::dovecot::{Dovecot, Options};
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;

#[test]
fn a_first_start_on_50_000_messages_touches_none() {
    let dovecot = Dovecot::with(Options { mdbox: true, ..Options::default() });
    let mailbox = dovecot.mailbox();
    mailbox.deliver(&(0..100).map(|n| Mail::promotion(&format!("Old sale {n}"))).collect::<Vec<_>>());
    mailbox.command("SELECT INBOX");
    for count in [100, 200, 400, 800, 1600, 3200, 6400, 12800, 24400] {
        mailbox.command(format!("COPY 1:{count} INBOX"));
        mailbox.command("NOOP");
    }
    mailbox.command("UNSELECT");
    let postroom = Postroom::watching(dovecot.source().with("start", "now"));

    postroom.once();
    assert_eq!(postroom.log(), []);
    assert!(!dovecot.commands().iter().any(|line| line.contains("BODY.PEEK[]")));

    mailbox.deliver([&Mail::promotion("New sale")]);
    postroom.once();
    assert_eq!(postroom.subjects(), ["New sale"]);
    assert_eq!(["MESSAGES", "UNSEEN"].map(|item| mailbox.status(INBOX, item)), [50_000; 2]);
}

#[test]
fn a_start_date_passes_over_older_mail_and_matters_only_once() {
    let dovecot = Dovecot::start();
    let ago = |days| Utc::now() - TimeDelta::days(days);
    for (subject, days) in [("Older", 30), ("Newer", 3)] {
        dovecot.mailbox().append(INBOX, "", ago(days), [Mail::personal(subject).bytes()]);
    }
    let mut postroom = Postroom::watching(dovecot.source().with("start", ago(10).date_naive()));
    postroom.once();
    assert_eq!(postroom.subjects(), ["Newer"]);

    postroom.replace("source", dovecot.source().with("start", "all")).once();
    assert_eq!(postroom.subjects(), ["Newer"]);
}

#[test]
fn mail_from_before_the_start_stays_untouched_when_uidvalidity_changes() {
    let dovecot = Dovecot::start();
    dovecot.mailbox().append(INBOX, "", Utc::now() - TimeDelta::hours(1), [Mail::promotion("Old sale").bytes()]);
    let postroom = Postroom::watching(dovecot.source().with("start", "now"));
    postroom.once();

    dovecot.renumber();
    dovecot.mailbox().append(INBOX, "", Utc::now() + TimeDelta::seconds(2), [Mail::promotion("New sale").bytes()]);
    postroom.once();
    assert_eq!(postroom.subjects(), ["New sale"]);
}

#[test]
fn a_backlog_of_several_batches_is_handled_oldest_first() {
    let dovecot = Dovecot::start();
    let postroom = Postroom::watching(dovecot.source().with("start", "now"));
    postroom.once();
    let mails: Vec<_> = (0..600).map(|n| Mail::personal(&format!("Photo {n}"))).collect();
    dovecot.mailbox().deliver(&mails);

    postroom.once();

    assert_eq!(postroom.subjects(), mails.iter().map(Mail::subject).collect::<Vec<_>>());
    assert!(postroom.log().is_sorted_by(|a, b| a.seq < b.seq));
    assert_eq!(postroom.status()["messages"]["done"], 600);
}

#[test]
fn a_handled_mail_under_a_new_uid_causes_no_second_action() {
    let (dovecot, channel, complaint) = (Dovecot::start(), Receiver::start(), Mail::complaint("Broken"));
    let mailbox = dovecot.mailbox();
    mailbox.deliver([&complaint]);
    let mut postroom = Postroom::watching(dovecot.source());
    postroom.add("notify", channel.channel()).once();

    mailbox.delete(INBOX, "Broken");
    mailbox.deliver([&complaint.with("Received", "from relay.example.net by mail.example.com")]);
    postroom.once();

    assert_eq!(postroom.logged("Broken").actions(), ["escalate done"]);
    assert_eq!(channel.requests().len(), 1);
}

#[test]
fn different_mails_with_one_message_id_are_both_handled() {
    let (dovecot, first) = (Dovecot::start(), Mail::personal("First"));
    let second = Mail::complaint("Second").with("Message-ID", first.header("Message-ID"));
    dovecot.mailbox().deliver([&first, &second]);
    let postroom = Postroom::watching(dovecot.source());
    postroom.once();
    assert_eq!(postroom.subjects(), ["First", "Second"]);
}

#[test]
fn a_renamed_source_keeps_its_cursor() {
    let dovecot = Dovecot::start();
    let source = dovecot.source().with("start", "now");
    let mut postroom = Postroom::watching(source.clone());
    postroom.once();

    dovecot.mailbox().deliver([&Mail::personal("Between the names")]);
    postroom.replace("source", source.with("name", "helpdesk")).once();

    assert_eq!(postroom.logged("Between the names").source, "helpdesk");
}

#[test]
fn two_mailboxes_each_handle_their_own_copy_of_a_mail() {
    let (dovecot, promotion) = (Dovecot::start(), Mail::promotion("Sale"));
    let mailboxes = [dovecot.mailbox(), dovecot.mailbox_of("sales@example.com")];
    for mailbox in &mailboxes {
        mailbox.deliver([&promotion]);
    }
    let mut postroom = Postroom::watching(dovecot.source());
    postroom.add("source", dovecot.source().with("name", "sales").with("username", "sales@example.com")).once();

    let mut sources: Vec<_> = postroom.log().into_iter().map(|message| message.source).collect();
    sources.sort();
    assert_eq!(sources, ["sales", "support"]);
    for mailbox in &mailboxes {
        assert_eq!((mailbox.list(INBOX).len(), mailbox.list(mailbox.archive).len()), (0, 1));
    }
}

#[test]
fn the_folders_can_be_named() {
    let dovecot = Dovecot::start();
    let mailbox = dovecot.mailbox();
    mailbox.command("CREATE Desk");
    mailbox.command("CREATE \"Pr&AOk-sent &- past\"");
    mailbox.append("Desk", "", Utc::now(), [Mail::promotion("In the folder").bytes()]);
    mailbox.deliver([&Mail::promotion("In the inbox")]);

    Postroom::watching(dovecot.source().with("folder", "Desk").with("archive_folder", "Présent & past")).once();

    assert_eq!(mailbox.subjects("Pr&AOk-sent &- past"), ["In the folder"]);
    assert_eq!(mailbox.subjects(INBOX), ["In the inbox"]);
}
