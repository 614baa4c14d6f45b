//! Checking a bundle, which may come from anyone: its signature, its files, its chain, and then its claims.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result, anyhow, ensure};
use ed25519_dalek::pkcs8::DecodePublicKey;
use ed25519_dalek::{Signature, VerifyingKey};
use serde::Serialize;

use super::chain::{Head, Sha};
use super::entry::Entry;
use super::folder::{self, CONTENTS, MANIFEST, SIGNATURE, SUMMARY, SUMS};
use super::gates;
use super::keys::PUBLIC_KEY_FILE;
use super::ledger;
use super::manifest::{BundleKind, FORMAT, ListedFile, Manifest, Status};
use super::receipt::Provenance;
use super::summary::{self, Summary, Tally};
use super::wording;
use crate::text;

/// In a manifest, and so in a folder.
const MAX_FILES: usize = 64;
/// Folders searched for the bundle before.
const MAX_NEIGHBOURS: usize = 100_000;
const MAX_PROBLEM_CHARS: usize = 300;

/// The id, kind, status and provenance are the manifest's claims. They hold only when `valid` does.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct Verification {
    pub valid: bool,
    pub signer: Signer,
    pub id: Option<String>,
    pub kind: Option<BundleKind>,
    pub status: Option<Status>,
    pub provenance: Option<Provenance>,
    /// Absent when the bundle names none before it, or cannot be read that far.
    pub previous: Option<Previous>,
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Signer {
    Trusted,
    /// No key was given to compare with.
    Unchecked,
    /// The trusted key did not sign this manifest.
    Untrusted,
}

/// How a sealed bundle joins the one before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Previous {
    Contiguous,
    NotContiguous,
    /// No intact copy lies in the same folder.
    NotFound,
}

/// Everything that is wrong with the bundle is in the result. The only error is a trusted key that cannot be used.
pub fn verify(dir: &Path, trusted_pem: Option<&str>) -> Result<Verification> {
    let trusted = (trusted_pem.map(public_key).transpose())
        .with_context(|| format!("cannot use the trusted key; give the installation's {PUBLIC_KEY_FILE}"))?;
    let mut audit = Audit::new(dir);
    let manifest = audit.files();
    let summary = manifest.as_ref().and_then(|manifest| audit.claims(manifest, |_| {}));

    let signer = match trusted {
        None => Signer::Unchecked,
        Some(key) if audit.signed_by == Some(key) => Signer::Trusted,
        Some(_) => Signer::Untrusted,
    };
    if signer == Signer::Untrusted && audit.signed_by.is_some() {
        audit.problem("it was signed with a key other than the trusted one");
    }
    let before = manifest.as_ref().filter(|manifest| manifest.kind.is_sealed()).and_then(|manifest| manifest.previous);
    let previous = before.zip(summary).map(|(before, summary)| follows(dir, before, summary.start));
    if previous == Some(Previous::NotContiguous) {
        audit.problem("it does not start where the sealed bundle before it ends");
    }
    Ok(Verification {
        valid: audit.problems.is_empty(),
        signer,
        id: manifest.as_ref().map(|manifest| wording::id(&manifest.id)),
        kind: manifest.as_ref().map(|manifest| manifest.kind),
        status: manifest.as_ref().map(|manifest| manifest.status),
        provenance: manifest.as_ref().map(|manifest| manifest.provenance),
        previous,
        problems: audit.problems,
    })
}

/// The steps of a verification, which go on after a problem for as long as they can.
pub(super) struct Audit<'a> {
    dir: &'a Path,
    /// The bundle's own key, once the signature holds under it.
    signed_by: Option<VerifyingKey>,
    pub problems: Vec<String>,
}

