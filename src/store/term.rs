//! The time in which a process may act.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Mutex, PoisonError};
use std::task::Poll;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::domain::id;

/// Whoever holds the lock has one term, without end. A node's term ends unless it is renewed, and all its leases
/// and duties end with it.
pub struct Term {
    pub(super) id: String,
    until: Option<Mutex<Instant>>,
    ended: CancellationToken,
}

impl Term {
    pub(super) fn new(until: Option<Instant>) -> Self {
        Self { id: id::random(), until: until.map(Mutex::new), ended: CancellationToken::new() }
    }

    pub(super) fn is_a_nodes(&self) -> bool {
        self.until.is_some()
    }

    pub fn holds(&self) -> bool {
        self.extend(None)
    }

    /// A term that has once run out stays ended, since work may have been dropped.
    pub(super) fn extend(&self, to: Option<Instant>) -> bool {
        if let Some(until) = &self.until {
            let mut until = until.lock().unwrap_or_else(PoisonError::into_inner);
            if Instant::now() >= *until {
                self.end();
            }
            *until = to.unwrap_or(*until);
        }
        !self.ended.is_cancelled()
    }

    pub(super) fn end(&self) {
        self.ended.cancel();
    }

    /// Drops `work` when the term ends. The clock is read before each step, so a process that was frozen and wakes
    /// up takes none, even before its timers have fired.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(self.ended.run_until_cancelled(work));
        poll_fn(|context| if self.holds() { work.as_mut().poll(context) } else { Poll::Ready(None) }).await
    }
}
