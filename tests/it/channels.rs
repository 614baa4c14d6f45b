//! `postroom notify`, the Discord and SendGrid channels, rich mail, and the channels that variables add.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use axum::http::Method;
use base64::prelude::{BASE64_STANDARD, Engine};
use mail_parser::{MessageParser, MimeHeaders};
use serde_json::{Value, json};

use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::{Receiver, Request};
use crate::support::{OWNER, PATIENCE};

const WEBHOOK: &str = "/api/webhooks/42/discordToken0123";
const KEY: &str = "SG.standInKey0123";
const MARKUP: &str = "order_12 v1.2 <late> <!channel> @everyone [pay](https://example.net)";
const BYTES: &[u8] = b"\x00\xff\r\n.\nend";

fn with_channel(channel: Entry) -> Postroom {
    let mut postroom = Postroom::unconfigured();
    postroom.add("notify", channel);
    postroom
}

fn discord() -> (Receiver, Entry) {
    let refuse = |status, message| (status, json!({ "message": message }).to_string());
    let server = Receiver::start();
    server.answer_with(move |request| {
        if request.uri.path() != WEBHOOK {
            return refuse(404, "Unknown Webhook");
        }
        if request.method == Method::POST {
            let body = request.json();
            let length = body["content"].as_str().unwrap().encode_utf16().count();
            let waits = request.uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "wait=true"));
            if !(1..=2000).contains(&length) || body["allowed_mentions"] != json!({ "parse": [] }) || !waits {
                return refuse(400, "Invalid Form Body");
            }
        }
        (200, json!({ "id": "1" }).to_string())
    });
    let entry = Entry::new("discord").with("url", server.url(WEBHOOK));
    (server, entry)
}

fn has_nothing_empty(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty() && items.iter().all(has_nothing_empty),
        Value::Object(fields) => fields.values().all(has_nothing_empty),
        _ => true,
    }
}

fn sendgrid_answer(request: &Request) -> (u16, String) {
    let refuse = |status, message| (status, json!({ "errors": [{ "message": message }] }).to_string());
    match (request.method.as_str(), request.uri.path()) {
        _ if request.header("authorization") != format!("Bearer {KEY}") => refuse(401, "The key is not valid"),
        ("GET", "/v3/scopes") => (200, json!({ "scopes": ["mail.send"] }).to_string()),
        ("POST", "/v3/mail/send") => {
            let (body, mut seen) = (request.json(), HashSet::new());
            let lists = ["to", "cc", "bcc"].map(|role| body["personalizations"][0][role].as_array());
            let unique = lists.into_iter().flatten().flatten().all(|person| seen.insert(person["email"].to_string()));
            let valid = unique && has_nothing_empty(&body) && body["content"][0]["type"] == "text/plain";
            if valid { (202, String::new()) } else { refuse(400, "The mail is not valid") }
        }
        _ => refuse(404, "Not found"),
    }
}

pub fn sendgrid() -> (Receiver, Entry) {
    let server = Receiver::start();
    server.answer_with(sendgrid_answer);
    let entry = Entry::new("sendgrid").with("api_key", KEY).with("api_url", server.url(""));
    (server, entry)
}

/// A relay that takes one mail, and gives the commands and the mail as they came.
fn relay() -> (u16, impl FnOnce() -> (String, String)) {
    let (listener, (sender, receiver)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map(Result::unwrap);
        let mut say = |answer: &str| write!(stream, "{answer}\r\n").unwrap();
        let mut commands = String::new();
        say("220 ready");
        for line in lines.by_ref().take_while(|line| line != "DATA") {
            commands += &format!("{line}\n");
            say(match &line[..4] {
                "EHLO" => "250-hello\r\n250 AUTH PLAIN",
                "AUTH" => "235 welcome",
                _ => "250 ok",
            });
        }
        say("354 go on");
        let mail: String = lines.take_while(|line| line != ".").map(|line| line + "\r\n").collect();
        say("250 taken");
        sender.send((commands, mail)).unwrap();
    });
    (port, move || receiver.recv_timeout(PATIENCE).unwrap())
}

#[test]
fn discord_shows_any_text_as_text_within_its_limit() {
    let (server, entry) = discord();
    let postroom = with_channel(entry.with("url", server.url(&format!("{WEBHOOK}?thread_id=7&wait=false"))));
    for text in [MARKUP.to_owned(), "😀订".repeat(2500), "`".repeat(5001)] {
        postroom.run(&["notify", "discord", &text]).exits(0);
        let request = server.requests().pop().unwrap();
        assert_eq!(request.uri.query(), Some("thread_id=7&wait=true"));
        let content = request.json()["content"].as_str().unwrap().to_owned();
        let block = content.strip_prefix("```\n").unwrap().strip_suffix("\n```").unwrap();
        assert!(!block.contains("```") && block.ends_with("Source: operator"), "{block}");
        assert!(block.contains(if text == MARKUP { MARKUP } else { "…\n\n" }), "{block}");
    }
}

