//! A channel, a calendar or a mailbox's actions that fail are noticed, announced once, and tried again.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use chrono::{Utc, Weekday};
use serde_json::{Value, json};

use crate::rules::letter_to;
use crate::support::api::Api;
use crate::support::calendar::{Event, ORGANIZER, calendar, next, weeks_after_next};
use crate::support::dovecot::Dovecot;
use crate::support::exim::{Exim, PASSWORD};
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::{Daemon, Entry, Postroom};
use crate::support::proxy::{Fault, Proxy};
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

/// A daemon with one complaint, whose SMTP server gives this answer to every recipient.
fn replying_into(refusal: &'static str) -> (Dovecot, Receiver, Postroom, Daemon) {
    let (dovecot, channel, listener) = (Dovecot::start(), Receiver::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.write_all(b"220 ready\r\n");
            for line in BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok) {
                let answer = match line.split_once([' ', ':']).map_or("", |(verb, _)| verb) {
                    "EHLO" => "250-hello\r\n250-8BITMIME\r\n250 AUTH PLAIN\r\n",
                    "AUTH" => "235 welcome\r\n",
                    "RCPT" => refusal,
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
    let daemon = postroom.start();
    postroom.run(&["reply", &postroom.logged("Broken 1").id, "We are sorry."]);
    (dovecot, channel, postroom, daemon)
}

#[test]
fn the_alert_for_a_server_that_defers_a_reply_does_not_name_its_recipient_and_is_closed_with_the_reply() {
    let (_dovecot, channel, postroom, _daemon) = replying_into("450 4.2.0 <buyer1@example.net>: greylisted\r\n");
    wait_until("it is announced", || alerts(&channel) == ["Source support cannot send"]);
    let told = format!("{} {}", channel.notifications("alert")[0], postroom.status()["sources"]);
    assert!(told.contains("greylisted") && !told.contains("buyer1"), "{told}");

    postroom.run(&["undo", &postroom.logged("Broken 1").actions[1].id]).exits(0);
    wait_until("it is closed", || alerts(&channel)[1..] == ["Source support has nothing left to send"]);
}

#[test]
fn a_reply_that_is_refused_is_announced_with_the_way_to_send_it_again() {
    let (_dovecot, channel, postroom, _daemon) = replying_into("550 5.7.1 <buyer1@example.net>: relaying denied\r\n");
    wait_until("it is announced", || alerts(&channel) == ["A reply from source support was not sent"]);
    let (told, reply) = (channel.notifications("alert")[0].to_string(), &postroom.logged("Broken 1").actions[1].id);
    assert!(told.contains(&format!("postroom retry {reply}")) && !told.contains("buyer1"), "{told}");
}

#[test]
fn a_refused_escalation_goes_out_when_the_channel_works_again_under_a_running_daemon() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    channel.answer(410, "");
    maildir.deliver([&about_order(1)]);
    let mut postroom = Postroom::watching(maildir.source());
    let daemon = postroom.add("notify", channel.channel()).start();
    wait_until("it is refused", || health(&daemon) == "degraded" && !channel.requests().is_empty());
    channel.answer(200, "");
    postroom.wait_for("Broken 1", &["escalate done"]);
}

#[test]
fn one_notification_that_a_working_channel_always_chokes_on_raises_no_endless_alerts() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    channel.answer_with(|request| (if request.json()["subject"] == "Broken 1" { 500 } else { 200 }, String::new()));
    maildir.deliver([&about_order(1)]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", channel.channel()).set("alert_after", "1ms");
    let tries = || channel.notifications("complaint").len();
    let mut run = |hours: u32| drop(postroom.shift_clock(&format!("+{hours}h")).run(&["run", "--once"]));
    (0..3).for_each(&mut run);
    let (told, tried) = (alerts(&channel), tries());
    (3..5).for_each(&mut run);
    assert!(alerts(&channel) == told && tries() > tried, "{:?}", alerts(&channel));
    assert_eq!(postroom.status()["channels"][0]["healthy"], true);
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
    let metrics = Api::operator(&postroom, &daemon).get("/metrics").text;
    assert!(metrics.contains(r#"postroom_calendar_healthy{calendar="ics"} 0"#), "{metrics}");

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

#[test]
fn a_complaint_among_thirty_invitations_waits_for_one_reading_of_a_calendar_that_refuses() {
    let (maildir, server, channel) = (Maildir::create(), Receiver::start(), Receiver::start());
    let escalations = Arc::new(AtomicUsize::new(0));
    let (mut readings, seen) = (0, escalations.clone());
    server.answer_with(move |_| {
        // A reading that is refused asks twice, under two names.
        readings += 1;
        if readings > 2 {
            wait_until("the complaint has gone out", || seen.load(Ordering::SeqCst) > 0);
        }
        (410, String::new())
    });
    channel.answer_with(move |_| {
        escalations.fetch_add(1, Ordering::SeqCst);
        (200, String::new())
    });
    let invitation =
        |week| Mail::invitation(&Event::at(&format!("Week {week}"), weeks_after_next(week, Weekday::Tue, 10)));
    maildir.deliver(&(1..=30).map(invitation).chain([about_order(1)]).collect::<Vec<_>>());
    let mut postroom = Postroom::watching(maildir.source());
    postroom
        .add("calendar", feed(&server).with("timeout", "5m"))
        .add("notify", channel.channel())
        .run(&["run", "--once"]);
    assert_eq!(postroom.logged("Broken 1").actions(), ["escalate done"]);
    assert_eq!(postroom.log().iter().filter(|it| it.actions() == ["draft done"]).count(), 30);
}

#[test]
fn mailboxes_that_wait_for_a_mute_calendar_leave_the_workers_to_another_ones_complaint() {
    let (maildirs, mute) = ([(); 5].map(|()| Maildir::create()), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut postroom = Postroom::unconfigured();
    for (n, maildir) in maildirs.iter().enumerate() {
        postroom
            .add("source", maildir.source().with("name", format!("box{n}")).with("shared", true).with("poll", "100ms"));
    }
    let [invited @ .., last] = &maildirs;
    invited.iter().for_each(|it| it.deliver([&Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]));
    let url = format!("http://{}/feed.ics", mute.local_addr().unwrap());
    let _daemon = postroom.add("calendar", Entry::new("ics").with("url", url).with("timeout", "10m")).start();
    wait_until("the invitations are in", || postroom.log().len() == invited.len());
    last.deliver([&about_order(1)]);
    postroom.wait_for("Broken 1", &["escalate done"]);
}

#[test]
fn an_invitation_that_is_answered_by_hand_while_its_reply_waits_gets_no_draft() {
    for calendar_fails in [true, false] {
        let (dovecot, server) = (Dovecot::start(), Receiver::start());
        let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
        let invitation = Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)));
        mailbox.deliver([&invitation]);
        server.answer(if calendar_fails { 503 } else { 200 }, &calendar(&[]));
        proxy.inject(Fault::Answer("APPEND", "NO [UNAVAILABLE] Try later"));
        let mut postroom = Postroom::watching(proxy.source());
        postroom.add("calendar", feed(&server)).run(&["run", "--once"]);

        let answer = letter_to(ORGANIZER).with("In-Reply-To", invitation.header("Message-ID"));
        mailbox.append("Sent", "", Utc::now(), [answer.bytes()]);
        server.answer(200, &calendar(&[]));
        proxy.heal();
        postroom.run(&["run", "--once"]);

        postroom.run(&["why", "1"]).says("has answered");
        assert!(mailbox.list("Drafts").is_empty());
    }
}
