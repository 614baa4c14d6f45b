//! The only place that causes outside effects: claim, check again, perform, record.

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::action::{Action, Destination, Effect, Notification, Skip};
use crate::connector::{Connectors, Direction, Draft, Mailbox, Move, Outcome};
use crate::evidence::receipt::{CallOutcome, Receipts};
use crate::failure::{Failure, FailureKind};
use crate::id::AccountId;
use crate::store::{Claimed, Dispatched, LEASE, Scope, Store};

/// One IMAP MOVE carries many mails for the price of one.
const MAILBOX_BATCH: usize = 500;
const CHANNEL_BATCH: usize = 32;
/// After this a batch begins nothing more, and records what it has done.
const BATCH_TIME: Duration = Duration::from_secs(5);
/// Ends any attempt well inside its lease.
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(LEASE.as_secs() / 2);

pub struct Dispatcher<'a> {
    pub store: &'a Store,
    pub connectors: &'a Connectors,
    pub stop: &'a CancellationToken,
}

impl Dispatcher<'_> {
    /// Performs one batch of a destination's actions. Returns false when none was ready.
    pub async fn work(&self, destination: &Destination, scope: &Scope) -> Result<bool> {
        let limit = if matches!(destination, Destination::Mailbox(_)) { MAILBOX_BATCH } else { CHANNEL_BATCH };
        let Some(lease) = self.store.claim_actions(destination, scope, limit, Utc::now()).await? else {
            return Ok(false);
        };

        let (started, receipts) = (Instant::now(), Receipts::default());
        let (mut done, mut outage) = (Vec::new(), None::<Failure>);
        for group in groups(&lease.items) {
            if !done.is_empty() && (self.stop.is_cancelled() || (outage.is_none() && started.elapsed() > BATCH_TIME)) {
                break;
            }
            let attempt = match &outage {
                Some(failure) => Err(failure.clone()),
                None => tokio::time::timeout(ATTEMPT_DEADLINE, self.perform(destination, &group, &receipts))
                    .await
                    .unwrap_or_else(|_| Err(Failure::unknown("the attempt took too long"))),
            };
            let receipts = receipts.take();
            if let Err(failure) = &attempt
                && outage.is_none()
            {
                tracing::warn!(actions = group.len(), "an action failed: {failure}");
                // What ails the whole destination spares the others their own wait for the same failure.
                let silent = receipts.last().is_some_and(|receipt| receipt.outcome == CallOutcome::NoAnswer);
                if silent || failure.kind == FailureKind::Blocked || failure.retry_after.is_some() {
                    let kind = if failure.kind == FailureKind::Blocked { failure.kind } else { FailureKind::Transient };
                    outage = Some(Failure { kind, ..failure.clone() });
                }
            }
            let outcomes = attempt.unwrap_or_else(|failure| vec![Err(failure); group.len()]);
            done.push(Dispatched { outcomes: group.into_iter().cloned().zip(outcomes).collect(), receipts });
        }
        self.store.finish_actions(lease, done, Utc::now()).await?;
        if let Destination::Mailbox(account) = destination
            && let Ok(mailbox) = self.mailbox(account, &receipts).await
        {
            mailbox.close().await;
        }
        Ok(true)
    }

    async fn perform(
        &self,
        destination: &Destination,
        group: &[&Claimed],
        receipts: &Receipts,
    ) -> Result<Vec<Outcome>, Failure> {
        let Some(&first) = group.first() else { return Ok(Vec::new()) };
        let message = || first.message.as_ref().ok_or_else(|| Failure::permanent("the action has no message"));
        let effect = match (destination, &first.action) {
            (Destination::Mailbox(account), action) => {
                let mailbox = self.mailbox(account, receipts).await?;
                match action {
                    Action::Archive { .. } => {
                        return mailbox.transfer(Direction::ToArchive, &moves(group), receipts).await;
                    }
                    Action::Restore { .. } => {
                        return mailbox.transfer(Direction::ToInbox, &moves(group), receipts).await;
                    }
                    Action::Draft { reply, .. } if reply.expires.is_some_and(|end| end <= Utc::now()) => {
                        Effect::Skipped(Skip::MeetingPassed)
                    }
                    Action::Draft { reply, parent } => {
                        let draft = Draft { action: &first.id, reply, message: message()?, parent, again: first.again };
                        mailbox.draft(&draft, receipts).await?
                    }
                    Action::Withdraw { draft, content } => mailbox.withdraw(draft, content, receipts).await?,
                    Action::Send { letter } => {
                        mailbox.send(&first.id, letter, receipts).await?;
                        Effect::Delivered
                    }
                    Action::Escalate { .. } | Action::Alert { .. } => return Err(misdirected()),
                }
            }
            (Destination::Channel(name), Action::Escalate { notification } | Action::Alert { notification }) => {
                match self.connectors.channels.iter().find(|channel| channel.name == *name) {
                    Some(channel) => channel.connector.deliver(&first.id, notification, receipts).await?,
                    None => {
                        return Err(Failure::permanent(format!(
                            "no channel is named `{name}` any more; add it again, then retry"
                        )));
                    }
                }
                Effect::Delivered
            }
            (Destination::Log, Action::Escalate { notification } | Action::Alert { notification }) => {
                log(notification);
                Effect::Delivered
            }
            _ => return Err(misdirected()),
        };
        Ok(vec![Ok(effect)])
    }

    async fn mailbox(&self, account: &AccountId, receipts: &Receipts) -> Result<&dyn Mailbox, Failure> {
        self.connectors.source_of(account, receipts).await?.connector.mailbox().ok_or_else(misdirected)
    }
}

/// Moves in one direction go together, and everything else alone. A claim holds one action a thread, so any order will do.
fn groups(claimed: &[Claimed]) -> Vec<Vec<&Claimed>> {
    let (mut archives, mut restores, mut groups) = (Vec::new(), Vec::new(), Vec::new());
    for one in claimed {
        match one.action {
            Action::Archive { .. } => archives.push(one),
            Action::Restore { .. } => restores.push(one),
            _ => groups.push(vec![one]),
        }
    }
    [restores, archives].into_iter().filter(|group| !group.is_empty()).chain(groups).collect()
}

fn moves<'a>(group: &[&'a Claimed]) -> Vec<Move<'a>> {
    let moves = group.iter().filter_map(|claimed| match (&claimed.action, &claimed.message) {
        (Action::Archive { place } | Action::Restore { place, .. }, Some(message)) => {
            Some(Move { action: &claimed.id, message, place, again: claimed.again })
        }
        _ => None,
    });
    moves.collect()
}

fn log(notification: &Notification) {
    let Notification { id, priority, from, order_ids, summary, .. } = notification;
    let (from, orders) = (from.as_deref().unwrap_or_default(), order_ids.join(", "));
    tracing::warn!(target: "postroom::notification", %id, %priority, from, orders, summary, "{}", notification.headline());
}

fn misdirected() -> Failure {
    Failure::permanent("this destination cannot perform this kind of action")
}
