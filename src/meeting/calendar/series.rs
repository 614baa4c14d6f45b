//! When the VEVENTs of one UID take place: rules, added and removed dates, and moved instances.

use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;

use super::ics::{Component, Property};
use super::rule::{Budget, Rule};
use super::value::{Form, Length, Written};
use super::zone::Zone;
use super::{CalendarError, Problem, Span};
use crate::domain::local_time::MAX_OFFSET;

const MAX_TZID_BYTES: usize = 256;

/// Places the events of one VCALENDAR in time.
pub struct Timeline<'a> {
    definitions: HashMap<String, &'a Component>,
    zones: HashMap<String, Zone>,
    /// For times without a zone: the calendar's `X-WR-TIMEZONE`, or else the owner's.
    floating: Zone,
    /// For whole days.
    owners: Zone,
    budget: &'a mut Budget,
}

#[derive(Clone)]
struct Time {
    written: Written,
    zone: Zone,
}

impl Time {
    fn utc(&self) -> Result<DateTime<Utc>, Problem> {
        self.zone.to_utc(self.written.local).ok_or(Problem::Zone)
    }

    fn at(&self, local: NaiveDateTime) -> Self {
        Self { written: Written { local, ..self.written }, zone: self.zone.clone() }
    }

    fn span(&self, length: Length) -> Result<Span, Problem> {
        Ok(ordered(self.utc()?, self.at(self.written.local + length.days).utc()? + length.exact))
    }

    /// Whether an event from this time could overlap `window`, whatever its zone.
    fn is_near(&self, length: Length, window: Span) -> bool {
        let start = self.written.local.and_utc();
        ordered(start, start + length.total()).padded(MAX_OFFSET).overlaps(window)
    }
}

/// An event that ends before it starts is taken to have its times swapped.
fn ordered(one: DateTime<Utc>, other: DateTime<Utc>) -> Span {
    Span { start: one.min(other), end: one.max(other) }
}

/// The instances that EXDATE or RECURRENCE-ID take out of a series.
#[derive(Default)]
struct Removed {
    days: HashSet<NaiveDate>,
    times: HashSet<DateTime<Utc>>,
    /// Days near which something is removed in an unknown zone.
    unclear: HashSet<NaiveDate>,
}

impl Removed {
    fn add(&mut self, time: &Time, all_day: bool) {
        let day = time.written.local.date();
        // Programs mix the forms: Outlook names a whole day by its midnight, others name a timed instance by its day.
        if time.written.form == Form::Date || (all_day && time.written.form == Form::Local) {
            self.days.insert(day);
        } else if let Ok(time) = time.utc() {
            self.times.insert(time);
        } else {
            self.unclear.extend([day.pred_opt(), Some(day), day.succ_opt()].into_iter().flatten());
        }
    }

    fn contains(&self, time: &Time) -> Result<bool, Problem> {
        let day = time.written.local.date();
        if self.unclear.contains(&day) {
            return Err(Problem::Zone);
        }
        Ok(self.days.contains(&day) || time.utc().is_ok_and(|time| self.times.contains(&time)))
    }
}

/// What RANGE=THISANDFUTURE makes of the later instances (RFC 5545 §3.8.4.4).
#[derive(Clone, Copy)]
struct Onward {
    shift: TimeDelta,
    length: Length,
    counts: bool,
}

impl<'a> Timeline<'a> {
    pub fn new(calendar: &'a Component, owners: Tz, budget: &'a mut Budget) -> Self {
        let definitions: HashMap<_, _> =
            calendar.children("VTIMEZONE").filter_map(|zone| Some((zone.text("TZID")?, zone))).collect();
        let declared = calendar.text("X-WR-TIMEZONE").filter(|name| name.len() <= MAX_TZID_BYTES);
        let floating =
            declared.map_or(Zone::Named(owners), |name| Zone::resolve(&name, definitions.get(&name).copied(), budget));
        Self { definitions, zones: HashMap::new(), floating, owners: Zone::Named(owners), budget }
    }

