//! What is known about senders: whom the owner has written to, and what the owner has corrected.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use chrono::{DateTime, SubsecRound, Utc};
use serde::Serialize;

use super::sql::{Row, params};
use super::{Id, Store, Transaction};
use crate::evidence::entry::Fact;
use crate::id::{AccountId, ActionId, KeyedHash, MessageId};
use crate::message::Message;
use crate::rule::{Cause, Correction, Standing, domain_of, is_within};
use crate::verdict::{Label, Signal, Verdict};

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct CorrectionView {
    /// This and `message` are those of the mail that was corrected.
    pub seq: u64,
    pub message: MessageId,
    /// The From address that it is about.
    pub sender: String,
    /// What triage had made of the mail.
    pub was: Label,
    pub label: Label,
    pub cause: Cause,
    pub corrected_at: DateTime<Utc>,
}

/// Which archived mail to bring back.
#[derive(Debug, Default)]
pub struct Archived {
    /// An address, or a domain with its subdomains, in lower case.
    pub sender: Option<String>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

/// The addresses by which a mail's sender may be known.
struct Addresses {
    from: Option<String>,
    correspondent: Option<String>,
}

const CORRECTION: &str = "from_address, seq, message, was, label, cause, corrected_at";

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
        let rows = people.iter().map(|person| params![person]).collect();
        tx.run_rows("INSERT INTO written_to VALUES {rows} ON CONFLICT DO NOTHING", rows).await?;
        let sql = "INSERT INTO sent_cursors VALUES ($1, $2) ON CONFLICT (account) DO UPDATE SET position = $2";
        tx.run(sql, params![account, position]).await?;
        tx.commit().await
    }

    /// One for each message, in order. Only mail has any.
    pub async fn standings(&self, messages: &[Option<&Message>]) -> Result<Vec<Standing>> {
        let addresses = |message: &Option<&Message>| {
            let mail = message.filter(|message| message.mail.is_some());
            let correspondent = mail.and_then(Message::correspondent).map(|person| person.address.clone());
            Addresses { from: mail.and_then(Message::mail_from), correspondent }
        };
        self.standings_of(messages.iter().map(addresses).collect()).await
    }

    /// Those of these triaged mails whose sender has since come to be somebody whose mail is never archived.
    pub async fn protected(&self, messages: &[&MessageId]) -> Result<HashSet<MessageId>> {
        let sql = "SELECT id, from_address, sender, verdict FROM messages WHERE id IN (VALUES {rows})";
        let rows = self.read_rows(sql, messages.iter().map(|&id| params![id]).collect()).await?;
        let addresses = |row: &Row| Ok(Addresses { from: row.get("from_address")?, correspondent: row.get("sender")? });
        let standings = self.standings_of(rows.iter().map(addresses).collect::<Result<_>>()?).await?;
        let mut protected = HashSet::new();
        for (row, Standing { written_to, correction }) in rows.iter().zip(standings) {
            let known = written_to || correction.is_some_and(|correction| correction.label != Label::Marketing);
            if known && !row.maybe_json::<Verdict>("verdict")?.is_some_and(|verdict| verdict.has(Signal::Forged)) {
                protected.insert(row.parse("id")?);
            }
        }
        Ok(protected)
    }

    async fn standings_of(&self, mails: Vec<Addresses>) -> Result<Vec<Standing>> {
        let hashed = |mail: &Addresses| -> Vec<_> {
            let addresses = mail.from.iter().chain(&mail.correspondent);
            addresses.map(|address| self.keys.hash("person", address.to_lowercase())).collect()
        };
        let people: Vec<_> = mails.iter().map(hashed).collect();
        let rows = people.iter().flatten().collect::<HashSet<_>>().into_iter().map(|person| params![person]).collect();
        let rows = self.read_rows("SELECT person FROM written_to WHERE person IN (VALUES {rows})", rows).await?;
        let written_to: HashSet<KeyedHash> = rows.iter().map(|row| row.parse("person")).collect::<Result<_>>()?;

        let senders: HashSet<_> = mails.iter().filter_map(|mail| mail.from.as_deref()).collect();
        let sql = "SELECT from_address, was, label FROM corrections WHERE from_address IN (VALUES {rows})";
        let rows = self.read_rows(sql, senders.into_iter().map(|sender| params![sender]).collect()).await?;
        let corrections: HashMap<String, Correction> =
            rows.iter().map(|row| Ok((row.get("from_address")?, correction(row)?))).collect::<Result<_>>()?;

        let standing = |(mail, people): (&Addresses, &Vec<KeyedHash>)| Standing {
            written_to: people.iter().any(|person| written_to.contains(person)),
            correction: mail.from.as_ref().and_then(|from| corrections.get(from)).copied(),
        };
        Ok(mails.iter().zip(&people).map(standing).collect())
    }

    /// Teaches `label` for a mail's sender and, unless that is `marketing`, brings the mail back from the archive.
    ///
    /// None when the message is not a triaged mail with a sender.
    pub async fn correct(
        &self,
        message: &MessageId,
        label: Label,
        now: DateTime<Utc>,
    ) -> Result<Option<(CorrectionView, Vec<ActionId>)>> {
        let mut tx = self.begin(now).await?;
        let mut actions = Vec::new();
        if label != Label::Marketing {
            let sql = "SELECT id FROM actions WHERE message = $1 AND kind = 'archive' AND state IN ('ready', 'done')";
            for row in tx.run(sql, params![message]).await? {
                actions.extend(tx.undo(&Id { message: None, action: Some(row.parse("id")?) }).await?.actions);
            }
        }
        let Some(correction) = tx.teach(message, label, Cause::Command).await? else { return Ok(None) };
        tx.commit().await?;
        Ok(Some((correction, actions)))
    }

    /// As `undo`, for each archive that was done, or is waiting, within `which`.
    pub async fn undo_archives(&self, which: &Archived, teach: bool, now: DateTime<Utc>) -> Result<Vec<ActionId>> {
        let mut tx = self.begin(now).await?;
        let sql = "SELECT a.id, m.from_address FROM actions a JOIN messages m ON m.id = a.message
            WHERE a.kind = 'archive' AND a.state IN ('ready', 'done') AND a.updated_at >= $1 AND a.updated_at < $2
            ORDER BY a.seq";
        let (since, until) = (which.since.unwrap_or_default(), which.until.unwrap_or(DateTime::<Utc>::MAX_UTC));
        let (mut actions, mut mails) = (Vec::new(), Vec::new());
        for row in tx.run(sql, params![since, until]).await? {
            let from = row.get::<Option<String>>("from_address")?.unwrap_or_default();
            if which.sender.as_deref().is_none_or(|sender| sender == from || is_within(domain_of(&from), sender)) {
                let undone = tx.undo(&Id { message: None, action: Some(row.parse("id")?) }).await?;
                actions.extend(undone.actions);
                mails.extend(undone.unarchived.filter(|_| teach));
            }
        }
        for mail in &mails {
            tx.teach(mail, Label::Other, Cause::Undo).await?;
        }
        tx.commit().await?;
        Ok(actions)
    }

    /// Up to `limit` corrections of the mails after `seq`, in order.
    pub async fn corrections(&self, seq: u64, limit: usize) -> Result<Vec<CorrectionView>> {
        let sql = format!("SELECT {CORRECTION} FROM corrections WHERE seq > $1 ORDER BY seq LIMIT $2");
        self.read(&sql, params![seq, limit]).await?.iter().map(view).collect()
    }

    /// The correction of this mail's sender, whichever mail taught it.
    pub async fn correction_for(&self, message: &MessageId) -> Result<Option<CorrectionView>> {
        let sql = format!(
            "SELECT {CORRECTION} FROM corrections WHERE from_address = (SELECT from_address FROM messages WHERE id = $1)"
        );
        self.read(&sql, params![message]).await?.first().map(view).transpose()
    }

    /// Finds it by its sender, or by the id or `seq` of its mail.
    pub async fn withdraw_correction(&self, text: &str, now: DateTime<Utc>) -> Result<Option<CorrectionView>> {
        let text = text.trim().to_lowercase();
        let mut tx = self.begin(now).await?;
        let sql = format!(
            "DELETE FROM corrections WHERE from_address = $1 OR message = $1 OR seq = $2 RETURNING {CORRECTION}"
        );
        let Some(row) = tx.run(&sql, params![text.as_str(), text.parse::<i64>().ok()]).await?.pop() else {
            return Ok(None);
        };
        tx.facts.push(Fact::CorrectionWithdrawn { message: row.parse("message")? });
        tx.commit().await?;
        view(&row).map(Some)
    }
}

