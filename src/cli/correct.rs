//! `correct` and `correction`.

use anyhow::{Context, Result};
use chrono::Utc;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use strum::VariantNames;

use super::output::{Output, action_line, column};
use super::{Exit, inspect, operate};
use crate::config::Config;
use crate::installation::settle_undo;
use crate::store::{ActionView, CorrectionView};
use crate::text::one_line;
use crate::verdict::Label;

const PAGE: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    /// A mail's id or seq
    id: String,
    /// What it should have been
    #[arg(value_parser = PossibleValuesParser::new(Label::VARIANTS).try_map(|text| text.parse::<Label>()))]
    label: Label,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the senders that Postroom has been taught about
    List,
    /// Forget what was taught about a sender
    Withdraw {
        /// The sender's address, or the id or seq of the corrected mail
        #[arg(value_name = "SENDER|ID")]
        which: String,
    },
}

#[derive(Serialize)]
struct Corrected {
    #[serde(flatten)]
    correction: CorrectionView,
    actions: Vec<ActionView>,
}

pub async fn correct(Args { id, label }: Args, config: Config, out: Output) -> Result<Exit> {
    let (postroom, id) = inspect::find(&config, &id).await?;
    let corrected = match &id.message {
        Some(message) => postroom.store.correct(message, label, Utc::now()).await?,
        None => None,
    };
    let (correction, actions) = corrected.context(
        "only a mail that has a verdict and a From address can be corrected; `postroom why` shows what this is",
    )?;
    let actions = settle_undo(&postroom, &actions).await?;
    let exit = if operate::is_undone(&actions) { Exit::Done } else { Exit::Failed };
    out.print(&Corrected { correction, actions }, |Corrected { correction, actions }| {
        let effect = match correction.label {
            Label::Marketing => "archived, but for notices and replies",
            Label::Complaint => "escalated",
            Label::Meeting | Label::Other => "left in the inbox",
        };
        let taught =
            format!("From now on, mail from {} is {label}, and is {effect}.", one_line(&correction.sender, 200));
        let advice = format!("`postroom correction withdraw {}` takes that back.", correction.seq);
        actions.iter().map(action_line).chain([taught, advice]).collect::<Vec<_>>().join("\n")
    })?;
    Ok(exit)
}

pub async fn run(command: Command, config: Config, out: Output) -> Result<Exit> {
    let postroom = inspect::open(&config).await?;
    if let Command::Withdraw { which } = command {
        let withdrawn = match postroom {
            Some(postroom) => postroom.store.withdraw_correction(&which, Utc::now()).await?,
            None => None,
        };
        let withdrawn = withdrawn.context("there is no such correction; `postroom correction list` shows them")?;
        out.print(&withdrawn, |it| format!("The correction for {} is withdrawn.", one_line(&it.sender, 200)))?;
        return Ok(Exit::Done);
    }
    let line = |it: &CorrectionView| {
        let (sender, when) = (column(&it.sender, 40), inspect::local(it.corrected_at, config.owner.timezone));
        format!("{:>5}  {sender}  {:<9}  {:<9}  {:<9}  {when}", it.seq, it.was, it.label, it.cause)
    };
    let mut after = 0;
    while let Some(postroom) = &postroom
        && let page @ [.., last] = postroom.store.corrections(after, PAGE).await?.as_slice()
    {
        if after == 0 {
            out.say(format!("{:>5}  {:<40}  {:<9}  {:<9}  {:<9}  WHEN", "SEQ", "SENDER", "WAS", "LABEL", "CAUSE"))?;
        }
        page.iter().try_for_each(|correction| out.print(correction, line))?;
        after = last.seq;
    }
    if after == 0 {
        out.say("No corrections.")?;
    }
    Ok(Exit::Done)
}
