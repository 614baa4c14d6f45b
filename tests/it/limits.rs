//! Limits of docs/limits.md, each tried at its value and just past it, with little memory to spare.
//!
//! `tests/run limits` runs most of them, each command under a deadline and with 256 MiB of memory. The slow ones are in
//! `full::limits`, and a limit that belongs to one feature is tried among that feature's tests. These have no test: the
//! 100 mails a day that a personal model looks at, a file tool's 30 seconds, and, because they take minutes to reach, the
//! deadlines of one IMAP command and of one attempt at an action.

use std::io::{Read, Write};
use std::net::TcpStream;

use chrono::Weekday;
use serde_json::{Value, json};

use crate::support::api::{Api, COMPLAINT};
use crate::support::calendar::{Event, calendar, next};
use crate::support::github::hook_source;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::session::Session;
use crate::support::{PATIENCE, read_text, wait_until};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

pub fn capped() -> Postroom {
    let mut postroom = Postroom::unconfigured();
    cap(&mut postroom);
    postroom
}

pub fn cap(postroom: &mut Postroom) {
    // Each thread's stack counts, so their number must not follow the machine's.
    postroom.env("TOKIO_WORKER_THREADS", "2").memory = 256 << 20;
}

fn classify(mail: impl AsRef<[u8]>) -> Value {
    let postroom = capped();
    postroom.write("mail.eml", mail);
    postroom.json(&["classify", "mail.eml"]).object()
}

#[track_caller]
pub fn holds_up_to(limit: usize, mut holds: impl FnMut(usize) -> bool) {
    assert_eq!((holds(limit), holds(limit + 1)), (true, false), "at {limit} and past it");
}

fn multipart(parts: usize) -> String {
    format!("Subject: a\nContent-Type: multipart/mixed; boundary=b\n\n{}--b--\n", "--b\n\n".repeat(parts))
}

#[test]
fn mime_levels_and_parts() {
    let level = |n| format!("Content-Type: multipart/mixed; boundary=b{n}x\n\n--b{n}x\n");
    let nested = |levels: usize| format!("Subject: a\n{}\ntext", (0..levels).map(level).collect::<String>());
    holds_up_to(32, |levels| classify(nested(levels))["error"].is_null());
    holds_up_to(1000, |parts| classify(multipart(parts))["error"].is_null());
}

#[test]
fn a_mail_of_the_largest_size_that_is_nothing_but_parts() {
    assert!(classify(multipart(9_999_000))["error"].as_str().unwrap().contains("1000 MIME parts"));
}

#[test]
fn header_fields_and_subject() {
    let subject_as_field = |n: usize| format!("From: lee@example.org\n{}Subject: Seen\n\ntext", "X: 1\n".repeat(n - 2));
    holds_up_to(2000, |fields| classify(subject_as_field(fields))["subject"] == "Seen");
    holds_up_to(500, |length| {
        classify(format!("Subject: {}\n\ntext", "a".repeat(length)))["subject"] == "a".repeat(length)
    });
}

#[test]
fn one_field_and_the_text_that_is_read() {
    holds_up_to(16 * KIB, |size| classify(format!("Subject:a{}b\n\ntext", " ".repeat(size - 2)))["subject"] == "a b");
    let is_read = |content_type, padding: String| {
        let mail =
            format!("Subject: a\nContent-Type: {content_type}\n\n{padding}My order #48213 is broken. I want a refund.");
        classify(mail)["order_ids"] == json!(["48213"])
    };
    assert_eq!([511 * KIB, 512 * KIB].map(|size| is_read("text/html", "<i> ".repeat(size / 4))), [true, false]);
    assert!(!is_read("text/plain", "\n".repeat(128 * KIB)));
    let parameter =
        |size| format!("multipart/mixed; a={}; boundary=b\n\n--b\nContent-Transfer-Encoding: base64", "a".repeat(size));
    let hidden = |size| classify(format!("Subject: a\nContent-Type: {}\n\nb3JkZXIgIzQ4MjEz\n--b--", parameter(size)));
    assert_eq!([2000, 2 * KIB].map(|size| hidden(size)["order_ids"] == json!(["48213"])), [true, false]);
}

