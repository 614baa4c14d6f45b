//! What a timer says and when it is due. Pure.

#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use chrono::{DateTime, Datelike, NaiveDateTime, SubsecRound, TimeDelta, Utc};
use chrono_tz::Tz;
use croner::Cron;
use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule, Year};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::config::value::{Period, one_or_more, optional_scalar};
use crate::grant::Wake;
use crate::local_time::to_utc;
use crate::text::one_line;

/// The source of an event whose timer has no name.
pub const UNNAMED: &str = "timer";
pub const ID_PREFIX: &str = "tmr_";
const MAX_NAME_BYTES: usize = 64;
const MAX_TEXT_BYTES: usize = 16 << 10;
/// For `at`, `after`, `every` and `cron`.
const MAX_SCHEDULE_BYTES: usize = 200;
const SHORTEST_INTERVAL_MILLIS: i64 = 1000;
const COUNTS: RangeInclusive<u64> = 1..=1_000_000_000;
const YEARS: RangeInclusive<i32> = 1970..=2999;

/// A timer as the configuration, the command line and the API give it.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    pub name: Option<String>,
    pub text: String,
    #[serde(default, deserialize_with = "optional_scalar")]
    #[schemars(with = "Option<crate::config::schema::Scalar>")]
    pub at: Option<String>,
    #[serde(default, deserialize_with = "optional_scalar")]
    #[schemars(with = "Option<crate::config::schema::Scalar>")]
    pub after: Option<String>,
    #[serde(default, deserialize_with = "optional_scalar")]
    #[schemars(with = "Option<crate::config::schema::Scalar>")]
    pub every: Option<String>,
    pub cron: Option<String>,
    pub count: Option<u64>,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "crate::config::schema::OneOrMore")]
    pub notify: Vec<String>,
    pub agent: Option<String>,
}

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

/// A checked `Spec`.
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

impl Spec {
    /// For a timer that is added beside the configured ones.
    pub fn resolve(&self, config: &Config, now: DateTime<Utc>) -> Result<Timer, Invalid> {
        let timer = self.check(config.owner.timezone, &config.channel_names())?;
        config.agent.check_choice(self.agent.as_deref()).map_err(|problem| Invalid::new("agent", problem))?;
        if config.timers.iter().any(|configured| configured.name == timer.name) {
            return Err(Invalid::new("name", "a [[timer]] in the configuration has this name; choose another"));
        }
        match timer.schedule {
            Schedule::At { time } if time < now.trunc_subsecs(0) => {
                Err(Invalid::new("at", format!("{} has passed", time.with_timezone(&config.owner.timezone))))
            }
            _ => Ok(timer),
        }
    }

    /// Does not ask what time it is, since a configuration must still load once its timers are spent.
    pub fn check(&self, zone: Tz, channels: &[&str]) -> Result<Timer, Invalid> {
        let name = self.name.as_deref().map(str::trim);
        if name.is_some_and(|name| !is_name(name)) {
            let problem =
                format!("use 1 to {MAX_NAME_BYTES} letters, digits, spaces or `-_.@`, and no {ID_PREFIX} first");
            return Err(Invalid::new("name", problem));
        }
        if self.text.trim().is_empty() || self.text.len() > MAX_TEXT_BYTES || self.text.contains('\0') {
            return Err(Invalid::new("text", format!("give 1 to {MAX_TEXT_BYTES} bytes of text, with no NUL")));
        }
        check_channels(&self.notify, channels)?;
        let mut notify = self.notify.clone();
        notify.sort();
        notify.dedup();
        let wake = Wake { agent: self.agent.clone(), ..Wake::default() };
        Ok(Timer {
            name: name.map(str::to_owned),
            text: self.text.clone(),
            schedule: self.schedule(zone)?,
            notify,
            wake,
        })
    }

    fn schedule(&self, zone: Tz) -> Result<Schedule, Invalid> {
        const ONE: &str = "give exactly one of `at`, `after`, `every` and `cron`";
        let fields = [("at", &self.at), ("after", &self.after), ("every", &self.every), ("cron", &self.cron)];
        let mut given = fields.into_iter().filter_map(|(field, value)| Some((field, value.as_deref()?.trim())));
        let (field, value) = given.next().ok_or_else(|| Invalid::new("at", ONE))?;
        if let Some((second, _)) = given.next() {
            return Err(Invalid::new(second, ONE));
        }
        match self.count {
            Some(_) if field != "every" => return Err(Invalid::new("count", "it goes only with `every`")),
            Some(count) if !COUNTS.contains(&count) => {
                return Err(Invalid::new("count", format!("give a number from 1 to {}", COUNTS.end())));
            }
            _ => {}
        }
        match field {
            _ if value.len() > MAX_SCHEDULE_BYTES => Err(format!("it is longer than {MAX_SCHEDULE_BYTES} bytes")),
            "at" => instant(value, zone).map(|time| Schedule::At { time }),
            "after" => millis(value).map(|millis| Schedule::After { millis }),
            "every" => millis(value).and_then(|millis| match millis {
                SHORTEST_INTERVAL_MILLIS.. => Ok(Schedule::Every { millis, count: self.count }),
                _ => Err("the shortest interval is 1s".into()),
            }),
            _ => check_cron(value).map(|()| Schedule::Cron { expression: value.into(), zone }),
        }
        .map_err(|problem| Invalid::new(field, one_line(&problem, 2 * MAX_SCHEDULE_BYTES)))
    }
}

/// Refuses a `notify` that names none of `channels`.
pub fn check_channels(notify: &[String], channels: &[&str]) -> Result<(), Invalid> {
    let Some(unknown) = notify.iter().find(|name| !channels.contains(&name.as_str())) else { return Ok(()) };
    let advice = if channels.is_empty() { "add a [[notify]]".into() } else { format!("use {}", channels.join(", ")) };
    Err(Invalid::new("notify", format!("no channel is named `{}`; {advice}", one_line(unknown, MAX_NAME_BYTES))))
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.chars().all(|c| c.is_alphanumeric() || "-_.@ ".contains(c))
        && !name.starts_with(ID_PREFIX)
}

fn millis(text: &str) -> Result<i64, String> {
    Ok(text.parse::<Period>()?.0.as_millis().try_into().unwrap_or(i64::MAX))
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

fn check_cron(expression: &str) -> Result<(), String> {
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
                write!(f, "every {}, {}", span(millis), crate::text::count(*count, "time"))
            }
            Self::Cron { expression, zone } => write!(f, "cron {expression} in {zone}"),
        }
    }
}
