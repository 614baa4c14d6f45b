//! Seeing stored actions through: the daemon performs them or, with none running, this process does.

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use tokio::time::Instant;

use super::Postroom;
use crate::domain::action::ActionState;
use crate::domain::id::ActionId;
use crate::store::{ActionView, Id, Scope, Undoer};

const WAIT_FOR_DAEMON: Duration = Duration::from_secs(60);

/// Returns once each action has been attempted, or the wait has run out.
pub async fn settle(postroom: &Postroom, ids: &[ActionId]) -> Result<Vec<ActionView>> {
    let deadline = Instant::now() + WAIT_FOR_DAEMON;
    loop {
        let actions = postroom.store.actions(ids).await?;
        let mut waiting = actions.clone();
        waiting.retain(|action| action.state == ActionState::Ready && action.note.is_none());
        if waiting.is_empty() || Instant::now() > deadline {
            return Ok(actions);
        }
        if let Some(lock) = postroom.database.try_lock().await? {
            postroom.store.resume(&lock, Utc::now()).await?;
            for action in waiting {
                postroom.dispatcher().work(&action.destination, &Scope::One(action.id.clone())).await?;
            }
            return postroom.store.actions(ids).await;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// As `settle`, for what an undo returned. An action that was called off too late gives way to its reverse.
pub async fn settle_undo(postroom: &Postroom, ids: &[ActionId]) -> Result<Vec<ActionView>> {
    let mut settled = Vec::new();
    for action in settle(postroom, ids).await? {
        if action.state == ActionState::Done && action.kind.is_reversible() {
            let done = Id { message: None, action: Some(action.id) };
            settled.extend(postroom.store.undo(&done, Undoer::Program, Utc::now()).await?);
        } else {
            settled.push(action.id);
        }
    }
    settle(postroom, &settled).await
}
