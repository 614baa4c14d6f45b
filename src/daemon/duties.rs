//! What exactly one process does at a time. On SQLite that is this one; nodes share the duties out.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, timeout_at};

use super::{clocks, digest, follow_up, heartbeat, outages, replies, retention, seal, sent, supervise, timers};
use crate::agent::toolbox::Toolbox;
use crate::agent::worker;
use crate::installation::{GRACE, Postroom};
use crate::store::source_duty;

pub const SEALS: &str = "seals";
const ROUND: Duration = Duration::from_secs(1);

/// It runs until the stop, and may be dropped at any point.
struct Duty {
    name: String,
    run: Box<dyn Fn(Arc<Postroom>) -> BoxFuture<'static, Result<()>> + Send + Sync>,
}

fn duty<F>(name: &str, run: impl Fn(Arc<Postroom>) -> F + Send + Sync + 'static) -> Duty
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    Duty { name: name.into(), run: Box::new(move |postroom| run(postroom).boxed()) }
}

/// Each list is shared out by itself, so that no node gets all the sources.
fn all(postroom: &Postroom, toolbox: Arc<Toolbox>) -> [Vec<Duty>; 2] {
    let sources = postroom.connectors.sources.iter().enumerate();
    let sources = sources.map(|(at, source)| duty(&source_duty(&source.name), move |p| supervise::for_ever(p, at)));
    let mut chores = vec![
        duty(SEALS, seal::periodically),
        duty("retention", retention::periodically),
        duty("timers", timers::for_ever),
        duty("follow-up", follow_up::periodically),
        duty("outages", outages::for_ever),
        duty("replies", replies::for_ever),
        duty("clocks", clocks::periodically),
        duty("sent", sent::periodically),
    ];
    chores.extend(postroom.config.digest.as_ref().map(|_| duty("digest", digest::daily)));
    if let Some(config) = postroom.config.heartbeat.clone() {
        let started = Utc::now();
        chores.push(duty("heartbeat", move |postroom| heartbeat::for_ever(postroom, config.clone(), started)));
    }
    if postroom.config.has_agent() {
        chores.push(duty("agent", move |_| worker::for_ever(toolbox.clone())));
    }
    [sources.collect(), chores]
}

pub async fn perform(postroom: Arc<Postroom>, toolbox: Arc<Toolbox>) -> Result<()> {
    let (lists, mut tasks, mut running) =
        (all(&postroom, toolbox), JoinSet::new(), HashMap::<&str, AbortHandle>::new());
    while !postroom.stop.is_cancelled() {
        let term = postroom.store.term();
        match postroom.stop.run_until_cancelled(term.during(held(&postroom, &lists))).await.flatten() {
            Some(Ok(held)) => {
                running
                    .extract_if(|name, task| task.is_finished() || !held.contains(*name))
                    .for_each(|(_, t)| t.abort());
                for duty in lists.iter().flatten().filter(|duty| held.contains(&duty.name)) {
                    running.entry(&duty.name).or_insert_with(|| {
                        tracing::debug!(duty = duty.name, "taking up a duty");
                        let (term, work) = (term.clone(), (duty.run)(postroom.clone()));
                        tasks.spawn(async move { term.during(work).await.unwrap_or(Ok(())) })
                    });
                }
            }
            Some(Err(error)) => tracing::error!("cannot share out the duties: {error:#}"),
            None => {}
        }
        tokio::select! {
            Some(ended) = tasks.join_next() => check(ended)?,
            () = tokio::time::sleep(ROUND), if postroom.store.is_a_node() => {}
            () = postroom.stop.cancelled() => {}
        }
    }
    let deadline = Instant::now() + GRACE;
    while let Ok(Some(ended)) = timeout_at(deadline, tasks.join_next()).await {
        check(ended)?;
    }
    tasks.shutdown().await;
    Ok(())
}

async fn held(postroom: &Postroom, lists: &[Vec<Duty>]) -> Result<HashSet<String>> {
    let mut held = HashSet::new();
    if postroom.store.is_a_node() {
        postroom.store.bury_dead_nodes(false, Utc::now()).await?;
    }
    for list in lists {
        let names: Vec<_> = list.iter().map(|duty| duty.name.clone()).collect();
        held.extend(postroom.store.share_duties(&names).await?);
    }
    Ok(held)
}

fn check(ended: Result<Result<()>, tokio::task::JoinError>) -> Result<()> {
    match ended {
        Err(error) if error.is_cancelled() => Ok(()),
        ended => ended?,
    }
}
