//! Several people working on cases, and what changes a case's state.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::cases::{about_order, answering, cases, only_case};
use crate::support::api::{Api, COMPLAINT};
use crate::support::dovecot::Dovecot;
use crate::support::mail::{CUSTOMER, Mail};
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::slack::{self, Delivery, Slack};
use crate::support::telegram::{self, APPROVER, GROUP, STAFF, Telegram};
use crate::support::{OWNER, wait_until};
use crate::unanswered::{team, waiting};

const KIM: &str = "kim@example.com";

fn standing(postroom: &Postroom) -> Value {
    let case = only_case(postroom);
    json!([case["state"], case["assignee"]])
}

#[test]
fn a_case_is_assigned_noted_snoozed_resolved_and_reopened_by_its_number() {
    let (maildir, channel, phone) = (Maildir::create(), Receiver::start(), Receiver::start());
    let mut postroom = team(maildir.source().with("notify", ["oncall", "phone"]), "8h");
    let kim = json!({ "id": "kim", "token": "kims-own-secret-token", "notify": ["phone"] });
    postroom.add("notify", channel.channel()).add("notify", phone.channel().with("name", "phone"));
    maildir.deliver([&Mail::complaint("Broken")]);
    postroom.set("person", json!([kim, { "id": "vic", "role": "viewer" }])).once();
    assert_eq!(only_case(&postroom)["message_ids"], json!([postroom.logged("Broken").id]));

    postroom.run(&["case", "assign", "1", "vic"]).exits(2).says("owner, kim, nobody");
    postroom.run(&["case", "assign", "2", "kim"]).exits(1).says("no case 2");
    postroom.run(&["case", "assign", "1", "kim"]).exits(0);
    postroom.run(&["case", "note", "1", "The carrier has been asked."]).exits(0);
    postroom.run(&["case", "note", "1", &"x".repeat(4001)]).exits(2).says("4000");
    postroom.run(&["case", "show", "#1"]).exits(0).says("The carrier has been asked.").says("Message 1 from");
    postroom.run(&["case", "ack", "1"]).exits(0);
    postroom.run(&["case", "snooze", "1", "2001-01-01"]).exits(2).says("has passed");
    postroom.run(&["case", "snooze", "1", "3h"]).exits(0).says("snoozed until");
    postroom.shift_clock("+2h").once();
    assert_eq!((standing(&postroom), channel.notifications("complaint").len()), (json!(["acknowledged", "kim"]), 1));
    assert_eq!(phone.notifications("message")[0]["subject"], "Case 1 is yours: Broken");
    postroom.shift_clock("+4h").once();
    assert_eq!((standing(&postroom), channel.notifications("complaint").len()), (json!(["open", "kim"]), 2));

    let daemon = postroom.start();
    let kim = Api::with_token(&daemon, "kims-own-secret-token");
    let post = |verb: &str, body| kim.post(&format!("/api/cases/1/{verb}"), body);
    assert_eq!(post("assign", json!({ "person": "nobody" })).is(200)["assignee"], Value::Null);
    assert_eq!(post("ack", json!({})).is(200)["assignee"], "kim");
    assert_eq!(waiting(&postroom), ["Broken"], "taking a case is no answer");
    assert_eq!(post("resolve", json!({})).is(200)["state"], "resolved");
    assert!(waiting(&postroom).is_empty());
    assert_eq!(post("snooze", json!({ "until": "1h" })).status, 409);
    assert_eq!(post("reopen", json!({})).is(200)["state"], "open");
    assert_eq!(kim.get("/api/cases/1").is(200)["notes"][0]["text"], "The carrier has been asked.");
    daemon.stop();
    postroom.bundles().iter().for_each(|bundle| assert!(!bundle.text().contains("carrier")));
}

#[test]
fn a_forward_and_an_old_answer_acknowledge_nothing_and_an_answer_from_another_mailbox_does() {
    let (dovecot, complaint) = (Dovecot::start(), Mail::complaint("Broken"));
    let (support, kims) = (dovecot.mailbox(), dovecot.mailbox_of(KIM));
    let mut postroom = team(dovecot.source().with("jobs", ["complaints"]), "8h");
    postroom.set("person", json!([{ "id": "kim", "addresses": [KIM] }]));
    postroom.add("source", dovecot.source().with("name", "kim").with("username", KIM).with("owner", "kim"));
    support.deliver([&complaint]);
    let forward = answering(&complaint, OWNER, "Your fault?").with("To", "supplier@example.org");
    support.append("Sent", "\\Seen", Utc::now(), [forward.bytes()]);
    postroom.once();
    postroom.once();
    assert_eq!(only_case(&postroom)["state"], "open");

    // The server's clock is an hour ahead, and Postroom reads the answer only after the follow-up.
    postroom.run(&["case", "ack", "1"]).exits(0);
    let ahead = || Utc::now() + TimeDelta::hours(1);
    support.append("Sent", "\\Seen", ahead(), [answering(&complaint, OWNER, "We will look.").bytes()]);
    let follow_up = answering(&complaint, CUSTOMER, "Is there any news?")
        .with("To", OWNER)
        .with("References", complaint.header("Message-ID"));
    support.deliver([&follow_up]);
    postroom.once();
    postroom.once();
    assert_eq!(only_case(&postroom)["state"], "open");

    kims.append("Sent", "\\Seen", ahead(), [answering(&follow_up, KIM, "It ships today.").bytes()]);
    postroom.once();
    assert_eq!(only_case(&postroom)["state"], "acknowledged");
}

