//! Replies that wait for a calendar. Their messages are triaged already, so nothing behind them has to wait.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::sql::{json, params};
use super::{Queued, Store, Triaged};
use crate::domain::action::{ActionState, Mode};
use crate::domain::id::{AccountId, MessageId};
use crate::evidence::entry::Fact;

const AT_ONCE: usize = 100;

impl Store {
    /// It comes before the message is finished, so doing it again changes nothing.
    pub async fn defer_reply(&self, queued: &Queued, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        let sql = "INSERT INTO deferred_replies VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        tx.run(sql, params![queued.seq, &queued.id, &queued.account, now]).await?;
        tx.commit().await
    }

    /// Whether any message is queued besides those of this account up to `seq`.
    pub async fn has_queued_besides(&self, account: &AccountId, seq: u64) -> Result<bool> {
        let sql = "SELECT 1 FROM messages WHERE state = 'queued' AND (account <> $1 OR seq > $2) LIMIT 1";
        Ok(!self.read(sql, params![account, seq]).await?.is_empty())
    }

    pub async fn accounts_with_deferred_replies(&self) -> Result<Vec<AccountId>> {
        let rows = self.read("SELECT DISTINCT account FROM deferred_replies", params![]).await?;
        rows.iter().map(|row| row.parse("account")).collect()
    }

    /// An account's oldest, each with the time since which it has waited.
    pub async fn deferred_replies(&self, account: &AccountId) -> Result<Vec<(MessageId, DateTime<Utc>)>> {
        let sql = "SELECT d.message, d.since FROM deferred_replies d JOIN messages m ON m.seq = d.seq
            WHERE d.account = $1 AND m.state <> 'queued' ORDER BY d.seq LIMIT $2";
        self.read(sql, params![account, AT_ONCE])
            .await?
            .iter()
            .map(|row| Ok((row.parse("message")?, row.time("since")?)))
            .collect()
    }

    /// Stores the completed verdict and its reply. There is none for a message that has been erased meanwhile.
    pub async fn finish_deferred_reply(
        &self,
        message: &MessageId,
        answered: Option<Triaged>,
        mode: Mode,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let mut tx = self.begin(now).await?;
        let sql = "DELETE FROM deferred_replies WHERE message = $1 RETURNING seq";
        let waited = !tx.run(sql, params![message]).await?.is_empty();
        if let Some(Triaged { verdict, plan, receipts }) = answered.filter(|_| waited) {
            let sql = "UPDATE messages SET verdict = $2 WHERE id = $1 AND subject IS NOT NULL RETURNING seq";
            if tx.run(sql, params![message, json(&verdict)?]).await?.is_empty() {
                return tx.commit().await;
            }
            let (answer, signals) =
                (verdict.meeting.map(|it| it.answer), verdict.reasons.iter().map(|it| it.signal).collect());
            tx.facts.push(Fact::Consulted { message: message.clone(), answer, signals, receipts });
            if mode == Mode::Shadow {
                let replies = plan.mailbox.into_iter().chain(plan.proposal.map(|proposal| proposal.reply));
                tx.plan(replies.collect(), ActionState::Shadow).await?;
                return tx.commit().await;
            }
            // A mail that is corrected to a meeting may have had a draft before.
            let drafts = tx.anew(message, plan.mailbox).await?;
            tx.plan(drafts, ActionState::Ready).await?;
            if let Some(proposal) = plan.proposal {
                tx.propose(proposal).await?;
            }
            if tx.may_be_replayed(message).await? {
                tx.suspend_planned(0).await?;
            }
            for replaced in &plan.replaces {
                tx.retire_reply(replaced).await?;
            }
        }
        tx.commit().await
    }
}
