//! The parsers that this project wrote, each with all that is done to its result before anything is stored.
//!
//! A parser that is private to its module has its target there, with a name that begins with `fuzz_`.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::path::Path;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use super::run;
use crate::agent::local::calculator::calculate;
use crate::config::Config;
use crate::config::server::Server;
use crate::config::timer::Spec;
use crate::config::value::Start;
use crate::connector::{normalise, tag};
use crate::domain::button::Choice;
use crate::domain::id::ActionId;
use crate::domain::language::ENGLISH;
use crate::domain::language::templates::Templates;
use crate::domain::message::{EventType, Format, Message};
use crate::domain::person::Person;
use crate::evidence::keys::Keys;
use crate::mail::{self, mbox, reply, samples, saved};
use crate::meeting::answer::{self as meeting, Response};
use crate::meeting::calendar::{self, Span};
use crate::meeting::hold::Relevance;
use crate::triage::opinion::{Open, Opinion, opening};
use crate::triage::{self, Context, NewText};

const MAIL_WORDS: &str = "=?utf-8?q?|=?gb2312?b?|?=|=\r\n|=E8|=0D=0A|--b\r\n|--b--|boundary=|charset=|utf-16|iso-2022-jp|\
    base64|quoted-printable|multipart/digest|message/rfc822|text/html|text/calendar|<!--|-->|<script>|</|&#x|&#|&amp;|\
    <blockquote>|\r\n> |\r\n-- \r\n|order #|订单号：|From |>From |Reply-To: |Auto-Submitted: |(|)|@";
const CALENDAR_WORDS: &str = "BEGIN:VEVENT\r\n|END:VEVENT\r\n|;COUNT=2|;INTERVAL=9|;UNTIL=20280101|;BYSETPOS=-1|\
    ;BYMONTHDAY=-31|;BYWEEKNO=53|;BYYEARDAY=366|;BYHOUR=1,2|;BYDAY=-5SU|;WKST=SU|YEARLY|MONTHLY|DAILY|HOURLY|\
    ;VALUE=DATE|;VALUE=PERIOD|;RANGE=THISANDFUTURE|;TZID=Pacific/Apia|/P1D|P|W|T|Z|+|CANCELLED|^n|\\n";
const JSON_WORDS: &str = "null|true|[]|{}|[|{\"a\":|\\u0000|\\ud800|\\n|\\r|<@U1>|<http://a|&lt;|&amp";

const MAILS: [&str; 4] = [
    samples::COMPLAINT,
    samples::PROMOTION,
    samples::INVITATION_FREE,
    "From: =?utf-8?b?546L?= <wang@example.net>\r\nTo: a: sam@example.com, \"B, C\" <c@example.com>;\r\n\
    Subject: =?gb2312?q?=CD=B6=CB=DF?=\r\n now\r\nDate: Thu, 4 Mar 2027 09:00:00 +0800\r\nMessage-ID: <1@example.net>\r\n\
    References: <0@example.net>\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n\
    --b\r\nContent-Type: text/html; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n\
    <style>p{}</style><p title=3D'>'>Order #48213 =E5=9D=8F &#x8336;&nbsp;<br>Can we meet on Friday at 3pm?</p>\r\n\
    --b\r\nContent-Type: text/plain\r\nContent-Transfer-Encoding: base64\r\n\r\n6K6i5Y2V5Y+377yaMjAyNjg4\r\n--b--\r\n",
];

const CALENDARS: [&str; 2] = [
    "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nBEGIN:VTIMEZONE\r\nTZID:Own\r\n\
    BEGIN:STANDARD\r\nDTSTART:19961027T030000\r\nTZOFFSETFROM:+0200\r\nTZOFFSETTO:+0100\r\n\
    RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10\r\nEND:STANDARD\r\nEND:VTIMEZONE\r\n\
    BEGIN:VEVENT\r\nUID:1\r\nSUMMARY:Review\\, again\r\nDTSTART;TZID=Own:20270310T100000\r\nDURATION:PT1H30M\r\n\
    ORGANIZER;CN=\"Lee, A\":mailto:lee@example.org\r\nATTENDEE;PARTSTAT=NEEDS-ACTION:mailto:sam@example.com\r\n\
    SEQUENCE:1\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n",
    "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nBEGIN:VEVENT\r\nUID:2\r\nORGANIZER:mailto:lee@example.org\r\n\
    DTSTART;TZID=Europe/Berlin:20270308T090000\r\nDTEND;TZID=Europe/Berlin:20270308T100000\r\n\
    RRULE:FREQ=WEEKLY;INTERVAL=1;BYDAY=MO,TH;COUNT=12\r\nEXDATE:20270315T080000Z\r\n\
    RDATE;VALUE=PERIOD:20270320T080000Z/PT2H\r\nEND:VEVENT\r\nBEGIN:VEVENT\r\nUID:2\r\n\
    RECURRENCE-ID:20270311T080000Z\r\nDTSTART;VALUE=DATE:20270312\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n",
];

