//! Bundles prove what was done, and tell nothing private.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::bundle::Bundle;
use crate::support::calendar::ORGANIZER;
use crate::support::dovecot::{self, Dovecot};
use crate::support::exim::{self, Exim};
use crate::support::mail::{CUSTOMER, Mail, Morning, ORDER_ID};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::{OWNER, files_in, read_text};

fn after_a_morning() -> (Postroom, Bundle) {
    let (maildir, morning) = (Maildir::create(), Morning::new());
    maildir.deliver(morning.mails());
    let mut postroom = Postroom::watching(maildir.source());
    let bundle = postroom.calendar(&morning.calendar).once();
    (postroom, bundle)
}

/// A value, and the plain hashes and encodings that would give it away. All in lower case.
pub fn disguises(value: &str) -> Vec<String> {
    let mut forms = vec![value.to_owned(), BASE64_STANDARD.encode(value)];
    for spelling in [value.to_owned(), value.to_lowercase()] {
        let digest = Sha256::digest(spelling);
        forms.extend([hex::encode(&digest[..6]), BASE64_STANDARD.encode(&digest[..9])]);
    }
    forms.iter().map(|form| form.trim_end_matches('=').to_lowercase()).collect()
}

#[test]
fn nothing_private_reaches_a_bundle_and_no_secret_a_log() {
    let (dovecot, morning, channel, feed) = (Dovecot::start(), Morning::new(), Receiver::start(), Receiver::start());
    let exim = Exim::start(&dovecot, "nightdesk@example.com");
    let [hook_path, hook_secret, feed_path, wrong] = ["T0qm81zzHook", "Zv83-signing", "Fd20-private", "Wr0ng-Pa55"];
    dovecot.mailbox().deliver(morning.mails());
    let mut postroom = Postroom::watching(dovecot.source().with("name", "quokka-desk"));
    postroom
        .env("RUST_LOG", "trace")
        .env("POSTROOM_LOG", "trace")
        .add("calendar", Entry::new("ics").with("url", feed.url(&format!("/{feed_path}.ics"))))
        .add("notify", channel.channel().with("url", channel.url(&format!("/{hook_path}"))).with("secret", hook_secret))
        .add("notify", exim.channel("nightdesk@example.com"));

    // Failures are where secrets slip out, and servers repeat what they are sent.
    feed.answer(500, &format!("no {feed_path} here"));
    let mut log = postroom.run(&["--preflight-only"]).exits(1).text();
    feed.answer(200, &morning.calendar);
    channel.answer_with(|request| (503, format!("cannot POST {}", request.uri)));
    log += &postroom.run(&["run", "--once"]).exits(1).text();
    channel.answer(200, "");
    let daemon = postroom.start();
    postroom.wait_for(morning.complaint.subject(), &["escalate done"; 2]);
    log += &daemon.stop().text();
    for command in [&["undo", &postroom.logged(morning.promotion.subject()).id][..], &["bundle", "export"], &["status"]]
    {
        log += &postroom.run(command).exits(0).text();
    }
    postroom.replace("source", dovecot.source().with("name", "quokka-desk").with("password", wrong));
    log += &postroom.run(&["run", "--once"]).exits(3).text();
    drop((channel, feed));
    log += &postroom.run(&["--preflight-only"]).exits(3).text();

    let login = |password| format!("\0{OWNER}\0{password}");
    let logins = [dovecot::PASSWORD, exim::PASSWORD].map(login);
    let secrets = [dovecot::PASSWORD, exim::PASSWORD, hook_path, hook_secret, feed_path, wrong, &logins[0], &logins[1]];
    assert!(log.contains("TRACE") || log.contains("DEBUG"), "the log is not at trace level");
    let log = log.to_lowercase();
    for form in secrets.into_iter().flat_map(disguises) {
        assert_eq!(log.lines().find(|line| line.contains(&form)), None, "{form:?} is in the log");
    }

    let folder = postroom.path("");
    let mut private = vec![OWNER, CUSTOMER, ORGANIZER, ORDER_ID, Morning::APPOINTMENT, folder.to_str().unwrap()];
    private.extend(["Okafor", "Brightwater", "Valtersen", "Quennell", "Wickerfield", "Zeppelin", "teapot", "WICKER40"]);
    private.extend(["example.com", "example.net", "example.org", "127.0.0.1", "quokka-desk", "nightdesk", "oncall"]);
    private.extend(morning.mails().map(Mail::subject));
    private.extend(morning.mails().map(|mail| mail.header("Message-ID")));
    private.extend(morning.mails().map(|mail| mail.header("Message-ID").trim_matches(['<', '>'])));
    let whole = morning.mails().map(|mail| String::from_utf8(mail.bytes()).unwrap());
    private.extend(whole.iter().map(String::as_str).chain(secrets));
    let bundles = postroom.bundles();
    assert_eq!(bundles.len(), 6);
    for bundle in bundles {
        postroom.verify(&bundle);
        let text = bundle.text().to_lowercase();
        for form in private.iter().copied().flat_map(disguises) {
            assert!(!text.contains(&form), "{form:?} is in {}", bundle.path());
        }
    }
}

