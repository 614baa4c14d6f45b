//! Copying a whole store into an empty one, for a backup, a restore or a move to PostgreSQL.

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use sha2::{Digest, Sha256};
use sqlx::{AnyConnection, AssertSqlSafe, Row as _};

use super::Store;
use super::sql::{self, Value, params};

const ROWS_AT_ONCE: usize = 256;
const BYTES_AT_ONCE: usize = 8 << 20;
pub(super) const MOVED: &str = "SELECT value FROM settings WHERE name = 'moved'";

/// Read from the schema, so that a new table cannot be forgotten.
struct Table {
    name: String,
    /// Each with its SQLite type.
    columns: Vec<(String, String)>,
}

/// The number of rows, and a sum of their hashes, which does not depend on their order.
#[derive(Debug, Default, PartialEq)]
struct Checksum(u64, u128);

impl Table {
    fn names(&self) -> String {
        self.columns.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Reads every row and, given a target, writes it there.
    async fn read(&self, from: &mut AnyConnection, mut to: Option<&mut AnyConnection>) -> Result<Checksum> {
        let insert = format!("INSERT INTO {} ({}) VALUES {{rows}}", self.name, self.names());
        let mut rows = sqlx::query(AssertSqlSafe(format!("SELECT {} FROM {}", self.names(), self.name))).fetch(from);
        let (mut sum, mut held, mut bytes) = (Checksum::default(), Vec::new(), 0);
        loop {
            let row = rows.try_next().await?;
            if let Some(row) = &row {
                let value = |(at, (_, kind)): (usize, &(String, String))| match kind.as_str() {
                    "TEXT" => row.try_get(at).map(Value::Text),
                    "BLOB" => row.try_get(at).map(Value::Bytes),
                    _ => row.try_get(at).map(Value::Integer),
                };
                let values: Vec<_> = self.columns.iter().enumerate().map(value).collect::<Result<_, _>>()?;
                bytes += sum.add(&values);
                held.push(values);
            }
            if row.is_none() || held.len() >= ROWS_AT_ONCE || bytes >= BYTES_AT_ONCE {
                let held = std::mem::take(&mut held);
                if let Some(to) = &mut to {
                    sql::fetch_rows(to, &insert, held).await?;
                }
                bytes = 0;
            }
            if row.is_none() {
                return Ok(sum);
            }
        }
    }
}

impl Checksum {
    /// Returns the row's size.
    fn add(&mut self, row: &[Value]) -> usize {
        let (mut hash, mut size) = (Sha256::new(), 0);
        for value in row {
            let number = if let Value::Integer(number) = value { number.map(i64::to_be_bytes) } else { None };
            let bytes = match value {
                Value::Integer(_) => number.as_ref().map(|number| number.as_slice()),
                Value::Text(text) => text.as_ref().map(String::as_bytes),
                Value::Bytes(bytes) => Some(bytes.as_slice()),
            };
            hash.update(bytes.map_or(u64::MAX, |bytes| bytes.len() as u64).to_be_bytes());
            hash.update(bytes.unwrap_or_default());
            size += bytes.map_or(0, <[u8]>::len);
        }
        let digest = hash.finalize().iter().take(16).fold(0, |number, &byte| number << 8 | u128::from(byte));
        *self = Self(self.0 + 1, self.1.wrapping_add(digest));
        size
    }
}

impl Store {
    /// Copies one moment of this store, in one transaction, and reads each table back. One of the two must be
    /// SQLite. Returns the number of rows.
    pub async fn copy_to(&self, target: &Store, now: DateTime<Utc>) -> Result<u64> {
        let tables = if self.postgres { target } else { self }.tables().await?;
        let snapshot = if self.postgres { "BEGIN ISOLATION LEVEL REPEATABLE READ" } else { "BEGIN" };
        let (mut from, mut to) = (self.reader.session().await?.begin(snapshot).await?, target.begin(now).await?);
        for (store, db) in [(self, from.connection()), (target, to.connection().await?)] {
            for limit in ["statement_timeout", "idle_in_transaction_session_timeout"].iter().filter(|_| store.postgres)
            {
                sql::fetch(&mut *db, &format!("SET LOCAL {limit} = '6h'"), params![]).await?;
            }
        }
        let used = to.one("SELECT n FROM ledger_head", params![]).await?.count("n")? > 0;
        ensure!(!used, "that database is in use already; give an empty one");
        let mut rows = 0;
        for table in tables {
            to.run(&format!("DELETE FROM {}", table.name), params![]).await?;
            let written = table.read(from.connection(), Some(to.connection().await?)).await;
            let written = written.with_context(|| format!("cannot copy the table {}", table.name))?;
            ensure!(
                written == table.read(to.connection().await?, None).await?,
                "the copy of {} differs, and is dropped",
                table.name
            );
            rows += written.0;
        }
        to.commit().await?;
        Ok(rows)
    }

    async fn tables(&self) -> Result<Vec<Table>> {
        let sql = "SELECT CAST(t.name AS TEXT) AS name, CAST(c.name AS TEXT) AS field, CAST(c.type AS TEXT) AS kind
            FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'
            AND t.name NOT IN ('_sqlx_migrations', 'nodes', 'duties') ORDER BY t.name, c.cid";
        let mut tables = Vec::<Table>::new();
        for row in self.read(sql, params![]).await? {
            let (name, column): (String, _) = (row.get("name")?, (row.get("field")?, row.get("kind")?));
            match tables.last_mut().filter(|table| table.name == name) {
                Some(table) => table.columns.push(column),
                None => tables.push(Table { name, columns: vec![column] }),
            }
        }
        Ok(tables)
    }

    /// From now on this store refuses to open, since acting on both copies would do everything twice.
    pub async fn record_move(&self, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.run("INSERT INTO settings VALUES ('moved', $1)", params![now.to_rfc3339()]).await?;
        tx.commit().await
    }
}
