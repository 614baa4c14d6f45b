//! `postroom send`.

use serde_json::json;

use crate::support::api::COMPLAINT;
use crate::support::postroom::Postroom;
use crate::support::process::Port;
use crate::support::receiver::Receiver;

#[test]
fn send_prints_the_daemons_outcome() {
    let (port, mut postroom) = (Port::reserve(), Postroom::unconfigured());
    let _daemon = postroom.set("http", json!({ "listen": format!("127.0.0.1:{}", port.number) })).start();
    let arguments = ["send", "--event-type", "im_message", "--metadata", r#"{"subject":"Broken"}"#, "--event-id", "1"];
    let arguments = [&arguments[..], &[COMPLAINT]].concat();
    let answer = postroom.json(&arguments).exits(0).object();
    assert_eq!([&answer["result"]["event_type"], &answer["result"]["label"]], ["im_message", "complaint"]);
    postroom.run(&arguments).exits(0).says(&postroom.logged("Broken").id).says("escalate");

    let mut elsewhere = Postroom::unconfigured();
    let arguments = ["send", "--port", &port.number.to_string(), "Hello"];
    elsewhere.run(&arguments).exits(3).says("POSTROOM_TOKEN");
    elsewhere.env("POSTROOM_TOKEN", &std::fs::read_to_string(postroom.path("data/token")).unwrap());
    elsewhere.run(&arguments).exits(0).says("done");
    assert_eq!(postroom.subjects(), ["Broken", "Hello"]);
}

#[test]
fn with_no_daemon_send_queues_the_event_and_keeps_the_token_from_whatever_has_the_port() {
    let (other, mut postroom) = (Receiver::start(), Postroom::unconfigured());
    postroom.set("http", json!({ "listen": other.url("").replace("http://", "") }));
    postroom.run(&["send", "--event-id", "1", "Hello"]).exits(0).says("queued");
    postroom.env("POSTROOM_TOKEN", "operator-secret");
    assert_eq!(postroom.json(&["send", "--event-id", "1", "Hello"]).exits(0).object()["result"]["state"], "queued");
    assert!(other.requests().is_empty());

    let closed = Port::reserve();
    postroom.run(&["send", "--port", &closed.number.to_string(), "Again"]).exits(0).says("queued");
    postroom.once();
    assert_eq!(postroom.subjects(), ["Hello", "Again"]);
}

#[test]
fn send_refuses_bad_arguments() {
    let postroom = Postroom::unconfigured();
    postroom.run(&["send", "--event-type", "fax", "Hello"]).exits(2).says("system_alert");
    postroom.run(&["send", "--metadata", "[]", "Hello"]).exits(2).says("--metadata");
    postroom.run(&["send", "--metadata", r#"{"agent": "nobody"}"#, "Hello"]).exits(2).says("`nobody`");
    assert!(!postroom.path("data").exists());
}
