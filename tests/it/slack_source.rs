//! Slack's messages come in once each, by the Events API, Socket Mode or polling.

use std::sync::atomic::{AtomicUsize, Ordering};

use chrono::Utc;
use serde_json::{Value, json};
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::slack::{
    APP_TOKEN, BOT_TOKEN, BOT_USER, Delivery, Fault, MEMBER, SIGNING_SECRET, SUPPORT, Slack, TICKET, callback,
};
use crate::support::{PATIENCE, wait_until};

fn wait_for_subjects(postroom: &Postroom, subjects: &[impl AsRef<str>]) {
    wait_until("the queue is worked off", || {
        let log = postroom.log();
        log.len() >= subjects.len() && log.iter().all(|message| message.state != "queued")
    });
    assert_eq!(postroom.subjects(), subjects.iter().map(AsRef::as_ref).collect::<Vec<_>>());
}

fn health(postroom: &Postroom) -> Value {
    postroom.status()["sources"][0].take()
}

fn notes(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("Note {n}")).collect()
}

fn also_polling(source: Entry) -> Entry {
    source.with("bot_token", BOT_TOKEN).with("channels", SUPPORT).with("start", "all")
}

#[test]
fn the_hook_answers_the_challenge_with_a_secret_from_a_file_that_ends_in_white_space() {
    let slack = Slack::start();
    let postroom = Postroom::watching(slack.source().with("signing_secret", json!({ "file": "secret" })));
    postroom.write("secret", format!("{SIGNING_SECRET} \n"));
    let daemon = postroom.start();
    let challenge = Delivery::event(&json!({ "type": "url_verification", "challenge": "3eZ" }));
    assert_eq!(challenge.send(&daemon.address).unwrap(), (200, r#"{"challenge":"3eZ"}"#.to_owned()));
    assert_eq!(postroom.log(), []);
}

#[test]
fn a_wrong_missing_or_stale_signature_gets_401_and_stores_nothing() {
    let slack = Slack::start();
    let postroom = Postroom::watching(slack.source());
    let (daemon, now) = (postroom.start(), Utc::now().timestamp());
    let good = Delivery::event(&slack.say(SUPPORT, "Hello"));
    for bad in [
        good.clone().sign("another secret", now),
        good.clone().sign(SIGNING_SECRET, now - 900),
        good.clone().sign(SIGNING_SECRET, now + 900),
        good.clone().sign(SIGNING_SECRET, i64::MIN),
        good.clone().with("X-Slack-Signature", "v0="),
        Delivery { body: good.body.replace("Hello", "Hallo"), ..good.clone() },
        Delivery { headers: [].into(), ..good.clone() },
        Delivery::event(&json!({ "type": "url_verification", "challenge": "3eZ" })).sign("another secret", now),
    ] {
        let (status, body) = bad.send(&daemon.address).unwrap();
        assert!(status == 401 && !body.contains("3eZ"), "{:?}", bad.headers);
    }
    assert_eq!((postroom.log(), &health(&postroom)["ignored"]), (vec![], &json!(0)));
    daemon.stop().says("check this machine's clock").says("check `signing_secret`");
}

#[test]
fn a_source_that_could_not_work_does_not_start() {
    let slack = Slack::start();
    let refused = |source| Postroom::watching(source).run(&["run"]);
    refused(Entry::new("slack").with("name", "slack")).exits(2).says("signing_secret");
    refused(slack.source().with("channels", SUPPORT)).exits(2).says("bot_token");
    refused(slack.polling_source().with("channels", "#support")).exits(2).says("channel id");
    refused(slack.source().with("signing_secret", json!({ "env": "UNSET" }))).exits(3).says("UNSET");
    let mut twice = Postroom::watching(slack.source());
    twice.add("source", slack.polling_source().with("name", "other")).run(&["run"]).exits(2).says("`account`");
}

#[test]
fn one_message_is_handled_once_whichever_paths_events_and_names_bring_it() {
    let slack = Slack::start();
    let mut postroom = Postroom::watching(slack.source());
    let daemon = postroom.start();
    let event = slack.say(SUPPORT, "<@U0BOT> tea &amp; cake? 🍰");
    let mut mention = callback(event["event"].clone());
    mention["event"]["type"] = json!("app_mention");
    // The first that is seen is already a retry.
    Delivery::event(&event).retry(1).taken_by(&daemon);
    assert_eq!(postroom.log().len(), 1);
    std::thread::scope(|scope| {
        for delivery in [Delivery::event(&event), Delivery::event(&event).retry(2), Delivery::event(&mention)] {
            let daemon = &daemon;
            scope.spawn(move || delivery.taken_by(daemon));
        }
    });
    daemon.stop();

    slack.push(&mention);
    slack.say(SUPPORT, "Polled");
    let _daemon = postroom.replace("source", also_polling(slack.socket_source()).with("name", "renamed")).start();
    slack.wait_for_acknowledgements();
    wait_for_subjects(&postroom, &["@U0BOT tea & cake? 🍰", "Polled"]);
    assert_eq!(postroom.log()[0].event_type, "im_message");
}

#[test]
fn bots_edits_and_other_events_are_ignored_and_what_cannot_be_understood_is_quarantined() {
    let slack = Slack::start();
    let postroom = Postroom::watching(slack.source());
    let daemon = postroom.start();
    let ignored = [
        json!({ "user": BOT_USER, "text": "Our own" }),
        json!({ "bot_id": "B0OTHER", "text": "Another app's" }),
        json!({ "subtype": "bot_message", "text": "An old integration's" }),
        json!({ "subtype": "message_changed", "message": { "user": BOT_USER, "text": "Our own", "ts": "1.000001" } }),
        json!({ "subtype": "channel_join", "user": MEMBER, "text": "has joined" }),
    ];
    for message in ignored {
        Delivery::event(&slack.add(SUPPORT, message)).taken_by(&daemon);
    }
    Delivery::event(&callback(json!({ "type": "team_join", "user": { "id": MEMBER } }))).taken_by(&daemon);
    Delivery::event(&json!({ "type": "app_rate_limited" })).taken_by(&daemon);
    Delivery::signed("application/x-www-form-urlencoded", "command=%2Fhelp".into()).taken_by(&daemon);
    assert_eq!((postroom.log(), &health(&postroom)["ignored"]), (vec![], &json!(8)));

    for _ in 0..2 {
        Delivery::signed("application/json", "{ not JSON".into()).taken_by(&daemon);
        Delivery::event(&json!({ "type": "event_callback", "event": { "type": "message" } })).taken_by(&daemon);
    }
    wait_until("both are quarantined", || postroom.status()["messages"]["quarantined"] == 2);
    assert_eq!(postroom.log().len(), 2);
}

#[test]
fn a_kill_amid_deliveries_to_the_hook_loses_and_doubles_nothing() {
    let (slack, notes) = (Slack::start(), notes(200));
    let postroom = Postroom::watching(slack.source());
    let deliveries: Vec<_> = notes.iter().map(|note| Delivery::event(&slack.say(SUPPORT, note))).collect();
    let (daemon, taken) = (postroom.start(), AtomicUsize::new(0));
    let address = daemon.address.clone();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in deliveries.iter().take_while(|delivery| matches!(delivery.send(&address), Ok((200, _)))) {
                taken.fetch_add(1, Ordering::Relaxed);
            }
        });
        wait_until("some are taken", || taken.load(Ordering::Relaxed) >= 5);
        daemon.kill();
    });

    // The last answer may not have reached Slack.
    let daemon = postroom.start();
    for delivery in &deliveries[taken.into_inner() - 1..] {
        delivery.clone().retry(1).taken_by(&daemon);
    }
    wait_for_subjects(&postroom, &notes);
}

