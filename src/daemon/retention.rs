//! Removing the bodies and bundles that have outlived `[retention]`.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{DateTime, TimeDelta, Utc};
use tokio::task::block_in_place;

use crate::config::retention::Age;
use crate::evidence::entry::Fact;
use crate::evidence::manifest::{BundleKind, Manifest};
use crate::evidence::{folder, review};
use crate::installation::Postroom;

const EVERY: Duration = Duration::from_secs(3600);

pub async fn periodically(postroom: Arc<Postroom>) -> Result<()> {
    let pruning = async {
        loop {
            if let Err(error) = prune(&postroom).await {
                tracing::error!("cannot apply [retention]: {error:#}");
            }
            tokio::time::sleep(EVERY).await;
        }
    };
    postroom.stop.run_until_cancelled(pruning).await;
    Ok(())
}

pub async fn prune(Postroom { config, store, .. }: &Postroom) -> Result<()> {
    let now = Utc::now();
    store.prune_pulls(now).await?;
    let before = |age: Option<Age>| now.checked_sub_signed(TimeDelta::from_std(age?.0).ok()?);
    if let Some(before) = before(config.retention.bodies) {
        store.prune_bodies(before, now).await?;
        store.prune_runs(before, now).await?;
        store.prune_excerpts(before, now).await?;
    }
    if let Some(before) = before(config.retention.bundles) {
        // The next seal names the last one.
        let last = store.last_seal().await?.map(|seal| seal.bundle);
        let bundles = block_in_place(|| remove_bundles(&config.bundles_dir(), before, last))?;
        store.record(Vec::from_iter((bundles > 0).then_some(Fact::Pruned { bodies: 0, bundles })), now).await?;
    }
    Ok(())
}

/// A folder that is no bundle is not Postroom's to remove.
fn remove_bundles(parent: &Path, before: DateTime<Utc>, except: Option<String>) -> Result<u64> {
    let mut removed = 0;
    for dir in review::folders(parent)? {
        let manifest = folder::read(&dir, folder::MANIFEST).and_then(|bytes| folder::parse(folder::MANIFEST, &bytes));
        let Ok(Manifest { id, kind, created_at, .. }) = manifest else { continue };
        // These have a chain of their own, which the ledger cannot give again.
        let only_copy = matches!(kind, BundleKind::Preflight | BundleKind::Acceptance);
        if created_at < before && !only_copy && Some(id) != except {
            fs::remove_dir_all(&dir).with_context(|| format!("cannot remove {}", dir.display()))?;
            removed += 1;
        }
    }
    Ok(removed)
}
