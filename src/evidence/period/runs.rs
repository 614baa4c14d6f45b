//! What the agent did.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};

use super::{Answer, MAX_OPEN, Row, Tone, Topic, keep};
use crate::domain::case::ApprovalState;
use crate::domain::run::{RunEnding, ToolOutcome};
use crate::domain::text::count;
use crate::evidence::agent::{AgentEvent, ToolName};
use crate::evidence::entry::{Entry, Fact};
use crate::evidence::{story, wording};

/// The different calls that are named for one run.
const MAX_CALLS: usize = 20;
const MAX_UNFINISHED: usize = 10_000;

#[derive(Debug, Default)]
struct Run {
    n: u64,
    at: DateTime<Utc>,
    message: Option<String>,
    delegated: bool,
    marked: bool,
    model_calls: u64,
    /// A tool and how its call ended, with how often that happened.
    calls: Vec<(String, u64)>,
    /// Each call with an effect that has begun and not ended: its id, its tool, and on whose approval.
    effects: Vec<(String, String, String)>,
    has_effect: bool,
    in_doubt: bool,
}

#[derive(Debug, Default)]
pub struct Runs {
    /// By id. Calls outside any run, by a command or an MCP client, are under the empty one.
    unfinished: HashMap<String, Run>,
    /// Who approved, for the approvals that no call has used yet.
    approvers: HashMap<String, String>,
    /// By tone, whether it only read, and time.
    rows: BTreeMap<(Tone, bool, u64), Row>,
    rows_in_all: u64,
    runs: u64,
    calls: u64,
    effects: u64,
    refused: u64,
}

impl Runs {
    pub fn add(&mut self, entry: &Entry) {
        match &entry.fact {
            Fact::Decided { approval, message: None, state: ApprovalState::Approved, by, person }
                if self.approvers.len() < MAX_OPEN =>
            {
                self.approvers.insert(wording::id(approval.as_str()), story::witness(*by, person.as_ref()));
            }
            Fact::Agent { run, message, event, .. } => {
                let id = run.as_ref().map(|run| wording::id(run.as_str())).unwrap_or_default();
                let mut run = self.unfinished.remove(&id).unwrap_or_else(|| {
                    self.runs += u64::from(!id.is_empty());
                    let message = message.as_ref().map(|message| wording::id(message.as_str()));
                    Run { n: entry.n, at: entry.at, message, ..Run::default() }
                });
                match self.follow(&mut run, event) {
                    None if self.unfinished.len() < MAX_UNFINISHED => drop(self.unfinished.insert(id, run)),
                    ending => self.finish(id, run, ending),
                }
            }
            _ => {}
        }
    }

    /// Returns how the run ended, if this ends it.
    fn follow(&mut self, run: &mut Run, event: &AgentEvent) -> Option<RunEnding> {
        match event {
            AgentEvent::Woken { parent, marked } => (run.delegated, run.marked) = (parent.is_some(), *marked),
            AgentEvent::Consulted { .. } => run.model_calls += 1,
            AgentEvent::Calling { effect: false, .. } => {}
            AgentEvent::Calling { call, tool, approval, .. } => {
                let note =
                    match approval.as_ref().map(|approval| self.approvers.remove(&wording::id(approval.as_str()))) {
                        Some(Some(approver)) => format!(", an effect approved by {approver}"),
                        Some(None) => ", an approved effect".to_owned(),
                        None => ", an effect".to_owned(),
                    };
                (self.effects, run.has_effect) = (self.effects + 1, true);
                let call = wording::id(call.as_str());
                // A call that waits, or is repeated after a crash, begins again under the same id.
                run.effects.retain(|(begun, ..)| *begun != call);
                run.effects.extend((run.effects.len() < MAX_CALLS).then(|| (call, name(tool), note)));
            }
            AgentEvent::Called { call, tool, outcome, marked } => {
                self.calls += 1;
                self.refused += u64::from(*outcome == ToolOutcome::Refused);
                run.in_doubt |= *outcome == ToolOutcome::Unknown;
                run.marked |= marked;
                let call = wording::id(call.as_str());
                let note = run.effects.extract_if(.., |(begun, ..)| *begun == call).next().unwrap_or_default().2;
                run.count(format!("{} ({outcome}{note})", name(tool)));
            }
            AgentEvent::Ended { ending, marked } => {
                run.marked |= marked;
                return Some(*ending);
            }
        }
        None
    }

