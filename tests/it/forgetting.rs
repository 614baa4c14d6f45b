//! `erase` and `[retention]`.

use std::fs;

use chrono::{TimeDelta, Utc, Weekday};
use serde_json::{Value, json};
use sqlx::{Connection, Row, SqliteConnection};

use crate::support::calendar::{Event, ORGANIZER, calendar, next};
use crate::support::llm::{Answer, Model};
use crate::support::mail::{Mail, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::process::memory;
use crate::support::receiver::Receiver;
use crate::support::session::Session;
use crate::support::{files_in, postgres, read_text, wait_until};

/// `tests/run --full` runs these tests on PostgreSQL too.
fn postgres_url(postroom: &Postroom) -> Option<String> {
    let config: Value = toml::from_str(&read_text(&postroom.path("postroom.toml"))).unwrap();
    config["database"].as_str().map(str::to_owned)
}

/// The rows of a query for one column of text, without line breaks.
fn query(postroom: &Postroom, sql: &'static str) -> Vec<String> {
    if let Some(url) = postgres_url(postroom) {
        return postgres::query(&url, sql).lines().map(str::to_owned).collect();
    }
    let rows = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut database =
            SqliteConnection::connect(postroom.path("data/postroom.db").to_str().unwrap()).await.unwrap();
        sqlx::query(sql).fetch_all(&mut database).await.unwrap()
    });
    rows.iter().map(|row| row.get(0)).collect()
}

/// Each stored body as it lies in the database, and as it reads.
fn bodies(postroom: &Postroom) -> Vec<(Vec<u8>, String)> {
    let sql = if postgres_url(postroom).is_some() {
        "SELECT encode(lz4, 'hex') FROM bodies ORDER BY seq"
    } else {
        "SELECT hex(lz4) FROM bodies ORDER BY seq"
    };
    let body = |digits: String| {
        let lz4 = hex::decode(digits).unwrap();
        let text = String::from_utf8(lz4_flex::decompress_size_prepended(&lz4).unwrap()).unwrap();
        (lz4, text)
    };
    query(postroom, sql).into_iter().map(body).collect()
}

