//! A press on a button, and the reply to a chat message that it or a command may ask for.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::sql::params;
use super::{Store, Transaction};
use crate::action::{Action, ActionState, Destination, Intent};
use crate::button::{Choice, Press, Pressed};
use crate::case::{Actor, ApprovalState, CaseState};
use crate::id::{ActionId, MessageId};
use crate::message::Details;
use crate::text;

/// The services' own limits are lower, and their connectors cut to those.
const MAX_REPLY_BYTES: usize = 16 << 10;

impl Store {
    pub async fn press(&self, press: Press, now: DateTime<Utc>) -> Result<Pressed> {
        let unchanged = |answer: &str| Ok(Pressed { changed: false, answer: answer.into() });
        if !press.approver {
            return unchanged("Only an approver can do that.");
        }
        let (actor, words) = (Actor::Approver(press.user), press.text.filter(|words| !words.trim().is_empty()));
        let mut tx = self.begin(now).await?;
        let outcome = match (Choice::parse(&press.token), words) {
            (Some(Choice::Acknowledge(case)), _) => tx
                .settle_case(&case, CaseState::Acknowledged, &actor)
                .await?
                .map(|(changed, case)| (changed, format!("case is {}", case.state))),
            (Some(Choice::Resolve(case)), _) => tx
                .settle_case(&case, CaseState::Resolved, &actor)
                .await?
                .map(|(changed, case)| (changed, format!("case is {}", case.state))),
            (Some(Choice::Answer(_) | Choice::Reply(_)), None) => return unchanged("That needs some words."),
            (Some(ref choice @ (Choice::Approve(ref id) | Choice::Answer(ref id) | Choice::Reject(ref id))), words) => {
                let state =
                    if matches!(choice, Choice::Reject(_)) { ApprovalState::Rejected } else { ApprovalState::Approved };
                tx.decide(id, state, words, &actor)
                    .await?
                    .map(|(changed, approval)| (changed, format!("request is {}", approval.state)))
            }
            (Some(Choice::Reply(message)), Some(words)) => {
                let planned = tx.reply(&message, &words, &press.key).await?;
                planned.map(|_| (!tx.facts.is_empty(), "reply is on its way".into()))
            }
            (None, _) => None,
        };
        tx.commit().await?;
        match outcome {
            Some((true, state)) => Ok(Pressed { changed: true, answer: format!("The {state}.") }),
            Some((false, state)) => unchanged(&format!("Nothing changed: the {state}.")),
            None => unchanged("Postroom does not know that button."),
        }
    }

    /// Stores an answer to a chat message, once for each `key`. None when the message is not from a chat.
    pub async fn reply(
        &self,
        message: &MessageId,
        text: &str,
        key: &str,
        now: DateTime<Utc>,
    ) -> Result<Option<ActionId>> {
        let mut tx = self.begin(now).await?;
        let action = tx.reply(message, text, key).await?;
        tx.commit().await?;
        Ok(action)
    }
}

impl Transaction<'_> {
    pub(super) async fn reply(&mut self, message: &MessageId, text: &str, key: &str) -> Result<Option<ActionId>> {
        let Some(row) = self.run("SELECT account, details FROM messages WHERE id = $1", params![message]).await?.pop()
        else {
            return Ok(None);
        };
        let Some(Details { conversation: Some(conversation), .. }) = row.maybe_json("details")? else {
            return Ok(None);
        };
        let (to, thread) = (Destination::Correspondent(row.parse("account")?), conversation.chat.clone());
        let action = Action::Reply { conversation, text: text::cut(text, MAX_REPLY_BYTES).into() };
        let intent = Intent::new(&format!("{message} {key}"), Some(message), to, &thread, action);
        let id = intent.id.clone();
        self.plan(vec![intent], ActionState::Ready).await?;
        Ok(Some(id))
    }
}
