//! What piles up behind a destination that fails: which of it is tried again, and which is no longer wanted.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::outages::{Outage, Part, kind_column};
use super::sql::{Value, json, kinds, params};
use super::{Store, Transaction};
use crate::domain::action::{Action, ActionKind, Intent};
use crate::domain::failure::FailureKind;
use crate::domain::id::NotificationId;
use crate::domain::notification::Notification;
use crate::evidence::entry::Fact;

/// The actions of an outage. It takes the parameters that `of` gives.
const ITS_ACTIONS: &str = "destination = $1 AND $2 IN ('', kind) AND updated_at >= $3";

fn of(outage: &Outage, since: DateTime<Utc>) -> Result<Vec<Value>> {
    Ok(params![json(&outage.part)?, kind_column(outage.kind), since])
}

/// Nothing that is addressed to a correspondent is ever repeated unasked.
fn refused() -> String {
    // SQLite uses the index `actions_stuck` only where its condition is spelt out.
    format!(
        "{ITS_ACTIONS} AND state IN ('failed', 'unknown') AND state = 'failed' AND revived = 0 AND kind IN ({})",
        kinds(|kind| !kind.reaches_correspondent())
    )
}

/// A case's first escalation has the id that follows from its message.
fn is_reminder(notification: &Notification) -> bool {
    notification.message.as_ref().is_some_and(|message| notification.id != NotificationId::derive(&[message.as_str()]))
}

impl Transaction<'_> {
    /// Queues again all that a destination refused during an outage which has just ended.
    pub(super) async fn revive(&mut self, outage: &Outage) -> Result<()> {
        let announced = u8::from(outage.alerted);
        let sql = format!(
            "UPDATE actions SET due_at = not_before, outlasted = CASE WHEN failures > 0 THEN {announced} ELSE 0 END
            WHERE {ITS_ACTIONS} AND state = 'ready' AND lease IS NULL AND outlasted = 0"
        );
        self.run(&sql, of(outage, DateTime::UNIX_EPOCH)?).await?;
        self.requeue_refused(&refused(), of(outage, outage.since)?, true).await.map(drop)
    }

    async fn requeue_refused(&mut self, which: &str, params: Vec<Value>, revived: bool) -> Result<bool> {
        let revived = u8::from(revived);
        let sql = format!(
            "UPDATE actions SET state = 'ready', due_at = 0, revived = {revived} WHERE {which} RETURNING id, message"
        );
        let rows = self.run(&sql, params).await?;
        for row in &rows {
            self.facts.push(Fact::Requeued { message: row.maybe_parse("message")?, action: Some(row.parse("id")?) });
        }
        Ok(!rows.is_empty())
    }

    /// Whether an escalation has become pointless, since somebody took its case while it waited.
    pub(super) async fn is_overtaken(&mut self, action: &Action, was_delayed: bool) -> Result<bool> {
        let Action::Escalate { notification } = action else { return Ok(false) };
        let Some(case) = notification.case.as_ref().filter(|_| was_delayed || is_reminder(notification)) else {
            return Ok(false);
        };
        Ok(!self.run("SELECT 1 FROM cases WHERE id = $1 AND state <> 'open'", params![case]).await?.is_empty())
    }

    /// Leaves out each reminder to a channel that has yet to take an earlier escalation of the same case.
    pub(super) async fn without_piled_up_reminders(&mut self, intents: Vec<Intent>) -> Result<Vec<Intent>> {
        let mut kept = Vec::with_capacity(intents.len());
        for intent in intents {
            if matches!(&intent.action, Action::Escalate { notification } if is_reminder(notification)) {
                let sql = "SELECT 1 FROM actions a JOIN outages o ON o.part = a.destination AND o.recovered = 0
                    WHERE a.message = $1 AND a.destination = $2 AND a.kind = $3
                    AND (a.state = 'ready' OR (a.state = 'failed' AND a.revived = 0 AND a.updated_at >= o.since))";
                let params =
                    params![intent.message.as_ref(), json(&intent.destination)?, ActionKind::Escalate.to_string()];
                if !self.run(sql, params).await?.is_empty() {
                    continue;
                }
            }
            kept.push(intent);
        }
        Ok(kept)
    }
}

impl Store {
    /// Sees to it that one action will try whether a destination works again, and that those which wait say why.
    /// Returns false when it has no action left to try with.
    pub async fn probe(&self, outage: &Outage, now: DateTime<Utc>) -> Result<bool> {
        if matches!(outage.part, Part::Calendar(_)) {
            return Ok(true);
        }
        let sql = format!(
            "SELECT count(*) AS ready, count(*) FILTER (WHERE note IS NULL AND lease IS NULL) AS unexplained
            FROM actions WHERE state = 'ready' AND {ITS_ACTIONS}"
        );
        let all = of(outage, DateTime::UNIX_EPOCH)?;
        let Some(counts) = self.read(&sql, all.clone()).await?.pop() else { return Ok(true) };
        if counts.count("unexplained")? > 0 && !outage.is_due && outage.failure.kind != FailureKind::Permanent {
            let sql = format!(
                "UPDATE actions SET note = $4 WHERE state = 'ready' AND note IS NULL AND lease IS NULL AND {ITS_ACTIONS}"
            );
            let mut tx = self.begin(now).await?;
            tx.run(&sql, [all, params![format!("it waits, since {}", outage.failure.text)]].concat()).await?;
            tx.commit().await?;
        }
        if counts.count("ready")? > 0 {
            return Ok(true);
        }
        let (refused, params) = (refused(), of(outage, outage.since)?);
        if self.read(&format!("SELECT 1 FROM actions WHERE {refused} LIMIT 1"), params.clone()).await?.is_empty() {
            return Ok(false);
        }
        if outage.is_due {
            let mut tx = self.begin(now).await?;
            // They take turns, since the destination may refuse one of them for a reason of its own.
            let one = format!("seq = (SELECT seq FROM actions WHERE {refused} ORDER BY failures, seq LIMIT 1)");
            tx.requeue_refused(&one, params, false).await?;
            tx.commit().await?;
        }
        Ok(true)
    }
}
