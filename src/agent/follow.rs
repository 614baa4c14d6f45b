//! Following one run from a command. The daemon works it or, while the lock is free, this process does.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::Utc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::event::Event;
use super::toolbox::Toolbox;
use super::worker;
use crate::domain::id::{ApprovalId, RunId};
use crate::domain::run::Run;
use crate::installation::Postroom;
use crate::store::{ApprovalView, Lock, Scope};

const TICK: Duration = Duration::from_millis(50);
/// On PostgreSQL each try for the lock opens a connection.
const BETWEEN_TRIES: Duration = Duration::from_secs(1);
const PAGE: usize = 200;

pub enum Halt {
    Ended,
    /// It, or a run that it started, waits for this. Each request is reported once.
    Asks(ApprovalView),
}

pub struct Follower {
    postroom: Arc<Postroom>,
    run: Run,
    after: u64,
    reported: HashSet<ApprovalId>,
}

impl Follower {
    pub fn new(postroom: &Arc<Postroom>, run: Run) -> Self {
        Self { postroom: postroom.clone(), run, after: 0, reported: HashSet::new() }
    }

    /// `toolbox` is called only if this process has to do the work.
    pub async fn next(
        &mut self,
        toolbox: &(impl Fn() -> Arc<Toolbox> + Sync),
        show: &mut (impl FnMut(&Event) + Send),
    ) -> Result<Halt> {
        let (postroom, root) = (self.postroom.clone(), self.run.root.clone());
        let store = &postroom.store;
        let mut try_at = Instant::now();
        loop {
            let mut lock = None;
            if try_at <= Instant::now() && !store.ready_runs(Some(&root), 1, Utc::now()).await?.is_empty() {
                (lock, try_at) = (postroom.database.try_lock().await?, Instant::now() + BETWEEN_TRIES);
            }
            if let Some(lock) = lock {
                let done = CancellationToken::new();
                let showing = async {
                    while done.run_until_cancelled(tokio::time::sleep(TICK)).await.is_some() {
                        self.show(show).await?;
                    }
                    Ok(())
                };
                tokio::try_join!(stand_in(toolbox(), &root, &lock, &done), showing)?;
            }
            let run = store.run(&self.run.id).await?.context("the run is gone")?;
            let requests = store.pending_requests(&root, Utc::now()).await?;
            self.show(show).await?;
            if run.state.has_ended() {
                return Ok(Halt::Ended);
            }
            if let Some(request) = requests.into_iter().find(|request| self.reported.insert(request.id.clone())) {
                return Ok(Halt::Asks(request));
            }
            tokio::time::sleep(2 * TICK).await;
        }
    }

    async fn show(&mut self, show: &mut impl FnMut(&Event)) -> Result<()> {
        let store = &self.postroom.store;
        while let page @ [.., last] = store.steps_after(self.after, Some(&self.run.root), PAGE).await?.as_slice() {
            page.iter().flat_map(Event::of).for_each(|event| show(&event));
            self.after = last.seq;
        }
        Ok(())
    }
}

/// Does the daemon's part for one run and for the actions that are planned meanwhile, and leaves the rest alone.
async fn stand_in(toolbox: Arc<Toolbox>, root: &RunId, lock: &Lock, done: &CancellationToken) -> Result<()> {
    let postroom = toolbox.postroom.clone();
    postroom.store.resume(lock, Utc::now()).await?;
    let before = postroom.store.last_action().await?;
    let working = async {
        let _guard = done.drop_guard_ref();
        worker::until_idle(toolbox, Some(root.clone())).await
    };
    let dispatching = async {
        loop {
            let last_round = done.run_until_cancelled(tokio::time::sleep(TICK)).await.is_none();
            for (action, destination) in postroom.store.untried_actions_after(before).await? {
                postroom.dispatcher().work(&destination, &Scope::One(action)).await?;
            }
            if last_round {
                return Ok(());
            }
        }
    };
    tokio::try_join!(working, dispatching).map(drop)
}
