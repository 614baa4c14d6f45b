//! The encoder's files, when they are missing or wrong. `full/encoder.rs` has the real ones.

use std::fs;

use serde_json::json;

use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;

#[test]
fn why_and_classify_say_which_stage_decided() {
    let (maildir, mail) = (Maildir::create(), Mail::complaint("Broken"));
    maildir.deliver(std::slice::from_ref(&mail));
    let postroom = Postroom::watching(maildir.source());
    postroom.once();
    postroom.run(&["why", &postroom.logged("Broken").id]).exits(0).says("by the built-in model");
    postroom.write("mail.eml", mail.bytes());
    let verdict = postroom.json(&["classify", "mail.eml"]).exits(0).object();
    assert_eq!((&verdict["stage"], &verdict["unsure"]), (&json!("model"), &json!(false)));
}

#[test]
fn a_missing_or_damaged_encoder_is_a_clear_error_at_start() {
    let maildir = Maildir::create();
    maildir.deliver(&[Mail::promotion("Sale")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.set("triage", json!({ "encoder": true })).write("mail.eml", Mail::personal("Hello").bytes());
    let classify = ["classify", "--config", "postroom.toml", "mail.eml"];
    for command in [&["run"][..], &["run", "--once"], &["--preflight-only"], &classify] {
        postroom.run(command).exits(2).says("config.json is missing; run `postroom model fetch`");
    }
    assert!(postroom.log().is_empty());

    postroom.set("triage", json!({ "encoder": "models" })).write("models/config.json", "{}");
    postroom.run(&["run", "--once"]).exits(2).says("models/config.json is damaged");
    postroom.set("triage", json!({ "encoder": 1 }));
    postroom.run(&["status"]).exits(2).says("true, false or the path of a folder");
}

#[test]
fn fetch_keeps_nothing_from_a_mirror_that_sends_the_wrong_bytes() {
    let (mirror, mut postroom) = (Receiver::start(), Postroom::unconfigured());
    postroom.env("HF_ENDPOINT", &mirror.url("/hub/"));
    for (status, body, error) in [
        (200, "{}".to_owned(), "wrong SHA-256 hash"),
        (200, " ".repeat(100_000), "more than the expected"),
        (404, String::new(), "answered 404"),
    ] {
        mirror.answer(status, &body);
        postroom.run(&["model", "fetch", "--dir", "models"]).exits(1).says(error);
        assert_eq!(fs::read_dir(postroom.path("models")).unwrap().count(), 0);
    }
    let path = "/hub/sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2/resolve/main/config.json";
    assert_eq!(mirror.requests()[0].uri.path(), path);

    postroom.env("HF_ENDPOINT", "mirror");
    postroom.run(&["model", "fetch"]).exits(2).says("HF_ENDPOINT must be a URL");
}
