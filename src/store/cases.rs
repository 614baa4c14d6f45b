//! Cases: a complaint stays open until somebody has taken it.

use std::collections::HashMap;

use anyhow::Result;
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::sql::{Row, Value, json, params};
use super::{Store, Transaction};
use crate::action::{Action, ActionState, Destination, Intent, Notification, Priority};
use crate::button::Choice;
use crate::case::{Actor, CaseChange, CaseState, Concern};
use crate::evidence::entry::Fact;
use crate::id::{AccountId, CaseId, KeyedHash, MessageId, NotificationId};
use crate::message::Answered;

/// A private chat is one thread for ever, so a case that was resolved longer ago than this is not joined.
const JOINABLE_FOR: TimeDelta = TimeDelta::days(30);
const MAX_ORDER_IDS: usize = 20;
const RAISED_AT_ONCE: usize = 100;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct CaseView {
    pub seq: u64,
    #[schema(value_type = String)]
    pub id: CaseId,
    pub state: CaseState,
    #[schema(value_type = String)]
    pub priority: Priority,
    /// This and the next four describe its latest message.
    #[schema(value_type = Option<String>)]
    pub message: Option<MessageId>,
    pub source: String,
    pub from: Option<String>,
    pub subject: String,
    pub link: Option<String>,
    pub order_ids: Vec<String>,
    /// How many messages it holds.
    pub messages: u64,
    /// How often it has been raised since it last opened.
    pub raised: u64,
    pub opened_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
}

/// Where a case is raised to, and when it is due again.
pub struct Raise {
    pub channels: Vec<Destination>,
    pub next: DateTime<Utc>,
}

