//! Approvals and questions: rows with a deadline, whose default is no.

use anyhow::{Result, bail};
use chrono::{DateTime, SubsecRound, Utc};
use chrono_tz::Tz;
use serde::Serialize;
use utoipa::ToSchema;

use super::sql::{Row, json, params};
use super::{Batch, Event, Store, Transaction};
use crate::domain::action::{Action, ActionKind, ActionState, Destination, Intent, MailReply, Skip};
use crate::domain::button::Choice;
use crate::domain::case::{Actor, ApprovalState, Offer};
use crate::domain::id::{self, AccountId, ActionId, ApprovalId, KeyedHash, MessageId, NotificationId};
use crate::domain::local_time;
use crate::domain::message::EventType;
use crate::domain::notification::{Notification, NotificationKind};
use crate::domain::rights::Wake;
use crate::domain::text;
use crate::evidence::entry::Fact;
use crate::triage::plan::Proposal;

/// Room for the API's 4,000 characters in any script.
const MAX_TEXT_BYTES: usize = 4 * 4000;
const EXPIRED_AT_ONCE: usize = 100;
const SOURCE: &str = "approvals";

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct ApprovalView {
    pub seq: u64,
    #[schema(value_type = String)]
    pub id: ApprovalId,
    /// The account whose text it holds.
    #[serde(skip)]
    pub account: Option<AccountId>,
    pub state: ApprovalState,
    pub question: String,
    /// The approver's words, if any.
    pub answer: Option<String>,
    #[schema(value_type = Option<String>)]
    pub message: Option<MessageId>,
    /// The action that waits for it. A question has none.
    #[schema(value_type = Option<String>)]
    pub action: Option<ActionId>,
    pub asked_at: DateTime<Utc>,
    pub deadline: DateTime<Utc>,
}

/// A draft that has been read back.
pub(super) struct Drafted {
    pub action: ActionId,
    pub message: MessageId,
    pub account: AccountId,
    pub content: KeyedHash,
    pub reply: MailReply,
}