fn now() -> DateTime<Utc> {
    "2027-03-04T09:00:00Z".parse().unwrap()
}

/// Triages it, and drafts the reply if there is one. Says whether there is.
fn handle(message: &Message) -> bool {
    assert!(!message.subject.contains(char::is_control), "the subject could forge a header or drive a terminal");
    let owner = Person::sample();
    let mut verdict = triage::classify(message, &Context::plain(&owner));
    assert!((0.0..=1.0).contains(&verdict.confidence));
    let Some(asked) = meeting::read(message, &mut verdict, &owner, now()) else { return false };
    assert!(asked.request.window(now()).is_none_or(|window| window.start <= window.end));
    let outcome = asked.answer(&Ok(Vec::new()), &Relevance::Current(Default::default()), &owner, now());
    let Some(Response::Draft(answer)) = outcome.response else { return false };
    let Ok(draft) = reply::compose(&answer, &ActionId::derive(&["1"]), now()) else { return false };
    assert_eq!(draft.envelope().to().len(), 1, "the stranger's text has added a recipient");
    mail::parse(&draft.formatted()).unwrap();
    true
}

#[test]
fn mime() {
    run(&MAILS, MAIL_WORDS, |raw| {
        let fingerprint = mail::fingerprint(raw);
        let Ok(message) = mail::parse(raw) else { return false };
        handle(&message);
        assert_eq!(fingerprint.message_id, message.mail.unwrap().message_id);
        true
    });
}

#[test]
fn mbox_files() {
    const LIMIT: usize = 2000;
    let file = MAILS.map(|mail| format!("From lee Thu Mar  4 09:00:00 2027\n{mail}\n>From here\n\n")).concat();
    run(&[file], "\nFrom |\n>>From |\n\n", |raw| {
        let sizes: Vec<_> = mbox::messages(raw, LIMIT).filter_map(|mail| Some(mail.unwrap().ok()?.len())).collect();
        assert!(sizes.iter().all(|size| *size <= LIMIT) && sizes.iter().sum::<usize>() <= raw.len());
        mbox::is_mbox(raw)
    });
}

#[test]
fn saved_files() {
    let file = "From: lee@example.org\r\nSubject: 茶\r\n\r\nHello\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let samples = [utf16, file.replace('\n', "").into_bytes(), format!("\n{file}").into_bytes()];
    run(&samples, "From |\r\r", |raw| {
        let mut restored = Vec::new();
        let Ok(mut file) = saved::restore(Cursor::new(raw.to_vec())) else { return false };
        file.read_to_end(&mut restored).unwrap();
        if encoding_rs::Encoding::for_bom(raw).is_none() && raw.trim_ascii_start().contains(&b'\n') {
            assert_eq!(restored, raw.trim_ascii_start(), "an ordinary file has been changed");
        }
        restored.starts_with(b"From: lee")
    });
}

#[test]
fn origins() {
    let sample = "Authentication-Results: mx.example.com (a (b) c); spf=pass; dmarc=fail (p=reject)\r\n\
        List-Id: News <news.example.net>\r\nFrom: sam@example.com\r\nTo: lee@example.org\r\nBcc: Kim@example.net\r\n\
        In-Reply-To: <1@example.org>\r\nSubject: Re: Hello\r\n\r\nHello\r\n";
    run(&[sample], MAIL_WORDS, |raw| {
        let recipients = mail::sent(raw, now()).map(|sent| sent.recipients);
        assert!(recipients.iter().flatten().all(|to| !to.contains(|c: char| c.is_ascii_uppercase())));
        let failed_at = mail::parse(raw).ok().and_then(|message| message.mail?.dmarc_failed_at);
        mail::sent(raw, now()).is_some() && failed_at.is_some()
    });
}

#[test]
fn invitations() {
    let head = b"From: lee@example.org\r\nTo: sam@example.com\r\nContent-Type: text/calendar; method=REQUEST\r\n\r\n";
    run(&CALENDARS, CALENDAR_WORDS, |ics| mail::parse(&[head, ics].concat()).is_ok_and(|message| handle(&message)));
}

