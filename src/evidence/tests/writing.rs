use std::process::Command;

use super::*;
use crate::evidence::folder::LEDGER;

fn status(kind: BundleKind, facts: Vec<Fact>) -> Status {
    let site = Site::new();
    let (dir, status) = bundle::write(site.parent.path(), kind, facts, &site.keys, now()).unwrap();
    assert_eq!(site.problems(&dir), "");
    status
}

#[test]
fn sha256sum_and_openssl_accept_an_intact_bundle_only() {
    let site = Site::new();
    let dir = site.write(BundleKind::Run, a_morning());
    let passes =
        |line: &str| Command::new("sh").args(["-c", line]).current_dir(&dir).output().unwrap().status.success();
    let sums = "sha256sum --strict -c SHA256SUMS";
    let signature =
        "openssl pkeyutl -verify -pubin -inkey signer.pub.pem -rawin -in manifest.json -sigfile manifest.sig";
    let listed = r#"grep "$(sha256sum SHA256SUMS | cut -c1-64)" manifest.json"#;
    assert!(passes(sums) && passes(signature) && passes(listed));
    fs::write(dir.join(LEDGER), "").unwrap();
    fs::write(dir.join(MANIFEST), "{}").unwrap();
    assert!(!passes(sums) && !passes(signature) && !passes(listed));
}

#[test]
fn an_entry_keeps_its_stored_bytes() {
    let site = Site::new();
    let entry = r#"{"fact": "started", "n":1, "mode":"act","version":"\u0031","at":"2027-03-04T09:00:00Z","x":1.50}"#;
    let mut head = Head::default();
    head.advance(Sha::of(entry));
    let mut writer = site.writer(BundleKind::Run);
    writer.push(&Record { n: 1, link: head.link, entry: entry.into() }).unwrap();
    let dir = writer.finish(&site.keys).unwrap().publish().unwrap();
    assert_eq!(read(&dir, LEDGER), format!("{{\"n\":1,\"link\":\"{}\",\"entry\":{entry}}}\n", head.link));
    assert_eq!(site.problems(&dir), "");
}

#[test]
fn a_preflight_has_the_status_of_its_worst_check() {
    use CheckOutcome::{Blocked, Failed, Ok, Warning};
    let of = |outcomes: &[CheckOutcome]| status(BundleKind::Preflight, outcomes.iter().copied().map(checked).collect());
    assert_eq!(of(&[Ok, Warning]), Status::PreflightPassed);
    assert_eq!(of(&[Failed, Ok]), Status::Failed);
    assert_eq!(of(&[Blocked, Failed]), Status::Blocked);
    assert_eq!(of(&[]), Status::Failed);
}

#[test]
fn a_run_is_judged_by_the_last_word_on_each_source_and_action() {
    let (blocked, transient) = (Some(FailureKind::Blocked), Some(FailureKind::Transient));
    let archive = |seq, failure| settled(seq, ActionKind::Archive, failure);
    let of = |facts| status(BundleKind::Run, facts);
    assert_eq!(of(vec![]), Status::Completed);
    assert_eq!(of(a_morning()), Status::Completed);
    assert_eq!(of(vec![synced(1, blocked), synced(1, None)]), Status::Completed);
    assert_eq!(of(vec![synced(1, transient), synced(2, None)]), Status::Failed);
    assert_eq!(of(vec![archive(1, transient), archive(2, None)]), Status::Failed);
    assert_eq!(of(vec![archive(1, blocked), archive(1, transient)]), Status::Failed);
    assert_eq!(of(vec![archive(1, blocked), synced(1, transient)]), Status::Blocked);
    assert_eq!(of(vec![synced(1, blocked), started()]), Status::Completed);
    assert_eq!(of(vec![synced(1, blocked), archive(1, transient), started()]), Status::Failed);
    let refused = || stuck(1, ActionKind::Escalate, ActionState::Failed);
    assert_eq!(of(vec![refused(), Fact::Erased { message: message(2) }]), Status::Failed);
    assert_eq!(of(vec![refused(), Fact::Erased { message: message(1) }]), Status::Completed);
    assert_eq!(status(BundleKind::Export, vec![synced(1, blocked)]), Status::Completed);
}

#[test]
fn provenance_is_provider_only_when_there_are_calls_and_none_is_local() {
    let site = Site::new();
    let of = |facts| json(&site.write(BundleKind::Run, facts), MANIFEST)["provenance"].clone();
    let local = Receipt { provenance: Provenance::Local, ..call("ics", "read") };
    assert_eq!(of(a_morning()), "provider");
    assert_eq!(of(vec![started()]), "local");
    assert_eq!(of(vec![Fact::Dispatched { actions: vec![], receipts: vec![local] }, synced(1, None)]), "local");
}

#[test]
fn an_export_with_digests_verifies_and_holds_nothing_of_the_rest() {
    let site = Site::new();
    let mut writer = site.writer(BundleKind::Export);
    let facts = a_morning();
    for (record, fact) in records(&mut Head::default(), facts.clone()).iter().zip(&facts) {
        if fact.message() == Some(&message(2)) { writer.push(record) } else { writer.push_digest(record) }.unwrap();
    }
    let dir = writer.finish(&site.keys).unwrap().publish().unwrap();
    assert_eq!(site.problems(&dir), "");
    assert_eq!(json(&dir, SUMMARY)["left_out"], facts.len() - 4);
    assert!(read(&dir, LEDGER).contains(message(2).as_str()) && !read(&dir, LEDGER).contains(message(3).as_str()));

    sign_again(&dir, &site.keys, |manifest| manifest.kind = BundleKind::Preflight);
    site.assert_refuses(&dir, "only an export");
}

#[test]
fn a_record_that_breaks_the_chain_is_refused_and_nothing_is_left_behind() {
    let site = Site::new();
    let records = records(&mut Head::default(), a_morning());
    let mut writer = site.writer(BundleKind::Run);
    assert!(writer.push(&records[1]).is_err());
    assert!(
        writer.push(&Record { entry: records[0].entry.replace("act\"}", "shadow\"}"), ..records[0].clone() }).is_err()
    );
    assert!(writer.push_digest(&records[0]).is_err());
    writer.push(&records[0]).unwrap();
    drop(writer);
    assert_eq!(names(site.parent.path()), [""; 0]);
}

#[test]
fn recovery_publishes_the_recorded_seal_and_clears_only_other_seals() {
    let site = Site::new();
    let recorded = site.stage(&mut Joint::default(), a_morning()).id;
    let unrecorded = site.stage(&mut Joint::default(), a_morning()).id;
    let export = site.writer(BundleKind::Export);
    for _ in 0..2 {
        bundle::recover(site.parent.path(), std::slice::from_ref(&recorded)).unwrap();
    }
    assert_eq!(site.problems(&site.parent.path().join(&recorded)), "");
    assert!(!names(site.parent.path()).concat().contains(&unrecorded));
    assert_eq!(site.problems(&export.finish(&site.keys).unwrap().publish().unwrap()), "");
    bundle::recover(&site.parent.path().join("absent"), &[]).unwrap();
}
