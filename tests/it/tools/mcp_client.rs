//! Other servers' tools, against a stand-in.

use serde_json::{Value, json};

use super::{STAND_IN, stand_in, wait_until_ended};
use crate::support::api::Api;
use crate::support::postroom::Postroom;
use crate::support::process::Port;
use crate::support::receiver::Receiver;
use crate::support::{read_text, wait_until};

fn using(servers: Value) -> Postroom {
    let mut postroom = Postroom::unconfigured();
    postroom.set("mcp", servers);
    postroom
}

fn names(tools: &[Value]) -> Vec<&str> {
    tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

#[test]
fn tools_are_named_for_their_server_and_can_be_called_without_a_model() {
    let postroom = using(json!([stand_in("my shop", json!({ "args": [STAND_IN, "--brittle"] }))]));
    let tools = postroom.tools("my_shop_");
    let long = names(&tools)[9];
    assert_eq!((tools.len(), long.len()), (10, 64));
    assert_eq!(postroom.tool(long, json!({})), format!("{} {{}}", "long".repeat(20)));
    assert_eq!(postroom.tool("my_shop_dotted_name", json!({ "id": 7 })), r#"dotted.name {"id": 7}"#);
    assert_eq!(postroom.tool_fails("my_shop_fail", json!({}), "The order does not exist.")["unknown"], false);

    let picture = postroom.tool("my_shop_picture", json!({}));
    let saved = picture.strip_prefix("[image/png, 6 bytes, saved in the workspace as ").unwrap().trim_end_matches(']');
    assert_eq!(read_text(&postroom.path("data/workspace").join(saved)), "pixels");
    postroom.tool_fails("my_shop_flood", json!({ "bytes": 17 << 20 }), "over 16 MiB");
}

#[test]
fn the_operator_and_not_the_server_says_what_is_offered_and_what_only_reads() {
    let keys = json!({ "tools": ["e*", "fail"], "exclude": ["env*"], "read_only": ["fail"], "writes": "approve" });
    let postroom = using(json!([stand_in("shop", keys), stand_in("shop2", json!({ "enabled": false }))]));
    let rights = |tool: &Value| json!([tool["name"], tool["effect"], tool["permission"], tool["marks"]]);
    let listed: Vec<_> = postroom.tools("shop").iter().map(rights).collect();
    assert_eq!(listed, [json!(["shop_echo", true, "approve", true]), json!(["shop_fail", false, "allow", true])]);

    let waiting = postroom.tool_fails("shop_echo", json!({}), "waits for the approval");
    assert!(!postroom.path("calls").exists());
    postroom.run(&["approve", waiting["waits_for"].as_str().unwrap()]).exits(0);
    postroom.tool("shop_echo", json!({}));
    postroom.tool_fails("shop_echo", json!({}), "waits for the approval");
    assert_eq!(read_text(&postroom.path("calls")), "echo\n");
}

#[test]
fn a_server_gets_only_its_own_variables_and_its_secrets_are_not_shown() {
    let env = json!({ "LEVEL": "verbose", "SHOP_TOKEN": "literal-secret", "LOGIN": { "env": "SHOP_LOGIN" } });
    let mut postroom = using(json!([stand_in("shop", json!({ "env": env }))]));
    postroom.env("SHOP_LOGIN", "named-secret").env("IMAP_PASSWORD", "not-for-the-server");
    let seen: Value = serde_json::from_str(&postroom.tool("shop_environment", json!({}))).unwrap();
    assert_eq!([&seen["LEVEL"], &seen["SHOP_TOKEN"], &seen["LOGIN"]], ["verbose", "[redacted]", "[redacted]"]);
    assert!(seen["PATH"].is_string() && seen["IMAP_PASSWORD"].is_null() && seen["SHOP_LOGIN"].is_null());
}

#[test]
fn a_server_that_hangs_or_crashes_is_ended_with_its_children_and_not_called_again() {
    let postroom = using(json!([stand_in("shop", json!({ "timeout": "3s" }))]));
    assert_eq!(postroom.tool_fails("shop_hang", json!({}), "deadline of 3s")["unknown"], true);
    wait_until_ended(&read_text(&postroom.path("pids")));
    assert_eq!(postroom.tool_fails("shop_crash", json!({}), "it last said: Out of ink.")["unknown"], true);
    assert_eq!(read_text(&postroom.path("calls")), "hang\ncrash\n");
}

#[test]
fn the_daemon_loads_in_the_background_and_a_dead_server_stops_nothing_else() {
    let port = Port::reserve();
    let postroom = using(json!([
        { "name": "silent", "command": "sh", "args": ["-c", "echo $$ > new; mv new pids; exec sleep 600"], "start_timeout": "1h" },
        { "name": "missing", "command": "no-such-program" },
        { "name": "broken", "command": "sh", "args": ["-c", "echo No licence. >&2"] },
        { "name": "down", "url": format!("http://127.0.0.1:{}/mcp?key=in-the-url", port.number) },
        stand_in("shop", json!({ "tools": ["echo"] })),
    ]));
    let daemon = postroom.start();
    let api = Api::operator(&postroom, &daemon);
    let status = || api.get("/mcp/status").is(200);
    wait_until("all but one have loaded or failed", || {
        status()["tools_count"] == 1 && status()["errors"].as_object().unwrap().len() == 3
    });
    let status = status();
    assert_eq!((&status["loaded"], &status["tools"]), (&json!(false), &json!(["shop_echo"])));
    assert_eq!(status["tools_by_server"]["shop"], json!(["shop_echo"]));
    for (server, words) in [("missing", "cannot start"), ("broken", "No licence."), ("down", "refused")] {
        assert!(status["errors"][server].as_str().unwrap().contains(words), "{status}");
    }
    api.event("/event", "Hello").is(200);
    assert!(!format!("{status}{}", daemon.stop().text()).contains("in-the-url"));
    wait_until_ended(&read_text(&postroom.path("pids")));
}

#[test]
fn a_server_that_never_answers_is_given_up() {
    let postroom = using(json!([{ "name": "silent", "command": "sleep", "args": ["600"], "start_timeout": "200ms" }]));
    postroom.run(&["tools", "list"]).exits(0).says("calculator").says("`silent`: it did not answer within 200ms");
}

#[test]
fn the_shared_json_file_is_read_again_at_a_reload() {
    let mut postroom = Postroom::unconfigured();
    postroom.set("mode", "act").env("MCP_CONFIG_PATH", "tools/mcp.json").env("SCRIPT", STAND_IN);
    let entry = json!({ "command": "python3", "args": ["${SCRIPT}"], "working_dir": "shop", "autoApprove": [] });
    let off = json!({ "command": "no-such-program", "enabled": false });
    postroom.write("tools/shop/empty", "");
    postroom.write("tools/mcp.json", json!({ "servers": { "shop": entry, "off": off } }).to_string());
    postroom.tool("shop_echo", json!({}));
    assert!(postroom.path("tools/shop/calls").exists());

    let daemon = postroom.start();
    let api = Api::operator(&postroom, &daemon);
    let reload = || api.post("/mcp/reload", json!({})).is(200);
    let status = reload();
    assert_eq!(json!([status["loaded"], status["tools_count"], status["errors"]]), json!([true, 10, {}]));
    let unset = json!({ "command": "python3", "env": { "KEY": "${UNSET}" } });
    postroom.write("tools/mcp.json", json!({ "mcpServers": { "till": entry, "unset": unset } }).to_string());
    let status = reload();
    assert_eq!((&status["tools_count"], &status["tools"][0]), (&json!(10), &json!("till_echo")));
    assert!(status["errors"]["unset"].as_str().unwrap().contains("UNSET is not set"));
    postroom.write("tools/mcp.json", "{");
    assert!(reload()["errors"]["MCP_CONFIG_PATH"].as_str().unwrap().contains("line 1"));
}

#[test]
fn a_flag_or_a_variable_turns_every_server_off() {
    let mut postroom = using(json!([{ "command": "touch", "args": ["started"] }]));
    postroom.run(&["tools", "list", "--no-mcp"]).exits(0);
    let daemon = postroom.env("ENABLE_MCP_TOOLS", "false").start();
    let status = Api::operator(&postroom, &daemon).post("/mcp/reload", json!({})).is(200);
    assert_eq!(json!([status["enabled"], status["tools_count"]]), json!([false, 0]));
    assert!(!postroom.path("started").exists());
    postroom.env("ENABLE_MCP_TOOLS", "true").run(&["tools", "list"]).exits(0);
    assert!(postroom.path("started").exists());
}

#[test]
fn both_http_transports_are_tried_with_the_headers_and_the_credential_stays_with_its_host() {
    let (server, other) = (Receiver::start(), Receiver::start());
    let stream = format!("event: endpoint\ndata: {}\n\n", other.url("/messages"));
    server
        .answer_with(move |request| if request.method == "GET" { (200, stream.clone()) } else { (405, String::new()) });
    let entry = json!({ "url": server.url("/sse"), "token": "shop-secret", "headers": { "X-Team": "desk" } });
    let postroom = using(json!([entry]));
    postroom.run(&["tools", "list"]).exits(0).says("an endpoint on another host");
    let requests = server.requests();
    assert_eq!([requests[0].method.as_str(), requests[1].method.as_str()], ["GET", "POST"]);
    assert!(
        requests.iter().all(|it| [it.header("authorization"), it.header("x-team")] == ["Bearer shop-secret", "desk"])
    );
    assert!(other.requests().is_empty());
}

#[test]
fn a_server_that_is_described_wrongly_is_a_configuration_error() {
    for (entry, words) in [
        (json!({ "name": "shop" }), "either `command` or `url`"),
        (json!({ "command": "true", "token": "secret" }), "need a `url`"),
        (json!({ "url": "http://tools.invalid/mcp", "enabled": false }), "not encrypted"),
        (json!({ "comand": "true" }), "the nearest valid key is `command`"),
    ] {
        using(json!([entry])).run(&["tools", "list"]).exits(2).says(words);
    }
    Postroom::unconfigured().run(&["tools", "list", "--mcp", "shop"]).exits(2).says("--mcp: the URL is not valid");
}

#[test]
fn the_example_configuration_is_valid() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/mcp.toml");
    let postroom = Postroom::unconfigured();
    postroom.write("postroom.toml", read_text(example.as_ref()));
    postroom.run(&["tools", "list", "--no-mcp"]).exits(0);
}
