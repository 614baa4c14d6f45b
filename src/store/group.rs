//! Batches that arrive while a commit is under way share the next one, and its wait for the disk.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use chrono::{DateTime, Utc};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::intake::Packed;
use super::nodes::source_duty;
use super::term::Term;
use super::{Batch, Store};
use crate::domain::id::AccountId;

const BATCHES_PER_COMMIT: usize = 256;
/// Each number of rows makes other statements, so with few sizes of commit they stay prepared and take little memory.
const STEP: usize = 8;
/// How long the answers of one commit wait for the next to be built.
const LONGEST_HOLD: Duration = Duration::from_millis(5);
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
    rushed_until: HashMap<AccountId, Instant>,
}

struct Waiting {
    batch: Packed,
    term: Arc<Term>,
    now: DateTime<Utc>,
    done: Done,
}

type Done = oneshot::Sender<Result<usize>>;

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

    /// A sender that gets its answer sends its next delivery at once, and reading many deliveries keeps the writer off
    /// the cores. So the answers of one commit are held until the next commit's statements have run. The new deliveries
    /// are then read while the writer only waits for the disk.
    async fn commit_groups(self) {
        let mut answers = Vec::new();
        while let Some(group) = self.group.next() {
            self.count_towards_checkpoint(group.iter().map(|waiting| waiting.batch.weight()).sum());
            let now = group.iter().map(|waiting| waiting.now).max().unwrap_or_default();
            let (batches, senders): (Vec<_>, Vec<_>) =
                group.into_iter().map(|Waiting { batch, term, done, .. }| ((batch, term), done)).unzip();
            let (built, is_built) = oneshot::channel();
            let answering = async {
                // With PostgreSQL, holding the answers gains nothing: its statements run in the server.
                if !self.postgres && !answers.is_empty() {
                    let _ = timeout(LONGEST_HOLD, is_built).await;
                }
                send(answers);
            };
            let (stored, ()) = tokio::join!(self.commit_group(batches, now, built), answering);
            let outcome = |at: usize| match &stored {
                Ok(stored) => stored.get(at).copied().flatten().context("another node has taken this source over"),
                Err(error) => Err(anyhow!("{error:#}")),
            };
            answers = senders.into_iter().enumerate().map(|(at, done)| (done, outcome(at))).collect();
        }
        send(answers);
    }

    /// None for a batch whose poller has lost its duty, and must not move the cursor any more.
    async fn commit_group(
        &self,
        batches: Vec<(Packed, Arc<Term>)>,
        now: DateTime<Utc>,
        built: oneshot::Sender<()>,
    ) -> Result<Vec<Option<usize>>> {
        let mut tx = self.begin(now).await?;
        let (mut allowed, mut taken) = (Vec::new(), Vec::new());
        for (batch, term) in batches {
            let may = batch.rest.cursor.is_none() || tx.holds_duty(&term, &source_duty(&batch.rest.source)).await?;
            allowed.push(may);
            taken.extend(may.then_some(batch));
        }
        let mut stored = tx.take_in_packed(taken).await?.into_iter();
        tx.commit_and_tell(|| _ = built.send(())).await?;
        Ok(allowed.into_iter().map(|may| if may { stored.next() } else { None }).collect())
    }
}

fn send(answers: Vec<(Done, Result<usize>)>) {
    for (done, outcome) in answers {
        let _ = done.send(outcome);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;
    use crate::store::tests::{Fixture, at, batch};

    #[tokio::test(flavor = "multi_thread")]
    async fn what_is_stored_is_answered_though_the_next_commit_cannot_begin() {
        let fixture = Fixture::sqlite().await;
        let store = &fixture.store;
        let mut stall = store.begin(at(0)).await.unwrap();
        let mut first = pin!(store.take_in(batch("a", &["first"]), at(0)));
        assert!(first.as_mut().now_or_never().is_none());
        while !store.group.state().waiting.is_empty() {
            tokio::task::yield_now().await;
        }
        let mut second = pin!(store.take_in(batch("a", &["second"]), at(0)));
        assert!(second.as_mut().now_or_never().is_none());
        // The writer is lent in turn, so this takes it back between the two commits.
        while store.messages_after(0, 10).await.unwrap().is_empty() {
            let (ended, begun) = tokio::join!(stall.commit(), store.begin(at(0)));
            stall = ended.and(begun).unwrap();
        }

        assert_eq!(timeout(Duration::from_secs(10), first).await.unwrap().unwrap(), 1);

        stall.commit().await.unwrap();
        assert_eq!(second.await.unwrap(), 1);
    }
}
