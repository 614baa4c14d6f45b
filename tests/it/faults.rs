//! An IMAP server that hangs, hangs up or refuses costs time, and never a message.

use chrono::Weekday;
use serde_json::json;

use crate::support::calendar::{Event, next};
use crate::support::dovecot::{Dovecot, Options};
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::proxy::{Fault, Proxy};
use crate::support::receiver::Receiver;
use crate::support::wait_until;

#[test]
fn a_server_that_goes_mute_in_idle_is_noticed() {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    proxy.inject(Fault::MuteAfter("IDLE"));
    let postroom = Postroom::watching(proxy.source().with("idle_renewal", "500ms").with("timeout", "2s"));
    let _daemon = postroom.start();
    wait_until("the server is mute", || proxy.is_sound());

    dovecot.mailbox().deliver([&Mail::promotion("Sale")]);

    postroom.wait_for("Sale", &["archive done"]);
}

#[test]
fn one_read_that_times_out_does_not_switch_the_source_off() {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    proxy.inject(Fault::MuteAfter("FETCH"));
    dovecot.mailbox().deliver([&Mail::promotion("Sale")]);
    let postroom = Postroom::watching(proxy.source().with("timeout", "2s"));
    let _daemon = postroom.start();

    postroom.wait_for("Sale", &["archive done"]);
    assert!(proxy.is_sound());
    wait_until("the source is healthy", || postroom.status()["sources"][0]["healthy"] == true);
}

#[test]
fn a_mail_announced_twice_after_the_server_ends_idle_is_handled_once() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let proxy = Proxy::start(&dovecot);
    proxy.inject(Fault::AnnounceTwice);
    let mut postroom = Postroom::watching(proxy.source());
    let daemon = postroom.add("notify", channel.channel()).start();
    wait_until("the daemon idles", || proxy.is_idling());
    proxy.hang_up("* BYE Idle for too long\r\n");
    wait_until("the daemon idles again", || proxy.is_idling());

    for subject in ["Broken", "Still broken"] {
        dovecot.mailbox().deliver([&Mail::complaint(subject)]);
        postroom.wait_for(subject, &["escalate done"]);
    }

    daemon.stop();
    assert_eq!((postroom.log().len(), channel.notifications("complaint").len()), (2, 2));
}

#[test]
fn twenty_reconnects_leave_one_connection_and_cause_one_action() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let proxy = Proxy::start(&dovecot);
    let mut postroom = Postroom::watching(proxy.source().with("poll", "200ms"));
    let daemon = postroom.add("notify", channel.channel()).start();
    for _ in 0..20 {
        wait_until("the daemon idles", || proxy.is_idling());
        proxy.hang_up("");
    }

    dovecot.mailbox().deliver([&Mail::complaint("Broken")]);

    postroom.wait_for("Broken", &["escalate done"]);
    // While the case is open, a second connection is kept to look for its answer.
    postroom.run(&["case", "resolve", "1"]).exits(0);
    wait_until("one connection is left", || proxy.open_connections() == 1);
    daemon.stop();
    assert_eq!(channel.notifications("complaint").len(), 1);
}

#[test]
fn a_server_that_hangs_up_on_each_idle_is_polled_instead() {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    let postroom = Postroom::watching(proxy.source().with("poll", "1h"));
    let daemon = postroom.start();
    for _ in 0..30 {
        wait_until("the daemon idles", || proxy.is_idling());
        proxy.hang_up("");
    }
    wait_until("it gives IDLE up", || daemon.logged().contains("the mailbox is polled"));
    daemon.stop();
    assert_eq!(proxy.count("IDLE"), 30);
}

fn a_withheld_body_is_fetched_later(status: &'static str) {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    proxy.inject(Fault::WithholdBody { uid: 2, status });
    dovecot.mailbox().deliver(&["1", "2", "3", "4", "5"].map(Mail::personal));
    let postroom = Postroom::watching(proxy.source());

    postroom.once_failing();
    assert_eq!(postroom.subjects(), ["1", "3", "4", "5"]);
    assert_eq!(postroom.status()["messages"]["done"], 4);

    proxy.heal();
    postroom.once();
    assert_eq!(postroom.subjects(), ["1", "3", "4", "5", "2"]);
}

#[test]
fn a_body_that_fetch_leaves_out_is_fetched_later() {
    a_withheld_body_is_fetched_later("OK");
}

