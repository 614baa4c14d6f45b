//! The health of what the job depends on besides its sources: channels, calendars, and a mailbox's actions.
//!
//! A part has a row from its first failure until its recovery has been announced. While it has, all of its actions
//! share one backoff, and one of them at a time tries whether it works again.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::sql::{Row, json, params};
use super::{Claimed, Store, Transaction};
use crate::domain::action::{ActionKind, ActionState, Destination, Effect, Intent};
use crate::domain::failure::{Failure, FailureKind};
use crate::evidence::entry::Fact;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10 * 60);
/// One action that a working service keeps choking on must not delay a new complaint for longer than this.
const LONGEST_FOR_NEW: Duration = Duration::from_secs(30);
/// A service that asks for a longer wait is asked again after this one.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// By its name.
    Calendar(String),
    /// Stored as it is in `actions`, so that the two tables can be joined.
    #[serde(untagged)]
    Destination(Destination),
}

#[derive(Debug, Clone)]
pub struct Outage {
    pub part: Part,
    /// In a mailbox each kind of action fails by itself: an archive that is full still takes drafts.
    pub kind: Option<ActionKind>,
    pub since: DateTime<Utc>,
    pub failure: Failure,
    pub is_due: bool,
    pub recovered: bool,
    /// The ledger has it.
    pub recorded: bool,
    pub alerted: bool,
}

/// When to try again after this failure, and the end of the wait that the service has asked for, if any.
pub(super) fn backoff(failure: &Failure, earlier_failures: u64, now: DateTime<Utc>) -> (DateTime<Utc>, DateTime<Utc>) {
    let doubled = (FIRST_BACKOFF * (1 << earlier_failures.min(16))).min(LONGEST_BACKOFF);
    let asked = failure.retry_after.map_or(DateTime::UNIX_EPOCH, |wait| now + wait.min(LONGEST_ASKED_WAIT));
    (asked.max(now + doubled.mul_f64(rand::random_range(1.0..1.25))), asked)
}

/// The SQL condition that an outage holds back the action `a` at the time `now`. One that was last tried after
/// `latest` has seen the clock set back.
pub(super) fn holds_back(now: &str, latest: &str) -> String {
    format!(
        "EXISTS (SELECT 1 FROM outages o WHERE o.part = a.destination AND o.kind IN ('', a.kind) AND o.recovered = 0
            AND o.tried_at <= {latest} AND CASE WHEN a.failures = 0 THEN o.new_due_at ELSE o.due_at END > {now})"
    )
}

pub(super) fn kind_column(kind: Option<ActionKind>) -> String {
    kind.map(|kind| kind.to_string()).unwrap_or_default()
}

/// A server that defers a recipient names them, and an outage's alert goes beyond the mailbox's audience.
fn without_addresses(failure: &Failure) -> Failure {
    let words: Vec<_> =
        failure.text.split(' ').map(|word| if word.contains('@') { "[address]" } else { word }).collect();
    Failure { text: words.join(" "), ..failure.clone() }
}

/// What a batch of attempts has shown of their destination.
#[derive(Default)]
pub(super) struct Findings(BTreeMap<Option<ActionKind>, Option<Failure>>);

impl Findings {
    pub fn add(&mut self, claimed: &Claimed, outcome: &Result<Effect, Failure>) {
        let (to, kind) = (&claimed.destination, claimed.action.kind());
        let failure = match (outcome, to) {
            (Ok(Effect::Skipped(_)), _) => return,
            (Ok(_), _) => None,
            (Err(Failure { kind: FailureKind::Permanent, .. }), _) if claimed.revived => return,
            // It goes on being tried, but the destination must not stop and recover without end for its sake.
            (Err(failure), _) if claimed.outlasted && failure.kind != FailureKind::Blocked => return,
            // One recipient was refused, or one answer was lost, and that action waits for a person.
            (
                Err(Failure { kind: FailureKind::Permanent | FailureKind::Unknown, .. }),
                Destination::Correspondent(_),
            ) => return,
            (Err(failure @ Failure { kind: FailureKind::Transient, .. }), Destination::Correspondent(_)) => {
                Some(without_addresses(failure))
            }
            (Err(failure), _) => Some(failure.clone()),
        };
        // In a batch of moves, one success shows that the folder works.
        let in_mailbox = matches!(to, Destination::Mailbox(_));
        let found = self.0.entry(in_mailbox.then_some(kind)).or_insert(failure.clone());
        if !in_mailbox || failure.is_none() {
            *found = failure;
        }
    }
}