/// Whether these bytes are in a file of the data folder, or in a row on PostgreSQL.
fn on_disk(postroom: &Postroom, bytes: &[u8]) -> bool {
    let has = |stored: &[u8]| memchr::memmem::find(stored, bytes).is_some();
    let in_a_row = postgres_url(postroom).is_some_and(|url| {
        let tables = postgres::query(&url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'");
        let selects: Vec<_> = tables.lines().map(|table| format!("SELECT whole::text FROM {table} whole")).collect();
        let rows = postgres::query(&url, &selects.join(" UNION ALL "));
        has(rows.as_bytes()) || rows.contains(&hex::encode(bytes))
    });
    in_a_row || files_in(&postroom.path("data")).iter().any(|file| has(&fs::read(file).unwrap()))
}

#[test]
fn after_erase_nothing_of_the_person_is_in_the_data_folder_and_the_ledger_verifies() {
    const MARKER: &str = "Zq7marker";
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    let text = format!("My order #ZQ-5550199 of a {MARKER} arrived broken. This is unacceptable, and I want a refund.");
    let theirs = [
        Mail::new(&format!("{MARKER} <{}>", ORGANIZER.to_uppercase()), &format!("Broken {MARKER}"), &text),
        Mail::invitation(&Event::at(MARKER, next(Weekday::Tue, 10))),
        Mail::promotion(MARKER).with("From", ORGANIZER).with("Reply-To", "desk@example.org"),
    ];
    maildir.deliver(&theirs);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.calendar(&calendar(&[])).add("notify", channel.channel()).once();
    // It joins their case, and so inherits their order id.
    maildir.deliver([&Mail::complaint("Somebody else's").with("In-Reply-To", theirs[0].header("Message-ID"))]);
    postroom.once();
    assert_eq!(postroom.json(&["case", "list"]).lines()[0]["messages"], 2);
    postroom.run(&["timer", "add", "--after", "1h", &format!("Ask {ORGANIZER} about the {MARKER}")]).exits(0);
    postroom.run(&["correct", &postroom.logged(MARKER).id, "marketing"]).exits(0);
    let compressed: Vec<_> = bodies(&postroom).into_iter().filter(|(_, text)| text.contains(MARKER)).collect();
    let mut traces = vec![MARKER.as_bytes(), ORGANIZER.as_bytes(), b"5550199"];
    traces.extend(compressed.iter().map(|(lz4, _)| &lz4[..120]));
    assert!(traces.len() == 6 && traces.iter().all(|trace| on_disk(&postroom, trace)));

    let daemon = postroom.start();
    assert_eq!(postroom.json(&["erase", ORGANIZER, "--dry-run"]).exits(0).object()["messages"], 3);
    assert!(on_disk(&postroom, traces[0]));
    postroom.run(&["erase", ORGANIZER]).exits(0).says("Erased 3 messages");
    assert!(traces.iter().all(|trace| !on_disk(&postroom, trace)));
    daemon.stop();
    assert!(bodies(&postroom).iter().all(|(_, text)| !text.contains(MARKER)));
    assert_eq!(postroom.json(&["case", "list"]).lines()[0]["subject"], "Somebody else's");

    maildir.deliver([&theirs[0]]);
    postroom.once();
    assert_eq!((postroom.log().len(), channel.requests().len()), (4, 2), "its identity is still known");
    postroom.verify(&postroom.json(&["bundle", "export"]).ends(0, "completed"));
}

#[test]
fn erase_leaves_an_order_id_that_somebody_else_wrote_too() {
    let maildir = Maildir::create();
    let courier = Mail::new(ORGANIZER, "Parcel", &format!("I left order #{ORDER_ID} with a neighbour."));
    maildir.deliver([&courier, &Mail::complaint("Broken")]);
    let postroom = Postroom::watching(maildir.source());
    postroom.once();
    assert_eq!(postroom.json(&["why", &postroom.logged("Parcel").id]).object()["order_ids"], json!([ORDER_ID]));
    postroom.run(&["erase", ORGANIZER]).exits(0);
    let escalation: Value = serde_json::from_str(&query(&postroom, "SELECT action FROM actions")[0]).unwrap();
    assert_eq!(escalation["notification"]["order_ids"], json!([ORDER_ID]));
}

#[test]
fn erase_reaches_more_cases_than_one_commit_takes() {
    let complaint = |n| {
        let text =
            format!("My order #ZQ-55501{n} of a teapot arrived broken. This is unacceptable, and I want a refund.");
        Mail::new(ORGANIZER, &format!("Broken teapot {n}"), &text)
    };
    let (maildir, theirs) = (Maildir::create(), Vec::from_iter((10..80).map(complaint)));
    maildir.deliver(theirs.iter().chain([&Mail::complaint("Somebody else's")]));
    let postroom = Postroom::watching(maildir.source());
    let cases = || postroom.json(&["case", "list"]).exits(0).lines();
    postroom.once();
    assert_eq!(cases().len(), 71);

    postroom.run(&["erase", ORGANIZER]).exits(0).says("Erased 70 messages");
    let [case] = &cases()[..] else { panic!("not one case is left") };
    assert_eq!(case["order_ids"], json!([ORDER_ID]));
    assert!(!on_disk(&postroom, b"ZQ-55501"));
}

#[test]
fn retention_removes_what_the_agent_has_read_and_said() {
    let (model, mut postroom) = (Model::start("kimi"), Postroom::unconfigured());
    model.always(Answer::text("Nothing is open."));
    postroom.set("llm", model.table()).run(&["ask", "What is open?"]).exits(0);
    let id = postroom.json(&["runs"]).exits(0).object()["id"].take();
    let shown = |postroom: &Postroom| postroom.json(&["runs", "show", id.as_str().unwrap()]).exits(0).object();
    postroom.set("retention", json!({ "bodies": "30 days" })).once();
    assert_ne!(shown(&postroom)["steps"], json!([]));
    assert_eq!(shown(&postroom)["final_answer"], "Nothing is open.");
    postroom.set("retention", json!({ "bodies": "1s" }));
    wait_until("its steps are gone", || {
        postroom.once();
        shown(&postroom)["steps"] == json!([])
    });
    let run = shown(&postroom);
    assert!(run["final_answer"].is_null() && run["task"] == "What is open?", "{run}");
}

#[test]
fn retention_takes_no_bare_number_for_seconds() {
    let mut postroom = Postroom::unconfigured();
    postroom.set("retention", json!({ "bodies": 90 })).run(&["config", "check"]).exits(2).says("\"90 days\"");
    for age in ["6M", "6 m"] {
        postroom.set("retention", json!({ "bundles": age })).run(&["config", "check"]).exits(2).says("\"6 months\"");
    }
}

#[test]
fn retention_removes_only_what_is_old_and_sealed() {
    let (maildir, sale) = (Maildir::create(), Mail::promotion("Sale"));
    let mut postroom = Postroom::watching(maildir.source());
    let age = || {
        let old = Utc::now() + TimeDelta::seconds(2);
        wait_until("all is old", || Utc::now() > old);
    };
    maildir.deliver([&sale]);
    postroom.set("retention", json!({ "bodies": "30 days", "bundles": "1 year" })).once();
    let last = postroom.once();
    assert_eq!((bodies(&postroom).len(), postroom.bundles().len()), (1, 2));

    let daemon = postroom.start();
    maildir.deliver([&Mail::personal("Not sealed")]);
    postroom.wait_for("Not sealed", &[]);
    daemon.kill();
    age();
    let newest = postroom.set("retention", json!({ "bodies": "1s", "bundles": "1s" })).once();
    let kept = bodies(&postroom);
    assert!(kept.len() == 1 && kept[0].1.contains("Not sealed"));
    assert!(postroom.bundles().len() == 2 && last.0.exists());
    postroom.verify(&newest);

    postroom.run(&["undo", &postroom.logged("Sale").id]).exits(0);
    postroom.once();
    assert_eq!((postroom.log().len(), maildir.subjects(".Archive").len()), (2, 0));
}

#[test]
fn retention_keeps_the_bundles_that_no_export_can_make_again() {
    let maildir = Maildir::create();
    let mut postroom = Postroom::watching(maildir.source());
    postroom.once();
    let preflight = postroom.json(&["--preflight-only"]).ends(0, "preflight_passed");
    let export = postroom.json(&["bundle", "export"]).ends(0, "completed");
    postroom.set("retention", json!({ "bundles": "1s" }));
    wait_until("the export is gone", || {
        postroom.once();
        !export.0.exists()
    });
    postroom.verify(&preflight);
}

#[test]
fn retention_removes_an_excerpt_once_nothing_is_to_be_sent_with_it() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::complaint("Broken")]);
    let mut postroom = Postroom::watching(maildir.source());
    let excerpts = |postroom: &Postroom| {
        postroom.once();
        let texts = query(postroom, "SELECT action FROM actions UNION ALL SELECT notification FROM cases");
        texts.iter().filter(|text| text.contains("my two emails")).count()
    };
    postroom.set("retention", json!({ "bodies": "30 days" }));
    assert_eq!(excerpts(&postroom), 2);
    postroom.set("retention", json!({ "bodies": "1s" }));
    wait_until("only the open case has it", || excerpts(&postroom) == 1);

    let case = postroom.json(&["case", "list"]).exits(0).object();
    postroom.run(&["case", "resolve", case["id"].as_str().unwrap()]).exits(0);
    wait_until("no excerpt is left", || excerpts(&postroom) == 0);
}

