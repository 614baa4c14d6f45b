//! `model`: the optional encoder's files.

use std::path::PathBuf;

use anyhow::{Result, bail};
use indicatif::ProgressStyle;
use serde::Serialize;

use super::Exit;
use super::output::{self, Output};
use crate::config::Config;
use crate::config::triage::EncoderChoice;
use crate::triage::encoder::{fetch, files};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Download the multilingual encoder (480 MB) and check its hashes; HF_ENDPOINT names a mirror
    Fetch {
        /// Where to put it [default: the folder that [triage] encoder names, else the user's cache]
        #[arg(long)]
        dir: Option<PathBuf>,
    },
}

#[derive(Serialize)]
struct Fetched {
    folder: PathBuf,
    /// Files that were missing or damaged.
    downloaded: usize,
}

pub async fn run(Command::Fetch { dir }: Command, config: Config, out: Output) -> Result<Exit> {
    let configured = config.triage.encoder;
    let choice = match (dir, &configured) {
        (Some(dir), _) => EncoderChoice::Folder(std::path::absolute(dir)?),
        (None, EncoderChoice::Off) => EncoderChoice::Cached,
        (None, configured) => configured.clone(),
    };
    let folder = files::folder(&choice)?;
    let bar = output::progress_bar("encoder");
    bar.set_style(ProgressStyle::with_template("{msg} {bar:30} {bytes}/{total_bytes}, {eta} left")?);
    // Ending the download in order removes its partial file.
    let downloaded = tokio::select! {
        downloaded = fetch::fetch(&folder, &bar) => downloaded?,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    };
    drop(bar);
    out.print(&Fetched { folder, downloaded }, |fetched| {
        format!("The encoder is in {}, and its hashes are right.", fetched.folder.display())
    })?;
    if choice != configured {
        let value = if let EncoderChoice::Folder(folder) = choice { format!("{folder:?}") } else { "true".into() };
        out.say(format!("To use it, add this to postroom.toml:\n\n    [triage]\n    encoder = {value}"))?;
    }
    Ok(Exit::Done)
}
