//! The work on a mailbox that must not hold up its intake: looking in Sent and Drafts, and reconciling.

use std::num::NonZeroU64;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use chrono::Utc;
use tokio::sync::watch;

use super::supervise::pause;
use crate::connector::mailbox::{Mailbox, OwnDraft, Reconciled};
use crate::connector::{Configured, Intake, Source};
use crate::domain::alert::{Alert, hourly};
use crate::domain::failure::{Failure, unstored};
use crate::domain::id::AccountId;
use crate::domain::notification::Priority;
use crate::domain::text::count;
use crate::evidence::entry::Fact;
use crate::evidence::receipt::Receipts;
use crate::installation::Postroom;
use crate::store::Sighting;

/// Looking for answers costs a reading of Sent, which is too much for each mail that arrives.
const BETWEEN_LOOKS: Duration = Duration::from_secs(60);
/// How long `run --once` spends on getting to know the mail from before the start. The next run goes on.
const PATIENCE_OF_ONE_RUN: Duration = Duration::from_secs(10);
const LONGEST_RECONCILE_PAUSE: Duration = Duration::from_secs(3600);

/// One mailbox's chores.
pub struct Chores<'a> {
    postroom: &'a Postroom,
    source: &'a Configured<dyn Source>,
    mailbox: Mailbox<'a>,
    /// After each sync that has reached the mailbox, the poller's interval.
    synced: watch::Sender<Duration>,
    /// Why the last reconciliation failed. Mail may be missing until one ends, so it counts as the source's failure.
    unreconciled: Mutex<Option<Failure>>,
    /// Why the last look failed. Answers go unnoticed meanwhile, so that counts as the source's failure too.
    unlooked: Mutex<Option<Failure>>,
    /// The calls of the looks that have found something dealt with by hand, for the next sync's entry in the ledger.
    pub found_by_hand: Receipts,
}

#[derive(PartialEq)]
enum Look {
    /// Nothing waits for an answer and no draft for approval, so no call was made.
    Needless,
    FoundNothing,
    Found,
}

impl<'a> Chores<'a> {
    /// `None` for a source that is no mailbox.
    pub fn of(postroom: &'a Postroom, source: &'a Configured<dyn Source>) -> Option<Self> {
        Some(Self {
            postroom,
            source,
            mailbox: source.connector.mailbox()?,
            synced: watch::Sender::default(),
            unreconciled: Mutex::default(),
            unlooked: Mutex::default(),
            found_by_hand: Receipts::default(),
        })
    }

    /// For `run --once`, after the sync.
    pub async fn once(&self, receipts: &Receipts) -> Result<(), Failure> {
        let due = self.due_request(receipts).await;
        let reconciled = self.reconcile_if_due(due, PATIENCE_OF_ONE_RUN, receipts).await;
        if let Err(error) = self.look(receipts).await {
            tracing::warn!(source = self.source.name, "cannot look for answers in the mailbox: {error:#}");
        }
        self.mailbox.close().await;
        self.learn_if_due(receipts).await;
        reconciled
    }

    /// Wakes the chores, and fails while one of them does.
    pub fn after_sync(&self, interval: Duration) -> Result<(), Failure> {
        self.synced.send_replace(interval);
        let failure = lock(&self.unreconciled).clone().or_else(|| lock(&self.unlooked).clone());
        // New mail still comes in, so the poller keeps its pace.
        failure.map_or(Ok(()), |failure| Err(failure.retry_after(Some(interval.min(BETWEEN_LOOKS / 12)))))
    }

    /// Does the chores for as long as `syncing` runs.
    pub async fn beside(&self, syncing: impl Future<Output = ()>) {
        tokio::select! {
            // The chores listen before the first sync can end.
            biased;
            () = self.keep_looking() => {}
            () = self.keep_reconciling() => {}
            () = syncing => {}
        }
        self.hang_up().await;
    }

