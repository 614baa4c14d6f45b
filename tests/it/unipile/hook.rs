//! The webhook, beside the poller.

use serde_json::{Value, json};

use super::gmail;
use crate::support::api::Api;
use crate::support::mail::Mail;
use crate::support::postroom::{Daemon, Postroom};
use crate::support::receiver::Receiver;
use crate::support::session::Session;
use crate::support::unipile::{Fault, Unipile, WEBHOOK_SECRET};
use crate::support::{postgres, wait_until};

pub const HOOK: &str = "/hooks/desk";

pub fn hooked(unipile: &Unipile, poll: &str) -> (Postroom, Receiver) {
    let mut postroom = Postroom::watching(unipile.source().with("webhook_secret", WEBHOOK_SECRET).with("poll", poll));
    let receiver = Receiver::start();
    postroom.add("notify", receiver.channel());
    (postroom, receiver)
}

pub fn synced(postroom: &Postroom) -> Daemon {
    let daemon = postroom.start();
    wait_until("the first sync is over", || postroom.status()["sources"][0]["healthy"] == true);
    daemon
}

fn caller(daemon: &Daemon) -> Api {
    Api::anonymous(daemon).header("Unipile-Auth", WEBHOOK_SECRET)
}

#[track_caller]
fn announce(daemon: &Daemon, delivery: &Value) {
    assert_eq!(caller(daemon).post(HOOK, delivery.clone()).status, 200);
}

/// A mail that no listing shows, so only its announcement can bring it in.
pub fn unlisted(unipile: &Unipile, mail: &Mail) -> Value {
    unipile.deliver([mail]);
    unipile.own(|account| account.email(mail.subject()).unlisted = true);
    unipile.announcement(mail.subject())
}

#[test]
fn a_mail_that_is_announced_and_polled_is_handled_once_under_either_id() {
    for id in ["email_id", "provider_id"] {
        let unipile = gmail();
        let (postroom, receiver) = hooked(&unipile, "1h");
        let daemon = synced(&postroom);
        let mut delivery = unlisted(&unipile, &Mail::complaint("Teapot"));
        delivery["email_id"] = delivery[id].clone();
        announce(&daemon, &delivery);
        postroom.wait_for("Teapot", &["escalate done"]);

        unipile.own(|account| account.email("Teapot").unlisted = false);
        unipile.deliver([&Mail::personal("Photos")]);
        announce(&daemon, &delivery);
        postroom.wait_for("Photos", &[]);
        daemon.stop();
        postroom.once();
        assert_eq!(postroom.subjects(), ["Teapot", "Photos"]);
        assert_eq!(receiver.notifications("complaint").len(), 1);
    }
}

#[test]
fn a_delivery_without_the_secret_gets_401_and_stores_nothing() {
    let unipile = gmail();
    let (postroom, _receiver) = hooked(&unipile, "1h");
    let daemon = synced(&postroom);
    let (delivery, stranger) = (unlisted(&unipile, &Mail::complaint("Teapot")), Api::anonymous(&daemon));
    for client in [stranger.header("Unipile-Auth", "a-guess"), stranger.header("Unipile-Auth", ""), stranger] {
        assert_eq!(client.post(HOOK, delivery.clone()).status, 401);
    }
    daemon.stop();
    postroom.once();
    assert_eq!(postroom.log(), []);
}

#[test]
fn a_source_without_a_secret_has_no_hook() {
    let unipile = gmail();
    let postroom = Postroom::watching(unipile.source());
    let daemon = postroom.start();
    assert_eq!(caller(&daemon).post(HOOK, json!({})).status, 404);
}

#[test]
fn other_events_and_accounts_are_ignored_and_what_cannot_be_read_is_quarantined() {
    let unipile = gmail();
    let (postroom, _receiver) = hooked(&unipile, "1h");
    let daemon = synced(&postroom);
    let delivery = unlisted(&unipile, &Mail::complaint("Teapot"));
    for (key, value) in [("event", "mail_sent"), ("account_id", "somebody-else")] {
        let mut other = delivery.clone();
        other[key] = json!(value);
        announce(&daemon, &other);
    }
    announce(&daemon, &json!({ "AccountStatus": { "account_id": unipile.account_id(), "message": "SYNC_SUCCESS" } }));
    for _ in 0..2 {
        assert_eq!(caller(&daemon).call("POST", HOOK, "event=mail_received&email_id=x").status, 200);
    }
    daemon.stop();
    postroom.once();
    assert_eq!(postroom.log().iter().map(|message| message.state.as_str()).collect::<Vec<_>>(), ["quarantined"]);
    assert_eq!(postroom.status()["sources"][0]["ignored"], 3);
}

#[test]
fn a_kill_after_the_delivery_loses_nothing_and_its_repeat_doubles_nothing() {
    let unipile = gmail();
    let (postroom, receiver) = hooked(&unipile, "1h");
    let daemon = synced(&postroom);
    let delivery = unlisted(&unipile, &Mail::complaint("Teapot"));
    unipile.fail("*", usize::MAX, Fault::Hang);
    announce(&daemon, &delivery);
    daemon.kill();
    assert_eq!(postroom.log(), []);
    unipile.heal();

    let daemon = postroom.start();
    postroom.wait_for("Teapot", &["escalate done"]);
    // Had the kill come before the 200 reached it, Unipile would deliver again.
    announce(&daemon, &delivery);
    daemon.stop();
    postroom.once();
    assert_eq!((postroom.log().len(), receiver.notifications("complaint").len()), (1, 1));
}

#[test]
fn a_delivery_for_a_disconnected_account_gets_200_and_is_fetched_after_reconnection() {
    let unipile = gmail();
    let (postroom, receiver) = hooked(&unipile, "200ms");
    let daemon = synced(&postroom);
    unipile.fail("*", usize::MAX, Fault::Error(401, "disconnected_account"));
    announce(&daemon, &unlisted(&unipile, &Mail::complaint("Teapot")));
    wait_until("the alert comes", || !receiver.notifications("alert").is_empty());
    assert!(receiver.notifications("alert")[0]["summary"].as_str().unwrap().contains("reconnect"));
    unipile.heal();
    postroom.wait_for("Teapot", &["escalate done"]);
    wait_until("the recovery is told", || receiver.notifications("alert").len() > 1);
    assert_eq!(receiver.notifications("alert")[1]["subject"], "Source desk has recovered");
}

#[test]
fn an_announced_mail_that_is_neither_listed_nor_handed_over_is_given_up_in_time() {
    let unipile = gmail();
    let ((mut postroom, _receiver), database) = (hooked(&unipile, "1h"), postgres::create_database());
    let daemon = synced(postroom.set("database", &database));
    unipile.fail("GET /emails/{id}", usize::MAX, Fault::Error(422, "invalid_resource_identifier"));
    announce(&daemon, &unlisted(&unipile, &Mail::complaint("Teapot")));
    daemon.stop();
    postroom.once_failing();

    Session::open(&database).run("UPDATE item_states SET value = '2020-01-01T00:00:00Z' WHERE item LIKE 'announced %'");
    postroom.json(&["run", "--once"]).says("only a webhook told of").ends(0, "completed");
    unipile.heal();
    postroom.once();
    assert_eq!(postroom.log(), []);

    unipile.own(|account| account.email("Teapot").unlisted = false);
    postroom.once();
    assert_eq!(postroom.subjects(), ["Teapot"]);
}
