//! Time zones: IANA names, Windows names and a calendar's own VTIMEZONE. An unknown zone is never taken for UTC.

use std::rc::Rc;

use calcard::common::timezone::Tz as KnownZone;
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone, Utc};
use chrono_tz::{TZ_VARIANTS, Tz};

use super::ics::Component;
use super::places;
use super::rule::{Budget, Rule};
use super::value::{Written, offset};
use crate::domain::local_time::to_utc;

/// A VTIMEZONE's rules are followed until this year begins.
const LAST_YEAR: i32 = 2100;
/// A year that has the rules which are built in.
const RULES_YEAR: i32 = 2026;

/// The zone of an IANA name, a Windows name or a Windows display name.
pub fn zone(name: &str) -> Option<Tz> {
    // Given "(UTC+01:00) Somewhere", calcard falls back on the bare offset, which is wrong all summer.
    let name = split_label(name).1;
    let name = name.strip_prefix("tzone://Microsoft/").unwrap_or(name);
    match name.parse() {
        Ok(KnownZone::Tz(zone)) if !name.starts_with('(') => Some(zone),
        _ => TZ_VARIANTS.iter().copied().find(|zone| zone.name().eq_ignore_ascii_case(name)),
    }
}

/// The zone of a label that names a place, in any of the forms that programs show: "Berlin", or
/// "(UTC+01:00) Brussel, Kopenhagen, Madrid, Parijs". The place must have the offset that the label states.
pub fn by_place(label: &str) -> Option<Tz> {
    let (stated, places) = split_label(label);
    let fits = |zone: &Tz| {
        let on_day = |day| NaiveDate::from_yo_opt(RULES_YEAR, day).map(|day| zone.offset_from_utc_date(&day).fix());
        let mut seasons = [1, 182].into_iter().filter_map(on_day);
        stated
            .and_then(fixed)
            .is_none_or(|stated| seasons.any(|own| i64::from(own.local_minus_utc()) == stated.num_seconds()))
    };
    let named = places.split([',', ';', '/', '(', ':', '、', '，']).filter_map(|place| places::whole(place.trim()));
    zone(places).into_iter().chain(named).find(fits)
}

/// The offset in a label's brackets, and the rest.
fn split_label(label: &str) -> (Option<&str>, &str) {
    let label = label.trim();
    label
        .strip_prefix('(')
        .and_then(|rest| rest.split_once(')'))
        .map_or((None, label), |(offset, rest)| (Some(offset), rest.trim()))
}

/// The offset of "UTC+01:00", "GMT-5" or "GMT+0530".
fn fixed(name: &str) -> Option<TimeDelta> {
    let (sign, time) = name.strip_prefix("UTC").or(name.strip_prefix("GMT"))?.trim().split_at_checked(1)?;
    let (hours, minutes) = time.split_once([':', '.']).unwrap_or((time, if time.len() > 2 { "" } else { "00" }));
    offset(&format!("{sign}{hours:0>2}{minutes}"))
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
        let constant =
            || fixed(name).map(|to| Self::Defined([Change { at: NaiveDateTime::default(), from: to, to }].into()));
        let placed = || by_place(name).map(Self::Named);
        zone(name).map(Self::Named).or_else(defined).or_else(placed).or_else(constant).unwrap_or(Self::Unknown)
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
