//! `[owner]` and `[[person]]`.

use std::str::FromStr;

use chrono::{NaiveDate, NaiveTime, Weekday};
use chrono_tz::{TZ_VARIANTS, Tz};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::ConfigError;
use super::document::Table;
use super::meetings::MeetingsConfig;
use super::secret::Secret;
use super::value::{Start, deserialize_by_parsing, one_or_more};
use crate::domain::person::{OWNER, Person, Role, WorkingHours};

const MAX_ID_BYTES: usize = 64;

#[derive(Deserialize, schemars::JsonSchema)]
pub(super) struct PersonId {
    /// What `owner` names on a source or a calendar.
    id: String,
}

pub(super) fn read(mut table: Table<'_>) -> Result<(String, PersonConfig), ConfigError> {
    let PersonId { id } = table.part(&["id"], |PersonId { id }| {
        if id == OWNER {
            return Err(format!("the id `{OWNER}` is that of the person under [owner]; choose another"));
        }
        let plain =
            (1..=MAX_ID_BYTES).contains(&id.len()) && id.chars().all(|c| c.is_alphanumeric() || "-_.@".contains(c));
        plain.then_some(()).ok_or(format!("an `id` is 1 to {MAX_ID_BYTES} letters, digits or `-_.@`, such as \"kim\""))
    })?;
    Ok((id, table.finish(|_| Ok(()))?))
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct PersonConfig {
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
    /// Days that are not working days.
    #[schemars(with = "Option<Vec<String>>")]
    holidays: Option<Vec<Holiday>>,
    role: Role,
    /// For the console and the API.
    pub token: Option<Secret>,
    /// Their own channels.
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    notify: Vec<String>,
    #[schemars(with = "Option<String>")]
    slack: Option<SlackId>,
    #[schemars(with = "Option<super::schema::Scalar>")]
    telegram: Option<TelegramId>,
}

impl PersonConfig {
    /// The zone, the hours and the holidays that it leaves out are those of `owner`.
    pub fn resolve(&self, id: &str, owner: &Self, meetings: &MeetingsConfig) -> Person {
        let hours = self.working_hours.as_ref().or(owner.working_hours.as_ref());
        let days = self.working_days.as_ref().or(owner.working_days.as_ref());
        let holidays = self.holidays.as_ref().or(owner.holidays.as_ref());
        let usual = WorkingHours::default();
        let working_hours = WorkingHours {
            days: days.map_or(usual.days, |days| days.iter().map(|day| day.0).collect()),
            start: hours.map_or(usual.start, |hours| hours.0),
            end: hours.map_or(usual.end, |hours| hours.1),
            holidays: holidays.into_iter().flatten().map(|day| day.0).collect(),
        };
        let zone = self.timezone.as_ref().or(owner.timezone.as_ref()).map(|zone| zone.0);
        let system_zone = || iana_time_zone::get_timezone().ok()?.parse().ok();
        let slack = self.slack.iter().map(|id| format!("slack:{}", id.0));
        Person {
            id: id.into(),
            name: self.name.clone(),
            addresses: self.addresses.clone(),
            timezone: zone.or_else(system_zone).unwrap_or(Tz::UTC),
            working_hours,
            meetings: meetings.resolve(hours.is_some() || days.is_some()),
            role: self.role,
            channels: self.notify.clone(),
            chat_ids: slack.chain(self.telegram.iter().map(|id| format!("telegram:{}", id.0))).collect(),
            mailbox: None,
            team: Default::default(),
        }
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

struct Holiday(NaiveDate);
struct SlackId(String);
struct TelegramId(u64);
deserialize_by_parsing!(Zone, Hours, Day, Holiday, SlackId, TelegramId);

impl FromStr for Holiday {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(Start::Day(day)) => Ok(Self(day)),
            _ => Err(format!("`{text}` is not one clear date; write it as 2027-01-31")),
        }
    }
}

impl FromStr for SlackId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unclear = || format!("`{text}` is not a member id such as U0123456789; see the person's profile in Slack");
        super::slack::is_id(text).then(|| Self(text.into())).ok_or_else(unclear)
    }
}

impl FromStr for TelegramId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("`{text}` is not a numeric id such as 123456789"))
    }
}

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
