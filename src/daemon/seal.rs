//! From the ledger in the store to a bundle on disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use tokio::task::{block_in_place, spawn_blocking};
use tokio_util::task::AbortOnDropHandle;

use super::duties::SEALS;
use crate::domain::id::MessageId;
use crate::domain::text::count;
use crate::evidence::bundle::{self, Joint, Writer};
use crate::evidence::entry::Fact;
use crate::evidence::manifest::{BundleKind, Status};
use crate::evidence::standing::{Gravity, Tracker};
use crate::installation::Postroom;
use crate::store::{LedgerRow, Seal, Store};

pub async fn periodically(postroom: Arc<Postroom>) -> Result<()> {
    while postroom.stop.run_until_cancelled(tokio::time::sleep(postroom.config.seal_every)).await.is_some() {
        // The entries stay in the ledger, so the next seal takes them.
        if let Err(error) = seal(&postroom, BundleKind::Daemon).await {
            tracing::error!("cannot seal a bundle: {error:#}");
        }
    }
    Ok(())
}

/// Records that this process stops in good order, and seals.
pub async fn at_stop(postroom: &Postroom, kind: BundleKind) -> Result<Option<(PathBuf, Status)>> {
    postroom.store.record(vec![Fact::Stopped], Utc::now()).await?;
    // Closing the store needs a checkpoint. Started now, it runs on the core that the seal leaves free.
    postroom.store.start_checkpoint();
    // If another node has the duty, it seals these entries with its own.
    if postroom.store.take_duty(SEALS).await? { seal(postroom, kind).await } else { Ok(None) }
}

/// Seals every entry since the last seal, if there is any. The caller has that duty.
async fn seal(postroom: &Postroom, kind: BundleKind) -> Result<Option<(PathBuf, Status)>> {
    let (store, parent) = (&postroom.store, postroom.config.bundles_dir());
    let last = store.last_seal().await?;
    bundle::recover(&parent, &store.sealed_bundles().await?)?;
    let (start, end) = (last.as_ref().map(|seal| seal.end).unwrap_or_default(), store.ledger_head().await?);
    if start == end {
        return Ok(None);
    }
    let mut tree = store.tree();
    let joint = match &last {
        Some(seal) => Joint {
            head: start,
            manifest: Some(seal.manifest_sha),
            tree: tree.frontier(start.n).await?,
            tracker: standing_at(store, seal).await?,
        },
        None => Joint::default(),
    };
    let mut writer = Writer::create(&parent, kind, joint, Utc::now())?;
    each_row(store, start.n, end.n, |row| writer.push(&row.record)).await?;
    let keys = store.keys().clone();
    let finishing = spawn_blocking(move || writer.finish(&keys));
    // The tree's new hashes are stored now, so that an export need not read these entries again.
    let saved = async { tree.frontier(end.n).await.map(|_| tree)?.save(Utc::now()).await }.await;
    let staged = finishing.await??;
    saved?;
    // Recorded before it is published: a crash in between leaves a bundle that `recover` can finish, never a fork.
    let number = last.map_or(1, |seal| seal.number + 1);
    let seal = Seal { number, bundle: staged.id.clone(), manifest_sha: staged.manifest_sha, end };
    let standing = staged.tracker.whole();
    store.record_seal(&seal, &standing, Utc::now()).await?;
    if let stuck @ 1.. = standing.items.iter().filter(|item| item.trouble.gravity() == Gravity::Stuck).count() {
        tracing::warn!(
            "no bundle is completed until you settle {} (see `postroom status`) with `postroom retry` or `postroom undo`",
            count(stuck, "failed or unknown action")
        );
    }
    let status = staged.status;
    let path = staged.publish()?;
    tracing::info!(%status, "sealed {}", path.display());
    Ok(Some((path, status)))
}

async fn standing_at(store: &Store, seal: &Seal) -> Result<Tracker> {
    if let Some(standing) = store.standing_at(seal).await? {
        return Ok(Tracker::resume(&standing, seal.end.n));
    }
    // A seal of format 1 kept none, so the ledger is read once from its beginning.
    let mut tracker = Tracker::default();
    each_row(store, 0, seal.end.n, |row| {
        let entry = serde_json::from_str(&row.record.entry);
        tracker.add(&entry.with_context(|| format!("entry {} is damaged; restore a backup", row.record.n))?);
        Ok(())
    })
    .await?;
    Ok(tracker)
}

/// Which entries an export shows.
#[derive(Debug, Default)]
pub struct Selection {
    pub message: Option<MessageId>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

impl Selection {
    fn spans(&self, row: &LedgerRow) -> bool {
        self.since.is_none_or(|since| since <= row.at) && self.until.is_none_or(|until| row.at < until)
    }
}

pub async fn export(store: &Store, parent: &Path, selection: &Selection) -> Result<(PathBuf, Status)> {
    let writer = match &selection.message {
        Some(message) => with_proofs(store, parent, message, selection).await?,
        None => with_digests(store, parent, selection).await?,
    };
    let staged = block_in_place(|| writer.finish(store.keys()))?;
    let status = staged.status;
    Ok((staged.publish()?, status))
}

async fn with_digests(store: &Store, parent: &Path, selection: &Selection) -> Result<Writer> {
    let mut writer = Writer::create(parent, BundleKind::Export, Joint::default(), Utc::now())?;
    each_row(store, 0, store.ledger_head().await?.n, |row| {
        if selection.spans(row) { writer.push(&row.record) } else { writer.push_digest(&row.record) }
    })
    .await?;
    Ok(writer)
}

async fn with_proofs(store: &Store, parent: &Path, message: &MessageId, selection: &Selection) -> Result<Writer> {
    let (sealed, head) = (store.last_seal().await?.map(|seal| seal.end), store.ledger_head().await?);
    let mut rows = store.extract(message, head.n).await?;
    rows.retain(|row| selection.spans(row));
    // Where it can be, the checkpoint is that of the last sealed bundle, which a reviewer may hold already.
    let end = sealed.filter(|sealed| rows.iter().all(|row| row.record.n <= sealed.n)).unwrap_or(head);
    let mut tree = store.tree();
    let mut writer = Writer::with_proofs(parent, end, tree.frontier(end.n).await?.root().hash, Utc::now())?;
    for LedgerRow { record, .. } in &rows {
        writer.push_proven(record, tree.proof(record.n, end.n).await?)?;
    }
    Ok(writer)
}

async fn each_row(
    store: &Store,
    mut after: u64,
    end: u64,
    mut visit: impl FnMut(&LedgerRow) -> Result<()>,
) -> Result<()> {
    let read_after = |after| {
        let store = store.clone();
        AbortOnDropHandle::new(tokio::spawn(async move { store.ledger_page(after, end).await }))
    };
    let mut reading = read_after(after);
    while after < end {
        let page = reading.await??;
        let lacking = || format!("the ledger lacks its entries after {after}; restore the database from a backup");
        after = page.last().with_context(lacking)?.record.n;
        reading = read_after(after);
        block_in_place(|| page.iter().try_for_each(&mut visit))?;
    }
    Ok(())
}
