//! `timer add`, `list` and `cancel`. They only change rows, which a running daemon notices.

use anyhow::{Result, anyhow};
use chrono::Utc;
use chrono_tz::Tz;

use super::output::{Output, column};
use super::{Exit, inspect};
use crate::config::timer::Spec;
use crate::config::{Config, ConfigError};
use crate::domain::text::one_line;
use crate::domain::timer::Invalid;
use crate::installation::{self, Postroom};
use crate::store::TimerView;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set a timer
    Add(AddArgs),
    /// List the timers, and when each is next due
    List,
    /// Stop a timer
    Cancel {
        #[arg(value_name = "ID|NAME")]
        timer: String,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("when").required(true))]
pub struct AddArgs {
    /// A name to cancel it by, which is also the source of its events
    #[arg(long)]
    name: Option<String>,
    /// Once, at a time such as "2027-03-04 09:00", in the owner's time zone unless it has an offset
    #[arg(long, group = "when", value_name = "TIME")]
    at: Option<String>,
    /// Once, after a span such as 20m
    #[arg(long = "in", visible_alias = "after", group = "when", value_name = "SPAN")]
    after: Option<String>,
    /// Repeatedly, at an interval such as 2h
    #[arg(long, group = "when", value_name = "SPAN")]
    every: Option<String>,
    /// With --every: at most this many times
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// By a cron expression such as "0 9 * * mon-fri", in the owner's time zone
    #[arg(long, group = "when", value_name = "EXPR")]
    cron: Option<String>,
    /// A channel to tell; may be repeated [default: as the routes say, else every channel]
    #[arg(long, value_name = "CHANNEL")]
    notify: Vec<String>,
    /// The named agent or the workflow to wake, or `none` to send the text itself
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// What the timer says
    text: String,
}

pub async fn run(command: Command, config: Config, out: Output) -> Result<Exit> {
    match command {
        Command::Add(args) => add(args, config, out).await.map_err(as_usage),
        Command::List => list(&config, out).await,
        Command::Cancel { timer } => cancel(&timer, &config, out).await,
    }?;
    Ok(Exit::Done)
}

/// Names the flag in place of the field.
fn as_usage(error: anyhow::Error) -> anyhow::Error {
    let Some(Invalid { field, problem }) = error.downcast_ref() else { return error };
    let flag = match *field {
        "after" => "--in".into(),
        "text" => "TEXT".into(),
        field => format!("--{field}"),
    };
    ConfigError(format!("{flag}: {problem}")).into()
}

async fn add(args: AddArgs, config: Config, out: Output) -> Result<()> {
    let AddArgs { name, at, after, every, count, cron, notify, agent, text } = args;
    let timer = Spec { name, text, at, after, every, cron, count, notify, agent }.resolve(&config, Utc::now())?;
    inspect::refuse_wrong_folder(&config).await?;
    let (zone, database) = (config.owner.timezone, installation::database(&config).await?);
    let added = Postroom::open(config, database, None).await?.store.add_timer(&timer, Utc::now()).await?;
    out.print(&added, |added| format!("Added {} ({}), due at {}.", added.id, added.schedule, next(added, zone)))
}

async fn list(config: &Config, out: Output) -> Result<()> {
    let timers = match inspect::open(config).await? {
        Some(postroom) => postroom.store.timers(0, usize::MAX).await?,
        None => Vec::new(),
    };
    if !timers.is_empty() {
        out.say(format!("{:<28}  {:<14}  {:<24}  {:<38}  TEXT", "ID", "NAME", "NEXT", "SCHEDULE"))?;
    } else if config.timers.is_empty() {
        inspect::say_empty("No timers.", config, out)?;
    }
    for timer in &timers {
        out.print(timer, |timer| {
            let (name, next) = (timer.name.as_deref().unwrap_or("-"), next(timer, config.owner.timezone));
            let (schedule, text) = (column(&timer.schedule, 38), one_line(&timer.text, 60));
            format!("{}  {}  {next:<24}  {schedule}  {text}", timer.id, column(name, 14))
        })?;
    }
    for name in config.timers.iter().filter_map(|timer| timer.name.as_ref()) {
        if !timers.iter().any(|timer| timer.configured && timer.name.as_ref() == Some(name)) {
            out.say(format!("The configured timer `{name}` is set at the next start."))?;
        }
    }
    Ok(())
}

async fn cancel(timer: &str, config: &Config, out: Output) -> Result<()> {
    let unknown =
        || anyhow!("no active timer has the id or name `{}`; `postroom timer list` shows them", one_line(timer, 64));
    let postroom = inspect::open(config).await?.ok_or_else(unknown)?;
    let cancelled = postroom.store.cancel_timer(timer, Utc::now()).await?.ok_or_else(unknown)?;
    out.print(&cancelled, |timer| {
        let note = if timer.configured { " It stays off until its schedule in the configuration changes." } else { "" };
        format!("Cancelled {}.{note}", timer.id)
    })
}

fn next(timer: &TimerView, zone: Tz) -> String {
    timer.next_at.map_or_else(|| timer.state.to_string(), |time| inspect::local(time, zone))
}
