//! Chromium drives a team through its morning: Kim on a wide screen, and Sam on a phone.

use chrono::{TimeDelta, Utc, Weekday};
use serde_json::json;

use super::browser::{Browser, NARROW, WIDE};
use crate::cases::{about_order, answering, cases};
use crate::support::calendar::{Event, ORGANIZER, calendar, next};
use crate::support::dovecot::Dovecot;
use crate::support::exim::Exim;
use crate::support::imap::INBOX;
use crate::support::mail::{CUSTOMER, Mail};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Daemon, Entry, Postroom};
use crate::support::relay::{Break, Mishap, Moment, Relay};
use crate::support::{OWNER, wait_until};
use crate::unanswered::{question, team};

/// Kim, Sam and the viewer Vic, each of whom logs in with `NAME-own-secret-token`.
fn office(source: Entry) -> Postroom {
    let mut postroom = team(source, "8h");
    let days = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
    let sam = json!({
        "name": "Sam Okafor", "addresses": [OWNER], "timezone": "Europe/Berlin", "token": "sam-own-secret-token",
        "working_hours": "00:00-24:00", "working_days": days,
    });
    let kim = json!({ "id": "kim", "name": "Kim Adeyemi", "timezone": "Asia/Tokyo", "token": "kim-own-secret-token" });
    postroom
        .set("owner", sam)
        .set("person", json!([kim, { "id": "vic", "role": "viewer", "token": "vic-own-secret-token" }]));
    postroom.set("saved_replies", json!({ "replacement": "Dear {name},\n\nA new one leaves today.\n\n{me}" }));
    postroom
}

fn log_in(daemon: &Daemon, name: &str, screen: (u32, u32), path: &str) -> Browser {
    let browser = Browser::start();
    browser.resize(screen);
    browser.open(&format!("http://{}{path}", daemon.address));
    browser.enter("token", &format!("{name}-own-secret-token"));
    browser.sees("Log out");
    browser
}

#[test]
fn approvals_need_no_chat_have_one_effect_for_a_double_click_and_show_their_outcome() {
    let dovecot = Dovecot::start();
    let (exim, mailbox) = (Exim::start(&dovecot, ORGANIZER), dovecot.mailbox());
    let names = ["One", "Two", "Three", "Edited", "Refused"];
    let invitation = |(name, hour)| Mail::invitation(&Event::at(name, next(Weekday::Tue, hour)));
    let mut mails: Vec<_> = names.into_iter().zip(9..).map(invitation).collect();
    let refused = String::from_utf8(mails.pop().unwrap().bytes()).unwrap().replace(ORGANIZER, "nobody@example.org");
    mailbox.deliver(&mails);
    mailbox.append(INBOX, "", Utc::now(), [refused.into_bytes()]);
    let mut postroom = office(dovecot.source().with("smtp", exim.smtp()));
    postroom.calendar(&calendar(&[])).once();
    let pending = || postroom.json(&["pending"]).exits(0).lines().len();
    assert_eq!(pending(), 5);

    let daemon = postroom.start();
    let (kim, sam) =
        (log_in(&daemon, "kim", WIDE, "/console/waiting"), log_in(&daemon, "sam", NARROW, "/console/waiting"));
    kim.look("approvals");
    for (browser, gap, left) in [(&kim, 120, 4), (&sam, 250, 3), (&kim, 180, 2)] {
        browser.reload();
        browser.double_click("Approve", gap);
        browser.sees(&format!("reply to {ORGANIZER} was sent"));
        assert_eq!(pending(), left, "{gap} ms apart");
    }
    wait_until("three have arrived", || dovecot.mailbox_of(ORGANIZER).list(INBOX).len() == 3);

    mailbox.delete(mailbox.drafts, "Re: Invitation: Edited");
    kim.click_beside("Edited", "Approve");
    kim.sees("the draft has been edited, sent or deleted");
    kim.click_beside("Refused", "Approve");
    kim.sees("reply to nobody@example.org was not sent");
    kim.sees(&format!("Ingrid Valtersen <nobody@example.org> · {}", postroom.logged("Invitation: Refused").source));
    kim.look("refused");
    kim.click("Invitation: Refused");
    kim.sees("Sam Okafor");
    kim.look("invitation");
    assert_eq!(dovecot.mailbox_of(ORGANIZER).list(INBOX).len(), 3);
}

