//! `bundle list`, `show`, `export` and `verify`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use chrono::Utc;

use super::output::Output;
use super::run::Ended;
use super::{Exit, inspect};
use crate::config::value::Start;
use crate::config::{self, Config, ConfigError, Search};
use crate::daemon::seal::{self, Selection};
use crate::evidence::keys::PUBLIC_KEY_FILE;
use crate::evidence::{review, verify};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List this installation's bundles, oldest first
    List,
    /// Print a bundle's status, checks, counts and each message's story
    Show {
        /// A bundle's folder, or its id
        dir: PathBuf,
    },
    /// Write a bundle of the whole ledger, or of a part with the rest as digests
    Export {
        /// Only this message, by its id or seq
        #[arg(long, value_name = "ID")]
        message: Option<String>,
        /// From this day or time, such as 2027-01-31 or 2027-01-31T09:00:00Z
        #[arg(long, value_name = "T")]
        since: Option<Start>,
        /// Up to the start of this day or time
        #[arg(long, value_name = "T")]
        until: Option<Start>,
        /// The folder to put the bundle in [default: bundles in data_dir]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Check a bundle's files, signature, chain and status
    Verify {
        /// A bundle's folder, or its id
        dir: PathBuf,
        /// The signer's public key [default: that of the configured data folder]
        #[arg(long, value_name = "PEM")]
        key: Option<PathBuf>,
    },
}

impl Command {
    pub fn search(&self) -> Search {
        if matches!(self, Self::Show { .. } | Self::Verify { .. }) {
            Search::NotWorkingFolder
        } else {
            Search::Everywhere
        }
    }
}

pub async fn run(command: Command, config: Config, out: Output) -> Result<Exit> {
    match command {
        Command::List => {
            let bundles = review::list(&config.bundles_dir())?;
            bundles.iter().try_for_each(|bundle| out.print(bundle, ToString::to_string))?;
            if bundles.is_empty() {
                out.say(format!("No bundles in {}.", config.bundles_dir().display()))?;
            }
            Ok(Exit::Done)
        }
        Command::Show { dir } => {
            let review = review::show(&locate(dir, &config))?;
            out.print(&review, ToString::to_string)?;
            Ok(if review.problems.is_empty() { Exit::Done } else { Exit::Failed })
        }
        Command::Export { message, since, until, out: parent } => {
            let (postroom, message) = match message {
                Some(id) => {
                    let (postroom, id) = inspect::find(&config, &id).await?;
                    (postroom, Some(id.message.context("that action belongs to no message")?))
                }
                None => {
                    (inspect::open(&config).await?.context("there is nothing to export before the first run")?, None)
                }
            };
            let time = |bound: Option<Start>| bound?.since(Utc::now(), config.owner.timezone);
            let selection = Selection { message, since: time(since), until: time(until) };
            if selection.since.zip(selection.until).is_some_and(|(since, until)| since >= until) {
                bail!(ConfigError("--since must be before --until".into()));
            }
            let parent = std::path::absolute(parent.unwrap_or_else(|| config.bundles_dir()))?;
            let (bundle, status) = seal::export(&postroom.store, &parent, &selection).await?;
            Ended { status, bundle }.print(out)
        }
        Command::Verify { dir, key } => {
            // Without a file, `data_dir` lies in the working folder, where the bundle's sender may have put a key.
            let own = config.file.as_ref().map(|_| config.data_dir.join(PUBLIC_KEY_FILE)).filter(|key| key.exists());
            let trusted = key.or(own).as_deref().map(config::read_text).transpose()?;
            let verification =
                verify::verify(&locate(dir, &config), trusted.as_deref()).map_err(|e| ConfigError(format!("{e:#}")))?;
            out.print(&verification, ToString::to_string)?;
            Ok(if verification.valid { Exit::Done } else { Exit::Failed })
        }
    }
}

fn locate(dir: PathBuf, config: &Config) -> PathBuf {
    let own = config.bundles_dir().join(&dir);
    if !dir.exists() && own.exists() { own } else { dir }
}
