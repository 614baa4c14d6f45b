//! A strict stand-in for a language model's provider. It refuses what that provider is reported to refuse, answers
//! as it is scripted, and records each request.

#![allow(dead_code, reason = "src/connector/llm/tests.rs includes this too, and each side uses only a part")]

mod ollama;
mod responses;
mod rules;
mod wire;

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

pub const KEY: &str = "stand-in-model-key";

/// Each server's name, base path, key variable and a model with its quirks. The last three are reached as `openai`.
pub const PROVIDERS: [(&str, &str, &str, &str); 14] = [
    ("openai", "/v1", "OPENAI_API_KEY", "gpt-5.6"),
    ("azure", "/openai/v1", "AZURE_OPENAI_API_KEY", "my-deployment"),
    ("anthropic", "/v1", "ANTHROPIC_API_KEY", "claude-haiku-5-5"),
    ("ollama", "/v1", "", "llama3.2"),
    ("groq", "/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-20b"),
    ("deepseek", "", "DEEPSEEK_API_KEY", "deepseek-flash"),
    ("kimi", "/v1", "KIMI_API_KEY", "kimi-k3"),
    ("dashscope", "/compatible-mode/v1", "DASHSCOPE_API_KEY", "qwen3-32b"),
    ("siliconflow", "/v1", "SILICONFLOW_API_KEY", "deepseek-ai/DeepSeek-V4-Flash"),
    ("doubao", "/api/v3", "DOUBAO_API_KEY", "doubao-seed-2-0-lite-260428"),
    ("openrouter", "/api/v1", "OPENROUTER_API_KEY", "google/gemini-3.5-flash"),
    ("openai-responses", "/v1", "OPENAI_API_KEY", "gpt-6-astra"),
    ("gemini", "/v1beta/openai", "OPENAI_API_KEY", "gemini-3.5-flash"),
    ("mistral", "/v1", "OPENAI_API_KEY", "mistral-small"),
];

#[derive(Clone, Debug)]
pub enum Answer {
    Text(String),
    /// Each tool's name, and its arguments as the model writes them.
    Calls(Vec<(String, String)>),
    /// Text that ends at the limit of tokens.
    CutOff(String),
    /// A status and a body, as they are. A 429 carries `Retry-After: 1`.
    Raw(u16, String),
    /// Given only after [`Model::release`].
    Held(Box<Answer>),
}

impl Answer {
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub fn call(tool: &str, arguments: impl ToString) -> Self {
        Self::Calls(vec![(tool.into(), arguments.to_string())])
    }

    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Self::Raw(status, json!({ "error": { "message": message, "type": code, "code": code } }).to_string())
    }

    pub fn held(self) -> Self {
        Self::Held(Box::new(self))
    }
}

/// A request, read the same way in every wire format.
#[derive(Clone, Debug)]
pub struct Asked {
    pub body: Value,
    pub headers: HeaderMap,
}

impl Asked {
    pub fn system(&self) -> String {
        self.body["system"].as_str().map_or_else(|| self.said_by("system").concat(), str::to_owned)
    }

    pub fn user_texts(&self) -> Vec<String> {
        self.said_by("user")
    }

    pub fn tool_results(&self) -> Vec<String> {
        let blocks = items(&self.body["messages"]).iter().flat_map(|message| items(&message["content"]));
        let results = blocks.filter(|block| block["type"] == "tool_result").map(|block| text(&block["content"]));
        let outputs = items(&self.body["input"]).iter().filter_map(|item| item["output"].as_str());
        results.chain(outputs).map(str::to_owned).chain(self.said_by("tool")).collect()
    }

    pub fn tools(&self) -> Vec<&str> {
        items(&self.body["tools"]).iter().map(|tool| text(&tool.get("function").unwrap_or(tool)["name"])).collect()
    }

    /// Whether these words are anywhere in the request.
    pub fn mentions(&self, words: &str) -> bool {
        let quoted = json!(words).to_string();
        self.body.to_string().contains(quoted.strip_prefix('"').unwrap().strip_suffix('"').unwrap())
    }

    pub fn history(&self) -> &[Value] {
        items(self.body.get("input").unwrap_or(&self.body["messages"]))
    }

