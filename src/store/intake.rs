//! Taking messages in, in the same transaction as the cursor that passes them.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::sql::{json, params};
use super::{Sighting, Store, Transaction};
use crate::domain::id::{AccountId, KeyedHash, MessageId};
use crate::domain::message::{EventType, Format};
use crate::domain::place::Place;
use crate::domain::pull::Report;
use crate::domain::rule::Cause;
use crate::domain::verdict::Label;
use crate::evidence::entry::Fact;
use crate::evidence::receipt::Receipt;

/// A message as its source handed it over.
#[derive(Debug, Clone)]
pub struct Arrival {
    pub id: MessageId,
    pub event_type: EventType,
    pub format: Format,
    pub raw: Vec<u8>,
    /// The whole message's size, when it is over the limit and `raw` is only its start.
    pub oversize: Option<u64>,
    pub place: Option<Place>,
    /// Tells this delivery of a mail from another delivery of the same mail.
    pub delivery: Option<KeyedHash>,
    pub flagged: bool,
    /// This is the copy that Postroom archived, back in the inbox.
    pub returned: bool,
    /// It came while Postroom was not watching, so a person may have answered it already.
    pub late: bool,
    /// What a reconciliation knows a mail by.
    pub sighting: Option<Sighting>,
}

impl Arrival {
    pub fn new(id: MessageId, event_type: EventType, format: Format, raw: Vec<u8>) -> Self {
        Self {
            id,
            event_type,
            format,
            raw,
            oversize: None,
            place: None,
            delivery: None,
            flagged: false,
            returned: false,
            late: false,
            sighting: None,
        }
    }
}

/// Item states to set or, with no value, to drop.
pub type ItemStates = Vec<(String, Option<String>)>;

/// What one commit takes in from one account.
#[derive(Debug)]
pub struct Batch {
    pub account: AccountId,
    pub source: String,
    /// Oldest first.
    pub arrivals: Vec<Arrival>,
    pub cursor: Option<serde_json::Value>,
    pub item_states: ItemStates,
    pub receipts: Vec<Receipt>,
    /// What the batch tells of pull requests.
    pub pulls: Vec<Report>,
}

impl Batch {
    /// Messages that no call fetched and no cursor passes.
    pub fn of(account: &AccountId, source: &str, arrivals: Vec<Arrival>) -> Self {
        let (account, source) = (account.clone(), source.into());
        Self {
            account,
            source,
            arrivals,
            cursor: None,
            item_states: Vec::new(),
            receipts: Vec::new(),
            pulls: Vec::new(),
        }
    }
}

/// A batch whose messages are compressed, which is done before it waits for the one writer.
pub(super) struct Packed {
    /// Its arrivals have given up their bytes.
    pub rest: Batch,
    /// For each arrival, its size and its compressed bytes.
    packed: Vec<(u64, Vec<u8>)>,
}

impl Packed {
    /// About how much memory it holds.
    pub fn weight(&self) -> usize {
        self.packed.iter().map(|(_, lz4)| lz4.capacity()).sum::<usize>() + 1024 * (1 + self.packed.len())
    }
}

impl From<Batch> for Packed {
    fn from(mut batch: Batch) -> Self {
        let raws = batch.arrivals.iter_mut().map(|arrival| std::mem::take(&mut arrival.raw));
        let packed = raws.map(|raw| (raw.len() as u64, lz4_flex::compress_prepend_size(&raw))).collect();
        Self { rest: batch, packed }
    }
}

impl Store {
    pub async fn cursor<T: DeserializeOwned>(&self, account: &AccountId) -> Result<Option<T>> {
        let rows = self.read("SELECT position FROM cursors WHERE account = $1", params![account]).await?;
        rows.first().map(|row| row.json("position")).transpose()
    }

    pub async fn item_state(&self, account: &AccountId, item: &str) -> Result<Option<String>> {
        let rows =
            self.read("SELECT value FROM item_states WHERE account = $1 AND item = $2", params![account, item]).await?;
        rows.first().map(|row| row.get("value")).transpose()
    }

