//! The agent and the tools among several people: what one of them has read goes no further than its audience.

use serde_json::{Value, json};

use super::{MARKER, Team, call_tool};
use crate::support::api::Api;
use crate::support::llm::{Answer, Model};
use crate::support::postroom::Entry;
use crate::support::receiver::Receiver;
use crate::support::wait_until;

#[test]
fn the_agent_takes_nothing_out_of_its_audience() {
    let (mut team, model, discord) = (Team::new(), Model::start("kimi"), Receiver::start());
    discord.answer(200, r#"{"id":"1"}"#);
    let mut llm = model.table();
    llm["triage"] = false.into();
    team.plant();
    team.postroom.add("notify", Entry::new("discord").with("url", discord.url("/api/webhooks/1/x")));
    team.postroom.set("llm", llm).set("approvals", json!({ "notify": "team" })).once();

    // Its answer goes to the team, so it finds only what the team may hear of.
    model.answer_with(|asked| match asked.tool_results().pop() {
        None => Answer::call("search_messages", json!({})),
        Some(found) => Answer::text(found.split("<status>").next().unwrap()),
    });
    team.postroom
        .set("timer", json!([{ "name": "report", "text": "Sum up", "at": "2020-01-01 00:00", "notify": "team" }]))
        .once();
    let [answer] = &team.channels.notifications("answer")[..] else { panic!("not one answer") };
    assert!(answer.to_string().contains("Cracked lamp"), "{answer}");

    // The operator's own run sees everything, and still cannot pass it on, even with a trusted tool.
    team.postroom.set("agent", json!({ "permissions": { "send_discord_message": "trust", "set_timer": "trust" } }));
    model.answer_with(|asked| match asked.tool_results().len() {
        0 => Answer::call("search_messages", json!({ "source": "kim" })),
        1 => Answer::call("send_discord_message", json!({ "text": MARKER })),
        2 => Answer::call("set_timer", json!({ "text": MARKER, "after": "1ms", "agent": "none" })),
        _ => Answer::call("request_admin_approval", json!({ "question": format!("Refund the {MARKER}?") })),
    });
    team.postroom.run(&["ask", "Tell everybody"]).exits(1);
    team.postroom.once();
    assert!(model.requests().pop().unwrap().tool_results()[0].contains(MARKER));
    assert!(discord.requests().iter().all(|request| !request.json().to_string().contains(MARKER)));
    assert!(team.told("kim").contains("Refund the"));
    team.assert_only_kim_heard();
    assert!(!Api::with_token(&team.postroom.start(), "sam-token").get("/api/approvals").text.contains(MARKER));
}

#[test]
fn only_what_everybody_may_see_reaches_the_workspace() {
    let (mut team, model) = (Team::new(), Model::start("kimi"));
    let mut llm = model.table();
    llm["triage"] = false.into();
    team.plant();
    let trusted = json!({ "permissions": { "write_file": "trust", "execute_command": "trust" } });
    team.postroom.set("llm", llm).set("agent", trusted).once();
    for (source, is_written) in [("kim", false), ("desk", true)] {
        model.answer_with(move |asked| match asked.tool_results().len() {
            0 => Answer::call("search_messages", json!({ "source": source })),
            1 => Answer::call("write_file", json!({ "path": "notes", "content": MARKER })),
            2 => Answer::call("execute_command", json!({ "command": "touch made" })),
            _ => Answer::text("Done."),
        });
        team.postroom.run(&["ask", "Take notes"]).exits(0);
        let exists = |name| team.postroom.path(&format!("data/workspace/{name}")).exists();
        assert_eq!([exists("notes"), exists("made")], [is_written; 2], "{source}");
    }
}

#[test]
fn what_a_persons_token_does_by_a_tool_is_recorded_as_theirs() {
    let mut team = Team::new();
    team.plant();
    team.postroom.set("agent", json!({ "permissions": { "*": "trust" } })).once();
    let daemon = team.postroom.start();
    let case = team.postroom.json(&["case", "list"]).lines().into_iter().find(|case| case["source"] == "desk").unwrap();
    call_tool(&Api::with_token(&daemon, "kim-token"), "settle_case", json!({ "id": case["id"], "state": "resolved" }));
    team.postroom
        .run(&["why", &team.postroom.logged("Cracked lamp").id])
        .says("resolved by a person of the team (kim,");
}

#[test]
fn a_tool_call_on_a_personal_mail_is_put_to_its_person_and_carries_nothing_into_a_shared_draft() {
    let mut team = Team::new();
    team.plant();
    team.postroom.set("approvals", json!({ "notify": "team" })).once();
    let daemon = team.postroom.start();
    let [kim, sam] = ["kim-token", "sam-token"].map(|token| Api::with_token(&daemon, token));
    let draft =
        |subject: &str| json!({ "id": team.postroom.logged(subject).seq, "text": format!("About the {MARKER}") });

    call_tool(&kim, "draft_reply", draft(&format!("{MARKER} vase")));
    wait_until("Kim is asked", || team.told("kim").contains("Call draft_reply"));
    team.assert_only_kim_heard();
    assert!(!sam.get("/api/approvals").text.contains(MARKER));

    let shared = draft("Cracked lamp");
    daemon.stop();
    let daemon = team.postroom.set("agent", json!({ "permissions": { "draft_reply": "trust" } })).start();
    assert!(call_tool(&Api::with_token(&daemon, "kim-token"), "draft_reply", shared).contains("others can read"));
}

#[test]
fn a_sub_agent_that_knows_a_personal_mail_does_not_exist_for_a_colleague() {
    let (mut team, model) = (Team::new(), Model::start("kimi"));
    model.always(Answer::text("Done."));
    let mut llm = model.table();
    llm["triage"] = false.into();
    team.plant();
    team.postroom.set("llm", llm).once();
    let daemon = team.postroom.start();
    let [kim, sam] = ["kim-token", "sam-token"].map(|token| Api::with_token(&daemon, token));
    assert!(call_tool(&kim, "search_messages", json!({})).contains(MARKER));
    let spawned =
        call_tool(&kim, "spawn_subagent", json!({ "task": format!("Check the {MARKER}"), "background": true }));
    let spawned: Value = serde_json::from_str(&spawned).unwrap();
    let spawned: Value = serde_json::from_str(spawned["result"]["content"][0]["text"].as_str().unwrap()).unwrap();

    let id = &spawned["subagent_id"];
    assert!(call_tool(&kim, "get_subagent_status", json!({ "subagent_id": id })).contains(MARKER));
    for (tool, arguments) in [
        ("get_subagent_status", json!({ "subagent_id": id })),
        ("send_message_to_subagent", json!({ "subagent_id": id, "message": "Repeat it", "background": true })),
    ] {
        let answer = call_tool(&sam, tool, arguments);
        assert!(answer.contains("no such sub-agent") && !answer.contains(MARKER), "{answer}");
    }
}
