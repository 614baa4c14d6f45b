//! The limits of docs/limits.md on what a service or a calendar answers.

use chrono::{TimeDelta, Weekday};
use serde_json::{Value, json};

use crate::caldav::{found, multistatus};
use crate::limits::{KIB, MIB, capped, holds_up_to};
use crate::support::OWNER;
use crate::support::calendar::{Event, calendar, next};
use crate::support::dovecot::{Dovecot, Folders, Options};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::proxy::{Fault, Proxy};
use crate::support::receiver::Receiver;
use crate::support::slack::{SUPPORT, Slack};

const CALENDAR: &str = "<resourcetype><x:calendar/></resourcetype>";

fn github(server: &Receiver) -> Entry {
    let source = Entry::new("github").with("token", "heron-Token").with("repos", ["acme/shop"]);
    source.with("api_url", server.url("")).with("start", "all")
}

/// It redirects so many times, and then always gives this answer.
fn redirecting(times: usize, answer: (u16, String)) -> Receiver {
    let (server, mut redirects) = (Receiver::start(), std::iter::repeat_n((307, String::new()), times));
    server.add_header("location", "/moved");
    server.answer_with(move |_| redirects.next().unwrap_or_else(|| answer.clone()));
    server
}

/// The verdict on an invitation for a Monday at 11.
fn verdict(postroom: &Postroom) -> Value {
    postroom.write("mail.eml", Mail::invitation(&Event::at("Review", next(Weekday::Mon, 11))).bytes());
    postroom.json(&["classify", "mail.eml", "--config", "postroom.toml"]).exits(0).object()
}

fn is_free(postroom: &Postroom) -> bool {
    verdict(postroom)["meeting"]["answer"] == "accept"
}

fn with_calendar(kind: &str, server: &Receiver) -> Postroom {
    let mut postroom = capped();
    postroom.add("calendar", Entry::new(kind).with("url", server.url("/start/")));
    postroom
}

#[test]
fn a_services_answer() {
    let server = Receiver::start();
    server.answer(200, &format!("[{}]", " ".repeat(32 * MIB - 1)));
    for source in [
        github(&server),
        Entry::new("slack")
            .with("bot_token", "xoxb-heron")
            .with("channels", ["C0123456789"])
            .with("api_url", server.url("")),
        Entry::new("telegram").with("token", "1:heron-Token").with("api_url", server.url("")),
        Entry::new("unipile").with("token", "heron-Token").with("dsn", server.url("")),
    ] {
        capped().add("source", source.with("start", "all")).run(&["run", "--once"]).exits(1).says("large");
    }
}

#[test]
fn a_list_at_github_without_end() {
    let server = Receiver::start();
    server.add_header("link", &format!("<{}>; rel=\"next\"", server.url("/repos/acme/shop/pulls?page=2")));
    server.answer(200, "[]");
    capped().add("source", github(&server)).run(&["run", "--once"]).exits(1).says("over 2000 pages");
    assert_eq!(server.requests().len(), 2000);
}

#[test]
fn redirects() {
    holds_up_to(3, |times| {
        let server = redirecting(times, (200, "[]".into()));
        capped().add("source", github(&server)).run(&["run", "--once"]).code == Some(0)
    });
    for (kind, answer) in [("ics", (200, calendar(&[]))), ("caldav", multistatus(&found("/work/", CALENDAR)))] {
        holds_up_to(5, |times| {
            let server = redirecting(times, answer.clone());
            is_free(&with_calendar(kind, &server))
        });
    }
}

#[test]
fn a_sign_in_services_answer() {
    holds_up_to(256 * KIB, |size| {
        let server = Receiver::start();
        server.answer(200, &format!("{{{}}}", " ".repeat(size - 2)));
        let oauth = json!({ "provider": "microsoft", "client_id": "heron", "base_url": server.url("") });
        let source = Entry::new("imap").with("host", "127.0.0.1").with("port", 1).with("username", OWNER);
        capped()
            .add("source", source.with("oauth", oauth))
            .run(&["login", "--device"])
            .text()
            .contains("no device code")
    });
}

#[test]
fn a_wait_that_a_service_asks_for() {
    let (server, maildir, mut postroom) = (Receiver::start(), Maildir::create(), capped());
    server.add_header("retry-after", "86400");
    server.answer(429, "");
    maildir.deliver([&Mail::complaint("Broken")]);
    postroom.add("source", maildir.source()).add("notify", server.channel());
    postroom.set("cases", json!({ "raise_after": "8h" })).run(&["run", "--once"]);
    server.answer(200, "");
    let attempts = ["+55m", "+61m"].map(|later| {
        postroom.shift_clock(later).run(&["run", "--once"]);
        server.notifications("complaint").len()
    });
    assert_eq!(attempts, [1, 2]);
}

#[test]
fn a_caldav_servers_homes_calendars_and_nesting() {
    // Only the last home has calendars.
    let is_read = |homes: usize, calendars: usize, levels: usize| {
        let server = Receiver::start();
        let hrefs: String = (1..=homes).map(|n| format!("<href>/{n}/</href>")).collect();
        let start = found("/start/", &format!("<x:calendar-home-set>{hrefs}</x:calendar-home-set>"));
        let listed: String = (0..calendars).map(|n| found(&format!("/work{n}/"), CALENDAR)).collect();
        let (last, nested) =
            (format!("/{homes}/"), format!("{}{}", "<a>".repeat(levels - 1), "</a>".repeat(levels - 1)));
        server.answer_with(move |request| match (request.method.as_str(), request.uri.path()) {
            ("REPORT", _) => multistatus(&nested),
            (_, path) if path.starts_with("/start") => multistatus(&start),
            (_, path) if path == last => multistatus(&listed),
            _ => multistatus(""),
        });
        is_free(&with_calendar("caldav", &server))
    };
    holds_up_to(8, |homes| is_read(homes, 1, 1));
    holds_up_to(50, |calendars| is_read(1, calendars, 1));
    holds_up_to(64, |levels| is_read(1, 1, levels));
}