#[test]
fn text_parts_and_calendar_parts() {
    let as_part = |number: usize, kind: &str, content: &str| {
        let part = |content: &str| format!("--b\nContent-Type: text/{kind}\n\n{content}\n");
        let (earlier, last) = (part("Hello").repeat(number - 1), part(content));
        classify(format!("From: lee@example.org\nContent-Type: multipart/mixed; boundary=b\n\n{earlier}{last}--b--\n"))
    };
    holds_up_to(8, |number| as_part(number, "plain", COMPLAINT)["order_ids"] == json!(["48213"]));
    let invitation = Event::at("Review", next(Weekday::Mon, 11)).request();
    holds_up_to(8, |number| as_part(number, "calendar; method=REQUEST", &invitation)["meeting"]["start"].is_string());
}

/// The verdict on a text of this size, in which one long word stands between `start` and `end`.
fn padded(start: &str, size: usize, end: &str) -> Value {
    in_words(&format!("{start} {} {end}", "x".repeat(size - start.len() - end.len() - 2)))
}

fn in_words(text: &str) -> Value {
    classify(format!("From: lee@example.org\nDate: Mon, 5 Jan 2026 09:00:00 +0100\nSubject: Hello\n\n{text}"))
}

#[test]
fn text_that_the_phrases_and_the_reader_of_times_see() {
    holds_up_to(4000, |size| {
        let verdict = padded("My order #48213 arrived broken. I want a refund.", size, "This is unacceptable");
        verdict["reasons"].to_string().contains("“unacceptable”")
    });
    holds_up_to(4000, |size| padded("Can we meet?", size, "At 10:00 tomorrow")["meeting"]["start"].is_string());
}

#[test]
fn times_that_a_request_names() {
    holds_up_to(16, |times| {
        in_words(&"Can we meet tomorrow at 10:00?\n".repeat(times))["meeting"]["start"].is_string()
    });
}

#[test]
fn an_order_ids_length() {
    holds_up_to(40, |length| {
        let id = "7".repeat(length);
        classify(format!("Subject: a\n\nMy order #{id} is broken. I want a refund."))["order_ids"] == json!([id])
    });
}

#[test]
fn a_cases_order_ids() {
    let (maildir, mut postroom) = (Maildir::create(), capped());
    for n in 1..=20 {
        let text = format!("{COMPLAINT} My order #AB-90{n:04} arrived broken too.");
        maildir.deliver([&Mail::new("lee@example.org", &format!("Broken {n}"), &text)]);
    }
    postroom.add("source", maildir.source()).once();
    let case = postroom.json(&["case", "list"]).exits(0).object();
    assert_eq!((&case["messages"], case["order_ids"].as_array().unwrap().len()), (&json!(20), 20));
}

#[test]
fn folders_that_classify_descends() {
    holds_up_to(32, |levels| {
        let postroom = capped();
        postroom.write(&format!("mail/{}a.eml", "d/".repeat(levels)), "Subject: a\n\ntext");
        postroom.json(&["classify", "mail"]).exits(0).lines().len() == 1
    });
}

#[test]
fn what_a_backtest_reads_of_a_mail() {
    let is_escalated = |attached: usize| {
        let (maildir, mut postroom) = (Maildir::create(), capped());
        let mail = format!(
            "From: lee@example.org\nSubject: Hello\nContent-Type: multipart/mixed; boundary=b\n\n\
             --b\nContent-Type: image/png\n\n{}\n--b\nContent-Type: text/plain\n\n{COMPLAINT}\n--b--\n",
            "a".repeat(attached)
        );
        maildir.deliver_bytes(mail.as_bytes());
        postroom.add("source", maildir.source()).json(&["backtest"]).exits(0).object()["escalate"][0].is_object()
    };
    assert_eq!([2 * MIB - KIB, 2 * MIB].map(is_escalated), [true, false]);
}

#[test]
fn message_size() {
    holds_up_to(100_000, |size| {
        let (maildir, mut postroom, mut mail) = (Maildir::create(), capped(), Mail::personal("Photos").bytes());
        mail.resize(size, b'a');
        maildir.deliver_bytes(&mail);
        postroom.add("source", maildir.source()).set("max_message_size", "100KB").once();
        postroom.log()[0].state == "done"
    });
}

