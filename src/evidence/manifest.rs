//! The signed file of a bundle, which names all the others.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::chain::{Head, Sha};
use super::receipt::Provenance;

/// Rises only when a verifier of the format before would misjudge a bundle.
pub const FORMAT: u32 = 1;

/// `manifest.json`: what a bundle is, and the hash of each of its files. `manifest.sig` signs its bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    #[schemars(extend("const" = FORMAT))]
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
