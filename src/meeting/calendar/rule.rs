//! An RRULE expanded in wall-clock time, with bounded work.
//!
//! rrule knows only IANA zones, so it is handed local times dressed as UTC. COUNT and UNTIL are applied outside it:
//! it refuses forms of UNTIL that are common, and would not tell a finished rule from one that it gave up on.

use std::ops::RangeInclusive;

use chrono::{NaiveDateTime, TimeDelta, TimeZone};
use rrule::{Frequency, RRule, Unvalidated};

use super::Problem;
use super::value::{Form, Written};
use crate::domain::local_time::MAX_OFFSET;

const MAX_RULE_BYTES: usize = 512;
/// rrule holds up to a year of times in memory at once.
const MAX_TIMES_A_DAY: usize = 96;
/// Searching this many days without a match costs about as much as one match.
const DAYS_A_STEP: i64 = 32;
/// rrule searches for centuries before it gives up on a rule such as "every 30 February".
const BARREN_STEPS: i64 = 100_000;

/// The work that one file may still cause. A step is about one occurrence.
#[derive(Debug)]
pub struct Budget(pub i64);

impl Budget {
    pub fn spend(&mut self, steps: i64) -> Result<(), Problem> {
        self.0 -= steps;
        if self.0 < 0 { Err(Problem::TooMany) } else { Ok(()) }
    }
}

#[derive(Debug)]
pub struct Rule {
    pattern: RRule<Unvalidated>,
    count: Option<usize>,
    until: Option<Written>,
}

impl Rule {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        if text.len() > MAX_RULE_BYTES || !text.is_ascii() {
            return Err(Problem::Rule);
        }
        let text = text.to_ascii_uppercase().replace(' ', "");
        let (mut count, mut until, mut parts) = (None, None, Vec::new());
        for part in text.split(';').filter(|part| !part.is_empty()) {
            match part.split_once('=').ok_or(Problem::Rule)? {
                // Confluence writes a count of -1 for none.
                ("COUNT", "-1") | (_, "") => {}
                (name, _) if name.starts_with("X-") => {}
                ("COUNT", value) => count = Some(value.parse().map_err(|_| Problem::Rule)?),
                ("UNTIL", value) => until = Some(Written::parse(value).ok_or(Problem::Rule)?),
                ("RSCALE", "GREGORIAN") | ("SKIP", "OMIT") => {}
                _ => parts.push(part),
            }
        }
        count = count.filter(|&count| count > 0 || until.is_none());
        let pattern: RRule<Unvalidated> = parts.join(";").parse().map_err(|_| Problem::Rule)?;
        let times = [pattern.get_by_hour(), pattern.get_by_minute(), pattern.get_by_second()];
        let too_dense = matches!(pattern.get_freq(), Frequency::Minutely | Frequency::Secondly)
            || times.iter().map(|list| list.len().max(1)).product::<usize>() > MAX_TIMES_A_DAY;
        if too_dense || pattern.get_interval() == 0 || count == Some(0) {
            return Err(Problem::Rule);
        }
        Ok(Self { pattern, count, until })
    }

    pub fn is_endless(&self) -> bool {
        self.count.is_none() && self.until.is_none()
    }

    /// The rule's times within `range`. `to_utc` places a local time, for comparing it with a UTC UNTIL.
    pub fn expand(
        &self,
        start: NaiveDateTime,
        range: &RangeInclusive<NaiveDateTime>,
        to_utc: impl Fn(NaiveDateTime) -> Option<NaiveDateTime>,
        budget: &mut Budget,
    ) -> Result<Vec<NaiveDateTime>, Problem> {
        let last = self.until.map_or(*range.end(), |until| (until.local + MAX_OFFSET).min(*range.end()));
        if last < start.max(*range.start()) {
            return Ok(Vec::new());
        }
        budget.spend(1)?;
        let mut previous = self.skip_ahead(start, *range.start());
        let set = self.pattern.clone().build(rrule::Tz::UTC.from_utc_datetime(&previous));
        let set = set.map_err(|_| Problem::Rule)?.limit();
        let mut times = (&set).into_iter().map(|time| time.naive_utc());
        let mut found = Vec::new();
        for _ in 0..self.count.unwrap_or(usize::MAX) {
            let Some(time) = times.next() else {
                budget.spend(BARREN_STEPS)?;
                break;
            };
            budget.spend(1 + (time - previous).num_days() / DAYS_A_STEP)?;
            previous = time;
            if time > last {
                break;
            }
            if range.contains(&time) && !self.is_over(time, &to_utc) {
                found.push(time);
            }
        }
        Ok(found)
    }

    fn is_over(&self, time: NaiveDateTime, to_utc: impl Fn(NaiveDateTime) -> Option<NaiveDateTime>) -> bool {
        self.until.is_some_and(|until| match until.form {
            Form::Date => time.date() > until.local.date(),
            Form::Local => time > until.local,
            Form::Utc => to_utc(time).is_some_and(|time| time > until.local),
        })
    }

    /// A later start that gives the same times from `from` on, so that an old series costs no more than a new one.
    fn skip_ahead(&self, start: NaiveDateTime, from: NaiveDateTime) -> NaiveDateTime {
        let hours = match self.pattern.get_freq() {
            _ if self.count.is_some() => return start,
            Frequency::Hourly => 1,
            Frequency::Daily => 24,
            Frequency::Weekly => 7 * 24,
            _ => return start,
        };
        let period = hours * i64::from(self.pattern.get_interval());
        // One period early, as the first is cut short at the start.
        let periods = ((from - start).num_hours() / period - 1).max(0);
        start + TimeDelta::hours(periods * period)
    }
}
