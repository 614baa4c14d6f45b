//! A client for language models, over OpenAI's chat completions or Anthropic's messages.

mod chat;
mod dialect;
mod messages;
mod refusal;
mod reply;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, PoisonError};

use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::dialect::Dialect;
use self::refusal::Refusal;
use super::net;
use super::net::http::{self, Http};
use crate::config::llm::LlmConfig;
use crate::evidence::receipt::Receipts;
use crate::failure::{Failure, FailureKind};
use crate::llm::{Echo, ToolCall, Usage};

const MAX_RESPONSE_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub system: String,
    pub turns: Vec<Turn>,
    /// The model is never forced to call one.
    pub tools: Vec<ToolSpec>,
    /// The JSON Schema that the answer should follow. Not every provider enforces it, so check the answer.
    pub schema: Option<Value>,
    /// Reasoning counts towards it. The default is the configuration's `max_tokens`.
    pub max_tokens: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Turn {
    User {
        text: String,
    },
    Assistant {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<ToolCall>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        echo: Option<Echo>,
    },
    /// Each call needs one, failed calls too, straight after the turn that made it.
    ToolResult {
        call_id: String,
        text: String,
        is_error: bool,
    },
}

impl Turn {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// At most 64 of `A-Za-z0-9_-`.
    pub name: String,
    pub description: String,
    /// The JSON Schema of an object.
    pub parameters: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    /// Without any reasoning. It may be empty.
    pub text: String,
    pub tool_calls: Vec<ToolCall>,
    pub usage: Usage,
    pub stop: Stop,
    pub echo: Option<Echo>,
}

impl From<Completion> for Turn {
    fn from(Completion { text, tool_calls, echo, .. }: Completion) -> Self {
        Self::Assistant { text, tool_calls, echo }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Done,
    ToolCalls,
    /// Cut off at `max_tokens`.
    Length,
    /// The model or the provider's filter declined to answer.
    Filtered,
}

/// Building one opens no connection and reads no secret.
#[derive(Debug, Clone)]
pub struct Llm {
    config: LlmConfig,
    /// Shared by clones, since it learns from the provider's refusals.
    dialect: Arc<Mutex<Dialect>>,
}

impl Llm {
    pub fn new(config: &LlmConfig) -> Self {
        Self { config: config.clone(), dialect: Arc::new(Mutex::new(Dialect::expected(config))) }
    }

    /// Another model of the same provider.
    pub fn with_model(&self, model: &str) -> Self {
        Self::new(&self.config.with_model(model))
    }

    pub fn config(&self) -> &LlmConfig {
        &self.config
    }

    /// Takes at most the configuration's `timeout`, and leaves retrying to the caller.
    ///
    /// It fails as `Transient` when the provider is down or busy, as `Blocked` when the key, the credit or the
    /// model's name is at fault, and as `Permanent` when this request is. It never fails as `Unknown`.
    pub async fn complete(&self, request: &Request, receipts: &Receipts) -> Result<Completion, Failure> {
        let timeout = self.config.timeout;
        match tokio::time::timeout(timeout, self.negotiate(request, receipts)).await {
            Ok(Err(failure)) if failure.kind == FailureKind::Unknown => Err(Failure::transient(failure.text)),
            Ok(result) => result,
            Err(_) => Err(Failure::transient(format!(
                "{} gave no answer in {}; if the model is slow, raise `timeout` in [llm]",
                self.config.provider.name,
                humantime::format_duration(timeout)
            ))),
        }
    }

    /// What a model accepts cannot be told from its name, so a request that is refused for one of our optional
    /// fields is sent again in the form that the refusal asks for.
    async fn negotiate(&self, request: &Request, receipts: &Receipts) -> Result<Completion, Failure> {
        let config = &self.config;
        let http = Http { service: "llm", timeout: config.timeout * 2, max_response_bytes: MAX_RESPONSE_BYTES };
        let mut dialect = *self.dialect.lock().unwrap_or_else(PoisonError::into_inner);
        let mut tried = vec![dialect];
        loop {
            let (route, mut body) = match config.provider.is_anthropic() {
                true => ("POST /messages", messages::body(request, config)),
                false => ("POST /chat/completions", chat::body(request, config, dialect)),
            };
            body.extend(config.extra_body.clone());
            let body = Value::Object(body).to_string();
            let sent_bytes = body.len();
            let post = self.post(route.trim_start_matches("POST "), receipts).await?.body(body);
            let mut response = http.send(route, post, receipts).await?;
            let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();

            let Some(refusal) = Refusal::find(&response, &answer) else {
                let read = if config.provider.is_anthropic() { messages::read } else { chat::read };
                let Some(completion) = read(&answer, config.provider) else {
                    response.call.answered(false);
                    return Err(Failure::transient("the answer is not a model's; check `base_url` in [llm]"));
                };
                *self.dialect.lock().unwrap_or_else(PoisonError::into_inner) = dialect;
                return Ok(completion.tidied(sent_bytes, response.body.len()));
            };
            response.call.answered(false);
            match dialect.amended(&refusal, request).filter(|amended| !tried.contains(amended)) {
                Some(amended) if !config.provider.is_anthropic() => dialect = amended,
                _ => return Err(refusal.failure(config).retry_after(response.retry_after())),
            }
            tried.push(dialect);
        }
    }

    async fn post(&self, path: &str, receipts: &Receipts) -> Result<RequestBuilder, Failure> {
        let mut url = self.config.base_url.clone();
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        let mut post = http::request(Method::POST, url)?.header("content-type", "application/json");
        if self.config.provider.is_anthropic() {
            post = post.header("anthropic-version", messages::VERSION);
        }
        let Some(key) = &self.config.api_key else { return Ok(post) };
        let key = net::credential(key, "llm", receipts).await?;
        Ok(match self.config.provider.key_header {
            Some(name) => post.header(name, key.expose_secret()),
            None => post.bearer_auth(key.expose_secret()),
        })
    }
}
