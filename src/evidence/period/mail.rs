//! Whether every mail was accounted for: what became of those received, and how the mailboxes compared with the store.

use std::collections::{BTreeMap, HashSet};

use chrono::NaiveDate;

use super::{Answer, MAX_ROWS, Row, Tone, Topic};
use crate::domain::id::MessageId;
use crate::domain::text::count;
use crate::evidence::chain::Sha;
use crate::evidence::entry::{Entry, Fact};
use crate::evidence::standing::{OpenItems, Reconciliation};
use crate::evidence::wording;

/// A message that comes while this many wait is taken to be waiting at the end.
const MAX_WAITING: usize = 1_000_000;
/// Eleven years.
const MAX_DAYS: usize = 4000;

#[derive(Debug, Default)]
pub struct Mail {
    pub days: BTreeMap<NaiveDate, u64>,
    received: u64,
    /// By the hash of the id, which in a stranger's ledger can be of any length.
    waiting: HashSet<[u8; 32]>,
    labelled: u64,
    quarantined: u64,
    erased: u64,
    reconciliations: u64,
    recovered: u64,
    unsure: u64,
    /// The reconciliations that found something.
    finds: Vec<Reconciliation>,
    finds_in_all: u64,
}

impl Mail {
    pub fn add(&mut self, entry: &Entry) {
        let key = |message: &MessageId| Sha::of(message.as_str()).0;
        match &entry.fact {
            Fact::Received { message, .. } => {
                self.received += 1;
                if self.waiting.len() < MAX_WAITING {
                    self.waiting.insert(key(message));
                }
                if self.days.len() < MAX_DAYS {
                    *self.days.entry(entry.at.date_naive()).or_default() += 1;
                }
            }
            Fact::Triaged { message, .. } => self.labelled += u64::from(self.waiting.remove(&key(message))),
            Fact::Quarantined { message, .. } => self.quarantined += u64::from(self.waiting.remove(&key(message))),
            Fact::Erased { message } => self.erased += u64::from(self.waiting.remove(&key(message))),
            _ => {}
        }
        if let Some(reconciliation) = Reconciliation::of(entry) {
            self.reconciliations += 1;
            self.recovered = self.recovered.saturating_add(reconciliation.recovered);
            self.unsure = self.unsure.saturating_add(reconciliation.unsure.map_or(0, u64::from));
            if found_something(&reconciliation) {
                self.finds_in_all += 1;
                self.finds.extend((self.finds.len() < MAX_ROWS).then_some(reconciliation));
            }
        }
    }

    /// `standing` is what stands at the end of the period.
    pub fn answer(&self, standing: &OpenItems) -> Answer {
        let waiting = self.received - self.labelled - self.quarantined - self.erased;
        let shares = [
            (self.labelled, "labelled"),
            (self.quarantined, "quarantined"),
            (self.erased, "erased"),
            (waiting, "still waiting at the end"),
        ];
        let mut answer = match self.received {
            0 => "No message came.".to_owned(),
            _ => format!("{} came: {}.", count(self.received, "message"), wording::shares(&shares)),
        };
        let compared = format!(" Postroom compared an inbox with its records {}", wording::times(self.reconciliations));
        answer += &match (self.reconciliations, self.recovered) {
            (0, _) => " No inbox was compared with the records, so a mail that was never seen would not show.".into(),
            (_, 0) if self.unsure > 0 => format!("{compared}."),
            (_, 0) => format!("{compared}, and had missed nothing."),
            // Some may only have come since the last poll, so they are not called missed.
            (_, found) => format!("{compared}, and took in {} that it did not have yet.", count(found, "mail")),
        };
        if self.unsure > 0 {
            answer += &format!(" It left {} of uncertain age alone.", count(self.unsure, "mail"));
        }

        let latest = &standing.reconciliations;
        let mut rows: Vec<_> = latest.iter().map(|latest| row(latest, "latest")).collect();
        let earlier = self.finds.iter().filter(|find| latest.iter().all(|latest| latest.n != find.n));
        rows.extend(earlier.map(|find| row(find, if find.recovered > 0 { "recovered" } else { "unsure" })));
        let total = rows.len() as u64 + self.finds_in_all - self.finds.len() as u64;
        let doubt = self.reconciliations == 0 || waiting + self.quarantined > 0;
        let tone = rows.iter().map(|row| row.tone).fold(if doubt { Tone::Warn } else { Tone::Good }, Tone::min);
        Answer::new(Topic::Mail, tone, answer).with(rows, total)
    }
}

fn found_something(reconciliation: &Reconciliation) -> bool {
    reconciliation.recovered > 0 || reconciliation.unsure.is_some()
}

fn row(reconciliation: &Reconciliation, state: &'static str) -> Row {
    let Reconciliation { at, listed, accounted, before_start, recovered, .. } = *reconciliation;
    let text = wording::reconciliation(reconciliation);
    if accounted.saturating_add(before_start).saturating_add(recovered) != listed {
        return Row::new(at, Tone::Bad, state, text + " These do not add up.");
    }
    Row::new(at, if found_something(reconciliation) { Tone::Warn } else { Tone::Good }, state, text)
}
