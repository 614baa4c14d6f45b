//! OpenAI's chat completions, which most providers speak. A field that is not needed is left out, never null.

use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use super::response::{count_at, is_strict, text_at};
use super::{Completion, Request, Stop, Turn};
use crate::config::llm::{JsonMode, LlmConfig, Provider};
use crate::domain::llm::{Echo, ToolCall, Usage};

/// In an echo, what Gemini adds to each call, in the order of the calls. It holds the thought signature.
const CALL_EXTRAS: &str = "extra_content";

pub fn body(request: &Request, config: &LlmConfig, dialect: Dialect) -> Map<String, Value> {
    let instructions = request.instructions();
    let system = (!instructions.is_empty()).then(|| json!({ "role": "system", "content": instructions }));
    let reasoning_required = dialect.reasoning_required && !request.tools.is_empty();
    let turns = request.turns.iter().map(|turn| message(turn, config.provider, reasoning_required));
    let cap = if dialect.completion_cap { "max_completion_tokens" } else { "max_tokens" };
    let mut body = Map::from_iter([
        ("model".into(), json!(config.model)),
        ("messages".into(), system.into_iter().chain(turns).collect()),
        (cap.into(), json!(request.max_tokens.unwrap_or(config.max_tokens))),
    ]);
    if dialect.low_effort {
        body.insert("reasoning_effort".into(), "low".into());
    }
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
    body.extend(config.extra_body.clone());
    body
}

fn response_format(schema: &Value, mode: JsonMode) -> Option<Value> {
    match mode {
        JsonMode::Schema => {
            let strict = is_strict(schema);
            Some(
                json!({ "type": "json_schema", "json_schema": { "name": "answer", "strict": strict, "schema": schema } }),
            )
        }
        JsonMode::Object => Some(json!({ "type": "json_object" })),
        JsonMode::Prompt => None,
    }
}

fn message(turn: &Turn, provider: &Provider, reasoning_required: bool) -> Value {
    match turn {
        Turn::User { text } => json!({ "role": "user", "content": text }),
        Turn::ToolResult { call_id, text, .. } => json!({ "role": "tool", "tool_call_id": call_id, "content": text }),
        Turn::Assistant { text, tool_calls, echo } => {
            let echoed = echo.as_ref().and_then(|echo| echo.data_for(provider.name)?.as_object());
            let mut message = echoed.cloned().unwrap_or_default();
            let extras = message.remove(CALL_EXTRAS).unwrap_or_default();
            if reasoning_required {
                message.entry("reasoning_content").or_insert("".into());
            }
            message.insert("role".into(), "assistant".into());
            let says_nothing = text.is_empty() && tool_calls.is_empty();
            message.insert("content".into(), if says_nothing { "(no answer)" } else { text }.into());
            if !tool_calls.is_empty() {
                let calls =
                    tool_calls.iter().enumerate().map(|(position, call)| write_call(call, extras.get(position)));
                message.insert("tool_calls".into(), calls.collect());
            }
            message.into()
        }
    }
}

fn write_call(call: &ToolCall, extra: Option<&Value>) -> Value {
    let mut written = Map::from_iter([
        ("id".into(), json!(call.id)),
        ("type".into(), json!("function")),
        ("function".into(), json!({ "name": call.name, "arguments": call.valid_arguments() })),
    ]);
    written.extend(extra.filter(|extra| !extra.is_null()).map(|extra| (CALL_EXTRAS.into(), extra.clone())));
    written.into()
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
    let mut echoed: Map<_, _> = provider.echoed.iter().filter_map(field).collect();
    if calls.clone().any(|call| call.get(CALL_EXTRAS).is_some()) {
        let extras = calls.clone().map(|call| call.get(CALL_EXTRAS).cloned().unwrap_or_default());
        echoed.insert(CALL_EXTRAS.into(), extras.collect());
    }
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
