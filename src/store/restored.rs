//! After a restore. The installation that was lost went on after its backup, so what the backup has yet to do may
//! have been done.

use std::collections::HashMap;

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::sql::{Value, params};
use super::{Queued, Store, Transaction};
use crate::action::{ActionState, Intent, Mode};
use crate::case::Actor;
use crate::evidence::entry::Fact;
use crate::id::{ActionId, MessageId};

const NOTE: &str =
    "it may have gone out after the backup was made; if it arrived, dismiss it with `undo`, and if not, `retry` it";
const RUN_NOTE: &str = "it may have run after the backup was made, so it was not run again; ask again if it did not";

impl Store {
    /// Doubts what is waiting or has come due, and whatever each source brings until it has caught up.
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
        // Timers and the API never sync, so only what they have queued by now is in doubt.
        let sql = "UPDATE health SET doubted_through = $1 WHERE last_sync IS NOT NULL OR error IS NOT NULL";
        tx.run(sql, params![i64::MAX]).await?;
        let sql = "INSERT INTO health (source, doubted_through)
            SELECT source, max(seq) FROM messages WHERE state = 'queued' GROUP BY source
            ON CONFLICT (source) DO UPDATE SET doubted_through = excluded.doubted_through
            WHERE health.doubted_through < excluded.doubted_through";
        tx.run(sql, params![]).await?;
        tx.doubt("TRUE", params![]).await?;
        let sql = "INSERT INTO settings VALUES ('restored', $1) ON CONFLICT (name) DO UPDATE SET value = $1";
        tx.run(sql, params![now.to_rfc3339()]).await?;
        tx.commit().await
    }

    /// As `plan`, for intents that the clock calls for. They are doubted if they were `due` before a restore.
    pub async fn plan_due(&self, intents: Vec<Intent>, due: DateTime<Utc>, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.plan(intents, ActionState::Ready).await?;
        if let Some(restored) = tx.run("SELECT value FROM settings WHERE name = 'restored'", params![]).await?.pop()
            && due <= restored.parse::<DateTime<Utc>>("value")?
        {
            tx.doubt_planned(0).await?;
        }
        tx.commit().await
    }
}

impl Transaction<'_> {
    pub(super) async fn doubt_if_restored(&mut self, messages: &[Queued], mode: Mode) -> Result<()> {
        let sql = "SELECT source, doubted_through FROM health WHERE doubted_through >= $1";
        let rows = self.run(sql, params![messages.first().map(|first| first.seq)]).await?;
        let through = rows.iter().map(|row| Ok((row.get("source")?, row.count("doubted_through")?)));
        let through: HashMap<String, u64> = through.collect::<Result<_>>()?;
        for message in messages.iter().filter(|one| through.get(&one.source).is_some_and(|&seq| one.seq <= seq)) {
            for row in
                self.run("SELECT * FROM runs WHERE ending IS NULL AND message = $1", params![&message.id]).await?
            {
                let run = self.cut_short(&row, RUN_NOTE).await?;
                self.deliver(&run, mode).await?;
            }
            self.doubt("message = $1", params![&message.id]).await?;
        }
        Ok(())
    }

    /// Whether the installation that was lost may have handled this message.
    pub(super) async fn is_doubted(&mut self, message: &MessageId) -> Result<bool> {
        let sql = "SELECT m.seq FROM messages m JOIN health h ON h.source = m.source
            WHERE m.id = $1 AND m.seq <= h.doubted_through";
        Ok(!self.run(sql, params![message]).await?.is_empty())
    }

    /// Doubts what this transaction has planned since it had that many facts, and nothing that was stored already.
    pub(super) async fn doubt_planned(&mut self, since: usize) -> Result<()> {
        let mut planned = Vec::new();
        for fact in self.facts.iter().skip(since) {
            if let Fact::Planned { action, .. } = fact {
                planned.push(params![action]);
            }
        }
        for action in planned {
            self.doubt("id = $1", action).await?;
        }
        Ok(())
    }

    /// A chat reply may have been approved once before, and Postroom cannot look whether it was posted.
    pub(super) async fn doubt_approved(&mut self, action: &ActionId, message: Option<&MessageId>) -> Result<()> {
        if let Some(message) = message
            && self.is_doubted(message).await?
        {
            self.doubt("id = $1 AND kind = 'reply'", params![action]).await?;
        }
        Ok(())
    }

    /// What is in a mailbox is looked up first, as after a crash. The rest waits for a person.
    async fn doubt(&mut self, which: &str, params: Vec<Value>) -> Result<()> {
        let which = format!("state = 'ready' AND {which}");
        self.run(&format!("UPDATE actions SET attempts = attempts + 1 WHERE {which}"), params.clone()).await?;
        let sql = format!(
            r#"UPDATE actions SET state = 'unknown', lease = NULL, note = '{NOTE}'
            WHERE {which} AND destination NOT LIKE '{{"mailbox"%' AND destination <> '"log"' RETURNING id, message, kind"#
        );
        let doubted = self.run(&sql, params).await?;
        self.note_unknown(doubted, None)
    }
}
