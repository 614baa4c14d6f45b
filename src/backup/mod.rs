//! Backing an installation up, restoring it, giving it a new signing key, and moving it to PostgreSQL.

mod archive;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use secrecy::SecretString;
use tempfile::TempDir;
use tokio::task::block_in_place;

use crate::config::ConfigError;
use crate::config::http::TOKEN_FILE;
use crate::evidence::keys::{self, Keys};
use crate::evidence::{bundle, review};
use crate::installation;
use crate::store::{Database, Lock, SQLITE_FILE, Store};

const BUNDLES: &str = "bundles";
/// What a restore puts aside begins with this.
pub const REPLACED: &str = "replaced-";

fn scratch(database: &Database) -> Result<(TempDir, Database)> {
    database.create_data_dir()?;
    let folder = tempfile::Builder::new().prefix(".copy-").tempdir_in(&database.data_dir);
    let folder = folder.with_context(|| format!("cannot write in {}", database.data_dir.display()))?;
    let database = Database { data_dir: folder.path().into(), url: None };
    Ok((folder, database))
}

async fn alone(database: &Database) -> Result<Lock> {
    database.try_lock().await?.context("Postroom is running on that database; stop it first")
}

/// Works beside a running daemon. The database goes in as SQLite, whichever it is.
pub async fn write(store: &Store, database: &Database, file: &Path) -> Result<()> {
    ensure!(!file.exists(), ConfigError(format!("{} exists already; give another name", file.display())));
    let ((folder, copied), now) = (scratch(database)?, Utc::now());
    let copy = Store::open(&copied, store.keys().clone(), None).await?;
    store.copy_to(&copy, now).await?;
    let known = copy.sealed_bundles().await?;
    copy.close().await;

    let parent = database.data_dir.join(BUNDLES);
    // One whose seal is in the copy may still be hidden, and would leave a gap in the restored chain.
    bundle::publish_sealed(&parent, &known)?;
    let bundles = review::folders(&parent)?;
    // One that was sealed after the copy would fork the restored chain.
    let later: Vec<_> = store.sealed_bundles().await?.into_iter().filter(|id| !known.contains(id)).collect();
    let mut files = vec![(folder.path(), PathBuf::from(SQLITE_FILE))];
    let own = keys::FILES.into_iter().chain([TOKEN_FILE]).filter(|name| database.data_dir.join(name).exists());
    files.extend(own.map(|name| (database.data_dir.as_path(), name.into())));
    for bundle in bundles.iter().filter(|bundle| !later.iter().any(|id| bundle.ends_with(id))) {
        for entry in fs::read_dir(bundle)?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
        {
            files.push((&database.data_dir, entry.path().strip_prefix(&database.data_dir)?.into()));
        }
    }
    block_in_place(|| archive::pack(&files, now, file)).with_context(|| format!("cannot write {}", file.display()))
}

pub struct Restored {
    pub backup_at: DateTime<Utc>,
    /// Where the earlier installation is now.
    pub replaced: Option<PathBuf>,
}

/// Nothing is replaced until the whole backup has been checked and opened.
pub async fn restore(database: &Database, file: &Path, replace: bool) -> Result<Restored> {
    let (lock, data_dir, now) = (alone(database).await?, &database.data_dir, Utc::now());
    if data_dir.join(SQLITE_FILE).exists() && !replace {
        bail!(ConfigError(format!("{} holds a database; add --replace to put that aside", data_dir.display())));
    }
    let (folder, unpacked) = scratch(database)?;
    let refusal = || format!("{} is refused, and nothing has changed", file.display());
    let backup_at = block_in_place(|| archive::unpack(file, folder.path())).with_context(refusal)?;
    ensure!(unpacked.exists(), refusal());
    let keys = Arc::new(Keys::load_or_create(folder.path()).with_context(refusal)?);
    let store = Store::open(&unpacked, keys.clone(), None).await.with_context(refusal)?;
    store.record_restore(backup_at, now).await?;
    if database.url.is_some() {
        let target = Store::open(database, keys, Some(&lock)).await.context("give an empty database")?;
        store.copy_to(&target, now).await?;
    }
    store.close().await;

    let aside = aside(data_dir, now);
    let logs = ["-wal", "-shm"].map(|suffix| format!("{SQLITE_FILE}{suffix}"));
    // The database comes last, so that a restore that is cut off leaves none and can be run again.
    let names = || keys::FILES.into_iter().chain([TOKEN_FILE, BUNDLES]).chain(logs.iter().map(String::as_str));
    for name in [SQLITE_FILE].into_iter().chain(names()).filter(|name| data_dir.join(name).exists()) {
        fs::create_dir_all(&aside)?;
        fs::rename(data_dir.join(name), aside.join(name))?;
    }
    let ours = names().chain([SQLITE_FILE]).filter(|name| database.url.is_none() || !name.starts_with(SQLITE_FILE));
    for name in ours.filter(|name| folder.path().join(name).exists()) {
        fs::rename(folder.path().join(name), data_dir.join(name))?;
    }
    fs::File::open(data_dir)?.sync_all()?;
    Ok(Restored { backup_at, replaced: aside.exists().then_some(aside) })
}

fn aside(data_dir: &Path, now: DateTime<Utc>) -> PathBuf {
    data_dir.join(format!("{REPLACED}{}", now.format("%Y%m%dT%H%M%S%.3fZ")))
}

/// Takes the database that is in place for a restored one: a copied file, say, or what `pg_restore` has filled.
pub async fn restore_in_place(database: &Database) -> Result<Restored> {
    let empty = || ConfigError("there is no database to carry on with; give a backup's file".into());
    ensure!(database.exists(), empty());
    let (lock, now) = (alone(database).await?, Utc::now());
    let store = Store::open(database, installation::keys(database)?, Some(&lock)).await?;
    let backup_at = store.last_entry_at().await?.ok_or_else(empty)?;
    // Recorded first: until the later bundles have gone Postroom refuses to start, so this can be run again.
    store.record_restore(backup_at, now).await?;
    let aside = aside(&database.data_dir, now);
    let mut later = Vec::new();
    for bundle in database.sealed_bundles()? {
        if store.has_sealed(&bundle.id).await? {
            break;
        }
        later.push(bundle.dir);
    }
    for dir in later.into_iter().rev() {
        fs::create_dir_all(aside.join(BUNDLES))?;
        fs::rename(&dir, aside.join(dir.strip_prefix(&database.data_dir)?))?;
    }
    store.close().await;
    Ok(Restored { backup_at, replaced: aside.exists().then_some(aside) })
}

/// Makes a new signing key, and records that in the ledger. If it is cut off, it can be run again.
pub async fn replace_signer(store: &Store, database: &Database) -> Result<()> {
    let _lock = alone(database).await?;
    let new = store.keys().with_new_signer(&database.data_dir)?;
    store.record_new_signer(&new, Utc::now()).await?;
    new.publish(&database.data_dir)?;
    store.close().await;
    Ok(())
}

/// Returns how many rows were copied and read back.
pub async fn migrate(store: &Store, database: &Database, url: SecretString) -> Result<u64> {
    let _source = alone(database).await?;
    let (_folder, seat) = scratch(database)?;
    let target = Database { url: Some(url), ..seat };
    let lock = alone(&target).await?;
    let opened = Store::open(&target, store.keys().clone(), Some(&lock)).await.context("cannot use that database")?;
    let rows = store.copy_to(&opened, Utc::now()).await?;
    store.record_move(Utc::now()).await?;
    store.close().await;
    Ok(rows)
}
