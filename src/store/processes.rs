//! Outside processes that have promised to end by a deadline.

use anyhow::{Result, ensure};
use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Map, Value};

use super::sql::{json, params};
use super::{Batch, Event, Store};
use crate::domain::id;
use crate::domain::message::EventType;
use crate::domain::rights::Wake;

const MAX_PROCESSES: u64 = 10_000;
const TIMEOUTS_PER_COMMIT: usize = 32;
const SOURCE: &str = "process";

/// What a stored id begins with, so that a scoped token cannot name a process of the operator's.
fn prefix(marked: bool) -> &'static str {
    if marked { "scoped " } else { "operator " }
}

impl Store {
    /// Registering an id again renews it.
    pub async fn register_process(
        &self,
        id: &str,
        name: &str,
        metadata: &Map<String, Value>,
        marked: bool,
        deadline: DateTime<Utc>,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let key = [prefix(marked), id].concat();
        let id = key.as_str();
        let mut tx = self.begin(now).await?;
        let others = tx.one("SELECT count(*) AS n FROM processes WHERE id <> $1", params![id]).await?.count("n")?;
        ensure!(others < MAX_PROCESSES, "{MAX_PROCESSES} processes are registered already; unregister some");
        let sql = "INSERT INTO processes VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (id) DO UPDATE SET name = $2, metadata = $3, deadline = $4";
        tx.run(sql, params![id, name, json(metadata)?, deadline, marked]).await?;
        tx.commit().await
    }

    /// False when it is not registered, or has timed out.
    pub async fn unregister_process(&self, id: &str, marked: bool, now: DateTime<Utc>) -> Result<bool> {
        let key = [prefix(marked), id].concat();
        let mut tx = self.begin(now).await?;
        let found =
            !tx.run("DELETE FROM processes WHERE id = $1 RETURNING id", params![key.as_str()]).await?.is_empty();
        tx.commit().await?;
        Ok(found)
    }

    /// Turns a batch of the overdue processes into events, and returns how many.
    pub async fn time_out_processes(&self, now: DateTime<Utc>) -> Result<usize> {
        const OVERDUE: &str = "SELECT * FROM processes WHERE deadline <= $1 ORDER BY deadline, id LIMIT $2";
        if self.read(OVERDUE, params![now, 1_usize]).await?.is_empty() {
            return Ok(0);
        }
        let account = Event::account(&self.keys, SOURCE);
        let mut tx = self.begin(now).await?;
        let mut arrivals = Vec::new();
        for row in tx.lock(OVERDUE, params![now, TIMEOUTS_PER_COMMIT]).await? {
            let (key, name): (String, String) = (row.get("id")?, row.get("name")?);
            tx.run("DELETE FROM processes WHERE id = $1", params![key.as_str()]).await?;
            let marked = row.flag("marked")?;
            let id = key.strip_prefix(prefix(marked)).unwrap_or(&key);
            let deadline = row.time("deadline")?.to_rfc3339_opts(SecondsFormat::Secs, true);
            let event =
                Event::new(EventType::ProcessTimeout, format!("Process {name} ({id}) did not end by {deadline}"))
                    .waking(Wake::new(marked))
                    .with("process_id", id)
                    .with("process_name", name)
                    .with("deadline", deadline)
                    .with("metadata", row.json::<Value>("metadata")?);
            // The row goes in this commit, so no key has to recognise a repeat.
            arrivals.push(event.arrival(&account, &id::random())?);
        }
        let overdue = tx.take_in(vec![Batch::of(&account.id, SOURCE, arrivals)]).await?;
        tx.commit().await?;
        Ok(overdue)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use chrono::TimeDelta;

    use super::*;
    use crate::evidence::keys::Keys;
    use crate::store::Database;

    #[tokio::test]
    async fn only_a_process_that_is_neither_renewed_nor_unregistered_times_out_and_only_once() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database { data_dir: folder.path().into(), url: None };
        let store = Store::open(&database, Arc::new(Keys::ephemeral().unwrap()), None).await.unwrap();
        let minute = |n| DateTime::UNIX_EPOCH + TimeDelta::minutes(n);
        for (id, deadline) in [("late", 10), ("renewed", 10), ("ended", 10), ("renewed", 30)] {
            store.register_process(id, "Backup", &Map::new(), false, minute(deadline), minute(0)).await.unwrap();
        }
        assert!(store.unregister_process("ended", false, minute(1)).await.unwrap());
        for (now, overdue) in [(9, 0), (10, 1), (29, 0)] {
            assert_eq!(store.time_out_processes(minute(now)).await.unwrap(), overdue);
        }
        assert!(!store.unregister_process("late", false, minute(29)).await.unwrap());

        let lease = store.claim_messages(&Event::account(store.keys(), SOURCE).id, minute(29)).await.unwrap().unwrap();
        let [queued] = &lease.items[..] else { panic!("not one event") };
        let event: Event = serde_json::from_slice(&queued.raw).unwrap();
        assert_eq!((event.event_type, &event.metadata["process_id"]), (EventType::ProcessTimeout, &"late".into()));
        assert_eq!(store.time_out_processes(minute(30)).await.unwrap(), 1);
    }
}
