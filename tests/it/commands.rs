//! `demo`, and the commands that explain and mend.

use chrono::DateTime;
use serde_json::json;

use crate::support::mail::{Mail, Morning, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::process::Port;
use crate::support::receiver::Receiver;

#[test]
fn the_demo_shows_all_three_actions_and_a_bundle_that_verifies() {
    let postroom = Postroom::unconfigured();
    postroom.run(&["demo", "--dir", "first"]).exits(0).says("draft").says("escalat").says("archiv");

    let bundle = postroom.json(&["demo", "--dir", "second"]).ends(0, "completed");
    postroom.run(&["bundle", "verify", bundle.path()]).exits(0);
    bundle.check_with_standard_tools();
    for kind in ["draft", "escalate", "archive"] {
        assert!(bundle.entries().iter().any(|entry| entry["kind"] == kind && entry["state"] == "done"), "{kind}");
    }
}

#[test]
fn the_demo_leaves_the_operators_own_configuration_alone() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    maildir.deliver([&Mail::promotion("Sale")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", channel.channel()).env("SLACK_WEBHOOK_URL", &channel.url("/slack"));
    postroom.run(&["demo", "--dir", "demo"]).exits(0);
    assert_eq!((maildir.files("").len(), channel.requests().len(), postroom.path("data").exists()), (1, 0, false));
}

#[test]
fn log_why_and_status_tell_what_happened() {
    let (maildir, morning) = (Maildir::create(), Morning::new());
    maildir.deliver(morning.mails());
    let postroom = Postroom::watching(maildir.source());
    postroom.once();

    let complaint = postroom.logged(morning.complaint.subject());
    postroom.run(&["log"]).exits(0).says(morning.complaint.subject()).says(&complaint.id);
    for id in [&complaint.id, &complaint.actions[0].id] {
        postroom.run(&["why", id]).exits(0).says("complaint").says(ORDER_ID).says("escalate");
        assert!(postroom.json(&["why", id]).exits(0).object().to_string().contains(&complaint.id));
    }

    let status = postroom.status();
    assert_eq!(status["messages"], json!({ "queued": 0, "done": 5, "quarantined": 0 }));
    assert_eq!(status["sources"][0]["name"], "local");
    DateTime::parse_from_rfc3339(status["sources"][0]["last_sync"].as_str().unwrap()).unwrap();
    postroom.run(&["status"]).exits(0).says("local");
}

#[test]
fn an_id_with_nothing_to_do_exits_1_and_bad_usage_exits_2() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::complaint("Broken")]);
    let postroom = Postroom::watching(maildir.source());
    postroom.once();

    for command in ["why", "undo", "retry"] {
        postroom.run(&[command, "no-such-id"]).exits(1).says("no-such-id");
        postroom.run(&[command]).exits(2);
    }
    for command in ["undo", "retry"] {
        postroom.run(&[command, &postroom.logged("Broken").id]).exits(1);
    }
    assert_eq!(postroom.logged("Broken").actions(), ["escalate done"]);
}

#[test]
fn in_the_wrong_folder_status_and_each_list_say_that_they_found_no_configuration() {
    let lists = ["log", "case list", "unanswered", "pending", "hold list", "timer list", "correction list", "runs"];
    for command in lists.into_iter().chain(["status"]) {
        let arguments: Vec<_> = command.split(' ').collect();
        Postroom::unconfigured().run(&arguments).exits(0).says("no postroom.toml was found");
    }
}

const QUEUEING: [&[&str]; 2] = [&["timer", "add", "--in", "1ms", "Call back"], &["send", "Hello"]];
const SET_TIMER: &[&str] = &["tools", "call", "set_timer", r#"{"text": "Call again", "after": "1ms"}"#];

#[test]
fn in_the_wrong_folder_no_work_is_queued() {
    let postroom = Postroom::unconfigured();
    for command in QUEUEING {
        postroom.run(command).exits(2).says("no postroom.toml was found");
    }
    postroom.run(&["reconcile"]).exits(2).says("no postroom.toml was found");
    assert!(!postroom.path("data").exists());

    // Tools need a data folder, and the one that they leave does not make this an installation.
    postroom.run(SET_TIMER).exits(1).says("no postroom.toml was found");
    for command in QUEUEING {
        postroom.run(command).exits(2).says("no postroom.toml was found");
    }
    assert!(postroom.json(&["timer", "list"]).exits(0).lines().is_empty() && postroom.log().is_empty());
}

#[test]
fn with_no_file_work_is_queued_where_a_variable_names_a_source_or_a_daemon_has_run() {
    let (mut by_variable, for_events, port) = (Postroom::unconfigured(), Postroom::unconfigured(), Port::reserve());
    by_variable.env("GITHUB_WEBHOOK_SECRET", "a secret");
    for_events.start_with(&["run", "--port", &port.number.to_string()]).stop();
    for command in QUEUEING.into_iter().chain([SET_TIMER]) {
        by_variable.run(command).exits(0);
        for_events.run(command).exits(0);
    }
    by_variable.once();
    assert_eq!(by_variable.log().len(), 3);
}

#[test]
fn the_daemon_logs_its_work_without_the_mail_and_an_undo_says_what_it_taught() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::promotion("Sale")]);
    let postroom = Postroom::watching(maildir.source());
    let daemon = postroom.start();
    postroom.wait_for("Sale", &["archive done"]);
    let log = daemon.stop().text();
    assert!(log.contains("triaged 1 marketing") && log.contains("done: archive") && !log.contains("Sale"), "{log}");
    postroom.run(&["undo", "1"]).exits(0).says("stay in the inbox");
}

#[test]
fn retry_requeues_an_action_that_was_given_up() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    maildir.deliver([&Mail::complaint("Broken")]);
    channel.answer(400, "");
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", channel.channel()).once_failing();
    assert_eq!(postroom.logged("Broken").actions(), ["escalate failed"]);
    postroom.run(&["status"]).exits(0).says("Mode      act").says("`retry` tries again");

    channel.answer(200, "");
    postroom.run(&["retry", &postroom.logged("Broken").actions[0].id]).exits(0);
    postroom.verify(&postroom.once());

    assert_eq!(postroom.logged("Broken").actions(), ["escalate done"]);
    assert_eq!(channel.requests().len(), 2);
}
