//! Rules, exceptions and the limits on work.

use chrono::{Datelike, NaiveDate, TimeDelta};
use proptest::prelude::*;

use super::*;
use crate::domain::local_time::to_utc;

const FRIDAYS: &str = "DTSTART;TZID=Europe/Berlin:20270903T120000|DURATION:PT1H|RRULE:FREQ=WEEKLY";

#[test]
fn a_utc_until_keeps_the_last_shanghai_occurrence() {
    let daily = |until| {
        event("a", &format!("DTSTART;TZID=Asia/Shanghai:20270901T090000|DURATION:PT1H|RRULE:FREQ=DAILY;{until}"))
    };
    for until in ["UNTIL=20270902T010000Z", "UNTIL=20270902", "UNTIL=20270902T090000", "COUNT=2;"] {
        assert_eq!(starts(&daily(until), september()), ["09-01 01:00", "09-02 01:00"], "{until}");
    }
    assert_eq!(starts(&daily("UNTIL=20270902T005959Z"), september()), ["09-01 01:00"]);
}

#[test]
fn a_moved_instance_with_a_higher_sequence_appears_once() {
    let moved = |sequence, day| {
        event(
            "a",
            &format!("RECURRENCE-ID:20270910T100000Z|SEQUENCE:{sequence}|DTSTART:202709{day}T080000Z|DURATION:PT1H"),
        )
    };
    let body = moved(3, 13) + &event("a", FRIDAYS) + &moved(2, 12);
    assert_eq!(starts(&body, september()), ["09-03 10:00", "09-13 08:00", "09-17 10:00", "09-24 10:00"]);
}

#[test]
fn dates_are_added_removed_and_cancelled() {
    let body =
        event("a", &format!("{FRIDAYS}|EXDATE:20270903T120000|EXDATE;VALUE=DATE:20270910|RDATE:20270920T070000Z"))
            + &event("a", "RECURRENCE-ID;TZID=Europe/Berlin:20270917T120000|STATUS:CANCELLED");
    assert_eq!(starts(&body, september()), ["09-20 07:00", "09-24 10:00"]);
}

#[test]
fn a_change_to_this_and_future_instances_moves_them_all() {
    let change = "RECURRENCE-ID;RANGE=THISANDFUTURE:20270917T100000Z|DTSTART:20270916T130000Z|DURATION:PT1H";
    let found = starts(&(event("a", FRIDAYS) + &event("a", change)), september());
    assert_eq!(found, ["09-03 10:00", "09-10 10:00", "09-16 13:00", "09-23 13:00", "09-30 13:00"]);
}

#[test]
fn endless_series_do_not_use_up_the_limit_for_others() {
    let old = |n| event(&format!("old{n}"), "DTSTART:19900101T060000Z|DURATION:PT1H|RRULE:FREQ=DAILY");
    let body: String = (0..200).map(old).chain([event("z", FRIDAYS)]).collect();
    let found = starts(&body, span("09-17 00:00", "09-18 00:00"));
    assert_eq!((found.len(), found[200].as_str()), (201, "09-17 10:00"));
}

#[test]
fn a_rule_that_asks_for_too_much_work_is_an_error() {
    let with = |rule: &str| event("a", &format!("DTSTART:19000101T000000Z|DURATION:PT1H|RRULE:{rule}"));
    let all = (0..24).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    assert_eq!(problem(&with("FREQ=SECONDLY")), Problem::Rule);
    assert_eq!(problem(&with("FREQ=DAILY;INTERVAL=0")), Problem::Rule);
    assert_eq!(problem(&with(&format!("FREQ=YEARLY;BYHOUR={all};BYMINUTE={all}"))), Problem::Rule);
    assert_eq!(problem(&with(&format!("FREQ=DAILY;BYHOUR={all};COUNT=4000000000"))), Problem::TooMany);
    let hourly = |n| event(&format!("{n}"), "DTSTART:20270101T000000Z|DURATION:PT1H|RRULE:FREQ=HOURLY");
    assert_eq!(problem(&(0..150).map(hourly).collect::<String>()), Problem::TooMany);
    assert_eq!(spans(&with("FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30"), september()), Ok(vec![]));
}

#[derive(Debug, Clone)]
pub enum Pattern {
    Daily,
    Weekly(Vec<u32>),
    Monthly,
    LastWeekdayOfMonth,
    Yearly,
}

