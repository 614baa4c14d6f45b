//! `[[timer]]`, and the same keys from the command line, the API and the agent.

#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use chrono::{DateTime, SubsecRound, Utc};
use chrono_tz::Tz;
use serde::Deserialize;

use super::agent::AgentConfig;
use super::document::Document;
use super::value::{Period, one_or_more, optional_scalar};
use super::{Config, ConfigError, Named, unknown};
use crate::domain::rights::Wake;
use crate::domain::text::one_line;
use crate::domain::timer::{Invalid, Schedule, Timer, check_cron, instant};

const ID_PREFIX: &str = "tmr_";
const MAX_NAME_BYTES: usize = 64;
const MAX_TEXT_BYTES: usize = 16 << 10;
/// For `at`, `after`, `every` and `cron`.
const MAX_SCHEDULE_BYTES: usize = 200;
const SHORTEST_INTERVAL_MILLIS: i64 = 1000;
const COUNTS: RangeInclusive<u64> = 1..=1_000_000_000;

/// A timer as the configuration, the command line and the API give it.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    pub name: Option<String>,
    pub text: String,
    #[serde(default, deserialize_with = "optional_scalar")]
    #[schemars(with = "Option<super::schema::Scalar>")]
    pub at: Option<String>,
    #[serde(default, deserialize_with = "optional_scalar")]
    #[schemars(with = "Option<super::schema::Scalar>")]
    pub after: Option<String>,
    #[serde(default, deserialize_with = "optional_scalar")]
    #[schemars(with = "Option<super::schema::Scalar>")]
    pub every: Option<String>,
    pub cron: Option<String>,
    pub count: Option<u64>,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub notify: Vec<String>,
    pub agent: Option<String>,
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
    let advice = if channels.is_empty() { ", so add a [[notify]]" } else { "" };
    unknown::check("channel", notify, channels).map_err(|problem| Invalid::new("notify", problem + advice))
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.chars().all(|c| c.is_alphanumeric() || "-_.@ ".contains(c))
        && !name.starts_with(ID_PREFIX)
}

fn millis(text: &str) -> Result<i64, String> {
    Ok(text.parse::<Period>()?.0.as_millis().try_into().unwrap_or(i64::MAX))
}

/// Checks each entry while its line is known, which is before the owner's time zone is.
pub(super) fn read(document: &mut Document<'_>, channels: &[&str]) -> Result<Vec<Named<Spec>>, ConfigError> {
    document.named_list("timer", |table| {
        table.finish(|spec: &Spec| spec.check(Tz::UTC, channels).map(drop).map_err(|invalid| invalid.to_string()))
    })
}

pub(super) fn resolve(
    specs: Vec<Named<Spec>>,
    zone: Tz,
    channels: &[&str],
    agents: &AgentConfig,
) -> Result<Vec<Timer>, ConfigError> {
    let resolve = |Named { name, config }| {
        let spec = Spec { name: Some(name.clone()), ..config };
        agents
            .check_choice(spec.agent.as_deref())
            .map_err(|problem| ConfigError(format!("timer `{name}`: {problem}")))?;
        spec.check(zone, channels).map_err(|invalid| ConfigError(format!("timer `{name}`: {invalid}")))
    };
    specs.into_iter().map(resolve).collect()
}
