//! Telling a damaged database from one that is only busy or away, before anything is written to it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use secrecy::ExposeSecret;
use sqlx::{AnyConnection, Connection};

use super::lock::name_in_this_boot;
use super::open::{SQLITE_FILE, sqlite_url};
use super::sql::{self, params};

#[derive(Debug, thiserror::Error)]
#[error("the database is damaged; check its disk, and restore it from a backup")]
pub struct Damaged;

/// SQLite's codes for CORRUPT and NOTADB, and PostgreSQL's for corrupt data and a corrupt index.
const CODES: [&str; 7] = ["11", "267", "523", "779", "26", "XX001", "XX002"];

pub(super) fn explain(error: sqlx::Error, otherwise: &'static str) -> anyhow::Error {
    let damaged = error.as_database_error().and_then(|error| error.code()).is_some_and(|code| CODES.contains(&&*code));
    let error = anyhow::Error::new(error);
    if damaged { error.context(Damaged) } else { error.context(otherwise) }
}

const DAMAGED: &str = "damaged";

/// A note beside the SQLite file that says how Postroom left it. While it holds, a start need not read every page.
///
/// It stops holding when the file is copied or changed from outside, when the machine goes down with the file open, and
/// when a query meets damage. If it cannot be written, the next start only takes longer.
pub(super) struct Stamp {
    note: PathBuf,
    file: PathBuf,
}

impl Stamp {
    pub fn of(data_dir: &Path) -> Self {
        Self { note: data_dir.join("postroom.stamp"), file: data_dir.join(SQLITE_FILE) }
    }

    /// A process that is killed does the file no harm, so this holds for as long as the kernel runs.
    fn while_open(&self) -> Option<String> {
        name_in_this_boot(&self.file.metadata().ok()?)
    }

    fn while_closed(&self) -> Option<String> {
        let file = self.file.metadata().ok()?;
        Some(format!("{} {} {}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    }

    fn reads(&self, text: Option<String>) -> bool {
        text.is_some() && fs::read_to_string(&self.note).ok() == text
    }

    pub fn holds(&self) -> bool {
        self.reads(self.while_open()) || self.reads(self.while_closed())
    }

    pub fn open(&self) {
        let _ = fs::write(&self.note, self.while_open().unwrap_or_default());
    }

    pub fn close(&self) {
        if self.reads(self.while_open()) {
            let _ = fs::write(&self.note, self.while_closed().unwrap_or_default());
        } else if self.once_showed_damage() {
            // Closing has folded the log into the file.
            self.note_damage();
        }
    }

    fn while_damaged(&self) -> Option<String> {
        Some(format!("{DAMAGED} {}", self.while_closed()?))
    }

    pub fn note_damage(&self) {
        if let Some(text) = self.while_damaged() {
            let _ = fs::write(&self.note, text);
        }
    }

    /// The file may have been replaced since.
    pub fn once_showed_damage(&self) -> bool {
        fs::read_to_string(&self.note).is_ok_and(|note| note.starts_with(DAMAGED))
    }

    /// Whether damage was found in the file as it is now.
    pub fn shows_damage(&self) -> bool {
        self.reads(self.while_damaged())
    }
}

/// Fails if the SQLite file's schema is damaged or, in a file of up to `whole_up_to` bytes, any page. Whatever
/// else is wrong is left for the real opening to report.
pub(super) async fn inspect(file: &Path, whole_up_to: u64) -> Result<()> {
    let size = |path: &Path| fs::metadata(path).map_or(0, |file| file.len());
    let whole = size(file) + size(&file.with_extension("db-wal")) <= whole_up_to;
    let look = async {
        // Read-only, since even closing a session that may write folds the write-ahead log into the file.
        let mut session = AnyConnection::connect(sqlite_url(file, "ro")?.expose_secret())
            .await
            .map_err(|error| explain(error, "cannot open the database"))?;
        let sql = if whole { "PRAGMA quick_check(1)" } else { "SELECT name FROM sqlite_schema LIMIT 0" };
        let found = sql::fetch(&mut session, sql, params![]).await;
        session.close().await?;
        for row in found? {
            ensure!(row.get::<String>("quick_check")? == "ok", Damaged);
        }
        anyhow::Ok(())
    };
    match look.await {
        Err(error) if error.is::<Damaged>() => Err(error.context(format!("{} is left as it is", file.display()))),
        _ => Ok(()),
    }
}