    /// The event's own start and end, leaving recurrence aside. Swapped times are too doubtful to answer.
    pub fn span(&mut self, event: &Component) -> Result<Span, Problem> {
        let (start, length) = self.timing(event)?;
        if length.total() < TimeDelta::zero() { Err(Problem::Time) } else { start.span(length) }
    }

    pub fn instant(&mut self, property: &Property) -> Result<DateTime<Utc>, Problem> {
        self.time(property, &property.value, &self.floating.clone())?.utc()
    }

    /// One PERIOD of a FREEBUSY.
    pub fn period(&mut self, property: &Property, text: &str) -> Result<Span, Problem> {
        let (start, length) = self.dated(property, text, &self.floating.clone())?;
        start.span(length.ok_or(Problem::Time)?)
    }

    /// The occurrences that overlap `window`, in order, of those events for which `counts` holds.
    pub fn occurrences(
        &mut self,
        events: &[&Component],
        window: Span,
        counts: &dyn Fn(&Component) -> bool,
    ) -> Result<Vec<Span>, CalendarError> {
        let (instances, masters): (Vec<_>, Vec<_>) = latest(events).into_iter().partition(|event| is_instance(event));
        let mut spans = Vec::new();
        for event in masters.iter().chain(&instances) {
            let found = if is_instance(event) {
                self.single(event, window, counts)
            } else {
                self.series(event, &instances, window, counts)
            };
            match found {
                Ok(found) if !found.is_empty() && self.is_stale(event, &masters) => {}
                Ok(found) => spans.extend(found),
                Err(problem) if problem == Problem::TooMany || might_touch(event, window) => {
                    return Err(CalendarError::Event { line: event.line, problem });
                }
                Err(_) => {}
            }
        }
        spans.retain(|span| span.overlaps(window));
        spans.sort_unstable();
        spans.dedup();
        Ok(spans)
    }

    /// Whether `instance` changes a date that a later revision of its series no longer has.
    fn is_stale(&mut self, instance: &Component, masters: &[&Component]) -> bool {
        let (Some(id), [master]) = (instance.get("RECURRENCE-ID"), masters) else { return false };
        let mut is_gone = || {
            let zone = self.timing(master)?.0.zone;
            let date = self.time(id, &id.value, &zone)?;
            let midnight = date.at(date.written.local.date().and_time(NaiveTime::MIN));
            let day = midnight.span(Length { days: TimeDelta::days(1), ..Length::default() })?;
            let dates = self.series(master, &[], day, &|_| true)?;
            Ok::<_, Problem>(!dates.iter().any(|date| (day.start..day.end).contains(&date.start)))
        };
        sequence(master) > sequence(instance) && is_gone() == Ok(true)
    }

    fn single(
        &mut self,
        event: &Component,
        window: Span,
        counts: &dyn Fn(&Component) -> bool,
    ) -> Result<Vec<Span>, Problem> {
        if !counts(event) {
            return Ok(Vec::new());
        }
        let (start, length) = self.timing(event)?;
        start.is_near(length, window).then(|| start.span(length)).into_iter().collect()
    }

