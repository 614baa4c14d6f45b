//! A complaint reaches a person, through each channel, once.

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::Utc;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

use crate::support::dovecot::Dovecot;
use crate::support::exim::Exim;
use crate::support::imap::INBOX;
use crate::support::mail::{CUSTOMER, Mail, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::{OWNER, wait_until};

fn with_a_complaint() -> (Maildir, Postroom) {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::complaint("Broken")]);
    let postroom = Postroom::watching(maildir.source());
    (maildir, postroom)
}

#[test]
fn a_webhook_is_signed_as_standard_webhooks() {
    let key = "a key of twenty-four bytes or more";
    for secret in [format!("whsec_{}", BASE64_STANDARD.encode(key)), key.to_owned()] {
        let ((_maildir, mut postroom), channel) = (with_a_complaint(), Receiver::start());
        let started = Utc::now().timestamp();
        postroom.add("notify", channel.channel().with("secret", secret)).once();

        let request = &channel.requests()[0];
        let (id, timestamp) = (request.header("webhook-id"), request.header("webhook-timestamp"));
        let mut mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap();
        mac.update(format!("{id}.{timestamp}.").as_bytes());
        mac.update(&request.body);
        let signature = BASE64_STANDARD.encode(mac.finalize().into_bytes());
        assert_eq!(request.header("webhook-signature"), format!("v1,{signature}"));
        assert!((started..=Utc::now().timestamp()).contains(&timestamp.parse().unwrap()));

        let body = request.json();
        let fields = ["id", "kind", "priority", "source", "from", "subject", "order_ids"].map(|field| &body[field]);
        assert_eq!(json!(fields), json!([id, "complaint", "high", "local", CUSTOMER, "Broken", [ORDER_ID]]));
        assert!(!body["summary"].as_str().unwrap().is_empty());
    }
}

#[test]
fn a_channel_that_is_down_gets_the_same_notification_later_and_holds_up_no_other() {
    let ((_maildir, mut postroom), down, up) = (with_a_complaint(), Receiver::start(), Receiver::start());
    down.answer(503, "");
    postroom.add("notify", down.channel()).add("notify", up.channel().with("name", "backup"));

    postroom.verify(&postroom.once_failing());
    let mut actions = postroom.logged("Broken").actions();
    actions.sort();
    assert_eq!(actions, ["escalate done", "escalate ready"]);

    down.answer(200, "");
    postroom.verify(&postroom.once());
    assert_eq!(postroom.logged("Broken").actions(), ["escalate done"; 2]);
    let attempts = down.notifications("complaint");
    assert!(attempts.len() > 1 && attempts.iter().all(|attempt| *attempt == attempts[0]), "{attempts:?}");
    assert_eq!(up.requests().len(), 1);
}

#[test]
fn a_webhooks_status_counts_however_long_its_answer_is() {
    let ((_maildir, mut postroom), channel) = (with_a_complaint(), Receiver::start());
    let page = "a".repeat(2 << 20);
    channel.answer(503, &page);
    postroom.add("notify", channel.channel()).once_failing();
    assert_eq!(postroom.logged("Broken").actions(), ["escalate ready"]);

    channel.answer(200, &page);
    postroom.verify(&postroom.once());
    assert_eq!(postroom.logged("Broken").actions(), ["escalate done"]);
}

#[test]
fn the_daemon_retries_a_channel_by_itself() {
    let ((_maildir, mut postroom), channel) = (with_a_complaint(), Receiver::start());
    let mut statuses = [503].into_iter();
    channel.answer_with(move |_| (statuses.next().unwrap_or(200), String::new()));
    let _daemon = postroom.add("notify", channel.channel()).start();
    postroom.wait_for("Broken", &["escalate done"]);
    assert_eq!(channel.requests().len(), 2);
}

#[test]
fn with_no_channel_the_case_shows_in_the_log_and_in_status() {
    let (_maildir, postroom) = with_a_complaint();
    let output = postroom.json(&["run", "--once"]).exits(0);
    assert!(output.stderr.contains(ORDER_ID), "{}", output.stderr);
    assert_eq!(postroom.logged("Broken").actions(), ["escalate done"]);
    assert_eq!(postroom.status()["cases"]["open"], 1);
}

#[test]
fn an_escalation_mail_arrives_and_causes_nothing_when_it_comes_back() {
    let dovecot = Dovecot::start();
    let (exim, mailbox) = (Exim::start(&dovecot, OWNER), dovecot.mailbox());
    mailbox.deliver([&Mail::complaint("Broken")]);
    let mut postroom = Postroom::watching(dovecot.source());
    postroom.add("notify", exim.channel(OWNER)).once();

    wait_until("Exim has delivered", || mailbox.list(INBOX).len() == 2);
    let escalation = mailbox.list(INBOX).remove(1);
    assert!(escalation.subject().contains("Broken"), "{escalation:?}");
    assert!(escalation.text().contains(ORDER_ID) && escalation.text().contains(CUSTOMER), "{}", escalation.text());
    assert_eq!(escalation.header("Auto-Submitted"), "auto-generated");
    assert_eq!(escalation.header("X-Postroom-Action"), postroom.log()[0].actions[0].id);

    postroom.once();
    let actions: Vec<_> = postroom.log().iter().map(|message| message.actions()).collect();
    assert_eq!(actions, [vec!["escalate done"], vec![]]);
}

#[test]
fn a_subject_cannot_add_a_header_to_the_escalation_mail() {
    let (dovecot, oncall) = (Dovecot::start(), "oncall@example.com");
    let (exim, mailbox) = (Exim::start(&dovecot, oncall), dovecot.mailbox_of(oncall));
    mailbox.list(INBOX);
    dovecot.mailbox().deliver([&Mail::complaint("=?utf-8?q?Broken=0D=0AX-Added:_yes?=")]);
    Postroom::watching(dovecot.source()).add("notify", exim.channel(oncall)).once();

    wait_until("Exim has delivered", || mailbox.list(INBOX).len() == 1);
    assert_eq!(mailbox.list(INBOX)[0].header("X-Added"), "");
}
