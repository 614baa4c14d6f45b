//! How Ollama treats a request that is longer than its context.

use serde_json::{Value, json};

pub fn loaded(model: &str, context: Option<usize>) -> Value {
    json!({ "models": [{ "name": format!("{model}:latest"), "context_length": context.unwrap_or(131_072) }] })
}

/// Drops messages from the front, but keeps the system prompt and the last one. Returns the tokens that it counts.
pub fn cut(body: &mut Value, context: usize) -> usize {
    let tokens = |body: &Value| (body["messages"].to_string().len() + body["tools"].to_string().len()) / 4;
    while tokens(body) > context && body["messages"].as_array().unwrap().len() > 2 {
        body["messages"].as_array_mut().unwrap().remove(1);
    }
    tokens(body).min(context)
}