    fn series(
        &mut self,
        master: &Component,
        instances: &[&Component],
        window: Span,
        counts: &dyn Fn(&Component) -> bool,
    ) -> Result<Vec<Span>, Problem> {
        self.budget.spend(instances.len().try_into().unwrap_or(i64::MAX))?;
        let master_counts = counts(master);
        if !master_counts && !instances.iter().any(|instance| changes_onward(instance)) {
            return Ok(Vec::new());
        }
        if master.get("EXRULE").is_some() {
            return Err(Problem::Rule);
        }
        let (start, length) = self.timing(master)?;
        let removed = self.removed(master, instances, &start)?;
        let onward = self.onward(instances, &start, counts)?;

        let shift = onward.values().map(|change| change.shift.abs()).max().unwrap_or_default() + MAX_OFFSET;
        let longest = onward.values().map(|change| change.length.total().abs()).fold(length.total().abs(), Ord::max);
        let range = (window.start - longest - shift).naive_utc()
            ..=(window.end + shift - length.total().min(TimeDelta::zero())).naive_utc();
        let mut dates = vec![(start.clone(), None)];
        for rule in master.all("RRULE") {
            let to_utc = |local| start.zone.to_utc(local).map(|time| time.naive_utc());
            let times = Rule::parse(&rule.value)?.expand(start.written.local, &range, to_utc, self.budget)?;
            dates.extend(times.into_iter().map(|local| (start.at(local), None)));
        }
        for (property, text) in listed(master, "RDATE") {
            self.budget.spend(1)?;
            let (date, length) = self.dated(property, text, &start.zone)?;
            let at_usual_time = start.at(date.written.local.date().and_time(start.written.local.time()));
            dates.push((if date.written.form == Form::Date { at_usual_time } else { date }, length));
        }

        let mut spans = Vec::new();
        for (date, own_length) in dates {
            let usual = Onward { shift: TimeDelta::zero(), length, counts: master_counts };
            let change = date.utc().ok().and_then(|time| onward.range(..=time).next_back());
            let change = change.map_or(usual, |(_, change)| *change);
            let (moved, length) = (date.at(date.written.local + change.shift), own_length.unwrap_or(change.length));
            if change.counts && moved.is_near(length, window) && !removed.contains(&date)? {
                spans.push(moved.span(length)?);
            }
        }
        Ok(spans)
    }

    fn removed(&mut self, master: &Component, instances: &[&Component], start: &Time) -> Result<Removed, Problem> {
        let replaced = instances.iter().filter_map(|instance| instance.get("RECURRENCE-ID"));
        let mut removed = Removed::default();
        for (property, text) in listed(master, "EXDATE").chain(replaced.map(|id| (id, id.value.as_str()))) {
            removed.add(&self.time(property, text, &start.zone)?, start.written.form == Form::Date);
        }
        Ok(removed)
    }

    fn onward(
        &mut self,
        instances: &[&Component],
        start: &Time,
        counts: &dyn Fn(&Component) -> bool,
    ) -> Result<BTreeMap<DateTime<Utc>, Onward>, Problem> {
        let mut changes = BTreeMap::new();
        for instance in instances.iter().filter(|instance| changes_onward(instance)) {
            let id = instance.get("RECURRENCE-ID").ok_or(Problem::Time)?;
            let old = self.time(id, &id.value, &start.zone)?;
            let (new, length) = self.timing(instance)?;
            // Measured on the wall clock of the new time, so that a move across a change of offset keeps its hour.
            let drift = new.at(old.written.local).utc()? - old.utc()?;
            let shift = new.written.local - old.written.local + drift;
            changes.insert(old.utc()?, Onward { shift, length, counts: counts(instance) });
        }
        Ok(changes)
    }

    fn timing(&mut self, event: &Component) -> Result<(Time, Length), Problem> {
        let start = event.get("DTSTART").ok_or(Problem::Time)?;
        let start = self.time(start, &start.value, &self.floating.clone())?;
        let mut length = match (event.get("DTEND"), event.get("DURATION")) {
            (Some(end), _) => between(&start, &self.time(end, &end.value, &start.zone)?)?,
            (None, Some(duration)) => Length::parse(&duration.value).ok_or(Problem::Time)?,
            (None, None) => Length::default(),
        };
        if start.written.form == Form::Date && length.total().is_zero() {
            length.days = TimeDelta::days(1);
        }
        Ok((start, length))
    }

    /// A time, with its length if it is written as a PERIOD.
    fn dated(&mut self, property: &Property, text: &str, floating: &Zone) -> Result<(Time, Option<Length>), Problem> {
        let Some((start, end)) = text.split_once('/') else {
            return Ok((self.time(property, text, floating)?, None));
        };
        let start = self.time(property, start, floating)?;
        let length = match Length::parse(end) {
            Some(length) => length,
            None => between(&start, &self.time(property, end, floating)?)?,
        };
        Ok((start, Some(length)))
    }

