//! From an action to its connector's call.

use chrono::Utc;

use super::{Dispatcher, flood};
use crate::connector::mailbox::{Direction, Draft, Mailbox, Move, Outgoing, OwnDraft};
use crate::connector::{Channel, Outcome};
use crate::domain::action::{Action, Destination, Effect, MailReply, Skip};
use crate::domain::failure::Failure;
use crate::domain::id::AccountId;
use crate::domain::notification::Notification;
use crate::evidence::receipt::Receipts;
use crate::store::Claimed;

impl Dispatcher<'_> {
    /// One outcome for each action of the group. An `Err` for the whole stands for each of them.
    pub(super) async fn perform(
        &self,
        destination: &Destination,
        group: &[&Claimed],
        receipts: &Receipts,
    ) -> Result<Vec<Outcome>, Failure> {
        let Some(&first) = group.first() else { return Ok(Vec::new()) };
        if let (Destination::Correspondent(account), Some(message)) = (destination, &first.message)
            && self.is_time_taken(account, message, first, receipts).await?
        {
            return Ok(vec![Ok(Effect::Skipped(Skip::TimeTaken)); group.len()]);
        }
        let notifications: Vec<_> = group.iter().filter_map(|claimed| claimed.action.notification()).collect();
        let effect = match (destination, &first.action, notifications.as_slice()) {
            (Destination::Mailbox(account), Action::Archive { .. }, _) => {
                return self.archive(account, moves(group), receipts).await;
            }
            (Destination::Mailbox(account), Action::Restore { .. }, _) => {
                return self
                    .mailbox(account, receipts)
                    .await?
                    .transfer(Direction::ToInbox, &moves(group), receipts)
                    .await;
            }
            (_, Action::Draft { reply, .. } | Action::Send { reply, .. }, _) if has_passed(reply) => {
                Effect::Skipped(Skip::MeetingPassed)
            }
            (Destination::Mailbox(account), Action::Draft { reply, parent, .. }, _) => {
                let message = first.message.as_ref().ok_or_else(misdirected)?;
                if first.again && self.is_answered(account, reply, receipts).await? {
                    return Ok(vec![Ok(Effect::Skipped(Skip::Answered))]);
                }
                let draft = Draft { action: &first.id, reply, message, parent, again: first.again };
                self.mailbox(account, receipts).await?.draft(&draft, receipts).await?
            }
            (Destination::Mailbox(account), Action::Withdraw { draft, content }, _) => {
                self.mailbox(account, receipts).await?.withdraw(OwnDraft { action: draft, content }, receipts).await?
            }
            (Destination::Correspondent(account), Action::Send { draft, content, reply }, _) => {
                let draft = OwnDraft { action: draft, content };
                self.mailbox(account, receipts).await?.send_draft(&first.id, draft, reply, receipts).await?
            }
            (Destination::Correspondent(account), Action::MailReply { reply }, _) => {
                self.mailbox(account, receipts).await?.send(&first.id, Outgoing::Reply(reply), receipts).await?
            }
            (Destination::Correspondent(account), Action::Letter { letter }, _) => {
                self.mailbox(account, receipts).await?.send(&first.id, Outgoing::Letter(letter), receipts).await?
            }
            (Destination::Correspondent(account), Action::ChatReply { conversation, text }, _) => {
                let source = self.connectors.source_of(account, receipts).await?;
                let chat = source
                    .connector
                    .chat()
                    .ok_or_else(|| Failure::permanent("this source cannot post; give it a bot token"))?;
                chat.post(conversation, text, receipts).await.map(|()| Effect::Delivered)?
            }
            (Destination::Channel(name), _, [one]) => {
                self.channel(name)?.deliver(&first.id, one, receipts).await.map(|()| Effect::Delivered)?
            }
            (Destination::Channel(name), _, many @ [_, ..]) => self
                .channel(name)?
                .deliver(&first.id, &flood::summary(many), receipts)
                .await
                .map(|()| Effect::Delivered)?,
            (Destination::Log, _, [one]) => log(one),
            _ => return Err(misdirected()),
        };
        Ok(vec![Ok(effect); group.len()])
    }

    pub(super) async fn mailbox(&self, account: &AccountId, receipts: &Receipts) -> Result<Mailbox<'_>, Failure> {
        self.connectors.source_of(account, receipts).await?.connector.mailbox().ok_or_else(misdirected)
    }

    pub(super) fn channel(&self, name: &str) -> Result<&dyn Channel, Failure> {
        let channel = self.connectors.channels.iter().find(|channel| channel.name == name);
        let gone = || Failure::permanent(format!("no channel is named `{name}` any more; add it again, then retry"));
        Ok(&*channel.ok_or_else(gone)?.connector)
    }
}

fn has_passed(reply: &MailReply) -> bool {
    reply.expires.is_some_and(|end| end <= Utc::now())
}

fn moves<'a>(group: &[&'a Claimed]) -> Vec<Move<'a>> {
    let moves = group.iter().filter_map(|claimed| match (&claimed.action, &claimed.message) {
        (Action::Archive { place } | Action::Restore { place, .. }, Some(message)) => {
            let stay = claimed.called_off.then_some(Skip::Cancelled);
            Some(Move { action: &claimed.id, message, place, again: claimed.again, stay })
        }
        _ => None,
    });
    moves.collect()
}

fn log(notification: &Notification) -> Effect {
    let Notification { id, priority, from, order_ids, summary, .. } = notification;
    let orders = (!order_ids.is_empty()).then(|| order_ids.join(", "));
    tracing::warn!(target: "postroom::notification", %id, %priority, from, orders, summary, "{}", notification.headline());
    Effect::Delivered
}

fn misdirected() -> Failure {
    Failure::permanent("this destination cannot perform this kind of action")
}
