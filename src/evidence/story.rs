//! Each message's story, in words.
//!
//! A bundle may hold millions of messages. One pass over the ledger picks those that most deserve a look, and a
//! second tells only theirs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;

use super::entry::{Entry, Fact, Target};
use super::ledger;
use super::summary::{Calls, Summary};
use super::wording;
use crate::action::{ActionKind, ActionState, Skip};
use crate::case::{By, CaseChange};
use crate::id::{ActionId, Pseudonym};
use crate::message::Defect;
use crate::text::{self, count};
use crate::verdict::Label;

pub const MAX_STORIES: usize = 300;
/// Of a longer story, the beginning and the end are kept.
const MAX_STEPS: usize = 30;
const MAX_STEP_CALLS: usize = 12;
const MAX_STEP_CHARS: usize = 600;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Story {
    /// The message's id or, for an alert about Postroom itself, the action's.
    pub id: String,
    pub seq: Option<u64>,
    pub label: Option<Label>,
    /// Where things stand at the end, in a few words.
    pub outcome: String,
    /// Something went wrong, and has not been put right.
    pub trouble: bool,
    pub steps: Vec<Step>,
    /// Steps missing from the middle.
    pub steps_left_out: u64,
    #[serde(skip)]
    standing: Vec<Standing>,
    /// It is about a mail that an acceptance run sent.
    #[serde(skip)]
    letter: bool,
}

/// The last word on an action or, until there is one, on the message itself.
#[derive(Debug, Clone)]
struct Standing {
    action: Option<String>,
    words: String,
    trouble: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Step {
    /// The ledger entry.
    pub n: u64,
    pub at: DateTime<Utc>,
    pub text: String,
    pub trouble: bool,
    /// These may have served other messages of the same batch too.
    pub calls: Vec<Calls>,
}

/// From most to least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    Trouble,
    Corrected,
    Complaint,
    Meeting,
    Acted,
    Routine,
}

impl Interest {
    fn of(fact: &Fact) -> Self {
        match fact {
            Fact::Quarantined { .. } | Fact::Settled { failure: Some(_), .. } => Self::Trouble,
            Fact::Returned { .. } | Fact::Corrected { .. } | Fact::Requeued { .. } => Self::Corrected,
            Fact::Dismissed { .. } => Self::Corrected,
            Fact::Settled { skip: Some(_), .. } | Fact::Settled { undid: Some(_), .. } => Self::Corrected,
            Fact::Triaged { label: Label::Complaint, .. } => Self::Complaint,
            Fact::Triaged { label: Label::Meeting, .. } => Self::Meeting,
            Fact::Planned { .. } | Fact::Settled { .. } => Self::Acted,
            _ => Self::Routine,
        }
    }
}

/// Whose story a fact belongs to.
fn subject(fact: &Fact) -> Option<String> {
    let id = match (fact.message(), fact) {
        (Some(message), _) => message.as_str(),
        (None, Fact::Planned { action, .. } | Fact::Settled { action, .. }) => action.as_str(),
        (None, Fact::Requeued { action, .. }) => action.as_ref()?.as_str(),
        (None, _) => return None,
    };
    Some(wording::id(id))
}

/// The first pass. A story ranks by its most interesting entry, and then by how early that came.
#[derive(Debug, Default)]
pub struct Shortlist {
    ranked: BTreeMap<(Interest, u64), String>,
    ranks: HashMap<String, (Interest, u64)>,
    /// There are more stories than these.
    pub capped: bool,
}

impl Shortlist {
    pub fn add(&mut self, entry: &Entry) {
        let Some(id) = subject(&entry.fact) else { return };
        let rank = (Interest::of(&entry.fact), entry.n);
        if self.ranks.get(&id).is_some_and(|known| *known <= rank) {
            return;
        }
        if let Some(lower) = self.ranks.insert(id.clone(), rank) {
            self.ranked.remove(&lower);
        }
        self.ranked.insert(rank, id);
        if self.ranked.len() > MAX_STORIES
            && let Some((_, dropped)) = self.ranked.pop_last()
        {
            self.ranks.remove(&dropped);
            self.capped = true;
        }
    }

    /// The second pass. The most interesting story comes first.
    pub fn tell(self, dir: &Path, summary: &Summary) -> Result<Vec<Story>> {
        let blank = |(rank, id)| (rank, Story { id, ..Story::default() });
        let mut stories: BTreeMap<_, _> = self.ranked.into_iter().map(blank).collect();
        let mut batch = Batch::default();
        ledger::replay(dir, summary.kind, summary.start, |entry| {
            batch.add(entry);
            if let Some(story) = subject(&entry.fact).and_then(|id| stories.get_mut(self.ranks.get(&id)?)) {
                story.add(entry, batch.calls_for(entry));
            }
        })?;
        Ok(stories.into_values().map(Story::conclude).collect())
    }
}

/// The calls of the latest fetch or dispatch, which the ledger records once, ahead of the entries that they served.
#[derive(Debug, Default)]
struct Batch {
    calls: Vec<Calls>,
    /// For a fetch, its account.
    account: Option<String>,
    actions: HashSet<ActionId>,
    last_n: u64,
}

