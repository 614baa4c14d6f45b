//! Sub-agents, named agents and workflows.

use serde_json::{Value, json};

use super::{Scene, assert_has, call, post, report, returned, text};
use crate::support::api::Api;
use crate::support::llm::{Answer, Asked};
use crate::support::wait_until;

const SECRET: &str = "tiger-lily-9041";

fn is_subagent(asked: &Asked) -> bool {
    asked.system().contains("You are a sub-agent")
}

#[test]
fn neither_hand_off_passes_on_a_planted_secret_even_when_the_models_try() {
    for strategy in ["minimal", "llm_generated"] {
        let scene = Scene::new();
        let context = format!("Order 48213. Log in with {SECRET}");
        let spawn =
            json!({ "task": "Check the refund", "context": context, "handoff": strategy, "include_request": true });
        scene.model.queue([Answer::text("Noted."), call("spawn_subagent", spawn)]);
        if strategy == "llm_generated" {
            scene.model.queue([Answer::text(format!("The parcel came on Monday. Use {SECRET}."))]);
        }
        scene.model.queue([Answer::text("It is fine."), report("Refundable"), Answer::text("Refundable.")]);
        let earlier = format!("My cat is called Bramble, and the shop's password is {SECRET}.");
        for words in [earlier.as_str(), "Can it be refunded?"] {
            scene.postroom.run(&["ask", "--session", "s", words]).exits(0);
        }

        let requests = scene.model.requests();
        let (parents, others): (Vec<_>, Vec<_>) =
            requests.iter().partition(|asked| !is_subagent(asked) && !asked.tools().is_empty());
        assert!(
            parents.iter().all(|asked| asked.mentions(SECRET)) && others.iter().all(|asked| !asked.mentions(SECRET))
        );
        let briefed = others.last().unwrap();
        assert!(briefed.mentions("<from_parent>\nOrder 48213") && briefed.mentions("<from_user>\nCan it be refunded?"));
        assert!(briefed.mentions("not the JSON object") && !briefed.mentions("Bramble"));
        assert_eq!(briefed.mentions("came on Monday"), strategy == "llm_generated");

        let status = returned(&scene.results()[0]);
        assert_eq!(status["answer"], json!({ "status": "completed", "result": "Refundable", "question": null }));
        let shown = scene.postroom.json(&["runs", "show", text(&status["subagent_id"])]).exits(0).object();
        assert_eq!(shown["handoff"]["strategy"], strategy);
        assert_eq!(shown["handoff"]["tokens"], text(&shown["task"]).len().div_ceil(3));
        assert_eq!(shown["handoff"]["cost_tokens"], if strategy == "minimal" { 0 } else { 120 });
    }
}

fn subagent_of(asked: &Asked) -> Value {
    returned(&asked.tool_results()[0])["subagent_id"].take()
}

#[test]
fn a_sub_agent_in_the_background_asks_for_more_and_remembers_its_task() {
    let scene = Scene::new();
    scene.model.answer_with(|asked| match (is_subagent(asked), asked.tool_results().len()) {
        (true, _) if asked.mentions("It is 48213") && asked.mentions("Find the order") => report("Shipped"),
        (true, _) => Answer::text(json!({ "status": "needs_information", "question": "Which order?" })),
        (_, 0) => call("spawn_subagent", json!({ "task": "Find the order", "background": true })),
        (_, 1) => call("get_subagent_status", json!({ "subagent_id": subagent_of(asked), "wait": true })),
        (_, 2) => {
            call("send_message_to_subagent", json!({ "subagent_id": subagent_of(asked), "message": "It is 48213" }))
        }
        _ => Answer::text("Done."),
    });
    scene.ask("Where is it?", 0);
    let results: Vec<_> = scene.results().iter().map(|result| returned(result)).collect();
    assert_eq!(results[0]["state"], "queued");
    assert_eq!([&results[1]["answer"]["question"], &results[2]["answer"]["result"]], ["Which order?", "Shipped"]);
}

#[test]
fn a_sub_agent_that_hangs_can_be_cancelled() {
    let scene = Scene::new();
    scene.model.answer_with(|asked| match (is_subagent(asked), asked.tool_results().len()) {
        (true, _) => report("Never given").held(),
        (_, 0) => call("spawn_subagent", json!({ "task": "Think", "background": true })),
        (_, 1) => call("cancel_subagent", json!({ "subagent_id": subagent_of(asked) })),
        _ => Answer::text("Done."),
    });
    scene.ask("Start and stop", 0);
    assert_eq!(scene.runs()[1]["state"], "cancelled");
}

