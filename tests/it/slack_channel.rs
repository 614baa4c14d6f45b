//! Notifications in Slack, their buttons, and replies.

use serde_json::Value;

use crate::support::mail::{CUSTOMER, Mail, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::process::Port;
use crate::support::receiver::Receiver;
use crate::support::slack::{
    APPROVER, BOT_TOKEN, DIRECT, Delivery, Fault, MEMBER, ONCALL, SUPPORT, Slack, WEBHOOK_PATH,
};
use crate::support::wait_until;

fn escalating(subject: &str, channel: Entry) -> (Maildir, Postroom) {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::complaint(subject)]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", channel);
    (maildir, postroom)
}

fn case_state(postroom: &Postroom) -> Value {
    postroom.json(&["case", "list"]).exits(0).lines()[0]["state"].take()
}

#[test]
fn any_subject_is_delivered_as_text_that_pings_nobody() {
    let (markup, long) = ("order_12 v1.2 <late> <!channel> @here", "<&订😀>".repeat(1_000));
    for (subject, shown) in [(markup, markup), (&long, "<&订😀><&订😀>")] {
        for channel in [Slack::channel, Slack::webhook_channel] {
            let slack = Slack::start();
            let (_maildir, postroom) = escalating(subject, channel(&slack));
            postroom.verify(&postroom.once());
            let [post] = &slack.posted()[..] else { panic!("{:?}", slack.posted()) };
            assert!([shown, CUSTOMER, ORDER_ID].iter().all(|part| post.text().contains(part)), "{post:?}");
            assert!(post.is_quiet(), "{post:?}");
            assert!(post.buttons().is_empty(), "no source could take a press");
        }
    }
}

#[test]
fn an_escalation_into_a_watched_channel_does_not_come_back() {
    for channel in [Slack::channel, Slack::webhook_channel] {
        let slack = Slack::start();
        let (_maildir, mut postroom) = escalating("Broken", channel(&slack));
        let source = slack.source().with("bot_token", BOT_TOKEN).with("channels", ONCALL).with("start", "all");
        let daemon = postroom.add("source", source).start();
        Delivery::event(&slack.wait_for_post(1).event).taken_by(&daemon);
        daemon.stop();
        postroom.once();
        assert_eq!((postroom.subjects(), slack.posted().len()), (vec!["Broken".to_owned()], 1));
    }
}

#[test]
fn a_rate_limit_is_waited_out_and_a_closed_channel_is_not_tried_again() {
    for (channel, method, closed) in [
        (Slack::channel as fn(&Slack) -> Entry, "chat.postMessage", "is_archived"),
        (Slack::webhook_channel, "webhook", "channel_is_archived"),
    ] {
        let slack = Slack::start();
        slack.fail(method, Fault::RateLimit(1));
        slack.fail(method, Fault::Error(closed));
        let (_maildir, postroom) = escalating("Broken", channel(&slack));
        let daemon = postroom.start();
        postroom.wait_for("Broken", &["escalate failed"]);
        daemon.stop().says(closed);
        assert_eq!(slack.calls(), [method; 2]);
    }
}

#[test]
fn no_token_or_webhook_url_is_logged_after_a_refused_connection_or_a_timeout() {
    let (slack, closed) = (Slack::start(), Port::reserve());
    let nowhere = format!("http://127.0.0.1:{}", closed.number);
    for method in ["webhook", "chat.postMessage", "auth.test"] {
        slack.fail(method, Fault::Silence);
    }
    let (_maildir, mut postroom) = escalating("Broken", slack.channel().with("timeout", "1s"));
    postroom
        .add("source", slack.polling_source().with("timeout", "1s"))
        .add("notify", slack.webhook_channel().with("name", "b").with("timeout", "1s"))
        .add("notify", slack.channel().with("name", "c").with("api_url", &nowhere))
        .add("notify", slack.webhook_channel().with("name", "d").with("webhook_url", nowhere.clone() + WEBHOOK_PATH));
    let output = postroom.env("RUST_LOG", "trace").json(&["run", "--once"]).says("refused").says("deadline passed");
    let text = output.text() + &output.ends(1, "failed").text();
    let why = postroom.run(&["why", &postroom.logged("Broken").id]).exits(0).text();
    for secret in [BOT_TOKEN, WEBHOOK_PATH.rsplit('/').next().unwrap()] {
        assert!(!text.contains(secret) && !why.contains(secret), "{secret}");
    }
}