#[test]
fn times_in_words() {
    let head = b"From: lee@example.org\r\nTo: sam@example.com\r\nDate: Thu, 4 Mar 2027 09:00:00 +0100\r\n\
        Subject: Meeting\r\nContent-Type: text/plain; charset=utf-8\r\n\r\n";
    let samples = [
        "Can we meet on Friday 12 March from 3pm to 4:30pm CET?",
        "Can we meet in 2 weeks, on 2027-03-18 at 10:00 UTC+1, for 45 minutes?",
    ];
    let words = "tomorrow|next |last |noon|am|years|hours|UTC-|/|.|th|February|下周三|下午|点|月|号|until ";
    run(&samples, words, |text| mail::parse(&[head, text].concat()).is_ok_and(|message| handle(&message)));
}

#[test]
fn calendars() {
    let window = Span { start: now(), end: now() + TimeDelta::days(30) };
    run(&CALENDARS, CALENDAR_WORDS, |ics| {
        let Ok(busy) = calendar::busy(ics, window, &Person::sample()) else { return false };
        assert!(busy.iter().all(|busy| busy.span.start <= busy.span.end && busy.span.start <= window.end));
        true
    });
}

#[test]
fn payloads() {
    let (text, time) = ("<@U2|Sam> order #48213 is broken &amp; <https://example.net|late>", "2027-03-04T09:00:00Z");
    let pull = json!({ "id": 1, "number": 2, "title": "Tidy", "body": text, "user": { "login": "ada" },
        "html_url": "https://example.net/2", "created_at": time, "updated_at": time });
    let (chat, from) = (
        json!({ "id": -1_000_000_000_042_i64, "type": "supergroup" }),
        json!({ "id": 7, "is_bot": false, "first_name": "Ada" }),
    );
    let samples = [
        json!({ "action": "labeled", "label": { "name": "bug" }, "repository": { "full_name": "a/b" }, "pull_request": pull }),
        json!({ "type": "event_callback", "team_id": "T1", "event": { "type": "message", "channel": "C1", "user": "U1",
            "ts": "1800000000.000100", "thread_ts": "17.000100", "text": text, "files": [{ "name": "box.jpg" }] } }),
        json!({ "update_id": 1, "message": { "message_id": 5, "date": 1_800_000_000, "from": from, "chat": chat,
            "text": text, "entities": [{ "type": "bold", "offset": 1, "length": 2 }] } }),
        json!({ "calendars": ["QkVHSU4="], "email": { "id": "1", "subject": "Broken", "date": time, "body": text,
            "from_attendee": { "display_name": "Ada", "identifier": "ada@example.net" }, "message_id": "<1@example.net>",
            "headers": [{ "name": "List-Id", "value": "<a.example.net>" }] } }),
        json!({ "event_type": "web_message", "content": text, "metadata": { "from": "ada", "thread_id": "1" } }),
    ];
    run(&samples.map(|sample| sample.to_string()), JSON_WORDS, |raw| {
        let formats = [Format::Github, Format::Slack, Format::Telegram, Format::Unipile, Format::Event];
        let read: Vec<_> =
            formats.into_iter().flat_map(|format| normalise(format, raw)).map(|it| handle(&it)).collect();
        !read.is_empty()
    });
}

#[test]
fn configurations() {
    let sample = "max_message_size = \"2 MiB\"\nseal_every = \"1h 30m\"\n[owner]\ntimezone = \"Europe/Berlin\"\n\
        [http]\nlisten = \"127.0.0.1:8000\"\n[cases]\nraise_after = 90\n\
        [[source]]\nkind = \"imap\"\nhost = \"imap.example.com\"\nport = 993\nusername = \"sam\"\n\
        password = { env = \"A\" }\nstart = 2027-03-04\npoll = \"30s\"\n\
        [[timer]]\nname = \"a\"\ntext = \"b\"\nevery = \"2d\"\ncount = 3\n";
    let words = "[[source]]\n|[[notify]]\n|[[route]]\n|kind|github|maildir|webhook|true|[]|{}|.|years|GB|ns|1.5";
    run(&[sample, include_str!("../cli/demo/postroom.toml")], words, |text| {
        Config::parse(&String::from_utf8_lossy(text), None, Path::new("/nonexistent")).is_ok()
    });
}

#[test]
fn servers_and_starts() {
    let samples = ["imaps://Mail.example.com:993/", "[::1]:143", "4 March 2027", "2027-03-04T09:00:00+01:00"];
    run(&samples, "://|smtp|[|]|@|/|.|xn--|%41|+|February", |text| {
        let text = String::from_utf8_lossy(text);
        let server = text.parse::<Server>().ok();
        assert!(server.iter().all(|server| !server.host.0.contains(['/', '@'])), "a host holds a path or a login");
        let since = text.parse::<Start>().ok().and_then(|start| start.since(now(), chrono_tz::Pacific::Apia));
        server.is_some() || since.is_some()
    });
}