#[test]
fn a_kill_amid_envelopes_loses_and_doubles_nothing() {
    let (slack, notes) = (Slack::start(), notes(300));
    let postroom = Postroom::watching(slack.socket_source());
    let daemon = postroom.start();
    slack.lose_acknowledgements(true);
    slack.push(&slack.say(SUPPORT, &notes[0]));
    wait_until("the first is stored", || postroom.log().len() == 1);
    daemon.kill();
    assert_eq!(slack.unacknowledged().len(), 1);

    slack.lose_acknowledgements(false);
    let daemon = postroom.start();
    slack.wait_for_acknowledgements();
    for note in &notes[1..] {
        slack.push(&slack.say(SUPPORT, note));
    }
    wait_until("some are acknowledged", || slack.unacknowledged().len() < 299);
    daemon.kill();

    let _daemon = postroom.start();
    slack.wait_for_acknowledgements();
    wait_for_subjects(&postroom, &notes);
}

#[test]
fn the_socket_is_renewed_when_slack_asks_and_history_fills_the_gap() {
    let slack = Slack::start();
    let postroom = Postroom::watching(also_polling(slack.socket_source()).with("poll", "1h"));
    let daemon = postroom.start();
    wait_until("it has synced", || health(&postroom)["healthy"] == true);
    slack.say(SUPPORT, "Never pushed");
    slack.disconnect("refresh_requested");
    slack.push(&slack.say(SUPPORT, "Pushed"));
    slack.wait_for_acknowledgements();
    postroom.wait_for("Never pushed", &[]);
    assert_eq!((postroom.log().len(), slack.connections()), (2, 2));
    assert!(!daemon.stop().stderr.contains("Socket Mode"));
}

