//! A channel, a calendar or a mailbox's actions that fail are noticed, announced once, and tried again.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use chrono::Weekday;
use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::calendar::{Event, ORGANIZER, calendar, next, weeks_after_next};
use crate::support::dovecot::Dovecot;
use crate::support::exim::{Exim, PASSWORD};
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::{Daemon, Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::{OWNER, wait_until};

fn about_order(number: usize) -> Mail {
    let text = format!("My order #AB-90{number:04} arrived broken. This is unacceptable, and I want a refund.");
    Mail::new(&format!("buyer{number}@example.net"), &format!("Broken {number}"), &text)
}

fn alerts(channel: &Receiver) -> Vec<String> {
    channel.notifications("alert").iter().map(|alert| alert["subject"].as_str().unwrap().to_owned()).collect()
}

fn health(daemon: &Daemon) -> Value {
    Api::anonymous(daemon).get("/health").is(200)["status"].clone()
}

fn feed(server: &Receiver) -> Entry {
    Entry::new("ics").with("url", server.url("/calendar.ics"))
}

#[test]
fn a_dead_channel_is_announced_and_then_gets_the_open_cases_once_and_no_pile_of_reminders() {
    let (maildir, dead, team, monitor) = (Maildir::create(), Receiver::start(), Receiver::start(), Receiver::start());
    dead.answer(410, "");
    maildir.deliver(&[about_order(1), about_order(2)]);
    let mut postroom = Postroom::watching(maildir.source());
    let always = json!(["mon", "tue", "wed", "thu", "fri", "sat", "sun"]);
    postroom.set(
        "owner",
        json!({ "addresses": [OWNER], "timezone": "UTC", "working_hours": "00:00-24:00", "working_days": always }),
    );
    postroom.add("notify", dead.channel().with("name", "dead")).add("notify", team.channel().with("name", "team"));
    postroom.set("heartbeat", json!({ "url": monitor.url("/ping"), "every": "100ms" })).set("alert_after", "100ms");
    let daemon = postroom.set("cases", json!({ "raise_after": "100ms" })).start();
    let cases = || postroom.json(&["case", "list"]).lines();
    wait_until("the team knows, and the cases have been raised", || {
        !alerts(&team).is_empty() && cases().iter().all(|case| case["raised"].as_u64() > Some(3))
    });
    let beats = monitor.requests().len();
    let status = postroom.status();
    assert_eq!(json!([status["channels"][0]["healthy"], status["channels"][1]["healthy"]]), json!([false, true]));
    assert!(status["channels"][0]["error"].as_str().unwrap().contains("410") && health(&daemon) == "degraded");
    let operator = Api::operator(&postroom, &daemon);
    assert!(operator.get("/metrics").text.contains(r#"postroom_channel_healthy{channel="dead"} 0"#));
    assert!(operator.get("/").text.contains("failing"));
    let to_dead = |subject| {
        postroom.json(&["why", &postroom.logged(subject).id]).object()["actions"]
            .to_string()
            .matches(r#""dead""#)
            .count()
    };
    assert_eq!([to_dead("Broken 1"), to_dead("Broken 2")], [1, 1], "no reminder piles up");
    assert_eq!(monitor.requests().len(), beats, "the heartbeat has stopped");

    postroom.run(&["case", "resolve", cases()[0]["id"].as_str().unwrap()]).exits(0);
    daemon.stop();
    let refused = dead.notifications("complaint").len();
    dead.answer(200, "");
    let daemon = postroom.set("cases", json!({ "raise_after": "1h" })).start();
    wait_until("it has recovered", || {
        alerts(&team).len() == 2 && health(&daemon) == "ok" && monitor.requests().len() > beats
    });
    wait_until("nothing waits", || {
        postroom.status()["actions"] == json!({ "ready": 0, "retrying": 0, "failed": 0, "unknown": 0 })
    });
    assert_eq!(alerts(&team), ["Channel dead has stopped", "Channel dead has recovered"]);
    let heard = dead.notifications("complaint").split_off(refused);
    let firsts = heard.iter().filter(|one| !one["summary"].as_str().unwrap().starts_with("Nobody has taken")).count();
    assert!(firsts == 1 && heard.iter().all(|one| one["subject"] == "Broken 2"), "{heard:?}");
}

#[test]
fn one_notification_that_a_working_channel_refuses_delays_no_other_and_is_given_up() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    channel.answer_with(|request| (if request.json()["subject"] == "Broken 1" { 400 } else { 200 }, String::new()));
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", channel.channel());
    for number in 1..=3 {
        maildir.deliver([&about_order(number)]);
        postroom.run(&["run", "--once"]);
    }
    let tries = channel.requests().len();
    postroom.run(&["run", "--once"]);
    assert_eq!(
        postroom.log().iter().flat_map(|it| it.actions()).collect::<Vec<_>>(),
        ["escalate failed", "escalate done", "escalate done"]
    );
    assert_eq!((channel.requests().len(), &postroom.status()["channels"][0]["healthy"]), (tries, &json!(true)));
}

#[test]
fn a_destination_backs_off_as_a_whole() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    channel.answer(401, "");
    maildir.deliver(&(0..12).map(about_order).collect::<Vec<_>>());
    let mut postroom = Postroom::watching(maildir.source());
    let began = Instant::now();
    let daemon = postroom.add("notify", channel.channel()).start();
    wait_until("it has been tried three times", || channel.requests().len() >= 3);
    assert!(began.elapsed() >= Duration::from_secs(3), "the pauses are one second and two");
    assert!(daemon.stop().stderr.contains("Channel oncall has stopped"), "with no other channel, the log is told");
}

#[test]
fn an_archive_that_refuses_moves_makes_its_source_unhealthy_though_drafts_work() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let mailbox = dovecot.mailbox();
    mailbox.list(mailbox.archive);
    let folder = dovecot.maildir_of(OWNER).join(".Archive");
    let chmod =
        |mode: &str| crate::support::process::run(std::process::Command::new("chmod").args(["-R", mode]).arg(&folder));
    chmod("a-w");
    mailbox.deliver([&Mail::promotion("Sale"), &Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]);
    let mut postroom = Postroom::watching(dovecot.source());
    let daemon = postroom.calendar(&calendar(&[])).add("notify", channel.channel()).set("alert_after", "100ms").start();
    postroom.wait_for("Invitation: Review", &["draft done"]);
    wait_until("it is announced", || !alerts(&channel).is_empty());
    assert!(postroom.status()["sources"][0]["healthy"] == false && health(&daemon) == "degraded");

    chmod("u+w");
    postroom.wait_for("Sale", &["archive done"]);
    wait_until("it has recovered", || alerts(&channel).len() == 2 && health(&daemon) == "ok");
    assert_eq!(
        alerts(&channel),
        ["Source support cannot archive", "Source support has recovered, and can archive again"]
    );
}

#[test]
fn a_changed_smtp_password_is_announced_and_the_reply_goes_once_it_is_mended() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let exim = Exim::start(&dovecot, ORGANIZER);
    dovecot.mailbox().deliver([&Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]);
    let mut smtp = exim.smtp();
    smtp["password"] = json!({ "file": "smtp-password" });
    let mut postroom = Postroom::watching(dovecot.source().with("smtp", smtp));
    postroom.write("smtp-password", "the-old-one");
    postroom
        .calendar(&calendar(&[]))
        .add("notify", channel.channel())
        .set("approvals", json!({ "notify": "oncall" }))
        .once();
    let daemon = postroom.start();
    postroom.run(&["approve", postroom.json(&["pending"]).lines()[0]["id"].as_str().unwrap()]).exits(1);
    wait_until("it is announced", || alerts(&channel) == ["Source support cannot send"]);

    postroom.write("smtp-password", PASSWORD);
    daemon.stop();
    let _daemon = postroom.start();
    wait_until("it has recovered", || alerts(&channel).len() == 2);
    wait_until("the reply arrives", || dovecot.mailbox_of(ORGANIZER).list(INBOX).len() == 1);
}

