//! `backup`, `restore` and `migrate`.

use std::collections::HashSet;
use std::fs;

use chrono::Weekday;
use serde_json::json;

use crate::support::calendar::{Event, ORGANIZER, calendar, next};
use crate::support::dovecot::Dovecot;
use crate::support::exim::Exim;
use crate::support::llm::{Answer, Model};
use crate::support::mail::{Mail, Morning};
use crate::support::maildir::Maildir;
use crate::support::postgres;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::slack::Slack;
use crate::support::telegram::{CUSTOMER, GROUP, Telegram};
use crate::support::wait_until;

fn restores_elsewhere(on_postgres: [bool; 2]) {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let [first, second] = on_postgres.map(|on_postgres| {
        let mut postroom = Postroom::watching(dovecot.source());
        postroom.calendar(&calendar(&[])).add("notify", channel.channel());
        if on_postgres {
            postroom.set("database", postgres::create_database());
        }
        postroom
    });
    let (mailbox, file) = (dovecot.mailbox(), first.path("backup.tar").display().to_string());
    mailbox.deliver([&Mail::complaint("Before"), &Mail::promotion("Sale")]);
    let sealed = first.once();
    let daemon = first.start();
    first.run(&["backup", &file]).exits(0);
    first.run(&["backup", &file]).exits(2).says("exists");
    mailbox.deliver([&Mail::complaint("After"), &Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]);
    first.wait_for("After", &["escalate done"]);
    first.wait_for("Invitation: Review", &["draft done"]);
    daemon.kill();

    second.run(&["restore", &file]).exits(0);
    let bundle = second.once_failing();
    second.verify(&bundle);
    assert_eq!((&bundle.manifest()["previous"], second.bundles().len()), (&sealed.digest().into(), 2));
    assert!(bundle.entries().iter().any(|entry| entry["fact"] == "restored"));
    assert_eq!((channel.requests().len(), mailbox.list(mailbox.drafts).len()), (2, 1));
    assert_eq!(second.logged("After").actions(), ["escalate unknown"]);

    second.run(&["undo", &second.logged("After").actions[0].id]).exits(0);
    mailbox.deliver([&Mail::complaint("Later")]);
    second.once();
    second.run(&["undo", &second.logged("Sale").id]).exits(0);
    assert_eq!((channel.requests().len(), mailbox.list(mailbox.archive).len()), (3, 0));
}

#[test]
fn a_backup_restored_elsewhere_carries_on_with_nothing_doubled() {
    restores_elsewhere([false, false]);
}

#[test]
fn so_does_one_from_and_to_postgresql() {
    restores_elsewhere([true, true]);
}

#[test]
fn a_timer_and_a_task_that_were_waiting_at_the_backup_are_not_done_again() {
    let (model, channel, mut postroom) = (Model::start("kimi"), Receiver::start(), Postroom::unconfigured());
    model.always(Answer::text("Done."));
    postroom.set("llm", model.table()).add("notify", channel.channel()).once();
    postroom.run(&["send", "Tidy up"]).exits(0);
    postroom.run(&["timer", "add", "--after", "1s", "--agent", "none", "--notify", "oncall", "Call Kim"]).exits(0);
    postroom.run(&["backup", "backup.tar"]).exits(0);
    wait_until("the timer has fired", || {
        postroom.once();
        postroom.log().len() == 2
    });
    let done = || (model.requests().len(), channel.requests().len());
    let before = done();
    assert!(before.0 > 0 && before.1 > 0, "{before:?}");

    postroom.run(&["restore", "backup.tar", "--replace"]).exits(0);
    postroom.run(&["run", "--once"]);
    assert_eq!(done(), before);
    assert_eq!(postroom.logged("Call Kim").actions(), ["notify unknown"]);
    let run = postroom.json(&["runs"]).exits(0).lines().remove(0);
    assert!(run["state"] == "cancelled" && run["error"].as_str().unwrap().contains("backup"), "{run}");

    postroom.run(&["send", "Tidy up again"]).exits(0);
    postroom.verify(&postroom.once_failing());
    assert!(done().0 > before.0, "what comes after the restore is not doubted");
}

