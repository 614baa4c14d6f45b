//! The language model when it is down, slow, refused or spent, and its preflight.

use std::time::Duration;

use serde_json::json;

use crate::llm::{Desk, opinion, vague};
use crate::support::llm::{Answer, KEY, Model};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::wait_until;

impl Desk {
    fn deliver_copies(&self, mail: &Mail, count: usize) {
        for _ in 0..count {
            self.maildir
                .deliver([&mail.clone().with("Message-ID", &format!("<{}@example.org>", rand::random::<u64>()))]);
        }
    }

    fn alerts(&self) -> Vec<String> {
        self.receiver
            .notifications("alert")
            .iter()
            .map(|alert| format!("{} {}", alert["subject"], alert["summary"]))
            .collect()
    }

    fn states(&self) -> Vec<String> {
        self.postroom.log().into_iter().map(|message| message.state).collect()
    }
}

#[test]
fn a_failing_model_is_left_alone_the_mail_is_handled_and_one_alert_goes_out() {
    let mail = vague();
    for (keys, answer, calls_a_run, words) in [
        (json!({ "timeout": "2s" }), opinion("other").held(), 1, "is down"),
        (json!({}), Answer::error(503, "overloaded", "busy"), 2, "is down"),
        (json!({}), Answer::error(429, "insufficient_quota", ""), 1, "out of credit"),
        (json!({}), Answer::text("I am only a small model."), 10, "no usable answers"),
    ] {
        let desk = Desk::new(keys);
        desk.model.always(answer);
        for _ in 0..2 {
            desk.deliver_copies(&mail, 8);
            desk.maildir.deliver([&Mail::promotion("Sale")]);
            desk.postroom.once();
        }
        assert_eq!(desk.states(), ["done"; 18]);
        assert_eq!(desk.actions(), ["archive done"; 2]);
        assert_eq!(desk.model.requests().len(), 2 * calls_a_run, "{words}");
        assert!(matches!(desk.alerts().as_slice(), [alert] if alert.contains(words)), "{:?}", desk.alerts());
    }
}

#[test]
fn one_hiccup_costs_neither_a_verdict_nor_an_alert() {
    let desk = Desk::new(json!({}));
    desk.model.queue([Answer::error(429, "rate_limit_exceeded", "slow down"), opinion("complaint")]);
    desk.maildir.deliver([&vague()]);
    desk.postroom.once();
    assert_eq!((desk.labels(), desk.alerts()), (vec!["complaint".into()], vec![]));
}

#[test]
fn the_daily_budget_holds_across_restarts() {
    let (desk, mail) = (Desk::new(json!({ "daily_tokens": 300 })), vague());
    desk.model.always(opinion("other"));
    for _ in 0..3 {
        desk.deliver_copies(&mail, 2);
        desk.postroom.once();
    }
    assert_eq!((desk.model.requests().len(), desk.labels().len()), (3, 6), "each answer costs 120");
    assert!(matches!(desk.alerts().as_slice(), [alert] if alert.contains("daily_tokens")), "{:?}", desk.alerts());
}

#[test]
fn an_answer_is_not_asked_for_again_after_a_kill() {
    let desk = Desk::new(json!({}));
    desk.deliver_copies(&vague(), 2);
    desk.model.queue([opinion("complaint"), opinion("other").held()]);
    desk.model.always(opinion("marketing"));
    let daemon = desk.postroom.start();
    wait_until("the second question is asked", || desk.model.requests().len() == 2);
    daemon.kill();

    let bundle = desk.postroom.once();

    assert_eq!((desk.labels(), desk.model.requests().len()), (vec!["complaint".into(), "marketing".into()], 3));
    let triaged = bundle.entries().into_iter().find(|entry| entry["fact"] == "triaged").unwrap();
    assert_eq!(triaged["receipts"][0]["service"], "llm");
}

#[test]
fn stopping_in_mid_question_is_not_held_against_the_message() {
    let desk = Desk::new(json!({}));
    desk.maildir.deliver([&vague()]);
    desk.model.always(opinion("complaint").held());
    // More often than a message may be left unfinished.
    for asked in 1..=5 {
        let daemon = desk.postroom.start();
        wait_until("the question is asked", || desk.model.requests().len() == asked);
        daemon.stop();
    }
    desk.model.release();
    desk.postroom.once();
    assert_eq!(desk.actions(), ["escalate done"]);
}

#[test]
fn a_slow_model_holds_a_claim_for_one_answer_and_not_for_a_batch() {
    let desk = Desk::new(json!({}));
    desk.deliver_copies(&vague(), 3);
    let mut first = true;
    desk.model.answer_with(move |_| {
        if !std::mem::take(&mut first) {
            return opinion("other").held();
        }
        // Longer than a batch's turn.
        std::thread::sleep(Duration::from_millis(5100));
        opinion("complaint")
    });
    let daemon = desk.postroom.start();
    wait_until("the first is escalated", || desk.receiver.notifications("complaint").len() == 1);
    assert_eq!(desk.states(), ["done", "queued", "queued"]);
    desk.model.release();
    wait_until("all are done", || desk.states() == ["done"; 3]);
    daemon.stop();
    assert_eq!(desk.model.requests().len(), 3);
}

#[test]
fn the_preflight_asks_about_samples_and_about_no_mail() {
    let desk = Desk::new(json!({}));
    desk.maildir.deliver([&vague()]);
    desk.model.queue(["complaint", "other", "meeting"].map(opinion));
    for (answer, code, status, words) in [
        (opinion("other"), 0, "preflight_passed", "labelled 3 samples rightly"),
        (opinion("complaint"), 0, "preflight_passed", "stronger model"),
        (Answer::error(401, "invalid_api_key", &format!("Incorrect key {KEY}")), 3, "blocked", "OPENAI_API_KEY"),
        (Answer::error(500, "server_error", ""), 1, "failed", "answered 500"),
    ] {
        desk.model.always(answer);
        let output = desk.postroom.json(&["--preflight-only"]).says(words);
        assert!(!output.text().contains(KEY));
        desk.postroom.verify(&output.ends(code, status));
    }
    assert!(desk.model.requests().iter().all(|asked| !asked.mentions("lamp")));
}

#[test]
fn a_provider_without_its_key_is_blocked_or_plainly_replaced_by_openrouter() {
    let (maildir, router) = (Maildir::create(), Model::start("openrouter"));
    let mut postroom = Postroom::watching(maildir.source());
    postroom.env("LLM_PROVIDER", "kimi").env("LLM_MODEL", "kimi-k3").env("OPENROUTER_BASE_URL", &router.base_url());
    postroom.json(&["--preflight-only"]).says("KIMI_API_KEY is not set").ends(3, "blocked");

    router.always(opinion("complaint"));
    postroom.env("OPENROUTER_API_KEY", KEY);
    let notice = "kimi has no key, so OpenRouter is used instead";
    assert!(postroom.json(&["--preflight-only"]).exits(0).stdout.contains(notice));
    maildir.deliver([&vague()]);
    assert!(postroom.json(&["run", "--once"]).exits(0).stderr.contains(notice));
    assert_eq!(postroom.logged("The lamp").label.as_deref(), Some("complaint"));
    assert_eq!(router.requests().last().unwrap().body["model"], "moonshotai/kimi-k3");
}