#[test]
fn a_body_that_fetch_refuses_is_fetched_later() {
    a_withheld_body_is_fetched_later("NO");
}

#[test]
fn a_refused_fetch_is_not_taken_for_an_empty_mailbox() {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    proxy.inject(Fault::Refuse("FETCH"));
    dovecot.mailbox().deliver([&Mail::personal("Photos")]);
    let postroom = Postroom::watching(proxy.source());
    postroom.verify(&postroom.once_failing());

    proxy.heal();
    postroom.once();
    assert_eq!(postroom.subjects(), ["Photos"]);
}

#[test]
fn a_mail_whose_size_is_understated_is_still_held_to_the_limit() {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    proxy.inject(Fault::UnderstateSizes);
    dovecot.mailbox().deliver([&Mail::promotion("Huge").body("text/plain", "40% off!\r\n".repeat(30_000))]);
    let mut postroom = Postroom::watching(proxy.source());
    postroom.set("max_message_size", "100KB").once();
    assert_eq!(postroom.log()[0].state, "quarantined");
}

#[test]
fn a_drag_back_is_noticed_though_the_connection_is_lost_later_in_its_batch() {
    let dovecot = Dovecot::start();
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    mailbox.deliver([&Mail::promotion("Sale")]);
    let postroom = Postroom::watching(proxy.source());
    postroom.once();
    mailbox.drag(mailbox.archive, "Sale", INBOX);
    mailbox.deliver([&Mail::personal("Photos")]);
    proxy.inject(Fault::CutAtBody(3));

    postroom.once_failing();
    assert!(proxy.is_sound());
    postroom.once();

    assert_eq!(postroom.logged("Sale").actions(), ["archive undone"]);
    assert_eq!(postroom.subjects(), ["Sale", "Photos"]);
}

#[test]
fn a_server_that_demands_id_is_sent_it() {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    proxy.inject(Fault::DemandId);
    dovecot.mailbox().deliver([&Mail::promotion("Sale")]);
    let postroom = Postroom::watching(proxy.source());
    postroom.once();
    assert_eq!(postroom.logged("Sale").actions(), ["archive done"]);
}

