//! The limits of docs/limits.md that take long to reach.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use chrono::{TimeDelta, Utc};
use serde_json::json;

use crate::harness::Rig;
use crate::limits::{capped, holds_up_to};
use crate::rules::{SHOP, file_as_sent, letter_to, sale};
use crate::support::api::Api;
use crate::support::dovecot::Dovecot;
use crate::support::github::hook_source;
use crate::support::llm::{Answer, Model};
use crate::support::mail::{CUSTOMER, Mail, Morning};
use crate::support::maildir::Maildir;
use crate::support::postgres::create_database;
use crate::support::postroom::{Daemon, Entry};
use crate::support::process::signal;
use crate::support::receiver::Receiver;
use crate::support::session::Session;
use crate::support::unipile::{Provider, Quirks, Unipile};
use crate::support::{OWNER, PATIENCE, read_text, wait_until};

fn connect(daemon: &Daemon) -> BufReader<TcpStream> {
    let stream = TcpStream::connect(&daemon.address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    BufReader::new(stream)
}

/// An answer's status line and headers, in lower case.
fn read_head(connection: &mut BufReader<TcpStream>) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(connection.read_line(&mut head).unwrap(), 0, "it was closed after {head:?}");
    }
    head.to_lowercase()
}

#[track_caller]
fn lasted(seconds: u64, started: Instant) {
    let elapsed = started.elapsed();
    assert!(elapsed >= Duration::from_secs(seconds), "it ended after only {elapsed:?}");
}

#[test]
fn a_body_that_never_ends() {
    let mut postroom = capped();
    let daemon = postroom.add("source", hook_source()).start();
    let (api, started) = (Api::operator(&postroom, &daemon), Instant::now());
    api.header("Content-Length", "3").unframed("POST", "/event", "{}").is(408);
    lasted(30, started);
}

#[test]
fn a_secrets_command_that_hangs() {
    let (mut postroom, started) = (capped(), Instant::now());
    postroom.add("source", hook_source().with("webhook_secret", json!({ "command": ["sleep", "100"] })));
    postroom.run(&["--preflight-only"]).exits(3).says("gave no secret (timed out)");
    lasted(30, started);
}