#[test]
fn erase_knows_a_person_with_or_without_their_name() {
    for person in ["kim@example.net", "\"Lee, Kim\" <Kim@example.net>"] {
        let maildir = Maildir::create();
        maildir.deliver([&Mail::personal("Photos").with("From", "kim@example.net"), &Mail::personal("Other")]);
        let postroom = Postroom::watching(maildir.source());
        postroom.run(&["send", "--metadata", r#"{"from": "Kim Lee <kim@example.net>"}"#, "Hello"]).exits(0);
        postroom.once();
        assert_eq!(postroom.json(&["erase", person]).exits(0).object()["messages"], 2);
    }
}

#[test]
fn erase_rewrites_a_large_database_in_little_memory() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::personal("Photos").with("From", "kim@example.net")]);
    let postroom = Postroom::watching(maildir.source());
    postroom.once();
    if postroom.database().is_none() {
        Session::sqlite(&postroom).run(
            "CREATE TABLE ballast AS WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
            SELECT zeroblob(100000) FROM n",
        );
    }

    let mut peak = None;
    let pauses = (0..30_000).map(|_| std::thread::sleep(std::time::Duration::from_millis(2)));
    let watch = |pid| peak = pauses.map_while(|()| memory(pid, "RssAnon")).max();
    postroom.run_and(&["erase", "kim@example.net"], watch).exits(0);

    assert!(peak.is_some_and(|bytes| bytes < 60 << 20), "{peak:?}");
}

#[test]
fn a_message_that_still_waits_in_the_queue_is_erased_and_one_that_only_names_the_person_is_not() {
    let mut postroom = Postroom::unconfigured();
    postroom.set("mode", "act");
    for (from, text) in [("Kim@example.net", "My lamp is broken"), ("lee@example.net", "Ask kim@example.net")] {
        postroom.run(&["send", "--metadata", &json!({ "from": from }).to_string(), text]).exits(0);
    }
    assert_eq!(postroom.json(&["erase", "kim@example.net"]).exits(0).object()["messages"], 1);
    postroom.once();
    assert_eq!(postroom.subjects(), ["", "Ask kim@example.net"]);
}
