//! OpenAI's chat completions, which most providers speak. A field that is not needed is left out, never null.

use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use super::reply::{count_at, text_at};
use super::{Completion, Request, Stop, Turn};
use crate::config::llm::{JsonMode, LlmConfig, Provider};
use crate::llm::{Echo, ToolCall, Usage};

pub fn body(request: &Request, config: &LlmConfig, dialect: Dialect) -> Map<String, Value> {
    let instructions = request.instructions();
    let system = (!instructions.is_empty()).then(|| json!({ "role": "system", "content": instructions }));
    let turns = request.turns.iter().map(|turn| message(turn, config.provider));
    let cap = if dialect.completion_cap { "max_completion_tokens" } else { "max_tokens" };
    let mut body = Map::from_iter([
        ("model".into(), json!(config.model)),
        ("messages".into(), system.into_iter().chain(turns).collect()),
        (cap.into(), json!(request.max_tokens.unwrap_or(config.max_tokens))),
    ]);
    if dialect.thinking_off {
        body.insert("enable_thinking".into(), false.into());
    }
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| json!({ "type": "function", "function": tool }));
        body.insert("tools".into(), tools.collect());
        if dialect.tools_without_reasoning {
            body.insert("reasoning_effort".into(), "none".into());
        }
    } else if let Some(format) = request.schema.as_ref().and_then(|schema| response_format(schema, dialect.json)) {
        // Beside tools, a format keeps some models from calling any.
        body.insert("response_format".into(), format);
    }
    body
}

fn response_format(schema: &Value, mode: JsonMode) -> Option<Value> {
    match mode {
        JsonMode::Schema => {
            let strict = schema.get("additionalProperties") == Some(&Value::Bool(false));
            Some(
                json!({ "type": "json_schema", "json_schema": { "name": "answer", "strict": strict, "schema": schema } }),
            )
        }
        JsonMode::Object => Some(json!({ "type": "json_object" })),
        JsonMode::Prompt => None,
    }
}

fn message(turn: &Turn, provider: &Provider) -> Value {
    match turn {
        Turn::User { text } => json!({ "role": "user", "content": text }),
        Turn::ToolResult { call_id, text, .. } => json!({ "role": "tool", "tool_call_id": call_id, "content": text }),
        Turn::Assistant { text, tool_calls, echo } => {
            let echoed = echo.as_ref().and_then(|echo| echo.data_for(provider.name)?.as_object());
            let mut message = echoed.cloned().unwrap_or_default();
            message.insert("role".into(), "assistant".into());
            let says_nothing = text.is_empty() && tool_calls.is_empty();
            message.insert("content".into(), if says_nothing { "(no answer)" } else { text }.into());
            if !tool_calls.is_empty() {
                message.insert("tool_calls".into(), tool_calls.iter().map(write_call).collect());
            }
            message.into()
        }
    }
}

fn write_call(call: &ToolCall) -> Value {
    let arguments = if call.object().is_some() { call.arguments.as_str() } else { "{}" };
    json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": arguments } })
}

pub fn read(answer: &Value, provider: &Provider) -> Option<Completion> {
    let message = answer.pointer("/choices/0/message").filter(|message| message.is_object())?;
    let text = match message.get("content") {
        Some(Value::Array(parts)) => parts.iter().map(|part| text_at(part, "/text")).collect(),
        _ => text_at(message, "/content").to_owned(),
    };
    let calls = message.get("tool_calls").and_then(Value::as_array).into_iter().flatten();
    let stop = match text_at(answer, "/choices/0/finish_reason") {
        "length" => Stop::Length,
        reason if reason == "content_filter" || !text_at(message, "/refusal").is_empty() => Stop::Filtered,
        _ => Stop::Done,
    };
    let field = |name: &&str| Some(((*name).to_owned(), message.get(name).filter(|value| !value.is_null())?.clone()));
    let echoed: Map<_, _> = provider.echoed.iter().filter_map(field).collect();
    Some(Completion {
        text,
        tool_calls: calls.map(read_call).collect(),
        usage: Usage {
            input: count_at(answer, "/usage/prompt_tokens"),
            output: count_at(answer, "/usage/completion_tokens"),
        },
        stop,
        echo: (!echoed.is_empty()).then(|| Echo::new(provider.name, echoed.into())),
    })
}

fn read_call(call: &Value) -> ToolCall {
    let arguments = match call.pointer("/function/arguments") {
        Some(Value::String(text)) => text.clone(),
        Some(Value::Null) | None => String::new(),
        Some(parsed) => parsed.to_string(),
    };
    ToolCall { id: text_at(call, "/id").into(), name: text_at(call, "/function/name").into(), arguments }
}
