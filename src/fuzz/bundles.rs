//! A bundle from anybody, as the verifier and the review read it.
//!
//! An input is the `FILES` and then the ledger, separated by NUL. Its ledger has bare entries, which the target chains
//! as a forger would. It needs no signature, since the verifier reports a missing one and reads on.

use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use super::{Target, now};
use crate::evidence::bundle::{self, Writer};
use crate::evidence::chain::{Head, Sha};
use crate::evidence::entry::{Entry, Fact};
use crate::evidence::folder::{CHECKPOINT, LEDGER, MANIFEST, PROTOCOL, SUMMARY};
use crate::evidence::keys::Keys;
use crate::evidence::manifest::BundleKind;
use crate::evidence::{report, review, tree};

const FILES: [&str; 4] = [MANIFEST, SUMMARY, CHECKPOINT, PROTOCOL];
/// A line with a proof has no link, so it stays as it is.
const PROOF: &str = "\"proof\":";

pub const BUNDLES: Target = Target {
    name: "bundles",
    samples,
    words: "null|true|[]|{}|failed|blocked|passed|settled|local|daemon|export|preflight|quarantined|unknown|transient",
    check,
};

/// The example of an acceptance run, its facts as a sealed bundle, and the export of one of them with its proof.
fn samples() -> Vec<Vec<u8>> {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("validation/acceptance/rehearsed");
    let (parent, keys) = (TempDir::new().unwrap(), Keys::ephemeral().unwrap());
    let fact = |line: &str| serde_json::from_str::<Entry>(line).unwrap().fact;
    let facts = || -> Vec<Fact> { entries(&example).lines().map(fact).collect() };
    let (sealed, _) = bundle::write(parent.path(), BundleKind::Run, facts(), &keys, now()).unwrap();

    let mut end = Head::default();
    let records: Vec<_> = facts().into_iter().take(2).map(|fact| end.append(now(), fact).unwrap()).collect();
    let (left, right) = (tree::leaf(&records[0].entry), tree::leaf(&records[1].entry));
    let mut writer = Writer::with_proofs(parent.path(), end, tree::parent(left, right), now()).unwrap();
    writer.push_proven(&records[1], vec![left]).unwrap();
    let export = writer.finish(&keys).unwrap().publish().unwrap();

    let input = |dir: &Path| {
        // Only an acceptance run's protocol is ever read.
        let is_read = |name: &str| name != PROTOCOL || dir == example.as_path();
        let file = |name: &str| fs::read_to_string(dir.join(name)).ok().filter(|_| is_read(name)).unwrap_or_default();
        format!("{}\0{}", FILES.map(file).join("\0"), entries(dir)).into_bytes()
    };
    vec![input(&example), input(&sealed), input(&export)]
}

fn entries(dir: &Path) -> String {
    let mut entries = String::new();
    for line in fs::read_to_string(dir.join(LEDGER)).unwrap().lines() {
        let entry = line.split_once("\"entry\":").and_then(|(_, rest)| rest.strip_suffix('}')).unwrap();
        entries.extend([if line.contains(PROOF) { line } else { entry }, "\n"]);
    }
    entries
}

fn check(raw: &[u8]) -> bool {
    let (text, dir) = (String::from_utf8_lossy(raw), TempDir::new().unwrap());
    let mut pieces = text.splitn(FILES.len() + 1, '\0');
    for name in FILES {
        fs::write(dir.path().join(name), pieces.next().unwrap_or_default()).unwrap();
    }
    let (mut ledger, mut head) = (String::new(), Head::default());
    for line in pieces.next().unwrap_or_default().lines().map(str::trim) {
        if line.contains(PROOF) {
            ledger.extend([line, "\n"]);
        } else {
            head.advance(Sha::of(line));
            ledger.push_str(&format!("{{\"n\":{},\"link\":\"{}\",\"entry\":{line}}}\n", head.n, head.link));
        }
    }
    fs::write(dir.path().join(LEDGER), &ledger).unwrap();

    let Ok(review) = review::show(dir.path()) else { return false };
    assert!(review.problems.iter().all(|problem| !problem.contains(char::is_control)));
    assert!(!review.to_string().contains('\u{1b}'), "a bundle could drive the reviewer's terminal");
    assert!(!report::page(&review).into_string().contains("<script"), "a bundle's text has become markup");
    if head.n > 0 && !ledger.contains(PROOF) && !review.problems.iter().any(|problem| problem.contains("support")) {
        let summary: Value = serde_json::from_slice(&fs::read(dir.path().join(SUMMARY)).unwrap()).unwrap();
        assert_eq!(summary["end"]["link"], head.link.to_string(), "the summary fits other entries");
    }
    true
}