#[test]
fn a_silent_socket_makes_the_source_unhealthy_until_it_is_replaced_and_its_url_is_never_logged() {
    let slack = Slack::start();
    let mut postroom = Postroom::watching(slack.socket_source().with("timeout", "1s"));
    let daemon = postroom.env("RUST_LOG", "trace").start();
    wait_until("it is healthy", || health(&postroom)["healthy"] == true);
    slack.refuse_connections(true);
    slack.fall_silent();
    wait_until("it is refused", || health(&postroom).to_string().contains("Slack answered 503"));
    assert_eq!(health(&postroom)["healthy"], false);
    slack.refuse_connections(false);
    wait_until("it is healthy again", || health(&postroom)["healthy"] == true);

    slack.disconnect("link_disabled");
    wait_until("it says why", || health(&postroom).to_string().contains("switched off"));
    let log = daemon.stop().says("does not answer").text();
    assert!(!log.contains(TICKET) && !log.contains(APP_TOKEN), "{log}");
}

#[test]
fn envelopes_are_acknowledged_while_history_hangs() {
    let slack = Slack::start();
    slack.fail("conversations.history", Fault::Silence);
    let postroom = Postroom::watching(also_polling(slack.socket_source()).with("timeout", "1h"));
    let daemon = postroom.start();
    wait_until("history is asked for", || slack.calls().contains(&"conversations.history".to_owned()));
    slack.push(&slack.say(SUPPORT, "Meanwhile"));
    slack.wait_for_acknowledgements();
    wait_for_subjects(&postroom, &["Meanwhile"]);
    daemon.stop();
}

#[test]
fn polling_takes_every_page_and_reply_in_order_across_rate_limits_and_failures() {
    let (slack, mut notes) = (Slack::start(), notes(70));
    let parents: Vec<_> = notes[..40].iter().map(|note| slack.say(SUPPORT, note)).collect();
    for note in &notes[40..] {
        slack.say_under(&parents[2], note);
    }
    slack.add(SUPPORT, json!({ "user": BOT_USER, "text": "Our own" }));
    slack.fail("conversations.history", Fault::RateLimit(1));
    slack.fail("conversations.replies", Fault::Error("internal_error"));
    let postroom = Postroom::watching(slack.polling_source());
    postroom.once_failing();
    postroom.verify(&postroom.once());
    assert_eq!(postroom.subjects(), notes);

    // Only the threads that have grown are read again.
    let threads_read = || slack.calls().iter().filter(|call| *call == "conversations.replies").count();
    let before = threads_read();
    slack.say_under(&parents[0], "A late reply");
    slack.say(SUPPORT, "The newest");
    postroom.once();
    notes.extend(["A late reply", "The newest"].map(String::from));
    assert_eq!((postroom.subjects(), threads_read()), (notes, before + 1));
}

