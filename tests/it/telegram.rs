//! Telegram as a source, by polling and by the webhook.

use serde_json::{Value, json};

use crate::support::postroom::Postroom;
use crate::support::process::Port;
use crate::support::receiver::Receiver;
use crate::support::telegram::{
    APPROVER, CUSTOMER, Fault, GROUP, HOOK_SECRET, NEWS, STAFF, TOKEN, Telegram, post_to_hook,
};
use crate::support::{files_in, read_text, wait_until};

pub const COMPLAINT: &str = "My order 48213 arrived broken. This is unacceptable and I want a refund.";

fn health(postroom: &Postroom) -> Value {
    postroom.status()["sources"][0].clone()
}

#[test]
fn a_run_takes_all_that_waits_in_order_and_confirms_it() {
    let telegram = Telegram::start();
    let texts: Vec<_> = (0..130).map(|n| format!("note {n}")).collect();
    for text in &texts {
        telegram.post(CUSTOMER, GROUP, json!({ "text": text, "date": chrono::Utc::now().timestamp() - 20 * 3600 }));
    }
    let postroom = Postroom::watching(telegram.source());
    let bundle = postroom.once();

    assert_eq!(postroom.subjects(), texts);
    assert!(postroom.log().iter().all(|message| message.event_type == "im_message" && message.state == "done"));
    assert_eq!((telegram.waiting(), telegram.methods()), (0, vec!["getUpdates".to_owned()]));
    assert!(telegram.calls("getUpdates").iter().all(|call| call.arguments["timeout"] == 0));
    assert!(bundle.text().contains("GetUpdates") && !bundle.text().contains("Marisol"));
    postroom.verify(&bundle);
}

#[test]
fn start_passes_over_only_what_is_older_than_the_first_run() {
    let telegram = Telegram::start();
    telegram.post(CUSTOMER, GROUP, json!({ "text": "old", "date": chrono::Utc::now().timestamp() - 600 }));
    let postroom = Postroom::watching(telegram.source().with("start", "now"));
    postroom.once();
    telegram.write(CUSTOMER, GROUP, "new");
    postroom.once();
    assert_eq!(postroom.subjects(), ["new"]);
    assert_eq!(health(&postroom)["ignored"], 1);
}

#[test]
fn only_messages_from_listed_chats_become_work_and_a_broken_update_blocks_nothing() {
    let telegram = Telegram::start();
    let first = telegram.write(CUSTOMER, GROUP, "first");
    telegram.push("edited_message", first["message"].clone());
    telegram.post(CUSTOMER, GROUP, json!({ "new_chat_title": "Friends" }));
    telegram.push("kind_of_the_future", json!({}));
    telegram.write(CUSTOMER, CUSTOMER, "not listed");
    telegram.push("message", json!({ "chat": { "id": CUSTOMER }, "date": "not listed, and broken" }));
    telegram.post(CUSTOMER, GROUP, json!({ "text": "a copy", "is_automatic_forward": true }));
    telegram.push("message", json!({ "message_id": "broken" }));
    let photo = json!([{ "file_id": "a", "file_unique_id": "b", "width": 1, "height": 1 }]);
    telegram.post(CUSTOMER, GROUP, json!({ "photo": photo, "caption": "the box 📦" }));
    telegram.post(CUSTOMER, GROUP, json!({ "photo": photo }));
    telegram.write(APPROVER, NEWS, "we have moved");
    let postroom = Postroom::watching(telegram.source().with("chats", [GROUP, NEWS]));
    postroom.json(&["run", "--once"]);

    assert_eq!(postroom.subjects(), ["first", "", "the box 📦", "[photo]", "we have moved"]);
    assert_eq!(postroom.log()[1].state, "quarantined");
    assert_eq!((health(&postroom)["ignored"].as_u64(), telegram.waiting()), (Some(6), 0));
}

#[test]
fn a_complaint_is_escalated_with_its_sender_and_link() {
    let (telegram, receiver) = (Telegram::start(), Receiver::start());
    telegram.write(CUSTOMER, STAFF, COMPLAINT);
    Postroom::watching(telegram.source()).add("notify", receiver.channel()).once();
    let [complaint] = &receiver.notifications("complaint")[..] else { panic!("{:?}", receiver.requests()) };
    assert_eq!(complaint["from"], format!("telegram:{CUSTOMER}"));
    assert_eq!(complaint["link"], "https://t.me/c/1000000002/1");
    assert_eq!(complaint["order_ids"], json!(["48213"]));
}

#[test]
fn ids_that_jump_down_are_taken_and_confirmed() {
    let telegram = Telegram::start();
    let postroom = Postroom::watching(telegram.source());
    telegram.write(CUSTOMER, GROUP, "high");
    postroom.once();
    telegram.restart_ids_at(17);
    telegram.write(CUSTOMER, GROUP, "low");
    postroom.once();
    assert_eq!(postroom.subjects(), ["high", "low"]);
    assert_eq!(telegram.waiting(), 0);
}

