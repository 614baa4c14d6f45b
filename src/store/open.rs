//! Opening the database: its connections, its migrations and its keys.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use secrecy::{ExposeSecret, SecretString};
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor, SqlSafeStr};

use super::pool::{Opener, Pool, WAIT_FOR_DATABASE};
use super::sql::{self, params};
use super::stamp::Stamp;
use super::term::Term;
use super::{Lock, Store, damage, postgres_url};
use crate::config::ConfigError;
use crate::evidence::keys::Keys;

/// In order. A released migration never changes.
const MIGRATIONS: &[(&str, &str)] = &[
    ("queue", include_str!("migrations/0001_queue.sql")),
    ("cases", include_str!("migrations/0002_cases.sql")),
    ("timers", include_str!("migrations/0003_timers.sql")),
    ("meetings", include_str!("migrations/0004_meetings.sql")),
    ("nodes", include_str!("migrations/0005_nodes.sql")),
    ("llm", include_str!("migrations/0006_llm.sql")),
    ("owner", include_str!("migrations/0007_owner.sql")),
    ("strikes", include_str!("migrations/0008_strikes.sql")),
    ("agent", include_str!("migrations/0009_agent.sql")),
    ("grants", include_str!("migrations/0010_grants.sql")),
    ("upkeep", include_str!("migrations/0011_upkeep.sql")),
    ("called off", include_str!("migrations/0012_called_off.sql")),
    ("people", include_str!("migrations/0013_people.sql")),
    ("mailboxes", include_str!("migrations/0014_mailboxes.sql")),
    ("health", include_str!("migrations/0015_health.sql")),
    ("meetings held", include_str!("migrations/0016_meetings_held.sql")),
    ("learning", include_str!("migrations/0017_learning.sql")),
    ("clocks", include_str!("migrations/0018_clocks.sql")),
    ("evidence", include_str!("migrations/0019_evidence.sql")),
    ("pulls", include_str!("migrations/0020_pulls.sql")),
    ("indexes", include_str!("migrations/0021_indexes.sql")),
];

const APPLIED: &str = "SELECT version FROM _sqlx_migrations";

pub const SQLITE_FILE: &str = "postroom.db";
/// By default PostgreSQL keeps the session of a machine that has vanished for two hours, and the lock with it.
const POSTGRES_SETUP: &str = "SET statement_timeout = '60s'; SET idle_in_transaction_session_timeout = '60s';
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SET client_min_messages = warning; SET jit = off;";
/// The caches are in KiB. Without `temp_store`, each statement that writes many rows makes a file to roll back from.
pub(super) const WRITER_MEMORY: &str = "PRAGMA cache_size = -8000; PRAGMA temp_store = MEMORY";
/// For what sorts or copies whole tables.
pub(super) const SPILL_TO_DISK: &str = "PRAGMA temp_store = FILE";
const READER_MEMORY: &str = "PRAGMA cache_size = -2000";
/// Up to these sizes every page of a SQLite file is checked: at each start, and in the preflight or when its stamp does
/// not hold. Beyond them that would take too long.
const CHECKED_ALWAYS: u64 = 8 << 20;
const CHECKED_IN_DOUBT: u64 = 1 << 30;

/// Where the store is.
#[derive(Clone)]
pub struct Database {
    pub data_dir: PathBuf,
    /// A PostgreSQL URL. Without one the store is a SQLite file in `data_dir`.
    pub url: Option<SecretString>,
}

impl Database {
    pub fn create_data_dir(&self) -> Result<()> {
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.data_dir);
        made.with_context(|| {
            format!("cannot create {}; set `data_dir` to a folder you can write", self.data_dir.display())
        })
    }

    /// Whether anything can have been stored yet.
    pub fn exists(&self) -> bool {
        self.url.is_some() || self.data_dir.join(SQLITE_FILE).exists()
    }

    /// Proves that the database answers, and changes nothing.
    pub async fn check(&self) -> Result<()> {
        self.refuse_missing()?;
        if self.exists() {
            self.refuse_damage(CHECKED_IN_DOUBT).await?;
            let mut session = self.connect().await?;
            let sql = if self.url.is_some() { "SELECT 1" } else { "SELECT count(*) FROM sqlite_schema" };
            sql::fetch(&mut session, sql, params![]).await?;
            let applied = sql::fetch(&mut session, APPLIED, params![]).await.map_or(0, |rows| rows.len());
            ensure!(applied <= MIGRATIONS.len(), NEWER_RELEASE);
            self.refuse_outdated(&mut session, applied > 0).await?;
            session.close().await?;
        }
        Ok(())
    }

    async fn refuse_damage(&self, whole_up_to: u64) -> Result<()> {
        if self.url.is_some() || !self.exists() {
            return Ok(());
        }
        let stamp = Stamp::of(&self.data_dir);
        let whole_up_to = if whole_up_to > 0 && stamp.once_showed_damage() { u64::MAX } else { whole_up_to };
        damage::inspect(&self.data_dir.join(SQLITE_FILE), whole_up_to).await.inspect_err(|_| stamp.note_damage())
    }

    pub(super) async fn connect(&self) -> Result<AnyConnection> {
        let url = self.connection_url()?;
        let connecting = async {
            let mut session = AnyConnection::connect(url.expose_secret()).await?;
            if self.url.is_some() {
                session.execute(POSTGRES_SETUP).await?;
            }
            Ok::<_, sqlx::Error>(session)
        };
        let connected = tokio::time::timeout(WAIT_FOR_DATABASE, connecting).await;
        connected.context("the database did not answer")?.map_err(|error| {
            let advice = postgres_url::advice(&error);
            anyhow::Error::new(error).context(advice)
        })
    }

    pub(super) fn connection_url(&self) -> Result<SecretString> {
        sqlx::any::install_default_drivers();
        match &self.url {
            Some(url) => Ok(postgres_url::secured(url, crate::config::variable)?),
            None => sqlite_url(&self.data_dir.join(SQLITE_FILE), "rwc"),
        }
    }

    /// `memory` says how much each connection to SQLite keeps in memory.
    async fn pool(&self, connections: usize, memory: &str, process: &str) -> Result<Pool> {
        let setup = if self.url.is_some() {
            // The name lets the nodes end the transactions of one that is frozen.
            format!("{POSTGRES_SETUP} SET application_name = '{process}'")
        } else {
            // Rarer checkpoints write a page that changes often only once.
            format!(
                "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
            PRAGMA wal_autocheckpoint = 16000; PRAGMA journal_size_limit = 100000000; {memory}"
            )
        };
        Pool::open(Opener { url: self.connection_url()?, setup, is_remote: self.url.is_some() }, connections).await
    }
}

