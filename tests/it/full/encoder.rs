//! The real encoder. It is fetched from its hub once, into the build folder.

use std::time::Duration;

use serde_json::json;

use crate::support::mail::{CUSTOMER, Mail};
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;

const FOLDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/encoder");
/// What a machine may need in order to reach the hub.
const NETWORK: [&str; 5] = ["HF_ENDPOINT", "HTTPS_PROXY", "https_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"];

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
    // An unoptimised build is slow at this.
    postroom.set("triage", json!({ "encoder": FOLDER })).deadline = Duration::from_secs(1800);
    for name in NETWORK {
        if let Ok(value) = std::env::var(name) {
            postroom.env(name, &value);
        }
    }
    assert_eq!(postroom.json(&["model", "fetch"]).exits(0).object()["folder"], FOLDER);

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