#[test]
fn polling_starts_from_now_even_if_slack_is_down_and_a_bad_channel_holds_up_no_other() {
    let slack = Slack::start();
    let old = slack.say(SUPPORT, "Before");
    slack.say_under(&old, "An earlier reply");
    let postroom =
        Postroom::watching(slack.polling_source().with("start", "now").with("channels", ["C0GONE", SUPPORT]));
    slack.fail("auth.test", Fault::Error("service_unavailable"));
    postroom.once_failing();
    slack.say(SUPPORT, "After");
    slack.say_under(&old, "A later reply");
    postroom.json(&["run", "--once"]).exits(1).says("C0GONE").says("invite the bot");
    assert_eq!(postroom.subjects(), ["After", "A later reply"]);
}

#[test]
fn the_preflight_only_reads_and_neither_it_nor_a_single_run_opens_the_socket() {
    let slack = Slack::start();
    let source = also_polling(slack.source()).with("app_token", APP_TOKEN);
    let mut postroom = Postroom::watching(source.clone());
    postroom.add("notify", slack.channel()).add("notify", slack.webhook_channel().with("name", "hook"));
    postroom.verify(&postroom.json(&["--preflight-only"]).ends(0, "preflight_passed"));
    postroom.once();
    let mut calls = slack.calls();
    calls.sort();
    calls.dedup();
    assert_eq!(calls, ["auth.test", "conversations.history", "conversations.info"]);

    for (key, token, advice) in [("bot_token", "xoxb-revoked", "invalid_auth"), ("app_token", BOT_TOKEN, "xapp-")] {
        postroom.replace("source", source.clone().with(key, token));
        postroom.json(&["--preflight-only"]).says(advice).ends(3, "blocked");
    }
}

#[test]
fn nothing_is_acknowledged_while_the_store_cannot_commit() {
    let slack = Slack::start();
    let postroom = Postroom::watching(slack.source().with("app_token", APP_TOKEN));
    let daemon = postroom.start();
    let execute = |sql: &'static str| {
        let database = SqliteConnectOptions::new().filename(postroom.path("data/postroom.db")).busy_timeout(PATIENCE);
        let run = async { sqlx::raw_sql(sql).execute(&mut database.connect().await?).await };
        tokio::runtime::Runtime::new().unwrap().block_on(run).unwrap();
    };
    execute("CREATE TRIGGER no_room BEFORE INSERT ON messages BEGIN SELECT RAISE(ABORT, 'no room'); END");
    let event = slack.say(SUPPORT, "Keep me");
    assert_eq!(Delivery::event(&event).send(&daemon.address).unwrap().0, 503);
    slack.push(&event);
    wait_until("the connection is given up", || slack.connections() >= 2);
    assert_eq!(slack.unacknowledged(), [event]);

    execute("DROP TRIGGER no_room");
    slack.wait_for_acknowledgements();
    wait_for_subjects(&postroom, &["Keep me"]);
}

#[test]
fn a_backlog_too_long_to_hold_is_taken_from_its_oldest_end() {
    let (api, people) = (Receiver::start(), [1, 5_000, 5_001, 10_500]);
    api.answer_with(move |request| {
        let mut query = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let oldest = query.find(|(name, _)| name == "oldest").map_or(0.0, |(_, ts)| ts.parse().unwrap()) as u32;
        let message = |n| {
            let bot = (!people.contains(&n)).then_some("B0OTHER");
            json!({ "type": "message", "ts": format!("{n}.000000"), "text": format!("Note {n}"), "bot_id": bot })
        };
        let messages: Vec<_> = (oldest + 1..=10_500).rev().map(message).collect();
        (200, json!({ "ok": true, "team_id": "T1", "messages": messages }).to_string())
    });
    let postroom =
        Postroom::watching(also_polling(Entry::new("slack").with("name", "slack").with("api_url", api.url(""))));
    postroom.once();
    assert_eq!(postroom.subjects(), people.map(|n| format!("Note {n}")));
}
