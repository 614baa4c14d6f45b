//! A provider's error, in any of its shapes, as an instruction to the caller.

use serde_json::Value;

use super::ToolSpec;
use crate::config::llm::LlmConfig;
use crate::connector::net::http::Response;
use crate::domain::failure::Failure;
use crate::domain::scrub::scrub;
use crate::domain::text::{cut, one_line};

const NO_CREDIT: &[&str] =
    &["insufficient_quota", "exceeded_current_quota", "credit balance", "arrearage", "accountoverdue"];
const MODERATION: &[&str] =
    &["data_inspection_failed", "datainspectionfailed", "sensitivecontent", "content_filter", "moderation"];
const BAD_GENERATION: &[&str] = &["tool_use_failed", "json_validate_failed"];
const NO_MODEL: &[&str] =
    &["model_not_found", "model not exist", "model does not exist", "not a valid model", "model_decommissioned"];

pub struct Refusal {
    pub status: u16,
    message: String,
    /// The code, type, parameter and message together, in lower case.
    signs: String,
}

impl Refusal {
    /// OpenRouter reports a failure in mid-generation inside a 200.
    pub fn find(response: &Response, answer: &Value) -> Option<Self> {
        let places = ["/error", "/0/error", "/choices/0/error"];
        let error = places.iter().filter_map(|place| answer.pointer(place)).find(|error| !error.is_null());
        let status = if response.status.is_success() {
            error?.get("code").and_then(Value::as_u64).and_then(|code| code.try_into().ok()).unwrap_or(502)
        } else {
            response.status.as_u16()
        };
        let error = error.unwrap_or(answer);
        let field = |name| error.get(name).and_then(Value::as_str);
        let message = field("message").or(error.as_str()).map(str::to_owned);
        let message = message.or_else(|| error.get("detail").map(Value::to_string)).unwrap_or_default();
        let message = upstream_reason(error).map_or(message.clone(), |reason| format!("{message}: {reason}"));
        let signs = [field("code"), field("type"), field("param"), Some(cut(&message, 2000))];
        let signs = signs.into_iter().flatten().collect::<Vec<_>>().join(" ").to_lowercase();
        Some(Self { status, message, signs })
    }

    pub fn mentions(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.signs.contains(word))
    }

    pub fn is_about_the_model(&self) -> bool {
        self.mentions(NO_MODEL)
    }

    /// Whether signed or sealed reasoning no longer fits the history before it.
    pub fn is_about_reasoning(&self) -> bool {
        let about_thinking = self.mentions(&["thinking"]) && self.mentions(&["signature", "cannot be modified"]);
        self.status == 400 && (about_thinking || self.mentions(&["encrypted_content", "of type 'reasoning'"]))
    }

    /// The tool whose definition is refused. Providers name it by its place, as `tools.3.` or `tools[3].`, or in quotes.
    pub fn refused_tool<'t>(&self, tools: &'t [ToolSpec]) -> Option<&'t ToolSpec> {
        if !matches!(self.status, 400 | 422)
            || !self.mentions(&["schema", "parameters"])
            || self.mentions(BAD_GENERATION)
        {
            return None;
        }
        let places = ["declarations[", "tools[", "tools."].into_iter().filter_map(|list| {
            let (_, rest) = self.signs.split_once(list)?;
            rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()
        });
        let named = tools.iter().find(|tool| self.message.contains(&format!("function '{}'", tool.name)));
        named.or_else(|| tools.get(places.into_iter().next()?))
    }

    pub fn failure(&self, config: &LlmConfig) -> Failure {
        let said = match without_ids(&self.message) {
            message if message.is_empty() => format!("{} answered {}", config.provider.name, self.status),
            message => format!("{} answered {} ({message})", config.provider.name, self.status),
        };
        match self.status {
            status if status == 402 || self.mentions(NO_CREDIT) => {
                Failure::blocked(format!("{said}; the account is out of credit, so top it up"))
            }
            400..500 if self.mentions(MODERATION) => Failure::permanent(format!("{said}; its filter refused the text")),
            400 if self.mentions(BAD_GENERATION) => Failure::transient(said),
            401 | 403 => {
                let key = config.provider.key_variables.first().unwrap_or(&"the server's key");
                Failure::blocked(format!(
                    "{said}; check {key} or `api_key`, and that the key is for this site or region"
                ))
            }
            status if matches!(status, 300..400 | 404 | 405) || self.is_about_the_model() => Failure::blocked(format!(
                "{said}; check the model `{}`, which may have been retired, and `base_url` in [llm]",
                config.model
            )),
            408 | 409 | 425 | 429 | 498.. => Failure::transient(said),
            _ => Failure::permanent(said),
        }
    }
}

/// OpenRouter's own message says only that the provider failed. The provider's error is here, often as JSON in a string.
fn upstream_reason(error: &Value) -> Option<String> {
    let raw = error.pointer("/metadata/raw").filter(|raw| !raw.is_null())?;
    let parsed = raw.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let raw = parsed.as_ref().unwrap_or(raw);
    let places = ["/error/message", "/0/error/message", "/message", ""];
    let reason = places.iter().find_map(|place| raw.pointer(place)?.as_str());
    Some(reason.map_or_else(|| raw.to_string(), str::to_owned))
}

/// Some messages hold the account's id, or most of the key.
fn without_ids(message: &str) -> String {
    let is_id = |word: &str| word.contains("***") || ["org-", "ak-", "sk-", "proj-"].iter().any(|p| starts(word, p));
    let message = scrub(message);
    let words: Vec<_> = message.split_whitespace().take(100).map(|word| if is_id(word) { "…" } else { word }).collect();
    one_line(&words.join(" "), 300)
}

fn starts(word: &str, prefix: &str) -> bool {
    word.trim_start_matches(|c: char| !c.is_alphanumeric()).starts_with(prefix)
}