#[test]
fn an_invitations_size_and_depth() {
    let is_meeting = |event: Event, size: Option<usize>| {
        let mut ics = event.request().into_bytes();
        ics.resize(size.unwrap_or(ics.len()), b' ');
        let verdict = classify(Mail::personal("Hello").body("text/calendar; method=REQUEST", ics).bytes());
        verdict["meeting"]["start"].is_string()
    };
    let event = || Event::at("Review", next(Weekday::Mon, 11));
    holds_up_to(MIB, |size| is_meeting(event(), Some(size)));
    let nest = |levels: usize| format!("{}{}X:1", "BEGIN:X\r\n".repeat(levels), "END:X\r\n".repeat(levels));
    holds_up_to(8, |depth| is_meeting(event().line(nest(depth - 2)), None));
}

#[test]
fn a_calendars_size_and_lines() {
    let is_read = |ics: String| {
        let (maildir, mut postroom) = (Maildir::create(), capped());
        maildir.deliver([&Mail::invitation(&Event::at("Review", next(Weekday::Mon, 11)))]);
        postroom.add("source", maildir.source()).calendar(&ics).run(&["run", "--once"]);
        postroom.run(&["why", "1"]).exits(0).text().contains("The calendar is free")
    };
    let never = |n| Event::at(&format!("{n}"), next(Weekday::Sun, 3)).line("RRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30");
    assert!(!is_read(calendar(&Vec::from_iter((0..11).map(never)))));
    let empty = calendar(&[]);
    holds_up_to(1_000_000, |lines| is_read(empty.clone() + &"\n".repeat(lines - empty.split('\n').count())));
    assert!(!is_read(empty.clone() + &" ".repeat(32 * MIB + 1 - empty.len())));
}