impl<'a> Audit<'a> {
    pub fn new(dir: &'a Path) -> Self {
        Self { dir, signed_by: None, problems: Vec::new() }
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
        for name in CONTENTS.iter().chain([&SUMS]).filter(|name| !expected.contains(*name)) {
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

    /// Follows the chain, and holds the manifest and the stored summary against the summary that it returns.
    pub fn claims(&mut self, manifest: &Manifest, mut visit: impl FnMut(&Entry)) -> Option<Summary> {
        let stored = self.note(folder::read(self.dir, SUMMARY))?;
        let Summary { start, .. } = self.note(folder::parse(SUMMARY, &stored))?;
        let Manifest { kind, status, provenance, previous, .. } = *manifest;
        if !kind.may_start(start, previous) {
            self.problem(format!("this {kind} bundle cannot start after entry {}", start.n));
        }
        let mut tally = Tally::default();
        let end = self.note(ledger::replay(self.dir, kind, start, |entry| {
            tally.add(entry);
            visit(entry);
        }))?;
        let summary = tally.finish(kind, start, end);
        if status != summary.status {
            self.problem(format!("the manifest says {status}, but the ledger supports {}", summary.status));
        }
        if provenance != summary.provenance {
            self.problem(format!("the manifest says {provenance}, but the receipts support {}", summary.provenance));
        }
        if kind == BundleKind::Acceptance {
            self.note(gates::audit(self.dir, &summary.gates));
        }
        let claimed = self.note(folder::parse(SUMMARY, &stored))?;
        let computed = self.note(serde_json::to_value(&summary).map_err(Into::into))?;
        if let Some(path) = summary::unsupported("", &claimed, &computed) {
            self.problem(format!("the ledger does not support what {SUMMARY} says at {path}"));
        }
        Some(summary)
    }

    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.problem(format!("{error:#}"))).ok()
    }

    /// A problem may quote the bundle, so it is made safe for a terminal.
    fn problem(&mut self, problem: impl AsRef<str>) {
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

pub(super) fn parse_manifest(bytes: &[u8]) -> Result<Manifest> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    let Versioned { format } = folder::parse(MANIFEST, bytes)?;
    ensure!(format == FORMAT, "it has format {format}, and this release of Postroom reads format {FORMAT}");
    let manifest: Manifest = folder::parse(MANIFEST, bytes)?;
    ensure!(manifest.files.len() <= MAX_FILES, "the manifest lists more than {MAX_FILES} files");
    Ok(manifest)
}

fn public_key(pem: &str) -> Result<VerifyingKey> {
    VerifyingKey::from_public_key_pem(pem.trim_start_matches('\u{feff}').trim())
        .map_err(|_| anyhow!("it is not an Ed25519 public key in PEM"))
}

fn signer(dir: &Path, signed: &[u8]) -> Result<VerifyingKey> {
    let key = public_key(&String::from_utf8_lossy(&folder::read(dir, PUBLIC_KEY_FILE)?)).context(PUBLIC_KEY_FILE)?;
    Signature::from_slice(&folder::read(dir, SIGNATURE)?)
        .and_then(|signature| key.verify_strict(signed, &signature))
        .map_err(|_| anyhow!("{SIGNATURE} is not a signature of {MANIFEST} by {PUBLIC_KEY_FILE}"))?;
    Ok(key)
}

/// Looks beside `dir` for the manifest that hashes to `before`, and compares that bundle's end with `start`.
fn follows(dir: &Path, before: Sha, start: Head) -> Previous {
    let end_of = |neighbour: &Path| {
        let signed = folder::read(neighbour, MANIFEST).ok().filter(|signed| Sha::of(signed) == before)?;
        let manifest = parse_manifest(&signed).ok()?;
        // Only a summary that the hash vouches for may speak against this bundle.
        let listed = manifest.files.iter().find(|file| file.path == SUMMARY)?;
        let stored = folder::read(neighbour, SUMMARY).ok().filter(|stored| Sha::of(stored) == listed.sha256)?;
        Some((manifest.kind, folder::parse::<Summary>(SUMMARY, &stored).ok()?.end))
    };
    let neighbours = folder::published(&dir.join("..")).into_iter().flatten();
    match neighbours.take(MAX_NEIGHBOURS).find_map(|neighbour| end_of(&neighbour)) {
        Some((kind, end)) if kind.is_sealed() && end == start => Previous::Contiguous,
        Some(_) => Previous::NotContiguous,
        None => Previous::NotFound,
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.id.as_deref().unwrap_or("This bundle");
        let (true, Some(status), Some(provenance)) = (self.valid, self.status, self.provenance) else {
            write!(f, "{id} does NOT verify:")?;
            return self.problems.iter().try_for_each(|problem| write!(f, "\n  - {problem}"));
        };
        writeln!(f, "{id} verifies: its signature, files and chain are intact.")?;
        writeln!(f, "  status      {status}, as its ledger supports")?;
        writeln!(f, "  provenance  {provenance}")?;
        match self.previous {
            Some(Previous::Contiguous) => writeln!(f, "  previous    it starts where the sealed bundle before ends")?,
            Some(_) => writeln!(f, "  previous    not checked: the sealed bundle before is not beside it")?,
            None => {}
        }
        match self.signer {
            Signer::Trusted => write!(f, "  signer      trusted"),
            _ => write!(f, "  signer      unchecked: anyone could have signed it; give the operator's key with --key"),
        }
    }
}
