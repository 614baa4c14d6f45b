//! Telegram as a channel: notifications, their buttons, and replies.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::postroom::{Daemon, Entry, Postroom};
use crate::support::telegram::{APPROVER, CUSTOMER, Fault, GROUP, NEWS, STAFF, TOKEN, Telegram};
use crate::support::wait_until;
use crate::telegram::COMPLAINT;

const QUESTION: &str = "Are you open on Sundays?";
const PROMPT: &str = "reply to this message";

/// A daemon whose bot reads, has an approver, and notifies the staff.
struct Desk {
    telegram: Telegram,
    postroom: Postroom,
    daemon: Daemon,
    hook: bool,
}

impl Desk {
    fn open(hook: bool) -> Self {
        let telegram = Telegram::start();
        let source = if hook { telegram.hook_source() } else { telegram.source() };
        // The staff's chat is not read, and its presses count all the same.
        let mut postroom = Postroom::watching(source.with("approvers", [APPROVER]).with("chats", [CUSTOMER, GROUP]));
        let daemon = postroom.add("notify", telegram.channel()).start();
        Self { telegram, postroom, daemon, hook }
    }

    /// Returns once Postroom has acknowledged what `act` causes.
    fn step(&self, act: impl FnOnce(&Telegram) -> Value) -> Value {
        let update = act(&self.telegram);
        if self.hook {
            self.telegram.deliver(&self.daemon);
        }
        wait_until("the update is acknowledged", || self.telegram.waiting() == 0);
        update
    }

    fn case(&self) -> Value {
        let cases = self.postroom.json(&["case", "list"]).exits(0).lines();
        assert_eq!(cases.len(), 1, "{cases:?}");
        cases[0].clone()
    }

    fn replies(&self) -> usize {
        let log = self.postroom.log();
        log.iter().flat_map(|message| &message.actions).filter(|action| action.kind == "reply").count()
    }
}

fn notifying(telegram: &Telegram, channel: Entry) -> Postroom {
    let mut postroom = Postroom::watching(telegram.source());
    postroom.add("notify", channel);
    postroom
}

#[test]
fn a_strangers_text_is_delivered_as_text_and_pings_nobody() {
    let telegram = Telegram::start();
    let subject = "order_12 v1.2 <late> <!channel>";
    telegram.write(CUSTOMER, GROUP, &format!("{subject} @tendai /stop {COMPLAINT} {}", "😀".repeat(2500)));
    notifying(&telegram, telegram.channel()).once();

    let [sent] = &telegram.sent(STAFF)[..] else { panic!("{:?}", telegram.calls("sendMessage")) };
    let text = sent["text"].as_str().unwrap();
    assert!(text.contains(subject) && text.contains("tendai") && text.contains("postroom why"), "{text}");
    assert!(!text.contains("@tendai") && !text.contains("/stop"), "{text}");
    assert_eq!(telegram.calls("sendMessage")[0].arguments["link_preview_options"], json!({ "is_disabled": true }));
    assert_eq!(sent["reply_markup"], Value::Null, "nobody may press");
}

#[test]
fn buttons_are_left_off_when_the_approvers_use_another_bot() {
    let (reader, writer) = (Telegram::start(), Telegram::start());
    let token = TOKEN.replace("7000000001", "7000000002");
    reader.change_token(&token);
    reader.write(CUSTOMER, GROUP, COMPLAINT);
    let mut postroom = Postroom::watching(reader.source().with("token", token).with("approvers", [APPROVER]));
    postroom.add("notify", writer.channel().with("chat_id", "@shop_news")).once();
    assert_eq!(writer.wait_for(NEWS, "48213")["reply_markup"], Value::Null);
}

#[test]
fn a_notification_outlasts_a_rate_limit_and_a_bad_gateway() {
    let telegram = Telegram::start();
    let limit = Fault::Refuse(429, "Too Many Requests: retry after 3", json!({ "retry_after": 3 }));
    telegram.fail("sendMessage", [limit, Fault::Page(502)]);
    telegram.write(CUSTOMER, GROUP, COMPLAINT);
    let postroom = notifying(&telegram, telegram.channel());
    let _daemon = postroom.start();
    postroom.wait_for(COMPLAINT, &["escalate done"]);
    let calls = telegram.calls("sendMessage");
    assert_eq!((calls.len(), telegram.sent(STAFF).len()), (3, 1));
    assert!(calls[1].at - calls[0].at >= Duration::from_millis(2900), "retry_after was not honoured");
}

#[test]
fn notifications_follow_a_group_that_became_a_supergroup() {
    let (telegram, new) = (Telegram::start(), -1_001_000_000_009);
    telegram.migrate(GROUP, new);
    telegram.write(CUSTOMER, CUSTOMER, COMPLAINT);
    telegram.write(APPROVER, APPROVER, &COMPLAINT.replace("48213", "99120"));
    let postroom = notifying(&telegram, telegram.channel().with("chat_id", GROUP.to_string()));
    postroom.run(&["run", "--once"]).exits(0).says(&new.to_string());
    assert_eq!((telegram.sent(new).len(), telegram.calls("sendMessage").len()), (2, 3));
}

