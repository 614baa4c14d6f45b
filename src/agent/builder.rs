//! The public interface: the same loop and the same approvals, on a store that lasts for one run.

use std::fmt::Display;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use chrono::Utc;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::event::Event;
use super::follow::{Follower, Halt};
use super::mcp::Servers;
use super::task::MAX_TASK_BYTES;
use super::tool::{self, Permission, Spec, ToolError};
use super::toolbox::Toolbox;
use crate::config::Config;
use crate::config::llm::Choice;
use crate::connector::net::tls;
use crate::domain::case::Actor;
use crate::domain::run::NewRun;
use crate::domain::scrub::scrub;
use crate::installation::{self, Postroom};

type Confirm = Box<dyn Fn(String) -> BoxFuture<'static, bool> + Send + Sync>;
type Subscriber = Box<dyn Fn(&Event) + Send + Sync>;

/// A model that works with tools. It needs a Tokio runtime, and no configuration file or daemon.
#[must_use]
pub struct Agent {
    model: Choice,
    llm: Map<String, Value>,
    instructions: String,
    tools: Vec<Tool>,
    servers: Vec<Value>,
    confirm: Option<Confirm>,
    subscribers: Vec<Subscriber>,
}

/// An async function that the model may call.
#[must_use]
pub struct Tool {
    spec: Spec,
    make: Box<dyn Fn(Spec) -> Arc<dyn tool::Tool> + Send + Sync>,
}

/// Why a run gave no answer.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Tool {
    /// The name is at most 64 of `A-Za-z0-9_-`. The model is shown the schema of `A`, with its doc comments, and
    /// gets the function's result or error as text. Give `A` `#[serde(deny_unknown_fields)]`, so that an argument which
    /// the model has made up is refused.
    ///
    /// Unless you say otherwise, the tool is taken to change nothing and to return only your own words.
    pub fn new<A, F, T, E>(name: &str, description: &str, function: impl Fn(A) -> F + Send + Sync + 'static) -> Self
    where
        A: JsonSchema + DeserializeOwned + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
        T: Display,
        E: Display,
    {
        let function = Arc::new(function);
        let make = move |spec| {
            let function = function.clone();
            tool::from_fn(spec, move |arguments: A, _| {
                let called = function(arguments);
                async move { called.await.map(|done| done.to_string()).map_err(|e| ToolError::Failed(e.to_string())) }
            })
        };
        Self { spec: Spec::new::<A>(name, description), make: Box::new(make) }
    }

    /// It changes something or reaches outside, so it needs confirmation once the run has read outside text.
    pub fn effect(self) -> Self {
        Self { spec: self.spec.effect(), ..self }
    }

    /// Its result may hold a stranger's words.
    pub fn outside_text(self) -> Self {
        Self { spec: self.spec.outside(), ..self }
    }

    /// Each call needs confirmation.
    pub fn always_confirm(self) -> Self {
        Self { spec: self.spec.permission(Permission::Approve), ..self }
    }
}

impl Agent {
    /// The provider is one of those that `[llm]` takes, and its usual variables are read as they are there.
    pub fn new(provider: &str, model: &str) -> Self {
        Self {
            model: Choice { provider: Some(provider.into()), model: Some(model.into()) },
            llm: Map::new(),
            instructions: String::new(),
            tools: Vec::new(),
            servers: Vec::new(),
            confirm: None,
            subscribers: Vec::new(),
        }
    }

    /// Another address than the provider's usual one.
    pub fn base_url(mut self, url: &str) -> Self {
        self.llm.insert("base_url".into(), url.into());
        self
    }

    /// In place of the provider's usual variable.
    pub fn api_key(mut self, key: &str) -> Self {
        self.llm.insert("api_key".into(), key.into());
        self
    }

    /// Added to the system prompt.
    pub fn instructions(self, instructions: &str) -> Self {
        Self { instructions: instructions.into(), ..self }
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Adds the tools of an MCP server that is started for each run, as `<name>_<tool>`. They count as effects, and
    /// their results as outside text. Of the environment, the server gets little more than `PATH` and `env`.
    pub fn mcp_command(mut self, name: &str, command: &str, args: &[&str], env: &[(&str, &str)]) -> Self {
        let env: Map<_, _> = env.iter().map(|&(name, value)| (name.to_owned(), Value::from(value))).collect();
        let here = std::env::current_dir().unwrap_or_else(|_| "/".into()).display().to_string();
        self.servers.push(json!({ "name": name, "command": command, "args": args, "env": env, "working_dir": here }));
        self
    }

    /// As [`mcp_command`](Self::mcp_command), for a server over HTTP.
    pub fn mcp_url(mut self, name: &str, url: &str, headers: &[(&str, &str)]) -> Self {
        let headers: Map<_, _> = headers.iter().map(|&(name, value)| (name.to_owned(), Value::from(value))).collect();
        self.servers.push(json!({ "name": name, "url": url, "headers": headers }));
        self
    }

    /// Decides a call that needs confirmation, from a text that shows it. Without this, each such call is refused.
    pub fn confirm<F>(self, decide: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        Self { confirm: Some(Box::new(move |question| Box::pin(decide(question)))), ..self }
    }

    /// Adds a subscriber to the lifecycle events.
    pub fn on_event(mut self, subscriber: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.subscribers.push(Box::new(subscriber));
        self
    }

    /// Works on `task` until there is an answer, within the default limits. No run remembers another.
    pub async fn run(&self, task: &str) -> Result<String, Error> {
        self.try_run(task).await.map_err(|error| Error(scrub(&format!("{error:#}")).into_owned()))
    }

    async fn try_run(&self, task: &str) -> anyhow::Result<String> {
        if task.trim().is_empty() || task.len() > MAX_TASK_BYTES {
            bail!("give a task of 1 to {MAX_TASK_BYTES} bytes");
        }
        tls::install_provider();
        let folder = tempfile::tempdir().context("cannot make a folder for the run's store")?;
        let settings = json!({ "llm": self.llm, "mcp": self.servers, "agent": { "instructions": self.instructions } });
        let mut config = Config::parse(&toml::to_string(&settings)?, None, folder.path())?;
        config.llm = config.llm_table.resolve(&self.model)?;
        let database = installation::database(&config).await?;
        let postroom = Arc::new(Postroom::open(config, database, None).await?);
        let store = &postroom.store;

        let tools = self.tools.iter().map(|tool| (tool.make)(tool.spec.clone())).collect();
        let toolbox = Arc::new(Toolbox::new(&postroom, tools, Servers::start(&postroom.config, None)).without_own());
        toolbox.servers.loaded().await;
        if let Some((name, error)) = toolbox.servers.status().errors.first_key_value() {
            bail!("MCP server `{name}`: {error}");
        }
        let new = NewRun::asked(store.keys(), "", task.into(), None, None);
        let run = store.start_runs(vec![new], Utc::now()).await?.pop().context("the run is gone")?;
        let (id, mut follower) = (run.id.clone(), Follower::new(&postroom, run));
        let mut show = |event: &Event| self.subscribers.iter().for_each(|subscriber| subscriber(event));
        while let Halt::Asks(request) = follower.next(&|| toolbox.clone(), &mut show).await? {
            let approve = match &self.confirm {
                Some(confirm) => confirm(request.question).await,
                None => false,
            };
            store.decide(&request.id, approve, None, Actor::Operator, Utc::now()).await?;
        }
        let run = store.run(&id).await?.context("the run is gone")?;
        toolbox.servers.close().await;
        store.close().await;
        run.error.map_or(Ok(run.final_answer.unwrap_or_default()), |error| Err(anyhow!(error)))
    }
}