    fn said_by(&self, role: &str) -> Vec<String> {
        let messages = self.history().iter().filter(|message| message["role"] == role);
        let texts = messages.flat_map(|message| {
            let blocks = items(&message["content"]).iter().filter_map(|block| block["text"].as_str());
            message["content"].as_str().into_iter().chain(blocks)
        });
        texts.map(str::to_owned).collect()
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

type Responder = Box<dyn FnMut(&Asked) -> Answer + Send>;

struct Script {
    queue: VecDeque<Answer>,
    responder: Responder,
    requests: Vec<Asked>,
    refusals: Vec<String>,
    context: Option<usize>,
}

struct Shared {
    provider: &'static str,
    path: &'static str,
    model: &'static str,
    script: Mutex<Script>,
    released: watch::Sender<bool>,
}

pub struct Model {
    address: SocketAddr,
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

impl Model {
    /// Answers 500 until it is scripted.
    pub fn start(provider: &str) -> Self {
        let (provider, path, _, model) = PROVIDERS.into_iter().find(|(name, ..)| *name == provider).unwrap();
        let responder = Box::new(|_: &Asked| Answer::error(500, "server_error", "the script has run out"));
        let script =
            Script { queue: VecDeque::new(), responder, requests: Vec::new(), refusals: Vec::new(), context: None };
        let released = watch::Sender::new(false);
        let shared = Arc::new(Shared { provider, path, model, script: Mutex::new(script), released });
        let router = Router::new().fallback(serve).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async { axum::serve(TcpListener::from_std(listener).unwrap(), router).await });
        Self { address, shared, runtime: Some(runtime) }
    }

    pub fn base_url(&self) -> String {
        format!("http://{}{}", self.address, self.shared.path)
    }

    /// An `[llm]` table that asks this server.
    pub fn table(&self) -> Value {
        let Shared { provider, model, .. } = *self.shared;
        let provider = if ["openai-responses", "gemini", "mistral"].contains(&provider) { "openai" } else { provider };
        json!({ "provider": provider, "model": model, "base_url": self.base_url(), "api_key": KEY })
    }

    /// From now on it counts tokens, and cuts a request down to this many as Ollama does.
    pub fn set_context(&self, tokens: usize) {
        self.shared.script.lock().unwrap().context = Some(tokens);
    }

    /// These are given in order, before any from [`Self::answer_with`].
    pub fn queue(&self, answers: impl IntoIterator<Item = Answer>) {
        self.shared.script.lock().unwrap().queue.extend(answers);
    }

    pub fn always(&self, answer: Answer) {
        self.answer_with(move |_| answer.clone());
    }

    pub fn answer_with(&self, responder: impl FnMut(&Asked) -> Answer + Send + 'static) {
        self.shared.script.lock().unwrap().responder = Box::new(responder);
    }

    /// Lets every held answer go, now and from now on.
    pub fn release(&self) {
        self.shared.released.send_replace(true);
    }

    /// The requests that reached the script, held ones included.
    pub fn requests(&self) -> Vec<Asked> {
        self.shared.script.lock().unwrap().requests.clone()
    }

    /// Why the other requests were refused.
    pub fn refusals(&self) -> Vec<String> {
        self.shared.script.lock().unwrap().refusals.clone()
    }
}

impl Drop for Model {
    /// A plain drop would panic inside an async test.
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn serve(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let context = shared.script.lock().unwrap().context;
    if (shared.provider, uri.path()) == ("ollama", "/api/ps") {
        return ollama::loaded(shared.model, context).to_string().into_response();
    }
    let mut asked = Asked { body: serde_json::from_slice(&body).unwrap_or_default(), headers };
    let mut input_tokens = 100;
    let (mut answer, turn) = {
        let mut script = shared.script.lock().unwrap();
        let answer = match rules::check(shared.provider, uri.path().strip_prefix(shared.path), &asked) {
            Ok(()) => {
                input_tokens = context.map_or(input_tokens, |context| ollama::cut(&mut asked.body, context));
                script.requests.push(asked.clone());
                script.queue.pop_front().unwrap_or_else(|| (script.responder)(&asked))
            }
            Err((status, why)) => {
                script.refusals.push(why.clone());
                wire::refusal(shared.provider, status, &why)
            }
        };
        (answer, script.requests.len())
    };
    while let Answer::Held(held) = answer {
        shared.released.subscribe().wait_for(|released| *released).await.unwrap();
        answer = *held;
    }
    match answer {
        Answer::Raw(429, body) => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")], body).into_response(),
        Answer::Raw(status, body) => (StatusCode::from_u16(status).unwrap(), body).into_response(),
        answer => wire::completion(shared.provider, &asked, &answer, turn, input_tokens).into_response(),
    }
}
