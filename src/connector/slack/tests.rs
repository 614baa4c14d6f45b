use chrono::DateTime;
use hmac::KeyInit;
use proptest::prelude::*;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use url::Url;

use super::markup::{escape, plain};
use super::payload::Payload;
use super::signature::{Key, Signature};
use super::{blocks, normalise, press};
use crate::domain::button::Button;
use crate::domain::id::NotificationId;
use crate::domain::message::{Conversation, Message};
use crate::domain::notification::{Notification, NotificationKind};

#[test]
fn slacks_published_signature_verifies_for_five_minutes_either_way() {
    let body = "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V\
        &channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=\
        &response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN\
        &trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c";
    let signature = "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503";
    let key = Key::new_from_slice(b"8f742231b10e8888abcd99yyyzzz85a5").unwrap();
    let mut headers = HeaderMap::new();
    headers.insert("x-slack-request-timestamp", "1531420618".parse().unwrap());
    headers.insert("x-slack-signature", signature.parse().unwrap());
    let verifies = |age: i64, body: &str| {
        let now = DateTime::from_timestamp(1_531_420_618 + age, 0).unwrap();
        Signature::read(&headers, now).and_then(|signature| signature.verify(&key, body.as_bytes())).is_ok()
    };
    assert_eq!([-301, -300, 0, 300, 301].map(|age| verifies(age, body)), [false, true, true, true, false]);
    assert!(!verifies(0, &body.replace("foobar", "foobaz")));
}

#[test]
fn entities_and_tokens_become_plain_text() {
    for (markup, text) in [
        ("a &lt;b&gt; &amp; &amp;lt;", "a <b> & &lt;"),
        ("<@U1> <@U1|kim> <#C1|help> <#C1|>", "@U1 @kim #help #C1"),
        ("<!here> <!subteam^S1|@ops> <!date^1^{date}|1 May>", "@here @ops 1 May"),
        ("<mailto:a@example.com|a@example.com> <http://example.com|example.com>", "a@example.com example.com"),
        ("<https://example.org/?a=1&amp;b=2|the bank>", "the bank (https://example.org/?a=1&b=2)"),
        ("<订单> 1 < 2", "订单 1 < 2"),
    ] {
        assert_eq!(plain(markup), text);
    }
}

proptest! {
    #[test]
    fn escaped_text_fits_and_is_cut_between_whole_characters(text in "[a&<>订😀]{0,30}", limit in 1..60_usize) {
        let escaped = escape(&text, limit);
        prop_assert!(escaped.encode_utf16().count() <= limit && !escaped.contains(['<', '>']));
        match plain(&escaped).strip_suffix('…') {
            Some(start) => prop_assert!(text.starts_with(start) && escape(&text, 999).encode_utf16().count() > limit),
            None => prop_assert_eq!(plain(&escaped), text),
        }
    }
}

fn message(event: Value) -> Message {
    normalise(json!({ "type": "event_callback", "team_id": "T1", "event": event }).to_string().as_bytes()).unwrap()
}

#[test]
fn a_reply_shares_its_parents_thread_and_is_answered_there() {
    let parent = message(json!({ "type": "message", "channel": "C1", "ts": "17.000100", "user": "U1", "text": "Hi" }));
    let reply = message(json!({
        "type": "message", "subtype": "file_share", "channel": "C1", "ts": "18.000200", "thread_ts": "17.000100",
        "files": [{ "name": "box.jpg" }],
    }));
    let place = |message: &Message| (message.thread.clone(), message.chat.clone().unwrap().conversation);
    assert_eq!(place(&parent), place(&reply));
    assert_eq!(parent.from.unwrap().address, "slack:U1");
    assert_eq!(parent.link.unwrap(), "https://slack.com/archives/C1/p17000100");
    assert_eq!(reply.link.unwrap(), "https://slack.com/archives/C1/p18000200?thread_ts=17.000100&cid=C1");
    assert_eq!(reply.text, "[file: box.jpg]");
    let chat = reply.chat.unwrap();
    assert_eq!(chat.conversation, Conversation { chat: "C1".into(), thread: Some("17.000100".into()), topic: None });
    assert!(!chat.private);
}

