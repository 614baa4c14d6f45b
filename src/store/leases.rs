//! Voiding the claims that nobody will finish, so that their work need not wait for them to run out.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::sql::{Value, json, params};
use super::{Lock, Store, Transaction};
use crate::domain::action::Destination;
use crate::domain::id::AccountId;

pub(super) enum Leases<'a> {
    All,
    /// Those whose term is no node's.
    OfTheDead,
    /// This process's own, in one lane.
    OfInbox(&'a AccountId),
    OfOutbox(&'a Destination),
}

impl Store {
    /// Voids all earlier leases and backoffs, so that a restart resumes at once.
    pub async fn resume(&self, _lock: &Lock, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.run("DELETE FROM nodes", params![]).await?;
        tx.void(Leases::All).await?;
        tx.run("UPDATE actions SET due_at = not_before WHERE state = 'ready' AND due_at > 0", params![]).await?;
        tx.commit().await
    }

    /// After a failure of the database, which may have come after a claim was committed.
    pub async fn release_inbox(&self, account: &AccountId, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        // The process is alive, so no message has crashed it.
        let sql = "UPDATE messages SET strikes = 0 WHERE state = 'queued' AND account = $1 AND strikes > 0";
        tx.run(sql, params![account]).await?;
        tx.void(Leases::OfInbox(account)).await?;
        tx.commit().await
    }

    pub async fn release_outbox(&self, destination: &Destination, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.void(Leases::OfOutbox(destination)).await?;
        tx.commit().await
    }
}

impl Transaction<'_> {
    pub(super) async fn void(&mut self, leases: Leases<'_>) -> Result<()> {
        let own = format!("{}/%", self.store.term().id);
        let (which, params): (_, Vec<Value>) = match leases {
            Leases::All => ("TRUE", params![]),
            Leases::OfTheDead => ("split_part(lease, '/', 1) NOT IN (SELECT term FROM nodes)", params![]),
            Leases::OfInbox(account) => ("account = $1 AND lease LIKE $2", params![account, own]),
            Leases::OfOutbox(to) => ("destination = $1 AND lease LIKE $2", params![json(to)?, own]),
        };
        let which = format!("lease IS NOT NULL AND {which}");
        if !matches!(leases, Leases::OfOutbox(_)) {
            let sql = format!("UPDATE messages SET lease = NULL, due_at = 0 WHERE state = 'queued' AND {which}");
            self.run(&sql, params.clone()).await?;
        }
        if !matches!(leases, Leases::OfInbox(_)) {
            // As leases that ran out long ago, which puts what was being sent in doubt.
            self.run(&format!("UPDATE actions SET due_at = 0 WHERE state = 'ready' AND {which}"), params).await?;
            self.abandon_unfinished_sends(DateTime::UNIX_EPOCH).await?;
            let sql = "UPDATE actions SET lease = NULL, due_at = not_before WHERE lease IS NOT NULL AND due_at = 0";
            self.run(sql, params![]).await?;
        }
        Ok(())
    }
}
