//! An installation, opened: what the daemon, the agent and the commands all work on.

pub mod calendars;
pub mod cases;
mod correct;
pub mod descriptors;
mod learning;
mod owners;
pub mod reply;
pub mod report;
mod settle;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use self::calendars::Availability;
pub use self::settle::{settle, settle_undo};
use crate::config::{Config, source, workspace};
use crate::connector::Connectors;
use crate::dispatch::{Dispatcher, Pace};
use crate::domain::id::{AccountId, MessageId};
use crate::evidence::keys::Keys;
use crate::store::{Database, Lock, Store};
use crate::triage::adviser::Adviser;
use crate::triage::encoder::Encoder;

/// How long work in hand may take after a signal. What is cut off is looked up and finished at the next start.
pub const GRACE: Duration = Duration::from_secs(8);

/// One installation, opened.
pub struct Postroom {
    pub config: Config,
    pub database: Database,
    pub store: Store,
    pub connectors: Connectors,
    /// Loaded only where messages are triaged.
    pub encoder: Option<Encoder>,
    pub adviser: Option<Adviser>,
    pub stop: CancellationToken,
    pub pace: Pace,
    pub trying_a_suspect: Mutex<()>,
    /// Held while a personal model is fitted.
    pub fitting: Mutex<()>,
    /// The readings of calendars that triage began and could not wait for, by the account that needs them.
    pub slow_readings: Mutex<HashMap<AccountId, BoxFuture<'static, Availability>>>,
    /// The encoder's work on the messages that an account's last batch did not get to.
    pub spare_vectors: Mutex<HashMap<AccountId, HashMap<MessageId, Vec<f32>>>>,
    /// When triage last began a reading of an account's Sent that went to its end.
    pub sent_read_at: Mutex<HashMap<AccountId, DateTime<Utc>>>,
}

pub async fn database(config: &Config) -> Result<Database> {
    let url = match &config.database {
        Some(url) => Some(url.reveal().await?),
        None => None,
    };
    Ok(Database { data_dir: config.data_dir.clone(), url })
}

pub fn keys(database: &Database) -> Result<Arc<Keys>> {
    database.create_data_dir()?;
    Ok(Arc::new(Keys::load_or_create(&database.data_dir)?))
}

/// A folder's account is its full path. One inside the configuration's folder keeps the path that it had first, or
/// moving the installation would make it a new mailbox.
async fn keep_accounts(config: &mut Config, store: &Store) -> Result<()> {
    let Some(home) = config.file.as_deref().and_then(Path::parent).map(workspace::real) else { return Ok(()) };
    for (path, account) in config.sources.iter_mut().filter_map(|source| source.config.unnamed_folder()) {
        *account = Some(store.first_path(&path, path.strip_prefix(&home).ok()).await?);
    }
    Ok(source::check_accounts_differ(&config.sources)?)
}

/// From now on SIGTERM and SIGINT ask for an orderly stop.
pub fn stop_on_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let asked = stop.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        asked.cancel();
    });
    Ok(stop)
}

impl Postroom {
    pub async fn open(mut config: Config, database: Database, lock: Option<&Lock>) -> Result<Self> {
        database.refuse_missing()?;
        // An acceptance run keeps its store apart from the installation's keys.
        let keys = keys(&Database { data_dir: config.data_dir.clone(), url: None })?;
        let store = Store::open(&database, keys, lock).await?.in_zone(config.owner.timezone);
        store.refuse_outdated(&database).await?;
        keep_accounts(&mut config, &store).await?;
        let connectors = Connectors::new(&config, store.keys())?;
        let adviser = Adviser::new(connectors.llm.as_ref());
        Ok(Self {
            config,
            database,
            store,
            connectors,
            encoder: None,
            adviser,
            trying_a_suspect: Default::default(),
            sent_read_at: Default::default(),
            fitting: Default::default(),
            slow_readings: Default::default(),
            spare_vectors: Default::default(),
            stop: CancellationToken::new(),
            pace: Pace::default(),
        })
    }

    pub fn with_encoder(self) -> Result<Self> {
        Ok(Self { encoder: Encoder::configured(&self.config.triage.encoder)?, ..self })
    }

    pub fn dispatcher(&self) -> Dispatcher<'_> {
        Dispatcher {
            config: &self.config,
            store: &self.store,
            connectors: &self.connectors,
            pace: &self.pace,
            stop: &self.stop,
        }
    }
}
