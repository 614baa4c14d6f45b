//! `POST /event`.

use std::net::TcpListener;
use std::thread;

use serde_json::json;

use crate::support::api::{Api, COMPLAINT, at};
use crate::support::postroom::{Daemon, Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::{postgres, wait_until};

pub fn serving(channel: Entry) -> (Postroom, Daemon, Api) {
    let mut postroom = Postroom::unconfigured();
    let daemon = postroom.add("notify", channel).start();
    let api = Api::operator(&postroom, &daemon);
    (postroom, daemon, api)
}

#[test]
fn an_event_is_answered_with_its_outcome() {
    let channel = Receiver::start();
    let (postroom, _daemon, api) = serving(channel.channel());
    let metadata = json!({ "from": "kim@example.org", "subject": "Broken" });
    let event = json!({ "event_type": "web_message", "content": COMPLAINT, "metadata": metadata, "timestamp": 1 });
    let answer = api.post("/event", event).is(200);

    let result = &answer["result"];
    assert_eq!(json!([answer["success"], result["state"], result["label"]]), json!([true, "done", "complaint"]));
    assert_eq!(result["order_ids"], json!(["48213"]));
    assert!(result["reasons"][0].is_string());
    assert_eq!([&result["actions"][0]["kind"], &result["actions"][0]["state"]], ["escalate", "done"]);
    assert_eq!(channel.notifications("complaint")[0]["from"], "kim@example.org");
    assert_eq!(&api.get(&at("/api/messages/{id}", &answer["event_id"])).is(200), result);
    assert_eq!(postroom.logged("Broken").source, "api");
}

#[test]
fn all_nine_event_types_are_taken() {
    let channel = Receiver::start();
    let (_postroom, _daemon, api) = serving(channel.channel());
    let types = "web_message im_message email_reply github_pr_update timer_trigger file_change user_timeout \
        process_timeout system_alert";
    for kind in types.split(' ') {
        let result = api.post("/event", json!({ "event_type": kind, "content": "Hello" })).is(200)["result"].take();
        assert_eq!([&result["event_type"], &result["state"]], [kind, "done"]);
    }
}

#[test]
fn a_repeat_is_one_message_even_across_a_kill() {
    let channel = Receiver::start();
    let (postroom, daemon, api) = serving(channel.channel());
    let event = json!({ "event_type": "web_message", "content": "Hello", "event_id": "form-17" });
    let first = api.post("/event?wait=false", event.clone()).is(202)["event_id"].take();
    daemon.kill();

    let daemon = postroom.start();
    let api = Api::operator(&postroom, &daemon);
    assert_eq!(postroom.log().len(), 1);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(api.post("/event", event.clone()).is(200)["event_id"], first));
        }
    });
    assert_eq!(api.header("Idempotency-Key", "form-17").event("/event", "Hello").is(200)["event_id"], first);
    assert_eq!(postroom.log().len(), 1);

    for _ in 0..2 {
        api.event("/event", "Hello").is(200);
    }
    assert_eq!(postroom.log().len(), 3, "events with no id are never repeats");
}

#[test]
fn a_wait_that_runs_out_or_meets_a_stop_gets_202() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/notify", silent.local_addr().unwrap());
    let (postroom, daemon, api) = serving(Entry::new("webhook").with("url", url));
    let answer = api.event("/event?timeout=1", COMPLAINT).is(202);
    let outcome = at("/api/messages/{id}", &answer["event_id"]);
    wait_until("it is triaged", || api.get(&outcome).is(200)["actions"][0]["state"] == "ready");

    let waiting = thread::spawn(move || api.event("/event?timeout=60", &COMPLAINT.replace("48213", "51877")).is(202));
    wait_until("the second is stored", || postroom.log().len() == 2);
    daemon.stop();
    assert_eq!(waiting.join().unwrap()["success"], true);
}

#[test]
fn a_malformed_event_gets_400_with_the_fields_name() {
    let channel = Receiver::start();
    let (postroom, _daemon, api) = serving(channel.channel());
    for (body, field) in [
        (json!({ "content": "x" }), "event_type"),
        (json!({ "event_type": "fax", "content": "x" }), "event_type"),
        (json!({ "event_type": "web_message" }), "content"),
        (json!({ "event_type": "web_message", "content": 7 }), "content"),
        (json!({ "event_type": "web_message", "content": "x", "metadata": [] }), "metadata"),
        (json!({ "event_type": "web_message", "content": "x", "event_id": "" }), "event_id"),
        (json!({ "event_type": "web_message", "content": "x", "event_id": "x".repeat(201) }), "event_id"),
    ] {
        assert_eq!(api.post("/event", body).is(400)["field"], field);
    }
    let deep = format!(r#"{{"event_type":"web_message","content":"x","metadata":{{"a":{}"#, "[".repeat(100_000));
    for body in
        ["{", "words", r#"["web_message","x",null,null]"#, r#"{"event_type":"web_message","content":""}}"#, &deep]
    {
        assert!(api.call("POST", "/event", body).is(400)["error"].is_string());
    }
    assert_eq!(api.event("/event?wait=perhaps", "x").is(400)["field"], "wait");
    assert_eq!(
        api.header("Idempotency-Key", &"k".repeat(201)).event("/event", "x").is(400)["field"],
        "Idempotency-Key"
    );
    assert!(postroom.log().is_empty());
}

#[test]
fn a_body_over_the_limit_gets_413_announced_or_not() {
    let channel = Receiver::start();
    let (postroom, _daemon, api) = serving(channel.channel());
    api.header("Content-Length", "1048577").unframed("POST", "/event", "").is(413);
    let chunk = format!("100001\r\n{}", " ".repeat(0x10_0001));
    api.header("Transfer-Encoding", "chunked").unframed("POST", "/event", &chunk).is(413);
    assert!(postroom.log().is_empty());
    api.event("/event", &"word ".repeat(200_000)).is(200);
}

#[test]
fn a_store_that_cannot_commit_gives_503_and_keeps_its_reason_to_the_log() {
    let (database, mut postroom) = (postgres::create_database(), Postroom::unconfigured());
    let daemon = postroom.set("database", &database).start();
    let api = Api::operator(&postroom, &daemon);
    postgres::query(&database, "ALTER TABLE bodies ADD CONSTRAINT out_of_order CHECK (false)");
    let refused = api.event("/event", "Hello");
    assert!(refused.head.contains("retry-after") && !refused.text.contains("out_of_order"), "{refused:?}");
    refused.is(503);
    assert!(postroom.log().is_empty());

    postgres::query(&database, "ALTER TABLE bodies DROP CONSTRAINT out_of_order");
    api.event("/event", "Hello \0 again").is(200);
    daemon.stop().says("out_of_order");
}
