//! Several daemons on one PostgreSQL database: who is alive, and who has which duty. These queries are its alone.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use secrecy::ExposeSecret;
use sqlx::AnyConnection;
use sqlx::postgres::PgListener;
use tokio::time::{Instant, timeout};

use super::leases::Leases;
use super::lock::FolderLock;
use super::sql::{self, params};
use super::term::Term;
use super::{Database, LeaseLost, Store, Transaction};

/// A node stops acting this long after it last asked to renew its term.
const TERM: Duration = Duration::from_secs(7);
/// The others wait longer than that before they take its place.
const DEAD: &str = "seen_at < CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT) - 9000";
const NOW: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";
pub(super) const CHANNEL: &str = "postroom";

/// This process as a member. It has a connection of its own, so that no busy pool can cost it its term.
pub struct Node {
    store: Store,
    database: Database,
    seat: Option<FolderLock>,
    session: Option<AnyConnection>,
}

impl Node {
    pub fn new(store: &Store, database: &Database) -> Result<Self> {
        store.term.send_replace(Arc::new(Term::new(Some(Instant::now()))));
        Ok(Self { store: store.clone(), database: database.clone(), seat: database.try_seat()?, session: None })
    }

    /// Extends the term or, when it has ended, begins a new one. False while another process holds the lock.
    pub async fn renew(&mut self) -> Result<bool> {
        timeout(TERM / 2, self.try_renew()).await.context("the database did not answer")?
    }

    async fn try_renew(&mut self) -> Result<bool> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => match self.database.try_share_lock().await? {
                Some(session) => session,
                None => return Ok(false),
            },
        };
        let (term, until) = (self.store.term(), Some(Instant::now() + TERM));
        // A frozen node may hold rows that everybody needs, so its transactions are ended for it.
        let sql = format!(
            "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
            WHERE application_name IN (SELECT process FROM nodes WHERE {DEAD} AND process <> $1)
            AND xact_start IS NOT NULL AND usename = current_user"
        );
        sql::fetch(&mut session, &sql, params![self.store.process.as_ref()]).await?;

        let sql = format!("UPDATE nodes SET seen_at = {NOW} WHERE term = $1 RETURNING term");
        let renewed = term.holds() && !sql::fetch(&mut session, &sql, params![term.id.as_str()]).await?.is_empty();
        if !(renewed && term.extend(until)) {
            term.end();
            // Whoever had this seat before is dead for certain, so a restart need not wait for its term to run out.
            let (term, seat) = (Term::new(until), self.seat.as_ref().and_then(FolderLock::name));
            let sql = format!(
                "WITH earlier AS (UPDATE nodes SET seen_at = 0 WHERE process = $2 OR seat = $3)
                INSERT INTO nodes VALUES ($1, $2, $3, {NOW})"
            );
            sql::fetch(&mut session, &sql, params![term.id.as_str(), self.store.process.as_ref(), seat]).await?;
            self.store.term.send_replace(Arc::new(term));
        }
        self.session = Some(session);
        Ok(true)
    }

    /// Hands everything over at once.
    pub async fn leave(mut self) -> Result<()> {
        self.store.term().end();
        let session = self.session.as_mut().context("the database is away")?;
        let sql = "UPDATE nodes SET seen_at = 0 WHERE process = $1";
        timeout(TERM / 2, sql::fetch(session, sql, params![self.store.process.as_ref()])).await??;
        Ok(())
    }
}

impl Store {
    pub fn term(&self) -> Arc<Term> {
        self.term.borrow().clone()
    }

    /// A holder of the lock is none, even on PostgreSQL.
    pub fn is_a_node(&self) -> bool {
        self.term().is_a_nodes()
    }

    /// Passes the other processes' commits on to `commits`, until the connection fails.
    pub async fn hear_commits(&self, database: &Database) -> Result<()> {
        let mut listener = PgListener::connect(database.connection_url()?.expose_secret()).await?;
        listener.listen(CHANNEL).await?;
        loop {
            if listener.recv().await?.payload() != self.process.as_ref() {
                self.commits.send_replace(());
            }
        }
    }

