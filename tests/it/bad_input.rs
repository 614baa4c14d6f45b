//! Mail as people really send it, and mail that nobody should.

use serde_json::json;

use crate::support::api::Api;
use crate::support::dovecot::Dovecot;
use crate::support::imap::INBOX;
use crate::support::mail::{CUSTOMER, Mail};
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;

fn malformed() -> Vec<Vec<u8>> {
    let nested = |level: &dyn Fn(usize) -> String| (0..5000).map(level).collect::<String>().into_bytes();
    let deep_html = format!("{}text{}", "<div><table><tr><td>".repeat(5000), "</div>".repeat(5000));
    let no_time = "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nBEGIN:VEVENT\r\nDTSTART:99999999T999999\r\n";
    vec![
        (1..=255).cycle().take(4000).collect(),
        b"\r\nA body, and no header\r\n".to_vec(),
        b"Subject: =?nonsense?B?####?=\r\nFrom: <<<@\r\nDate: soon".to_vec(),
        Mail::personal("No end").body("multipart/mixed; boundary=x", "--x\r\nContent-Type: text/pl").bytes(),
        Mail::personal("Not base64").with("Content-Transfer-Encoding", "base64").bytes(),
        Mail::personal("Deep HTML").body("text/html", deep_html).bytes(),
        Mail::personal("No time").body("text/calendar; method=REQUEST", no_time).bytes(),
        nested(&|n| format!("Content-Type: multipart/mixed; boundary=b{n}x\r\n\r\n--b{n}x\r\n")),
        nested(&|_| "Content-Type: message/rfc822\r\n\r\n".to_owned()),
    ]
}

#[test]
fn malformed_mail_stays_untouched_and_the_next_is_handled() {
    let dovecot = Dovecot::start();
    let mailbox = dovecot.mailbox();
    mailbox.append(INBOX, "", chrono::Utc::now(), malformed());
    let before = mailbox.list(INBOX);
    mailbox.deliver([&Mail::promotion("Sale")]);
    let postroom = Postroom::watching(dovecot.source());

    postroom.verify(&postroom.once());

    let log = postroom.log();
    assert_eq!(log.len(), before.len() + 1);
    assert!(log.iter().all(|message| ["done", "quarantined"].contains(&&*message.state)), "{log:#?}");
    assert_eq!(mailbox.list(INBOX), before);
    assert_eq!(postroom.logged("Sale").actions(), ["archive done"]);
}

#[test]
fn malformed_and_empty_files_in_a_maildir_are_accounted_for() {
    let (maildir, mut files) = (Maildir::create(), malformed());
    files.extend([vec![], vec![0; 100]]);
    for file in &files {
        maildir.deliver_bytes(file);
    }
    let postroom = Postroom::watching(maildir.source());
    postroom.once();
    assert_eq!((postroom.log().len(), maildir.files("").len()), (files.len(), files.len()));
    assert_eq!(postroom.status()["messages"]["queued"], 0);
}

#[test]
fn a_mail_over_the_size_limit_is_quarantined_with_the_reason() {
    let (dovecot, maildir) = (Dovecot::start(), Maildir::create());
    let mails = [Mail::promotion("Huge").body("text/plain", "40% off!\r\n".repeat(30_000)), Mail::promotion("Sale")];
    dovecot.mailbox().deliver(&mails);
    maildir.deliver(&mails);
    for source in [dovecot.source(), maildir.source()] {
        let mut postroom = Postroom::watching(source);
        let bundle = postroom.set("max_message_size", "100KB").once();
        postroom.verify(&bundle);

        let log = postroom.log();
        assert_eq!((&*log[0].state, log[0].actions.len()), ("quarantined", 0));
        assert_eq!(log[1].actions(), ["archive done"]);
        assert_eq!(postroom.status()["messages"]["quarantined"], 1);
        postroom.run(&["why", &log[0].id]).exits(0).says("size");
    }
    assert_eq!([dovecot.mailbox().subjects(INBOX), maildir.subjects("")], [["Huge"], ["Huge"]]);
}

#[test]
fn under_a_higher_limit_retry_fetches_the_whole_of_a_mail_that_was_too_large() {
    let (dovecot, maildir) = (Dovecot::start(), Maildir::create());
    let huge = |subject| Mail::promotion(subject).body("text/plain", "40% off!\r\n".repeat(30_000));
    let mails = ["Sale 1", "Sale 2"].map(huge);
    dovecot.mailbox().deliver(&mails);
    maildir.deliver(&mails);
    for source in [dovecot.source(), maildir.source()] {
        let mut postroom = Postroom::watching(source);
        postroom.set("rule", [json!({ "subject": "sale", "label": "marketing" })]);
        postroom.set("max_message_size", "100KB").once();
        let cut_short = postroom.logged("Sale 1").id;

        postroom.set("max_message_size", "1MB").run(&["retry", &cut_short]).exits(0).says("whole mail");
        postroom.verify(&postroom.once());
        assert_eq!(postroom.status()["messages"], json!({ "queued": 0, "done": 2, "quarantined": 1 }));
    }
    assert_eq!([dovecot.mailbox().subjects(INBOX), maildir.subjects("")], [["Sale 2"], ["Sale 2"]]);
}

