//! Timers, from the configuration and the command line.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::{postgres, wait_until};

const LONG_AGO: &str = "2020-01-01 09:00";

fn with_timers(timers: Value) -> Postroom {
    let mut postroom = Postroom::unconfigured();
    postroom.set("timer", timers);
    postroom
}

#[track_caller]
fn add(postroom: &Postroom, arguments: &[&str]) -> Value {
    postroom.json(&[&["timer", "add"], arguments].concat()).exits(0).object()
}

fn list(postroom: &Postroom) -> Vec<Value> {
    postroom.json(&["timer", "list"]).exits(0).lines()
}

fn next_at(timer: &Value) -> DateTime<Utc> {
    timer["next_at"].as_str().unwrap().parse().unwrap()
}

fn add_fire_and_cancel(postroom: &Postroom) {
    add(postroom, &["--name", "warehouse", "--in", "1ms", "Call the warehouse"]);
    let refund = add(postroom, &["--name", "refund", "--cron", "0 9 29 2 *", "Check the refund"]);
    let unnamed = add(postroom, &["--at", "2999-07-01 09:00", "Renew the lease"]);
    postroom.run(&["timer", "add", "--name", "refund", "--in", "1h", "Again"]).exits(2).says("--name");
    postroom.once();

    let fired = postroom.logged("Call the warehouse");
    assert_eq!((fired.source.as_str(), fired.event_type.as_str()), ("warehouse", "timer_trigger"));
    assert_eq!(list(postroom), [refund.clone(), unnamed.clone()]);
    postroom.run(&["timer", "cancel", "refund"]).exits(0);
    postroom.run(&["timer", "cancel", unnamed["id"].as_str().unwrap()]).exits(0);
    postroom.run(&["timer", "cancel", "refund"]).exits(1).says("no active timer");
    assert!(list(postroom).is_empty());

    let bundle = postroom.once();
    postroom.verify(&bundle);
    assert!(bundle.text().contains("timer_cancelled") && bundle.text().contains(refund["id"].as_str().unwrap()));
    assert!(postroom.bundles().iter().any(|bundle| bundle.text().contains("timer_added")));
    assert!(!postroom.bundles().iter().any(|bundle| bundle.text().contains("warehouse")));
    assert_eq!(postroom.log().len(), 1);
}

#[test]
fn timers_are_added_fired_and_cancelled_without_the_daemon() {
    add_fire_and_cancel(&with_timers(json!([])));
}

#[test]
fn timers_work_on_postgres() {
    let mut postroom = Postroom::unconfigured();
    postroom.set("database", postgres::create_database());
    add_fire_and_cancel(&postroom);
    for text in ["Once", "Reworded"] {
        postroom.set("timer", json!([{ "text": text, "at": LONG_AGO }])).once();
    }
    assert_eq!(postroom.subjects(), ["Call the warehouse", "Once"]);
}

#[test]
fn an_interval_added_to_a_running_daemon_keeps_its_count_through_a_kill() {
    let postroom = with_timers(json!([]));
    let daemon = postroom.start();
    add(&postroom, &["--every", "1s", "--count", "3", "Tick"]);
    wait_until("the timer has fired", || !postroom.log().is_empty());
    daemon.kill();
    let _daemon = postroom.start();
    wait_until("the timer is spent", || list(&postroom).is_empty());
    assert_eq!(postroom.subjects(), ["Tick"; 3]);
}

#[test]
fn missed_runs_fire_once() {
    let postroom = with_timers(json!([]));
    let first = next_at(&add(&postroom, &["--every", "1s", "Tick"]));
    wait_until("three runs are missed", || Utc::now() > first + TimeDelta::seconds(2));
    postroom.once();
    assert_eq!(postroom.subjects(), ["Tick"]);
    assert!(next_at(&list(&postroom)[0]) > first + TimeDelta::seconds(2));
}

#[test]
fn configured_timers_follow_the_file() {
    let mut postroom = with_timers(json!([
        { "name": "reworded", "text": "Old", "every": "1d" },
        { "name": "moved", "text": "Moved", "after": "1d" },
        { "name": "removed", "text": "Removed", "after": "1d" },
        { "name": "cancelled", "text": "Cancelled", "every": "1d" },
    ]));
    postroom.once();
    postroom.run(&["timer", "cancel", "cancelled"]).exits(0);
    let added = add(&postroom, &["--in", "1d", "Added"]);
    let before = list(&postroom);

    let timers = json!([
        { "name": "reworded", "text": "New", "every": "24h" },
        { "name": "moved", "text": "Moved", "at": "2031-07-01 09:00" },
        { "name": "cancelled", "text": "Cancelled", "every": "1d" },
    ]);
    postroom.set("timer", timers).once();
    let [reworded, cancelled, kept, moved] = &list(&postroom)[..] else { panic!("not four timers") };
    assert_eq!((&reworded["text"], next_at(reworded)), (&json!("New"), next_at(&before[0])));
    assert_eq!(cancelled["state"], "cancelled");
    assert_eq!(kept, &added);
    assert_eq!(moved["next_at"], "2031-07-01T07:00:00Z");
}

#[test]
fn a_spent_timer_does_not_fire_again_with_new_words_or_in_a_new_zone() {
    let mut postroom = with_timers(json!([{ "text": "Once", "at": LONG_AGO }]));
    postroom.once();
    postroom.set("timer", json!([{ "text": "Reworded", "at": LONG_AGO }])).once();
    postroom.set("owner", json!({ "timezone": "Asia/Tokyo" })).once();
    assert_eq!(postroom.subjects(), ["Once"]);
    assert_eq!(list(&postroom)[0]["state"], "spent");
}

#[test]
fn a_timers_text_reaches_only_the_channel_that_it_names() {
    let (named, other) = (Receiver::start(), Receiver::start());
    let mut postroom = with_timers(json!([{ "text": "Stand-up", "at": LONG_AGO, "notify": "team" }]));
    postroom.add("notify", other.channel()).add("notify", named.channel().with("name", "team")).once();
    let [request] = &named.requests()[..] else { panic!("not one notification") };
    assert_eq!(request.json()["subject"], "Stand-up");
    assert!(other.requests().is_empty());
}

#[test]
fn a_bad_timer_is_refused_with_its_flag_or_its_line() {
    let postroom = with_timers(json!([]));
    for (arguments, flag) in [
        (&["--at", LONG_AGO][..], "--at"),
        (&["--in", "soon"], "--in"),
        (&["--cron", "0 0 30 2 *"], "--cron"),
        (&["--in", "1h", "--count", "2"], "--count"),
        (&["--in", "1h", "--notify", "nobody"], "--notify"),
    ] {
        postroom.run(&[&["timer", "add"], arguments, &["Text"]].concat()).exits(2).says(&format!("{flag}: "));
    }
    assert!(list(&postroom).is_empty());
    postroom.write("postroom.toml", "\n[[timer]]\ntext = \"a\"\nat = 2030-01-01T09:00:00\nnotify = \"nobody\"");
    postroom.run(&["run", "--once"]).exits(2).says("line 2").says("no channel is named `nobody`");
}
