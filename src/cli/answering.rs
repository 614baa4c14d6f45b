//! `unanswered`, `reply` and `report`: who waits for an answer, giving one, and how that went.

use anyhow::{Context, Result, anyhow, bail};
use chrono::Utc;

use super::moment::moment;
use super::output::{Output, bad, column};
use super::{Exit, inspect, operate};
use crate::config::{Config, ConfigError};
use crate::domain::action::ActionState;
use crate::domain::case::Actor;
use crate::domain::id;
use crate::domain::text::one_line;
use crate::installation::reply::{self, Reply};
use crate::installation::report::Report;
use crate::installation::{Postroom, settle};
use crate::store::{MessageView, Unanswered};

const PAGE: usize = 500;

#[derive(clap::Args)]
pub struct UnansweredArgs {
    /// Only those whose answer is overdue
    #[arg(long)]
    overdue: bool,
    /// Say that this message needs no answer, by its id or seq
    #[arg(long, value_name = "ID", conflicts_with = "overdue")]
    dismiss: Option<String>,
}

#[derive(clap::Args)]
pub struct ReplyArgs {
    /// The message's id or seq
    id: String,
    #[arg(required_unless_present = "saved")]
    text: Option<String>,
    /// Use this entry of [saved_replies] as the text
    #[arg(long, value_name = "NAME", conflicts_with = "text")]
    saved: Option<String>,
    /// Save the reply in the mailbox's drafts, and send nothing
    #[arg(long)]
    draft: bool,
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The end of the seven days: a date, a time, or a span back from now such as 7d [default: now]
    #[arg(long)]
    until: Option<String>,
}

async fn find(config: &Config, id: &str) -> Result<(Postroom, MessageView)> {
    let (postroom, id) = inspect::find(config, id).await?;
    let no_message = "that is no message; `postroom log` shows them";
    let message = postroom.store.message(&id.message.context(no_message)?).await?.context(no_message)?;
    Ok((postroom, message))
}

pub async fn unanswered(args: UnansweredArgs, config: Config, out: Output) -> Result<Exit> {
    let now = Utc::now();
    if let Some(id) = &args.dismiss {
        let (postroom, message) = find(&config, id).await?;
        let changed = postroom.store.needs_no_answer(&message.id, &Actor::Operator, now).await?;
        let words = if changed { "needs no answer" } else { "was not waiting for an answer" };
        out.print(&serde_json::json!({ "id": message.id, "changed": changed }), |_| {
            format!("Message {} {words}.", message.seq)
        })?;
        return Ok(Exit::Done);
    }
    let line = |message: &Unanswered| {
        let [from, subject] =
            [(&message.from, 28), (&message.subject, 36)].map(|(it, n)| column(it.as_deref().unwrap_or_default(), n));
        let (source, due) = (column(&message.source, 10), inspect::local(message.due, config.owner.timezone));
        let due =
            if message.due <= now { bad(format!("overdue since {due}")).to_string() } else { format!("due {due}") };
        format!("{:>5}  {source}  {from}  {subject}  {due}", message.seq)
    };
    let (postroom, mut after) = (inspect::open(&config).await?, 0);
    while let Some(postroom) = &postroom
        && let page @ [.., last] = postroom.store.unanswered(args.overdue.then_some(now), after, PAGE).await?.as_slice()
    {
        page.iter().try_for_each(|message| out.print(message, line))?;
        after = last.seq;
    }
    if after == 0 {
        let none = if args.overdue { "No answer is overdue." } else { "Nobody waits for an answer." };
        inspect::say_empty(config.lacks_answer_clock().unwrap_or(none), &config, out)?;
    }
    Ok(Exit::Done)
}

pub async fn reply(args: ReplyArgs, config: Config, out: Output) -> Result<Exit> {
    let ((postroom, message), by) = (find(&config, &args.id).await?, &Actor::Operator);
    let name = args.saved.unwrap_or_default();
    let Some(text) = args.text.or_else(|| postroom.saved_reply(&name, &message, by)) else {
        let names: Vec<_> = config.saved_replies.keys().map(String::as_str).collect();
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        bail!(ConfigError(format!("there is no saved reply `{}`; [saved_replies] has {known}", one_line(&name, 60))));
    };
    reply::check(&text).map_err(ConfigError)?;
    let reply = Reply { text: &text, as_draft: args.draft, key: &id::random(), by };
    let action = postroom.reply(&message, reply).await?.map_err(|why| anyhow!(why))?;
    let actions = settle(&postroom, &[action]).await?;
    let worked = actions.iter().all(|action| action.state == ActionState::Done);
    operate::report(actions, worked, out)
}

pub async fn report(args: ReportArgs, config: Config, out: Output) -> Result<Exit> {
    let (until, now) = (moment("--until", args.until.as_deref(), config.owner.timezone)?, Utc::now());
    let postroom = inspect::open(&config).await?.context("there is nothing to report yet; `postroom run` begins")?;
    out.print(&Report::of_week(&config, &postroom.store, until.unwrap_or(now), now).await?, ToString::to_string)?;
    config.lacks_answer_clock().map(|advice| out.say(format!("\n{advice}"))).transpose()?;
    Ok(Exit::Done)
}