    async fn hang_up(&self) {
        self.mailbox.0.stay_connected(false);
        self.mailbox.close().await;
    }

    async fn keep_looking(&self) {
        let (mut synced, mut failures, mut is_connected) = (self.synced.subscribe(), 0, false);
        while synced.changed().await.is_ok() {
            let mut next = Instant::now() + synced.borrow().min(BETWEEN_LOOKS);
            let receipts = Receipts::default();
            let look = self.look(&receipts).await;
            // One failure may be a connection that the server has just closed.
            *lock(&self.unlooked) = (look.as_ref().err().filter(|_| failures > 0))
                .map(|error| Failure::transient(format!("cannot look for answers in the mailbox: {error:#}")));
            if matches!(look, Ok(Look::Needless)) {
                if std::mem::take(&mut is_connected) {
                    self.hang_up().await;
                }
                continue;
            }
            // The next look is at most minutes away, and Exchange locks out an account that logs in that often.
            self.mailbox.0.stay_connected(true);
            is_connected = true;
            self.mailbox.close().await;
            match look {
                Ok(look) => {
                    self.found_by_hand.extend(if look == Look::Found { receipts.take() } else { Vec::new() });
                    failures = 0;
                }
                Err(error) => {
                    tracing::warn!(source = self.source.name, "cannot look for answers in the mailbox: {error:#}");
                    next = error
                        .downcast_ref()
                        .map_or(next, |failure| next.max(Instant::now() + pause(failure, failures)));
                    failures += 1;
                }
            }
            tokio::time::sleep_until(next.into()).await;
            synced.mark_unchanged();
        }
    }

    async fn keep_reconciling(&self) {
        let (mut synced, mut wait, mut paused) = (self.synced.subscribe(), Duration::ZERO, None);
        while synced.changed().await.is_ok() {
            let receipts = Receipts::default();
            let due = self.due_request(&receipts).await;
            // A new reset may have passed over new mail, so it ends the pause after a failure.
            let request = due.clone().unwrap_or_default();
            if paused.as_ref().is_some_and(|(failed, until)| *failed == request && Instant::now() < *until) {
                continue;
            }
            let failure = self.reconcile_if_due(due, Duration::MAX, &receipts).await.err();
            wait = match &failure {
                Some(failure) => (wait * 2).max(pause(failure, 2)).min(LONGEST_RECONCILE_PAUSE),
                None => Duration::ZERO,
            };
            paused = Some((request, Instant::now() + wait));
            *lock(&self.unreconciled) = failure;
            self.learn_if_due(&receipts).await;
        }
    }

    /// None unless a reconciliation is due. The request is the poller's latest, and is empty if it has made none.
    async fn due_request(&self, receipts: &Receipts) -> Result<Option<String>, Failure> {
        let account = self.source.connector.account(receipts).await?;
        let next = self.postroom.store.reconciliation(&account, Utc::now()).await.map_err(unstored)?;
        Ok(next.is_due.then_some(next.request))
    }

    /// Looks for answers in Sent and for drafts that were dealt with by hand.
    async fn look(&self, receipts: &Receipts) -> Result<Look> {
        let (store, account) = (&self.postroom.store, &self.source.connector.account(receipts).await?);
        let (awaited, drafts) = (store.awaits_answers().await?, store.offered_drafts(account).await?);
        if !awaited && drafts.is_empty() {
            return Ok(Look::Needless);
        }
        let answers = async {
            if awaited {
                super::clocks::look(self.postroom, &*self.source.connector, receipts).await
            } else {
                Ok(false)
            }
        };
        let edits = async {
            let own: Vec<_> = drafts.iter().map(|(_, action, content)| OwnDraft { action, content }).collect();
            let held = if own.is_empty() { Vec::new() } else { self.mailbox.holds_drafts(&own, receipts).await? };
            for ((approval, ..), _) in drafts.iter().zip(&held).filter(|(_, held)| !**held) {
                store.cancel_approval(approval, Utc::now()).await?;
            }
            Ok::<_, anyhow::Error>(held.contains(&false))
        };
        let (answered, edited) = (answers.await, edits.await);
        Ok(if answered? | edited? { Look::Found } else { Look::FoundNothing })
    }

