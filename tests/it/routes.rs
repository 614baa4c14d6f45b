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
fn a_mistyped_source_or_action_is_refused_and_a_timer_that_may_yet_come_is_only_warned_of() {
    let mut postroom = Postroom::watching(hook_source().with("name", "support"));
    let mut check = |mut route: Value| {
        route["notify"] = json!([]);
        postroom.set("mode", "act").set("route", [route]).run(&["config", "check"])
    };
    for (route, nearest) in [
        (json!({ "source": "suport" }), "support"),
        (json!({ "source": "Support" }), "support"),
        (json!({ "source": "supplier", "event_type": "email_reply" }), "support"),
        (json!({ "action": ["opened", "review_request"] }), "review_requested"),
        (json!({ "label": "complain" }), "complaint"),
        (json!({ "event_type": "timer" }), "timer_trigger"),
    ] {
        check(route).exits(2).says(&format!("the nearest is `{nearest}`"));
    }
    for route in [json!({ "source": "nightly" }), json!({ "source": "supports", "event_type": "timer_trigger" })] {
        check(route).exits(0).says("until a timer has it");
    }
    let known = check(json!({ "source": ["support", "api", "timer"], "action": "Checks-Failed" })).exits(0);
    assert!(!known.text().contains("route 1"), "{}", known.text());
}

#[test]
fn an_unknown_name_in_any_other_key_is_refused_with_the_nearest() {
    let channel = Entry::new("webhook").with("name", "oncall").with("url", "https://example.com/hook");
    let agents = json!({ "named": [{ "name": "writer" }], "on": { "web_message": "writter" } });
    for (key, value, nearest) in [
        ("route", json!([{ "notify": "on-call" }]), "oncall"),
        ("approvals", json!({ "notify": "on-call" }), "oncall"),
        ("digest", json!({ "notify": "on-call" }), "oncall"),
        ("timer", json!([{ "text": "Tick", "every": "1h", "notify": "on-call" }]), "oncall"),
        ("rule", json!([{ "source": "githbu", "keep": true }]), "github"),
        ("agent", agents, "writer"),
        ("agent", json!({ "on": { "timer": "none" } }), "timer_trigger"),
        ("http", json!({ "tokens": [{ "token": "hush", "scope": "metric" }] }), "metrics"),
    ] {
        let mut postroom = Postroom::watching(hook_source().with("name", "github"));
        postroom.add("notify", channel.clone()).set(key, value);
        postroom.run(&["config", "check"]).exits(2).says(&format!("the nearest is `{nearest}`"));
    }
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
