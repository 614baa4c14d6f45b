//! Retention and erasure. Both keep a message's identity, so that it is not taken for new, and both leave the
//! ledger whole, since it holds nothing private.

mod erase;
mod prune;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sql::{Row, Value, json, params};
use super::{Store, Transaction};
use crate::domain::id::{MessageId, RunId};

const AT_ONCE: usize = 500;
/// Deliveries wait for the writer, so a transaction changes only this many things.
const PER_COMMIT: usize = 64;

impl Store {
    /// The messages that triage has yet to read, and whose senders the store therefore does not know.
    pub async fn queued_messages(&self) -> Result<Vec<MessageId>> {
        let rows = self.read("SELECT id FROM messages WHERE state = 'queued' ORDER BY seq", params![]).await?;
        rows.iter().map(|row| row.parse("id")).collect()
    }

    /// Whether the bytes of a message that cannot be read hold the person's whole address.
    pub fn mentions(raw: &[u8], person: &str) -> bool {
        erase::names(&raw.to_ascii_lowercase(), &person.to_lowercase())
    }

    /// The ids of the rows that meet `which` and are `wanted`. It reads, so its scan holds up no writer.
    ///
    /// `params` count from `$3`.
    async fn find(
        &self,
        table: &str,
        which: &str,
        params: Vec<Value>,
        wanted: impl Fn(&Row) -> Result<bool>,
    ) -> Result<Vec<String>> {
        let sql = format!("SELECT * FROM {table} WHERE seq > $1 AND ({which}) ORDER BY seq LIMIT $2");
        let (mut after, mut found) = (0_u64, Vec::<String>::new());
        loop {
            let page = self.read(&sql, [params![after, AT_ONCE], params.clone()].concat()).await?;
            for row in &page {
                if wanted(row)? {
                    found.push(row.get("id")?);
                }
                after = row.count("seq")?;
            }
            if page.len() < AT_ONCE {
                return Ok(found);
            }
        }
    }

    /// Changes the JSON in one column of these rows, as it stands by then, if they `still` meet a condition.
    async fn rewrite<T: Serialize + DeserializeOwned>(
        &self,
        table: &str,
        column: &str,
        (ids, still): (&[String], &str),
        change: impl Fn(&mut T),
        now: DateTime<Utc>,
    ) -> Result<()> {
        let select = format!("SELECT {column} FROM {table} WHERE id = $1 AND {still}");
        let update = format!("UPDATE {table} SET {column} = $2 WHERE id = $1");
        for ids in ids.chunks(PER_COMMIT) {
            let mut tx = self.begin(now).await?;
            for id in ids {
                let Some(row) = tx.lock(&select, params![id.as_str()]).await?.pop() else { continue };
                let mut value: T = row.json(column)?;
                change(&mut value);
                tx.run(&update, params![id.as_str(), json(&value)?]).await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// Leaves only the task, unless another run wrote that. `note` stands in for a text that must be there.
    async fn forget_run(&mut self, run: &RunId, note: &str) -> Result<()> {
        self.reserve("steps", 0).await?;
        self.run("DELETE FROM steps WHERE run = $1", params![run]).await?;
        let sql = "UPDATE runs SET task = CASE WHEN parent IS NULL THEN task ELSE $2 END,
            answer = NULL, error = NULL, todo = '[]', conversation = NULL WHERE id = $1";
        self.run(sql, params![run, note]).await?;
        let sql = "UPDATE approvals SET question = $2, answer = NULL
            WHERE id IN (SELECT approval FROM requests WHERE run = $1)";
        self.run(sql, params![run, note]).await.map(drop)
    }
}
