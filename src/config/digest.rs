//! `[digest]`.

use std::str::FromStr;

use chrono::{NaiveTime, Weekday};
use serde::Deserialize;

use super::value::{deserialize_by_parsing, one_or_more};

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DigestConfig {
    /// In the owner's time zone.
    #[serde(default)]
    pub at: TimeOfDay,
    /// With none named, every channel.
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub notify: Vec<String>,
    /// The day on which the weekly report goes out too, such as "mon", or "never".
    #[serde(default)]
    #[schemars(with = "String")]
    pub weekly: ReportDay,
}

#[derive(Debug, Clone, Copy)]
pub struct TimeOfDay(pub NaiveTime);

deserialize_by_parsing!(TimeOfDay);

impl Default for TimeOfDay {
    fn default() -> Self {
        Self(NaiveTime::MIN + chrono::TimeDelta::hours(8))
    }
}

impl FromStr for TimeOfDay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        NaiveTime::parse_from_str(text, "%H:%M").map(Self).map_err(|_| format!("`{text}` is not a time such as 08:00"))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct ReportDay(pub Option<Weekday>);
deserialize_by_parsing!(ReportDay);

impl Default for ReportDay {
    fn default() -> Self {
        Self(Some(Weekday::Mon))
    }
}

impl FromStr for ReportDay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(day) => Ok(Self(Some(day))),
            Err(_) if text.eq_ignore_ascii_case("never") => Ok(Self(None)),
            Err(_) => Err(format!("`{text}` is neither a day such as \"mon\" nor \"never\"")),
        }
    }
}