#[test]
fn templates() {
    run(&["Hello,\n\n{text}\n\nBest regards,\n{name}"], "{|}|{text}|{name}|{{|{}", |text| {
        let letter = BTreeMap::from([("letter".to_owned(), String::from_utf8_lossy(text).into_owned())]);
        let Ok(templates) = Templates::try_from(BTreeMap::from([(ENGLISH.to_owned(), letter)])) else { return false };
        let filled = templates.phrasebook(ENGLISH).fill("letter", &[("text", "Dear {name}."), ("name", "Sam")]);
        assert!(filled.contains("Dear {name}."), "the answer is lost, or was taken for a placeholder");
        true
    });
}

#[test]
fn schedules() {
    let samples =
        ["*/5 9-17 1,15 * MON-FRI", "0 30 2 L 3 *", "2027-03-28 02:30", "2027-03-04T09:00:00+01:00", "1h 30m"];
    run(&samples, "*|/|#|L|W|?|@daily|SUN|FEB|years|ms|T|Z", |text| {
        let text = Some(String::from_utf8_lossy(text).into_owned());
        let blank = Spec { text: "a".into(), ..Spec::default() };
        let specs = [
            Spec { cron: text.clone(), ..blank.clone() },
            Spec { at: text.clone(), ..blank.clone() },
            Spec { after: text.clone(), ..blank.clone() },
            Spec { every: text, ..blank },
        ];
        let timers: Vec<_> = specs.iter().filter_map(|spec| spec.check(chrono_tz::Europe::Berlin, &[]).ok()).collect();
        for timer in &timers {
            let Some(due) = timer.schedule.first(now()) else { continue };
            assert!(timer.schedule.next(due, 1, due).is_none_or(|next| next > due), "it would fire for ever");
        }
        !timers.is_empty()
    });
}

#[test]
fn calculations() {
    let samples = [
        "round(19.99 * 1.19, 2)",
        "-2 ** 0.5e1 % (7 ÷ 3) + max(1, pi, sqrt(16)) − sum(.5, 1e-3)",
        "1.7976931348623157e308",
    ];
    run(&samples, "(|)|+|*|/|%|^|×|e|e-|.|pi|abs(|ln(|pow(|round(|min(|inf|nan", |text| {
        let Ok(result) = calculate(&String::from_utf8_lossy(text)) else { return false };
        assert!(result.parse::<f64>().is_ok_and(f64::is_finite), "{result}");
        assert_eq!(calculate(&result), Ok(result), "a result cannot be calculated with");
        true
    });
}

#[test]
fn buttons_and_tags() {
    let keys = Keys::ephemeral().unwrap();
    let samples = ["approve:apr_0123456789abcdef01234567", "Hello [ref 0123456789ab-1-0123456789abcdef01234567]"];
    run(&samples, "ack|reject|reply|case_|msg_|[ref |]", |text| {
        let subject = String::from_utf8_lossy(text).into_owned();
        let message = Message { subject, ..Message::new(EventType::EmailReply, "Hello") };
        let (choice, found) = (Choice::parse(&message.subject), tag::read(&keys, &message));
        assert!(choice.iter().all(|choice| choice.button("").token == message.subject));
        assert!(found.iter().all(|found| !found.genuine), "a tag was forged without the key");
        choice.is_some() || found.is_some()
    });
}

/// The message's text is in the same object as the model's answer, so that both are mutated.
#[test]
fn opinions() {
    let sample = json!({ "text": "茶壶坏了, see #KX-48213 or call 5550123 on Friday", "label": "complaint",
        "order_ids": ["kx-48213", 5_550_123], "time": "friday", "opening": "Hello Lee,\n\nThank you." });
    let owner = Person::sample();
    run(&[sample.to_string()], JSON_WORDS, |raw| {
        let answer: Value = serde_json::from_slice(raw).unwrap_or_default();
        let is_prose = |text: String| !text.contains(|c: char| c.is_ascii_digit() || "/@<".contains(c));
        assert!(opening::read(&answer).is_none_or(is_prose));
        let Some(opinion) = Opinion::read(&answer) else { return false };
        let message = Message::new(EventType::WebMessage, answer["text"].as_str().unwrap_or_default());
        let mut verdict = triage::classify(&message, &Context::plain(&owner));
        verdict.order_ids.clear();
        opinion.apply(&message, &mut verdict, Open { label: true, order_ids: true }, "model");
        let body = NewText::of(&message).body;
        assert!(verdict.order_ids.iter().all(|id| body.contains(id.as_str())), "the model has invented an order");
        true
    });
}
