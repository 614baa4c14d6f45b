//! Which accounts' messages a caller of tools has read. Whatever it writes afterwards may quote them.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use super::sql::params;
use super::{Ownership, Store};
use crate::domain::id::{AccountId, RunId};

/// An MCP client does not say when its conversation ends.
const CLIENT_REMEMBERS: TimeDelta = TimeDelta::hours(24);

/// A run knows what the other runs of its task have read, and the tasks of its conversation. It has also read the
/// correspondence that woke any of them.
pub(super) const READ_BY_RUN: &str = "WITH
    family AS (SELECT root, conversation FROM runs WHERE root = (SELECT root FROM runs WHERE id = $1)),
    kin AS (SELECT id, message FROM runs WHERE root IN (SELECT root FROM family
        UNION SELECT root FROM runs WHERE conversation IN (SELECT conversation FROM family)))
    SELECT account FROM readings WHERE reader IN (SELECT id FROM kin)
    UNION SELECT account FROM messages
    WHERE id IN (SELECT message FROM kin) AND event_type IN ('email_reply', 'im_message', 'github_pr_update')";

pub enum Reader {
    Run(RunId),
    /// An MCP client, by any name that tells it from those with other rights.
    Client(String),
}

impl Reader {
    fn key(&self) -> String {
        match self {
            Self::Run(run) => run.to_string(),
            Self::Client(name) => format!("client {name}"),
        }
    }
}

impl Store {
    pub async fn note_reading(&self, reader: &Reader, accounts: &[AccountId], now: DateTime<Utc>) -> Result<()> {
        let accounts: BTreeSet<_> = accounts.iter().collect();
        if accounts.is_empty() {
            return Ok(());
        }
        let rows = accounts.into_iter().map(|account| params![reader.key(), account, now]).collect();
        let mut tx = self.begin(now).await?;
        tx.run_rows(
            "INSERT INTO readings VALUES {rows} ON CONFLICT (reader, account) DO UPDATE SET at = excluded.at",
            rows,
        )
        .await?;
        tx.commit().await
    }

    pub async fn readings(&self, reader: &Reader, now: DateTime<Utc>) -> Result<Vec<(AccountId, Ownership)>> {
        let rows = match reader {
            Reader::Run(run) => self.read(READ_BY_RUN, params![run]).await?,
            Reader::Client(_) => {
                let sql = "SELECT account FROM readings WHERE reader = $1 AND at > $2";
                self.read(sql, params![reader.key(), now - CLIENT_REMEMBERS]).await?
            }
        };
        let known: HashMap<_, _> = self.seen_by(Default::default()).ownerships(None).await?.into_iter().collect();
        let with_ownership = |account: AccountId| {
            let ownership = known.get(&account).cloned().unwrap_or_default();
            (account, ownership)
        };
        rows.iter().map(|row| row.parse("account").map(with_ownership)).collect()
    }
}
