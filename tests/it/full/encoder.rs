//! The real encoder. It is fetched from its hub once, into the build folder.

use std::sync::Mutex;
use std::time::Duration;

use chrono::Weekday;
use serde_json::json;

use crate::llm::{Desk, opinion};
use crate::support::calendar::{Event, next};
use crate::support::mail::{CUSTOMER, Mail};
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;

const FOLDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/encoder");
/// What a machine may need in order to reach the hub.
const NETWORK: [&str; 5] = ["HF_ENDPOINT", "HTTPS_PROXY", "https_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"];

fn fetch_encoder(postroom: &mut Postroom) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    // An unoptimised build is slow at this.
    postroom.set("triage", json!({ "encoder": FOLDER })).deadline = Duration::from_secs(1800);
    for name in NETWORK {
        if let Ok(value) = std::env::var(name) {
            postroom.env(name, &value);
        }
    }
    assert_eq!(postroom.json(&["model", "fetch"]).exits(0).object()["folder"], FOLDER);
}

#[test]
fn a_backlog_that_a_slow_language_model_cuts_into_turns_is_encoded_once() {
    let mut desk = Desk::new(json!({ "timeout": "6s", "wording": true }));
    fetch_encoder(&mut desk.postroom);
    let texts = [
        "Well, that was quite something.",
        "Still waiting to hear about it.",
        "It is a bit odd, I suppose.",
        "Is that normal?",
        "I expected a little more.",
    ];
    // The model is asked to word this one's reply, which uses up the first turn.
    desk.maildir.deliver([&Mail::invitation(&Event::at("Review", next(Weekday::Tue, 10)))]);
    desk.maildir.deliver(&texts.map(|text| Mail::new(CUSTOMER, "The lamp", text)));
    desk.model.always(opinion("other").held());

    let log = desk.postroom.env("RUST_LOG", "postroom=debug").run(&["run", "--once"]).exits(0).stderr;

    let turns: Vec<usize> =
        log.lines().filter_map(|line| line.split_once("encoding messages=")?.1.parse().ok()).collect();
    assert!(turns.len() > 1 && turns[0] > 0 && turns.iter().sum::<usize>() == turns[0], "{turns:?}");
}

#[test]
fn the_encoder_understands_languages_that_nothing_was_trained_on() {
    let mails = [
        Mail::new(CUSTOMER, "Заказ", "Чайник пришёл сломанным, и никто не отвечает. Верните деньги!"),
        Mail::new("mailer-daemon@example.org", "Returned", "No such user."),
        Mail::new(CUSTOMER, "Фото", "Спасибо за фотографии!"),
    ];
    let maildir = Maildir::create();
    maildir.deliver(&mails);
    let mut postroom = Postroom::watching(maildir.source());
    fetch_encoder(&mut postroom);

    postroom.once();
    for (at, mail) in mails.iter().enumerate() {
        postroom.write(&format!("mail/{at}.eml"), mail.bytes());
    }
    let classified = postroom.json(&["classify", "--config", "postroom.toml", "mail"]).exits(0).lines();
    let expected = [("complaint", "encoder"), ("other", "fact"), ("other", "encoder")];
    assert_eq!(classified.len(), expected.len());
    for ((mail, classified), (label, stage)) in mails.iter().zip(classified).zip(expected) {
        let why = postroom.json(&["why", &postroom.logged(mail.subject()).id]).exits(0).object();
        for verdict in [why, classified] {
            assert_eq!((&verdict["label"], &verdict["stage"]), (&json!(label), &json!(stage)), "{verdict}");
        }
    }
    assert_eq!(postroom.json(&["classify", "mail/0.eml"]).object()["stage"], "model");
}
