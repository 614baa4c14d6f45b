//! The call that tells an outside monitor that all is well.

use std::fs;

use serde_json::json;

use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::wait_until;

const PATH: &str = "/ping/5f1c9a7e";

/// Its source is unhealthy until the folder `drop` is made.
fn monitored(monitor: &Receiver) -> Postroom {
    let mut postroom = Postroom::watching(Entry::new("files").with("path", "drop").with("poll", "50ms"));
    postroom.set("heartbeat", json!({ "url": monitor.url(PATH), "every": "50ms" }));
    postroom
}

#[test]
fn only_a_run_that_completed_calls_the_monitor() {
    let monitor = Receiver::start();
    let postroom = monitored(&monitor);
    postroom.once_failing();
    fs::create_dir(postroom.path("drop")).unwrap();
    postroom.json(&["--preflight-only"]).ends(0, "preflight_passed");
    assert!(monitor.requests().is_empty());
    postroom.once();
    let [call] = &monitor.requests()[..] else { panic!("not one call") };
    assert_eq!((call.method.as_str(), call.uri.path()), ("GET", PATH));
}

#[test]
fn the_daemon_calls_only_while_its_sources_are_healthy() {
    let monitor = Receiver::start();
    let mut postroom = monitored(&monitor);
    // The timer shows that the daemon has been at work for many a heartbeat's interval.
    postroom.set("timer", json!([{ "text": "Tick", "every": "1s" }]));
    let a_while = || {
        let ticks = postroom.log().len();
        wait_until("the timer has fired twice", || postroom.log().len() >= ticks + 2);
    };
    let _daemon = postroom.start();
    a_while();
    assert!(monitor.requests().is_empty());

    fs::create_dir(postroom.path("drop")).unwrap();
    wait_until("the monitor is called repeatedly", || monitor.requests().len() > 2);

    fs::remove_dir(postroom.path("drop")).unwrap();
    wait_until("the source is unhealthy", || postroom.status()["sources"][0]["healthy"] == false);
    let calls = monitor.requests().len();
    a_while();
    assert!(monitor.requests().len() <= calls + 1, "only a call already under way may still arrive");
}

#[test]
fn a_full_disk_stops_the_calls() {
    let (monitor, clock) = (Receiver::start(), Receiver::start());
    // A second daemon's calls show that many a heartbeat's interval has passed.
    let installations = [&monitor, &clock].map(monitored);
    let [daemon, _other] = installations.each_ref().map(|postroom| {
        fs::create_dir(postroom.path("drop")).unwrap();
        postroom.start()
    });
    wait_until("the monitor is called", || !monitor.requests().is_empty());

    daemon.limit("--fsize=0:");
    wait_until("a write has failed", || daemon.get("/health").0 == 503);
    let (calls, ticks) = (monitor.requests().len(), clock.requests().len());
    wait_until("the other daemon has called often", || clock.requests().len() >= ticks + 20);
    assert!(monitor.requests().len() <= calls + 1, "only a call already under way may still arrive");
}

#[test]
fn a_failed_call_is_logged_without_the_url_and_fails_no_run() {
    let monitor = Receiver::start();
    let postroom = monitored(&monitor);
    fs::create_dir(postroom.path("drop")).unwrap();
    let run = || postroom.run(&["run", "--once"]).exits(0).says("the heartbeat failed").text();
    monitor.answer(500, PATH);
    assert!(!run().contains(PATH));
    drop(monitor);
    assert!(!run().contains(PATH));
}

#[test]
fn a_plain_text_url_is_refused_without_being_quoted() {
    let mut postroom = Postroom::unconfigured();
    postroom.set("heartbeat", json!({ "url": format!("http://monitor.example.com{PATH}") }));
    assert!(!postroom.run(&["status"]).exits(2).says("allow_plaintext").text().contains(PATH));
}
