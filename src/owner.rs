//! The person whose inbox and calendar Postroom looks after.

use chrono::{NaiveTime, Weekday};
use chrono_tz::Tz;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Owner {
    pub name: Option<String>,
    /// May be empty, as when `classify` runs with no configuration.
    pub addresses: Vec<String>,
    pub timezone: Tz,
    pub working_hours: WorkingHours,
}

impl Owner {
    pub fn has_address(&self, address: &str) -> bool {
        self.addresses.iter().any(|own| own.eq_ignore_ascii_case(address))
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
        let hour = |hour| NaiveTime::MIN + chrono::TimeDelta::hours(hour);
        Self { days: vec![Mon, Tue, Wed, Thu, Fri], start: hour(9), end: hour(17) }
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
        }
    }
}
