//! After a restore. The installation that was lost went on after its backup, so what the backup has yet to do may
//! have been done.

use std::collections::HashMap;

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::sql::{Value, json, kinds, params, quoted};
use super::{Queued, Store, Transaction};
use crate::domain::action::{ActionState, Destination, Intent, Mode};
use crate::domain::case::Actor;
use crate::domain::id::{ActionId, MessageId};
use crate::evidence::entry::Fact;

const NOTE: &str =
    "it may have gone out after the backup was made; if it arrived, dismiss it with `undo`, and if not, `retry` it";
const RUN_NOTE: &str = "it may have run after the backup was made, so it was not run again; ask again if it did not";

impl Store {
    /// Suspends what is waiting or has come due, and whatever each source brings until it has caught up.
    pub async fn record_restore(&self, backup_at: DateTime<Utc>, now: DateTime<Utc>) -> Result<()> {
        self.record(vec![Fact::Restored { backup_at }], now).await?;
        // A run cannot tell what it did after the backup.
        for row in self.read("SELECT id FROM runs WHERE ending IS NULL", params![]).await? {
            self.cancel_run(&row.parse("id")?, Actor::Operator, now).await?;
        }
        while self.fire_timers(now).await? + self.time_out_processes(now).await? + self.expire_approvals(now).await? > 0
        {
        }
        let mut tx = self.begin(now).await?;
        // Timers and the API never sync, so only what they have queued by now may be a replay.
        let sql = "UPDATE health SET replayed_through = $1 WHERE last_sync IS NOT NULL OR error IS NOT NULL";
        tx.run(sql, params![i64::MAX]).await?;
        let sql = "INSERT INTO health (source, replayed_through)
            SELECT source, max(seq) FROM messages WHERE state = 'queued' GROUP BY source
            ON CONFLICT (source) DO UPDATE SET replayed_through = excluded.replayed_through
            WHERE health.replayed_through < excluded.replayed_through";
        tx.run(sql, params![]).await?;
        tx.suspend("TRUE", params![]).await?;
        let sql = "INSERT INTO settings VALUES ('restored', $1) ON CONFLICT (name) DO UPDATE SET value = $1";
        tx.run(sql, params![now.to_rfc3339()]).await?;
        tx.commit().await
    }

    /// Call it at each start. Until the sources have caught up with a restore, a name that the backup does not know may
    /// be that of a renamed source, or of one that the lost installation had been given since.
    pub async fn expect_replays_from(&self, sources: &[&str], now: DateTime<Utc>) -> Result<()> {
        let behind = self.read("SELECT source FROM health WHERE replayed_through = $1", params![i64::MAX]).await?;
        if behind.is_empty() {
            return Ok(());
        }
        let mut tx = self.begin(now).await?;
        let sql = "INSERT INTO health (source, replayed_through) VALUES {rows} ON CONFLICT DO NOTHING";
        tx.run_rows(sql, sources.iter().map(|&name| params![name, i64::MAX]).collect()).await?;
        // A name that has gone never catches up, and must not cast doubt on the sources of later years.
        for row in behind {
            let name: String = row.get("source")?;
            if !sources.is_empty() && !sources.contains(&name.as_str()) {
                let sql = "UPDATE health SET replayed_through = (SELECT value FROM counters WHERE name = 'messages')
                    WHERE source = $1";
                tx.run(sql, params![name]).await?;
            }
        }
        tx.commit().await
    }

    /// As `plan`, for intents that the clock calls for. They are suspended if they were `due` before a restore.
    pub async fn plan_due(&self, intents: Vec<Intent>, due: DateTime<Utc>, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.plan(intents, ActionState::Ready).await?;
        if let Some(restored) = tx.run("SELECT value FROM settings WHERE name = 'restored'", params![]).await?.pop()
            && due <= restored.parse::<DateTime<Utc>>("value")?
        {
            tx.suspend_planned(0).await?;
        }
        tx.commit().await
    }
}

impl Transaction<'_> {
    pub(super) async fn suspend_if_replayed(&mut self, messages: &[Queued], mode: Mode) -> Result<()> {
        let sql = "SELECT source, replayed_through FROM health WHERE replayed_through >= $1";
        let rows = self.run(sql, params![messages.first().map(|first| first.seq)]).await?;
        let through = rows.iter().map(|row| Ok((row.get("source")?, row.count("replayed_through")?)));
        let through: HashMap<String, u64> = through.collect::<Result<_>>()?;
        for message in messages.iter().filter(|one| through.get(&one.source).is_some_and(|&seq| one.seq <= seq)) {
            for row in
                self.run("SELECT * FROM runs WHERE ending IS NULL AND message = $1", params![&message.id]).await?
            {
                let run = self.cut_short(&row, RUN_NOTE).await?;
                self.deliver(&run, mode).await?;
            }
            self.suspend("message = $1", params![&message.id]).await?;
        }
        Ok(())
    }

    /// Whether the installation that was lost may have handled this message.
    pub(super) async fn may_be_replayed(&mut self, message: &MessageId) -> Result<bool> {
        let sql = "SELECT m.seq FROM messages m JOIN health h ON h.source = m.source
            WHERE m.id = $1 AND m.seq <= h.replayed_through";
        Ok(!self.run(sql, params![message]).await?.is_empty())
    }

    /// Suspends what this transaction has planned since it had that many facts, and nothing that was stored already.
    pub(super) async fn suspend_planned(&mut self, since: usize) -> Result<()> {
        let mut planned = Vec::new();
        for fact in self.facts.iter().skip(since) {
            if let Fact::Planned { action, .. } = fact {
                planned.push(params![action]);
            }
        }
        for action in planned {
            self.suspend("id = $1", action).await?;
        }
        Ok(())
    }

    /// A chat reply may have been approved once before, and Postroom cannot look whether it was posted.
    pub(super) async fn suspend_approved(&mut self, action: &ActionId, message: Option<&MessageId>) -> Result<()> {
        if let Some(message) = message
            && self.may_be_replayed(message).await?
        {
            self.suspend("id = $1 AND kind = 'reply'", params![action]).await?;
        }
        Ok(())
    }

    /// What is in a mailbox is looked up first, as after a crash. The rest waits for a person.
    async fn suspend(&mut self, which: &str, params: Vec<Value>) -> Result<()> {
        let which = format!("state = 'ready' AND {which}");
        self.run(&format!("UPDATE actions SET attempts = attempts + 1 WHERE {which}"), params.clone()).await?;
        let (unverifiable, log) = (kinds(|kind| !kind.can_be_looked_up()), quoted([json(&Destination::Log)?]));
        let sql = format!(
            "UPDATE actions SET state = 'unknown', lease = NULL, note = '{NOTE}'
            WHERE {which} AND kind IN ({unverifiable}) AND destination <> {log} RETURNING id, message, kind"
        );
        let suspended = self.run(&sql, params).await?;
        self.note_unknown(suspended, None)
    }
}
