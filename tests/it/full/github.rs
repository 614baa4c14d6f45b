//! Every example payload that the Octokit project publishes.

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::github::{deliver, hook_source};
use crate::support::postroom::Postroom;
use crate::support::{read_text, wait_until};

#[test]
fn every_published_payload_gets_200_and_each_about_a_pull_request_is_a_message() {
    let modules = PathBuf::from(std::env::var_os("POSTROOM_TEST_NODE_MODULES").expect("run `tests/run --full`"));
    let (mut sent, mut expected) = (0, 0);
    for version in std::fs::read_dir(modules.join("@octokit/webhooks-examples")).unwrap() {
        let index = version.unwrap().path().join("index.json");
        if !index.exists() {
            continue;
        }
        let events: Vec<Value> = serde_json::from_str(&read_text(&index)).unwrap();
        let postroom = Postroom::watching(hook_source());
        let (daemon, mut ignored, mut wanted) = (postroom.start(), 0, HashSet::new());
        for event in &events {
            let name = event["name"].as_str().unwrap();
            for payload in event["examples"].as_array().unwrap() {
                deliver(&daemon, &(name, payload.clone()));
                sent += 1;
                let pull = match name {
                    "issue_comment" if payload["issue"].get("pull_request").is_some() => &payload["issue"],
                    _ if name.starts_with("pull_request") => &payload["pull_request"],
                    _ => {
                        ignored += 1;
                        continue;
                    }
                };
                expected += 1;
                let text = |value: &Value| value.as_str().unwrap().to_owned();
                let start = format!("{}#{} ", text(&payload["repository"]["full_name"]), pull["number"]);
                // The example of an edited comment has the same words and time as its creation, so they are one event.
                let action = text(&payload["action"]);
                let action = if name.ends_with("comment") { action.replace("edited", "created") } else { action };
                wanted.insert((start, text(&pull["title"]), name, action));
            }
        }
        wait_until("nothing is queued", || postroom.status()["messages"]["queued"] == 0);
        assert_eq!(postroom.status()["sources"][0]["ignored"], ignored);

        let log = postroom.json(&["log"]).exits(0).lines();
        for message in &log {
            assert_eq!(
                [&message["state"], &message["event_type"], &message["label"]],
                ["done", "github_pr_update", "other"]
            );
            assert!(message["from"].as_str().unwrap().starts_with("github:"), "{message}");
        }
        // Many examples differ only in how the hook was installed, and may count as one event.
        let subjects: HashSet<_> = log.iter().map(|message| message["subject"].as_str().unwrap()).collect();
        assert!(subjects.len() >= wanted.len(), "{subjects:#?} {wanted:#?}");
        for (start, title, name, action) in wanted {
            let found = subjects.iter().any(|subject| subject.starts_with(&start) && subject.ends_with(&title));
            assert!(found, "{name} {action} is not in {subjects:#?}");
        }
    }
    println!("{sent} payloads, {expected} of them about pull requests");
    assert!(sent >= 329 && expected >= 41);
}

#[test]
fn a_pull_requests_story_on_the_published_payloads() {
    let modules = PathBuf::from(std::env::var_os("POSTROOM_TEST_NODE_MODULES").expect("run `tests/run --full`"));
    let index = modules.join("@octokit/webhooks-examples/api.github.com/index.json");
    let events: Vec<Value> = serde_json::from_str(&read_text(&index)).unwrap();
    let first = |event: &Value| (event["name"].as_str().unwrap().to_owned(), event["examples"][0].clone());
    for by_webhook in [true, false] {
        crate::pulls::story(by_webhook, None, events.iter().map(first).collect());
    }
}