#[test]
fn a_stranger_can_check_a_bundle_with_standard_tools() {
    let (postroom, bundle) = after_a_morning();
    bundle.check_with_standard_tools();

    let manifest = bundle.manifest();
    assert_eq!(json!([manifest["provenance"], manifest["previous"]]), json!(["local", null]));
    let mut listed = Vec::new();
    for file in manifest["files"].as_array().unwrap() {
        listed.push(file["path"].as_str().unwrap());
        let bytes = fs::read(bundle.0.join(file["path"].as_str().unwrap())).unwrap();
        assert_eq!(json!([file["bytes"], file["sha256"]]), json!([bytes.len(), hex::encode(Sha256::digest(&bytes))]));
    }
    listed.sort_unstable();
    assert_eq!(
        listed,
        ["SHA256SUMS", "checkpoint", "ledger.jsonl", "protocol.json", "report.html", "signer.pub.pem", "summary.json"]
    );
    assert_eq!(read_text(&bundle.0.join("signer.pub.pem")), read_text(&postroom.path("data/signer.pub.pem")));

    let report = read_text(&bundle.0.join("report.html"));
    assert!(postroom.log().iter().all(|message| report.contains(&message.id)));
    assert!(!report.contains("src=\"http") && !report.contains("href=\"http"), "the report is self-contained");
}

#[test]
fn verify_fails_on_every_changed_added_or_removed_file() {
    let (postroom, bundle) = after_a_morning();
    let copy = bundle.copy_to(postroom.path("copy"));
    let verify = |code| postroom.run(&["bundle", "verify", copy.path()]).exits(code);
    verify(0);

    for file in files_in(&copy.0) {
        let original = fs::read(&file).unwrap();
        let mut flipped = original.clone();
        flipped[original.len() / 2] ^= 1;
        for changed in [flipped, [&original[..], b"\n"].concat()] {
            fs::write(&file, changed).unwrap();
            verify(1);
        }
        fs::remove_file(&file).unwrap();
        verify(1);
        fs::write(&file, original).unwrap();
    }
    for added in ["copy/notes.txt", "copy/.hidden", "copy/more/notes.txt"] {
        verify(0);
        let file = postroom.write(added, "added");
        verify(1);
        fs::remove_file(file).unwrap();
    }
}