#[test]
fn a_group_that_becomes_a_supergroup_stays_allowed_and_no_other_gets_in() {
    let telegram = Telegram::start();
    let postroom = Postroom::watching(telegram.source().with("chats", [GROUP]));
    let (new, other) = (-1_001_000_000_009, -1_001_000_000_010);
    telegram.migrate(GROUP, new);
    telegram.migrate(STAFF, other);
    telegram.write(CUSTOMER, new, "at once");
    postroom.once();
    telegram.write(CUSTOMER, new, "after a restart");
    telegram.write(CUSTOMER, other, "never listed");
    postroom.once();
    assert_eq!(postroom.subjects(), ["at once", "after a restart"]);
}

#[test]
fn the_daemon_hears_of_a_message_through_a_held_call() {
    let telegram = Telegram::start();
    let postroom = Postroom::watching(telegram.source().with("poll", "1h"));
    let daemon = postroom.start();
    wait_until("a call is held", || telegram.calls("getUpdates").iter().any(|call| call.arguments["timeout"] == 50));
    telegram.write(CUSTOMER, GROUP, "hello");
    wait_until("it is confirmed", || telegram.waiting() == 0);
    wait_until("it is read", || postroom.subjects() == ["hello"]);
    let polls = telegram.calls("getUpdates");
    assert_eq!((&polls[1].arguments["timeout"], &polls[2].arguments["offset"]), (&json!(50), &json!(500_001)));
    daemon.stop();
}

#[test]
fn eleven_conflicts_make_the_source_unhealthy_until_it_recovers_by_itself() {
    let (telegram, receiver) = (Telegram::start(), Receiver::start());
    let conflict = Fault::Refuse(409, "Conflict: terminated by other getUpdates request", Value::Null);
    telegram.fail("getUpdates", vec![conflict; 11]);
    telegram.set_webhook("https://example.com/other");
    telegram.write(CUSTOMER, GROUP, "waiting");
    let mut postroom = Postroom::watching(telegram.source().with("poll", "100ms"));
    let daemon = postroom.set("alert_after", "1ms").add("notify", receiver.channel()).start();
    wait_until("all were refused", || telegram.calls("getUpdates").len() > 11);
    assert_eq!(health(&postroom)["healthy"], false);

    telegram.set_webhook("");
    wait_until("it is healthy", || health(&postroom)["healthy"] == true);
    wait_until("both alerts are sent", || receiver.notifications("alert").len() == 2);
    wait_until("the message is read", || postroom.subjects() == ["waiting"]);
    assert_eq!(telegram.methods(), ["getUpdates"]);
    daemon.stop().says("stop the other program");
}

#[test]
fn a_kill_between_receiving_and_confirming_loses_and_doubles_nothing() {
    let telegram = Telegram::start();
    telegram.write(CUSTOMER, GROUP, "one");
    telegram.fail("getUpdates", [Fault::Pass, Fault::Hang]);
    let postroom = Postroom::watching(telegram.source().with("timeout", "5m"));
    let daemon = postroom.start();
    wait_until("the confirmation is on its way", || telegram.calls("getUpdates").len() == 2);
    daemon.kill();
    assert_eq!((postroom.log().len(), telegram.waiting()), (1, 1));

    telegram.write(CUSTOMER, GROUP, "two");
    postroom.once();
    assert_eq!(postroom.subjects(), ["one", "two"]);
}

#[test]
fn a_kill_before_the_commit_confirms_nothing() {
    let telegram = Telegram::start();
    // Answering the press holds the batch between its receipt and its commit.
    let button = json!({ "text": "Go", "callback_data": "unknown" });
    let chat = json!({ "id": GROUP, "type": "group" });
    let message =
        json!({ "message_id": 1, "date": 0, "chat": chat, "reply_markup": { "inline_keyboard": [[button]] } });
    telegram.write(CUSTOMER, GROUP, "one");
    telegram.press(CUSTOMER, &message, "Go");
    telegram.fail("answerCallbackQuery", [Fault::Hang]);
    let postroom = Postroom::watching(telegram.source());
    let daemon = postroom.start();
    wait_until("the batch is in hand", || !telegram.calls("answerCallbackQuery").is_empty());
    daemon.kill();
    assert_eq!((postroom.log().len(), telegram.waiting()), (0, 2));

    postroom.once();
    assert_eq!(postroom.subjects(), ["one"]);
}