#[test]
fn a_discord_forums_refusal_names_the_remedy() {
    let (server, entry) = discord();
    server.answer(400, r#"{"message":"Webhooks posted to forum channels must have a thread_name or thread_id"}"#);
    with_channel(entry).run(&["notify", "discord", "Hello"]).exits(1).says("add `?thread_id=`");
}

#[test]
fn discords_rate_limit_outlasts_a_restart() {
    let ((server, entry), maildir) = (discord(), Maildir::create());
    server.answer(429, r#"{"message": "You are being rate limited.", "retry_after": 600.5}"#);
    maildir.deliver([&Mail::complaint("Broken")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", entry).once_failing();
    postroom.run(&["run", "--once"]);
    assert_eq!(server.requests().len(), 1);
    assert_eq!(postroom.logged("Broken").actions(), ["escalate ready"]);
}

#[test]
fn the_preflight_sends_nothing_and_a_refused_credential_exits_3() {
    let (maildir, (discord, hook), (sendgrid, api)) = (Maildir::create(), discord(), sendgrid());
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", hook.clone()).add("notify", api.clone());
    postroom.json(&["--preflight-only"]).ends(0, "preflight_passed");
    for server in [&discord, &sendgrid] {
        assert_eq!(Vec::from_iter(server.requests().into_iter().map(|request| request.method)), [Method::GET]);
    }
    for (name, wrong, said) in [
        ("discord", hook.with("url", discord.url("/api/webhooks/42/wrongToken")), "Unknown Webhook"),
        ("sendgrid", api.clone().with("api_key", "wrongToken"), "not valid"),
    ] {
        postroom.replace("notify", wrong);
        for command in [&["--preflight-only"][..], &["notify", name, "Hello"]] {
            assert!(!postroom.run(command).exits(3).says(said).text().contains("wrongToken"));
        }
    }
    sendgrid.answer(200, r#"{"scopes": ["stats.read"]}"#);
    postroom.replace("notify", api).run(&["--preflight-only"]).exits(3).says("Mail Send");
}

#[test]
fn sendgrid_carries_html_copies_and_attachments() {
    let (server, entry) = sendgrid();
    let postroom = with_channel(entry.with("from", "Desk <desk@example.com>").with("cc", "lee@example.com"));
    postroom.run(&["notify", "sendgrid", MARKUP]).exits(0);
    let plain = server.requests()[0].json();
    let html = plain["content"][1]["value"].as_str().unwrap();
    assert!(html.contains("&lt;late&gt;") && !html.contains("<late>"), "{html}");
    assert!(plain["content"][0]["value"].as_str().unwrap().contains(MARKUP));

    postroom.write("page.html", "<p>Report</p>");
    postroom.write("report.pdf", BYTES);
    let extras = ["--html", "page.html", "--attach", "report.pdf", "--cc", OWNER, "--cc", "kim@example.com"];
    postroom.run(&[&["notify", "sendgrid", "Hello", "--subject", "Weekly"], &extras[..]].concat()).exits(0);
    let rich = server.requests()[1].json();
    let copies = json!([{ "email": "lee@example.com" }, { "email": "kim@example.com" }]);
    assert_eq!(rich["personalizations"], json!([{ "to": [{ "email": OWNER }], "cc": copies }]));
    assert_eq!(rich["from"], json!({ "email": "desk@example.com", "name": "Desk" }));
    assert_eq!([&rich["subject"], &rich["content"][1]["value"]], ["[Postroom] Weekly", "<p>Report</p>"]);
    let file = ["filename", "type", "content"].map(|field| &rich["attachments"][0][field]);
    assert_eq!(file, ["report.pdf", "application/pdf", &BASE64_STANDARD.encode(BYTES)]);
}

#[test]
fn a_mail_keeps_attachments_intact_and_blind_copies_blind() {
    let (port, received) = relay();
    let entry = Entry::new("email").with("host", "127.0.0.1").with("port", port).with("tls", "none");
    let postroom = with_channel(entry.with("cc", "lee@example.com").with("bcc", ["audit@example.com"]));
    let files = [("résumé.bin", BYTES), ("notes.txt", b"one\ntwo")];
    files.iter().for_each(|(name, bytes)| drop(postroom.write(name, bytes)));
    let extras = ["--attach", files[0].0, "--attach", files[1].0, "--cc", "kim@example.com"];
    postroom.run(&[&["notify", "email", MARKUP], &extras[..]].concat()).exits(0);

    let (commands, raw) = received();
    for name in ["sam", "lee", "kim", "audit"] {
        assert!(commands.contains(&format!("RCPT TO:<{name}@example.com>")), "{commands}");
    }
    assert!(raw.contains("Cc: lee@example.com, kim@example.com") && !raw.contains("audit@"), "{raw}");
    let mail = MessageParser::default().parse(&raw).unwrap();
    assert!(mail.body_text(0).unwrap().contains(MARKUP));
    assert!(mail.html_part(0).unwrap().is_text_html() && mail.body_html(0).unwrap().contains("&lt;late&gt;"));
    assert_eq!(
        Vec::from_iter(mail.attachments().map(|part| (part.attachment_name().unwrap(), part.contents()))),
        files
    );
}

#[test]
fn notify_refuses_bad_usage_before_it_stores_anything() {
    let ((server, entry), webhook) = (sendgrid(), Receiver::start());
    let mut postroom = with_channel(entry);
    postroom.add("notify", webhook.channel());
    postroom.write("large.bin", vec![0; (10 << 20) + 1]);
    for (arguments, advice) in [
        (&["pager", "Hello"][..], "sendgrid, oncall"),
        (&["sendgrid", " "], "TEXT"),
        (&["sendgrid", "Hello", "--cc", "lee@example.com\r\nBcc: x@example.net"], "not an address"),
        (&["sendgrid", "Hello", "--attach", "large.bin"], "10 MiB"),
        (&["sendgrid", "Hello", "--attach", "absent.pdf"], "absent.pdf"),
        (&["oncall", "Hello", "--cc", OWNER], "email or sendgrid"),
    ] {
        postroom.run(&[&["notify"], arguments].concat()).exits(2).says(advice);
    }
    assert!(server.requests().is_empty() && webhook.requests().is_empty() && !postroom.path("data").exists());
}

#[test]
fn a_failed_notify_does_not_go_off_later_with_or_without_a_daemon() {
    for with_daemon in [false, true] {
        let (maildir, channel) = (Maildir::create(), Receiver::start());
        let mut postroom = Postroom::watching(maildir.source());
        postroom.add("notify", channel.channel());
        let daemon = with_daemon.then(|| postroom.start());
        for (status, exit) in [(503, 1), (400, 1), (401, 3)] {
            channel.answer(status, "");
            postroom.run(&["notify", "oncall", "Early"]).exits(exit).says(&status.to_string());
            // A daemon announces a refused credential at once, and that alert rightly waits for the channel.
            if !with_daemon || status != 401 {
                assert_eq!(postroom.status()["troubles"], json!([]));
                assert_eq!(postroom.status()["actions"]["ready"], 0);
            }
        }
        let tries = channel.notifications("message").len();
        channel.answer(200, "");
        assert_eq!(postroom.json(&["notify", "oncall", "Hello"]).exits(0).object()["status"], "completed");
        drop(daemon.map(|daemon| daemon.stop()));
        postroom.verify(&postroom.once());
        let told = channel.notifications("message");
        assert_eq!((told.len(), &told[tries]["summary"]), (tries + 1, &json!("Hello")));
    }
}

#[test]
fn with_no_file_variables_add_channels() {
    for (admin, to) in [("", "desk@example.com"), ("kim@example.com", "kim@example.com")] {
        let ((port, received), (discord, _), mut postroom) = (relay(), discord(), Postroom::unconfigured());
        postroom.env("SMTP_HOST", "127.0.0.1").env("SMTP_PORT", &port.to_string());
        postroom.env("SMTP_USERNAME", "desk").env("SMTP_PASSWORD", "a password");
        postroom.env("SMTP_FROM_EMAIL", "desk@example.com").env("HITL_ADMIN_EMAIL", admin);
        postroom.env("SENDGRID_API_KEY", KEY).env("DISCORD_WEBHOOK_URL", &discord.url(WEBHOOK));
        postroom.run(&["notify", "pager", "Hello"]).exits(2).says("there are: email, discord");
        postroom.run(&["notify", "discord", "Hello"]).exits(0).says("  notification to discord: done");
        postroom.run(&["notify", "email", "Hello"]).exits(0);
        let (commands, _) = received();
        let login = BASE64_STANDARD.encode("\0desk\0a password");
        assert!(commands.contains(&login) && commands.contains(&format!("RCPT TO:<{to}>")), "{commands}");
    }
    let mut postroom = Postroom::unconfigured();
    postroom.env("SENDGRID_API_KEY", KEY).env("SMTP_FROM_EMAIL", OWNER);
    postroom.run(&["notify", "pager", "Hello"]).exits(2).says("the nearest is `sendgrid`");
    postroom.set("mode", "act").run(&["notify", "pager", "Hello"]).exits(2).says("add a [[notify]]");
}

#[test]
fn an_incomplete_set_of_variables_says_what_it_lacks_and_breaks_nothing_else() {
    for (channel, variable, value, lack) in [
        ("email", "SMTP_HOST", "127.0.0.1", "SMTP_FROM_EMAIL"),
        ("email", "SMTP_PASSWORD", "a password", "SMTP_HOST"),
        ("sendgrid", "SENDGRID_API_KEY", KEY, "SMTP_FROM_EMAIL"),
        ("telegram", "TELEGRAM_BOT_TOKEN", "1:token", "TELEGRAM_DEFAULT_CHAT_ID"),
        ("discord", "DISCORD_WEBHOOK_URL", "your-url-here", "DISCORD_WEBHOOK_URL"),
    ] {
        let mut postroom = Postroom::unconfigured();
        postroom.env("GITHUB_WEBHOOK_SECRET", "a secret").env(variable, value);
        postroom.run(&["notify", channel, "Hello"]).exits(3).says(lack);
        postroom.run(&["--preflight-only"]).exits(3).says(lack);
        postroom.run(&["run", "--once"]).exits(0).says(lack);
        assert_eq!(postroom.status()["sources"].as_array().unwrap().len(), 1);
    }
}
