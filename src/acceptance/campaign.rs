//! A campaign's id, and the folder that it names.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs};

use anyhow::{Context, Result, bail};
use chrono::{DateTime, Utc};
use serde::Serialize;
use tempfile::TempDir;

use crate::config::ConfigError;

const MAX_ID_BYTES: usize = 100;

/// A plain file name, so it cannot lead out of the output folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CampaignId(String);

impl CampaignId {
    pub fn generate(now: DateTime<Utc>) -> Self {
        Self(format!("{}-acceptance-{:08x}", now.format("%Y%m%dT%H%M%SZ"), rand::random::<u32>()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for CampaignId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if plain && text.len() <= MAX_ID_BYTES && text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return Ok(Self(text.to_owned()));
        }
        Err(format!("use up to {MAX_ID_BYTES} letters, digits, `.`, `_` and `-`, and begin with a letter or digit"))
    }
}

impl fmt::Display for CampaignId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The right to put a bundle at `parent/id`, which lasts until it is dropped.
pub struct Reservation {
    pub parent: PathBuf,
    _marker: TempDir,
}

impl Reservation {
    /// Taken before anything is sent, so it also proves that the bundle can be written.
    pub fn take(parent: &Path, id: &CampaignId) -> Result<Self> {
        let name = format!(".running-{id}");
        let unwritable = || ConfigError(format!("cannot write in {}; choose another `--out`", parent.display()));
        fs::create_dir_all(parent).with_context(unwritable)?;
        let marker = match tempfile::Builder::new().prefix(&name).rand_bytes(0).tempdir_in(parent) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!(ConfigError(format!(
                "campaign `{id}` is running, or was killed; choose another `--campaign-id`, or remove {}",
                parent.join(name).display()
            ))),
            marker => marker.with_context(unwritable)?,
        };
        let folder = parent.join(id.as_str());
        if folder.symlink_metadata().is_ok() {
            bail!(ConfigError(format!("{} already exists; choose another `--campaign-id`", folder.display())));
        }
        Ok(Self { parent: parent.to_owned(), _marker: marker })
    }
}
