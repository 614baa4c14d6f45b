//! MCP against the official SDKs, the reference filesystem server, and Playwright's server with Chromium.

use std::fs;
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::llm::{Answer, Model};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::process::{Port, run};
use crate::support::receiver::Receiver;
use crate::support::{read_text, wait_until};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp");

fn python() -> String {
    std::env::var("POSTROOM_TEST_MCP_PYTHON").expect("tests/run --full installs the SDK")
}

fn modules() -> String {
    std::env::var("POSTROOM_TEST_NODE_MODULES").expect("tests/run --full installs the packages")
}

/// Postroom's `PATH` in a test may not have it.
fn node() -> String {
    run(Command::new("node").args(["-p", "process.execPath"]))
}

struct Listening(Child);

impl Listening {
    fn start([program, script]: &[String; 2], transport: &str, port: &Port) -> Self {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).args([program, script]).arg(transport).arg(port.number.to_string());
        let child = command.env("NODE_PATH", modules()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let server = Self(child.unwrap());
        wait_until("the server listens", || TcpStream::connect(("127.0.0.1", port.number)).is_ok());
        server
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn assert_divides(postroom: &Postroom) {
    let tools = postroom.json(&["tools", "list"]).exits(0).says("sdk_divide").lines();
    assert_eq!(tools.last().unwrap()["parameters"]["required"], json!(["a", "b"]));
    assert_eq!(postroom.tool("sdk_divide", json!({ "a": 42, "b": 6 })), "商 7");
    postroom.tool_fails("sdk_divide", json!({ "a": 1, "b": 0 }), "Nothing divides by zero.");
}

fn on_all_three_transports(server: [String; 2]) {
    let (mut postroom, model) = (Postroom::unconfigured(), Model::start("kimi"));
    let stdio =
        json!({ "name": "sdk", "command": server[0], "args": [server[1], "stdio"], "env": { "NODE_PATH": modules() } });
    assert_divides(postroom.set("llm", model.table()).set("mcp", [stdio]));

    for transport in ["http", "sse"] {
        let port = Port::reserve();
        let listening = Listening::start(&server, transport, &port);
        // Nothing tells Postroom which transport it is.
        let url = format!("http://127.0.0.1:{}/mcp", port.number);
        assert_divides(postroom.set("mcp", json!([{ "name": "sdk", "url": url, "token": "sdk-secret" }])));

        let daemon = postroom.start();
        assert_eq!(Api::operator(&postroom, &daemon).post("/mcp/reload", json!({})).is(200)["tools_count"], 1);
        drop(listening);
        let _restarted = Listening::start(&server, transport, &port);
        model.queue([Answer::call("sdk_divide", json!({ "a": 8, "b": 2 })), Answer::text("Four.")]);
        postroom.run(&["ask", "Divide."]).exits(0);
        let result = model.requests().pop().unwrap().tool_results().remove(0);
        assert!(result.contains("商 4"), "{transport}: {result}");
        daemon.stop();
    }
}

#[test]
fn a_server_on_the_python_sdk_works_on_all_three_transports_and_after_its_restart() {
    on_all_three_transports([python(), format!("{SCRIPTS}/sdk_server.py")]);
}

#[test]
fn a_server_on_the_typescript_sdk_works_on_all_three_transports_and_after_its_restart() {
    on_all_three_transports([node(), format!("{SCRIPTS}/sdk_server.cjs")]);
}

#[test]
fn the_reference_filesystem_server_writes_and_reads() {
    let mut postroom = Postroom::unconfigured();
    let note = postroom.write("documents/note.txt", "old");
    let script = format!("{}/@modelcontextprotocol/server-filesystem/dist/index.js", modules());
    postroom.set("mcp", json!([{ "name": "files", "command": node(), "args": [script, "documents"] }]));
    postroom.tool("files_write_file", json!({ "path": note, "content": "新的" }));
    assert_eq!(read_text(&note), "新的");
    assert_eq!(postroom.tool("files_read_text_file", json!({ "path": note })), "新的");
    postroom.tool_fails("files_read_text_file", json!({ "path": postroom.path("documents/none") }), "ENOENT");
}

#[test]
fn through_playwright_the_agent_opens_a_page_in_chromium_and_takes_a_screenshot() {
    let (mut postroom, model, site) = (Postroom::unconfigured(), Model::start("kimi"), Receiver::start());
    site.answer(200, "Order 48213 has shipped.");
    // The browser may reach only the page.
    let flags = "--headless --isolated --no-sandbox --executable-path /usr/bin/chromium --viewport-size 640x480 \
        --timeout-action 50000 --proxy-bypass 127.0.0.1 --proxy-server";
    let mut args = vec![format!("{}/@playwright/mcp/cli.js", modules())];
    args.extend(flags.split(' ').map(String::from).chain([site.url("")]));
    postroom.set("mcp", json!([{ "name": "web", "command": node(), "args": args, "writes": "trust" }]));
    model.queue([
        Answer::call("web_browser_navigate", json!({ "url": site.url("/order") })),
        Answer::call("web_browser_snapshot", json!({})),
        Answer::call("web_browser_take_screenshot", json!({})),
        Answer::text("It has shipped."),
    ]);
    let daemon = postroom.set("llm", model.table()).start();
    Api::operator(&postroom, &daemon).post("/mcp/reload", json!({})).is(200);
    postroom.run(&["ask", "Has the order shipped?"]).exits(0);

    let results = model.requests().pop().unwrap().tool_results();
    assert!(results[1].contains("Order 48213 has shipped."), "{results:?}");
    let saved = results[2].split_once("saved in the workspace as ").unwrap_or_else(|| panic!("{results:?}")).1;
    let png = fs::read(postroom.path("data/workspace").join(saved.split_once(']').unwrap().0)).unwrap();
    assert_eq!((&png[1..4], &png[16..24]), (&b"PNG"[..], &[640_u32.to_be_bytes(), 480_u32.to_be_bytes()].concat()[..]));
    daemon.stop();
}

#[test]
fn the_python_sdks_client_lists_and_calls_postrooms_tools_in_both_eras() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::new("stranger@example.net", "Note", "The parcel is in the shed.")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom
        .set("http", json!({ "listen": "127.0.0.1:0", "tokens": [{ "token": "mcp-secret", "scope": "mcp" }] }))
        .once();
    let daemon = postroom.start();
    let (url, config) =
        (format!("http://{}/mcp", daemon.address), postroom.path("postroom.toml").display().to_string());
    let calls = json!([["read_message", { "id": 1 }], ["archive_message", { "id": 1 }]]).to_string();
    for server in
        [vec![url.as_str(), "mcp-secret"], vec![postroom.program.to_str().unwrap(), "mcp", "--config", &config]]
    {
        for (mode, version) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
            let mut client = Command::new(python());
            client.arg(format!("{SCRIPTS}/sdk_client.py")).arg(mode).arg(&calls).args(&server);
            let said: Value = serde_json::from_str(&run(client.current_dir(postroom.path("")))).unwrap();
            let (read, archived) = (&said["results"][0], &said["results"][1]);
            assert_eq!(
                json!([said["version"], read["error"], archived["error"]]),
                json!([version, false, true]),
                "{said}"
            );
            assert!(said["tools"].as_array().unwrap().contains(&json!("request_admin_approval")));
            assert!(read["text"].as_str().unwrap().contains("in the shed"));
            assert!(archived["text"].as_str().unwrap().contains("waits for the approval"));
        }
    }
}
