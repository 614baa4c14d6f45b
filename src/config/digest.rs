//! `[digest]`.

use std::str::FromStr;

use chrono::NaiveTime;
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
