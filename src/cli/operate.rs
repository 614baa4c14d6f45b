//! `undo` and `retry`: store the request, then wait for the daemon or, with none running, perform just that.

use anyhow::{Result, bail};
use chrono::Utc;
use serde::Serialize;

use super::output::{Output, action_line};
use super::{Exit, inspect};
use crate::action::{ActionState, Mode, Skip};
use crate::config::Config;
pub use crate::daemon::settle;
use crate::store::ActionView;

#[derive(Serialize)]
struct Done {
    status: &'static str,
    actions: Vec<ActionView>,
}

pub async fn undo(id: &str, teach: bool, config: Config, out: Output) -> Result<Exit> {
    let (postroom, id) = inspect::find(&config, id).await?;
    let actions = postroom.store.undo_teaching(&id, teach, Utc::now()).await?;
    if actions.is_empty() {
        bail!(
            "there is nothing to undo: only a finished archive or draft can be, and `postroom why` shows each action's state"
        );
    }
    let actions = settle(&postroom, &actions).await?;
    let worked = is_undone(&actions);
    report(actions, worked, out)
}

pub fn is_undone(actions: &[ActionView]) -> bool {
    let called_off = Some(Skip::Cancelled.to_string());
    actions.iter().all(|a| matches!(a.state, ActionState::Done | ActionState::Undone) || a.note == called_off)
}

pub async fn retry(id: &str, config: Config, out: Output) -> Result<Exit> {
    let (postroom, id) = inspect::find(&config, id).await?;
    let (requeued, actions) = postroom.store.retry(&id, Utc::now()).await?;
    if requeued {
        out.say("The message is queued again, for the daemon or the next run.")?;
    } else if actions.is_empty() {
        bail!("there is nothing to retry: the message is not quarantined, and no action of it has failed");
    }
    if config.mode == Mode::Shadow {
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