    /// Frees the duties and leases of the dead. `always` also looks for leases that a holder of the lock left behind.
    pub async fn bury_dead_nodes(&self, always: bool, now: DateTime<Utc>) -> Result<()> {
        if !always && self.read(&format!("SELECT term FROM nodes WHERE {DEAD}"), params![]).await?.is_empty() {
            return Ok(());
        }
        let mut tx = self.begin(now).await?;
        tx.run(&format!("DELETE FROM nodes WHERE {DEAD}"), params![]).await?;
        tx.void(Leases::OfTheDead).await?;
        tx.commit().await?;
        self.commits.send_replace(());
        Ok(())
    }

    pub(super) async fn living_nodes(&self) -> Result<usize> {
        Ok(self.read(&format!("SELECT term FROM nodes WHERE NOT {DEAD}"), params![]).await?.len())
    }

    /// Takes or gives up duties until this process has its share of `duties`, and returns those that it holds.
    pub async fn share_duties(&self, duties: &[String]) -> Result<HashSet<String>> {
        let term = self.term();
        if !term.is_a_nodes() {
            return Ok(duties.iter().cloned().collect());
        }
        let share = duties.len().div_ceil(self.living_nodes().await?.max(1));
        let (mut held, mut free) = (Vec::new(), duties.to_vec());
        for row in self.read("SELECT name, term FROM duties ORDER BY name", params![]).await? {
            let (name, holder): (String, String) = (row.get("name")?, row.get("term")?);
            held.extend(free.extract_if(.., |duty| *duty == name).filter(|_| holder == term.id));
        }
        for duty in held.split_off(share.min(held.len())) {
            let sql = "DELETE FROM duties WHERE name = $1 AND term = $2";
            self.writer.fetch(sql, params![duty, term.id.as_str()]).await?;
        }
        for duty in free {
            if held.len() < share && self.take_duty(&duty).await? {
                held.push(duty);
            }
        }
        Ok(held.into_iter().collect())
    }

    /// Whether this process now holds the duty.
    pub async fn take_duty(&self, duty: &str) -> Result<bool> {
        let term = self.term();
        if !term.is_a_nodes() {
            return Ok(true);
        }
        let sql = "INSERT INTO duties SELECT $1, term FROM nodes WHERE term = $2
            ON CONFLICT (name) DO UPDATE SET term = $2 WHERE duties.term = $2 RETURNING name";
        Ok(term.holds() && !self.writer.fetch(sql, params![duty, term.id.as_str()]).await?.is_empty())
    }
}

/// The duty of polling a source.
pub fn source_duty(source: &str) -> String {
    format!("source {source}")
}

/// Whether a node other than the last holder of `seat` may still be acting. A restart of PostgreSQL frees the lock
/// that they share, so the lock alone cannot say.
pub(super) async fn any_alive(session: &mut AnyConnection, seat: &FolderLock) -> Result<bool> {
    if sql::fetch(&mut *session, "SELECT 1 WHERE to_regclass('nodes') IS NOT NULL", params![]).await?.is_empty() {
        return Ok(false);
    }
    let sql = format!("SELECT 1 FROM nodes WHERE NOT {DEAD} AND (seat = $1) IS NOT TRUE");
    Ok(!sql::fetch(session, &sql, params![seat.name()]).await?.is_empty())
}

impl Transaction<'_> {
    /// A token for a claim. It names the term, which cannot be buried before the claim is committed.
    pub(super) async fn lease_token(&mut self) -> Result<String> {
        let term = self.store.term();
        if term.is_a_nodes() {
            let alive =
                self.run("SELECT 1 FROM nodes WHERE term = $1 FOR KEY SHARE", params![term.id.as_str()]).await?;
            ensure!(!alive.is_empty(), LeaseLost);
        }
        Ok(format!("{}/{}", term.id, crate::domain::id::random()))
    }

    /// If so, it stays so until the commit.
    pub(super) async fn holds_duty(&mut self, term: &Term, duty: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM duties WHERE name = $1 AND term = $2 FOR KEY SHARE";
        Ok(!term.is_a_nodes() || !self.run(sql, params![duty, term.id.as_str()]).await?.is_empty())
    }
}
