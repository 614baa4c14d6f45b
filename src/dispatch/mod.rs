//! The only place that causes outside effects: claim, check again, perform, record.

mod flood;
mod holds;
mod perform;
mod sent;

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::flood::Pace;
use crate::config::Config;
use crate::connector::Connectors;
use crate::domain::action::{Action, Destination, Effect};
use crate::domain::failure::{Failure, FailureKind};
use crate::evidence::receipt::{CallOutcome, Receipts};
use crate::store::{Claimed, Dispatched, LEASE, Scope, Store};

/// One IMAP MOVE carries many mails for the price of one.
const MAILBOX_BATCH: usize = 500;
const CHANNEL_BATCH: usize = 20 * flood::PER_SUMMARY;
/// After this a batch begins nothing more, and records what it has done.
const BATCH_TIME: Duration = Duration::from_secs(5);
/// Ends any attempt well inside its lease.
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(LEASE.as_secs() / 2);

pub struct Dispatcher<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub connectors: &'a Connectors,
    pub pace: &'a Pace,
    pub stop: &'a CancellationToken,
}

impl Dispatcher<'_> {
    /// Performs one batch of a destination's actions. Returns false when none was ready.
    pub async fn work(&self, destination: &Destination, scope: &Scope) -> Result<bool> {
        let read_by_people = self.read_by_people(destination);
        if let Some(until) = read_by_people.and_then(|channel| self.pace.gather_until(channel)) {
            self.stop.run_until_cancelled(tokio::time::sleep_until(until)).await;
        }
        let limit = match destination {
            Destination::Mailbox(_) => MAILBOX_BATCH,
            Destination::Channel(_) | Destination::Log => CHANNEL_BATCH,
            // A crash leaves every claimed one in doubt, for a person to settle.
            Destination::Correspondent(_) => 1,
        };
        let Some(lease) = self.store.claim_actions(destination, scope, limit, Utc::now()).await? else {
            return Ok(false);
        };

        let (started, receipts) = (Instant::now(), Receipts::default());
        let (mut done, mut outage) = (Vec::new(), None::<Failure>);
        for group in groups(&lease.items, read_by_people.is_some()) {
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
            match &attempt {
                Ok(outcomes) => {
                    read_by_people.into_iter().for_each(|channel| self.pace.note(channel));
                    let effects = outcomes.iter().flatten().filter(|effect| !matches!(effect, Effect::Skipped(_)));
                    if let (actions @ 1.., Some(first)) = (effects.count(), group.first()) {
                        tracing::info!(actions, "done: {}", first.action.kind());
                    }
                }
                Err(failure) if outage.is_none() => {
                    tracing::warn!(actions = group.len(), "an action failed: {failure}");
                    // What ails the whole destination spares the others their own wait for the same failure.
                    let silent = receipts.last().is_some_and(|receipt| receipt.outcome == CallOutcome::NoAnswer);
                    if silent || failure.kind == FailureKind::Blocked || failure.retry_after.is_some() {
                        let kind =
                            if failure.kind == FailureKind::Blocked { failure.kind } else { FailureKind::Transient };
                        outage = Some(Failure { kind, ..failure.clone() });
                    }
                }
                Err(_) => {}
            }
            let outcomes = attempt.unwrap_or_else(|failure| vec![Err(failure); group.len()]);
            done.push(Dispatched { outcomes: group.into_iter().cloned().zip(outcomes).collect(), receipts });
        }
        self.store.finish_actions(lease, done, Utc::now()).await?;
        if let Destination::Mailbox(account) | Destination::Correspondent(account) = destination
            && let Ok(mailbox) = self.mailbox(account, &receipts).await
        {
            mailbox.close().await;
        }
        Ok(true)
    }

    /// The channel's name, unless a program reads it, which wants each notification by itself.
    fn read_by_people<'d>(&self, destination: &'d Destination) -> Option<&'d str> {
        let Destination::Channel(name) = destination else { return None };
        self.channel(name).is_ok_and(|channel| !channel.is_program()).then_some(name)
    }
}

/// What is performed in one go: moves in one direction, and a flood's notifications. Everything else goes alone.
///
/// A claim holds one action a thread, so any order will do.
fn groups(claimed: &[Claimed], sum_up: bool) -> Vec<Vec<&Claimed>> {
    let summable = |one: &Claimed| sum_up && one.action.notification().is_some_and(flood::can_be_summed_up);
    let flooded = claimed.iter().filter(|one| summable(one)).count() > flood::SINGLY;
    let (mut archives, mut restores, mut flood, mut alone) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for one in claimed {
        match one.action {
            Action::Archive { .. } => archives.push(one),
            Action::Restore { .. } => restores.push(one),
            _ if flooded && summable(one) => flood.push(one),
            _ => alone.push(vec![one]),
        }
    }
    let moves = [restores, archives].into_iter().filter(|group| !group.is_empty());
    moves.chain(alone).chain(flood.chunks(flood::PER_SUMMARY).map(<[_]>::to_vec)).collect()
}
