//! `undo` and `retry`: store the request, then wait for the daemon or, with none running, perform just that.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use chrono::Utc;
use serde::Serialize;

use super::moment::moment;
use super::output::{Output, action_line};
use super::{Exit, inspect};
use crate::config::Config;
use crate::connector::Intake;
use crate::domain::action::{ActionKind, ActionState, Mode, Skip};
use crate::domain::case::Actor;
use crate::domain::id::ActionId;
use crate::domain::rule::Cause;
use crate::domain::text::{count, one_line};
use crate::installation::{Postroom, settle, settle_undo};
use crate::store::{ActionView, Archived, Id, Scope, Undoer};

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
struct Done {
    status: &'static str,
    actions: Vec<ActionView>,
}

pub async fn undo(args: UndoArgs, config: Config, out: Output) -> Result<Exit> {
    const NONE: &str = "no archived mail matches; `postroom log` shows what was archived";
    if let Some(id) = &args.id {
        return undo_one(id, !args.no_correction, config, out).await;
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
    report_undo(&postroom, &ids, out).await
}

async fn undo_one(id: &str, teach: bool, config: Config, out: Output) -> Result<Exit> {
    let (postroom, id) = inspect::find(&config, id).await?;
    if postroom.store.dismiss_message(&id, &Actor::Operator, Utc::now()).await? {
        out.say(
            "The quarantined message is dismissed, and stays where it lies. `postroom retry` would queue it again.",
        )?;
        return report(Vec::new(), true, out);
    }
    let actions = postroom.store.undo(&id, Undoer::Person { actor: Actor::Operator, teach }, Utc::now()).await?;
    if actions.is_empty() {
        let message = match &id.message {
            Some(message) => postroom.store.message(message).await?,
            None => None,
        };
        let mut actions = message.iter().flat_map(|message| &message.actions);
        let advice = match actions.find(|action| matches!(action.state, ActionState::Failed | ActionState::Unknown)) {
            Some(ActionView { id, kind, state, .. }) => format!("`postroom undo {id}` dismisses its {state} {kind}"),
            None => "`postroom why` shows each action's state".into(),
        };
        bail!("there is nothing to undo: only an archive or a draft can be; {advice}");
    }
    report_undo(&postroom, &actions, out).await
}

async fn report_undo(postroom: &Postroom, ids: &[ActionId], out: Output) -> Result<Exit> {
    let actions = settle_undo(postroom, ids).await?;
    let may_have_run =
        |it: &ActionView| it.state == ActionState::Ready && matches!(it.kind, ActionKind::Archive | ActionKind::Draft);
    if actions.iter().any(may_have_run) {
        out.say("It is called off. Once the mailbox answers, whatever took effect will be reversed.")?;
    }
    let worked = is_undone(&actions);
    let mails: HashSet<_> = actions.iter().filter_map(|action| action.message.clone()).collect();
    let exit = report(actions, worked, out)?;
    let mut taught = postroom.store.corrections(0, usize::MAX).await?;
    taught.retain(|correction| correction.cause == Cause::Undo && mails.contains(&correction.message));
    let senders = match taught.as_slice() {
        [] => return Ok(exit),
        [one] => one_line(&one.sender, 200),
        several => count(several.len(), "sender"),
    };
    out.say(format!("From now on, promotions from {senders} stay in the inbox. See `postroom correction list`."))?;
    Ok(exit)
}

fn is_undone(actions: &[ActionView]) -> bool {
    let called_off = [Skip::Cancelled, Skip::Dismissed].map(Some);
    actions.iter().all(|a| matches!(a.state, ActionState::Done | ActionState::Undone) || called_off.contains(&a.skip))
}

/// Of a mail that was over the size limit only the start is stored. Returns whether `id` names one that fits by now,
/// and so has been fetched again.
async fn fetch_whole(Postroom { config, store, connectors, .. }: &Postroom, id: &Id) -> Result<bool> {
    let Id { message: Some(message), action: None } = id else { return Ok(false) };
    let size = store.size_if_cut(message).await?.filter(|size| *size <= config.max_message_size as u64);
    let Some(size) = size else { return Ok(false) };
    let (Some(view), Some(start)) = (store.message(message).await?, store.original(message).await?) else {
        return Ok(false);
    };
    let intake = Intake::new(store, &view.source, config);
    let source = connectors.source_of(&view.account, &intake.receipts).await?;
    let mailbox = source.connector.mailbox().context("its source is no mailbox")?;
    let fetched = mailbox.fetch_whole(&intake, start.place.as_ref(), &start.raw, size).await;
    mailbox.close().await;
    if !fetched? {
        bail!("the mail is no longer in the inbox; move it back, or dismiss it with `postroom undo`");
    }
    store.dismiss_message(id, &Actor::Operator, Utc::now()).await?;
    Ok(true)
}

pub async fn retry(id: &str, config: Config, out: Output) -> Result<Exit> {
    let (postroom, id) = inspect::find(&config, id).await?;
    if fetch_whole(&postroom, &id).await? {
        out.say("The whole mail is fetched, and queued as a new message. The one that was cut short is dismissed.")?;
        return report(Vec::new(), true, out);
    }
    let (requeued, actions) = postroom.store.retry(&id, &Actor::Operator, Utc::now()).await?;
    if requeued {
        out.say("The message is queued again, for the daemon or the next run.")?;
    } else if actions.is_empty() {
        bail!("there is nothing to retry: the message is not quarantined, and no action of it has failed");
    }
    if inspect::mode_of(&postroom, id.message.as_ref()).await? == Mode::Shadow {
        return report(postroom.store.actions(&actions).await?, true, out);
    }
    let actions = settle(&postroom, &actions).await?;
    let worked = actions.iter().all(|action| matches!(action.state, ActionState::Done | ActionState::Skipped));
    report(actions, worked, out)
}

pub fn report(actions: Vec<ActionView>, worked: bool, out: Output) -> Result<Exit> {
    let done = Done { status: if worked { "completed" } else { "failed" }, actions };
    if out.json || !done.actions.is_empty() {
        out.print(&done, |done| done.actions.iter().map(action_line).collect::<Vec<_>>().join("\n"))?;
    }
    if done.actions.iter().any(|action| action.state == ActionState::Ready) {
        out.say("What is ready stays queued, and the daemon or the next run tries it.")?;
    }
    Ok(if worked { Exit::Done } else { Exit::Failed })
}