    pub async fn with_state(&self, account: &AccountId, items: Vec<String>) -> Result<HashSet<String>> {
        let sql = "SELECT k.item FROM (VALUES {rows}) AS v JOIN item_states k ON k.account = v.column1 AND k.item = v.column2";
        let rows = self.read_rows(sql, items.into_iter().map(|item| params![account, item]).collect()).await?;
        rows.iter().map(|row| row.get("item")).collect()
    }

    /// Those whose item begins with `prefix`.
    pub async fn item_states(&self, account: &AccountId, prefix: &str) -> Result<HashMap<String, String>> {
        // PostgreSQL sorts by its locale, in which a prefix is no range.
        let under = if self.postgres { "starts_with(item, $2)" } else { "item >= $2 AND item < $2 || char(1114111)" };
        let sql = format!("SELECT item, value FROM item_states WHERE account = $1 AND {under}");
        let rows = self.read(&sql, params![account, prefix]).await?;
        rows.iter().map(|row| Ok((row.get("item")?, row.get("value")?))).collect()
    }

    /// Where Postroom put those of `arrivals` that it has archived, and not itself brought back.
    pub async fn archived(&self, arrivals: &[Arrival]) -> Result<HashMap<MessageId, Place>> {
        let sql = "SELECT m.id, m.place FROM (VALUES {rows}) AS v
            JOIN messages m ON m.id = v.column1 AND m.delivery = v.column2
            JOIN actions a ON a.message = m.id AND a.kind = 'archive' AND a.state = 'done'
            WHERE NOT EXISTS (SELECT 1 FROM actions r WHERE r.message = m.id AND r.kind = 'restore' AND r.state = 'ready')";
        let rows = arrivals.iter().map(|arrival| params![&arrival.id, arrival.delivery.as_ref()]).collect();
        self.read_rows(sql, rows).await?.iter().map(|row| Ok((row.parse("id")?, row.json("place")?))).collect()
    }
}

