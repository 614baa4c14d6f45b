//! A person whose mailboxes and calendars Postroom looks after.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, TimeDelta, Utc, Weekday};
use chrono_tz::Tz;

use crate::domain::language::templates::Templates;
use crate::domain::local_time::to_utc;

/// The id of the person under `[owner]`.
pub const OWNER: &str = "owner";
const HORIZON_DAYS: usize = 366;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    Responder,
    /// Sees what a responder sees, and changes nothing.
    Viewer,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Person {
    pub id: String,
    pub name: Option<String>,
    /// May be empty, as when `classify` runs with no configuration.
    pub addresses: Vec<String>,
    pub timezone: Tz,
    pub working_hours: WorkingHours,
    pub meetings: Preferences,
    pub role: Role,
    /// The names of their own channels.
    pub channels: Vec<String>,
    /// As `slack:ID` and `telegram:ID`.
    pub chat_ids: Vec<String>,
    /// The address of the mailbox that they are answering for just now, if it is known. It is one of `addresses`.
    pub mailbox: Option<String>,
    /// The addresses of all the team's people and mailboxes, in lower case.
    pub team: Arc<HashSet<String>>,
}

impl Person {
    /// The address to answer from, for a mail or an invitation that names these.
    pub fn sender<'a>(&'a self, named: impl Iterator<Item = &'a String>) -> Option<&'a String> {
        let own: Vec<_> = named.filter(|address| self.has_address(address)).collect();
        let is_mailbox = |address: &&&String| self.mailbox.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(address));
        own.iter().find(is_mailbox).or(own.first()).copied().or(self.addresses.first())
    }

    /// Whether the address is theirs or a colleague's.
    pub fn is_of_the_team(&self, address: &str) -> bool {
        self.has_address(address) || self.team.contains(&address.to_lowercase())
    }

    pub fn has_address(&self, address: &str) -> bool {
        self.addresses.iter().any(|own| own.eq_ignore_ascii_case(address))
    }

    pub fn is_at_work(&self, time: DateTime<Utc>) -> bool {
        self.shifts_from(time).next().is_some_and(|(start, _)| start <= time)
    }

    /// The moment at which `work` of working time has passed since `from`.
    pub fn after_working(&self, from: DateTime<Utc>, work: Duration) -> DateTime<Utc> {
        let mut left = TimeDelta::from_std(work).unwrap_or(TimeDelta::MAX);
        for (start, end) in self.shifts_from(from) {
            let start = start.max(from);
            if left < end - start {
                return start + left;
            }
            left -= end - start;
        }
        from + TimeDelta::days(HORIZON_DAYS as i64)
    }

    /// How long it takes from `from` until `work` of working time has passed.
    pub fn time_to_work(&self, from: DateTime<Utc>, work: Duration) -> Duration {
        (self.after_working(from, work) - from).to_std().unwrap_or(work)
    }

    /// How much working time lies between two moments.
    pub fn working_time(&self, from: DateTime<Utc>, until: DateTime<Utc>) -> Duration {
        let shifts = self.shifts_from(from).take_while(|(start, _)| *start < until);
        shifts.filter_map(|(start, end)| (end.min(until) - start.max(from)).to_std().ok()).sum()
    }

    /// The working hours of each day that have not ended by `from`.
    pub fn shifts_from(&self, from: DateTime<Utc>) -> impl Iterator<Item = (DateTime<Utc>, DateTime<Utc>)> {
        let WorkingHours { days, start, end, holidays } = &self.working_hours;
        let dates = from.with_timezone(&self.timezone).date_naive().iter_days().take(HORIZON_DAYS);
        let shifts =
            dates.filter(|date| days.contains(&date.weekday()) && !holidays.contains(date)).filter_map(|date| {
                let at = |time: &NaiveTime| to_utc(date.and_time(*time), self.timezone);
                at(start).zip(at(end))
            });
        shifts.filter(move |(_, end)| *end > from)
    }

    pub fn add_address(&mut self, address: &str) {
        if !self.has_address(address) {
            self.addresses.push(address.to_owned());
        }
    }
}

/// In the person's time zone. `start` is before `end`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkingHours {
    pub days: Vec<Weekday>,
    pub start: NaiveTime,
    pub end: NaiveTime,
    pub holidays: Vec<NaiveDate>,
}

impl Default for WorkingHours {
    fn default() -> Self {
        use Weekday::{Fri, Mon, Thu, Tue, Wed};
        let hour = |hour| NaiveTime::MIN + TimeDelta::hours(hour);
        Self { days: vec![Mon, Tue, Wed, Thu, Fri], start: hour(9), end: hour(17), holidays: Vec::new() }
    }
}

/// The owner's `[meetings]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Preferences {
    /// Kept free before and after each busy time.
    pub gap: TimeDelta,
    /// Of a meeting for which the request gives none.
    pub length: TimeDelta,
    pub declines_outside_hours: bool,
    pub templates: Templates,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            gap: TimeDelta::zero(),
            length: TimeDelta::minutes(30),
            declines_outside_hours: false,
            templates: Templates::default(),
        }
    }
}

#[cfg(any(test, fuzzing))]
impl Person {
    pub fn sample() -> Self {
        Self {
            id: OWNER.into(),
            name: Some("Sam Example".into()),
            addresses: vec!["sam@example.com".into()],
            timezone: chrono_tz::Europe::Berlin,
            working_hours: WorkingHours::default(),
            meetings: Preferences::default(),
            role: Role::Responder,
            channels: Vec::new(),
            chat_ids: Vec::new(),
            mailbox: None,
            team: Arc::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn working_time_passes_only_within_working_hours() {
        let (owner, at) = (Person::sample(), |text: &str| text.parse::<DateTime<Utc>>().unwrap());
        let friday_afternoon = at("2027-03-26T16:30:00+01:00");
        assert!(owner.is_at_work(friday_afternoon) && !owner.is_at_work(at("2027-03-27T12:00:00+01:00")));
        // Summer time begins on the Sunday between.
        assert_eq!(owner.after_working(friday_afternoon, Duration::from_secs(3600)), at("2027-03-29T09:30:00+02:00"));
        assert_eq!(owner.working_time(friday_afternoon, at("2027-03-29T09:30:00+02:00")), Duration::from_secs(3600));

        let holidays = vec!["2027-03-29".parse().unwrap()];
        let owner = Person { working_hours: WorkingHours { holidays, ..WorkingHours::default() }, ..owner };
        assert_eq!(owner.after_working(friday_afternoon, Duration::from_secs(3600)), at("2027-03-30T09:30:00+02:00"));
    }
}
