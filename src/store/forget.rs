//! Retention and erasure. Both keep a message's identity, so that it is not taken for new, and both leave the
//! ledger whole, since it holds nothing private.

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};

use super::sql::{self, json, params};
use super::{Store, Transaction};
use crate::action::{Action, ActionState, Skip};
use crate::evidence::entry::Fact;
use crate::id::MessageId;
use crate::verdict::{Reason, Signal, Verdict};

const AT_ONCE: usize = 500;
const ERASED: &str = "Erased at the operator's request.";

impl Store {
    /// Removes the bodies of the messages that came before `before`, are done, and whose entries are all sealed.
    pub async fn prune_bodies(&self, before: DateTime<Utc>, now: DateTime<Utc>) -> Result<u64> {
        let sealed = self.last_seal().await?.map_or(0, |seal| seal.end.n);
        let (mut after, mut pruned) = (0, 0);
        loop {
            let sql = "SELECT m.seq, m.received_at FROM bodies b JOIN messages m ON m.seq = b.seq
                WHERE b.seq > $1 ORDER BY b.seq LIMIT $2";
            let page = self.read(sql, params![after, AT_ONCE]).await?;
            let old = page.iter().take_while(|row| row.time("received_at").is_ok_and(|at| at < before));
            let Some(last) = old.last().map(|row| row.count("seq")).transpose()? else { return Ok(pruned) };
            let mut tx = self.begin(now).await?;
            let sql = "DELETE FROM bodies WHERE seq IN (SELECT seq FROM messages m WHERE seq > $1 AND seq <= $2
                AND state = 'done' AND NOT EXISTS (SELECT 1 FROM ledger WHERE message = m.id AND n > $3)) RETURNING seq";
            let bodies = tx.run(sql, params![after, last, sealed]).await?.len() as u64;
            tx.facts.extend((bodies > 0).then_some(Fact::Pruned { bodies, bundles: 0 }));
            tx.commit().await?;
            (after, pruned) = (last, pruned + bodies);
        }
    }

    /// A mail address, or a chat's id for a person as `log` shows it.
    pub async fn messages_from(&self, person: &str) -> Result<Vec<MessageId>> {
        let person = person.to_lowercase();
        let sql = "SELECT id FROM messages WHERE lower(sender) = $1 OR from_address = $1 ORDER BY seq";
        let rows = self.read(sql, params![person.as_str()]).await?;
        let mut found: Vec<_> = rows.iter().map(|row| row.parse("id")).collect::<Result<_>>()?;
        // These could not be read, so only their bytes can tell.
        for row in self.read("SELECT id FROM messages WHERE state = 'quarantined' AND sender IS NULL", params![]).await? {
            let id = row.parse("id")?;
            let raw = self.body(&id).await?.map(|(_, raw)| raw.to_ascii_lowercase()).unwrap_or_default();
            found.extend(memchr::memmem::find(&raw, person.as_bytes()).map(|_| id));
        }
        Ok(found)
    }

    /// Removes all that is stored of these messages and of the person who sent them.
    pub async fn erase(&self, person: &str, messages: &[MessageId], now: DateTime<Utc>) -> Result<()> {
        for messages in messages.chunks(AT_ONCE) {
            let mut tx = self.begin(now).await?;
            for message in messages {
                tx.erase_message(message).await?;
            }
            tx.commit().await?;
        }
        let (person, mut tx) = (person.to_lowercase(), self.begin(now).await?);
        for table in ["pseudonyms", "written_to"] {
            tx.run(&format!("DELETE FROM {table} WHERE person = $1"), params![&self.keys.hash("person", &person)]).await?;
        }
        tx.run("DELETE FROM corrections WHERE from_address = $1", params![person.as_str()]).await?;
        tx.erase_notifications(&person).await?;
        tx.commit().await?;
        self.overwrite_free_space().await
    }

    /// A deleted row stays in the file, and in its log, until they are written anew.
    async fn overwrite_free_space(&self) -> Result<()> {
        if self.postgres {
            return Ok(());
        }
        sql::fetch(&self.writer, "VACUUM", params![]).await?;
        for row in sql::fetch(&self.writer, "PRAGMA wal_checkpoint(TRUNCATE)", params![]).await? {
            ensure!(!row.flag("busy")?, "a long read keeps erased rows in the database's log; run `erase` again");
        }
        Ok(())
    }
}

impl Transaction<'_> {
    async fn erase_message(&mut self, id: &MessageId) -> Result<()> {
        let row = self.one("SELECT seq, verdict FROM messages WHERE id = $1", params![id]).await?;
        let reasons = vec![Reason::new(Signal::Nothing, ERASED)];
        let verdict = row.maybe_json("verdict")?.map(|old| Verdict { order_ids: Vec::new(), meeting: None, reasons, ..old });
        let sql = "UPDATE messages SET state = 'done', lease = NULL, sender = NULL, from_address = NULL, subject = NULL,
            details = NULL, place = NULL, error = NULL, advice = NULL, verdict = $2 WHERE id = $1";
        self.run(sql, params![id, verdict.as_ref().map(json).transpose()?]).await?;
        self.run("DELETE FROM bodies WHERE seq = $1", params![row.count("seq")?]).await?;

        for action in self.run("DELETE FROM actions WHERE message = $1 RETURNING id, kind, state", params![id]).await? {
            if matches!(action.parse("state")?, ActionState::Ready | ActionState::AwaitingApproval) {
                self.skip(action.parse("id")?, action.parse("kind")?, Some(id.clone()), Skip::Cancelled).await?;
            }
        }
        for table in ["approvals", "corrections", "meetings"] {
            self.run(&format!("DELETE FROM {table} WHERE message = $1"), params![id]).await?;
        }
        let sql = "DELETE FROM cases WHERE notification LIKE $1 RETURNING id";
        for case in self.run(sql, params![format!(r#"%"message":"{id}"%"#)]).await? {
            self.run("DELETE FROM ties WHERE case_id = $1", params![case.get::<String>("id")?]).await?;
        }
        self.facts.push(Fact::Erased { message: id.clone() });
        Ok(())
    }

    /// A digest quotes many people. Its row stays, since that keeps it from being sent again.
    async fn erase_notifications(&mut self, person: &str) -> Result<()> {
        let sql = r#"SELECT id, action FROM actions WHERE message IS NULL
            AND (action LIKE '%"kind":"digest"%' OR replace(lower(action), $1, '') <> lower(action))"#;
        for row in self.run(sql, params![person]).await? {
            let mut action = row.json("action")?;
            if let Action::Alert { notification } | Action::Notify { notification } = &mut action {
                (notification.subject, notification.summary) = (ERASED.into(), ERASED.into());
                (notification.from, notification.mail) = (None, None);
            }
            self.run("UPDATE actions SET action = $2 WHERE id = $1", params![row.get::<String>("id")?, json(&action)?]).await?;
        }
        Ok(())
    }
}