#[test]
fn the_alert_for_a_server_that_defers_a_reply_does_not_name_its_recipient() {
    let (dovecot, channel, listener) = (Dovecot::start(), Receiver::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.write_all(b"220 ready\r\n");
            for line in BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok) {
                let answer = match line.split_once([' ', ':']).map_or("", |(verb, _)| verb) {
                    "EHLO" => "250-hello\r\n250-8BITMIME\r\n250 AUTH PLAIN\r\n",
                    "AUTH" => "235 welcome\r\n",
                    "RCPT" => "450 4.2.0 <buyer1@example.net>: greylisted\r\n",
                    _ => "250 ok\r\n",
                };
                let _ = stream.write_all(answer.as_bytes());
            }
        }
    });
    dovecot.mailbox().deliver([&about_order(1)]);
    let smtp = json!({ "host": "127.0.0.1", "port": port, "tls": "none", "password": PASSWORD });
    let mut postroom = Postroom::watching(dovecot.source().with("smtp", smtp));
    postroom.add("notify", channel.channel()).set("alert_after", "100ms").once();
    let _daemon = postroom.start();
    postroom.run(&["reply", &postroom.logged("Broken 1").id, "We are sorry."]);
    wait_until("it is announced", || alerts(&channel) == ["Source support cannot send"]);
    let told = format!("{} {}", channel.notifications("alert")[0], postroom.status()["sources"]);
    assert!(told.contains("greylisted") && !told.contains("buyer1"), "{told}");
}

