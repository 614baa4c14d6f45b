//! `/api/` and `/process/`.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::api::serving;
use crate::support::api::{Api, COMPLAINT, at};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::wait_until;

/// One field of each item, page by page.
fn pages(api: &Api, list: &str, field: &str) -> Value {
    let (mut pages, mut after) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("{list}{after}")).is(200);
        pages.push(page["items"].as_array().unwrap().iter().map(|item| item[field].clone()).collect::<Value>());
        if page["next"].is_null() {
            return pages.into();
        }
        after = format!("&after={}", page["next"].to_string().trim_matches('"'));
    }
}

#[test]
fn messages_come_in_pages() {
    let channel = Receiver::start();
    let (postroom, _daemon, api) = serving(channel.channel());
    for content in ["a", "b", "c", "d"] {
        api.event("/event", content).is(200);
    }
    assert_eq!(pages(&api, "/api/messages?limit=2", "subject"), json!([["a", "b"], ["c", "d"]]));
    assert_eq!(pages(&api, "/api/messages?limit=3", "subject"), json!([["a", "b", "c"], ["d"]]));
    assert_eq!(api.get("/api/messages?limit=501").is(400)["field"], "limit");
    assert_eq!(api.get("/api/status").is(200)["messages"], postroom.status()["messages"]);
}

#[test]
fn undo_brings_an_archived_mail_back() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::promotion("Sale")]);
    let postroom = Postroom::watching(maildir.source());
    let daemon = postroom.start();
    let api = Api::operator(&postroom, &daemon);
    postroom.wait_for("Sale", &["archive done"]);
    let id = json!(postroom.logged("Sale").id);

    api.call("POST", &at("/api/messages/{id}/retry", &id), "").is(409);
    api.post(&at("/api/messages/{id}/reply", &id), json!({ "text": "Thanks" })).is(409);
    let restore = api.call("POST", &at("/api/messages/{id}/undo", &id), "").is(200)["actions"][0].take();
    assert_eq!([&restore["kind"], &restore["state"]], ["restore", "done"]);
    assert_eq!(maildir.subjects(""), ["Sale"]);
    api.call("POST", &at("/api/actions/{id}/undo", &restore["id"]), "").is(409);
    api.call("POST", &format!("/api/messages/msg_{}/undo", "0".repeat(24)), "").is(404);
}

#[test]
fn an_escalation_that_failed_is_no_success_and_can_be_retried() {
    let channel = Receiver::start();
    channel.answer(400, "");
    let (_postroom, _daemon, api) = serving(channel.channel());
    let answer = api.event("/event", COMPLAINT).is(200);
    assert_eq!(answer["success"], false);
    let action = &answer["result"]["actions"][0]["id"];
    assert_eq!(api.call("POST", &at("/api/actions/{id}/retry", action), "").is(200)["actions"][0]["state"], "failed");
    channel.answer(200, "");
    let retry = at("/api/messages/{id}/retry", &answer["event_id"]);
    assert_eq!(api.call("POST", &retry, "").is(200)["actions"][0]["state"], "done");
}

#[test]
fn a_case_is_acknowledged_and_resolved() {
    let channel = Receiver::start();
    let (_postroom, _daemon, api) = serving(channel.channel());
    api.event("/event", COMPLAINT).is(200);
    let id = channel.notifications("complaint")[0]["case"].take();
    assert_eq!(pages(&api, "/api/cases?state=open", "id"), json!([[id]]));
    for (step, changed, state) in
        [("ack", true, "acknowledged"), ("ack", false, "acknowledged"), ("resolve", true, "resolved")]
    {
        let case = api.call("POST", &format!("{}/{step}", at("/api/cases/{id}", &id)), "").is(200);
        assert_eq!(json!([case["changed"], case["state"]]), json!([changed, state]));
    }
    assert_eq!(pages(&api, "/api/cases?state=open", "id"), json!([[]]));
}