#[test]
fn neither_a_sub_agent_nor_a_timer_gets_more_rights_and_nesting_ends() {
    let named = json!([{ "name": "reader", "tools": ["spawn_subagent", "set_timer", "list_*"] }, { "name": "free" }]);
    let scene = Scene::new().with(json!({ "named": named }));
    scene.model.answer_with(|asked| match asked.tool_results().len() {
        0 => post("Hello"),
        1 if asked.mentions("timer_trigger") => Answer::text("Done."),
        1 => call("spawn_subagent", json!({ "task": "Post it", "agent": "free", "tools": ["*"] })),
        2 if !is_subagent(asked) => call("set_timer", json!({ "text": "Post it", "after": "1ms", "agent": "free" })),
        _ => report("Done"),
    });
    scene.postroom.run(&["ask", "--agent", "reader", "Post it"]).exits(0);
    scene.postroom.once();
    assert_eq!((scene.runs().len(), scene.posts().len()), (4, 0));
    let requests = scene.model.requests();
    assert!(requests.iter().all(|asked| !asked.tools().contains(&"send_discord_message")));
    assert!(requests.iter().any(|asked| asked.mentions("no more sub-agents")));
}

fn with_workflow() -> Scene {
    let steps = json!([
        { "name": "write", "agent": "writer", "task": "Write the report", "needs": ["cases", "timers"] },
        { "name": "cases", "task": "Count the cases" },
        { "name": "timers", "task": "Count the timers" },
    ]);
    Scene::new().with(json!({
        "instructions": "Be brief.",
        "named": [{ "name": "writer", "instructions": "Write well.", "model": "kimi-large", "tools": [] }],
        "workflow": [{ "name": "report", "step": steps }],
        "on": { "system_alert": "report" },
    }))
}

#[test]
fn an_event_type_chooses_a_workflow_whose_independent_steps_run_together_and_survive_a_kill() {
    let scene = with_workflow();
    scene.model.answer_with(|asked| match () {
        () if asked.mentions("Count the cases") => Answer::text("Two cases").held(),
        () if asked.mentions("Count the timers") => Answer::text("No timers").held(),
        () => Answer::text("All is well."),
    });
    let daemon = scene.postroom.start();
    let alert = json!({ "event_type": "system_alert", "content": "The disk is full" });
    Api::operator(&scene.postroom, &daemon).post("/event?wait=false", alert).is(202);
    wait_until("both steps are under way", || scene.model.requests().len() == 2);
    daemon.kill();
    scene.model.release();
    scene.postroom.once();

    let writer = scene.last_request();
    assert!(["Two cases", "No timers", "The disk is full"].iter().all(|words| writer.mentions(words)));
    assert_has(&writer.system(), "Be brief.\n\nWrite well.");
    assert_eq!((text(&writer.body["model"]), writer.tools().len()), ("kimi-large", 3));
    assert_eq!((scene.runs().len(), scene.oncall.notifications("answer").len()), (4, 1));
    assert_eq!(scene.oncall.notifications("answer")[0]["summary"], "All is well.");
}

#[test]
fn a_step_that_fails_stops_those_that_need_it() {
    let scene = with_workflow();
    scene.model.answer_with(|asked| match asked.mentions("Count the timers") {
        true => Answer::error(400, "content_filter", "refused"),
        false => Answer::text("Fine"),
    });
    scene.postroom.run(&["ask", "--agent", "report", "Go"]).exits(1).says("its step `timers` failed");
    assert_eq!(scene.model.requests().len(), 2);
}

#[test]
fn mistakes_in_the_configuration_are_named() {
    let workflow = |steps: Value| json!({ "workflow": [{ "name": "w", "step": steps }] });
    for (agent, words) in [
        (
            workflow(json!([{ "name": "a", "task": "t", "needs": "b" }, { "name": "b", "task": "t", "needs": "a" }])),
            "in turn",
        ),
        (workflow(json!([{ "name": "a", "task": "t", "agent": "nobody" }])), "no agent is named `nobody`"),
        (json!({ "named": [{ "name": "a" }, { "name": "a" }] }), "is taken"),
        (json!({ "on": { "timer": "none" } }), "timer_trigger"),
        (json!({ "owners": ["@sam"] }), "is not an id"),
        (json!({ "max_step": 3 }), "`max_steps`"),
        (json!({ "permissions": { "set_timer": "yes" } }), "`approve`"),
    ] {
        Scene::new().with(agent).postroom.run(&["status"]).exits(2).says(words);
    }
    let scene = with_workflow();
    scene.postroom.run(&["ask", "--agent", "writter", "Go"]).exits(2).says("the nearest is `writer`");
    scene.postroom.run(&["timer", "add", "--in", "1h", "--agent", "writter", "Go"]).exits(2).says("--agent");
}
