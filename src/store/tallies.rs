//! Running counts of labels and actions, so that a chart or a digest costs the same however much is stored.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use chrono::{DateTime, DurationRound, TimeDelta, Utc};

use super::sql::params;
use super::{Store, Transaction};
use crate::domain::action::{ActionKind, ActionState};
use crate::domain::id::MessageId;
use crate::evidence::entry::Fact;

const STEP: TimeDelta = TimeDelta::minutes(15);

pub struct Tally {
    pub at: DateTime<Utc>,
    /// A label; or `archive`, `draft` or `escalate`, after `shadow ` where it was only planned.
    pub name: String,
    pub count: u64,
}

pub(super) fn step(time: DateTime<Utc>) -> DateTime<Utc> {
    time.duration_trunc(STEP).unwrap_or(time)
}

/// Each tally that these facts add one to, with the message that it counts.
fn count(facts: &[Fact]) -> Vec<(String, Option<MessageId>)> {
    let (mut counts, mut triaged) = (Vec::new(), HashSet::new());
    for fact in facts {
        let name = match fact {
            Fact::Triaged { message, label, .. } => {
                triaged.insert(message);
                label.to_string()
            }
            // Once for a message, whatever the number of channels, and not for a case that is raised again.
            Fact::Planned { kind: ActionKind::Escalate, message: Some(message), .. } if !triaged.remove(message) => {
                continue;
            }
            Fact::Planned { kind, state: ActionState::Shadow, .. } => format!("shadow {kind}"),
            Fact::Planned { kind: kind @ ActionKind::Escalate, .. }
            | Fact::Settled {
                kind: kind @ (ActionKind::Archive | ActionKind::Draft), state: ActionState::Done, ..
            } => kind.to_string(),
            _ => continue,
        };
        counts.push((name, fact.message().cloned()));
    }
    counts
}

impl Transaction<'_> {
    pub(super) async fn tally_facts(&mut self) -> Result<()> {
        let counted = count(&self.facts);
        let ids = counted.iter().filter_map(|(_, message)| message.as_ref()).map(|id| params![id]).collect();
        let rows = self.run_rows("SELECT id, account FROM messages WHERE id IN (VALUES {rows})", ids).await?;
        let accounts: HashMap<MessageId, String> =
            rows.iter().map(|row| Ok((row.parse("id")?, row.get("account")?))).collect::<Result<_>>()?;
        let mut sums = BTreeMap::<_, u64>::new();
        for (name, message) in counted {
            let account = message.and_then(|id| accounts.get(&id)).map_or("", String::as_str);
            *sums.entry((name, account)).or_default() += 1;
        }
        let rows =
            sums.into_iter().map(|((name, account), count)| params![step(self.now), name, account, count]).collect();
        let sql = "INSERT INTO tallies VALUES {rows} ON CONFLICT (at, name, account) DO UPDATE SET count = tallies.count + excluded.count";
        self.write_rows(sql, rows).await
    }
}

impl Store {
    /// Each tally's sum over all time.
    pub async fn totals(&self) -> Result<BTreeMap<String, u64>> {
        let visible = self.visible_or_none("nullif(account, '')");
        let sql = format!("SELECT name, CAST(sum(count) AS BIGINT) AS n FROM tallies WHERE {visible} GROUP BY name");
        let rows = self.read(&sql, params![]).await?;
        rows.iter().map(|row| Ok((row.get("name")?, row.count("n")?))).collect()
    }

    /// Both times are rounded down to a quarter of an hour.
    pub async fn tallies(&self, since: DateTime<Utc>, until: DateTime<Utc>) -> Result<Vec<Tally>> {
        let visible = self.visible_or_none("nullif(account, '')");
        let sql = format!("SELECT * FROM tallies WHERE at >= $1 AND at < $2 AND {visible}");
        let rows = self.read(&sql, params![step(since), step(until)]).await?;
        rows.iter()
            .map(|row| Ok(Tally { at: row.time("at")?, name: row.get("name")?, count: row.count("count")? }))
            .collect()
    }
}
