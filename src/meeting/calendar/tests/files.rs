//! Files as people save them, zones, and what counts as busy.

use proptest::prelude::*;

use super::*;
use crate::domain::local_time::to_utc;

const HOUR: &str = "DTSTART:20270916T110000Z|DURATION:PT1H";

fn read(bytes: &[u8]) -> Result<Vec<Busy>, CalendarError> {
    busy(bytes, september(), &Person::sample())
}

#[test]
fn a_file_is_read_however_it_was_saved() {
    let text = calendar(&event("会议", HOUR));
    let marked = format!("\u{feff}{text}");
    let (head, tail) = text.as_bytes().split_at(text.find('会').unwrap() + 1);
    let files = [
        marked.clone().into_bytes(),
        text.replace("\r\n", "\n").trim_end().into(),
        text.replace("\r\n", "\r\r\n").into(),
        format!("\n{}\n", text.to_lowercase()).into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [head, b"\r\n ", tail].concat(),
        (calendar("") + &marked).into(),
    ];
    for file in files {
        assert_eq!(
            read(&file),
            Ok(vec![Busy { span: span("09-16 11:00", "09-16 12:00"), uid: Some("会议".into()), unanswered: false }])
        );
    }
}

#[test]
fn what_is_not_a_whole_calendar_is_never_free() {
    assert_eq!(read(b" \r\n"), Err(CalendarError::Empty));
    assert_eq!(read(b"<!doctype html>\n<title>Sign in</title>"), Err(CalendarError::NotCalendar));
    assert_eq!(read(&vec![b'\n'; ics::MAX_LINES + 1]), Err(CalendarError::TooLarge));
    assert_eq!(spans(&"BEGIN:X\n".repeat(10_000), september()), Err(CalendarError::Malformed { line: 10 }));
    assert_eq!(spans("BEGIN:VEVENT\n", september()), Err(CalendarError::Malformed { line: 4 }));
    let whole = calendar(&event("a", HOUR));
    for length in 0..whole.trim_end().len() {
        assert!(read(&whole.as_bytes()[..length]).is_err(), "cut at {length}");
    }
    assert_eq!(read(calendar("").as_bytes()), Ok(vec![]));
}

#[test]
fn zones_are_known_by_the_names_that_programs_give_them() {
    for name in [
        "W. Europe Standard Time",
        "Europe/Berlin",
        "europe/berlin",
        "Berlin",
        "GMT+0200",
        "(UTC+01:00) Brussel, Kopenhagen, Madrid, Parijs",
        "(GMT+01.00) Sarajevo/Warsaw/Zagreb",
        "/mozilla.org/20050126_1/Europe/Berlin",
        "\"(UTC+01:00) Amsterdam, Berlin, Bern, Rome, Stockholm, Vienna\"",
        "(UTC+01:00) Amsterdam, Berlin, Bern, Rome, Stockholm, Vienna",
    ] {
        let invitation = request(&event("a", &format!("DTSTART;TZID={name}:20270916T130000")));
        assert_eq!(invitation.span.map(|span| span.start), Some(at("09-16 11:00")), "{name}");
    }
    assert_eq!(zone("GMT Standard Time"), Some(chrono_tz::Europe::London));
    for unknown in ["(UTC+01:00) Somewhere", "(UTC+01:00)", "Customized Time Zone", ""] {
        assert_eq!(zone(unknown), None, "{unknown}");
    }
}

#[test]
fn a_skipped_time_takes_the_earlier_offset_and_a_repeated_one_is_the_first() {
    let berlin = |text| to_utc(at(text).naive_utc(), chrono_tz::Europe::Berlin);
    assert_eq!(berlin("03-28 02:30"), Some(at("03-28 01:30")));
    assert_eq!(berlin("10-31 02:30"), Some(at("10-31 00:30")));
}

#[test]
fn an_unknown_zone_follows_its_own_definition() {
    let body = CUSTOM_ZONE.to_owned()
        + &event("a", "DTSTART;TZID=Customized Time Zone:20270327T023000|DURATION:PT10M|RRULE:FREQ=DAILY");
    assert_eq!(starts(&body, span("03-26 00:00", "03-29 00:00")), ["03-26 23:30", "03-27 23:30", "03-28 22:30"]);
    assert_eq!(starts(&body, span("10-30 00:00", "11-01 00:00")), ["10-30 22:30", "10-31 23:30"]);
}

