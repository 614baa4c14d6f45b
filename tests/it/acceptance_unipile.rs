//! The acceptance run against the stand-in for Unipile, and the example bundles that come of it.

use std::fs;
use std::path::Path;

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::acceptance::{accept, ends};
use crate::support::bundle::Bundle;
use crate::support::calendar::calendar;
use crate::support::mail::Mail;
use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::unipile::{Fault, Provider, Quirks, TOKEN, Unipile, event};
use crate::support::{OWNER, read_text};
use crate::unipile::gmail;

/// The gates that are false when no copy comes.
const ALL_BUT_REDACTION: &[usize] = &[1, 2, 3, 4, 5, 6, 7];

#[track_caller]
fn run(postroom: &Postroom, flags: &[&str], status: &str, false_gates: &[usize]) -> Bundle {
    ends(postroom, accept(postroom, flags), status, false_gates)
}

fn calls(bundle: &Bundle) -> Vec<Value> {
    let summary: Value = serde_json::from_str(&read_text(&bundle.0.join("summary.json"))).unwrap();
    summary["calls"].as_array().unwrap().clone()
}

fn is_rehearsed_on(provider: Provider) {
    is_rehearsed_with(provider, [Quirks::default(), Quirks::awkward()], "unipile");
}

/// `pinned` is the key under which the protocol lists the endpoints.
fn is_rehearsed_with(provider: Provider, both_answers: [Quirks; 2], pinned: &str) {
    for quirks in both_answers {
        let unipile = Unipile::start(provider, quirks);
        let mut postroom = Postroom::watching(unipile.source());
        if provider == Provider::Imap {
            postroom.calendar(&calendar(&[]));
        }
        unipile.deliver([&Mail::promotion("Spring sale")]);
        let bundle = run(&postroom, &[], "rehearsed", &[]);

        let counts = ["sent", "inbox", "archive", "drafts"].map(|role| unipile.subjects(role).len());
        assert_eq!((counts, unipile.subjects("inbox")[0].as_str()), ([3, 3, 1, 1], "Spring sale"));
        let ids = unipile.own(|account| account.emails.iter().map(|email| email.id.clone()).collect::<Vec<_>>());
        for private in ids.into_iter().chain([TOKEN.into(), OWNER.into(), unipile.account_id()]) {
            assert!(!bundle.text().contains(&private), "the bundle holds {private}");
        }
        let protocol: Value = serde_json::from_str(&read_text(&bundle.0.join("protocol.json"))).unwrap();
        for call in calls(&bundle).iter().filter(|call| call["service"] == "unipile") {
            assert!(protocol[pinned]["endpoints"].as_array().unwrap().contains(&call["route"]), "{call}");
        }
        postroom.once();
        assert_eq!(postroom.subjects(), ["Spring sale"]);
    }
}

#[test]
fn the_run_is_rehearsed_on_gmail() {
    is_rehearsed_on(Provider::Gmail);
}

#[test]
fn the_run_is_rehearsed_on_outlook() {
    is_rehearsed_on(Provider::Outlook);
}

#[test]
fn the_run_is_rehearsed_on_an_imap_account() {
    is_rehearsed_on(Provider::Imap);
}

#[test]
fn the_run_is_rehearsed_on_api_v2() {
    for provider in [Provider::Gmail, Provider::Outlook, Provider::Imap] {
        is_rehearsed_with(provider, [Quirks::v2(), Quirks::awkward_v2()], "unipile_v2");
    }
}

#[test]
fn on_api_v2_the_token_is_enough_and_a_lost_answer_sends_no_mail_twice() {
    let (unipile, mut postroom) = (Unipile::start(Provider::Gmail, Quirks::v2()), Postroom::unconfigured());
    unipile.fail("POST /emails/send", 1, Fault::Unanswered);
    unipile.fail_after("POST /emails/send", 1, 1, Fault::Page(502));
    unipile.fail("POST /emails/{id}/modify", 1, Fault::Error(429, "provider/too_many_requests"));
    postroom.env("UNIPILE_API_URL", &unipile.api_url()).env("UNIPILE_ACCESS_TOKEN", TOKEN);
    run(&postroom, &[], "rehearsed", &[]);
    assert_eq!((unipile.subjects("sent").len(), unipile.calls("POST /emails/send").len()), (3, 4));
}