impl Transaction<'_> {
    pub(super) async fn note_findings(&mut self, destination: &Destination, findings: Findings) -> Result<()> {
        for (kind, failure) in findings.0 {
            self.note_health(&Part::Destination(destination.clone()), kind, failure.as_ref()).await?;
        }
        Ok(())
    }

    async fn note_health(&mut self, part: &Part, kind: Option<ActionKind>, failure: Option<&Failure>) -> Result<()> {
        let key = params![json(part)?, kind_column(kind)];
        let before = self.lock("SELECT * FROM outages WHERE part = $1 AND kind = $2", key.clone()).await?.pop();
        let Some(failure) = failure else {
            if let Some(before) = before.filter(|row| row.flag("recovered").is_ok_and(|recovered| !recovered)) {
                self.run("UPDATE outages SET recovered = 1 WHERE part = $1 AND kind = $2", key).await?;
                self.revive(&outage(&before, self.now)?).await?;
            }
            return Ok(());
        };
        let failures = before.map_or(Ok(0), |row| row.count("failures"))?;
        let (due_at, asked) = backoff(failure, failures, self.now);
        let new_due_at = match failure.kind {
            // Repeating a refused password gets an account locked.
            FailureKind::Blocked => due_at,
            FailureKind::Permanent => asked,
            FailureKind::Transient | FailureKind::Unknown => due_at.min(self.now + LONGEST_FOR_NEW).max(asked),
        };
        let sql = "INSERT INTO outages (part, kind, since, failures, failure, error, tried_at, due_at, new_due_at)
            VALUES ($1, $2, $3, $4, $5, $6, $3, $7, $8) ON CONFLICT (part, kind) DO UPDATE
            SET failures = $4, failure = $5, error = $6, tried_at = $3, due_at = $7, new_due_at = $8, recovered = 0";
        let row = params![self.now, failures + 1, json(&failure.kind)?, failure.text.as_str(), due_at, new_due_at];
        self.run(sql, [key, row].concat()).await.map(drop)
    }
}

impl Store {
    pub async fn outages(&self, now: DateTime<Utc>) -> Result<Vec<Outage>> {
        let rows = self.read("SELECT * FROM outages ORDER BY since", params![]).await?;
        Ok(rows.iter().filter_map(|row| outage(row, now).ok()).collect())
    }

    pub async fn note_calendar(&self, name: &str, failure: Option<&Failure>, now: DateTime<Utc>) -> Result<()> {
        let part = Part::Calendar(name.into());
        if failure.is_none()
            && self.read("SELECT 1 FROM outages WHERE part = $1", params![json(&part)?]).await?.is_empty()
        {
            return Ok(());
        }
        let mut tx = self.begin(now).await?;
        tx.note_health(&part, None, failure).await?;
        tx.commit().await
    }

    /// Records that an outage, or its end, has been put into the ledger and announced.
    pub async fn announce_outage(
        &self,
        outage: &Outage,
        facts: Vec<Fact>,
        alerts: Vec<Intent>,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.reserve("actions", 0).await?;
        let key = params![json(&outage.part)?, kind_column(outage.kind)];
        let changed = if outage.recovered {
            tx.run("DELETE FROM outages WHERE part = $1 AND kind = $2 AND recovered = 1 RETURNING part", key).await?
        } else {
            let sql =
                "UPDATE outages SET recorded = 1, alerted = alerted | $3 WHERE part = $1 AND kind = $2 RETURNING part";
            tx.run(sql, [key, params![!alerts.is_empty()]].concat()).await?
        };
        if !changed.is_empty() {
            tx.facts = facts;
            tx.plan(alerts, ActionState::Ready).await?;
        }
        tx.commit().await
    }

    /// For a part that is no longer configured, or has nothing left to fail at.
    pub async fn forget_outage(
        &self,
        outage: &Outage,
        facts: Vec<Fact>,
        alerts: Vec<Intent>,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.reserve("actions", 0).await?;
        let sql = "DELETE FROM outages WHERE part = $1 AND kind = $2";
        tx.run(sql, params![json(&outage.part)?, kind_column(outage.kind)]).await?;
        tx.facts = facts;
        tx.plan(alerts, ActionState::Ready).await?;
        tx.commit().await
    }

    /// A start may follow a mended password, so every part is tried at once. The ledger is told again of each that
    /// still fails.
    pub async fn reconsider_outages(&self, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.run("UPDATE outages SET recorded = 0, due_at = 0, new_due_at = 0", params![]).await?;
        tx.commit().await
    }
}

fn outage(row: &Row, now: DateTime<Utc>) -> Result<Outage> {
    Ok(Outage {
        part: row.json("part")?,
        kind: row.get::<String>("kind")?.parse().ok(),
        since: row.time("since")?,
        failure: Failure::new(row.json("failure")?, row.get::<String>("error")?),
        is_due: row.time("due_at")? <= now || row.time("tried_at")? > now + super::outbox::CLOCK_SLACK,
        recovered: row.flag("recovered")?,
        recorded: row.flag("recorded")?,
        alerted: row.flag("alerted")?,
    })
}
