//! Time zones: IANA names, Windows names and a calendar's own VTIMEZONE. An unknown zone is never taken for UTC.

use std::rc::Rc;

use calcard::common::timezone::Tz as KnownZone;
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use chrono_tz::{TZ_VARIANTS, Tz};

use super::ics::Component;
use super::rule::{Budget, Rule};
use super::value::{Written, offset};
use crate::local_time::to_utc;

/// A VTIMEZONE's rules are followed until this year begins.
const LAST_YEAR: i32 = 2100;

/// The zone of an IANA name, a Windows name or a Windows display name.
pub fn zone(name: &str) -> Option<Tz> {
    let name = name.trim();
    // Given "(UTC+01:00) Somewhere", calcard falls back on the bare offset, which is wrong all summer.
    let name = name.strip_prefix('(').and_then(|rest| rest.split_once(')')).map_or(name, |(_, place)| place.trim());
    match name.parse() {
        Ok(KnownZone::Tz(zone)) if !name.starts_with('(') => Some(zone),
        _ => TZ_VARIANTS.iter().copied().find(|zone| zone.name().eq_ignore_ascii_case(name)),
    }
}

#[derive(Debug, Clone)]
pub enum Zone {
    Named(Tz),
    /// In order of time.
    Defined(Rc<[Change]>),
    /// An event in such a zone is an error only where it comes near the window.
    Unknown,
}

/// A change of offset, at a wall-clock time in the old offset.
#[derive(Debug, Clone, Copy)]
pub struct Change {
    at: NaiveDateTime,
    from: TimeDelta,
    to: TimeDelta,
}

impl Zone {
    pub fn resolve(name: &str, definition: Option<&Component>, budget: &mut Budget) -> Self {
        let defined = || Some(Self::Defined(changes(definition?, budget)?.into()));
        zone(name).map(Self::Named).or_else(defined).unwrap_or(Self::Unknown)
    }

    pub fn to_utc(&self, local: NaiveDateTime) -> Option<DateTime<Utc>> {
        match self {
            Self::Named(zone) => to_utc(local, *zone),
            Self::Defined(changes) if local.year() < LAST_YEAR => {
                // The old offset holds through a gap and through the first of two repeated hours.
                let past = changes
                    .partition_point(|change| change.at + (change.to - change.from).max(TimeDelta::zero()) <= local);
                let offset = match past.checked_sub(1) {
                    Some(latest) => changes.get(latest)?.to,
                    None => changes.first()?.from,
                };
                Some((local - offset).and_utc())
            }
            Self::Defined(_) | Self::Unknown => None,
        }
    }
}

fn changes(definition: &Component, budget: &mut Budget) -> Option<Vec<Change>> {
    let last = NaiveDate::from_yo_opt(LAST_YEAR, 1)?.and_time(NaiveTime::MIN);
    let mut changes = Vec::new();
    for observance in definition.children("STANDARD").chain(definition.children("DAYLIGHT")) {
        let to = offset(&observance.get("TZOFFSETTO")?.value)?;
        let from = observance.get("TZOFFSETFROM").map_or(Some(to), |from| offset(&from.value))?;
        let start = Written::parse(&observance.get("DTSTART")?.value)?.local;
        let mut times = vec![start];
        for date in observance.all("RDATE").flat_map(|dates| dates.value.split(',')) {
            times.push(Written::parse(date)?.local);
        }
        for rule in observance.all("RRULE") {
            let rule = Rule::parse(&rule.value).ok()?;
            times.extend(rule.expand(start, &(start..=last), |local| Some(local - from), budget).ok()?);
        }
        changes.extend(times.into_iter().map(|at| Change { at, from, to }));
    }
    changes.sort_by_key(|change| change.at);
    Some(changes)
}