    fn finish(&mut self, id: String, mut run: Run, ending: Option<RunEnding>) {
        for (_, tool, note) in std::mem::take(&mut run.effects) {
            run.count(format!("{tool} (begun, with no outcome recorded{note})"));
            self.calls += 1;
            run.in_doubt |= ending.is_some();
        }
        let (tone, state) = match ending {
            _ if run.in_doubt => (Tone::Warn, "in doubt"),
            None if id.is_empty() => (Tone::Plain, "no run"),
            None => (Tone::Plain, "unfinished"),
            Some(RunEnding::Answered) => (Tone::Good, "answered"),
            Some(RunEnding::Cancelled) => (Tone::Plain, "cancelled"),
            Some(_) => (Tone::Warn, "failed"),
        };
        let mut text = match &run.message {
            _ if id.is_empty() => "A command or an MCP client called tools".to_owned(),
            _ if run.delegated => "Another run started it".to_owned(),
            Some(_) => "A message woke it".to_owned(),
            None => "It was given a task".to_owned(),
        };
        if run.model_calls > 0 {
            text += &format!(", and it made {} to the model", count(run.model_calls, "request"));
        }
        let named = |(call, times): &(String, u64)| if *times > 1 { format!("{call} ×{times}") } else { call.clone() };
        text += &match run.calls.iter().map(named).collect::<Vec<_>>().join(", ") {
            calls if calls.is_empty() => ". It used no tool.".to_owned(),
            calls => format!(". Tools: {calls}."),
        };
        text.extend(run.marked.then_some(" It had read outside text."));
        let failed = ending.filter(|ending| !matches!(ending, RunEnding::Answered | RunEnding::Cancelled));
        text.extend(failed.map(|ending| format!(" It ended with: {}.", ending.to_string().replace('_', " "))));
        let (id, message) = (Some(id).filter(|id| !id.is_empty()), run.message.clone());
        self.rows_in_all += 1;
        keep(
            &mut self.rows,
            (tone, !run.has_effect, run.n),
            Row { id, message, ..Row::new(run.at, tone, state, text) },
        );
    }

    pub fn answer(mut self) -> Answer {
        for (id, run) in std::mem::take(&mut self.unfinished) {
            self.finish(id, run, None);
        }
        if self.rows.is_empty() {
            return Answer::new(Topic::Agent, Tone::Plain, "It did not run.".to_owned());
        }
        let (runs, calls) = (wording::times(self.runs), count(self.calls, "tool call"));
        let mut answer = match self.effects {
            0 => format!("It ran {runs} and made {calls}, with no effect on anything."),
            effects => format!("It ran {runs} and made {calls}, {effects} of which could have an effect."),
        };
        answer.extend((self.refused > 0).then(|| format!(" Postroom or an approver refused {}.", self.refused)));
        let rows: Vec<_> = self.rows.into_values().collect();
        let tone = rows.iter().map(|row| row.tone).fold(Tone::Plain, Tone::min);
        Answer::new(Topic::Agent, tone, answer).with(rows, self.rows_in_all)
    }
}

fn name(tool: &ToolName) -> String {
    match tool {
        ToolName::BuiltIn(name) => wording::id(name.as_str()),
        ToolName::Other(hash) => format!("outside tool {:.8}", wording::id(hash.as_str())),
    }
}

impl Run {
    fn count(&mut self, call: String) {
        let is_new = self.calls.iter().all(|(known, _)| *known != call);
        let call = if is_new && self.calls.len() >= MAX_CALLS { "further calls".to_owned() } else { call };
        match self.calls.iter_mut().find(|(known, _)| *known == call) {
            Some((_, times)) => *times += 1,
            None => self.calls.push((call, 1)),
        }
    }
}
