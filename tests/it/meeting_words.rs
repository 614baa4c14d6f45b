//! Requests to meet in plain words, by mail and in chat, and the words of the replies.

use chrono::{DateTime, Datelike, TimeDelta, Utc, Weekday};
use chrono_tz::Europe::Berlin;
use serde_json::json;

use crate::meeting_changes::{Desk, invite};
use crate::support::calendar::{Event, ORGANIZER, calendar, next};
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::telegram::{APPROVER, CUSTOMER, GROUP, STAFF, Telegram};
use crate::support::wait_until;

fn thursday(hour: u32) -> DateTime<Utc> {
    next(Weekday::Thu, hour)
}

/// Dated the Monday before `thursday`.
fn ask(subject: &str, text: &str) -> Mail {
    let monday = thursday(10) - TimeDelta::days(3);
    Mail::new(ORGANIZER, subject, text).with("Date", &monday.with_timezone(&Berlin).to_rfc2822())
}

fn spelled(time: DateTime<Utc>) -> String {
    time.with_timezone(&Berlin).format("%A %-d %B %Y, %H:%M").to_string()
}

fn text(desk: &Desk, subject: &str) -> String {
    let drafts = desk.maildir.list(".Drafts");
    drafts
        .iter()
        .find(|draft| draft.subject() == format!("Re: {subject}"))
        .unwrap()
        .text()
        .trim_end()
        .replace("\r\n", "\n")
}

fn offers(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| line.strip_prefix("- ")).collect()
}

#[test]
fn a_colleague_who_asks_to_meet_on_thursday_at_9_is_answered_from_the_calendar() {
    let mail = ask("Budget", "Hi Sam,\n\nCan we meet on Thursday at 9 to go over the budget?\n\nIngrid");
    let free = Desk::open();
    assert_eq!(free.receive(std::slice::from_ref(&mail)), ["Budget: text"]);
    let when = format!("{}-09:30 (Europe/Berlin)", spelled(thursday(9)));
    assert_eq!(text(&free, "Budget"), format!("Hello,\n\nYes, {when} works for me.\n\nBest regards,\nSam Okafor"));
    let draft = &free.maildir.list(".Drafts")[0];
    assert!(draft.header("To").contains(ORGANIZER) && draft.header("In-Reply-To") == mail.header("Message-ID"));

    let mut busy = Desk::open();
    busy.postroom.calendar(&calendar(&[Event::at("Periodontist", thursday(9))]));
    busy.receive(&[mail]);
    let text = text(&busy, "Budget");
    assert!(text.contains(&format!("cannot make it on {when}")) && offers(&text).len() == 3, "{text}");
}

#[test]
fn classify_shows_the_time_of_the_new_text_or_unknown() {
    let mut postroom = Postroom::unconfigured();
    postroom.calendar(&calendar(&[]));
    let quoted = "Can we meet on Thursday at 2pm?\n\nOn Friday, Sam wrote:\n> Can we meet on Tuesday at 9?";
    let mails = [
        ("Mon, 13 Sep 2027 10:00:00 +0200", quoted),
        ("Mon, 13 Sep 2027 10:00:00 +0800", "我们下周三下午三点开个会，你有空吗？"),
        ("Mon, 13 Sep 2027 10:00:00 +0200", "Can we meet on Thursday at 9am Pacific time for an hour?"),
        ("Mon, 13 Sep 2027 10:00:00 +0200", "Can we meet on Thursday at 9am XYZT?"),
        ("no date", "Can we meet tomorrow at 9am?"),
    ];
    for (n, (date, text)) in mails.iter().enumerate() {
        postroom.write(&format!("mail/{n}.eml"), Mail::new(ORGANIZER, "Re: Plans", text).with("Date", date).bytes());
    }
    let lines = postroom.json(&["classify", "mail", "--config", "postroom.toml"]).exits(0).lines();
    let free = |start, end| json!({ "start": format!("2027-09-{start}:00Z"), "end": format!("2027-09-{end}:00Z"), "answer": "accept" });
    let unknown = json!({ "start": null, "end": null, "answer": "unknown" });
    let expected = [
        free("16T12:00", "16T12:30"),
        free("22T07:00", "22T07:30"),
        free("16T16:00", "16T17:00"),
        unknown.clone(),
        unknown,
    ];
    assert_eq!(lines.iter().map(|line| line["meeting"].clone()).collect::<Vec<_>>(), expected);
}