impl Transaction<'_> {
    /// Stores the sending of a draft, which waits for approval, and asks for that.
    pub(super) async fn offer(&mut self, drafted: Drafted, offer: Offer) -> Result<()> {
        let Drafted { action: draft, message, account, content, reply } = drafted;
        let (id, cause) = (ApprovalId::derive(&[draft.as_str()]), draft.to_string());
        let mut question =
            format!("Send the reply \"{}\" to {}?", text::one_line(&reply.subject, 120), reply.to.address);
        if offer.sets_response && reply.calendar.is_some() {
            question += " This also sets the response in the calendar.";
        }
        let deadline = reply.expires.map_or(self.now + offer.timeout, |end| end.min(self.now + offer.timeout));
        let notification = Notification {
            message: Some(message.clone()),
            buttons: vec![Choice::Approve(id.clone()).button("Send"), Choice::Reject(id.clone()).button("Discard")],
            ..request(&id, &offer.source, &question, &reply.text, deadline.with_timezone(&self.store.zone))
        };
        let send = Intent::new(
            &cause,
            Some(&message),
            Destination::Correspondent(account),
            &cause,
            Action::Send { draft, content, reply },
        );
        self.insert_approval(&id, &question, Some((&message, &send.id)), deadline).await?;
        self.plan(vec![send], ActionState::AwaitingApproval).await?;
        let notify = |to| {
            Intent::new(id.as_str(), Some(&message), to, &cause, Action::Notify { notification: notification.clone() })
        };
        self.plan(offer.channels.into_iter().map(notify).collect(), ActionState::Ready).await
    }

    /// Returns the question, and the actions that put it to the approvers.
    pub(super) async fn ask(
        &mut self,
        id: &ApprovalId,
        source: &str,
        question: &str,
        wants_words: bool,
        deadline: DateTime<Utc>,
        (channels, quotes): (&[Destination], &[AccountId]),
    ) -> Result<(ApprovalView, Vec<ActionId>)> {
        let question = text::cut(question, MAX_TEXT_BYTES);
        let yes = if wants_words {
            Choice::Answer(id.clone()).button("Answer")
        } else {
            Choice::Approve(id.clone()).button("Approve")
        };
        let buttons = vec![yes, Choice::Reject(id.clone()).button("Reject")];
        let notification = Notification {
            buttons,
            quotes: quotes.to_vec(),
            ..request(id, source, "A question waits for an answer", question, deadline.with_timezone(&self.store.zone))
        };
        let view = self.insert_approval(id, question, None, deadline).await?;
        // As an alert, since the operator asked for it and so it goes out in shadow mode too.
        let alert = |to: &Destination| {
            let action = Action::Alert { notification: notification.clone() };
            Intent::new(id.as_str(), None, to.clone(), id.as_str(), action)
        };
        let alerts: Vec<_> = channels.iter().map(alert).collect();
        let alerts = self.confine(alerts).await?;
        let ids = alerts.iter().map(|alert| alert.id.clone()).collect();
        self.plan(alerts, ActionState::Ready).await?;
        Ok((view, ids))
    }

    /// Stores a reply to a chat message, which waits for approval, and asks for that.
    pub(super) async fn propose(&mut self, proposal: Proposal) -> Result<()> {
        let Proposal { reply, question, expires, offer } = proposal;
        let (Some(message), Action::ChatReply { text, .. }) = (reply.message.clone(), &reply.action) else {
            bail!("the action {} answers no chat message", reply.id);
        };
        let id = ApprovalId::derive(&[reply.id.as_str()]);
        let deadline = expires.map_or(self.now + offer.timeout, |end| end.min(self.now + offer.timeout));
        let notification = Notification {
            message: Some(message.clone()),
            buttons: vec![Choice::Approve(id.clone()).button("Post"), Choice::Reject(id.clone()).button("Discard")],
            ..request(&id, &offer.source, &question, text, deadline.with_timezone(&self.store.zone))
        };
        self.insert_approval(&id, &format!("{question}\n{text}"), Some((&message, &reply.id)), deadline).await?;
        self.plan(vec![reply], ActionState::AwaitingApproval).await?;
        self.point_out_rival(&message).await?;
        let notify = |to| {
            let action = Action::Notify { notification: notification.clone() };
            Intent::new(id.as_str(), Some(&message), to, id.as_str(), action)
        };
        self.plan(offer.channels.into_iter().map(notify).collect(), ActionState::Ready).await
    }

    async fn insert_approval(
        &mut self,
        id: &ApprovalId,
        question: &str,
        gated: Option<(&MessageId, &ActionId)>,
        deadline: DateTime<Utc>,
    ) -> Result<ApprovalView> {
        // Triage holds this counter before it asks, and the other order would deadlock with it.
        self.reserve("actions", 0).await?;
        let (seq, (message, action)) = (self.reserve("approvals", 1).await? + 1, gated.unzip());
        let sql = "INSERT INTO approvals VALUES
            ($1, $2, 'pending', $3, NULL, $4, $5, $6, $7, (SELECT account FROM messages WHERE id = $4)) RETURNING *";
        let row = self.one(sql, params![seq, id, question, message, action, self.now, deadline]).await?;
        self.facts.push(Fact::Asked {
            approval: id.clone(),
            message: message.cloned(),
            action: action.cloned(),
            deadline,
        });
        approval_view(&row)
    }

    /// Returns whether that changed it, or None when there is no such approval. Only the first answer counts.
    pub(super) async fn decide(
        &mut self,
        id: &ApprovalId,
        state: ApprovalState,
        answer: Option<String>,
        actor: &Actor,
    ) -> Result<Option<(bool, ApprovalView)>> {
        let sql = format!("SELECT * FROM approvals WHERE id = $1 AND {}", self.store.visible_or_none("account"));
        let Some(row) = self.lock(&sql, params![id]).await?.pop() else {
            return Ok(None);
        };
        let mut view = approval_view(&row)?;
        // The deadline holds even while no daemon is there to record it.
        let late = row.time("deadline")? <= self.now && state != ApprovalState::Expired;
        if view.state != ApprovalState::Pending || late {
            return Ok(Some((false, view.at(self.now))));
        }
        (view.state, view.answer) = (state, answer.map(|answer| text::cut(&answer, MAX_TEXT_BYTES).to_owned()));
        self.run(
            "UPDATE approvals SET state = $2, answer = $3 WHERE id = $1",
            params![id, state.to_string(), view.answer.clone()],
        )
        .await?;
        let (by, person) = self.witness(actor).await?;
        self.facts.push(Fact::Decided { approval: id.clone(), message: view.message.clone(), state, by, person });

        let Some(action) = view.action.clone() else { return Ok(Some((true, view))) };
        if state == ApprovalState::Approved {
            let sql =
                "UPDATE actions SET state = 'ready', updated_at = $2 WHERE id = $1 AND state = 'awaiting_approval'";
            self.run(sql, params![&action, self.now]).await?;
            if let Some(message) = &view.message {
                self.hold_approved(message, &action).await?;
            }
            self.suspend_approved(&action, view.message.as_ref()).await?;
            return Ok(Some((true, view)));
        }
        let skip = match (state, actor) {
            (_, Actor::Sender) => Skip::Replaced,
            (ApprovalState::Cancelled, _) => Skip::DraftChanged,
            _ => Skip::NotApproved,
        };
        let kind = self.one("SELECT kind FROM actions WHERE id = $1", params![&action]).await?.parse("kind")?;
        self.skip(action.clone(), kind, view.message.clone(), skip).await?;
        // Discard removes the draft. Silence leaves it for the owner.
        if state == ApprovalState::Rejected && kind == ActionKind::Send {
            self.withdraw_draft_of(&action).await?;
        }
        Ok(Some((true, view)))
    }

    pub(super) async fn withdraw_draft_of(&mut self, send: &ActionId) -> Result<()> {
        let row = self.one("SELECT message, destination, action FROM actions WHERE id = $1", params![send]).await?;
        let (Destination::Correspondent(account), Action::Send { draft, content, .. }) =
            (row.json("destination")?, row.json("action")?)
        else {
            bail!("the action {send} sends no draft");
        };
        let withdraw = Intent::undoing(
            &draft,
            row.parse("message")?,
            Destination::Mailbox(account),
            Action::Withdraw { draft: draft.clone(), content },
        );
        self.plan(vec![withdraw], ActionState::Ready).await
    }
}

