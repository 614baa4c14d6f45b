//! CalDAV against a real Radicale, and against a stand-in for what Radicale never does.

use chrono::{DateTime, TimeDelta, Utc, Weekday};
use serde_json::Value;

use crate::support::calendar::{Event, calendar, local, next, weeks_after_next};
use crate::support::mail::{Mail, Morning};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::radicale::{PASSWORD, Radicale};
use crate::support::receiver::Receiver;
use crate::support::{files_in, read_text};

fn verdicts(calendars: &[Entry], starts: &[DateTime<Utc>]) -> Vec<Value> {
    let mut postroom = Postroom::unconfigured();
    for entry in calendars {
        postroom.add("calendar", entry.clone());
    }
    for (n, start) in starts.iter().enumerate() {
        postroom.write(&format!("mail/{n}.eml"), Mail::invitation(&Event::at("Review", *start)).bytes());
    }
    postroom.json(&["classify", "mail", "--config", "postroom.toml"]).exits(0).lines()
}

fn answers(calendars: &[Entry], starts: &[DateTime<Utc>]) -> Vec<String> {
    verdicts(calendars, starts).iter().map(|line| line["meeting"]["answer"].as_str().unwrap().to_owned()).collect()
}

/// Work is busy on Tuesday at 10, and Home on Wednesday at 10.
fn two_calendars() -> Radicale {
    let radicale = Radicale::start();
    radicale.create("a1", "Work", "VEVENT");
    radicale.create("b2", "Home", "VEVENT");
    radicale.create("c3", "Tasks", "VTODO");
    radicale.put("a1", &[Event::at(Morning::APPOINTMENT, next(Weekday::Tue, 10))]);
    radicale.put("b2", &[Event::at("Plumber", next(Weekday::Wed, 10))]);
    radicale
}

#[test]
fn drafts_answer_from_the_server_which_is_left_unchanged_and_unnamed() {
    let (radicale, maildir, morning) = (two_calendars(), Maildir::create(), Morning::new());
    let stored = || {
        let files = files_in(&radicale.home.path().join("data")).into_iter();
        files.filter(|file| !file.to_str().unwrap().contains(".cache")).map(|file| read_text(&file)).collect::<Vec<_>>()
    };
    let before = stored();
    maildir.deliver([&morning.clashing, &morning.free]);
    let mut postroom = Postroom::watching(maildir.source());
    let bundle = postroom.add("calendar", radicale.entry()).once();

    let mut answers: Vec<_> = maildir.list(".Drafts").iter().map(|d| (d.answer().unwrap(), d.subject())).collect();
    answers.sort();
    let answered = |answer: &str, mail: &Mail| (answer.to_owned(), format!("Re: {}", mail.subject()));
    assert_eq!(answers, [answered("ACCEPTED", &morning.free), answered("DECLINED", &morning.clashing)]);
    assert_eq!(stored(), before);
    postroom.verify(&bundle);
    assert!(bundle.text().contains("REPORT {url}"));
    for private in [PASSWORD, "127.0.0.1", "/sam/", Morning::APPOINTMENT] {
        assert!(!bundle.text().contains(private), "the bundle holds {private}");
    }
}

#[test]
fn all_calendars_count_unless_some_are_named_or_one_is_the_url() {
    let radicale = two_calendars();
    let days = [Weekday::Tue, Weekday::Wed, Weekday::Thu].map(|day| next(day, 10));
    let at = |path| radicale.entry().with("url", radicale.url(path));
    assert_eq!(answers(&[radicale.entry()], &days), ["decline", "decline", "accept"]);
    assert_eq!(answers(&[at("/sam")], &days), ["decline", "decline", "accept"]);
    assert_eq!(answers(&[radicale.entry().with("calendars", ["home"])], &days), ["accept", "decline", "accept"]);
    assert_eq!(answers(&[at("/sam/a1/")], &days), ["decline", "accept", "accept"]);

    let feed = Receiver::start();
    feed.answer(200, &calendar(&[Event::at("Choir", days[2])]));
    let both = [at("/sam/a1/"), Entry::new("ics").with("url", feed.url("/"))];
    assert_eq!(answers(&both, &days), ["decline", "accept", "decline"]);
    assert_eq!(answers(&[at("/sam/a1/"), at("/sam/gone/")], &days), ["unknown"; 3]);
}

#[test]
fn a_series_on_the_server_is_followed_with_its_removed_and_moved_dates() {
    let radicale = Radicale::start();
    radicale.create("work", "Work", "VEVENT");
    let friday = |weeks, hour| weeks_after_next(weeks, Weekday::Fri, hour);
    let zoned = |name, time| format!("{name};TZID=Europe/Berlin:{}", local(time));
    let lunch = Event::new("Lunch").line("DURATION:PT1H");
    let series = lunch
        .clone()
        .line(zoned("DTSTART", friday(0, 12)))
        .line("RRULE:FREQ=WEEKLY")
        .line(zoned("EXDATE", friday(3, 12)));
    let moved = lunch.line(zoned("RECURRENCE-ID", friday(4, 12))).line(zoned("DTSTART", friday(4, 15)));
    radicale.put("work", &[series, moved]);
    let leave = next(Weekday::Mon, 12);
    radicale.put("work", &[Event::new("Leave").line(format!("DTSTART;VALUE=DATE:{}", leave.format("%Y%m%d")))]);

    let asked = [friday(2, 12), friday(3, 12), friday(4, 12), friday(4, 15), friday(30, 12), leave];
    assert_eq!(answers(&[radicale.entry()], &asked), ["decline", "accept", "accept", "decline", "decline", "decline"]);
}

