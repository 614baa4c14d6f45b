//! A reviewer is handed a folder of bundles, and a small proof of one case.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use serde_json::json;

use crate::support::api::Api;
use crate::support::bundle::Bundle;
use crate::support::dovecot::Dovecot;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::process::run;
use crate::support::proxy::{self, Proxy};
use crate::support::receiver::Receiver;
use crate::support::telegram::{CUSTOMER, Fault, Telegram};
use crate::support::{files_in, read_text, wait_until};

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn unpack(archive: &str, postroom: &Postroom) {
    run(Command::new("tar").args(["--no-same-owner", "-xzf"]).arg(project(archive)).current_dir(postroom.path("")));
}

#[track_caller]
pub fn assert_the_page_answers_each_question(page: &Path) {
    let page = read_text(page);
    for words in [
        "intact, with no gap, overlap or fork.",
        "with no orderly stop after it. Down for up to 3 hours",
        "Stopped in good order. Down for ",
        "An escalation failed",
        "a permanent fault. Another attempt succeeded",
        "Channel 1 (webhook) failed",
        "A reply may or may not have gone out",
        "labelled, 1 quarantined.",
        "compared an inbox with its records",
        "Approved by the operator",
        "Written by a person of the team (person_",
        "Each names its approver or author.",
        "Tools: list_cases (done).",
        "Joined an earlier case",
        "Left alone",
    ] {
        assert!(page.contains(words), "the page lacks {words:?}");
    }
    assert!(!page.contains("<script") && !page.contains("://") && !page.contains("example"));
}

#[test]
fn the_recorded_month_verifies_and_fails_with_a_bundle_removed_or_its_tail_cut() {
    let reviewer = Postroom::unconfigured();
    unpack("validation/month/bundles.tar.gz", &reviewer);
    let key = project("validation/month/operator.pub.pem");
    let review = |verb, more: &[&str]| {
        reviewer.run(&[&["bundle", verb, "bundles", "--key", key.to_str().unwrap()], more].concat())
    };
    let bundles = reviewer.json(&["bundle", "list", "bundles"]).exits(0).lines();
    let verdict = review("verify", &["--json", "--checkpoint", "reviewed.json"]).exits(0).object();
    assert_eq!(json!([verdict["valid"], verdict["bundles"], verdict["problems"]]), json!([true, bundles.len(), []]));
    review("show", &["--html", "review.html"]).exits(0).says("begins").says("ends");
    assert_the_page_answers_each_question(&reviewer.path("review.html"));
    assert_the_page_answers_each_question(&project("validation/month/review.html"));

    let remembered = read_text(&reviewer.path("reviewed.json"));
    // The second, the last and a few between them, since each takes a whole verification.
    for (index, bundle) in bundles.iter().enumerate().filter(|(index, _)| index % 10 == 1 || index + 1 == bundles.len())
    {
        let folder = reviewer.path(bundle["bundle"].as_str().unwrap());
        fs::rename(&folder, reviewer.path("aside")).unwrap();
        let words = if index + 1 == bundles.len() { "the tail is cut" } else { "gap: entries" };
        review("verify", &["--checkpoint", "reviewed.json"]).exits(1).says(words);
        fs::rename(reviewer.path("aside"), folder).unwrap();
    }
    assert_eq!(read_text(&reviewer.path("reviewed.json")), remembered);
    review("verify", &["--checkpoint", "reviewed.json"]).exits(0).says("extends the checkpoint");
    review("verify", &["--checkpoint", "review.html"]).exits(2).says("not written by --checkpoint");
}

#[test]
fn a_restore_that_forks_the_series_is_named_as_the_cause() {
    let maildir = Maildir::create();
    let postroom = Postroom::watching(maildir.source());
    postroom.once();
    postroom.run(&["backup", "backup.tar"]).exits(0);
    let lost = postroom.once().copy_to(postroom.path("lost"));
    let verify = ["bundle", "verify", "data/bundles", "--checkpoint", "reviewed.json"];
    postroom.run(&verify).exits(0);

    postroom.run(&["restore", "backup.tar", "--replace"]).exits(0);
    postroom.once();
    postroom.run(&verify[..3]).exits(0);
    postroom.run(&verify).exits(1).says("does not extend the checkpoint").says("records a restore");
    lost.copy_to(postroom.path("data/bundles/lost"));
    postroom.run(&verify[..3]).exits(1).says("fork: ").says("records a restore");
    postroom.run(&["bundle", "list"]).exits(0).says("fork: ");
    postroom.run(&["bundle", "show", "data/bundles"]).exits(1).says("do NOT verify");

    fs::create_dir(postroom.path("empty")).unwrap();
    assert_eq!(postroom.json(&["bundle", "verify", "empty"]).exits(1).object()["bundles"], 0);
}

#[test]
fn no_run_is_completed_until_an_unknown_reply_is_settled() {
    let telegram = Telegram::start();
    telegram.write(CUSTOMER, CUSTOMER, "When do you open?");
    let postroom = Postroom::watching(telegram.source());
    postroom.once();
    telegram.fail("sendMessage", [Fault::Page(502)]);
    postroom.run(&["reply", "1", "At ten."]).exits(1);
    postroom.once_failing();
    let quiet = postroom.json(&["run", "--once"]).says("`postroom retry`").ends(1, "failed");
    assert!(quiet.entries().iter().all(|entry| entry["fact"] != "settled"));
    postroom.run(&["bundle", "show", quiet.path()]).exits(0).says("Nobody has settled it");

    postroom.run(&["undo", &postroom.log()[0].actions.last().unwrap().id]).exits(0);
    postroom.once();
    postroom.run(&["bundle", "show", "data/bundles"]).exits(0).says("1 closed without success");
}