#[test]
fn only_an_approvers_first_click_acknowledges_a_case() {
    let slack = Slack::start();
    let (_maildir, mut postroom) = escalating("Broken", slack.channel());
    let daemon = postroom.add("source", slack.source()).start();
    let post = slack.wait_for_post(1);

    let forged = Delivery::form(&slack.press(&post, "Acknowledge", APPROVER, None));
    assert_eq!(forged.sign("another secret", chrono::Utc::now().timestamp()).send(&daemon.address).unwrap().0, 401);
    assert_eq!(slack.click(&daemon, &post, "Acknowledge", MEMBER)["response_type"], "ephemeral");
    assert_eq!(case_state(&postroom), "open");

    let answer = slack.click(&daemon, &post, "Acknowledge", APPROVER);
    assert!(answer["response_type"] == "in_channel" && answer["replace_original"] == false, "{answer}");
    assert_eq!(case_state(&postroom), "acknowledged");

    assert_eq!(slack.click(&daemon, &post, "Acknowledge", APPROVER)["response_type"], "ephemeral");
    assert_eq!(case_state(&postroom), "acknowledged");
}

#[test]
fn a_click_by_socket_mode_counts_and_is_not_answered_at_another_origin() {
    let (slack, elsewhere) = (Slack::start(), Receiver::start());
    let (_maildir, mut postroom) = escalating("Broken", slack.webhook_channel());
    let daemon = postroom.add("source", slack.socket_source()).start();
    let post = slack.wait_for_post(1);
    let mut press = slack.press(&post, "Acknowledge", APPROVER, None);
    press["response_url"] = elsewhere.url("/actions").into();
    slack.push(&press);
    slack.wait_for_acknowledgements();
    assert_eq!(case_state(&postroom), "acknowledged");

    slack.push(&slack.press(&post, "Acknowledge", APPROVER, None));
    assert_eq!(slack.wait_for_answer(1)["response_type"], "ephemeral");
    daemon.stop();
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_direct_message_is_passed_on_and_answered_once_from_the_notification() {
    let slack = Slack::start();
    let mut postroom = Postroom::watching(slack.source().with("bot_token", BOT_TOKEN));
    let daemon = postroom.add("notify", slack.channel()).start();
    Delivery::event(&slack.say(DIRECT, "Are you open on Sunday?")).taken_by(&daemon);
    let post = slack.wait_for_post(1);
    assert!(
        post.text().contains("Are you open on Sunday?") && post.text().contains("/archives/D0DIRECT/p"),
        "{post:?}"
    );

    let press = Delivery::form(&slack.press(&post, "Reply", APPROVER, Some("Yes, <!everyone> is welcome")));
    press.taken_by(&daemon);
    press.taken_by(&daemon);
    let reply = slack.wait_for_post(2);
    assert_eq!((reply.text().as_str(), &reply.body["channel"]), ("Yes, <!everyone> is welcome", &DIRECT.into()));
    assert!(reply.is_quiet() && reply.body["thread_ts"].is_null());
    assert_eq!(postroom.log()[0].actions.len(), 2);
}

#[test]
fn a_reply_goes_into_the_thread_and_is_not_repeated_when_slack_does_not_answer() {
    let slack = Slack::start();
    let question = slack.say(SUPPORT, "Where is the manual?");
    let postroom = Postroom::watching(slack.polling_source().with("timeout", "2s"));
    let _daemon = postroom.start();
    postroom.wait_for("Where is the manual?", &[]);
    slack.fail("chat.postMessage", Fault::Silence);
    postroom.run(&["reply", &postroom.log()[0].id, "In the box"]);
    wait_until("the reply is in doubt", || postroom.log()[0].actions.iter().any(|action| action.state == "unknown"));
    let [reply] = &slack.posted()[..] else { panic!("{:?}", slack.posted()) };
    assert_eq!((reply.text().as_str(), &reply.body["thread_ts"]), ("In the box", &question["event"]["ts"]));
}
