//! Each message's story, in words.
//!
//! A bundle may hold millions of messages. One pass over the ledger picks those that most deserve a look, and a
//! second tells only theirs.

use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::entry::{Entry, Fact, Target};
use super::summary::Calls;
use super::wording;
use crate::domain::action::{ActionKind, ActionState, Skip};
use crate::domain::case::{By, CaseChange};
use crate::domain::enquiry::ClockChange;
use crate::domain::id::{ActionId, Pseudonym};
use crate::domain::text::{self, count};
use crate::domain::verdict::Label;

pub const MAX_STORIES: usize = 300;
/// Of a longer story, the beginning and the end are kept.
const MAX_STEPS: usize = 30;
const MAX_STEP_CALLS: usize = 12;
const MAX_STEP_CHARS: usize = 600;
const LEFT_ALONE: &str = "left alone";
const SEEN_AGAIN: &str = "seen again";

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
    /// The case that the message opened or joined.
    pub case: Option<String>,
    pub steps: Vec<Step>,
    /// Steps missing from the middle.
    pub steps_left_out: u64,
    #[serde(skip)]
    latest: Vec<LatestState>,
    /// It is about a mail that an acceptance run sent.
    #[serde(skip)]
    letter: bool,
}

/// The last word on an action or, until there is one, on the message itself.
#[derive(Debug, Clone)]
struct LatestState {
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
            Fact::Settled { state: ActionState::Unknown, .. } => Self::Trouble,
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
#[derive(Debug)]
pub struct Shortlist {
    ranked: BTreeMap<(Interest, u64), String>,
    ranks: HashMap<String, (Interest, u64)>,
    limit: usize,
    /// There are more stories than these.
    pub capped: bool,
}

impl Default for Shortlist {
    fn default() -> Self {
        Self::of(MAX_STORIES)
    }
}

impl Shortlist {
    pub fn of(limit: usize) -> Self {
        Self { ranked: BTreeMap::new(), ranks: HashMap::new(), limit, capped: false }
    }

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
        if self.ranked.len() > self.limit
            && let Some((_, dropped)) = self.ranked.pop_last()
        {
            self.ranks.remove(&dropped);
            self.capped = true;
        }
    }

    pub fn narrator(self) -> Narrator {
        let blank = |(rank, id)| (rank, Story { id, ..Story::default() });
        Narrator { stories: self.ranked.into_iter().map(blank).collect(), ranks: self.ranks, batch: Batch::default() }
    }
}

/// The second pass, which tells the stories on a shortlist.
#[derive(Debug)]
pub struct Narrator {
    stories: BTreeMap<(Interest, u64), Story>,
    ranks: HashMap<String, (Interest, u64)>,
    batch: Batch,
}

impl Narrator {
    pub fn add(&mut self, entry: &Entry) {
        self.batch.add(entry);
        if let Some(story) = subject(&entry.fact).and_then(|id| self.stories.get_mut(self.ranks.get(&id)?)) {
            story.add(entry, self.batch.calls_for(entry));
        }
    }

