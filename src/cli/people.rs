//! `pending`, `approve` and `reject`: what waits for a yes or a no.

use anyhow::{Context, Result, bail};
use chrono::Utc;
use serde::Serialize;

use super::output::{Output, action_line};
use super::{Exit, inspect};
use crate::config::Config;
use crate::domain::action::{ActionKind, ActionState, Mode};
use crate::domain::case::{Actor, ApprovalState};
use crate::domain::id::{ActionId, ApprovalId};
use crate::domain::text::one_line;
use crate::installation::settle;
use crate::store::{ActionView, ApprovalView};

const PAGE: usize = 500;

#[derive(clap::Args)]
pub struct DecideArgs {
    /// As `postroom pending` shows it
    id: ApprovalId,
    /// An answer in words, for a question that asks for one
    answer: Option<String>,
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
        inspect::say_empty("No request for approval is waiting.", &config, out)?;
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
    let mode = inspect::mode_of(&postroom, approval.message.as_ref()).await?;
    for _ in 0..if mode == Mode::Act { 2 } else { 0 } {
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