#[test]
fn a_dead_calendar_is_noticed_before_an_invitation_and_delays_its_reply_but_no_complaint() {
    let (maildir, server, channel) = (Maildir::create(), Receiver::start(), Receiver::start());
    server.answer(503, "");
    let mut postroom = Postroom::watching(maildir.source().with("poll", "100ms"));
    let daemon =
        postroom.add("calendar", feed(&server)).add("notify", channel.channel()).set("alert_after", "100ms").start();
    wait_until("it is announced", || alerts(&channel) == ["Calendar ics has stopped"]);
    assert_eq!(json!([postroom.status()["calendars"][0]["healthy"], health(&daemon)]), json!([false, "degraded"]));

    let event = Event::at("Review", next(Weekday::Tue, 10));
    maildir.deliver([&Mail::invitation(&event), &Mail::complaint("Broken")]);
    postroom.wait_for("Broken", &["escalate done"]);
    postroom.wait_for("Invitation: Review", &[]);

    server.answer(200, &calendar(&[]));
    postroom.wait_for("Invitation: Review", &["draft done"]);
    postroom.run(&["why", &postroom.logged("Invitation: Review").id]).says("the answer is accept");
    wait_until("it has recovered", || alerts(&channel).len() == 2 && health(&daemon) == "ok");
    daemon.stop();
    postroom.bundles().iter().for_each(|bundle| postroom.verify(bundle));
}

#[test]
fn a_calendar_that_stays_down_gives_a_reply_that_promises_nothing_after_five_minutes() {
    let (maildir, server) = (Maildir::create(), Receiver::start());
    server.answer(503, "");
    maildir.deliver([&Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("calendar", feed(&server)).run(&["run", "--once"]);
    assert!(postroom.logged("Invitation: Review").actions.is_empty());
    postroom.shift_clock("+6m").run(&["run", "--once"]);
    postroom.run(&["why", "1"]).says("the answer is unknown").says("draft");
}

#[test]
fn a_batch_reads_the_calendar_once_and_later_ones_only_if_it_has_changed() {
    let (maildir, server) = (Maildir::create(), Receiver::start());
    server.add_header("etag", "\"one\"");
    let busy = calendar(&[Event::at("Dentist", next(Weekday::Tue, 10))]);
    server.answer_with(move |request| {
        if request.headers.contains_key("if-none-match") { (304, String::new()) } else { (200, busy.clone()) }
    });
    let invitation =
        |week| Mail::invitation(&Event::at(&format!("Week {week}"), weeks_after_next(week, Weekday::Tue, 10)));
    maildir.deliver(&(1..=30).map(invitation).collect::<Vec<_>>());
    let mut postroom = Postroom::watching(maildir.source().with("poll", "100ms"));
    postroom.add("calendar", feed(&server)).once();
    assert_eq!(
        (server.requests().len(), postroom.log().iter().filter(|it| it.actions() == ["draft done"]).count()),
        (1, 30)
    );

    let _daemon = postroom.start();
    wait_until("the daemon has checked it", || server.requests().len() == 2);
    maildir.deliver([&invitation(0)]);
    postroom.wait_for("Invitation: Week 0", &["draft done"]);
    postroom.run(&["why", "31"]).says("the answer is decline");
    assert_eq!(server.requests()[2].header("if-none-match"), "\"one\"");
}

#[test]
fn a_complaint_does_not_wait_for_a_slow_calendar() {
    let (maildir, server, released) = (Maildir::create(), Receiver::start(), Arc::new(AtomicBool::new(false)));
    let held = released.clone();
    server.answer_with(move |_| {
        wait_until("the calendar is let go", || held.load(Ordering::SeqCst));
        (200, calendar(&[]))
    });
    let event = Event::at("Review", next(Weekday::Tue, 10));
    maildir.deliver([&Mail::invitation(&event)]);
    let mut postroom = Postroom::watching(maildir.source().with("poll", "100ms"));
    let _daemon = postroom.add("calendar", feed(&server).with("timeout", "5m")).start();
    wait_until("the invitation is in", || postroom.log().len() == 1);
    let moved = Mail::invitation(&event.moved(next(Weekday::Wed, 10), 3)).with("Subject", "Moved");
    maildir.deliver([&moved, &Mail::complaint("Broken")]);
    postroom.wait_for("Broken", &["escalate done"]);

    released.store(true, Ordering::SeqCst);
    postroom.wait_for("Moved", &["draft done"]);
    postroom.run(&["why", &postroom.logged("Moved").id]).says("changes or cancels");
}
