//! A press on a button, and the reply that it or a command may ask for.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::sql::params;
use super::{CaseView, Store, Transaction};
use crate::domain::action::{Action, ActionState, Destination, Intent};
use crate::domain::button::{Choice, Press, Pressed};
use crate::domain::case::{Actor, ApprovalState, CaseState, Operation};
use crate::domain::id::{ActionId, MessageId};
use crate::domain::message::Details;
use crate::domain::rights::Principal;

impl Store {
    /// `by` is who pressed, if Postroom knows them.
    pub async fn press(&self, press: Press, by: Option<Principal>, now: DateTime<Utc>) -> Result<Pressed> {
        let unchanged = |answer: &str| Ok(Pressed { changed: false, answer: answer.into(), name: None });
        let Some(Principal { actor, view, .. }) = by.filter(|by| by.may_write) else {
            return unchanged("Only an approver can do that.");
        };
        let (store, words) = (self.seen_by(view), press.text.filter(|words| !words.trim().is_empty()));
        let mut tx = store.begin(now).await?;
        let outcome = match (Choice::parse(&press.token), words) {
            (Some(Choice::Acknowledge(case)), _) => {
                tx.settle_case(&case, CaseState::Acknowledged, &actor).await?.map(standing)
            }
            (Some(Choice::Resolve(case)), _) => tx.settle_case(&case, CaseState::Resolved, &actor).await?.map(standing),
            (Some(Choice::Dismiss(message)), _) => {
                let sql = format!("SELECT seq FROM messages WHERE id = $1 AND {}", store.visible("account"));
                let seq = tx.run(&sql, params![&message]).await?.pop().map(|row| row.count("seq")).transpose()?;
                let changed = tx.stop_clock(&message, &actor).await?;
                seq.map(|seq| (changed, format!("message waits for no answer (number {seq})")))
            }
            (Some(Choice::Answer(_) | Choice::Reply(_)), None) => return unchanged("That needs some words."),
            (Some(ref choice @ (Choice::Approve(ref id) | Choice::Answer(ref id) | Choice::Reject(ref id))), words) => {
                let state =
                    if matches!(choice, Choice::Reject(_)) { ApprovalState::Rejected } else { ApprovalState::Approved };
                tx.decide(id, state, words, &actor)
                    .await?
                    .map(|(changed, approval)| (changed, format!("request is {}", approval.state)))
            }
            (Some(Choice::Reply(message)), Some(words)) => {
                let planned = tx.reply(&message, &words, &press.key, &actor).await?;
                planned.map(|_| (!tx.facts.is_empty(), "reply is on its way".into()))
            }
            (None, _) => None,
        };
        tx.commit().await?;
        match outcome {
            Some((true, state)) => Ok(Pressed { changed: true, answer: format!("The {state}."), name: None }),
            Some((false, state)) => unchanged(&format!("Nothing changed: the {state}.")),
            None => unchanged("Postroom does not know that button, or it is for somebody else's mailbox."),
        }
    }

    /// Stores what a person has asked for, with their name in the ledger. Asking again changes nothing.
    pub async fn plan_for_person(
        &self,
        intent: Intent,
        operation: Operation,
        actor: &Actor,
        now: DateTime<Utc>,
    ) -> Result<ActionId> {
        let mut tx = self.begin(now).await?;
        let id = tx.plan_for_person(intent, operation, actor).await?;
        tx.commit().await?;
        Ok(id)
    }

    /// Stores an answer to a chat message, once for each `key`. None when the message is not from a chat.
    pub async fn reply(
        &self,
        message: &MessageId,
        text: &str,
        key: &str,
        actor: &Actor,
        now: DateTime<Utc>,
    ) -> Result<Option<ActionId>> {
        let mut tx = self.begin(now).await?;
        let action = tx.reply(message, text, key, actor).await?;
        tx.commit().await?;
        Ok(action)
    }
}

impl Transaction<'_> {
    pub(super) async fn reply(
        &mut self,
        message: &MessageId,
        text: &str,
        key: &str,
        actor: &Actor,
    ) -> Result<Option<ActionId>> {
        let sql = format!("SELECT account, details FROM messages WHERE id = $1 AND {}", self.store.visible("account"));
        let Some(row) = self.run(&sql, params![message]).await?.pop() else {
            return Ok(None);
        };
        let Some(Details { conversation: Some(conversation), .. }) = row.maybe_json("details")? else {
            return Ok(None);
        };
        let (to, thread) = (Destination::Correspondent(row.parse("account")?), conversation.chat.clone());
        let action = Action::ChatReply { conversation, text: text.into() };
        let intent = Intent::new(&format!("{message} {key}"), Some(message), to, &thread, action);
        self.plan_for_person(intent, Operation::Reply, actor).await.map(Some)
    }

    async fn plan_for_person(&mut self, intent: Intent, operation: Operation, actor: &Actor) -> Result<ActionId> {
        let (id, message, before) = (intent.id.clone(), intent.message.clone(), self.facts.len());
        self.plan(vec![intent], ActionState::Ready).await?;
        if self.facts.len() > before {
            self.note_request(operation, message.as_ref(), std::slice::from_ref(&id), actor).await?;
        }
        Ok(id)
    }
}

/// A summary has buttons for many cases, so the answer names its own.
fn standing((changed, case): (bool, CaseView)) -> (bool, String) {
    let holder = case.assignee.filter(|_| !changed).map(|person| format!(", with {person}")).unwrap_or_default();
    (changed, format!("case is {} (number {}{holder})", case.state, case.seq))
}
