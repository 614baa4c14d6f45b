//! The end of a series as a reviewer keeps it, so that a later series can be held to it.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Last, Member, joins};
use crate::evidence::audit::Known;
use crate::evidence::chain::{Head, Sha};
use crate::evidence::standing::{OpenItems, Tracker};
use crate::evidence::tree::Frontier;
use crate::evidence::wording;

/// The file of `bundle verify --checkpoint`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Remembered {
    pub bundle: String,
    sealed_at: DateTime<Utc>,
    format: u32,
    /// The SHA-256 of the bundle's manifest, which the next bundle names.
    manifest: Sha,
    end: Head,
    /// These two let the next bundle be checked as if this one lay beside it.
    frontier: Option<Vec<Sha>>,
    standing: Option<OpenItems>,
}

impl Remembered {
    pub(super) fn of(member: &Member, known: &Known) -> Self {
        Self {
            bundle: member.name(),
            sealed_at: member.sealed_at,
            format: member.format,
            manifest: member.manifest,
            end: member.end,
            frontier: known.tree.as_ref().map(|tree| tree.hashes().to_vec()),
            standing: (member.format >= 2).then(|| known.tracker.listed()),
        }
    }

    /// Replaces the file whole or not at all, since a torn one would lose what the reviewer knew.
    pub fn save(&self, path: &Path) -> Result<()> {
        let write = || -> Result<()> {
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
            file.as_file().sync_all()?;
            Ok(file.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Why these bundles do not extend this end, if they do not. They may hold it, or begin right after it.
    pub(super) fn fault(&self, members: &[Member]) -> Option<String> {
        let (first, n) = (members.first()?, self.end.n);
        let follows = first.previous == Some(self.manifest) && first.start == self.end;
        if follows || members.iter().any(|member| member.manifest == self.manifest) {
            return None;
        }
        let end = members.iter().map(|member| member.end.n).max()?;
        let fault = if first.start.n > n {
            format!("entries {} to {} are missing after it", n + 1, first.start.n)
        } else if end < n {
            format!("the tail is cut, since the series ends at entry {end}")
        } else {
            "that bundle is not in the series, so the history was rewritten or the bundle removed".to_owned()
        };
        let restored = members.iter().rev().filter(|member| member.sealed_at > self.sealed_at).find_map(joins::restore);
        Some(format!(
            "the series does not extend the checkpoint, which is at entry {n} in {}: {fault}{}",
            wording::id(&self.bundle),
            restored.unwrap_or_default()
        ))
    }
}

impl From<&Remembered> for Last {
    fn from(remembered: &Remembered) -> Self {
        let Remembered { manifest, end, format, .. } = *remembered;
        let resumed = remembered.standing.as_ref().map(|standing| Tracker::resume(standing, end.n));
        let tree = remembered.frontier.clone().and_then(|hashes| Frontier::new(end.n, hashes).ok());
        let known = Known { tracker: resumed.unwrap_or_else(|| Tracker::after(end.n)), tree };
        Self { manifest, end, format, signer: None, known: Some(known) }
    }
}
