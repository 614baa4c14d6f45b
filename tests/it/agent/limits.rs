//! The limits of docs/limits.md on a run and its tools.

use chrono::{DateTime, Utc, Weekday};
use serde_json::{Value, json};

use super::{Scene, assert_has, report, text};
use crate::limits::{KIB, MIB, cap, capped, holds_up_to};
use crate::support::api::Api;
use crate::support::calendar::{calendar, next};
use crate::support::llm::Answer;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::wait_until;
use crate::tools::stand_in;

fn capped_scene() -> Scene {
    let mut scene = Scene::new();
    cap(&mut scene.postroom);
    scene
}

fn calls(tool: &str, arguments: Value, times: usize) -> Answer {
    Answer::Calls(vec![(tool.to_owned(), arguments.to_string()); times])
}

#[test]
fn a_task_and_its_answer() {
    let (scene, long) = (capped_scene(), "a".repeat(64 * KIB + 1));
    scene.model.always(Answer::text(&long));
    assert_eq!(text(&scene.ask(&"b".repeat(64 * KIB), 0)["final_answer"]).len(), 64 * KIB);
    scene.postroom.run(&["ask", &long]).exits(2).says("over 65536 bytes");
}

#[test]
fn calls_in_one_turn() {
    let scene = capped_scene();
    scene.model.queue([calls("current_time", json!({}), 33), Answer::text("Done.")]);
    scene.ask("Go on", 0);
    assert_eq!(scene.results().len(), 32);
}

#[test]
fn calls_to_a_provider_that_stays_busy() {
    let scene = capped_scene();
    scene.model.always(Answer::error(429, "rate_limit", "slow down"));
    scene.ask("Hello", 1);
    assert_eq!(scene.model.requests().len(), 5);
}

#[test]
fn runs_for_one_task() {
    let scene = capped_scene();
    scene.model.answer_with(|asked| match (asked.mentions("Share it out"), asked.tool_results().len()) {
        (true, 0) => calls("spawn_subagent", json!({ "task": "Think", "background": true }), 32),
        _ => report("Done"),
    });
    scene.ask("Share it out", 0);
    assert_eq!(scene.runs().len(), 32);
    assert!(scene.model.requests().iter().any(|asked| asked.mentions("no more sub-agents")));
}

#[test]
fn runs_at_work() {
    let scene = capped_scene();
    scene.model.always(Answer::text("Done.").held());
    let daemon = scene.postroom.start();
    for _ in 0..9 {
        Api::operator(&scene.postroom, &daemon).post("/agent/runs", json!({ "text": "Think" })).is(202);
    }
    wait_until("eight runs have asked the model", || scene.model.requests().len() >= 8);
    assert_eq!(scene.runs().iter().filter(|run| run["state"] == "queued").count(), 1);
    scene.model.release();
    scene.wait_for_run(8, "completed");
}

