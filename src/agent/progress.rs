//! What a run's steps add up to. Pure, so that a run that resumes is exactly where it was.

use std::collections::{BTreeMap, VecDeque};

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::Value;

use super::prompt::quote;
use super::todo::FINAL_ANSWER;
use crate::connector::llm::Turn;
use crate::domain::id::RunId;
use crate::domain::llm::{Size, ToolCall, Usage};
use crate::domain::run::{Metrics, Step, StoredStep, TodoItem, ToolOutcome};

#[derive(Debug, Default)]
pub struct Progress {
    pub steps: u64,
    pub metrics: Metrics,
    pub marked: bool,
    pub todo: Vec<TodoItem>,
    /// Absent until it has started.
    pub remembered: Option<Vec<RunId>>,
    /// What followed the task.
    pub turns: Vec<Turn>,
    /// Each status that the model was told, by the number of `turns` that there were at the time. One that got no
    /// answer is replaced by the next.
    pub statuses: BTreeMap<usize, String>,
    /// The size of the latest request.
    pub asked: Option<Size>,
    /// The calls that the model has asked for, and that have no result yet.
    pub pending: VecDeque<ToolCall>,
    /// The tool and the arguments of the first of them, once it may have taken effect.
    pub begun: Option<(String, Value)>,
    /// Calls that ended with no answer.
    pub may_have_run: Vec<(String, Value)>,
    pub counts: BTreeMap<String, u64>,
    pub answer: Option<Proposal>,
    /// As the latest `Step::Thought` says.
    pub blind: bool,
    pub thinking: bool,
    pub waiting: bool,
    /// The model's failures since it last answered.
    pub falters: u32,
    pub corrections: u32,
    pub reflections: u32,
}

/// An answer that has yet to be accepted.
#[derive(Debug, Clone)]
pub struct Proposal {
    pub text: String,
    pub cut_off: bool,
    /// Reflection has passed it.
    pub passed: bool,
}

impl Progress {
    pub fn of(steps: &[StoredStep]) -> Self {
        let mut progress = Self::default();
        steps.iter().for_each(|stored| progress.add(&stored.step, stored.at));
        progress
    }

    pub fn add(&mut self, step: &Step, at: DateTime<Utc>) {
        self.steps += 1;
        (self.thinking, self.waiting) = (matches!(step, Step::Thinking { .. }), matches!(step, Step::Waiting { .. }));
        match step.clone() {
            Step::Started { remembered, marked } => (self.remembered, self.marked) = (Some(remembered), marked),
            Step::Thinking { status, .. } => {
                self.statuses.extend((!status.is_empty()).then_some((self.turns.len(), status)));
            }
            Step::Thought { iteration, asked_bytes, text, tool_calls, echo, cut_off, blind, usage, millis } => {
                self.asked = (asked_bytes > 0).then_some(Size { bytes: asked_bytes, tokens: usage.input });
                self.blind = blind;
                self.spend(usage, millis);
                self.metrics.iterations = iteration;
                self.answer = tool_calls.is_empty().then(|| Proposal { text: text.clone(), cut_off, passed: false });
                self.pending = tool_calls.clone().into();
                // Providers refuse an empty turn, and one that holds nothing but reasoning.
                self.turns.push(match text.trim().is_empty() && tool_calls.is_empty() {
                    true => Turn::Assistant { text: "(no answer)".into(), tool_calls, echo: None },
                    false => Turn::Assistant { text, tool_calls, echo },
                });
            }
            Step::Faltered { millis, .. } => {
                self.falters += 1;
                self.metrics.millis += millis;
            }
            Step::Corrected { text } => {
                self.corrections += 1;
                self.reject(text);
            }
            Step::Calling { tool, arguments, .. } => self.begun = Some((tool, arguments)),
            Step::Called { tool, outcome, mut result, marked, todo, millis, .. } => {
                self.metrics.millis += millis;
                self.metrics.tool_calls_count += 1;
                self.marked |= marked;
                self.may_have_run.extend(self.begun.take().filter(|_| outcome == ToolOutcome::Unknown));
                self.todo = todo.unwrap_or(std::mem::take(&mut self.todo));
                if tool == FINAL_ANSWER && outcome == ToolOutcome::Done {
                    let text = std::mem::replace(&mut result, "Received.".into());
                    self.answer = Some(Proposal { text, cut_off: false, passed: false });
                }
                let count = *self.counts.entry(tool.clone()).and_modify(|count| *count += 1).or_insert(1);
                let at = at.to_rfc3339_opts(SecondsFormat::Secs, true);
                self.turns.extend(self.pending.pop_front().map(|call| Turn::ToolResult {
                    call_id: call.id,
                    text: format!("[{at}] Call {count} of {tool}: {outcome}\n{}", quote("tool", &result)),
                    is_error: outcome != ToolOutcome::Done,
                }));
            }
            Step::Reflected { score, feedback, accepted, usage, millis } => {
                self.spend(usage, millis);
                self.reflections += 1;
                match &mut self.answer {
                    Some(answer) if accepted => answer.passed = true,
                    _ => self.reject(format!("A review gave that answer {score} of 10: {feedback}\nImprove on it.")),
                }
            }
            Step::Ended { marked, .. } => self.marked |= marked,
            Step::Waiting { .. } | Step::Resumed => {}
        }
    }

    fn spend(&mut self, usage: Usage, millis: u64) {
        self.falters = 0;
        self.metrics.input_tokens = self.metrics.input_tokens.saturating_add(usage.input);
        self.metrics.output_tokens = self.metrics.output_tokens.saturating_add(usage.output);
        self.metrics.millis += millis;
    }

    fn reject(&mut self, why: String) {
        self.answer = None;
        match self.turns.last_mut() {
            // Some servers refuse a user's turn straight after a result. The model has yet to see this result.
            Some(result @ Turn::ToolResult { .. }) => result.append(&why),
            _ => self.turns.push(Turn::user(why)),
        }
    }
}
