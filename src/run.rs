//! A run of the agent that is yet to start, as a plan or a caller hands it to the store.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::action::Destination;
use crate::grant::Grant;
use crate::id::{KeyedHash, MessageId, RunId};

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
    pub grant: Grant,
    /// The steps of its workflow whose answers it needs, by name.
    pub needs: Vec<(String, RunId)>,
    /// It makes the run a sub-agent's.
    pub handoff: Option<Handoff>,
    /// How many sub-agents deep it is.
    pub depth: u8,
    /// Where the answer goes.
    pub channels: Vec<Destination>,
    pub answers_in_chat: bool,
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