#[test]
fn a_quarantined_mail_is_announced_can_be_dismissed_and_stays_untouched() {
    let maildir = Maildir::create();
    let huge = |subject| Mail::promotion(subject).body("text/plain", "40% off!\r\n".repeat(30_000));
    maildir.deliver(&["One", "Two", "Three"].map(huge));
    let (mut postroom, channel) = (Postroom::watching(maildir.source()), Receiver::start());
    postroom.add("notify", channel.channel()).set("max_message_size", "100KB").once();
    postroom.run(&["status"]).exits(0).says("`undo` dismisses it");
    let [alert] = &channel.notifications("alert")[..] else { panic!("not one alert") };
    assert!(alert["summary"].as_str().unwrap().contains("`postroom why 1`") && !alert.to_string().contains("One"));

    postroom.run(&["undo", "1"]).exits(0).says("dismissed");
    postroom.run(&["undo", "1"]).exits(1).says("nothing to undo");
    let (daemon, log) = (postroom.start(), postroom.log());
    let api = Api::operator(&postroom, &daemon);
    api.call("POST", &format!("/api/messages/{}/undo", log[1].id), "").is(200);
    let (page, button) = (format!("/console/messages/{}", log[2].id), format!("/console/undo/{}", log[2].id));
    assert!(api.get(&page).text.contains(&button));
    assert_eq!(api.call("POST", &button, "").status, 303);
    assert!(api.get(&page).text.contains("It was dismissed."));
    daemon.kill();
    assert_eq!(postroom.status()["messages"], json!({ "queued": 0, "done": 3, "quarantined": 0 }));
    postroom.run(&["why", "1"]).exits(0).says("size");

    postroom.run(&["retry", "1"]).exits(0).says("queued again");
    postroom.verify(&postroom.once());
    assert_eq!((postroom.status()["messages"]["quarantined"].as_u64(), maildir.files("").len()), (Some(1), 3));
}

#[test]
fn complaints_are_read_in_html_in_legacy_charsets_and_without_headers() {
    let chinese = "你们的服务太差了，订单号：202688431907，收到的商品是坏的，客服一直不回复。我要投诉，请马上退款。";
    let gbk = encoding_rs::GBK.encode(chinese).0;
    let html = "<p>My order <b>#88120457</b> arrived broken.</p><p>This is unacceptable, and I want a refund.</p>";
    let maildir = Maildir::create();
    maildir.deliver(&[
        Mail::new(CUSTOMER, "HTML", "").body("text/html", html),
        Mail::new(CUSTOMER, "GBK", "").body("text/plain; charset=gb2312", &*gbk),
        Mail::new(CUSTOMER, "GBK called UTF-8", "").body("text/plain; charset=utf-8", &*gbk),
        Mail::new(CUSTOMER, "UTF-8 called Latin-1", "").body("text/plain; charset=iso-8859-1", chinese),
        ["Subject", "Date", "Message-ID", "To", "Content-Type"].into_iter().fold(Mail::complaint(""), Mail::without),
    ]);
    let verdicts = Postroom::unconfigured().json(&["classify", maildir.path().to_str().unwrap()]).exits(0).lines();
    assert_eq!(verdicts.len(), 5);
    for verdict in verdicts {
        assert!(verdict["escalate"] == true && verdict["order_ids"][0].is_string(), "{verdict}");
    }
}

#[test]
fn three_byte_characters_across_every_length_limit_are_cut_whole() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    for padding in ["", "a", "aa"] {
        let long = |count| format!("{padding}{}", "茶".repeat(count));
        let text = format!("My order #88120457 arrived broken. Unacceptable! I want a refund. {}", long(400_000));
        maildir.deliver([&Mail::new(&format!("{} <{CUSTOMER}>", long(2000)), &long(5000), &text)]);
    }
    let mut postroom = Postroom::watching(maildir.source());
    postroom.add("notify", channel.channel()).once();

    let mut shown: Vec<_> = channel.requests().iter().map(|request| request.json().to_string()).collect();
    assert_eq!(shown.len(), 3);
    shown.push(postroom.run(&["log"]).exits(0).stdout);
    shown.extend(postroom.log().iter().map(|message| postroom.run(&["why", &message.id]).exits(0).stdout));
    assert!(shown.iter().all(|text| text.contains('茶') && !text.contains(char::REPLACEMENT_CHARACTER)));
}

#[test]
fn a_subject_cannot_drive_the_operators_terminal() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::complaint("=?utf-8?q?Broken=1B[2J=07teapot?=")]);
    let postroom = Postroom::watching(maildir.source());
    let run = postroom.run(&["run", "--once"]);
    for output in [run, postroom.run(&["log"]), postroom.run(&["why", &postroom.log()[0].id])] {
        assert!(!output.exits(0).says("teapot").text().contains(['\x1b', '\x07']));
    }
}
