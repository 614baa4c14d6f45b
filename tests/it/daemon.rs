//! `run`: it keeps watch, says when it cannot, and stops cleanly.

use serde_json::{Value, json};

use crate::support::dovecot::{Dovecot, Options};
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::{Daemon, Postroom};
use crate::support::proxy::{Fault, Proxy};
use crate::support::receiver::Receiver;
use crate::support::{OWNER, wait_until};

fn wait_for_health(postroom: &Postroom, healthy: bool) {
    wait_until(&format!("the source's health is {healthy}"), || postroom.status()["sources"][0]["healthy"] == healthy);
}

fn health(daemon: &Daemon) -> Value {
    serde_json::from_str::<Value>(&daemon.get("/health").1).unwrap()["status"].take()
}

fn alerts(channel: &Receiver) -> Value {
    channel.notifications("alert").iter().map(|alert| json!([alert["source"], alert["priority"]])).collect()
}

#[test]
fn idle_wakes_the_daemon_and_sigterm_seals_a_bundle() {
    let dovecot = Dovecot::start();
    let postroom = Postroom::watching(dovecot.source().with("poll", "1h").with("idle_renewal", "20m"));
    let daemon = postroom.start();
    wait_until("the daemon idles", || dovecot.count("IDLE") > 0);

    dovecot.mailbox().deliver([&Mail::promotion("Sale")]);
    postroom.wait_for("Sale", &["archive done"]);
    let (status, health) = daemon.get("/health");
    assert_eq!(status, 200);
    assert!(!health.contains(OWNER) && !health.contains("127.0.0.1"), "{health}");
    daemon.stop();

    let [bundle] = &postroom.bundles()[..] else { panic!("not exactly one bundle") };
    postroom.verify(bundle);
    assert!(bundle.text().contains(&postroom.logged("Sale").id));
}

#[test]
fn idle_is_renewed_on_the_same_connection() {
    let dovecot = Dovecot::start();
    let postroom = Postroom::watching(dovecot.source().with("idle_renewal", "200ms"));
    let _daemon = postroom.start();
    wait_until("IDLE has been renewed", || dovecot.count("IDLE") > 3);
    assert_eq!(dovecot.logins_over_tls().len(), 1);
}

#[test]
fn without_idle_the_daemon_polls() {
    let dovecot = Dovecot::with(Options { hidden: &["IDLE"], ..Options::default() });
    let postroom = Postroom::watching(dovecot.source().with("poll", "200ms"));
    let _daemon = postroom.start();
    wait_for_health(&postroom, true);
    dovecot.mailbox().deliver([&Mail::promotion("Sale")]);
    postroom.wait_for("Sale", &["archive done"]);
    assert_eq!(dovecot.count("IDLE"), 0);
}

#[test]
fn mail_that_came_while_it_was_stopped_is_handled_even_if_read() {
    let dovecot = Dovecot::start();
    let postroom = Postroom::watching(dovecot.source().with("start", "now"));
    let daemon = postroom.start();
    wait_for_health(&postroom, true);
    daemon.stop();

    let subjects = ["First", "Second", "Third"];
    dovecot.mailbox().deliver(&subjects.map(Mail::complaint));
    dovecot.mailbox().flag(INBOX, "Second", "\\Seen");
    let _daemon = postroom.start();

    for subject in subjects {
        postroom.wait_for(subject, &["escalate done"]);
    }
}

#[test]
fn a_source_that_stops_raises_one_alert_and_one_when_it_recovers() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let proxy = Proxy::start(&dovecot);
    let mut postroom = Postroom::watching(proxy.source().with("poll", "200ms"));
    // Health alerts are sent in shadow mode too.
    postroom.set("alert_after", "200ms").set("mode", "shadow").add("notify", channel.channel());
    let daemon = postroom.start();
    wait_for_health(&postroom, true);

    proxy.inject(Fault::Refuse("SELECT"));
    proxy.inject(Fault::Refuse("EXAMINE"));
    proxy.hang_up("");
    wait_until("the alert arrives", || !channel.requests().is_empty());
    wait_for_health(&postroom, false);
    assert_eq!(health(&daemon), "degraded");
    let attempts = || proxy.count("SELECT") + proxy.count("EXAMINE");
    let so_far = attempts();
    wait_until("another sync has failed", || attempts() > so_far);

    proxy.heal();
    wait_until("the recovery arrives", || channel.requests().len() > 1);
    wait_for_health(&postroom, true);
    assert_eq!(health(&daemon), "ok");
    daemon.stop();
    assert_eq!(alerts(&channel), json!([["support", "high"], ["support", "normal"]]));
}

