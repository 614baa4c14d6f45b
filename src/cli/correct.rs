//! `correct`, `correction`, and `undo` for many mails at once.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use strum::VariantNames;

use super::output::{Output, action_line, column};
use super::{Exit, inspect, operate};
use crate::config::value::{Period, Start};
use crate::config::{Config, ConfigError};
use crate::store::{ActionView, Archived, CorrectionView, Scope};
use crate::text::one_line;
use crate::timer;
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

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct UndoArgs {
    /// A message's id or seq, or an action's id
    #[arg(group = "what", conflicts_with_all = ["sender", "since", "until"])]
    id: Option<String>,
    /// Bring back all archived mail from this address or domain
    #[arg(long, group = "what", value_name = "ADDRESS|DOMAIN")]
    sender: Option<String>,
    /// Bring back what was archived since then: 2h, 2027-03-04 or "2027-03-04 09:00"
    #[arg(long, group = "what", value_name = "TIME")]
    since: Option<String>,
    /// Bring back what was archived before then
    #[arg(long, group = "what", value_name = "TIME")]
    until: Option<String>,
    /// Learn nothing about the senders
    #[arg(long)]
    no_correction: bool,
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
    let actions = operate::settle(&postroom, &actions).await?;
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

pub async fn undo(args: UndoArgs, config: Config, out: Output) -> Result<Exit> {
    const NONE: &str = "no archived mail matches; `postroom log` shows what was archived";
    if let Some(id) = &args.id {
        return operate::undo(id, !args.no_correction, config, out).await;
    }
    let which = Archived {
        sender: args.sender.map(|sender| sender.trim().trim_start_matches('@').to_lowercase()),
        since: moment("--since", args.since.as_deref(), config.owner.timezone)?,
        until: moment("--until", args.until.as_deref(), config.owner.timezone)?,
    };
    let postroom = inspect::open(&config).await?.context(NONE)?;
    let ids = postroom.store.undo_archives(&which, !args.no_correction, Utc::now()).await?;
    if ids.is_empty() {
        bail!(NONE);
    }
    // In batches, since one by one each would cost a login.
    if let Some(lock) = postroom.database.try_lock().await? {
        postroom.store.resume(&lock, Utc::now()).await?;
        let mailboxes: HashSet<_> = postroom.store.actions(&ids).await?.into_iter().map(|it| it.destination).collect();
        for mailbox in &mailboxes {
            // A batch holds one mail of a thread, and a failed one comes due again, so the rounds are counted.
            for _ in &ids {
                if !postroom.dispatcher().work(mailbox, &Scope::Restores).await? {
                    break;
                }
            }
        }
    }
    let actions = operate::settle(&postroom, &ids).await?;
    let worked = operate::is_undone(&actions);
    operate::report(actions, worked, out)
}

/// A day or a time in the owner's zone, or a span back from now.
pub fn moment(flag: &str, text: Option<&str>, zone: Tz) -> Result<Option<DateTime<Utc>>, ConfigError> {
    let Some(text) = text.map(str::trim) else { return Ok(None) };
    let now = Utc::now();
    let day = text.parse().ok().and_then(|day| Start::Day(day).since(now, zone));
    // A bare number would be seconds, where a year or days were meant.
    let span = text.parse::<Period>().ok().filter(|_| text.parse::<f64>().is_err());
    let time = day.or(timer::instant(text, zone).ok()).or(span.map(|span| now - span.0));
    let advice = "give a span such as 2h or 30d, a date such as 2027-03-04, or a time such as \"2027-03-04 09:00\"";
    time.map(Some).ok_or_else(|| ConfigError(format!("{flag} cannot be `{}`; {advice}", one_line(text, 60))))
}
