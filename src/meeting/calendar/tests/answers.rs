//! From an invitation and a calendar to an answer and its REPLY.

use super::*;
use crate::domain::verdict::Answer;

const THURSDAY: &str = "DTSTART:20270916T110000Z|DTEND:20270916T120000Z";
const PEOPLE: &str = "ORGANIZER;CN=\"Doe, Kim\":mailto:kim@example.org|ATTENDEE:mailto:lee@example.org|\
    ATTENDEE;RSVP=TRUE;PARTSTAT=NEEDS-ACTION:MAILTO:Sam@Example.com";

fn decide_at(now: &str, asked: &str, body: &str) -> Decision {
    let (invitation, owner) = (request(&event("asked", asked)), Person::sample());
    let busy = busy(calendar(body).as_bytes(), invitation.window(at(now)).unwrap(), &owner).unwrap();
    decide(&invitation, Some(&busy), &owner, at(now))
}

fn answer(asked: &str, body: &str) -> Answer {
    decide_at("09-01 08:00", asked, body).answer
}

#[test]
fn only_a_request_with_an_event_is_an_invitation() {
    let read = |bodies: &[String]| invitation(&bodies.iter().map(|b| calendar(b)).collect::<Vec<_>>(), chrono_tz::UTC);
    let with = |method: &str| format!("{method}\n{}", event("a", &format!("{THURSDAY}|SUMMARY:Plan\\, review")));
    for method in ["", "METHOD:PUBLISH", "METHOD:REPLY", "METHOD:CANCEL"] {
        assert_eq!(read(&[with(method)]), None);
    }
    assert!(read(&[with("METHOD:COUNTER")]).unwrap().is_counter);
    assert_eq!(read(&["METHOD:REQUEST\nBEGIN:VTODO\nEND:VTODO\n".into()]), None);
    assert_eq!(read(&[with(""), with("method:request")]).unwrap().summary.unwrap(), "Plan, review");
}

#[test]
fn the_third_friday_of_a_weekly_event_is_declined() {
    let weekly = event("a", "DTSTART;TZID=Europe/Berlin:20270903T120000|DURATION:PT1H|RRULE:FREQ=WEEKLY;BYDAY=FR");
    assert_eq!(answer("DTSTART:20270917T100000Z|DURATION:PT30M", &weekly), Answer::Decline);
    assert_eq!(answer("DTSTART:20270917T100000Z", &weekly), Answer::Decline);
    assert_eq!(answer("DTSTART:20270917T110000Z|DURATION:PT30M", &weekly), Answer::Accept);
    assert_eq!(answer("DTSTART:20270917T093000Z|DURATION:PT30M", &weekly), Answer::Accept);
}

#[test]
fn a_free_all_day_event_with_a_zone_that_lists_cities_is_no_clash() {
    let zone = "TZID=\"(UTC+01:00) Amsterdam, Berlin, Bern, Rome, Stockholm, Vienna\"";
    let day = format!("DTSTART;{zone}:20270916T000000|DTEND;{zone}:20270917T000000");
    assert_eq!(answer(THURSDAY, &event("a", &format!("{day}|TRANSP:TRANSPARENT"))), Answer::Accept);
    assert_eq!(answer(THURSDAY, &event("a", &day)), Answer::Decline);
}

#[test]
fn an_invitation_does_not_clash_with_itself() {
    assert_eq!(answer(THURSDAY, &event("asked", THURSDAY)), Answer::Accept);
}

#[test]
fn without_a_calendar_a_zone_or_a_rule_the_answer_is_unknown() {
    let answer =
        |lines: &str, busy| decide(&request(&event("a", lines)), busy, &Person::sample(), at("09-01 08:00")).answer;
    let nowhere = "DTSTART;TZID=Nowhere:20270916T130000";
    assert_eq!(request(&event("a", nowhere)).span, None);
    assert_eq!(answer(nowhere, Some(&[])), Answer::Unknown);
    assert_eq!(answer(&format!("{THURSDAY}|RRULE:FREQ=SOMETIMES"), Some(&[])), Answer::Unknown);
    assert_eq!(answer(THURSDAY, None), Answer::Unknown);
}

#[test]
fn offers_are_free_near_the_asked_time_and_on_different_working_days() {
    let body = event("a", THURSDAY) + &event("b", "DTSTART:20270917|DTEND:20270921");
    let starts = |now| decide_at(now, THURSDAY, &body).free;
    let hour = |start| Span { start: at(start), end: at(start) + chrono::TimeDelta::hours(1) };
    assert_eq!(starts("09-01 08:00"), ["09-14 11:00", "09-15 11:00", "09-16 12:00"].map(hour));
    assert_eq!(starts("09-16 11:00"), ["09-16 13:00", "09-21 11:00", "09-22 11:00"].map(hour));
    assert_eq!(starts("12-01 08:00"), []);
}

