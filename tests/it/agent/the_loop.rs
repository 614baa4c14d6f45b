//! Reasoning, calling and observing: hints, limits, reflection, lifecycle events, and crashes.

use std::sync::mpsc;

use serde_json::{Value, json};

use super::{Scene, assert_has, call, post, text};
use crate::support::api::{Api, at};
use crate::support::llm::{Answer, KEY};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::{postgres, wait_until};

#[test]
fn a_run_calls_several_tools_keeps_its_list_and_leaves_no_words_in_the_ledger() {
    for provider in ["kimi", "anthropic"] {
        let scene = Scene::on(provider);
        let daemon = scene.postroom.start();
        scene.model.queue([
            call("rewrite_todo_list", json!({ "items": ["Look at the timers", "Tell the team"] })),
            Answer::Calls(vec![("list_timers".into(), String::new()), ("list_timers".into(), "{}".into())]),
            post("No timers, Quillon"),
            call("update_todo_status", json!({ "updates": [{ "id": 1, "status": "completed" }] })),
            call("final_answer", json!({ "answer": "Quillon knows." })),
        ]);
        let api = Api::operator(&scene.postroom, &daemon);
        let answer = api.event("/event", "Tell Quillon about the timers").is(200);
        let result = &answer["result"];
        assert_eq!((&answer["success"], &result["success"]), (&json!(true), &json!(true)), "{answer}");
        assert_eq!([&result["iterations"], &result["tool_calls_count"]], [5, 6]);
        assert_eq!(result["final_answer"], "Quillon knows.");
        assert_eq!([&result["todo_items"][0]["status"], &result["todo_items"][1]["status"]], ["completed", "pending"]);
        assert_eq!((scene.posts().len(), scene.model.refusals()), (1, vec![]));

        let hints = scene.results().pop().unwrap();
        for hint in
            ["Europe/Berlin", "Step 5 of at most 20", "list_timers 2", "2. [pending] Tell the team", "0 cases open"]
        {
            assert_has(&hints, hint);
        }
        assert_has(&scene.results()[2], "Z] Call 2 of list_timers: done");
        let trajectory = api.get(&at("/agent/runs/{id}", &result["run_id"])).is(200);
        assert_eq!([&trajectory["input_tokens"], &trajectory["output_tokens"]], [500, 100]);
        assert!(trajectory["steps"].as_array().unwrap().len() > 20 && !trajectory.to_string().contains("Let me think"));

        daemon.stop();
        let bundle = scene.postroom.bundles().pop().unwrap();
        scene.postroom.verify(&bundle);
        assert_has(&bundle.text(), "send_discord_message");
        assert!(!bundle.text().contains("Quillon"));
    }
}