#[test]
fn an_events_metadata_in_a_task() {
    let scene = capped_scene();
    scene.model.always(Answer::text("Done."));
    let daemon = scene.postroom.start();
    holds_up_to(8 * KIB, |size| {
        let metadata = json!({ "a": "a".repeat(size - r#"{"a":""}"#.len()) });
        let event = json!({ "event_type": "web_message", "content": "Think", "metadata": metadata });
        Api::operator(&scene.postroom, &daemon).post("/event", event).is(200);
        text(&scene.runs().pop().unwrap()["task"]).contains(&metadata.to_string())
    });
}

#[test]
fn days_of_free_times_and_the_wait_for_a_person() {
    let mut postroom = capped();
    postroom.calendar(&calendar(&[]));
    // The 31st and the 32nd day are working days.
    let from = next(Weekday::Mon, 11).date_naive();
    let free = |days: usize| postroom.tool("free_times", json!({ "from": from, "days": days }));
    holds_up_to(31, |days| free(days) != free(days - 1));

    let question = json!({ "question": "Which day?", "timeout_seconds": 30 * 86_400 + 1 });
    postroom.tool_fails("request_admin_input", question, "this waits for");
    let request = postroom.json(&["pending"]).exits(0).lines().remove(0);
    let time = |name: &str| text(&request[name]).parse::<DateTime<Utc>>().unwrap();
    assert_eq!((time("deadline") - time("asked_at")).num_seconds(), 30 * 86_400);
}

#[test]
fn one_write_and_the_to_do_list() {
    let scene = capped_scene();
    let write = |size: usize| ("write_file", json!({ "path": "a.txt", "content": "a".repeat(size) }));
    let plan = |count: usize| ("rewrite_todo_list", json!({ "items": vec!["Think"; count] }));
    let asked = [write(MIB), write(MIB + 1), plan(50), plan(51)];
    let asked = asked.map(|(tool, arguments)| (tool.to_owned(), arguments.to_string()));
    scene.model.queue([Answer::Calls(asked.to_vec()), Answer::text("Done.")]);
    scene.ask("Go on", 0);
    let results = scene.results();
    for (n, words) in ["Wrote 1048576 bytes", "over 1 MiB", "50. [pending]", "at most 50"].into_iter().enumerate() {
        assert_has(&results[n], words);
    }
}

#[test]
fn each_tools_arguments() {
    let mut scene = capped_scene().with(json!({ "permissions": { "execute_command": "allow" } }));
    let maildir = Maildir::create();
    maildir.deliver([&Mail::personal("Photos")]);
    scene.postroom.add("source", maildir.source()).once();
    type Arguments = fn(usize) -> Value;
    let limits: [(&str, usize, &str, Arguments); 6] = [
        ("send_discord_message", 16 * KIB, "16384 bytes", |size| json!({ "text": "a".repeat(size) })),
        ("draft_reply", 32 * KIB, "32768 bytes", |size| json!({ "id": 1, "text": "a".repeat(size) })),
        ("execute_command", 64 * KIB, "65536 bytes", |size| json!({ "command": "#".repeat(size) })),
        ("calculator", 4096, "4096 bytes", |size| json!({ "expression": "0".repeat(size) })),
        ("calculator", 100, "too deeply", |levels| json!({ "expression": format!("{}1", "-".repeat(levels - 1)) })),
        ("spawn_subagent", 100, "100 tools", |n| json!({ "task": "a", "background": true, "tools": vec!["a"; n] })),
    ];
    for (tool, limit, refusal, arguments) in limits {
        scene.postroom.tool(tool, arguments(limit));
        scene.postroom.tool_fails(tool, arguments(limit + 1), refusal);
    }
    for (size, words) in [(3000, "this waits for"), (3001, "3000 bytes")] {
        scene.postroom.tool_fails("request_admin_input", json!({ "question": "a".repeat(size) }), words);
    }
    holds_up_to(16 * KIB, |size| {
        let task = "a".repeat(size);
        scene.postroom.tool("spawn_subagent", json!({ "task": task, "background": true })).contains(&task)
    });
}

#[test]
fn entries_in_a_listing() {
    let mut postroom = capped();
    postroom.set("workspace", json!({ "path": "work" }));
    holds_up_to(500, |entries| {
        for n in 0..entries {
            postroom.write(&format!("work/{n}"), "");
        }
        !postroom.tool("read_file", json!({ "path": "." })).contains("There are more")
    });
}

#[test]
fn a_servers_tools_and_a_result_outside_a_run() {
    let mut postroom = capped();
    postroom.set("mcp", json!([stand_in("shop", json!({ "env": { "SPARE_TOOLS": "491" } }))]));
    assert_eq!(postroom.tools("shop_").len(), 500, "it has ten of its own");
    assert_eq!(postroom.tool("shop_flood", json!({ "bytes": 4 * MIB })).len(), 4 * MIB);
    postroom.tool_fails("shop_flood", json!({ "bytes": 4 * MIB + 1 }), "over the limit of 4194304");
}

#[test]
fn a_tools_description() {
    holds_up_to(4000, |size| {
        let (description, mut postroom) = ("a".repeat(size), capped());
        postroom.set("mcp", json!([stand_in("shop", json!({ "env": { "DESCRIPTION": description } }))]));
        postroom.tools("shop_echo")[0]["description"] == description
    });
}