    /// The most interesting story comes first.
    pub fn finish(self) -> Vec<Story> {
        self.stories.into_values().map(Story::conclude).collect()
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
            _ if entry.n.saturating_sub(1) != self.last_n => self.account = None,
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
                self.set_latest(None, "waiting for triage", trouble);
            }
            Fact::Triaged { seq, label, .. } => {
                (self.seq, self.label) = (Some(*seq), Some(*label));
                self.set_latest(None, LEFT_ALONE, trouble);
            }
            Fact::Repeated { .. } if self.latest.is_empty() => self.set_latest(None, SEEN_AGAIN, trouble),
            Fact::CaseOpened { case, .. } | Fact::CaseChanged { case, .. } => {
                self.case = Some(wording::id(case.as_str()));
            }
            Fact::Quarantined { .. } => self.set_latest(None, "quarantined", trouble),
            Fact::Dismissed { .. } => self.set_latest(None, "dismissed", trouble),
            Fact::Requeued { action, .. } => self.set_latest(action.as_ref(), "requeued", trouble),
            Fact::Returned { action, .. } => self.set_latest(Some(action), "moved back by the owner", trouble),
            Fact::Planned { action, kind, state, .. } => {
                self.set_latest(Some(action), &state_in_words(*kind, *state), trouble)
            }
            Fact::Settled { action, kind, state, undid, .. } => {
                self.latest.retain(|known| known.action.as_deref() != undid.as_ref().map(ActionId::as_str));
                self.set_latest(Some(action), &state_in_words(*kind, *state), trouble);
            }
            _ => {}
        }
        if self.steps.len() == MAX_STEPS {
            self.steps.remove(MAX_STEPS / 2);
            self.steps_left_out += 1;
        }
        self.steps.push(Step { n: entry.n, at: entry.at, text: text::one_line(&text, MAX_STEP_CHARS), trouble, calls });
    }

    fn set_latest(&mut self, action: Option<&ActionId>, words: &str, trouble: bool) {
        let action = action.map(|action| wording::id(action.as_str()));
        self.latest.retain(|known| known.action.is_some() && known.action != action);
        if self.latest.len() < MAX_STEPS {
            self.latest.push(LatestState { action, words: words.to_owned(), trouble });
        }
    }

    fn conclude(mut self) -> Self {
        let trouble = self.latest.iter().any(|state| state.trouble);
        let mut words: Vec<_> = self.latest.drain(..).map(|state| state.words).collect();
        words.dedup();
        Self { outcome: words.join(", "), trouble, ..self }
    }

    /// Nothing was done about it, and nothing went wrong.
    pub fn is_routine(&self) -> bool {
        [LEFT_ALONE, SEEN_AGAIN].contains(&self.outcome.as_str())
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

fn state_in_words(kind: ActionKind, state: ActionState) -> String {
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

pub(super) fn witness(by: By, person: Option<&Pseudonym>) -> String {
    person.map_or_else(|| by.to_string(), |person| format!("{by} ({})", wording::id(person.as_str())))
}

/// " by the operator", or nothing if the entry names nobody.
fn by_whom(by: Option<By>, person: Option<&Pseudonym>) -> String {
    by.map(|by| format!(" by {}", witness(by, person))).unwrap_or_default()
}

/// As `sentence`, for somebody who may know who stands behind a pseudonym.
pub fn sentence_naming(fact: &Fact, actors: &BTreeMap<Pseudonym, String>) -> Option<String> {
    let name = |sentence: String, (pseudonym, name): (&Pseudonym, &String)| {
        sentence.replace(&format!("({pseudonym})"), &format!("({name}, {pseudonym})"))
    };
    Some(actors.iter().fold(sentence(fact)?, name))
}

/// One step of a story, in words.
pub fn sentence(fact: &Fact) -> Option<String> {
    Some(match fact {
        Fact::Received { bytes, .. } => format!("Received and stored, {}.", count(*bytes, "byte")),
        Fact::Erased { .. } => "Erased at the operator's request.".to_owned(),
        Fact::Repeated { .. } => "Seen again, and left alone.".to_owned(),
        Fact::Returned { .. } => "The owner moved it back to the inbox, where it stays.".to_owned(),
        Fact::Corrected { label, .. } => format!("The owner corrected it to {label}."),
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
        Fact::Quarantined { defect, .. } => format!("Quarantined, untouched: {}.", wording::defect(*defect)),
        Fact::CaseOpened { priority, .. } => format!("Opened a case of {priority} priority."),
        Fact::CaseChanged { change, by, person, .. } => {
            let by = by_whom(*by, person.as_ref());
            match change {
                CaseChange::Joined => "Joined an earlier case, which is open again.".to_owned(),
                CaseChange::Raised => "Nobody had taken the case, so it was raised again.".to_owned(),
                CaseChange::Acknowledged => format!("The case was acknowledged{by}."),
                CaseChange::Resolved => format!("The case was resolved{by}."),
                CaseChange::Added => "Joined an earlier case, which stays as it was.".to_owned(),
                CaseChange::Assigned => format!("The case's assignee was changed{by}."),
                CaseChange::Snoozed => format!("The case was snoozed{by}."),
                CaseChange::Noted => format!("A note was added to the case{by}."),
                CaseChange::Reopened => format!("The case was opened again{by}."),
            }
        }
        Fact::Clock { change, by, person, .. } => match change {
            ClockChange::Waiting => "Its answer clock started.".to_owned(),
            ClockChange::Overdue => "Its answer is overdue.".to_owned(),
            ClockChange::Answered => "Its sender was answered, which stopped its clock.".to_owned(),
            ClockChange::Filed => "It has left the inbox, which stopped its clock.".to_owned(),
            ClockChange::Dismissed => {
                let by = by_whom(*by, person.as_ref());
                format!("Its clock was stopped{by}, with no answer seen.")
            }
        },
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
                ActionState::Done => format!("Done: {}", state_in_words(*kind, *state)),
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
        Fact::Requested { operation, by, person, .. } => format!("{operation} by {}.", witness(*by, person.as_ref())),
        Fact::Consulted { answer: Some(answer), .. } => {
            format!("After a wait for the calendar, the answer is {answer}.")
        }
        Fact::Consulted { .. } => "The wait for the calendar is over, and it needs no answer.".to_owned(),
        Fact::Dismissed { .. } => "It was dismissed.".to_owned(),
        Fact::Requeued { action: Some(_), .. } => "An action was put back in its queue.".to_owned(),
        Fact::Requeued { .. } => "It was put back in the queue.".to_owned(),
        Fact::Agent { event, .. } => return event.sentence(),
        Fact::Started { .. }
        | Fact::Stopped
        | Fact::SignerReplaced { .. }
        | Fact::HealthChanged { .. }
        | Fact::Reconciled { .. }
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
