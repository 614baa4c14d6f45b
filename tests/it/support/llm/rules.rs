//! What each provider refuses. Where a real one would ignore a mistake in silence, this refuses it too.

use serde_json::{Map, Value};

use super::{Asked, KEY, items, text, wire};

type Checked = Result<(), (u16, String)>;

fn require(holds: bool, why: &str) -> Checked {
    if holds { Ok(()) } else { Err((400, why.into())) }
}

/// `route` is what follows the provider's base path.
pub fn check(provider: &str, route: Option<&str>, asked: &Asked) -> Checked {
    if route != Some(if provider == "anthropic" { "/messages" } else { "/chat/completions" }) {
        return Err((404, "Unknown request URL".into()));
    }
    let header = |name| asked.headers.get(name).and_then(|value| value.to_str().ok());
    let key = match provider {
        "ollama" => Some(KEY),
        "azure" => header("api-key"),
        "anthropic" => header("x-api-key"),
        _ => header("authorization").and_then(|value| value.strip_prefix("Bearer ")),
    };
    if key != Some(KEY) {
        return Err((401, format!("Incorrect API key provided: {}", key.unwrap_or("none"))));
    }
    let body = &asked.body;
    require(header("content-type") == Some("application/json") && body.is_object(), "the body is not JSON")?;
    require(!text(&body["model"]).is_empty() && !items(&body["messages"]).is_empty(), "model or messages is missing")?;
    for (name, value) in body.as_object().unwrap() {
        require(!value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()), &format!("{name} is empty"))?;
    }
    let tools = asked.tools();
    for name in &tools {
        require(name.len() <= 64 && is_plain(name), &format!("invalid tool name `{name}`"))?;
        require(tools.iter().filter(|other| *other == name).count() == 1, "tool names must be unique")?;
    }
    if provider == "anthropic" {
        require(header("anthropic-version").is_some(), "anthropic-version: header is required")?;
        messages(body)
    } else {
        chat_options(provider, asked)?;
        chat_history(provider, body)
    }
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn only(object: &Value, known: &[&str]) -> Checked {
    let unknown = object.as_object().unwrap().keys().find(|name| !known.contains(&name.as_str()));
    unknown.map_or(Ok(()), |name| Err((400, format!("Unsupported parameter: '{name}'"))))
}

fn chat_options(provider: &str, asked: &Asked) -> Checked {
    let body = &asked.body;
    // The deployment's name hides that it is the same model.
    let gpt = provider == "azure" || provider == "openai" && text(&body["model"]).starts_with("gpt-5.6");
    let own: &[&str] = match provider {
        "openai" if !text(&body["model"]).starts_with("gpt-") => &["max_tokens", "max_completion_tokens"],
        "openai" | "azure" | "groq" => &["max_completion_tokens", "reasoning_effort"],
        "dashscope" | "siliconflow" => &["max_tokens", "enable_thinking", "temperature"],
        "kimi" => &["max_tokens", "reasoning_effort"],
        _ => &["max_tokens", "thinking", "temperature"],
    };
    only(body, &[own, &["model", "messages", "tools", "response_format"]].concat())?;
    require(
        !gpt || body["tools"].is_null() || body["reasoning_effort"] == "none",
        "Function tools with reasoning_effort are not supported for this model. Set reasoning_effort to 'none'.",
    )?;
    require(
        provider != "dashscope" || !text(&body["model"]).starts_with("qwen3") || body["enable_thinking"] == false,
        "parameter.enable_thinking must be set to false for non-streaming calls",
    )?;
    let format = &body["response_format"];
    match text(&format["type"]) {
        "" => Ok(()),
        _ if provider == "siliconflow" => require(false, "Json mode is not supported for this model."),
        "json_object" => {
            let asks = body["messages"].to_string().to_lowercase().contains("json");
            require(asks, "'messages' must contain the word 'json' to use 'response_format' of type 'json_object'")
        }
        _ if ["deepseek", "kimi", "dashscope", "groq"].contains(&provider) => {
            require(false, "This response_format type is unavailable now")
        }
        _ => {
            let schema = &format["json_schema"];
            let valid = schema["name"].is_string() && (schema["strict"] != true || is_strict(&schema["schema"]));
            require(valid, "Invalid schema for response_format")
        }
    }
}

fn is_strict(schema: &Value) -> bool {
    let Some(properties) = schema["properties"].as_object() else { return true };
    let required = |name: &String| items(&schema["required"]).iter().any(|listed| listed == name);
    schema["additionalProperties"] == false && properties.iter().all(|(name, inner)| required(name) && is_strict(inner))
}

fn chat_history(provider: &str, body: &Value) -> Checked {
    const UNANSWERED: &str = "an assistant message with 'tool_calls' must be followed by a tool message for each";
    let reasoning = wire::reasoning(provider);
    let reasoning = reasoning.as_object().unwrap();
    let mut open: Vec<&Value> = Vec::new();
    for message in items(&body["messages"]) {
        require(message["content"].is_string(), "content must be a string")?;
        if message["role"] == "tool" {
            let answered = open.iter().position(|id| **id == message["tool_call_id"]);
            open.remove(answered.ok_or((400, "a tool message must answer a preceding call".to_owned()))?);
            continue;
        }
        require(open.is_empty(), UNANSWERED)?;
        let known: Vec<_> = reasoning.keys().map(String::as_str).chain(["role", "content", "tool_calls"]).collect();
        only(message, &known)?;
        let calls = items(&message["tool_calls"]);
        require(!calls.is_empty() || message["content"] != "", "a message must not be empty")?;
        for call in calls {
            let arguments = serde_json::from_str::<Map<_, _>>(text(&call["function"]["arguments"]));
            require(arguments.is_ok(), "function.arguments must be in JSON format")?;
            let echoed = reasoning.iter().all(|(name, value)| message[name] == *value);
            require(echoed, "the reasoning must be passed back to the API")?;
            open.push(&call["id"]);
        }
    }
    require(open.is_empty(), UNANSWERED)
}

fn messages(body: &Value) -> Checked {
    only(body, &["model", "messages", "max_tokens", "system", "tools", "thinking", "temperature"])?;
    require(body["max_tokens"].is_u64(), "max_tokens: Field required")?;
    require(items(&body["tools"]).iter().all(|tool| tool["input_schema"]["type"] == "object"), "input_schema")?;
    let mut open: Vec<&Value> = Vec::new();
    for (message, role) in items(&body["messages"]).iter().zip(["user", "assistant"].into_iter().cycle()) {
        let blocks = items(&message["content"]);
        require(message["role"] == role && !blocks.is_empty(), "roles must alternate, and each must have content")?;
        let results = blocks.iter().take_while(|block| block["type"] == "tool_result");
        let answered: Vec<_> = results.map(|block| &block["tool_use_id"]).collect();
        let all = answered.len() == open.len() && open.drain(..).all(|id| answered.contains(&id));
        require(all, "each tool_use needs a tool_result at the start of the next message")?;
        for block in blocks {
            require(block["type"] != "text" || !text(&block["text"]).trim().is_empty(), "text must be non-empty")?;
            if block["type"] == "tool_use" {
                require(is_plain(text(&block["id"])) && block["input"].is_object(), "invalid tool_use")?;
                let own = text(&block["id"]).starts_with("toolu_");
                require(!own || blocks[0] == wire::thinking_block(), "thinking blocks must be passed back")?;
                open.push(&block["id"]);
            }
        }
    }
    require(items(&body["messages"]).len() % 2 == 1, "the conversation must end with a user message")
}