    fn time(&mut self, property: &Property, text: &str, floating: &Zone) -> Result<Time, Problem> {
        let written = Written::parse(text).ok_or(Problem::Time)?;
        let zone = match (written.form, property.parameter("TZID").filter(|name| !name.is_empty())) {
            (Form::Utc, _) => Zone::Named(Tz::UTC),
            (Form::Date, _) => self.owners.clone(),
            (Form::Local, None) => floating.clone(),
            (Form::Local, Some(name)) if name.len() > MAX_TZID_BYTES => Zone::Unknown,
            (Form::Local, Some(name)) => {
                let resolve = || Zone::resolve(name, self.definitions.get(name).copied(), self.budget);
                self.zones.entry(name.to_owned()).or_insert_with(resolve).clone()
            }
        };
        Ok(Time { written, zone })
    }
}

fn between(start: &Time, end: &Time) -> Result<Length, Problem> {
    let on_the_clock = end.written.local - start.written.local;
    Ok(match (start.utc(), end.utc()) {
        _ if start.written.form == Form::Date && end.written.form == Form::Date => {
            Length { days: on_the_clock, ..Length::default() }
        }
        (Ok(start), Ok(end)) => Length { exact: end - start, ..Length::default() },
        (Ok(_), Err(problem)) => return Err(problem),
        // Good enough to tell whether the event is near the window, where its start fails anyway.
        (Err(_), _) => Length { exact: on_the_clock.abs(), ..Length::default() },
    })
}

pub fn is_instance(event: &Component) -> bool {
    event.get("RECURRENCE-ID").is_some()
}

pub fn is_cancelled(event: &Component) -> bool {
    event.says("STATUS", "CANCELLED")
}

pub fn changes_onward(instance: &Component) -> bool {
    instance.get("RECURRENCE-ID").is_some_and(|id| id.parameter_says("RANGE", "THISANDFUTURE"))
}

/// Each value of each property that holds a list.
pub fn listed<'a>(event: &'a Component, name: &'static str) -> impl Iterator<Item = (&'a Property, &'a str)> {
    let values = event.all(name).flat_map(|property| property.value.split(',').map(move |text| (property, text)));
    values.filter(|(_, text)| !text.trim().is_empty())
}

pub fn sequence(event: &Component) -> u32 {
    event.text("SEQUENCE").and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Drops the revisions that a higher SEQUENCE supersedes. Equals both stay, as some feeds reuse a UID.
pub fn latest<'a>(events: &[&'a Component]) -> Vec<&'a Component> {
    let mut highest = HashMap::new();
    for event in events {
        let best = highest.entry(event.text("RECURRENCE-ID")).or_insert(0);
        *best = sequence(event).max(*best);
    }
    let is_latest = |event: &&Component| highest.get(&event.text("RECURRENCE-ID")) == Some(&sequence(event));
    events.iter().copied().filter(is_latest).collect()
}

/// False only if what can be read of a faulty event puts it clear of the window. Old calendars hold many such.
fn might_touch(event: &Component, window: Span) -> bool {
    let day = |text: &str| Some(Written::parse(text.trim().get(..8)?)?.local.and_utc());
    let bounds = || {
        let start = day(&event.get("DTSTART")?.value).filter(|_| event.get("RDATE").is_none())?;
        let end = match (event.get("DTEND"), event.get("DURATION")) {
            (Some(end), _) => day(&end.value),
            (None, Some(duration)) => Length::parse(&duration.value).map(|length| start + length.total()),
            (None, None) => Some(start),
        };
        let last_end = event.all("RRULE").fold(end.map(|end| end.max(start)), |last, rule| {
            let until = day(rule.value.to_ascii_uppercase().split_once("UNTIL=")?.1)?;
            Some(last?.max(until + (end? - start).abs()))
        });
        Some((end.map_or(start, |end| end.min(start)), last_end))
    };
    bounds().is_none_or(|(first, last)| {
        first - MAX_OFFSET < window.end && last.is_none_or(|last| last + MAX_OFFSET * 2 > window.start)
    })
}
