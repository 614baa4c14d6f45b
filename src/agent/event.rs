//! Lifecycle events. They are read off the stored steps, so any process can follow any run, from any point.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::Value;

use crate::domain::run::{Metrics, RunState, Step, StoredStep, ToolOutcome};
use crate::domain::text::one_line;

const SHOWN_CHARS: usize = 160;

/// Something that happened in a run. As JSON it is what `GET /agent/events` sends.
#[derive(Debug, Clone, Serialize)]
pub struct Event {
    run: String,
    at: DateTime<Utc>,
    #[serde(flatten)]
    kind: Kind,
}

#[derive(Debug, Clone, Serialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Kind {
    SessionStarted,
    StatusChanged { status: RunState, waits_for: Option<String> },
    IterationStarted { iteration: u64 },
    IterationCompleted { iteration: u64 },
    ToolCalled { tool: String, arguments: Value },
    ToolCompleted { tool: String, result: String, millis: u64 },
    ToolFailed { tool: String, outcome: ToolOutcome, error: String },
    Reflection { score: u8, feedback: String, accepted: bool },
    FinalAnswer { answer: String },
    Metrics(Metrics),
    Error { error: String, fatal: bool },
    SessionEnded { success: bool },
}

impl Event {
    /// Such as `tool_called` or `final_answer`.
    pub fn name(&self) -> &'static str {
        (&self.kind).into()
    }

    pub(crate) fn is_of(&self, run: &str) -> bool {
        self.run == run
    }

    pub(crate) fn of(stored: &StoredStep) -> Vec<Self> {
        let status = |status| Kind::StatusChanged { status, waits_for: None };
        let kinds = match stored.step.clone() {
            Step::Started { .. } => vec![Kind::SessionStarted, status(RunState::Running)],
            Step::Thinking { iteration, .. } => vec![Kind::IterationStarted { iteration }],
            Step::Thought { iteration, tool_calls, .. } => {
                Vec::from_iter(tool_calls.is_empty().then_some(Kind::IterationCompleted { iteration }))
            }
            Step::Faltered { error, .. } | Step::Corrected { text: error } => vec![Kind::Error { error, fatal: false }],
            Step::Calling { tool, arguments, .. } => vec![Kind::ToolCalled { tool, arguments }],
            Step::Called { iteration, tool, outcome, result, left, millis, .. } => {
                let ended = match outcome {
                    ToolOutcome::Done => Kind::ToolCompleted { tool, result, millis },
                    _ => Kind::ToolFailed { tool, outcome, error: result },
                };
                [ended].into_iter().chain((left == 0).then_some(Kind::IterationCompleted { iteration })).collect()
            }
            Step::Waiting { on } => vec![Kind::StatusChanged { status: RunState::Waiting, waits_for: Some(on) }],
            Step::Resumed => vec![status(RunState::Running)],
            Step::Reflected { score, feedback, accepted, .. } => vec![Kind::Reflection { score, feedback, accepted }],
            Step::Ended { ending, answer, error, metrics, .. } => {
                let success = ending.state() == RunState::Completed;
                let answer = answer.filter(|_| success).map(|answer| Kind::FinalAnswer { answer });
                let outcome = answer.into_iter().chain(error.map(|error| Kind::Error { error, fatal: true }));
                outcome
                    .chain([Kind::Metrics(metrics), status(ending.state()), Kind::SessionEnded { success }])
                    .collect()
            }
        };
        kinds.into_iter().map(|kind| Self { run: stored.run.to_string(), at: stored.at, kind }).collect()
    }
}

/// One line, which is safe for a terminal.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = match &self.kind {
            Kind::SessionStarted | Kind::SessionEnded { .. } => self.run.clone(),
            Kind::StatusChanged { status, waits_for: Some(id) } => format!("{status} for {id}"),
            Kind::StatusChanged { status, .. } => status.to_string(),
            Kind::IterationStarted { iteration } | Kind::IterationCompleted { iteration } => iteration.to_string(),
            Kind::ToolCalled { tool, arguments } => format!("{tool} {arguments}"),
            Kind::ToolCompleted { tool, result: text, .. } | Kind::ToolFailed { tool, error: text, .. } => {
                format!("{tool} {text}")
            }
            Kind::Reflection { score, feedback, .. } => format!("{score} of 10. {feedback}"),
            Kind::FinalAnswer { answer: text } | Kind::Error { error: text, .. } => text.clone(),
            Kind::Metrics(used) => format!(
                "iterations {}, tool calls {}, tokens in {} and out {}, {} ms",
                used.iterations, used.tool_calls_count, used.input_tokens, used.output_tokens, used.millis
            ),
        };
        write!(f, "{}: {}", self.name().replace('_', " "), one_line(&detail, SHOWN_CHARS))
    }
}
