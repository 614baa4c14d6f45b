//! The signed file of a bundle, which names all the others.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::chain::{Head, Sha};
use super::folder::CHECKPOINT;
use super::receipt::Provenance;

/// Rises only when a verifier of the format before would misjudge a bundle.
///
/// Format 2 judges a sealed bundle by what stands at its end, and adds the checkpoint. Each bundle is verified by the
/// rules of its own format.
pub const FORMAT: u32 = 2;

/// `manifest.json`: what a bundle is, and the hash of each of its files. `manifest.sig` signs its bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    #[schemars(range(min = 1, max = FORMAT))]
    pub format: u32,
    pub id: String,
    pub kind: BundleKind,
    pub status: Status,
    pub provenance: Provenance,
    pub created_at: DateTime<Utc>,
    /// The SHA-256 of the sealed manifest before this one.
    pub previous: Option<Sha>,
    pub files: Vec<ListedFile>,
}

impl Manifest {
    /// Whether it says what stands at its end, and where it lies in the tree.
    pub(super) fn carries_over(&self) -> bool {
        self.kind.is_sealed() && self.format >= 2
    }

    /// Whether its entries come with proofs, and not in a chain.
    pub(super) fn has_proofs(&self) -> bool {
        self.kind == BundleKind::Export && self.format >= 2 && self.files.iter().any(|file| file.path == CHECKPOINT)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ListedFile {
    /// A name in the bundle's own folder.
    pub path: String,
    pub bytes: u64,
    pub sha256: Sha,
}

impl ListedFile {
    /// Its line in `SHA256SUMS`.
    pub(super) fn sum_line(&self) -> String {
        format!("{}  {}\n", self.sha256, self.path)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BundleKind {
    Daemon,
    Run,
    Export,
    Preflight,
    Acceptance,
}

impl BundleKind {
    /// Sealed bundles cover the installation's ledger in contiguous ranges.
    pub fn is_sealed(self) -> bool {
        matches!(self, Self::Daemon | Self::Run)
    }

    /// Whether a bundle of this kind may begin after `start`.
    pub(super) fn may_start(self, start: Head, previous: Option<Sha>) -> bool {
        let from_nothing = start == Head::default();
        match self {
            Self::Daemon | Self::Run => from_nothing || (previous.is_some() && start.n > 0),
            Self::Export => from_nothing || start.n > 0,
            Self::Preflight | Self::Acceptance => from_nothing,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Completed,
    PreflightPassed,
    Passed,
    Rehearsed,
    Failed,
    Blocked,
}
