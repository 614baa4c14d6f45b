//! The acceptance run: three mails go out through the provider, and come back through the real pipeline.
//!
//! It has a scratch store and a chain of its own, and the installation's keys. It takes no lock, so it can run beside
//! the daemon. It only records what happens: `evidence::gates` judges that.

mod campaign;
mod letters;
mod search;
pub mod setup;
mod steps;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::Utc;

pub use self::campaign::CampaignId;
use self::campaign::Reservation;
use self::search::Search;
use self::steps::Run;
use crate::config::Config;
use crate::domain::scrub;
use crate::evidence::bundle::{Joint, Writer};
use crate::evidence::chain::Record;
use crate::evidence::entry::{Ending, Fact};
use crate::evidence::manifest::BundleKind;
use crate::installation::{self, Postroom};
use crate::store::{Database, Store};

pub struct Options {
    pub campaign: CampaignId,
    /// An address of the listening mailbox, if not its own.
    pub recipient: Option<String>,
    /// For each wait: the first sync, the sending, the copies, and the actions.
    pub timeout: Duration,
    pub interval: Duration,
}

/// Runs on a configuration that `setup::narrow` has made, and returns the bundle's folder in `parent`.
pub async fn run(config: Config, options: &Options, parent: &Path, say: &(dyn Fn(&str) + Sync)) -> Result<PathBuf> {
    let stop = installation::stop_on_signal()?;
    let keys = installation::keys(&Database { data_dir: config.data_dir.clone(), url: None })?;
    keys.require_signer()?;
    let reservation = Reservation::take(parent, &options.campaign)?;
    let scratch = tempfile::Builder::new().prefix(".acceptance-").tempdir_in(&config.data_dir);
    let scratch = scratch.with_context(|| format!("cannot write in {}", config.data_dir.display()))?;
    let database = Database { data_dir: scratch.path().to_owned(), url: None };
    let mut postroom = Postroom::open(Config { database: None, ..config }, database, None).await?.with_encoder()?;
    postroom.stop = stop;
    let postroom = Arc::new(postroom);

    let (store, order_id) = (&postroom.store, letters::new_order_id());
    let opened = Fact::CampaignOpened {
        version: env!("CARGO_PKG_VERSION").into(),
        campaign: keys.hash("campaign", options.campaign.as_str()),
        order_id: keys.hash("order", &order_id),
        channels: postroom.config.channels.len(),
    };
    store.record(vec![opened], Utc::now()).await?;
    let mut run = Run::new(&postroom, options, order_id, say);
    let ending = run.all().await;

    let sources = postroom.connectors.sources.iter().flat_map(|source| source.connector.private_values());
    let owner = postroom.config.owner.addresses.iter().chain(&postroom.config.owner.name).cloned();
    let private = run.private.into_iter().chain(sources).chain(owner).chain(scrub::secrets());
    close(store, ending, Search::new(private)).await?;
    let mut writer = Writer::create(&reservation.parent, BundleKind::Acceptance, Joint::default(), Utc::now())?;
    records(store).await?.iter().try_for_each(|record| writer.push(record))?;
    store.close().await;
    writer.finish(&keys)?.publish_as(options.campaign.as_str())
}

async fn close(store: &Store, ending: Ending, mut search: Search) -> Result<()> {
    for record in records(store).await? {
        search.look_through(&serde_json::from_str(&record.entry)?);
    }
    let (sought, found) = search.counts();
    store.record(vec![Fact::CampaignClosed { ending, sought, found }], Utc::now()).await
}

/// The whole ledger, which in a scratch store is short.
async fn records(store: &Store) -> Result<Vec<Record>> {
    let (end, mut records) = (store.ledger_head().await?.n, Vec::<Record>::new());
    loop {
        let page = store.ledger_page(records.last().map_or(0, |record| record.n), end).await?;
        if page.is_empty() {
            return Ok(records);
        }
        records.extend(page.into_iter().map(|row| row.record));
    }
}
