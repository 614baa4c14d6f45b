//! From what a person asks of a case to the edit that the store makes. An `Err` says what is wrong with the request.

use chrono::{DateTime, NaiveDate, NaiveTime, SubsecRound, TimeDelta, Utc};

use crate::config::Config;
use crate::config::value::Period;
use crate::domain::action::Destination;
use crate::domain::local_time::to_utc;
use crate::domain::person::{Person, Role};
use crate::domain::text::{self, one_line};
use crate::domain::timer;
use crate::store::{CaseEdit, CaseView};

/// The word that takes a case from its assignee.
pub const NOBODY: &str = "nobody";
const LONGEST_SNOOZE: TimeDelta = TimeDelta::days(366);
const MAX_NOTE_CHARS: usize = 4000;

/// The people who can see the case and change it.
pub fn possible_assignees<'c>(config: &'c Config, case: &CaseView) -> Vec<&'c Person> {
    let is_personal = config.policies.get(&case.source).is_some_and(|keys| keys.is_personal());
    let owner = &config.person_of(&case.source).id;
    config
        .everybody()
        .filter(|person| person.role == Role::Responder && (!is_personal || person.id == *owner))
        .collect()
}

pub fn assign(config: &Config, case: &CaseView, to: &str) -> Result<CaseEdit, String> {
    let people = possible_assignees(config, case);
    match people.iter().find(|person| person.id.eq_ignore_ascii_case(to.trim())) {
        Some(person) => {
            let channels = person.channels.iter().cloned().map(Destination::Channel).collect();
            Ok(CaseEdit::Assign(Some(person.id.clone()), channels))
        }
        None if to.trim() == NOBODY => Ok(CaseEdit::Assign(None, Vec::new())),
        None => {
            let ids: Vec<_> = people.iter().map(|person| person.id.as_str()).chain([NOBODY]).collect();
            Err(format!("`{}` is no responder who can see this case; give one of {}", one_line(to, 60), ids.join(", ")))
        }
    }
}

/// `until` is a span from now, a time, or a day, which means the start of that day's working hours for `reader`.
pub fn snooze(until: &str, reader: &Person, now: DateTime<Utc>) -> Result<CaseEdit, String> {
    let (until, zone) = (until.trim(), reader.timezone);
    let opening = |day: NaiveDate| Some(reader.shifts_from(to_utc(day.and_time(NaiveTime::MIN), zone)?).next()?.0);
    let day = match until.to_lowercase().as_str() {
        "tomorrow" => now.with_timezone(&zone).date_naive().succ_opt(),
        other => other.parse().ok(),
    };
    // A bare number would be seconds, where hours or days were meant.
    let span = until.parse::<Period>().ok().filter(|_| until.parse::<f64>().is_err());
    let time = day.and_then(opening).or(timer::instant(until, zone).ok()).or(span.map(|span| now + span.0));
    match time {
        Some(time) if time <= now => Err("that time has passed; a case can be snoozed only until a later one".into()),
        Some(time) if time - now > LONGEST_SNOOZE => Err("a case can be snoozed for a year at most".into()),
        Some(time) => Ok(CaseEdit::Snooze { until: time.trunc_subsecs(0) }),
        None => Err(format!(
            "`{}` is not a span such as 2h or 3d, tomorrow, a day such as 2027-03-04, or a time such as \"2027-03-04 09:00\"",
            one_line(until, 60)
        )),
    }
}

pub fn reopen(config: &Config, case: &CaseView, now: DateTime<Utc>) -> CaseEdit {
    CaseEdit::Reopen { raise_at: config.person_of(&case.source).after_working(now, config.raise_after) }
}

pub fn note(words: &str, key: String) -> Result<CaseEdit, String> {
    let text = text::lines(words.trim());
    if !(1..=MAX_NOTE_CHARS).contains(&text.chars().count()) {
        return Err(format!("a note holds 1 to {MAX_NOTE_CHARS} characters"));
    }
    Ok(CaseEdit::Note { text, key })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snooze_ends_after_a_span_at_a_time_or_when_a_days_work_begins() {
        let friday: DateTime<Utc> = "2027-03-05T15:00:00+01:00".parse().unwrap();
        let end = |until| match snooze(until, &Person::sample(), friday) {
            Ok(CaseEdit::Snooze { until }) => until.format("%a %H:%M").to_string(),
            _ => "refused".into(),
        };
        let given = ["2h", "2027-03-06 12:00", "2027-03-09", "Tomorrow", "2027-03-01", "3", "2 years", "soon"];
        let ends = ["Fri 16:00", "Sat 11:00", "Tue 08:00", "Mon 08:00", "refused", "refused", "refused", "refused"];
        assert_eq!(given.map(end), ends);
    }
}