/// Makes a bundle consistent again after a change, and signs it with a new key.
fn sign_again(bundle: &Bundle) {
    bundle.openssl("genpkey -algorithm ed25519 -out ../forger.key");
    bundle.openssl("pkey -in ../forger.key -pubout -out signer.pub.pem");
    let read = |name: &str| fs::read(bundle.0.join(name)).unwrap();
    let digest = |name: &str| hex::encode(Sha256::digest(read(name)));
    let sums = read_text(&bundle.0.join("SHA256SUMS"));
    let names = sums.lines().map(|line| line.split_whitespace().nth(1).unwrap());
    fs::write(bundle.0.join("SHA256SUMS"), names.map(|name| format!("{}  {name}\n", digest(name))).collect::<String>())
        .unwrap();
    let mut manifest = bundle.manifest();
    for file in manifest["files"].as_array_mut().unwrap() {
        let name = file["path"].as_str().unwrap();
        *file = json!({ "path": name, "bytes": read(name).len(), "sha256": digest(name) });
    }
    fs::write(bundle.0.join("manifest.json"), manifest.to_string()).unwrap();
    bundle.openssl("pkeyutl -sign -inkey ../forger.key -rawin -in manifest.json -out manifest.sig");
    bundle.check_with_standard_tools();
}

#[test]
fn verify_fails_on_a_bundle_signed_again_with_another_key() {
    let (postroom, bundle) = after_a_morning();
    let forged = bundle.copy_to(postroom.path("forged"));
    sign_again(&forged);

    postroom.run(&["bundle", "verify", forged.path(), "--key", "data/signer.pub.pem"]).exits(1);
    postroom.run(&["bundle", "verify", forged.path(), "--config", "postroom.toml"]).exits(1);
    // A configuration that merely lies in the working folder vouches for nobody.
    postroom.run(&["bundle", "verify", bundle.path()]).exits(0).says("unchecked");
}

#[test]
fn verify_mentions_the_working_folders_configuration_only_when_it_would_have_mattered() {
    let (postroom, bundle) = after_a_morning();
    let verify = |flags: &[&str]| postroom.run(&[&["bundle", "verify", bundle.path()], flags].concat()).exits(0);
    verify(&[]).says("Note: this command does not read postroom.toml").says("--config");
    for flags in [["--key", "data/signer.pub.pem"], ["--config", "postroom.toml"]] {
        let said = verify(&flags).text();
        assert!(!said.contains("postroom.toml"), "{said}");
    }
}

#[test]
fn verify_fails_on_an_edited_ledger_or_status_whoever_signs_it() {
    let (postroom, bundle) = after_a_morning();
    for (file, from, to, code) in [
        ("ledger.jsonl", "", "", 0),
        ("ledger.jsonl", "\"complaint\"", "\"other\"", 1),
        ("manifest.json", "\"completed\"", "\"passed\"", 1),
        ("manifest.json", "\"local\"", "\"provider\"", 1),
    ] {
        let forged = bundle.copy_to(postroom.path("forged"));
        fs::write(forged.0.join(file), read_text(&forged.0.join(file)).replacen(from, to, 1)).unwrap();
        sign_again(&forged);
        postroom.run(&["bundle", "verify", forged.path()]).exits(code);
    }
}

#[test]
fn bundles_are_listed_shown_and_exported() {
    let (postroom, bundle) = after_a_morning();
    let id = bundle.manifest()["id"].as_str().unwrap().to_owned();
    postroom.run(&["bundle", "list"]).exits(0).says(&id);
    assert_eq!(postroom.json(&["bundle", "list"]).exits(0).object()["id"], id);
    postroom.run(&["bundle", "show", bundle.path()]).exits(0).says("completed").says("complaint");
    assert!(postroom.json(&["bundle", "show", bundle.path()]).exits(0).object().is_object());
    assert!(postroom.json(&["bundle", "verify", bundle.path()]).exits(0).object().is_object());

    let export = postroom.json(&["bundle", "export"]).ends(0, "completed");
    assert_ne!(export.path(), bundle.path());
    postroom.verify(&export);
    export.check_with_standard_tools();
    assert_eq!(export.entries(), bundle.entries());
    postroom.run(&["bundle", "export", "--since", "2027-03-04", "--until", "2027-03-01"]).exits(2).says("before");
}