impl Store {
    /// Puts a question to the approvers.
    pub async fn ask(
        &self,
        question: &str,
        wants_words: bool,
        deadline: DateTime<Utc>,
        channels: &[Destination],
        now: DateTime<Utc>,
    ) -> Result<ApprovalView> {
        let (id, mut tx) = (ApprovalId::derive(&[&id::random()]), self.begin(now).await?);
        let (view, _) = tx.ask(&id, "api", question, wants_words, deadline, (channels, &[])).await?;
        tx.commit().await?;
        Ok(view)
    }

    pub async fn decide(
        &self,
        id: &ApprovalId,
        approve: bool,
        answer: Option<String>,
        actor: Actor,
        now: DateTime<Utc>,
    ) -> Result<Option<(bool, ApprovalView)>> {
        let mut tx = self.begin(now).await?;
        let decided = tx
            .decide(id, if approve { ApprovalState::Approved } else { ApprovalState::Rejected }, answer, &actor)
            .await?;
        tx.commit().await?;
        Ok(decided)
    }

    /// Records the deadlines that have passed. An unanswered question raises an event.
    pub async fn expire_approvals(&self, now: DateTime<Utc>) -> Result<usize> {
        let sql = "SELECT id FROM approvals WHERE state = 'pending' AND deadline <= $1 ORDER BY deadline LIMIT $2";
        let overdue = self.read(sql, params![now, EXPIRED_AT_ONCE]).await?;
        for row in &overdue {
            let mut tx = self.begin(now).await?;
            if let Some((true, view)) =
                tx.decide(&row.parse("id")?, ApprovalState::Expired, None, &Actor::Deadline).await?
                && view.action.is_none()
                // A caller of tools is told by its tool, and an event would only wake the agent to ask again.
                && tx.run("SELECT approval FROM requests WHERE approval = $1", params![&view.id]).await?.is_empty()
            {
                let event = Event::new(EventType::UserTimeout, format!("Nobody answered in time: {}", view.question))
                    .waking(Wake::default())
                    .with("approval", view.id.as_str());
                let account = Event::account(&self.keys, SOURCE);
                tx.take_in(vec![Batch::of(&account.id, SOURCE, vec![event.arrival(&account, view.id.as_str())?])])
                    .await?;
            }
            tx.commit().await?;
        }
        Ok(overdue.len())
    }

