//! One transaction of the store.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use sqlx::AnyConnection;

use super::pool::Session;
use super::sql::{self, ROWS_PER_STATEMENT, Row, Script, Value, params};
use super::{Store, nodes};
use crate::evidence::entry::Fact;

/// A change together with the facts that the ledger will hold about it.
pub(super) struct Transaction<'s> {
    pub store: &'s Store,
    session: Session,
    pub now: DateTime<Utc>,
    pub facts: Vec<Fact>,
    /// What `write_rows` has kept back.
    unsent: Script,
}

impl<'s> Transaction<'s> {
    pub fn new(store: &'s Store, session: Session, now: DateTime<Utc>) -> Self {
        Self { store, session, now, facts: Vec::new(), unsent: Script::default() }
    }

    pub async fn run(&mut self, sql: &str, params: Vec<Value>) -> Result<Vec<Row>> {
        if params.is_empty() && !self.unsent.is_empty() {
            self.unsent.push(sql, [], false)?;
            return self.send().await;
        }
        self.store.watch_write(sql::fetch(self.connection().await?, sql, params).await)
    }

    pub async fn run_rows(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<Vec<Row>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        } else if self.can_keep_back(&rows) {
            self.unsent.push(sql, rows, false)?;
            return self.send().await;
        }
        self.store.watch_write(sql::fetch_rows(self.connection().await?, sql, rows).await)
    }

    /// As `run_rows`, for a statement that returns nothing. It may go with the next statement, which then has its error.
    ///
    /// Each call wakes SQLite's thread and waits to be woken, which costs more than a small statement does.
    pub async fn write_rows(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<()> {
        if self.can_keep_back(&rows) {
            self.unsent.push(sql, rows, false)
        } else {
            self.run_rows(sql, rows).await.map(drop)
        }
    }

    pub async fn connection(&mut self) -> Result<&mut AnyConnection> {
        self.send().await?;
        Ok(self.session.connection())
    }

    fn can_keep_back(&self, rows: &[Vec<Value>]) -> bool {
        !self.store.postgres && (1..=ROWS_PER_STATEMENT).contains(&rows.len())
    }

    async fn send(&mut self) -> Result<Vec<Row>> {
        if self.unsent.is_empty() {
            return Ok(Vec::new());
        }
        self.store.watch_write(std::mem::take(&mut self.unsent).fetch(self.session.connection()).await)
    }

    pub async fn one(&mut self, sql: &str, params: Vec<Value>) -> Result<Row> {
        self.run(sql, params)
            .await?
            .pop()
            .context("the database lacks a row that it must have; restore it from a backup")
    }

    /// A SELECT whose rows nobody else may change until the commit. SQLite has only one writer anyway.
    pub async fn lock(&mut self, sql: &str, params: Vec<Value>) -> Result<Vec<Row>> {
        let suffix = if self.store.postgres { " FOR UPDATE" } else { "" };
        self.run(&format!("{sql}{suffix}"), params).await
    }

    /// Reserves `count` numbers and returns the one before them. It holds the counter until the commit.
    pub async fn reserve(&mut self, counter: &str, count: usize) -> Result<u64> {
        let sql = "UPDATE counters SET value = value + $1 WHERE name = $2 RETURNING value - $1 AS before";
        self.one(sql, params![count, counter]).await?.count("before")
    }

    pub async fn commit(self) -> Result<()> {
        self.commit_and_tell(|| ()).await
    }

    /// Calls `built` when all statements have run, and only the writing to the disk is left.
    pub async fn commit_and_tell(mut self, built: impl FnOnce()) -> Result<()> {
        let recorded = !self.facts.is_empty();
        if recorded {
            if self.store.postgres {
                let notice = params![nodes::CHANNEL, self.store.process.as_ref()];
                self.run("SELECT 1 FROM pg_notify($1, $2)", notice).await?;
            }
            self.append_facts().await?;
        }
        self.send().await?;
        built();
        self.store.watch_write(self.session.commit().await)?;
        if recorded {
            self.store.failed_write.send_replace(None);
            self.store.commits.send_replace(());
        }
        Ok(())
    }
}
