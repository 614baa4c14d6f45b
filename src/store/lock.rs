//! The right to poll, dispatch and migrate. The system frees it when its process ends.

use std::fs::{self, File, Metadata, TryLockError};
use std::os::unix::fs::{FileExt, MetadataExt};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use sqlx::AnyConnection;

use super::sql::{self, json, params};
use super::{Database, Store, nodes};
use crate::domain::action::Mode;
use crate::evidence::entry::Fact;

/// "postroom" in ASCII.
const ADVISORY_LOCK: i64 = 0x706f_7374_726f_6f6d;
const LOCK_FILE: &str = "lock";

/// Held by one process, while no node runs.
pub struct Lock {
    seat: FolderLock,
    /// The mutex only lets a task that holds a reference move between threads.
    _session: Option<std::sync::Mutex<AnyConnection>>,
}

/// The lock on a data folder. Its file is empty unless the holder has recorded a start.
pub(super) struct FolderLock(File);

impl FolderLock {
    pub fn name(&self) -> Option<String> {
        name_in_this_boot(&self.0.metadata().ok()?)
    }
}

/// Equal only for the same file under the same running kernel, so not for a copy of the folder.
pub(super) fn name_in_this_boot(file: &Metadata) -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{} {} {}", boot.trim(), file.dev(), file.ino()))
}

impl Store {
    /// A node has no `lock`.
    pub async fn record_start(&self, mode: Mode, lock: Option<&Lock>, now: DateTime<Utc>) -> Result<()> {
        let beside_others = lock.is_none() && self.postgres && self.living_nodes().await? > 1;
        let mut tx = self.begin(now).await?;
        let last_sync = tx.one("SELECT max(last_sync) AS at FROM health", params![]).await?.maybe_time("at")?;
        let sql = "INSERT INTO settings VALUES ('mode', $1) ON CONFLICT (name) DO UPDATE SET value = $1";
        tx.run(sql, params![json(&mode)?]).await?;
        tx.facts.push(Fact::Started { version: env!("CARGO_PKG_VERSION").into(), mode, last_sync, beside_others });
        tx.commit().await?;
        if let Some(Lock { seat: FolderLock(file), .. }) = lock {
            file.write_all_at(b"started\n", 0).context("cannot write the lock file")?;
        }
        Ok(())
    }

    /// The mode of the daemon or `run --once` that started last, while any is running. The file may have changed since.
    pub async fn running_mode(&self, database: &Database) -> Result<Option<Mode>> {
        if !(database.holder_has_started() || self.postgres && self.living_nodes().await? > 0) {
            return Ok(None);
        }
        let rows = self.read("SELECT value FROM settings WHERE name = 'mode'", params![]).await?;
        rows.first().map(|row| row.json("value")).transpose()
    }

    /// Whether a daemon or a `run --once` has ever worked on this database. Each start records its mode.
    pub async fn has_ever_started(&self) -> Result<bool> {
        Ok(!self.read("SELECT value FROM settings WHERE name = 'mode'", params![]).await?.is_empty())
    }
}

impl Database {
    /// None when another process holds it.
    pub async fn try_lock(&self) -> Result<Option<Lock>> {
        let Some(seat) = self.try_seat()? else { return Ok(None) };
        if self.url.is_none() {
            return Ok(Some(Lock { seat, _session: None }));
        }
        let Some(mut session) = self.try_advisory("SELECT 1 WHERE pg_try_advisory_lock($1)").await? else {
            return Ok(None);
        };
        let alone = !nodes::any_alive(&mut session, &seat).await?;
        Ok(alone.then_some(Lock { seat, _session: Some(session.into()) }))
    }

    /// Nodes share the lock, for as long as this session lasts.
    pub(super) async fn try_share_lock(&self) -> Result<Option<AnyConnection>> {
        self.try_advisory("SELECT 1 WHERE pg_try_advisory_lock_shared($1)").await
    }

    async fn try_advisory(&self, sql: &str) -> Result<Option<AnyConnection>> {
        let mut session = self.connect().await?;
        let won = !sql::fetch(&mut session, sql, params![ADVISORY_LOCK]).await?.is_empty();
        Ok(won.then_some(session))
    }

    /// The lock is taken as a shared one, so that two who only look do not see each other.
    fn holder_has_started(&self) -> bool {
        let Ok(file) = File::open(self.data_dir.join(LOCK_FILE)) else { return false };
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) && file.metadata().is_ok_and(|it| it.len() > 0)
    }

    pub(super) fn try_seat(&self) -> Result<Option<FolderLock>> {
        self.create_data_dir()?;
        let path = self.data_dir.join(LOCK_FILE);
        let unwritable = || format!("cannot write {}", path.display());
        // Only the winner may empty it.
        let file = File::options().write(true).create(true).truncate(false).open(&path).with_context(unwritable)?;
        match file.try_lock() {
            Ok(()) => {
                file.set_len(0).with_context(unwritable)?;
                Ok(Some(FolderLock(file)))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(e)) => Err(e).with_context(|| format!("cannot lock {}", path.display())),
        }
    }
}