#[test]
fn floating_times_and_whole_days_are_in_the_owners_zone() {
    let floating = event("a", "DTSTART:20270916T130000|DTEND:20270916T140000");
    assert_eq!(spans(&floating, september()), Ok(vec![span("09-16 11:00", "09-16 12:00")]));
    for day in ["DTSTART;VALUE=DATE:20271031", "DTSTART:20271031|DTEND:20271101", "DTSTART:20271031|DURATION:P1D"] {
        let found = spans(&event("a", day), span("10-01 00:00", "12-01 00:00"));
        assert_eq!(found, Ok(vec![span("10-30 22:00", "10-31 23:00")]), "{day}");
    }
}

#[test]
fn free_cancelled_and_declined_events_take_no_time() {
    let count = |line| starts(&event("a", &format!("{HOUR}|{line}")), september()).len();
    assert_eq!(count("TRANSP:TRANSPARENT"), 0);
    assert_eq!(count("STATUS:CANCELLED"), 0);
    assert_eq!(count("X-MICROSOFT-CDO-BUSYSTATUS:FREE"), 0);
    assert_eq!(count("ATTENDEE;PARTSTAT=DECLINED:MAILTO:Sam@example.com"), 0);
    assert_eq!(count("ATTENDEE;PARTSTAT=DECLINED:mailto:kim@example.com"), 1);
    assert_eq!(count("STATUS:TENTATIVE"), 1);
}

#[test]
fn a_free_busy_list_counts() {
    let list = "BEGIN:VFREEBUSY\nFREEBUSY:20270916T110000Z/PT1H,20270917T110000Z/20270917T120000Z\n\
        FREEBUSY;FBTYPE=FREE:20270918T110000Z/PT1H\nEND:VFREEBUSY\n";
    assert_eq!(starts(list, september()), ["09-16 11:00", "09-17 11:00"]);
}

#[test]
fn a_free_busy_list_is_held_to_the_limit_within_the_window() {
    let list = |year| {
        format!("BEGIN:VFREEBUSY\n{}END:VFREEBUSY\n", format!("FREEBUSY:{year}0916T110000Z/PT1H\n").repeat(100_001))
    };
    assert_eq!(problem(&list(2027)), Problem::TooMany);
    assert_eq!(spans(&list(2019), september()), Ok(vec![]));
}

#[test]
fn a_faulty_event_is_an_error_only_if_it_might_touch_the_window() {
    for (lines, expected) in [
        ("DTSTART;TZID=Nowhere:YEAR0916T130000|DURATION:PT1H", Problem::Zone),
        ("DTSTART;TZID=Nowhere:YEAR0801T130000|DURATION:PT1H|RRULE:FREQ=WEEKLY;COUNT=9", Problem::Zone),
        ("DTSTART:YEAR0916T1300|DURATION:PT1H", Problem::Time),
        ("DTSTART:YEAR0101T130000Z|RRULE:FREQ=SOMETIMES;UNTIL=YEAR1231", Problem::Rule),
    ] {
        assert_eq!(problem(&event("a", &lines.replace("YEAR", "2027"))), expected);
        for year in ["2019", "2030"] {
            assert_eq!(spans(&event("a", &lines.replace("YEAR", year)), september()), Ok(vec![]), "{lines}");
        }
    }
    assert_eq!(problem(&event("a", "SUMMARY:No date")), Problem::Time);
    assert_eq!(problem(&event("a", "DTSTART:20190101T130000Z|RRULE")), Problem::Rule);
}

#[test]
fn a_zone_label_counts_only_where_its_place_and_its_offset_agree() {
    let start =
        |name: &str| request(&event("a", &format!("DTSTART;TZID=\"{name}\":20270916T130000"))).span.map(|it| it.start);
    assert_eq!(start("tzone://Microsoft/Utc"), Some(at("09-16 13:00")));
    assert_eq!(start("(UTC) Coordinated Universal Time"), Some(at("09-16 13:00")));
    assert_eq!(start("Eastern Time (US and Canada)"), Some(at("09-16 17:00")));
    assert_eq!([start("(UTC-05:00) London, Ontario"), start("tzone://Microsoft/Custom")], [None, None]);
}

