//! A complaint stays open until somebody has taken it.

use chrono::{Datelike, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::dovecot::Dovecot;
use crate::support::imap::INBOX;
use crate::support::mail::{CUSTOMER, Mail, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::proxy::Proxy;
use crate::support::receiver::Receiver;
use crate::support::slack::{APPROVER, Slack};
use crate::support::telegram::{self, Telegram};
use crate::support::{OWNER, wait_until};

pub fn cases(postroom: &Postroom) -> Vec<Value> {
    postroom.json(&["case", "list"]).exits(0).lines()
}

#[track_caller]
pub fn only_case(postroom: &Postroom) -> Value {
    let mut cases = cases(postroom);
    assert_eq!(cases.len(), 1, "{cases:?}");
    cases.remove(0)
}

/// Raises a case after a second, on these days.
fn impatient(postroom: &mut Postroom, days: &[&str]) {
    let owner =
        json!({ "addresses": [OWNER], "timezone": "UTC", "working_hours": "00:00-24:00", "working_days": days });
    postroom.set("owner", owner).set("cases", json!({ "raise_after": "1s" }));
}

const EVERY_DAY: &[&str] = &["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

pub fn answering(mail: &Mail, from: &str, text: &str) -> Mail {
    let id = mail.header("Message-ID");
    Mail::new(from, &format!("Re: {}", mail.subject()), text)
        .with("To", mail.header("From"))
        .with("In-Reply-To", id)
        .with("References", id)
}

pub fn about_order(number: usize) -> Mail {
    let text = format!("My order #AB-90{number:04} arrived broken. This is unacceptable, and I want a refund.");
    Mail::new(&format!("buyer{number}@example.net"), &format!("Broken {number}"), &text)
}

#[test]
fn a_complaint_by_mail_and_telegram_is_one_case_that_is_raised_in_slack_and_taken_by_a_button() {
    let (dovecot, telegram, slack) = (Dovecot::start(), Telegram::start(), Slack::start());
    let mut postroom = Postroom::watching(dovecot.source());
    postroom.add("source", telegram.source()).add("source", slack.source()).add("notify", slack.channel());
    impatient(&mut postroom, EVERY_DAY);
    let daemon = postroom.start();
    let post_with = |words: &str| {
        wait_until(words, || slack.posted().iter().any(|post| post.text().contains(words)));
        slack.posted().into_iter().find(|post| post.text().contains(words)).unwrap()
    };

    dovecot.mailbox().deliver([&Mail::complaint("Broken lamp")]);
    assert!(post_with("Broken lamp").text().contains(ORDER_ID));
    let again = format!("My order #{ORDER_ID} is still broken. This is unacceptable, I want a refund!");
    telegram.write(telegram::CUSTOMER, telegram::CUSTOMER, &again);
    post_with("A follow-up");
    let raised = post_with("Nobody has taken this yet. A follow-up");
    let case = only_case(&postroom);
    assert_eq!((&case["state"], &case["messages"]), (&json!("open"), &json!(2)));

    slack.click(&daemon, &raised, "Acknowledge", APPROVER);
    assert_eq!(only_case(&postroom)["state"], "acknowledged");
    daemon.stop();

    let [bundle] = &postroom.bundles()[..] else { panic!("one bundle is sealed at the stop") };
    postroom.verify(bundle);
    let story: Vec<_> = bundle.entries().into_iter().filter(|entry| entry["case"] == case["id"]).collect();
    let steps: Vec<_> = story.iter().map(|entry| entry["change"].as_str().unwrap_or("opened")).collect();
    assert!(matches!(steps[..], ["opened", .., "raised", "acknowledged"]) && steps.contains(&"joined"), "{steps:?}");
    assert_eq!(story.last().unwrap()["by"], "approver");
    postroom.run(&["bundle", "show", bundle.path()]).exits(0).says("raised").says("acknowledged");
    let (text, chat) = (bundle.text(), telegram::CUSTOMER.to_string());
    for private in [CUSTOMER, "Thaddeus", "Broken lamp", ORDER_ID, APPROVER, &chat] {
        assert!(!text.contains(private), "{private}");
    }
}

#[test]
fn a_follow_up_reopens_its_case_and_another_order_gets_its_own() {
    let (maildir, channel, complaint) = (Maildir::create(), Receiver::start(), Mail::complaint("Broken"));
    let mut postroom = Postroom::watching(maildir.source());
    maildir.deliver([&complaint]);
    postroom.add("notify", channel.channel()).once();
    let id = only_case(&postroom)["id"].as_str().unwrap().to_owned();
    postroom.run(&["case", "resolve", &id]).exits(0).says("resolved");

    maildir.deliver([&answering(&complaint, "lee@example.com", "I will look after this one.")]);
    postroom.once();
    assert_eq!(only_case(&postroom)["state"], "resolved", "a colleague's word in the thread is no follow-up");

    maildir.deliver([&answering(&complaint, CUSTOMER, "Is there any news?"), &about_order(1)]);
    postroom.once();
    let states: Vec<_> = cases(&postroom).iter().map(|case| json!([case["state"], case["messages"]])).collect();
    assert_eq!(states, [json!(["open", 2]), json!(["open", 1])]);
    let notified = channel.notifications("complaint");
    let [first, second] = &notified.iter().filter(|one| one["case"] == id).collect::<Vec<_>>()[..] else { panic!() };
    assert_ne!(first["id"], second["id"]);
    assert_eq!(second["order_ids"], json!([ORDER_ID]));
}

#[test]
fn a_case_is_raised_on_its_own_channel_and_then_on_the_next() {
    let (maildir, receiver) = (Maildir::create(), Receiver::start());
    let channel = |name: &str| Entry::new("webhook").with("name", name).with("url", receiver.url(&format!("/{name}")));
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", channel("manager")).add("notify", channel("desk"));
    impatient(postroom.set("route", json!([{ "label": "complaint", "notify": "desk" }])), EVERY_DAY);
    maildir.deliver([&Mail::complaint("Broken")]);
    let daemon = postroom.start();
    wait_until("it has been raised twice", || receiver.requests().len() >= 3);
    daemon.stop();
    let paths: Vec<_> = receiver.requests().iter().take(3).map(|request| request.uri.to_string()).collect();
    assert_eq!(paths, ["/desk", "/desk", "/manager"]);
}

#[test]
fn a_case_is_not_raised_once_taken_or_outside_working_hours() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    let mut postroom = Postroom::watching(maildir.source());
    impatient(postroom.add("notify", channel.channel()), EVERY_DAY);
    maildir.deliver([&about_order(1), &about_order(2)]);
    postroom.once();
    postroom.run(&["case", "ack", cases(&postroom)[0]["id"].as_str().unwrap()]).exits(0);
    let due = Utc::now() + TimeDelta::seconds(1);
    wait_until("both would be due", || Utc::now() > due);
    let raised =
        |postroom: &Postroom| -> Vec<_> { cases(postroom).iter().map(|case| case["raised"].clone()).collect() };

    impatient(&mut postroom, &[&(Utc::now() + TimeDelta::days(3)).weekday().to_string()]);
    postroom.once();
    assert_eq!(raised(&postroom), [0, 0]);
    impatient(&mut postroom, EVERY_DAY);
    postroom.once();
    assert_eq!(raised(&postroom), [0, 1]);
}

#[test]
fn a_colleagues_answer_in_sent_acknowledges_the_case_and_an_absence_reply_does_not() {
    let (dovecot, complaint) = (Dovecot::start(), Mail::complaint("Broken"));
    let (mailbox, postroom) = (dovecot.mailbox(), Postroom::watching(dovecot.source()));
    mailbox.deliver([&complaint]);
    postroom.once();
    let absence = answering(&complaint, OWNER, "I am away.").with("Auto-Submitted", "auto-replied");
    mailbox.append("Sent", "\\Seen", Utc::now(), [absence.bytes()]);
    postroom.once();
    assert_eq!(only_case(&postroom)["state"], "open");

    mailbox.append("Sent", "\\Seen", Utc::now(), [answering(&complaint, OWNER, "A new one is on its way.").bytes()]);
    postroom.verify(&postroom.once());
    assert_eq!(only_case(&postroom)["state"], "acknowledged");
    assert_eq!(mailbox.subjects(INBOX), ["Broken"]);
}

#[test]
fn an_open_case_does_not_cost_a_login_for_each_mail_that_arrives() {
    let dovecot = Dovecot::start();
    let (proxy, mailbox) = (Proxy::start(&dovecot), dovecot.mailbox());
    mailbox.deliver([&Mail::complaint("Broken")]);
    let postroom = Postroom::watching(proxy.source());
    postroom.once();
    let logins = || proxy.count("LOGIN") + proxy.count("AUTHENTICATE");
    let (before, _daemon) = (logins(), postroom.start());

    for subject in (0..8).map(|n| format!("Photos {n}")) {
        mailbox.deliver([&Mail::personal(&subject)]);
        postroom.wait_for(&subject, &[]);
    }

    // The poller's and the first look's. A slow machine may reach the next minute's.
    assert!((2..=4).contains(&(logins() - before)), "{}", logins() - before);
}

#[test]
fn an_answer_counts_whatever_a_maildirs_sent_folder_is_called() {
    let (maildir, complaint) = (Maildir::create(), Mail::complaint("Broken"));
    let postroom = Postroom::watching(maildir.source());
    maildir.deliver([&complaint]);
    postroom.once();
    assert_eq!(only_case(&postroom)["state"], "open");

    let sent = maildir.path().join(".Sent Items/cur");
    std::fs::create_dir_all(&sent).unwrap();
    std::fs::write(sent.join("1.host:2,S"), answering(&complaint, OWNER, "A new one is on its way.").bytes()).unwrap();
    postroom.once();
    assert_eq!(only_case(&postroom)["state"], "acknowledged");
}

#[test]
fn a_flood_is_summed_up_for_people_and_every_case_is_named() {
    let (maildir, slack, program) = (Maildir::create(), Slack::start(), Receiver::start());
    maildir.deliver(&(0..30).map(about_order).collect::<Vec<_>>());
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", slack.channel()).add("notify", program.channel()).once();

    let (posts, cases) = (slack.posted(), cases(&postroom));
    assert_eq!((posts.len(), cases.len(), program.notifications("complaint").len()), (3, 30, 30));
    let text: String = posts.iter().map(|post| post.text()).collect();
    assert!(cases.iter().all(|case| text.matches(case["id"].as_str().unwrap()).count() == 1), "{text}");
}

#[test]
fn a_backlog_files_each_mail_in_the_case_that_the_batch_before_it_opened() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    let complaints: Vec<_> = (0..5).map(about_order).collect();
    // Each follow-up is no complaint in itself, and comes more than a batch after the mail that it answers.
    let rounds = complaints.iter().enumerate().map(|(round, complaint)| {
        let others = (0..300).map(move |n| Mail::personal(&format!("Photo {round} {n}")));
        let follow_up = answering(complaint, complaint.header("From"), "I am at home on most days.");
        [complaint.clone()].into_iter().chain(others).chain([follow_up])
    });
    maildir.deliver(&rounds.flatten().collect::<Vec<_>>());
    let mut postroom = Postroom::watching(maildir.source());

    postroom.add("notify", channel.channel()).once();

    let sizes: Vec<_> = cases(&postroom).iter().map(|case| case["messages"].clone()).collect();
    assert_eq!(sizes, vec![json!(2); 5]);
}