#[test]
fn the_hook_stores_what_is_authentic_once_and_nothing_else() {
    let telegram = Telegram::start();
    let mut postroom = Postroom::watching(telegram.hook_source().with("webhook_secret", json!({ "file": "secret" })));
    postroom.write("secret", format!("{HOOK_SECRET} \n"));
    let daemon = postroom.start();
    let update = telegram.write(CUSTOMER, GROUP, "hello 👋");
    for secret in [None, Some("hook_Secret-2"), Some("hook_Secret-"), Some("")] {
        assert_eq!(post_to_hook(&daemon, secret, &update.to_string()).0, 401);
    }
    assert_eq!(postroom.log(), []);

    for body in [&update.to_string(), "not JSON", &update.to_string(), "not JSON", r#"{"update_id":9,"poll":{}}"#] {
        assert_eq!(post_to_hook(&daemon, Some(HOOK_SECRET), body), (200, String::new()));
    }
    daemon.kill();
    assert!(telegram.methods().is_empty());

    // Telegram never saw the 200, and the operator now polls, under another name and with a new secret.
    let token = "7000000001:rotated";
    telegram.change_token(token);
    postroom.replace("source", telegram.source().with("name", "renamed").with("token", token)).json(&["run", "--once"]);
    let log: Vec<_> = postroom.log().into_iter().map(|message| (message.subject, message.state)).collect();
    assert_eq!(log, [(Some("hello 👋".into()), "done".into()), (None, "quarantined".into())]);
    assert_eq!(telegram.waiting(), 0);
}

#[test]
fn a_hook_whose_secret_is_missing_does_not_start_and_a_poller_has_no_hook() {
    let telegram = Telegram::start();
    let mut postroom = Postroom::watching(telegram.source().with("webhook_secret", json!({ "env": "HOOK_SECRET" })));
    postroom.run(&["run"]).exits(3).says("HOOK_SECRET");
    let daemon = postroom.replace("source", telegram.source()).start();
    assert_eq!(post_to_hook(&daemon, Some(HOOK_SECRET), "{}").0, 404);
}

#[test]
fn the_preflight_only_reads() {
    let telegram = Telegram::start();
    telegram.write(CUSTOMER, GROUP, "waiting");
    let mut postroom = Postroom::watching(telegram.source().with("chats", [GROUP, 12]));
    postroom.add("notify", telegram.channel());
    postroom.json(&["--preflight-only"]).says("1 update waiting").says("chat not found").ends(0, "preflight_passed");

    telegram.set_webhook("https://example.com/private-path");
    assert!(!postroom.run(&["--preflight-only"]).exits(1).says("cannot be polled").text().contains("private-path"));
    postroom.replace("source", telegram.hook_source()).run(&["--preflight-only"]).exits(0);
    postroom.replace("notify", telegram.channel().with("chat_id", 12)).run(&["--preflight-only"]).exits(1);
    telegram.change_token("7000000001:revoked");
    postroom.json(&["--preflight-only"]).ends(3, "blocked");
    assert_eq!(telegram.methods(), ["getChat", "getMe", "getWebhookInfo"]);
}

#[test]
fn no_failure_shows_the_token_and_no_redirect_is_followed() {
    let (telegram, closed) = (Telegram::start(), Port::reserve());
    let mut postroom = Postroom::watching(telegram.source().with("timeout", "2s"));
    let mut seen = String::new();
    for (fault, words) in [(Fault::Hang, "deadline"), (Fault::Page(502), "502"), (Fault::Page(307), "307")] {
        telegram.fail("getUpdates", [fault]);
        seen += &postroom.run(&["run", "--once"]).exits(1).says(words).text();
        seen += &postroom.status().to_string();
    }
    postroom.replace("source", telegram.source().with("api_url", format!("http://127.0.0.1:{}", closed.number)));
    seen += &postroom.run(&["run", "--once"]).exits(1).says("refused").text();
    seen += &postroom.run(&["--preflight-only"]).exits(1).text();
    seen.extend(files_in(&postroom.path("data")).iter().map(|file| read_text(file)));
    assert!(!seen.contains(TOKEN.split_once(':').unwrap().1) && !seen.contains("/bot"));
    assert_eq!(telegram.methods(), ["getUpdates"]);
}

#[test]
fn mistakes_in_the_configuration_are_named() {
    let telegram = Telegram::start();
    let refused = |postroom: &Postroom, words| drop(postroom.run(&["status"]).exits(2).says(words));
    refused(&Postroom::watching(telegram.source().with("approvers", ["@tendai"])), "numeric id");
    refused(&Postroom::watching(telegram.source().with("api_url", "http://example.com")), "allow_plaintext");
    refused(Postroom::watching(telegram.source()).add("source", telegram.source().with("name", "twin")), "the same");
    refused(Postroom::watching(telegram.source()).add("notify", telegram.channel().with("chat_id", "x")), "chat's id");
    Postroom::watching(telegram.source().with("token", "secret")).run(&["--preflight-only"]).exits(3).says("BotFather");
}
