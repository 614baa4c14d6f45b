//! What the agent's tools need of the store: requests to the approvers, and calls that wait.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::approvals::approval_view;
use super::sql::params;
use super::{ApprovalView, Ownership, Store};
use crate::domain::action::Destination;
use crate::domain::id::{AccountId, ActionId, ApprovalId, CallId, KeyedHash, RunId};

pub struct Request {
    pub id: ApprovalId,
    pub question: String,
    pub wants_words: bool,
    pub deadline: DateTime<Utc>,
    pub channels: Vec<Destination>,
    pub run: Option<RunId>,
    pub for_approver: bool,
    /// The accounts whose messages the caller has read.
    pub quotes: Vec<(AccountId, Ownership)>,
}

impl Store {
    /// Returns the approval, and the actions that tell the approvers.
    pub async fn request(&self, request: Request, now: DateTime<Utc>) -> Result<(ApprovalView, Vec<ActionId>)> {
        let Request { id, question, wants_words, deadline, channels, run, for_approver, quotes } = request;
        let mut tx = self.begin(now).await?;
        let accounts: Vec<_> = quotes.iter().map(|(account, _)| account.clone()).collect();
        let asked = tx.ask(&id, "agent", &question, wants_words, deadline, (&channels, &accounts)).await?;
        // It is shown to whoever may see the most private of them. For two people's mail that is only the operator,
        // who alone sees an account that the store does not know.
        if let Some((account, first)) = quotes.iter().min_by_key(|(_, ownership)| ownership.is_shared()) {
            let mixed = quotes.iter().any(|(_, other)| !other.is_shared() && other.owner != first.owner);
            let account = if mixed { AccountId::derive(&[id.as_str()]) } else { account.clone() };
            tx.run("UPDATE approvals SET account = $2 WHERE id = $1", params![&id, &account]).await?;
        }
        let params = params![&id, run.as_ref(), wants_words, for_approver];
        tx.run("INSERT INTO requests VALUES ($1, $2, $3, $4)", params).await?;
        tx.commit().await?;
        Ok(asked)
    }

    /// Whether a client that is an approver asked for it, by itself or through a run.
    pub async fn is_approvers_own(&self, approval: &ApprovalId) -> Result<bool> {
        let sql = "SELECT approval FROM requests WHERE approval = $1 AND for_approver = 1";
        Ok(!self.read(sql, params![approval]).await?.is_empty())
    }

    pub async fn wants_words(&self, approval: &ApprovalId) -> Result<bool> {
        let sql = "SELECT approval FROM requests WHERE approval = $1 AND wants_words = 1";
        Ok(!self.read(sql, params![approval]).await?.is_empty())
    }

    /// What the runs with this root wait to have answered.
    pub async fn pending_requests(&self, root: &RunId, now: DateTime<Utc>) -> Result<Vec<ApprovalView>> {
        let sql = "SELECT a.* FROM runs r JOIN approvals a ON a.id = r.waits_for
            WHERE r.root = $1 AND a.state = 'pending' AND a.deadline > $2 ORDER BY a.seq";
        self.read(sql, params![root, now]).await?.iter().map(approval_view).collect()
    }

    /// Removes a waiting call, so that only one caller can go on with it.
    pub async fn take_call(&self, hash: &KeyedHash, now: DateTime<Utc>) -> Result<Option<CallId>> {
        let mut tx = self.begin(now).await?;
        tx.run("DELETE FROM calls WHERE kept_until <= $1", params![now]).await?;
        let row = tx.run("DELETE FROM calls WHERE hash = $1 RETURNING id", params![hash]).await?.pop();
        tx.commit().await?;
        row.map(|row| row.parse("id")).transpose()
    }

    pub async fn keep_call(
        &self,
        hash: &KeyedHash,
        id: &CallId,
        until: DateTime<Utc>,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.run("INSERT INTO calls VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", params![hash, id.as_str(), until])
            .await?;
        tx.commit().await
    }
}
