//! The agent, against a scripted model.

mod approvals;
mod conversations;
mod delegation;
mod library;
mod limits;
mod outside_text;
mod outside_tools;
mod own_tools;
mod providers;
mod routed;
mod sending;
mod the_loop;
mod waking;

use serde_json::{Value, json};

use crate::support::llm::{Answer, Asked, Model};
use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::wait_until;

/// An installation with a model, a webhook channel named `oncall`, and a Discord channel for the agent to write to.
struct Scene {
    postroom: Postroom,
    model: Model,
    oncall: Receiver,
    discord: Receiver,
}

impl Scene {
    fn new() -> Self {
        Self::on("kimi")
    }

    fn on(provider: &str) -> Self {
        let (model, oncall, discord) = (Model::start(provider), Receiver::start(), Receiver::start());
        let (mut postroom, mut llm) = (Postroom::unconfigured(), model.table());
        llm["triage"] = false.into();
        postroom.set("llm", llm).add("notify", oncall.channel()).set("approvals", json!({ "notify": "oncall" }));
        postroom.set("route", json!([{ "notify": "oncall" }]));
        postroom
            .add("notify", Entry::new("discord").with("name", "team").with("url", discord.url("/api/webhooks/1/x")));
        discord.answer(200, r#"{"id":"1"}"#);
        Self { postroom, model, oncall, discord }
    }

    fn with(mut self, agent: Value) -> Self {
        self.postroom.set("agent", agent);
        self
    }

    #[track_caller]
    fn ask(&self, text: &str, exit: i32) -> Value {
        self.postroom.json(&["ask", text]).exits(exit).object()
    }

    fn runs(&self) -> Vec<Value> {
        self.postroom.json(&["runs"]).exits(0).lines()
    }

    /// Waits until the run with this number, from 0, is in this state.
    #[track_caller]
    fn wait_for_run(&self, number: usize, state: &str) -> Value {
        wait_until(&format!("run {number} is {state}"), || {
            self.runs().get(number).is_some_and(|run| run["state"] == state)
        });
        self.runs().remove(number)
    }

    #[track_caller]
    fn decide(&self, verb: &str, run: &Value) {
        self.postroom.run(&[verb, text(&run["waits_for"])]).exits(0);
    }

    fn last_request(&self) -> Asked {
        self.model.requests().pop().unwrap()
    }

    /// The results that the model was last shown.
    fn results(&self) -> Vec<String> {
        self.last_request().tool_results()
    }

    fn posts(&self) -> Vec<String> {
        self.discord.requests().iter().map(|request| request.json().to_string()).collect()
    }
}

fn call(tool: &str, arguments: Value) -> Answer {
    Answer::call(tool, arguments)
}

fn post(words: &str) -> Answer {
    call("send_discord_message", json!({ "text": words }))
}

fn report(result: &str) -> Answer {
    Answer::text(json!({ "status": "completed", "result": result }))
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}

/// The JSON that a tool returned.
#[track_caller]
fn returned(result: &str) -> Value {
    let inner = result.split_once("<from_tool>").unwrap().1.rsplit_once("</from_tool>").unwrap().0;
    serde_json::from_str(inner).unwrap_or_else(|error| panic!("{error}, in: {result}"))
}
