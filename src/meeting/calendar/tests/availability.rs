//! Whole calendars against a plain expansion: walk the days, and write down what takes time on each.

use chrono::{Datelike, NaiveDate, TimeDelta, TimeZone, Timelike};
use chrono_tz::Tz;
use proptest::prelude::*;

use super::recurrence::Pattern;
use super::*;
use crate::domain::verdict::Answer;

/// How the file names a zone, and the zone. Without a name it is the owner's.
const ZONES: [(&str, Tz); 5] = [
    (";TZID=Europe/Berlin", chrono_tz::Europe::Berlin),
    (";TZID=Pacific Standard Time", chrono_tz::America::Los_Angeles),
    (";TZID=China Standard Time", chrono_tz::Asia::Shanghai),
    (";TZID=Australia/Sydney", chrono_tz::Australia::Sydney),
    ("", chrono_tz::Europe::Berlin),
];
const DAYS_WALKED: usize = 200;

#[derive(Debug, Clone, Copy)]
enum Change {
    Removed,
    Cancelled,
    MovedBy(i64),
    /// An RDATE on the next day.
    Repeated,
}

#[derive(Debug, Clone)]
struct Series {
    pattern: Pattern,
    interval: i64,
    count: Option<usize>,
    first: NaiveDate,
    zone: (&'static str, Tz),
    /// The hour and the minutes. Without them it takes whole days.
    timing: Option<(u32, i64)>,
    free: bool,
    /// What happens to every third date.
    change: Option<Change>,
}

fn series() -> impl Strategy<Value = Series> {
    let change = prop_oneof![
        Just(Change::Removed),
        Just(Change::Cancelled),
        Just(Change::Repeated),
        (-3..4i64).prop_map(Change::MovedBy)
    ];
    // The clocks change before four in the morning, which the tests of zones cover.
    let timing = prop::option::weighted(0.85, (4..24u32, (1..20i64).prop_map(|quarters| 15 * quarters)));
    let repeats = (Pattern::any(), 1..3i64, prop::option::of(1..40usize), 0..70i64);
    (repeats, prop::sample::select(&ZONES[..]), timing, prop::bool::weighted(0.15), prop::option::of(change)).prop_map(
        |((pattern, interval, count, age), zone, timing, free, change)| {
            let first = at("03-10 00:00").date_naive() - TimeDelta::days(age);
            Series { pattern, interval, count, first, zone, timing, free, change }
        },
    )
}

impl Series {
    /// Each date with what happens to it.
    fn dates(&self) -> Vec<(NaiveDate, Option<Change>)> {
        let days = self.first.iter_days().take(DAYS_WALKED);
        let by_rule = days.filter(|&day| self.pattern.falls_on(self.first, self.interval, day));
        let mut days: Vec<_> = [self.first].into_iter().chain(by_rule.take(self.count.unwrap_or(usize::MAX))).collect();
        days.dedup();
        days.into_iter().enumerate().map(|(n, day)| (day, self.change.filter(|_| n % 3 == 1))).collect()
    }

    fn ics(&self, uid: &str) -> String {
        let on = |day: NaiveDate| match self.timing {
            Some((hour, _)) => format!("{}:{}T{hour:02}0000", self.zone.0, day.format("%Y%m%d")),
            None => format!(";VALUE=DATE:{}", day.format("%Y%m%d")),
        };
        let length = self.timing.map_or("P1D".into(), |(_, minutes)| format!("PT{minutes}M"));
        let usual = format!("DURATION:{length}|TRANSP:{}", if self.free { "TRANSPARENT" } else { "OPAQUE" });
        let (rule, interval) = (self.pattern.rule(self.first), self.interval);
        let mut master = format!("DTSTART{}|{usual}|RRULE:FREQ={rule};INTERVAL={interval}", on(self.first));
        master.extend(self.count.map(|count| format!(";COUNT={count}")));
        let mut instances = String::new();
        for (day, change) in self.dates() {
            let instance = |days, more| {
                let start = on(day + TimeDelta::days(days));
                event(uid, &format!("RECURRENCE-ID{}|DTSTART{start}|{usual}|{more}", on(day)))
            };
            match change {
                Some(Change::Removed) => master += &format!("|EXDATE{}", on(day)),
                Some(Change::Repeated) => master += &format!("|RDATE{}", on(day + TimeDelta::days(1))),
                Some(Change::Cancelled) => instances += &instance(0, "STATUS:CANCELLED"),
                Some(Change::MovedBy(days)) => instances += &instance(days, "SEQUENCE:1"),
                None => {}
            }
        }
        instances + &event(uid, &master)
    }

