//! Calling an outside monitor while all is well, so that it notices when the calls stop.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, SubsecRound, Utc};
use reqwest::Method;

use crate::config::heartbeat::HeartbeatConfig;
use crate::connector::net::http::{self, Http};
use crate::domain::failure::Failure;
use crate::evidence::receipt::Receipts;
use crate::installation::Postroom;

const HTTP: Http = Http { service: "heartbeat", timeout: Duration::from_secs(10), max_response_bytes: 1 << 20 };
/// How soon a recovery is noticed.
const RECHECK: Duration = Duration::from_secs(1);

pub async fn for_ever(postroom: Arc<Postroom>, config: HeartbeatConfig, started: DateTime<Utc>) -> Result<()> {
    let beating = async {
        loop {
            if is_healthy(&postroom, started).await {
                tokio::join!(beat(&config), tokio::time::sleep(config.every()));
            } else {
                tokio::time::sleep(RECHECK.min(config.every())).await;
            }
        }
    };
    postroom.stop.run_until_cancelled(beating).await;
    Ok(())
}

/// A sync from before `started` does not count, or a daemon that keeps crashing would look well.
async fn is_healthy(postroom: &Postroom, started: DateTime<Utc>) -> bool {
    let overview = postroom.store.full_overview(&postroom.config, Utc::now()).await;
    let since = Some(started.trunc_subsecs(0));
    !postroom.store.refuses_writes()
        && overview.is_ok_and(|it| it.is_healthy() && it.sources.iter().all(|source| source.last_sync >= since))
}

/// A failure is only logged: raising the alarm for a missing call is the monitor's job.
pub async fn beat(config: &HeartbeatConfig) {
    if let Err(failure) = call(config).await {
        tracing::warn!("the heartbeat failed: {failure}");
    }
}

async fn call(config: &HeartbeatConfig) -> Result<(), Failure> {
    let receipts = Receipts::default();
    let url = HTTP.secret_url(&config.url, config.allow_plaintext, &receipts).await?;
    let response = HTTP.send_for_status("GET {url}", http::request(Method::GET, url)?, &receipts).await?;
    if response.status.is_success() { Ok(()) } else { Err(response.failure("the monitor")) }
}
