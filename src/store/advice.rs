//! What the language model has said and spent, and giving back the part of a batch that it had no time for.

use anyhow::Result;
use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sql::{json, params};
use super::{Lease, Queued, Store};
use crate::evidence::receipt::Receipt;

/// The outcome of one question about a message. A model does not answer the same way twice, so it is not asked twice.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    pub question: String,
    /// Or why there is none.
    pub answer: Result<Value, String>,
    pub receipts: Vec<Receipt>,
}

impl Store {
    pub async fn advice(&self, seq: u64) -> Result<Vec<Advice>> {
        let rows = self.read("SELECT advice FROM messages WHERE seq = $1", params![seq]).await?;
        Ok(rows.first().map(|row| row.maybe_json("advice")).transpose()?.flatten().unwrap_or_default())
    }

    pub async fn keep_advice(&self, seq: u64, advice: &[Advice], now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        let sql = "UPDATE messages SET advice = $2 WHERE seq = $1 AND state = 'queued'";
        tx.run(sql, params![seq, json(&advice)?]).await?;
        tx.commit().await
    }

    pub async fn tokens_spent(&self, day: NaiveDate) -> Result<u64> {
        let rows = self.read("SELECT tokens FROM llm_days WHERE day = $1", params![day.to_string()]).await?;
        rows.first().map_or(Ok(0), |row| row.count("tokens"))
    }

    pub async fn spend_tokens(&self, day: NaiveDate, tokens: u32, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        let sql = "INSERT INTO llm_days VALUES ($1, $2) ON CONFLICT (day) DO UPDATE SET tokens = llm_days.tokens + $2";
        tx.run(sql, params![day.to_string(), u64::from(tokens)]).await?;
        tx.commit().await
    }

    /// Keeps the first `keep` messages of a claim. The others go back to the queue, and the claim is not held
    /// against them.
    pub async fn shorten_claim(&self, lease: &mut Lease<Queued>, keep: usize, now: DateTime<Utc>) -> Result<()> {
        let (Some(first), Some(last)) = (lease.items.get(keep), lease.items.last()) else { return Ok(()) };
        let mut tx = self.begin(now).await?;
        let sql = "UPDATE messages SET lease = NULL, due_at = 0, attempts = attempts - 1
            WHERE lease = $1 AND seq BETWEEN $2 AND $3";
        tx.run(sql, params![lease.token.as_str(), first.seq, last.seq]).await?;
        tx.commit().await?;
        lease.items.truncate(keep);
        Ok(())
    }
}
