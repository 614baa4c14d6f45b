//! Keeping a source going: sync, record its health, wait, and after a failure try again.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::Utc;
use futures_util::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use super::mailbox::Chores;
use crate::connector::{Configured, Intake, Poller, Source};
use crate::domain::action::{Destination, Intent};
use crate::domain::alert::{Alert, outage_summary};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::notification::Priority;
use crate::installation::Postroom;
use crate::store::{HealthChange, Severity, SyncReport};

/// A source that only listens has nothing to sync, and is healthy while the daemon is there to say so.
const LISTENING_INTERVAL: Duration = Duration::from_secs(60);
/// After this many failed syncs in a row, a person may have answered what the next one brings.
const BRIEF_OUTAGE: u32 = 2;
/// How overdue a sync may be before `status` calls the source unhealthy.
const OVERDUE: Duration = Duration::from_secs(10 * 60);

struct Supervisor<'a> {
    postroom: &'a Postroom,
    source: &'a Configured<dyn Source>,
    poller: Option<Box<dyn Poller>>,
    intake: Intake,
    first: bool,
    /// The last sync got through the inbox, even if it could not read every mail.
    reached: bool,
    chores: Option<&'a Chores<'a>>,
}

pub async fn once(postroom: Arc<Postroom>, position: usize) -> Result<()> {
    let source = postroom.connectors.sources.get(position).context("there is no such source")?;
    let chores = Chores::of(&postroom, source);
    let mut supervisor = Supervisor::new(&postroom, source, chores.as_ref());
    let work = async {
        let synced = supervisor.sync().await;
        match supervisor.chores.filter(|_| supervisor.reached) {
            Some(chores) => synced.and(chores.once(&supervisor.intake.receipts).await),
            None => synced,
        }
    };
    let synced = postroom.stop.run_until_cancelled(work).await;
    let recorded =
        supervisor.record(synced.unwrap_or_else(|| Err(Failure::transient("the run was interrupted")))).await;
    supervisor.close().await;
    recorded
}

pub async fn for_ever(postroom: Arc<Postroom>, position: usize) -> Result<()> {
    let source = postroom.connectors.sources.get(position).context("there is no such source")?;
    let chores = Chores::of(&postroom, source);
    let syncing = keep_syncing(Supervisor::new(&postroom, source, chores.as_ref()));
    match &chores {
        Some(chores) => chores.beside(syncing).await,
        None => syncing.await,
    }
    Ok(())
}

async fn keep_syncing(mut supervisor: Supervisor<'_>) {
    let postroom = supervisor.postroom;
    let _listener = supervisor.listen();
    let mut failures = 0;
    while let Some(synced) = postroom.stop.run_until_cancelled(supervisor.sync()).await {
        let synced = supervisor.wake_chores(synced, failures);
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
}

pub(super) fn pause(failure: &Failure, earlier_failures: u32) -> Duration {
    // Repeating a refused password quickly gets an account locked.
    let (first, longest) = match failure.kind {
        FailureKind::Blocked => (Duration::from_secs(5), Duration::from_secs(15 * 60)),
        _ => (Duration::from_millis(250), Duration::from_secs(30)),
    };
    let backoff = (first * (1 << earlier_failures.min(16))).min(longest);
    failure.retry_after.map_or(backoff, |asked| asked.clamp(Duration::from_millis(100), Duration::from_secs(3600)))
}

impl<'a> Supervisor<'a> {
    fn new(postroom: &'a Postroom, source: &'a Configured<dyn Source>, chores: Option<&'a Chores<'a>>) -> Self {
        let intake = Intake::new(&postroom.store, &source.name, &postroom.config);
        Self {
            postroom,
            source,
            poller: source.connector.clone().poller(),
            intake,
            first: true,
            reached: false,
            chores,
        }
    }

    /// The listener's calls are recorded with the syncs.
    fn listen(&self) -> Option<AbortOnDropHandle<()>> {
        let mut intake = Intake::new(&self.postroom.store, &self.source.name, &self.postroom.config);
        intake.receipts = self.intake.receipts.clone();
        self.source.connector.clone().listen(intake)
    }

    async fn sync(&mut self) -> Result<(), Failure> {
        let Some(poller) = &mut self.poller else { return Ok(()) };
        self.reached = false;
        match AssertUnwindSafe(poller.sync(&self.intake)).catch_unwind().await {
            Ok(synced) => {
                self.reached = self.intake.passed_over_a_mail() || synced.is_ok();
                synced
            }
            Err(_) => {
                self.poller = self.source.connector.clone().poller();
                Err(Failure::transient("the sync crashed; please report the fault"))
            }
        }
    }

    fn wake_chores(&mut self, synced: Result<(), Failure>, earlier_failures: u32) -> Result<(), Failure> {
        self.intake.is_watching = self.reached || (self.intake.is_watching && earlier_failures < BRIEF_OUTAGE);
        match self.chores.zip(self.poller.as_ref()).filter(|_| self.reached) {
            Some((chores, poller)) => synced.and(chores.after_sync(poller.interval())),
            None => synced,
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
        let by_hand = self.chores.map(|chores| chores.found_by_hand.take()).unwrap_or_default();
        let found_by_hand = !by_hand.is_empty();
        self.intake.receipts.extend(by_hand);
        let report = SyncReport {
            source: name.clone(),
            component: self.source.component.clone(),
            failure: synced.err(),
            reached: self.reached,
            receipts: self.intake.receipts.take(),
            notable: self.intake.was_active() | std::mem::take(&mut self.first) | found_by_hand,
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
            HealthChange::Failing { since, failure, severity } => {
                let state = if *severity == Severity::Partial { "works only in part" } else { "has stopped" };
                (since, Priority::High, format!("Source {name} {state}"), failure.text.as_str())
            }
            HealthChange::Recovered { since } => {
                (since, Priority::Normal, format!("Source {name} has recovered"), "it has caught up")
            }
        };
        let refused = matches!(change, HealthChange::Failing { severity: Severity::Refused, .. });
        let cause = self.postroom.store.keys().hash("alert", format!("{subject} {since} {refused}"));
        let summary = outage_summary(*since, self.postroom.config.owner.timezone, advice);
        Alert { cause: cause.as_str(), about: name, priority, subject, summary }
            .to(self.postroom.config.alert_channels(name))
    }

    async fn close(&mut self) {
        if let Some(poller) = &mut self.poller {
            poller.close().await;
        }
    }
}
