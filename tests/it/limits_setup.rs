//! The limits of docs/limits.md on what the operator sets up, and on what a service answers.

use std::fs;

use serde_json::json;

use crate::limits::{KIB, MIB, capped, holds_up_to};
use crate::support::api::Api;
use crate::support::github::hook_source;
use crate::support::postroom::Entry;
use crate::support::receiver::Receiver;
use crate::support::session::Session;

#[test]
fn the_configuration_file_its_timers_and_its_repositories() {
    let is_taken = |key, value| capped().set(key, value).run(&["timer", "list"]).code == Some(0);
    let timer = |text: String, every: &str| is_taken("timer", json!([{ "name": "a", "text": text, "every": every }]));
    holds_up_to(16 * KIB, |size| timer("a".repeat(size), "1h"));
    assert_eq!([timer("a".into(), "1s"), timer("a".into(), "999ms")], [true, false]);
    holds_up_to(500, |count| {
        let repos: Vec<_> = (0..count).map(|n| format!("acme/shop{n}")).collect();
        is_taken(
            "source",
            json!([{ "kind": "github", "token": "heron-Token", "repos": repos, "api_url": "http://127.0.0.1:1" }]),
        )
    });
    holds_up_to(MIB, |size| {
        let postroom = capped();
        postroom.write("postroom.toml", format!("data_dir = \"data\"\n#{}", "a".repeat(size - 19)));
        postroom.run(&["timer", "list"]).code == Some(0)
    });
}

#[test]
fn what_a_secrets_command_prints() {
    holds_up_to(64 * KIB, |size| {
        let mut postroom = capped();
        postroom.write("secret", "a".repeat(size));
        postroom.add("source", hook_source().with("webhook_secret", json!({ "command": ["cat", "secret"] })));
        postroom.run(&["--preflight-only"]).code == Some(0)
    });
}

#[test]
fn timers_and_watched_processes() {
    let mut postroom = capped();
    let daemon = postroom.add("source", hook_source()).start();
    let api = Api::operator(&postroom, &daemon);
    let numbers = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9999)";
    Session::sqlite(&postroom).run(&format!(
        "{numbers} INSERT INTO timers (seq, id, content, channels, schedule, configured, state, due_at, fired)
            SELECT -n, n, '', '[]', '', 0, '', 1 << 50, 0 FROM numbers;
        {numbers} INSERT INTO processes (id, name, metadata, deadline) SELECT -n, '', '{{}}', 1 << 50 FROM numbers"
    ));
    holds_up_to(10_000, |n| api.post("/api/timers", json!({ "text": n.to_string(), "after": "1h" })).status < 300);
    holds_up_to(10_000, |n| {
        api.post("/process/register", json!({ "process_id": n.to_string(), "process_name": "Import" })).status == 200
    });
}

#[test]
fn a_mail_from_notify() {
    let (server, mut postroom) = (Receiver::start(), capped());
    server.answer(202, "");
    let channel = Entry::new("sendgrid").with("api_key", "SG.heron").with("api_url", server.url(""));
    postroom.add("notify", channel.with("name", "mail").with("from", "sam@example.com").with("to", "lee@example.org"));
    let is_sent = |flag: &str, value: &str, times| {
        postroom.run(&[vec!["notify", "mail", "Hello"], [flag, value].repeat(times)].concat()).code == Some(0)
    };
    let is_sent_at = |flag, size| {
        postroom.write("file.txt", "a".repeat(size));
        is_sent(flag, "file.txt", 1)
    };
    assert!(!is_sent_at("--attach", 10 * MIB + 1));
    holds_up_to(MIB, |size| is_sent_at("--html", size));
    postroom.write("file.txt", "a");
    holds_up_to(20, |files| is_sent("--attach", "file.txt", files));
    holds_up_to(50, |copies| is_sent("--cc", "kim@example.org", copies));
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_services_answer() {
    let server = Receiver::start();
    server.answer(200, &format!("[{}]", " ".repeat(32 * MIB - 1)));
    for source in [
        Entry::new("github").with("token", "heron-Token").with("repos", ["acme/shop"]).with("api_url", server.url("")),
        Entry::new("slack")
            .with("bot_token", "xoxb-heron")
            .with("channels", ["C0123456789"])
            .with("api_url", server.url("")),
        Entry::new("telegram").with("token", "1:heron-Token").with("api_url", server.url("")),
        Entry::new("unipile").with("token", "heron-Token").with("dsn", server.url("")),
    ] {
        capped().add("source", source.with("start", "all")).run(&["run", "--once"]).exits(1).says("large");
    }
}

#[test]
fn entries_in_a_watched_folder() {
    let mut postroom = capped();
    postroom.add("source", Entry::new("files").with("path", "drop").with("ignore", ["*"]));
    let mut file = postroom.write("drop/0", "");
    for n in 1..=100_000 {
        // Links are the cheapest entries to make, and a file takes only so many.
        match n % 10_000 {
            0 => file = postroom.write(&format!("drop/{n}"), ""),
            _ => fs::hard_link(&file, postroom.path(&format!("drop/{n}"))).unwrap(),
        }
    }
    postroom.run(&["run", "--once"]).exits(1).says("more than 100000");
    fs::remove_file(file).unwrap();
    postroom.once();
}
