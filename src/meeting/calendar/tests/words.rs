//! Requests in words. Unless a test says otherwise they are written on Monday 13 September 2027, at 10:00 in Berlin.

use chrono::TimeDelta;
use proptest::prelude::*;

use super::*;

pub const MONDAY: &str = "2027-09-13T10:00:00+02:00";

pub fn read_on(sent: &str, subject: &str, body: &str) -> Wish {
    let origin = Origin { sent: sent.parse().unwrap(), owner: chrono_tz::Europe::Berlin };
    wish(subject, body, origin, TimeDelta::minutes(30))
}

/// In Berlin, as "09-16 09:00", with the minutes if they are not 30.
pub fn shown(span: Span) -> String {
    let start = span.start.with_timezone(&chrono_tz::Europe::Berlin).format("%m-%d %H:%M");
    match (span.end - span.start).num_minutes() {
        30 => start.to_string(),
        minutes => format!("{start} +{minutes}"),
    }
}

/// Each line is a text, ` => `, and the time or `?`.
#[track_caller]
pub fn check(sent: &str, lines: &str) {
    let wrong = lines.lines().filter_map(|line| line.trim().split_once(" => ")).filter_map(|(text, expected)| {
        let found = read_on(sent, "", &text.replace("\\n", "\n")).span.map_or("?".into(), shown);
        (found != expected).then(|| format!("{text}: {found}, not {expected}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn english_days_and_hours() {
    check(
        MONDAY,
        r"Can we meet on Thursday at 9? => 09-16 09:00
        are you free thursday\nat 3 to go over the plan => 09-16 15:00
        How about 9:30am tomorrow? => 09-14 09:30
        Call at 4 p.m. today. => 09-13 16:00
        Let's talk this afternoon at 2.30. => 09-13 14:30
        Thu. at noon works for me. => 09-16 12:00
        Could we meet next Thursday at 14:00? => 09-23 14:00
        Shall we say Friday next week, half past ten? => 09-24 10:30
        Meet the day after tomorrow at a quarter to one? => 09-15 12:45
        Let's meet next week. Would Wednesday at nine thirty suit you? => 09-22 09:30
        Can we meet Thursday? 9am would suit me. => 09-16 09:00
        On Friday we could meet in my office at 11. => 09-17 11:00
        Dinner on Wednesday at 7? => 09-15 19:00
        Meet Wednesday at 7 in the morning? => 09-15 07:00
        Meet Wednesday 07:00? => 09-15 07:00
        Meet on Monday at 9? => 09-20 09:00
        Meet this Monday at 3? => 09-13 15:00
        Can we meet in three days at 10? => 09-16 10:00
        The meeting is tomorrow, Tuesday, September 14th, at 10:00 AM. => 09-14 10:00
        Free on the 5th of October at 3pm? => 10-05 15:00
        Free on 5 Oct 2027 at 3pm? => 10-05 15:00
        Free on the 2nd at 1400? => 10-02 14:00
        Meeting: 2027-10-05 15:00 => 10-05 15:00
        Meet 9/16 at 10? => 09-16 10:00
        Meet Tuesday 5/10 at 10? => 10-05 10:00
        Date: Thursday\nTime: 9:00\nPlace: room 4 => 09-16 09:00
        Meet Thursday at 9 on the 3rd floor? => 09-16 09:00
        Thursday at 9 may work. => 09-16 09:00",
    );
}

#[test]
fn lengths_and_ranges() {
    check(
        MONDAY,
        "Meet Thursday 2-4pm? => 09-16 14:00 +120
        Meet Thursday 11-1pm? => 09-16 11:00 +120
        Meet Thursday from 9 to 10:15? => 09-16 09:00 +75
        Meet Thursday 14:00–14:45? => 09-16 14:00 +45
        Meet Thursday at 9 for an hour? => 09-16 09:00 +60
        A 45-minute call on Thursday at 9? => 09-16 09:00 +45
        Meet Thursday at 9? Come 10 minutes early. => 09-16 09:00
        周四下午两点到四点开会 => 09-16 14:00 +120
        周四上午11点到下午1点开会 => 09-16 11:00 +120
        周四下午两到三点开会 => 09-16 14:00 +60
        周四下午三点开会，大概一个半小时 => 09-16 15:00 +90",
    );
}

#[test]
fn chinese_days_and_hours() {
    check(
        MONDAY,
        "我们下周三下午三点开个会，可以吗？ => 09-22 15:00
        明天上午10点半方便吗 => 09-14 10:30
        这周五１４：３０有没有空？ => 09-17 14:30
        下個星期二早上九點一刻見面 => 09-21 09:15
        下下周一下午4点开会 => 09-27 16:00
        后天中午十二点一起吃饭吧 => 09-15 12:00
        礼拜四中午一点见 => 09-16 13:00
        周三晚7点开会 => 09-15 19:00
        今晚八点二十分电话沟通 => 09-13 20:20
        会议时间：2027年10月8日（星期五）14时30分 => 10-08 14:30
        十月二十一号下午两点在3号会议室开会 => 10-21 14:00
        下个月5号上午十点见 => 10-05 10:00
        想和您讨论一下周三下午三点是否方便 => 09-15 15:00
        周四三点一起开会，我有两点建议 => 09-16 15:00
        下周三我们开个会吧，下午三点怎么样？ => 09-22 15:00
        周三 3pm 有空吗 => 09-15 15:00",
    );
}

#[test]
fn a_time_that_is_only_mentioned_is_not_the_one_asked_for() {
    check(
        MONDAY,
        r"I can't make Tuesday at 3, but how about Thursday at 9? => 09-16 09:00
        Tuesday at 3 doesn't work. Thursday at 9? => 09-16 09:00
        Can we move our Tuesday 3pm to Thursday at 9? => 09-16 09:00
        Could we do Thursday at 9 instead of Tuesday at 3? => 09-16 09:00
        Thanks for the call on Friday at 2. Can we meet Thursday at 9? => 09-16 09:00
        We spoke last Friday at 2; are you free Thursday at 9? => 09-16 09:00
        Can we meet Thursday at 9 to prepare the launch on Friday? => 09-16 09:00
        Can we meet Thursday at 9? If not, let me know. => 09-16 09:00
        Can we meet Thursday at 9?\n--\nKim, available Mon-Fri 9-5 => 09-16 09:00
        原定周二下午三点的会议改到周四上午九点 => 09-16 09:00
        周二下午三点我没空，周四上午九点可以吗 => 09-16 09:00
        My flight lands Thursday at 9. Can we meet next week? => ?
        I cannot meet on Thursday, 16 September, at 9. => ?
        I have a meeting today at 2, so please call later. => ?
        Can we talk about 3 things on Thursday? => ?
        Hi Sun, can we meet at 3? => ?
        Can we reschedule Thursday at 9? => ?
        Can we move Tuesday 3pm to 4pm? => ?
        Our meeting is Thursday at 9. I cannot make it. How about next week? => ?
        Can we meet Thursday at 10 Downing Street? => ?",
    );
}

#[test]
fn an_unclear_time_is_never_guessed() {
    check(
        MONDAY,
        "Can we meet on Thursday? => ?
        Let's meet at 11:30. => ?
        Meet Thursday at 7? => ?
        Meet Monday at 3? => ?
        Meet Thursday or Friday at 9? => ?
        Meet Thursday at 9 or 11? => ?
        Meet Tuesday at 2? Or Wednesday at 10? => ?
        Meet Thursday after 3pm? => ?
        Meet Thursday between 2 and 4? => ?
        I am free Thursday 9-17. => ?
        Meet every Thursday at 9? => ?
        Meet a week from Thursday at 9? => ?
        Meet Thursday in two weeks at 9? => ?
        Meet the Thursday after next at 9? => ?
        Meet the first Thursday at 9? => ?
        Meet Friday 16 September at 9? => ?
        Meet on 31 September at 9? => ?
        Meet on 1 September at 9? => ?
        Meet 10/11 at 9? => ?
        Meet October 4-5 at 9? => ?
        Meet Thursday at 25:00? => ?
        Meet Thursday at half nine? => ?
        下周一起吃个饭吧，三点 => ?
        周三或周四下午三点有空吗 => ?
        周三下午三点以后有空吗 => ?
        每周三下午三点开会 => ?
        明天晚一点见 => ?",
    );
}

#[test]
fn a_named_zone_counts_and_an_unknown_one_is_no_time() {
    check(
        MONDAY,
        r"Meet Thursday at 9am PT? => 09-16 18:00
        Meet Thursday at 9 EST? => 09-16 15:00
        Meet Thursday 10:00 AM Central Daylight Time (CDT)? => 09-16 17:00
        Meet at 8:00 AM Pacific time on Thursday? => 09-16 17:00
        Meet Thursday 8 AM PDT, 11 AM EDT? => 09-16 17:00
        Meet Thursday at 9 UTC? => 09-16 11:00
        Meet Thursday at 15:00 (GMT+8)? => 09-16 09:00
        Meet Thursday at 9 New York time? => 09-16 15:00
        Meet Thursday at 16:00 Asia/Tokyo? => 09-16 09:00
        Meet Thursday at 9 in London? => 09-16 10:00
        Meet Thursday at 9? All times are Eastern time. => 09-16 15:00
        Meet Thursday at 9 in Central Park? => 09-16 09:00
        Meet Thursday at 9\nSydney => 09-16 09:00
        Meet Thursday at 9? Kim Doe, Hartford, CT => 09-16 09:00
        北京时间下周三下午三点开会 => 09-22 09:00
        下周三上午九点（美东时间）开会 => 09-22 15:00
        meet thursday at 4pm tokyo time? => 09-16 09:00
        meet thursday at 4pm moon time? => ?
        Meet Thursday at 9 CST? => ?
        Meet Thursday at 9 XYZT? => ?
        Meet Thursday at 9am Lunar Standard Time? => ?
        Meet Thursday at 9am Mars/Olympus? => ?
        Meet Thursday at 9 local time? => ?
        美国时间周三下午三点开会 => ?",
    );
}

#[test]
fn a_zone_counts_anywhere_in_its_sentence() {
    check(
        MONDAY,
        r"Can we meet Thursday at 9 to go over the plan, ET? => 09-16 15:00
        Meet Thursday at 9 for a short call (CT)? => 09-16 16:00
        Meet Thursday at 9 for a short call, Lisbon time? => 09-16 10:00
        Meet Thursday at 9 for a short call (XYZT)? => ?
        Meet Thursday at 9 for a short call WAT? => ?
        Lunar time, can we meet Thursday at 9? => ?
        Can we meet Thursday at 9 for a call, in Atlantis time? => ?
        Can we meet Thursday at 9 about the IT budget? => 09-16 09:00
        Meet Thursday at 9? Sydney can join, and she loves Hammer time. => 09-16 09:00",
    );
}

#[test]
fn the_zone_labels_of_outlook_and_zoom_are_read() {
    check(
        MONDAY,
        r"When: Friday, September 17, 2027 9:00 AM-10:00 AM (UTC-08:00) Pacific Time (US & Canada).\nWhere: Room 2 => 09-17 18:00 +60
        When: Friday, September 17, 2027 9:00 AM (UTC+00:00) Dublin, Edinburgh, Lisbon, London => 09-17 10:00
        When: Friday, September 17, 2027 9:00 AM (UTC+01:00) Mordor, Gondor => ?
        Time: Sep 17, 2027 04:00 PM Osaka, Sapporo, Tokyo\nJoin us => 09-17 09:00
        Time: Sep 17, 2027 09:00 AM Helsinki\nJoin us => 09-17 08:00
        Time: Sep 17, 2027 09:00 AM Atlantis\nJoin us => ?
        Meet Thursday at 9am New York? => 09-16 15:00",
    );
}

#[test]
fn a_forms_time_stamp_is_not_the_time_asked_for() {
    check(
        MONDAY,
        r"Received: 2027-09-13 08:00:12\nMessage: can we talk on Thursday at 9? => 09-16 09:00
        Date: 13 September 2027 09:59\nMessage: can we talk on Thursday at 9? => 09-16 09:00",
    );
}

#[test]
fn without_a_named_zone_the_mails_date_tells_whose_clock_it_is() {
    // It is still Monday in Berlin.
    check(
        "2027-09-14T01:00:00+08:00",
        "明天下午三点开会 => 09-15 09:00
        Meet Thursday at 3pm CST? => 09-16 09:00
        Meet Thursday at 3pm my time? => 09-16 09:00
        Meet Thursday at 3pm your time? => 09-16 15:00",
    );
    check("2027-09-13T23:00:00+00:00", "Meet tomorrow at 9? => 09-15 09:00\nMeet Friday at 9 my time? => ?");
    // Berlin's clocks change on 31 October, and some of America's a week later.
    check("2027-10-29T10:00:00+02:00", "Meet Tuesday at 9? => 11-02 09:00");
    check("2027-11-04T10:00:00-04:00", "Meet Friday at 9? => 11-05 14:00\nMeet Tuesday at 9? => ?");
    check("2027-12-30T10:00:00+01:00", "Meet January 4 at 9? => 01-04 09:00\n下周二上午九点见 => 01-04 09:00");
}

#[test]
fn the_subject_counts_unless_the_body_has_its_own_time() {
    let read = |body| read_on(MONDAY, "Review on Thursday at 9", body).span.map(shown);
    assert_eq!(read("Please bring the figures.").as_deref(), Some("09-16 09:00"));
    assert_eq!(read("Can we make that Friday at 10?").as_deref(), Some("09-17 10:00"));
    assert_eq!(read("I cannot make it. How about next week?"), None);
}

#[test]
fn an_unclear_request_keeps_the_days_and_hours_that_it_names() {
    let windows = |body| read_on(MONDAY, "", body).windows.into_iter().map(shown).collect::<Vec<_>>();
    assert_eq!(windows("Meet Thursday at 9 or 11?"), ["09-16 09:00", "09-16 11:00"]);
    assert_eq!(windows("Meet Thursday after 3 or Friday morning?"), ["09-16 15:00 +540", "09-17 00:00 +720"]);
    assert_eq!(windows("Meet Thursday between 2 and 4?"), ["09-16 14:00 +120"]);
    assert_eq!(windows("下周找个时间聊聊").len(), 7);
    assert_eq!(windows("Can we meet soon?"), [""; 0]);
}

#[test]
fn only_the_start_of_a_huge_text_is_read() {
    for filler in ["9 ", "Thursday at 9 or ", "下周三", "9am Aaa ", "1.", "(", "A"] {
        let text = filler.repeat(500_000) + ". Can we meet on Friday at 10?";
        assert_eq!(read_on(MONDAY, &text, &text).span, None, "{filler}");
    }
}

proptest! {
    #[test]
    fn any_jumble_gives_a_coming_time_or_none(
        words in prop::collection::vec(prop::sample::select(vec![
            "at", "9", "0", "31", "9999", "23:59", "12", "am", "pm", "-", "/", ".", ":", ",", " ", " ", " ", "to", "or", "in",
            "Thursday", "next", "week", "May", "Feb", "th", "days", "hours", "UTC", "+", "time", "CST", "not", "half past",
            "下", "周", "三", "十", "点", "半", "月", "日", "年", "天后", "小时", "到", "晚", "é", "😀",
        ]), 0..24),
    ) {
        let wish = read_on(MONDAY, "", &words.concat());
        prop_assert!(wish.span.is_none_or(|span| span.start < span.end && span.start > at("09-12 00:00")));
    }
}
