//! A server that is restored, renumbered or migrated loses no mail, and brings back no old one.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use crate::support::dovecot::{Dovecot, Options};
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::proxy::{Fault, Proxy};
use crate::support::receiver::Receiver;
use crate::support::wait_until;

fn ago(days: i64) -> DateTime<Utc> {
    Utc::now() - TimeDelta::days(days)
}

fn dated(mail: Mail, at: DateTime<Utc>) -> Mail {
    mail.with("Date", &at.to_rfc2822())
}

fn photos(what: &str, count: usize) -> Vec<Mail> {
    (0..count).map(|n| Mail::personal(&format!("{what} {n:02}"))).collect()
}

/// Replaces the inbox with these mails, which all arrive now, under a new UIDVALIDITY.
fn migrate(dovecot: &Dovecot, mails: &[Mail]) {
    let mailbox = dovecot.mailbox();
    ["SELECT INBOX", "STORE 1:* +FLAGS (\\Deleted)", "CLOSE"]
        .into_iter()
        .for_each(|command| drop(mailbox.command(command)));
    mailbox.deliver(mails);
    drop(mailbox);
    dovecot.renumber();
}

#[test]
fn after_a_restore_every_mail_under_a_uid_that_is_used_again_is_handled() {
    // Fewer mails than were lost, as many, and enough to pass the cursor again.
    for (count, start) in [(2, "all"), (5, "now"), (6, "now"), (20, "all")] {
        let mut dovecot = Dovecot::start();
        dovecot.mailbox().deliver(&photos("First", 2));
        let postroom = Postroom::watching(dovecot.source().with("start", start));
        postroom.once();
        let (copy, validity) = (dovecot.copy(), dovecot.mailbox().status(INBOX, "UIDVALIDITY"));
        // The same sizes and the same arrival, so that only the mails themselves differ.
        let now = Utc::now();
        dovecot.mailbox().append(INBOX, "", now, photos("Older", 5).iter().map(Mail::bytes));
        postroom.once();

        dovecot.restore(&copy);
        dovecot.mailbox().append(INBOX, "", now, photos("Newer", count).iter().map(Mail::bytes));
        assert_eq!(dovecot.mailbox().status(INBOX, "UIDVALIDITY"), validity);
        postroom.verify(&postroom.once());
        dovecot.mailbox().deliver([&Mail::personal("Last")]);
        postroom.once();

        let first = if start == "all" { photos("First", 2) } else { Vec::new() };
        let all = [first, photos("Older", 5), photos("Newer", count), vec![Mail::personal("Last")]].concat();
        assert_eq!(postroom.subjects(), all.iter().map(Mail::subject).collect::<Vec<_>>());
    }
}

#[test]
fn the_daemon_notices_a_restore_and_an_archived_mail_that_comes_back_teaches_nothing() {
    let mut dovecot = Dovecot::start();
    dovecot.mailbox().deliver([&Mail::promotion("Sale")]);
    let (copy, postroom) = (dovecot.copy(), Postroom::watching(dovecot.source()));
    dovecot.mailbox().deliver(&photos("Lost", 3));
    let _daemon = postroom.start();
    postroom.wait_for("Sale", &["archive done"]);

    dovecot.restore(&copy);
    dovecot.mailbox().deliver([&Mail::complaint("Broken")]);

    postroom.wait_for("Broken", &["escalate done"]);
    assert!(postroom.json(&["correction", "list"]).exits(0).lines().is_empty());
}

#[test]
fn a_waiting_archive_never_moves_the_complaint_that_has_its_uid() {
    for hidden in [&[][..], &["MOVE"]] {
        let mut dovecot = Dovecot::with(Options { hidden, ..Options::default() });
        let (proxy, promotion) = (Proxy::start(&dovecot), Mail::promotion("Sale"));
        dovecot.mailbox().deliver([&Mail::personal("Photos")]);
        let copy = dovecot.copy();
        dovecot.mailbox().deliver([&promotion]);
        ["MOVE", "COPY"].into_iter().for_each(|verb| proxy.inject(Fault::Refuse(verb)));
        let postroom = Postroom::watching(proxy.source());
        postroom.once_failing();

        dovecot.restore(&copy);
        dovecot.mailbox().deliver([&Mail::complaint("Broken").with("Message-ID", promotion.header("Message-ID"))]);
        proxy.heal();
        postroom.once();

        assert_eq!(dovecot.mailbox().subjects(INBOX), ["Photos", "Broken"]);
        assert_eq!(postroom.logged("Sale").actions(), ["archive skipped"]);
        assert_eq!(postroom.logged("Broken").actions(), ["escalate done"]);
    }
}