impl Batch {
    fn add(&mut self, entry: &Entry) {
        match &entry.fact {
            Fact::Fetched { account, receipts } => {
                *self = Self { calls: Calls::of(receipts), account: Some(account.to_string()), ..Self::default() };
            }
            Fact::Dispatched { actions, receipts } => {
                let actions = actions.iter().cloned().collect();
                *self = Self { calls: Calls::of(receipts), actions, ..Self::default() };
            }
            // A digest may hide a later fetch, to which the next messages belong.
            _ if entry.n - 1 != self.last_n => self.account = None,
            _ => {}
        }
        self.last_n = entry.n;
    }

    fn calls_for(&mut self, entry: &Entry) -> Vec<Calls> {
        let mut calls = match &entry.fact {
            Fact::Received { account, .. } if self.account.as_deref() == Some(account.as_str()) => self.calls.clone(),
            Fact::Settled { action, .. } if self.actions.remove(action) => self.calls.clone(),
            fact => Calls::of(fact.receipts()),
        };
        calls.truncate(MAX_STEP_CALLS);
        calls
    }
}

impl Story {
    fn add(&mut self, entry: &Entry, calls: Vec<Calls>) {
        let Some(text) = sentence(&entry.fact) else { return };
        let trouble = Interest::of(&entry.fact) == Interest::Trouble;
        self.letter |= matches!(entry.fact, Fact::Planned { kind: ActionKind::Send, message: None, .. });
        match &entry.fact {
            Fact::Received { seq, .. } => {
                self.seq = Some(*seq);
                self.stand(None, "waiting for triage", trouble);
            }
            Fact::Triaged { seq, label, .. } => {
                (self.seq, self.label) = (Some(*seq), Some(*label));
                self.stand(None, "left alone", trouble);
            }
            Fact::Repeated { .. } if self.standing.is_empty() => self.stand(None, "seen again", trouble),
            Fact::Quarantined { .. } => self.stand(None, "quarantined", trouble),
            Fact::Dismissed { .. } => self.stand(None, "dismissed", trouble),
            Fact::Requeued { action, .. } => self.stand(action.as_ref(), "requeued", trouble),
            Fact::Returned { action, .. } => self.stand(Some(action), "moved back by the owner", trouble),
            Fact::Planned { action, kind, state, .. } => self.stand(Some(action), &standing(*kind, *state), trouble),
            Fact::Settled { action, kind, state, undid, .. } => {
                self.standing.retain(|known| known.action.as_deref() != undid.as_ref().map(ActionId::as_str));
                self.stand(Some(action), &standing(*kind, *state), trouble);
            }
            _ => {}
        }
        if self.steps.len() == MAX_STEPS {
            self.steps.remove(MAX_STEPS / 2);
            self.steps_left_out += 1;
        }
        self.steps.push(Step { n: entry.n, at: entry.at, text: text::one_line(&text, MAX_STEP_CHARS), trouble, calls });
    }

    fn stand(&mut self, action: Option<&ActionId>, words: &str, trouble: bool) {
        let action = action.map(|action| wording::id(action.as_str()));
        self.standing.retain(|known| known.action.is_some() && known.action != action);
        if self.standing.len() < MAX_STEPS {
            self.standing.push(Standing { action, words: words.to_owned(), trouble });
        }
    }

    fn conclude(mut self) -> Self {
        let trouble = self.standing.iter().any(|standing| standing.trouble);
        let mut words: Vec<_> = self.standing.drain(..).map(|standing| standing.words).collect();
        words.dedup();
        Self { outcome: words.join(", "), trouble, ..self }
    }

    /// "Message 12".
    pub fn title(&self) -> String {
        match self.seq {
            Some(seq) => format!("Message {seq}"),
            None if self.letter => "Outgoing mail".to_owned(),
            None if ActionId::parse(&self.id).is_some() => "Notice to the operator".to_owned(),
            None => "Earlier message".to_owned(),
        }
    }
}

fn standing(kind: ActionKind, state: ActionState) -> String {
    match (state, kind) {
        (ActionState::Done, ActionKind::Draft) => "reply drafted".to_owned(),
        (ActionState::Done, ActionKind::Withdraw) => "draft withdrawn".to_owned(),
        (ActionState::Done, ActionKind::Archive) => "archived".to_owned(),
        (ActionState::Done, ActionKind::Restore) => "restored to the inbox".to_owned(),
        (ActionState::Done, ActionKind::Escalate) => "escalated".to_owned(),
        (ActionState::Done, ActionKind::Alert) => "operator alerted".to_owned(),
        (ActionState::Done, ActionKind::Notify) => "passed on".to_owned(),
        (ActionState::Done, ActionKind::Send) => "sent".to_owned(),
        (ActionState::Done, ActionKind::Reply) => "answered".to_owned(),
        (ActionState::AwaitingApproval, _) => format!("{kind} awaiting approval"),
        (ActionState::Ready, _) => format!("{kind} waiting"),
        (ActionState::Shadow, _) => format!("would {kind}"),
        _ => format!("{kind} {state}"),
    }
}

