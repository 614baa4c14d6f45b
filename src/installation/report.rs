//! The weekly report: how many wrote, how long they waited, what was late and what was archived.

use std::collections::HashSet;
use std::fmt;

use anyhow::Result;
use chrono::{DateTime, Days, SubsecRound, Utc};
use serde::Serialize;

use crate::config::Config;
use crate::domain::enquiry::ClockChange;
use crate::domain::text::{count, one_line};
use crate::store::{Clock, Store, Unanswered};

const LISTED: usize = 20;
/// Two such lists fit into the shortest of the chat services' limits.
const LISTED_IN_TEXT: usize = 8;

#[derive(Debug, Serialize)]
pub struct Report {
    pub since: DateTime<Utc>,
    pub until: DateTime<Utc>,
    /// How many wrote a message that got an answer clock.
    pub people: usize,
    pub messages: usize,
    pub answered: usize,
    /// Those that were filed away, or needed no answer.
    pub settled: usize,
    pub waiting: usize,
    /// The working time until the first answer, in seconds.
    pub median_seconds: Option<u64>,
    /// The slowest tenth of the answers took at least this long.
    pub slowest_tenth_seconds: Option<u64>,
    /// How many were answered or settled after they were due, or are overdue now.
    pub late: usize,
    /// The first of those.
    pub late_messages: Vec<Unanswered>,
    pub archived: u64,
    /// The senders of most of those.
    pub archived_by_sender: Vec<Sender>,
}

#[derive(Debug, Serialize)]
pub struct Sender {
    pub sender: String,
    pub archived: u64,
}

impl Report {
    /// Of the seven days before `until`, as far as the store's view reaches.
    pub async fn of_week(config: &Config, store: &Store, until: DateTime<Utc>, now: DateTime<Utc>) -> Result<Self> {
        let since = until - Days::new(7);
        let (mut clocks, mut seen) = (store.clocks_between(since, until).await?, HashSet::new());
        // A mail that reached several mailboxes counts once, and as answered if any copy was.
        clocks.sort_by_key(|clock| !matches!(clock.stopped, Some((ClockChange::Answered, _))));
        clocks.retain(|clock| seen.insert(clock.content.clone()));
        clocks.sort_by_key(|clock| (clock.message.since, clock.message.seq));

        let wait = |Clock { message, stopped, .. }: &Clock| match stopped {
            Some((ClockChange::Answered, at)) => {
                Some(config.person_of(&message.source).working_time(message.since, *at).as_secs())
            }
            _ => None,
        };
        let mut waits: Vec<_> = clocks.iter().filter_map(wait).collect();
        waits.sort_unstable();
        let waiting = clocks.iter().filter(|clock| clock.stopped.is_none()).count();
        let late = || clocks.iter().filter(|clock| clock.stopped.map_or(now, |(_, at)| at) > clock.message.due);
        let people: HashSet<_> = clocks.iter().map(|clock| clock.person.as_ref().unwrap_or(&clock.content)).collect();
        let senders = store.archived_by_sender(since, until).await?;
        Ok(Self {
            since: since.trunc_subsecs(0),
            until: until.trunc_subsecs(0),
            people: people.len(),
            messages: clocks.len(),
            answered: waits.len(),
            settled: clocks.len() - waits.len() - waiting,
            waiting,
            median_seconds: median(&waits),
            slowest_tenth_seconds: slowest_tenth(&waits),
            late: late().count(),
            late_messages: late().take(LISTED).map(|clock| clock.message.clone()).collect(),
            archived: senders.iter().map(|(_, archived)| archived).sum(),
            archived_by_sender: senders
                .into_iter()
                .take(LISTED)
                .map(|(sender, archived)| Sender { sender, archived })
                .collect(),
        })
    }
}

fn median(sorted: &[u64]) -> Option<u64> {
    Some(sorted.get(sorted.len() / 2)?.midpoint(*sorted.get((sorted.len() - 1) / 2)?))
}

fn slowest_tenth(sorted: &[u64]) -> Option<u64> {
    sorted.get(sorted.len() - sorted.len().div_ceil(10)).copied()
}

/// "3 h 20 min". Working time has no days.
pub fn span_in_words(seconds: u64) -> String {
    match (seconds / 3600, seconds / 60 % 60) {
        (0, 0) => "under 1 min".into(),
        (0, minutes) => format!("{minutes} min"),
        (hours, 0) => format!("{hours} h"),
        (hours, minutes) => format!("{hours} h {minutes} min"),
    }
}

/// One message in a list of the digest or the report.
pub fn list_line(seq: u64, subject: Option<&str>, subject_chars: usize, from: Option<&str>) -> String {
    let (subject, from) = (subject.unwrap_or_default(), from.unwrap_or_default());
    format!("  {seq}: {} ({})", one_line(subject, subject_chars), one_line(from, 30))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { people, answered, settled, waiting, late, archived, .. } = self;
        let (who, messages) = (if *people == 1 { "person" } else { "people" }, count(self.messages, "message"));
        writeln!(
            f,
            "{people} {who} wrote {messages}: {answered} answered, {settled} needed no answer, {waiting} waiting."
        )?;
        if let Some((median, slowest)) = self.median_seconds.zip(self.slowest_tenth_seconds) {
            let [median, slowest] = [median, slowest].map(span_in_words);
            writeln!(f, "Working time to a first answer: median {median}, slowest tenth {slowest} or more.")?;
        }
        write!(f, "\n{late} late")?;
        for Unanswered { seq, subject, from, .. } in self.late_messages.iter().take(LISTED_IN_TEXT) {
            write!(f, "\n{}", list_line(*seq, subject.as_deref(), 50, from.as_deref()))?;
        }
        write!(f, "\n{archived} archived")?;
        let mut senders = self.archived_by_sender.iter().take(LISTED_IN_TEXT);
        senders.try_for_each(|Sender { sender, archived }| write!(f, "\n  {archived} from {}", one_line(sender, 60)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_and_the_slowest_tenth() {
        let figures = |n: u64| (1..=n).map(|it| it * 10).collect::<Vec<_>>();
        let both = [0, 1, 4, 20].map(figures).map(|waits| (median(&waits), slowest_tenth(&waits)));
        assert_eq!(both, [(None, None), (Some(10), Some(10)), (Some(25), Some(40)), (Some(105), Some(190))]);
    }
}
