//! An installation, opened: what the daemon, the agent and the commands all work on.

mod settle;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use self::settle::settle;
use crate::adviser::Adviser;
use crate::config::Config;
use crate::connector::Connectors;
use crate::dispatch::{Dispatcher, Pace};
use crate::encoder::Encoder;
use crate::evidence::keys::Keys;
use crate::store::{Database, Lock, Store};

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
    pub trying_a_suspect: tokio::sync::Mutex<()>,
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
    pub async fn open(config: Config, database: Database, lock: Option<&Lock>) -> Result<Self> {
        // An acceptance run keeps its store apart from the installation's keys.
        let keys = keys(&Database { data_dir: config.data_dir.clone(), url: None })?;
        let connectors = Connectors::new(&config, &keys)?;
        let store = Store::open(&database, keys, lock).await?;
        let adviser = Adviser::new(connectors.llm.as_ref());
        Ok(Self {
            config,
            database,
            store,
            connectors,
            encoder: None,
            adviser,
            trying_a_suspect: Default::default(),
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
