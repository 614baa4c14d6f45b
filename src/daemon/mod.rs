//! Wiring: the sources' loops, the queues' workers, sealing, and an orderly stop.

pub mod assess;
mod classify;
pub mod clocks;
mod digest;
mod duties;
mod follow_up;
mod heartbeat;
mod lanes;
pub mod link_invitations;
pub mod mailbox;
mod membership;
mod memory;
mod outages;
pub mod preflight;
mod pulls;
pub mod replies;
mod retention;
pub mod seal;
mod sent;
pub mod service;
mod supervise;
mod suspects;
mod timers;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use chrono::Utc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::agent;
use crate::config::Config;
use crate::domain::action::Mode;
use crate::evidence::manifest::{BundleKind, Status};
use crate::http;
use crate::installation::{Postroom, database, stop_on_signal};
use crate::store::{Lock, Scope};

/// A command such as `undo` holds the lock for a moment, which must not keep the daemon from starting.
const WAIT_FOR_LOCK: Duration = Duration::from_secs(2);

impl Postroom {
    /// Takes the lock, and with it over from whatever ran before.
    pub async fn start(config: Config) -> Result<(Arc<Self>, Lock)> {
        Self::start_until(config, stop_on_signal()?).await
    }

    async fn start_until(config: Config, stop: CancellationToken) -> Result<(Arc<Self>, Lock)> {
        let database = database(&config).await?;
        let deadline = tokio::time::Instant::now() + WAIT_FOR_LOCK;
        let lock = loop {
            match database.try_lock().await? {
                Some(lock) => break lock,
                None if tokio::time::Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(50)).await,
                None if database.url.is_some() => bail!("Postroom is already running on this database; stop it first"),
                None => bail!("Postroom is already running on {}; stop it first", config.data_dir.display()),
            }
        };
        let postroom = Self { stop, ..Self::open(config, database, Some(&lock)).await?.with_encoder()? };
        postroom.store.resume(&lock, Utc::now()).await?;
        Ok((postroom.announce(Some(&lock)).await?, lock))
    }

    async fn announce(self, lock: Option<&Lock>) -> Result<Arc<Self>> {
        self.store.keys().require_signer()?;
        self.connectors.check_mailboxes_differ(&self.config).await?;
        self.store.expect_replays_from(&self.config.source_names(), Utc::now()).await?;
        let postroom = Arc::new(self);
        postroom.store.record_start(postroom.config.mode, lock, Utc::now()).await?;
        let sources: Vec<_> = postroom.connectors.sources.iter().map(|it| (it.name.as_str(), &it.component)).collect();
        postroom.store.restate_failures(&sources, Utc::now()).await?;
        postroom.record_owners().await?;
        postroom.store.reconsider_outages(Utc::now()).await?;
        postroom.store.configure_timers(&postroom.config.timers, Utc::now()).await?;
        match (postroom.scope(), postroom.config.shadow_sources().join(", ")) {
            (Scope::Operator, _) => tracing::warn!("shadow mode: Postroom decides and records, and performs no action"),
            (_, sources) if sources.is_empty() => {}
            (_, sources) => {
                tracing::warn!("shadow mode for {sources}: Postroom decides and records there, and performs no action")
            }
        }
        for warning in &postroom.config.warnings {
            tracing::warn!("{warning}");
        }
        for channel in &postroom.config.incomplete_channels {
            tracing::warn!("{}", channel.config);
        }
        Ok(postroom)
    }

    fn scope(&self) -> Scope {
        let mode = self.config.mode;
        match mode {
            _ if self.config.policies.values().any(|keys| keys.mode.is_some_and(|own| own != mode)) => {
                Scope::ByAccount(mode)
            }
            Mode::Act => Scope::All,
            Mode::Shadow => Scope::Operator,
        }
    }

    /// Takes in what is waiting, works until nothing is ready, and seals.
    pub async fn run_once(self: &Arc<Self>) -> Result<(PathBuf, Status)> {
        timers::fire_due(self).await?;
        outages::check_calendars(self, false).await?;
        outages::follow(self).await?;
        let known = self.store.last_message().await?;
        let synced = CancellationToken::new();
        let syncs = async {
            let syncs: JoinSet<_> =
                (0..self.connectors.sources.len()).map(|at| supervise::once(self.clone(), at)).collect();
            let recorded: Result<()> = syncs.join_all().await.into_iter().collect();
            let recorded = recorded.and(follow_up::what_is_due(self).await);
            let recorded = recorded.and(digest::plan(self, None).await.map(drop));
            synced.cancel();
            recorded
        };
        let (recorded, worked) = tokio::join!(syncs, lanes::work(self.clone(), Some(synced.clone())));
        recorded.and(worked)?;
        replies::until_done(self).await?;
        // Sent may have been read before triage started this run's clocks.
        clocks::announce(self, !self.store.unanswered(None, known, 1).await?.is_empty()).await?;
        // The second round announces what the first has found.
        for _ in 0..2 {
            outages::announce(self).await?;
            lanes::work(self.clone(), Some(synced.clone())).await?;
        }
        if self.config.has_agent() && !self.store.ready_runs(None, 1, Utc::now()).await?.is_empty() {
            let idle = CancellationToken::new();
            let runs = async {
                let _guard = idle.drop_guard_ref();
                agent::worker::until_idle(agent::toolbox(self), None).await
            };
            let (ran, worked) = tokio::join!(runs, lanes::work(self.clone(), Some(idle.clone())));
            ran.and(worked)?;
        }
        retention::prune(self).await?;
        let (bundle, status) = seal::at_stop(self, BundleKind::Run).await?.context("there was nothing to seal")?;
        if let (Some(heartbeat), Status::Completed) = (&self.config.heartbeat, status)
            && self.store.outages(Utc::now()).await?.iter().all(|outage| outage.recovered)
        {
            self.stop.run_until_cancelled(heartbeat::beat(heartbeat)).await;
        }
        Ok((bundle, status))
    }

    /// Runs until it is told to stop, and seals.
    async fn serve(self: &Arc<Self>, port: &mut service::Port) -> Result<()> {
        let toolbox = agent::toolbox(self);
        let server =
            http::Server::new(port.open(&self.config)?, &self.config, &self.store, &self.connectors, toolbox.clone())
                .await?;
        let mut tasks = JoinSet::new();
        tasks.spawn(server.run(self.stop.clone()));
        tasks.spawn(lanes::work(self.clone(), None));
        tasks.spawn(service::report(self.clone()));
        tasks.spawn(duties::perform(self.clone(), toolbox.clone()));

        // Each task runs until the stop. If one ends sooner, so does the daemon: half of one would look healthy.
        let mut failure = None;
        while let Some(ended) = tasks.join_next().await {
            self.stop.cancel();
            failure = failure.or(ended.map_err(anyhow::Error::from).flatten().err());
        }
        toolbox.servers.close().await;
        let sealed = seal::at_stop(self, BundleKind::Daemon).await.map(drop);
        self.store.close().await;
        failure.map_or(sealed, Err)
    }
}
