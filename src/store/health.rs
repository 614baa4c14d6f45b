//! Each source's health, and the one alert for each stop and each recovery.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::Store;
use super::sql::params;
use crate::domain::action::{ActionState, Intent};
use crate::domain::failure::{Failure, FailureKind};
use crate::evidence::entry::{Component, Fact};
use crate::evidence::receipt::Receipt;

/// How grave a source's failure is. Each step up raises an alert, whatever was told before. `alerted` holds the number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    /// New mail still comes in.
    Partial = 1,
    Stopped = 2,
    /// A refused credential needs a person.
    Refused = 3,
}

/// How one sync ended.
#[derive(Debug)]
pub struct SyncReport {
    pub source: String,
    pub component: Component,
    pub failure: Option<Failure>,
    /// It got through the inbox, whatever else has failed.
    pub reached: bool,
    pub receipts: Vec<Receipt>,
    /// It was this process's first, or it brought messages. Other good syncs are only counted.
    pub notable: bool,
    /// When the source counts as stopped if no other sync has completed.
    pub fresh_until: DateTime<Utc>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HealthChange {
    Failing { since: DateTime<Utc>, failure: Failure, severity: Severity },
    Recovered { since: DateTime<Utc> },
}

impl Store {
    /// Whether the source's last sync failed altogether.
    pub async fn has_stopped(&self, source: &str) -> Result<bool> {
        Ok(!self
            .read("SELECT 1 FROM health WHERE source = $1 AND error IS NOT NULL AND partial = 0", params![source])
            .await?
            .is_empty())
    }

    /// A start clears every failure from the ledger's view. This tells it again of each of these sources whose last
    /// sync failed, until one succeeds.
    pub async fn restate_failures(&self, sources: &[(&str, &Component)], now: DateTime<Utc>) -> Result<()> {
        let mut facts = Vec::new();
        for row in self.read("SELECT source, alerted FROM health WHERE error IS NOT NULL", params![]).await? {
            let (name, is_refused) = (row.get::<String>("source")?, row.count("alerted")? == Severity::Refused as u64);
            let failure = Some(if is_refused { FailureKind::Blocked } else { FailureKind::Transient });
            let component = sources.iter().find(|(source, _)| *source == name).map(|&(_, it)| it.clone());
            facts.extend(component.map(|component| Fact::HealthChanged { component, failure }));
        }
        if facts.is_empty() { Ok(()) } else { self.record(facts, now).await }
    }

    pub async fn count_ignored(&self, source: &str, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        let sql = "INSERT INTO health (source, ignored) VALUES ($1, 1) ON CONFLICT (source) DO UPDATE SET ignored = health.ignored + 1";
        tx.run(sql, params![source]).await?;
        tx.commit().await
    }

    /// Records a sync and, in the same commit, the intents that `alerts` makes of a change in health.
    pub async fn record_sync(
        &self,
        report: SyncReport,
        alert_after: Duration,
        alerts: impl FnOnce(&HealthChange) -> Vec<Intent>,
        now: DateTime<Utc>,
    ) -> Result<Option<HealthChange>> {
        let SyncReport { source, component, failure, reached, receipts, notable, fresh_until } = report;
        let mut tx = self.begin(now).await?;
        let sql = "INSERT INTO health (source) VALUES ($1) ON CONFLICT (source) DO UPDATE SET source = $1
            RETURNING quiet, failing_since, alerted";
        let before = tx.one(sql, params![source.as_str()]).await?;
        let (quiet, alerted) = (before.count("quiet")?, before.flag("alerted")?);
        let failing_since = before.maybe_time("failing_since")?;
        let since = failing_since.unwrap_or(now);
        let recorded = notable || failure.is_some() || failing_since.is_some();
        if recorded {
            tx.facts.push(Fact::Synced {
                source: component,
                failure: failure.as_ref().map(|f| f.kind),
                quiet,
                receipts,
            });
        }

        let change = if let Some(failure) = failure {
            let severity = match failure.kind {
                FailureKind::Blocked => Severity::Refused,
                _ if reached => Severity::Partial,
                _ => Severity::Stopped,
            };
            // An outage may pass by itself; a refused credential will not.
            let is_due = severity == Severity::Refused || since + alert_after <= now;
            let (level, told) = (if is_due { severity as u64 } else { 0 }, before.count("alerted")?);
            let sql = "UPDATE health SET quiet = 0, error = $2, failing_since = $3, alerted = $4, partial = $5
                WHERE source = $1";
            tx.run(sql, params![source, failure.text.as_str(), since, told.max(level), reached]).await?;
            (level > told).then_some(HealthChange::Failing { since, failure, severity })
        } else {
            let sql =
                "UPDATE health SET last_sync = $2, fresh_until = $3, quiet = $4, error = NULL, failing_since = NULL,
                alerted = 0, replayed_through = CASE WHEN replayed_through = $5
                    THEN (SELECT value FROM counters WHERE name = 'messages') ELSE replayed_through END
                WHERE source = $1";
            tx.run(sql, params![source, now, fresh_until, if recorded { 0 } else { quiet + 1 }, i64::MAX]).await?;
            alerted.then_some(HealthChange::Recovered { since })
        };
        tx.plan(change.as_ref().map(alerts).unwrap_or_default(), ActionState::Ready).await?;
        tx.commit().await?;
        Ok(change)
    }
}
