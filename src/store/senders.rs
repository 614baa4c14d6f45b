//! What is known about senders: who has been written to, and whose promotions are wanted. Both belong to a mailbox's
//! person, or to the shared mailboxes together.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::Store;
use super::owners::same_owner;
use super::sql::{Row, params, quoted};
use crate::domain::id::{AccountId, KeyedHash, MessageId};
use crate::domain::message::Message;
use crate::domain::rule::{Promotions, SenderHistory};
use crate::domain::verdict::{Signal, Verdict};

/// The addresses by which a mail's sender may be known.
struct Addresses {
    from: Option<String>,
    correspondent: Option<String>,
}

/// The condition that a correction has the last word on its sender's promotions.
const STANDING: &str = "promotions IS NOT NULL AND replaced = 0";

impl Store {
    pub async fn sent_position(&self, account: &AccountId) -> Result<Option<String>> {
        let rows = self.read("SELECT position FROM sent_cursors WHERE account = $1", params![account]).await?;
        rows.first().map(|row| row.get("position")).transpose()
    }

    /// Remembers the recipients, in lower case, of the sent mail up to `position`.
    pub async fn note_written_to(
        &self,
        account: &AccountId,
        addresses: &[&str],
        position: &str,
        now: DateTime<Utc>,
    ) -> Result<()> {
        // Sorted, so that two writers cannot each wait for a row of the other's.
        let people: BTreeSet<_> = addresses.iter().map(|address| self.keys.hash("person", address)).collect();
        let mut tx = self.begin(now).await?;
        let rows = people.iter().map(|person| params![person, account]).collect();
        tx.run_rows("INSERT INTO recipients VALUES {rows} ON CONFLICT DO NOTHING", rows).await?;
        let sql = "INSERT INTO sent_cursors VALUES ($1, $2) ON CONFLICT (account) DO UPDATE SET position = $2";
        tx.run(sql, params![account, position]).await?;
        tx.commit().await
    }

    /// One for each message, in order. Only mail has any.
    pub async fn sender_histories(
        &self,
        account: &AccountId,
        messages: &[Option<&Message>],
    ) -> Result<Vec<SenderHistory>> {
        let addresses = |message: &Option<&Message>| {
            let mail = message.filter(|message| message.mail.is_some());
            let correspondent = mail.and_then(Message::correspondent).map(|person| person.address.clone());
            Addresses { from: mail.and_then(Message::mail_from), correspondent }
        };
        self.histories_of(account, messages.iter().map(addresses).collect()).await
    }

    /// Those of an account's triaged mails whose sender has since come to be somebody whose mail is never archived.
    /// A mail that a person has corrected to marketing is not among them.
    pub async fn protected(&self, messages: &[&MessageId]) -> Result<HashSet<MessageId>> {
        let sql = "SELECT id, account, from_address, sender, verdict FROM messages m WHERE id IN (VALUES {rows})
            AND NOT EXISTS (SELECT 1 FROM corrections c WHERE c.seq = m.seq AND c.label = 'marketing')";
        let rows = self.read_rows(sql, messages.iter().map(|&id| params![id]).collect()).await?;
        let addresses = |row: &Row| Ok(Addresses { from: row.get("from_address")?, correspondent: row.get("sender")? });
        let Some(account) = rows.first().map(|row| row.parse("account")).transpose()? else {
            return Ok(HashSet::new());
        };
        let sender_histories = self.histories_of(&account, rows.iter().map(addresses).collect::<Result<_>>()?).await?;
        let mut protected = HashSet::new();
        for (row, SenderHistory { written_to, promotions }) in rows.iter().zip(sender_histories) {
            let known = written_to || promotions == Some(Promotions::Wanted);
            if known && !row.maybe_json::<Verdict>("verdict")?.is_some_and(|verdict| verdict.has(Signal::Forged)) {
                protected.insert(row.parse("id")?);
            }
        }
        Ok(protected)
    }

    async fn histories_of(&self, account: &AccountId, mails: Vec<Addresses>) -> Result<Vec<SenderHistory>> {
        let hashed = |mail: &Addresses| -> Vec<_> {
            let addresses = mail.from.iter().chain(&mail.correspondent);
            addresses.map(|address| self.keys.hash("person", address.to_lowercase())).collect()
        };
        let people: Vec<_> = mails.iter().map(hashed).collect();
        let rows = people.iter().flatten().collect::<HashSet<_>>().into_iter().map(|person| params![person]).collect();
        let ours = same_owner("account", &quoted([account]));
        let sql =
            format!("SELECT person FROM recipients WHERE person IN (VALUES {{rows}}) AND (account = '' OR {ours})");
        let rows = self.read_rows(&sql, rows).await?;
        let written_to: HashSet<KeyedHash> = rows.iter().map(|row| row.parse("person")).collect::<Result<_>>()?;

        let senders: HashSet<_> = mails.iter().filter_map(|mail| mail.from.as_deref()).collect();
        let sql = &format!(
            "SELECT from_address, promotions FROM corrections WHERE from_address IN (VALUES {{rows}}) AND {STANDING}
            AND {ours} ORDER BY corrected_at"
        );
        let rows = self.read_rows(sql, senders.into_iter().map(|sender| params![sender]).collect()).await?;
        let promotions = by_sender(&rows)?;

        let sender_history = |(mail, people): (&Addresses, &Vec<KeyedHash>)| SenderHistory {
            written_to: people.iter().any(|person| written_to.contains(person)),
            promotions: mail.from.as_ref().and_then(|from| promotions.get(from)).copied(),
        };
        Ok(mails.iter().zip(&people).map(sender_history).collect())
    }

    /// By sender, all that the corrections which apply to this account say about promotions.
    pub async fn promotions(&self, account: &AccountId) -> Result<HashMap<String, Promotions>> {
        let ours = same_owner("account", "$1");
        let sql = format!(
            "SELECT from_address, promotions FROM corrections WHERE {STANDING} AND {ours} ORDER BY corrected_at"
        );
        by_sender(&self.read(&sql, params![account]).await?)
    }
}

fn by_sender(rows: &[Row]) -> Result<HashMap<String, Promotions>> {
    rows.iter().map(|row| Ok((row.get("from_address")?, row.parse("promotions")?))).collect()
}