#[test]
fn a_source_that_is_renamed_after_a_restore_repeats_no_notification() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    let mut postroom = Postroom::watching(maildir.source().with("name", "desk"));
    postroom.add("notify", channel.channel()).once();
    postroom.run(&["backup", "backup.tar"]).exits(0);
    maildir.deliver([&Mail::complaint("After the backup")]);
    postroom.once();

    postroom.run(&["restore", "backup.tar", "--replace"]).exits(0);
    postroom.replace("source", maildir.source().with("name", "support")).run(&["run", "--once"]);
    assert_eq!(postroom.logged("After the backup").actions(), ["escalate unknown"]);

    maildir.deliver([&Mail::complaint("After the restore")]);
    postroom.replace("source", maildir.source().with("name", "help")).run(&["run", "--once"]);
    assert_eq!(postroom.logged("After the restore").actions(), ["escalate done"]);
}

#[test]
fn a_timer_that_fires_after_a_restore_reuses_no_id() {
    let (channel, mut postroom) = (Receiver::start(), Postroom::unconfigured());
    postroom.add("notify", channel.channel()).once();
    postroom.run(&["timer", "add", "--every", "1s", "--notify", "oncall", "Tick"]).exits(0);
    postroom.run(&["backup", "backup.tar"]).exits(0);
    let fire_until = |count: usize| {
        wait_until("the timer has fired", || {
            postroom.run(&["run", "--once"]);
            channel.requests().len() >= count
        });
    };
    fire_until(2);
    postroom.run(&["restore", "backup.tar", "--replace"]).exits(0);
    fire_until(3);
    let ids: HashSet<_> = channel.requests().iter().map(|request| request.json()["id"].to_string()).collect();
    assert_eq!(ids.len(), channel.requests().len());
}

#[test]
fn a_counted_timer_has_no_more_ids_than_its_count_after_a_restore() {
    let (channel, mut postroom) = (Receiver::start(), Postroom::unconfigured());
    postroom.add("notify", channel.channel()).once();
    postroom.run(&["timer", "add", "--every", "1s", "--count", "2", "--notify", "oncall", "Tick"]).exits(0);
    postroom.run(&["backup", "backup.tar"]).exits(0);
    let fire_all = || {
        wait_until("the timer is spent", || {
            postroom.run(&["run", "--once"]);
            postroom.log().len() == 2
        });
    };
    fire_all();
    postroom.run(&["restore", "backup.tar", "--replace"]).exits(0);
    fire_all();
    let ids: HashSet<_> = channel.requests().iter().map(|request| request.json()["id"].to_string()).collect();
    assert_eq!(ids.len(), 2);
}

#[test]
fn a_digest_that_was_due_before_the_restore_is_not_sent_again() {
    let (channel, mut postroom) = (Receiver::start(), Postroom::unconfigured());
    postroom.add("notify", channel.channel()).once();
    postroom.run(&["backup", "backup.tar"]).exits(0);
    postroom.set("digest", json!({ "at": "00:00" })).once();
    postroom.run(&["restore", "backup.tar", "--replace"]).exits(0);
    postroom.verify(&postroom.once_failing());
    // Past midnight there is a second, with an id of its own.
    let digests = channel.notifications("digest");
    assert_eq!(digests.iter().filter(|digest| digest["id"] == digests[0]["id"]).count(), 1, "{digests:?}");
}

#[test]
fn a_draft_that_is_found_after_a_restore_is_not_offered_again() {
    let (dovecot, slack) = (Dovecot::start(), Slack::start());
    let (exim, mailbox) = (Exim::start(&dovecot, ORGANIZER), dovecot.mailbox());
    let mut postroom = Postroom::watching(dovecot.source().with("smtp", exim.smtp()));
    postroom.calendar(&calendar(&[])).add("source", slack.source()).add("notify", slack.channel()).once();
    postroom.run(&["backup", "backup.tar"]).exits(0);
    let invite = |title: &str, day: Weekday| {
        mailbox.deliver([&Mail::invitation(&Event::at(title, next(day, 10)))]);
        postroom.once();
    };
    invite("Review", Weekday::Tue);
    assert_eq!(slack.posted().len(), 1);

    postroom.run(&["restore", "backup.tar", "--replace"]).exits(0);
    postroom.verify(&postroom.once_failing());
    let actions = postroom.logged("Invitation: Review").actions();
    assert_eq!(actions, ["draft done", "send awaiting_approval", "notify unknown"]);
    assert_eq!(slack.posted().len(), 1);
    postroom.run(&["undo", &postroom.logged("Invitation: Review").actions[2].id]).exits(0);
    invite("Planning", Weekday::Wed);
    assert_eq!(slack.posted().len(), 2, "what comes after the restore is not doubted");
}

