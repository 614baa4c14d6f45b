//! What each inbox is known to hold, and when it was last compared with the mailbox.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use super::sql::{Row, params};
use super::{Arrival, Store, Transaction};
use crate::domain::action::{ActionState, Intent};
use crate::domain::id::{AccountId, MessageId};
use crate::domain::message::Format;
use crate::evidence::entry::Fact;

/// The item state by which a poller asks for a reconciliation, in the commit that makes one necessary.
pub const RECONCILE_REQUEST: &str = "/reconcile";
const RECONCILE_EVERY: TimeDelta = TimeDelta::days(1);
const KEYS_AT_ONCE: usize = 10_000;

/// 64 bits of a keyed hash. An inbox needs hundreds of thousands, and nobody without the key can make two collide.
pub type Digest = i64;

/// A mail as it was seen in the inbox.
#[derive(Debug, Clone, Copy)]
pub struct Sighting {
    pub key: Digest,
    pub heading: Option<Digest>,
}

/// Where a mailbox stands between two reconciliations.
pub struct Reconciliation {
    pub is_due: bool,
    /// One has run to its end.
    pub has_ended: bool,
    /// The poller's latest request, which the next reconciliation serves.
    pub request: String,
}

impl Store {
    pub async fn reconciliation(&self, account: &AccountId, now: DateTime<Utc>) -> Result<Reconciliation> {
        let request = self.item_state(account, RECONCILE_REQUEST).await?.unwrap_or_default();
        let sql = "SELECT at, ended, request FROM reconciliations WHERE account = $1";
        let Some(row) = self.read(sql, params![account]).await?.pop() else {
            let mut tx = self.begin(now).await?;
            let sql = "INSERT INTO reconciliations VALUES ($1, $2, 0, '') ON CONFLICT DO NOTHING";
            tx.run(sql, params![account, now]).await?;
            tx.commit().await?;
            return Ok(Reconciliation { is_due: !request.is_empty(), has_ended: false, request });
        };
        // The clock may have been set back.
        let is_due = (now - row.time("at")?).abs() >= RECONCILE_EVERY || row.get::<String>("request")? != request;
        Ok(Reconciliation { is_due, has_ended: row.flag("ended")?, request })
    }

    pub async fn end_reconciliation(
        &self,
        account: &AccountId,
        request: &str,
        counts: Fact,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let mut tx = self.begin(now).await?;
        let sql = "UPDATE reconciliations SET at = $2, ended = 1, request = $3 WHERE account = $1";
        tx.run(sql, params![account, now, request]).await?;
        tx.facts.push(counts);
        tx.commit().await
    }

    /// Remembers mails of uncertain age as old, together with the alerts that tell of them.
    pub async fn leave_alone(
        &self,
        account: &AccountId,
        mails: &[Sighting],
        alerts: Vec<Intent>,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.note_sightings(account, &mails.iter().map(|&mail| (mail, true)).collect::<Vec<_>>()).await?;
        tx.plan(alerts, ActionState::Ready).await?;
        tx.commit().await
    }

    /// The keys of the mails in this inbox, each with whether its mail came before the start.
    pub async fn known_keys(&self, account: &AccountId) -> Result<HashMap<Digest, bool>> {
        let sql =
            "SELECT digest, before_start FROM inbox_keys WHERE account = $1 AND digest >= $2 ORDER BY digest LIMIT $3";
        let (mut keys, mut from) = (HashMap::new(), Digest::MIN);
        loop {
            let rows = self.read(sql, params![account, from, KEYS_AT_ONCE]).await?;
            for row in &rows {
                let (digest, before_start) = known(row)?;
                keys.insert(digest, before_start);
                from = digest;
            }
            if rows.len() < KEYS_AT_ONCE {
                return Ok(keys);
            }
        }
    }

    /// Those of `headings` that are known, each with whether its mail came before the start.
    pub async fn known_headings(&self, headings: Vec<Digest>) -> Result<HashMap<Digest, bool>> {
        let sql = "SELECT digest, before_start FROM headings WHERE digest IN (VALUES {rows})";
        self.read_rows(sql, headings.into_iter().map(|it| params![it]).collect()).await?.iter().map(known).collect()
    }

    /// The whole size of a mail that was over the limit, while its start is stored and it has not been erased.
    pub async fn size_if_cut(&self, id: &MessageId) -> Result<Option<u64>> {
        let sql = "SELECT m.size FROM messages m JOIN bodies b ON b.seq = m.seq
            WHERE m.id = $1 AND b.partial = 1 AND b.format = $2";
        let rows = self.read(sql, params![id, Format::Mime.to_string()]).await?;
        rows.first().map(|row| row.count("size")).transpose()
    }

    pub async fn known_messages(&self, arrivals: &[Arrival]) -> Result<HashSet<MessageId>> {
        let ids = arrivals.iter().map(|arrival| params![&arrival.id]).collect();
        let rows = self.read_rows("SELECT id FROM messages WHERE id IN (VALUES {rows})", ids).await?;
        rows.iter().map(|row| row.parse("id")).collect()
    }

    pub async fn forget_keys(&self, account: &AccountId, keys: Vec<Digest>, now: DateTime<Utc>) -> Result<()> {
        for keys in keys.chunks(KEYS_AT_ONCE / 10) {
            let mut tx = self.begin(now).await?;
            let sql =
                "DELETE FROM inbox_keys WHERE (account, digest) IN (SELECT column1, column2 FROM (VALUES {rows}) AS v)";
            tx.run_rows(sql, keys.iter().map(|&key| params![account, key]).collect()).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// Remembers mails that are not taken in, each with whether it came before the start.
    pub async fn note_sightings(
        &self,
        account: &AccountId,
        mails: Vec<(Sighting, bool)>,
        now: DateTime<Utc>,
    ) -> Result<()> {
        for mails in mails.chunks(KEYS_AT_ONCE / 10) {
            let mut tx = self.begin(now).await?;
            tx.note_sightings(account, mails).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}

impl Transaction<'_> {
    pub(super) async fn note_sightings(&mut self, account: &AccountId, mails: &[(Sighting, bool)]) -> Result<()> {
        if mails.is_empty() {
            return Ok(());
        }
        // Whoever writes these rows holds this counter, so two writers cannot each wait for a row of the other's.
        self.reserve("messages", 0).await?;
        // One upsert may not touch a row twice.
        let keys: BTreeMap<_, _> = mails.iter().map(|&(sighting, before_start)| (sighting.key, before_start)).collect();
        let sql = "INSERT INTO inbox_keys VALUES {rows}
            ON CONFLICT (account, digest) DO UPDATE SET before_start = excluded.before_start";
        self.run_rows(sql, keys.into_iter().map(|(key, before)| params![account, key, before]).collect()).await?;
        let headings = mails.iter().filter_map(|&(sighting, before)| Some(params![sighting.heading?, before]));
        self.run_rows("INSERT INTO headings VALUES {rows} ON CONFLICT DO NOTHING", headings.collect()).await?;
        Ok(())
    }
}

fn known(row: &Row) -> Result<(Digest, bool)> {
    Ok((row.get("digest")?, row.flag("before_start")?))
}
