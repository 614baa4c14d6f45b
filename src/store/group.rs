//! Batches that arrive while a commit is under way share the next one, and its wait for the disk.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use chrono::{DateTime, Utc};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::intake::Packed;
use super::nodes::source_duty;
use super::term::Term;
use super::{Batch, Store};
use crate::domain::id::AccountId;

const BATCHES_PER_COMMIT: usize = 256;
/// Each number of rows makes other statements, so with few sizes of commit they stay prepared and take little memory.
const STEP: usize = 8;
const BATCHES_PER_CHECKPOINT: usize = 1000;
/// A delivery whose sender has hung up is still stored, so behind a stalled database they would pile up without end.
const MAX_WAITING_BYTES: usize = 64 << 20;
/// This many deliveries to one account in one commit are a rush, which lasts for `RUSH` more.
const RUSH_BATCHES: usize = 16;
const RUSH: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Group(Mutex<State>);

#[derive(Default)]
struct State {
    waiting: VecDeque<Waiting>,
    waiting_bytes: usize,
    committing: bool,
    since_checkpoint: usize,
    checkpoint: Option<JoinHandle<()>>,
    rushed_until: HashMap<AccountId, Instant>,
}

struct Waiting {
    batch: Packed,
    term: Arc<Term>,
    now: DateTime<Utc>,
    done: oneshot::Sender<Result<usize>>,
}

impl Group {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next(&self) -> Option<Vec<Waiting>> {
        let mut state = self.state();
        let count = state.waiting.len().min(BATCHES_PER_COMMIT);
        let count = if count > STEP { count - count % STEP } else { count };
        let group: Vec<_> = state.waiting.drain(..count).collect();
        state.waiting_bytes -= group.iter().map(|waiting| waiting.batch.weight()).sum::<usize>();
        let mut counts = HashMap::<_, usize>::new();
        group.iter().for_each(|waiting| *counts.entry(&waiting.batch.rest.account).or_default() += 1);
        for (account, _) in counts.into_iter().filter(|(_, count)| *count >= RUSH_BATCHES) {
            state.rushed_until.insert(account.clone(), Instant::now() + RUSH);
        }
        state.committing = count > 0;
        state.committing.then_some(group)
    }
}

impl Store {
    /// Stores what is new, notes what is known, and moves the cursor. Returns how many messages were new.
    pub async fn take_in(&self, batch: Batch, now: DateTime<Utc>) -> Result<usize> {
        let (done, stored) = oneshot::channel();
        let waiting = Waiting { batch: batch.into(), term: self.term(), now, done };
        let idle = {
            let mut state = self.group.state();
            // A poller waits for each batch before it fetches the next, so it cannot pile any up.
            let fits = waiting.batch.rest.cursor.is_some() || state.waiting_bytes < MAX_WAITING_BYTES;
            ensure!(fits, "too much is waiting for the database");
            state.waiting_bytes += waiting.batch.weight();
            state.waiting.push_back(waiting);
            !std::mem::replace(&mut state.committing, true)
        };
        if idle {
            // Apart from this future, which a client that hangs up drops. And on a thread of its own, where no
            // statement waits behind the requests that are coming in.
            let (store, runtime) = (self.clone(), tokio::runtime::Handle::current());
            tokio::task::spawn_blocking(move || runtime.block_on(store.commit_groups()));
        }
        stored.await.context("the commit was cut off")?
    }

    /// Whether deliveries to one of these accounts are coming as fast as they can be stored.
    pub fn is_rushed(&self, which: impl Fn(&AccountId) -> bool) -> bool {
        self.group.state().rushed_until.iter().any(|(account, until)| which(account) && Instant::now() < *until)
    }

    async fn commit_groups(self) {
        while let Some(group) = self.group.next() {
            self.checkpoint_aside(group.len());
            let now = group.iter().map(|waiting| waiting.now).max().unwrap_or_default();
            let (batches, answers): (Vec<_>, Vec<_>) =
                group.into_iter().map(|Waiting { batch, term, done, .. }| ((batch, term), done)).unzip();
            let stored = self.commit_group(batches, now).await;
            for (at, done) in answers.into_iter().enumerate() {
                let _ = done.send(match &stored {
                    Ok(stored) => stored.get(at).copied().flatten().context("another node has taken this source over"),
                    Err(error) => Err(anyhow!("{error:#}")),
                });
            }
        }
    }

    /// In a rush, SQLite's log is copied into its file beside the commits, so that the writer need not stop for it.
    fn checkpoint_aside(&self, batches: usize) {
        let mut state = self.group.state();
        state.since_checkpoint += batches;
        let free = state.checkpoint.as_ref().is_none_or(JoinHandle::is_finished);
        if !self.postgres && free && state.since_checkpoint > BATCHES_PER_CHECKPOINT {
            let store = self.clone();
            // If it fails, the writer does it later.
            let checkpoint = async move { drop(store.read("PRAGMA wal_checkpoint(PASSIVE)", Vec::new()).await) };
            (state.since_checkpoint, state.checkpoint) = (0, Some(tokio::spawn(checkpoint)));
        }
    }

    /// None for a batch whose poller has lost its duty, and must not move the cursor any more.
    async fn commit_group(&self, batches: Vec<(Packed, Arc<Term>)>, now: DateTime<Utc>) -> Result<Vec<Option<usize>>> {
        let mut tx = self.begin(now).await?;
        let (mut allowed, mut taken) = (Vec::new(), Vec::new());
        for (batch, term) in batches {
            let may = batch.rest.cursor.is_none() || tx.holds_duty(&term, &source_duty(&batch.rest.source)).await?;
            allowed.push(may);
            taken.extend(may.then_some(batch));
        }
        let mut stored = tx.take_in_packed(taken).await?.into_iter();
        tx.commit().await?;
        Ok(allowed.into_iter().map(|may| if may { stored.next() } else { None }).collect())
    }
}
