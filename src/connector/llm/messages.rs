//! Anthropic's Messages API.

use serde_json::{Map, Value, json};

use super::response::{count_at, replay, text_at};
use super::{Completion, Request, Stop, ToolSpec, Turn};
use crate::config::llm::{LlmConfig, Provider};
use crate::domain::llm::{Echo, ToolCall, Usage};

pub const VERSION: &str = "2023-06-01";

pub fn body(request: &Request, config: &LlmConfig) -> Map<String, Value> {
    // The results of one turn's calls must share one message.
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    for (role, blocks) in request.turns.iter().map(|turn| blocks(turn, config.provider)) {
        match messages.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => messages.push((role, blocks)),
        }
    }
    let messages = messages.into_iter().map(|(role, content)| json!({ "role": role, "content": content }));
    let mut body = Map::from_iter([
        ("model".into(), json!(config.model)),
        ("messages".into(), messages.collect()),
        ("max_tokens".into(), json!(request.max_tokens.unwrap_or(config.max_tokens))),
    ]);
    let instructions = request.instructions();
    if !instructions.is_empty() {
        body.insert("system".into(), instructions.into());
    }
    if !request.tools.is_empty() {
        let tool = |ToolSpec { name, description, parameters }: &ToolSpec| json!({ "name": name, "description": description, "input_schema": parameters });
        body.insert("tools".into(), request.tools.iter().map(tool).collect());
    }
    body.extend(config.extra_body.clone());
    body
}

fn blocks(turn: &Turn, provider: &Provider) -> (&'static str, Vec<Value>) {
    let said = |text: &str| (!text.trim().is_empty()).then(|| json!({ "type": "text", "text": text }));
    match turn {
        Turn::User { text } => ("user", said(text).into_iter().collect()),
        Turn::ToolResult { call_id, text, is_error } => {
            let text = if text.is_empty() { "(no output)" } else { text };
            let id = plain_id(call_id);
            ("user", vec![json!({ "type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error })])
        }
        Turn::Assistant { text, tool_calls, echo } => {
            let echoed = echo.as_ref().and_then(|echo| echo.data_for(provider.name));
            let calls = tool_calls.iter().map(|call| {
                let input = call.object().unwrap_or_default();
                json!({ "type": "tool_use", "id": plain_id(&call.id), "name": call.name, "input": input })
            });
            ("assistant", replay(echoed, ("text", said(text)), ("tool_use", calls)))
        }
    }
}

/// A conversation may have begun with a provider whose ids hold dots and colons.
fn plain_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

pub fn read(answer: &Value, provider: &Provider) -> Option<Completion> {
    let blocks = answer.get("content")?.as_array()?;
    let of = |kinds: &'static [&str]| blocks.iter().filter(move |block| kinds.contains(&text_at(block, "/type")));
    let call = |block: &Value| ToolCall {
        id: text_at(block, "/id").into(),
        name: text_at(block, "/name").into(),
        arguments: block.get("input").map(Value::to_string).unwrap_or_default(),
    };
    let inputs = ["/usage/input_tokens", "/usage/cache_read_input_tokens", "/usage/cache_creation_input_tokens"];
    let has_thought = of(&["thinking", "redacted_thinking"]).next().is_some();
    // Anthropic may write a blank text, but refuses to be sent one.
    let is_blank = |block: &&Value| text_at(block, "/type") == "text" && text_at(block, "/text").trim().is_empty();
    let turn = blocks.iter().filter(|block| !is_blank(block)).cloned();
    Some(Completion {
        text: of(&["text"]).map(|block| text_at(block, "/text")).collect(),
        tool_calls: of(&["tool_use"]).map(call).collect(),
        usage: Usage {
            input: inputs.iter().map(|count| count_at(answer, count)).fold(0, u64::saturating_add),
            output: count_at(answer, "/usage/output_tokens"),
        },
        stop: match text_at(answer, "/stop_reason") {
            "max_tokens" | "model_context_window_exceeded" => Stop::Length,
            "refusal" => Stop::Filtered,
            _ => Stop::Done,
        },
        echo: has_thought.then(|| Echo::new(provider.name, turn.collect())),
    })
}
