//! What a timer says and when it is due. Pure.

use std::ops::RangeInclusive;

use chrono::{DateTime, Datelike, NaiveDateTime, SubsecRound, TimeDelta, Utc};
use chrono_tz::Tz;
use croner::Cron;
use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule, Year};
use serde::{Deserialize, Serialize};

use crate::domain::local_time::to_utc;
use crate::domain::rights::Wake;

/// The source of an event whose timer has no name.
pub const UNNAMED: &str = "timer";
const YEARS: RangeInclusive<i32> = 1970..=2999;

/// Why a timer is refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{field}`: {problem}")]
pub struct Invalid {
    pub field: &'static str,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: &'static str, problem: impl Into<String>) -> Self {
        Self { field, problem: problem.into() }
    }
}

/// A timer that has been checked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Timer {
    pub name: Option<String>,
    pub text: String,
    pub schedule: Schedule,
    pub notify: Vec<String>,
    pub wake: Wake,
}

/// As it is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Schedule {
    At { time: DateTime<Utc> },
    After { millis: i64 },
    Every { millis: i64, count: Option<u64> },
    Cron { expression: String, zone: Tz },
}

/// A time with no offset is in `zone`.
pub fn instant(text: &str, zone: Tz) -> Result<DateTime<Utc>, String> {
    let joined = text.to_uppercase().replacen(' ', "T", 1);
    let read = |format: &str| match DateTime::parse_from_str(&joined, &format!("{format}%#z")) {
        Ok(zoned) => Some(zoned.to_utc()),
        Err(_) => to_utc(NaiveDateTime::parse_from_str(&joined, format).ok()?, zone),
    };
    let time = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"].into_iter().find_map(read);
    time.filter(|time| YEARS.contains(&time.year())).ok_or_else(|| {
        format!("`{text}` is not a time such as 2027-03-04 09:00 or 2027-03-04T09:00:00+01:00, before the year 3000")
    })
}

fn cron(expression: &str) -> Result<Cron, CronError> {
    // As in Vixie cron, `30 2,14 * * *` names fixed times, which a change of the clocks neither skips nor doubles.
    CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(expression)
}

pub fn check_cron(expression: &str) -> Result<(), String> {
    let cron =
        cron(expression).map_err(|e| format!("`{expression}` is not an expression such as `0 9 * * mon`: {e}"))?;
    let first = cron.find_next_occurrence(&DateTime::UNIX_EPOCH, true);
    first.map(drop).map_err(|_| format!("`{expression}` names no day that exists"))
}

impl Schedule {
    /// When a timer that is set at `now` is first due.
    pub fn first(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        match self {
            Self::At { time } => Some(*time),
            Self::After { millis } | Self::Every { millis, .. } => {
                now.checked_add_signed(TimeDelta::try_milliseconds(*millis)?)
            }
            Self::Cron { expression, zone } => {
                let from = now.trunc_subsecs(0).with_timezone(zone);
                Some(cron(expression).ok()?.find_next_occurrence(&from, false).ok()?.to_utc())
            }
        }
    }

    /// When it is next due, after firing number `fired`, which was `due` and took place at `now`.
    ///
    /// That is always after `now`, so all the runs that were missed make one firing.
    pub fn next(&self, due: DateTime<Utc>, fired: u64, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        match self {
            Self::At { .. } | Self::After { .. } => None,
            Self::Every { count: Some(count), .. } if fired >= *count => None,
            // Counted from `due`, so that lateness does not add up.
            Self::Every { millis, .. } => {
                let steps = (now - due).num_milliseconds().max(0).checked_div(*millis)? + 1;
                due.checked_add_signed(TimeDelta::try_milliseconds(steps.checked_mul(*millis)?)?)
            }
            Self::Cron { .. } => self.first(now.max(due)),
        }
    }
}

impl std::fmt::Display for Schedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let span = |millis: &i64| humantime::format_duration(std::time::Duration::from_millis(millis.unsigned_abs()));
        match self {
            Self::At { .. } | Self::After { .. } => write!(f, "once"),
            Self::Every { millis, count: None } => write!(f, "every {}", span(millis)),
            Self::Every { millis, count: Some(count) } => {
                write!(f, "every {}, {}", span(millis), crate::domain::text::count(*count, "time"))
            }
            Self::Cron { expression, zone } => write!(f, "cron {expression} in {zone}"),
        }
    }
}
