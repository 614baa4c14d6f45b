//! `[[route]]` chooses the channels.

use serde_json::{Value, json};

use crate::support::github::{Repository, deliver, hook_source};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::slack::Slack;

/// Which of the channels `a` and `b` hear of what, under these routes.
fn heard(routes: Value) -> Vec<String> {
    let (maildir, receiver) = (Maildir::create(), Receiver::start());
    maildir.deliver([&Mail::complaint("Broken"), &Mail::personal("Photos")]);
    let mut postroom = Postroom::watching(maildir.source().with("name", "local"));
    for name in ["a", "b"] {
        postroom.add("notify", Entry::new("webhook").with("name", name).with("url", receiver.url(&format!("/{name}"))));
    }
    postroom.set("route", routes).run(&["send", "--event-type", "system_alert", "Disk"]).exits(0);
    postroom.once();
    let requests = receiver.requests();
    let mut heard: Vec<_> = requests
        .iter()
        .map(|request| format!("{} {}", request.json()["subject"].as_str().unwrap(), request.uri))
        .collect();
    heard.sort();
    heard
}

#[test]
fn with_no_route_every_channel_hears_of_complaints_and_of_what_has_no_inbox() {
    assert_eq!(heard(json!([])), ["Broken /a", "Broken /b", "Disk /a", "Disk /b"]);
}

#[test]
fn a_message_goes_to_each_route_whose_conditions_it_all_meets() {
    let routes = json!([
        { "label": "complaint", "notify": "a" },
        { "source": "local", "label": ["other", "meeting"], "notify": "b" },
        { "event_type": "system_alert", "notify": "a" },
        { "action": "review_requested", "notify": ["a", "b"] },
    ]);
    assert_eq!(heard(routes), ["Broken /a", "Disk /a", "Photos /b"]);
}

#[test]
fn an_empty_route_silences_all_but_a_complaint() {
    assert_eq!(heard(json!([{ "notify": [] }])), ["Broken /a", "Broken /b"]);
}

#[test]
fn a_route_to_an_unknown_channel_is_refused_with_its_line() {
    let mut postroom = Postroom::unconfigured();
    postroom.set("route", json!([{ "notify": "nobody" }])).run(&["status"]).exits(2).says("nobody").says("line");
}

#[test]
fn a_requested_review_goes_to_slack_and_the_opening_does_not() {
    let (slack, mut repository) = (Slack::start(), Repository::new());
    let mut postroom = Postroom::watching(hook_source());
    postroom.add("notify", slack.channel()).set("route", json!([{ "action": "review_requested", "notify": "team" }]));
    let daemon = postroom.start();
    deliver(&daemon, &repository.open("Faster parsing", ""));
    deliver(&daemon, &repository.request_review(1, "lee"));
    assert!(slack.wait_for_post(1).text().contains("Faster parsing"));
    daemon.stop();
    assert_eq!(postroom.log().iter().map(|message| message.actions()).collect::<Vec<_>>(), [&[][..], &["notify done"]]);
}
