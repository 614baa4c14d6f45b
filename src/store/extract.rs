//! Finding the entries that the export of one message holds.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Store;
use super::ledger::{LedgerRow, ledger_row};
use super::sql::params;
use crate::domain::id::MessageId;
use crate::evidence::entry::{Entry, Fact};

/// The entries that one statement searches, so that none runs into the database's deadline.
const SEARCHED_AT_ONCE: u64 = 200_000;
/// How far before an attempt's outcome the calls of its batch may stand.
const BATCH_REACH: u64 = 10_000;

impl Store {
    /// In order, the entries up to `end` that are about this message or another of its case, and those with the calls
    /// that served their actions.
    pub async fn extract(&self, message: &MessageId, end: u64) -> Result<Vec<LedgerRow>> {
        let mut messages = BTreeSet::from([message.clone()]);
        let mut cases = BTreeSet::new();
        for row in self.entries_about(message, end).await? {
            if let Fact::CaseOpened { case, .. } | Fact::CaseChanged { case, .. } = fact(&row)? {
                cases.insert(case);
            }
        }
        // Only the ledger knows all of a case's messages for good. An export is rare, so this has no index.
        for case in cases {
            for after in (0..end).step_by(SEARCHED_AT_ONCE as usize) {
                let sql = "SELECT message FROM ledger WHERE n > $1 AND n <= $2 AND entry LIKE $3";
                let params = params![after, end.min(after + SEARCHED_AT_ONCE), format!("%\"case\":\"{case}\"%")];
                for row in self.read(sql, params).await? {
                    messages.extend(row.maybe_parse::<MessageId>("message")?);
                }
            }
        }
        let mut rows = BTreeMap::new();
        for message in &messages {
            for row in self.entries_about(message, end).await? {
                let n = row.record.n;
                if let Fact::Settled { action, .. } = fact(&row)? {
                    let sql = "SELECT n, at, message, link, entry FROM ledger WHERE n < $1 AND n >= $2
                        AND entry LIKE $3 ORDER BY n DESC LIMIT 1";
                    let pattern = format!("%\"fact\":\"dispatched\"%\"{action}\"%");
                    for calls in self.read(sql, params![n, n.saturating_sub(BATCH_REACH), pattern]).await? {
                        rows.insert(calls.count("n")?, ledger_row(&calls)?);
                    }
                }
                rows.insert(n, row);
            }
        }
        Ok(rows.into_values().collect())
    }

    async fn entries_about(&self, message: &MessageId, end: u64) -> Result<Vec<LedgerRow>> {
        let sql =
            "SELECT n, at, message, link, entry FROM ledger WHERE received = (SELECT seq FROM messages WHERE id = $1)
            UNION ALL SELECT n, at, message, link, entry FROM ledger WHERE message = $1 AND received IS NULL";
        let mut rows: Vec<_> = self.read(sql, params![message]).await?.iter().map(ledger_row).collect::<Result<_>>()?;
        rows.retain(|row| row.record.n <= end);
        Ok(rows)
    }
}

fn fact(row: &LedgerRow) -> Result<Fact> {
    Ok(serde_json::from_str::<Entry>(&row.record.entry)?.fact)
}