#[test]
fn the_operator_can_look_up_the_pseudonym_of_a_replys_author() {
    let telegram = Telegram::start();
    telegram.write(CUSTOMER, CUSTOMER, "When do you open?");
    let mut postroom = Postroom::watching(telegram.source());
    let daemon =
        postroom.set("person", json!([{ "id": "kim", "name": "Kim Example", "token": "kims-own-token-1234" }])).start();
    wait_until("the message is done", || postroom.log().iter().any(|message| message.state == "done"));
    let path = format!("/api/messages/{}/reply", postroom.logged("When do you open?").id);
    Api::with_token(&daemon, "kims-own-token-1234").post(&path, json!({ "text": "At ten." }));
    wait_until("the reply is sent", || postroom.log()[0].actions().contains(&"reply done".to_owned()));
    daemon.stop();

    let review = postroom.run(&["bundle", "show", "data/bundles"]).exits(0).says("Written by a person").stdout;
    assert!(!review.to_lowercase().contains("kim"), "{review}");
    let pseudonym = Regex::new("person_[0-9a-f]+").unwrap().find(&review).unwrap().as_str();
    assert_eq!(postroom.json(&["why", pseudonym]).exits(0).object()["actor"], "kim");
    postroom.run(&["why", &format!("person_{}", "0".repeat(24))]).exits(1).says("never acted");
}

#[test]
fn a_series_goes_on_from_the_first_releases_bundles() {
    let source = Entry::new("maildir").with("path", "Maildir").with("account", "release").with("start", "all");
    let postroom = Postroom::watching(source);
    unpack("tests/releases/0.1.0/installation.tar.gz", &postroom);
    let verify = ["bundle", "verify", "data/bundles", "--key", "data/signer.pub.pem", "--checkpoint", "reviewed.json"];
    postroom.run(&verify).exits(0);
    assert_eq!(postroom.once().manifest()["format"], 2);
    postroom.run(&verify).exits(0).says("2 sealed bundles").says("extends the checkpoint");
    postroom.verify(&postroom.json(&["bundle", "export", "--message", "1"]).ends(0, "completed"));

    let acceptance = project("validation/acceptance");
    let key = acceptance.join("signer.pub.pem");
    postroom
        .run(&["bundle", "verify", Bundle(acceptance.join("rehearsed")).path(), "--key", key.to_str().unwrap()])
        .exits(0);
}

#[test]
fn one_messages_export_holds_its_case_with_proofs_and_nothing_of_the_rest() {
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    let mut postroom = Postroom::watching(maildir.source());
    maildir.deliver([&Mail::complaint("Broken"), &Mail::promotion("Sale")]);
    postroom.add("notify", channel.channel()).once();
    maildir.deliver([&Mail::complaint("Still broken")]);
    let sealed = postroom.once();
    let [first, sale, second] = ["Broken", "Sale", "Still broken"].map(|subject| postroom.logged(subject).id);

    let export = postroom.json(&["bundle", "export", "--message", &second]).ends(0, "completed");
    export.check_with_standard_tools();
    let (text, ledger) = (export.text(), read_text(&export.0.join("ledger.jsonl")));
    assert!(text.contains(&first) && text.contains(&second) && !text.contains(&sale));
    assert!(ledger.lines().all(|line| line.contains("\"proof\":[")) && ledger.contains("\"dispatched\""));
    assert_eq!(read_text(&export.0.join("checkpoint")), read_text(&sealed.0.join("checkpoint")));
    let other_key = project("validation/month/operator.pub.pem");
    postroom.run(&["bundle", "show", export.path(), "--key", other_key.to_str().unwrap()]).exits(1).says("other than");
    postroom.run(&["bundle", "show", export.path()]).exits(0).says("cannot show that no entry was left out");

    // A step that is not sealed yet takes a checkpoint of its own.
    let case = postroom.json(&["case", "list"]).exits(0).object();
    postroom.run(&["case", "resolve", case["id"].as_str().unwrap()]).exits(0);
    let later = postroom.json(&["bundle", "export", "--message", &first]).ends(0, "completed");
    assert_eq!(later.entries().last().unwrap()["change"], "resolved");
    assert_eq!(files_in(&later.0).len(), 9);
    let verdict =
        postroom.json(&["bundle", "verify", "data/bundles", "--key", "data/signer.pub.pem"]).exits(0).object();
    assert_eq!([&verdict["bundles"], &verdict["others"]], [2, 2]);
}

#[test]
fn a_restart_does_not_make_a_failing_sources_bundle_completed() {
    let dovecot = Dovecot::start();
    let proxy = Proxy::start(&dovecot);
    let postroom = Postroom::watching(proxy.source());
    proxy.inject(proxy::Fault::Down);
    postroom.once_failing();
    proxy.heal();
    proxy.inject(proxy::Fault::MuteBefore("EXAMINE"));
    postroom.start().terminate();
    assert_eq!(postroom.bundles().pop().unwrap().manifest()["status"], "failed");
    proxy.heal();
    postroom.once();
}
