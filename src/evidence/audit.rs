//! The steps of checking one bundle, which may come from anyone: its signature, its files, its ledger, and its claims.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use ed25519_dalek::pkcs8::DecodePublicKey;
use ed25519_dalek::{Signature, VerifyingKey};

use super::chain::Head;
use super::checkpoint::Checkpoint;
use super::entry::Entry;
use super::folder::{self, CHECKPOINT, CONTENTS, MANIFEST, SIGNATURE, SUMMARY, SUMS};
use super::gates::{self, Rules};
use super::keys::PUBLIC_KEY_FILE;
use super::ledger::{self, Cursor};
use super::manifest::{BundleKind, FORMAT, ListedFile, Manifest};
use super::standing::Tracker;
use super::summary::{self, Summary, Tally};
use super::tree::Frontier;
use super::verify::{Signer, Trusted};
use crate::domain::text;

/// In a manifest, and so in a folder.
const MAX_FILES: usize = 64;
/// Items that may stand at once.
const MAX_STANDING: usize = 1_000_000;
const MAX_PROBLEM_CHARS: usize = 300;

/// What the verifier has worked out from the sealed bundles up to some point.
#[derive(Debug)]
pub struct Known {
    pub tracker: Tracker,
    /// Absent as long as there were only bundles of format 1, from the middle of a ledger.
    pub tree: Option<Frontier>,
}

/// The steps of a verification, which go on after a problem for as long as they can.
pub struct Audit<'a> {
    dir: &'a Path,
    /// The bundle's own key, once the signature holds under it.
    signed_by: Option<VerifyingKey>,
    checkpoint: Option<Checkpoint>,
    pub problems: Vec<String>,
}

impl<'a> Audit<'a> {
    pub fn new(dir: &'a Path) -> Self {
        Self { dir, signed_by: None, checkpoint: None, problems: Vec::new() }
    }

    /// Checks the signature, and that the folder holds exactly what the manifest lists.
    pub fn files(&mut self) -> Option<Manifest> {
        let dir = self.dir;
        let names = self.note(names(dir))?;
        let signed = self.note(folder::read(dir, MANIFEST))?;
        self.signed_by = self.note(signer(dir, &signed));
        let manifest = self.note(parse_manifest(&signed))?;

        let mut expected = BTreeSet::from([MANIFEST, SIGNATURE]);
        for listed in &manifest.files {
            if !expected.insert(&listed.path) {
                self.problem(format!("the manifest lists {} once too often", listed.path));
            } else if self.note(folder::measure(dir, &listed.path)).is_some_and(|found| found != *listed) {
                self.problem(format!("{} has been changed", listed.path));
            }
        }
        let required = CONTENTS.iter().chain([&SUMS]).chain(manifest.carries_over().then_some(&CHECKPOINT));
        for name in required.filter(|name| !expected.contains(*name)) {
            self.problem(format!("the manifest does not list {name}"));
        }
        for name in names.iter().filter(|name| !expected.contains(name.as_str())) {
            self.problem(format!("{name} has been added"));
        }
        let sums: String = manifest.files.iter().filter(|file| file.path != SUMS).map(ListedFile::sum_line).collect();
        let lines = |text: &str| text.lines().map(str::to_owned).collect::<BTreeSet<_>>();
        if self
            .note(folder::read(dir, SUMS))
            .is_some_and(|found| lines(&String::from_utf8_lossy(&found)) != lines(&sums))
        {
            self.problem(format!("{SUMS} does not agree with the manifest"));
        }
        Some(manifest)
    }

    /// Follows the ledger, and holds the manifest and the stored summary against the summary that it returns.
    ///
    /// `known` is what the bundles just before have shown, if they were seen. It is moved to this bundle's end.
    pub fn claims(
        &mut self,
        manifest: &Manifest,
        known: &mut Option<Known>,
        mut visit: impl FnMut(&Entry),
    ) -> Option<Summary> {
        let before = known.take();
        let stored = self.note(folder::read(self.dir, SUMMARY))?;
        let claimed: Summary = self.note(folder::parse(SUMMARY, &stored))?;
        let (kind, start) = (manifest.kind, claimed.start);
        if !kind.may_start(start, manifest.previous) || manifest.has_proofs() && start.n > 0 {
            self.problem(format!("this {kind} bundle cannot start after entry {}", start.n));
        }
        let Known { mut tracker, tree } = before.unwrap_or_else(|| Known {
            tracker: Tracker::after(start.n),
            tree: (kind.is_sealed() && start.n == 0).then(Frontier::default),
        });
        let mut cursor = self.begin(manifest, &claimed, tree)?;
        let rules = if kind == BundleKind::Acceptance { self.note(Rules::of(self.dir)) } else { None };
        let mut tally = rules.map(Tally::under).unwrap_or_default();
        let standing = claimed.standing.filter(|_| manifest.carries_over());
        standing.iter().for_each(|standing| tracker.assume(standing));
        self.note(ledger::read(self.dir, |line| {
            let Some(entry) = cursor.follow(line)? else { return Ok(()) };
            tally.add(&entry);
            if kind.is_sealed() {
                tracker.add(&entry);
                ensure!(tracker.count() <= MAX_STANDING, "more than {MAX_STANDING} failures stand at once");
            }
            visit(&entry);
            Ok(())
        }))?;

        let mut summary = Summary { proofs: manifest.has_proofs(), ..tally.finish(kind, start, cursor.end()) };
        if manifest.carries_over() {
            let confirmed = standing.filter(|standing| tracker.confirm(standing));
            if confirmed.is_none() {
                self.problem(format!("the ledger does not support what {SUMMARY} says at /standing"));
            }
            summary = summary.carrying(claimed.frontier?, confirmed.unwrap_or_else(|| tracker.listed()));
            if self.checkpoint.as_ref().map(|checkpoint| checkpoint.root) != cursor.root() {
                self.problem(format!("the ledger does not support the tree in {CHECKPOINT}"));
            }
        }
        self.compare(manifest, &stored, &summary)?;
        *known = Some(Known { tracker, tree: cursor.into_tree() });
        Some(summary)
    }