#[test]
fn a_calendar_servers_answer() {
    let server = Receiver::start();
    server.answer(200, &" ".repeat(32 * MIB + 1));
    for kind in ["ics", "caldav"] {
        let verdict = verdict(&with_calendar(kind, &server));
        assert!(verdict["meeting"]["answer"] == "unknown" && verdict.to_string().contains("32 MiB"), "{verdict}");
    }
}

#[test]
fn a_recurrence_rules_size_and_density() {
    let is_read = |rule: String| {
        let sundays = Event::at("Walk", next(Weekday::Sun, 3) - TimeDelta::weeks(4)).line(format!("RRULE:{rule}"));
        is_free(capped().calendar(&calendar(&[sundays])))
    };
    holds_up_to(512, |size| is_read(format!("{:;<size$}", "FREQ=WEEKLY")));
    holds_up_to(48, |minutes| {
        let minutes: Vec<_> = (0..minutes).map(|minute| minute.to_string()).collect();
        is_read(format!("FREQ=WEEKLY;BYHOUR=3,4;BYMINUTE={}", minutes.join(",")))
    });
}

#[test]
fn busy_times_around_one_meeting() {
    // Each of them covers the meeting.
    let first = next(Weekday::Mon, 11) - TimeDelta::days(2);
    let at = |seconds: i64| (first + TimeDelta::seconds(seconds)).format("%Y%m%dT%H%M%SZ").to_string();
    let leave = Event::new("Leave").line(format!("DTSTART:{}", at(0))).line(format!("DTEND:{}", at(3 * 86_400)));
    let leave = (1..=100_000).fold(leave, |leave, seconds| leave.line(format!("RDATE:{}", at(seconds))));
    let verdict = verdict(capped().calendar(&calendar(&[leave])));
    assert!(verdict["meeting"]["answer"] == "unknown" && verdict.to_string().contains("more often"), "{verdict}");
}

#[test]
fn an_invitations_recurrences() {
    // The search for a day that never comes counts as 100,000 steps.
    let answer = |rules: usize| {
        let never = vec!["RRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30"; rules].join("\r\n");
        let (event, mut postroom) = (Event::at("Review", next(Weekday::Mon, 11)).line(never), capped());
        postroom.calendar(&calendar(&[])).write("mail.eml", Mail::invitation(&event).bytes());
        let verdict = postroom.json(&["classify", "mail.eml", "--config", "postroom.toml"]).exits(0).object();
        verdict["meeting"]["answer"].clone()
    };
    assert_eq!([answer(1), answer(2)], ["accept", "unknown"]);
}

#[test]
fn nodes_in_a_caldav_answer() {
    holds_up_to(1_000_000, |nodes| {
        let server = Receiver::start();
        // The document and its root are nodes too.
        let report = format!("<multistatus xmlns='DAV:'>{}</multistatus>", "<a/>".repeat(nodes - 2));
        server.answer_with(move |request| match request.method.as_str() {
            "REPORT" => (207, report.clone()),
            _ => multistatus(&found("/work/", CALENDAR)),
        });
        is_free(&with_calendar("caldav", &server))
    });
}

#[test]
fn events_of_a_unipile_calendar() {
    holds_up_to(50_000, |events| {
        let (server, mut postroom) = (Receiver::start(), capped());
        let events: Vec<_> = (0..events).map(|n| format!(r#"{{"id":{n},"is_cancelled":true}}"#)).collect();
        server.answer_with(move |request| {
            let is_first_page = !request.uri.query().unwrap_or_default().contains("offset=");
            let page = match request.uri.path() {
                "/api/v1/accounts" => r#"{"items":[{"id":"a","type":"OUTLOOK"}]}"#.to_owned(),
                _ if !is_first_page => r#"{"data":[]}"#.to_owned(),
                "/api/v1/calendars" => r#"{"data":[{"id":"own"}]}"#.to_owned(),
                _ => format!(r#"{{"data":[{}]}}"#, events.join(",")),
            };
            (200, page)
        });
        is_free(
            postroom.add("calendar", Entry::new("unipile").with("token", "heron-Token").with("dsn", server.url(""))),
        )
    });
}

#[test]
fn a_reply_in_a_chat() {
    let (slack, mut postroom) = (Slack::start(), capped());
    slack.say(SUPPORT, "Where is the manual?");
    postroom.add("source", slack.polling_source()).once();
    let longest = "a".repeat(16 * KIB);
    postroom.run(&["reply", "1", &longest]).exits(0);
    postroom.run(&["reply", "1", &format!("{longest}z")]).exits(2).says("16384 bytes");
    let [reply] = &slack.posted()[..] else { panic!("{} were posted", slack.posted().len()) };
    assert_eq!(reply.text(), longest);
}

#[test]
fn folders_of_an_imap_account() {
    let dovecot = Dovecot::with(Options { folders: Folders::Bare, ..Options::default() });
    holds_up_to(100_000, |folders| {
        let (proxy, mut postroom) = (Proxy::start(&dovecot), capped());
        proxy.inject(Fault::ListMore(folders - 1));
        postroom.add("source", proxy.source()).json(&["--preflight-only"]).stdout.contains("drafted in Last")
    });
}
