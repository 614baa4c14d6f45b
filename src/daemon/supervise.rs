//! Keeping a source going: sync, record its health, wait, and after a failure try again.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use chrono::{SecondsFormat, Utc};
use futures_util::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use super::follow_up::{self, Look};
use crate::action::{Action, Destination, Intent, Notification, NotificationKind, Priority};
use crate::connector::{Configured, Intake, Poller, Source};
use crate::failure::{Failure, FailureKind};
use crate::id::NotificationId;
use crate::installation::Postroom;
use crate::store::{HealthChange, SyncReport};

/// A source that only listens has nothing to sync, and is healthy while the daemon is there to say so.
const LISTENING_INTERVAL: Duration = Duration::from_secs(60);
/// Looking for answers costs a login and a reading of Sent, which is too much for each mail that arrives.
const BETWEEN_LOOKS: Duration = Duration::from_secs(60);
/// How overdue a sync may be before `status` calls the source unhealthy.
const OVERDUE: Duration = Duration::from_secs(10 * 60);

struct Supervisor<'a> {
    postroom: &'a Postroom,
    source: &'a Configured<dyn Source>,
    poller: Option<Box<dyn Poller>>,
    intake: Intake,
    first: bool,
    /// The last sync found a case or a draft that somebody had dealt with by hand.
    found_by_hand: bool,
    next_look: Instant,
    failed_looks: u32,
}

pub async fn once(postroom: Arc<Postroom>, position: usize) -> Result<()> {
    let mut supervisor = Supervisor::new(&postroom, position)?;
    let synced = postroom.stop.run_until_cancelled(supervisor.sync()).await;
    let recorded =
        supervisor.record(synced.unwrap_or_else(|| Err(Failure::transient("the run was interrupted")))).await;
    supervisor.close().await;
    recorded
}

pub async fn for_ever(postroom: Arc<Postroom>, position: usize) -> Result<()> {
    let mut supervisor = Supervisor::new(&postroom, position)?;
    let _listener = supervisor.listen();
    let mut failures = 0;
    while let Some(synced) = postroom.stop.run_until_cancelled(supervisor.sync()).await {
        let pause = synced.as_ref().err().map(|failure| pause(failure, failures));
        failures = if synced.is_ok() { 0 } else { failures + 1 };
        if let Err(error) = supervisor.record(synced).await {
            tracing::error!(source = supervisor.source.name, "cannot record the source's health: {error:#}");
        }
        let waiting = async {
            match (pause, &mut supervisor.poller) {
                (None, Some(poller)) => poller.wait().await,
                (pause, _) => tokio::time::sleep(pause.unwrap_or(LISTENING_INTERVAL)).await,
            }
        };
        postroom.stop.run_until_cancelled(waiting).await;
    }
    supervisor.close().await;
    Ok(())
}

fn pause(failure: &Failure, earlier_failures: u32) -> Duration {
    // Repeating a refused password quickly gets an account locked.
    let (first, longest) = match failure.kind {
        FailureKind::Blocked => (Duration::from_secs(5), Duration::from_secs(15 * 60)),
        _ => (Duration::from_millis(250), Duration::from_secs(30)),
    };
    let backoff = (first * (1 << earlier_failures.min(16))).min(longest);
    failure.retry_after.map_or(backoff, |asked| asked.clamp(Duration::from_millis(100), Duration::from_secs(3600)))
}

impl<'a> Supervisor<'a> {
    fn new(postroom: &'a Postroom, position: usize) -> Result<Self> {
        let source = postroom.connectors.sources.get(position).context("there is no such source")?;
        let intake = Intake::new(&postroom.store, &source.name, &postroom.config);
        Ok(Self {
            postroom,
            source,
            poller: source.connector.clone().poller(),
            intake,
            first: true,
            found_by_hand: false,
            next_look: Instant::now(),
            failed_looks: 0,
        })
    }

