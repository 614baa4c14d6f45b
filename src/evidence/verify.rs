//! Verifying one bundle. `audit` has the steps, and `series` verifies a folder.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use ed25519_dalek::VerifyingKey;
use serde::Serialize;

use super::audit::{Audit, parse_manifest, public_key};
use super::chain::{Head, Sha};
use super::folder::{self, MANIFEST, SUMMARY};
use super::keys::{self, PUBLIC_KEY_FILE};
use super::manifest::{BundleKind, Status};
use super::receipt::Provenance;
use super::summary::Summary;
use super::wording;

/// Folders searched for the bundle before.
const MAX_NEIGHBOURS: usize = 100_000;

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

/// The keys that a reviewer trusts. There are several once the operator has replaced a lost one. With none, the
/// signer goes unchecked.
#[derive(Debug, Default)]
pub struct Trusted(Vec<VerifyingKey>);

impl Trusted {
    /// Reads one public key or several, one after another.
    pub fn parse(pems: &str) -> Result<Self> {
        let keys = pems.trim().split_inclusive("-----END PUBLIC KEY-----").map(public_key).collect::<Result<Vec<_>>>();
        keys.and_then(|keys| if keys.is_empty() { Err(anyhow!("it is empty")) } else { Ok(Self(keys)) })
            .with_context(|| format!("cannot use the trusted key; give the installation's {PUBLIC_KEY_FILE}"))
    }

    /// An installation's present key, which is given, and those that it has replaced.
    pub fn own(present: &str, data_dir: &Path) -> Result<Self> {
        Self::parse(&format!("{present}{}", keys::retired(data_dir)?))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn contains(&self, key: &VerifyingKey) -> bool {
        self.0.contains(key)
    }
}

/// Everything that is wrong with the bundle is in the result.
pub fn verify(dir: &Path, trusted: &Trusted) -> Verification {
    let mut audit = Audit::new(dir);
    let manifest = audit.files();
    let summary = manifest.as_ref().and_then(|manifest| audit.claims(manifest, &mut None, |_| {}));
    let signer = audit.signer(trusted);
    let before = manifest.as_ref().filter(|manifest| manifest.kind.is_sealed()).and_then(|manifest| manifest.previous);
    let previous = before.zip(summary).map(|(before, summary)| follows(dir, before, summary.start));
    if previous == Some(Previous::NotContiguous) {
        audit.problem("it does not start where the sealed bundle before it ends");
    }
    Verification {
        valid: audit.problems.is_empty(),
        signer,
        id: manifest.as_ref().map(|manifest| wording::id(&manifest.id)),
        kind: manifest.as_ref().map(|manifest| manifest.kind),
        status: manifest.as_ref().map(|manifest| manifest.status),
        provenance: manifest.as_ref().map(|manifest| manifest.provenance),
        previous,
        problems: audit.problems,
    }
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
        write!(f, "  signer      {}", wording::signer(self.signer))
    }
}
