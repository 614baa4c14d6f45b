//! What the ledger can say of the agent. No task, argument, result or answer is in it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::entry::Fact;
use super::keys::Keys;
use super::receipt::Receipt;
use crate::domain::id::{ApprovalId, CallId, KeyedHash, Literal, RunId};
use crate::domain::llm::Usage;
use crate::domain::run::{Run, RunEnding, Step, ToolOutcome};

/// Any other tool's name is the operator's text or a server's.
const BUILT_IN: &str = "read_file write_file execute_command code_interpreter calculator current_time \
    rewrite_todo_list update_todo_status final_answer search_messages read_message explain_message list_cases \
    settle_case free_times draft_reply archive_message undo_action verify_bundle send_email send_telegram_message \
    send_slack_message send_discord_message request_admin_approval request_admin_input respond_to_request \
    list_pending_requests set_timer set_recurring_timer cancel_timer list_timers get_timer_status spawn_subagent \
    send_message_to_subagent cancel_subagent get_subagent_status";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum AgentEvent {
    /// A run was stored. It is `marked` when it begins with outside text.
    Woken {
        parent: Option<RunId>,
        marked: bool,
    },
    /// The model was asked.
    Consulted {
        input_tokens: u64,
        output_tokens: u64,
    },
    /// A call passed the policy, and began.
    Calling {
        call: CallId,
        tool: ToolName,
        effect: bool,
        approval: Option<ApprovalId>,
    },
    /// A call ended, or was refused. From `marked` on, the caller has read outside text.
    Called {
        call: CallId,
        tool: ToolName,
        outcome: ToolOutcome,
        marked: bool,
    },
    Ended {
        ending: RunEnding,
        marked: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolName {
    BuiltIn(Literal),
    Other(KeyedHash),
}

impl ToolName {
    pub fn new(keys: &Keys, name: &str) -> Self {
        match BUILT_IN.split_whitespace().find(|known| *known == name) {
            Some(known) => Self::BuiltIn(known.into()),
            None => Self::Other(keys.hash("tool", name)),
        }
    }
}

impl AgentEvent {
    pub fn of(step: &Step, keys: &Keys) -> Option<Self> {
        Some(match step {
            Step::Thought { usage, .. } | Step::Reflected { usage, .. } => Self::consulted(*usage),
            Step::Faltered { .. } => Self::consulted(Usage::default()),
            Step::Calling { call, tool, effect, approval, .. } => {
                let tool = ToolName::new(keys, tool);
                Self::Calling { call: call.clone(), tool, effect: *effect, approval: approval.clone() }
            }
            Step::Called { call, tool, outcome, marked, .. } => {
                Self::Called { call: call.clone(), tool: ToolName::new(keys, tool), outcome: *outcome, marked: *marked }
            }
            Step::Ended { ending, marked, .. } => Self::Ended { ending: *ending, marked: *marked },
            _ => return None,
        })
    }

    pub fn consulted(usage: Usage) -> Self {
        Self::Consulted { input_tokens: usage.input, output_tokens: usage.output }
    }

    pub fn fact(self, run: Option<&Run>, receipts: Vec<Receipt>) -> Fact {
        let (message, run) = (run.and_then(|run| run.message.clone()), run.map(|run| run.id.clone()));
        Fact::Agent { run, message, event: self, receipts }
    }

    pub fn outside_a_run(self) -> Fact {
        self.fact(None, Vec::new())
    }

    /// For a message's story, which the other events would only crowd.
    pub fn sentence(&self) -> Option<String> {
        Some(match self {
            Self::Woken { .. } => "Woke the agent.".into(),
            Self::Called { tool: ToolName::BuiltIn(name), outcome, .. } => {
                format!("The agent called {name}: {outcome}.")
            }
            Self::Called { outcome, .. } => format!("The agent called another tool: {outcome}."),
            Self::Ended { ending, .. } => format!("The agent's run ended: {}.", ending.to_string().replace('_', " ")),
            Self::Consulted { .. } | Self::Calling { .. } => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;

    use super::BUILT_IN;
    use crate::config::Config;
    use crate::installation::{self, Postroom};

    #[tokio::test]
    async fn the_built_in_names_are_exactly_the_agents_tools() {
        let folder = tempfile::tempdir().unwrap();
        let config = Config::parse("", None, folder.path()).unwrap();
        let database = installation::database(&config).await.unwrap();
        let postroom = Arc::new(Postroom::open(config, database, None).await.unwrap());
        let specs = crate::agent::toolbox(&postroom).list();
        let tools: BTreeSet<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
        assert_eq!(BUILT_IN.split_whitespace().collect::<BTreeSet<_>>(), tools);
    }
}
