//! `[workspace]`: the agent's folder, and what its commands may reach.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::secret::Secret;
use super::source::SourceConfig;
use super::value::{Bytes, FilePath, Period};
use super::{Config, dotenv};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorkspaceConfig {
    /// The default is `workspace` in the data folder.
    path: Option<FilePath>,
    /// More that a command may read and run.
    pub readable: Vec<FilePath>,
    /// Whether a command may use the network.
    pub network: bool,
    /// What `code_interpreter` runs.
    python: Option<FilePath>,
    /// For one command.
    timeout: Option<Period>,
    /// For each of a command's two streams.
    max_output: Option<Bytes>,
    /// For all the processes of a command together.
    max_memory: Option<Bytes>,
    /// How many processes a command may have at once.
    max_processes: Option<NonZeroU64>,
}

impl WorkspaceConfig {
    pub fn python(&self) -> PathBuf {
        self.python.clone().map_or_else(|| "python3".into(), |path| path.0)
    }

    pub fn timeout(&self) -> Duration {
        Period::or_seconds(self.timeout, 60)
    }

    pub fn max_output(&self) -> usize {
        self.max_output.map_or(12_000, |bytes| bytes.0)
    }

    pub fn max_memory(&self) -> u64 {
        self.max_memory.map_or(1 << 30, |bytes| bytes.0 as u64)
    }

    pub fn max_processes(&self) -> u64 {
        self.max_processes.map_or(128, NonZeroU64::get)
    }
}

impl Config {
    pub fn workspace_dir(&self) -> PathBuf {
        self.workspace.path.clone().map_or_else(|| self.data_dir.join("workspace"), |path| path.0)
    }

    /// What no tool of the workspace may reach.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let mut paths = vec![self.data_dir.clone()];
        paths.extend(self.file.iter().chain(&self.mcp.file).cloned());
        let dotenvs =
            self.file.iter().map(|file| file.with_file_name(dotenv::FILE_NAME)).chain([dotenv::FILE_NAME.into()]);
        paths.extend(dotenvs.filter(|file| file.exists()));
        for secret in &self.secrets {
            if let Secret::File(path) = secret {
                paths.push(path.clone());
            }
        }
        paths.extend(self.mcp.secret_files());
        for source in &self.sources {
            if let SourceConfig::Maildir(maildir) = &source.config {
                paths.push(maildir.path.0.clone());
            }
        }
        paths
    }
}

/// With its links resolved, as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolved = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.clone()).components().collect()
}
