//! Memory, statistics and the terminal.

use serde_json::json;

use super::{Scene, assert_has, call};
use crate::support::api::Api;
use crate::support::llm::Answer;
use crate::support::postgres;

#[test]
fn each_session_has_its_own_memory_and_statistics_until_it_is_reset() {
    for database in [None, Some(postgres::create_database())] {
        let mut scene = Scene::new();
        if let Some(url) = database {
            scene.postroom.set("database", url);
        }
        scene.model.always(Answer::text("Noted."));
        let daemon = scene.postroom.start();
        let api = Api::operator(&scene.postroom, &daemon);
        let remembers = |session: &str, content: &str| {
            let event =
                json!({ "event_type": "web_message", "content": content, "metadata": { "session_id": session } });
            api.post("/event", event).is(200);
            scene.last_request().mentions("Bramble")
        };
        remembers("a", "My cat is Bramble");
        assert_eq!([remembers("a", "Her name?"), remembers("b", "Her name?")], [true, false]);
        let (all, one) = (api.get("/agent/status").is(200), api.get("/agent/status?session_id=a").is(200));
        assert_eq!([&all["runs"], &all["conversations"], &one["runs"], &one["total_tokens"]], [3, 2, 2, 240]);

        assert_eq!(api.post("/agent/reset", json!({ "session_id": "a" })).is(200)["forgotten"], 2);
        assert!(!remembers("a", "Her name?"));
        let page = api.get("/agent/runs?newest_first=true&limit=3").is(200);
        assert_eq!([&page["items"][0]["seq"], &page["next"]], [4, 2]);
        assert_eq!(api.get("/agent/runs?newest_first=true&after=2").is(200)["items"][0]["task"], "My cat is Bramble");
    }
}

#[test]
fn old_exchanges_and_old_results_are_dropped_to_fit() {
    let scene = Scene::new().with(json!({ "context_tokens": 3000, "tools": ["list_timers"] }));
    scene.postroom.run(&["timer", "add", "--in", "1h", &"tick ".repeat(600)]).exits(0);
    scene.model.queue([Answer::text("Noted."), Answer::text("Noted.")]);
    scene.model.queue((0..3).map(|_| call("list_timers", json!({}))).chain([Answer::text("Done.")]));
    for words in ["older ".repeat(400), "newer ".repeat(400), "Go on".into()] {
        scene.postroom.run(&["ask", "--session", "s", &words]).exits(0);
    }
    assert!(scene.last_request().mentions("newer") && !scene.last_request().mentions("older"));
    assert_has(&scene.results()[0], "removed to save room");
    assert_has(&scene.results()[2], "tick tick");
}

#[test]
fn chat_remembers_counts_resets_and_quits() {
    let mut scene = Scene::new();
    scene.model.always(Answer::text("Noted.\u{1b}[2J"));
    scene.postroom.input = "My cat is Bramble\n\nHer name?\nstats\nreset\nHer name?\nquit\nNever read\n".into();
    let output = scene.postroom.run(&["chat"]).exits(0).says("2 runs, 2 iterations, 0 tool calls, 240 tokens");
    assert!(!output.text().contains('\u{1b}'));
    let remembered: Vec<_> = scene.model.requests().iter().map(|asked| asked.mentions("Bramble")).collect();
    assert_eq!(remembered, [true, true, false]);
}

#[test]
fn erase_removes_what_a_run_has_read_and_said_of_a_person() {
    use crate::support::mail::{CUSTOMER, Mail};
    let (mut scene, maildir) = (Scene::new(), crate::support::maildir::Maildir::create());
    maildir.deliver([&Mail::complaint("Zq7marker")]);
    scene.postroom.add("source", maildir.source()).once();
    scene.model.queue([Answer::call("read_message", json!({ "id": 1 })), Answer::text("It is about Zq7marker.")]);
    scene.postroom.run(&["ask", "What is the first mail about?"]).exits(0).says("Zq7marker");
    scene.postroom.run(&["erase", CUSTOMER]).exits(0);
    for file in crate::support::files_in(&scene.postroom.path("data")) {
        assert!(!crate::support::read_text(&file).contains("Zq7marker"), "{}", file.display());
    }
}
