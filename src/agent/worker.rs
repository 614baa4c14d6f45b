//! Working the runs that are ready, apart from the mail's lanes so that none delays a message.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use tokio::task::{AbortHandle, JoinError, JoinSet};

use super::toolbox::Toolbox;
use super::{wake, work};
use crate::domain::id::RunId;
use crate::domain::run::RunState;
use crate::installation::GRACE;
use crate::store::LeaseLost;

/// How soon a retry that has come due, or another process's request, is noticed.
const TICK: Duration = Duration::from_millis(500);
/// Keeps a flood of mail, with its many commits, from becoming a flood of queries.
const BREATH: Duration = Duration::from_millis(20);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 8;

struct Worker {
    toolbox: Arc<Toolbox>,
    /// Only this run and those that it has started.
    family: Option<RunId>,
    tasks: JoinSet<Result<()>>,
    busy: HashMap<RunId, AbortHandle>,
}

pub async fn for_ever(toolbox: Arc<Toolbox>) -> Result<()> {
    let postroom = toolbox.postroom.clone();
    postroom.stop.run_until_cancelled(toolbox.loaded()).await;
    toolbox.warn_of_idle_permissions();
    let mut worker = Worker::new(toolbox, None);
    while !postroom.stop.is_cancelled() {
        if let Err(error) = wake::remind_if_idle(&postroom).await.and(worker.round(true).await) {
            tracing::error!("the agent's runs cannot be worked: {error:#}");
            postroom.stop.run_until_cancelled(tokio::time::sleep(PAUSE_AFTER_FAILURE)).await;
        }
    }
    worker.finish().await;
    Ok(())
}

/// Works until no run is ready.
pub async fn until_idle(toolbox: Arc<Toolbox>, family: Option<RunId>) -> Result<()> {
    let stop = toolbox.postroom.stop.clone();
    let mut worker = Worker::new(toolbox, family);
    while !stop.is_cancelled() && worker.round(false).await? {}
    worker.finish().await;
    Ok(())
}

impl Worker {
    fn new(toolbox: Arc<Toolbox>, family: Option<RunId>) -> Self {
        Self { toolbox, family, tasks: JoinSet::new(), busy: HashMap::new() }
    }

    /// Starts what is ready, and waits for news. Returns false, unless `patient`, when there is nothing to do.
    async fn round(&mut self, patient: bool) -> Result<bool> {
        let postroom = self.toolbox.postroom.clone();
        let mut commits = postroom.store.commits();
        let busy: Vec<_> = self.busy.keys().cloned().collect();
        for run in postroom.store.runs_by_id(&busy).await?.iter().filter(|run| run.state == RunState::Cancelled) {
            self.busy.get(&run.id).into_iter().for_each(AbortHandle::abort);
        }
        for id in postroom.store.ready_runs(self.family.as_ref(), 2 * AT_ONCE, Utc::now()).await? {
            if self.busy.len() < AT_ONCE && !self.busy.contains_key(&id) {
                let (toolbox, run) = (self.toolbox.clone(), id.clone());
                self.busy.insert(id, self.tasks.spawn(async move { work::work(&toolbox, &run).await }));
            }
        }
        if self.busy.is_empty() && !patient {
            return Ok(false);
        }
        tokio::select! {
            Some(ended) = self.tasks.join_next_with_id() => self.end(ended).await?,
            _ = tokio::time::timeout(TICK, commits.changed()) => tokio::time::sleep(BREATH).await,
            () = postroom.stop.cancelled() => {}
        }
        Ok(true)
    }

    async fn end(&mut self, ended: Result<(tokio::task::Id, Result<()>), JoinError>) -> Result<()> {
        let task = ended.as_ref().map_or_else(JoinError::id, |(task, _)| *task);
        let run = self.busy.extract_if(|_, handle| handle.id() == task).next().map(|(run, _)| run);
        match (ended, run) {
            // The run was cancelled, or another node has it now.
            (Ok((_, Err(error))), _) if error.is::<LeaseLost>() => Ok(()),
            (Ok((_, result)), _) => result,
            (Err(error), Some(run)) if error.is_panic() => {
                work::give_up(&self.toolbox, &run, "working on it crashes Postroom; report the fault").await
            }
            (Err(_), _) => Ok(()),
        }
    }

    async fn finish(mut self) {
        let _ = tokio::time::timeout(GRACE, async { while self.tasks.join_next().await.is_some() {} }).await;
    }
}
