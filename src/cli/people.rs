//! `case`, `pending`, `approve`, `reject` and `reply`: what waits for a person.

use anyhow::{Context, Result, bail};
use chrono::Utc;
use serde::Serialize;

use super::output::{Output, action_line, bad, column, doubtful, good};
use super::{Exit, inspect, operate};
use crate::action::{ActionKind, ActionState, Mode};
use crate::case::{Actor, ApprovalState, CaseState};
use crate::config::{Config, ConfigError};
use crate::id::{self, ActionId, ApprovalId, CaseId};
use crate::installation::settle;
use crate::store::{ActionView, ApprovalView, CaseView};
use crate::text::one_line;

const PAGE: usize = 500;

#[derive(clap::Subcommand)]
pub enum CaseCommand {
    /// List the cases, oldest first
    List {
        /// Only those that are open, acknowledged or resolved
        #[arg(long)]
        state: Option<CaseState>,
    },
    /// Take a case, so that it is not raised again
    Ack { id: CaseId },
    /// Close a case; a follow-up opens it again
    Resolve { id: CaseId },
}

#[derive(clap::Args)]
pub struct DecideArgs {
    /// As `postroom pending` shows it
    id: ApprovalId,
    /// An answer in words, for a question that asks for one
    answer: Option<String>,
}

#[derive(clap::Args)]
pub struct ReplyArgs {
    /// The chat message's id or seq
    id: String,
    text: String,
}

pub async fn case(command: CaseCommand, config: Config, out: Output) -> Result<Exit> {
    let postroom = inspect::open(&config).await?;
    let (id, to) = match command {
        CaseCommand::Ack { id } => (id, CaseState::Acknowledged),
        CaseCommand::Resolve { id } => (id, CaseState::Resolved),
        CaseCommand::List { state } => {
            let mut after = 0;
            while let Some(postroom) = &postroom
                && let page @ [.., last] = postroom.store.cases(state, after, PAGE).await?.as_slice()
            {
                page.iter().try_for_each(|case| out.print(case, case_line))?;
                after = last.seq;
            }
            return if after == 0 { out.say("No cases.") } else { Ok(()) }.map(|()| Exit::Done);
        }
    };
    let unknown = || format!("there is no case {id}; `postroom case list` shows them");
    let settled = postroom.with_context(unknown)?.store.settle_case(&id, to, Actor::Operator, Utc::now()).await?;
    out.print(&settled.with_context(unknown)?.1, case_line)?;
    Ok(Exit::Done)
}

fn case_line(case: &CaseView) -> String {
    let state = column(&case.state.to_string(), 12);
    let state = match case.state {
        CaseState::Open => bad(state),
        CaseState::Acknowledged => doubtful(state),
        CaseState::Resolved => good(state),
    };
    let (from, orders) =
        (column(case.from.as_deref().unwrap_or_default(), 24), one_line(&case.order_ids.join(", "), 60));
    format!("{}  {state}  {from}  {}  {orders}", case.id, column(&case.subject, 36)).trim_end().to_owned()
}

pub async fn pending(config: Config, out: Output) -> Result<Exit> {
    let (postroom, mut after, mut any) = (inspect::open(&config).await?, 0, false);
    while let Some(postroom) = &postroom
        && let page @ [.., last] = postroom.store.approvals(true, after, PAGE).await?.as_slice()
    {
        for approval in page.iter().filter(|approval| approval.deadline > Utc::now()) {
            let until = inspect::local(approval.deadline, config.owner.timezone);
            out.print(approval, |approval| {
                format!("{}  until {until}  {}", approval.id, one_line(&approval.question, 600))
            })?;
            any = true;
        }
        after = last.seq;
    }
    if !any {
        out.say("Nothing waits for an answer.")?;
    }
    Ok(Exit::Done)
}

#[derive(Serialize)]
struct Decided {
    #[serde(flatten)]
    approval: ApprovalView,
    actions: Vec<ActionView>,
}

pub async fn decide(args: DecideArgs, approve: bool, config: Config, out: Output) -> Result<Exit> {
    let unknown = || format!("there is no request {}; `postroom pending` shows those that wait", args.id);
    let postroom = inspect::open(&config).await?.with_context(unknown)?;
    let decided = postroom.store.decide(&args.id, approve, args.answer.clone(), Actor::Operator, Utc::now()).await?;
    let (changed, approval) = decided.with_context(unknown)?;
    if !changed {
        bail!("nothing changed: the request is already {}", approval.state);
    }

    // Twice, since removing the draft is planned only once it has been sent.
    let mut actions = Vec::new();
    for _ in 0..if config.mode == Mode::Act { 2 } else { 0 } {
        let Some(message) = &approval.message else { break };
        let planned = postroom.store.message(message).await?.into_iter().flat_map(|message| message.actions);
        let ours = |action: &ActionView| {
            matches!(action.kind, ActionKind::Send | ActionKind::Withdraw)
                || Some(&action.id) == approval.action.as_ref()
        };
        let ids: Vec<ActionId> = planned.filter(ours).map(|action| action.id).collect();
        actions = settle(&postroom, &ids).await?;
    }
    let sent = actions
        .iter()
        .filter(|action| Some(&action.id) == approval.action.as_ref())
        .all(|send| send.state == ActionState::Done);
    let exit = if sent || approval.state == ApprovalState::Rejected { Exit::Done } else { Exit::Failed };
    out.print(&Decided { approval, actions }, |Decided { approval, actions }| {
        let lines =
            std::iter::once(format!("{} is {}.", approval.id, approval.state)).chain(actions.iter().map(action_line));
        lines.collect::<Vec<_>>().join("\n")
    })?;
    Ok(exit)
}

pub async fn reply(args: ReplyArgs, config: Config, out: Output) -> Result<Exit> {
    if args.text.trim().is_empty() {
        bail!(ConfigError("the reply is empty".into()));
    }
    let (postroom, id) = inspect::find(&config, &args.id).await?;
    let not_chat = "only a Slack or Telegram message can be answered this way; answer mail from its mailbox";
    let action = postroom.store.reply(&id.message.context(not_chat)?, &args.text, &id::random(), Utc::now()).await?;
    let actions = settle(&postroom, &[action.context(not_chat)?]).await?;
    let worked = actions.iter().all(|action| action.state == ActionState::Done);
    operate::report(actions, worked, out)
}
