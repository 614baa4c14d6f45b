//! The memory for large mails, which all the mailboxes of a process share.
//!
//! A mail takes about four times its size while it is fetched and stored, and again while it is triaged.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Notify;

/// The bytes of mail that may be in hand at once. A larger mail goes when it can go alone.
const BUDGET: u64 = 64 << 20;
/// Less than this needs no share, so that ordinary mail never waits behind a large one.
const FREE: u64 = 2 << 20;

static SHARED: Budget = Budget::new();

pub struct Budget {
    used: AtomicU64,
    freed: Notify,
}

/// A share of the budget, which is given back when it is dropped.
#[must_use]
pub struct Share<'a> {
    budget: &'a Budget,
    bytes: u64,
}

impl Budget {
    const fn new() -> Self {
        Self { used: AtomicU64::new(0), freed: Notify::const_new() }
    }

    pub fn shared() -> &'static Self {
        &SHARED
    }

    /// A smaller mail that fits does not queue behind a larger one that does not.
    pub async fn share(&self, bytes: u64) -> Share<'_> {
        loop {
            let freed = self.freed.notified();
            if let Some(share) = self.try_share(bytes) {
                return share;
            }
            freed.await;
        }
    }

    pub fn try_share(&self, bytes: u64) -> Option<Share<'_>> {
        let bytes = if bytes <= FREE { 0 } else { bytes.min(BUDGET) };
        let take = |used| Some(used + bytes).filter(|&used| used <= BUDGET);
        self.used.fetch_update(Ordering::SeqCst, Ordering::SeqCst, take).ok().map(|_| Share { budget: self, bytes })
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.budget.used.fetch_sub(self.bytes, Ordering::SeqCst);
            self.budget.freed.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn large_mails_take_turns_and_small_ones_pass() {
        let budget = Budget::new();
        let first = budget.try_share(40 << 20).unwrap();
        let mut second = Box::pin(budget.share(500 << 20));
        assert!(second.as_mut().now_or_never().is_none());
        assert!(budget.try_share(20 << 20).is_some() && budget.try_share(40 << 20).is_none());

        drop(first);

        let _second = second.now_or_never().unwrap();
        assert!(budget.try_share(FREE).is_some() && budget.try_share(FREE + 1).is_none());
    }
}
