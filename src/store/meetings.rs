//! The times that replies have promised, and withdrawing the replies that a later message has put out of date.

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use super::holds::commitment;
use super::owners::same_person;
use super::sql::{Row, json, params};
use super::{Store, Transaction, persist};
use crate::domain::action::{Action, ActionKind, ActionState, Destination, Intent, Mode, Skip};
use crate::domain::case::{Actor, ApprovalState};
use crate::domain::id::{AccountId, ActionId, KeyedHash, MessageId, NotificationId};
use crate::domain::notification::{Notification, NotificationKind};
use crate::domain::text;
use crate::meeting::answer::Outcome;
use crate::meeting::hold::{self, Claim, Commitment, Earlier, Relevance};

/// An update may still come for a meeting that is over.
const KEPT_AFTER_END: TimeDelta = TimeDelta::days(30);
const KEPT_WITHOUT_END: TimeDelta = TimeDelta::days(366);

/// The message that makes a claim.
pub struct Claimant<'a> {
    pub message: &'a MessageId,
    pub account: &'a AccountId,
    pub mode: Mode,
    /// Who is told of trouble with its reply, or of a draft that it puts out of date and that cannot be withdrawn.
    pub channels: Vec<Destination>,
}

impl Store {
    /// Hands `answer` the claim's relevance, and records what the outcome holds and replaces.
    ///
    /// It comes before the message is finished, so doing it again for the same message changes nothing.
    pub async fn claim_meeting(
        &self,
        claimant: Claimant<'_>,
        claim: &Claim,
        answer: impl Fn(&Relevance) -> Outcome,
        now: DateTime<Utc>,
    ) -> Result<Outcome> {
        persist(|| self.try_claim_meeting(&claimant, claim, &answer, now)).await
    }

    async fn try_claim_meeting(
        &self,
        claimant: &Claimant<'_>,
        claim: &Claim,
        answer: impl Fn(&Relevance) -> Outcome,
        now: DateTime<Utc>,
    ) -> Result<Outcome> {
        let Claimant { message, account, .. } = *claimant;
        let names = [self.keys.hash("meeting", &claim.meeting), self.keys.hash("meeting person", &claim.person)];
        let mut tx = self.begin(now).await?;
        tx.reserve("meetings", 1).await?;
        tx.run("DELETE FROM meetings WHERE keep_until < $1 OR message = $2", params![now, message]).await?;
        let relevance = hold::relevance(claim, &tx.earlier(claimant, claim, &names).await?, now);
        let outcome = answer(&relevance);
        if let Relevance::Current(current) = relevance {
            for earlier in &current.replaces {
                let sql = "UPDATE meetings SET replaced_by = $2, channels = $3 WHERE message = $1";
                tx.run(sql, params![earlier, message, json(&claimant.channels)?]).await?;
            }
            for (series, holds) in &current.shortens {
                tx.run("UPDATE meetings SET holds = $2 WHERE message = $1", params![series, json(holds)?]).await?;
            }
            let (from, until) =
                (outcome.holds.iter().map(|s| s.start).min(), outcome.holds.iter().map(|s| s.end).max());
            let keep_until = claim.ends.map_or(now + KEPT_WITHOUT_END, |end| end.max(now) + KEPT_AFTER_END);
            let ([meeting, person], revision) = (&names, claim.revision.as_ref().map(json).transpose()?);
            let sql = "INSERT INTO meetings (message, account, meeting, person, revision, holds, holds_from,
                holds_until, keep_until, channels, searched_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
            let (holds, channels) = (json(&outcome.holds)?, json(&claimant.channels)?);
            tx.run(
                sql,
                params![message, account, meeting, person, revision, holds, from, until, keep_until, channels, now],
            )
            .await?;
        }
        tx.commit().await?;
        Ok(outcome)
    }
}

