//! Working the queues. Each account's inbox and each destination's outbox is a lane; lanes take turns,
//! and one that is slow holds up no other.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use tokio::task::{self, JoinSet};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{assess, memory};
use crate::domain::action::Destination;
use crate::domain::id::AccountId;
use crate::installation::{GRACE, Postroom};
use crate::store::Damaged;

/// How soon a retry that has come due, or another process's request, is noticed.
const TICK: Duration = Duration::from_millis(500);
/// Each holds a batch of messages in memory, or two in a backlog.
const INBOX_WORKERS: usize = 4;
const OUTBOX_WORKERS: usize = 32;
/// A sender waits for its 200 and may not try again, while the queue can wait. So in a rush, that account gets one
/// batch of triage in this time.
const GIVE_WAY: Duration = Duration::from_secs(1);
/// Nor is the database searched for work after each of a rush's commits, but only this often.
const RUSH_TICK: Duration = Duration::from_millis(25);
/// A turn at a mailbox costs its server a login and a reading of the folder, however few mails it moves. So while
/// triage is still planning more, a mailbox gets one turn in this time.
const GATHER: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Lane {
    Inbox(AccountId),
    Outbox(Destination),
}

#[derive(Default)]
struct Lanes {
    workers: JoinSet<Result<bool>>,
    /// Each worker's lane, and the `news` that it started at.
    busy: HashMap<task::Id, (Lane, u64)>,
    /// Lanes that had nothing to claim, and will have nothing until there is news.
    resting: HashSet<Lane>,
    news: u64,
    /// Lanes whose last turn ended in an error, and may have left a lease behind.
    failed: HashSet<Lane>,
    last_turn: HashMap<Lane, Instant>,
    turn: u64,
    /// The `turn` after which memory was last given back.
    tidied: Option<u64>,
}

/// Works until the stop or, once `finish` is cancelled, until nothing is ready.
pub async fn work(postroom: Arc<Postroom>, finish: Option<CancellationToken>) -> Result<()> {
    let mut lanes = Lanes::default();
    let mut commits = postroom.store.commits();
    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let (once, finish) = (finish.is_some(), finish.unwrap_or_default());
    loop {
        if postroom.store.is_rushed(|_| true) {
            tokio::time::sleep(RUSH_TICK).await;
        }
        let finishing = finish.is_cancelled();
        if commits.has_changed()? {
            commits.mark_unchanged();
            lanes.hear_news();
        }
        let Some(mut result) = postroom.stop.run_until_cancelled(lanes.start(&postroom)).await else { break };
        if result.is_ok() && finishing && lanes.workers.is_empty() {
            return Ok(());
        }
        if result.is_ok() {
            tokio::select! {
                () = postroom.stop.cancelled() => break,
                Some(ended) = lanes.workers.join_next_with_id() => result = lanes.end(ended),
                _ = commits.changed() => lanes.hear_news(),
                _ = tick.tick() => lanes.tick(),
                () = finish.cancelled(), if !finishing => {}
            }
        }
        if let Err(error) = result {
            // Going on would acknowledge messages into a database that cannot keep them.
            if once || error.is::<Damaged>() {
                return Err(error);
            }
            tracing::error!("the queue cannot be worked: {error:#}");
            if postroom.stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await.is_none() {
                break;
            }
        }
    }
    let drained = async { while lanes.workers.join_next().await.is_some() {} };
    if tokio::time::timeout(GRACE, drained).await.is_err() {
        tracing::warn!("stopping with work in hand; the next start finishes it");
    }
    lanes.workers.shutdown().await;
    Ok(())
}

impl Lanes {
    fn hear_news(&mut self) {
        self.news += 1;
        self.resting.clear();
    }

    fn tick(&mut self) {
        self.hear_news();
        if self.workers.is_empty() && self.tidied.replace(self.turn) != Some(self.turn) {
            memory::give_back();
        }
    }

    async fn start(&mut self, postroom: &Arc<Postroom>) -> Result<()> {
        for lane in self.failed.clone() {
            match &lane {
                Lane::Inbox(account) => postroom.store.release_inbox(account, Utc::now()).await?,
                Lane::Outbox(destination) => postroom.store.release_outbox(destination, Utc::now()).await?,
            }
            self.failed.remove(&lane);
        }
        let inboxes = postroom.store.waiting_accounts().await?.into_iter().map(Lane::Inbox);
        let outboxes = postroom.store.waiting_destinations(Utc::now()).await?.into_iter().map(Lane::Outbox);
        let mut waiting: Vec<_> = inboxes.chain(outboxes).filter(|lane| !self.resting.contains(lane)).collect();
        let is_inbox = |lane: &Lane| matches!(lane, Lane::Inbox(_));
        waiting.sort_by_cached_key(|lane| (!is_inbox(lane), self.last_turn.get(lane).copied()));
        for lane in waiting {
            let alike = self.busy.values().filter(|(busy, _)| is_inbox(busy) == is_inbox(&lane)).count();
            let full = alike >= if is_inbox(&lane) { INBOX_WORKERS } else { OUTBOX_WORKERS };
            if full || self.is_busy(&lane) || self.gathers(&lane) {
                continue;
            }
            self.turn += 1;
            self.last_turn.insert(lane.clone(), Instant::now());
            let worker = self.workers.spawn(take_turn(postroom.clone(), lane.clone()));
            self.busy.insert(worker.id(), (lane, self.news));
        }
        Ok(())
    }

    fn is_busy(&self, lane: &Lane) -> bool {
        self.busy.values().any(|(busy, _)| busy == lane)
    }

    fn gathers(&self, lane: &Lane) -> bool {
        let Lane::Outbox(Destination::Mailbox(account)) = lane else { return false };
        self.last_turn.get(lane).is_some_and(|at| at.elapsed() < GATHER) && self.is_busy(&Lane::Inbox(account.clone()))
    }

    fn end(&mut self, ended: Result<(task::Id, Result<bool>), task::JoinError>) -> Result<()> {
        let (id, worked) = ended.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
        let Some((lane, news)) = self.busy.remove(&id) else { return Ok(()) };
        match worked {
            Ok(false) if news == self.news => drop(self.resting.insert(lane)),
            Ok(_) => {}
            Err(_) => drop(self.failed.insert(lane)),
        }
        worked.map(drop)
    }
}

async fn take_turn(postroom: Arc<Postroom>, lane: Lane) -> Result<bool> {
    let work = async {
        match &lane {
            Lane::Inbox(account) => {
                let give_way_until = Instant::now() + GIVE_WAY;
                while postroom.store.is_rushed(|rushed| rushed == account) && Instant::now() < give_way_until {
                    tokio::time::sleep(RUSH_TICK).await;
                }
                assess::work(&postroom, account, assess::Replies::MayWait).await
            }
            Lane::Outbox(destination) => postroom.dispatcher().work(destination, &postroom.scope()).await,
        }
    };
    postroom.store.term().during(work).await.unwrap_or(Ok(false))
}