#[test]
fn a_feed_can_declare_the_zone_of_its_floating_times_but_not_of_its_days() {
    let feed = |lines| starts(&format!("X-WR-TIMEZONE:Asia/Tokyo\n{}", event("a", lines)), september());
    assert_eq!(feed("DTSTART:20270916T130000|DURATION:PT1H"), ["09-16 04:00"]);
    assert_eq!(feed("DTSTART;VALUE=DATE:20270916"), ["09-15 22:00"]);
    assert_eq!(feed(HOUR), ["09-16 11:00"]);
}

#[test]
fn the_harmless_oddities_of_real_feeds_spoil_nothing() {
    for line in ["RRULE:", "RECURRENCE-ID:", "RRULE:FREQ=DAILY;COUNT=1;BYDAY=;X-EVOLUTION-ENDDATE=20270916"] {
        assert_eq!(starts(&event("a", &format!("{HOUR}|{line}")), september()), ["09-16 11:00"], "{line}");
    }
    for count in [-1, 0] {
        let rule = format!("{HOUR}|RRULE:FREQ=WEEKLY;COUNT={count};UNTIL=20270924");
        assert_eq!(starts(&event("a", &rule), september()), ["09-16 11:00", "09-23 11:00"]);
    }
    for to_do in ["BEGIN:VTODO\nEND:VTOOD\n", "BEGIN:VTODO\nSUMMARY:Never ended\n"] {
        assert_eq!(starts(&format!("{to_do}{}{to_do}", event("a", HOUR)), september()), ["09-16 11:00"]);
    }
    assert!(spans(&event("a", HOUR).replace("BEGIN:VEVENT", "BEGIN:VEVNT"), september()).is_err());
    let swapped = event("a", "DTSTART:20270916T130000Z|DTEND:20270916T120000Z");
    assert_eq!(spans(&swapped, september()), Ok(vec![span("09-16 12:00", "09-16 13:00")]));
    assert_eq!(request(&swapped).span, None);
}

#[test]
fn a_moved_date_goes_when_a_newer_series_no_longer_has_it() {
    let moved = event("a", "SEQUENCE:1|RECURRENCE-ID:20270923T110000Z|DTSTART:20270924T080000Z|DURATION:PT1H");
    let with = |lines: &str| starts(&(event("a", &format!("{HOUR}|{lines}")) + &moved), september());
    assert_eq!(with("SEQUENCE:2|RRULE:FREQ=WEEKLY;UNTIL=20270920"), ["09-16 11:00"]);
    assert_eq!(with("SEQUENCE:2|RRULE:FREQ=WEEKLY;COUNT=2|EXDATE:20270923T110000Z"), ["09-16 11:00"]);
    for kept in ["SEQUENCE:2|RRULE:FREQ=WEEKLY;COUNT=2", "SEQUENCE:1|RRULE:FREQ=WEEKLY;COUNT=2|EXDATE:20270923T110000Z"]
    {
        assert_eq!(with(kept), ["09-16 11:00", "09-24 08:00"]);
    }
}

#[test]
fn the_method_may_stand_inside_the_event() {
    let parts = [calendar(&event("a", &format!("METHOD:request|{HOUR}")))];
    assert_eq!(invitation(&parts, chrono_tz::UTC).unwrap().span, Some(span("09-16 11:00", "09-16 12:00")));
}

proptest! {
    #[test]
    fn a_damaged_invitation_gives_times_in_order_or_none(place: prop::sample::Index, junk in "[-0-9A-Z:;,=\"/\n é]{0,6}") {
        let lines = "DTSTART;TZID=Europe/Berlin:20270903T120000|DURATION:PT1H|RRULE:FREQ=WEEKLY;COUNT=4;BYDAY=FR|\
            EXDATE:20270910T100000Z|RDATE:20270911T100000Z/PT2H";
        let mut damaged = lines.to_owned();
        let place = place.index(lines.len());
        damaged.replace_range(place..=place, &junk);
        let invitation = request(&event("a", &damaged));
        let asked = invitation.asked(at("09-01 00:00")).unwrap_or_default();
        prop_assert!(asked.is_sorted() && asked.iter().all(|span| span.start <= span.end));
    }
}