impl Transaction<'_> {
    /// None when nothing was learned.
    pub(super) async fn teach(
        &mut self,
        message: &MessageId,
        label: Label,
        cause: Cause,
    ) -> Result<Option<CorrectionView>> {
        let sql = "SELECT seq, from_address, verdict FROM messages
            WHERE id = $1 AND from_address IS NOT NULL AND verdict IS NOT NULL";
        let Some(mail) = self.run(sql, params![message]).await?.pop() else { return Ok(None) };
        let (sender, was) = (mail.get::<String>("from_address")?, mail.json::<Verdict>("verdict")?.label);
        let sql = "SELECT was, label FROM corrections WHERE from_address = $1";
        let earlier = self.lock(sql, params![sender.as_str()]).await?.first().map(correction).transpose()?;
        let Some(Correction { was, label }) = (Correction { was, label }).after(earlier, cause) else {
            return Ok(None);
        };

        let sql = format!(
            "INSERT INTO corrections ({CORRECTION}) VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (from_address)
            DO UPDATE SET seq = $2, message = $3, was = $4, label = $5, cause = $6, corrected_at = $7
            RETURNING {CORRECTION}"
        );
        let seq = mail.count("seq")?;
        let row = params![sender, seq, message, was.to_string(), label.to_string(), cause.to_string(), self.now];
        self.facts.push(Fact::Corrected { message: message.clone(), label, cause });
        view(&self.one(&sql, row).await?).map(Some)
    }
}

fn correction(row: &Row) -> Result<Correction> {
    Ok(Correction { was: row.parse("was")?, label: row.parse("label")? })
}

fn view(row: &Row) -> Result<CorrectionView> {
    Ok(CorrectionView {
        seq: row.count("seq")?,
        message: row.parse("message")?,
        sender: row.get("from_address")?,
        was: row.parse("was")?,
        label: row.parse("label")?,
        cause: row.parse("cause")?,
        corrected_at: row.time("corrected_at")?.trunc_subsecs(0),
    })
}