pub(super) fn sqlite_url(path: &Path, mode: &str) -> Result<SecretString> {
    sqlx::any::install_default_drivers();
    let file = url::Url::from_file_path(std::path::absolute(path)?).ok().context("`data_dir` is not a usable path")?;
    Ok(format!("sqlite://{}?mode={mode}", file.path()).into())
}

impl Store {
    /// Opens the store, creating or upgrading it if `lock` is held or free.
    pub async fn open(database: &Database, keys: Arc<Keys>, lock: Option<&Lock>) -> Result<Self> {
        let stamp = Arc::new(Stamp::of(&database.data_dir));
        let checked = match lock {
            // What can still be read of a damaged file is of use, so a reader has only the schema checked.
            None => 0,
            Some(_) if stamp.holds() => CHECKED_ALWAYS,
            Some(_) => CHECKED_IN_DOUBT,
        };
        database.refuse_damage(checked).await?;
        let postgres = database.url.is_some();
        let process: Arc<str> = format!("postroom {}", crate::domain::id::random()).into();
        let store = Self {
            writer: database.pool(if postgres { 4 } else { 1 }, WRITER_MEMORY, &process).await?,
            reader: database.pool(2, READER_MEMORY, &process).await?,
            postgres,
            keys,
            commits: Default::default(),
            failed_write: Default::default(),
            term: tokio::sync::watch::Sender::new(Arc::new(Term::new(None))),
            process,
            group: Default::default(),
            checkpoints: Default::default(),
            answers_matched: Default::default(),
            is_damaged: lock.is_none() && !postgres && stamp.shows_damage(),
            stamp,
            view: Default::default(),
            zone: chrono_tz::UTC,
            has_lock: lock.is_some(),
        };
        if store.has_lock && !postgres {
            store.stamp.open();
        }
        match lock {
            Some(_) => store.migrate().await?,
            None => store.await_migration(database).await?,
        }
        store.check_keys(&database.data_dir).await?;
        if !store.read(super::copy::MOVED, params![]).await?.is_empty() {
            bail!(ConfigError("this installation has moved to PostgreSQL; set `database` to its URL".into()));
        }
        Ok(store)
    }

    async fn migrate(&self) -> Result<()> {
        let migrations = (1..).zip(MIGRATIONS).map(|(version, &(name, text))| {
            // Only this exact type makes a SQLite key the row id, which spares an index.
            let sqlite = || text.replace("BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY").replace("BYTEA", "BLOB");
            let text = if self.postgres { text.to_owned() } else { sqlite() };
            Migration::new(version, name.into(), MigrationType::Simple, AssertSqlSafe(text).into_sql_str(), false)
        });
        let mut session = self.writer.session().await?;
        if !self.postgres {
            sql::fetch(session.connection(), SPILL_TO_DISK, params![]).await?;
        }
        // With `run`, the compiler cannot prove that a future which opens a store is `Send`.
        match Migrator::with_migrations(migrations.collect()).run_direct(None, session.connection(), false).await {
            Err(MigrateError::VersionMissing(_)) => bail!(NEWER_RELEASE),
            other => other.context("cannot create or upgrade the database")?,
        }
        if !self.postgres {
            sql::fetch(session.connection(), WRITER_MEMORY, params![]).await?;
        }
        Ok(())
    }

    async fn await_migration(&self, database: &Database) -> Result<()> {
        let deadline = tokio::time::Instant::now() + Duration::from_secs(10);
        loop {
            // The query fails until the first migration has made its table.
            let applied = self.read(APPLIED, params![]).await.map_or(0, |rows| rows.len());
            if applied > MIGRATIONS.len() {
                bail!(NEWER_RELEASE);
            } else if applied == MIGRATIONS.len() {
                return Ok(());
            } else if let Some(_lock) = database.try_lock().await? {
                return self.migrate().await;
            } else if tokio::time::Instant::now() > deadline {
                bail!("the database needs an upgrade, and an older Postroom is using it; restart the daemon");
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

const NEWER_RELEASE: &str = "the database was made by a newer Postroom, and is left as it is; upgrade Postroom";
