//! Each case's story, across its messages and across bundles.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{Answer, MAX_OPEN, Tone, Topic};
use crate::domain::case::{CaseChange, CaseState};
use crate::domain::text::count;
use crate::evidence::entry::{Entry, Fact};
use crate::evidence::story::{Narrator, Shortlist, Step, Story};
use crate::evidence::wording;

/// The messages of cases whose stories are told.
const MAX_MESSAGES: usize = 2000;

#[derive(Debug, Serialize)]
pub struct Case {
    pub id: String,
    /// "Case of message 12".
    pub title: String,
    /// At the end of the period.
    pub state: CaseState,
    /// Something went wrong with one of its messages, and has not been put right.
    pub trouble: bool,
    pub messages: Vec<String>,
    pub steps: Vec<Step>,
    pub steps_left_out: u64,
}

#[derive(Debug)]
pub struct Cases {
    states: HashMap<String, CaseState>,
    shortlist: Shortlist,
    capped: bool,
}

impl Default for Cases {
    fn default() -> Self {
        Self { states: HashMap::new(), shortlist: Shortlist::of(MAX_MESSAGES), capped: false }
    }
}

impl Cases {
    pub fn add(&mut self, entry: &Entry) {
        let (case, state) = match &entry.fact {
            Fact::CaseOpened { case, .. } => (case, CaseState::Open),
            Fact::CaseChanged { case, change, .. } => match change {
                CaseChange::Joined | CaseChange::Raised | CaseChange::Reopened => (case, CaseState::Open),
                CaseChange::Acknowledged => (case, CaseState::Acknowledged),
                CaseChange::Resolved => (case, CaseState::Resolved),
                CaseChange::Added | CaseChange::Assigned | CaseChange::Snoozed | CaseChange::Noted => {
                    return self.shortlist.add(entry);
                }
            },
            _ => return,
        };
        let id = wording::id(case.as_str());
        if self.states.len() < MAX_OPEN || self.states.contains_key(&id) {
            self.states.insert(id, state);
        }
        self.shortlist.add(entry);
    }

    /// Ends the first pass.
    pub fn narrator(&mut self) -> Narrator {
        self.capped = self.shortlist.capped;
        std::mem::take(&mut self.shortlist).narrator()
    }

    /// `stories` are the narrator's. Cases in trouble come first, then the open ones.
    pub fn answer(self, stories: Vec<Story>) -> (Answer, Vec<Case>) {
        let mut by_case = BTreeMap::<String, Vec<Story>>::new();
        for story in stories {
            by_case.entry(story.case.clone().unwrap_or_default()).or_default().push(story);
        }
        let told = |(id, stories): (String, _)| Some(Case::of(*self.states.get(&id)?, id, stories));
        let mut cases: Vec<_> = by_case.into_iter().filter_map(told).collect();
        cases.sort_by_key(|case| (case.tone(), case.steps.first().map(|step| step.n)));

        let in_state = |state| self.states.values().filter(|its| **its == state).count() as u64;
        let shares = [
            (in_state(CaseState::Open), "open"),
            (in_state(CaseState::Acknowledged), "acknowledged"),
            (in_state(CaseState::Resolved), "resolved"),
        ];
        let mut answer = match self.states.len() {
            0 => "No case was opened, or changed its state.".to_owned(),
            n => format!("{} opened or changed. At the end: {}.", count(n, "case"), wording::shares(&shares)),
        };
        if self.capped {
            answer += &format!(" Only their first {MAX_MESSAGES} messages are told here.");
        }
        let tone = cases.first().map_or(Tone::Plain, Case::tone);
        (Answer::new(Topic::Cases, tone, answer), cases)
    }
}

impl Case {
    fn of(state: CaseState, id: String, stories: Vec<Story>) -> Self {
        let mut steps = Vec::new();
        for story in &stories {
            let lead = if stories.len() > 1 { format!("{}: ", story.title()) } else { String::new() };
            steps.extend(story.steps.iter().map(|step| Step { text: format!("{lead}{}", step.text), ..step.clone() }));
        }
        steps.sort_by_key(|step| step.n);
        let title = match (stories.first().and_then(|first| first.seq), stories.len()) {
            (None, _) => "Case of an earlier message".to_owned(),
            (Some(seq), 1) => format!("Case of message {seq}"),
            (Some(seq), all) => format!("Case of message {seq} and {} more", all - 1),
        };
        Self {
            id,
            title,
            state,
            trouble: stories.iter().any(|story| story.trouble),
            steps,
            steps_left_out: stories.iter().map(|story| story.steps_left_out).sum(),
            messages: stories.into_iter().map(|story| story.id).collect(),
        }
    }

    pub fn tone(&self) -> Tone {
        match self.state {
            _ if self.trouble => Tone::Bad,
            CaseState::Open => Tone::Warn,
            CaseState::Acknowledged => Tone::Plain,
            CaseState::Resolved => Tone::Good,
        }
    }
}