fn witness(by: By, person: Option<&Pseudonym>) -> String {
    person.map_or_else(|| by.to_string(), |person| format!("{by} ({})", wording::id(person.as_str())))
}

/// One step of a story, in words.
pub fn sentence(fact: &Fact) -> Option<String> {
    Some(match fact {
        Fact::Received { bytes, .. } => format!("Received and stored, {}.", count(*bytes, "byte")),
        Fact::Erased { .. } => "Erased at the operator's request.".to_owned(),
        Fact::Repeated { .. } => "Seen again, and left alone.".to_owned(),
        Fact::Returned { .. } => "The owner moved it back to the inbox, where it stays.".to_owned(),
        Fact::Corrected { label, .. } => format!("The owner corrected its sender's mail to {label}."),
        Fact::CorrectionWithdrawn { .. } => "The owner withdrew the correction.".to_owned(),
        Fact::Triaged { label, confidence, signals, order_ids, answer, .. } => {
            let signals: Vec<_> = signals.iter().map(ToString::to_string).collect();
            let colon = if signals.is_empty() { "" } else { ": " };
            let mut text = format!("Labelled {label} ({confidence}%){colon}{}.", signals.join("; "));
            if !order_ids.is_empty() {
                text += &format!(" Found {}.", count(order_ids.len(), "order id"));
            }
            text + &answer.map(|answer| format!(" Answer: {answer}.")).unwrap_or_default()
        }
        Fact::Quarantined { defect, .. } => {
            let why = match defect {
                Defect::TooLarge => "it is over the size limit",
                Defect::TooDeep => "its parts are nested too deeply",
                Defect::Malformed => "it is malformed",
                Defect::Crashes => "handling it ended the process several times",
            };
            format!("Quarantined, untouched: {why}.")
        }
        Fact::CaseOpened { priority, .. } => format!("Opened a case of {priority} priority."),
        Fact::CaseChanged { change, by, person, .. } => {
            let by = by.map(|by| format!(" by {}", witness(by, person.as_ref()))).unwrap_or_default();
            match change {
                CaseChange::Joined => "Joined an earlier case, which is open again.".to_owned(),
                CaseChange::Raised => "Nobody had taken the case, so it was raised again.".to_owned(),
                CaseChange::Acknowledged => format!("The case was acknowledged{by}."),
                CaseChange::Resolved => format!("The case was resolved{by}."),
            }
        }
        Fact::Asked { .. } => "Asked the approvers.".to_owned(),
        Fact::Decided { state, by, person, .. } => {
            format!("The request was {state} by {}.", witness(*by, person.as_ref()))
        }
        Fact::Planned { kind, state: ActionState::Shadow, .. } => {
            format!("Would {kind}, but shadow mode performs nothing.")
        }
        Fact::Planned { kind, to: Target::Mailbox, .. } => format!("Planned to {kind}."),
        Fact::Planned { kind, to, .. } => format!("Planned to {kind} through {to}."),
        Fact::Settled { kind, state, failure, skip, read_back, .. } => {
            let mut text = match state {
                ActionState::Done => format!("Done: {}", standing(*kind, *state)),
                ActionState::Ready => format!("Could not {kind} yet, and will try again"),
                ActionState::Failed => format!("Could not {kind}, and gave up"),
                ActionState::Skipped if *skip == Some(Skip::Dismissed) => format!("Will not {kind} again"),
                ActionState::Skipped => format!("Did not {kind}"),
                ActionState::Unknown if failure.is_none() => {
                    format!("Will not {kind} unasked: it may have been done after the restored backup was made")
                }
                ActionState::Unknown => format!("Tried to {kind}"),
                _ => format!("The {kind} action is now {state}"),
            };
            text.extend(failure.map(|failure| format!(": {}", wording::failure(failure))));
            text.extend(skip.map(|skip| format!(": {skip}")));
            text.push('.');
            text.extend(read_back.as_ref().map(|hash| format!(" Read back as {}…", text::cut(hash.as_str(), 12))));
            text
        }
        Fact::Dismissed { .. } => "The operator dismissed it.".to_owned(),
        Fact::Requeued { action: Some(_), .. } => "The operator put an action back in its queue.".to_owned(),
        Fact::Requeued { .. } => "The operator put it back in the queue.".to_owned(),
        Fact::Agent { deed, .. } => return deed.sentence(),
        Fact::Started { .. }
        | Fact::Restored { .. }
        | Fact::Pruned { .. }
        | Fact::TimerAdded { .. }
        | Fact::TimerCancelled { .. }
        | Fact::CampaignOpened { .. }
        | Fact::CampaignClosed { .. }
        | Fact::Checked { .. }
        | Fact::Synced { .. }
        | Fact::Fetched { .. }
        | Fact::Dispatched { .. } => return None,
    })
}
