//! When Postroom was not running.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};

use super::{Answer, Row, Tone, Topic, keep};
use crate::domain::action::Mode;
use crate::evidence::entry::{Entry, Fact};
use crate::evidence::wording::{self, times};

/// An orderly stop that is shorter than this is a restart or a reload.
const RESTART: TimeDelta = TimeDelta::minutes(1);
/// Nodes that start together each see the other. After a silence this long, none of them had been running.
const SILENCE: TimeDelta = TimeDelta::hours(1);

#[derive(Debug, Clone)]
pub struct Outage {
    pub from: DateTime<Utc>,
    pub until: DateTime<Utc>,
    cause: Cause,
}

/// From the most to the least worrying.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Restore,
    Crash,
    /// The stop would lie before the period, in a gap, or in a bundle of format 1, which recorded none.
    Unrecorded,
    Stop,
}

#[derive(Debug, Default)]
pub struct Outages {
    first_at: Option<DateTime<Utc>>,
    /// The last entry that only a running daemon makes, and what a start right after it would mean.
    last_seen: Option<(DateTime<Utc>, Cause)>,
    last_n: u64,
    restored: bool,
    kept: BTreeMap<(Cause, Reverse<TimeDelta>, u64), Outage>,
    in_all: u64,
    crashes: u64,
    restarts: u64,
    time_down: TimeDelta,
    in_shadow: u64,
}

impl Outages {
    pub fn add(&mut self, entry: &Entry, format: u32) {
        let first_at = *self.first_at.get_or_insert(entry.at);
        // A missing bundle may hold the stop.
        if std::mem::replace(&mut self.last_n, entry.n) != entry.n.saturating_sub(1) {
            self.last_seen = self.last_seen.map(|(seen, _)| (seen, Cause::Unrecorded));
        }
        let running = Some((entry.at, if format >= 2 { Cause::Crash } else { Cause::Unrecorded }));
        match entry.fact {
            Fact::Started { mode, last_sync, beside_others, .. } => {
                self.in_shadow += u64::from(mode == Mode::Shadow);
                let is_first_start = self.last_seen.is_none() && last_sync.is_none();
                let (seen, cause) = self.last_seen.unwrap_or((last_sync.unwrap_or(first_at), Cause::Unrecorded));
                let (from, cause) = match last_sync {
                    // Another node went on after the stop.
                    Some(sync) if cause == Cause::Stop && sync - seen > RESTART => (sync, Cause::Crash),
                    Some(sync) => (sync.max(seen), cause),
                    None => (seen, cause),
                };
                let cause = if std::mem::take(&mut self.restored) { Cause::Restore } else { cause };
                let is_joining = beside_others && (last_sync.is_none() || entry.at - from < SILENCE);
                if !is_first_start && !is_joining {
                    self.note(entry.n, Outage { from: from.min(entry.at), until: entry.at, cause });
                }
                self.last_seen = running;
            }
            Fact::Stopped => self.last_seen = Some((entry.at, Cause::Stop)),
            Fact::Synced { .. } | Fact::Triaged { .. } => self.last_seen = running,
            Fact::Restored { .. } => self.restored = true,
            _ => {}
        }
    }

    fn note(&mut self, n: u64, outage: Outage) {
        let length = outage.until - outage.from;
        if outage.cause >= Cause::Unrecorded && length < RESTART {
            self.restarts += 1;
            return;
        }
        self.in_all += 1;
        self.crashes += u64::from(outage.cause == Cause::Crash);
        self.time_down = self.time_down.checked_add(&length).unwrap_or(TimeDelta::MAX);
        keep(&mut self.kept, (outage.cause, Reverse(length), n), outage);
    }

    pub fn answer(&self) -> Answer {
        let mut rows: Vec<_> = self.kept.values().map(Outage::row).collect();
        rows.sort_by_key(|row| row.at);
        let mut answer = match self.in_all {
            0 => "No interruption of a minute or more is recorded.".to_owned(),
            _ => format!("It was down {}, for up to {} in all.", times(self.in_all), wording::span(self.time_down)),
        };
        if self.crashes > 0 {
            answer += &format!(" It crashed or was killed {}.", times(self.crashes));
        }
        if self.restarts > 0 {
            answer += &format!(" It was restarted within a minute {}.", times(self.restarts));
        }
        if self.in_shadow > 0 {
            answer += &format!(" It started {} in shadow mode, which performs nothing.", times(self.in_shadow));
        }
        if let Some((at, Cause::Stop)) = self.last_seen {
            answer +=
                &format!(" It was last stopped at {}, and these bundles have no later start.", wording::step_time(at));
        }
        let tone = if self.in_all + self.in_shadow > 0 { Tone::Warn } else { Tone::Good };
        Answer::new(Topic::Outages, tone, answer).with(rows, self.in_all)
    }

    pub fn into_list(self) -> Vec<Outage> {
        self.kept.into_values().collect()
    }
}

impl Outage {
    fn row(&self) -> Row {
        let (length, until) = (wording::span(self.until - self.from), wording::step_time(self.until));
        let (tone, state, text) = match self.cause {
            Cause::Stop => (Tone::Warn, "stopped", format!("Stopped in good order. Down for {length}, until {until}.")),
            Cause::Crash => (
                Tone::Bad,
                "crashed",
                format!("Last sign of life, with no orderly stop after it. Down for up to {length}, until {until}."),
            ),
            Cause::Unrecorded => (
                Tone::Warn,
                "down",
                format!(
                    "These bundles do not say how or just when it stopped. Down for up to {length}, until {until}."
                ),
            ),
            Cause::Restore => (
                Tone::Bad,
                "restored",
                format!(
                    "A backup was restored. What Postroom did in the {length} until {until} is not in this ledger."
                ),
            ),
        };
        Row::new(self.from, tone, state, text)
    }
}