impl Transaction<'_> {
    fn tie(&self, tie: &str) -> KeyedHash {
        self.store.keys.hash("tie", tie)
    }

    fn mail_tie(&self, account: &AccountId, message_id: &str) -> KeyedHash {
        self.tie(&format!("mail {account} {message_id}"))
    }

    /// The cases that these concerns could join. It is one query for a batch, since most messages join none.
    pub(super) async fn known_ties(&mut self, concerns: &[&Concern]) -> Result<HashMap<KeyedHash, CaseId>> {
        if concerns.iter().any(|concern| concern.complaint) {
            // Holding the counter keeps two sources from each opening a case for one order.
            self.reserve("cases", 0).await?;
        }
        let (ties, oldest) = (concerns.iter().flat_map(|concern| &concern.ties.sought), self.now - JOINABLE_FOR);
        let rows = ties.map(|tie| params![&self.tie(tie), oldest]).collect();
        let sql = "SELECT t.tie, t.case_id FROM (VALUES {rows}) AS v JOIN ties t ON t.tie = v.column1
            JOIN cases c ON c.id = t.case_id WHERE c.state <> 'resolved' OR c.updated_at > v.column2";
        self.run_rows(sql, rows).await?.iter().map(|row| Ok((row.parse("tie")?, row.parse("case_id")?))).collect()
    }

    /// Joins the message to its case or, for a complaint, opens one. Returns the escalations if it did either.
    pub(super) async fn file_concern(
        &mut self,
        (account, message): (&AccountId, &MessageId),
        concern: Concern,
        known: &mut HashMap<KeyedHash, CaseId>,
        raise_at: DateTime<Utc>,
    ) -> Result<Option<Vec<Intent>>> {
        let Concern { complaint, ties, mut notification, mut channels } = concern;
        let joined = ties.sought.iter().find_map(|tie| known.get(&self.tie(tie))).cloned();
        if joined.is_none() && !complaint {
            return Ok(None);
        }
        let case = joined.clone().unwrap_or_else(|| CaseId::derive(&[message.as_str()]));
        notification.case = Some(case.clone());
        let buttons =
            [Choice::Acknowledge(case.clone()).button("Acknowledge"), Choice::Resolve(case.clone()).button("Resolve")];
        notification.buttons.splice(..0, buttons);
        let mail = ties.mail.map(|id| self.mail_tie(account, &id));

        if joined.is_some() {
            for before in self.lock("SELECT notification, channels FROM cases WHERE id = $1", params![&case]).await? {
                merge(&mut notification.order_ids, before.json::<Notification>("notification")?.order_ids);
                notification.order_ids.truncate(MAX_ORDER_IDS);
                let routed = std::mem::replace(&mut channels, before.json("channels")?);
                merge(&mut channels, if complaint { routed } else { Vec::new() });
            }
            notification.summary.insert_str(0, "A follow-up: ");
            let sql = "UPDATE cases SET state = 'open', notification = $2, channels = $3, messages = messages + 1,
                    account = coalesce($4, account), latest_mail = $5, raised = 0, raise_at = $6, reopened_at = $7, updated_at = $7
                WHERE id = $1";
            let account = mail.as_ref().map(|_| account);
            self.run(
                sql,
                params![&case, json(&notification)?, json(&channels)?, account, mail.as_ref(), raise_at, self.now],
            )
            .await?;
            let (message, change) = (message.clone(), CaseChange::Joined);
            self.facts.push(Fact::CaseChanged { case: case.clone(), message, change, by: None, person: None });
        } else {
            let seq = self.reserve("cases", 1).await? + 1;
            let sql = "INSERT INTO cases VALUES ($1, $2, 'open', $3, $4, 1, $5, $6, 0, $7, $8, $8, $8)";
            let account = mail.as_ref().map(|_| account);
            self.run(
                sql,
                params![seq, &case, json(&notification)?, json(&channels)?, account, mail.as_ref(), raise_at, self.now],
            )
            .await?;
            self.facts.push(Fact::CaseOpened {
                case: case.clone(),
                message: message.clone(),
                priority: notification.priority,
            });
        }

        let filed: HashMap<_, _> =
            ties.filed.iter().map(|tie| self.tie(tie)).chain(mail).map(|tie| (tie, case.clone())).collect();
        let sql = "INSERT INTO ties VALUES {rows} ON CONFLICT (tie) DO UPDATE SET case_id = excluded.case_id";
        self.run_rows(sql, filed.iter().map(|(tie, case)| params![tie, case]).collect()).await?;
        known.extend(filed);
        Ok(Some(escalations(message.as_str(), &notification, channels)))
    }

    /// Returns whether that changed it, or None when there is no such case. A case moves only forwards.
    pub(super) async fn settle_case(
        &mut self,
        case: &CaseId,
        to: CaseState,
        actor: &Actor,
    ) -> Result<Option<(bool, CaseView)>> {
        let Some(row) = self.lock("SELECT * FROM cases WHERE id = $1", params![case]).await?.pop() else {
            return Ok(None);
        };
        let view = case_view(&row)?;
        let change = match (view.state, to) {
            (CaseState::Open, CaseState::Acknowledged) => CaseChange::Acknowledged,
            (CaseState::Open | CaseState::Acknowledged, CaseState::Resolved) => CaseChange::Resolved,
            _ => return Ok(Some((false, view))),
        };
        self.run("UPDATE cases SET state = $2, updated_at = $3 WHERE id = $1", params![case, to.to_string(), self.now])
            .await?;
        let (by, person) = self.witness(actor).await?;
        if let Some(message) = view.message.clone() {
            self.facts.push(Fact::CaseChanged { case: case.clone(), message, change, by: Some(by), person });
        }
        Ok(Some((true, CaseView { state: to, updated_at: self.now.trunc_subsecs(0), ..view })))
    }
}

impl Store {
    pub async fn cases(&self, state: Option<CaseState>, after: u64, limit: usize) -> Result<Vec<CaseView>> {
        let (filter, state): (_, Vec<Value>) = match state {
            Some(state) => ("AND state = $3", params![state.to_string()]),
            None => ("", params![]),
        };
        let sql = format!("SELECT * FROM cases WHERE seq > $1 {filter} ORDER BY seq LIMIT $2");
        self.read(&sql, [params![after, limit], state].concat()).await?.iter().map(case_view).collect()
    }

    pub async fn settle_case(
        &self,
        case: &CaseId,
        to: CaseState,
        actor: Actor,
        now: DateTime<Utc>,
    ) -> Result<Option<(bool, CaseView)>> {
        let mut tx = self.begin(now).await?;
        let settled = tx.settle_case(case, to, &actor).await?;
        tx.commit().await?;
        Ok(settled)
    }

