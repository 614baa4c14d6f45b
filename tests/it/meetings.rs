//! Invitations are answered from the calendar, as drafts.

use chrono::{Datelike, TimeDelta, Utc, Weekday};

use crate::support::OWNER;
use crate::support::calendar::{Event, ORGANIZER, calendar, local, next, weeks_after_next};
use crate::support::dovecot::Dovecot;
use crate::support::imap::INBOX;
use crate::support::mail::{Mail, Morning, Stored};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;

/// The only draft that a mail gets.
fn draft_for(mail: &Mail, configure: impl FnOnce(&mut Postroom) -> &mut Postroom) -> Stored {
    let maildir = Maildir::create();
    maildir.deliver([mail]);
    configure(&mut Postroom::watching(maildir.source())).once();
    let mut drafts = maildir.list(".Drafts");
    assert_eq!(drafts.len(), 1);
    drafts.remove(0)
}

fn answer(invited_to: &Event, busy: &[Event]) -> String {
    draft_for(&Mail::invitation(invited_to), |postroom| postroom.calendar(&calendar(busy))).answer().unwrap()
}

#[test]
fn a_reply_is_threaded_and_is_valid_itip() {
    let event = Event::at("Review", next(Weekday::Mon, 11));
    let invitation = Mail::invitation(&event).with("References", "<earlier@example.org>");

    let draft = draft_for(&invitation, |postroom| postroom.calendar(&calendar(&[])));

    assert_eq!(draft.subject(), "Re: Invitation: Review");
    assert!(draft.header("From").contains(OWNER) && draft.header("To").contains(ORGANIZER));
    let references = draft.header("References");
    let references: Vec<_> = references.split_whitespace().collect();
    assert_eq!(references, ["<earlier@example.org>", invitation.header("Message-ID")]);
    assert_ne!(draft.header("X-Postroom-Action"), "");
    let reply = draft.itip_reply();
    for line in ["METHOD:REPLY", "VERSION:2.0", "SEQUENCE:2", &format!("UID:{}", event.uid)] {
        assert!(reply.contains(&line.to_owned()), "{line} is not in {reply:#?}");
    }
    for (name, ending) in [("ATTENDEE", OWNER), ("ORGANIZER", ORGANIZER), ("DTSTAMP", "Z"), ("PRODID", "")] {
        let lines: Vec<_> = reply.iter().filter(|line| line.starts_with(name)).collect();
        assert!(matches!(lines[..], [line] if line.ends_with(ending)), "{name} in {reply:#?}");
    }
}

#[test]
fn a_decline_offers_free_working_hours_and_never_names_the_clash() {
    let morning = Morning::new();
    let owner = serde_json::json!({
        "name": "Sam Okafor", "addresses": [OWNER], "timezone": "Europe/Berlin", "working_hours": "13:00-16:00",
    });

    let draft = draft_for(&morning.clashing, |postroom| postroom.calendar(&morning.calendar).set("owner", owner));

    let text = draft.text();
    assert!(!format!("{text}{:?}", draft.itip_reply()).contains(Morning::APPOINTMENT));
    let clock = regex::Regex::new(r"\b(\d\d?):[0-5]\d\b").unwrap();
    let mut hours: Vec<u32> = clock.captures_iter(&text).map(|time| time[1].parse().unwrap()).collect();
    // The invitation's own time may be quoted.
    hours.retain(|hour| ![10, 11].contains(hour));
    assert!(!hours.is_empty() && hours.iter().all(|hour| (13..=16).contains(hour)), "{text}");
}

#[test]
fn a_weekly_event_clashes_on_its_third_friday() {
    let first = next(Weekday::Fri, 12);
    let weekly = [Event::new("Lunch")
        .line(format!("DTSTART;TZID=Europe/Berlin:{}", local(first)))
        .line("DURATION:PT1H")
        .line("RRULE:FREQ=WEEKLY;BYDAY=FR")];
    assert_eq!(answer(&Event::at("Review", weeks_after_next(2, Weekday::Fri, 12)), &weekly), "DECLINED");
    assert_eq!(answer(&Event::at("Review", weeks_after_next(2, Weekday::Fri, 13)), &weekly), "ACCEPTED");
}

#[test]
fn an_all_day_event_marked_free_does_not_clash() {
    let start = next(Weekday::Thu, 10);
    let zone = "TZID=\"(UTC+01:00) Amsterdam, Berlin, Bern, Rome, Stockholm, Vienna\"";
    let midnight = |days| (start + TimeDelta::days(days)).format("%Y%m%dT000000");
    let all_day = Event::new("Home office")
        .line(format!("DTSTART;{zone}:{}", midnight(0)))
        .line(format!("DTEND;{zone}:{}", midnight(1)));
    let invitation = Event::at("Review", start);
    assert_eq!(answer(&invitation, &[all_day.clone().line("TRANSP:TRANSPARENT")]), "ACCEPTED");
    assert_eq!(answer(&invitation, &[all_day]), "DECLINED");
}

