//! The fuzz target for a provider's answers, in each wire format.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{chat, messages, responses};
use crate::config::llm::Provider;
use crate::fuzz::{Target, json_bytes};

pub const LLM: Target =
    Target { name: "llm", samples, words: "<think>|</think>|{}|[]|null|\\n|call_0|thinking|reasoning|length", check };

fn samples() -> Vec<Vec<u8>> {
    let text = "<think>a {b}\n</think>Here it is: ```json\n{\"hour\": 9}\n``` and {more}";
    let call = json!({ "id": "call_1", "function": { "name": "clock", "arguments": "{}" } });
    let blocks = json!([{ "type": "text", "text": text }, { "type": "tool_use", "name": "clock", "input": {} }]);
    json_bytes(&[
        json!({ "choices": [{ "message": { "content": text, "tool_calls": [call, call] } }] }),
        json!({ "content": blocks, "usage": { "input_tokens": 1, "output_tokens": 2 } }),
        json!({ "output": [{ "type": "message", "content": blocks }, { "type": "function_call", "call_id": "a" }] }),
    ])
}

fn check(raw: &[u8]) -> bool {
    let Ok(provider) = Provider::named("kimi") else { return false };
    let answer: Value = serde_json::from_slice(raw).unwrap_or_default();
    let Some(read) = [chat::read, messages::read, responses::read].iter().find_map(|read| read(&answer, provider))
    else {
        return false;
    };
    let completion = read.tidied(1, raw.len());
    let ids: HashSet<_> = completion.tool_calls.iter().map(|call| call.id.as_str()).collect();
    assert!(ids.len() == completion.tool_calls.len() && !ids.contains(""), "a result could go to the wrong call");
    assert!(completion.json().is_none_or(|json| json.is_object()));
    true
}