#[test]
fn undo_brings_back_the_right_mail_though_copyuid_pairs_them_wrongly() {
    for hidden in [&[][..], &["MOVE"]] {
        let dovecot = Dovecot::with(Options { hidden, ..Options::default() });
        let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
        proxy.inject(Fault::ReverseCopyUid);
        mailbox.deliver(&["A", "B", "C", "D"].map(Mail::promotion));
        let postroom = Postroom::watching(proxy.source());
        postroom.once();

        postroom.run(&["undo", &postroom.logged("A").id]).exits(0);
        mailbox.drag(mailbox.archive, "B", INBOX);
        postroom.once();

        assert_eq!(mailbox.subjects(INBOX), ["A", "B"]);
        assert_eq!(postroom.logged("B").actions(), ["archive undone"]);
    }
}

#[test]
fn a_migration_that_resets_arrival_times_leaves_old_mail_alone_and_finds_the_new() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let mut mails =
        vec![dated(Mail::promotion("Old sale"), ago(900)), dated(Mail::complaint("Old grievance"), ago(800))];
    mails.extend([Mail::promotion("Sale of this morning"), Mail::promotion("Undated sale").without("Date")]);
    dovecot.mailbox().append(INBOX, "", ago(800), mails.iter().map(Mail::bytes));
    let mut postroom = Postroom::watching(dovecot.source().with("start", "now"));
    postroom.add("notify", channel.channel()).once();

    mails.insert(1, Mail::complaint("Broken"));
    migrate(&dovecot, &mails[..4]);
    postroom.once();
    // The migration is still copying.
    dovecot.mailbox().deliver([&mails[4], &Mail::personal("Photos")]);
    postroom.once();

    assert_eq!(postroom.subjects(), ["Broken", "Photos"]);
    assert_eq!((channel.requests().len(), dovecot.mailbox().subjects("Archive").len()), (1, 0));
    let line = postroom.json(&["reconcile", "--source", "support"]).exits(0).object();
    assert_eq!(["listed", "accounted", "before_start", "recovered"].map(|count| &line[count]), [6, 2, 4, 0]);
}

#[test]
fn a_complaint_is_handled_after_a_renumbering_though_the_servers_clock_is_days_behind() {
    let dovecot = Dovecot::start();
    dovecot.mailbox().append(INBOX, "", ago(5), [Mail::promotion("Old sale").bytes()]);
    let postroom = Postroom::watching(dovecot.source().with("start", "now"));
    postroom.once();

    let complaints = [Mail::complaint("Broken"), dated(Mail::complaint("Dated by that server"), ago(5))];
    dovecot.mailbox().append(INBOX, "", ago(5), complaints.iter().map(Mail::bytes));
    dovecot.renumber();
    postroom.once();

    assert_eq!(postroom.subjects(), ["Broken", "Dated by that server"]);
}

#[test]
fn many_mails_of_uncertain_age_are_left_alone_with_one_alert() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    dovecot.mailbox().deliver([&Mail::personal("Photos")]);
    let mut postroom = Postroom::watching(dovecot.source().with("start", "now"));
    postroom.add("notify", channel.channel()).once();

    let imported = (0..30).map(|n| dated(Mail::promotion(&format!("Sale {n}")), ago(3 + n * n)));
    migrate(&dovecot, &imported.chain([Mail::complaint("Broken")]).collect::<Vec<_>>());
    postroom.once();
    postroom.run(&["reconcile"]).exits(0).says("30 from before the start");
    postroom.once();

    assert_eq!(postroom.subjects(), ["Broken"]);
    let alerts: Vec<_> = channel.notifications("alert").iter().map(|alert| alert["subject"].clone()).collect();
    assert_eq!(alerts, ["Source support has left 30 mails alone"]);

    let mailbox = dovecot.mailbox();
    mailbox.drag(INBOX, "Sale 0", "Sent");
    mailbox.drag("Sent", "Sale 0", INBOX);
    postroom.once();
    assert_eq!(postroom.subjects(), ["Broken", "Sale 0"]);
}