impl Transaction<'_> {
    async fn earlier(
        &mut self,
        claimant: &Claimant<'_>,
        claim: &Claim,
        names: &[KeyedHash; 2],
    ) -> Result<Vec<Earlier>> {
        let void = if claimant.mode == Mode::Act { ActionState::Shadow } else { ActionState::Skipped };
        let sql = &format!(
            "SELECT message, account, meeting, person, revision, holds, {} AS commitment FROM meetings m
            WHERE (meeting = $2 OR (holds_until >= $3 AND holds_from <= $4))
            AND (replaced_by IS NULL OR replaced_by = $1) AND {}",
            commitment(void)?,
            same_person("m.account", "$5")
        );
        let ([meeting, person], (from, until)) = (names, claim.window.map(|window| (window.start, window.end)).unzip());
        let params = params![claimant.message, meeting, from, until, claimant.account];
        let mut rows = self.run(sql, params).await?;
        // With `ORDER BY`, SQLite would walk every meeting that is kept.
        rows.sort_by_cached_key(|row| row.get::<String>("message").ok());
        let earlier = |row: &Row| {
            let commitment = row.parse("commitment")?;
            Ok(Earlier {
                message: row.parse("message")?,
                same_meeting: row.parse::<KeyedHash>("meeting")? == *meeting,
                same_account: row.parse::<AccountId>("account")? == *claimant.account,
                same_person: row.parse::<KeyedHash>("person")? == *person,
                revision: row.maybe_json("revision")?,
                holds: if commitment == Commitment::None { Vec::new() } else { row.json("holds")? },
                commitment,
            })
        };
        rows.iter().map(earlier).collect()
    }

    /// If a later message has replaced this one, calls off its reply or withdraws its draft, and returns true.
    ///
    /// A draft that is being written is left for the call that follows its attempt.
    pub(super) async fn retire_reply(&mut self, message: &MessageId) -> Result<bool> {
        let sql = "SELECT message FROM meetings WHERE message = $1 AND replaced_by IS NOT NULL";
        if self.run(sql, params![message]).await?.is_empty() {
            return Ok(false);
        }
        for row in
            self.run("SELECT id FROM approvals WHERE message = $1 AND state = 'pending'", params![message]).await?
        {
            self.decide(&row.parse("id")?, ApprovalState::Cancelled, None, &Actor::Sender).await?;
        }
        let sql = "SELECT id, kind, destination, state, attempts, lease, read_back FROM actions
            WHERE message = $1 AND kind IN ('draft', 'send') ORDER BY seq";
        for row in self.lock(sql, params![message]).await? {
            let (action, kind): (ActionId, ActionKind) = (row.parse("id")?, row.parse("kind")?);
            let may_have_run = row.get::<Option<String>>("lease")?.is_some()
                || (kind == ActionKind::Draft && row.count("attempts")? > 0);
            match (row.parse("state")?, row.maybe_parse("read_back")?) {
                (ActionState::Ready, _) if !may_have_run => {
                    self.skip(action, kind, Some(message.clone()), Skip::Replaced).await?
                }
                (ActionState::Done, Some(content)) => {
                    let withdraw = Action::Withdraw { draft: action.clone(), content };
                    let undo = Intent::undoing(&action, message.clone(), row.json("destination")?, withdraw);
                    self.plan(vec![undo], ActionState::Ready).await?;
                }
                _ => {}
            }
        }
        Ok(true)
    }

    /// Tells the owner of an out-of-date draft that the mailbox has no way to withdraw.
    pub(super) async fn report_stale_draft(&mut self, message: &MessageId) -> Result<()> {
        let sql =
            "SELECT e.channels, e.replaced_by, m.source, m.subject FROM meetings e JOIN messages m ON m.id = e.message
            WHERE e.message = $1 AND e.replaced_by IS NOT NULL";
        let Some(row) = self.run(sql, params![message]).await?.pop() else { return Ok(()) };
        let (cause, by): (_, MessageId) = (format!("stale draft {message}"), row.parse("replaced_by")?);
        let subject = text::one_line(&row.get::<Option<String>>("subject")?.unwrap_or_default(), 120);
        let notification = Notification {
            message: Some(by),
            ..Notification::new(
                NotificationId::derive(&[&cause]),
                NotificationKind::Message,
                &row.get::<String>("source")?,
                format!("Delete the earlier draft that answers \"{subject}\""),
                "The meeting has been changed or cancelled, and this mailbox does not let Postroom remove a draft."
                    .into(),
            )
        };
        let notify =
            |to| Intent::new(&cause, Some(message), to, &cause, Action::Notify { notification: notification.clone() });
        let channels: Vec<Destination> = row.json("channels")?;
        self.plan(channels.into_iter().map(notify).collect(), ActionState::Ready).await
    }
}
