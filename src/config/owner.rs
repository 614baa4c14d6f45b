//! `[owner]`.

use std::str::FromStr;

use chrono::{NaiveTime, Weekday};
use chrono_tz::{TZ_VARIANTS, Tz};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::meetings::MeetingsConfig;
use super::value::{deserialize_by_parsing, one_or_more};
use crate::owner::{Owner, WorkingHours};

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct OwnerConfig {
    name: Option<String>,
    #[serde(deserialize_with = "addresses")]
    #[schemars(with = "super::schema::OneOrMore")]
    addresses: Vec<String>,
    #[schemars(with = "Option<String>")]
    timezone: Option<Zone>,
    #[schemars(with = "Option<String>")]
    working_hours: Option<Hours>,
    #[schemars(with = "Option<Vec<String>>")]
    working_days: Option<Vec<Day>>,
}

impl OwnerConfig {
    /// The addresses that the sources log in with are the owner's too.
    pub(super) fn resolve<'a>(self, meetings: MeetingsConfig, logins: impl Iterator<Item = &'a str>) -> Owner {
        let meetings = meetings.resolve(self.working_hours.is_some() || self.working_days.is_some());
        let mut working_hours = WorkingHours::default();
        if let Some(Hours(start, end)) = self.working_hours {
            (working_hours.start, working_hours.end) = (start, end);
        }
        if let Some(days) = self.working_days {
            working_hours.days = days.into_iter().map(|day| day.0).collect();
        }
        let system_zone = || iana_time_zone::get_timezone().ok()?.parse().ok();
        let timezone = self.timezone.map(|zone| zone.0).or_else(system_zone).unwrap_or(Tz::UTC);
        let mut owner = Owner { name: self.name, addresses: self.addresses, timezone, working_hours, meetings };
        logins.for_each(|login| owner.add_address(login));
        owner
    }
}

fn addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let addresses = one_or_more(deserializer)?;
    match addresses.iter().find(|address| address.parse::<lettre::Address>().is_err()) {
        Some(bad) => Err(D::Error::custom(format!("`{bad}` is not a bare address such as sam@example.com"))),
        None => Ok(addresses),
    }
}

struct Zone(Tz);
struct Hours(NaiveTime, NaiveTime);
struct Day(Weekday);

deserialize_by_parsing!(Zone, Hours, Day);

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let zone = TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(text));
        zone.map(Self).ok_or_else(|| format!("`{text}` is not a time zone such as Europe/Berlin"))
    }
}

impl FromStr for Hours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = |text: &str| match text.trim() {
            "24:00" => NaiveTime::from_hms_milli_opt(23, 59, 59, 999),
            text => NaiveTime::parse_from_str(text, "%H:%M").ok(),
        };
        match text.split_once(['-', '–']).and_then(|(start, end)| time(start).zip(time(end))) {
            Some((start, end)) if start < end => Ok(Self(start, end)),
            _ => Err(format!("`{text}` is not a span within one day, such as 09:00-17:00")),
        }
    }
}

impl FromStr for Day {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("`{text}` is not a day such as mon"))
    }
}