#[test]
fn a_series_is_checked_on_its_coming_dates() {
    let weekly = format!("{THURSDAY}|RRULE:FREQ=WEEKLY");
    let fourth = event("a", "DTSTART:20271007|DTEND:20271009");
    let decision = decide_at("09-16 08:00", &weekly, &fourth);
    assert_eq!((decision.answer, decision.free[0].start), (Answer::Decline, at("09-20 11:00")));
    assert_eq!(decide_at("10-10 08:00", &weekly, &fourth).answer, Answer::Accept);
    assert_eq!(answer(&format!("{weekly}|EXDATE:20271007T110000Z"), &fourth), Answer::Accept);
}

#[test]
fn a_series_has_passed_only_after_its_last_date() {
    let with = |rule: &str| request(&event("a", &format!("{THURSDAY}|{rule}")));
    assert!(with("").has_passed(at("09-16 12:00")) && !with("").has_passed(at("09-16 11:59")));
    assert_eq!(with("RRULE:FREQ=WEEKLY;COUNT=3").ends, Some(at("09-30 12:00")));
    assert_eq!(with("RRULE:FREQ=WEEKLY").ends, None);
    assert_eq!(with("RRULE:FREQ=WEEKLY;UNTIL=99991231").ends, None);
}

#[test]
fn a_reply_repeats_the_request_with_one_attendee() {
    let summary = format!("{}\\, a\\; b\\nc", "季度计划".repeat(12));
    let start = "DTSTART;TZID=Customized Time Zone:20270916T150000";
    let lines = format!("{start}|RRULE:FREQ=DAILY|SEQUENCE:4|SUMMARY:{summary}|{PEOPLE}|BEGIN:VALARM|END:VALARM");
    let moved = event("a", &format!("RECURRENCE-ID:20270917T110000Z|DTSTART:20270917T130000Z|{PEOPLE}"));
    let invitation = request(&format!("{CUSTOM_ZONE}{moved}{}", event("a", &lines)));
    let reply = invitation.reply("sam@example.com", Answer::Decline, at("09-01 08:00")).unwrap();

    assert!(reply.split("\r\n").all(|line| line.len() <= 75 && !line.contains('\n')));
    let expected = format!(
        "BEGIN:VCALENDAR\nVERSION:2.0\nPRODID:-//Postroom//Postroom//EN\nMETHOD:REPLY\n{CUSTOM_ZONE}\
         BEGIN:VEVENT\nUID:a\nSEQUENCE:4\nDTSTAMP:20270901T080000Z\nORGANIZER;CN=\"Doe, Kim\":mailto:kim@example.org\n\
         ATTENDEE;PARTSTAT=DECLINED:MAILTO:Sam@Example.com\n{start}\nSUMMARY:{summary}\nEND:VEVENT\nEND:VCALENDAR\n"
    );
    assert_eq!(reply.replace("\r\n ", "").replace("\r\n", "\n"), expected);

    let parsed = calcard::icalendar::ICalendar::parse(&reply).unwrap();
    assert_eq!(parsed.uids().collect::<Vec<_>>(), ["a"]);
}

#[test]
fn a_reply_to_one_instance_names_it_and_uses_no_undefined_zone() {
    let lines = format!("RECURRENCE-ID;TZID=Europe/Berlin:20270915T130000|{THURSDAY}|{PEOPLE}");
    let reply = request(&event("a", &lines)).reply("sam@example.com", Answer::Accept, at("09-01 08:00")).unwrap();
    assert!(reply.contains("\r\nRECURRENCE-ID:20270915T110000Z\r\n") && !reply.contains("TZID"), "{reply}");
}

#[test]
fn a_holiday_is_never_offered() {
    let mut owner = Person::sample();
    owner.working_hours.holidays = vec![at("09-16 00:00").date_naive()];
    let wish = Wish { windows: vec![span("09-16 00:00", "09-18 00:00")], ..Wish::unclear(TimeDelta::hours(1)) };
    let free = decide_wish(&wish, Some(&[]), &owner, at("09-13 08:00")).free;
    assert!(!free.is_empty() && free.iter().all(|time| time.start > at("09-17 00:00")), "{free:?}");
}
