//! After a restore. The installation that was lost went on after its backup, so what the backup has yet to do may
//! have been done.

use std::collections::HashMap;

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::sql::{Value, params};
use super::{Queued, Store, Transaction};
use crate::action::ActionState;
use crate::case::Actor;
use crate::evidence::entry::Fact;

const NOTE: &str = "it may have gone out after the backup was made; see whether it arrived, and retry if not";

impl Store {
    /// Doubts what is waiting, and whatever each source brings until it has caught up.
    pub async fn record_restore(&self, backup_at: DateTime<Utc>, now: DateTime<Utc>) -> Result<()> {
        // A run cannot tell what it did after the backup.
        for row in self.read("SELECT id FROM runs WHERE ending IS NULL", params![]).await? {
            self.cancel_run(&row.parse("id")?, Actor::Operator, now).await?;
        }
        let mut tx = self.begin(now).await?;
        tx.facts.push(Fact::Restored { backup_at });
        tx.run("UPDATE health SET doubted_through = $1", params![i64::MAX]).await?;
        tx.doubt("TRUE", params![]).await?;
        tx.commit().await
    }
}

impl Transaction<'_> {
    pub(super) async fn doubt_if_restored(&mut self, messages: &[Queued]) -> Result<()> {
        let sql = "SELECT source, doubted_through FROM health WHERE doubted_through >= $1";
        let rows = self.run(sql, params![messages.first().map(|first| first.seq)]).await?;
        let through = rows.iter().map(|row| Ok((row.get("source")?, row.count("doubted_through")?)));
        let through: HashMap<String, u64> = through.collect::<Result<_>>()?;
        for message in messages.iter().filter(|one| through.get(&one.source).is_some_and(|&seq| one.seq <= seq)) {
            self.doubt("message = $1", params![&message.id]).await?;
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
        for row in self.run(&sql, params).await? {
            self.facts.push(Fact::Settled {
                action: row.parse("id")?,
                message: row.maybe_parse("message")?,
                kind: row.parse("kind")?,
                state: ActionState::Unknown,
                failure: None,
                skip: None,
                read_back: None,
                undid: None,
            });
        }
        Ok(())
    }
}