#[test]
fn only_an_approvers_first_press_acknowledges_a_case() {
    for hook in [false, true] {
        let desk = Desk::open(hook);
        desk.step(|telegram| telegram.write(CUSTOMER, GROUP, COMPLAINT));
        let notification = desk.telegram.wait_for(STAFF, "48213");
        desk.step(|telegram| telegram.press(CUSTOMER, &notification, "Acknowledge"));
        assert_eq!(desk.case()["state"], "open");

        desk.step(|telegram| telegram.press(APPROVER, &notification, "Acknowledge"));
        let acknowledged = desk.case();
        assert_eq!(acknowledged["state"], "acknowledged");
        desk.step(|telegram| telegram.press(APPROVER, &notification, "Acknowledge"));
        assert_eq!(desk.case(), acknowledged);
        let answers = desk.telegram.answers();
        assert!(answers.len() == 3 && answers[0] != answers[1] && answers[1] != answers[2], "{answers:?}");
    }
}

#[test]
fn a_press_stands_though_it_is_too_old_to_answer() {
    let desk = Desk::open(false);
    desk.telegram.fail("answerCallbackQuery", [Fault::Refuse(400, "Bad Request: query is too old", Value::Null)]);
    desk.step(|telegram| telegram.write(CUSTOMER, GROUP, COMPLAINT));
    desk.step(|telegram| telegram.press(APPROVER, &telegram.wait_for(STAFF, "48213"), "Acknowledge"));
    assert_eq!(desk.case()["state"], "acknowledged");
    assert_eq!(desk.telegram.calls("answerCallbackQuery").len(), 1);
}

#[test]
fn a_private_message_is_passed_on_and_answered_once_by_the_reply_button() {
    for hook in [false, true] {
        let desk = Desk::open(hook);
        desk.step(|telegram| telegram.write(CUSTOMER, CUSTOMER, QUESTION));
        let notification = desk.telegram.wait_for(STAFF, QUESTION);
        desk.step(|telegram| telegram.press(CUSTOMER, &notification, "Reply"));
        assert_eq!(desk.telegram.sent(STAFF).len(), 1, "somebody who is no approver was prompted");

        desk.step(|telegram| telegram.press(APPROVER, &notification, "Reply"));
        let prompt = desk.telegram.wait_for(STAFF, PROMPT);
        let markup = desk.telegram.calls("sendMessage").pop().unwrap().arguments["reply_markup"].take();
        assert_eq!(markup, json!({ "force_reply": true, "selective": true }));
        desk.step(|telegram| telegram.reply(CUSTOMER, &prompt, "Never"));
        let answer = desk.step(|telegram| telegram.reply(APPROVER, &prompt, "Yes, from ten."));
        desk.step(|telegram| telegram.push("message", answer["message"].clone()));

        assert_eq!(desk.telegram.wait_for(CUSTOMER, "")["text"], "Yes, from ten.");
        assert_eq!((desk.postroom.subjects(), desk.replies()), (vec![QUESTION.to_owned()], 1));
    }
}

#[test]
fn a_strangers_text_cannot_pose_as_a_prompt() {
    let desk = Desk::open(false);
    desk.step(|telegram| telegram.write(CUSTOMER, CUSTOMER, QUESTION));
    desk.step(|telegram| telegram.press(APPROVER, &telegram.wait_for(STAFF, QUESTION), "Reply"));
    let prompt = desk.telegram.wait_for(STAFF, PROMPT);
    let text = prompt["text"].as_str().unwrap();

    // A copy under the stranger's own name, a copy that the bot passes on, and the bot's words for another message.
    let copy = desk.step(|telegram| telegram.write(CUSTOMER, STAFF, text))["message"].take();
    desk.step(|telegram| telegram.write(CUSTOMER, CUSTOMER, text));
    wait_until("the copy is passed on", || desk.telegram.sent(STAFF).len() == 3);
    let mut altered = prompt.clone();
    altered["text"] = json!(text.replace(&desk.postroom.log()[0].id, &desk.postroom.log()[1].id));
    for parent in [copy, desk.telegram.sent(STAFF).remove(2), altered] {
        desk.step(|telegram| telegram.reply(APPROVER, &parent, "Just between us"));
    }
    assert_eq!(desk.replies(), 0);
    desk.step(|telegram| telegram.reply(APPROVER, &prompt, "Yes"));
    assert_eq!(desk.replies(), 1);
}

#[test]
fn the_reply_command_answers_under_the_message_and_never_repeats_in_doubt() {
    let telegram = Telegram::start();
    telegram.write(CUSTOMER, CUSTOMER, QUESTION);
    let postroom = notifying(&telegram, telegram.channel());
    postroom.once();
    let id = postroom.logged(QUESTION).id;
    postroom.run(&["reply", &id, "Yes, *from* ten."]).exits(0);
    assert_eq!(telegram.wait_for(CUSTOMER, "")["text"], "Yes, *from* ten.");
    assert_eq!(telegram.calls("sendMessage")[1].arguments["reply_parameters"]["message_id"], 1);

    postroom.run(&["reply", &id, &"😀".repeat(2049)]).exits(1).says("shorter");
    telegram.fail("sendMessage", [Fault::Page(502)]);
    postroom.run(&["reply", &id, "Until four."]).exits(1);
    postroom.json(&["run", "--once"]);
    assert!(postroom.logged(QUESTION).actions().contains(&"reply unknown".to_owned()));
    let sent = telegram.calls("sendMessage");
    assert_eq!(sent.iter().filter(|call| call.arguments["chat_id"] == CUSTOMER).count(), 2);
    for words in ["was not sent", "may not have been sent"] {
        telegram.wait_for(STAFF, words);
    }
}