    /// Notifies again of the open cases that are due. `next` is given a case's channels and the number of this raise.
    pub async fn raise_cases(
        &self,
        next: impl Fn(&[Destination], usize) -> Raise,
        now: DateTime<Utc>,
    ) -> Result<usize> {
        const DUE: &str = "SELECT * FROM cases WHERE state = 'open' AND raise_at <= $1 ORDER BY raise_at LIMIT $2";
        if self.read(DUE, params![now, 1_i64]).await?.is_empty() {
            return Ok(0);
        }
        let mut tx = self.begin(now).await?;
        let (due, mut intents) = (tx.lock(DUE, params![now, RAISED_AT_ONCE]).await?, Vec::new());
        for row in &due {
            let (case, raised): (CaseId, _) = (row.parse("id")?, row.count("raised")? + 1);
            let Raise { channels, next } = next(&row.json::<Vec<_>>("channels")?, raised.try_into()?);
            tx.run("UPDATE cases SET raised = $2, raise_at = $3 WHERE id = $1", params![&case, raised, next]).await?;

            let mut notification: Notification = row.json("notification")?;
            let cause = format!("{} raised {raised}", notification.id);
            notification.id = NotificationId::derive(&[&cause]);
            notification.summary.insert_str(0, "Nobody has taken this yet. ");
            intents.extend(escalations(&cause, &notification, channels));
            if let Some(message) = notification.message {
                tx.facts.push(Fact::CaseChanged { case, message, change: CaseChange::Raised, by: None, person: None });
            }
        }
        tx.plan(intents, ActionState::Ready).await?;
        tx.commit().await?;
        Ok(due.len())
    }

    /// When the longest wait began among the open cases that an answer from this mailbox would settle.
    pub async fn unanswered_since(&self, account: &AccountId) -> Result<Option<DateTime<Utc>>> {
        let sql = "SELECT reopened_at FROM cases WHERE state = 'open' AND account = $1 ORDER BY reopened_at LIMIT 1";
        self.read(sql, params![account]).await?.first().map(|row| row.time("reopened_at")).transpose()
    }

    /// Acknowledges each open case that one of these sent mails answers. Returns how many.
    pub async fn acknowledge_answered(
        &self,
        account: &AccountId,
        answers: &[Answered],
        now: DateTime<Utc>,
    ) -> Result<usize> {
        let mut tx = self.begin(now).await?;
        // An answer to an earlier mail counts only if it is newer than the follow-up that opened the case again.
        let sql =
            "SELECT c.id FROM (VALUES {rows}) AS v JOIN ties t ON t.tie = v.column1 JOIN cases c ON c.id = t.case_id
            WHERE c.state = 'open' AND (c.latest_mail = t.tie OR c.reopened_at < v.column2)";
        let rows = answers.iter().map(|answer| params![&tx.mail_tie(account, &answer.parent), answer.at]).collect();
        let mut changed = 0;
        for row in tx.run_rows(sql, rows).await? {
            let settled = tx.settle_case(&row.parse("id")?, CaseState::Acknowledged, &Actor::Colleague).await?;
            changed += usize::from(settled.is_some_and(|(changed, _)| changed));
        }
        tx.commit().await?;
        Ok(changed)
    }
}

/// A case is one thread on each channel, so that its notifications come in order.
pub(super) fn escalations(cause: &str, notification: &Notification, channels: Vec<Destination>) -> Vec<Intent> {
    let thread = notification.case.as_ref().map_or(cause, CaseId::as_str);
    let intent = |to| {
        Intent::new(
            cause,
            notification.message.as_ref(),
            to,
            thread,
            Action::Escalate { notification: notification.clone() },
        )
    };
    channels.into_iter().map(intent).collect()
}

fn merge<T: PartialEq>(into: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !into.contains(&item) {
            into.push(item);
        }
    }
}

fn case_view(row: &Row) -> Result<CaseView> {
    let Notification { priority, message, source, from, subject, link, order_ids, .. } = row.json("notification")?;
    Ok(CaseView {
        seq: row.count("seq")?,
        id: row.parse("id")?,
        state: row.parse("state")?,
        priority,
        message,
        source,
        from,
        subject,
        link,
        order_ids,
        messages: row.count("messages")?,
        raised: row.count("raised")?,
        opened_at: row.time("opened_at")?.trunc_subsecs(0),
        updated_at: row.time("updated_at")?.trunc_subsecs(0),
    })
}