#[test]
fn an_old_connection_is_closed_after_an_answer_that_says_so() {
    let mut postroom = capped();
    let daemon = postroom.add("source", hook_source()).start();
    let (started, mut connection) = (Instant::now(), connect(&daemon));
    let mut is_last = || {
        connection.get_mut().write_all(b"HEAD /health HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        read_head(&mut connection).contains("connection: close")
    };
    // One wait would give up before the connection is old.
    let mut closed = false;
    for _ in 0..4 {
        let round = Instant::now();
        wait_until("it is closed, or the round is over", || {
            closed = closed || is_last();
            closed || round.elapsed() > PATIENCE * 3 / 4
        });
    }
    assert!(closed, "it is still open");
    lasted(120, started);
    assert_eq!(connection.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_stream_of_events_is_ended() {
    let mut postroom = capped();
    let daemon = postroom.add("source", hook_source()).start();
    let token = read_text(&postroom.path("data/token"));
    let (started, mut connection) = (Instant::now(), connect(&daemon));
    let request =
        format!("GET /agent/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\r\n", token.trim());
    connection.get_mut().write_all(request.as_bytes()).unwrap();
    assert!(read_head(&mut connection).contains("text/event-stream"));
    // Only a stream that was ended, and not cut off, has the empty chunk.
    let mut lines = connection.lines().map(Result::unwrap).take_while(|_| started.elapsed() < 3 * PATIENCE);
    assert!(lines.any(|line| line == "0"), "it did not end");
    lasted(100, started);
}

#[test]
fn work_in_hand_after_sigterm_is_left_to_the_next_start() {
    let (maildir, receiver, mut postroom) = (Maildir::create(), Receiver::start(), capped());
    let mute = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    mute.set_nonblocking(true).unwrap();
    let url = format!("http://{}/notify", mute.local_addr().unwrap());
    maildir.deliver([&Mail::complaint("Broken")]);
    postroom.add("source", maildir.source()).add("notify", receiver.channel().with("url", url).with("timeout", "5m"));
    let (daemon, mut call) = (postroom.start(), None);
    wait_until("the notification is on its way", || {
        call = mute.accept().ok();
        call.is_some()
    });
    let started = Instant::now();
    daemon.stop().says("stopping with work in hand");
    lasted(8, started);
    postroom.replace("notify", receiver.channel()).once();
    assert_eq!(receiver.notifications("complaint").len(), 1);
}

#[test]
fn a_duty_that_waits_for_the_database_does_not_hold_up_the_stop() {
    let url = create_database();
    let (mut rig, mut lock) = (Rig::postgres(&url), Session::open(&url));
    let daemon = rig.start_under_load();
    lock.run("BEGIN; LOCK TABLE timers");
    let waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'timers'::regclass AND NOT granted
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    wait_until("the timers are looked at", || lock.number(waiting) > 0);
    daemon.stop();
    drop(lock);
    rig.audit(rig.postroom.start());
}

#[test]
fn a_stop_that_waits_for_the_database_is_cut_short() {
    let url = create_database();
    let (mut rig, mut lock) = (Rig::postgres(&url), Session::open(&url));
    let daemon = rig.start_under_load();
    lock.run("BEGIN; LOCK TABLE seals");
    let started = Instant::now();
    daemon.terminate().exits(1).says("the stop took too long");
    lasted(50, started);
    drop(lock);
    rig.audit(rig.postroom.start());
}

/// A process that is frozen stands for a file of many gigabytes.
#[test]
fn an_erasure_may_take_longer_than_a_statement() {
    let (maildir, mut postroom) = (Maildir::create(), capped());
    maildir.deliver([&Mail::personal("Photos").with("From", "kim@example.net")]);
    postroom.add("source", maildir.source()).once();
    Session::sqlite(&postroom).run(
        "CREATE TABLE filler AS WITH n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 3000)
        SELECT zeroblob(100000) FROM n",
    );
    let temporary = postroom.path("temporary");
    fs::create_dir(&temporary).unwrap();
    postroom.env("SQLITE_TMPDIR", temporary.to_str().unwrap());
    let erased = postroom.run_and(&["erase", "kim@example.net"], |pid| {
        let has_temporary_copy = || {
            let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
            open.flat_map(|file| fs::read_link(file.path())).any(|path| path.starts_with(&temporary))
        };
        wait_until("the file is written anew", has_temporary_copy);
        signal(pid, "STOP");
        assert!(has_temporary_copy(), "it was frozen too late");
        thread::sleep(Duration::from_secs(71));
        signal(pid, "CONT");
    });
    erased.exits(0).says("Erased 1 message");
}

#[test]
fn a_list_at_unipile_without_end() {
    let (server, mut pages) = (Receiver::start(), 0);
    // A cursor that repeats would end it sooner.
    server.answer_with(move |_| {
        pages += 1;
        (200, json!({ "items": [], "cursor": format!("page{pages}") }).to_string())
    });
    let source = Entry::new("unipile").with("token", "heron-Token").with("dsn", server.url("")).with("start", "all");
    capped().add("source", source).run(&["run", "--once"]).exits(1).says("number over 5000");
    assert_eq!(server.requests().len(), 5000);
}

#[test]
fn a_history_at_slack_without_end() {
    let server = Receiver::start();
    // It answers `auth.test` too.
    let page = json!({
        "ok": true, "user_id": "U1", "team_id": "T1", "messages": [], "response_metadata": { "next_cursor": "more" },
    });
    server.answer(200, &page.to_string());
    let source = Entry::new("slack").with("bot_token", "xoxb-heron").with("channels", ["C0123456789"]);
    let source = source.with("api_url", server.url("")).with("start", "all");
    capped().add("source", source).run(&["run", "--once"]).exits(1).says("over 10000 pages");
    let pages = server.requests().iter().filter(|request| request.uri.path() == "/conversations.history").count();
    assert_eq!(pages, 10_000);
}

#[test]
fn sent_mails_at_unipile_that_are_searched_for_an_answer() {
    holds_up_to(500, |sent| {
        let unipile = Unipile::start(Provider::Outlook, Quirks::default());
        let (complaint, mut postroom) = (Mail::complaint("Broken"), capped());
        unipile.deliver([&complaint]);
        postroom.add("source", unipile.source()).once();
        let answer = Mail::new(OWNER, "Re: Broken", "A new one is on its way.").with("To", CUSTOMER);
        unipile.send_by_hand(&answer.with("In-Reply-To", complaint.header("Message-ID")));
        for _ in 1..sent {
            unipile.send_by_hand(&Mail::new(OWNER, "Note", "A note."));
        }
        // Dates are whole seconds, and a tie would leave the order open.
        unipile.own(|account| {
            for note in account.emails.iter_mut().filter(|email| email.subject == "Note") {
                note.date += TimeDelta::seconds(1);
            }
        });
        postroom.once();
        postroom.json(&["case", "list"]).exits(0).object()["state"] == "acknowledged"
    });
}

#[test]
fn earlier_runs_that_a_run_remembers() {
    let (model, mut postroom) = (Model::start("kimi"), capped());
    let mut llm = model.table();
    llm["triage"] = false.into();
    model.always(Answer::text("Noted."));
    let daemon = postroom.set("llm", llm).add("source", hook_source()).start();
    let api = Api::operator(&postroom, &daemon);
    let say = |content: &str| {
        let event = json!({ "event_type": "web_message", "content": content, "metadata": { "session_id": "a" } });
        api.post("/event", event).is(200);
    };
    say("My cat is Bramble");
    for n in 2..=99 {
        say(&format!("Note {n}"));
    }
    holds_up_to(99, |earlier| {
        say(&format!("Her name, after {earlier} runs?"));
        model.requests().pop().unwrap().mentions("Bramble")
    });
}

#[test]
fn drafts_on_imap_that_are_looked_through() {
    holds_up_to(5000, |drafts| {
        let (dovecot, morning, mut postroom) = (Dovecot::start(), Morning::new(), capped());
        let mailbox = dovecot.mailbox();
        mailbox.deliver([&morning.free]);
        postroom.add("source", dovecot.source()).calendar(&morning.calendar).once();
        let later = std::iter::repeat_n(Mail::new(OWNER, "Note", "A note.").bytes(), drafts - 1);
        mailbox.append(mailbox.drafts, "\\Draft", Utc::now(), later);
        postroom.run(&["undo", "1"]);
        postroom.log()[0].actions() == ["draft undone", "withdraw done"]
    });
}

#[test]
fn the_first_reading_of_sent() {
    holds_up_to(20_000, |sent| {
        let (maildir, mut postroom) = (Maildir::create(), capped());
        file_as_sent(&maildir, &letter_to(SHOP));
        File::open(&maildir.files(".Sent")[0]).unwrap().set_modified(SystemTime::now() - PATIENCE).unwrap();
        let later = letter_to("marisol@example.org");
        (1..sent).for_each(|_| file_as_sent(&maildir, &later));
        maildir.deliver([&sale("Sale", SHOP)]);
        postroom.add("source", maildir.source()).once();
        maildir.subjects("") == ["Sale"]
    });
}

#[test]
fn a_backups_manifest() {
    let mut postroom = capped();
    postroom.add("source", hook_source()).once();
    postroom.run(&["backup", "small.tar"]).exits(0);
    let mut large = tar::Builder::new(File::create(postroom.path("large.tar")).unwrap());
    for entry in tar::Archive::new(File::open(postroom.path("small.tar")).unwrap()).entries().unwrap() {
        let entry = entry.unwrap();
        let (mut header, path) = (entry.header().clone(), entry.path().unwrap().into_owned());
        let padding = if path.ends_with("backup.json") { (256 << 20) + 1 - entry.size() } else { 0 };
        header.set_size(entry.size() + padding);
        large.append_data(&mut header, path, std::io::repeat(b' ').take(padding).chain(entry)).unwrap();
    }
    large.finish().unwrap();
    postroom.run(&["restore", "large.tar", "--replace"]).exits(1).says("manifest is larger than 256 MiB");
    postroom.run(&["restore", "small.tar", "--replace"]).exits(0);
}
