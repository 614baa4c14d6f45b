//! Copying SQLite's log into its file beside the other work, so that neither the writer nor a stop waits long for it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::task::JoinHandle;

use super::Store;

/// A checkpoint starts after this much has been taken in. At 64 MB of log, the writer would stop to make one itself.
const BYTES_PER_CHECKPOINT: usize = 28 << 20;
/// About what a commit writes however little it holds, since it changes a page of each table and index.
const BYTES_PER_COMMIT: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Checkpoints(Mutex<State>);

#[derive(Default)]
struct State {
    bytes_since: usize,
    last: Option<JoinHandle<()>>,
}

impl Checkpoints {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store {
    /// Starts a checkpoint, unless one is under way.
    pub fn start_checkpoint(&self) {
        let mut state = self.checkpoints.state();
        if !self.postgres && state.last.as_ref().is_none_or(JoinHandle::is_finished) {
            let store = self.clone();
            // If this checkpoint fails, the writer makes one later.
            let checkpoint = async move { drop(store.read("PRAGMA wal_checkpoint(PASSIVE)", Vec::new()).await) };
            *state = State { bytes_since: 0, last: Some(tokio::spawn(checkpoint)) };
        }
    }

    /// Counts one commit of so many bytes.
    pub(super) fn count_towards_checkpoint(&self, bytes: usize) {
        let mut state = self.checkpoints.state();
        state.bytes_since = state.bytes_since.saturating_add(BYTES_PER_COMMIT + bytes);
        if state.bytes_since > BYTES_PER_CHECKPOINT {
            drop(state);
            self.start_checkpoint();
        }
    }
}
