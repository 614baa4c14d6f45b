//! The optional fields of a chat completion, on which providers and models disagree.

use super::Request;
use super::refusal::Refusal;
use crate::config::llm::{JsonMode, LlmConfig};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    /// `max_completion_tokens` instead of `max_tokens`.
    pub completion_cap: bool,
    pub json: JsonMode,
    /// Tools need `reasoning_effort: "none"`.
    pub tools_without_reasoning: bool,
    /// A call that does not stream needs `enable_thinking: false`.
    pub thinking_off: bool,
}

impl Dialect {
    pub fn expected(config: &LlmConfig) -> Self {
        let (provider, model) = (config.provider, config.model.to_lowercase());
        let numbered = |prefix| model.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_numeric));
        // Ollama, behind a compatible URL, would ignore the newer name in silence.
        let merely_compatible = provider.name == "openai" && config.custom_url && !numbered("gpt-") && !numbered("o");
        Self {
            completion_cap: provider.completion_cap && !merely_compatible,
            json: provider.json,
            tools_without_reasoning: provider.name == "openai" && model.starts_with("gpt-5.6"),
            thinking_off: provider.name == "dashscope" && model.starts_with("qwen3") && !model.contains("thinking"),
        }
    }

    /// The dialect to try next, if the refusal names one of these fields.
    pub fn amended(self, refusal: &Refusal, request: &Request) -> Option<Self> {
        if !matches!(refusal.status, 400 | 422) {
            return None;
        }
        let unknown = refusal.mentions(&["unsupported", "not supported", "unrecognized", "unknown", "not permitted"]);
        if refusal.mentions(&["reasoning_effort"]) && !request.tools.is_empty() {
            Some(Self { tools_without_reasoning: !self.tools_without_reasoning, ..self })
        } else if refusal.mentions(&["enable_thinking"]) {
            Some(Self { thinking_off: !self.thinking_off, ..self })
        } else if refusal.mentions(&["response_format", "json_schema", "json mode"]) && request.schema.is_some() {
            let json = if self.json == JsonMode::Schema { JsonMode::Object } else { JsonMode::Prompt };
            Some(Self { json, ..self })
        } else if refusal.mentions(&["max_tokens", "max_completion_tokens"]) && unknown {
            Some(Self { completion_cap: !self.completion_cap, ..self })
        } else {
            None
        }
    }
}
