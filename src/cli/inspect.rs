//! `log`, `why` and `status`. They only read, so they need no lock.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context, Result, anyhow, bail};
use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde::Serialize;

use super::Exit;
use super::output::{Output, action_line, action_state, bad, column, good, uncertain};
use crate::config::{Config, ConfigError, NO_FILE};
use crate::domain::action::Mode;
use crate::domain::id::{MessageId, Pseudonym};
use crate::domain::text::one_line;
use crate::domain::verdict::{Author, Meeting, Stage};
use crate::evidence::entry::Entry;
use crate::evidence::story;
use crate::http::DaemonStatus;
use crate::installation::{self, Postroom};
use crate::store::{Id, MessageState, MessageView, Overview};

const PAGE: usize = 500;
const TROUBLES_SHOWN: usize = 10;

#[derive(Default, clap::Args)]
pub struct LogArgs {
    /// Begin after the message with this seq
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    after: u64,
    /// Show at most this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

#[derive(clap::Args)]
pub struct IdArg {
    /// A message's id or seq, or an action's id
    pub id: String,
}

/// None before the first run, so that looking creates nothing.
pub async fn open(config: &Config) -> Result<Option<Postroom>> {
    let database = installation::database(config).await?;
    if !database.exists() {
        return database.refuse_missing().map(|()| None);
    }
    Postroom::open(config.clone(), database, None).await.map(Some)
}

pub async fn find(config: &Config, id: &str) -> Result<(Postroom, Id)> {
    let unknown = || anyhow!("no message or action has the id `{}`; `postroom log` lists them", one_line(id, 60));
    let postroom = open(config).await?.ok_or_else(unknown)?;
    let id = postroom.store.resolve(id).await?.ok_or_else(unknown)?;
    Ok((postroom, id))
}

/// The mode that the file gives to a message's source.
pub async fn mode_of(Postroom { config, store, .. }: &Postroom, message: Option<&MessageId>) -> Result<Mode> {
    let Some(message) = message else { return Ok(config.mode) };
    let Some(message) = store.message(message).await? else { return Ok(config.mode) };
    let stored = store.ownerships(Some(&message.account)).await?.pop();
    Ok(config.mode_of(&stored.map_or(message.source, |(_, ownership)| ownership.source)))
}

pub async fn log(args: LogArgs, config: Config, out: Output) -> Result<Exit> {
    let (mut after, mut left) = (args.after, args.limit.unwrap_or(usize::MAX));
    if let Some(postroom) = open(&config).await? {
        while let page @ [.., last] = postroom.store.messages_after(after, left.min(PAGE)).await?.as_slice() {
            if after == args.after {
                out.say(format!(
                    "{:>5}  {:<28}  {:<10}  {:<11}  {:<36}  ACTIONS",
                    "SEQ", "ID", "SOURCE", "LABEL", "SUBJECT"
                ))?;
            }
            page.iter().try_for_each(|message| out.print(message, log_line))?;
            (after, left) = (last.seq, left - page.len());
        }
    }
    if after == args.after {
        say_empty("No messages.", &config, out)?;
    }
    Ok(Exit::Done)
}

/// Says that a list is empty. The wrong folder must not pass for a quiet day.
pub fn say_empty(sentence: &str, config: &Config, out: Output) -> Result<()> {
    if config.is_unconfigured() { out.say(format!("Nothing to list: {NO_FILE}.")) } else { out.say(sentence) }
}

/// Refuses to queue work where nothing would ever take it up. A daemon that serves only the event API needs no
/// configuration, so a folder in which one has run passes.
pub async fn refuse_wrong_folder(config: &Config) -> Result<()> {
    if !config.is_unconfigured() {
        return Ok(());
    }
    if let Some(Postroom { store, .. }) = open(config).await? {
        let has_started = store.has_ever_started().await?;
        store.close().await;
        if has_started {
            return Ok(());
        }
    }
    bail!(ConfigError(format!("nothing was stored: {NO_FILE}")))
}

fn log_line(message: &MessageView) -> String {
    let MessageView { seq, id, source, subject, label, state, error, actions, .. } = message;
    let label = column(&label.map_or_else(|| state.to_string(), |label| label.to_string()), 11);
    let label = if *state == MessageState::Quarantined { bad(label).to_string() } else { label };
    let actions: Vec<_> =
        actions.iter().map(|action| format!("{} {}", action.kind, action_state(action.state))).collect();
    let (source, subject) = (column(source, 10), column(subject.as_deref().unwrap_or_default(), 36));
    let line = format!(
        "{seq:>5}  {id}  {source}  {label}  {subject}  {}",
        error.clone().unwrap_or_else(|| actions.join(", "))
    );
    line.trim_end().to_owned()
}

#[derive(Serialize)]
struct Why<'a> {
    #[serde(flatten)]
    message: &'a MessageView,
    confidence: Option<f64>,
    stage: Option<Stage>,
    model: Option<&'a str>,
    author: Option<Author>,
    reasons: Vec<&'a str>,
    order_ids: &'a [String],
    meeting: Option<Meeting>,
    ledger: Vec<Entry>,
    /// Who stands behind each pseudonym in `ledger` that has acted.
    actors: BTreeMap<Pseudonym, String>,
}