#[test]
fn a_chat_reply_that_is_approved_again_after_a_restore_waits_for_a_retry() {
    let telegram = Telegram::start();
    let mut postroom = Postroom::watching(telegram.source());
    let day = next(Weekday::Thu, 10).format("%-d %B");
    telegram.write(CUSTOMER, GROUP, &format!("Can we meet on {day} at 10:00? Are you free?"));
    postroom.calendar(&calendar(&[])).once();
    let pending = postroom.json(&["pending"]).exits(0).object();
    let [approval, reply] = ["id", "action"].map(|key| pending[key].as_str().unwrap());
    postroom.run(&["backup", "backup.tar"]).exits(0);
    postroom.run(&["approve", approval]).exits(0);

    postroom.run(&["restore", "backup.tar", "--replace"]).exits(0);
    postroom.run(&["approve", approval]).exits(1).says("unknown");
    assert_eq!(telegram.sent(GROUP).len(), 1);
    postroom.run(&["retry", reply]).exits(0);
    assert_eq!(telegram.sent(GROUP).len(), 2);
}

#[test]
fn a_backup_holds_the_bundle_that_a_kill_left_hidden() {
    let maildir = Maildir::create();
    let postroom = Postroom::watching(maildir.source());
    let sealed = postroom.once();
    let hidden = format!(".sealing-{}", sealed.manifest()["id"].as_str().unwrap());
    fs::rename(&sealed.0, sealed.0.with_file_name(hidden)).unwrap();
    postroom.run(&["backup", "backup.tar"]).exits(0);
    postroom.run(&["restore", "backup.tar", "--replace"]).exits(0);
    postroom.verify(&sealed);
    assert_eq!(postroom.once().manifest()["previous"], sealed.digest());
}

#[test]
fn a_damaged_backup_is_refused_before_anything_is_replaced() {
    let maildir = Maildir::create();
    let postroom = Postroom::watching(maildir.source());
    postroom.once();
    postroom.run(&["backup", "good.tar"]).exits(0);
    maildir.deliver([&Mail::personal("Photos")]);
    postroom.once();

    let good = fs::read(postroom.path("good.tar")).unwrap();
    let flipped = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
    for bad in [flipped(3), flipped(5000), good[..good.len() / 2].to_vec(), Vec::new()] {
        postroom.write("bad.tar", bad);
        postroom.run(&["restore", "bad.tar", "--replace"]).exits(1).says("nothing has changed");
    }
    postroom.run(&["restore", "good.tar"]).exits(2).says("--replace");
    assert_eq!(postroom.subjects(), ["Photos"]);
    postroom.run(&["restore", "good.tar", "--replace"]).exits(0).says("replaced-");
    assert!(postroom.log().is_empty());
}

#[test]
fn migrate_moves_everything_and_the_old_database_refuses_to_run() {
    let (dovecot, channel, morning, url) =
        (Dovecot::start(), Receiver::start(), Morning::new(), postgres::create_database());
    let (mailbox, mut postroom) = (dovecot.mailbox(), Postroom::watching(dovecot.source()));
    mailbox.deliver(morning.mails());
    postroom.calendar(&morning.calendar).add("notify", channel.channel()).once();
    let (log, daemon) = (postroom.log(), postroom.start());
    postroom.run(&["migrate", "--to", &url]).exits(1).says("stop it first");
    daemon.stop();

    let (mut other, used) = (Postroom::watching(dovecot.source().with("start", "now")), postgres::create_database());
    other.set("database", &used).once();
    postroom.run(&["migrate", "--to", &used]).says("cannot use that database");
    postroom.run(&["migrate", "--to", &url]).exits(0);
    postroom.run(&["run", "--once"]).exits(2).says("has moved");

    postroom.set("database", &url);
    postroom.verify(&postroom.once());
    postroom.verify(&postroom.json(&["bundle", "export"]).ends(0, "completed"));
    assert_eq!((postroom.log(), channel.requests().len(), mailbox.list(mailbox.drafts).len()), (log, 1, 2));
    postroom.run(&["undo", &postroom.logged(morning.promotion.subject()).id]).exits(0);
}
