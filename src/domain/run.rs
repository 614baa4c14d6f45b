//! A run of the agent and its steps, as they are stored.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::domain::action::Destination;
use crate::domain::id::{ApprovalId, CallId, KeyedHash, MessageId, RunId};
use crate::domain::llm::{Echo, ToolCall, Usage};
use crate::domain::rights::Rights;

/// A run that is yet to start, as a plan or a caller hands it to the store.
#[derive(Debug, Clone)]
pub struct NewRun {
    pub id: RunId,
    /// The message that woke it.
    pub message: Option<MessageId>,
    pub parent: Option<RunId>,
    pub conversation: Option<KeyedHash>,
    /// A person asked for it just now.
    pub by_person: bool,
    pub task: String,
    pub brief: Brief,
}

impl NewRun {
    pub fn new(id: RunId, task: String, brief: Brief) -> Self {
        Self { id, message: None, parent: None, conversation: None, by_person: false, task, brief }
    }
}

/// How a run is to work. It holds nobody's words.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Brief {
    /// A named agent or a workflow.
    pub agent: Option<String>,
    pub rights: Rights,
    /// The steps of its workflow whose answers it needs, by name.
    pub needs: Vec<(String, RunId)>,
    /// It makes the run a sub-agent's.
    pub handoff: Option<Handoff>,
    /// How many sub-agents deep it is.
    pub depth: u8,
    /// Where the answer goes.
    pub channels: Vec<Destination>,
    pub answers_in_chat: bool,
    /// A route started it, on somebody else's message.
    pub routed: bool,
}

/// How a sub-agent was briefed. The text is its run's task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Handoff {
    pub strategy: Strategy,
    /// The text's estimated size.
    pub tokens: u64,
    /// What the model spent on writing it.
    pub cost_tokens: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    #[default]
    Minimal,
    LlmGenerated,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunState {
    Queued,
    Running,
    /// For an approval, or for another run.
    Waiting,
    Completed,
    Failed,
    Cancelled,
}

impl RunState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

/// Why a run ended.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunEnding {
    Answered,
    StepLimit,
    TimeLimit,
    TokenLimit,
    /// Reflection never gave its answer the least score.
    LowScore,
    /// The provider refused the request, or stayed out of reach.
    ModelFailed,
    /// The provider refused the key.
    Blocked,
    /// The model's answers could not be used.
    Unusable,
    /// A step of its workflow failed.
    StepFailed,
    /// Its agent is no longer configured, or Postroom is at fault.
    Broken,
    Cancelled,
}

impl RunEnding {
    pub fn state(self) -> RunState {
        match self {
            Self::Answered => RunState::Completed,
            Self::Cancelled => RunState::Cancelled,
            _ => RunState::Failed,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Metrics {
    /// The model's turns.
    pub iterations: u64,
    pub tool_calls_count: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The time spent on the model and on tools. Waiting does not count.
    pub millis: u64,
}

impl Metrics {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TodoItem {
    pub id: usize,
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
    Cancelled,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Run {
    pub seq: u64,
    pub id: RunId,
    pub state: RunState,
    pub ending: Option<RunEnding>,
    /// The named agent or the workflow.
    pub agent: Option<String>,
    /// The message that woke it.
    pub message: Option<MessageId>,
    /// The run that started it, as a sub-agent or a workflow's step.
    pub parent: Option<RunId>,
    #[serde(skip)]
    pub root: RunId,
    /// Equal for the runs that remember each other.
    #[schema(value_type = Option<String>)]
    pub conversation: Option<KeyedHash>,
    /// It has read outside text.
    pub marked: bool,
    pub task: String,
    pub handoff: Option<Handoff>,
    pub final_answer: Option<String>,
    pub error: Option<String>,
    /// An approval's id, or another run's.
    pub waits_for: Option<String>,
    pub todo_items: Vec<TodoItem>,
    #[serde(flatten)]
    pub metrics: Metrics,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    #[serde(skip)]
    pub brief: Brief,
}

impl Run {
    /// Its answer or, after a failure, why there is none.
    pub fn result(&self) -> String {
        match (&self.final_answer, &self.error) {
            (Some(answer), None) => answer.clone(),
            (Some(answer), Some(error)) => format!("The run failed: {error}. Its last answer was:\n{answer}"),
            (None, Some(error)) => format!("The run failed: {error}."),
            (None, None) => format!("The run is {}.", self.state),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ToolOutcome {
    Done,
    Failed,
    /// The policy, an approver or shadow mode said no.
    Refused,
    /// It may have taken effect.
    Unknown,
}

/// Each is stored before the next begins, and a run is nothing but what they add up to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    Started {
        /// The earlier runs of its conversation that fit into its context.
        remembered: Vec<RunId>,
        marked: bool,
    },
    Thinking {
        iteration: u64,
        /// What the model is told of where things stand. Every later request repeats it unchanged.
        #[serde(default)]
        status: String,
    },
    Thought {
        iteration: u64,
        /// The size of the request's text.
        #[serde(default)]
        asked_bytes: u64,
        text: String,
        tool_calls: Vec<ToolCall>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        echo: Option<Echo>,
        cut_off: bool,
        /// By the provider's count of tokens, the model was not shown its tools.
        blind: bool,
        usage: Usage,
        millis: u64,
    },
    /// The model failed, and is asked again later.
    Faltered {
        error: String,
        retry_at: DateTime<Utc>,
        millis: u64,
    },
    /// The model is told why its answer is of no use.
    Corrected {
        text: String,
    },
    /// From here on the call may have taken effect.
    Calling {
        call: CallId,
        tool: String,
        arguments: Value,
        effect: bool,
        approval: Option<ApprovalId>,
    },
    Called {
        iteration: u64,
        call: CallId,
        tool: String,
        outcome: ToolOutcome,
        result: String,
        marked: bool,
        /// The new list, if the call changed it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        todo: Option<Vec<TodoItem>>,
        /// How many calls of this iteration follow.
        left: usize,
        millis: u64,
    },
    Waiting {
        /// An approval's id, or a run's.
        on: String,
    },
    Resumed,
    Reflected {
        score: u8,
        feedback: String,
        accepted: bool,
        usage: Usage,
        millis: u64,
    },
    Ended {
        ending: RunEnding,
        answer: Option<String>,
        error: Option<String>,
        marked: bool,
        metrics: Metrics,
    },
}

#[derive(Debug, Clone)]
pub struct StoredStep {
    /// Among the steps of all runs.
    pub seq: u64,
    pub run: RunId,
    pub at: DateTime<Utc>,
    pub step: Step,
}

/// A run with every step that it has taken.
#[derive(Debug, Serialize, ToSchema)]
pub struct Trajectory {
    #[serde(flatten)]
    pub run: Run,
    /// Each has `step`, which says what kind it is, and `at`.
    #[schema(value_type = Vec<Object>)]
    pub steps: Vec<Value>,
}

impl Trajectory {
    /// Leaves out the model's reasoning, which is kept only for its provider.
    pub fn new(run: Run, steps: &[StoredStep]) -> Self {
        let shown = |stored: &StoredStep| {
            let mut step = serde_json::to_value(&stored.step).unwrap_or_default();
            if let Some(fields) = step.as_object_mut() {
                fields.remove("echo");
                fields.insert("at".into(), serde_json::json!(stored.at));
            }
            step
        };
        Self { run, steps: steps.iter().map(shown).collect() }
    }
}