#[test]
fn the_two_variables_are_enough() {
    let (unipile, mut postroom) = (gmail(), Postroom::unconfigured());
    postroom.env("UNIPILE_DSN", &unipile.dsn());
    run(&postroom, &[], "blocked", ALL_BUT_REDACTION);
    postroom.env("UNIPILE_ACCESS_TOKEN", TOKEN);
    run(&postroom, &[], "rehearsed", &[]);
}

#[test]
fn three_accounts_listen_send_and_answer_for_the_calendar() {
    let unipile = gmail();
    let (listen, postroom) = (unipile.account_id(), Postroom::watching(unipile.source()));
    let sender = unipile.add_account(Provider::Imap, "desk@example.org");
    let diary = unipile.add_account(Provider::Outlook, "diary@example.com");
    unipile.state().accounts[2].events.push(event(Utc::now() + TimeDelta::days(6), TimeDelta::days(9), json!({})));
    ends(&postroom, accept(&postroom, &[]).says(&listen), "blocked", ALL_BUT_REDACTION);

    let flags = ["--listen-account-id", &listen, "--sender-account-id", &sender, "--calendar-account-id", &diary];
    accept(&postroom, &[&flags[..], &["--preflight-only"]].concat()).ends(0, "preflight_passed");
    let unknown = ["--listen-account-id", &listen, "--sender-account-id", "-nobody", "--preflight-only"];
    accept(&postroom, &unknown).ends(3, "blocked");
    assert!(unipile.state().calls.iter().all(|call| call.route.starts_with("GET ")));

    let bundle = run(&postroom, &flags, "rehearsed", &[]);
    assert!(bundle.entries().iter().any(|entry| entry["answer"] == "decline"));
    assert_eq!((unipile.subjects("sent").len(), unipile.state().accounts[1].in_role("sent").count()), (0, 3));
    let reply_to = unipile.own(|account| account.in_role("drafts").next().unwrap().to[0]["identifier"].clone());
    assert_eq!(reply_to, "desk@example.org");
}

#[test]
fn a_calendar_keeps_its_account_when_another_source_is_tested() {
    let unipile = gmail();
    let other = unipile.add_account(Provider::Imap, "desk@example.org");
    let mut postroom = Postroom::watching(unipile.source().with("account_id", unipile.account_id()));
    postroom.add("source", unipile.source().with("name", "other").with("account_id", other));
    postroom.add("calendar", Entry::new("unipile"));
    accept(&postroom, &[]).exits(2).says("desk, other");
    run(&postroom, &["--source", "other"], "rehearsed", &[]);
}

#[test]
fn outages_and_a_lost_answer_send_no_mail_twice_and_hold_gate_7() {
    let unipile = Unipile::start(Provider::Gmail, Quirks { forgets_keys: true, ..Quirks::default() });
    unipile.fail("POST /emails", 1, Fault::Unanswered);
    unipile.fail_after("POST /emails", 1, 1, Fault::Page(502));
    unipile.fail("GET /emails", 3, Fault::Page(503));
    unipile.fail("PUT /emails/{id}", 1, Fault::Error(429, "too_many_requests"));
    run(&Postroom::watching(unipile.source()), &[], "rehearsed", &[]);
    assert_eq!((unipile.subjects("sent").len(), unipile.calls("POST /emails").len()), (3, 4));
}

