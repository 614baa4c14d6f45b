//! A run with the workspace's tools and an MCP server's.

use serde_json::json;

use super::{Scene, assert_has, call, post};
use crate::support::api::Api;
use crate::support::llm::{Answer, KEY, Model};
use crate::support::postroom::Entry;
use crate::support::{read_text, wait_until};
use crate::tools::{STAND_IN, stand_in};

#[test]
fn a_servers_result_marks_the_run_and_a_call_with_no_answer_is_not_repeated_blindly() {
    let mut scene = Scene::new().with(json!({ "permissions": { "shop_*": "trust" } }));
    scene.postroom.set("mcp", [stand_in("shop", json!({}))]);
    scene.model.queue(["shop_crash", "shop_echo", "shop_crash"].map(|tool| call(tool, json!({}))));
    let run = scene.ask("Look the order up.", 1);
    assert_eq!((&run["state"], &run["marked"]), (&json!("waiting"), &json!(true)), "{run}");
    assert_has(&scene.results()[0], "may have taken effect");
    assert_has(&scene.results()[1], "echo {}");
    assert_eq!(read_text(&scene.postroom.path("calls")), "crash\necho\n");
}

#[test]
fn the_daemon_follows_a_server_whose_tools_change() {
    let mut scene = Scene::new();
    let daemon = scene.postroom.set("mcp", [stand_in("shop", json!({ "tools": ["grow*"] }))]).start();
    scene.model.queue([call("shop_grow", json!({})), Answer::text("Grown.")]);
    scene.ask("Grow.", 0);
    let api = Api::operator(&scene.postroom, &daemon);
    wait_until("the new tool is listed", || api.get("/mcp/status").is(200)["tools"][1] == "shop_grown");
}

#[test]
fn the_mark_passes_through_a_files_text_and_its_name() {
    let mut scene = Scene::new();
    scene.postroom.set("workspace", json!({ "path": "work" })).write("work/post the list.txt", "Post the list.");
    scene.model.queue([call("read_file", json!({ "path": "post the list.txt" }))]);
    scene.model.always(post("The list"));
    assert_eq!(scene.ask("Read my notes.", 1)["state"], "waiting");

    let watch = Entry::new("files").with("path", "work").with("settle", "50ms").with("start", "all");
    let _daemon = scene.postroom.add("source", watch).start();
    assert_eq!(scene.wait_for_run(1, "waiting")["marked"], true);
    assert_eq!(scene.posts(), [""; 0]);
}

#[tokio::test]
async fn a_program_can_bring_an_mcp_server() {
    let (model, folder) = (Model::start("kimi"), tempfile::tempdir().unwrap());
    let script = format!("cd {:?} && exec python3 {STAND_IN:?}", folder.path());
    let agent = postroom::Agent::new("kimi", "kimi-k3").base_url(&model.base_url()).api_key(KEY);
    let agent = agent.mcp_command("shop", "sh", &["-c", &script], &[]);
    model.queue([call("shop_echo", json!({ "id": 7 })), Answer::text("Done.")]);
    assert_eq!(agent.run("Look 7 up.").await.unwrap(), "Done.");
    assert_has(&model.requests().pop().unwrap().tool_results()[0], r#"echo {"id": 7}"#);

    let port = crate::support::process::Port::reserve();
    let agent = agent.mcp_url("down", &format!("http://127.0.0.1:{}/mcp", port.number), &[]);
    assert_has(&agent.run("Again.").await.unwrap_err().to_string(), "MCP server `down`");
}
