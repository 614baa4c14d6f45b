//! `classify` needs nothing, trusts nothing around it, and changes nothing.

use chrono::{SecondsFormat, Weekday};
use serde_json::{Value, json};

use crate::support::calendar::next;
use crate::support::files_in;
use crate::support::mail::{Mail, Morning, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;

#[test]
fn files_folders_maildirs_and_mboxes_give_the_same_verdicts() {
    let (postroom, maildir, morning) = (Postroom::unconfigured(), Maildir::create(), Morning::new());
    let (mut mbox, mut files) = (Vec::new(), Vec::new());
    for (n, mail) in morning.mails().into_iter().enumerate() {
        files.push(postroom.write(&format!("folder/{n}.eml"), mail.bytes()));
        mbox.extend([b"From sender@example.org Mon Jan  5 09:00:00 2026\n", &mail.bytes()[..], b"\n"].concat());
    }
    postroom.write("all.mbox", mbox);
    maildir.deliver(morning.mails());
    let on_disk = || [files_in(&postroom.path("")), files_in(&maildir.path())];
    let before = on_disk();

    let maildir_path = maildir.path();
    let files = files.iter().map(|file| file.to_str().unwrap()).collect();
    for paths in [files, vec!["folder"], vec!["all.mbox"], vec![maildir_path.to_str().unwrap()]] {
        let verdicts = postroom.json(&[&["classify"], &paths[..]].concat()).exits(0).lines();
        let fields = |verdict: &Value| json!(["label", "archive", "escalate", "order_ids"].map(|key| &verdict[key]));
        let expected = json!([
            ["meeting", false, false, []],
            ["meeting", false, false, []],
            ["complaint", false, true, [ORDER_ID]],
            ["marketing", true, false, []],
            ["other", false, false, []],
        ]);
        assert_eq!(verdicts.iter().map(fields).collect::<Value>(), expected, "{paths:?}");
        for (verdict, mail) in verdicts.iter().zip(morning.mails()) {
            assert_eq!(verdict["subject"], mail.subject());
            assert!(verdict["file"].is_string() && verdict["reasons"][0].is_string(), "{verdict}");
            assert!((0.0..=1.0).contains(&verdict["confidence"].as_f64().unwrap()), "{verdict}");
            assert_eq!(verdict["meeting"].is_null(), verdict["label"] != "meeting");
        }
    }
    assert_eq!(on_disk(), before);
}

#[test]
fn a_file_that_cannot_be_read_is_an_error_line_and_the_rest_go_on() {
    let postroom = Postroom::unconfigured();
    postroom.write("photos.eml", Mail::personal("Photos").bytes());
    let lines = postroom.json(&["classify", "absent.eml", "photos.eml"]).exits(1).lines();
    assert!(lines[0]["file"] == "absent.eml" && lines[0]["error"].is_string(), "{lines:?}");
    assert_eq!(lines[1]["label"], "other");
}

#[test]
fn a_configuration_is_used_when_it_is_named_and_not_when_it_lies_around() {
    let (mut postroom, morning, feed) = (Postroom::unconfigured(), Morning::new(), Receiver::start());
    feed.answer(200, &morning.calendar);
    postroom.add("calendar", Entry::new("ics").with("url", feed.url("/")));
    postroom.write(".env", "POSTROOM_CONFIG=postroom.toml\n");
    postroom.write("clashing.eml", morning.clashing.bytes());

    let output = postroom.json(&["classify", "clashing.eml"]).exits(0).says("postroom.toml").says(".env");
    assert_eq!(output.object()["meeting"]["answer"], "unknown");
    assert_eq!(feed.requests().len(), 0);

    let verdict = postroom.json(&["classify", "clashing.eml", "--config", "postroom.toml"]).exits(0).object();
    let [start, end] = [10, 11].map(|hour| next(Weekday::Tue, hour).to_rfc3339_opts(SecondsFormat::Secs, true));
    assert_eq!(json!(["start", "end", "answer"].map(|key| &verdict["meeting"][key])), json!([start, end, "decline"]));
    assert!(!postroom.path("data").exists());
}
