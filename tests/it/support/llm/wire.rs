//! An answer, in each provider's own shape. Each costs 100 tokens in and 20 out.

use serde_json::{Value, json};

use super::Answer;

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

pub fn thinking_block() -> Value {
    json!({ "type": "thinking", "thinking": THOUGHT, "signature": "c2lnbmVk" })
}

pub fn completion(provider: &str, answer: &Answer, turn: usize) -> String {
    let (text, calls) = match answer {
        Answer::Text(text) | Answer::CutOff(text) => (Some(text.as_str()), &[][..]),
        Answer::Calls(calls) => (None, calls.as_slice()),
        Answer::Raw(..) | Answer::Held(_) => unreachable!("the server deals with these"),
    };
    let cut_off = matches!(answer, Answer::CutOff(_));
    match provider {
        "anthropic" => message(text, calls, cut_off, turn).to_string(),
        // Under load it keeps the connection open with blank lines.
        "deepseek" => format!("\n\n\n{}", chat(provider, text, calls, cut_off, turn)),
        _ => chat(provider, text, calls, cut_off, turn).to_string(),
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
    }
    let finish = match calls {
        _ if cut_off => "length",
        [_, ..] if provider != "ollama" => "tool_calls",
        _ => "stop",
    };
    json!({
        "object": "chat.completion",
        "choices": [{ "index": 0, "message": message, "finish_reason": finish }],
        "usage": { "prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120 },
    })
}

fn message(text: Option<&str>, calls: &[(String, String)], cut_off: bool, turn: usize) -> Value {
    let mut content = vec![thinking_block()];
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