#[test]
fn bodies_headers_and_nesting_over_http() {
    let mut postroom = capped();
    postroom
        .add("source", hook_source())
        .add("source", Entry::new("slack").with("signing_secret", "heron-Slate-7731"))
        .add(
            "source",
            Entry::new("telegram")
                .with("token", "1:heron-Token")
                .with("webhook_secret", "heron-Wire-7731")
                .with("api_url", "http://127.0.0.1:1"),
        );
    let unipile = Entry::new("unipile").with("dsn", "http://127.0.0.1:1").with("token", "heron-Token");
    let daemon = postroom.add("source", unipile.with("webhook_secret", "heron-Post-7731")).start();
    let api = Api::operator(&postroom, &daemon)
        .header("Unipile-Auth", "heron-Post-7731")
        .header("X-Slack-Request-Timestamp", &chrono::Utc::now().timestamp().to_string())
        .header("X-Slack-Signature", &format!("v0={}", "0".repeat(64)))
        .header("X-Telegram-Bot-Api-Secret-Token", "heron-Wire-7731");
    for (path, limit) in
        [("/event", MIB), ("/hooks/telegram", MIB), ("/hooks/slack", 4 * MIB), ("/hooks/unipile", 16 * MIB)]
    {
        holds_up_to(limit, |size| api.call("POST", path, &" ".repeat(size)).status != 413);
    }
    holds_up_to(500, |items| api.get(&format!("/api/messages?limit={items}")).status == 200);
    holds_up_to(200, |length| {
        let event = json!({ "event_type": "web_message", "content": "a", "event_id": "a".repeat(length) });
        api.post("/event", event).status != 400
    });
    holds_up_to(127, |depth| {
        let value = format!("{}{}", "[".repeat(depth - 2), "]".repeat(depth - 2));
        api.call(
            "POST",
            "/event",
            &format!(r#"{{"event_type":"web_message","content":"a","metadata":{{"a":{value}}}}}"#),
        )
        .status
            != 400
    });
    let with_header = |size| Api::anonymous(&daemon).header("X", &"a".repeat(size)).get("/health").status;
    assert_eq!([63 * KIB, 129 * KIB].map(with_header), [200, 431]);
    daemon.stop();
}

#[test]
fn forms_questions_and_waits_over_http() {
    let mut postroom = capped();
    let daemon = postroom.add("source", hook_source()).start();
    let api = Api::operator(&postroom, &daemon);
    holds_up_to(64 * KIB, |size| {
        let form = format!("token={}", "a".repeat(size - 6));
        Api::anonymous(&daemon).call("POST", "/console/login", &form).status != 413
    });
    let is_asked = |question: Value| api.post("/api/approvals", question).status == 201;
    holds_up_to(4000, |length| is_asked(json!({ "question": "a".repeat(length) })));
    holds_up_to(365 * 86_400, |seconds| is_asked(json!({ "question": "a", "timeout_seconds": seconds })));
    holds_up_to(60, |seconds| api.event(&format!("/event?wait=false&timeout={seconds}"), "a").status != 400);
    daemon.stop();
}

#[test]
fn a_searchs_words_and_its_reach() {
    let mut postroom = capped();
    let daemon = postroom.add("source", hook_source()).start();
    let api = Api::operator(&postroom, &daemon);
    api.post("/event", json!({ "event_type": "web_message", "content": "a", "metadata": { "subject": "Heron" } }))
        .is(200);
    let finds = |words: &str| api.get(&format!("/console/messages?q={words}")).text.contains("/console/messages/msg_");
    holds_up_to(8, |words| !finds(&format!("{}absent", "heron+".repeat(words - 1))));
    holds_up_to(50_000, |messages| {
        Session::sqlite(&postroom).run(&format!("UPDATE counters SET value = {messages} WHERE name = 'messages'"));
        finds("heron")
    });
}

#[test]
fn a_client_beyond_the_last_connection_is_served_when_a_silent_one_is_dropped() {
    let mut postroom = capped();
    let daemon = postroom.add("source", hook_source()).start();
    let connect = |_| TcpStream::connect(&daemon.address).unwrap();
    let (mut silent, mut last): (Vec<_>, _) = ((0..512).map(connect).collect(), connect(0));
    last.set_read_timeout(Some(PATIENCE)).unwrap();
    last.write_all(b"GET /health HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    last.read_to_string(&mut answer).unwrap();
    assert!(answer.contains(" 200 "), "{answer}");
    let is_closed = |stream: &mut TcpStream| {
        stream.set_nonblocking(true).and_then(|()| stream.read(&mut [0])).is_ok_and(|n| n == 0)
    };
    assert!(silent.iter_mut().any(is_closed), "it was served while 512 others were open");
}

#[test]
fn bodies_in_flight_for_the_api_and_the_console() {
    let mut postroom = capped();
    let daemon = postroom.add("source", hook_source()).start();
    let token = read_text(&postroom.path("data/token")).trim().to_owned();
    let login = Api::anonymous(&daemon).call("POST", "/console/login", &format!("token={token}"));
    let cookie = login.head.split_once("set-cookie: ").unwrap().1.split(';').next().unwrap();
    for (path, credentials, size) in [
        ("/event", format!("Authorization: Bearer {token}"), MIB),
        ("/console/timers", format!("Cookie: {cookie}\r\nSec-Fetch-Site: same-origin"), 64 * KIB),
    ] {
        // It lacks its last byte, so the daemon has to hold it or refuse it.
        let body = "a".repeat(size - 1);
        let request = format!("POST {path} HTTP/1.0\r\n{credentials}\r\nContent-Length: {size}\r\n\r\n{body}");
        let begin = || {
            let mut stream = TcpStream::connect(&daemon.address).unwrap();
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            // A refusal resets the connection.
            let _ = stream.write_all(request.as_bytes());
            stream
        };
        let held: Vec<_> = (0..64).map(|_| begin()).collect();
        for mut stream in held {
            let mut answer = String::new();
            stream.write_all(b"a").unwrap();
            stream.read_to_string(&mut answer).unwrap();
            assert!(answer.starts_with("HTTP/1.0 400 "), "{path}: {answer}");
        }
        let is_refused = |stream: &TcpStream| {
            let mut start = [0; 12];
            stream.set_nonblocking(true).and_then(|()| stream.peek(&mut start)).is_ok() && start.ends_with(b" 503")
        };
        let too_many: Vec<_> = (0..65).map(|_| begin()).collect();
        wait_until(&format!("a body for {path} is refused"), || too_many.iter().any(is_refused));
    }
}

#[test]
fn wrong_logins_that_wait_too_long_for_their_turn() {
    let mut postroom = capped();
    let daemon = postroom.add("source", hook_source()).start();
    let mut guesses = Vec::new();
    for _ in 0..20 {
        let api = Api::anonymous(&daemon);
        guesses.push(std::thread::spawn(move || api.call("POST", "/console/login", "token=guess").status));
    }
    let mut statuses: Vec<_> = guesses.into_iter().map(|guess| guess.join().unwrap()).collect();
    statuses.sort_unstable();
    statuses.dedup();
    assert_eq!(statuses, [401, 503]);
}
