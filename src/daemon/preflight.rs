//! The read-only check of every credential and capability.

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use futures_util::future::{BoxFuture, join_all};
use serde::Serialize;

use crate::config::Config;
use crate::connector::{Calendar, Check, Checks, Configured, Connectors};
use crate::domain::failure::Failure;
use crate::domain::person::Person;
use crate::domain::text;
use crate::evidence::bundle;
use crate::evidence::entry::{CheckOutcome, Component, Fact, Role};
use crate::evidence::manifest::{BundleKind, Status};
use crate::installation;
use crate::meeting::calendar::Span;
use crate::store::Database;
use crate::triage::adviser;
use crate::triage::encoder::Encoder;

#[derive(Debug, Serialize)]
pub struct Report {
    pub status: Status,
    pub bundle: PathBuf,
    pub checks: Vec<Line>,
}

#[derive(Debug, Serialize)]
pub struct Line {
    pub role: Role,
    pub name: String,
    pub capability: &'static str,
    pub outcome: CheckOutcome,
    pub detail: String,
}

type Findings = (String, Component, Vec<Check>);

/// It needs no lock, so it can run beside the daemon. The bundle goes into `parent`.
pub async fn run(config: &Config, parent: &Path) -> Result<Report> {
    // What would keep the daemon from starting must not pass here.
    Encoder::configured(&config.triage.encoder)?;
    let keys = installation::keys(&Database { data_dir: config.data_dir.clone(), url: None })?;
    let connectors = Connectors::new(config, &keys)?;
    connectors.check_mailboxes_differ(config).await?;
    let (checks, facts) = examine(config, &connectors).await;
    let (bundle, status) = bundle::write(parent, BundleKind::Preflight, facts, &keys, Utc::now())?;
    Ok(Report { status, bundle, checks })
}

/// Each check, for the operator and for the ledger.
pub async fn examine(config: &Config, connectors: &Connectors) -> (Vec<Line>, Vec<Fact>) {
    let (mut checks, mut facts) = (Vec::new(), Vec::new());
    for (name, component, found) in check_all(config, connectors).await {
        for Check { capability, outcome, detail, receipts } in found {
            facts.push(Fact::Checked {
                component: component.clone(),
                capability: capability.into(),
                outcome,
                receipts,
            });
            checks.push(Line { role: component.role, name: name.clone(), capability, outcome, detail });
        }
    }
    (checks, facts)
}

async fn check_all(config: &Config, connectors: &Connectors) -> Vec<Findings> {
    let sources = join_all(connectors.sources.iter().map(|s| check(s, |source, checks| source.preflight(checks))));
    let calendars = join_all(connectors.calendars.iter().map(|configured| {
        let owner = configured.owner.as_deref().and_then(|id| config.person(id)).unwrap_or(&config.owner).clone();
        check(configured, |calendar, checks| Box::pin(read_calendar(calendar, owner, checks)))
    }));
    let channels = join_all(connectors.channels.iter().map(|c| check(c, |channel, checks| channel.preflight(checks))));
    let (store, sources, calendars, channels) = tokio::join!(check_store(config), sources, calendars, channels);

    let mut all: Vec<_> = std::iter::once(store).chain(sources).chain(calendars).chain(channels).collect();
    if let Some(llm) = &connectors.llm {
        let (kind, mut checks) = (llm.config().provider.name, Checks::default());
        let result = match adviser::preflight::check(llm, &mut checks).await {
            Ok(()) => crate::agent::preflight::check(config, llm, &mut checks).await,
            failed => failed,
        };
        all.push((kind.into(), Component { role: Role::Llm, kind: kind.into(), position: 1 }, checks.finish(result)));
    }
    let absent = |role, conclude: &dyn Fn(&mut Checks)| {
        let mut checks = Checks::default();
        checks.begin("configured");
        conclude(&mut checks);
        ("none".to_owned(), Component { role, kind: "none".into(), position: 1 }, checks.finish(Ok(())))
    };
    if connectors.sources.is_empty() {
        all.push(absent(Role::Source, &|checks| checks.fail(Failure::blocked(crate::config::NO_SOURCE))));
    }
    let has_mail_only = |source: &Configured<dyn crate::connector::Source>| {
        source.connector.mailbox().is_some() && source.connector.clone().calendar().is_none()
    };
    if connectors.calendars.is_empty() && connectors.sources.iter().any(has_mail_only) {
        all.push(absent(Role::Calendar, &|checks| {
            checks.warn("replies to invitations will promise nothing; add a [[calendar]]")
        }));
    }
    for channel in &config.incomplete_channels {
        let (_, component, checks) = absent(Role::Channel, &|checks| checks.fail(Failure::blocked(&channel.config)));
        all.push((channel.name.clone(), component, checks));
    }
    if connectors.channels.is_empty() {
        all.push(absent(Role::Channel, &|checks| {
            checks.warn("complaints and alerts go only to the log; add a [[notify]]")
        }));
    }
    all
}

async fn check<T: ?Sized>(
    configured: &Configured<T>,
    preflight: impl for<'c> FnOnce(&'c T, &'c mut Checks) -> BoxFuture<'c, Result<(), Failure>>,
) -> Findings {
    let mut checks = Checks::default();
    let result = preflight(&configured.connector, &mut checks).await;
    (configured.name.clone(), configured.component.clone(), checks.finish(result))
}

async fn read_calendar(calendar: &(dyn Calendar + 'static), owner: Person, checks: &mut Checks) -> Result<(), Failure> {
    calendar.preflight(checks).await?;
    checks.begin("read");
    let month = Span { start: Utc::now(), end: Utc::now() + TimeDelta::days(30) };
    let busy = calendar.busy(month, &owner, &checks.receipts()).await?;
    checks.pass(format!("{} in the next 30 days, read in {}", text::count(busy.len(), "busy time"), owner.timezone));
    Ok(())
}

async fn check_store(config: &Config) -> Findings {
    let kind = if config.database.is_some() { "postgresql" } else { "sqlite" };
    let mut checks = Checks::default();
    checks.begin("open");
    match async { installation::database(config).await?.check().await }.await {
        Ok(()) => checks.pass(format!("keys and bundles are in {}", config.data_dir.display())),
        Err(error) => checks.fail(error.downcast().unwrap_or_else(|other| Failure::transient(format!("{other:#}")))),
    }
    (kind.into(), Component { role: Role::Store, kind: kind.into(), position: 1 }, checks.finish(Ok(())))
}
