//! The system's word that a folder has changed. It only brings the next scan forward, so it may be lost.

use std::path::Path;
use std::sync::{Arc, Mutex};

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

pub struct Hints {
    /// Absent where the system has no watch to spare.
    watcher: Option<Mutex<RecommendedWatcher>>,
    changed: Arc<Notify>,
}

impl Hints {
    pub fn new() -> Self {
        let changed = Arc::new(Notify::new());
        let tell = changed.clone();
        // Reads are left out, or each scan would call for the next.
        let config = Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
        let watcher = RecommendedWatcher::new(move |_: notify::Result<notify::Event>| tell.notify_one(), config)
            .inspect_err(|error| tracing::warn!("changed files will be noticed only at each `poll`: {error}"));
        Self { watcher: watcher.ok().map(Mutex::new), changed }
    }

    /// One folder at a time, so that what the scan leaves out wakes nobody.
    pub fn watch(&self, folder: &Path) {
        if let Some(Ok(mut watcher)) = self.watcher.as_ref().map(Mutex::try_lock)
            && let Err(error) = watcher.watch(folder, RecursiveMode::NonRecursive)
        {
            tracing::debug!("a folder is only polled: {error}");
        }
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}
