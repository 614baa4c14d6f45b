//! The offer of the encoder.

use std::process::{Command, Stdio};

use anyhow::Result;

use super::Setup;
use crate::config::edit;

const OFFER: &str = "\nDownload the encoder (480 MB)? It runs on this machine, and misses fewer complaints.";
const TABLE: &str = "\n# The encoder labels mail better than the built-in model alone. `postroom model fetch` downloads it.\n\
                     [triage]\nencoder = true\n";

/// The configuration names the encoder only once its files are there, so a failed download leaves one that works.
pub fn offer(setup: &Setup) -> Result<()> {
    if !setup.args.encoder && !setup.asker.confirm(OFFER, true)? {
        return Ok(());
    }
    let mut fetch = Command::new(std::env::current_exe()?);
    fetch.args(["model", "fetch", "--config"]).arg(&setup.file).current_dir(&setup.folder).stdout(Stdio::null());
    if !fetch.status()?.success() {
        eprintln!("postroom: going on with the built-in model; to add the encoder later, run `postroom model fetch`");
        return Ok(());
    }
    let mut editor = edit::Editor::open(&setup.file)?;
    editor.append(TABLE)?;
    editor.save(&setup.file)?;
    setup.out.say("Downloaded the encoder, and turned it on.")
}
