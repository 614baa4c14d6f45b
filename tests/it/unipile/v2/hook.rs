//! The signed webhook, beside the poller.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::gmail;
use crate::support::api::Api;
use crate::support::mail::Mail;
use crate::support::postroom::{Daemon, Postroom};
use crate::support::unipile::{Provider, Quirks, Unipile, V2, WEBHOOK_SECRET, signature};
use crate::support::wait_until;
use crate::unipile::hook::{HOOK, hooked, synced, unlisted};

fn deliver(daemon: &Daemon, signature: &str, body: &str) -> u16 {
    Api::anonymous(daemon).header("unipile-signature", signature).call("POST", HOOK, body).status
}

#[track_caller]
fn announce(daemon: &Daemon, delivery: &Value) {
    let body = delivery.to_string();
    assert_eq!(deliver(daemon, &signature(WEBHOOK_SECRET, Utc::now().timestamp(), &body), &body), 200);
}

#[test]
fn a_mail_that_is_announced_replayed_and_polled_is_handled_once() {
    let unipile = gmail();
    let (postroom, receiver) = hooked(&unipile, "1h");
    let daemon = synced(&postroom);
    let delivery = unlisted(&unipile, &Mail::complaint("Teapot"));
    announce(&daemon, &delivery);
    postroom.wait_for("Teapot", &["escalate done"]);

    unipile.own(|account| account.email("Teapot").unlisted = false);
    unipile.deliver([&Mail::personal("Photos")]);
    announce(&daemon, &delivery);
    postroom.wait_for("Photos", &[]);
    assert_eq!(postroom.subjects(), ["Teapot", "Photos"]);
    assert_eq!(receiver.notifications("complaint").len(), 1);
}

#[test]
fn a_delivery_that_is_unsigned_wrongly_signed_or_stale_gets_401_and_stores_nothing() {
    let unipile = gmail();
    let (postroom, _receiver) = hooked(&unipile, "1h");
    let daemon = synced(&postroom);
    let (body, now) = (unlisted(&unipile, &Mail::complaint("Teapot")).to_string(), Utc::now().timestamp());
    for header in [
        String::new(),
        format!("t={now}"),
        format!("t={now},v0=zz"),
        signature("another-secret", now, &body),
        signature(WEBHOOK_SECRET, now, "{}"),
        signature(WEBHOOK_SECRET, now - 310, &body),
        signature(WEBHOOK_SECRET, now + 400, &body),
        signature(WEBHOOK_SECRET, now - 310, &body).replace(&(now - 310).to_string(), &now.to_string()),
        signature(WEBHOOK_SECRET, i64::MIN, &body),
    ] {
        assert_eq!(deliver(&daemon, &header, &body), 401, "{header}");
    }
    assert_eq!(Api::anonymous(&daemon).header("Unipile-Auth", WEBHOOK_SECRET).call("POST", HOOK, &body).status, 401);
    let sent = json!({ "type": "email.draft.new" }).to_string();
    assert_eq!(deliver(&daemon, &signature(WEBHOOK_SECRET, Utc::now().timestamp() - 280, &sent), &sent), 200);
    daemon.stop();
    postroom.once();
    assert_eq!(postroom.log(), []);
}

#[test]
fn other_events_accounts_and_folders_are_ignored_and_what_names_no_mail_is_quarantined() {
    let unipile = gmail();
    let (postroom, _receiver) = hooked(&unipile, "1h");
    let daemon = synced(&postroom);
    let delivery = unlisted(&unipile, &Mail::complaint("Teapot"));
    for (key, value) in [
        ("type", json!("email.delete")),
        ("type", json!("account.status.running")),
        ("account_id", json!("acc_other")),
        ("payload", json!({})),
    ] {
        let mut other = delivery.clone();
        other[key] = value;
        announce(&daemon, &other);
    }
    unipile.send_by_hand(&Mail::complaint("Our own"));
    announce(&daemon, &unipile.announcement("Our own"));
    daemon.stop();
    postroom.once();
    assert_eq!(postroom.log().iter().map(|message| message.state.as_str()).collect::<Vec<_>>(), ["quarantined"]);
    assert_eq!(postroom.status()["sources"][0]["ignored"], 3);
}

#[test]
fn an_announced_mail_that_is_dated_before_the_start_comes_in_at_once() {
    for no_received in [false, true] {
        let quirks = Quirks::v2_with(V2 { senders_dates: true, no_received, ..V2::default() });
        let unipile = Unipile::start(Provider::Outlook, quirks);
        let source = unipile.source().with("webhook_secret", WEBHOOK_SECRET).with("start", "now").with("poll", "1h");
        let postroom = Postroom::watching(source);
        postroom.once();
        let daemon = postroom.start();
        unipile.deliver([&Mail::personal("Photos").with("Date", &(Utc::now() - TimeDelta::days(10)).to_rfc2822())]);
        announce(&daemon, &unipile.announcement("Photos"));
        wait_until("the mail is in", || postroom.subjects() == ["Photos"]);
    }
}
