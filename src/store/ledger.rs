//! The ledger's rows, and the record of which of them are sealed.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::sql::{Row, json, params};
use super::{Store, Transaction};
use crate::domain::id::MessageId;
use crate::evidence::chain::{Head, Record, Sha};
use crate::evidence::entry::{Entry, Fact};
use crate::evidence::standing::OpenItems;

const PAGE: usize = 1000;

pub struct LedgerRow {
    pub record: Record,
    pub at: DateTime<Utc>,
    pub message: Option<MessageId>,
}

/// A sealed bundle, and where its range of the ledger ends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Seal {
    pub number: u64,
    pub bundle: String,
    pub manifest_sha: Sha,
    pub end: Head,
}

impl Transaction<'_> {
    /// Takes the chain's head last, and once, because every other writer waits for it.
    pub(super) async fn append_facts(&mut self) -> Result<()> {
        let mut head = head(&self.one("UPDATE ledger_head SET n = n RETURNING n, link", params![]).await?)?;
        self.tally_facts().await?;
        let mut rows = Vec::with_capacity(self.facts.len());
        for fact in std::mem::take(&mut self.facts) {
            let message = fact.message().cloned();
            let received = if let Fact::Received { seq, .. } = fact { Some(seq) } else { None };
            let record = head.append(self.now, fact)?;
            rows.push(params![record.n, self.now, message.as_ref(), record.link.to_string(), record.entry, received]);
        }
        self.write_rows("INSERT INTO ledger (n, at, message, link, entry, received) VALUES {rows}", rows).await?;
        let head = vec![params![head.n, head.link.to_string()]];
        self.write_rows("UPDATE ledger_head SET (n, link) = (VALUES {rows})", head).await
    }
}

impl Store {
    /// Appends facts that go with no other change.
    pub async fn record(&self, facts: Vec<Fact>, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.facts = facts;
        tx.commit().await
    }

    pub async fn ledger_head(&self) -> Result<Head> {
        self.read("SELECT n, link FROM ledger_head", params![]).await?.first().map_or(Ok(Head::default()), head)
    }

    /// The next rows after entry `after`, up to entry `end`. Empty when there are no more.
    pub async fn ledger_page(&self, after: u64, end: u64) -> Result<Vec<LedgerRow>> {
        let sql = "SELECT n, at, message, link, entry FROM ledger WHERE n > $1 AND n <= $2 ORDER BY n LIMIT $3";
        self.read(sql, params![after, end, PAGE]).await?.iter().map(ledger_row).collect()
    }

    /// The first entries about one message.
    pub async fn history(&self, message: &MessageId) -> Result<Vec<Entry>> {
        let sql = "SELECT n, entry FROM ledger WHERE received = (SELECT seq FROM messages WHERE id = $1)
            UNION ALL SELECT n, entry FROM ledger WHERE message = $1 AND received IS NULL ORDER BY n LIMIT $2";
        self.read(sql, params![message, PAGE]).await?.iter().map(|row| row.json("entry")).collect()
    }

    pub async fn last_seal(&self) -> Result<Option<Seal>> {
        let sql =
            "SELECT number, bundle, manifest_sha, end_n AS n, end_link AS link FROM seals ORDER BY number DESC LIMIT 1";
        let Some(row) = self.read(sql, params![]).await?.pop() else { return Ok(None) };
        let (number, bundle) = (row.count("number")?, row.get("bundle")?);
        Ok(Some(Seal { number, bundle, manifest_sha: row.parse("manifest_sha")?, end: head(&row)? }))
    }

    /// What stood at the end of the last seal. One that format 1 made has no record of that.
    pub async fn standing_at(&self, seal: &Seal) -> Result<Option<OpenItems>> {
        let rows = self.read("SELECT standing FROM seals WHERE number = $1", params![seal.number]).await?;
        rows.first().map_or(Ok(None), |row| row.maybe_json("standing"))
    }

    /// The newest sealed bundles' ids.
    pub async fn sealed_bundles(&self) -> Result<Vec<String>> {
        let rows = self.read("SELECT bundle FROM seals ORDER BY number DESC LIMIT $1", params![PAGE]).await?;
        rows.iter().map(|row| row.get("bundle")).collect()
    }

    /// Fails if that number is taken, so that two seals never follow the same one.
    pub async fn record_seal(&self, seal: &Seal, standing: &OpenItems, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        let (sha, link) = (seal.manifest_sha.to_string(), seal.end.link.to_string());
        let row = params![seal.number, seal.bundle.as_str(), sha, seal.end.n, link, json(standing)?];
        tx.run("INSERT INTO seals VALUES ($1, $2, $3, $4, $5, $6)", row).await?;
        tx.run("UPDATE seals SET standing = NULL WHERE number = $1", params![seal.number - 1]).await?;
        tx.commit().await
    }
}

pub(super) fn ledger_row(row: &Row) -> Result<LedgerRow> {
    let record = Record { n: row.count("n")?, link: row.parse("link")?, entry: row.get("entry")? };
    Ok(LedgerRow { record, at: row.time("at")?, message: row.maybe_parse("message")? })
}

fn head(row: &Row) -> Result<Head> {
    Ok(Head { n: row.count("n")?, link: row.parse("link")? })
}
