//! A run keeps each provider's rules, and outlasts a change of the provider.

use serde_json::json;

use super::{Scene, assert_has, call, post, text};
use crate::support::llm::{Answer, Model, PROVIDERS};
use crate::tools::stand_in;

#[test]
fn a_run_goes_on_with_another_provider_which_gets_the_calls_but_not_the_reasoning() {
    for (first, second) in [("kimi", "anthropic"), ("anthropic", "openai")] {
        let mut scene = Scene::on(first).with(json!({ "permissions": { "send_*": "approve" } }));
        scene.model.queue([post("Once")]);
        let waiting = scene.ask("Tell them", 1);

        scene.model = Model::start(second);
        scene.model.queue([Answer::text("Done.")]);
        scene.postroom.set("llm", scene.model.table());
        scene.decide("approve", &waiting);
        scene.postroom.once();

        assert_eq!((text(&scene.runs()[0]["final_answer"]), scene.posts().len()), ("Done.", 1), "{second}");
        assert_has(&scene.results()[0], r#""state":"done""#);
        assert!(!scene.last_request().mentions("Let me think"));
    }
}

#[test]
fn on_every_provider_a_run_of_several_calls_only_ever_adds_to_its_history() {
    for (provider, ..) in PROVIDERS {
        let scene = Scene::on(provider);
        let two = Answer::Calls(vec![("list_timers".into(), "{}".into()), ("calculator".into(), "{broken".into())]);
        let answer = |words: &str| call("final_answer", json!({ "answer": words }));
        // The first answer is remembered. The empty ones are sent back, after a result and after a text.
        scene.model.queue([Answer::text("Hello."), call("current_time", json!({})), two]);
        scene.model.queue([answer(""), Answer::text(""), answer("Done.")]);
        for task in ["Greet me", "Work"] {
            scene.postroom.run(&["ask", "--session", "one", task]).exits(0);
        }
        assert_eq!(scene.runs()[1]["final_answer"], "Done.");
        // Azure's deployment name hides a quirk, which each of the two processes learns.
        assert_eq!(scene.model.refusals().len(), if provider == "azure" { 2 } else { 0 }, "{provider}");
        for pair in scene.model.requests()[1..].windows(2) {
            assert!(pair[1].history().starts_with(pair[0].history()), "{provider}: {pair:#?}");
        }
        assert!(provider != "anthropic" || scene.last_request().mentions("Let me think"));
    }
}

#[test]
fn blanking_old_results_takes_the_thinking_that_was_bound_to_them_along() {
    let mut scene = Scene::on("anthropic").with(json!({ "context_tokens": 8000 }));
    scene.postroom.set("workspace", json!({ "path": "work" })).write("work/long.txt", "word ".repeat(2000));
    scene.model.queue(vec![call("read_file", json!({ "path": "long.txt" })); 3]);
    scene.model.queue([Answer::text("Read.")]);
    scene.ask("Read it three times", 0);
    assert_has(&scene.results()[0], "removed to save room");
    assert_eq!(scene.model.refusals(), [""; 0]);
}

#[test]
fn a_context_that_cuts_the_task_away_fails_the_run_with_the_remedy() {
    // Reached as a compatible server, Ollama does not tell its context.
    for (provider, context, exit) in
        [("ollama", 4096, 1), ("openai", 4096, 1), ("ollama", 32_768, 0), ("openai", 32_768, 0)]
    {
        let mut scene = Scene::on("ollama");
        let mut llm = scene.model.table();
        llm["provider"] = provider.into();
        scene.postroom.set("llm", llm).set("workspace", json!({ "path": "work" }));
        scene.postroom.write("work/long.txt", "word ".repeat(2000));
        scene.model.set_context(context);
        scene.model.queue([call("read_file", json!({ "path": "long.txt" })), Answer::text("Something.")]);
        let run = scene.ask("Count the words", exit);
        assert_eq!(scene.last_request().mentions("Count the words"), exit == 0);
        assert_eq!(run["error"].as_str().is_some_and(|error| error.contains("OLLAMA_CONTEXT_LENGTH")), exit == 1);
    }
}

#[test]
fn a_server_with_odd_schemas_or_many_tools_costs_no_run() {
    for (provider, shown) in [("openai", 127..=128), ("anthropic", 200..=300)] {
        let mut scene = Scene::on(provider);
        let large = stand_in("large", json!({ "env": { "SPARE_TOOLS": "200" } }));
        scene.postroom.set("mcp", [large, stand_in("odd", json!({ "env": { "ODD_SCHEMAS": "yes" } }))]);
        scene.model.queue([Answer::text("Done.")]);
        let output = scene.postroom.run(&["ask", "Hello"]).exits(0).says("the tool `odd_fail` is left out");
        assert_eq!(output.text().contains("of the MCP server `large`"), provider == "openai");
        let asked = scene.last_request();
        assert!(shown.contains(&asked.tools().len()));
        assert!(["odd_echo", "large_echo", "final_answer"].iter().all(|tool| asked.tools().contains(tool)));
    }
}

#[test]
fn the_preflight_makes_one_real_call_of_a_tool() {
    let mut scene = Scene::on("ollama");
    let maildir = crate::support::maildir::Maildir::create();
    scene.postroom.add("source", maildir.source());
    scene.model.always(crate::llm::opinion("other"));
    scene.postroom.run(&["--preflight-only"]).exits(0).says("cannot work as the agent");
    scene.model.answer_with(|asked| match (asked.tools().len(), asked.tool_results().len()) {
        (1, 0) => call("current_time", json!({})),
        _ => crate::llm::opinion("other"),
    });
    scene.postroom.run(&["--preflight-only"]).exits(0).says("called a tool and took its result");
    scene.model.set_context(4096);
    scene.postroom.run(&["--preflight-only"]).exits(0).says("OLLAMA_CONTEXT_LENGTH");
}