#[test]
fn shadow_mode_routes_approvals_and_timers_do_not_apply() {
    let (unipile, channels) = (gmail(), [Receiver::start(), Receiver::start()]);
    let mut postroom = Postroom::watching(unipile.source());
    postroom.add("notify", channels[0].channel()).add("notify", channels[1].channel().with("name", "second"));
    postroom.set("mode", "shadow").set("approvals", json!({ "notify": "oncall" }));
    postroom.set("route", json!([{ "source": "desk", "notify": "second" }]));
    postroom.set("timer", json!([{ "name": "overdue", "text": "Stand-up", "at": "2020-01-01 09:00" }]));
    ends(&postroom, accept(&postroom, &[]).says("shadow mode does not apply"), "rehearsed", &[]);
    for channel in channels {
        let posts = channel.requests().into_iter().filter(|request| request.method == "POST");
        assert_eq!(posts.map(|post| post.json()["kind"].clone()).collect::<Vec<_>>(), ["complaint"]);
    }
}

#[test]
fn one_lost_copy_fails_gate_1_and_the_others_are_still_handled() {
    let unipile = gmail();
    unipile.fail("POST /emails", 1, Fault::NoEffect);
    run(&Postroom::watching(unipile.source()), &["--poll-timeout", "3"], "failed", &[1, 2, 3, 4, 7]);
}

#[test]
fn a_refused_draft_fails_gate_4() {
    let unipile = gmail();
    unipile.fail("POST /drafts", usize::MAX, Fault::Error(422, "invalid_recipient"));
    run(&Postroom::watching(unipile.source()), &[], "failed", &[4, 7]);
}

#[test]
fn a_move_that_ends_in_the_trash_or_does_not_happen_fails_gate_6() {
    for fault in [Fault::Trash, Fault::NoEffect] {
        let unipile = Unipile::start(Provider::Outlook, Quirks::default());
        unipile.fail("PUT /emails/{id}", usize::MAX, fault);
        let postroom = Postroom::watching(unipile.source());
        let output = accept(&postroom, &["--poll-timeout", "3"]);
        let gates = output.object()["gates"].clone();
        postroom.verify(&output.ends(1, "failed"));
        assert_eq!([&gates[0]["held"], &gates[5]["held"]], [true, false]);
    }
}

#[test]
fn a_scope_that_is_refused_in_mid_run_is_blocked() {
    for (route, false_gates) in [("POST /emails", ALL_BUT_REDACTION), ("GET /calendars", &[4, 7])] {
        let unipile = gmail();
        unipile.fail(route, usize::MAX, Fault::Error(403, "insufficient_permissions"));
        run(&Postroom::watching(unipile.source()), &[], "blocked", false_gates);
    }
}

/// The kept bundles stand for those that operators hold: if one no longer verifies, mend the verifier, not the bundle.
///
/// With `UPDATE_EXAMPLES=1` the bundles that this makes replace them.
#[test]
fn the_example_bundles_verify_and_are_like_new_ones() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("validation/acceptance");
    let (unipile, channel) = (gmail(), Receiver::start());
    let mut postroom = Postroom::watching(unipile.source());
    postroom.add("notify", channel.channel());
    let rehearsed = run(&postroom, &[], "rehearsed", &[]);
    postroom.replace("source", unipile.source().with("token", "a-token-that-has-expired"));
    let blocked = run(&postroom, &[], "blocked", ALL_BUT_REDACTION);

    let key = examples.join("signer.pub.pem");
    for (status, new) in [("rehearsed", rehearsed), ("blocked", blocked)] {
        if std::env::var("UPDATE_EXAMPLES").is_ok_and(|value| value == "1") {
            new.copy_to(examples.join(status));
            fs::copy(new.0.join("signer.pub.pem"), &key).unwrap();
        }
        let kept = Bundle(examples.join(status));
        let verified = postroom.json(&["bundle", "verify", kept.path(), "--key", key.to_str().unwrap()]).exits(0);
        assert_eq!(verified.object()["status"], status);
        kept.check_with_standard_tools();
        for bundle in [new, kept] {
            assert_eq!(calls(&bundle).iter().any(|call| call["status"] == 401), status == "blocked");
        }
    }
}
