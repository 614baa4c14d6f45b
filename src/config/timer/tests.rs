use chrono_tz::Europe::Berlin;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn utc(text: &str) -> DateTime<Utc> {
    format!("{text}:00Z").parse().unwrap()
}

fn check(mut spec: Value) -> Result<Schedule, Invalid> {
    spec.as_object_mut().unwrap().entry("text").or_insert("Stand-up".into());
    Ok(serde_json::from_value::<Spec>(spec).unwrap().check(Berlin, &["oncall"])?.schedule)
}

/// The first firings of a timer that is set at `from` and is never late, in UTC.
fn firings(spec: Value, from: &str, count: usize) -> Vec<String> {
    let (schedule, mut fired) = (check(spec).unwrap(), 0);
    let times = std::iter::successors(schedule.first(utc(from)), |&due| {
        fired += 1;
        schedule.next(due, fired, due)
    });
    times.take(count).map(|time| time.format("%m-%d %H:%M").to_string()).collect()
}

#[test]
fn a_time_is_the_owners_unless_it_has_an_offset() {
    for (at, expected) in [
        ("2027-07-01 09:00", "07-01 07:00"),
        ("2027-01-01T09:00:00", "01-01 08:00"),
        ("2027-07-01T09:00Z", "07-01 09:00"),
        ("2027-07-01t09:00:00.5-04:00", "07-01 13:00"),
        // Skipped in spring, and repeated in autumn.
        ("2027-03-28 02:30", "03-28 01:30"),
        ("2027-10-31 02:30", "10-31 00:30"),
    ] {
        assert_eq!(firings(json!({ "at": at }), "2027-01-01T00:00", 2), [expected], "{at}");
    }
}

#[test]
fn a_daily_time_that_the_clocks_skip_fires_as_the_gap_ends() {
    let times = firings(json!({ "cron": "30 2 * * *" }), "2027-03-27T00:00", 3);
    assert_eq!(times, ["03-27 01:30", "03-28 01:00", "03-29 00:30"]);
}

#[test]
fn a_daily_time_that_the_clocks_repeat_fires_once() {
    let times = firings(json!({ "cron": "30 2,14 * * *" }), "2027-10-30T12:00", 4);
    assert_eq!(times, ["10-30 12:30", "10-31 00:30", "10-31 13:30", "11-01 01:30"]);
    // Nor does a firing that comes late, in the repeated hour, lead to a second.
    let schedule = check(json!({ "cron": "30 2 * * *" })).unwrap();
    assert_eq!(schedule.next(utc("2027-10-31T00:30"), 1, utc("2027-10-31T01:10")), Some(utc("2027-11-01T01:30")));
}

#[test]
fn an_hourly_timer_keeps_its_pace_through_both_changes() {
    for spec in [json!({ "cron": "0 * * * *" }), json!({ "every": "1h" })] {
        assert_eq!(firings(spec.clone(), "2027-03-27T23:00", 3), ["03-28 00:00", "03-28 01:00", "03-28 02:00"]);
        assert_eq!(firings(spec, "2027-10-30T23:00", 3), ["10-31 00:00", "10-31 01:00", "10-31 02:00"]);
    }
}

#[test]
fn an_interval_ends_at_its_count() {
    let times = firings(json!({ "every": 600, "count": 2 }), "2027-01-01T00:00", 5);
    assert_eq!(times, ["01-01 00:10", "01-01 00:20"]);
}

#[test]
fn missed_runs_are_passed_over_and_the_rhythm_is_kept() {
    for spec in [json!({ "every": "1h" }), json!({ "cron": "@hourly" })] {
        let next = check(spec).unwrap().next(utc("2027-01-01T09:00"), 1, utc("2027-02-01T12:20"));
        assert_eq!(next, Some(utc("2027-02-01T13:00")));
    }
}

#[test]
fn a_refusal_names_its_field() {
    for (spec, field) in [
        (json!({ "at": null }), "at"),
        (json!({ "at": "tomorrow" }), "at"),
        (json!({ "at": "+262142-12-31T23:59:59-23:59" }), "at"),
        (json!({ "at": "-262143-01-01T00:00" }), "at"),
        (json!({ "after": "1h", "cron": "@daily" }), "cron"),
        (json!({ "after": -1 }), "after"),
        (json!({ "after": 1e300 }), "after"),
        (json!({ "every": "999ms" }), "every"),
        (json!({ "every": "18446744073709551615s 1000ms" }), "every"),
        (json!({ "every": "1h", "count": 0 }), "count"),
        (json!({ "every": "1h", "count": u64::MAX }), "count"),
        (json!({ "after": "1h", "count": 2 }), "count"),
        (json!({ "cron": "61 * * * *" }), "cron"),
        (json!({ "cron": "*/0 * * * *" }), "cron"),
        (json!({ "cron": "0 0 30 2 *" }), "cron"),
        (json!({ "after": "1h", "notify": "nobody" }), "notify"),
        (json!({ "after": "1h", "name": "a\nb" }), "name"),
        (json!({ "after": "1h", "text": " " }), "text"),
    ] {
        assert_eq!(check(spec.clone()).unwrap_err().field, field, "{spec}");
    }
}

proptest! {
    #[test]
    fn any_cron_expression_is_refused_or_due_in_the_future(
        fields in prop::collection::vec(r"\*|\*|[0-9]|[0-9*LW#/,?+é-]{1,5}|[0-9*]/[0-9]{1,6}", 5..7),
    ) {
        let now = utc("2027-10-31T01:10");
        if let Ok(schedule) = check(json!({ "cron": fields.join(" ") })) {
            prop_assert!(schedule.first(now).is_some_and(|due| due > now));
        }
    }
}