#[test]
fn a_post_in_a_shared_channel_is_the_same_whichever_workspace_its_event_names() {
    let identity = |outer: &str| {
        let event = json!({ "type": "message", "channel": "C1", "ts": "17.000100", "user": "U1" });
        let raw = json!({ "type": "event_callback", "team_id": outer, "authorizations": [{ "team_id": "T1" }], "event": event });
        let Payload::Post(post) = Payload::read(raw.to_string().as_bytes()) else { panic!("no post") };
        post.identity()
    };
    assert_eq!(["T1", "T2"].map(identity), ["T1 C1 17.000100"; 2]);
}

#[test]
fn shared_words_follow_the_comment_and_a_links_preview_is_left_out() {
    let shared = json!({ "is_share": true, "text": "It broke &amp; leaks", "fallback": "x", "author_name": "Ines" });
    let post = |text: &str, attachments: Value| {
        let profile = json!({ "real_name": "Kim Example", "display_name": "" });
        message(json!({
            "type": "message", "channel": "C1", "ts": "17.000100", "user": "U1", "user_profile": profile,
            "text": text, "attachments": attachments,
        }))
    };
    let forwarded = post("Look", json!([{ "text": "A page's title" }, shared]));
    assert_eq!(forwarded.text, "Look\n\nIt broke & leaks\n[shared from Ines]");
    assert_eq!(forwarded.from.unwrap().to_string(), "Kim Example <slack:U1>");
    assert!(forwarded.chat.unwrap().forwarded && post("", json!([shared])).subject.starts_with("It broke"));
    for attachments in [json!([{ "text": "A page's title" }, 7]), json!("odd")] {
        let plain = post("Look", attachments);
        assert!(plain.text == "Look" && !plain.chat.unwrap().forwarded);
    }
}

#[test]
fn direct_messages_are_private_and_one_conversation() {
    let pushed = message(json!({ "type": "message", "channel": "D1", "channel_type": "im", "ts": "17.000100" }));
    let polled = message(json!({ "type": "message", "channel": "D1", "ts": "19.000100" }));
    assert_eq!((&pushed.thread, &pushed.chat), (&polled.thread, &polled.chat));
    assert!(pushed.chat.is_some_and(|chat| chat.private && chat.conversation.thread.is_none()));
}

#[test]
fn an_answer_goes_only_to_slack_or_to_the_configured_api() {
    let api = Url::parse("https://gateway.example.com/api/").unwrap();
    let allowed = |url| press::is_slacks(&Url::parse(url).unwrap(), &api);
    assert!(allowed("https://hooks.slack.com/actions/1") && allowed("https://gateway.example.com/actions/1"));
    for url in [
        "http://hooks.slack.com/",
        "https://hooks.slack.com:8443/",
        "https://slack.com.example.org/",
        "https://slack.com@example.org/",
        "https://gateway.example.com:444/",
    ] {
        assert!(!allowed(url), "{url}");
    }
}

#[test]
fn a_link_cannot_bring_its_own_label_and_a_button_that_asks_for_words_is_an_input() {
    let (id, kind) = (NotificationId::derive(&["1"]), NotificationKind::Message);
    let notification = Notification {
        link: Some("https://example.com/?a|b><!here>&c".into()),
        buttons: vec![Button { label: "Reply".into(), token: "reply:1".into(), asks_text: true }],
        ..Notification::new(id, kind, "desk", String::new(), String::new())
    };
    let blocks = blocks::notification(&notification, true)["blocks"].take();
    assert_eq!(blocks[0]["text"]["text"], "<https://example.com/?a%7Cb%3E%3C!here%3E&amp;c|Open the original>");
    assert_eq!((&blocks[2]["dispatch_action"], &blocks[2]["element"]["action_id"]), (&json!(true), &json!("reply:1")));
    assert_eq!(blocks::notification(&notification, false)["blocks"].as_array().unwrap().len(), 2);
}
