//! The workspace's tools, and MCP both ways, with no model.

mod commands;
mod files;
mod mcp_client;
mod mcp_server;
mod plain;

use serde_json::{Value, json};

use crate::support::postroom::Postroom;
use crate::support::wait_until;

pub const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/stand_in.py");

/// An `[[mcp]]` entry for the stand-in, with more keys.
pub fn stand_in(name: &str, more: Value) -> Value {
    let mut entry = json!({ "name": name, "command": "python3", "args": [STAND_IN] });
    entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    entry
}

impl Postroom {
    #[track_caller]
    fn try_tool(&self, name: &str, arguments: Value, exit: i32) -> Value {
        self.json(&["tools", "call", name, &arguments.to_string()]).exits(exit).object()
    }

    /// The result of a call that must succeed.
    #[track_caller]
    pub fn tool(&self, name: &str, arguments: Value) -> String {
        self.try_tool(name, arguments, 0)["result"].as_str().unwrap().into()
    }

    /// A call that must fail with these words.
    #[track_caller]
    pub fn tool_fails(&self, name: &str, arguments: Value, words: &str) -> Value {
        let failure = self.try_tool(name, arguments, 1);
        assert!(failure["error"].as_str().unwrap().contains(words), "{words:?} is not in {failure}");
        failure
    }

    /// The tools whose names begin so.
    #[track_caller]
    pub fn tools(&self, prefix: &str) -> Vec<Value> {
        let mut tools = self.json(&["tools", "list"]).exits(0).lines();
        tools.retain(|tool| tool["name"].as_str().unwrap().starts_with(prefix));
        tools
    }
}

/// `ids` has process ids, with spaces between them.
#[track_caller]
pub fn wait_until_ended(ids: &str) {
    assert!(!ids.trim().is_empty());
    for id in ids.split_whitespace() {
        let stat = format!("/proc/{}/stat", id.parse::<u32>().unwrap());
        let runs = || std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z "));
        wait_until(&format!("process {id} has ended"), || !runs());
    }
}
