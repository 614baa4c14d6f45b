//! The newer kinds of chat message, and those that ask for the bot.

use serde_json::json;

use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::slack::{self, Delivery, Fault, SUPPORT, Slack};
use crate::support::telegram::{CUSTOMER, GROUP, NEWS_DIRECT, Telegram};
use crate::support::wait_until;
use crate::telegram::COMPLAINT;

#[test]
fn a_complaint_that_is_forwarded_in_slack_is_escalated_by_hook_and_by_polling() {
    for polled in [false, true] {
        let (slack, oncall) = (Slack::start(), Receiver::start());
        let mut postroom = Postroom::watching(if polled { slack.polling_source() } else { slack.source() });
        let shared = json!({ "is_share": true, "text": COMPLAINT, "author_id": "U0OTHER" });
        let event = slack.add(SUPPORT, json!({ "user": slack::MEMBER, "text": "", "attachments": [shared] }));
        let daemon = postroom.add("notify", oncall.channel()).start();
        if !polled {
            Delivery::event(&event).taken_by(&daemon);
        }
        wait_until("it is escalated", || oncall.notifications("complaint").len() == 1);
        assert_eq!(oncall.notifications("complaint")[0]["order_ids"], json!(["48213"]));
    }
}

#[test]
fn a_thread_that_slack_refuses_holds_up_nothing_else_and_is_reported() {
    let slack = Slack::start();
    slack.say_under(&slack.say(SUPPORT, "First"), "A reply");
    slack.say(SUPPORT, "Second");
    let postroom = Postroom::watching(slack.polling_source());
    for command in [&["--preflight-only"][..], &["run", "--once"]] {
        slack.fail("conversations.replies", Fault::Error("not_allowed_token_type"));
        postroom.run(command).exits(1).says("replies in threads cannot be polled");
    }
    assert_eq!(postroom.subjects(), ["First", "Second"]);
    postroom.once();
    assert_eq!(postroom.subjects(), ["First", "Second", "A reply"]);
}

#[test]
fn a_formatted_complaint_in_a_channels_direct_messages_is_escalated_and_can_be_answered() {
    let (telegram, oncall) = (Telegram::start(), Receiver::start());
    let rich = json!({ "blocks": [{ "type": "paragraph", "text": [{ "type": "bold", "text": COMPLAINT }] }] });
    telegram.post(CUSTOMER, NEWS_DIRECT, json!({ "rich_message": rich, "direct_messages_topic": { "topic_id": 77 } }));
    telegram.post(CUSTOMER, GROUP, json!({ "chat_owner_changed": { "new_owner": { "id": CUSTOMER } } }));
    let mut postroom = Postroom::watching(telegram.source());
    postroom.add("notify", oncall.channel()).once();
    assert_eq!((postroom.subjects(), oncall.notifications("complaint").len()), (vec![COMPLAINT.to_owned()], 1));

    postroom.run(&["reply", &postroom.log()[0].id, "We will refund it."]).exits(0);
    assert_eq!(telegram.calls("sendMessage")[0].arguments["direct_messages_topic_id"], 77);
    assert_eq!(telegram.sent(NEWS_DIRECT).len(), 1);
}

#[test]
fn a_mention_of_the_bot_is_passed_on_with_its_authors_name_but_start_is_not() {
    let (telegram, slack, oncall) = (Telegram::start(), Slack::start(), Receiver::start());
    for (chat, text) in [(CUSTOMER, "/start"), (CUSTOMER, "/start ad-7"), (GROUP, "/start@desk_bot")] {
        telegram.write(CUSTOMER, chat, text);
    }
    for text in ["Nice weather", "/roll@dice_bot", "/ask@desk_bot are you open?"] {
        telegram.write(CUSTOMER, GROUP, text);
    }
    slack.say(SUPPORT, "Nice weather");
    let (text, profile) = (format!("<@{}> are you open?", slack::BOT_USER), json!({ "real_name": "Kim Example" }));
    slack.add(SUPPORT, json!({ "user": slack::MEMBER, "user_profile": profile, "text": text }));
    Postroom::watching(telegram.source()).add("source", slack.polling_source()).add("notify", oncall.channel()).once();

    let mut names: Vec<_> = oncall.notifications("message").iter().map(|it| it["from_name"].to_string()).collect();
    names.sort();
    assert_eq!(names, [r#""Kim Example""#, r#""Marisol""#]);
}