#[test]
fn the_daemon_sees_new_events_and_carries_on_when_a_calendar_is_deleted() {
    let (radicale, maildir) = (two_calendars(), Maildir::create());
    let mut postroom = Postroom::watching(maildir.source());
    let _daemon = postroom.add("calendar", radicale.entry()).start();
    let answer = |summary, start| {
        let mail = Mail::invitation(&Event::at(summary, start));
        maildir.deliver([&mail]);
        postroom.wait_for(mail.subject(), &["draft done"]);
        maildir.list(".Drafts").iter().find(|draft| draft.subject().ends_with(summary)).unwrap().answer()
    };
    assert_eq!(answer("First", next(Weekday::Wed, 10)).as_deref(), Some("DECLINED"));
    radicale.put("a1", &[Event::at("Audit", next(Weekday::Thu, 10))]);
    assert_eq!(answer("Second", next(Weekday::Thu, 10)).as_deref(), Some("DECLINED"));
    radicale.delete("b2");
    assert_eq!(answer("Third", next(Weekday::Wed, 10)).as_deref(), Some("ACCEPTED"));
}

#[test]
fn the_preflight_names_the_calendars_or_what_to_mend() {
    let (radicale, maildir) = (two_calendars(), Maildir::create());
    let mut postroom = Postroom::watching(maildir.source());
    let mut preflight = |entry| postroom.replace("calendar", entry).run(&["--preflight-only"]);
    preflight(radicale.entry()).exits(0).says("2 calendars: Home, Work").says("2 busy times");
    preflight(radicale.entry().with("calendars", "Wrok")).exits(1).says("`Wrok`").says("Home, Work");
    let refused = preflight(radicale.entry().with("password", "not-the-Password-1")).exits(3).says("app password");
    assert!(!refused.text().contains("not-the-Password-1"));
    preflight(radicale.entry().with("password", serde_json::json!({ "env": "UNSET" }))).exits(3).says("UNSET");
    preflight(Entry::new("caldav").with("url", radicale.url("")).with("password", PASSWORD)).exits(2).says("username");
}

pub fn found(href: &str, properties: &str) -> String {
    format!(
        "<response><href>{href}</href><propstat><prop>{properties}</prop><status>HTTP/1.1 200 OK</status></propstat></response>"
    )
}

pub fn multistatus(responses: &str) -> (u16, String) {
    (207, format!(r#"<multistatus xmlns="DAV:" xmlns:x="urn:ietf:params:xml:ns:caldav">{responses}</multistatus>"#))
}

/// A server with no well-known path, whose calendars are at `home`. One is marked as taking no time.
fn stand_in(home: &str, report: (u16, String)) -> (Receiver, Entry) {
    let (server, home) = (Receiver::start(), home.to_owned());
    server.answer_with(move |request| {
        let calendar = "<resourcetype><collection/><x:calendar/></resourcetype>";
        let transparent =
            format!("{calendar}<x:schedule-calendar-transp><x:transparent/></x:schedule-calendar-transp>");
        match (request.method.as_str(), request.uri.path(), request.header("Depth")) {
            ("PROPFIND", "/", "0") => {
                multistatus(&found("/", "<current-user-principal><href>p/</href></current-user-principal>"))
            }
            ("PROPFIND", "/p/", "0") => {
                multistatus(&found("/p/", &format!("<x:calendar-home-set><href>{home}</href></x:calendar-home-set>")))
            }
            ("PROPFIND", "/h/", "1") => multistatus(&(found("work/", calendar) + &found("birthdays/", &transparent))),
            ("REPORT", "/h/work/", "1") => report.clone(),
            _ => (404, String::new()),
        }
    });
    let entry = Entry::new("caldav").with("url", server.url("")).with("username", "sam").with("password", PASSWORD);
    (server, entry)
}

#[test]
fn an_answer_that_may_hide_an_event_is_never_taken_for_free() {
    let start = next(Weekday::Tue, 10);
    let data =
        |event| found("e.ics", &format!("<x:calendar-data><![CDATA[{}]]></x:calendar-data>", calendar(&[event])));
    let verdict = |report| verdicts(&[stand_in("/h/", report).1], &[start]).remove(0);
    let itself = found("/h/work/", "<getetag>1</getetag>");
    assert_eq!(verdict(multistatus(&(itself + &data(Event::at("Busy", start)))))["meeting"]["answer"], "decline");
    assert_eq!(
        verdict(multistatus(&data(Event::at("Later", start + TimeDelta::hours(1)))))["meeting"]["answer"],
        "accept"
    );

    let cut_short = "<response><href>/h/work/</href><status>HTTP/1.1 507 Insufficient Storage</status></response>";
    for (report, reason) in [
        (multistatus(cut_short), "left out some events of `work`"),
        (multistatus(&found("e.ics", "<getetag>1</getetag>")), "left out some events"),
        (
            multistatus(&data(Event::new("Bad").line(format!("DTSTART;TZID=Nowhere:{}", local(start))))),
            "`e.ics` in `work`",
        ),
        ((200, "<html>Sign in</html>".into()), "login page"),
        ((207, "<multistatus xmlns=\"DAV:\"><response>".into()), "not CalDAV"),
        ((503, String::new()), "503"),
    ] {
        let verdict = verdict(report);
        assert_eq!(verdict["meeting"]["answer"], "unknown");
        assert!(verdict["reasons"].to_string().contains(reason), "{verdict}");
    }
}

#[test]
fn the_password_does_not_follow_a_pointer_to_another_server() {
    let other = Receiver::start();
    let (_server, entry) = stand_in(&other.url("/h/"), multistatus(""));
    let verdict = verdicts(&[entry], &[next(Weekday::Tue, 10)]).remove(0);
    assert!(verdict["reasons"].to_string().contains("not sent the password"), "{verdict}");
    assert_eq!(other.requests().len(), 0);
}