#[test]
fn two_people_work_one_case_and_neither_closes_a_follow_up_unseen_or_sends_twice() {
    let dovecot = Dovecot::start();
    let (exim, mailbox) = (Exim::start(&dovecot, CUSTOMER), dovecot.mailbox());
    let mut server = exim.smtp();
    let smtp = Relay::start(server["port"].as_u64().unwrap() as u16);
    server["port"] = smtp.port.into();
    let written = Utc::now() - TimeDelta::hours(30);
    let complaint = Mail::complaint("Shattered teapot").with("Date", &written.to_rfc2822());
    let early = question("Noor Haddad <noor@example.net>", "Lamp height")
        .with("Date", &(written - TimeDelta::hours(1)).to_rfc2822());
    mailbox.deliver([&complaint, &early]);
    let postroom = office(dovecot.source().with("smtp", server));
    postroom.once();
    let mut daemon = postroom.start();
    let (kim, sam) = (log_in(&daemon, "kim", WIDE, "/"), log_in(&daemon, "sam", NARROW, "/"));
    assert_eq!(kim.evaluate("document.querySelector('#item-0 a').innerText"), "Lamp height", "the oldest comes first");
    kim.look("morning");

    kim.click("Acknowledge");
    kim.sees("and Kim Adeyemi has it");
    mailbox
        .deliver([&answering(&complaint, CUSTOMER, "The saucer is chipped too. Is there any news?").with("To", OWNER)]);
    wait_until("the follow-up has joined", || cases(&postroom)[0]["messages"] == 2);
    sam.click("Resolve");
    sam.sees("is not resolved");
    assert!(sam.evaluate("document.querySelector('#new').innerText").to_string().contains("saucer"));
    assert_eq!(cases(&postroom)[0]["state"], "open");
    sam.look("case-new");

    kim.open(&format!("http://{}/console/messages?q=haddad", daemon.address));
    kim.sees("Lamp height");
    kim.open(&format!("http://{}/console/messages/{}", daemon.address, postroom.logged("Shattered teapot").id));
    kim.sees(&format!("Thaddeus Brightwater <{CUSTOMER}>"));
    kim.sees(&written.with_timezone(&chrono_tz::Asia::Tokyo).format("%H:%M").to_string());
    kim.sees("Resolve");
    kim.look("complaint");
    kim.click("Case 1");
    kim.click("replacement");
    kim.sees("Start from");
    kim.double_click("Send", 150);
    kim.sees(&format!("reply to {CUSTOMER} was sent"));
    kim.look("case-answered");

    // The next reply is cut off on its way, and nobody can know whether it went.
    smtp.inject(Mishap { words: "STARTTLS", after: 0, moment: Moment::InCommand, how: Break::Mute });
    kim.fill("text", "And a new saucer.");
    kim.click("Send");
    wait_until("it hangs", || smtp.has_happened());
    let port = daemon.address.rsplit(':').next().unwrap().to_owned();
    daemon.kill();
    daemon = postroom.start_with(&["run", "--port", &port]);
    sam.open(&format!("http://{}/console/waiting", daemon.address));
    sam.sees("may have been sent");
    sam.sees(&format!("reply to {CUSTOMER}"));
    assert!(!sam.evaluate("document.body.innerText").to_string().contains("failed"));
    sam.look("trouble");
    sam.click("Send again");
    sam.sees("they get it twice");
    sam.look("second-send");
    sam.double_click("Send it a second time", 200);
    sam.sees("was sent");
    wait_until("both have arrived", || dovecot.mailbox_of(CUSTOMER).list(INBOX).len() == 2);

    let vic = log_in(&daemon, "vic", WIDE, "/");
    for path in ["/", "/console/cases/1", "/console/messages/1", "/console/unanswered", "/console/waiting"] {
        vic.open(&format!("http://{}{path}", daemon.address));
        assert_eq!(
            vic.evaluate("document.querySelectorAll('main form[method=post], main textarea').length"),
            0,
            "{path}"
        );
    }
}

#[test]
fn every_one_of_many_cases_can_be_reached_and_a_phone_keeps_its_place() {
    let maildir = Maildir::create();
    maildir.deliver(&(1..=60).map(about_order).collect::<Vec<_>>());
    let mut postroom = office(maildir.source());
    postroom.env("POSTROOM_TOKEN", "operator-own-secret-token").once();
    let daemon = postroom.start();
    let sam = log_in(&daemon, "sam", NARROW, "/console/cases?order=oldest");
    sam.sees("Case 50: Broken 50");

    sam.click_beside("Broken 40", "Resolve");
    sam.sees("Case 40 (Broken 40) is resolved");
    let is_in_view = |id: &str| {
        format!("(top => top >= 0 && top < innerHeight)(document.querySelector('{id}').getBoundingClientRect().top)")
    };
    assert_eq!([sam.evaluate(&is_in_view("#case-39")), sam.evaluate(&is_in_view(".notice"))], [true, true]);
    sam.look("cases-far-down");
    sam.click("More cases");
    sam.sees("Case 60: Broken 60");
    sam.double_click("Resolve", 120);
    sam.sees("is resolved");
    assert_eq!(cases(&postroom).iter().filter(|case| case["state"] == "resolved").count(), 2);

    let kim = log_in(&daemon, "kim", WIDE, "/console/cases?state=resolved");
    kim.sees("Case 40: Broken 40");
    kim.look("cases");
    kim.click("Cases");
    kim.enter("q", "buyer7@");
    kim.sees("Case 7: Broken 7");
    assert_eq!(kim.evaluate("document.querySelectorAll('.rows > li').length"), 1);
    for path in ["/console/nowhere", "/console/cases/999", "/console/runs/x", "/wrong"] {
        kim.open(&format!("http://{}{path}", daemon.address));
        kim.sees("go to Today");
    }
    kim.look("nowhere");

    for text in ["First", "Second"] {
        postroom.run(&["timer", "add", "--in", "2h", text]).exits(0);
    }
    let operator = log_in(&daemon, "operator", WIDE, "/console/timers");
    operator.double_click("Cancel", 150);
    operator.sees("is cancelled");
    assert_eq!(postroom.json(&["timer", "list"]).exits(0).object()["text"], "Second");
}

#[test]
fn the_demo_shows_a_teams_week() {
    let postroom = Postroom::unconfigured();
    let daemon = postroom.start_with(&["demo", "--dir", "demo", "--serve", "--port", "0"]);
    let token = daemon.printed().split_once("Kim Example, log in with ").unwrap().1.lines().next().unwrap().to_owned();
    let kim = Browser::start();
    kim.open(&format!("http://{}/", daemon.address));
    kim.enter("token", &token);
    kim.sees("Forty bedside lamps");
    kim.look("demo-today");
    let pages = [
        ("Unanswered", "overdue since"),
        ("Weekly report", "news@boxes.example.net"),
        ("Messages", "Noor Sample"),
        ("Cases", "Charged twice"),
        ("Charged twice", "The refund is with the bank"),
    ];
    for (link, words) in pages {
        kim.click(link);
        kim.sees(words);
        kim.look(&format!("demo-{}", link.to_lowercase().replace(' ', "-")));
    }
}
