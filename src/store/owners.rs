//! Whose each account is, and what follows from that: who can see its messages, and what it shares with others.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::sql::{params, quoted};
use super::{Store, Transaction};
use crate::domain::action::{Destination, Mode};
use crate::domain::id::AccountId;
use crate::domain::policy::SourcePolicy;
use crate::domain::rights::View;

/// What the store keeps of a source's policy. The default is for an account that is the operator's alone.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ownership {
    /// The name of the source that reads the account, or last did.
    pub source: String,
    /// A person's id, or an empty text for the team. With none, only the operator sees its messages.
    pub owner: Option<String>,
    pub answers_for: String,
    /// The names of the channels, sorted.
    pub audience: Vec<String>,
    pub mode: Mode,
}

impl Ownership {
    pub fn of(source: &str, policy: &SourcePolicy) -> Self {
        let id = policy.person.id.clone();
        let owner = Some(if policy.personal { id.clone() } else { String::new() });
        Self {
            source: source.into(),
            owner,
            answers_for: id,
            audience: channel_names(&policy.audience),
            mode: policy.mode,
        }
    }

    pub fn is_shared(&self) -> bool {
        self.owner.as_deref() == Some("")
    }
}

pub(super) fn channel_names(destinations: &[Destination]) -> Vec<String> {
    let name = |to: &Destination| if let Destination::Channel(name) = to { Some(name.clone()) } else { None };
    let mut names: Vec<_> = destinations.iter().filter_map(name).collect();
    names.sort();
    names.dedup();
    names
}

/// The condition that `column` names an account that learns together with `account`, which is SQL too: a mailbox of
/// the same person's, or another of the shared ones.
pub(super) fn same_owner(column: &str, account: &str) -> String {
    alike("owner", column, account)
}

/// As `same_owner`, for the accounts that answer in one person's name, and so promise that person's time.
pub(super) fn same_person(column: &str, account: &str) -> String {
    alike("answers_for", column, account)
}

fn alike(property: &str, column: &str, account: &str) -> String {
    format!(
        "({column} = {account} OR {column} IN (SELECT theirs.account FROM accounts theirs
            JOIN accounts ours ON ours.{property} = theirs.{property} WHERE ours.account = {account}))"
    )
}

impl Store {
    /// The same store, in which only the messages of this view exist, with their actions, cases and approvals.
    pub fn seen_by(&self, view: View) -> Self {
        Self { view, ..self.clone() }
    }

    /// The condition that the account in `column` is in view. Every query that a person can cause must have it.
    pub(super) fn visible(&self, column: &str) -> String {
        let heard_by = |channels: &[Destination]| {
            let names = channel_names(channels);
            let (count, names) = (names.len(), quoted(names));
            format!(
                "{count} = (SELECT count(*) FROM audiences h WHERE h.account = seen.account AND h.channel IN ({names}))"
            )
        };
        let which = match &self.view {
            View::All => return "TRUE".into(),
            View::Shared => "owner = ''".into(),
            View::Person(id) => format!("owner IN ('', {})", quoted([id])),
            View::Channels(channels) => heard_by(channels),
            View::Group(channels) => format!("owner = '' AND {}", heard_by(channels)),
        };
        format!("{column} IN (SELECT seen.account FROM accounts seen WHERE {which})")
    }

    /// As `visible`, for a column that may name no account, which hides nothing.
    pub(super) fn visible_or_none(&self, column: &str) -> String {
        format!("({column} IS NULL OR {})", self.visible(column))
    }

    /// As `visible`, for the table `actions`. An action without a message may quote any account.
    pub(super) fn visible_action(&self) -> String {
        match self.view {
            View::All => "TRUE".into(),
            _ => format!(
                "EXISTS (SELECT 1 FROM messages o WHERE o.id = actions.message AND {})",
                self.visible("o.account")
            ),
        }
    }

    /// Every account in view or, given one, only that.
    pub async fn ownerships(&self, only: Option<&AccountId>) -> Result<Vec<(AccountId, Ownership)>> {
        let (which, params) = only.map_or(("TRUE", params![]), |account| ("c.account = $1", params![account]));
        let sql = format!(
            "SELECT c.*, u.channel FROM accounts c LEFT JOIN audiences u ON u.account = c.account
            WHERE {which} AND {} ORDER BY c.account",
            self.visible("c.account")
        );
        let mut all = Vec::<(AccountId, Ownership)>::new();
        for row in self.read(&sql, params).await? {
            let account = row.parse("account")?;
            if all.last().is_none_or(|(last, _)| *last != account) {
                let (source, owner, answers_for) = (row.get("source")?, row.get("owner")?, row.get("answers_for")?);
                let mode = if row.flag("shadow")? { Mode::Shadow } else { Mode::Act };
                all.push((account, Ownership { source, owner, answers_for, audience: Vec::new(), mode }));
            }
            if let Some((_, ownership)) = all.last_mut() {
                ownership.audience.extend(row.get::<Option<String>>("channel")?);
                ownership.audience.sort();
            }
        }
        Ok(all)
    }

    pub async fn record_ownerships(&self, changed: &[(AccountId, Ownership)], now: DateTime<Utc>) -> Result<()> {
        if changed.is_empty() {
            return Ok(());
        }
        let mut tx = self.begin(now).await?;
        // Holding a counter keeps two nodes that start together from each waiting for a row of the other's.
        tx.hold_corrections().await?;
        tx.reserve("actions", 0).await?;
        for (account, Ownership { source, owner, answers_for, audience, mode }) in changed {
            tx.drop_model_taught_by(account).await?;
            let sql = "INSERT INTO accounts VALUES ($1, $2, $3, $4, $5)
                ON CONFLICT (account) DO UPDATE SET source = $2, owner = $3, answers_for = $4, shadow = $5";
            tx.run(sql, params![account, source.as_str(), owner.clone(), answers_for.as_str(), *mode == Mode::Shadow])
                .await?;
            tx.drop_model_taught_by(account).await?;
            tx.run("DELETE FROM audiences WHERE account = $1", params![account]).await?;
            let rows = audience.iter().map(|channel| params![account, channel.as_str()]).collect();
            tx.run_rows("INSERT INTO audiences VALUES {rows}", rows).await?;
        }
        tx.commit().await
    }
}

impl Transaction<'_> {
    pub(super) async fn is_in_shadow_mode(&mut self, account: &AccountId) -> Result<bool> {
        Ok(!self.run("SELECT 1 FROM accounts WHERE account = $1 AND shadow = 1", params![account]).await?.is_empty())
    }
}
