//! What a service manager and a monitor see: readiness, reloading, metrics and logs.

use std::os::unix::net::UnixDatagram;

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::github::{Repository, deliver, hook_source};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::{PATIENCE, wait_until};

#[test]
fn a_reload_takes_a_good_configuration_refuses_no_delivery_and_keeps_the_old_one_when_the_new_is_bad() {
    let (maildir, mut repository) = (Maildir::create(), Repository::new());
    let mut postroom = Postroom::watching(maildir.source());
    let daemon = postroom.add("source", hook_source()).set("mode", "shadow").start();
    let mode = |postroom: &Postroom| Api::operator(postroom, &daemon).get("/api/status").is(200)["mode"].take();

    postroom.set("mode", "act").run(&["status"]).exits(0).says("shadow, though the configuration says act");
    daemon.signal("HUP");
    (0..20).for_each(|number| deliver(&daemon, &repository.open(&format!("Change {number}"), "")));
    wait_until("it acts", || mode(&postroom) == "act");

    let missing = Entry::new("github").with("webhook_secret", json!({ "env": "NOT_SET" }));
    postroom.set("mode", "shadow").replace("source", missing);
    daemon.signal("HUP");
    wait_until("it names the secret", || daemon.logged().contains("NOT_SET"));
    postroom.set("mode", "acct");
    daemon.signal("HUP");
    wait_until("it names the mistake", || daemon.logged().matches("keeping the old configuration").count() == 2);
    maildir.deliver([&Mail::promotion("Sale")]);
    wait_until("the old sources still work", || maildir.subjects(".Archive").len() == 1);
    let running = |status: Value| (status["running"].clone(), status["mode"].clone());
    assert_eq!(running(postroom.set("mode", "shadow").status()), (json!(true), json!("act")));
    daemon.stop();
    assert_eq!(running(postroom.status()), (json!(false), json!("shadow")));
    assert_eq!(postroom.log().len(), 21);
}

#[test]
fn systemd_is_told_of_readiness_and_then_of_life() {
    let mut postroom = Postroom::watching(hook_source());
    let (path, mut datagram) = (postroom.path("notify"), [0; 64]);
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let _daemon = postroom.env("NOTIFY_SOCKET", path.to_str().unwrap()).env("WATCHDOG_USEC", "200000").start();
    let heard =
        [(); 3].map(|()| socket.recv(&mut datagram).map(|n| String::from_utf8_lossy(&datagram[..n]).trim().to_owned()));
    assert_eq!(heard.map(Result::unwrap), ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
}

#[test]
fn metrics_count_the_work_and_their_token_opens_nothing_else() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::promotion("Sale"), &Mail::complaint("Broken")]);
    let mut postroom = Postroom::watching(maildir.source().with("name", "local"));
    let tokens = [json!({ "token": "scraper-secret", "scope": "metrics" })];
    postroom.set("http", json!({ "listen": "127.0.0.1:0", "tokens": tokens })).once();
    let daemon = postroom.start();
    let scraper = Api::with_token(&daemon, "scraper-secret");
    let text = scraper.get("/metrics").text;
    for sample in
        [r#"acted_total{kind="archive"} 1"#, r#"cases{state="open"} 1"#, r#"source_healthy{source="local"} 1"#]
    {
        assert!(text.contains(sample), "{sample} is not in:\n{text}");
    }
    assert_eq!([scraper.get("/").status, scraper.get("/api/status").status], [403; 2]);
}

#[test]
fn each_line_of_a_json_log_is_an_object() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::complaint("A \"broken\" lamp")]);
    let output = Postroom::watching(maildir.source()).json(&["run", "--once", "--log-format", "json"]).exits(0);
    let lines: Vec<Value> = output.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["level"] == "WARN" && line["message"] == "Complaint: A \"broken\" lamp"));
}
