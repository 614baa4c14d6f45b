//! The person whose inbox and calendar Postroom looks after.

use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveTime, TimeDelta, Utc, Weekday};
use chrono_tz::Tz;

use crate::language::templates::Templates;
use crate::local_time::to_utc;

const HORIZON_DAYS: usize = 366;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Owner {
    pub name: Option<String>,
    /// May be empty, as when `classify` runs with no configuration.
    pub addresses: Vec<String>,
    pub timezone: Tz,
    pub working_hours: WorkingHours,
    pub meetings: Preferences,
}

impl Owner {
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

    /// The working hours of each day that have not ended by `from`.
    pub fn shifts_from(&self, from: DateTime<Utc>) -> impl Iterator<Item = (DateTime<Utc>, DateTime<Utc>)> {
        let WorkingHours { days, start, end } = &self.working_hours;
        let dates = from.with_timezone(&self.timezone).date_naive().iter_days().take(HORIZON_DAYS);
        let shifts = dates.filter(|date| days.contains(&date.weekday())).filter_map(|date| {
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

/// In the owner's time zone. `start` is before `end`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkingHours {
    pub days: Vec<Weekday>,
    pub start: NaiveTime,
    pub end: NaiveTime,
}

impl Default for WorkingHours {
    fn default() -> Self {
        use Weekday::{Fri, Mon, Thu, Tue, Wed};
        let hour = |hour| NaiveTime::MIN + TimeDelta::hours(hour);
        Self { days: vec![Mon, Tue, Wed, Thu, Fri], start: hour(9), end: hour(17) }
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

#[cfg(test)]
impl Owner {
    pub fn sample() -> Self {
        Self {
            name: Some("Sam Example".into()),
            addresses: vec!["sam@example.com".into()],
            timezone: chrono_tz::Europe::Berlin,
            working_hours: WorkingHours::default(),
            meetings: Preferences::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn working_time_passes_only_within_working_hours() {
        let (owner, at) = (Owner::sample(), |text: &str| text.parse::<DateTime<Utc>>().unwrap());
        let friday_afternoon = at("2027-03-26T16:30:00+01:00");
        assert!(owner.is_at_work(friday_afternoon) && !owner.is_at_work(at("2027-03-27T12:00:00+01:00")));
        // Summer time begins on the Sunday between.
        assert_eq!(owner.after_working(friday_afternoon, Duration::from_secs(3600)), at("2027-03-29T09:30:00+02:00"));
    }
}
