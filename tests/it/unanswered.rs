//! The answer clock: if a person wrote and nobody has answered in time, the team hears of it.

use chrono::{DateTime, Datelike, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::cases::answering;
use crate::support::api::Api;
use crate::support::dovecot::Dovecot;
use crate::support::imap::INBOX;
use crate::support::mail::{CUSTOMER, Mail};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::telegram::{self, APPROVER, STAFF, Telegram};
use crate::support::{OWNER, wait_until};

const KIM: &str = "kim@example.com";

/// A team that always works, and answers within this time.
pub fn team(source: Entry, answer_within: &str) -> Postroom {
    let days = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
    let owner = json!({
        "name": "Sam Okafor", "addresses": [OWNER], "timezone": "UTC", "working_hours": "00:00-24:00", "working_days": days,
    });
    let mut postroom = Postroom::watching(source.with("shared", true));
    postroom.set("owner", owner).set("cases", json!({ "answer_within": answer_within }));
    postroom
}

pub fn question(from: &str, subject: &str) -> Mail {
    Mail::new(from, subject, "Hello,\n\nCould you tell me how tall the oak lamp is?\n\nBest wishes")
}

fn dated(mail: Mail, date: DateTime<Utc>) -> Mail {
    mail.with("Date", &date.to_rfc2822())
}

pub fn waiting(postroom: &Postroom) -> Vec<String> {
    let lines = postroom.json(&["unanswered"]).exits(0).lines();
    lines.iter().map(|line| line["subject"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn with_no_answer_clock_postroom_does_not_claim_that_nobody_waits() {
    let source = Entry::new("maildir").with("path", "Maildir");
    let unwatched = Postroom::watching(source.clone()).run(&["unanswered"]).exits(0).says("`shared = true`");
    assert!(!unwatched.text().contains("Nobody waits"));
    Postroom::watching(source.with("jobs", ["unanswered"])).run(&["unanswered"]).exits(0).says("Nobody waits");
}

#[test]
fn a_complaint_that_triage_misses_is_announced_once_and_an_answer_from_a_mail_client_stops_its_clock() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let (mailbox, mut postroom) = (dovecot.mailbox(), team(dovecot.source().with("poll", "300ms"), "1s"));
    postroom.set("rule", json!([{ "sender": CUSTOMER, "label": "other" }])).add("notify", channel.channel());
    let (missed, daemon) = (Mail::complaint("Broken lamp"), postroom.start());
    let absent = question("away@example.net", "Out of office").with("Auto-Submitted", "auto-replied");
    mailbox.deliver([&Mail::promotion("Sale"), &absent, &question(KIM, "Lunch"), &missed]);

    wait_until("it is announced", || !channel.notifications("unanswered").is_empty());
    daemon.stop();
    let [line] = &postroom.json(&["unanswered"]).exits(0).lines()[..] else { panic!("{:?}", waiting(&postroom)) };
    assert_eq!(channel.notifications("unanswered")[0]["message"], line["id"]);
    assert_eq!([&line["from"], &line["subject"]], [CUSTOMER, "Broken lamp"]);

    let automatic = answering(&missed, OWNER, "I am away.").with("Auto-Submitted", "auto-replied");
    let forward = answering(&missed, OWNER, "Can you look at this?").with("To", "supplier@example.org");
    mailbox.append("Sent", "\\Seen", Utc::now(), [automatic.bytes(), forward.bytes()]);
    postroom.set("digest", json!({ "at": "00:00", "weekly": "never" })).once();
    let digest = channel.notifications("digest")[0]["summary"].to_string();
    assert!(digest.contains("1 message overdue") && digest.contains("Broken lamp"), "{digest}");
    assert_eq!(waiting(&postroom), ["Broken lamp"]);

    mailbox.append("Sent", "\\Seen", Utc::now(), [answering(&missed, OWNER, "A new one is on its way.").bytes()]);
    postroom.verify(&postroom.once());
    assert!(waiting(&postroom).is_empty() && channel.notifications("complaint").is_empty());
    assert_eq!(channel.notifications("unanswered").len(), 1);
    postroom.run(&["why", line["id"].as_str().unwrap()]).exits(0).says("overdue").says("was answered");
}

#[test]
fn a_clock_stops_for_an_answer_from_another_mailbox_for_filing_and_for_a_persons_word() {
    let dovecot = Dovecot::start();
    let (support, kims) = (dovecot.mailbox(), dovecot.mailbox_of(KIM));
    let mut postroom = team(dovecot.source(), "8h");
    postroom.set("person", json!([{ "id": "kim", "addresses": [KIM] }]));
    postroom.add("source", dovecot.source().with("name", "kim").with("username", KIM).with("owner", "kim"));
    let mails = ["ada", "bo", "cy", "di", "ed"].map(|name| question(&format!("{name}@example.net"), name));
    let form = question("forms@example.org", "form").with("Reply-To", "fay@example.net");
    support.deliver(mails.iter().chain([&form]));
    postroom.once();
    assert_eq!(waiting(&postroom), ["ada", "bo", "cy", "di", "ed", "form"]);

    let to = |address: &str| Mail::new(KIM, "About the lamp", "It is 40 cm tall.").with("To", address).bytes();
    kims.append("Sent", "\\Seen", Utc::now(), [answering(&mails[0], KIM, "40 cm.").bytes(), to("fay@example.net")]);
    kims.append("Sent", "\\Seen", Utc::now() - TimeDelta::hours(1), [to("ed@example.net")]);
    support.drag(INBOX, "bo", support.archive);
    support.delete(INBOX, "cy");
    postroom.run(&["unanswered", "--dismiss", &postroom.logged("di").id]).exits(0).says("needs no answer");
    postroom.once();
    assert_eq!(waiting(&postroom), ["ed"], "what was sent before a mail came does not answer it");

    support.drag(support.archive, "bo", INBOX);
    for _ in 0..2 {
        postroom.once();
    }
    assert_eq!(waiting(&postroom), ["bo", "ed"], "a mail that comes back from a snooze waits again");
}

#[test]
fn a_persons_mail_that_looks_like_a_machines_or_like_bare_thanks_gets_a_clock() {
    let maildir = Maildir::create();
    let form = "Name: Ada Byron\nE-mail: ada@example.net\nMessage: Do you ship to Norway?";
    let mails = [
        Mail::new(
            "ada@example.net",
            "Undeliverable parcel",
            "The carrier says that my street does not exist. What now?",
        ),
        Mail::new(
            "bo@example.net",
            "Order 48213",
            "I am away until 10 January. Please deliver the lamp after my return.",
        ),
        Mail::new("cy@example.net", "Re: Quote", "Perfect, thank you. Go ahead with the order."),
        Mail::new("di@example.net", "Re: Lampe", "Vielen Dank, ich nehme die blaue."),
        Mail::new(OWNER, "Website", form),
        Mail::new("noreply@example.com", "Site", form),
    ];
    maildir.deliver(mails.iter().chain([&Mail::new("ed@example.net", "Re: Lamp", "Thanks for the refund!")]));
    let postroom = team(maildir.source(), "8h");
    postroom.once();
    assert_eq!(waiting(&postroom), mails.iter().map(Mail::subject).collect::<Vec<_>>());
    for relayed in ["5", "6"] {
        postroom.run(&["reply", relayed, "--draft", "We do."]).exits(1).says("no address that takes an answer");
    }
}

#[test]
fn answers_are_found_in_a_sent_folder_that_only_the_configuration_names() {
    let (dovecot, asked) = (Dovecot::start(), question(CUSTOMER, "Height"));
    let (mailbox, postroom) = (dovecot.mailbox(), team(dovecot.source().with("sent_folder", "Outgoing"), "8h"));
    postroom.run(&["--preflight-only"]).says("`sent_folder`");
    mailbox.deliver([&asked]);
    postroom.once();
    mailbox.command("CREATE Outgoing");
    mailbox.append("Outgoing", "\\Seen", Utc::now(), [answering(&asked, OWNER, "40 cm.").bytes()]);
    postroom.once();
    assert!(waiting(&postroom).is_empty());
}

#[test]
fn a_note_to_oneself_a_circular_and_an_automatic_reply_without_its_headers_stop_no_clock() {
    let dovecot = Dovecot::start();
    let (mailbox, postroom) = (dovecot.mailbox(), team(dovecot.source(), "8h"));
    let mails = ["ada", "bo", "cy", "di", "ed"].map(|name| question(&format!("{name}@example.net"), name));
    mailbox.deliver(&mails);
    postroom.once();

    let everybody = Vec::from_iter((0..10).map(|n| format!("buyer{n}@example.net"))).join(", ");
    let sent = [
        answering(&mails[0], OWNER, "Measure it tomorrow.").with("To", OWNER),
        Mail::new(OWNER, "New opening hours", "We open at ten.").with("To", &everybody).with("Bcc", "bo@example.net"),
        answering(&mails[2], OWNER, "I am away.").with("Subject", "Automatic reply: cy"),
        answering(&mails[3], OWNER, "40 cm.").with("Cc", &everybody),
        answering(&mails[4], OWNER, "We have your mail.").with("X-MS-Exchange-Inbox-Rules-Loop", OWNER),
    ];
    // A server keeps whole seconds, and a mail that is no reply counts only if it is the later one.
    let later = Utc::now() + TimeDelta::seconds(1);
    wait_until("a second has passed", || Utc::now() > later);
    mailbox.append("Sent", "\\Seen", later, sent.map(|mail| mail.bytes()));
    postroom.once();
    assert_eq!(waiting(&postroom), ["ada", "bo", "cy", "ed"]);
}

#[test]
fn a_clock_stops_for_only_one_of_two_buyers_whose_words_come_from_the_same_relay() {
    let dovecot = Dovecot::start();
    let (mailbox, postroom) = (dovecot.mailbox(), team(dovecot.source(), "8h"));
    let mails = ["Ada", "Bo"].map(|name| {
        question("no-reply@market.example", name).with("From", &format!("{name} via Market <no-reply@market.example>"))
    });
    mailbox.deliver(&mails);
    postroom.once();
    assert_eq!(waiting(&postroom), ["Ada", "Bo"]);

    mailbox.append("Sent", "\\Seen", Utc::now(), [answering(&mails[1], OWNER, "40 cm.").bytes()]);
    postroom.once();
    assert_eq!(waiting(&postroom), ["Ada"]);
}

#[test]
fn at_the_start_only_a_weeks_unanswered_mail_is_announced_and_the_report_counts_it() {
    let (dovecot, channel, now) = (Dovecot::start(), Receiver::start(), Utc::now());
    let (mailbox, mut postroom) = (dovecot.mailbox(), team(dovecot.source(), "8h"));
    let mails = [("old", 240), ("quick", 50), ("slow", 48), ("ignored", 30), ("fresh", 1)]
        .map(|(name, hours)| dated(question(&format!("{name}@example.net"), name), now - TimeDelta::hours(hours)));
    mailbox.deliver(mails.iter().chain([&Mail::promotion("Sale")]));
    for (mail, hours) in [(&mails[1], 48), (&mails[2], 38)] {
        mailbox.append("Sent", "\\Seen", now - TimeDelta::hours(hours), [answering(mail, OWNER, "40 cm.").bytes()]);
    }
    postroom.add("notify", channel.channel()).once();
    assert_eq!(waiting(&postroom), ["ignored", "fresh"]);
    let announced: Vec<_> = channel.notifications("unanswered").iter().map(|one| one["subject"].clone()).collect();
    assert_eq!(announced, ["ignored"]);

    let report = postroom.json(&["report"]).exits(0).object();
    let counts = ["people", "answered", "waiting", "late", "archived"].map(|name| report[name].clone());
    assert_eq!(counts, [4, 2, 2, 2, 1]);
    // A day's hours end a millisecond before midnight.
    let hours = |name: &str| (report[name].as_u64().unwrap() + 5) / 3600;
    assert_eq!([hours("median_seconds"), hours("slowest_tenth_seconds")], [6, 10]);
    assert_eq!(report["archived_by_sender"], json!([{ "sender": "offers@shop.example.net", "archived": 1 }]));

    // A stranger's date cannot make a mail old.
    mailbox.deliver([&dated(question("late@example.net", "backdated"), now - TimeDelta::days(30))]);
    postroom.set("digest", json!({ "at": "00:00", "weekly": Utc::now().weekday().to_string() })).once();
    postroom.once();
    assert_eq!(waiting(&postroom), ["ignored", "fresh", "backdated"]);
    let [weekly] = &channel.notifications("report")[..] else { panic!("one report goes out") };
    assert!(
        weekly["summary"].as_str().unwrap().contains("median 6 h") || weekly["summary"].to_string().contains("5 h 59")
    );
    assert_eq!(channel.notifications("unanswered").len(), 1);
}

#[test]
fn a_holiday_stops_the_clock_and_a_personal_mailbox_has_none_unless_it_asks() {
    let (maildir, today) = (Maildir::create(), Utc::now().date_naive());
    maildir.deliver([&question(CUSTOMER, "Height")]);
    let personal = Postroom::watching(maildir.source());
    personal.once();
    assert!(waiting(&personal).is_empty());

    let mut postroom = Postroom::watching(maildir.source().with("jobs", ["unanswered"]));
    let days = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
    let holidays = [0, 1].map(|ahead| (today + TimeDelta::days(ahead)).to_string());
    let owner = json!({ "addresses": [OWNER], "timezone": "UTC", "working_days": days, "holidays": holidays });
    postroom.set("owner", owner).set("cases", json!({ "answer_within": "2h" })).once();
    let due = format!("{}T11:00:00Z", today + TimeDelta::days(2));
    assert_eq!(postroom.json(&["unanswered"]).exits(0).object()["due"], due);
}

#[test]
fn a_contact_forms_event_reaches_the_channels_and_gets_a_clock() {
    let (channel, mut postroom) = (Receiver::start(), Postroom::unconfigured());
    let http = json!({ "listen": "127.0.0.1:0", "tokens": [{ "token": "the-forms-own-secret", "scope": "events" }] });
    let daemon = postroom.set("http", http).add("notify", channel.channel()).start();
    let (operator, form) = (Api::operator(&postroom, &daemon), Api::with_token(&daemon, "the-forms-own-secret"));
    let signed =
        json!({ "event_type": "web_message", "content": "Do you ship to Norway?", "metadata": { "from": CUSTOMER } });
    operator.post("/event", signed).is(200);
    let nameless = form.event("/event", "Do you sell gift cards?").is(200);
    operator.event("/event", "A note of the operator's own").is(200);

    let subjects = ["Do you ship to Norway?", "Do you sell gift cards?"];
    assert_eq!(channel.notifications("message").iter().map(|it| it["subject"].clone()).collect::<Vec<_>>(), subjects);
    assert_eq!(waiting(&postroom), subjects);
    let dismiss = format!("/api/unanswered/{}/dismiss", nameless["event_id"].as_str().unwrap());
    assert_eq!(form.post(&dismiss, json!({})).status, 403);
    assert_eq!([(); 2].map(|()| operator.post(&dismiss, json!({})).is(200)["changed"].clone()), [true, false]);
    assert_eq!(operator.get("/api/unanswered").is(200)["items"][0]["from"], CUSTOMER);
}

#[test]
fn a_private_chat_message_waits_until_it_is_answered_or_a_button_says_that_it_need_not_be() {
    let telegram = Telegram::start();
    let mut postroom = team(telegram.source().with("approvers", [APPROVER]), "1s");
    let _daemon = postroom.add("notify", telegram.channel()).start();
    telegram.write(telegram::CUSTOMER, telegram::GROUP, "Nice weather today, is it not?");
    telegram.write(telegram::CUSTOMER, telegram::CUSTOMER, "Do you sell gift cards?");
    let announcement: Value = telegram.wait_for(STAFF, "Unanswered: Do you sell");
    assert_eq!(waiting(&postroom), ["Do you sell gift cards?"]);
    telegram.press(APPROVER, &announcement, "No answer needed");
    telegram.wait_for(STAFF, "waits for no answer");

    telegram.write(telegram::CUSTOMER, telegram::CUSTOMER, "And do you wrap them?");
    telegram.write(telegram::CUSTOMER, telegram::CUSTOMER, "And what do they cost?");
    wait_until("both wait", || waiting(&postroom).len() == 2);
    postroom.run(&["reply", &postroom.logged("And do you wrap them?").id, "Yes, from ten euros."]).exits(0);
    assert!(waiting(&postroom).is_empty());
}
