//! What each provider refuses. Where a real one would ignore a mistake in silence, this refuses it too.

use serde_json::{Map, Value};

use super::{Asked, KEY, items, responses, text, wire};

pub type Checked = Result<(), (u16, String)>;

const RETIRED: [&str; 3] = ["gpt-5-mini", "Qwen/Qwen3-235B-A22B-Thinking-2507", "doubao-seed-1-6-thinking-250715"];

pub fn require(holds: bool, why: &str) -> Checked {
    if holds { Ok(()) } else { Err((400, why.into())) }
}

/// `route` is what follows the provider's base path.
pub fn check(provider: &str, route: Option<&str>, asked: &Asked) -> Checked {
    let at_responses = provider == "openai-responses" && route == Some("/responses");
    if !at_responses && route != Some(if provider == "anthropic" { "/messages" } else { "/chat/completions" }) {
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
    require(!text(&body["model"]).is_empty() && !asked.history().is_empty(), "model or messages is missing")?;
    if RETIRED.contains(&text(&body["model"])) {
        return Err((404, "The model does not exist or you do not have access to it.".into()));
    }
    for (name, value) in body.as_object().unwrap() {
        require(!value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()), &format!("{name} is empty"))?;
    }
    let tools = asked.tools();
    for name in &tools {
        require(name.len() <= 64 && is_plain(name), &format!("invalid tool name `{name}`"))?;
        require(tools.iter().filter(|other| *other == name).count() == 1, "tool names must be unique")?;
    }
    require(provider == "anthropic" || tools.len() <= 128, "Invalid 'tools': array too long. The most is 128.")?;
    schemas(provider, body)?;
    if at_responses {
        responses::check(body)
    } else if provider == "anthropic" {
        require(header("anthropic-version").is_some(), "anthropic-version: header is required")?;
        messages(body)
    } else {
        chat_options(provider, asked)?;
        chat_history(provider, body)
    }
}

fn schemas(provider: &str, body: &Value) -> Checked {
    for (place, tool) in items(&body["tools"]).iter().enumerate() {
        let tool = tool.get("function").unwrap_or(tool);
        let schema = tool.get("input_schema").unwrap_or(&tool["parameters"]);
        let fault = |what: &str| match provider {
            "anthropic" => format!("tools.{place}.custom.input_schema: {what}"),
            _ => format!("Invalid schema for function '{}': {what}", text(&tool["name"])),
        };
        let is_plain =
            schema["type"] == "object" && ["oneOf", "anyOf", "allOf"].iter().all(|key| schema[key].is_null());
        require(is_plain, &fault("does not support oneOf, allOf, or anyOf at the top level"))?;
        for property in schema["properties"].as_object().into_iter().flat_map(Map::values) {
            let mut types = items(&property["type"]).iter().chain([&property["type"]]).filter_map(Value::as_str);
            let known = ["string", "number", "integer", "boolean", "object", "array", "null"];
            require(types.all(|name| known.contains(&name)), &fault("JSON schema is invalid"))?;
            let type_beside_choice = !property["type"].is_null() && !property["anyOf"].is_null();
            require(provider != "kimi" || !type_beside_choice, &fault("type should be defined in anyOf items"))?;
            require(provider != "ollama" || !property.to_string().contains("oneOf"), "Ollama would drop a oneOf")?;
        }
    }
    Ok(())
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

pub fn only(object: &Value, known: &[&str]) -> Checked {
    let unknown = object.as_object().unwrap().keys().find(|name| !known.contains(&name.as_str()));
    unknown.map_or(Ok(()), |name| Err((400, format!("Unsupported parameter: '{name}'"))))
}

fn chat_options(provider: &str, asked: &Asked) -> Checked {
    let body = &asked.body;
    // The deployment's name hides that it is the same model.
    let gpt = provider == "azure" || provider == "openai" && text(&body["model"]).starts_with("gpt-5.6");
    let own: &[&str] = match provider {
        "openai" if !text(&body["model"]).starts_with("gpt-") => &["max_tokens", "max_completion_tokens"],
        "openai" | "openai-responses" | "azure" | "groq" => &["max_completion_tokens", "reasoning_effort"],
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
    if provider == "openai-responses" {
        let why = "Unsupported value: 'reasoning_effort' does not support 'none' with this model.";
        require(body["reasoning_effort"] != "none", why)?;
        let why = "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. \
                   To use function tools, use /v1/responses or set reasoning_effort to 'none'.";
        require(body["tools"].is_null(), why)?;
    }
    require(body["model"] != "kimi-k3" || body["reasoning_effort"].is_string(), "it would reason past the limits")?;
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

pub fn is_strict(schema: &Value) -> bool {
    let Some(properties) = schema["properties"].as_object() else { return true };
    let required = |name: &String| items(&schema["required"]).iter().any(|listed| listed == name);
    schema["additionalProperties"] == false && properties.iter().all(|(name, inner)| required(name) && is_strict(inner))
}

fn chat_history(provider: &str, body: &Value) -> Checked {
    const UNANSWERED: &str = "an assistant message with 'tool_calls' must be followed by a tool message for each";
    let reasoning = wire::reasoning(provider);
    let reasoning = reasoning.as_object().unwrap();
    let mut open: Vec<&Value> = Vec::new();
    for pair in items(&body["messages"]).windows(2).filter(|_| provider == "mistral") {
        require(pair[0]["role"] != "tool" || pair[1]["role"] != "user", "Unexpected role 'user' after role 'tool'")?;
    }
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
        let needs_reasoning = provider == "deepseek" && message["role"] == "assistant" && body["tools"].is_array();
        let why = "The reasoning_content in the thinking mode must be passed back to the API.";
        require(!needs_reasoning || message["reasoning_content"].is_string(), why)?;
        let is_signed = calls.first().is_none_or(|call| call["extra_content"] == wire::thought_signature());
        require(provider != "gemini" || is_signed, "Function call is missing a thought_signature")?;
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
    let has_thinking = body["messages"].to_string().contains(r#""type":"thinking""#);
    let roles = ["user", "assistant"].into_iter().cycle();
    for (place, (message, role)) in items(&body["messages"]).iter().zip(roles).enumerate() {
        let blocks = items(&message["content"]);
        require(message["role"] == role && !blocks.is_empty(), "roles must alternate, and each must have content")?;
        let results = blocks.iter().take_while(|block| block["type"] == "tool_result");
        let answered: Vec<_> = results.map(|block| &block["tool_use_id"]).collect();
        let all = answered.len() == open.len() && open.drain(..).all(|id| answered.contains(&id));
        require(all, "each tool_use needs a tool_result at the start of the next message")?;
        for block in blocks {
            require(block["type"] != "text" || !text(&block["text"]).trim().is_empty(), "text must be non-empty")?;
            let why = "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";
            require(block["type"] != "thinking" || *block == wire::thinking_block(body, place), why)?;
            if block["type"] == "tool_use" {
                require(is_plain(text(&block["id"])) && block["input"].is_object(), "invalid tool_use")?;
                let own = text(&block["id"]).starts_with("toolu_");
                require(!own || !has_thinking || blocks[0]["type"] == "thinking", "send all thinking blocks or none")?;
                open.push(&block["id"]);
            }
        }
    }
    require(items(&body["messages"]).len() % 2 == 1, "the conversation must end with a user message")
}
