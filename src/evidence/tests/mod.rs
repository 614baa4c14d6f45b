//! Bundles written to real folders, and the facts that fill them.

mod gating;
mod periods;
mod protocol;
mod proving;
mod reviewing;
mod series;
mod tampering;
mod verifying;
mod writing;

use std::fs;
use std::path::{Path, PathBuf};

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;
use tempfile::TempDir;

use super::bundle::{self, Joint, Staged, Writer};
use super::chain::{Head, Record, Sha};
use super::entry::{CheckOutcome, Component, Fact, Role, Target};
use super::folder::{self, CHECKPOINT, MANIFEST, SIGNATURE, SUMMARY, SUMS};
use super::keys::{Keys, PUBLIC_KEY_FILE};
use super::manifest::{BundleKind, ListedFile, Manifest, Status};
use super::receipt::{CallOutcome, Provenance, Receipt};
use super::tree;
use super::verify::{Trusted, verify};
use crate::domain::action::{ActionKind, ActionState, Mode};
use crate::domain::failure::FailureKind;
use crate::domain::id::{AccountId, ActionId, CaseId, KeyedHash, MessageId};
use crate::domain::message::{Defect, EventType};
use crate::domain::notification::Priority;
use crate::domain::verdict::{Answer, Label, Signal};

/// An installation: its keys and its folder of bundles.
struct Site {
    parent: TempDir,
    keys: Keys,
}

impl Site {
    fn new() -> Self {
        Self { parent: TempDir::new().unwrap(), keys: Keys::ephemeral().unwrap() }
    }

    fn write(&self, kind: BundleKind, facts: Vec<Fact>) -> PathBuf {
        bundle::write(self.parent.path(), kind, facts, &self.keys, now()).unwrap().0
    }

    fn writer(&self, kind: BundleKind) -> Writer {
        Writer::create(self.parent.path(), kind, Joint::default(), now()).unwrap()
    }

    /// Seals the facts after `joint`, an hour for each entry before them, and moves `joint` past them.
    fn stage(&self, joint: &mut Joint, facts: Vec<Fact>) -> Staged {
        let time = |head: Head| now() + TimeDelta::hours(head.n.try_into().unwrap());
        let (start, mut records) = (joint.clone(), Vec::new());
        for fact in facts {
            records.push(joint.head.append(time(joint.head), fact).unwrap());
        }
        let mut writer = Writer::create(self.parent.path(), BundleKind::Daemon, start, time(joint.head)).unwrap();
        for record in &records {
            writer.push(record).unwrap();
            joint.tree.push(tree::leaf(&record.entry));
        }
        let staged = writer.finish(&self.keys).unwrap();
        (joint.manifest, joint.tracker) = (Some(staged.manifest_sha), staged.tracker.clone());
        staged
    }

    fn seal(&self, joint: &mut Joint, facts: Vec<Fact>) -> PathBuf {
        self.stage(joint, facts).publish().unwrap()
    }

    fn trusted(&self) -> Trusted {
        Trusted::parse(self.keys.public_pem()).unwrap()
    }

    /// Empty for a bundle that verifies under this installation's key.
    fn problems(&self, dir: &Path) -> String {
        let verification = verify(dir, &self.trusted());
        assert_eq!(verification.valid, verification.problems.is_empty());
        verification.problems.join("\n")
    }

    #[track_caller]
    fn assert_refuses(&self, dir: &Path, problem: &str) {
        let problems = self.problems(dir);
        assert!(problems.contains(problem), "no {problem:?} in {problems:?}");
    }

    /// Makes each change to the intact ledger in turn, signs the bundle again, and expects the problem beside it.
    #[track_caller]
    fn assert_refuses_each(&self, dir: &Path, changes: &[(LedgerChange, &str)]) {
        let intact: Vec<_> = read(dir, folder::LEDGER).split_inclusive('\n').map(str::to_owned).collect();
        for &(change, problem) in changes {
            let mut lines = intact.clone();
            change(&mut lines);
            fs::write(dir.join(folder::LEDGER), lines.concat()).unwrap();
            sign_again(dir, &self.keys, |_| {});
            self.assert_refuses(dir, problem);
        }
    }
}

/// Changes the lines of `ledger.jsonl`.
type LedgerChange = fn(&mut Vec<String>);

/// Makes the sums, the manifest and the signature fit the files again, as the holder of `keys` could.
fn sign_again(dir: &Path, keys: &Keys, change: impl FnOnce(&mut Manifest)) {
    fs::write(dir.join(PUBLIC_KEY_FILE), keys.public_pem()).unwrap();
    let mut manifest: Manifest = serde_json::from_value(json(dir, MANIFEST)).unwrap();
    manifest.files =
        folder::CONTENTS.iter().chain([&CHECKPOINT]).filter_map(|name| folder::measure(dir, name).ok()).collect();
    fs::write(dir.join(SUMS), manifest.files.iter().map(ListedFile::sum_line).collect::<String>()).unwrap();
    manifest.files.push(folder::measure(dir, SUMS).unwrap());
    change(&mut manifest);
    let signed = serde_json::to_vec(&manifest).unwrap();
    fs::write(dir.join(SIGNATURE), keys.sign(&signed).unwrap().to_bytes()).unwrap();
    fs::write(dir.join(MANIFEST), signed).unwrap();
}

/// Puts a changed `summary.json` in place, and signs it.
fn forge_summary(dir: &Path, keys: &Keys, status: Status, change: impl FnOnce(&mut Value)) {
    let mut summary = json(dir, SUMMARY);
    change(&mut summary);
    summary["status"] = status.to_string().into();
    fs::write(dir.join(SUMMARY), summary.to_string()).unwrap();
    sign_again(dir, keys, |manifest| manifest.status = status);
}

