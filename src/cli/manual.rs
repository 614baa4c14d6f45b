//! `completions` and `man`, both made from the command line's own definition.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::output::Output;
use super::{Cli, Exit};

#[derive(clap::Args)]
pub struct CompletionsArgs {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Write a page for each command into this folder, instead of printing the main one
    #[arg(long)]
    dir: Option<PathBuf>,
}

const TEXT: Output = Output { json: false };

pub fn completions(args: &CompletionsArgs) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "postroom", &mut script);
    TEXT.say(String::from_utf8_lossy(&script).trim_end())?;
    Ok(Exit::Done)
}

pub fn man(args: &ManArgs) -> Result<Exit> {
    if let Some(dir) = &args.dir {
        let written = std::fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(Cli::command(), dir));
        written.with_context(|| format!("cannot write into {}", dir.display()))?;
    } else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command().disable_help_subcommand(true)).render(&mut page)?;
        TEXT.say(String::from_utf8_lossy(&page).trim_end())?;
    }
    Ok(Exit::Done)
}