    fn taken(&self) -> Vec<Span> {
        let days = self.dates().into_iter().filter(|_| !self.free).flat_map(|(day, change)| match change {
            None => vec![day],
            Some(Change::Removed | Change::Cancelled) => vec![],
            Some(Change::MovedBy(days)) => vec![day + TimeDelta::days(days)],
            Some(Change::Repeated) => vec![day, day + TimeDelta::days(1)],
        });
        let instant = |zone: Tz, day: NaiveDate, hour| {
            zone.from_local_datetime(&day.and_hms_opt(hour, 0, 0).unwrap()).unwrap().to_utc()
        };
        let midnight = |day| instant(chrono_tz::Europe::Berlin, day, 0);
        let span = |day| match self.timing {
            Some((hour, minutes)) => {
                let start = instant(self.zone.1, day, hour);
                Span { start, end: start + TimeDelta::minutes(minutes) }
            }
            None => Span { start: midnight(day), end: midnight(day + TimeDelta::days(1)) },
        };
        days.map(span).collect()
    }
}

fn is_within_hours(span: Span) -> bool {
    let start = span.start.with_timezone(&chrono_tz::Europe::Berlin);
    let minute = i64::from(start.hour() * 60 + start.minute());
    start.weekday().number_from_monday() <= 5
        && minute >= 9 * 60
        && minute + (span.end - span.start).num_minutes() <= 17 * 60
}

proptest! {
    #[test]
    fn availability_is_what_walking_day_by_day_gives(
        all in prop::collection::vec(series(), 1..6),
        // Five weeks in which the clocks change in America, Europe and Australia.
        asked in prop::collection::vec((0..35 * 96i64, 1..9i64), 8),
        gap in prop::sample::select(vec![0, 10, 30]),
        keeps_hours in prop::bool::weighted(0.25),
    ) {
        let (mut owner, now, gap) = (Person::sample(), at("03-01 00:00"), TimeDelta::minutes(gap));
        (owner.meetings.gap, owner.meetings.declines_outside_hours) = (gap, keeps_hours);
        let ics = calendar(&all.iter().enumerate().map(|(n, series)| series.ics(&n.to_string())).collect::<String>());
        let taken: Vec<_> = all.iter().flat_map(Series::taken).collect();
        let is_free = |span: Span| taken.iter().all(|busy| busy.end + gap <= span.start || span.end + gap <= busy.start);

        for (quarter, quarters) in asked {
            let (start, length) = (at("03-08 00:00") + TimeDelta::minutes(15 * quarter), TimeDelta::minutes(15 * quarters));
            let lines = format!("DTSTART:{}|DURATION:PT{}M", start.format("%Y%m%dT%H%M%SZ"), length.num_minutes());
            let (invitation, span) = (request(&event("asked", &lines)), Span { start, end: start + length });
            let busy = busy(ics.as_bytes(), invitation.window(now).unwrap(), &owner).unwrap();
            let decision = decide(&invitation, Some(&busy), &owner, now);

            let suits = is_free(span) && (!keeps_hours || is_within_hours(span));
            prop_assert_eq!(decision.answer, if suits { Answer::Accept } else { Answer::Decline }, "{}\n{}", lines, ics);
            for offer in decision.free {
                prop_assert!(is_free(offer) && is_within_hours(offer) && offer.end - offer.start == length, "{:?}", offer);
            }
        }
    }
}
