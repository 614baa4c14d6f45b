//! The limits of docs/limits.md on what the operator sets up, and on bundles.

use std::fs;

use serde_json::{Value, json};

use crate::limits::{KIB, MIB, capped, holds_up_to};
use crate::support::api::Api;
use crate::support::github::hook_source;
use crate::support::maildir::Maildir;
use crate::support::postroom::Entry;
use crate::support::receiver::Receiver;
use crate::support::session::Session;

fn is_taken(key: &str, value: Value) -> bool {
    capped().set(key, value).run(&["timer", "list"]).code == Some(0)
}

#[test]
fn the_configuration_file_its_timers_and_its_repositories() {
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
fn names_counts_and_spans_in_the_configuration() {
    type Setting = fn(usize) -> Value;
    let limits: [(&str, usize, Setting); 7] = [
        ("source", 64, |size| json!([{ "name": "a".repeat(size), "kind": "github", "webhook_secret": "heron-Slate" }])),
        ("timer", 64, |size| json!([{ "name": "a".repeat(size), "text": "a", "every": "1h" }])),
        ("timer", 1_000_000_000, |count| json!([{ "name": "a", "text": "a", "every": "1h", "count": count }])),
        ("process_timeout", 3660 * 86_400, |seconds| json!(seconds)),
        ("meetings", 8 * 60, |minutes| json!({ "gap": format!("{minutes}m") })),
        ("meetings", 4000, |size| json!({ "templates": { "en": { "unknown": "a".repeat(size) } } })),
        ("agent", 16, |count| {
            let steps: Vec<_> = (0..count).map(|n| json!({ "name": format!("step{n}"), "task": "a" })).collect();
            json!({ "workflow": [{ "name": "a", "step": steps }] })
        }),
    ];
    for (key, limit, setting) in limits {
        assert_eq!([limit, limit + 1].map(|n| is_taken(key, setting(n))), [true, false], "{key}, at {limit}");
    }
    let is_compiled = |pattern: &str| is_taken("triage", json!({ "order_patterns": [pattern] }));
    assert_eq!([r"\w{2}", r"\w{100}"].map(is_compiled), [true, false]);
    capped().set("mode", "act").run(&["timer", "add", "--cron", &"0".repeat(201), "a"]).says("longer than 200 bytes");
}

#[test]
fn the_env_file_and_one_value_in_it() {
    let is_read = |text: String| {
        let mut postroom = capped();
        postroom.set("mode", "act").write(".env", text);
        postroom.run(&["timer", "list"]).code == Some(0)
    };
    holds_up_to(MIB, |size| is_read("#".repeat(size)));
    holds_up_to(64 * KIB, |size| is_read(format!("HERON={}", "a".repeat(size))));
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
fn the_text_of_notify() {
    let (server, mut postroom) = (Receiver::start(), capped());
    postroom.add("notify", server.channel());
    holds_up_to(64 * KIB, |size| postroom.run(&["notify", "oncall", &"a".repeat(size)]).code == Some(0));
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

#[test]
fn a_bundles_files() {
    let (maildir, mut postroom) = (Maildir::create(), capped());
    let bundle = postroom.add("source", maildir.source()).once();
    let limits: [(&str, u64); 4] =
        [("ledger.jsonl", 64 << 30), ("report.html", 64 << 20), ("summary.json", 8 << 20), ("manifest.json", 1 << 20)];
    for (name, limit) in limits {
        let copy = bundle.copy_to(postroom.path(&format!("copies/{limit}")));
        // A sparse file, which takes no room.
        fs::File::create(copy.0.join(name)).unwrap().set_len(limit + 1).unwrap();
        postroom.run(&["bundle", "verify", copy.path()]).exits(1).says(&format!("{name} is larger than {limit} bytes"));
    }
    holds_up_to(64, |count| {
        let mut manifest = bundle.manifest();
        manifest["files"] = Value::Array(vec![manifest["files"][0].clone(); count]);
        fs::write(bundle.0.join("manifest.json"), manifest.to_string()).unwrap();
        !postroom.run(&["bundle", "verify", bundle.path()]).exits(1).text().contains("more than 64 files")
    });
}
