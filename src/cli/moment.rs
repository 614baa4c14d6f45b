//! The time that a flag such as `--since` names.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;

use crate::config::ConfigError;
use crate::config::value::{Period, Start};
use crate::domain::text::one_line;
use crate::domain::timer;

/// A day or a time in the owner's zone, or a span back from now.
pub fn moment(flag: &str, text: Option<&str>, zone: Tz) -> Result<Option<DateTime<Utc>>, ConfigError> {
    let Some(text) = text.map(str::trim) else { return Ok(None) };
    let now = Utc::now();
    let day = text.parse().ok().and_then(|day| Start::Day(day).since(now, zone));
    // A bare number would be seconds, where a year or days were meant.
    let span = text.parse::<Period>().ok().filter(|_| text.parse::<f64>().is_err());
    let time = day.or(timer::instant(text, zone).ok()).or(span.map(|span| now - span.0));
    let advice = "give a span such as 2h or 30d, a date such as 2027-03-04, or a time such as \"2027-03-04 09:00\"";
    time.map(Some).ok_or_else(|| ConfigError(format!("{flag} cannot be `{}`; {advice}", one_line(text, 60))))
}