    /// The listener's calls are recorded with the syncs.
    fn listen(&self) -> Option<AbortOnDropHandle<()>> {
        let mut intake = Intake::new(&self.postroom.store, &self.source.name, &self.postroom.config);
        intake.receipts = self.intake.receipts.clone();
        self.source.connector.clone().listen(intake)
    }

    async fn sync(&mut self) -> Result<(), Failure> {
        let Some(poller) = &mut self.poller else { return Ok(()) };
        match AssertUnwindSafe(poller.sync(&self.intake)).catch_unwind().await {
            Ok(synced) => synced?,
            Err(_) => {
                self.poller = self.source.connector.clone().poller();
                return Err(Failure::transient("the sync crashed; please report the fault"));
            }
        }
        if self.next_look <= Instant::now() {
            let next = Instant::now() + poller.interval().min(BETWEEN_LOOKS);
            self.look_in_mailbox(next).await;
        }
        Ok(())
    }

    /// Mail still comes in, so a failure here is not the source's.
    async fn look_in_mailbox(&mut self, next: Instant) {
        match follow_up::look_in_mailbox(&self.postroom.store, &*self.source.connector, &self.intake.receipts).await {
            Ok(Look::Needless) => {}
            Ok(look) => {
                self.found_by_hand |= look == Look::Found;
                (self.next_look, self.failed_looks) = (next, 0);
            }
            Err(error) => {
                tracing::warn!(source = self.source.name, "cannot look for answers in the mailbox: {error:#}");
                if let Some(failure) = error.downcast_ref() {
                    self.next_look = next.max(Instant::now() + pause(failure, self.failed_looks));
                    self.failed_looks += 1;
                }
            }
        }
    }

    async fn record(&mut self, synced: Result<(), Failure>) -> Result<()> {
        let (Postroom { config, store, .. }, name) = (self.postroom, &self.source.name);
        match &synced {
            Err(failure) => tracing::warn!(source = name, "{failure}"),
            Ok(()) if self.first => tracing::info!(source = name, "synced"),
            Ok(()) => {}
        }
        let interval = self.poller.as_ref().map_or(LISTENING_INTERVAL, |poller| poller.interval());
        let report = SyncReport {
            source: name.clone(),
            component: self.source.component.clone(),
            failure: synced.err(),
            receipts: self.intake.receipts.take(),
            notable: self.intake.was_active()
                | std::mem::take(&mut self.first)
                | std::mem::take(&mut self.found_by_hand),
            fresh_until: Utc::now() + interval + OVERDUE,
        };
        let change = store.record_sync(report, config.alert_after, |change| self.alerts(change), Utc::now()).await?;
        if let Some(HealthChange::Recovered { .. }) = change {
            let account = self.source.connector.account(&self.intake.receipts).await?;
            store.hasten(&Destination::Mailbox(account), Utc::now()).await?;
        }
        Ok(())
    }

    fn alerts(&self, change: &HealthChange) -> Vec<Intent> {
        let name = &self.source.name;
        let (since, priority, subject, advice) = match change {
            HealthChange::Stopped { since, failure } => {
                (since, Priority::High, format!("Source {name} has stopped"), failure.text.as_str())
            }
            HealthChange::Recovered { since } => {
                (since, Priority::Normal, format!("Source {name} has recovered"), "it has caught up")
            }
        };
        let cause = self.postroom.store.keys().hash("alert", format!("{subject} {since}"));
        let summary = format!("It began to fail at {}; {advice}", since.to_rfc3339_opts(SecondsFormat::Secs, true));
        let id = NotificationId::derive(&[cause.as_str()]);
        let notification =
            Notification { priority, ..Notification::new(id, NotificationKind::Alert, name, subject, summary) };
        let alert =
            |to| Intent::new(cause.as_str(), None, to, name, Action::Alert { notification: notification.clone() });
        self.postroom.config.notified().into_iter().map(alert).collect()
    }

    async fn close(&mut self) {
        if let Some(poller) = &mut self.poller {
            poller.close().await;
        }
    }
}