/// Names the person or the agent's run that a bundle gives only as a pseudonym.
async fn who(pseudonym: Pseudonym, config: &Config, out: Output) -> Result<Exit> {
    let actor = match open(config).await? {
        Some(postroom) => postroom.store.actor(&pseudonym).await?,
        None => None,
    };
    let actor =
        actor.with_context(|| format!("{pseudonym} has never acted here; for a sender, give their message's id"))?;
    out.print(&serde_json::json!({ "pseudonym": pseudonym, "actor": actor }), |_| {
        format!("{pseudonym} is {}.", one_line(&actor, 200))
    })?;
    Ok(Exit::Done)
}

pub async fn why(id: &str, config: Config, out: Output) -> Result<Exit> {
    if let Some(pseudonym) = Pseudonym::parse(id.trim()) {
        return who(pseudonym, &config, out).await;
    }
    let (postroom, id) = find(&config, id).await?;
    let message = match &id.message {
        Some(message) => postroom.store.message(message).await?,
        None => None,
    };
    let Some(message) = message else {
        postroom
            .store
            .actions(id.action.as_slice())
            .await?
            .iter()
            .try_for_each(|action| out.print(action, action_line))?;
        return Ok(Exit::Done);
    };
    let verdict = message.verdict.as_ref();
    let ledger = postroom.store.history(&message.id).await?;
    let why = Why {
        message: &message,
        confidence: verdict.map(|verdict| verdict.confidence),
        stage: verdict.map(|verdict| verdict.stage),
        model: verdict.and_then(|verdict| verdict.model.as_deref()),
        author: verdict.map(|verdict| verdict.author),
        reasons: verdict.iter().flat_map(|verdict| &verdict.reasons).map(|reason| reason.text.as_str()).collect(),
        order_ids: verdict.map_or(&[], |verdict| &verdict.order_ids),
        meeting: verdict.and_then(|verdict| verdict.meeting),
        actors: postroom.store.actors(&ledger).await?,
        ledger,
    };
    out.print(&why, |why| explain(why, config.owner.timezone))?;
    Ok(Exit::Done)
}

fn explain(why: &Why<'_>, zone: Tz) -> String {
    let Why { message, confidence, stage, model, reasons, order_ids, meeting, ledger, actors, .. } = why;
    let mut rows = vec![("Message", format!("{} (seq {}, from source {})", message.id, message.seq, message.source))];
    rows.extend(message.from.iter().map(|from| ("From", one_line(from, 200))));
    rows.extend(message.subject.iter().map(|subject| ("Subject", one_line(subject, 200))));
    rows.extend(message.link.iter().map(|link| ("Link", one_line(link, 400))));
    rows.push(match (message.label.zip(*confidence), &message.error) {
        (Some((label, confidence)), _) => ("Verdict", format!("{label}, {:.0}% sure", confidence * 100.0)),
        (None, Some(error)) => ("State", format!("{}: {error}", bad(message.state))),
        (None, None) => ("State", message.state.to_string()),
    });
    rows.extend(stage.map(|stage| ("Decided", format!("by {stage}"))));
    rows.extend(model.map(|model| ("Model", model.to_owned())));
    rows.extend(reasons.iter().map(|reason| ("Because", one_line(reason, 400))));
    rows.extend((!order_ids.is_empty()).then(|| ("Orders", one_line(&order_ids.join(", "), 400))));
    rows.extend(meeting.map(|meeting| {
        let start = meeting.start.map_or("at an unknown time".into(), |start| local(start, zone));
        ("Meeting", format!("{start}; the answer is {}", meeting.answer))
    }));
    rows.extend(message.actions.iter().map(|action| ("Action", action_line(action))));
    rows.extend(ledger.iter().filter_map(|entry| {
        Some(("History", format!("{}  {}", local(entry.at, zone), story::sentence_naming(&entry.fact, actors)?)))
    }));

    let mut text = String::new();
    let mut above = "";
    for (heading, value) in rows {
        let _ = writeln!(text, "{:<9}{value}", if heading == above { "" } else { heading });
        above = heading;
    }
    text.trim_end().to_owned()
}

