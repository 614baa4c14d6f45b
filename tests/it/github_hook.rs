//! GitHub's webhook.

use chrono::TimeDelta;
use serde_json::json;

use crate::support::github::{Repository, SECRET, deliver, hook_source, post, sign};
use crate::support::postroom::{Daemon, Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::wait_until;

const COMPLAINT: &str = "My order #48213 arrived broken and nobody answers. This is unacceptable, I want a refund.";

fn listening() -> (Postroom, Daemon) {
    let postroom = Postroom::watching(hook_source());
    let daemon = postroom.start();
    (postroom, daemon)
}

fn triaged(postroom: &Postroom) -> Vec<String> {
    wait_until("nothing is queued", || postroom.status()["messages"]["queued"] == 0);
    postroom.subjects()
}

#[test]
fn githubs_published_signature_verifies_and_nothing_else_does() {
    let postroom = Postroom::watching(hook_source().with("webhook_secret", "It's a Secret to Everybody"));
    let daemon = postroom.start();
    let right = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    let status = |name, signature: &str, body: &str| {
        post(&daemon, &[("X-GitHub-Event", "pull_request"), (name, signature)], body.as_bytes())
    };
    for wrong in [&right.replace("e17", "e18"), &right[..69], &right[7..], "sha256=", "sha256=é", ""] {
        assert_eq!(status("X-Hub-Signature-256", wrong, "Hello, World!"), 401, "{wrong}");
    }
    assert_eq!(status("X-Hub-Signature-256", right, "Hello, World!\n"), 401);
    assert_eq!(status("X-Hub-Signature", right, "Hello, World!"), 401);
    assert!(postroom.log().is_empty());

    // It is authentic and no JSON, so it is kept.
    assert_eq!(status("X-Hub-Signature-256", right, "Hello, World!"), 200);
    wait_until("it is quarantined", || postroom.status()["messages"]["quarantined"] == 1);
}

#[test]
fn a_body_sent_again_or_as_a_form_is_one_message_even_after_a_kill() {
    let ((postroom, daemon), mut repository) = (listening(), Repository::new());
    let opened = repository.open("Sum 1 + 1 & more 🎉", "");
    let deliveries = [opened, repository.event(1, "labeled", json!({ "label": { "name": "bug" } }))];
    for delivery in &deliveries {
        let json = delivery.1.to_string();
        let form = url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", &json).finish();
        let headers = [
            ("X-GitHub-Event", delivery.0),
            ("X-Hub-Signature-256", &sign(form.as_bytes())),
            ("Content-Type", "application/x-www-form-urlencoded"),
        ];
        assert_eq!(post(&daemon, &headers, form.as_bytes()), 200);
    }
    daemon.kill();
    assert_eq!(postroom.log().len(), 2);

    let daemon = postroom.start();
    deliveries.iter().for_each(|delivery| deliver(&daemon, delivery));
    let subjects = ["acme/shop#1 opened: Sum 1 + 1 & more 🎉", "acme/shop#1 labeled bug: Sum 1 + 1 & more 🎉"];
    assert_eq!(triaged(&postroom), subjects);
    assert!(postroom.log().iter().all(|message| message.event_type == "github_pr_update"));
}

#[test]
fn distinct_events_stay_distinct() {
    let ((postroom, daemon), mut repository) = (listening(), Repository::new());
    let mut deliveries = vec![repository.open("Totals", "")];
    for (field, value) in [
        ("/pull_request/title", json!("Other")),
        ("/pull_request/body", json!("Other")),
        ("/pull_request/number", json!(2)),
        ("/pull_request/id", json!(2)),
        ("/pull_request/user/login", json!("lee")),
        ("/pull_request/html_url", json!("https://other.example.com/acme/shop/pull/1")),
        ("/repository/full_name", json!("acme/other")),
    ] {
        let mut other = deliveries[0].clone();
        *other.1.pointer_mut(field).unwrap() = value;
        deliveries.push(other);
    }
    for name in ["bug", "urgent"] {
        deliveries.push(repository.event(1, "labeled", json!({ "label": { "name": name } })));
        repository.clock -= TimeDelta::minutes(1);
        deliveries.push(repository.request_review(1, name));
        repository.clock -= TimeDelta::minutes(1);
    }
    deliveries.extend([repository.comment(1, "Yes"), repository.comment(1, "Yes")]);
    deliveries.extend([repository.edit_last_comment(1, "No"), repository.edit_last_comment(1, "Yes")]);
    deliveries.iter().for_each(|delivery| deliver(&daemon, delivery));
    assert_eq!(postroom.log().len(), deliveries.len());
}

#[test]
fn a_ping_other_events_and_comments_on_issues_are_counted_and_not_stored() {
    let (postroom, daemon) = listening();
    let on_an_issue = json!({
        "action": "created", "issue": { "number": 3 }, "comment": { "id": 1, "body": COMPLAINT },
        "repository": { "full_name": "acme/shop" },
    });
    for delivery in
        [("ping", json!({ "zen": "Hello" })), ("not_yet_invented", json!([])), ("issue_comment", on_an_issue)]
    {
        deliver(&daemon, &delivery);
    }
    assert_eq!(postroom.status()["sources"][0]["ignored"], 3);
    assert!(postroom.log().is_empty());
}

#[test]
fn a_payload_of_25_mb_fits_and_a_larger_one_gets_413() {
    let (postroom, daemon) = listening();
    let (event, payload) = Repository::new().open("Large", "");
    let mut body = payload.to_string().into_bytes();
    body.resize(25_000_000, b' ');
    let headers = [("X-GitHub-Event", event), ("X-Hub-Signature-256", &sign(&body))];
    assert_eq!(post(&daemon, &headers, &body), 200);
    assert_eq!(post(&daemon, &[headers[0], headers[1], ("Content-Length", "27000000")], b""), 413);
    assert_eq!(triaged(&postroom), ["acme/shop#1 opened: Large"]);
}

#[test]
fn a_complaint_in_a_comment_is_escalated_and_the_same_words_in_a_review_are_not() {
    let (mut postroom, channel, mut repository) =
        (Postroom::watching(hook_source()), Receiver::start(), Repository::new());
    let daemon = postroom.add("notify", channel.channel()).start();
    repository.open("Totals", "");
    deliver(&daemon, &repository.review(1, COMPLAINT));
    deliver(&daemon, &repository.comment(1, COMPLAINT));
    wait_until("the channel is told", || !channel.notifications("complaint").is_empty());
    let told = &channel.notifications("complaint")[0];
    assert_eq!([&told["from"], &told["source"]], ["github:lee", "github"]);
    assert_eq!(told["link"], "https://git.example.com/acme/shop/pull/1#remark");
    assert_eq!(told.get("buttons"), None);
    assert_eq!(channel.notifications("complaint").len(), 1);
    assert!(!daemon.stop().text().contains(SECRET));
}

#[test]
fn a_source_that_could_do_nothing_does_not_start() {
    let github = || Entry::new("github");
    for (source, advice) in [
        (github(), "webhook_secret"),
        (github().with("token", "t"), "`repos`"),
        (hook_source().with("repos", ["acme/shop"]), "`token`"),
        (github().with("token", "t").with("repos", ["acme/.."]), "owner/name"),
        (hook_source().with("api_url", "http://git.example.com/api/v3"), "allow_plaintext"),
    ] {
        Postroom::watching(source).run(&["status"]).exits(2).says(advice);
    }
    let unset = github().with("webhook_secret", json!({ "env": "HOOK_SECRET" }));
    Postroom::watching(unset).run(&["run"]).exits(3).says("HOOK_SECRET");
}

#[test]
fn a_second_source_with_another_audience_needs_an_account_of_its_own() {
    let (mut postroom, channel) = (Postroom::watching(hook_source()), Receiver::start());
    let private = hook_source().with("name", "private").with("notify", [""; 0]);
    postroom.add("notify", channel.channel()).add("source", private.clone());
    postroom.run(&["status"]).exits(2).says(r#"account = "private""#);
    postroom
        .replace("source", hook_source())
        .add("source", private.with("account", "private"))
        .run(&["config", "check"])
        .exits(0);
}

#[test]
fn with_no_file_the_secrets_variable_adds_the_source() {
    let mut postroom = Postroom::unconfigured();
    postroom.env("GITHUB_WEBHOOK_SECRET", SECRET).once();
    assert_eq!(postroom.status()["sources"][0]["name"], "github");
}
