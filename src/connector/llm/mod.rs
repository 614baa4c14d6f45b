//! A client for language models, over OpenAI's chat completions or responses, or Anthropic's messages.

mod chat;
mod context;
mod dialect;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod messages;
mod refusal;
mod response;
mod responses;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use self::dialect::{Api, Dialect};
use self::refusal::Refusal;
use super::net;
use super::net::http::{self, Http};
use crate::config::llm::{LlmConfig, Provider};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::llm::{Echo, ToolCall, Usage};
use crate::evidence::receipt::Receipts;

const MAX_RESPONSE_BYTES: usize = 4 << 20;
/// For one question, in all the forms that its refusals suggest.
const MAX_ATTEMPTS: usize = 16;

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

    pub fn append(&mut self, paragraph: &str) {
        let (Self::User { text } | Self::Assistant { text, .. } | Self::ToolResult { text, .. }) = self;
        *text += &format!("\n\n{paragraph}");
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// Shared by clones, and by the provider's other models.
    learnt: Arc<Mutex<Learnt>>,
}

/// What the provider's refusals have taught.
#[derive(Debug, Default)]
struct Learnt {
    /// By model.
    dialects: HashMap<String, Dialect>,
    refused_tools: HashSet<ToolSpec>,
}

impl Llm {
    pub fn new(config: &LlmConfig) -> Self {
        Self { config: config.clone(), learnt: Arc::default() }
    }

    /// Another model of the same provider.
    pub fn with_model(&self, model: &str) -> Self {
        Self { config: self.config.with_model(model), learnt: self.learnt.clone() }
    }

    fn learnt(&self) -> MutexGuard<'_, Learnt> {
        self.learnt.lock().unwrap_or_else(PoisonError::into_inner)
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

    /// What a model accepts cannot be told from its name, so a request that is refused for its form is sent again as
    /// the refusal asks: in another dialect, without reasoning that no longer fits, or without a tool.
    async fn negotiate(&self, request: &Request, receipts: &Receipts) -> Result<Completion, Failure> {
        let (config, mut request) = (&self.config, request.clone());
        let known = self.learnt().dialects.get(&config.model).copied();
        let mut dialect = known.unwrap_or_else(|| Dialect::expected(config));
        let mut tried = Vec::new();
        loop {
            request.tools.retain(|tool| !self.learnt().refused_tools.contains(tool));
            let (refusal, failure) = match self.attempt(&request, dialect, receipts).await? {
                Ok(completion) => {
                    if !tried.is_empty() {
                        self.learnt().dialects.insert(config.model.clone(), dialect);
                    }
                    return Ok(completion);
                }
                Err(refused) => refused,
            };
            tried.push(dialect);
            if tried.len() >= MAX_ATTEMPTS {
                return Err(failure);
            }
            if refusal.is_about_reasoning() && request.drop_bound_reasoning() {
                continue;
            }
            if let Some(tool) = refusal.refused_tool(&request.tools).filter(|_| request.tools.len() > 1) {
                tracing::warn!("the tool `{}` is left out, because {}", tool.name, failure.text);
                self.learnt().refused_tools.insert(tool.clone());
                continue;
            }
            let mut suggested = dialect.amended(&refusal, &request, config).into_iter();
            dialect = suggested.find(|amended| !tried.contains(amended)).ok_or(failure)?;
        }
    }

    async fn attempt(
        &self,
        request: &Request,
        dialect: Dialect,
        receipts: &Receipts,
    ) -> Result<Result<Completion, (Refusal, Failure)>, Failure> {
        type Read = fn(&Value, &Provider) -> Option<Completion>;
        let config = &self.config;
        let (route, body, read): (_, _, Read) = match dialect.api(request) {
            Api::Chat => ("POST /chat/completions", chat::body(request, config, dialect), chat::read),
            Api::Responses => ("POST /responses", responses::body(request, config, dialect), responses::read),
            Api::Messages => ("POST /messages", messages::body(request, config), messages::read),
        };
        let body = Value::Object(body).to_string();
        let sent_bytes = body.len();
        let mut url = config.base_url.clone();
        url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), route.trim_start_matches("POST ")));
        let post = self.request(Method::POST, url, receipts).await?.header("content-type", "application/json");
        let http = Http { service: "llm", timeout: config.timeout * 2, max_response_bytes: MAX_RESPONSE_BYTES };
        let mut response = http.send(route, post.body(body), receipts).await?;
        let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        if let Some(refusal) = Refusal::find(&response, &answer) {
            response.call.answered(false);
            let failure = refusal.failure(config).retry_after(response.retry_after());
            return Ok(Err((refusal, failure)));
        }
        let Some(completion) = read(&answer, config.provider) else {
            response.call.answered(false);
            return Err(Failure::transient("the answer is not a model's; check `base_url` in [llm]"));
        };
        Ok(Ok(completion.tidied(sent_bytes, response.body.len())))
    }

    async fn request(&self, method: Method, url: Url, receipts: &Receipts) -> Result<RequestBuilder, Failure> {
        let mut request = http::request(method, url)?;
        if self.config.provider.is_anthropic() {
            request = request.header("anthropic-version", messages::VERSION);
        }
        let Some(key) = &self.config.api_key else { return Ok(request) };
        let key = net::credential(key, "llm", receipts).await?;
        Ok(match self.config.provider.key_header {
            Some(name) => request.header(name, key.expose_secret()),
            None => request.bearer_auth(key.expose_secret()),
        })
    }
}
