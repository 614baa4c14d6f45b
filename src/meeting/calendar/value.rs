//! Dates, durations and offsets as iCalendar writes them (RFC 5545 §3.3).

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

/// Keeps every sum of a date and a duration far inside chrono's range.
const MAX_DURATION_DAYS: i64 = 100 * 366;

/// A date or time as written, before any zone is applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Written {
    pub local: NaiveDateTime,
    pub form: Form,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Date,
    Local,
    Utc,
}

impl Written {
    pub fn parse(text: &str) -> Option<Self> {
        let (date, rest) = text.trim().split_at_checked(8)?;
        let (year, month, day) = three_numbers(date)?;
        let date = NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)?;
        if rest.is_empty() {
            return Some(Self { local: date.and_time(NaiveTime::MIN), form: Form::Date });
        }
        let (time, suffix) = rest.strip_prefix(['T', 't'])?.split_at_checked(6)?;
        let (hour, minute, second) = three_numbers(time)?;
        let form = match suffix {
            "" => Form::Local,
            "Z" | "z" => Form::Utc,
            _ => return None,
        };
        Some(Self { local: date.and_hms_opt(hour, minute, second.min(59))?, form })
    }
}

/// Digits such as 20270916 or 130000, of which the last two numbers have two each.
fn three_numbers(digits: &str) -> Option<(u32, u32, u32)> {
    let number: u32 = digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
    Some((number / 10_000, number / 100 % 100, number % 100))
}

/// How long an event lasts. Days follow the wall clock across a change of offset; the rest is exact (§3.3.6).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Length {
    pub days: TimeDelta,
    pub exact: TimeDelta,
}

impl Length {
    /// A DURATION that is not negative.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('+').to_ascii_uppercase();
        let text = text.strip_prefix('P')?;
        let (days, time) = text.split_once('T').unwrap_or((text, ""));
        let days = sum(days, &[('W', 7 * 86_400), ('D', 86_400)])?;
        let exact = sum(time, &[('H', 3600), ('M', 60), ('S', 1)])?;
        Some(Self { days, exact }).filter(|length| !text.is_empty() && length.total().num_days() <= MAX_DURATION_DAYS)
    }

    pub fn total(self) -> TimeDelta {
        self.days + self.exact
    }
}

fn sum(mut text: &str, units: &[(char, i64)]) -> Option<TimeDelta> {
    let mut seconds = 0;
    for &(unit, size) in units {
        if let Some((number, rest)) = text.split_once(unit) {
            seconds += i64::from(number.parse::<u32>().ok()?) * size;
            text = rest;
        }
    }
    TimeDelta::try_seconds(seconds).filter(|_| text.is_empty())
}

/// A UTC offset such as +0530 or -043000.
pub fn offset(text: &str) -> Option<TimeDelta> {
    let (sign, digits) = text.trim().split_at_checked(1)?;
    let (hours, minutes, seconds) =
        three_numbers(&format!("{digits:0<6}")).filter(|_| matches!(digits.len(), 4 | 6))?;
    let size = NaiveTime::from_hms_opt(hours, minutes, seconds)? - NaiveTime::MIN;
    match sign {
        "+" => Some(size),
        "-" => Some(-size),
        _ => None,
    }
}
