//! OpenAI's Responses API, for a client that stores nothing there.

use serde_json::{Map, Value, json};

use super::rules::{Checked, is_strict, only, require};
use super::{items, text};

const SEALED: &str = "c2VhbGVk";

pub fn check(body: &Value) -> Checked {
    only(body, &["model", "input", "max_output_tokens", "store", "include", "tools", "text", "reasoning"])?;
    require(body["store"] == false, "the provider would keep the mail's text")?;
    require(body["reasoning"]["effort"] != "none", "Unsupported value: 'none' is not supported with this model.")?;
    let format = &body["text"]["format"];
    require(format["strict"] != true || is_strict(&format["schema"]), "Invalid schema for response_format")?;
    for tool in items(&body["tools"]) {
        only(tool, &["type", "name", "description", "parameters", "strict"])?;
        require(tool["strict"] == false, "a strict tool makes every argument a required one")?;
    }
    let (mut open, mut reasoned) = (Vec::new(), false);
    for item in items(&body["input"]) {
        match text(&item["type"]) {
            "reasoning" => {
                require(item["encrypted_content"] == SEALED, "Items are not persisted when `store` is set to false.")?;
                reasoned = true;
            }
            "function_call" => {
                let arguments = serde_json::from_str::<Map<_, _>>(text(&item["arguments"]));
                require(arguments.is_ok(), "arguments must be in JSON format")?;
                require(reasoned || item["id"].is_null(), "Item was provided without its required 'reasoning' item")?;
                open.push(&item["call_id"]);
            }
            "function_call_output" => {
                let answered = open.iter().position(|id| **id == item["call_id"]);
                open.remove(answered.ok_or((400, "No tool call found for function call output".to_owned()))?);
                reasoned = false;
            }
            _ => require(item["role"].is_string() && open.is_empty(), "No tool output found for function call")?,
        }
    }
    require(open.is_empty(), "No tool output found for function call")
}

pub fn response(body: &Value, said: Option<&str>, calls: &[(String, String)], cut_off: bool, turn: usize) -> Value {
    let sealed = items(&body["include"]).contains(&json!("reasoning.encrypted_content")).then_some(SEALED);
    let mut output =
        vec![json!({ "type": "reasoning", "id": format!("rs_{turn}"), "summary": [], "encrypted_content": sealed })];
    output.extend(said.map(|text| {
        let content = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
        json!({ "type": "message", "id": format!("msg_{turn}"), "role": "assistant", "content": content })
    }));
    output.extend(calls.iter().enumerate().map(|(n, (name, arguments))| {
        let (id, call_id) = (format!("fc_{turn}_{n}"), format!("call_{turn}_{n}"));
        json!({ "type": "function_call", "id": id, "call_id": call_id, "name": name, "arguments": arguments })
    }));
    json!({
        "object": "response", "error": null, "output": output,
        "status": if cut_off { "incomplete" } else { "completed" },
        "incomplete_details": cut_off.then(|| json!({ "reason": "max_output_tokens" })),
        "usage": { "input_tokens": 100, "output_tokens": 20 },
    })
}