fn read(dir: &Path, name: &str) -> String {
    fs::read_to_string(dir.join(name)).unwrap()
}

fn json(dir: &Path, name: &str) -> Value {
    serde_json::from_str(&read(dir, name)).unwrap()
}

fn names(dir: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(dir).unwrap().map(|f| f.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn now() -> DateTime<Utc> {
    "2027-03-04T09:00:00Z".parse().unwrap()
}

fn records(head: &mut Head, facts: Vec<Fact>) -> Vec<Record> {
    facts.into_iter().map(|fact| head.append(now(), fact).unwrap()).collect()
}

fn message(seq: u64) -> MessageId {
    MessageId::derive(&[&seq.to_string()])
}

fn action(seq: u64) -> ActionId {
    ActionId::derive(&[&seq.to_string()])
}

fn call(service: &'static str, route: &'static str) -> Receipt {
    let (service, route, provenance) = (service.into(), route.into(), Provenance::Provider);
    Receipt { service, route, at: now(), millis: 42, outcome: CallOutcome::Ok, status: None, code: None, provenance }
}

fn source(position: u32) -> Component {
    Component { role: Role::Source, kind: "imap".into(), position }
}

fn started() -> Fact {
    Fact::Started { version: "1.0.0".into(), mode: Mode::Act, last_sync: None, beside_others: false }
}

fn checked(outcome: CheckOutcome) -> Fact {
    Fact::Checked { component: source(1), capability: "login".into(), outcome, receipts: vec![call("imap", "LOGIN")] }
}

fn synced(position: u32, failure: Option<FailureKind>) -> Fact {
    Fact::Synced { source: source(position), failure, quiet: 3, receipts: vec![call("imap", "SELECT")] }
}

fn received(seq: u64) -> Fact {
    let account = AccountId::derive(&["inbox"]);
    Fact::Received { message: message(seq), seq, account, event_type: EventType::EmailReply, bytes: 4096 }
}

fn triaged(seq: u64, label: Label, signals: &[Signal]) -> Fact {
    Fact::Triaged {
        message: message(seq),
        seq,
        label,
        confidence: 95,
        signals: signals.to_vec(),
        correspondent: None,
        order_ids: (label == Label::Complaint).then(|| KeyedHash::from_mac([7; 32])).into_iter().collect(),
        answer: (label == Label::Meeting).then_some(Answer::Decline),
        receipts: (label == Label::Meeting).then(|| call("ics", "GET")).into_iter().collect(),
    }
}

fn planned(seq: u64, kind: ActionKind, to: Target) -> Fact {
    Fact::Planned { action: action(seq), message: Some(message(seq)), kind, state: ActionState::Ready, to }
}

fn settled(seq: u64, kind: ActionKind, failure: Option<FailureKind>) -> Fact {
    let state = if failure.is_some() { ActionState::Ready } else { ActionState::Done };
    let read_back = (failure.is_none() && kind != ActionKind::Escalate).then(|| KeyedHash::from_mac(Sha::of("x").0));
    let (action, message) = (action(seq), Some(message(seq)));
    Fact::Settled { action, message, kind, state, failure, skip: None, read_back, undid: None }
}

/// An attempt that left the action `failed` or `unknown`.
fn stuck(seq: u64, kind: ActionKind, state: ActionState) -> Fact {
    let failure = Some(if state == ActionState::Unknown { FailureKind::Unknown } else { FailureKind::Permanent });
    let (action, message) = (action(seq), Some(message(seq)));
    Fact::Settled { action, message, kind, state, failure, skip: None, read_back: None, undid: None }
}

/// A personal mail, a promotion, an invitation, a complaint whose channel fails once, and a malformed mail.
fn a_morning() -> Vec<Fact> {
    use ActionKind::{Archive, Draft, Escalate};
    let dispatched = |seq, receipts| Fact::Dispatched { actions: vec![action(seq)], receipts };
    let post = |outcome, status| Receipt { outcome, status: Some(status), ..call("webhook", "POST") };
    let fetch = call("imap", "UID FETCH");
    let mut facts = vec![
        started(),
        Fact::Fetched { account: AccountId::derive(&["inbox"]), receipts: vec![fetch.clone(), fetch.clone()] },
    ];
    facts.extend((1..=5).map(received));
    facts.extend([
        synced(1, None),
        triaged(1, Label::Other, &[Signal::Nothing]),
        triaged(2, Label::Marketing, &[Signal::PromotionalWording, Signal::Bulk]),
        planned(2, Archive, Target::Mailbox),
        triaged(3, Label::Meeting, &[Signal::Invitation, Signal::CalendarBusy]),
        planned(3, Draft, Target::Mailbox),
        triaged(4, Label::Complaint, &[Signal::ComplaintWording]),
        Fact::CaseOpened { case: CaseId::derive(&["4"]), message: message(4), priority: Priority::High },
        planned(4, Escalate, Target::Channel),
        Fact::Quarantined { message: message(5), defect: Defect::Malformed },
        dispatched(2, vec![call("imap", "UID MOVE"), fetch.clone()]),
        settled(2, Archive, None),
        dispatched(3, vec![call("imap", "APPEND"), fetch]),
        settled(3, Draft, None),
        dispatched(4, vec![post(CallOutcome::Refused, 503)]),
        settled(4, Escalate, Some(FailureKind::Transient)),
        dispatched(4, vec![post(CallOutcome::Ok, 200)]),
        settled(4, Escalate, None),
    ]);
    facts
}