#[test]
fn a_question_is_answered_once() {
    let channel = Receiver::start();
    let (_postroom, _daemon, api) = serving(channel.channel());
    let [first, second] = ["Which day?", "Refund it?"]
        .map(|question| api.post("/api/approvals", json!({ "question": question })).is(201)["id"].take());
    wait_until("both are announced", || channel.notifications("approval").len() == 2);
    api.post(&at("/api/approvals/{id}/approve", &first), json!({ "answer": "Friday" })).is(200);
    api.call("POST", &at("/api/approvals/{id}/reject", &first), "").is(409);
    let approval = api.get(&at("/api/approvals/{id}", &first)).is(200);
    assert_eq!([&approval["state"], &approval["answer"]], ["approved", "Friday"]);
    assert_eq!(pages(&api, "/api/approvals?pending=true", "id"), json!([[second]]));
    assert_eq!(api.call("POST", &at("/api/approvals/{id}/reject", &second), "").is(200)["state"], "rejected");
}

#[test]
fn a_timer_is_added_fires_and_is_cancelled() {
    let channel = Receiver::start();
    let (postroom, _daemon, api) = serving(channel.channel());
    let hourly = json!({ "name": "backups", "text": "Check the backups", "every": "1h" });
    let id = api.post("/api/timers", hourly.clone()).is(201)["id"].take();
    assert_eq!(api.post("/api/timers", hourly).is(400)["field"], "name");
    assert_eq!(api.post("/api/timers", json!({ "text": "x", "cron": "often" })).is(400)["field"], "cron");
    assert_eq!(pages(&api, "/api/timers?limit=1", "name"), json!([["backups"]]));
    assert_eq!(api.call("DELETE", &at("/api/timers/{id}", &id), "").is(200)["state"], "cancelled");
    api.call("DELETE", &at("/api/timers/{id}", &id), "").is(404);

    api.post("/api/timers", json!({ "text": "Tea", "after": "10ms" })).is(201);
    wait_until("it has fired", || postroom.subjects() == ["Tea"]);
}

#[test]
fn only_a_process_that_is_overdue_raises_a_timeout() {
    let channel = Receiver::start();
    let (postroom, _daemon, api) = serving(channel.channel());
    api.post("/process/register", json!({ "process_id": "1", "process_name": "Import" })).is(200);
    api.post("/process/register", json!({ "process_id": "2", "process_name": "Export", "timeout_seconds": 1 })).is(200);
    wait_until("one is overdue", || postroom.subjects().iter().any(|subject| subject.contains("Export")));
    assert_eq!(pages(&api, "/api/messages?", "event_type"), json!([["process_timeout"]]));
    for (id, registered) in [("1", true), ("1", false), ("2", false)] {
        assert_eq!(api.post("/process/unregister", json!({ "process_id": id })).is(200)["success"], registered);
    }
}

#[test]
fn bundles_are_listed_read_and_verified_and_no_id_leaves_their_folder() {
    let mut postroom = Postroom::unconfigured();
    postroom.set("mode", "act");
    let bundles = [postroom.once(), postroom.once()];
    let [first, second] = bundles.each_ref().map(|bundle| bundle.manifest()["id"].clone());
    let outside = postroom.json(&["bundle", "export", "--out", "data/outside"]).ends(0, "completed");
    symlink(outside.path(), postroom.path("data/bundles/link")).unwrap();
    let daemon = postroom.start();
    let api = Api::operator(&postroom, &daemon);

    assert_eq!(pages(&api, "/api/bundles?limit=1", "id"), json!([[first], [second]]));
    assert_eq!(api.get(&at("/api/bundles/{id}", &second)).is(200)["status"], "completed");
    let verify = || api.get(&at("/api/bundles/{id}/verify", &second)).is(200);
    assert_eq!(json!([verify()["valid"], verify()["signer"]]), json!([true, "trusted"]));
    std::fs::write(bundles[1].0.join("ledger.jsonl"), "torn").unwrap();
    assert_eq!(verify()["valid"], false);
    api.get(&at("/api/bundles/{id}", &second)).is(409);

    let relative = at("..%2Foutside%2F{id}", &outside.manifest()["id"]);
    for id in [&relative, &outside.path().replace('/', "%2F"), "link", "..", "%00", "%FF"] {
        api.get(&format!("/api/bundles/{id}")).is(404);
    }
}
