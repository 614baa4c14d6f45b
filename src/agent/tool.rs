//! What a tool is, and who calls it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use crate::config::agent::Permission;
use crate::domain::id::{ApprovalId, CallId, RunId};
use crate::domain::rights::Rights;

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &Spec;

    /// `arguments` is an object, unchecked against the schema. The tool keeps its own deadline, and may be dropped
    /// at any point. The toolbox cuts the result to size and removes secrets from it.
    async fn call(&self, arguments: Value, call: &Call) -> Result<String, ToolError>;
}

/// A tool from an async function of its arguments.
pub fn from_fn<A, F>(spec: Spec, work: impl Fn(A, Call) -> F + Send + Sync + 'static) -> Arc<dyn Tool>
where
    A: DeserializeOwned,
    F: Future<Output = Result<String, ToolError>> + Send + 'static,
{
    Arc::new(FnTool { spec, work: Box::new(move |value, call| Ok(Box::pin(work(arguments(value)?, call)))) })
}

type Calling = BoxFuture<'static, Result<String, ToolError>>;

struct FnTool {
    spec: Spec,
    work: Box<dyn Fn(Value, Call) -> Result<Calling, ToolError> + Send + Sync>,
}

#[async_trait]
impl Tool for FnTool {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    async fn call(&self, arguments: Value, call: &Call) -> Result<String, ToolError> {
        let with_names = |error: ToolError| {
            let names = self.spec.parameters.get("properties").and_then(Value::as_object).into_iter().flatten();
            let names: Vec<_> = names.map(|(name, _)| name.as_str()).collect();
            let names = if names.is_empty() { "no arguments".into() } else { names.join(", ") };
            ToolError::Failed(format!("{error}; {} takes {names}", self.spec.name))
        };
        (self.work)(arguments, call.clone()).map_err(with_names)?.await
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Spec {
    /// At most 64 of `A-Za-z0-9_-`.
    pub name: String,
    pub description: String,
    /// The JSON Schema of an object.
    pub parameters: Value,
    /// It changes something or reaches outside, so a marked caller needs approval.
    pub effect: bool,
    /// Its result, and its error, is outside text, and marks the caller.
    pub outside: bool,
    /// What it writes stays where every other caller can read it.
    pub writes_for_all: bool,
    /// It may be called again under the same `Call::id` after a crash.
    pub repeatable: bool,
    /// What holds unless the configuration says otherwise.
    pub permission: Permission,
}

impl Spec {
    /// An allowed tool that only reads, and whose arguments are an `A`.
    pub fn new<A: JsonSchema>(name: &str, description: &str) -> Self {
        let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        let mut schema = settings.into_generator().into_root_schema_for::<A>();
        for noise in ["title", "description"] {
            schema.remove(noise);
        }

        Self {
            name: name.into(),
            description: description.into(),
            parameters: super::schema::portable(std::mem::take(schema.ensure_object())),
            effect: false,
            outside: false,
            writes_for_all: false,
            repeatable: true,
            permission: Permission::Allow,
        }
    }

    /// An effect is not repeatable unless it then says so.
    pub fn effect(self) -> Self {
        Self { effect: true, repeatable: false, ..self }
    }

    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    pub fn outside(self) -> Self {
        Self { outside: true, ..self }
    }

    pub fn writes_for_all(self) -> Self {
        Self { writes_for_all: true, ..self }
    }

    pub fn permission(self, permission: Permission) -> Self {
        Self { permission, ..self }
    }
}

/// Its text goes to the model, so it says what to do next.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ToolError {
    #[error("{0}")]
    Failed(String),
    /// No answer came, so it may have taken effect. A run makes the same call again only with approval.
    #[error("{0}")]
    Unknown(String),
    /// Not yet. A run sleeps until that has ended, and then makes the call again under the same id.
    #[error("this waits for {0}; call again with the same arguments once that has ended")]
    Waiting(Wait),
}

impl ToolError {
    pub fn failed(text: impl Into<String>) -> Self {
        Self::Failed(text.into())
    }
}

impl From<anyhow::Error> for ToolError {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, strum::Display)]
pub enum Wait {
    #[strum(to_string = "the approval {0}")]
    Approval(ApprovalId),
    #[strum(to_string = "the run {0}")]
    Run(RunId),
}

/// Reads a tool's arguments, with an error that names the field.
pub fn arguments<A: DeserializeOwned>(arguments: Value) -> Result<A, ToolError> {
    serde_path_to_error::deserialize(arguments).map_err(|error| ToolError::Failed(format!("bad arguments: {error}")))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Who {
    Run(RunId),
    /// `postroom tools call`.
    Operator,
    /// A client of the MCP server.
    Client {
        approver: bool,
    },
}

/// Clones share the mark, so keep one for as long as the caller remembers what it has read.
#[derive(Debug, Clone)]
pub struct Caller {
    pub who: Who,
    marked: Arc<AtomicBool>,
    rights: Rights,
}

impl Caller {
    pub fn new(who: Who, marked: bool) -> Self {
        Self { who, marked: Arc::new(marked.into()), rights: Rights::default() }
    }

    /// The same caller, with the same mark, and these rights.
    pub(super) fn with_rights(&self, rights: Rights) -> Self {
        Self { rights, ..self.clone() }
    }

    /// What it hands on now.
    pub(super) fn rights(&self) -> Rights {
        Rights { marked: self.is_marked(), ..self.rights.clone() }
    }

    /// Whether it has read outside text. What it leaves behind must carry the mark on.
    pub fn is_marked(&self) -> bool {
        self.marked.load(Ordering::SeqCst)
    }

    /// For a tool whose result is outside text only sometimes.
    pub fn mark(&self) {
        self.marked.store(true, Ordering::SeqCst);
    }
}

#[derive(Debug, Clone)]
pub struct Call {
    /// The same when the call is made again after a crash or a wait.
    pub id: CallId,
    pub caller: Caller,
}