#[test]
fn bad_calls_go_back_to_the_model_as_errors_that_it_can_act_on() {
    let scene = Scene::new().with(json!({ "max_result": 400, "permissions": { "cancel_*": "deny" } }));
    scene.postroom.run(&["timer", "add", "--in", "1h", &"长".repeat(200)]).exits(0);
    let calls = [
        ("list_timer", "{}", "the nearest is `list_timers`"),
        ("set_timer", r#"{"text": "#, "not JSON"),
        ("set_timer", "[1]", "must be a JSON object"),
        ("set_timer", r#"{"after": "1h"}"#, "missing field `text`"),
        ("set_timer", r#"{"text": "x", "after": "soon"}"#, "`soon` is not a time span"),
        ("cancel_timer", r#"{"id": "x"}"#, "is denied"),
        ("set_recurring_timer", r#"{"text": "x", "every": "1h", "max_occurrences": 3}"#, "takes agent, count, cron"),
        ("send_slack_message", r#"{"text": "x"}"#, "no [[notify]] of the kind slack"),
        ("update_todo_status", r#"{"updates": [{"id": 7, "status": "completed"}]}"#, "no item 7"),
        ("list_timers", "{}", "over the limit of 400"),
    ];
    let asked = calls.iter().map(|(tool, arguments, _)| (tool.to_string(), arguments.to_string()));
    scene.model.queue([Answer::Calls(asked.collect()), Answer::text("Nothing worked.")]);
    assert_eq!(scene.ask("Try", 0)["final_answer"], "Nothing worked.");
    assert_eq!(scene.results().len(), calls.len());
    for (result, (.., error)) in scene.results().iter().zip(calls) {
        assert_has(result, error);
    }
    assert!(!scene.last_request().tools().contains(&"cancel_timer"));
}

#[test]
fn a_loop_without_end_stops_at_each_limit_and_says_so() {
    for (limit, ending, words) in [
        (json!({ "max_steps": 3 }), "step_limit", "limit of 3 steps"),
        (json!({ "max_tokens": 300 }), "token_limit", "limit of 300 tokens"),
    ] {
        let scene = Scene::new().with(limit);
        scene.model.always(call("list_timers", json!({})));
        let run = scene.ask("Go on", 1);
        assert_eq!((text(&run["ending"]), scene.model.requests().len()), (ending, 3));
        assert_has(text(&run["error"]), words);
    }
    let scene = Scene::new().with(json!({ "max_time": "300ms" }));
    scene.model.always(Answer::text("Too late").held());
    assert_eq!(scene.ask("Go on", 1)["ending"], "time_limit");
}

#[test]
fn a_model_that_is_busy_is_asked_again_and_one_that_is_of_no_use_fails_cleanly() {
    let scene = Scene::new();
    scene.model.queue([Answer::error(429, "rate_limit", "slow down"), Answer::text(format!("The key is {KEY}"))]);
    assert_eq!(scene.ask("Hello", 0)["final_answer"], "The key is [redacted]");

    let as_text = Answer::text(r#"{"name": "list_timers", "arguments": {}}"#);
    scene.model.queue([Answer::text(""), as_text, Answer::CutOff("and so on and".into())]);
    let run = scene.ask("Hello", 1);
    assert_eq!((text(&run["ending"]), &run["final_answer"]), ("unusable", &Value::Null));

    scene.model.queue([Answer::error(401, "invalid_api_key", "no")]);
    assert_eq!(scene.ask("Hello", 3)["ending"], "blocked");
}

#[test]
fn a_model_in_doubt_has_to_show_that_it_can_call_a_tool() {
    let scene = Scene::new();
    scene.model.answer_with(|asked| match asked.mentions("cannot be used") {
        false => Answer::text(asked.user_texts().concat()),
        true => Answer::text("It is 7."),
    });
    assert_eq!(scene.ask("Work it out", 1)["ending"], "unusable");
    assert!(scene.last_request().mentions("only repeats the prompt"));

    // This server drops the tools, and so counts only the messages.
    scene.model.answer_with(|asked| {
        let usage = json!({ "prompt_tokens": asked.body["messages"].to_string().len() / 4, "completion_tokens": 5 });
        let choice = json!({ "message": { "role": "assistant", "content": "It is 7." }, "finish_reason": "stop" });
        Answer::Raw(200, json!({ "choices": [choice], "usage": usage }).to_string())
    });
    assert_eq!(scene.ask("Work it out", 1)["ending"], "unusable");

    let scene = Scene::new().with(json!({ "require_tool_call": true }));
    scene.model.queue([Answer::text("It is 7."), call("final_answer", json!({ "answer": "It is 8." }))]);
    assert_eq!(scene.ask("Work it out", 0)["final_answer"], "It is 8.");
}

#[test]
fn reflection_goes_on_until_the_least_score_and_then_gives_up() {
    let scene = Scene::new().with(json!({ "min_score": 8 }));
    let grade =
        |score: u8| Answer::text(format!("```json\n{}\n```", json!({ "score": score, "feedback": "Name the day." })));
    scene.model.queue([Answer::text("Soon."), grade(4), Answer::text("On Friday."), grade(8)]);
    let output = scene.postroom.run(&["ask", "When?"]).exits(0).says("reflection: 4 of 10").says("reflection: 8 of 10");
    assert_eq!(output.stdout, "On Friday.\n");
    let requests = scene.model.requests();
    assert!(requests[1].tools().is_empty() && requests[1].mentions("Soon.") && requests[2].mentions("Name the day."));

    scene.model.queue((0..3).flat_map(|_| [Answer::text("Soon."), grade(7)]).chain([Answer::text("Later.")]));
    let run = scene.ask("When?", 1);
    assert_eq!([&run["ending"], &run["final_answer"]], ["low_score", "Later."]);
}

#[test]
fn lifecycle_events_come_in_order_and_a_stream_resumes_after_its_last_id() {
    let scene = Scene::new().with(json!({ "min_score": 5 }));
    let daemon = scene.postroom.start();
    let api = Api::operator(&scene.postroom, &daemon);
    let calls = Answer::Calls(vec![("list_timers".into(), "{}".into()), ("get_timer_status".into(), "{}".into())]);
    scene.model.queue([calls, Answer::text(""), Answer::text("None."), Answer::text(json!({ "score": 9 }))]);
    let run = api.post("/agent/runs", json!({ "text": "Any timers?" })).is(202);

    let path = at("/agent/events?run={id}", &run["id"]);
    let field = |stream: &str, name: &str| -> Vec<String> {
        stream.lines().filter_map(|line| Some(line.strip_prefix(name)?.trim().to_owned())).collect()
    };
    let stream = api.get(&path);
    assert_has(&stream.head, "text/event-stream");
    let expected = "session_started status_changed iteration_started tool_called tool_completed tool_called tool_failed \
        iteration_completed iteration_started iteration_completed error iteration_started iteration_completed \
        reflection final_answer metrics status_changed session_ended";
    assert_eq!(field(&stream.text, "event:").join(" "), expected);
    let answer: Value = serde_json::from_str(&field(&stream.text, "data:")[14]).unwrap();
    assert_eq!(
        [&answer["type"], &answer["answer"], &answer["run"]],
        [&json!("final_answer"), &json!("None."), &run["id"]]
    );

    let ids = field(&stream.text, "id:");
    let rest = api.header("Last-Event-ID", &ids[ids.len() - 2]).get(&path).text;
    assert_eq!(field(&rest, "event:"), ["final_answer", "metrics", "status_changed", "session_ended"]);
}

#[test]
fn a_run_that_is_killed_resumes_where_it_was_repeats_no_effect_and_delays_no_mail() {
    for database in [None, Some(postgres::create_database())] {
        let (mut scene, maildir) = (Scene::new(), Maildir::create());
        scene.postroom.add("source", maildir.source());
        if let Some(url) = database {
            scene.postroom.set("database", url);
        }
        let timer = call("set_timer", json!({ "text": "Later", "after": "1h" }));
        scene.model.queue([post("Once"), timer, Answer::text("Never given").held(), Answer::text("Done.")]);
        let daemon = scene.postroom.start();
        Api::operator(&scene.postroom, &daemon).event("/event?wait=false", "Do two things").is(202);
        wait_until("the model is asked a third time", || scene.model.requests().len() == 3);
        maildir.deliver([&Mail::promotion("Sale")]);
        scene.postroom.wait_for("Sale", &["archive done", "notify done"]);
        daemon.kill();

        let _daemon = scene.postroom.start();
        let run = scene.wait_for_run(0, "completed");
        assert_eq!((&run["final_answer"], &run["iterations"]), (&json!("Done."), &json!(3)));
        assert_eq!(scene.results(), scene.model.requests()[2].tool_results());
        assert_eq!((scene.posts().len(), scene.postroom.json(&["timer", "list"]).lines().len()), (1, 1));
    }
}

#[test]
fn a_kill_in_the_middle_of_a_tool_plans_no_second_action() {
    let scene = Scene::new();
    let ((arrived, arrival), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    scene.discord.answer_with(move |_| {
        let _ = (arrived.send(()), released.recv());
        (200, r#"{"id":"1"}"#.into())
    });
    scene.model.queue([post("Once"), Answer::text("Done.")]);
    let daemon = scene.postroom.start();
    Api::operator(&scene.postroom, &daemon).post("/agent/runs", json!({ "text": "Post" })).is(202);
    arrival.recv_timeout(crate::support::PATIENCE).unwrap();
    daemon.kill();
    drop(release);

    let entries = scene.postroom.once().entries();
    assert_eq!(scene.runs()[0]["final_answer"], "Done.");
    assert_eq!(entries.iter().filter(|entry| entry["fact"] == "planned").count(), 1);
    assert_has(&scene.results()[0], r#""state":"done""#);
}

#[test]
fn ctrl_c_cancels_the_run() {
    let scene = Scene::new();
    scene.model.always(Answer::text("Never given").held());
    scene.postroom.interrupt(&["ask", "Think"], || scene.model.requests().len() == 1).exits(1).says("cancelled");
    assert_eq!(scene.runs()[0]["state"], "cancelled");
}
