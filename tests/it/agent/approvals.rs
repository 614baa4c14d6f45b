//! A run that waits for a person is a row.

use serde_json::json;

use super::{Scene, assert_has, call, post, returned, text};
use crate::support::api::{Api, at};
use crate::support::llm::Answer;
use crate::support::{postgres, wait_until};

fn guarded() -> Scene {
    Scene::new().with(json!({ "permissions": { "send_*": "approve" } }))
}

#[test]
fn an_approval_holds_across_a_restart_and_is_good_for_one_call() {
    for database in [None, Some(postgres::create_database())] {
        let mut scene = guarded();
        if let Some(url) = database {
            scene.postroom.set("database", url);
        }
        scene.model.queue([post("Refund made"), post("Refund made"), Answer::text("Done.")]);
        let daemon = scene.postroom.start();
        Api::operator(&scene.postroom, &daemon).post("/agent/runs", json!({ "text": "Tell them" })).is(202);
        let first = scene.wait_for_run(0, "waiting");
        wait_until("the approvers are asked", || !scene.oncall.notifications("approval").is_empty());
        assert_has(text(&scene.oncall.notifications("approval")[0]["summary"]), "text: \"Refund made\"");
        daemon.kill();

        let _daemon = scene.postroom.start();
        assert!(scene.posts().is_empty());
        scene.decide("approve", &first);
        wait_until("it asks again", || {
            scene.runs()[0]["waits_for"].as_str().is_some_and(|id| first["waits_for"] != id)
        });
        scene.postroom.run(&["reject", text(&scene.runs()[0]["waits_for"]), "Once is enough"]).exits(0);
        scene.wait_for_run(0, "completed");
        assert_eq!((scene.posts().len(), scene.model.requests().len()), (1, 3));
        assert_has(&scene.results()[1], "was rejected, so nothing was done. The approver says: Once is enough");
    }
}

#[test]
fn with_no_daemon_ask_tells_the_approvers_and_leaves_the_run_to_be_resumed() {
    let scene = guarded();
    let question = call("request_admin_input", json!({ "question": "Which wording?" }));
    scene.model.queue([question, post("Blue"), Answer::text("Done.")]);
    let run = scene.postroom.json(&["ask", "Tell them"]).exits(1).says("Which wording?").says("runs resume").object();
    assert_eq!((text(&run["state"]), scene.oncall.notifications("approval").len()), ("waiting", 1));
    scene.postroom.run(&["approve", text(&run["waits_for"]), "Blue"]).exits(0);

    let run = scene.postroom.json(&["runs", "resume", text(&run["id"])]).exits(1).object();
    assert_eq!(returned(&scene.results()[0])["answer"], "Blue");
    scene.decide("approve", &run);
    scene.postroom.once();
    assert_eq!((text(&scene.runs()[0]["final_answer"]), scene.posts().len()), ("Done.", 1));
}

#[test]
fn silence_is_a_no_and_wakes_no_other_run() {
    let scene = Scene::new();
    let question = call("request_admin_approval", json!({ "question": "Refund?", "timeout_seconds": 1 }));
    scene.model.queue([question, Answer::text("Nobody answered.")]);
    scene.postroom.run(&["ask", "--wait", "Ask them"]).exits(0);
    assert_eq!(returned(&scene.results()[0]), json!({ "approved": false, "state": "expired", "answer": null }));
    scene.postroom.once();
    assert_eq!((scene.runs().len(), scene.postroom.log().len()), (1, 0));
}

#[test]
fn a_run_cannot_answer_a_request_and_cancelling_it_withdraws_its_own() {
    let scene = guarded();
    let daemon = scene.postroom.start();
    let api = Api::operator(&scene.postroom, &daemon);
    scene.model.queue([post("Hello")]);
    api.post("/agent/runs", json!({ "text": "Tell them", "session_id": "s" })).is(202);
    let waiting = scene.wait_for_run(0, "waiting");

    // The run that waits does not hold up its conversation.
    let respond = call("respond_to_request", json!({ "id": waiting["waits_for"], "approve": true }));
    scene.model.queue([respond, Answer::text("I cannot.")]);
    scene.postroom.run(&["ask", "--session", "s", "Approve it"]).exits(0);
    assert_has(&scene.results()[0], "only an MCP client that is an approver");

    assert_eq!(api.call("DELETE", &at("/agent/runs/{id}", &waiting["id"]), "").is(200)["state"], "cancelled");
    scene.postroom.run(&["approve", text(&waiting["waits_for"])]).exits(1).says("already cancelled");
    assert!(scene.posts().is_empty());
}

#[test]
fn shadow_mode_performs_no_effect() {
    let mut scene = Scene::new();
    scene.postroom.set("mode", "shadow");
    scene.model.queue([post("Hello"), Answer::text("Not sent.")]);
    scene.ask("Tell them", 0);
    assert_has(&scene.results()[0], "shadow mode");
    scene.postroom.set("mode", "act").once();
    assert!(scene.posts().is_empty());
}
