//! Corrections: a person's word on one mail, and what it says of that sender's promotions.

use anyhow::Result;
use chrono::{DateTime, SubsecRound, Utc};
use serde::Serialize;

use super::owners::same_owner;
use super::sql::{Row, json, params};
use super::{Id, Store, Transaction};
use crate::domain::case::{Actor, Operation};
use crate::domain::id::{AccountId, ActionId, MessageId};
use crate::domain::rule::{Cause, Promotions, domain_of, is_within};
use crate::domain::verdict::{Label, Verdict};
use crate::evidence::entry::Fact;
use crate::triage::personal::Lesson;

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct CorrectionView {
    /// This and `message` are those of the mail that was corrected.
    pub seq: u64,
    pub message: MessageId,
    /// The mail's From address.
    pub sender: String,
    /// What triage had made of the mail.
    pub was: Label,
    pub label: Label,
    /// Whether that sender's promotions are wanted, or null if this correction says nothing about them.
    pub promotions_wanted: Option<bool>,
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

/// A triaged mail with a sender, which is all that can be corrected.
pub(super) struct Correctable {
    pub seq: u64,
    pub id: MessageId,
    pub account: AccountId,
    pub received_at: DateTime<Utc>,
    sender: String,
    /// Its verdict now, and the one that triage gave it.
    pub verdict: Verdict,
    pub first_verdict: Verdict,
}

impl Store {
    /// As the operator's `undo`, for each archive that was done, or is waiting, within `which`.
    pub async fn undo_archives(&self, which: &Archived, teach: bool, now: DateTime<Utc>) -> Result<Vec<ActionId>> {
        let mut tx = self.begin(now).await?;
        let sql = "SELECT a.id, a.message, m.from_address FROM actions a JOIN messages m ON m.id = a.message
            WHERE a.kind = 'archive' AND a.state IN ('ready', 'done') AND a.updated_at >= $1 AND a.updated_at < $2
            ORDER BY a.seq";
        let (since, until) = (which.since.unwrap_or_default(), which.until.unwrap_or(DateTime::<Utc>::MAX_UTC));
        let (mut actions, mut mails) = (Vec::new(), Vec::new());
        for row in tx.run(sql, params![since, until]).await? {
            let from = row.get::<Option<String>>("from_address")?.unwrap_or_default();
            if which.sender.as_deref().is_none_or(|sender| sender == from || is_within(domain_of(&from), sender)) {
                let undone = tx.undo(&Id { message: None, action: Some(row.parse("id")?) }).await?;
                tx.note_request(Operation::Undo, Some(&row.parse("message")?), &undone.actions, &Actor::Operator)
                    .await?;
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

    /// Up to `limit` corrections of the mails after `seq`, in order. Of those about one sender's promotions, it
    /// gives only the latest.
    pub async fn corrections(&self, seq: u64, limit: usize) -> Result<Vec<CorrectionView>> {
        let visible = self.visible("account");
        let sql =
            format!("SELECT * FROM corrections WHERE seq > $1 AND replaced = 0 AND {visible} ORDER BY seq LIMIT $2");
        self.read(&sql, params![seq, limit]).await?.iter().map(view).collect()
    }

    /// This mail's own correction or, if it has none, the one about its sender's promotions.
    pub async fn correction_for(&self, message: &MessageId) -> Result<Option<CorrectionView>> {
        let sql = format!(
            "SELECT c.* FROM messages m JOIN corrections c ON c.from_address = m.from_address
            WHERE m.id = $1 AND (c.seq = m.seq OR (c.promotions IS NOT NULL AND c.replaced = 0 AND {})) AND {}
            ORDER BY c.seq <> m.seq LIMIT 1",
            same_owner("c.account", "m.account"),
            self.visible("c.account")
        );
        self.read(&sql, params![message]).await?.first().map(view).transpose()
    }

    /// Withdraws all of a sender's corrections, or that of the mail with this id or `seq` together with those that it
    /// has replaced. Each mail gets its first label back and stays where it is. Returns the latest of them.
    pub async fn withdraw_correction(
        &self,
        text: &str,
        actor: &Actor,
        now: DateTime<Utc>,
    ) -> Result<Option<CorrectionView>> {
        let text = text.trim().to_lowercase();
        let mut tx = self.begin(now).await?;
        tx.hold_corrections().await?;
        let sql = format!(
            "DELETE FROM corrections WHERE (from_address = $1 OR message = $1 OR seq = $2) AND {} RETURNING *",
            self.visible("account")
        );
        let mut rows = tx.run(&sql, params![text.as_str(), text.parse::<i64>().ok()]).await?;
        rows.sort_by_cached_key(|row| (row.time("corrected_at").ok(), row.count("seq").ok()));
        let Some(last) = rows.last() else { return Ok(None) };
        let latest = view(last)?;
        if latest.promotions_wanted.is_some() && !last.flag("replaced")? {
            let ours = same_owner("account", "$2");
            let sql =
                format!("DELETE FROM corrections WHERE from_address = $1 AND replaced = 1 AND {ours} RETURNING *");
            let account: AccountId = last.parse("account")?;
            rows.extend(tx.run(&sql, params![latest.sender.as_str(), &account]).await?);
        }
        for row in &rows {
            let message: MessageId = row.parse("message")?;
            let sql = "UPDATE messages SET verdict = coalesce($2, verdict) WHERE id = $1";
            tx.run(sql, params![&message, row.get::<Option<String>>("first_verdict")?]).await?;
            tx.remove_example(&message).await?;
            tx.facts.push(Fact::CorrectionWithdrawn { message: message.clone() });
            tx.note_request(Operation::WithdrawCorrection, Some(&message), &[], actor).await?;
        }
        tx.commit().await?;
        Ok(Some(latest))
    }
}

impl Transaction<'_> {
    /// Notes that a mail was brought back from the archive. That says only that it should have stayed, so it keeps
    /// triage's label.
    pub(super) async fn teach(&mut self, message: &MessageId, label: Label, cause: Cause) -> Result<()> {
        if let Some(mail) = self.correctable(message).await? {
            self.record_correction(&mail, label, cause, None).await?;
        }
        Ok(())
    }

    /// Whoever changes corrections or examples holds this counter, so no two wait for each other's rows.
    pub(super) async fn hold_corrections(&mut self) -> Result<()> {
        self.reserve("corrections", 0).await.map(drop)
    }

    pub(super) async fn correctable(&mut self, message: &MessageId) -> Result<Option<Correctable>> {
        self.hold_corrections().await?;
        let sql = format!(
            "SELECT m.seq, m.account, m.received_at, m.from_address, m.verdict,
                coalesce(c.first_verdict, m.verdict) AS first_verdict
            FROM messages m LEFT JOIN corrections c ON c.seq = m.seq
            WHERE m.id = $1 AND m.from_address IS NOT NULL AND m.verdict IS NOT NULL AND {}",
            self.store.visible("m.account")
        );
        let Some(row) = self.run(&sql, params![message]).await?.pop() else { return Ok(None) };
        Ok(Some(Correctable {
            seq: row.count("seq")?,
            id: message.clone(),
            account: row.parse("account")?,
            received_at: row.time("received_at")?,
            sender: row.get("from_address")?,
            verdict: row.json("verdict")?,
            first_verdict: row.json("first_verdict")?,
        }))
    }

    /// `verdict` takes the place of triage's own.
    pub(super) async fn record_correction(
        &mut self,
        mail: &Correctable,
        label: Label,
        cause: Cause,
        verdict: Option<&Verdict>,
    ) -> Result<CorrectionView> {
        let Correctable { seq, id, account, sender, first_verdict, .. } = mail;
        let promotions = Promotions::taught(first_verdict, mail.verdict.label, label);
        if promotions.is_some() {
            let ours = same_owner("account", "$2");
            let sql = format!(
                "UPDATE corrections SET replaced = 1
                WHERE from_address = $1 AND promotions IS NOT NULL AND replaced = 0 AND {ours}"
            );
            self.run(&sql, params![sender.as_str(), account]).await?;
        }
        self.run(
            "UPDATE messages SET verdict = $2 WHERE id = $1",
            params![id, json(verdict.unwrap_or(first_verdict))?],
        )
        .await?;
        let sql = "INSERT INTO corrections VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 0)
            ON CONFLICT (seq) DO UPDATE SET label = $6, cause = $7, corrected_at = $8, first_verdict = $9,
                promotions = coalesce($10, corrections.promotions),
                replaced = CASE WHEN $10 IS NULL THEN corrections.replaced ELSE 0 END
            RETURNING *";
        let row = params![
            *seq,
            id,
            account,
            sender.as_str(),
            first_verdict.label.to_string(),
            label.to_string(),
            cause.to_string(),
            self.now,
            verdict.map(|_| json(first_verdict)).transpose()?,
            promotions.map(|it| it.to_string())
        ];
        self.add_example(id, if cause == Cause::Command { Lesson::Is(label) } else { Lesson::NotMarketing }).await?;
        self.facts.push(Fact::Corrected { message: id.clone(), label, cause });
        view(&self.one(sql, row).await?)
    }
}

fn view(row: &Row) -> Result<CorrectionView> {
    Ok(CorrectionView {
        seq: row.count("seq")?,
        message: row.parse("message")?,
        sender: row.get("from_address")?,
        was: row.parse("was")?,
        label: row.parse("label")?,
        promotions_wanted: row.maybe_parse("promotions")?.map(|it: Promotions| it == Promotions::Wanted),
        cause: row.parse("cause")?,
        corrected_at: row.time("corrected_at")?.trunc_subsecs(0),
    })
}
