//! The daemon as a service: its port, reloading on SIGHUP, and what it tells systemd.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
use futures_util::FutureExt;
use sd_notify::NotifyState;
use secrecy::ExposeSecret;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::membership;
use crate::config::Config;
use crate::connector::Connectors;
use crate::http;
use crate::installation::{Postroom, database, keys, stop_on_signal};

/// Less than the minute after which the unit and the Compose files have the process killed.
const STOP_DEADLINE: Duration = Duration::from_secs(50);

/// Well within the time for which a failed write makes `/health` say `down`.
const BETWEEN_PROBES: Duration = Duration::from_secs(20);

/// The port outlives a reload, so a delivery that comes meanwhile waits and is not refused.
#[derive(Default)]
pub(super) struct Port(Option<TcpListener>);

impl Port {
    pub fn open(&mut self, config: &Config) -> Result<TcpListener> {
        let listener = match self.0.take() {
            Some(listener) => listener,
            None => http::listen(config.http.listen)?,
        };
        Ok(self.0.insert(listener).try_clone()?)
    }
}

/// Runs until SIGTERM or SIGINT. `reload` reads the configuration again.
pub async fn run(mut config: Config, reload: impl Fn() -> Result<Config>) -> Result<()> {
    let (stop, mut hangup) = (stop_on_signal()?, signal(SignalKind::hangup())?);
    let (mut port, mut fallback) = (Port::default(), None);
    while !stop.is_cancelled() {
        let (leave, mut next) = (stop.child_token(), None);
        let reloading = async {
            while next.is_none() && hangup.recv().await.is_some() {
                let checked = async { check(reload()?, &config).await }.await;
                next = checked.inspect_err(|error| tracing::error!("keeping the old configuration: {error:#}")).ok();
            }
            leave.cancel();
            std::future::pending().await
        };
        let served = tokio::select! {
            served = serve(config.clone(), &mut port, leave.clone()) => served,
            never = reloading => never,
            () = stop.cancelled().then(|()| tokio::time::sleep(STOP_DEADLINE)) => {
                bail!("the stop took too long and is cut short; check the database, and the next start finishes the work")
            }
        };
        match (served, next, fallback.take()) {
            (served, Some(next), _) => {
                if let Err(error) = served {
                    tracing::error!("{error:#}");
                }
                tracing::info!("reloading the configuration");
                fallback = Some(std::mem::replace(&mut config, next));
            }
            (Err(error), None, Some(old)) if !leave.is_cancelled() => {
                tracing::error!("going back to the old configuration: {error:#}");
                config = old;
            }
            (served, ..) => return served,
        }
    }
    Ok(())
}

/// Whatever would stop a start is found while the old configuration still runs.
async fn check(new: Config, old: &Config) -> Result<Config> {
    let (was, is) = (database(old).await?, database(&new).await?);
    let [old_url, new_url] = [&was, &is].map(|database| database.url.as_ref().map(ExposeSecret::expose_secret));
    let same_store = was.data_dir == is.data_dir && old_url == new_url;
    ensure!(same_store && new.http.listen == old.http.listen, "`data_dir`, `database` and `listen` need a restart");
    let keys = keys(&is)?;
    let connectors = Connectors::new(&new, &keys)?;
    connectors.check_mailboxes_differ(&new).await?;
    http::check(&new, &connectors).await?;
    Ok(new)
}

/// On PostgreSQL it is one node of any number.
async fn serve(config: Config, port: &mut Port, stop: CancellationToken) -> Result<()> {
    if config.database.is_none() {
        let (postroom, _lock) = Postroom::start_until(config, stop).await?;
        return postroom.serve(port).await;
    }
    let database = database(&config).await?;
    let postroom = Postroom { stop, ..Postroom::open(config, database, None).await?.with_encoder()? };
    let (node, leave) = (membership::join(&postroom).await?, CancellationToken::new());
    let member = tokio::spawn(membership::keep(node, postroom.store.clone(), postroom.database.clone(), leave.clone()));
    let served = async { postroom.announce(None).await?.serve(port).await }.await;
    leave.cancel();
    member.await?;
    served
}

/// Says that it is ready, and then that it is alive for as long as the store answers at all. An error is an answer:
/// a restart would not bring a database back.
pub(super) async fn report(postroom: Arc<Postroom>) -> Result<()> {
    sd_notify::notify(&[NotifyState::Ready]).context("cannot tell systemd that Postroom is ready")?;
    let watched = async {
        let Some(limit) = sd_notify::watchdog_enabled() else { return std::future::pending::<()>().await };
        loop {
            let _ = postroom.store.source_health(&[], Utc::now()).await;
            let _ = sd_notify::notify(&[NotifyState::Watchdog]);
            tokio::time::sleep(limit / 4).await;
        }
    };
    let probed = async {
        loop {
            tokio::time::sleep(BETWEEN_PROBES).await;
            if let Err(error) = postroom.store.probe_writes(Utc::now()).await {
                tracing::error!("the database still takes no write: {error:#}");
            }
        }
    };
    postroom.stop.run_until_cancelled(futures_util::future::join(watched, probed)).await;
    Ok(())
}
