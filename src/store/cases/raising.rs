//! What time does to a case: it is raised while nobody takes it, and comes back when its snooze ends.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::{case_view, escalations, latest};
use crate::domain::action::{ActionState, Destination};
use crate::domain::case::{Actor, CaseChange};
use crate::domain::id::{AccountId, CaseId, NotificationId};
use crate::evidence::entry::Fact;
use crate::store::Store;
use crate::store::sql::params;

const AT_ONCE: usize = 100;

/// Where a case is raised to, and when it is due again.
pub struct Raise {
    pub channels: Vec<Destination>,
    pub next: DateTime<Utc>,
}

impl Store {
    /// Opens the cases whose snooze has ended, which are then due to be raised. Returns how many.
    pub async fn wake_cases(&self, now: DateTime<Utc>) -> Result<usize> {
        let due = "SELECT * FROM cases WHERE snoozed_until <= $1 LIMIT $2";
        if self.read(due, params![now, 1_u64]).await?.is_empty() {
            return Ok(0);
        }
        let mut tx = self.begin(now).await?;
        tx.reserve("cases", 0).await?;
        let rows = tx.lock(due, params![now, AT_ONCE]).await?;
        for row in &rows {
            let case = case_view(row)?;
            let sql = "UPDATE cases SET state = 'open', snoozed_until = NULL, raise_at = $2, reopened_at = $2,
                updated_at = $2 WHERE id = $1";
            tx.run(sql, params![&case.id, now]).await?;
            tx.note_change(&case, CaseChange::Reopened, &Actor::Deadline).await?;
        }
        tx.commit().await?;
        Ok(rows.len())
    }

    /// The accounts that have a case to be raised. None stands for the cases whose account is not known.
    pub async fn accounts_with_due_cases(&self, now: DateTime<Utc>) -> Result<Vec<Option<AccountId>>> {
        let sql = "SELECT DISTINCT origin FROM cases WHERE state = 'open' AND raise_at <= $1";
        self.read(sql, params![now]).await?.iter().map(|row| row.maybe_parse("origin")).collect()
    }

    /// Notifies again of an account's open cases that are due. `next` is given a case's channels and the number of
    /// this raise.
    pub async fn raise_cases(
        &self,
        account: Option<&AccountId>,
        next: impl Fn(&[Destination], usize) -> Raise,
        now: DateTime<Utc>,
    ) -> Result<usize> {
        let sql = "SELECT * FROM cases WHERE state = 'open' AND raise_at <= $1
            AND coalesce(origin, '') = coalesce($3, '') ORDER BY raise_at LIMIT $2";
        let mut tx = self.begin(now).await?;
        tx.reserve("cases", 0).await?;
        let (due, mut intents) = (tx.lock(sql, params![now, AT_ONCE, account]).await?, Vec::new());
        for row in &due {
            let (case, raised): (CaseId, _) = (row.parse("id")?, row.count("raised")? + 1);
            let Raise { channels, next } =
                next(&row.json::<Vec<_>>("channels").unwrap_or_default(), raised.try_into()?);
            tx.run("UPDATE cases SET raised = $2, raise_at = $3 WHERE id = $1", params![&case, raised, next]).await?;

            let mut notification = latest(row)?;
            // The cases that copies of one mail have opened are raised as one.
            let content = row.get::<Option<String>>("content")?.unwrap_or_else(|| notification.id.to_string());
            let cause = format!("{content} raised {raised}");
            (notification.id, notification.case_number) = (NotificationId::derive(&[&cause]), Some(row.count("seq")?));
            let reminder = match row.get::<Option<String>>("assignee")? {
                Some(person) => format!("This waits for {person}. "),
                None => "Nobody has taken this yet. ".into(),
            };
            notification.summary.insert_str(0, &reminder);
            intents.extend(escalations(&cause, &notification, channels));
            if let Some(message) = notification.message {
                tx.facts.push(Fact::CaseChanged { case, message, change: CaseChange::Raised, by: None, person: None });
            }
        }
        tx.plan(intents, ActionState::Ready).await?;
        tx.commit().await?;
        Ok(due.len())
    }
}
