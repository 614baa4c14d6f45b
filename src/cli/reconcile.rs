//! `reconcile`: comparing each inbox with the store.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;

use super::Exit;
use super::output::Output;
use crate::config::{Config, ConfigError, NO_FILE};
use crate::connector::mailbox::Reconciled;
use crate::daemon::mailbox::Chores;
use crate::domain::failure::FailureKind;
use crate::domain::text::count;
use crate::evidence::receipt::Receipts;
use crate::installation::{Postroom, database};

#[derive(clap::Args)]
pub struct Args {
    /// Compare only this source
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
}

#[derive(Serialize)]
struct Line<'a> {
    source: &'a str,
    #[serde(flatten)]
    counts: Reconciled,
}

/// It needs no lock, so it can run beside the daemon. One mailbox's failure does not keep it from the others.
pub async fn run(args: Args, config: Config, out: Output) -> Result<Exit> {
    // Before the database is opened, which would leave a data folder in the wrong place.
    if config.is_unconfigured() {
        bail!(ConfigError(NO_FILE.into()));
    }
    let database = database(&config).await?;
    let postroom = Postroom::open(config, database, None).await?;
    let sources = postroom.connectors.sources.iter();
    let mut mailboxes: Vec<_> = sources.filter_map(|it| Some((it.name.as_str(), Chores::of(&postroom, it)?))).collect();
    let names = mailboxes.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    mailboxes.retain(|(name, _)| args.source.as_deref().is_none_or(|chosen| chosen == *name));
    if mailboxes.is_empty() {
        bail!(ConfigError(match args.source.filter(|_| !names.is_empty()) {
            Some(name) => format!("no mailbox is named `{name}`; choose from: {names}"),
            None => "no source is a mailbox; `postroom init` sets one up".into(),
        }));
    }
    let mut exit = Exit::Done;
    for (source, chores) in mailboxes {
        match chores.reconcile(Duration::MAX, &Receipts::default()).await {
            Ok(counts) => counts.into_iter().try_for_each(|counts| out.print(&Line { source, counts }, describe))?,
            Err(failure) => {
                eprintln!("postroom: cannot reconcile {source}: {failure}");
                exit = if failure.kind == FailureKind::Blocked { Exit::Blocked } else { Exit::Failed };
            }
        }
    }
    Ok(exit)
}

fn describe(Line { source, counts }: &Line<'_>) -> String {
    let Reconciled { listed, accounted, before_start, recovered, unsure, .. } = counts;
    let mut text = format!(
        "{source}: the inbox holds {}: {accounted} accounted for, {before_start} from before the start, {recovered} recovered.",
        count(*listed, "mail")
    );
    if *recovered > 0 {
        text += "\nRecovered mail is in the queue, for the daemon or the next run.";
    }
    if !unsure.is_empty() {
        text += &format!("\nOf those from before the start, {} may be new. Look through the inbox.", unsure.len());
    }
    text
}