fn one_copy_is_left_after_a_cut(verb: &'static str, hidden: &'static [&'static str]) {
    let dovecot = Dovecot::with(Options { hidden, ..Options::default() });
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    proxy.inject(Fault::CutAfter(verb));
    mailbox.deliver([&Mail::promotion("Sale")]);
    let before = mailbox.list(INBOX);
    let postroom = Postroom::watching(proxy.source());

    postroom.run(&["run", "--once"]);
    assert!(proxy.is_sound());
    for _ in 0..10 {
        postroom.once();
    }

    assert_eq!((mailbox.list(INBOX), mailbox.list(mailbox.archive)), (vec![], before));
    assert_eq!(postroom.logged("Sale").actions(), ["archive done"]);
}

#[test]
fn a_connection_lost_after_copy_leaves_one_copy() {
    one_copy_is_left_after_a_cut("COPY", &["MOVE"]);
}

#[test]
fn a_connection_lost_after_store_leaves_one_copy() {
    one_copy_is_left_after_a_cut("STORE", &["MOVE"]);
}

#[test]
fn a_connection_lost_after_move_leaves_one_copy() {
    one_copy_is_left_after_a_cut("MOVE", &[]);
}

#[test]
fn a_refused_search_is_not_taken_for_an_empty_archive() {
    for (verb, hidden) in [("MOVE", &[][..]), ("COPY", &["MOVE"])] {
        let dovecot = Dovecot::with(Options { hidden, ..Options::default() });
        let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
        proxy.inject(Fault::CutAfter(verb));
        mailbox.deliver([&Mail::promotion("Sale")]);
        let mut postroom = Postroom::watching(proxy.source());
        postroom.set("triage", json!({ "read_sent": false })).once_failing();

        proxy.inject(Fault::Refuse("SEARCH"));
        postroom.run(&["retry", "1"]).exits(1).says("refused UID SEARCH");
        proxy.heal();
        postroom.once();

        assert_eq!(postroom.logged("Sale").actions(), ["archive done"]);
        assert_eq!((mailbox.list(INBOX).len(), mailbox.list(mailbox.archive).len()), (0, 1));
    }
}

#[test]
fn an_archive_whose_attempt_failed_can_be_called_off_whether_or_not_it_took_effect() {
    let reversed = &["archive undone", "restore done"][..];
    for (fault, hidden, command, ending) in [
        (Fault::Refuse("MOVE"), &[][..], "undo 1 --no-correction", &["archive skipped"][..]),
        (Fault::Refuse("MOVE"), &[], "undo --since 1h", &["archive skipped"]),
        (Fault::CutAfter("MOVE"), &[], "undo 1 --no-correction", reversed),
        (Fault::CutAfter("MOVE"), &[], "correct 1 other", reversed),
        (Fault::CutAfter("COPY"), &["MOVE"], "undo --since 1h", reversed),
    ] {
        let dovecot = Dovecot::with(Options { hidden, ..Options::default() });
        let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
        proxy.inject(fault);
        mailbox.deliver([&Mail::promotion("Sale")]);
        let (before, postroom) = (mailbox.list(INBOX), Postroom::watching(proxy.source()));
        postroom.once_failing();

        proxy.heal();
        postroom.run(&Vec::from_iter(command.split(' '))).exits(0);

        assert_eq!(mailbox.list(INBOX), before);
        postroom.verify(&postroom.once());
        assert_eq!(postroom.logged("Sale").actions(), ending);
        assert_eq!((mailbox.list(INBOX), mailbox.list(mailbox.archive)), (before, vec![]));
    }
}

#[test]
fn a_draft_that_is_called_off_during_an_outage_is_withdrawn_after_it() {
    let dovecot = Dovecot::start();
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    proxy.inject(Fault::CutAfter("APPEND"));
    let invitation = Mail::invitation(&Event::at("Review", next(Weekday::Mon, 11)));
    mailbox.deliver([&invitation]);
    let mut postroom = Postroom::watching(proxy.source());
    postroom.once_failing();

    proxy.inject(Fault::Down);
    postroom.shift_clock("+5m").run(&["undo", "1"]).exits(1).says("called off");
    assert_eq!(mailbox.list(mailbox.drafts).len(), 1);
    proxy.heal();
    postroom.verify(&postroom.once());

    assert_eq!(postroom.logged(invitation.subject()).actions(), ["draft undone", "withdraw done"]);
    assert_eq!(mailbox.list(mailbox.drafts), []);
}

#[test]
fn a_refused_copy_expunges_nothing() {
    let dovecot = Dovecot::with(Options { hidden: &["MOVE"], ..Options::default() });
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    proxy.inject(Fault::Refuse("COPY"));
    mailbox.deliver([&Mail::promotion("Sale")]);
    let before = mailbox.list(INBOX);

    Postroom::watching(proxy.source()).once_failing();

    assert_eq!((mailbox.list(INBOX), proxy.count("EXPUNGE")), (before, 0));
    assert_ne!(proxy.count("COPY"), 0);
}

#[test]
fn a_crash_after_the_draft_was_stored_leaves_one_draft() {
    let dovecot = Dovecot::start();
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    proxy.inject(Fault::MuteAfter("APPEND"));
    let invitation = Mail::invitation(&Event::at("Review", next(Weekday::Mon, 11)));
    mailbox.deliver([&invitation]);
    let postroom = Postroom::watching(proxy.source());
    let daemon = postroom.start();
    wait_until("the server has the draft", || proxy.is_sound());
    daemon.kill();

    postroom.verify(&postroom.once());

    assert_eq!(postroom.logged(invitation.subject()).actions(), ["draft done"]);
    assert_eq!(mailbox.list(mailbox.drafts).len(), 1);
}

#[test]
fn an_unreachable_server_holds_up_no_other_and_loses_nothing() {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    proxy.inject(Fault::Down);
    dovecot.mailbox().deliver([&Mail::personal("Delayed")]);
    dovecot.mailbox_of("sales@example.com").deliver([&Mail::personal("On time")]);
    let mut postroom = Postroom::watching(proxy.source());
    postroom.add("source", dovecot.source().with("name", "sales").with("username", "sales@example.com"));

    postroom.once_failing();
    assert_eq!(postroom.subjects(), ["On time"]);

    proxy.heal();
    postroom.once();
    assert_eq!(postroom.subjects(), ["On time", "Delayed"]);
}