#[test]
fn an_unclear_time_gets_free_slots_on_the_days_that_it_names() {
    let mut desk = Desk::open();
    desk.postroom.calendar(&calendar(&[Event::at("Busy", thursday(12)), Event::at("Busy", thursday(13))]));
    desk.receive(&[
        ask("Afternoon", "Can we meet on Thursday afternoon? Are you free?"),
        ask("Choice", "Can we meet on Thursday at 1pm or 4pm?"),
        ask("Open", "Can we meet to discuss the budget? When are you free?"),
    ]);
    let starts = |subject| {
        let text = text(&desk, subject);
        offers(&text).iter().map(|offer| offer.split('-').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(starts("Afternoon"), [thursday(14), thursday(15) + TimeDelta::minutes(30)].map(spelled));
    assert_eq!(starts("Choice"), [spelled(thursday(16))]);
    assert_eq!(starts("Open").len(), 3);
}

#[test]
fn a_mailing_a_program_or_an_old_request_gets_no_draft_however_it_asks() {
    let (desk, words) = (Desk::open(), "Can we meet on Thursday at 9? Are you free?");
    let mails = [
        ask("Newsletter", "Join our webinar on Thursday at 9! Can we meet you there?").bulk(),
        ask("List", words)
            .with("To", "all@example.org")
            .with("List-Id", "<all.example.org>")
            .with("List-Post", "<mailto:all@example.org>"),
        ask("Robot", words).with("Auto-Submitted", "auto-replied"),
        ask("Notice", words).with("From", "no-reply@example.org"),
        ask("Old", words).with("Date", &(Utc::now() - TimeDelta::days(30)).to_rfc2822()),
        ask("Vague", "Can we meet? When are you free?").with("Date", &(Utc::now() - TimeDelta::days(30)).to_rfc2822()),
    ];
    assert_eq!(desk.receive(&mails), [""; 0]);
    assert_eq!(desk.postroom.logged("List").label.as_deref(), Some("meeting"));
}

#[test]
fn a_thread_keeps_one_draft_and_does_not_clash_with_itself() {
    let (desk, first) = (Desk::open(), ask("First", "Can we meet on Thursday at 9?"));
    let id = first.header("Message-ID");
    let follow_up = |subject, text| ask(subject, text).with("In-Reply-To", id).with("References", id);
    desk.receive(std::slice::from_ref(&first));
    assert_eq!(desk.receive(&[follow_up("Later", "Sorry, can we meet on Thursday at 11?")]), ["Later: text"]);
    assert_eq!(desk.receive(&[follow_up("Agreed", "Great, let's meet on Thursday at 11 then.")]), ["Later: text"]);

    desk.send("Later");
    let rival = ask("Rival", "Can we meet on Thursday at 11?").with("From", "kim@example.net");
    assert_eq!(desk.receive(&[rival, invite("Formal", thursday(11))]), ["Formal: ACCEPTED", "Rival: text"]);
    assert!(text(&desk, "Rival").contains("cannot make it"));
}

#[test]
fn a_draft_is_in_the_senders_language_and_the_owners_words() {
    let mut desk = Desk::open();
    let english = json!({ "letter": "Hi!\n{text}\n{name} (sent by hand)", "accept_request": "Booked: {when}." });
    desk.postroom.set("meetings", json!({ "templates": { "en": english } }));
    desk.receive(&[
        ask("English", "Can we meet on Thursday at 9am London time?"),
        ask("Q4", "这周四下午三点我们开个会，你有空吗？"),
        invite("Einladung: Termin zum Budget", thursday(12)),
        invite("Bonjour, une réunion pour le budget", thursday(13)),
    ]);
    let when = format!("{}-10:30 (Europe/Berlin) / 09:00 your time", spelled(thursday(10)));
    assert_eq!(text(&desk, "English"), format!("Hi!\nBooked: {when}.\nSam Okafor (sent by hand)"));
    let day = thursday(15);
    assert!(text(&desk, "Q4").contains(&format!(
        "好的，{}年{}月{}日星期四 15:00-15:30",
        day.year(),
        day.month(),
        day.day()
    )));
    assert!(text(&desk, "Einladung: Termin zum Budget").contains("Ich bin am Donnerstag"));
    assert!(text(&desk, "Bonjour, une réunion pour le budget").contains("Je serai là le jeudi"));

    for (templates, problem) in [
        (json!({ "en": { "accept": "See you {wen}" } }), "{wen}"),
        (json!({ "en": { "acept": "Yes" } }), "accept_series"),
        (json!({ "en": { "letter": "Hello" } }), "needs {text}"),
        (json!({ "english": { "accept": "Yes" } }), "en, zh"),
    ] {
        desk.postroom.set("meetings", json!({ "templates": templates })).run(&["run", "--once"]).exits(2).says(problem);
    }
}

fn request_in_chat(hour: u32) -> String {
    format!("Can we meet on {} at {hour}:00? Are you free?", thursday(hour).format("%-d %B"))
}

#[test]
fn a_request_in_chat_is_answered_once_and_only_after_an_approvers_press() {
    let telegram = Telegram::start();
    let mut postroom = Postroom::watching(telegram.source().with("approvers", [APPROVER]).with("chats", [GROUP]));
    let daemon = postroom.calendar(&calendar(&[])).add("notify", telegram.channel()).start();
    telegram.write(CUSTOMER, GROUP, &request_in_chat(10));
    let proposal = telegram.wait_for(STAFF, "works for me");

    telegram.press(CUSTOMER, &proposal, "Post");
    wait_until("the press is acknowledged", || telegram.waiting() == 0);
    assert!(postroom.log()[0].actions().contains(&"reply awaiting_approval".into()));
    assert_eq!(telegram.sent(GROUP).len(), 0);

    telegram.press(APPROVER, &proposal, "Post");
    telegram.press(APPROVER, &proposal, "Post");
    let reply = telegram.wait_for(GROUP, "works for me");
    wait_until("the presses are acknowledged", || telegram.waiting() == 0);
    daemon.stop();
    postroom.verify(&postroom.once());
    assert!(reply["text"].as_str().unwrap().starts_with(&format!("Yes, {}", spelled(thursday(10)))), "{reply}");
    assert_eq!(telegram.sent(GROUP).len(), 1);
}

#[test]
fn with_no_channel_a_chat_reply_waits_for_the_command_and_a_newer_request_replaces_it() {
    let telegram = Telegram::start();
    let mut postroom = Postroom::watching(telegram.source());
    postroom.calendar(&calendar(&[]));
    let propose = |hour| {
        telegram.write(CUSTOMER, GROUP, &request_in_chat(hour));
        postroom.once();
        let [pending] = &postroom.json(&["pending"]).exits(0).lines()[..] else { panic!("not one request waits") };
        assert!(
            pending["question"].as_str().unwrap().contains(&format!("Yes, {}", spelled(thursday(hour)))),
            "{pending}"
        );
        pending["id"].as_str().unwrap().to_owned()
    };
    let (replaced, rejected) = (propose(10), propose(11));
    postroom.run(&["approve", &replaced]).exits(1);
    postroom.run(&["reject", &rejected]).exits(0);
    assert_eq!(telegram.sent(GROUP).len(), 0);

    postroom.run(&["approve", &propose(11)]).exits(0);
    assert_eq!(telegram.sent(GROUP).len(), 1);
}