#[test]
fn a_thanks_is_listed_and_reopens_nothing() {
    let (maildir, channel, complaint) = (Maildir::create(), Receiver::start(), Mail::complaint("Broken"));
    let mut postroom = team(maildir.source(), "8h");
    maildir.deliver([&complaint]);
    postroom.add("notify", channel.channel()).once();
    postroom.run(&["case", "resolve", "1"]).exits(0);
    maildir.deliver([&answering(&complaint, CUSTOMER, "Thanks!").with("To", OWNER)]);
    postroom.once();
    let case = only_case(&postroom);
    assert_eq!(json!([case["state"], case["messages"]]), json!(["resolved", 2]));
    assert!(channel.requests().len() == 1 && waiting(&postroom).is_empty());
}

#[test]
fn one_complaint_that_reaches_three_mailboxes_pages_each_channel_once() {
    let (boxes, channel, phone) = ([(); 3].map(|()| Maildir::create()), Receiver::start(), Receiver::start());
    let mut postroom = team(boxes[0].source(), "8h");
    postroom
        .set("person", json!([{ "id": "kim", "notify": ["phone"] }]))
        .add("source", boxes[1].source().with("name", "sales"));
    postroom
        .add("source", boxes[2].source().with("name", "kim").with("owner", "kim").with("notify", ["oncall", "phone"]));
    let complaint = Mail::complaint("Broken");
    boxes.iter().for_each(|maildir| maildir.deliver([&complaint]));
    postroom.add("notify", channel.channel()).add("notify", phone.channel().with("name", "phone")).once();
    assert_eq!([&channel, &phone].map(|it| it.notifications("complaint").len()), [1, 1]);

    postroom.run(&["case", "ack", "1"]).exits(0);
    let states: Vec<_> = cases(&postroom).iter().map(|case| case["state"].clone()).collect();
    assert_eq!(states, ["acknowledged"; 2], "Kim's copy has a case of its own, which must not be raised now");
    postroom.shift_clock("+9h").once();
    assert_eq!([&channel, &phone].map(|it| it.notifications("unanswered").len()), [1, 0]);
}

#[test]
fn in_telegram_the_group_sees_who_took_a_case_a_reply_acknowledges_one_and_the_teams_talk_opens_none() {
    let telegram = Telegram::start();
    let mut postroom = Postroom::watching(telegram.source());
    postroom.set("person", json!([{ "id": "kim", "name": "Kim Adeyemi", "telegram": APPROVER }]));
    let _daemon = postroom.add("notify", telegram.channel()).start();
    let is = |state: &str| wait_until(state, || only_case(&postroom)["state"] == state);

    telegram.write(APPROVER + 1, STAFF, &COMPLAINT.replace("48213", "77001"));
    telegram.write(telegram::CUSTOMER, GROUP, COMPLAINT);
    telegram.press(APPROVER, &telegram.wait_for(STAFF, "Complaint: "), "Acknowledge");
    telegram.wait_for(STAFF, "Kim Adeyemi: The case is acknowledged");
    assert_eq!(standing(&postroom), json!(["acknowledged", "kim"]));

    let follow_up = telegram.write(telegram::CUSTOMER, GROUP, "Is there any news?");
    telegram.wait_for(STAFF, "Follow-up: Is there any news?");
    telegram.reply(APPROVER + 2, &follow_up["message"], "Good luck with that");
    postroom.wait_for("Good luck with that", &[]);
    is("open");
    telegram.reply(APPROVER, &follow_up["message"], "It ships today.");
    is("acknowledged");

    telegram.write(telegram::CUSTOMER, GROUP, "Which carrier has it?");
    telegram.press(APPROVER, &telegram.wait_for(STAFF, "Follow-up: Which carrier has it?"), "Reply");
    telegram.reply(APPROVER, &telegram.wait_for(STAFF, "reply to this message"), "The post office.");
    telegram.wait_for(GROUP, "The post office.");
    is("acknowledged");
}

#[test]
fn in_slack_a_summary_has_buttons_for_each_case_and_a_colleagues_word_in_the_thread_acknowledges_one() {
    let (maildir, slack) = (Maildir::create(), Slack::start());
    maildir.deliver(&(0..12).map(about_order).collect::<Vec<_>>());
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("source", slack.source()).add("notify", slack.channel()).once();
    let (daemon, summary) = (postroom.start(), slack.wait_for_post(1));
    assert_eq!(summary.buttons().len(), 24);
    assert!(slack.click(&daemon, &summary, "#7 Resolve", slack::APPROVER)["text"].to_string().contains("number 7"));

    let complaint = slack.say(slack::SUPPORT, COMPLAINT);
    let thread = &complaint["event"]["ts"];
    let answer =
        slack.add(slack::SUPPORT, json!({ "user": slack::APPROVER, "text": "I am on it.", "thread_ts": thread }));
    for event in [&slack.say(slack::ONCALL, &COMPLAINT.replace("48213", "77001")), &complaint, &answer] {
        Delivery::event(event).taken_by(&daemon);
    }
    postroom.wait_for("I am on it.", &[]);
    let settled = cases(&postroom).into_iter().filter(|case| case["state"] != "open");
    assert_eq!(
        Vec::from_iter(settled.map(|it| json!([it["seq"], it["state"]]))),
        [json!([7, "resolved"]), json!([13, "acknowledged"])]
    );
    assert_eq!(cases(&postroom).len(), 13);
}
