//! `bundle list`, `show`, `export` and `verify`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use chrono::Utc;

use super::output::{self, Output};
use super::run::Ended;
use super::{Exit, inspect};
use crate::config::value::Start;
use crate::config::{self, Config, ConfigError, Search};
use crate::daemon::seal::{self, Selection};
use crate::evidence::keys::PUBLIC_KEY_FILE;
use crate::evidence::period::{self, Period};
use crate::evidence::series::{Progress, Remembered, Series};
use crate::evidence::verify::{self, Trusted};
use crate::evidence::{folder, report, review};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the bundles, oldest first
    List {
        /// A folder of bundles [default: bundles in data_dir]
        folder: Option<PathBuf>,
    },
    /// Review one bundle, or the period that a folder of bundles covers
    Show {
        /// A bundle's folder or id, or a folder of bundles
        dir: PathBuf,
        /// Write the review to this file, as a page that needs no script
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        /// The signer's public key [default for a folder of bundles: that of the configured data folder]
        #[arg(long, value_name = "PEM")]
        key: Option<PathBuf>,
    },
    /// Write a bundle of the whole ledger, of a period, or of one message and its case
    Export {
        /// Only this message and the rest of its case, by its id or seq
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
    /// Check a bundle's files, signature, chain and status, or a folder of bundles as one series
    Verify {
        /// A bundle's folder or id, or a folder of bundles
        dir: PathBuf,
        /// The signer's public key [default: that of the configured data folder]
        #[arg(long, value_name = "PEM")]
        key: Option<PathBuf>,
        /// Write the end of the series to this file. If the file exists, the series must extend it
        #[arg(long, value_name = "FILE")]
        checkpoint: Option<PathBuf>,
    },
}

impl Command {
    pub fn search(&self) -> Search {
        if matches!(self, Self::List { folder: Some(_) } | Self::Show { .. } | Self::Verify { .. }) {
            Search::NotWorkingFolder
        } else {
            Search::Everywhere
        }
    }

    /// Whether a configuration that `search` passes over could have supplied the key, or found a bundle by its id.
    pub fn misses_configuration(&self) -> bool {
        matches!(self, Self::Show { dir, key, .. } | Self::Verify { dir, key, .. } if key.is_none() || !dir.exists())
    }
}

pub async fn run(command: Command, config: Config, out: Output) -> Result<Exit> {
    match command {
        Command::List { folder } => list(folder, &config, out),
        Command::Show { dir, html, key } => show(&locate(dir, &config), html, key, &config, out),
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
        Command::Verify { dir, key, checkpoint } => {
            let (dir, trusted) = (locate(dir, &config), trusted(key, &config)?);
            if checkpoint.is_some() || folder::holds_bundles(&dir) {
                return verify_series(&dir, &trusted, checkpoint, out);
            }
            let verification = verify::verify(&dir, &trusted);
            out.print(&verification, ToString::to_string)?;
            Ok(exit(verification.valid))
        }
    }
}

fn list(given: Option<PathBuf>, config: &Config, out: Output) -> Result<Exit> {
    if let Some(given) = given.as_ref().filter(|given| !given.is_dir()) {
        bail!(ConfigError(format!("{} is not a folder", given.display())));
    }
    let dir = given.clone().unwrap_or_else(|| config.bundles_dir());
    let bundles = match given {
        Some(bundle) if !folder::holds_bundles(&bundle) => vec![review::listed(bundle)],
        _ => with_progress(|progress| review::list(&dir, progress))?,
    };
    bundles.iter().try_for_each(|bundle| out.print(bundle, ToString::to_string))?;
    if bundles.is_empty() {
        out.say(format!("No bundles in {}.", dir.display()))?;
    } else {
        Series::find(&dir)?.breaks().iter().for_each(|fault| tracing::warn!("{fault}"));
    }
    Ok(Exit::Done)
}

fn show(dir: &Path, html: Option<PathBuf>, key: Option<PathBuf>, config: &Config, out: Output) -> Result<Exit> {
    let write = |file: &Path, page: maud::Markup| {
        fs::write(file, page.into_string()).with_context(|| format!("cannot write {}", file.display()))
    };
    if !folder::holds_bundles(dir) {
        // One bundle may be anybody's, so only a key that is asked for is held against it.
        let trusted = key.map(|key| trusted(Some(key), config)).transpose()?.unwrap_or_default();
        let review = review::show_signed(dir, &trusted)?;
        html.iter().try_for_each(|file| write(file, report::page(&review)))?;
        out.print(&review, ToString::to_string)?;
        return Ok(exit(review.problems.is_empty()));
    }
    let trusted = trusted(key, config)?;
    let period = with_progress(|progress| Series::find(dir).map(|series| Period::of(series, &trusted, progress)))?;
    if let Some(file) = html {
        write(&file, period::page::render(&period))?;
        out.print(&period, |period| format!("{}\nThe review is in {}.", period.verdict, file.display()))?;
    } else {
        out.print(&period, ToString::to_string)?;
    }
    Ok(exit(period.verdict.valid))
}

fn verify_series(dir: &Path, trusted: &Trusted, checkpoint: Option<PathBuf>, out: Output) -> Result<Exit> {
    let earlier = checkpoint.as_deref().filter(|file| file.exists()).map(remembered).transpose()?;
    let verdict = with_progress(|progress| {
        Series::find(dir).map(|mut series| series.verify(trusted, earlier.as_ref(), progress, &mut ()))
    })?;
    let saved = checkpoint.zip(verdict.end.as_ref()).map(|(file, end)| end.save(&file).map(|()| file)).transpose()?;
    out.print(&verdict, ToString::to_string)?;
    saved.iter().try_for_each(|file| out.say(format!("Keep {} for the next review.", file.display())))?;
    Ok(exit(verdict.valid))
}

fn remembered(file: &Path) -> Result<Remembered, ConfigError> {
    serde_json::from_str(&config::read_text(file)?).map_err(|_| {
        let file = file.display();
        ConfigError(format!("{file} was not written by --checkpoint; give such a file, or a name that is not in use"))
    })
}

fn trusted(key: Option<PathBuf>, config: &Config) -> Result<Trusted> {
    // Without a file, `data_dir` lies in the working folder, where the bundle's sender may have put a key.
    let own = config.file.as_ref().map(|_| config.data_dir.join(PUBLIC_KEY_FILE)).filter(|key| key.exists());
    let trusted = match (key, own) {
        (Some(given), _) => Trusted::parse(&config::read_text(&given)?),
        (None, Some(own)) => Trusted::own(&config::read_text(&own)?, &config.data_dir),
        (None, None) => Ok(Trusted::default()),
    };
    Ok(trusted.map_err(|error| ConfigError(format!("{error:#}")))?)
}

fn with_progress<T>(work: impl FnOnce(Progress<'_>) -> T) -> T {
    let bar = output::progress_bar("bundles");
    work(&|done, all| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    })
}

fn exit(valid: bool) -> Exit {
    if valid { Exit::Done } else { Exit::Failed }
}

fn locate(dir: PathBuf, config: &Config) -> PathBuf {
    let own = config.bundles_dir().join(&dir);
    if !dir.exists() && own.exists() { own } else { dir }
}