    /// The drafts in this mailbox that wait for Send or Discard, each with its action and its content.
    pub async fn offered_drafts(&self, account: &AccountId) -> Result<Vec<(ApprovalId, ActionId, KeyedHash)>> {
        let sql = "SELECT p.id, a.action FROM approvals p JOIN actions a ON a.id = p.action WHERE p.state = 'pending' AND a.destination = $1";
        let mut drafts = Vec::new();
        for row in self.read(sql, params![json(&Destination::Correspondent(account.clone()))?]).await? {
            if let Action::Send { draft, content, .. } = row.json("action")? {
                drafts.push((row.parse("id")?, draft, content));
            }
        }
        Ok(drafts)
    }

    pub async fn cancel_approval(&self, id: &ApprovalId, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.decide(id, ApprovalState::Cancelled, None, &Actor::Colleague).await?;
        tx.commit().await
    }

    pub async fn approvals(&self, pending_only: bool, after: u64, limit: usize) -> Result<Vec<ApprovalView>> {
        // As a subquery, since beside `ORDER BY seq` the index of the pending ones would go unused.
        let filter = if pending_only { "AND seq IN (SELECT seq FROM approvals WHERE state = 'pending')" } else { "" };
        let visible = self.visible_or_none("account");
        let sql = format!("SELECT * FROM approvals WHERE seq > $1 {filter} AND {visible} ORDER BY seq LIMIT $2");
        self.read(&sql, params![after, limit]).await?.iter().map(approval_view).collect()
    }

    /// Those that wait, about this message.
    pub async fn approvals_for(&self, message: &MessageId) -> Result<Vec<ApprovalView>> {
        let sql =
            format!("SELECT * FROM approvals WHERE state = 'pending' AND message = $1 AND {}", self.visible("account"));
        self.read(&sql, params![message]).await?.iter().map(approval_view).collect()
    }

    pub async fn approval(&self, id: &ApprovalId) -> Result<Option<ApprovalView>> {
        let sql = format!("SELECT * FROM approvals WHERE id = $1 AND {}", self.visible_or_none("account"));
        self.read(&sql, params![id]).await?.first().map(approval_view).transpose()
    }
}

impl ApprovalView {
    /// As it stands at `now`, whether or not its expiry has been recorded.
    pub fn at(self, now: DateTime<Utc>) -> Self {
        let expired = self.state == ApprovalState::Pending && self.deadline <= now;
        Self { state: if expired { ApprovalState::Expired } else { self.state }, ..self }
    }
}

fn request(id: &ApprovalId, source: &str, subject: &str, text: &str, deadline: DateTime<Tz>) -> Notification {
    let summary = format!(
        "{}\n\nWith no answer by {}, the answer is no.",
        text.trim(),
        local_time::in_words(deadline.to_utc(), deadline.timezone())
    );
    let notification = Notification::new(
        NotificationId::derive(&[id.as_str()]),
        NotificationKind::Approval,
        source,
        subject.into(),
        summary,
    );
    Notification { approval: Some(id.clone()), ..notification }
}

pub(super) fn approval_view(row: &Row) -> Result<ApprovalView> {
    Ok(ApprovalView {
        seq: row.count("seq")?,
        id: row.parse("id")?,
        account: row.maybe_parse("account")?,
        state: row.parse("state")?,
        question: row.get("question")?,
        answer: row.get("answer")?,
        message: row.maybe_parse("message")?,
        action: row.maybe_parse("action")?,
        asked_at: row.time("asked_at")?.trunc_subsecs(0),
        deadline: row.time("deadline")?,
    })
}
