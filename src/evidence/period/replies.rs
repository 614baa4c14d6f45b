//! What was sent to correspondents, and on whose word.

use std::collections::{BTreeMap, HashMap};

use super::{Answer, MAX_OPEN, MAX_ROWS, Row, Tone, Topic};
use crate::domain::action::{ActionKind, ActionState};
use crate::domain::case::{ApprovalState, Operation};
use crate::domain::id::MessageId;
use crate::domain::text::count;
use crate::evidence::entry::{Entry, Fact};
use crate::evidence::{story, wording};

/// On whose word a reply goes out.
#[derive(Debug, Clone)]
enum Authority {
    /// "Approved by …" or "Written by …".
    Named(String),
    /// It was planned in a bundle of format 1, which recorded no author.
    Unrecorded,
    Nobody,
}

#[derive(Debug, Default)]
pub struct Replies {
    /// The replies that may yet go out, by action.
    pending: HashMap<String, Authority>,
    /// The action that waits for each approval.
    asked: HashMap<String, String>,
    /// Approvals that were asked for before the period, by message.
    approved_earlier: HashMap<String, Authority>,
    /// By action, so that a later outcome replaces an earlier one.
    rows: BTreeMap<String, Row>,
    rows_left_out: u64,
    sent: u64,
    /// Of those, the ones with nobody's approval and no author.
    unauthorised: u64,
    /// And the ones of which these bundles cannot say.
    untraced: u64,
    unknown: u64,
    notifications: u64,
}

impl Replies {
    pub fn add(&mut self, entry: &Entry, format: u32) {
        let id = |message: &MessageId| wording::id(message.as_str());
        match &entry.fact {
            Fact::Asked { approval, action: Some(action), .. } if self.asked.len() < MAX_OPEN => {
                self.asked.insert(wording::id(approval.as_str()), wording::id(action.as_str()));
            }
            Fact::Planned { action, kind: ActionKind::Send | ActionKind::Reply, .. }
                if self.pending.len() < MAX_OPEN =>
            {
                let authority = if format >= 2 { Authority::Nobody } else { Authority::Unrecorded };
                self.pending.entry(wording::id(action.as_str())).or_insert(authority);
            }
            Fact::Requested { operation: Operation::Reply, actions, by, person, .. } => {
                let authority = Authority::Named(format!("Written by {}.", story::witness(*by, person.as_ref())));
                for action in actions {
                    if let Some(pending) = self.pending.get_mut(&wording::id(action.as_str())) {
                        *pending = authority.clone();
                    }
                }
            }
            Fact::Decided { approval, message, state, by, person } => {
                let action = self.asked.remove(&wording::id(approval.as_str()));
                let authority = Authority::Named(format!("Approved by {}.", story::witness(*by, person.as_ref())));
                match (state, action, message) {
                    (ApprovalState::Approved, Some(action), _) if self.pending.contains_key(&action) => {
                        self.pending.insert(action, authority);
                    }
                    (ApprovalState::Approved, None, Some(message)) if self.approved_earlier.len() < MAX_OPEN => {
                        self.approved_earlier.insert(id(message), authority);
                    }
                    _ => {}
                }
            }
            Fact::Settled { action, message, kind: kind @ (ActionKind::Send | ActionKind::Reply), state, .. } => {
                self.settle(entry, wording::id(action.as_str()), message.as_ref().map(id), *kind, *state);
            }
            Fact::Settled {
                kind: ActionKind::Escalate | ActionKind::Alert | ActionKind::Notify,
                state: ActionState::Done,
                ..
            } => self.notifications += 1,
            _ => {}
        }
    }

    fn settle(&mut self, entry: &Entry, action: String, message: Option<String>, kind: ActionKind, state: ActionState) {
        let authority = self.pending.get(&action).or_else(|| self.approved_earlier.get(message.as_ref()?)).cloned();
        if matches!(state, ActionState::Done | ActionState::Skipped) {
            self.pending.remove(&action);
        }
        let (tone, word) = match state {
            ActionState::Done => (Tone::Good, "sent"),
            ActionState::Unknown => (Tone::Warn, "unknown"),
            _ => return,
        };
        let (doubt, whose) = match authority {
            Some(Authority::Named(words)) => (Tone::Good, words),
            Some(Authority::Nobody) => (Tone::Bad, "No approver and no author is recorded.".to_owned()),
            Some(Authority::Unrecorded) => (Tone::Warn, "Its bundle has format 1, which names no author.".to_owned()),
            None => (Tone::Warn, "It was approved or written before this period.".to_owned()),
        };
        let was_unknown = self.rows.remove(&action).is_some();
        self.sent += u64::from(state == ActionState::Done);
        self.unknown = (self.unknown + u64::from(state == ActionState::Unknown)).saturating_sub(was_unknown.into());
        self.unauthorised += u64::from(doubt == Tone::Bad && !was_unknown);
        self.untraced += u64::from(doubt == Tone::Warn && !was_unknown);
        if self.rows.len() >= if tone.min(doubt) == Tone::Good { MAX_ROWS } else { 2 * MAX_ROWS } {
            self.rows_left_out += 1;
            return;
        }
        let outcome = if state == ActionState::Done { "went out" } else { "may have gone out" };
        let text = format!("{} {outcome}. {whose}", wording::capitalised(wording::action(kind)));
        let row = Row { id: Some(action.clone()), message, ..Row::new(entry.at, tone.min(doubt), word, text) };
        self.rows.insert(action, row);
    }

    pub fn answer(self) -> Answer {
        let mut answer = match (self.sent, self.unknown) {
            (0, 0) => "Nothing went to a correspondent.".to_owned(),
            (sent, 0) => format!("Replies to correspondents: {sent} sent."),
            (sent, unknown) => format!("Replies to correspondents: {sent} sent, {unknown} with an unknown outcome."),
        };
        if self.unauthorised > 0 {
            answer += &format!(" For {} of them, no approver and no author is recorded.", self.unauthorised);
        }
        if self.untraced > 0 {
            answer += &format!(" For {} of them, these bundles cannot name the approver or author.", self.untraced);
        }
        if self.sent + self.unknown > 0 && self.unauthorised + self.untraced == 0 {
            answer += " Each names its approver or author.";
        }
        if self.notifications > 0 {
            answer += &format!(" {} went to the operator's own channels.", count(self.notifications, "notification"));
        }
        let mut rows: Vec<_> = self.rows.into_values().collect();
        rows.sort_by_key(|row| (row.tone, row.at));
        let tone = if self.unauthorised > 0 { Tone::Bad } else { rows.first().map_or(Tone::Good, |row| row.tone) };
        let total = rows.len() as u64 + self.rows_left_out;
        Answer::new(Topic::Replies, tone, answer).with(rows, total)
    }
}
