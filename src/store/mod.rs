//! The only SQL. Each public method is named for what happens, and is handed the time. It is one transaction, unless
//! it works through any number of rows, as erasing and pruning do.

mod account;
mod advice;
mod answers;
mod approvals;
mod audience;
mod backlog;
mod budget;
mod cases;
mod checkpoint;
mod clocks;
mod copy;
mod corrections;
mod damage;
mod deferred;
mod event;
mod examples;
mod extract;
mod forget;
mod grants;
mod group;
mod health;
mod history;
mod holds;
mod inbox;
mod intake;
mod leases;
mod ledger;
mod lock;
mod meetings;
mod nodes;
mod open;
mod operator;
mod outages;
mod outbox;
mod owners;
mod pool;
mod postgres_url;
mod press;
mod processes;
mod pseudonyms;
mod pulls;
mod readings;
mod reconciliation;
mod relabel;
mod requests;
mod restored;
mod runs;
mod search;
mod senders;
mod signer;
mod sql;
mod stamp;
mod steps;
mod tallies;
mod term;
#[cfg(test)]
mod tests;
mod timers;
mod transaction;
mod tree;
mod unsent;
mod view;
mod writable;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use tokio::sync::watch;
use tokio::time::Instant;

pub use self::account::Account;
pub use self::advice::Advice;
pub use self::approvals::ApprovalView;
pub use self::budget::{Budget, Share};
pub use self::cases::{CaseEdit, CaseNote, CaseSearch, CaseView, Raise};
pub use self::clocks::{Clock, Unanswered};
pub use self::corrections::{Archived, CorrectionView};
pub use self::damage::Damaged;
pub use self::event::Event;
pub use self::examples::StoredModel;
pub use self::health::{HealthChange, Severity, SyncReport};
pub use self::holds::{HoldView, Searched};
pub use self::inbox::{BatchSettings, Conclusion, Queued, Triaged};
pub use self::intake::{Arrival, Batch, ItemStates};
pub use self::ledger::{LedgerRow, Seal};
pub use self::lock::Lock;
pub use self::meetings::Claimant;
pub use self::nodes::{Node, source_duty};
pub use self::open::{Database, SQLITE_FILE};
pub use self::operator::{Id, Undoer};
pub use self::outages::{Outage, Part};
pub use self::outbox::{Claimed, Dispatched, Scope};
pub use self::owners::Ownership;
use self::pool::Pool;
#[cfg(any(test, fuzzing))]
pub use self::postgres_url::secured;
pub use self::readings::Reader;
pub use self::reconciliation::{Digest, RECONCILE_REQUEST, Sighting};
pub use self::relabel::Relabelled;
pub use self::requests::Request;
pub use self::runs::{RunStats, Spending};
pub use self::search::Search;
use self::sql::{Row, Value, params};
pub use self::steps::Taken;
pub use self::tallies::Tally;
pub use self::timers::TimerView;
use self::transaction::Transaction;
pub use self::view::{ActionView, MessageState, MessageView, Overview, PartHealth, SourceHealth};
use crate::domain::rights::View;
use crate::evidence::keys::Keys;

/// Longer than any batch may take. A crash need not wait for it, since taking the lock voids all leases.
pub const LEASE: Duration = Duration::from_secs(15 * 60);
/// A node that is called down gets no deliveries, so it might never make the write that shows it to be up.
const FAILED_WRITE_COUNTS: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub struct Store {
    /// On SQLite one connection, so that writers queue here and not on the file's lock.
    writer: Pool,
    reader: Pool,
    postgres: bool,
    keys: Arc<Keys>,
    commits: watch::Sender<()>,
    failed_write: watch::Sender<Option<Instant>>,
    term: watch::Sender<Arc<term::Term>>,
    /// What PostgreSQL knows this process by.
    process: Arc<str>,
    group: Arc<group::Group>,
    checkpoints: Arc<checkpoint::Checkpoints>,
    /// When all that waits was last matched with the answers, unless this process has seen a new one since.
    answers_matched: Arc<tokio::sync::Mutex<Option<Instant>>>,
    stamp: Arc<stamp::Stamp>,
    has_lock: bool,
    /// The database was already damaged when it was opened, so it is only read.
    is_damaged: bool,
    view: View,
    /// The zone in which notifications give their times.
    zone: chrono_tz::Tz,
}

/// A fenced claim. Finishing consumes it, and changes nothing if another claim has taken its place.
#[derive(Debug)]
pub struct Lease<T> {
    token: String,
    pub items: Vec<T>,
}

#[derive(Debug, thiserror::Error)]
#[error("the claim ran out before the work was recorded, so the work will be claimed again")]
pub struct LeaseLost;

impl Store {
    pub fn in_zone(self, zone: chrono_tz::Tz) -> Self {
        Self { zone, ..self }
    }

    pub fn keys(&self) -> &Arc<Keys> {
        &self.keys
    }

    /// Changes whenever this process or another node records something, which may mean new work.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.commits.subscribe()
    }

    /// Closes the connections, so that SQLite folds its write-ahead log into the database file.
    pub async fn close(&self) {
        let closing = async {
            self.reader.close().await;
            self.writer.close().await;
        };
        // A connection that has gone mute would never say goodbye.
        let _ = tokio::time::timeout(Duration::from_secs(if self.postgres { 5 } else { 60 }), closing).await;
        if self.has_lock {
            self.stamp.close();
        }
    }

    async fn read(&self, sql: &str, params: Vec<Value>) -> Result<Vec<Row>> {
        self.watch(self.reader.fetch(sql, params).await)
    }

    async fn read_rows(&self, sql: &str, rows: Vec<Vec<Value>>) -> Result<Vec<Row>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let mut session = self.watch(self.reader.session().await)?;
        self.watch(sql::fetch_rows(session.connection(), sql, rows).await)
    }

    async fn counter(&self, name: &str) -> Result<u64> {
        let rows = self.read("SELECT value FROM counters WHERE name = $1", params![name]).await?;
        rows.first().map_or(Ok(0), |row| row.count("value"))
    }

    async fn begin(&self, now: DateTime<Utc>) -> Result<Transaction<'_>> {
        ensure!(!self.is_damaged, Damaged);
        // A deferred SQLite transaction that reads and then writes can fail at once, without waiting.
        let statement = if self.postgres { "BEGIN" } else { "BEGIN IMMEDIATE" };
        let begun = async { self.writer.session().await?.begin(statement).await };
        let session = self.watch_write(begun.await.context("cannot write to the database"))?;
        Ok(Transaction::new(self, session, now))
    }

    fn watch<T>(&self, answered: Result<T>) -> Result<T> {
        if answered.as_ref().is_err_and(|error| error.is::<Damaged>()) {
            self.stamp.note_damage();
        }
        answered
    }

    fn watch_write<T>(&self, written: Result<T>) -> Result<T> {
        self.watch(written).inspect_err(|_| _ = self.failed_write.send_replace(Some(Instant::now())))
    }

    /// Whether a write has lately failed, and nothing was recorded since. A full disk still answers each read.
    pub fn refuses_writes(&self) -> bool {
        self.failed_write.borrow().is_some_and(|at| at.elapsed() < FAILED_WRITE_COUNTS)
    }
}

/// Finished work is worth waiting for a database that is briefly full, locked or away.
async fn persist<T, F: Future<Output = Result<T>>>(finish: impl Fn() -> F) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match finish().await {
            Err(error) if !error.is::<LeaseLost>() && !error.is::<Damaged>() && Instant::now() < deadline => {
                tracing::warn!("cannot record finished work yet: {error:#}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            result => return result,
        }
    }
}
