//! Telling a damaged database from one that is only busy or away, before anything is written to it.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use secrecy::ExposeSecret;
use sqlx::{AnyConnection, Connection};

use super::open::sqlite_url;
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
