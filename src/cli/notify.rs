//! `notify`: one try at one channel, through the outbox and so into the ledger.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::Utc;
use tokio::time::Instant;

use super::output::Output;
use super::{Exit, operate};
use crate::config::notify::ChannelConfig;
use crate::config::{self, Config, ConfigError};
use crate::domain::action::{Action, ActionState, Destination, Intent};
use crate::domain::case::Actor;
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::id::{self, ActionId, NotificationId};
use crate::domain::notification::{Attachment, MailExtras, Notification, NotificationKind};
use crate::domain::text;
use crate::evidence::entry::{Entry, Fact};
use crate::installation::{self, Postroom};
use crate::mail::notice::{self, MAX_ATTACHED_BYTES, MAX_ATTACHMENTS};
use crate::store::{ActionView, Id, LEASE, Store, Undoer};

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_SUBJECT_CHARS: usize = 120;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The name of a [[notify]] entry
    channel: String,
    /// What to say
    text: String,
    /// [default: the first line of TEXT]
    #[arg(long)]
    subject: Option<String>,
    /// For mail: the HTML form of TEXT
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// For mail: send a copy; may be repeated
    #[arg(long, value_name = "ADDRESS")]
    cc: Vec<String>,
    /// For mail: attach a file; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
}

pub async fn run(args: Args, config: Config, out: Output) -> Result<Exit> {
    let cause = id::random();
    let notification = notification(&args, channel(&config, &args.channel)?, &cause)?;
    let intent = Intent::new(&cause, None, Destination::Channel(args.channel), &cause, Action::Alert { notification });
    let id = intent.id.clone();

    let database = installation::database(&config).await?;
    let postroom = Postroom::open(config, database, None).await?;
    let before = postroom.store.ledger_head().await?.n;
    let stop = installation::stop_on_signal()?;
    // A person who tries a channel wants it tried now, whatever its backoff.
    postroom.store.hasten(&intent.destination, Utc::now()).await?;
    postroom.store.plan(vec![intent], Utc::now()).await?;
    let tried = stop.run_until_cancelled(installation::settle(&postroom, std::slice::from_ref(&id))).await.transpose();
    let mut action = call_off(&postroom, &id).await?;
    if action.state == ActionState::Done {
        return operate::report(vec![action], true, out);
    }
    // Why it failed says more than that it was then called off.
    action.note = tried?.unwrap_or_default().pop().and_then(|tried| tried.note).or(action.note);
    operate::report(vec![action], false, out)?;
    // The operator has just been told, so `status` need not go on listing it.
    let dismissal = Undoer::Person { actor: Actor::Operator, teach: false };
    postroom.store.undo(&Id { message: None, action: Some(id.clone()) }, dismissal, Utc::now()).await?;
    let blocked = last_failure(&postroom.store, &id, before).await? == Some(FailureKind::Blocked);
    Ok(if blocked { Exit::Blocked } else { Exit::Failed })
}

fn channel<'c>(config: &'c Config, name: &str) -> Result<&'c ChannelConfig> {
    if let Some(channel) = config.channels.iter().find(|channel| channel.name == name) {
        return Ok(&channel.config);
    }
    if let Some(incomplete) = config.incomplete_channels.iter().find(|channel| channel.name == name) {
        bail!(Failure::blocked(&incomplete.config));
    }
    let names = config.channel_names();
    let advice = if names.is_empty() { ", so add a [[notify]]" } else { "" };
    bail!(ConfigError(crate::config::unknown::name("channel", name, &names) + advice))
}

fn notification(args: &Args, channel: &ChannelConfig, cause: &str) -> Result<Notification, ConfigError> {
    let first_line = args.text.trim().lines().next().filter(|_| args.text.len() <= MAX_TEXT_BYTES);
    let first_line = first_line
        .ok_or_else(|| ConfigError(format!("TEXT must hold something, and at most {} KiB", MAX_TEXT_BYTES >> 10)))?;
    let subject = text::one_line(args.subject.as_deref().unwrap_or(first_line), MAX_SUBJECT_CHARS);
    let (id, kind) = (NotificationId::derive(&[cause]), NotificationKind::Message);
    Ok(Notification {
        mail: extras(args, channel)?,
        ..Notification::new(id, kind, "operator", subject, args.text.clone())
    })
}

fn extras(args: &Args, channel: &ChannelConfig) -> Result<Option<Box<MailExtras>>, ConfigError> {
    if args.html.is_none() && args.cc.is_empty() && args.attach.is_empty() {
        return Ok(None);
    }
    if !matches!(channel, ChannelConfig::Email(_) | ChannelConfig::SendGrid(_)) {
        return Err(ConfigError("--html, --cc and --attach need a channel of kind email or sendgrid".into()));
    }
    let extras = MailExtras {
        html: args.html.as_deref().map(config::read_text).transpose()?,
        cc: args.cc.clone(),
        attachments: args
            .attach
            .iter()
            .take(MAX_ATTACHMENTS + 1)
            .map(|path| attachment(path))
            .collect::<Result<_, _>>()?,
    };
    notice::unpack(&extras).map_err(ConfigError)?;
    Ok(Some(Box::new(extras)))
}

/// Reads one byte over the limit, which is enough for the check to refuse the file.
fn attachment(path: &Path) -> Result<Attachment, ConfigError> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_ATTACHED_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|e| ConfigError(format!("cannot read {}: {e}", path.display())))?;
    Ok(Attachment {
        name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        media_type: mime_guess::from_path(path).first_or_octet_stream().to_string(),
        base64: BASE64_STANDARD.encode(bytes),
    })
}

/// Returns the action once it is no longer queued. An attempt that the daemon has in hand is waited for.
async fn call_off(postroom: &Postroom, id: &ActionId) -> Result<ActionView> {
    let (store, deadline) = (&postroom.store, Instant::now() + LEASE);
    loop {
        store.undo(&Id { message: None, action: Some(id.clone()) }, Undoer::Program, Utc::now()).await?;
        let action = store.actions(std::slice::from_ref(id)).await?.pop().context("the action is gone")?;
        if action.state != ActionState::Ready {
            return Ok(action);
        }
        if Instant::now() > deadline {
            bail!("the daemon is still trying; call it off with `postroom undo {id}`");
        }
        // With no daemon, the claim is this command's own, from a try that a signal ended.
        if let Some(lock) = postroom.database.try_lock().await? {
            store.resume(&lock, Utc::now()).await?;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// The daemon may have made the attempt, and only the ledger says what kind of failure it met.
async fn last_failure(store: &Store, id: &ActionId, mut after: u64) -> Result<Option<FailureKind>> {
    let (end, mut last) = (store.ledger_head().await?.n, None);
    while let page @ [.., newest] = store.ledger_page(after, end).await?.as_slice() {
        for row in page.iter().filter(|row| row.message.is_none()) {
            if let Fact::Settled { action, failure, .. } = serde_json::from_str::<Entry>(&row.record.entry)?.fact
                && action == *id
            {
                last = failure.or(last);
            }
        }
        after = newest.record.n;
    }
    Ok(last)
}
