//! `[[source]]` with `kind = "files"`.

use std::time::Duration;

use serde::Deserialize;

use super::value::{FilePath, Period, Start, one_or_more};

/// A sync waits this long for a file, and must end well before its source counts as stopped.
const LONGEST_SETTLE: Duration = Duration::from_secs(5 * 60);

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FilesConfig {
    pub path: FilePath,
    pub(super) account: Option<String>,
    #[serde(default)]
    pub recursive: bool,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub patterns: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "super::schema::OneOrMore")]
    pub ignore: Vec<String>,
    pub(super) settle: Option<Period>,
    pub poll: Option<Period>,
    #[serde(default)]
    pub start: Start,
    /// The source's `notify`, which its events name.
    #[serde(skip)]
    pub notify: Vec<String>,
}

impl FilesConfig {
    pub fn settle(&self) -> Duration {
        Period::or_seconds(self.settle, 2)
    }

    /// The same before and after the folder is made.
    pub fn account(&self) -> String {
        let real = super::workspace::real(&self.path.0);
        format!("files {}", self.account.clone().unwrap_or_else(|| real.display().to_string()))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.settle() > LONGEST_SETTLE {
            return Err("`settle` is at most 5m".into());
        }
        match self.patterns.iter().chain(&self.ignore).find(|pattern| pattern.contains('/')) {
            Some(bad) => Err(format!("`{bad}` has a `/`, but a pattern is for one name, such as *.csv")),
            None => Ok(()),
        }
    }
}
