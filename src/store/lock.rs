//! The right to poll, dispatch and migrate. The system frees it when its process ends.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use sqlx::AnyConnection;

use super::sql::{self, params};
use super::{Database, nodes};

/// "postroom" in ASCII.
const ADVISORY_LOCK: i64 = 0x706f_7374_726f_6f6d;

/// Held by one process, while no node runs.
pub struct Lock {
    _seat: Seat,
    /// The mutex only lets a task that holds a reference move between threads.
    _session: Option<std::sync::Mutex<AnyConnection>>,
}

/// The lock on a data folder.
pub(super) struct Seat(File);

impl Seat {
    /// Equal only for the same file under the same running kernel, so not for a copy of the folder.
    pub fn name(&self) -> Option<String> {
        let (boot, file) = (fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?, self.0.metadata().ok()?);
        Some(format!("{} {} {}", boot.trim(), file.dev(), file.ino()))
    }
}

impl Database {
    /// None when another process holds it.
    pub async fn try_lock(&self) -> Result<Option<Lock>> {
        let Some(seat) = self.try_seat()? else { return Ok(None) };
        if self.url.is_none() {
            return Ok(Some(Lock { _seat: seat, _session: None }));
        }
        let Some(mut session) = self.try_advisory("SELECT 1 WHERE pg_try_advisory_lock($1)").await? else {
            return Ok(None);
        };
        let alone = !nodes::any_alive(&mut session, &seat).await?;
        Ok(alone.then_some(Lock { _seat: seat, _session: Some(session.into()) }))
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

    pub(super) fn try_seat(&self) -> Result<Option<Seat>> {
        self.create_data_dir()?;
        let path = self.data_dir.join("lock");
        let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Seat(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(e)) => Err(e).with_context(|| format!("cannot lock {}", path.display())),
        }
    }
}