#[test]
fn a_refused_password_alerts_at_once_and_the_other_sources_go_on() {
    let (dovecot, maildir, channel) = (Dovecot::start(), Maildir::create(), Receiver::start());
    let mut postroom = Postroom::watching(dovecot.source().with("password", "not the password"));
    let daemon =
        postroom.add("source", maildir.source()).add("notify", channel.channel()).set("alert_after", "1h").start();
    wait_until("the alert arrives", || !channel.requests().is_empty());

    maildir.deliver([&Mail::promotion("Sale")]);
    postroom.wait_for("Sale", &["archive done"]);

    daemon.stop();
    assert_eq!(alerts(&channel), json!([["support", "high"]]));
    assert!(channel.notifications("alert")[0]["summary"].as_str().unwrap().contains("password"));
}

#[test]
fn bundles_are_sealed_at_an_interval_and_form_one_chain() {
    let maildir = Maildir::create();
    let mut postroom = Postroom::watching(maildir.source());
    let daemon = postroom.set("seal_every", "300ms").start();
    for subject in ["First sale", "Second sale"] {
        maildir.deliver([&Mail::promotion(subject)]);
        postroom.wait_for(subject, &["archive done"]);
        let id = postroom.logged(subject).id;
        wait_until("a bundle has the mail", || postroom.bundles().iter().any(|bundle| bundle.text().contains(&id)));
    }
    daemon.stop();
    postroom.once();

    let (mut bundles, mut previous, mut entries) = (postroom.bundles(), Value::Null, Vec::new());
    assert!(bundles.len() >= 3);
    while !bundles.is_empty() {
        let next = bundles.iter().position(|bundle| bundle.manifest()["previous"] == previous);
        let bundle = bundles.remove(next.expect("a bundle is outside the chain"));
        postroom.verify(&bundle);
        entries.extend(bundle.entries().iter().map(|entry| entry["n"].as_u64().unwrap()));
        previous = bundle.digest().into();
    }
    assert_eq!(entries, (1..=entries.len() as u64).collect::<Vec<_>>());
}

#[test]
fn a_second_run_exits_1_until_the_first_is_dead() {
    let maildir = Maildir::create();
    let postroom = Postroom::watching(maildir.source());
    let daemon = postroom.start();
    postroom.run(&["run"]).exits(1);
    postroom.run(&["run", "--once"]).exits(1);
    postroom.run(&["--preflight-only"]).exits(0);
    daemon.kill();
    postroom.once();
}

#[test]
fn undo_works_beside_the_daemon() {
    let dovecot = Dovecot::start();
    let mailbox = dovecot.mailbox();
    mailbox.deliver([&Mail::promotion("Sale")]);
    let postroom = Postroom::watching(dovecot.source());
    let _daemon = postroom.start();
    postroom.wait_for("Sale", &["archive done"]);

    postroom.run(&["undo", &postroom.logged("Sale").id]).exits(0);
    assert_eq!(mailbox.subjects(INBOX), ["Sale"]);

    // The undo has taught Postroom to keep the first sender's mail.
    mailbox.deliver([&Mail::promotion("Later sale").with("From", "deals@example.net")]);
    postroom.wait_for("Later sale", &["archive done"]);
    assert_eq!(mailbox.subjects(INBOX), ["Sale"]);
    assert_eq!(postroom.logged("Sale").actions(), ["archive undone", "restore done"]);
}

#[test]
fn sigkill_in_a_backlog_loses_nothing_and_repeats_nothing() {
    let dovecot = Dovecot::start();
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    let mails: Vec<_> = (0..150).map(|n| Mail::promotion(&format!("Sale {n}"))).collect();
    mailbox.deliver(&mails);
    let postroom = Postroom::watching(proxy.source());
    for verb in ["FETCH", "MOVE"] {
        proxy.inject(Fault::MuteAfter(verb));
        let daemon = postroom.start();
        wait_until("the daemon is in the middle of its work", || proxy.is_sound());
        daemon.kill();
    }

    postroom.verify(&postroom.once());

    assert_eq!(postroom.subjects(), mails.iter().map(Mail::subject).collect::<Vec<_>>());
    assert!(postroom.log().iter().all(|message| message.actions() == ["archive done"]));
    assert_eq!([INBOX, mailbox.archive].map(|folder| mailbox.list(folder).len()), [0, 150]);
}
