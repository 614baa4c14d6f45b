//! What failed, and whether it was put right.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::{Answer, MAX_OPEN, MAX_ROWS, Row, Tone, Topic, keep};
use crate::domain::action::ActionState;
use crate::domain::case::Operation;
use crate::domain::text::count;
use crate::evidence::entry::{Entry, Fact};
use crate::evidence::standing::{self, Change, Gravity, Item, OpenItems, Subject, Trouble};
use crate::evidence::{story, wording};

/// The failures of one action, part or message, from the first until it is put right.
#[derive(Debug)]
struct Incident {
    first: Item,
    gravest: Trouble,
    failures: u64,
    retried_by: Option<String>,
}

#[derive(Debug, Default)]
pub struct Incidents {
    open: BTreeMap<Subject, Incident>,
    /// By whether it passed without a person, and then by time.
    ended: BTreeMap<(bool, u64), Row>,
    ended_in_all: u64,
    /// Of those, the ones that ended without a success.
    given_up: u64,
    took_over: bool,
}

impl Incidents {
    pub fn add(&mut self, entry: &Entry) {
        if let Fact::Requested { operation: Operation::Retry, message, actions, by, person } = &entry.fact {
            let message = message.as_ref().map(|message| wording::id(message.as_str())).unwrap_or_default();
            for action in actions {
                if let Some(incident) = self.open.get_mut(&Subject::Work(message.clone(), wording::id(action.as_str())))
                {
                    incident.retried_by = Some(story::witness(*by, person.as_ref()));
                }
            }
        }
        // A quarantined message that is queued again may well be quarantined again, so only its verdict puts it right.
        match &entry.fact {
            Fact::Requeued { action: None, .. } => return,
            Fact::Triaged { message, .. } if !self.open.is_empty() => {
                self.end(&Subject::Work(wording::id(message.as_str()), String::new()), entry)
            }
            _ => {}
        }
        match Change::of(&entry.fact) {
            Some(Change::Arose(trouble)) => self.arise(Item { n: entry.n, at: entry.at, trouble }),
            Some(Change::Ended(subject)) => self.end(&subject, entry),
            Some(Change::Erased(message)) => {
                standing::of_message(&self.open, &message).iter().for_each(|subject| self.end(subject, entry));
            }
            // A part that fails on both sides of a restart has one incident.
            Some(Change::Restarted) | None => {}
        }
    }

    /// Notes what the first bundle has carried over from before the period, so that its end is told too.
    pub fn take_over(&mut self, standing: &OpenItems) {
        if !std::mem::replace(&mut self.took_over, true) {
            for item in &standing.items {
                if !self.open.contains_key(&item.trouble.subject()) {
                    self.arise(item.clone());
                }
            }
        }
    }

    fn arise(&mut self, item: Item) {
        let (subject, room) = (item.trouble.subject(), self.open.len() < MAX_OPEN);
        if let Some(incident) = self.open.get_mut(&subject) {
            incident.failures += 1;
            if item.trouble.gravity() <= incident.gravest.gravity() {
                incident.gravest = item.trouble;
            }
        } else if room {
            let gravest = item.trouble.clone();
            self.open.insert(subject, Incident { first: item, gravest, failures: 1, retried_by: None });
        }
    }

    fn end(&mut self, subject: &Subject, entry: &Entry) {
        let Some(incident) = self.open.remove(subject) else { return };
        let (mended, how) = match &entry.fact {
            Fact::Settled { state: ActionState::Done, .. } => match &incident.retried_by {
                Some(who) => (true, format!("A retry by {who} succeeded")),
                None => (true, "Another attempt succeeded".to_owned()),
            },
            Fact::Settled { skip: Some(skip), .. } => (false, format!("It was given up ({skip})")),
            Fact::Settled { state, .. } => (false, format!("It became {state}")),
            Fact::Dismissed { .. } => (false, "It was dismissed".to_owned()),
            Fact::Erased { .. } => (false, "The message was erased".to_owned()),
            Fact::Triaged { .. } => (true, "It was queued again, and got its label".to_owned()),
            _ => (true, "It recovered".to_owned()),
        };
        let after = wording::span(entry.at - incident.first.at);
        let text = format!("{} {how} {after} later.", incident.sentence());
        let (tone, state) = if mended { (Tone::Good, "put right") } else { (Tone::Warn, "closed") };
        let passing = mended && matches!(incident.gravest.gravity(), Gravity::Failing | Gravity::Unhealthy);
        self.ended_in_all += 1;
        self.given_up += u64::from(!mended);
        keep(
            &mut self.ended,
            (passing, incident.first.n),
            row(incident.first.at, &incident.gravest, tone, state, text),
        );
    }

    /// `standing` is what stands at the end of the period.
    pub fn answer(mut self, standing: &OpenItems) -> Answer {
        let mut rows = Vec::new();
        for Item { at, trouble, .. } in &standing.items {
            let since = self.open.remove(&trouble.subject()).map_or(*at, |incident| incident.first.at);
            let tone = if trouble.gravity() <= Gravity::Failing { Tone::Bad } else { Tone::Warn };
            rows.push(row(since, trouble, tone, "unsettled", wording::trouble(trouble)));
        }
        let unsettled = (rows.len() as u64).saturating_add(standing.unlisted);
        let parts = self.open.values().filter(|incident| matches!(incident.gravest, Trouble::Unhealthy { .. }));
        let untried = parts.clone().count() as u64;
        rows.extend(parts.map(|incident| {
            let text = format!("{} Postroom was started again, and no recovery is recorded.", incident.sentence());
            row(incident.first.at, &incident.gravest, Tone::Warn, "unclear", text)
        }));
        rows.extend(self.ended.into_values());
        rows.truncate(MAX_ROWS);

        let total = unsettled.saturating_add(untried + self.ended_in_all);
        let tone = rows.iter().map(|row| row.tone).min().unwrap_or(Tone::Good);
        let shares = [
            (unsettled, "still unsettled at the end"),
            (self.ended_in_all - self.given_up, "put right"),
            (self.given_up, "closed without success"),
            (untried, "not heard of after a restart"),
        ];
        let answer = match total {
            0 => "Nothing failed.".to_owned(),
            _ => format!("{} arose: {}.", count(total, "problem"), wording::shares(&shares)),
        };
        Answer::new(Topic::Failures, tone, answer).with(rows, total)
    }
}

impl Incident {
    fn sentence(&self) -> String {
        let times = if self.failures > 1 { format!(" {}", wording::times(self.failures)) } else { String::new() };
        wording::capitalised(&match &self.gravest {
            Trouble::Unhealthy { part, failure } => format!("{part} failed{times}: {}.", wording::failure(*failure)),
            Trouble::Quarantined { defect, .. } => format!("a message was quarantined: {}.", wording::defect(*defect)),
            Trouble::Action { kind, state: ActionState::Unknown, failure, .. } => {
                format!("{} may or may not have gone out: {}.", wording::action(*kind), wording::cause(*failure))
            }
            Trouble::Action { kind, failure, .. } => {
                format!("{} failed{times}: {}.", wording::action(*kind), wording::cause(*failure))
            }
        })
    }
}

fn row(at: DateTime<Utc>, trouble: &Trouble, tone: Tone, state: &'static str, text: String) -> Row {
    let message = match trouble {
        Trouble::Action { message, .. } => message.as_deref(),
        Trouble::Quarantined { message, .. } => Some(message.as_str()),
        Trouble::Unhealthy { .. } => None,
    };
    Row { id: trouble.id(), message: message.map(wording::id), ..Row::new(at, tone, state, text) }
}