const WEEKDAYS: [&str; 7] = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"];

impl Pattern {
    pub fn any() -> impl Strategy<Value = Self> {
        prop_oneof![
            Just(Self::Daily),
            prop::collection::vec(0..7u32, 0..4).prop_map(Self::Weekly),
            Just(Self::Monthly),
            Just(Self::LastWeekdayOfMonth),
            Just(Self::Yearly),
        ]
    }

    pub fn rule(&self, first: NaiveDate) -> String {
        let own = first.weekday().num_days_from_monday();
        match self {
            Self::Daily => "DAILY".into(),
            Self::Weekly(days) => {
                let days: Vec<_> = days.iter().chain([&own]).map(|&day| WEEKDAYS[day as usize]).collect();
                format!("WEEKLY;BYDAY={}", days.join(","))
            }
            Self::Monthly => "MONTHLY".into(),
            Self::LastWeekdayOfMonth => format!("MONTHLY;BYDAY=-1{}", WEEKDAYS[own as usize]),
            Self::Yearly => "YEARLY".into(),
        }
    }

    pub fn falls_on(&self, first: NaiveDate, interval: i64, day: NaiveDate) -> bool {
        let weekday = |day: NaiveDate| day.weekday().num_days_from_monday();
        let days = (day - first).num_days();
        let months = i64::from(day.year() - first.year()) * 12 + i64::from(day.month()) - i64::from(first.month());
        match self {
            Self::Daily => days % interval == 0,
            Self::Weekly(others) => {
                (days + i64::from(weekday(first))) / 7 % interval == 0
                    && (days % 7 == 0 || others.contains(&weekday(day)))
            }
            Self::Monthly => months % interval == 0 && day.day() == first.day(),
            Self::LastWeekdayOfMonth => {
                months % interval == 0 && days % 7 == 0 && (day + TimeDelta::days(7)).month() != day.month()
            }
            Self::Yearly => months % (12 * interval) == 0 && day.day() == first.day(),
        }
    }
}

proptest! {
    #[test]
    fn a_rule_gives_what_walking_day_by_day_gives(
        pattern in Pattern::any(),
        zone in prop::sample::select(vec!["Europe/Berlin", "America/Los_Angeles", "Asia/Shanghai", "Pacific/Auckland"]),
        (age, hour, minutes, interval) in (0..800i64, 0..24u32, 1..3000i64, 1..4i64),
        (count, until) in prop_oneof![Just((None, None)), (1..200usize).prop_map(|n| (Some(n), None)), (0..900i64).prop_map(|n| (None, Some(n)))],
        opens in 0..5000i64,
    ) {
        let first = at("03-01 00:00").date_naive() - TimeDelta::days(age);
        let start_on = |day: NaiveDate| to_utc(day.and_hms_opt(hour, 30, 0).unwrap(), zone.parse().unwrap()).unwrap();
        let until = until.map(|days| start_on(first + TimeDelta::days(days)));
        let opens = at("01-01 00:00") + TimeDelta::hours(opens);
        let window = Span { start: opens, end: opens + TimeDelta::days(100) };

        let mut rule = format!("FREQ={};INTERVAL={interval}", pattern.rule(first));
        rule.extend(count.map(|count| format!(";COUNT={count}")));
        rule.extend(until.map(|until| until.format(";UNTIL=%Y%m%dT%H%M%SZ").to_string()));
        let lines = format!("DTSTART;TZID={zone}:{}T{hour:02}3000|DURATION:PT{minutes}M|RRULE:{rule}", first.format("%Y%m%d"));

        let by_rule = first.iter_days().take(1200).filter(|&day| pattern.falls_on(first, interval, day));
        let mut days: Vec<_> = std::iter::once(first).chain(by_rule.take(count.unwrap_or(usize::MAX))).collect();
        days.dedup();
        let expected: Vec<_> = days
            .into_iter()
            .map(start_on)
            .filter(|&start| until.is_none_or(|until| start <= until))
            .map(|start| Span { start, end: start + TimeDelta::minutes(minutes) })
            .filter(|span| span.start < window.end && span.end > window.start)
            .collect();
        prop_assert_eq!(spans(&event("a", &lines), window), Ok(expected), "{}", lines);
    }
}