impl Transaction<'_> {
    /// As `Store::take_in`, for messages that must be stored together with another change.
    pub(super) async fn take_in(&mut self, batches: Vec<Batch>) -> Result<usize> {
        Ok(self.take_in_packed(batches.into_iter().map(Packed::from).collect()).await?.into_iter().sum())
    }

    /// Returns how many messages of each batch were new.
    pub(super) async fn take_in_packed(&mut self, mut batches: Vec<Packed>) -> Result<Vec<usize>> {
        let mut reports = Vec::new();
        for Packed { rest: Batch { account, source, pulls, .. }, .. } in &mut batches {
            reports.extend(pulls.drain(..).map(|report| ((account.clone(), source.clone()), report)));
        }
        let arrivals = batches.iter().flat_map(|batch| &batch.rest.arrivals);
        let ids: Vec<_> = arrivals.map(|arrival| params![&arrival.id]).collect();
        // Holding the counter first keeps two writers from both finding a message new.
        let (first_seq, reserved) = (self.reserve("messages", ids.len()).await?, ids.len());
        let known = self.run_rows("SELECT id FROM messages WHERE id IN (VALUES {rows})", ids).await?;
        let mut known: HashSet<MessageId> = known.iter().map(|row| row.parse("id")).collect::<Result<_>>()?;

        let (mut messages, mut bodies, mut all_states, mut stored) =
            (Vec::new(), Vec::new(), HashMap::new(), Vec::new());
        for Packed { rest: Batch { account, source, arrivals, cursor, item_states, receipts, .. }, packed } in batches {
            if !receipts.is_empty() {
                self.facts.push(Fact::Fetched { account: account.clone(), receipts });
            }
            let sightings: Vec<_> = arrivals.iter().filter_map(|arrival| Some((arrival.sighting?, false))).collect();
            self.note_sightings(&account, &sightings).await?;
            let before = messages.len();
            let mut watched_at = None;
            // A delivery to a hook comes as it is written, so only what is fetched can have waited.
            if arrivals.iter().any(|arrival| arrival.place.is_some() || cursor.is_some()) {
                for row in self.run("SELECT last_sync FROM health WHERE source = $1", params![source.as_str()]).await? {
                    watched_at = row.maybe_time("last_sync")?;
                }
            }
            for (arrival, (size, lz4)) in arrivals.into_iter().zip(packed) {
                if !known.insert(arrival.id.clone()) {
                    self.note_known(arrival).await?;
                    continue;
                }
                let seq = first_seq + messages.len() as u64 + 1;
                let Arrival { id, event_type, format, oversize, place, delivery, flagged, late, .. } = arrival;
                let (size, kind) = (oversize.unwrap_or(size), event_type.to_string());
                let (source, place, delivery) =
                    (source.as_str(), place.as_ref().map(json).transpose()?, delivery.as_ref());
                messages.push(params![
                    seq, &id, &account, source, kind, self.now, size, place, delivery, flagged, late, "queued",
                    watched_at
                ]);
                bodies.push(params![seq, format.to_string(), oversize.is_some(), lz4]);
                self.facts.push(Fact::Received { message: id, seq, account: account.clone(), event_type, bytes: size });
            }
            stored.push(messages.len() - before);
            if let Some(cursor) = cursor {
                let sql = "INSERT INTO cursors VALUES ($1, $2) ON CONFLICT (account) DO UPDATE SET position = $2";
                self.run(sql, params![&account, json(&cursor)?]).await?;
            }
            // One upsert may not touch a row twice, so only an item's last item state counts.
            all_states.extend(item_states.into_iter().map(|(item, value)| ((account.clone(), item), value)));
        }

        if let unused @ 1.. = reserved - messages.len() {
            self.run("UPDATE counters SET value = value - $1 WHERE name = 'messages'", params![unused]).await?;
        }
        let sql = "INSERT INTO messages
            (seq, id, account, source, event_type, received_at, size, place, delivery, flagged, late, state, watched_at)
            VALUES {rows}";
        self.write_rows(sql, messages).await?;
        self.write_rows("INSERT INTO bodies (seq, format, partial, lz4) VALUES {rows}", bodies).await?;
        self.item_state(all_states).await?;
        self.note_pulls(reports).await?;
        Ok(stored)
    }

    async fn note_known(&mut self, arrival: Arrival) -> Result<()> {
        let Arrival { id: message, returned, place, .. } = arrival;
        let mut undone = None;
        if returned {
            let sql = "UPDATE actions SET state = 'undone', note = 'the owner moved the mail back', updated_at = $2
                WHERE message = $1 AND kind = 'archive' AND state = 'done' RETURNING id";
            undone = self.run(sql, params![&message, self.now]).await?.pop();
        }
        match undone {
            Some(row) => {
                let place = place.as_ref().map(json).transpose()?;
                self.run("UPDATE messages SET place = $2 WHERE id = $1", params![&message, place]).await?;
                self.facts.push(Fact::Returned { message: message.clone(), action: row.parse("id")? });
                self.teach(&message, Label::Other, Cause::DragBack).await?;
            }
            None => {
                self.facts.push(Fact::Repeated { message: message.clone() });
                if let Some(place) = place {
                    self.note_unfiled(&message, &place).await?;
                }
            }
        }
        Ok(())
    }

    async fn item_state(&mut self, item_states: HashMap<(AccountId, String), Option<String>>) -> Result<()> {
        let mut set = Vec::new();
        for ((account, item), value) in item_states {
            let account = &account;
            match value {
                Some(value) => set.push(params![account, item, value]),
                None => drop(
                    self.run("DELETE FROM item_states WHERE account = $1 AND item = $2", params![account, item])
                        .await?,
                ),
            }
        }
        let sql =
            "INSERT INTO item_states VALUES {rows} ON CONFLICT (account, item) DO UPDATE SET value = excluded.value";
        self.write_rows(sql, set).await
    }
}
