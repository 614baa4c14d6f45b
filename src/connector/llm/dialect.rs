//! The form of a request, on which providers and models disagree.

use super::Request;
use super::refusal::Refusal;
use crate::config::llm::{JsonMode, LlmConfig};

/// The models that are known to take tools at the Responses API only.
const TOOLS_AT_RESPONSES: [&str; 2] = ["gpt-6-astra", "gpt-6.1-sol"];
const UNKNOWN_FIELD: &[&str] = &["unsupported", "not supported", "unrecognized", "unknown", "not permitted"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    /// For a request without tools.
    api: Api,
    api_for_tools: Api,
    /// `max_completion_tokens` instead of `max_tokens`.
    pub completion_cap: bool,
    pub json: JsonMode,
    /// On chat completions, tools need `reasoning_effort: "none"`.
    pub tools_without_reasoning: bool,
    /// The model reasons at length unless it is asked not to, which does not fit the default limits.
    pub low_effort: bool,
    /// A call that does not stream needs `enable_thinking: false`.
    pub thinking_off: bool,
    /// Beside tools, each of the model's turns needs `reasoning_content`, if only an empty one.
    pub reasoning_required: bool,
}

impl Dialect {
    pub fn expected(config: &LlmConfig) -> Self {
        let (provider, model) = (config.provider, config.model.to_lowercase());
        let numbered = |prefix| model.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_numeric));
        let any_of = |names: &[&str]| names.iter().any(|name| model.starts_with(name));
        let is_openai = provider.name == "openai";
        // Ollama, behind a compatible URL, would ignore the newer name in silence.
        let merely_compatible = is_openai && config.custom_url && !numbered("gpt-") && !numbered("o");
        let api = if provider.is_anthropic() { Api::Messages } else { Api::Chat };
        // Only at the Responses API can a model both reason and call tools. A compatible server may lack that API,
        // and the operator's extra fields may be those of chat completions.
        let is_plain = !config.custom_url && config.extra_body.is_empty();
        let prefers_responses = is_openai && (is_plain || any_of(&TOOLS_AT_RESPONSES));
        Self {
            api,
            api_for_tools: if prefers_responses { Api::Responses } else { api },
            completion_cap: provider.completion_cap && !merely_compatible,
            json: provider.json,
            tools_without_reasoning: is_openai && any_of(&["gpt-5.6", "gpt-6"]),
            low_effort: provider.name == "kimi" && model.starts_with("kimi-k3"),
            thinking_off: provider.name == "dashscope" && model.starts_with("qwen3") && !model.contains("thinking"),
            reasoning_required: provider.name == "deepseek",
        }
    }

    pub fn api(self, request: &Request) -> Api {
        if request.tools.is_empty() { self.api } else { self.api_for_tools }
    }

    fn with_api(self, api: Api, request: &Request) -> Self {
        if request.tools.is_empty() { Self { api, ..self } } else { Self { api_for_tools: api, ..self } }
    }

    /// The dialects that the refusal suggests, the likeliest first.
    pub fn amended(self, refusal: &Refusal, request: &Request, config: &LlmConfig) -> Vec<Self> {
        let (api, has_tools) = (self.api(request), !request.tools.is_empty());
        let about = |words| matches!(refusal.status, 400 | 422) && refusal.mentions(words);
        let on_chat = |words| api == Api::Chat && about(words);
        let wants_responses = api == Api::Chat
            && matches!(config.provider.name, "openai" | "azure")
            && (refusal.mentions(&["/responses", "responses api"]) || has_tools && about(&["reasoning_effort"]));
        let lacks_responses =
            api == Api::Responses && matches!(refusal.status, 404 | 405 | 501) && !refusal.is_about_the_model();
        let json = if self.json == JsonMode::Schema { JsonMode::Object } else { JsonMode::Prompt };
        let suggestions = [
            (self.low_effort && on_chat(&["reasoning_effort"]), Self { low_effort: false, ..self }),
            (
                has_tools && on_chat(&["reasoning_effort"]),
                Self { tools_without_reasoning: !self.tools_without_reasoning, ..self },
            ),
            (wants_responses, self.with_api(Api::Responses, request)),
            (lacks_responses, self.with_api(Api::Chat, request)),
            (on_chat(&["enable_thinking"]), Self { thinking_off: !self.thinking_off, ..self }),
            (
                has_tools && on_chat(&["reasoning_content"]),
                Self { reasoning_required: !self.reasoning_required, ..self },
            ),
            (
                request.schema.is_some() && about(&["response_format", "json_schema", "json mode", "text.format"]),
                Self { json, ..self },
            ),
            (
                on_chat(&["max_tokens", "max_completion_tokens"]) && about(UNKNOWN_FIELD),
                Self { completion_cap: !self.completion_cap, ..self },
            ),
        ];
        suggestions.into_iter().filter_map(|(applies, dialect)| applies.then_some(dialect)).collect()
    }
}