    /// What the first line is held against. `tree` is the one before that line, if it is known.
    fn begin(&mut self, manifest: &Manifest, claimed: &Summary, mut tree: Option<Frontier>) -> Option<Cursor> {
        if manifest.carries_over() || manifest.has_proofs() {
            self.checkpoint = self.note(folder::read(self.dir, CHECKPOINT).and_then(|text| Checkpoint::parse(&text)));
        }
        if manifest.has_proofs() {
            let root = self.checkpoint.as_ref()?.root;
            return Some(Cursor::Proofs { end: Head { n: root.size, ..claimed.end }, root, last: 0 });
        }
        if manifest.carries_over() {
            let hashes = claimed.frontier.clone().with_context(|| format!("{SUMMARY} has no frontier"));
            let frontier = self.note(hashes.and_then(|hashes| Frontier::new(claimed.start.n, hashes)))?;
            if tree.replace(frontier).is_some_and(|before| Some(&before) != tree.as_ref()) {
                self.problem("its tree does not continue the tree of the bundles before it");
            }
        }
        Some(Cursor::Chain { kind: manifest.kind, head: claimed.start, tree })
    }

    fn compare(&mut self, manifest: &Manifest, stored: &[u8], summary: &Summary) -> Option<()> {
        let Manifest { status, provenance, .. } = *manifest;
        if status != summary.status {
            self.problem(format!("the manifest says {status}, but the ledger supports {}", summary.status));
        }
        if provenance != summary.provenance {
            self.problem(format!("the manifest says {provenance}, but the receipts support {}", summary.provenance));
        }
        if summary.kind == BundleKind::Acceptance {
            self.note(gates::audit(self.dir, &summary.gates));
        }
        let claimed = self.note(folder::parse(SUMMARY, stored))?;
        let computed = self.note(serde_json::to_value(summary).map_err(Into::into))?;
        if let Some(path) = summary::unsupported("", &claimed, &computed) {
            self.problem(format!("the ledger does not support what {SUMMARY} says at {path}"));
        }
        Some(())
    }

    /// Holds the signatures of the manifest and the checkpoint against the trusted keys. It comes after `claims`.
    pub fn signer(&mut self, trusted: &Trusted) -> Signer {
        match self.signed_by {
            _ if trusted.is_empty() => Signer::Unchecked,
            Some(key) if trusted.contains(&key) => {
                if self.checkpoint.as_ref().is_some_and(|checkpoint| !checkpoint.is_signed_by(&key)) {
                    self.problem(format!("{CHECKPOINT} is not signed by the key that signed the bundle"));
                }
                Signer::Trusted
            }
            Some(_) => {
                self.problem("it was signed with a key other than the trusted one");
                Signer::Untrusted
            }
            None => Signer::Untrusted,
        }
    }

    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.problem(format!("{error:#}"))).ok()
    }

    /// A problem may quote the bundle, so it is made safe for a terminal.
    pub fn problem(&mut self, problem: impl AsRef<str>) {
        let problem = text::one_line(problem.as_ref(), MAX_PROBLEM_CHARS);
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }
}

/// Of a folder with too many names, enough to show that some were added.
fn names(dir: &Path) -> Result<BTreeSet<String>> {
    let name = |item: fs::DirEntry| item.file_name().to_string_lossy().into_owned();
    fs::read_dir(dir)
        .and_then(|items| items.take(2 * MAX_FILES).map(|item| item.map(name)).collect())
        .with_context(|| format!("cannot read the folder {}", dir.display()))
}

pub fn parse_manifest(bytes: &[u8]) -> Result<Manifest> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    let Versioned { format } = folder::parse(MANIFEST, bytes)?;
    ensure!((1..=FORMAT).contains(&format), "it has format {format}, and this release reads formats 1 to {FORMAT}");
    let manifest: Manifest = folder::parse(MANIFEST, bytes)?;
    ensure!(manifest.files.len() <= MAX_FILES, "the manifest lists more than {MAX_FILES} files");
    Ok(manifest)
}

pub fn public_key(pem: &str) -> Result<VerifyingKey> {
    VerifyingKey::from_public_key_pem(pem.trim().trim_start_matches('\u{feff}').trim())
        .map_err(|_| anyhow!("it is not an Ed25519 public key in PEM"))
}

fn signer(dir: &Path, signed: &[u8]) -> Result<VerifyingKey> {
    let key = public_key(&String::from_utf8_lossy(&folder::read(dir, PUBLIC_KEY_FILE)?)).context(PUBLIC_KEY_FILE)?;
    Signature::from_slice(&folder::read(dir, SIGNATURE)?)
        .and_then(|signature| key.verify_strict(signed, &signature))
        .map_err(|_| anyhow!("{SIGNATURE} is not a signature of {MANIFEST} by {PUBLIC_KEY_FILE}"))?;
    Ok(key)
}
