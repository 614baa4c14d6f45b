//! An answer, in each provider's own shape. Each costs 20 tokens out and, unless a context is set, 100 in.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{Answer, Asked, items, responses};

pub const THOUGHT: &str = "Let me think about what was asked.";

/// The fields of a reply that the provider wants back after a tool call.
pub fn reasoning(provider: &str) -> Value {
    match provider {
        "deepseek" | "kimi" | "siliconflow" => json!({ "reasoning_content": THOUGHT }),
        "doubao" => json!({ "reasoning_content": THOUGHT, "encrypted_content": "c2VhbGVk" }),
        "openrouter" => json!({ "reasoning_details": [{ "type": "reasoning.encrypted", "data": "c2VhbGVk" }] }),
        _ => json!({}),
    }
}

/// Its signature binds it to the system prompt, the tools and the first `earlier` messages of the request.
pub fn thinking_block(body: &Value, earlier: usize) -> Value {
    let mut hasher = DefaultHasher::new();
    (&body["system"], &body["tools"], &items(&body["messages"])[..earlier]).hash(&mut hasher);
    json!({ "type": "thinking", "thinking": THOUGHT, "signature": format!("{:x}", hasher.finish()) })
}

/// What Gemini adds to the first call of a turn.
pub fn thought_signature() -> Value {
    json!({ "google": { "thought_signature": "c2lnbmVk" } })
}

/// OpenRouter passes a provider's refusal on inside its own.
pub fn refusal(provider: &str, status: u16, why: &str) -> Answer {
    match Answer::error(status, "invalid_request_error", why) {
        Answer::Raw(400, raw) if provider == "openrouter" => {
            let error = json!({ "message": "Provider returned error", "code": 400, "metadata": { "raw": raw } });
            Answer::Raw(400, json!({ "error": error }).to_string())
        }
        own => own,
    }
}

pub fn completion(provider: &str, asked: &Asked, answer: &Answer, turn: usize, input_tokens: usize) -> String {
    let (text, calls) = match answer {
        Answer::Text(text) | Answer::CutOff(text) => (Some(text.as_str()), &[][..]),
        Answer::Calls(calls) => (None, calls.as_slice()),
        Answer::Raw(..) | Answer::Held(_) => unreachable!("the server deals with these"),
    };
    let cut_off = matches!(answer, Answer::CutOff(_));
    let chat = || {
        let mut chat = chat(provider, text, calls, cut_off, turn);
        chat["usage"] = json!({ "prompt_tokens": input_tokens, "completion_tokens": 20 });
        chat
    };
    match provider {
        "anthropic" => message(&asked.body, text, calls, cut_off, turn).to_string(),
        _ if asked.body["input"].is_array() => responses::response(&asked.body, text, calls, cut_off, turn).to_string(),
        // Under load it keeps the connection open with blank lines.
        "deepseek" => format!("\n\n\n{}", chat()),
        _ => chat().to_string(),
    }
}

fn chat(provider: &str, text: Option<&str>, calls: &[(String, String)], cut_off: bool, turn: usize) -> Value {
    let mut message = reasoning(provider);
    message["role"] = json!("assistant");
    message["content"] = json!(text);
    match provider {
        "groq" | "openrouter" => message["reasoning"] = json!(THOUGHT),
        "ollama" => message["content"] = json!(format!("<think>{THOUGHT}</think>\n{}", text.unwrap_or_default())),
        _ => {}
    }
    if !calls.is_empty() {
        let call = |(n, (name, arguments)): (usize, &(String, String))| {
            // Kimi's ids repeat between turns.
            let id = if provider == "kimi" { format!("functions.{name}:{n}") } else { format!("call_{turn}_{n}") };
            json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } })
        };
        message["tool_calls"] = calls.iter().enumerate().map(call).collect();
        if provider == "gemini" {
            message["tool_calls"][0]["extra_content"] = thought_signature();
        }
    }
    let finish = match calls {
        _ if cut_off => "length",
        [_, ..] if provider != "ollama" => "tool_calls",
        _ => "stop",
    };
    json!({
        "object": "chat.completion",
        "choices": [{ "index": 0, "message": message, "finish_reason": finish }],
    })
}

fn message(body: &Value, text: Option<&str>, calls: &[(String, String)], cut_off: bool, turn: usize) -> Value {
    let mut content = vec![thinking_block(body, items(&body["messages"]).len())];
    content.extend(text.map(|text| json!({ "type": "text", "text": text })));
    content.extend(calls.iter().enumerate().map(|(n, (name, arguments))| {
        let input = serde_json::from_str(arguments).unwrap_or_else(|_| json!({}));
        json!({ "type": "tool_use", "id": format!("toolu_{turn}_{n}"), "name": name, "input": input })
    }));
    let stop = match calls {
        _ if cut_off => "max_tokens",
        [] => "end_turn",
        _ => "tool_use",
    };
    json!({
        "type": "message", "role": "assistant", "content": content, "stop_reason": stop,
        "usage": { "input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 20 },
    })
}
