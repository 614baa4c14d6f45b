//! The tools that write to the team. The configuration picks the recipients.

use serde_json::json;

use super::{Scene, assert_has, call, text};
use crate::support::OWNER;
use crate::support::llm::Answer;
use crate::support::postroom::Entry;
use crate::support::receiver::Receiver;
use crate::support::slack::Slack;
use crate::support::telegram::{STAFF, Telegram};

/// The model first names a recipient, which is refused, and then sends properly.
#[track_caller]
fn send(tool: &str, channel: Entry) {
    let mut scene = Scene::new();
    scene.postroom.add("notify", channel.with("name", "desk"));
    scene.model.queue([
        call(tool, json!({ "text": "Astray", "to": "stranger@example.net" })),
        call(tool, json!({ "text": "The vase is replaced", "subject": "Settled" })),
        Answer::text("Done."),
    ]);
    scene.ask("Tell the team", 0);
    assert_has(&scene.results()[0], "unknown field `to`");
    assert_has(&scene.results()[1], r#""state":"done""#);
    assert!(scene.posts().is_empty());
}

#[test]
fn a_mail_goes_to_the_configured_address() {
    let sendgrid = Receiver::start();
    sendgrid.answer(202, "");
    send("send_email", Entry::new("sendgrid").with("api_key", "SG.standInKey0123").with("api_url", sendgrid.url("")));
    assert_eq!(sendgrid.requests().len(), 1);
    let mail = sendgrid.requests()[0].json();
    assert_eq!(mail["personalizations"][0]["to"], json!([{ "email": OWNER }]));
    assert_has(text(&mail["subject"]), "Settled");
    assert_has(text(&mail["content"][0]["value"]), "The vase is replaced");
}

#[test]
fn a_slack_message_goes_to_the_configured_channel() {
    let slack = Slack::start();
    send("send_slack_message", slack.channel());
    assert_eq!(slack.posted().len(), 1);
    assert_has(&slack.posted()[0].text(), "The vase is replaced");
}

#[test]
fn a_telegram_message_goes_to_the_configured_chat() {
    let telegram = Telegram::start();
    send("send_telegram_message", telegram.channel());
    assert_eq!(telegram.sent(STAFF).len(), 1);
    assert_has(text(&telegram.sent(STAFF)[0]["text"]), "The vase is replaced");
}
