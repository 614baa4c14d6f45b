//! Refusing a database that does not hold the history which the bundles beside it prove.
//!
//! Such a database has forgotten what was done. It would do that again, pass over the mail that came meanwhile, and
//! fork the series of bundles.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
use sqlx::AnyConnection;

use super::sql::{self, params};
use super::{Database, SQLITE_FILE, Store};
use crate::config::ConfigError;
use crate::evidence::manifest::{BundleKind, Manifest};
use crate::evidence::{folder, review};

/// A sealed bundle in the data folder.
pub struct SealedBundle {
    pub id: String,
    pub dir: PathBuf,
}

impl Database {
    /// Newest first, by their names, which begin with their time. A manifest is read only when its turn comes.
    pub fn sealed_bundles(&self) -> Result<impl Iterator<Item = SealedBundle> + use<>> {
        let mut dirs = review::folders(&self.data_dir.join("bundles"))?;
        let kinds = [BundleKind::Daemon, BundleKind::Run].map(|kind| format!("Z-{kind}-"));
        let is_sealed = |name: &str| kinds.iter().any(|kind| name.contains(kind));
        dirs.retain(|dir| dir.file_name().and_then(|name| name.to_str()).is_some_and(is_sealed));
        dirs.sort_unstable();
        Ok(dirs.into_iter().rev().filter_map(|dir| Some(SealedBundle { id: id_of(&dir)?, dir })))
    }

    /// Call it before the store is opened, which would make a new file.
    pub fn refuse_missing(&self) -> Result<()> {
        let has_file = fs::metadata(self.data_dir.join(SQLITE_FILE)).is_ok_and(|file| file.len() > 0);
        if self.url.is_none() && !has_file && self.sealed_bundles()?.next().is_some() {
            bail!(self.emptiness());
        }
        Ok(())
    }

    /// A bundle is published only after its seal is recorded, so the database of a running daemon passes too.
    pub(super) async fn refuse_outdated(&self, session: &mut AnyConnection, has_tables: bool) -> Result<()> {
        let Some(newest) = self.sealed_bundles()?.next() else { return Ok(()) };
        if has_tables && has_sealed(session, &newest.id).await? {
            return Ok(());
        }
        if !has_tables || sql::fetch(session, "SELECT n FROM ledger_head WHERE n > 0", params![]).await?.is_empty() {
            bail!(self.emptiness());
        }
        bail!(ConfigError(format!(
            "the database is older than the bundles beside it: it knows nothing of {}, and would repeat what was done. \
             Put the current database back, or run `postroom restore FILE --replace` with a backup. If this one is \
             the newest copy that you have, run `postroom restore --in-place`",
            newest.dir.display()
        )))
    }

    fn emptiness(&self) -> ConfigError {
        let (file, bundles) = (self.data_dir.join(SQLITE_FILE), self.data_dir.join("bundles"));
        let (cause, remedy) = match self.url {
            None => (format!("{} is missing or empty", file.display()), "Put that file back, or set `database` again"),
            Some(_) if file.exists() => (
                "the database that `database` names is empty".into(),
                "To move to PostgreSQL, take `database` out, run `postroom migrate --to URL`, and set it again",
            ),
            Some(_) => ("the database that `database` names is empty".into(), "Check its URL"),
        };
        ConfigError(format!(
            "{cause}, although {} holds sealed bundles of earlier runs. {remedy}; or run `postroom restore FILE \
             --replace` with a backup. To start afresh, move the bundles away",
            bundles.display()
        ))
    }
}

impl Store {
    pub async fn refuse_outdated(&self, database: &Database) -> Result<()> {
        self.watch(database.refuse_outdated(self.reader.session().await?.connection(), true).await)
    }

    pub async fn has_sealed(&self, bundle: &str) -> Result<bool> {
        has_sealed(self.reader.session().await?.connection(), bundle).await
    }

    /// None in a store that has never been used.
    pub async fn last_entry_at(&self) -> Result<Option<DateTime<Utc>>> {
        let rows = self.read("SELECT at FROM ledger ORDER BY n DESC LIMIT 1", params![]).await?;
        rows.first().map(|row| row.time("at")).transpose()
    }
}

async fn has_sealed(session: &mut AnyConnection, bundle: &str) -> Result<bool> {
    let sql = "SELECT number FROM seals WHERE bundle = $1 ORDER BY number DESC LIMIT 1";
    Ok(!sql::fetch(session, sql, params![bundle]).await?.is_empty())
}

fn id_of(dir: &Path) -> Option<String> {
    let manifest: Manifest = folder::parse(folder::MANIFEST, &folder::read(dir, folder::MANIFEST).ok()?).ok()?;
    Some(manifest.id)
}
