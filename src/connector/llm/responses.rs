//! OpenAI's Responses API. Nothing is stored at the provider, so each request carries the whole history.

use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use super::response::{count_at, is_strict, replay, text_at};
use super::{Completion, Request, Stop, ToolSpec, Turn};
use crate::config::llm::{JsonMode, LlmConfig, Provider};
use crate::domain::llm::{Echo, ToolCall, Usage};

pub fn body(request: &Request, config: &LlmConfig, dialect: Dialect) -> Map<String, Value> {
    let instructions = request.instructions();
    let system = (!instructions.is_empty()).then(|| json!({ "role": "system", "content": instructions }));
    let turns = request.turns.iter().flat_map(|turn| items(turn, config.provider));
    let mut body = Map::from_iter([
        ("model".into(), json!(config.model)),
        ("input".into(), system.into_iter().chain(turns).collect()),
        ("max_output_tokens".into(), json!(request.max_tokens.unwrap_or(config.max_tokens))),
        ("store".into(), json!(false)),
    ]);
    // OpenAI's older models do not reason, and refuse to be asked for their reasoning.
    if !["gpt-3", "gpt-4"].iter().any(|older| config.model.starts_with(older)) {
        body.insert("include".into(), json!(["reasoning.encrypted_content"]));
    }
    if !request.tools.is_empty() {
        // Tools are strict by default here, which would make every optional argument a required one.
        let tool = |ToolSpec { name, description, parameters }: &ToolSpec| {
            json!({
                "type": "function", "name": name, "description": description, "parameters": parameters,
                "strict": false,
            })
        };
        body.insert("tools".into(), request.tools.iter().map(tool).collect());
    } else if let Some(format) = request.schema.as_ref().and_then(|schema| format(schema, dialect.json)) {
        body.insert("text".into(), json!({ "format": format }));
    }
    body.extend(config.extra_body.clone());
    // The same `extra_body` serves chat completions, where this setting has another name.
    if let Some(effort) = body.remove("reasoning_effort") {
        body.entry("reasoning").or_insert(json!({ "effort": effort }));
    }
    body
}

fn format(schema: &Value, mode: JsonMode) -> Option<Value> {
    match mode {
        JsonMode::Schema => {
            Some(json!({ "type": "json_schema", "name": "answer", "strict": is_strict(schema), "schema": schema }))
        }
        JsonMode::Object => Some(json!({ "type": "json_object" })),
        JsonMode::Prompt => None,
    }
}

fn items(turn: &Turn, provider: &Provider) -> Vec<Value> {
    match turn {
        Turn::User { text } => vec![json!({ "role": "user", "content": text })],
        Turn::ToolResult { call_id, text, .. } => {
            vec![json!({ "type": "function_call_output", "call_id": call_id, "output": text })]
        }
        Turn::Assistant { text, tool_calls, echo } => {
            let said = (!text.is_empty()).then(|| json!({ "role": "assistant", "content": text }));
            let call = |call: &ToolCall| {
                json!({
                    "type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.valid_arguments(),
                })
            };
            let echoed = echo.as_ref().and_then(|echo| echo.data_for(provider.name));
            replay(echoed, ("message", said), ("function_call", tool_calls.iter().map(call)))
        }
    }
}

pub fn read(answer: &Value, provider: &Provider) -> Option<Completion> {
    let output = answer.get("output")?.as_array()?;
    let of = |kind: &'static str| output.iter().filter(move |item| text_at(item, "/type") == kind);
    let parts = || of("message").filter_map(|message| message.get("content")?.as_array()).flatten();
    let call = |item: &Value| ToolCall {
        id: text_at(item, "/call_id").into(),
        name: text_at(item, "/name").into(),
        arguments: text_at(item, "/arguments").into(),
    };
    // Reasoning that is known only by its id cannot go back, since the provider has not stored it.
    let is_sealed = |item: &Value| !text_at(item, "/encrypted_content").is_empty();
    let has_reasoning = of("reasoning").next().is_some() && of("reasoning").all(is_sealed);
    Some(Completion {
        text: parts().map(|part| text_at(part, "/text")).collect(),
        tool_calls: of("function_call").map(call).collect(),
        usage: Usage {
            input: count_at(answer, "/usage/input_tokens"),
            output: count_at(answer, "/usage/output_tokens"),
        },
        stop: match text_at(answer, "/incomplete_details/reason") {
            "max_output_tokens" => Stop::Length,
            "content_filter" => Stop::Filtered,
            _ if parts().any(|part| text_at(part, "/type") == "refusal") => Stop::Filtered,
            _ => Stop::Done,
        },
        echo: has_reasoning.then(|| Echo::new(provider.name, output.clone().into())),
    })
}