pub fn local(time: DateTime<Utc>, zone: Tz) -> String {
    time.with_timezone(&zone).format("%Y-%m-%d %H:%M:%S %Z").to_string()
}

#[derive(Serialize)]
struct Status {
    running: bool,
    /// With no daemon, its mode is the configured one.
    #[serde(flatten)]
    daemon: DaemonStatus,
}

pub async fn status(config: Config, out: Output) -> Result<Exit> {
    let status = match open(&config).await? {
        Some(Postroom { store, database, .. }) => {
            let running = store.running_mode(&database).await?;
            let daemon = DaemonStatus::read(&store, running.unwrap_or(config.mode), &config, TROUBLES_SHOWN).await?;
            Status { running: running.is_some(), daemon }
        }
        None => {
            let daemon =
                DaemonStatus { mode: config.mode, overview: Overview::unstarted(&config), troubles: Vec::new() };
            Status { running: false, daemon }
        }
    };
    out.print(&status, |status| describe(status, &config))?;
    Ok(Exit::Done)
}

fn describe(Status { running, daemon: status }: &Status, config: &Config) -> String {
    let (configured, zone) = (config.mode, config.owner.timezone);
    let Overview { messages, actions, cases, approvals, sources, .. } = &status.overview;
    let mut lines = vec![format!("Daemon    {}", if *running { good("running") } else { uncertain("not running") })];
    if config.is_unconfigured() {
        lines.push(format!("File      {}", uncertain(NO_FILE)));
    }
    if status.mode != configured {
        let mode = uncertain(status.mode);
        lines.push(format!(
            "Mode      {mode}, though the configuration says {configured}; reload or restart the daemon"
        ));
    } else if status.mode == Mode::Shadow {
        lines.push(format!(
            "Mode      {}: Postroom decides and records, and does not act until `postroom mode act`",
            uncertain("shadow")
        ));
    } else {
        lines.push(format!("Mode      {}", good(status.mode)));
    }
    for source in sources {
        let health = match (&source.error, source.healthy) {
            (Some(error), _) => format!("{}: {error}", bad(source.condition())),
            (None, true) => good(source.condition()).to_string(),
            (None, false) => uncertain(source.condition()).to_string(),
        };
        let synced = source.last_sync.map(|time| format!("; last sync {}", local(time, zone))).unwrap_or_default();
        let ignored = if source.ignored > 0 { format!("; {} ignored", source.ignored) } else { String::new() };
        lines.push(format!("Source    {}  {health}{synced}{ignored}", source.name));
        let mode = config.mode_of(&source.name);
        if mode != configured {
            lines.push(format!("          Its own mode is {}.", uncertain(mode)));
        }
    }
    for (what, part) in status.overview.parts() {
        let health =
            part.error.as_ref().map_or(good("healthy").to_string(), |error| format!("{}: {error}", bad("failing")));
        lines.push(format!("{what:<10}{}  {health}", part.name));
    }
    lines.push(format!(
        "Messages  {} done, {} queued, {} quarantined",
        messages.done, messages.queued, messages.quarantined
    ));
    if messages.quarantined > 0 {
        lines.push(
            "          `log` lists them. With a message's id, `why` says why, `retry` tries again, and `undo` dismisses it."
                .into(),
        );
    }
    lines.push(format!("Actions   {} ready, {} failed, {} unknown", actions.ready, actions.failed, actions.unknown));
    lines.extend(status.troubles.iter().map(|action| format!("          {}", action_line(action))));
    if actions.failed + actions.unknown > 0 {
        lines.push(
            "          With an action's id, `why` shows its message, `retry` tries again, and `undo` dismisses it."
                .into(),
        );
    }
    lines.push(format!("Cases     {} open, {} acknowledged", cases.open, cases.acknowledged));
    lines.push(format!("Approvals {} pending", approvals.pending));
    lines.join("\n")
}
