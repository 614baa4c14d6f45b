//! `[meetings]`.

use std::str::FromStr;

use chrono::TimeDelta;
use serde::Deserialize;

use super::value::{Period, deserialize_by_parsing};
use crate::domain::language::templates::Templates;
use crate::domain::person::Preferences;

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct MeetingsConfig {
    #[schemars(with = "Option<super::schema::Scalar>")]
    gap: Option<Minutes<0>>,
    #[schemars(with = "Option<String>")]
    length: Option<Minutes<5>>,
    outside_hours: Option<OutsideHours>,
    #[schemars(with = "std::collections::BTreeMap<String, std::collections::BTreeMap<String, String>>")]
    templates: Templates,
}

#[derive(PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum OutsideHours {
    Accept,
    Decline,
}

impl MeetingsConfig {
    /// Working hours that the owner never stated are no reason to decline.
    pub fn resolve(&self, hours_are_stated: bool) -> Preferences {
        let usual = Preferences::default();
        Preferences {
            gap: self.gap.as_ref().map_or(usual.gap, |gap| gap.0),
            length: self.length.as_ref().map_or(usual.length, |length| length.0),
            declines_outside_hours: self
                .outside_hours
                .as_ref()
                .map_or(hours_are_stated, |own| *own == OutsideHours::Decline),
            templates: self.templates.clone(),
        }
    }
}

/// Whole minutes, so that `gap = 15` is refused and not taken for seconds.
struct Minutes<const LEAST: i64>(TimeDelta);

deserialize_by_parsing!(Minutes<0>, Minutes<5>);

impl<const LEAST: i64> FromStr for Minutes<LEAST> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = match text {
            "0" | "0m" => Some(TimeDelta::zero()),
            _ => text.parse::<Period>().ok().and_then(|period| TimeDelta::from_std(period.0).ok()),
        };
        let fits = |span: &TimeDelta| {
            *span == TimeDelta::minutes(span.num_minutes()) && (LEAST..=8 * 60).contains(&span.num_minutes())
        };
        span.filter(fits)
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not from {LEAST}m to 8h, with a unit, as in 15m"))
    }
}