#[test]
fn an_invitation_does_not_clash_with_its_own_copy_in_the_calendar() {
    let event = Event::at("Review", next(Weekday::Mon, 11));
    assert_eq!(answer(&event, std::slice::from_ref(&event)), "ACCEPTED");
}

#[test]
fn a_windows_zone_name_includes_summer_time() {
    let year = Utc::now().year() + 1;
    let event = Event::new("Review")
        .line(format!("DTSTART;TZID=W. Europe Standard Time:{year}0916T130000"))
        .line(format!("DTEND;TZID=W. Europe Standard Time:{year}0916T140000"));
    let postroom = Postroom::unconfigured();
    postroom.write("invitation.eml", Mail::invitation(&event).bytes());
    let meeting = &postroom.json(&["classify", "invitation.eml"]).exits(0).object()["meeting"];
    assert_eq!(meeting["start"], format!("{year}-09-16T11:00:00Z"));
    assert_eq!(meeting["end"], format!("{year}-09-16T12:00:00Z"));
    assert_eq!(meeting["answer"], "unknown");
}

#[test]
fn a_calendar_is_read_from_a_url() {
    let (morning, feed) = (Morning::new(), Receiver::start());
    feed.answer(200, &morning.calendar);
    let entry = Entry::new("ics").with("url", feed.url("/sam.ics"));
    let draft = draft_for(&morning.clashing, |postroom| postroom.add("calendar", entry));
    assert_eq!(draft.answer().as_deref(), Some("DECLINED"));
    assert_eq!(feed.requests()[0].uri, "/sam.ics");
}

#[test]
fn a_calendar_that_cannot_be_read_is_never_taken_for_free() {
    let (invitation, broken, login_page) = (Morning::new().free, Receiver::start(), Receiver::start());
    broken.answer(500, &calendar(&[]));
    login_page.answer(200, "<html><body>Sign in</body></html>");
    let ics = || Entry::new("ics");
    for entry in [ics().with("url", broken.url("/")), ics().with("url", login_page.url("/")), ics().with("path", "no")]
    {
        let maildir = Maildir::create();
        maildir.deliver([&invitation]);
        let mut postroom = Postroom::watching(maildir.source());
        postroom.calendar(&calendar(&[])).add("calendar", entry).run(&["run", "--once"]);
        // The reply waits five minutes for a calendar that may come back.
        postroom.shift_clock("+6m").run(&["run", "--once"]);
        assert_eq!(maildir.list(".Drafts").iter().map(Stored::answer).collect::<Vec<_>>(), [None]);
    }
}

#[test]
fn with_no_calendar_the_draft_promises_nothing() {
    assert_eq!(draft_for(&Morning::new().free, |postroom| postroom).answer(), None);
}

#[test]
fn a_meeting_that_has_passed_gets_no_draft() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::invitation(&Event::at("Review", Utc::now() - TimeDelta::days(2)))]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.calendar(&calendar(&[])).once();
    assert_eq!(postroom.log()[0].label.as_deref(), Some("meeting"));
    assert_eq!(maildir.list(".Drafts"), []);
}

#[test]
fn undo_withdraws_a_draft_unless_the_owner_has_edited_it() {
    let (dovecot, morning) = (Dovecot::start(), Morning::new());
    let mailbox = dovecot.mailbox();
    mailbox.deliver([&morning.clashing, &morning.free]);
    let mut postroom = Postroom::watching(dovecot.source());
    postroom.calendar(&morning.calendar).once();

    // A mail client saves an edit as a new message with the same headers.
    let subject = format!("Re: {}", morning.free.subject());
    let draft = mailbox.list(mailbox.drafts).into_iter().find(|draft| draft.subject() == subject).unwrap();
    let headers = String::from_utf8_lossy(&draft.bytes).split("\r\n\r\n").next().unwrap().to_owned();
    let edited = format!("{headers}\r\n\r\nGladly, and I will bring cake.\r\n").into_bytes();
    mailbox.delete(mailbox.drafts, &subject);
    mailbox.append(mailbox.drafts, "\\Draft", Utc::now(), [edited.clone()]);

    postroom.run(&["undo", &postroom.logged(morning.clashing.subject()).id]).exits(0);
    postroom.run(&["undo", &postroom.logged(morning.free.subject()).id]).says("edited");

    assert_eq!(postroom.logged(morning.clashing.subject()).actions(), ["draft undone", "withdraw done"]);
    assert_eq!(postroom.logged(morning.free.subject()).actions(), ["draft done", "withdraw skipped"]);
    assert_eq!(mailbox.list(mailbox.drafts), [Stored { flags: vec!["\\Draft".into()], bytes: edited }]);
    assert_eq!(mailbox.list(INBOX).len(), 2);
}