#[test]
fn old_mail_that_a_migration_copies_after_the_reset_is_left_alone_too_even_beside_an_unreadable_mail() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let proxy = Proxy::start(&dovecot);
    let mut postroom = Postroom::watching(proxy.source().with("start", "now"));
    postroom.add("notify", channel.channel()).once();
    dovecot.mailbox().deliver([&Mail::personal("Photos")]);
    dovecot.renumber();
    postroom.once();

    proxy.inject(Fault::Damaged { words: "Damaged", hangs_up: false });
    let old = [dated(Mail::promotion("Old sale"), ago(900)), dated(Mail::complaint("Old grievance"), ago(800))];
    dovecot.mailbox().deliver(old.iter().chain(&[Mail::complaint("Broken"), Mail::personal("Damaged")]));
    postroom.once_failing();

    assert_eq!(postroom.subjects(), ["Photos", "Broken"]);
    assert_eq!(channel.notifications("alert")[0]["subject"], "Source support has left 2 mails alone");
}

#[test]
fn each_day_a_reconciliation_finds_what_the_server_hid_and_reads_no_other_mail() {
    let dovecot = Dovecot::start();
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    mailbox.deliver(&[Mail::personal("First"), Mail::complaint("Hidden"), Mail::personal("Last")]);
    proxy.inject(Fault::HideFromSearch(2));
    let mut postroom = Postroom::watching(proxy.source());
    postroom.once();
    proxy.heal();
    let reconciled = |entries: Vec<Value>| entries.into_iter().filter(|entry| entry["fact"] == "reconciled").count();
    assert_eq!((reconciled(postroom.once().entries()), postroom.log().len()), (0, 2));

    assert_eq!(reconciled(postroom.shift_clock("+25h").once().entries()), 1);

    assert_eq!(postroom.logged("Hidden").actions(), ["escalate done"]);
    let reads: Vec<_> = dovecot.commands().into_iter().filter(|line| line.contains("BODY.PEEK[]")).collect();
    assert!(matches!(&reads[..], [_, second] if second.starts_with("UID FETCH 2 ")), "{reads:?}");
    postroom.run(&["reconcile", "--source", "sales"]).exits(2).says("choose from: support");
}

#[test]
fn new_mail_never_waits_for_sent_while_the_daemon_runs() {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    let postroom = Postroom::watching(proxy.source());
    let _daemon = postroom.start();
    wait_until("the daemon idles", || proxy.is_idling());
    let complaint = Mail::complaint("Broken");
    let answer = crate::rules::letter_to(complaint.header("From")).with("In-Reply-To", complaint.header("Message-ID"));

    // Had Sent been read first, this answer would have kept the complaint from being escalated.
    dovecot.mailbox().append("Sent", "", Utc::now(), [answer.bytes()]);
    dovecot.mailbox().deliver([&complaint]);

    postroom.wait_for("Broken", &["escalate done"]);
}

#[test]
fn a_cursor_and_places_as_release_0_1_0_stored_them_are_read_and_then_outlast_a_migration() {
    let (dovecot, old) = (Dovecot::start(), Mail::promotion("Old sale"));
    dovecot.mailbox().deliver([&old]);
    let postroom = Postroom::watching(dovecot.source().with("start", "now"));
    postroom.once();
    let photos = Mail::personal("Photos");
    dovecot.mailbox().deliver([&photos, &Mail::promotion("Sale")]);
    postroom.once();
    crate::support::session::Session::sqlite(&postroom).run(
        "UPDATE cursors SET position = json_set(json_remove(position, '$.resets', '$.recent', '$.dropped_at_recent'),
            '$.horizon.except', json('[[\"2026-01-01T00:00:00Z\", 500]]'));
        UPDATE sent_cursors SET position = json_remove(position, '$.heading', '$.withheld');
        UPDATE messages SET place = json_remove(place, '$.heading');
        DELETE FROM inbox_keys; DELETE FROM headings; DELETE FROM reconciliations; DELETE FROM item_states",
    );

    postroom.run(&["undo", &postroom.logged("Sale").id]).exits(0);
    postroom.once();
    assert_eq!(dovecot.mailbox().subjects(INBOX), ["Old sale", "Photos", "Sale"]);
    migrate(&dovecot, &[old, photos, Mail::personal("New")]);
    postroom.once();

    assert_eq!(postroom.subjects(), ["Photos", "Sale", "New"]);
}