    async fn learn_if_due(&self, receipts: &Receipts) {
        let Ok(account) = self.source.connector.account(receipts).await else { return };
        if let Err(error) = self.postroom.learn_from_marks(&account, self.mailbox, receipts).await {
            tracing::warn!(source = self.source.name, "cannot learn from what was read and flagged: {error:#}");
        }
    }

    /// `due` is what `due_request` has found.
    async fn reconcile_if_due(
        &self,
        due: Result<Option<String>, Failure>,
        patience: Duration,
        receipts: &Receipts,
    ) -> Result<(), Failure> {
        if due?.is_some() {
            self.reconcile(patience, receipts).await.map_err(|failure| Failure {
                text: format!("cannot compare the inbox with the store: {failure}"),
                ..failure
            })?;
        }
        Ok(())
    }

    /// `None` if `patience` ran out. The calls that no entry of the ledger has recorded go into `receipts`.
    pub async fn reconcile(&self, patience: Duration, receipts: &Receipts) -> Result<Option<Reconciled>, Failure> {
        let Postroom { config, store, .. } = self.postroom;
        let account = self.source.connector.account(receipts).await?;
        let before = store.reconciliation(&account, Utc::now()).await.map_err(unstored)?;
        let intake = Intake::new(store, &self.source.name, config);
        let reconciled = self.mailbox.reconcile(&intake, before.has_ended, patience).await;
        self.mailbox.close().await;
        let Ok(Some(reconciled)) = reconciled else {
            receipts.extend(intake.receipts.take());
            return reconciled;
        };
        let Reconciled { listed, accounted, before_start, recovered, .. } = reconciled;
        if recovered > 0 {
            tracing::warn!(source = self.source.name, recovered, "the inbox held mail that the store lacked");
        }
        if !reconciled.unsure.is_empty() {
            self.leave_alone(&account, &reconciled.unsure).await.map_err(unstored)?;
        }
        if let Some(failure) = reconciled.unreadable {
            receipts.extend(intake.receipts.take());
            return Err(Failure::transient(format!("a mail in the inbox cannot be read ({failure}); move it away")));
        }
        let (source, receipts) = (self.source.component.clone(), intake.receipts.take());
        let unsure = NonZeroU64::new(reconciled.unsure.len() as u64);
        let counts = Fact::Reconciled { source, listed, accounted, before_start, unsure, recovered, receipts };
        store.end_reconciliation(&account, &before.request, counts, Utc::now()).await.map_err(unstored)?;
        Ok(Some(reconciled))
    }

    async fn leave_alone(&self, account: &AccountId, mails: &[Sighting]) -> Result<()> {
        let (Postroom { config, store, .. }, name, now) = (self.postroom, &self.source.name, Utc::now());
        // A migration that is still copying brings more with each sync, and one alert an hour is enough.
        let cause = hourly(&format!("left alone {account}"), now);
        let subject = format!("Source {name} has left {} alone", count(mails.len(), "mail"));
        let summary = "The server was renumbered or restored, and the inbox now holds mail that Postroom has never \
            seen. It may be older than the start, so nothing was done with it, and there may be more to come. Please \
            look through the inbox. To have a mail handled, wait a day, then move it out of the inbox and back.";
        let alert = Alert { cause: &cause, about: name, priority: Priority::High, subject, summary: summary.into() };
        store.leave_alone(account, mails, alert.to(config.alert_channels(name)), now).await
    }
}

fn lock(failure: &Mutex<Option<Failure>>) -> MutexGuard<'_, Option<Failure>> {
    failure.lock().unwrap_or_else(PoisonError::into_inner)
}
