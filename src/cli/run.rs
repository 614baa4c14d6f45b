//! `run`, `run --once` and `--preflight-only`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use chrono::Utc;
use serde::Serialize;

use super::output::{self, Output, bad, column, good, uncertain};
use super::{Exit, Overrides};
use crate::config::http::Address;
use crate::config::{self, Config, ConfigError, NO_SOURCE};
use crate::daemon::{preflight, service};
use crate::domain::text;
use crate::evidence::entry::CheckOutcome;
use crate::evidence::manifest::Status;
use crate::installation::Postroom;
use crate::store::Store;

#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Args {
    /// Take in what is waiting, work until nothing is ready, write a bundle and exit
    #[arg(long)]
    once: bool,
    /// Check every credential and capability, and change nothing
    #[arg(long)]
    preflight_only: bool,
    #[command(flatten)]
    address: Address,
}

impl Args {
    pub fn is_only_preflight(&self) -> bool {
        *self == Self { preflight_only: true, ..Self::default() }
    }

    pub fn is_daemon(&self) -> bool {
        !self.once && !self.preflight_only
    }
}

/// How a command that writes a bundle ended.
#[derive(Debug, Serialize)]
pub struct Ended {
    pub status: Status,
    pub bundle: PathBuf,
}

impl Ended {
    pub fn print(self, out: Output) -> Result<Exit> {
        out.print(&self, |ended| conclusion(ended.status, &ended.bundle))?;
        Ok(self.status.into())
    }
}

pub fn conclusion(status: Status, bundle: &Path) -> String {
    let status = if Exit::from(status) == Exit::Done { good(status) } else { bad(status) };
    format!("Status: {status}\nBundle: {}", bundle.display())
}

pub(super) async fn run(args: Args, overrides: &Overrides, mut config: Config, out: Output) -> Result<Exit> {
    if args.preflight_only {
        return preflight(&config, &config.bundles_dir(), out).await;
    }
    // Whoever names an address wants the event API, which needs no source.
    let serves_events = args.is_daemon() && args.address.apply(&mut config.http)?;
    if config.is_unconfigured() && !serves_events {
        bail!(ConfigError(NO_SOURCE.into()));
    }
    if args.once {
        return once(config, out).await?.print(out);
    }
    let file = config.file.clone();
    let reload = || {
        let mut config = config::reload(file.as_deref().context("there is no file to read again")?)?;
        args.address.apply(&mut config.http)?;
        overrides.apply(&mut config)?;
        Ok(config)
    };
    service::run(config, reload).await?;
    Ok(Exit::Done)
}

pub async fn once(config: Config, out: Output) -> Result<Ended> {
    let (postroom, _lock) = Postroom::start(config).await?;
    let before = postroom.store.overview(&[], Utc::now()).await?.messages;
    let progress = tokio::spawn(show_progress(postroom.store.clone(), before.done + before.quarantined));
    let ran = postroom.run_once().await;
    progress.abort();
    let _ = progress.await;
    let (bundle, status) = ran?;

    let after = postroom.store.overview(&[], Utc::now()).await?;
    postroom.store.close().await;
    let mut summary = format!("Handled {}", text::count(after.messages.done.saturating_sub(before.done), "message"));
    if let quarantined @ 1.. = after.messages.quarantined.saturating_sub(before.quarantined) {
        summary += &format!(" and quarantined {quarantined}");
    }
    if after.actions.ready > 0 {
        summary +=
            &format!("; {} left for the next run (see `postroom status`)", text::count(after.actions.ready, "action"));
    }
    out.say(summary + ".")?;
    Ok(Ended { status, bundle })
}

async fn show_progress(store: Store, finished_before: u64) {
    let bar = output::progress_bar("messages");
    while !bar.is_hidden() {
        if let Ok(overview) = store.overview(&[], Utc::now()).await {
            let finished = (overview.messages.done + overview.messages.quarantined).saturating_sub(finished_before);
            bar.set_length(finished + overview.messages.queued);
            bar.set_position(finished);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

pub async fn preflight(config: &Config, parent: &Path, out: Output) -> Result<Exit> {
    let report = preflight::run(config, parent).await?;
    out.print(&report, |report| {
        let lines = report.checks.iter().map(|check| {
            let outcome = column(&check.outcome.to_string(), 7);
            let outcome = match check.outcome {
                CheckOutcome::Ok => good(outcome),
                CheckOutcome::Warning => uncertain(outcome),
                CheckOutcome::Failed | CheckOutcome::Blocked => bad(outcome),
            };
            let what = format!("{} {}: {}", check.role, check.name, check.capability);
            format!("{outcome} {what:<32} {}\n", text::one_line(&check.detail, 600))
        });
        format!("{}\n{}", lines.collect::<String>(), conclusion(report.status, &report.bundle))
    })?;
    Ok(report.status.into())
}
